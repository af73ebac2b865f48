import numpy as np
from scipy.spatial.distance import cdist

from phytomass.models.learners.neighbours import KNN


def test_of_plots_that_are_equally_near_the_earlier_is_used():
    """Saved models rely on this rule wherever two visits of a plot have the same features."""
    generator = np.random.default_rng(0)
    X, y = np.tile(generator.normal(size=(40, 3)), (2, 1)), generator.normal(size=80)
    pixels = generator.normal(size=(200, 3))
    distances = cdist(pixels / X.std(axis=0), X / X.std(axis=0))
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :7]
    predicted = KNN(7, weights="uniform").fit(X, y).predict(pixels)
    np.testing.assert_allclose(predicted, y[nearest].mean(axis=1))
