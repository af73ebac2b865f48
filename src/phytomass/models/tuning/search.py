"""Grid, random and Bayesian search for a learner's settings, scored on inner folds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import qmc

from phytomass.core.arrays import Array
from phytomass.models.fitted_learner import held_out, held_out_by_size
from phytomass.models.learners.catalogue import make_learner
from phytomass.models.settings import TuningSettings
from phytomass.models.sharing import shared
from phytomass.models.training import TrainingSet
from phytomass.models.tuning.acquisition import expected_improvement
from phytomass.models.tuning.space import SearchSpace, grid_points

CANDIDATES = 1000  # points at which expected improvement is compared

Trial = tuple[dict[str, Any], Array]  # settings, and the held-out predictions they gave


@dataclass(frozen=True)
class TuningTrace:
    method: str
    settings: tuple[dict[str, Any], ...]  # in the order tried
    rmse: Array

    @property
    def best(self) -> dict[str, Any]:
        return self.settings[self.rmse.argmin()]

    @property
    def best_in_words(self) -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.best.items())


@dataclass(frozen=True)
class Tuned:
    trace: TuningTrace
    held_out: Array  # by the best settings


@shared
def tune(
    training: TrainingSet, learner: str, fixed: Mapping[str, Any], tuning: TuningSettings
) -> Tuned | None:
    """None if nothing is to be tuned."""
    search = _Search(training, learner, fixed, tuning)
    trials = [] if tuning.method == "none" else list(search.trials())
    if not trials:
        return None
    settings, predictions = zip(*trials, strict=True)
    rmse = np.array([search.rmse(each) for each in predictions])
    return Tuned(TuningTrace(tuning.method, settings, rmse), predictions[rmse.argmin()])


@dataclass(frozen=True)
class _Search:
    training: TrainingSet
    learner: str
    fixed: Mapping[str, Any]
    tuning: TuningSettings

    def trials(self) -> Iterator[Trial]:
        if self.tuning.method == "grid":
            points = grid_points(self.learner, self.tuning, self.fixed)
            yield from self._grid(points) if points[0] else ()
        elif (space := SearchSpace.of(self.learner, self.tuning, self.fixed)).ranges:
            rng = np.random.default_rng(self.training.seed)
            search = self._random if self.tuning.method == "random" else self._bayesian
            yield from search(space, rng)

    def rmse(self, predictions: Array) -> float:
        return float(
            np.sqrt(np.mean((self.training.clip(predictions) - self.training.target) ** 2))
        )

    def _try(self, settings: dict[str, Any]) -> Trial:
        parameters = {**self.fixed, **settings}
        return settings, held_out(self.training, self.learner, parameters, self.tuning.folds)

    def _grid(self, points: list[dict[str, Any]]) -> Iterator[Trial]:
        staged = hasattr(make_learner(self.learner, **self.fixed), "predict_stages")
        if not (staged and "n_estimators" in points[0]):
            yield from map(self._try, points)
            return
        sizes = sorted({point["n_estimators"] for point in points})
        for point in (point for point in points if point["n_estimators"] == sizes[-1]):
            parameters = {**self.fixed, **point}
            stages = held_out_by_size(
                self.training, self.learner, parameters, sizes, self.tuning.folds
            )
            for size, predictions in zip(sizes, stages, strict=True):
                yield {**point, "n_estimators": size}, predictions

    def _random(self, space: SearchSpace, rng: np.random.Generator) -> Iterator[Trial]:
        for point in rng.random((self.tuning.trials, len(space.ranges))):
            yield self._try(space.settings_at(point))

    def _bayesian(self, space: SearchSpace, rng: np.random.Generator) -> Iterator[Trial]:
        axes, trials = len(space.ranges), self.tuning.trials
        opening = min(max(axes + 1, trials // 5), trials - 1)
        points = list(qmc.LatinHypercube(axes, seed=rng).random(opening))
        losses: list[float] = []
        for index in range(trials):
            if index == len(points):
                points.append(_most_promising(space, np.array(points), np.array(losses), rng))
            trial = self._try(space.settings_at(points[index]))
            losses.append(self.rmse(trial[1]))
            yield trial


def _most_promising(
    space: SearchSpace, tried: Array, losses: Array, rng: np.random.Generator
) -> Array:
    """The candidate of greatest expected improvement that does not round to settings tried."""
    candidates = rng.random((CANDIDATES, tried.shape[1]))
    ranked = candidates[np.argsort(-expected_improvement(tried, losses, candidates))]
    known = [space.settings_at(point) for point in tried]
    return np.asarray(next((c for c in ranked if space.settings_at(c) not in known), ranked[0]))
