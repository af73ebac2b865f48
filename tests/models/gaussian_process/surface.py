"""Simulated plots on a known surface."""

import numpy as np
import pandas as pd

from phytomass.core.columns import LOCATION
from phytomass.models.gaussian_process.scaled_plots import ScaledPlots
from phytomass.models.training import TrainingSet


def simulated(count, seed=0):
    """Three features, positions, and a truth with a curved trend and a pattern in space."""
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.normal(size=(count, 3)), columns=["a", "b", "c"])
    X[LOCATION] = places = generator.uniform(0, 10_000, (count, 2))
    pattern = 30 * np.sin(places[:, 0] / 1500) * np.cos(places[:, 1] / 1500)
    truth = (200 + 30 * np.sin(1.5 * X["a"]) + 15 * X["b"] + pattern).to_numpy()
    return X, truth + generator.normal(0, 5, count), truth


def scaled_plots_of(X, y):
    return ScaledPlots.from_training(
        TrainingSet(X.drop(columns=LOCATION).to_numpy("f4"), y, X[LOCATION], None, 0)
    )
