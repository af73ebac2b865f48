"""The models that a study compares. The final model is chosen here, before any is scored."""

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
    """One model on one feature set."""

    model: str  # its name in metrics.csv
    features: str  # the name of its feature set
    estimator: ModelPipeline
    is_final: bool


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
    """List the models to cross-validate, with the final model first.

    The comparison models follow for each feature set, and then two baselines: a plain random forest
    and the mean. If `mappable` is true, the final model uses only features from rasters. `splitter`
    makes the inner folds, and no prediction is below `lower_bound`.
    """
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
    """Yield each model's name and settings, and the name and features of its feature set."""
    final_set = next(iter(sets))
    for set_name, columns in sets.items():
        for variant, search in _variants(model, tuning, is_final_set=set_name == final_set):
            yield _name(variant, search, tuning), (selection, variant, search), set_name, columns

    plain = SelectionSettings(), ModelSettings(), TuningSettings()
    usable = on_rasters(features) if sets[final_set] == on_rasters(sets[final_set]) else features
    bands = tuple(f for f in usable if f.family in ("band", "column")) or sets[final_set]
    if not (bands == sets[final_set] and _is_plain_forest(selection, model, tuning)):
        set_name = next((name for name in sets if sets[name] == bands), "own bands")
        yield PLAIN_FOREST, plain, set_name, bands
    yield MEAN, (plain[0], ModelSettings(learner="mean"), plain[2]), "none", sets[final_set][:1]


def _variants(
    model: ModelSettings, tuning: TuningSettings, is_final_set: bool
) -> Iterator[tuple[ModelSettings, TuningSettings]]:
    """Yield the settings of the main model and of its comparison models, for one feature set."""
    yield model, tuning
    if model.strata and is_final_set:
        yield model.model_copy(update={"strata": None}), tuning
    without_kriging = [ComparisonModel(learner=model.learner)] if model.kriging != "none" else []
    for comparison in (*without_kriging, *model.compare):
        if comparison.learner != "mean" and (comparison.every_set or is_final_set):
            changes = {
                "learner": comparison.learner,
                "blend": comparison.blend or model.blend,
                "kriging": comparison.kriging,
                "strata": None,
                "importance": None,
            }
            search = tuning.model_copy(update={"method": comparison.tuning or tuning.method})
            yield model.model_copy(update=changes), search


def _name(model: ModelSettings, search: TuningSettings, study_search: TuningSettings) -> str:
    """Return the model's name in metrics.csv."""
    name = f"{model.blend} blend" if model.learner == "blend" else model.learner
    if search.method != study_search.method:
        name += " (untuned)" if search.method == "none" else f" ({search.method} search)"
    if model.kriging != "none":
        name += f" + {model.kriging} kriging"
    return f"{name} per stratum" if model.strata else name


def _is_plain_forest(
    selection: SelectionSettings, model: ModelSettings, tuning: TuningSettings
) -> bool:
    no_other_steps = (
        selection.method == tuning.method == model.kriging == "none" and not model.strata
    )
    return no_other_steps and model.learner == "forest" and not model.parameters.get("forest")
