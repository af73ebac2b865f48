"""The models that a study scores. The delivered one is named here, before any is scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from phytomass.features.descriptors import Feature
from phytomass.models.checks import check_steps, with_available_learners
from phytomass.models.feature_sets import FeatureSet, on_rasters, resolve_sets
from phytomass.models.pipeline import ModelPipeline
from phytomass.models.settings import (
    ComparisonModel,
    ModelSettings,
    SelectionSettings,
    TuningSettings,
)

MEAN = "mean"
PLAIN_FOREST = "plain forest"

StepSettings = tuple[SelectionSettings, ModelSettings, TuningSettings]


@dataclass(frozen=True)
class Candidate:
    model: str
    features: str
    estimator: ModelPipeline
    delivered: bool


def plan_candidates(
    selection: SelectionSettings,
    model: ModelSettings,
    tuning: TuningSettings,
    features: Sequence[Feature],
    *,
    splitter: Any,
    seed: int,
    mappable: bool,
    lower_bound: float = 0.0,
) -> list[Candidate]:
    """The delivered model first, its rivals on each feature set, a plain forest and the mean."""
    model = with_available_learners(model)
    sets = resolve_sets(model.feature_sets, features, mappable)
    check_steps(selection, model, tuning)
    planned: dict[tuple[str, str], Candidate] = {}
    for name, steps, set_name, columns in _every_candidate(
        selection, model, tuning, sets, features
    ):
        estimator = ModelPipeline(
            *steps,
            columns=tuple(feature.name for feature in columns),
            categorical=tuple(feature.name for feature in columns if feature.categorical),
            splitter=splitter,
            lower_bound=lower_bound,
            random_state=seed,
        )
        planned.setdefault((name, set_name), Candidate(name, set_name, estimator, not planned))
    return list(planned.values())


def _every_candidate(
    selection: SelectionSettings,
    model: ModelSettings,
    tuning: TuningSettings,
    sets: dict[str, FeatureSet],
    features: Sequence[Feature],
) -> Iterator[tuple[str, StepSettings, str, FeatureSet]]:
    first = next(iter(sets))
    for set_name, columns in sets.items():
        for variant, search in _variants(model, tuning, delivered_set=set_name == first):
            yield _name(variant, search, tuning), (selection, variant, search), set_name, columns

    plain = SelectionSettings(), ModelSettings(), TuningSettings()
    reach = on_rasters(features) if sets[first] == on_rasters(sets[first]) else features
    bands = tuple(f for f in reach if f.family in ("band", "column")) or sets[first]
    if not (bands == sets[first] and _is_plain_forest(selection, model, tuning)):
        set_name = next((name for name in sets if sets[name] == bands), "own bands")
        yield PLAIN_FOREST, plain, set_name, bands
    yield MEAN, (plain[0], ModelSettings(learner="mean"), plain[2]), "none", sets[first][:1]


def _variants(
    model: ModelSettings, tuning: TuningSettings, delivered_set: bool
) -> Iterator[tuple[ModelSettings, TuningSettings]]:
    yield model, tuning
    if model.strata and delivered_set:
        yield model.model_copy(update={"strata": None}), tuning
    unkriged = [ComparisonModel(learner=model.learner)] if model.kriging != "none" else []
    for rival in (*unkriged, *model.compare):
        if rival.learner != "mean" and (rival.every_set or delivered_set):
            changes = {
                "learner": rival.learner,
                "blend": rival.blend or model.blend,
                "kriging": rival.kriging,
                "strata": None,
                "importance": None,
            }
            search = tuning.model_copy(update={"method": rival.tuning or tuning.method})
            yield model.model_copy(update=changes), search


def _name(model: ModelSettings, search: TuningSettings, usual: TuningSettings) -> str:
    name = f"{model.blend} blend" if model.learner == "blend" else model.learner
    if search.method != usual.method:
        name += " (untuned)" if search.method == "none" else f" ({search.method} search)"
    if model.kriging != "none":
        name += f" + {model.kriging} kriging"
    return f"{name} per stratum" if model.strata else name


def _is_plain_forest(
    selection: SelectionSettings, model: ModelSettings, tuning: TuningSettings
) -> bool:
    bare = selection.method == tuning.method == model.kriging == "none" and not model.strata
    return bare and model.learner == "forest" and not model.parameters.get("forest")
