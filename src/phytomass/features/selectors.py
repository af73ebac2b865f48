"""Which features a texture or a context applies to, in words that need no source's name."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from phytomass.core import journal
from phytomass.core.errors import InputError, listing, suggestion
from phytomass.features.descriptors import Feature
from phytomass.features.indices import INDICES, ROLES
from phytomass.features.state import FeatureDefinition
from phytomass.imagery.source import Source

GROUPS = ("all", "optical", "red-edge", "radar", "terrain", "climate", "plain", "indices")
# Words that are no mistake even where the sources have nothing to match them.
_GENERAL = (*GROUPS, *ROLES, *INDICES, "CO", "CROSS", "elevation", "slope")


def select(
    words: Sequence[str],
    defined: Sequence[FeatureDefinition],
    sources: Mapping[str, Source],
    key: str,
    demanded: bool,
) -> list[FeatureDefinition]:
    """The features that any of the words name, in their own order. `key` is the setting's."""
    eligible = [each for each in defined if not each.feature.categorical and each.divisor is None]
    labels = {each.feature.name: _labels(each.feature, sources) for each in eligible}
    named = {
        word: {name for name in labels if word in labels[name] or fnmatchcase(name, word)}
        for word in words
    }
    unmatched = [word for word in named if not named[word]]
    if mistaken := [word for word in unmatched if word not in _GENERAL]:
        choices = [*GROUPS, *sorted({label for each in labels.values() for label in each})]
        raise InputError(
            f"[features.{key}] bands: '{mistaken[0]}' names no band or index that can have "
            f"{key}. {suggestion(mistaken[0], choices)}"
        )
    if unmatched and demanded and len(unmatched) == len(named):
        raise InputError(
            f"[features.{key}] bands: the sources and indices have nothing for "
            f"{listing(unmatched)}. Choose from: all, {listing(labels, 20)}."
        )
    if unmatched:
        note = journal.warn if demanded else journal.decide
        note(f"The {key} of {listing(unmatched)} bands was left out: no source has any.")
    chosen = {name for names in named.values() for name in names}
    return [each for each in eligible if each.feature.name in chosen]


def _labels(feature: Feature, sources: Mapping[str, Source]) -> set[str]:
    short = feature.name.removeprefix(f"{feature.source}_")
    labels = {feature.name, short}
    if feature.family != "band":
        return labels | {"indices"} if feature.family == "index" else labels
    roles = {role for role, band in sources[feature.source].roles.items() if band == short}
    labels |= {feature.source, *roles}
    if feature.kind == "optical" and not roles:
        return labels  # the coarse bands for aerosols and water vapour
    labels.add("terrain" if feature.kind == "elevation" else feature.kind)
    if roles & {"RE1", "RE2", "RE3"}:
        labels.add("red-edge")
    return labels if feature.kind == "climate" else labels | {"all"}
