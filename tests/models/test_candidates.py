import pytest

from phytomass.core import journal
from phytomass.core.errors import InputError
from phytomass.features.descriptors import Feature
from phytomass.models import candidates, checks
from phytomass.models.settings import ModelSettings, SelectionSettings, TuningSettings

RED = Feature("s2_B4", "s2", "optical", "band")
NDVI = Feature("s2_NDVI", "s2", "optical", "index")
RADAR = Feature("s1_VH", "s1", "radar", "band")
DIAMETER = Feature("dbh", "plots", "table", "column")
SCHEMES = {"imagery": ["index"], "inventory": ["column"], "both": ["index", "column"]}


def plan(features, mappable=True, selection=None, tuning=None, **model):
    steps = (
        SelectionSettings(**selection or {}),
        ModelSettings(**model),
        TuningSettings(**tuning or {}),
    )
    with journal.recording() as record:
        planned = candidates.plan_candidates(
            *steps, features, splitter=None, seed=0, mappable=mappable
        )
    assert [each.is_final for each in planned] == [True] + [False] * (len(planned) - 1)
    rows = {(each.model, each.features): each.estimator.columns for each in planned}
    return rows, " ".join(record.decisions)


def test_a_plain_forest_is_not_compared_with_itself():
    assert list(plan([RED])[0]) == [("forest", "all"), ("mean", "none")]
    assert plan([RED, NDVI])[0]["plain forest", "own bands"] == ("s2_B4",)


def test_field_columns_are_compared_but_not_mapped():
    rows, said = plan([RED, NDVI, DIAMETER], feature_sets=SCHEMES)
    assert list(rows)[:3] == [("forest", "imagery"), ("forest", "inventory"), ("forest", "both")]
    assert "The map comes from 'imagery'" in said
    rows, _ = plan([RED, DIAMETER])
    assert list(rows.items())[:2] == [
        (("forest", "all (rasters only)"), ("s2_B4",)),
        (("forest", "all"), ("s2_B4", "dbh")),
    ]


def test_on_a_table_alone_empty_and_equal_sets_are_dropped():
    rows, said = plan([DIAMETER], mappable=False, feature_sets=SCHEMES)
    assert list(rows) == [("forest", "inventory"), ("mean", "none")]
    assert "'imagery' is left out" in said
    assert "'both' is left out: it equals 'inventory'" in said


def test_a_set_of_field_columns_needs_some_and_unused_sources_are_named():
    sets = {"imagery": ["optical:*_ND*"], "inventory": ["column", "radar"]}
    rows, said = plan([RED, NDVI, RADAR], feature_sets=sets)
    assert rows["forest", "imagery"] == ("s2_NDVI",)
    assert "'inventory' is left out" in said
    assert "uses no feature from s1" in said


def test_comparison_models_are_named_for_what_sets_them_apart():
    comparisons = ["svr", {"learner": "xgboost", "tuning": "none"}, {"learner": "blend"}]
    rows, _ = plan(
        [RED], tuning={"method": "grid"}, kriging="simple", strata=True, compare=comparisons
    )
    assert [model for model, _ in rows] == [
        "forest + simple kriging per stratum",
        "forest + simple kriging",
        "forest",
        "svr",
        "xgboost (untuned)",
        "stacking blend",
        "plain forest",
        "mean",
    ]


def test_a_missing_learner_is_left_out_unless_it_is_the_final_model(monkeypatch):
    monkeypatch.setattr(checks, "unavailable", {"cubist": "Install it."}.get)
    rows, said = plan([RED], compare=["cubist"])
    assert ("cubist", "all") not in rows
    assert "cubist is left out. Install it." in said
    with pytest.raises(InputError, match="Install it"):
        plan([RED], learner="cubist")


@pytest.mark.parametrize(
    "mistake",
    [
        {"parameters": {"forest": {"trees": 5}}},
        {"learner": "auto", "parameters": {"auto": {"splitter": "x", "trees": 5}}},
        {"tuning": {"method": "grid", "grid": {"forest": {"trees": [5]}}}},
        {"selection": {"method": "vsurf", "vsurf": {"trees": 5}}},
    ],
)
def test_a_misspelt_parameter_is_refused_before_any_fit(mistake):
    with pytest.raises(InputError, match="trees"):
        plan([RED], **mistake)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"tuning": {"grid": {"forest": {"n_estimators": [50, "many"]}}}}, "n_estimators = 'many'"),
        ({"tuning": {"ranges": {"forest": {"max_features": [0.5, 1.5]}}}}, "max_features = 1.5"),
        (
            {"learner": "blend", "members": ["forest", "svr"], "importance": "gain"},
            r"\[model\].*svr",
        ),
        (
            {"selection": {"method": "top-k", "learner": "knn", "importance": "gain"}},
            r"\[selection\]",
        ),
    ],
)
def test_a_value_that_a_later_trial_would_meet_is_refused_before_any_fit(mistake, message):
    with pytest.raises(InputError, match=message):
        plan([RED], **mistake)


def test_a_column_named_like_a_family_does_not_join_it():
    soil = Feature("texture", "plots", "table", "column")
    rows, _ = plan([NDVI, soil], feature_sets={"imagery": ["index", "texture"]})
    assert rows["forest", "imagery"] == ("s2_NDVI",)
