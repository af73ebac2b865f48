"""A forest with the table it grew on: what the random forest and VSURF share."""

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.parallel import thread_map
from phytomass.models.trees.bags import Bag
from phytomass.models.trees.bins import Binned
from phytomass.models.trees.growth import Grower, Rules
from phytomass.models.trees.out_of_bag import OutOfBag, score_out_of_bag
from phytomass.models.trees.predict_traverse import Nodes

_TREES_PER_TASK = 50  # fixed, so that sums do not depend on the number of workers


def tree_seeds(random: np.random.RandomState, *shape: int) -> Array:
    return random.randint(2**64, size=shape, dtype=np.uint64)


class BaggedTrees:
    """Grows a tree per seed on the given `features`. `weights` count rows in importances."""

    def __init__(
        self,
        binned: Binned,
        y: Array,
        bag: Bag,
        rules: Rules,
        seeds: Array,
        *,
        weights: Array | None = None,
        features: Array | None = None,
        workers: int = 1,
    ) -> None:
        self.X, self.y, self.bag, self.seeds, self.workers = binned.X, y, bag, seeds, workers
        self.weights = np.ones(len(y)) if weights is None else weights
        self._scores: dict[bool, OutOfBag] = {}

        def grow(trees: slice) -> Nodes:
            return Grower(binned, rules, features).grow(y, bag, seeds[trees])

        self.nodes = Nodes.join(thread_map(grow, self._tasks(), workers))

    @property
    def predictions(self) -> Array:
        """Out of bag."""
        return self._score(permute=False).predictions

    @property
    def permutation_importances(self) -> Array:
        return self._score(permute=True).rises / len(self.seeds)

    def _tasks(self) -> list[slice]:
        firsts = range(0, len(self.seeds), _TREES_PER_TASK)
        return [slice(first, first + _TREES_PER_TASK) for first in firsts]

    def _score(self, permute: bool) -> OutOfBag:
        def score(trees: slice) -> OutOfBag:
            nodes, seeds = self.nodes.part(trees.start, trees.stop), self.seeds[trees]
            return score_out_of_bag(nodes, self.X, self.y, self.weights, self.bag, seeds, permute)

        if permute not in self._scores:
            parts = zip(*thread_map(score, self._tasks(), self.workers), strict=True)
            self._scores[permute] = OutOfBag(*(np.sum(part, axis=0) for part in parts))
        return self._scores[permute]
