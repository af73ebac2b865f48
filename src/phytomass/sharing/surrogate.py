"""A smooth surrogate of a fitted model, which is not told which pixels have plots.

A flexible model fits each of its plots closely, and its dissimilarity index is 0 at each. Someone
with the same imagery can find those pixels. The surrogate is a regression with few terms, fitted to
the model's predictions at a random sample of pixels. This is called model distillation.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from phytomass.core.arrays import Array, Mask
from phytomass.core.columns import location_of
from phytomass.mapping.saved_model import SavedModel
from phytomass.models.kriging.residuals import krige_if_helpful
from phytomass.models.kriging.surface import KrigedSurface
from phytomass.sharing.basis import Basis
from phytomass.validation.intervals import Intervals

PENALTIES = np.logspace(-1, 3, 9)
BLOCK_ROWS = 8192
MAX_FITTED_DISSIMILARITY = 3.0
MIN_KRIGED_CELLS, KRIGING_FOLDS = 8, 5


@dataclass(frozen=True, eq=False)
class Surrogate:
    basis: Basis
    coefficients: Array  # (terms, 2): for the estimate, and for the dissimilarity index (DI)
    intercepts: Array
    limits: tuple[float, float]  # of the estimate, before any spatial term
    max_dissimilarity: float  # the fitted DI up to which a pixel is applicable
    intervals: Intervals
    dissimilarities: Array  # the two that set the intervals: outside and inside applicability
    misfit: float  # the root mean square difference from the model, without any spatial term
    surface: KrigedSurface | None = None

    @classmethod
    def fit(cls, model: SavedModel, pixels: pd.DataFrame, min_share: float) -> Self:
        """Imitate a model, without its spatial term, at a random sample of the map's `pixels`."""
        model = model.without_location()
        encoded = model.fitted.encode(pixels)
        estimate = model.fitted.predict(pixels, encoded)
        dissimilarity = model.applicability.dissimilarity_index(encoded)
        basis = Basis.fit(model.fitted, pixels, min_share)
        terms, is_rare = basis.matrix(pixels)
        # Rare pixels take no part, so the surrogate does not show whether a plot is among them.
        used = ~is_rare if (~is_rare).sum() > 1 else np.ones_like(is_rare)
        targets = np.column_stack([estimate, dissimilarity.clip(max=MAX_FITTED_DISSIMILARITY)])
        terms = terms if terms.size else np.zeros((len(pixels), 1))
        ridge = RidgeCV(PENALTIES, alpha_per_target=True).fit(terms[used], targets[used])
        fitted, fitted_dissimilarity = ridge.predict(terms).T
        limits = float(estimate.min()), float(estimate.max())
        applicable = dissimilarity <= 1
        outside = np.percentile(dissimilarity[~applicable], 75) if not applicable.all() else 1.0
        return cls(
            basis,
            ridge.coef_.T,
            ridge.intercept_,
            limits,
            float(np.quantile(fitted_dissimilarity[used], applicable[used].mean())),
            model.intervals,
            np.array([outside, dissimilarity.clip(max=1).mean()]),
            float(np.sqrt(np.mean((fitted.clip(*limits) - estimate) ** 2))),
        )

    def with_spatial_term(self, plots: pd.DataFrame, observed: Array, centres: Array) -> Self:
        """Krige the plots' residuals as if each plot were at the centre of its cell.

        The spatial term is then the same wherever a plot lies inside its cell. It is kept only if
        it lowers the error in cross-validation.
        """
        if len(np.unique(centres, axis=0)) < MIN_KRIGED_CELLS:
            return self
        residuals = observed - self._smooth(plots)[0]
        folds = np.random.default_rng(0).permutation(len(plots)) % KRIGING_FOLDS
        splits = [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in set(folds)]
        surface, _ = krige_if_helpful(centres, residuals, splits, "exponential", ordinary=False)
        return replace(self, surface=surface)

    def predict(self, pixels: pd.DataFrame, may_be_applicable: Mask) -> dict[str, Array]:
        """Return the bands of the map. The bounds depend only on the other two bands."""
        estimate, applicable = self._smooth(pixels)
        applicable &= may_be_applicable
        if self.surface and (location := location_of(pixels)) is not None:
            estimate = estimate + self.surface.predict(location)
        estimate = np.maximum(estimate, self.intervals.lower_bound)
        unbounded = replace(self.intervals, lower_bound=-np.inf)
        lower, upper = unbounded.around(estimate, self.dissimilarities[applicable.astype(int)])
        # The misfit is added as an independent, normal error.
        margin = self.misfit * NormalDist().inv_cdf((1 + self.intervals.level) / 2)
        lower = estimate - np.hypot(estimate - lower, margin)
        return {
            "estimate": estimate,
            "lower": np.maximum(lower, self.intervals.lower_bound),
            "upper": estimate + np.hypot(upper - estimate, margin),
            "applicable": applicable,
        }

    def _smooth(self, pixels: pd.DataFrame) -> tuple[Array, Mask]:
        """Return the estimate without the spatial term, and whether each pixel is applicable."""
        estimate, applicable = np.empty(len(pixels)), np.empty(len(pixels), bool)
        for first in range(0, len(pixels), BLOCK_ROWS):
            rows = slice(first, first + BLOCK_ROWS)
            terms, is_rare = self.basis.matrix(pixels.iloc[rows])
            fitted = terms @ self.coefficients[: terms.shape[1]] + self.intercepts
            estimate[rows] = fitted[:, 0].clip(*self.limits)
            applicable[rows] = (fitted[:, 1] <= self.max_dissimilarity) & ~is_rare
        return estimate, applicable
