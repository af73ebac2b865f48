import numpy as np
import pandas as pd
import pytest

from phytomass.features.sampling import sample_plots
from phytomass.features.stack import FeatureStack
from phytomass.field.plots import load_plots
from phytomass.imagery.alignment import choose_grid
from phytomass.imagery.sources import open_sources
from phytomass.workflow.study import Study


def sampled(data, name, source, **changes):
    study = Study.load(data.parent / "studies" / f"{name}.toml")
    footprints = load_plots(study.plots.model_copy(update=changes), None).footprints
    sources = open_sources({source: study.sources[source]}, area=None)
    grid = choose_grid(list(sources.values()))
    stack = FeatureStack.plan(sources, grid, study.features, footprint=footprints, demands=())
    return sample_plots(stack, footprints).values


def test_bartletts_bands_equal_its_tables_own(data):
    expected = pd.read_csv(data / "bartlett" / "plots.csv").iloc[:, -11:]
    values = sampled(data, "bartlett", "stack")
    assert len(values) == 437
    np.testing.assert_array_equal(values[[f"stack_{name}" for name in expected]], expected)


def test_juupajokis_backscatter_is_that_of_boreal_forest(data):
    under_points = sampled(data, "juupajoki", "palsar", radius=None)
    assert under_points["palsar_HV"].median() == pytest.approx(-11.4, abs=0.02)
    # Averaging speckle in power raises the median. This figure is from a 0.5 m lattice of points.
    over_footprints = sampled(data, "juupajoki", "palsar")
    assert over_footprints["palsar_HV"].median() == pytest.approx(-11.17, abs=0.02)
