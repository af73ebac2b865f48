"""Batching of nearby plots or pixels, to limit both the number of reads and the pixels read."""

from collections.abc import Iterator

import numpy as np

from phytomass.core.arrays import Array

_MAX_PIECE_SIDE = 256  # pixels on a side; larger plots are read in pieces
_MAX_WINDOW_PIXELS = 512**2  # in the window of one batch
_READ_COST = 128**2  # opening a window costs about as much as this many pixels
_MAX_BOX_PIXELS = (
    2_000_000  # the total pixels in the boxes of one batch; overlapping boxes each count
)


def pieces(boxes: Array) -> tuple[Array, Array]:
    """Split large boxes (top, left, bottom, right) into pieces.

    Return the position of the box that each piece came from, and the boxes of the pieces.
    """
    down, across = (-((boxes[:, :2] - boxes[:, 2:]) // _MAX_PIECE_SIDE)).T
    owner, number = expand(down * across)
    first = boxes[owner, :2] + _MAX_PIECE_SIDE * np.column_stack(np.divmod(number, across[owner]))
    return owner, np.c_[first, np.minimum(first + _MAX_PIECE_SIDE, boxes[owner, 2:])]


def batches(boxes: Array, margin: int, read_cost: int = _READ_COST) -> Iterator[Array]:
    """Yield the positions of the boxes to read in one window, with `margin` pixels around it.

    `read_cost` is the number of pixels that take as long to compute as one more read. Consecutive
    batches are near each other.
    """
    pending = [np.arange(len(boxes))] if len(boxes) else []
    while pending:
        members = pending.pop()
        if len(members) == 1 or _cheaper_as_one_window(boxes[members], margin, read_cost):
            yield members
            continue
        corners = boxes[members, :2]
        along = corners[:, np.ptp(corners, axis=0).argmax()]
        first_half = along < (along.min() + along.max()) / 2
        if not first_half.any():
            first_half[: len(members) // 2] = True
        pending += [members[~first_half], members[first_half]]


def expand(counts: Array) -> tuple[Array, Array]:
    """List `counts[i]` items for each i. Return each item's i, and its number among those items.

    >>> [each.tolist() for each in expand(np.array([2, 0, 1]))]
    [[0, 0, 2], [0, 1, 0]]
    """
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def _cheaper_as_one_window(boxes: Array, margin: int, read_cost: int) -> bool:
    sides = boxes[:, 2:] - boxes[:, :2]
    whole = (boxes[:, 2:].max(axis=0) - boxes[:, :2].min(axis=0)).astype(float)
    if whole.prod() > _MAX_WINDOW_PIXELS or sides.prod(axis=1).sum() > _MAX_BOX_PIXELS:
        return False
    separate_cost = ((sides + 2 * margin).prod(axis=1) + read_cost).sum()
    return bool((whole + 2 * margin).prod() + read_cost <= separate_cost)
