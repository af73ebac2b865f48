"""k-fold nearest-neighbour distance matching, or kNNDM (Linnenbrink et al. 2024)."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from geopandas import GeoDataFrame, GeoSeries
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.stats import ks_2samp, wasserstein_distance

from phytomass.core.arrays import Array
from phytomass.core.columns import EAST, NORTH, has_location
from phytomass.core.errors import InputError
from phytomass.geo.centroids import centroids
from phytomass.splitters.basic import KFolds, shuffled_folds
from phytomass.splitters.groups import group_means
from phytomass.splitters.locations import (
    geometry_of,
    ground_locations,
    projected,
    projection_around,
)
from phytomass.splitters.prediction_points import points_across_hull, points_in_shapes
from phytomass.splitters.sites import few_sites

MAX_SAMPLED_PLOTS = 1000  # the distribution of distances is estimated from this many plots
MAX_CELLS = 3000  # the memory of Ward's method grows with the square of this


@dataclass(frozen=True, eq=False)
class KNNDM(KFolds):
    """Cross-validation by k-fold nearest-neighbour distance matching (Linnenbrink et al. 2024).

    The folds are chosen so that held-out plots are as far from the training plots as the pixels
    of the map are. Plots that are not clustered get random folds. If the plots are in fewer sites
    than there are folds, each site is one fold.

    `X` is a GeoDataFrame, or a DataFrame with the columns `@east` and `@north` in ground metres.
    `prediction_points` describes the area to be mapped, which by default is the convex hull of the
    plots. With a GeoDataFrame, it is a GeoSeries or GeoDataFrame of points or polygons in any CRS.
    With `@east` and `@north`, it is an array of shape (n, 2) in the same coordinates.

    In this example, 12 clusters of 5 plots each are held out as whole clusters.

    >>> import geopandas as gpd
    >>> import shapely
    >>> generator = np.random.default_rng(0)
    >>> centres = generator.uniform([10, 50], [11, 51], (12, 2))
    >>> x, y = generator.normal(np.repeat(centres, 5, axis=0), 0.0001).T
    >>> plots = gpd.GeoDataFrame(geometry=gpd.points_from_xy(x, y), crs="EPSG:4326")
    >>> area = gpd.GeoSeries([shapely.box(10, 50, 11, 51)], crs="EPSG:4326")
    >>> folds = KNNDM(n_splits=4, prediction_points=area).labels(plots)
    >>> [len(set(cluster)) for cluster in folds.reshape(12, 5)]
    [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
    """

    n_splits: int = 10
    prediction_points: Array | GeoSeries | GeoDataFrame | None = field(default=None, repr=False)

    def map_distances(self, points: Array) -> Array:
        """Return the distance from each prediction point to the nearest plot.

        The plots' `points` and the prediction points must both be arrays in ground metres.
        """
        targets = self.prediction_points
        if targets is None:
            targets = points_across_hull(points)
        return np.asarray(KDTree(points).query(targets)[0])

    def _group_folds(self, X: Any, y: Any, groups: Array) -> Array:
        targets: Array | None
        if isinstance(self.prediction_points, GeoSeries | GeoDataFrame):
            points, targets = _project_together(X, self.prediction_points)
        else:
            points, targets = ground_locations(X), self.prediction_points
            if targets is not None and not has_location(X):
                raise InputError(
                    "X has a geometry, but prediction_points has no coordinate reference system. "
                    "Pass prediction_points as a GeoSeries or GeoDataFrame."
                )
        in_metres = replace(self, prediction_points=targets)
        return self._folds_by_location(points, groups, in_metres._matched_folds)

    def _matched_folds(self, points: Array, groups: Array) -> Array:
        generator = np.random.default_rng(self.random_state)
        random_folds = shuffled_folds(groups.max() + 1, self.n_splits, self.random_state)
        sampled = generator.permutation(len(points))[:MAX_SAMPLED_PLOTS]
        map_distances = self.map_distances(points)
        if not _are_clustered(points, groups, sampled, map_distances):
            return random_folds
        cell_of_group = _cells(group_means(points, groups), generator)
        cells = cell_of_group[groups]
        centres, sizes = group_means(points, cells), np.bincount(cells)
        sites = few_sites(centres, sizes, self.n_splits, float(np.median(map_distances)))
        if sites is not None:
            return np.asarray(sites[cell_of_group])
        to_cells = _distances_to_cells(points[sampled], points, cells)

        def mismatch(folds: Array) -> float:
            in_other_fold = folds[cells[sampled], None] != folds
            nearest = to_cells.min(axis=1, where=in_other_fold, initial=np.inf)
            return float(wasserstein_distance(nearest, map_distances))

        best = min(_candidate_folds(centres, sizes, self.n_splits), key=mismatch, default=None)
        return random_folds if best is None else np.asarray(best[cell_of_group])


def _project_together(X: Any, area: GeoSeries | GeoDataFrame) -> tuple[Array, Array]:
    """Return the plots and the prediction points in ground metres, in one projection."""
    plots, shapes = geometry_of(X), geometry_of(area)
    if plots is None:
        raise InputError(
            "prediction_points has a geometry, but X has none. Pass X as a GeoDataFrame, or pass "
            f"prediction_points as an array in the coordinates of '{EAST}' and '{NORTH}'."
        )
    if shapes is None:
        raise InputError("prediction_points is empty. Give points or polygons of the mapped area.")
    projection = projection_around(plots)
    return centroids(projected(plots, projection)), points_in_shapes(projected(shapes, projection))


def _are_clustered(points: Array, groups: Array, sampled: Array, map_distances: Array) -> bool:
    """Test whether plots are nearer to plots of other groups than the pixels of the map are."""
    to_others = np.concatenate(
        [
            cdist(points[block], points).min(
                axis=1, where=groups[block, None] != groups, initial=np.inf
            )
            for block in _blocks(sampled)
        ]
    )
    test = ks_2samp(to_others, map_distances, alternative="greater", method="asymp")
    return bool(test.pvalue < 0.05)


def _blocks(rows: Array) -> list[Array]:
    """Split rows into blocks of at most 64, to keep the distance matrices small."""
    return np.array_split(rows, -(-len(rows) // 64))


def _cells(centres: Array, generator: np.random.Generator) -> Array:
    """Assign groups to the cells that will be clustered: one each, unless there are too many."""
    if len(centres) <= MAX_CELLS:
        return np.arange(len(centres))
    seeds = generator.choice(centres, MAX_CELLS, replace=False)
    return np.asarray(np.unique(KDTree(seeds).query(centres)[1], return_inverse=True)[1])


def _distances_to_cells(origins: Array, points: Array, cells: Array) -> Array:
    """Return the distance from each origin to the nearest point of each cell."""
    order = np.argsort(cells, kind="stable")
    starts, members = np.unique(cells[order], return_index=True)[1], points[order]
    rows = [np.minimum.reduceat(cdist(part, members), starts, axis=1) for part in _blocks(origins)]
    return np.concatenate(rows, dtype=np.float32)


def _candidate_folds(centres: Array, sizes: Array, n_splits: int) -> Iterator[Array]:
    """Yield the fold of each cell, for cuts of a Ward dendrogram from coarse to fine."""
    if len(centres) - 2 < n_splits:
        return
    centred = centres - centres.mean(axis=0)
    first_component = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    dendrogram = ward(centres)
    for count in np.unique(np.geomspace(n_splits, len(centres) - 2, 100).round().astype(int)):
        clusters = fcluster(dendrogram, count, "maxclust") - 1
        plots = np.bincount(clusters, sizes)
        order = np.argsort(np.bincount(clusters, first_component * sizes) / plots, kind="stable")
        folds = _merge_clusters(order, plots, n_splits)
        if np.bincount(folds, plots).max() <= plots.sum() / 2:
            yield folds[clusters]


def _merge_clusters(order: Array, plots: Array, n_splits: int) -> Array:
    """Give each large cluster its own fold, and assign the rest to the other folds in turn."""
    is_large = plots[order] >= plots.sum() / n_splits
    large, small = order[is_large], order[~is_large]
    folds = np.empty(len(order), np.int16)
    folds[large] = np.arange(len(large))
    folds[small] = len(large) + np.arange(len(small)) % max(n_splits - len(large), 1)
    return folds
