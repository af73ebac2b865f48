"""The terms of the surrogate model. Their knots and classes come from pixels, never from plots."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array, Mask
from phytomass.core.columns import STRATUM
from phytomass.models.encoding import Encoding, class_labels
from phytomass.models.fitted_model import FittedModel

# The most important features get linear terms, the first of them also splines, and the very first
# also products with one another and with the classes.
LINEAR_FEATURES, SPLINE_FEATURES, LEADING_FEATURES, FEATURES_BY_CLASS = 32, 10, 4, 2
KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
MIN_TAIL, MAX_TAIL = 0.0025, 0.025  # shares of the pixels


@dataclass(frozen=True, eq=False)
class Basis:
    """Linear splines of the features, indicators of the classes, and a few products."""

    numbers: Encoding  # the most important first
    classes: Encoding  # only the classes that cover enough ground
    centre: Array
    scale: Array
    knots: Array  # (knots, features), after scaling
    fences: Array  # (2, features), after scaling; values beyond them are rare on the map

    @classmethod
    def fit(cls, model: FittedModel, pixels: pd.DataFrame, min_share: float) -> Self:
        """Choose terms for the features of a model, from a random sample of the map's pixels.

        A class gets a term only if it has at least `min_share` of the pixels.
        """
        ranked = np.argsort(-model.encoded_importances, kind="stable")
        terms = [model.encoding.terms[index] for index in ranked]
        names = [term.column for term in terms if term.level is None][:LINEAR_FEATURES]
        numbers = Encoding.fit(pixels[names])
        values = numbers.encode(pixels).astype(float)
        centre, scale = values.mean(axis=0), values.std(axis=0)
        scale[scale == 0] = 1
        values = (values - centre) / scale
        tail = np.clip(min_share, MIN_TAIL, MAX_TAIL)
        low, high = np.quantile(values, [tail, 1 - tail], axis=0)
        fences = np.array([low - (high - low) / 2, high + (high - low) / 2])
        knots = np.quantile(values[:, :SPLINE_FEATURES], KNOT_QUANTILES, axis=0)
        return cls(numbers, _common_classes(model, pixels, min_share), centre, scale, knots, fences)

    def matrix(self, pixels: pd.DataFrame) -> tuple[Array, Mask]:
        """Return the terms of each pixel, and whether the pixel is of a kind that is rare."""
        values = (self.numbers.encode(pixels) - self.centre) / self.scale
        inside, leading = values.clip(*self.fences), min(LEADING_FEATURES, values.shape[1])
        is_rare = (values != inside)[:, :leading].any(axis=1) | self.classes.unknown_class(pixels)
        classes = self.classes.encode(pixels)
        terms = [
            values[:, :leading],
            inside[:, leading:],
            *(np.maximum(inside[:, :SPLINE_FEATURES] - knot, 0) for knot in self.knots),
            *(inside[:, [a]] * inside[:, [b]] for a, b in combinations(range(leading), 2)),
            classes,
            *(classes * inside[:, [a]] for a in range(min(FEATURES_BY_CLASS, leading))),
        ]
        return np.hstack(terms), is_rare


def _common_classes(model: FittedModel, pixels: pd.DataFrame, min_share: float) -> Encoding:
    """Leave out the rare classes, since a term for one would show whether it has a plot."""
    names = [*model.encoding.classes, *([STRATUM] if model.uses_strata else [])]
    encoding = Encoding.fit(pixels[names], names)
    common = {}
    for name in names:
        shares = pd.Series(class_labels(pixels[name])).value_counts() / len(pixels)
        seen = model.encoding.classes.get(name, shares.index)
        common[name] = tuple(label for label in shares.index[shares >= min_share] if label in seen)
    terms = tuple(term for term in encoding.terms if term.level in common[term.column])
    return replace(encoding, terms=terms, classes=common)
