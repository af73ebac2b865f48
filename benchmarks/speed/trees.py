"""A million simulated trees to Mg/ha by plot, against merely reading them with pandas."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed.timing import Timing, best_of
from phytomass.core import journal
from phytomass.field.plots import load_plots
from phytomass.field.settings import TreeSettings

DENSITIES = {f"Genus{number // 4} species{number}": 0.3 + number / 400 for number in range(200)}
AREA = 600


def simulated_trees(count: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    diameter = (5 + random.gamma(2, 9, count)).round(1)
    height = (1.3 + (diameter / (1.5 + 0.18 * diameter)) ** 2) * random.lognormal(0, 0.1, count)
    return pd.DataFrame(
        {
            "plot": np.char.add("P", (np.arange(count) // 50).astype(str)),
            "species": random.choice(list(DENSITIES), count),
            "dbh": diameter,
            "height": height.round(1),
        }
    )


def tree_list(count: int = 1_000_000) -> Timing:
    with tempfile.TemporaryDirectory() as folder, journal.recording():
        path = Path(folder) / "trees.csv"
        simulated_trees(count).to_csv(path, index=False)
        settings = TreeSettings(
            path=path,
            plot="plot",
            species="species",
            diameter="dbh",
            diameter_unit="cm",
            height="height",
            wood_density=DENSITIES,
            area=AREA,
            equation="chave",
        )
        peer_seconds, trees = best_of(lambda: pd.read_csv(path))
        own_seconds, plots = best_of(lambda: load_plots(None, settings))
    kg = 0.0673 * (trees["species"].map(DENSITIES) * trees["dbh"] ** 2 * trees["height"]) ** 0.976
    expected = 10 * kg.groupby(trees["plot"], sort=False).sum() / AREA
    np.testing.assert_allclose(plots.table["target"], expected, rtol=1e-9)
    return Timing(f"{count:,} trees to plots", "pandas.read_csv", peer_seconds, own_seconds, 1 / 3)


STEPS = [tree_list]
