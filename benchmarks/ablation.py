"""Measure what each member adds to the default model, by leaving it out.

    python -m benchmarks.ablation [SEEDS] [TABLE...]

The members are fitted once in each fold of the six tables of `benchmarks.accuracy`. They are then
blended with and without each member; the prior weights of the rest are rescaled to sum to 1.
The table named `many-zeros` is simulated, and runs only when it is named.
"""

import sys
import time
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pandas as pd
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from benchmarks.accuracy import FOLDER, TABLES, row
from phytomass.core.columns import EAST, FOLD, GROUP, NORTH, RESERVED, predictors
from phytomass.models.ensemble.networks import fit_networks
from phytomass.models.ensemble.oblique_trees import fit_trees
from phytomass.models.ensemble.regressor import PRIOR_WEIGHTS, shrunk_weights
from phytomass.models.gaussian_process.regressor import INNER_FOLDS, fit_process, prediction_limits
from phytomass.models.gaussian_process.scaled_plots import ScaledPlots
from phytomass.models.training import TrainingSet
from phytomass.splitters import GivenFolds

BLENDS = {  # positions in PRIOR_WEIGHTS
    "All members": [0, 1, 2, 3],
    "Without the trees": [0, 2, 3],
    "Without the networks": [0, 1, 3],
    "Without both": [0, 3],
    "Without the Gaussian process": [1, 2, 3],
}
RESAMPLES = 2000
TIMED_ROWS = 20_000


@contextmanager
def timed(seconds, name):
    start = time.process_time()
    yield
    seconds[name] += time.process_time() - start


def simulate_many_zeros(plots=400):
    """Draw plots of which three quarters have no biomass, as in a landscape with little forest."""
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(plots, 4)), columns=list("abcd"))
    table["target"] = 100 * np.maximum(table["a"] - 0.7, 0) * generator.gamma(10, 0.1, plots)
    return table.assign(**{GROUP: table.index, FOLD: table.index % 5})


def read_table(name):
    if name == "many-zeros":
        return simulate_many_zeros()
    table = pd.read_csv(FOLDER / f"{name}.csv").drop(columns="id")
    return table.rename(columns={"x": EAST, "y": NORTH, "group": GROUP, "fold": FOLD})


def predict_fold(train, test, seconds):
    """Return the predictions of `test` by each of `BLENDS`, and the limits to clip them to."""
    with timed(seconds, "Fit: pilot forest"):
        data, folds = (
            ScaledPlots.from_training(train),
            [rows for _, rows in train.folds(INNER_FOLDS)],
        )
    with timed(seconds, "Fit: Gaussian process"):
        process, by_process, _ = fit_process(data, folds)
    with timed(seconds, "Fit: trees"):
        trees, by_trees = fit_trees(data, folds)
    with timed(seconds, "Fit: networks"):
        networks, by_networks = fit_networks(data, folds)
    by_mean = np.empty(len(train))
    for fold in folds:
        by_mean[fold] = np.delete(data.target, fold).mean()

    def in_target_units(*members):
        return data.target_centre + data.target_spread * np.column_stack(members)

    def predict_members(plots, seconds):
        scaled = data.scaling.apply(plots.values)
        with timed(seconds, "Predict: Gaussian process"):
            from_process = process.predict(scaled, plots.location)
        with timed(seconds, "Predict: trees"):
            from_trees = trees.predict(scaled)
        with timed(seconds, "Predict: networks"):
            from_networks = networks.predict(scaled)
        return in_target_units(from_process, from_trees, from_networks, np.zeros(len(plots)))

    predict_members(test.rows(np.arange(TIMED_ROWS) % len(test)), seconds)
    members, limits = predict_members(test, Counter()), prediction_limits(train.target)
    inner = in_target_units(by_process, by_trees, by_networks, by_mean).clip(*limits)
    errors, prior = inner - train.target[:, None], np.array(list(PRIOR_WEIGHTS.values()))
    return [
        members[:, kept] @ shrunk_weights(errors[:, kept], prior[kept] / prior[kept].sum())
        for kept in BLENDS.values()
    ], limits


def squared_errors(table, seed, seconds):
    """Return the held-out squared errors, with shape (blends, plots)."""
    features = predictors(table).drop(columns="target").to_numpy(np.float32)
    target = table["target"].to_numpy(np.float64)
    plots = TrainingSet(features, target, table.filter(RESERVED), GivenFolds(), seed)
    predicted = np.empty((len(BLENDS), len(table)))
    for fold, rows in table.groupby(FOLD).indices.items():
        train = plots.rows(np.flatnonzero(table[FOLD] != fold))
        blends, limits = predict_fold(train, plots.rows(rows), seconds)
        predicted[:, rows] = np.clip(blends, *limits)
    return (predicted - target) ** 2


def resampled_ratios(squares, groups, generator):
    """Return RMSE relative to the whole blend, for bootstrap samples of whole groups."""
    sums = pd.DataFrame(squares.T).groupby(groups.to_numpy()).sum().to_numpy()
    totals = sums[generator.integers(len(sums), size=(RESAMPLES, len(sums)))].sum(axis=1)
    return np.sqrt(totals / totals[:, :1])


def main(seeds, names):
    seconds, generator = Counter(), np.random.default_rng(0)
    squared_errors(read_table(names[0])[:150], 0, Counter())  # compiles the kernels
    rmse, resampled = [], []
    for table in map(read_table, names):
        squares = np.mean([squared_errors(table, seed, seconds) for seed in range(seeds)], axis=0)
        rmse.append(np.sqrt(squares.mean(axis=1)))
        resampled.append(resampled_ratios(squares, table[GROUP], generator))
    rmse, resampled = np.array(rmse), np.array(resampled)
    ratios = np.vstack([rmse / rmse[:, :1], gmean(rmse / rmse[:, :1])])
    errors = np.vstack([resampled.std(axis=1), gmean(resampled).std(axis=0)])
    row("Blend", *names, "Geometric mean")
    row(*["---"] * (len(names) + 2))
    row("All members, RMSE", *(f"{value:.4g}" for value in rmse[:, 0]), "")
    for blend, ratio, error in list(zip(BLENDS, ratios.T, errors.T, strict=True))[1:]:
        row(blend, *(f"{r:.3f} ± {e:.3f}" for r, e in zip(ratio, error, strict=True)))
    print(f"\nCPU-seconds for one seed. Each fold predicts {TIMED_ROWS:,} rows.")
    for step, total in seconds.items():
        print(f"{step}: {total / seeds:.2f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(int(sys.argv[1]) if sys.argv[1:] else 3, sys.argv[2:] or TABLES)
