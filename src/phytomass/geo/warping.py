"""Read a source grid on a target grid: copy the pixels if they align, and resample if not."""

from collections.abc import Callable, Iterator

from phytomass.core.arrays import Array
from phytomass.geo.grid import Grid
from phytomass.geo.projection import is_geographic
from phytomass.geo.resampling import plan_resampling

_MAX_VALUES = 2**23  # source values in memory at once, however coarse the target is

WindowReader = Callable[[Grid], Array | None]  # the values in a window of the source, if any


def warp(
    source: Grid, target: Grid, read: WindowReader, bands: int, categorical: bool
) -> Iterator[Array]:
    """Yield the source's values on the target: once, or once for each side of the antimeridian."""
    if not bands:
        return
    for longitude_shift in (0, 360, -360) if is_geographic(source.crs) else (0,):
        if not longitude_shift and (offset := source.offset_in(target)):
            values = _copy(source, target.shifted(-offset[0], -offset[1]), read)
        elif not longitude_shift or _near_antimeridian(source, target):
            values = _resample(source, target, longitude_shift, read, bands, categorical)
        else:
            return
        if values is not None:
            yield values


def _near_antimeridian(source: Grid, target: Grid) -> bool:
    longitudes = (
        grid.origin[0] + grid.pixel[0] * column
        for grid in (source, target)
        for column in (grid.first_column, grid.first_column + grid.columns)
        if is_geographic(grid.crs)
    )
    return any(abs(longitude) > 150 for longitude in longitudes)


def _copy(source: Grid, wanted: Grid, read: WindowReader) -> Array | None:
    window = source.intersection(wanted)
    values = read(window) if window else None
    if window is None or values is None or window.shape == wanted.shape:
        return values
    out = wanted.nan_array(len(values))
    out[window.index_in(wanted)] = values
    return out


def _resample(
    source: Grid,
    target: Grid,
    longitude_shift: float,
    read: WindowReader,
    bands: int,
    categorical: bool,
) -> Array | None:
    """Resample the target, in halves if it needs too many source values at once."""
    if (plan := plan_resampling(target, source, longitude_shift)) is None:
        return None
    if plan.source_window.size * bands <= _MAX_VALUES or target.size == 1:
        values = read(plan.source_window)
        return None if values is None else plan.resample(values, categorical)
    out = target.nan_array(bands)
    for half in target.halves():
        values = _resample(source, half, longitude_shift, read, bands, categorical)
        if values is not None:
            out[half.index_in(target)] = values
    return out
