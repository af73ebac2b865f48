"""Gathering plots into windows, so that neither the reads nor the pixels read are many."""

from collections.abc import Iterator

import numpy as np

from phytomass.core.arrays import Array

_PIECE = 256  # pixels on a side; larger plots are read in pieces
_MAX_PIXELS = 512**2
_READ_PIXELS = 128**2  # opening a window costs about as much as this many pixels
_MAX_CELLS = 2_000_000  # pixels under the plots of one batch, counting overlaps again


def pieces(boxes: Array) -> tuple[Array, Array]:
    """Cut boxes (top, left, bottom, right) to a bounded size. Returns owners and pieces."""
    down, across = (-((boxes[:, :2] - boxes[:, 2:]) // _PIECE)).T
    owner, number = expand(down * across)
    first = boxes[owner, :2] + _PIECE * np.column_stack(np.divmod(number, across[owner]))
    return owner, np.c_[first, np.minimum(first + _PIECE, boxes[owner, 2:])]


def batches(boxes: Array, margin: int) -> Iterator[Array]:
    """The positions of the boxes to read together. Batches that follow each other lie near."""
    pending = [np.arange(len(boxes))]
    while pending:
        members = pending.pop()
        if len(members) == 1 or _worth_one_window(boxes[members], margin):
            yield members
            continue
        corners = boxes[members, :2]
        along = corners[:, np.ptp(corners, axis=0).argmax()]
        nearer = along < (along.min() + along.max()) / 2
        if not nearer.any():
            nearer[: len(members) // 2] = True
        pending += [members[~nearer], members[nearer]]


def expand(counts: Array) -> tuple[Array, Array]:
    """For `counts[i]` items of each owner i: every item's owner, and its number within them."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def _worth_one_window(boxes: Array, margin: int) -> bool:
    sides = boxes[:, 2:] - boxes[:, :2]
    whole = (boxes[:, 2:].max(axis=0) - boxes[:, :2].min(axis=0)).astype(float)
    if whole.prod() > _MAX_PIXELS or sides.prod(axis=1).sum() > _MAX_CELLS:
        return False
    apart = ((sides + 2 * margin).prod(axis=1) + _READ_PIXELS).sum()
    return bool((whole + 2 * margin).prod() + _READ_PIXELS <= apart)
