"""Feature selectors that follow scikit-learn's conventions."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy.stats import pearsonr
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from phytomass.core.arrays import Array, Mask
from phytomass.models.explanation.importance import importance
from phytomass.models.learners.catalogue import make_learner
from phytomass.splitters import RandomFolds


class _RankingSelector(SelectorMixin, BaseEstimator):
    estimator: Any
    random_state: int
    support_: Mask

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def _fitted(self, X: Array, y: Array, groups: Array | None) -> Any:
        """Given groups, a forest leaves them out of bag whole, or siblings would reward noise."""
        learner: Any
        if self.estimator is None:
            learner = make_learner("forest", self.random_state)
        else:
            learner = clone(self.estimator)
        if groups is not None and has_fit_parameter(learner, "groups"):
            return learner.fit(X, y, groups=groups)
        return learner.fit(X, y)

    def _scores(self, fitted: Any, X: Array, y: Array, kind: Any) -> Array:
        return importance(fitted, X, y, kind, self.random_state)

    def _keep(self, columns: Array) -> Self:
        self.support_ = np.isin(np.arange(self.n_features_in_), columns)
        return self


class _SubsetSearch(_RankingSelector):
    """Chooses a measure and a number of features by cross-validation, then ranks on all plots.

    Features are ranked afresh in each fold, so `rmse_` (`measures_`, `sizes_`) is not flattered.
    """

    _ranks_again: bool

    def __init__(
        self,
        estimator: Any = None,
        *,
        importance: Sequence[str] = ("permutation",),
        step: float = 0.25,
        most: int | None = None,
        cv: Any = 3,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.importance = importance
        self.step = step
        self.most = most
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2)
        groups = None if groups is None else np.asarray(groups)
        named = self.importance
        kinds = self.measures_ = [named] if isinstance(named, str) else list(named)
        self.sizes_ = self._sizes(X.shape[1])
        errors = [self._squared_errors(X, y, groups, kinds, *s) for s in self._splits(X, y, groups)]
        self.rmse_ = np.sqrt(np.concatenate(errors, axis=-1).mean(axis=-1))
        kind, size = np.argwhere(self.rmse_ == self.rmse_.min())[-1]  # ties go to fewer features
        self.importance_ = kinds[kind]
        subsets = self._subsets(self._fitted(X, y, groups), X, y, groups, self.importance_)
        return self._keep(next(kept for kept, _ in subsets if len(kept) == self.sizes_[size]))

    def _sizes(self, count: int) -> Array:
        sizes = [count]
        while sizes[-1] > 1:
            sizes.append(max(1, sizes[-1] - max(1, round(sizes[-1] * self.step))))
        return np.unique(np.minimum(sizes, self.most or count))[::-1]

    def _splits(self, X: Array, y: Array, groups: Array | None) -> Any:
        splitter = RandomFolds(self.cv, self.random_state) if isinstance(self.cv, int) else self.cv
        return check_cv(splitter).split(X, y, groups)

    def _squared_errors(
        self, X: Array, y: Array, groups: Array | None, kinds: list[str], train: Array, test: Array
    ) -> Array:
        plots = X[train], y[train], None if groups is None else groups[train]
        whole, unseen = self._fitted(*plots), X[test]
        predictions = [
            [fitted.predict(unseen[:, kept]) for kept, fitted in self._subsets(whole, *plots, kind)]
            for kind in kinds
        ]
        return np.asarray((np.array(predictions) - y[test]) ** 2)

    def _subsets(
        self, fitted: Any, X: Array, y: Array, groups: Array | None, kind: str
    ) -> Iterator[tuple[Array, Any]]:
        """The columns kept at each size, and the learner fitted on them."""
        kept = ranked = np.arange(X.shape[1])
        for size in self.sizes_:
            if size < len(kept):
                if self._ranks_again or len(kept) == X.shape[1]:
                    scores = self._scores(fitted, X[:, kept], y, kind)
                    ranked = kept[np.argsort(-scores, kind="stable")]
                kept = np.sort(ranked[:size])
                fitted = self._fitted(X[:, kept], y, groups)
            yield kept, fitted


class RecursiveElimination(_SubsetSearch):
    """Drops the least important `step` of the features, ranks again, and keeps the best size."""

    _ranks_again = True


class TopK(_SubsetSearch):
    """Ranks the features once, and keeps the best number of them, up to `most`."""

    _ranks_again = False


class ImportantAndCorrelated(_RankingSelector):
    """Keeps the `most` important of the features that correlate significantly with the target.

    If none does (`any_significant_` is false), importance alone decides.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        importance: str = "permutation",
        significance: float = 0.05,
        most: int = 30,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.importance = importance
        self.significance = significance
        self.most = most
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        self.scores_ = self._scores(self._fitted(X, y, groups), X, y, self.importance)
        self.correlations_, self.pvalues_ = np.zeros(X.shape[1]), np.ones(X.shape[1])
        if (varies := (np.ptp(X, axis=0) > 0) & (np.ptp(y) > 0)).any():
            tested = pearsonr(X[:, varies], y[:, None].astype(np.float64), axis=0)
            self.correlations_[varies], self.pvalues_[varies] = tested
        ranked = np.argsort(-self.scores_, kind="stable")
        significant = ranked[self.pvalues_[ranked] <= self.significance]
        self.any_significant_ = significant.size > 0
        return self._keep((significant if self.any_significant_ else ranked)[: self.most])
