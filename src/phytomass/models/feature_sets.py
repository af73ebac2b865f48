"""The sets of features that are compared, and the one that is delivered."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import get_args

from phytomass.core import journal
from phytomass.core.errors import InputError, listing
from phytomass.features.descriptors import Family, Feature, FeatureKind

FeatureSet = tuple[Feature, ...]


def resolve_sets(
    wanted: Mapping[str, Sequence[str]], features: Sequence[Feature], mappable: bool
) -> dict[str, FeatureSet]:
    """The distinct, non-empty sets, the delivered one first."""
    sets = {name: _matching(words, features) for name, words in wanted.items() if words}
    if not any(sets.values()):
        if sets:
            journal.decide("No feature set matches any feature, so all features are used.")
        sets = {"all": tuple(features)}
    sets = _distinct(sets)
    name, delivered = _best_informed(sets, mappable)
    if not delivered:
        raise InputError(
            "No feature set draws on the rasters, so none can be mapped. Add one to "
            "[model.feature_sets], or add a source that is a predictor."
        )
    if mappable and (unmappable := [key for key in sets if sets[key] != on_rasters(sets[key])]):
        journal.decide(
            f"Feature sets with columns known only at the plots ({listing(unmappable)}) are "
            f"compared but cannot be mapped. The map comes from '{name}'."
        )
    _say_what_is_unused(delivered, on_rasters(features))
    return {name: delivered, **{key: sets[key] for key in sets if key != name}}


def on_rasters(features: Sequence[Feature]) -> FeatureSet:
    return tuple(feature for feature in features if feature.kind != "table")


def _matching(words: Sequence[str], features: Sequence[Feature]) -> FeatureSet:
    if words[0] == "column" and tuple(features) == on_rasters(features):
        return ()  # what is left of a set of field columns would not be what its name says
    return tuple(feature for feature in features if any(_matches(feature, word) for word in words))


def _matches(feature: Feature, word: str) -> bool:
    if word in (*get_args(Family), *get_args(FeatureKind)):
        return word in (feature.family, feature.kind)
    return word == feature.name or fnmatchcase(feature.name, word.removeprefix(f"{feature.kind}:"))


def _best_informed(sets: Mapping[str, FeatureSet], mappable: bool) -> tuple[str, FeatureSet]:
    """The largest set, counting only what can be mapped. Of equals, one that needs no cutting."""
    usable = {name: on_rasters(each) if mappable else each for name, each in sets.items()}
    name = max(sets, key=lambda name: (len(usable[name]), -len(sets[name])))
    return (name if usable[name] == sets[name] else f"{name} (rasters only)"), usable[name]


def _distinct(sets: Mapping[str, FeatureSet]) -> dict[str, FeatureSet]:
    names: dict[FeatureSet, str] = {}
    for name, each in sets.items():
        if not each:
            journal.decide(f"The feature set '{name}' is left out: the study has none of it.")
        elif names.setdefault(each, name) != name:
            journal.decide(f"The feature set '{name}' is left out: it equals '{names[each]}'.")
    return {name: each for each, name in names.items()}


def _say_what_is_unused(delivered: FeatureSet, mappable: FeatureSet) -> None:
    if unused := {f.source for f in mappable} - {f.source for f in delivered}:
        journal.decide(f"The delivered feature set draws nothing from {listing(sorted(unused))}.")
