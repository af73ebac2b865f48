"""Time the Monte Carlo errors of simulated tree lists, and measure the memory that they add.

python -m benchmarks.tree_errors [TREES...]
"""

import sys
import time
import tracemalloc

import numpy as np
import pandas as pd

from phytomass.field.error_sources import ErrorSources
from phytomass.field.settings import TreeSettings
from phytomass.field.tree_errors import plot_errors
from phytomass.field.trees import read_trees


def simulated_trees(count):
    random = np.random.default_rng(0)
    diameter, species = 10 + random.exponential(12, count), random.integers(300, size=count)
    height = 40 * (1 - np.exp(-0.045 * diameter)) * random.lognormal(0, 0.15, count)
    table = {"plot": np.arange(count) // 50, "name": species, "D": diameter}
    table |= {"H": np.where(random.random(count) < 0.2, height, np.nan), "WD": 0.4 + species / 600}
    keys = {"plot": "plot", "species": "name", "diameter": "D", "diameter_unit": "cm"}
    keys |= {"height": "H", "wood_density": "WD", "equation": "chave", "area": 1000}
    return read_trees(TreeSettings(path=pd.DataFrame(table), **keys))


for count in map(int, sys.argv[1:] or ["10000", "100000", "1000000"]):
    tree_list = simulated_trees(count)
    trees, start = tree_list.trees, time.process_time()
    tracemalloc.start()
    sources = ErrorSources.of(tree_list, trees)
    plot_errors(sources, trees["amount"].to_numpy(), np.arange(count) // 50, -(-count // 50))
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(f"{count:,} trees: {time.process_time() - start:.1f} CPU-s, {peak:.0f} MB")
