"""The models that a study scores. The delivered one is named here, before any is scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from phytomass.core import journal
from phytomass.errors import InputError, listing
from phytomass.features.descriptors import Feature
from phytomass.models.feature_sets import FeatureSet, on_rasters, resolve_sets
from phytomass.models.fitting import new_learner, why_unavailable
from phytomass.models.procedure import Procedure
from phytomass.models.selection.step import new_selector
from phytomass.models.settings import ModelSettings, Rival, SelectionSettings, TuningSettings
from phytomass.models.tuning.space import SearchSpace, grid_points

MEAN = "mean"
PLAIN_FOREST = "plain forest"

Steps = tuple[SelectionSettings, ModelSettings, TuningSettings]


@dataclass(frozen=True)
class Candidate:
    model: str
    features: str
    estimator: Procedure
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
) -> list[Candidate]:
    """The delivered model first, its rivals on each feature set, a plain forest and the mean."""
    model = with_available_learners(model)
    sets = resolve_sets(model.feature_sets, features, mappable)
    _check_parameters(selection, model, tuning)
    planned: dict[tuple[str, str], Candidate] = {}
    for name, steps, set_name, columns in _every_candidate(
        selection, model, tuning, sets, features
    ):
        estimator = Procedure(
            *steps,
            columns=tuple(feature.name for feature in columns),
            categorical=tuple(feature.name for feature in columns if feature.categorical),
            splitter=splitter,
            random_state=seed,
        )
        planned.setdefault((name, set_name), Candidate(name, set_name, estimator, not planned))
    return list(planned.values())


def with_available_learners(model: ModelSettings) -> ModelSettings:
    """Leave out rivals and members that cannot run here, and say so."""
    if model.learner != "blend" and (reason := why_unavailable(model.learner)):
        raise InputError(f"[model] learner '{model.learner}' cannot run. {reason}")
    rivals = tuple(rival for rival in model.compare if _runs(rival.learner))
    members = tuple(dict.fromkeys(model.members))
    if "blend" in (model.learner, *(rival.learner for rival in rivals)):
        members = tuple(filter(_runs, members))
    if not members:
        raise InputError("None of [model] members can run here. Install one, or list others.")
    return model.model_copy(update={"compare": rivals, "members": members})


def _runs(learner: str) -> bool:
    if learner != "blend" and (reason := why_unavailable(learner)):
        journal.decide(f"The learner {learner} is left out. {reason}")
        return False
    return True


def _check_parameters(
    selection: SelectionSettings, model: ModelSettings, tuning: TuningSettings
) -> None:
    """Refuse a misspelt setting now, rather than in the middle of validation."""
    if selection.method != "none":
        new_selector(selection, 0)
    for name in learners_of(model):
        fixed = model.parameters.get(name, {})
        lowest = {key: low for key, (low, _) in SearchSpace.of(name, tuning, fixed).ranges.items()}
        new_learner(name, {**lowest, **grid_points(name, tuning, fixed)[0], **fixed}, 0)
        named = {*tuning.grid.get(name, ()), *tuning.ranges.get(name, ())}
        if tuning.method != "none" and (both := sorted(named.intersection(fixed))):
            journal.decide(f"[model.parameters.{name}] fixes {listing(both)}: they are not tuned.")


def learners_of(model: ModelSettings) -> list[Any]:
    """Every learner that is fitted, whether delivered, a rival or a member of a blend."""
    named = [model.learner, *(rival.learner for rival in model.compare)]
    each = (model.members if name == "blend" else (name,) for name in named)
    return list(dict.fromkeys(learner for learners in each for learner in learners))


def _every_candidate(
    selection: SelectionSettings,
    model: ModelSettings,
    tuning: TuningSettings,
    sets: dict[str, FeatureSet],
    features: Sequence[Feature],
) -> Iterator[tuple[str, Steps, str, FeatureSet]]:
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
    unkriged = [Rival(learner=model.learner)] if model.kriging != "none" else []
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
