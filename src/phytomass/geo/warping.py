"""Reading a source lattice on a target lattice: a copy where they align, a warp where not."""

from collections.abc import Callable, Iterator

from phytomass.core.arrays import Array
from phytomass.geo.resampling import place
from phytomass.geo.window import PixelWindow, is_geographic

_MAX_VALUES = 2**23  # source values held at once, however coarse the target

Reader = Callable[[PixelWindow], Array | None]  # the values in a block of the source, if it has any


def views(
    source: PixelWindow, target: PixelWindow, read: Reader, bands: int, categorical: bool
) -> Iterator[Array]:
    """What `read` shows of the target: once, or from each side of the antimeridian."""
    if not bands:
        return
    for turn in (0, 360, -360) if is_geographic(source.crs) else (0,):
        if not turn and (shift := source.shift_onto(target)):
            values = _copy(source, target.moved(-shift[0], -shift[1]), read)
        elif not turn or _may_wrap(source, target):
            values = _warp(source, target, turn, read, bands, categorical)
        else:
            return
        if values is not None:
            yield values


def _may_wrap(source: PixelWindow, target: PixelWindow) -> bool:
    longitudes = (
        frame.transform.c + frame.transform.a * column
        for frame in (source, target)
        for column in (frame.left, frame.right)
        if is_geographic(frame.crs)
    )
    return any(abs(longitude) > 150 for longitude in longitudes)


def _copy(source: PixelWindow, wanted: PixelWindow, read: Reader) -> Array | None:
    block = source.overlap(wanted)
    values = read(block) if block else None
    if block is None or values is None or block.shape == wanted.shape:
        return values
    out = wanted.gaps(len(values))
    out[block.within(wanted)] = values
    return out


def _warp(
    source: PixelWindow,
    target: PixelWindow,
    turn: float,
    read: Reader,
    bands: int,
    categorical: bool,
) -> Array | None:
    if (placement := place(target, source, turn)) is None:
        return None
    if placement.block.size * bands <= _MAX_VALUES or target.size == 1:
        values = read(placement.block)
        return None if values is None else placement.resample(values, categorical)
    out = target.gaps(bands)
    for half in target.halves():
        if (values := _warp(source, half, turn, read, bands, categorical)) is not None:
            out[half.within(target)] = values
    return out
