"""k-fold nearest-neighbour distance matching (Linnenbrink et al. 2024).

Folds are chosen so that test plots lie as far from training plots as the map's pixels do.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.stats import ks_2samp, wasserstein_distance

from phytomass.core.arrays import Array
from phytomass.splitters.basic import Folds, deal
from phytomass.splitters.groups import locations_of, unit_means

PREDICTION_POINTS = 1000
MAX_PROBES = 1000  # plots whose distances stand for all
MAX_CELLS = 3000  # Ward's method needs memory quadratic in this


@dataclass(frozen=True, eq=False)
class KNNDM(Folds):
    """`prediction_points` are (n, 2) ground metres; by default, across the plots' convex hull."""

    n_splits: int = 10
    random_state: int | None = 0
    prediction_points: Array | None = field(default=None, repr=False)

    def _unit_folds(self, X: Any, y: Any, units: Array) -> Array:
        points, generator = locations_of(X), np.random.default_rng(self.random_state)
        random_folds = deal(units.max() + 1, self.n_splits, self.random_state)
        probes = generator.permutation(len(points))[:MAX_PROBES]
        wanted = self.map_distances(points)
        if not _are_clustered(points, units, probes, wanted):
            return random_folds
        cell_of_unit = _cells(unit_means(points, units), generator)
        cells = cell_of_unit[units]
        to_cells = _distances_to_sets(points[probes], points, cells)

        def mismatch(folds: Array) -> float:
            elsewhere = folds[cells[probes], None] != folds
            nearest = to_cells.min(axis=1, where=elsewhere, initial=np.inf)
            return float(wasserstein_distance(nearest, wanted))

        best = min(_candidates(points, cells, self.n_splits), key=mismatch, default=None)
        return random_folds if best is None else np.asarray(best[cell_of_unit])

    def map_distances(self, points: Array) -> Array:
        """From each prediction point to its nearest plot."""
        targets = self.prediction_points
        if targets is None:
            targets = points_across_hull(points)
        return np.asarray(KDTree(points).query(targets)[0])


def points_across_hull(points: Array) -> Array:
    hull = shapely.convex_hull(shapely.multipoints(points))
    steps = (np.arange(PREDICTION_POINTS) + 0.5) / PREDICTION_POINTS
    if hull.area == 0:  # a transect
        line = shapely.linestrings(shapely.get_coordinates(hull)[[0, -1]])
        along = shapely.line_interpolate_point(line, steps, normalized=True)
        return np.asarray(shapely.get_coordinates(along))
    corner, right, _, left = shapely.get_coordinates(shapely.oriented_envelope(hull))[:4]
    golden = np.arange(PREDICTION_POINTS) * (5**0.5 - 1) / 2 % 1
    lattice = corner + np.outer(steps, right - corner) + np.outer(golden, left - corner)
    return np.asarray(lattice[shapely.intersects_xy(hull, lattice)])


def _are_clustered(points: Array, units: Array, probes: Array, wanted: Array) -> bool:
    """Whether plots lie nearer to plots of other units than the map's pixels do."""
    to_others = np.concatenate(
        [
            cdist(points[block], points).min(
                axis=1, where=units[block, None] != units, initial=np.inf
            )
            for block in _blocks(probes)
        ]
    )
    return bool(ks_2samp(to_others, wanted, alternative="greater", method="asymp").pvalue < 0.05)


def _blocks(rows: Array) -> list[Array]:
    return np.array_split(rows, -(-len(rows) // 64))


def _cells(centres: Array, generator: np.random.Generator) -> Array:
    """Each unit alone or, where they are very many, with its nearest neighbours."""
    if len(centres) <= MAX_CELLS:
        return np.arange(len(centres))
    seeds = generator.choice(centres, MAX_CELLS, replace=False)
    return np.asarray(np.unique(KDTree(seeds).query(centres)[1], return_inverse=True)[1])


def _distances_to_sets(probes: Array, points: Array, sets: Array) -> Array:
    """From each probe to the nearest member of each set."""
    order = np.argsort(sets, kind="stable")
    starts, members = np.unique(sets[order], return_index=True)[1], points[order]
    rows = [np.minimum.reduceat(cdist(block, members), starts, axis=1) for block in _blocks(probes)]
    return np.concatenate(rows, dtype=np.float32)


def _candidates(points: Array, cells: Array, n_splits: int) -> Iterator[Array]:
    """Folds of the cells, for cuts of a Ward tree from coarse to fine."""
    centres, sizes = unit_means(points, cells), np.bincount(cells)
    if len(centres) - 2 < n_splits:
        return
    centred = centres - centres.mean(axis=0)
    position = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    tree = ward(centres)
    for count in np.unique(np.geomspace(n_splits, len(centres) - 2, 100).round().astype(int)):
        clusters = fcluster(tree, count, "maxclust") - 1
        plots = np.bincount(clusters, sizes)
        order = np.argsort(np.bincount(clusters, position * sizes) / plots, kind="stable")
        folds = _deal_in_order(order, plots, n_splits)
        if np.bincount(folds, plots).max() <= plots.sum() / 2:
            yield folds[clusters]


def _deal_in_order(order: Array, plots: Array, n_splits: int) -> Array:
    """A large cluster is a fold of its own; the rest are dealt in turn to the other folds."""
    is_large = plots[order] >= plots.sum() / n_splits
    large, small = order[is_large], order[~is_large]
    folds = np.empty(len(order), np.int16)
    folds[large] = np.arange(len(large))
    folds[small] = len(large) + np.arange(len(small)) % max(n_splits - len(large), 1)
    return folds
