"""Matching species names to tables, offline and one name at a time."""

import unicodedata
from collections.abc import Collection, Container, Iterable

import pandas as pd

from phytomass.core.errors import InputError, listing
from phytomass.io.input_table import InputTable
from phytomass.io.text import as_labels, folded

_UNNAMED = {"sp", "sp.", "spp", "spp.", "cf.", "aff."}
# Red oak and red pine share a first word, but no genus.
_NOT_GENERA = {"red", "white", "black", "yellow", "grey", "gray", "green", "blue", "silver"}
_NOT_GENERA |= {"northern", "southern", "eastern", "western", "mountain", "common", "sweet"}
_NOT_GENERA |= {"american", "european", "chinese", "japanese", "norway", "other", "unknown"}


def read_species(table: InputTable, genus: str | None, species: str) -> pd.Categorical:
    """Whole names, put together where the genus has a column of its own."""
    names = table.classes(species)
    if genus is None:
        return names
    genera, count = table.classes(genus), len(names.categories)

    def whole(pair: int) -> str:
        first, second = genera.categories[pair // count], names.categories[pair % count]
        repeated = genus_of(species_key(second)) == folded(first)
        return str(second if repeated else f"{first} {second}".strip())

    return as_labels(pd.Series(genera.codes.astype(int) * count + names.codes), whole)


def confirm_names(table: InputTable, species: pd.Categorical, known: Collection[str]) -> None:
    """Refuse names in another script than the study's, before they take a default for it."""
    if table.separator is None or table.settings.encoding:
        return
    expected, found = _scripts(known), _scripts(species.categories)
    if expected and found and not expected.keys() & found.keys():
        raise InputError(
            f"Species in {table.name} look garbled: it has {listing(found.values())} where the "
            f"study has {listing(expected.values())}. Set the key encoding to the file's own, "
            'such as "gb18030" (Chinese), "cp1252" (Western European) or "utf-8".'
        )


def _scripts(names: Iterable[str]) -> dict[str, str]:
    """A name for each script, such as CJK or LATIN, in which some letter goes beyond ASCII."""
    return {
        unicodedata.name(letter, "").partition(" ")[0]: name
        for name in names
        if not name.isascii()
        for letter in name
        if letter.isalpha() and not letter.isascii()
    }


def species_key(name: str) -> str:
    """A name as tables are keyed: Pinus_SP. becomes pinus."""
    words = folded(name).replace("_", " ").split()
    return " ".join(word for word in words if word not in _UNNAMED)


def genus_of(key: str) -> str | None:
    first = key.partition(" ")[0]
    return first if first and first not in _NOT_GENERA else None


def closest(key: str, known: Container[str]) -> str | None:
    """The known name that is longest at the start of this one: variety, species, then genus."""
    words = key.split()
    starts = (" ".join(words[:count]) for count in range(len(words), 0, -1))
    return next((start for start in starts if start in known), None)
