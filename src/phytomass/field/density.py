"""Find each tree's wood density: as measured, by species, genus or family, or from a default."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from statistics import fmean

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError, listing
from phytomass.field.settings import TreeSettings
from phytomass.field.species import genus_of, longest_match, read_species, species_key
from phytomass.io.input_table import InputTable
from phytomass.io.settings import FileSettings
from phytomass.io.table_files import read_table

DENSITY_RANGE = (0.05, 1.5)  # g/cm3
LEVELS = ["given", "species", "genus", "family", "stand", "default"]
MAX_UNMATCHED_SHARE = 0.1  # of the biomass, unless the study gives a default density
PLACEHOLDER_DENSITY = 0.5  # if no tree has a match; the tree list is then refused

_FAMILY = re.compile(r"[a-z]+aceae|compositae|guttiferae|labiatae|leguminosae|palmae")
_LATIN = re.compile(r"[a-z]+(a|us|um|is|on|os|es|x)( [a-z-]+(a|us|um|is|i|ns|es|x|on|or|le)\b.*)?")
_CODE = r"[A-Z]{4}\d*"
_SYNONYMS = {
    "cryptomeria japonica var. sinensis": "cryptomeria fortunei",
    # The older family names that the botanical code still allows
    "guttiferae": "clusiaceae",
    "labiatae": "lamiaceae",
    "leguminosae": "fabaceae",
    "palmae": "arecaceae",
}


@cache
def built_in_densities() -> dict[str, float]:
    """Return the means of the Global Wood Density Database by species, genus and family.

    Zanne et al. 2009, doi 10.5061/dryad.234. `scripts/make_wood_density.py` computes the table.
    """
    with files(__package__).joinpath("wood_density.csv").open("rb") as file:
        densities = _by_key(pd.read_csv(file).itertuples(index=False))
    return densities | {name: densities[accepted] for name, accepted in _SYNONYMS.items()}


def wood_densities(
    table: InputTable, trees: pd.DataFrame, needed: Mask, settings: TreeSettings
) -> tuple[Array, pd.Categorical]:
    """Return each tree's density in g/cm3, and which of `LEVELS` it comes from."""
    given, named = settings.wood_density, settings.species or settings.family
    if given is None and not named and settings.default_density is None:
        raise InputError(
            f"The equation for {table.name} needs wood density. "
            "Set wood_density to a column or a number, or name the species column."
        )
    users = _by_key(_users_densities(settings))
    density, level = _look_up(trees["species"].array, users)
    if settings.family:
        by_family = _look_up(table.classes(settings.family), users)[0]
        level = np.where(np.isnan(density) & ~np.isnan(by_family), LEVELS.index("family"), level)
        density = np.where(np.isnan(density), by_family, density)
    if isinstance(given, str | float):
        own = table.measurements(given, *DENSITY_RANGE) if isinstance(given, str) else given
        density = np.where(np.isnan(own), density, own)
        level = np.where(np.isnan(own), level, LEVELS.index("given"))
    unmatched = np.isnan(density)
    level = np.where(
        unmatched, LEVELS.index("default" if settings.default_density else "stand"), level
    )
    default = settings.default_density or _stand_means(density, needed, trees["plot"].array.codes)
    return np.where(unmatched, default, density), pd.Categorical.from_codes(level, LEVELS)


def density_report(trees: pd.DataFrame, per_hectare: Array, table: InputTable) -> pd.DataFrame:
    """Tabulate the used trees' density and share of the biomass, by species and source of density.

    A tree list in which too much biomass has no known density is refused.
    """
    trees = trees.assign(level=trees["density_level"], amount=per_hectare)
    groups = trees[trees["level"].notna()].groupby(["species", "level"], observed=True)
    report = groups.agg(
        wood_density=("wood_density", "mean"),
        trees=("amount", "size"),
        biomass_share=("amount", "sum"),
    ).reset_index()
    report = report.astype({"species": str, "level": str})
    report["biomass_share"] /= per_hectare.sum() or 1
    report = report.sort_values("biomass_share", ascending=False, ignore_index=True)
    shares = report.groupby("level")["biomass_share"].sum().reindex(LEVELS).dropna()
    if "stand" in shares:
        _check_unmatched(shares["stand"], report["species"][report["level"] == "stand"], table)
    if "default" in shares:
        names = report["species"][report["level"] == "default"]
        journal.warn(
            f"{shares['default']:.1%} of the biomass was computed with a default density, for: "
            f"{listing(name or 'unnamed trees' for name in names)}."
        )
    if set(shares.index) - {"given"}:
        listed = listing(f"{level} {share:.1%}" for level, share in shares.items())
        journal.decide(f"Share of biomass by source of wood density: {listed}.")
    return report


def _check_unmatched(share: float, species: pd.Series, table: InputTable) -> None:
    names = listing(name or "unnamed trees" for name in species)
    if share <= MAX_UNMATCHED_SHARE:
        journal.warn(
            f"{share:.1%} of the biomass is in trees with no known wood density, which get the "
            f"mean of the other trees in their plot: {names}. To change that, give their "
            "densities under wood_density."
        )
        return
    could_be_garbled = table.separator and not table.settings.encoding and not names.isascii()
    raise InputError(
        f"{share:.0%} of the biomass in {table.name} is in trees with no known wood density: "
        f"{names}. Give their densities under [trees] wood_density or in a density_table, use "
        "scientific names, or set default_density."
        + (
            ' If these names look garbled, set encoding, such as "gb18030" or "cp1252".'
            if could_be_garbled
            else ""
        )
    )


def _stand_means(density: Array, needed: Mask, plots: Array) -> Array:
    """Return for each tree the mean known density of its plot, or else of all plots."""
    known = pd.Series(density).where(needed)
    overall = known.mean() if known.notna().any() else PLACEHOLDER_DENSITY
    return np.asarray(known.groupby(plots).transform("mean").fillna(overall))


def _look_up(names: pd.Categorical, users: dict[str, float]) -> tuple[Array, Array]:
    """Return each name's density, which is NaN if it has no match, and the code of its level."""
    users_genera = _means((genus_of(key), density) for key, density in users.items())
    # Among four-letter codes, ACCA is Acer campestre, and not the genus Acca.
    are_codes = names.categories.str.fullmatch(_CODE).mean() > 0.5
    built_in = {k: v for k, v in built_in_densities().items() if len(k) > 4 or not are_codes}
    matches = [_match(species_key(n), users, users_genera, built_in) for n in names.categories]
    density = np.array([value for value, _ in matches])
    level = np.array([LEVELS.index(level) for _, level in matches])
    return density[names.codes], level[names.codes]


def _match(
    key: str,
    users: Mapping[str, float],
    users_genera: Mapping[str, float],
    built_in: Mapping[str, float],
) -> tuple[float, str]:
    if name := longest_match(key, users):
        # A one-word entry that matches the whole name is a code or a common name.
        return users[name], "species" if " " in name or name == key else "genus"
    # Of two species that are hard to tell apart, as in "Quercus robur/petraea", take the first.
    if (name := longest_match(key.partition("/")[0], built_in)) and " " in name:
        return built_in[name], "species"
    genus = genus_of(key)
    # Sugar maple and sugar pine share a first word, but are not one genus.
    if not _FAMILY.match(genus) and (genus in built_in or _LATIN.fullmatch(key)):
        for means in (users_genera, built_in):
            if genus in means:
                return means[genus], "genus"
    # Unidentified trees are often named after their family, as in "Indet. Lecythidaceae".
    family = next(iter(_FAMILY.findall(key)), "")
    return users.get(family, built_in.get(family, np.nan)), "family"


def _users_densities(settings: TreeSettings) -> list[tuple[str, float]]:
    inline = settings.wood_density if isinstance(settings.wood_density, dict) else {}
    if settings.density_table is None:
        return list(inline.items())
    file = FileSettings(
        path=settings.density_table, missing=settings.missing, encoding=settings.encoding
    )
    table = read_table(file, ["species", "wood_density"])
    names = read_species(table, "genus" if table.has("genus") else None, "species")
    overridden = {species_key(name) for name in inline}
    records = zip(names, table.measurements("wood_density", *DENSITY_RANGE), strict=True)
    return [*inline.items(), *(pair for pair in records if species_key(pair[0]) not in overridden)]


def _by_key(records: Iterable[tuple[str, float]]) -> dict[str, float]:
    return _means((species_key(name), density) for name, density in records)


def _means(records: Iterable[tuple[str | None, float]]) -> dict[str, float]:
    gathered: dict[str, list[float]] = {}
    for key, density in records:
        if key and not np.isnan(density):
            gathered.setdefault(key, []).append(density)
    return {key: fmean(values) for key, values in gathered.items()}
