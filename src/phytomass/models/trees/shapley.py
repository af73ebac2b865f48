"""Exact, path-dependent SHAP values of trees (Lundberg et al. 2020), in time linear in the nodes.

Along a path, let `z` be the share of training weight that passed a feature's splits, and `o` be 1
if the row passes them all and 0 if not. The leaf's part in feature i's value is

    leaf * (o_i - z_i) * integral from 0 to 1 of the product over j != i of (z_j + t (o_j - z_j)).

The integrand is a polynomial, so Gauss-Legendre quadrature is exact; a vector holds eight of its
points. Products are built down the tree, and leaves are summed back up it.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from phytomass.core.arrays import Array, kernel
from phytomass.models.predictor import feature_rows
from phytomass.models.simd import aligned_zeros, inner_kernel, load, store
from phytomass.models.trees.decision_trees import DecisionTrees
from phytomass.models.trees.predict_traverse import LEAF, Nodes, max_tree_depth, right_share

_POINTS = 8
_CASES = 3  # the row failed an earlier split on this feature, fails this one, or passes them all
_ROWS_PER_PASS = 256


class _ShapWorkspace(NamedTuple):
    """Working arrays with one entry per node of a tree, for the branch that leads to the node."""

    parent: Array
    earlier: Array  # the last branch above that tests the same feature, or the root
    passed: Array  # z
    gain: Array  # a leaf's value, and 1 for a split
    case: Array  # of the current row
    factors: Array  # (cases, points): the branch's factor in the product
    credits: Array  # (cases, points): its factor in the feature's part of the integrand
    products: Array  # (points,)


def tree_shap(trees: DecisionTrees, X: Array) -> Array:
    """Return SHAP values of shape (rows, features).

    Each row sums to its prediction minus the weighted mean prediction of the training data.
    """
    rows = np.array(feature_rows(X, trees.n_features).T, order="C")
    size = int(np.diff(trees.starts).max())
    degree = min(max_tree_depth(trees.starts, trees.feature), trees.n_features)
    points, weights = np.polynomial.legendre.leggauss(_POINTS * ceil(max(degree, 1) / 2 / _POINTS))
    links = (np.zeros(size, dtype) for dtype in (np.uint32, np.uint32, float, float, np.uint32))
    vectors = (aligned_zeros(size * _POINTS * count, np.float64) for count in (_CASES, _CASES, 1))
    work, values = _ShapWorkspace(*links, *vectors), np.zeros(rows.shape)
    for first in range(0, len(rows), _ROWS_PER_PASS):
        block = rows[first : first + _ROWS_PER_PASS]
        for t, weight in zip(
            points.reshape(-1, _POINTS), weights.reshape(-1, _POINTS), strict=True
        ):
            parts = aligned_zeros(block.size * _POINTS, np.float64)
            _integrands(trees.nodes, block, (t + 1) / 2, work, parts)
            values[first : first + len(block)] += parts.reshape(*block.shape, -1) @ (weight / 2)
    return values * trees.scale


@kernel(_nrt=False)
def _integrands(nodes: Nodes, X: Array, t: Array, work: _ShapWorkspace, parts: Array) -> None:
    """Add each row's and feature's integrand, at the points `t`, to `parts`."""
    for tree in range(len(nodes.starts) - 1):
        root, end = nodes.starts[tree], nodes.starts[tree + 1]
        feature, value = nodes.feature[root:end], nodes.value[root:end]
        _tabulate(feature, value, nodes.cover[root:end], t, work)
        for row in range(len(X)):
            _explain(feature, value, X[row], work, parts[row * X.shape[1] * _POINTS :])


@inner_kernel
def _tabulate(
    feature: Array, value: Array, cover: Array, points: Array, work: _ShapWorkspace
) -> None:
    t, child = load(points, 0), 1
    work.passed[0] = 1.0
    for node in range(len(feature)):
        work.gain[node] = value[node] if feature[node] == LEAF else 1.0
        if feature[node] == LEAF:
            continue
        earlier = np.uint32(node)
        while earlier and feature[work.parent[earlier]] != feature[node]:
            earlier = work.parent[earlier]
        before, right = work.passed[earlier], right_share(cover, child)
        old = before + (1 - before) * t
        for share in (1 - right, right):
            z, at = before * share, child * _CASES * _POINTS
            work.parent[child], work.earlier[child], work.passed[child] = node, earlier, z
            new = z + (1 - z) * t
            store(work.factors, at, share)
            store(work.factors, at + _POINTS, z * (1 - t) / old)
            store(work.factors, at + 2 * _POINTS, new / old)
            store(work.credits, at, 0.0)
            store(work.credits, at + _POINTS, 1 / (t - 1) - (1 - before) / old)
            store(work.credits, at + 2 * _POINTS, (1 - z) / new - (1 - before) / old)
            child += 1


@inner_kernel
def _explain(feature: Array, value: Array, x: Array, work: _ShapWorkspace, parts: Array) -> None:
    products = work.products
    store(products, 0, 1.0)
    work.case[0] = 2
    for split in range(len(feature) // 2):
        child = np.uint32(2 * split + 1)
        node, sibling = work.parent[child], np.uint32(child + 1)
        stayed = work.case[work.earlier[child]] >> 1
        right = x[np.uint32(feature[node])] > value[node]
        left_case, right_case = stayed * (2 - right), stayed * (1 + right)
        work.case[child], work.case[sibling] = left_case, right_case
        above = load(products, node * _POINTS)
        store(products, child * _POINTS, above * load(work.factors, _cell(child, left_case)))
        store(products, sibling * _POINTS, above * load(work.factors, _cell(sibling, right_case)))
    for split in range(len(feature) // 2 - 1, -1, -1):
        child = np.uint32(2 * split + 1)
        node, sibling = work.parent[child], np.uint32(child + 1)
        left = load(products, child * _POINTS) * work.gain[child]
        right = load(products, sibling * _POINTS) * work.gain[sibling]
        store(products, node * _POINTS, left + right)
        credit = left * load(work.credits, _cell(child, work.case[child]))
        credit += right * load(work.credits, _cell(sibling, work.case[sibling]))
        store(parts, feature[node] * _POINTS, load(parts, feature[node] * _POINTS) + credit)


@inner_kernel
def _cell(node: np.uint32, case: int) -> int:
    return int((node * _CASES + case) * _POINTS)
