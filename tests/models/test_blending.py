import numpy as np
import pytest
from scipy.optimize import minimize

from phytomass.models.blending import blend_weights

PREDICTIONS = np.array([[105, 95, 110, 90], [101, 99, 120, 60], [130, 70, 135, 65]], float).T
FORMS = ["entropy", "entropy-printed", "stacking"]


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("entropy-printed", [0.085157, 0.910390, 0.004453]),
        ("entropy", [0.457421, 0.044805, 0.497773]),
    ],
)
def test_entropy_weights_match_the_worked_example(form, expected):
    assert blend_weights(PREDICTIONS, np.full(4, 100.0), form) == pytest.approx(expected, abs=1e-6)


def test_stacking_is_the_least_squares_optimum_on_the_simplex():
    rng = np.random.default_rng(0)
    observed = rng.uniform(50, 200, 80)
    held_out = observed[:, None] + rng.normal(size=(80, 4)) * [5, 8, 12, 1]
    held_out[:, 3] = observed + 3 * (held_out[:, 0] - observed)
    optimum = minimize(
        lambda weights: np.mean((held_out @ weights - observed) ** 2),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
    )
    assert blend_weights(held_out, observed, "stacking") == pytest.approx(optimum.x, abs=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_zeros_and_flawless_members_give_usable_weights(form):
    observed = np.array([0.0, 0, 10, 20])
    for held_out in ([observed, observed], [observed, observed + 1], [observed + 1]):
        weights = blend_weights(np.transpose(held_out), observed, form)
        assert weights.min() >= 0
        assert weights.sum() == pytest.approx(1)
