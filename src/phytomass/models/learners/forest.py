"""The random forest (Breiman 2001), with the defaults of R's randomForest."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from joblib import effective_n_jobs
from pydantic import Field
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError
from phytomass.core.parallel import thread_map
from phytomass.models.learners.base import Count, Seed, Share, TreeLearner
from phytomass.models.trees.bagged_trees import BaggedTrees, tree_seeds
from phytomass.models.trees.bins import bin_features
from phytomass.models.trees.decision_trees import DecisionTrees
from phytomass.models.trees.growth import UNLIMITED, TreeParameters
from phytomass.models.trees.sampling import RowSampler

MaxFeatures = Count | Share | Literal["sqrt", "log2"] | None

_ROWS_PER_TASK = 65_536


def count_candidates(max_features: MaxFeatures, n_features: int) -> int:
    """How many features a node tries, given as a number, a share, a rule, or None for all."""
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        count = np.sqrt(n_features) if max_features == "sqrt" else np.log2(n_features)
    else:
        whole = isinstance(max_features, int | np.integer)
        count = max_features if whole else max_features * n_features + 1e-9
    return min(max(int(count), 1), n_features)


def bootstrap_bag(weights: Array, groups: Any) -> RowSampler:
    """Draws of whole groups, if there are two or more, and otherwise of weighted rows."""
    if groups is not None:
        if np.shape(groups) != weights.shape:
            raise InputError(f"groups has shape {np.shape(groups)}; give one label for each row.")
        bag = RowSampler.of_groups(np.asarray(groups))
        if bag.groups.any():
            return bag
    return RowSampler.bootstrap(weights, int(np.count_nonzero(weights)))


@dataclass(eq=False, repr=False)
class RandomForest(TreeLearner):
    """A regression forest whose results do not depend on `n_jobs`.

    Each feature is cut at up to 255 places: between all its values, if it has few enough.

    Parameters
    ----------
    n_estimators : the number of trees.
    max_features : the features tried at each node, as a number, a share, "sqrt" or "log2".
    min_samples_split : nodes with fewer distinct rows are not split. By default 6, or one in
        5,000 of the rows if that is more, which bounds the size of the model.
    min_samples_leaf : the fewest distinct rows in a leaf.
    max_depth : the most splits between root and leaf.
    extremely_randomized : grow every tree on all rows, with one random cut per feature tried
        (Geurts et al. 2006). No row is then out of bag.

    Examples
    --------
    >>> X = np.arange(100.0).reshape(-1, 1)
    >>> forest = RandomForest(random_state=0).fit(X, 10.0 * (X[:, 0] > 49))
    >>> forest.predict([[20.0], [80.0]])
    array([ 0., 10.])
    """

    n_estimators: Count = 500
    max_features: MaxFeatures = 1 / 3
    min_samples_split: Annotated[int, Field(ge=2, le=UNLIMITED)] | None = None
    min_samples_leaf: Count = 1
    max_depth: Count | None = None
    extremely_randomized: bool = False
    random_state: Seed = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the trees.

        Weights set each row's chance of being drawn into a bootstrap sample. With `groups`,
        whole groups are drawn, so out-of-bag figures gain nothing from a row's siblings.
        """
        if sample_weight is not None and groups is not None:
            raise InputError("A forest takes sample_weight or groups, but not both.")
        X, y = self._prepare_fit(X, y)
        weights = _checked_weights(sample_weight, len(y))
        seeds = tree_seeds(check_random_state(self.random_state), self.n_estimators)
        binned, workers = bin_features(X, weights), effective_n_jobs(self.n_jobs)
        bag = (
            RowSampler.all_rows(weights)
            if self.extremely_randomized
            else bootstrap_bag(weights, groups)
        )
        rules = self._rules(*X.shape)
        self._grove = BaggedTrees(binned, y, bag, rules, seeds, weights=weights, workers=workers)
        self.predictor_ = DecisionTrees(*self._grove.nodes, X.shape[1], scale=1 / len(seeds))
        return self

    def predict(self, X: Any) -> Array:
        table, X = self.export(), self._validate_new_data(X)
        blocks = [X[first : first + _ROWS_PER_TASK] for first in range(0, len(X), _ROWS_PER_TASK)]
        workers = min(effective_n_jobs(self.n_jobs), len(blocks))
        return np.concatenate(thread_map(table.predict, blocks, workers))

    @property
    def oob_prediction_(self) -> Array:
        """Each training row's mean over the trees not grown on it; NaN if there are none."""
        return self._bagged_grove().predictions

    @property
    def permutation_importances_(self) -> Array:
        """The rise in a tree's out-of-bag mean squared error when a feature is permuted.

        It is averaged over the trees, unscaled, and worked out when first asked for.
        """
        return self._for_every_column(self._bagged_grove().permutation_importances)

    def was_bagged_from(self, X: Array) -> bool:
        """Whether out-of-bag figures exist, and are for the rows of this float32 matrix."""
        return bool(len(self._grove.sampler.first_rows)) and np.array_equal(X, self._grove.X)

    def _bagged_grove(self) -> BaggedTrees:
        check_is_fitted(self)
        if not len(self._grove.sampler.first_rows):
            raise AttributeError("Extremely randomized trees leave no rows out of bag.")
        return self._grove

    def _rules(self, n_rows: int, n_features: int) -> TreeParameters:
        min_split = self.min_samples_split or max(6, n_rows // 5000)
        return TreeParameters(
            candidates=count_candidates(self.max_features, n_features),
            min_split=int(max(min_split, 2 * self.min_samples_leaf)),
            min_leaf=int(self.min_samples_leaf),
            max_depth=int(self.max_depth or UNLIMITED),
            random_cuts=bool(self.extremely_randomized),
        )


def _checked_weights(sample_weight: Any, rows: int) -> Array:
    """Weights scaled to a maximum of 1."""
    if sample_weight is None:
        return np.ones(rows)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has shape {weights.shape}; give one weight for each row.")
    if weights.min() < 0 or weights.max() == 0:
        raise InputError("Sample weights must not be negative, nor all weights zero.")
    return np.asarray(weights / weights.max())
