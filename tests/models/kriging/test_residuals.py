import numpy as np
from sklearn.model_selection import KFold

from phytomass.models.kriging.residuals import krige_if_helpful


def test_without_structure_nothing_is_added_and_that_is_said():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 10_000, (150, 2))
    folds = list(KFold(10).split(points))
    for residuals in (np.zeros(150), np.full(150, 7.0), *rng.normal(size=(10, 150))):
        surface, summary = krige_if_helpful(points, residuals, folds, "best", ordinary=False)
        assert surface is None
        assert "adds nothing" in summary.sentence
