"""A million simulated trees to Mg/ha by plot, against merely reading them with pandas."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.speed.timing import Timing, best_of
from phytomass.core import journal
from phytomass.field.plots import Plots, load_plots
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


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Both sides parse large files on several threads, pandas since version 3.1."""
    before = pa.cpu_count()
    pa.set_cpu_count(count)
    options = {"mode.max_threads": count} if hasattr(pd.options.mode, "max_threads") else {}
    try:
        with pd.option_context(options) if options else nullcontext():
            yield
    finally:
        pa.set_cpu_count(before)


def check(trees: pd.DataFrame, plots: Plots) -> None:
    kg = 0.0673 * (trees["species"].map(DENSITIES) * trees["dbh"] ** 2 * trees["height"]) ** 0.976
    expected = 10 * kg.groupby(trees["plot"], sort=False).sum() / AREA
    np.testing.assert_allclose(plots.table["target"], expected, rtol=1e-9)


def tree_list(count: int = 1_000_000) -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as folder:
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
        for workers in (1, 2):
            with threads(workers), journal.recording():
                peer_seconds, trees = best_of(lambda: pd.read_csv(path), repeats=15)
                own_seconds, plots = best_of(lambda: load_plots(None, settings), repeats=15)
            check(trees, plots)
            step = f"{count:,} trees to plots, {workers} thread{'s' * (workers > 1)}"
            yield Timing(step, "pandas.read_csv", peer_seconds, own_seconds, 1 / 3)


STEPS = [tree_list]
