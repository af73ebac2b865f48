"""The one estimator that holds all that sees the target, so that a fold can refit it whole."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.columns import RESERVED, STRATUM, predictors
from phytomass.core.errors import InputError, listing
from phytomass.models.encoding import Encoding, class_labels
from phytomass.models.fitted import FittedModel, Submodel
from phytomass.models.pipeline_steps import PipelineSteps
from phytomass.models.settings import ModelSettings, SelectionSettings, TuningSettings
from phytomass.models.sharing import shared_work
from phytomass.models.training import TrainingSet


class ModelPipeline(RegressorMixin, BaseEstimator):
    """Encodes, selects, tunes, fits, blends and kriges, for all plots and for each stratum.

    `X` is a DataFrame of predictors, gaps allowed, and any reserved columns. Of the predictors,
    `columns` are used (by default all); `categorical` names those whose numbers are class codes.
    Inner folds come from `splitter`; without one they are random, with groups kept whole.

    No prediction is below `lower_bound`, which is minus infinity for a target such as a change.

    Each step records its decisions in the journal, and its details in `diagnostics_`.
    """

    _model: FittedModel

    def __init__(
        self,
        selection: SelectionSettings | None = None,
        model: ModelSettings | None = None,
        tuning: TuningSettings | None = None,
        *,
        columns: Sequence[str] | None = None,
        categorical: Sequence[str] = (),
        splitter: Any = None,
        lower_bound: float = 0.0,
        random_state: int = 0,
    ) -> None:
        self.selection = selection
        self.model = model
        self.tuning = tuning
        self.columns = columns
        self.categorical = categorical
        self.splitter = splitter
        self.lower_bound = lower_bound
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        X = pd.DataFrame(X).reset_index(drop=True)
        table = predictors(X) if self.columns is None else X[list(self.columns)]
        self.columns_ = tuple(table.columns)
        encoding, values = _varying(Encoding.fit(table, self.categorical), table)
        target = np.asarray(y, dtype=np.float64)
        training = TrainingSet(
            values, target, X.filter(RESERVED), self.splitter, self.random_state, self.lower_bound
        )
        with shared_work():
            self.pooled_ = self._chain().fit(training)
            self.strata_ = self._fit_strata(training) if self.pooled_.model.strata else {}
        self.diagnostics_ = {
            "features": tuple(term.name for term in encoding.terms),
            **self.pooled_.diagnostics,
        }
        self._assemble(encoding)
        return self

    def predict(self, X: pd.DataFrame) -> Array:
        check_is_fitted(self)
        return self._model.predict(pd.DataFrame(X))

    def export(self) -> FittedModel:
        """The fitted model as plain numbers. Importances are computed on the first call."""
        check_is_fitted(self)
        if self._model.encoded_importances.size == 0:
            self._model = replace(self._model, encoded_importances=self._encoded_importances())
        return self._model

    @property
    def importances_(self) -> pd.Series:
        """Each input column's share of the importance; 0 for those the model does not use."""
        model = self.export()
        by_term = pd.Series(model.encoded_importances, [t.column for t in model.encoding.terms])
        return by_term.groupby(level=0).sum().reindex(self.columns_, fill_value=0.0)

    def _chain(self) -> PipelineSteps:
        return PipelineSteps(
            self.selection or SelectionSettings(),
            self.model or ModelSettings(),
            self.tuning or TuningSettings(),
        )

    def _fit_strata(self, training: TrainingSet) -> dict[str, PipelineSteps]:
        if STRATUM not in training.reserved:
            raise InputError("[model] strata is set, but the plots have no strata. Name them.")
        labels = class_labels(training.reserved[STRATUM])
        fewest = self.pooled_.model.smallest_stratum
        rows = {label: np.flatnonzero(labels == label) for label in labels.categories}
        own = [label for label in rows if fewest <= len(rows[label]) < len(training)]
        if own:
            journal.decide(f"These strata have their own models: {listing(own)}.")
        if small := [label for label in rows if len(rows[label]) < fewest]:
            journal.decide(
                f"These strata have fewer than {fewest} plots, and are predicted by the model of "
                f"all plots pooled: {listing(small)}."
            )
        return {label: self._fit_stratum(label, training.rows(rows[label])) for label in own}

    def _fit_stratum(self, label: str, training: TrainingSet) -> PipelineSteps:
        with journal.recording() as notes:
            chain = self._chain().fit(training)
        journal.replay([f"Stratum {label}: {note}" for note in notes.decisions], notes.warnings)
        return chain

    def _assemble(self, encoding: Encoding) -> None:
        """Trim the encoding to the columns that some regressor reads: a map computes no others."""
        chains = [self.pooled_, *self.strata_.values()]
        used = sorted({int(column) for chain in chains for column in chain.used_columns}) or [0]
        self._slots = {column: slot for slot, column in enumerate(used)}

        def submodel(chain: PipelineSteps) -> Submodel:
            # An input that the regressor never reads may point anywhere.
            return Submodel(chain.regressor, tuple(self._slots.get(c, 0) for c in chain.kept))

        strata = {label: submodel(chain) for label, chain in self.strata_.items()}
        self._model = FittedModel(
            encoding.subset(used),
            submodel(self.pooled_),
            strata,
            np.empty(0),
            float(self.lower_bound),
        )

    def _encoded_importances(self) -> Array:
        """Averaged over the models, each by the number of plots it serves."""
        served = [(chain, len(chain.training)) for chain in self.strata_.values()]
        served.append((self.pooled_, len(self.pooled_.training) - sum(n for _, n in served)))
        total = np.zeros(len(self.diagnostics_["features"]))
        for chain, plots in served:
            if plots:
                total[chain.kept] += plots * chain.importances()
        used = total[list(self._slots)]
        return np.asarray(used / (used.sum() or 1))


def _varying(encoding: Encoding, table: pd.DataFrame) -> tuple[Encoding, Array]:
    """Without constant columns, which teach nothing; but a learner needs at least one."""
    if not encoding.terms:
        raise InputError("There is no predictor. Add a source, or list [plots] predictors.")
    values = encoding.encode(table)
    varies = np.flatnonzero(np.ptp(values, axis=0) > 0).tolist() or [0]
    return encoding.subset(varies), values[:, varies]
