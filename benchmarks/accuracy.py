"""Measure the held-out RMSE of recipes on six real tables, relative to scikit-learn's forest.

    python -m benchmarks.accuracy [RECIPE...]

The tables and their fixed folds are in benchmarks/, beside the folder PHYTOMASS_TEST_DATA.
Comparison models and extra validation schemes are left out, as they do not change the final model.
"""

import os
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy as np
from scipy.stats import gmean
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import phytomass

FOLDER = Path(os.environ["PHYTOMASS_TEST_DATA"]).resolve().parent / "benchmarks"
TABLES = ["bartlett", "sweden", "orivesi", "portugal", "colorado", "germany"]
RECIPES = ["auto", "rf", "clrx", "regression-kriging", "rf-adaboost", "grassland-rfe", "bo-xgboost"]


def apply(command, table, recipe):
    study = tomllib.loads((FOLDER / f"{table}.toml").read_text(encoding="utf-8"))
    study["plots"]["path"] = FOLDER / study["plots"]["path"]
    study["validation"]["also"] = []
    with tempfile.TemporaryDirectory() as out:
        return command(study | {"recipe": recipe, "report": False, "model": {"compare": []}}, out)


def baseline_rmse(table):
    results = apply(phytomass.prepare_features, table, "rf")
    X, plots = results.features.drop(columns="id"), results.plots
    forest = RandomForestRegressor(
        500, max_features=1 / 3, min_samples_split=5, random_state=0, n_jobs=-1
    )
    predicted = cross_val_predict(
        forest, X, plots["target"], groups=plots["fold"], cv=LeaveOneGroupOut()
    )
    return np.sqrt(np.mean((predicted - plots["target"]) ** 2))


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    baselines = np.array([baseline_rmse(table) for table in TABLES])
    row("Recipe", *TABLES, "Geometric mean")
    row(*["---"] * (len(TABLES) + 2))
    row("Baseline RMSE", *(f"{rmse:.4g}" for rmse in baselines), "")
    for recipe in sys.argv[1:] or RECIPES:
        rmse = [apply(phytomass.fit, table, recipe).metrics["rmse"][0] for table in TABLES]
        row(f"`{recipe}`", *(f"{r:.3f}" for r in [*rmse / baselines, gmean(rmse / baselines)]))
