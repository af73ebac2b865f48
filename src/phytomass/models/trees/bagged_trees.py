"""Bagged regression trees with their training data, as used by the random forest and by VSURF."""

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.parallel import thread_map
from phytomass.models.trees.bins import BinnedFeatures
from phytomass.models.trees.growth import TreeBuilder, TreeParameters
from phytomass.models.trees.out_of_bag import OutOfBag, score_out_of_bag
from phytomass.models.trees.predict_traverse import Nodes
from phytomass.models.trees.sampling import RowSampler

_TREES_PER_TASK = 50  # fixed, so that sums do not depend on the number of workers


def tree_seeds(random: np.random.RandomState, *shape: int) -> Array:
    """Draw one random seed for each tree."""
    return random.randint(2**64, size=shape, dtype=np.uint64)


class BaggedTrees:
    """Grows one tree for each seed, on the given `features`.

    `weights` are the weights of the rows in the permutation importances.
    """

    def __init__(
        self,
        binned: BinnedFeatures,
        y: Array,
        sampler: RowSampler,
        parameters: TreeParameters,
        seeds: Array,
        *,
        weights: Array | None = None,
        features: Array | None = None,
        workers: int = 1,
    ) -> None:
        self.X, self.y, self.sampler, self.seeds, self.workers = (
            binned.X,
            y,
            sampler,
            seeds,
            workers,
        )
        self.weights = np.ones(len(y)) if weights is None else weights
        self._scores: dict[bool, OutOfBag] = {}

        def grow(trees: slice) -> Nodes:
            return TreeBuilder(binned, parameters, features).grow(y, sampler, seeds[trees])

        self.nodes = Nodes.join(thread_map(grow, self._tasks(), workers))

    @property
    def predictions(self) -> Array:
        """The out-of-bag prediction of each row."""
        return self._score(permute=False).predictions

    @property
    def permutation_importances(self) -> Array:
        """The mean increase in out-of-bag squared error when each feature is permuted."""
        return self._score(permute=True).increases / len(self.seeds)

    def _tasks(self) -> list[slice]:
        firsts = range(0, len(self.seeds), _TREES_PER_TASK)
        return [slice(first, first + _TREES_PER_TASK) for first in firsts]

    def _score(self, permute: bool) -> OutOfBag:
        def score(trees: slice) -> OutOfBag:
            nodes, seeds = self.nodes.part(trees.start, trees.stop), self.seeds[trees]
            return score_out_of_bag(
                nodes, self.X, self.y, self.weights, self.sampler, seeds, permute
            )

        if permute not in self._scores:
            parts = zip(*thread_map(score, self._tasks(), self.workers), strict=True)
            self._scores[permute] = OutOfBag(*(np.sum(part, axis=0) for part in parts))
        return self._scores[permute]
