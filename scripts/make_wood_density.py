"""Compute the built-in table of wood densities from the Global Wood Density Database.

    python scripts/make_wood_density.py RECORDS.csv

RECORDS.csv has one row for each record, with the columns family, genus, species and wd (g/cm3).
Credit: Zanne et al. 2009, Dryad, doi 10.5061/dryad.234; Chave et al. 2009, Ecology Letters 12:351.
"""

import sys
from pathlib import Path

import pandas as pd

TABLE = Path(__file__).parents[1] / "src/phytomass/field/wood_density.csv"


def means(records):
    """A species is the mean of its records, a genus of its species, and a family of its genera."""
    species = records.groupby(["genus", "species"])["wd"].mean()
    genera = species.groupby("genus").mean()
    families = records[["family", "genus"]].drop_duplicates().join(genera, on="genus")
    species = species.drop("sp", level="species")  # these records count only for their genus
    levels = [
        species.set_axis([" ".join(name) for name in species.index]),
        genera,
        families.groupby("family")["wd"].mean(),
    ]
    return pd.concat(levels).round(3).rename("wood_density").rename_axis("taxon")


if __name__ == "__main__":
    means(pd.read_csv(sys.argv[1])).to_csv(TABLE, lineterminator="\n")
