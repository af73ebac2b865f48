"""Features that depend on a single pixel: bands, indices and the user's formulas."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from phytomass.core import journal
from phytomass.core.errors import InputError, listing
from phytomass.core.formulas import Formula
from phytomass.features.descriptors import Family, Feature
from phytomass.features.indices import INDICES, ROLES, SETS
from phytomass.features.layers import BandLayer, IndexLayer
from phytomass.features.state import FeatureDefinition
from phytomass.imagery.source import Source, all_bands


def bands(sources: Mapping[str, Source]) -> Iterator[FeatureDefinition]:
    """Define a feature for each band of each composite of each source."""
    for source in sources.values():
        for band in all_bands(source):
            yield FeatureDefinition(_feature(source, band, "band"), _band(source, band))


def radar_ratios(sources: Mapping[str, Source]) -> Iterator[FeatureDefinition]:
    """Define the ratio of cross-polarised to co-polarised power for each radar source."""
    for source in sources.values():
        if source.kind == "radar" and {"CO", "CROSS"} <= set(source.roles):
            for prefix in source.prefixes:
                cross, co = (_variables(source, prefix)[role] for role in ("CROSS", "CO"))
                yield FeatureDefinition(_feature(source, f"{prefix}ratio", "index"), cross, co)


def indices(
    sources: Mapping[str, Source], requested: Sequence[str], demanded: bool
) -> Iterator[FeatureDefinition]:
    """Define each index for every source that has its bands."""
    names = dict.fromkeys(name for entry in requested for name in SETS.get(entry, (entry,)))
    roles = {name: Formula(INDICES[name], ROLES).names for name in names}
    possible: set[str] = set()
    for source in sources.values():
        available = [name for name in names if set(roles[name]) <= set(source.roles)]
        possible.update(available)
        if source.kind == "optical" and len(available) < len(names):
            lacking = listing((name for name in names if name not in available), most=len(names))
            journal.decide(f"'{source.name}' lacks the bands for these indices: {lacking}.")
        for prefix, name in product(source.prefixes, available):
            if name not in source.bands:  # a band of the same name takes precedence
                layers = _variables(source, prefix)
                yield _index(source, prefix + name, INDICES[name], roles[name], layers)
    impossible = [entry for entry in requested if possible.isdisjoint(SETS.get(entry, (entry,)))]
    if impossible and demanded:
        first = impossible[0]
        needed = f" ({first} = {INDICES[first]})" if first in INDICES else ""
        raise InputError(
            f"[features] indices: no source has the bands for {listing(impossible)}{needed}. "
            "Set `sensor` on an optical source, use [features.formulas], or remove them."
        )
    if names and not possible:
        journal.decide("Spectral indices were left out: no optical source has their bands.")


def formulas(
    sources: Mapping[str, Source], texts: Mapping[str, str]
) -> Iterator[FeatureDefinition]:
    """Define a feature for each of the user's formulas, for every source that has its bands.

    A formula written in full feature names may combine sources. It is named after the first one.
    """
    numeric = [source for source in sources.values() if source.kind != "classes"]
    full = {f"{s.name}_{band}": _band(s, band) for s in sources.values() for band in all_bands(s)}
    known = {*ROLES, *full, *(name for source in numeric for name in _variables(source))}
    for name, text in texts.items():
        try:
            used = sorted(Formula(text, sorted(known)).names)
        except InputError as error:
            raise InputError(f"[features.formulas] {name}: {error}") from error
        short = set(used) - set(full)
        if short:
            owners = [source for source in numeric if short <= set(_variables(source))]
        else:
            named = {full[variable].source for variable in used}
            owners = [source for source in sources.values() if source.name in named][:1]
        if not owners:
            raise InputError(
                f"[features.formulas] {name}: no single source has all of "
                f"{listing(sorted(short)) or 'its bands'}. Use these names: {listing(full, 20)}."
            )
        for source in owners:
            for prefix in source.prefixes if short else [""]:
                yield _index(source, prefix + name, text, used, _variables(source, prefix) | full)


def _variables(source: Source, prefix: str = "") -> dict[str, BandLayer]:
    """Return the layers of one composite, by role and by band name."""
    by_role = {role: _band(source, prefix + band) for role, band in source.roles.items()}
    return by_role | {band: _band(source, prefix + band) for band in source.bands}


def _index(
    source: Source, name: str, text: str, used: Sequence[str], layers: Mapping[str, BandLayer]
) -> FeatureDefinition:
    variables = tuple(sorted(used))
    layer = IndexLayer(text, variables, tuple(layers[variable] for variable in variables))
    return FeatureDefinition(_feature(source, name, "index"), layer)


def _band(source: Source, band: str) -> BandLayer:
    return BandLayer(source.name, band, radar=source.kind == "radar")


def _feature(source: Source, name: str, family: Family) -> Feature:
    categorical = source.kind == "classes" and family == "band"
    return Feature(f"{source.name}_{name}", source.name, source.kind, family, categorical)
