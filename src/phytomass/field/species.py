"""Match species names to tables, offline and one name at a time."""

from collections.abc import Container

import pandas as pd

from phytomass.io.input_table import InputTable
from phytomass.io.text import as_labels, folded

_QUALIFIERS = {"sp", "sp.", "spp", "spp.", "cf.", "aff."}
# Red oak and red pine share a first word, but are not one genus.
_NOT_GENERA = {"red", "white", "black", "yellow", "grey", "gray", "green", "blue", "silver"}
_NOT_GENERA |= {"northern", "southern", "eastern", "western", "mountain", "common", "sweet"}
_NOT_GENERA |= {"american", "european", "chinese", "japanese", "norway", "other", "unknown"}


def read_species(table: InputTable, genus: str | None, species: str) -> pd.Categorical:
    """Read full species names. If the genus has its own column, join the two parts."""
    names = table.classes(species)
    if genus is None:
        return names
    genera, count = table.classes(genus), len(names.categories)

    def whole(pair: int) -> str:
        first, second = genera.categories[pair // count], names.categories[pair % count]
        repeated = genus_of(species_key(second)) == folded(first)
        return str(second if repeated else f"{first} {second}".strip())

    return as_labels(pd.Series(genera.codes.astype(int) * count + names.codes), whole)


def species_key(name: str) -> str:
    """Normalise a name for look-up in a table. For example, Pinus_SP. becomes pinus."""
    words = folded(name).replace("_", " ").split()
    return " ".join(word for word in words if word not in _QUALIFIERS)


def genus_of(key: str) -> str | None:
    first = key.partition(" ")[0]
    return first if first and first not in _NOT_GENERA else None


def longest_match(key: str, known: Container[str]) -> str | None:
    """Return the longest known name that this one starts with: variety, species, then genus."""
    words = key.split()
    starts = (" ".join(words[:count]) for count in range(len(words), 0, -1))
    return next((start for start in starts if start in known), None)
