"""Area-weighted means of features over plot outlines of any size."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array, kernel
from phytomass.core.parallel import thread_map
from phytomass.features.batches import batches, expand, pieces
from phytomass.features.outlines import Outlines
from phytomass.features.smoothing import TIE_TOLERANCE
from phytomass.features.stack import FeatureStack


@dataclass(frozen=True)
class _Batch:
    plots: Array
    boxes: Array
    date: dt.date | None


@dataclass(frozen=True)
class _Sums:
    """The sums of one batch. The last axis has one entry for each piece of a plot."""

    layers: Array  # (layers, 2, pieces): the sum of area times value, and the area with values
    sources: Array  # (sources + 1, pieces): the area with data in each source, then the total area
    classes: dict[str, pd.Series]  # by feature: areas, indexed by plot and code


def plot_means(
    stack: FeatureStack,
    outlines: Outlines,
    plots_by_date: dict[dt.date | None, Array],
    workers: int,
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return each feature's plot means, and each source's fraction of the plots' area with data.

    `plots_by_date` gives the positions in `outlines` of the plots to read for each date.
    """
    boxes = outlines.boxes()
    work = []
    for date, plots in plots_by_date.items():
        owner, parts = pieces(boxes[plots])
        for each in batches(parts, stack.margin):
            work.append(_Batch(plots[owner[each]], parts[each], date))
    sums = thread_map(
        lambda batch: _sum_batch(stack, outlines, batch), work, workers, "Reading plots"
    )
    plots = np.concatenate([batch.plots for batch in work])

    def total(by_piece: Array) -> Array:
        return np.bincount(plots, by_piece, len(boxes))

    def ratio(part: Array, whole: Array) -> Array:
        return np.asarray(part / np.where(whole > 0, whole, np.nan))

    by_layer = np.concatenate([each.layers for each in sums], axis=2)
    means = iter(ratio(total(value), total(weight)) for value, weight in by_layer)
    values = {}
    for definition in stack.state.definitions:
        name = definition.feature.name
        if definition.feature.categorical:
            values[name] = _majority_class(
                pd.concat([each.classes[name] for each in sums]), len(boxes)
            )
        else:
            layer_means = [next(means).astype(np.float32) for _ in definition.layers]
            values[name] = definition.finish(layer_means)
    *valid, whole = (total(row) for row in np.hstack([each.sources for each in sums]))
    shares = (np.nan_to_num(ratio(area, whole)) for area in valid)
    return values, dict(zip(stack.sources, shares, strict=True))


def _sum_batch(stack: FeatureStack, outlines: Outlines, batch: _Batch) -> _Sums:
    top, left = batch.boxes[:, :2].min(axis=0).tolist()
    bottom, right = batch.boxes[:, 2:].max(axis=0).tolist()
    cache = stack.read(stack.grid.window(top, left, bottom - top, right - left), batch.date)
    piece, rows, columns, areas = _covered_pixels(outlines, batch, top, left)
    count = len(batch.plots)
    layers, classes = [], {}
    for definition in stack.state.definitions:
        for layer in definition.layers:
            values = layer.compute(cache, 0)[rows, columns]
            if definition.feature.categorical:
                by_class = pd.Series(areas).groupby([batch.plots[piece], values]).sum()
                classes[definition.feature.name] = by_class
            else:
                layers.append(_weighted_sums(values, areas, piece, count))
    valid = [areas * cache.covered(name)[rows, columns] for name in stack.sources]
    sources = np.array([np.bincount(piece, each, count) for each in (*valid, areas)])
    return _Sums(np.reshape(layers, (-1, 2, count)), sources, classes)


def _covered_pixels(outlines: Outlines, batch: _Batch, top: int, left: int) -> tuple[Array, ...]:
    """Return the piece, window row, window column and covered area of each covered pixel."""
    areas = outlines.cover(batch.plots, batch.boxes)
    heights, widths = (batch.boxes[:, 2:] - batch.boxes[:, :2]).T
    piece, number = (each[areas > 0] for each in expand(heights * widths))
    down, across = np.divmod(number, widths[piece])
    rows, columns = batch.boxes[piece, 0] - top + down, batch.boxes[piece, 1] - left + across
    return piece, rows, columns, areas[areas > 0]


@kernel()
def _weighted_sums(values: Array, areas: Array, piece: Array, count: int) -> Array:
    sums = np.zeros((2, count))
    for i in range(values.size):
        if not np.isnan(values[i]):
            sums[0, piece[i]] += areas[i] * values[i]
            sums[1, piece[i]] += areas[i]
    return sums


def _majority_class(areas: pd.Series, count: int) -> Array:
    """Return the class with the largest area in each plot. The lower code wins a tie."""
    areas = areas.groupby(level=[0, 1]).sum()
    by_plot = areas.groupby(level=0)
    leading = areas[
        areas >= by_plot.transform("max") - TIE_TOLERANCE * by_plot.transform("sum")
    ].index
    codes = pd.Series(leading.get_level_values(1)).groupby(leading.get_level_values(0)).min()
    filled: Array = codes.reindex(range(count)).to_numpy(np.float32)
    return filled
