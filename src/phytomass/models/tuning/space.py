"""The settings that tuning may try for a learner."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError
from phytomass.models.learners.specs import LEARNERS, Number, Ranges
from phytomass.models.settings import TuningSettings

MAX_GRID_POINTS = 10_000


@dataclass(frozen=True)
class SearchSpace:
    """Ranges of settings, reached from the unit cube."""

    ranges: Ranges

    @classmethod
    def of(cls, learner: str, tuning: TuningSettings, fixed: Collection[str]) -> "SearchSpace":
        given: Mapping[Any, Ranges] = tuning.ranges
        ranges = {**LEARNERS[learner].ranges, **given.get(learner, {})}
        return cls({name: bounds for name, bounds in ranges.items() if name not in fixed})

    def settings_at(self, point: Array) -> dict[str, Number]:
        shares = zip(self.ranges.items(), point, strict=True)
        return {name: _between(*bounds, share) for (name, bounds), share in shares}

    def even_axes(self, trials: int) -> dict[str, tuple[Any, ...]]:
        """The values of a grid with about `trials` points, but two or more on every axis."""
        count = max(2, int(trials ** (1 / max(len(self.ranges), 1)) + 1e-9))
        shares = (np.arange(count) + 0.5) / count
        return {
            name: tuple(dict.fromkeys(_between(*bounds, share) for share in shares))
            for name, bounds in self.ranges.items()
        }


def grid_points(
    learner: str, tuning: TuningSettings, fixed: Collection[str]
) -> list[dict[str, Any]]:
    given: Mapping[Any, dict[str, tuple[Any, ...]]] = tuning.grid
    axes = given.get(learner) or SearchSpace.of(learner, tuning, fixed).even_axes(tuning.trials)
    axes = {name: values for name, values in axes.items() if name not in fixed}
    if (size := prod(map(len, axes.values()))) > MAX_GRID_POINTS:
        raise InputError(
            f"[tuning.grid.{learner}] has {size:,} combinations; the limit is "
            f'{MAX_GRID_POINTS:,}. List fewer values, or use method = "bayesian".'
        )
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _between(low: Number, high: Number, share: float) -> Number:
    whole = isinstance(low, int) and isinstance(high, int)
    top = high + 1 if whole else high
    logarithmic = low > 0 and high >= 10 * low
    value = low * (top / low) ** share if logarithmic else low + (top - low) * share
    return min(int(value), high) if whole else float(np.clip(float(f"{value:.4g}"), low, high))
