"""Find each tree's wood density: as measured, by species, by genus, or from a default."""

from collections.abc import Iterable, Mapping
from statistics import fmean

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError
from phytomass.field.settings import TreeSettings
from phytomass.field.species import (
    genus_of,
    longest_match,
    read_species,
    refuse_garbled_names,
    species_key,
)
from phytomass.io.input_table import InputTable
from phytomass.io.settings import FileSettings
from phytomass.io.table_files import read_table

DEFAULT_DENSITY = 0.5  # g/cm3
DENSITY_RANGE = (0.05, 1.5)
LEVELS = ["given", "species", "genus", "default"]

# g/cm3: means of records in the Global Wood Density Database (Zanne et al. 2009,
# doi 10.5061/dryad.234).
BUILT_IN = {
    "Castanopsis eyrei": 0.494,
    "Castanopsis hystrix": 0.565,
    "Cryptomeria fortunei": 0.303,
    "Cryptomeria japonica": 0.400,
    "Cryptomeria japonica var. sinensis": 0.303,
    "Cunninghamia lanceolata": 0.316,
    "Cupressus funebris": 0.470,
    "Eucalyptus robusta": 0.638,
    "Juglans mandshurica": 0.443,
    "Larix olgensis": 0.511,
    "Pinus koraiensis": 0.379,
    "Pinus massoniana": 0.485,
    "Quercus": 0.701,
}


def wood_densities(
    table: InputTable, species: pd.Categorical, settings: TreeSettings
) -> tuple[Array, pd.Categorical]:
    """Return each tree's density in g/cm3, and which of `LEVELS` it comes from."""
    given = settings.wood_density
    if given is None and settings.species is None and settings.default_density is None:
        raise InputError(
            f"The equation for {table.name} needs wood density. "
            "Set wood_density to a column or a number, or name the species column."
        )
    tables = [_by_key(_users_densities(settings)), _by_key(BUILT_IN.items())]
    refuse_garbled_names(table, species, tables[0])
    genera = [_genus_means(densities) for densities in tables]
    default = settings.default_density or DEFAULT_DENSITY
    matches = [_match(species_key(name), tables, genera, default) for name in species.categories]
    density = np.array([value for value, _ in matches])[species.codes]
    level = np.array([LEVELS.index(level) for _, level in matches])[species.codes]
    if isinstance(given, str | float):
        own = table.measurements(given, *DENSITY_RANGE) if isinstance(given, str) else given
        density = np.where(np.isnan(own), density, own)
        level = np.where(np.isnan(own), level, LEVELS.index("given"))
    return density, pd.Categorical.from_codes(level, LEVELS)


def _match(
    key: str, tables: list[dict[str, float]], genera: list[dict[str, float]], default: float
) -> tuple[float, str]:
    for densities in tables:
        if name := longest_match(key, densities):
            # A user's one-word entry that matches the whole name is a code or a common name.
            whole = " " in name or (name == key and densities is tables[0])
            if whole or densities is tables[0]:
                return densities[name], "species" if whole else "genus"
    for means in genera:
        if (genus := genus_of(key)) and genus in means:
            return means[genus], "genus"
    return default, "default"


def _users_densities(settings: TreeSettings) -> list[tuple[str, float]]:
    inline = settings.wood_density if isinstance(settings.wood_density, dict) else {}
    if settings.density_table is None:
        return list(inline.items())
    file = FileSettings(path=settings.density_table, missing=settings.missing)
    table = read_table(file, ["species", "wood_density"])
    names = read_species(table, "genus" if table.has("genus") else None, "species")
    overridden = {species_key(name) for name in inline}
    records = zip(names, table.measurements("wood_density", *DENSITY_RANGE), strict=True)
    return [*inline.items(), *(pair for pair in records if species_key(pair[0]) not in overridden)]


def _by_key(records: Iterable[tuple[str, float]]) -> dict[str, float]:
    return _means((species_key(name), density) for name, density in records)


def _genus_means(densities: Mapping[str, float]) -> dict[str, float]:
    return _means((genus_of(key), density) for key, density in densities.items())


def _means(records: Iterable[tuple[str | None, float]]) -> dict[str, float]:
    gathered: dict[str, list[float]] = {}
    for key, density in records:
        if key and not np.isnan(density):
            gathered.setdefault(key, []).append(density)
    return {key: fmean(values) for key, values in gathered.items()}
