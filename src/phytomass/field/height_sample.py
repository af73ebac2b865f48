"""Read a separate sample of trees whose diameters and heights were measured."""

import pandas as pd

from phytomass.core.arrays import Mask
from phytomass.core.errors import InputError
from phytomass.field.settings import HeightSampleSettings, TreeSettings
from phytomass.field.species import read_species
from phytomass.field.tree_columns import read_diameters, read_heights
from phytomass.io.input_table import InputTable
from phytomass.io.table_files import read_table
from phytomass.io.text import folded

_USUAL_HEIGHT_COLUMNS = ("height", "H", "ht")


def read_height_sample(sample: HeightSampleSettings, trees: TreeSettings) -> pd.DataFrame:
    """Return `species`, `diameter_cm` and `height_m`. Keys not given are those of the tree list."""
    table = read_table(sample, [sample.diameter, sample.height, sample.species])
    diameter = sample.diameter or trees.diameter[0]
    heights = (sample.height, trees.height, *_USUAL_HEIGHT_COLUMNS)
    height = next((name for name in heights if name and table.has(name)), None)
    if height is None or not table.has(diameter):
        raise InputError(
            f"Name the columns of {table.name}, as in heights = "
            '{ path = "heights.csv", diameter = "D", diameter_unit = "cm", height = "H" }.'
        )
    if trees.girth and sample.girth is None and folded(diameter) != folded(trees.diameter[0]):
        raise InputError(
            f"The tree list has girths. Under [trees.heights], set girth = true if '{diameter}' "
            f"in {table.name} holds girths too, or girth = false if it holds diameters."
        )
    girth = trees.girth if sample.girth is None else sample.girth
    diameter_unit = sample.diameter_unit or trees.diameter_unit
    species, genus = sample.species or trees.species, trees.genus
    measured = pd.DataFrame(
        {
            "diameter_cm": read_diameters(table, diameter_unit, girth, diameter),
            "height_m": read_heights(table, sample.height_unit or trees.height_unit, height),
            "species": read_species(table, genus if genus and table.has(genus) else None, species)
            if species and table.has(species)
            else "",
        }
    )
    usable = (measured["diameter_cm"] > 0) & (measured["height_m"] > 0)
    return measured[usable & _would_count(table, trees)]


def _would_count(table: InputTable, trees: TreeSettings) -> Mask:
    """Apply `live` and `exclude` where the sample has their columns. Dead trees are often short."""
    counted = table.rows_with({c: [*codes, ""] for c, codes in trees.live.items() if table.has(c)})
    for column in filter(table.has, trees.exclude):
        counted = counted & ~table.rows_with({column: trees.exclude[column]})
    return counted
