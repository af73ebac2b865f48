"""Try to find the plots of simulated studies from their private and their shared maps.

Run `python benchmarks/confidential.py`. Each detector ranks pixels from a map and the imagery.
Its score is the area under the ROC curve (AUC) for the plots' pixels against the other pixels of
the same square kilometre. An AUC of 0.5 is chance, and 1 finds every plot.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))
import phytomass
from tests.sharing.recovery import Landscape, detector_scores, rmse
from tests.workflow.site import read_map

RECIPES = ("rf", "auto", "regression-kriging")
SEEDS, SIDE, PLOTS = 3, 200, 200


def measure(recipe: str, seed: int) -> list[dict[str, object]]:
    with TemporaryDirectory() as folder:
        land = Landscape.make(Path(folder), SIDE, PLOTS, seed)
        phytomass.run(land.study(recipe, validation={}), land.out, workers=1)
        rows = []
        for part in ("private", "shared"):
            estimate, lower, upper, applicable = bands = read_map(land.out / part)
            rows.append(
                {"recipe": recipe, "map": part}
                | detector_scores(bands, land)
                | {
                    "rmse": rmse(estimate, land.truth),
                    "rmse of 1 km²": rmse(estimate, land.truth, 33),
                    "coverage": np.mean((lower <= land.truth) & (land.truth <= upper)),
                    "applicable share": applicable.mean(),
                }
            )
        return rows


if __name__ == "__main__":
    found = [row for recipe in RECIPES for seed in range(SEEDS) for row in measure(recipe, seed)]
    print(pd.DataFrame(found).groupby(["recipe", "map"], sort=False).mean().round(3).to_string())
