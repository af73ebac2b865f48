"""Fitted decision trees, in the one form that every tree learner exports."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.models.predictor import check_array, check_numbers, feature_rows
from phytomass.models.trees.predict_bitset import MAX_LEAVES, BitsetTrees
from phytomass.models.trees.predict_traverse import (
    LEAF,
    Nodes,
    left_children,
    right_share,
    traverse,
)

_ROWS_TO_PREPARE_BITSETS = 2048  # for fewer rows, traversal is quicker than preparing bitsets
_ROWS_TO_USE_BITSETS = 64
_MAX_BITSET_NODES = 12_000  # mean per tree: bitsets visit every node, traversal only one path


@dataclass(frozen=True, eq=False)
class DecisionTrees:
    """Predicts `offset + scale * (sum of the leaves reached)`, from features rounded to float32.

    The arrays are those of `Nodes`.
    """

    starts: Array
    feature: Array
    value: Array
    cover: Array
    n_features: int
    scale: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        check_array("starts", self.starts, np.int64, None)
        check_array("feature", self.feature, np.int32, None)
        check_array("value", self.value, np.float64, len(self.feature))
        check_array("cover", self.cover, np.float32, len(self.feature))
        check_numbers(self.scale, self.offset)
        sized = isinstance(self.n_features, int) and 0 < self.n_features < 2**31
        if not (sized and _well_formed(self.nodes, self.n_features)):
            raise ValueError("The model's decision trees are damaged.")

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the derived arrays, which are quicker to rebuild than to send."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def nodes(self) -> Nodes:
        return Nodes(self.starts, self.feature, self.value, self.cover)

    @property
    def n_trees(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def left(self) -> Array:
        return left_children(self.starts, self.feature)

    def predict(self, X: Array) -> Array:
        return self.predict_groups(X, 1).ravel()

    def predict_groups(self, X: Array, groups: int) -> Array:
        """Predict separately with equal groups of consecutive trees. Return (groups, rows)."""
        if groups < 1 or self.n_trees % groups:
            raise ValueError(f"{self.n_trees} trees do not make {groups} equal groups.")
        columns = feature_rows(X, self.n_features)
        sums = np.zeros((groups, len(X)))
        enough = _ROWS_TO_USE_BITSETS if "_bitsets" in vars(self) else _ROWS_TO_PREPARE_BITSETS
        if len(X) >= enough and self._bitsets is not None:
            self._bitsets.add_leaves(columns, sums)
        else:
            traverse(self.nodes, self.left, columns, sums)
        sums *= self.scale
        sums += self.offset
        return sums

    def first(self, count: int) -> "DecisionTrees":
        """Return the first `count` trees, with the same scale and offset."""
        return DecisionTrees(*self.nodes.part(0, count), self.n_features, self.scale, self.offset)

    def gains(self, tree_weights: Array | None = None) -> Array:
        """Return, for each feature, the weighted sum of squares that its splits explain."""
        weights = np.ones(self.n_trees) if tree_weights is None else tree_weights
        return _gains(self.nodes, self.left, weights, self.n_features)

    @cached_property
    def _bitsets(self) -> BitsetTrees | None:
        sizes = np.diff(self.starts)
        if sizes.mean() > _MAX_BITSET_NODES or sizes.max() > 2 * MAX_LEAVES:
            return None
        return BitsetTrees.from_nodes(self.nodes, self.left, self.n_features)


@kernel()
def _gains(nodes: Nodes, left: Array, weights: Array, n_features: int) -> Array:
    gains, means = np.zeros(n_features), nodes.value.copy()
    for tree in range(len(nodes.starts) - 1):
        for node in range(nodes.starts[tree + 1] - 1, nodes.starts[tree] - 1, -1):
            if nodes.feature[node] != LEAF:
                child = left[node]
                share = right_share(nodes.cover, child)
                step = means[child + 1] - means[child]
                means[node] = means[child] + share * step
                gains[nodes.feature[node]] += weights[tree] * nodes.cover[child] * share * step**2
    return gains


@kernel()
def _well_formed(nodes: Nodes, n_features: int) -> bool:
    """Check that every node except a root is the child of an earlier split in the same tree."""
    starts, count = nodes.starts, len(nodes.feature)
    if len(starts) < 2 or starts[0] != 0 or starts[-1] != count or count >= 2**31:
        return False
    for tree in range(len(starts) - 1):
        if not starts[tree] < starts[tree + 1] <= count:
            return False
        reached = starts[tree] + 1
        for node in range(starts[tree], starts[tree + 1]):
            feature = nodes.feature[node]
            if node >= reached or not LEAF <= feature < n_features or nodes.cover[node] < 0:
                return False
            reached += 2 * (feature != LEAF)
        if reached != starts[tree + 1]:
            return False
    return True
