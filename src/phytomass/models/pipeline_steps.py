"""Selection, tuning, fitting, blending and kriging, in turn, on one training set."""

from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.models.blending import BlendSummary, WeightedMean, blend_weights
from phytomass.models.fitted import Regressor
from phytomass.models.fitted_learner import FittedLearner, fit_learner, held_out
from phytomass.models.kriging.residuals import Kriged, krige_if_helpful
from phytomass.models.selection.step import select
from phytomass.models.settings import ModelSettings, SelectionSettings, TuningSettings, Weighting
from phytomass.models.training import TrainingSet
from phytomass.models.tuning.search import tune

RESIDUAL_FOLDS = 5
KRIGING_FOLDS = 10  # more than tuning can afford: kriging's worth rests on the plots' density


@dataclass
class PipelineSteps:
    """One model. Its `diagnostics` say what each step found."""

    selection: SelectionSettings
    model: ModelSettings
    tuning: TuningSettings
    diagnostics: dict[str, Any] = field(default_factory=dict)

    def fit(self, training: TrainingSet) -> "PipelineSteps":
        selection = self.diagnostics["selection"] = select(training, self.selection)
        self.kept = selection.kept
        self.training = training.columns(self.kept)
        names = self.model.learners_in(self.model.learner)
        self._parameters: dict[str, dict[str, Any]] = {name: self._tune(name) for name in names}
        self.members = [
            (self._fit(name), weight) for name, weight in self._weigh().items() if weight
        ]
        self.regressor = self._trend()
        if self.model.kriging != "none":
            self._add_kriging()
        return self

    @property
    def used_columns(self) -> Array:
        """Those of the `kept` columns that prediction reads."""
        return self.kept[sorted({column for fit, _ in self.members for column in fit.used_columns})]

    def importances(self) -> Array:
        """For each kept column."""
        shares = [weight * fit.importances(self.model.importance) for fit, weight in self.members]
        return np.asarray(np.sum(shares, axis=0))

    def _fixed(self, name: Any) -> dict[str, Any]:
        return self.model.parameters.get(name, {})

    def _tune(self, name: str) -> dict[str, Any]:
        tuned = tune(self.training, name, self._fixed(name), self.tuning)
        if tuned is None:
            if self.tuning.method != "none":
                journal.decide(f"The {name} learner was not tuned: it has no free settings.")
            return self._fixed(name)
        self.diagnostics.setdefault("tuning", {})[name] = tuned.trace
        tried, best = len(tuned.trace.rmse), tuned.trace.best_in_words
        journal.decide(f"Of {tried} settings of {name}, the best was {best}.")
        return {**self._fixed(name), **tuned.trace.best}

    def _held_out(self, name: str) -> Array:
        tuned = tune(self.training, name, self._fixed(name), self.tuning)
        if tuned is not None:
            return tuned.held_out
        return held_out(self.training, name, self._fixed(name), self.tuning.folds)

    def _weigh(self) -> dict[str, float]:
        names, observed = tuple(self._parameters), self.training.target
        if len(names) == 1:
            return {names[0]: 1.0}
        unseen = np.column_stack([self.training.clip(self._held_out(name)) for name in names])
        every = {form: blend_weights(unseen, observed, form) for form in get_args(Weighting)}
        rmse = np.sqrt(np.mean((unseen - observed[:, None]) ** 2, axis=0))
        self.diagnostics["blend"] = BlendSummary(names, rmse, every, self.model.blend)
        weights = dict(zip(names, every[self.model.blend].tolist(), strict=True))
        shares = ", ".join(f"{name} {weight:.0%}" for name, weight in weights.items())
        journal.decide(f"The blend's weights are {shares}.")
        return weights

    def _fit(self, name: str) -> FittedLearner:
        return fit_learner(self.training, name, self._parameters[name])

    def _trend(self) -> Regressor:
        fits, weights = zip(*self.members, strict=True)
        regressors: tuple[Regressor, ...] = tuple(fit.regressor for fit in fits)
        return regressors[0] if len(regressors) == 1 else WeightedMean(regressors, weights)

    def _add_kriging(self) -> None:
        plots, points = self.training, self.training.location
        if points is None:
            journal.decide("Residuals were not kriged, as the plots have no coordinates.")
            return
        residuals = plots.target - sum(weight * self._unseen(fit) for fit, weight in self.members)
        folds, ordinary = plots.folds(KRIGING_FOLDS), self.model.kriging == "ordinary"
        surface, self.diagnostics["kriging"] = krige_if_helpful(
            points, residuals, folds, self.model.variogram, ordinary, plots.groups
        )
        journal.decide(self.diagnostics["kriging"].sentence)
        if surface is not None:
            self.regressor = Kriged(self.regressor, surface)

    def _unseen(self, fit: FittedLearner) -> Array:
        """Out of bag if that is honest, which it is not where a plot's group stays in the bag."""
        out_of_bag = getattr(fit.estimator, "oob_prediction_", None)
        if (
            self.training.groups is None
            and out_of_bag is not None
            and np.isfinite(out_of_bag).all()
        ):
            return np.asarray(out_of_bag)
        # Groups stay whole but folds are not spaced: these residuals must be those of the final
        # model, which has seen the neighbouring plots, or kriging would add their effect twice.
        unspaced = replace(self.training, splitter=None)
        return held_out(unspaced, fit.name, self._parameters[fit.name], RESIDUAL_FOLDS)
