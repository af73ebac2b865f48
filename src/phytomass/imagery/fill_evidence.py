"""Judge from a sample of pixels whether a number is fill or a measurement.

docs/imagery.md states these rules under "Gaps".
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import ndimage

from phytomass.core.arrays import Array, Mask
from phytomass.imagery.fill_sample import FillSample

# "impossible": the sample lacks the value, and shows that it could not be a measurement.
Verdict = Literal["gaps", "values", "unclear", "impossible", "no evidence"]

# Fill wherever they occur, unless the band's other values come near them.
_LIMITS = (-32767, 32767, 65535, -(2**31), 2**31 - 1, 2**32 - 1)
# Fill only if the sample holds them, far from its other values.
_CUSTOMARY = (-999999, -99999, -9999, -32768, -999, -128, -99, 255, 999, 9999, 99999, 999999)
_MAX_CLASSES = 20
_HIGHEST_COAST = 100  # metres; a whole coast is never a vertical wall of this height


def fill_codes(band: Array, is_class_map: bool = False) -> tuple[float, ...]:
    """Return the well-known fill values that are far outside a band's other values."""
    values = band[np.isfinite(band)]
    others = values[~np.isin(values, np.array([*_LIMITS, *_CUSTOMARY], np.float32))]
    if not others.size:
        return _LIMITS
    low, high = float(others.min()), float(others.max())
    are_codes = is_class_map or holds_codes(others)
    seen = [c for c in _CUSTOMARY if (values == c).any() and (c < 0 or not are_codes)]

    def is_far(code: float) -> bool:
        # The tail of a distribution can end in 999 by chance, but not with many pixels.
        is_common = code in _LIMITS or (values == code).mean() > 0.001
        margin = (high - low) * (0.2 if is_common else 1)
        return not low - margin <= code <= high + margin

    return tuple(float(code) for code in (*_LIMITS, *seen) if is_far(code))


def holds_codes(band: Array) -> bool:
    """Tell whether a band holds a few small whole numbers, as classes and counts do."""
    distinct = np.unique(band[np.isfinite(band)])
    small = np.abs(distinct).max(initial=0) <= 255
    return bool(len(distinct) <= _MAX_CLASSES and small and not (distinct % 1).any())


@dataclass(frozen=True, eq=False)
class BlankPixels:
    """The pixels of a sample that hold `fill` in each of `bands`."""

    sample: FillSample
    bands: slice
    fill: float

    @cached_property
    def values(self) -> Array:
        return self.sample.values[self.bands]

    @cached_property
    def blank(self) -> Mask:
        return np.asarray((self.values == self.fill).all(axis=0))

    @cached_property
    def others(self) -> Array:
        return self.values[:, np.isfinite(self.values).all(axis=0) & ~self.blank]

    @cached_property
    def _regions(self) -> tuple[Mask, int]:
        """The border, and the number of other blank regions.

        A region is a border if it holds a corner, or a tenth of the raster's edge.
        """
        labels, count = ndimage.label(self.blank, np.ones((3, 3)))
        edge = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
        length = np.bincount(edge, minlength=count + 1)
        in_corner = np.isin(np.arange(count + 1), _corners(labels))
        is_border = (length >= 6) & (in_corner | (length >= len(edge) / 10))
        is_border[0] = False
        return is_border[labels], count - int(is_border.sum())

    @property
    def is_frame(self) -> bool:
        """Whether the border fills all four corners or a whole side, as a clip does."""
        border = self._regions[0]
        sides = _corners(border), border[0], border[-1], border[:, 0], border[:, -1]
        return any(side.all() for side in sides)

    @property
    def is_one_piece(self) -> bool:
        """Whether the other pixels are mostly one region, and not patches on a background."""
        sizes = np.bincount(ndimage.label(~self.blank)[0].ravel())[1:]
        return bool(sizes.max(initial=0) > 0.9 * sizes.sum())

    @cached_property
    def is_isolated(self) -> bool:
        """Whether almost no other pixel comes near the fill value."""
        return bool(self.others.size and np.mean(self._distance(self.others) <= 0.2) < 0.002)

    def _distance(self, pixels: Array) -> Array:
        """Return each pixel's distance from the fill value. A typical pixel is at about 1."""
        typical = np.median(np.abs(self.others - self.fill), axis=1, keepdims=True)
        ratios = np.abs(pixels - self.fill) / np.where(typical > 0, typical, np.inf)
        return np.asarray(ratios.max(axis=0))

    def verdict(self, can_be_real: bool) -> Verdict:
        """Judge the blank pixels. `can_be_real` is for quantities such as canopy height."""
        is_picture = len(self.values) > 2 and self.others.max(initial=0) > _MAX_CLASSES
        if not self.others.size or (all(map(holds_codes, self.others)) and not is_picture):
            return "no evidence"
        is_stack = len(self.values) > 1 and not can_be_real
        if is_stack and self.fill == 0 and self.is_isolated:
            return "gaps" if self.blank.any() else "impossible"
        if not self.blank.any():
            return "no evidence"
        border, other_regions = self._regions
        beside = self.sample.beside(border, self.bands, self.fill)
        if not beside.size or np.median(self._distance(beside)) < 0.4:
            return "values"  # there is no border, or the values fall gradually toward it
        if other_regions >= 3:  # the value is common inside the raster too
            return "unclear" if self.is_frame else "values"
        is_clipped = _corners(border).all() and self.is_isolated and not can_be_real
        is_clipped = is_clipped and self.is_one_piece
        return "gaps" if is_stack or is_clipped else "unclear"

    def elevation_verdict(self, metres_per_unit: float) -> Verdict:
        """Tell sea from fill. Land slopes down to the sea, but ends in a wall beside fill."""
        if not self.blank.any():
            return "no evidence"
        steps = np.abs(self.sample.beside(self.blank, self.bands, 0)[0]) * metres_per_unit
        if not steps.size:
            return "no evidence"
        land = np.where(self.blank, np.nan, self.values[0]) * metres_per_unit
        rises = np.abs(np.append(np.diff(land, axis=0), np.diff(land, axis=1)))
        steep = 5 * float(np.median(rises[rises >= 0])) if (rises >= 0).any() else 0.0
        walls = np.mean(steps > max(steep, _HIGHEST_COAST))
        if walls > 0.9:
            return "gaps"
        lowest = min(20, np.nanmedian(np.abs(land)) / 2) if self.is_frame else 20
        return "unclear" if walls > 0.2 or np.median(steps) > max(steep, lowest) else "values"


def _corners(image: Array) -> Array:
    return image[[0, 0, -1, -1], [0, -1, 0, -1]]
