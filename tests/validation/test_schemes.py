import numpy as np
import pandas as pd

from phytomass.core.columns import GROUP
from phytomass.validation.plot_roles import PlotRoles
from phytomass.validation.schemes import CVPlanner
from phytomass.validation.settings import ValidationSettings


def periods(days, groups):
    X = pd.DataFrame({GROUP: groups})
    planner = CVPlanner(
        ValidationSettings(also=["periods"]),
        X,
        np.zeros(len(X)),
        0,
        None,
        PlotRoles(np.ones(len(X))),
    )
    return planner.extra_schemes(pd.Series(pd.to_datetime(days)), None)


def test_periods_never_share_a_plot_or_a_year_and_leave_out_undated_rows():
    years, plots = np.array([2020, 2022] * 20 + [0]), np.arange(41) // 2
    [scheme] = periods([f"{year}-07-01" if year else None for year in years], plots)
    assert scheme.tested.tolist() == list(range(40))
    for train, test in scheme.splits:
        assert not set(plots[train]) & set(plots[test])
        assert {*years[train], *years[test]} == {2020, 2022}
        assert len({*years[train]}) == len({*years[test]}) == 1


def test_periods_are_left_out_without_two_dates():
    assert periods([None] * 20, range(20)) == periods(["2020-07-01"] * 20, range(20)) == []
