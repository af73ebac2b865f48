"""Match species names to tables, offline and one name at a time."""

import re
from collections.abc import Container

import pandas as pd

from phytomass.io.input_table import InputTable
from phytomass.io.text import as_labels, folded

_QUALIFIERS = {"sp", "sp.", "spp", "spp."}
_SEPARATORS = re.compile(r"_|(?<=[a-z])[,;?]|\b(cf|aff)(\.| (?=[a-z]))")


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
    words = _SEPARATORS.sub(" ", folded(name)).replace("\N{MULTIPLICATION SIGN}", " x ").split()
    return " ".join(word for word in words if word not in _QUALIFIERS)


def genus_of(key: str) -> str:
    return key.partition(" ")[0]


def binomial(name: str) -> str:
    """Return the genus and epithet of a name, without its author or variety."""
    return " ".join([word for word in species_key(name).split() if word != "x"][:2])


def longest_match(key: str, known: Container[str]) -> str | None:
    """Return the longest known name that this one starts with: variety, species, then genus."""
    words = key.split()
    starts = (" ".join(words[:count]) for count in range(len(words), 0, -1))
    return next((start for start in starts if start in known), None)
