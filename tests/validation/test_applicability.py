import numpy as np
from sklearn.neighbors import NearestNeighbors

from phytomass.validation.applicability import Applicability


def test_dissimilarity_is_the_published_index_over_its_threshold():
    rng = np.random.default_rng(0)
    plots, pixels = (rng.normal(3000, [1, 50, 400], (n, 3)) for n in (200, 3000))
    importances, folds = np.array([0.5, 0.3, 0.2]), np.arange(200) % 4
    scale = importances / plots.std(axis=0)

    def nearest(known, asked):
        return NearestNeighbors(n_neighbors=1).fit(known * scale).kneighbors(asked * scale)[0][:, 0]

    held_out = np.concatenate([nearest(plots[folds != k], plots[folds == k]) for k in range(4)])
    low, high = np.percentile(held_out, [25, 75])
    expected = nearest(plots, pixels) / min(high + 1.5 * (high - low), held_out.max())
    found = Applicability.fit(plots, importances, folds).dissimilarity_index(np.float32(pixels))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_constant_and_unimportant_features_are_ignored():
    plots = np.column_stack([np.arange(20.0), np.ones(20), np.arange(20.0) % 3])
    applicability = Applicability.fit(plots, np.array([1.0, 1.0, 0.0]), np.arange(20) % 2)
    assert applicability.dissimilarity_index(np.float32([[4, 9, 99], [22, 1, 0]])).round(
        4
    ).tolist() == [
        0,
        3,
    ]
