"""Selection of the features to which texture or context is applied, from the `bands` setting."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from phytomass.core import journal
from phytomass.core.errors import InputError, listing, suggestion
from phytomass.features.descriptors import Feature
from phytomass.features.indices import INDICES, ROLES
from phytomass.features.state import FeatureDefinition
from phytomass.imagery.source import Source

MIN_EMBEDDING_BANDS = 32
GROUPS = ("all", "optical", "red-edge", "radar", "terrain", "climate", "plain", "indices")
# These words are valid even if no source has a band that matches them.
_ALWAYS_VALID = (*GROUPS, *ROLES, *INDICES, "CO", "CROSS", "elevation", "slope")


def select(
    words: Sequence[str],
    defined: Sequence[FeatureDefinition],
    sources: Mapping[str, Source],
    key: str,
    demanded: bool,
) -> list[FeatureDefinition]:
    """Return the features that match any of `words`, in the order in which they were defined.

    `key` is "texture" or "context". `demanded` is true if the user wrote the setting, and false if
    it came from a recipe.
    """
    eligible = [each for each in defined if not each.feature.categorical and each.divisor is None]
    labels = {each.feature.name: _labels(each.feature, sources) for each in eligible}
    matches = {
        word: {name for name in labels if word in labels[name] or fnmatchcase(name, word)}
        for word in words
    }
    unmatched = [word for word in matches if not matches[word]]
    if unknown := [word for word in unmatched if word not in _ALWAYS_VALID]:
        choices = [*GROUPS, *sorted({label for each in labels.values() for label in each})]
        raise InputError(
            f"[features.{key}] bands: '{unknown[0]}' is not a band or index that "
            f"{key} can be computed for. {suggestion(unknown[0], choices)}"
        )
    if unmatched and demanded and len(unmatched) == len(matches):
        raise InputError(
            f"[features.{key}] bands: the sources and indices have nothing for "
            f"{listing(unmatched)}. Choose from: all, {listing(labels, 20)}."
        )
    if unmatched:
        note = journal.warn if demanded else journal.decide
        note(f"The {key} of {listing(unmatched)} bands was left out, because no source has them.")
    names = {name for names in matches.values() for name in names}
    chosen = [each for each in eligible if each.feature.name in names]
    return chosen if demanded else _without_embeddings(chosen, sources, key)


def _without_embeddings(
    chosen: list[FeatureDefinition], sources: Mapping[str, Source], key: str
) -> list[FeatureDefinition]:
    """Leave out sources of very many bands, which a recipe would turn into hundreds of features."""
    wide = {each.feature.source for each in chosen}
    wide = {name for name in wide if len(sources[name].bands) >= MIN_EMBEDDING_BANDS}
    for name in sorted(wide):
        journal.decide(
            f"'{name}' has {len(sources[name].bands)} bands, so the recipe adds no {key} for it. "
            f"To add some, name its bands in [features.{key}]."
        )
    return [each for each in chosen if each.feature.source not in wide]


def _labels(feature: Feature, sources: Mapping[str, Source]) -> set[str]:
    short = feature.name.removeprefix(f"{feature.source}_")
    labels = {feature.name, short}
    first, *others = sources[feature.source].prefixes
    if short.startswith(tuple(others)):
        return labels  # of several composites, only the first is chosen without being named
    short = short.removeprefix(first)
    labels.add(short)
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
