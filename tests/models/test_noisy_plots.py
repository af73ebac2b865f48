import numpy as np
import pandas as pd
import pytest

import phytomass

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
GRID = pd.DataFrame({"a": np.linspace(0.05, 0.95, 50)})


def errors(table, learner, **keys):
    plots = phytomass.read_plots(table, target="agb", unit="Mg/ha", **keys)
    settings = {"model": {"learner": learner}}
    result = phytomass.cross_validate("rf", table[["a"]], plots, settings=settings, folds=2)
    return result.model.predict(GRID)["predicted"] - (400 + 200 * GRID["a"])


def simulated(se):
    random = np.random.default_rng(0)
    a = random.random(300)
    return pd.DataFrame({"a": a, "agb": 400 + 200 * a + se * random.normal(size=300), "se": se})


@pytest.mark.parametrize("learner", ["forest", "knn", "auto"])
def test_stated_errors_make_a_better_model(learner):
    table = simulated(np.resize([10.0, 100.0], 300))
    plain, weighted = (errors(table, learner, **keys) for keys in ({}, {"target_se": "se"}))
    assert np.mean(weighted**2) < 0.6 * np.mean(plain**2)


def test_errors_that_grow_with_the_value_do_not_lower_the_map():
    table = simulated(80.0).eval("se = 0.2 * agb")
    np.testing.assert_allclose(
        errors(table, "ridge", target_se="se"), errors(table, "ridge"), atol=0.1
    )
