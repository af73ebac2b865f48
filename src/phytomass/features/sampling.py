"""The features of plots."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoSeries

from phytomass.core.arrays import Array, Mask
from phytomass.core.errors import InputError, listing
from phytomass.core.status import USED
from phytomass.features.averaging import plot_means
from phytomass.features.layers import readings
from phytomass.features.outlines import Outlines
from phytomass.features.stack import FeatureStack
from phytomass.geo.grid import Grid

OFF, UNDATED = "off the rasters", "no date"
_MAX_PIXELS = 10**9  # in the box round one plot


@dataclass(frozen=True)
class Samples:
    values: pd.DataFrame  # float32, a column for each feature; NaN for plots that are not used
    status: pd.Series  # "used", "off the rasters", "no date" or "no data in <source>"
    valid_share: pd.Series  # of the footprint, in the source that has the least


def sample_plots(
    stack: FeatureStack, footprints: GeoSeries, dates: pd.Series | None = None, *, workers: int = 1
) -> Samples:
    """Average every feature over each footprint, by area. A point takes the pixel under it.

    Radar is averaged in power, and a class feature is the class with the largest share. Sources
    that vary in time are read for each plot's own date.
    """
    bounds = shapely.bounds(footprints.to_numpy())
    inside = {name: _touch(bounds, footprints.crs, s.grid) for name, s in stack.sources.items()}
    outlines = Outlines.on(stack.grid, footprints)
    near = np.any([*inside.values()], axis=0) & _readable(outlines)
    values = {f.name: np.full(len(footprints), np.nan, np.float32) for f in stack.features}
    shares = {name: np.ones(len(footprints)) for name in stack.sources}
    for part in _by_timing(stack):
        visits = _visits(part, near, dates)
        means, valid = plot_means(part, outlines, visits, workers) if visits else ({}, {})
        values.update(means)
        shares.update({name: np.minimum(shares[name], valid.get(name, 0)) for name in part.sources})
    status = _status(shares, inside, stack.state.least_valid_share)
    if dates is not None and stack.varies_in_time:
        status[pd.isna(np.asarray(dates)) & (status != OFF)] = UNDATED
    if not (status == USED).any():
        raise InputError(_why_none(stack, bounds, footprints.crs, status))
    table = pd.DataFrame(values, index=footprints.index)
    table[status != USED] = np.nan
    least = np.min([*shares.values()], axis=0)
    return Samples(table, pd.Series(status, table.index, str), pd.Series(least, table.index))


def _touch(bounds: Array, crs: object, grid: Grid) -> Mask:
    """Whether the boxes round some plots overlap a grid."""
    x, y = grid.project(bounds[:, [0, 0, 2, 2]], bounds[:, [1, 3, 1, 3]], crs)
    west, south, east, north = grid.bounds
    across = (x.max(axis=1) >= west) & (x.min(axis=1) <= east)
    touching: Mask = across & (y.max(axis=1) >= south) & (y.min(axis=1) <= north)
    return touching


def _readable(outlines: Outlines) -> Mask:
    """Whether plots have a place on the grid; far from a projection's centre they may not."""
    boxes = outlines.boxes().astype(float)
    pixels = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    readable: Mask = (pixels <= _MAX_PIXELS) & (np.abs(boxes).max(axis=1) < _MAX_PIXELS)
    return readable


def _by_timing(stack: FeatureStack) -> list[FeatureStack]:
    """Features apart by the changing sources they use, so that no date repeats others' work."""
    parts: dict[frozenset[str], list[str]] = {}
    for definition in stack.state.definitions:
        changing = (n for n in readings(definition.layers) if stack.sources[n].varies_in_time)
        parts.setdefault(frozenset(changing), []).append(definition.feature.name)
    return [stack.subset(names) for names in parts.values()]


def _visits(
    stack: FeatureStack, near: Mask, dates: pd.Series | None
) -> dict[dt.date | None, Array]:
    plots = np.flatnonzero(near)
    if dates is None or not stack.varies_in_time:
        return {None: plots} if len(plots) else {}
    monthly = all(s.kind == "climate" for s in stack.sources.values() if s.varies_in_time)
    days = pd.DatetimeIndex(np.asarray(dates)[plots]).tz_localize(None).to_numpy()
    days = days.astype("datetime64[M]" if monthly else "datetime64[D]")
    groups = pd.Series(plots).groupby(days.astype("datetime64[s]"))
    return {day.date(): members.to_numpy() for day, members in groups}


def _status(shares: dict[str, Array], inside: dict[str, Mask], least: float) -> Array:
    lacking = {name: share < least - 1e-6 for name, share in shares.items()}
    off = np.any([lacking[name] & ~inside[name] for name in shares], axis=0)
    labels = [OFF, *(f"no data in {name}" for name in lacking)]
    return np.select([off, *lacking.values()], labels, USED).astype(object)


def _why_none(stack: FeatureStack, bounds: Array, crs: object, status: Array) -> str:
    def on_all(boxes: Array) -> int:
        touching = [_touch(boxes, crs, source.grid) for source in stack.sources.values()]
        return int(np.all(touching, axis=0).sum())

    if on_all(bounds[:, [1, 0, 3, 2]]) > on_all(bounds):
        return (
            "All the plots are off the rasters, and x and y look swapped: exchanged, they lie on "
            "them. In [plots], x is the easting or longitude, and y the northing or latitude."
        )
    if (status == OFF).all():
        missed = [n for n, s in stack.sources.items() if not _touch(bounds, crs, s.grid).any()]
        return (
            f"All {len(status)} plots are off the rasters of {listing(missed or stack.sources)}. "
            "Check [plots] crs, x and y, and that the imagery covers the plots."
        )
    reasons = listing(f"{why} ({count})" for why, count in pd.Series(status).value_counts().items())
    return (
        f"No plot has values in every source: {reasons}. "
        "Check the sources' clouds, dates and nodata, and [plots] crs."
    )
