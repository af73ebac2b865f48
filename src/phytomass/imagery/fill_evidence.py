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

# "impossible": the value cannot be a measurement in this file, whatever it is in other tiles.
# "empty": the sample of a DEM holds no other value.
Verdict = Literal["gaps", "values", "unclear", "impossible", "empty", "no evidence"]

# Fill wherever they occur, unless the band's other values come near them.
_LIMITS = (-32767, 32767, 65535, -(2**31), 2**31 - 1, 2**32 - 1)
# Fill only if they are far from the band's other values. MODIS uses -28672 and -3000.
_CUSTOMARY = (-999999, -99999, -32768, -28672, -9999, -3000, -999, -128, -99)
_CUSTOMARY_POSITIVE = (255, 999, 9999, 99999, 999999)
# The largest measurement of an 8-bit product, and its codes for water, snow and no data: GLAD's
# canopy height in metres, and the tree cover of MODIS, NLCD and Copernicus in per cent.
_FLAGS = {60: (101, 102, 103), 100: (200, 253, 254, 255)}
_MIN_LEVELS = 8  # a band with fewer distinct values may be a mask
_MAX_CLASSES = 20
_HIGHEST_COAST = 100  # metres; a whole coast is never a vertical wall of this height
_UPLAND = 200  # metres; a DEM that is above this wherever it is sampled has no coast


def fill_codes(band: Array, is_class_map: bool = False) -> tuple[float, ...]:
    """Return the well-known fill values that are far outside a band's other values.

    They include values that the sample lacks, since it can miss a small patch of fill.
    """
    values = band[np.isfinite(band)]
    known = (*_LIMITS, *_CUSTOMARY, *_CUSTOMARY_POSITIVE)
    others = values[~np.isin(values, np.array(known, np.float32))]
    if not others.size:
        return tuple(float(code) for code in known if abs(code) >= 9999)
    low, high = float(others.min()), float(others.max())
    are_codes = is_class_map or holds_codes(others)

    def is_far(code: float) -> bool:
        # The tail of a distribution can end in 999 by chance, but not with many pixels.
        share = (values == code).mean()
        margin = (high - low) * (0.2 if code in _LIMITS or share > 0.001 else 1 if share else 5)
        return not low - margin <= code <= high + margin

    candidates = (*_LIMITS, *_CUSTOMARY) if are_codes else known
    # A mask of 0 and 255, or of 0, 127 and 255, uses 255 as a class.
    no_class = (255.0,) if are_codes and low < high < 127 else ()
    return (*(float(code) for code in candidates if is_far(code)), *no_class)


def flag_codes(band: Array, is_expected: bool) -> tuple[float, ...]:
    """Return the codes that a map of canopy height or tree cover holds above its measurements.

    Codes that the sample lacks are included if the raster `is_expected` to be such a map.
    """
    flags = [code for codes in _FLAGS.values() for code in codes]
    levels = np.unique(band[np.isfinite(band)])
    measured = np.setdiff1d(levels, flags)
    if len(measured) < _MIN_LEVELS or (measured % 1).any() or measured[0] < 0:
        return ()
    possible = (code for top, codes in _FLAGS.items() if measured[-1] <= top for code in codes)
    return tuple(float(code) for code in possible if is_expected or code in levels)


def holds_codes(band: Array) -> bool:
    """Tell whether a band holds a few small whole numbers, as classes and counts do."""
    distinct = np.unique(band[np.isfinite(band)])
    small = np.abs(distinct).max(initial=0) <= 255
    return bool(len(distinct) <= _MAX_CLASSES and small and not (distinct % 1).any())


def holds_years(band: Array) -> bool:
    """Tell whether a band holds the years of an event, such as a felling, and 0 for no event."""
    years = np.unique(band[np.abs(band) > 0])
    return bool(
        1 < len(years) < 60 and years[0] > 1950 and years[-1] < 2050 and not (years % 1).any()
    )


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

    @property
    def _has_holes(self) -> bool:
        """Whether the blank regions inside the raster are patches, and not single pixels."""
        border, count = self._regions
        return bool(count and (self.blank & ~border).sum() >= 5 * count)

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
        is_foreign = self.is_isolated and not can_be_real
        is_clipped = is_foreign and _corners(border).all() and self.is_one_piece
        if is_foreign and self.fill == 0 and self._has_holes:
            return "gaps" if is_clipped and other_regions < 3 else "unclear"  # cloud or bare ground
        beside = self.sample.beside(border, self.bands, self.fill)
        if not beside.size or np.median(self._distance(beside)) < 0.4:
            return "values"  # there is no border, or the values fall gradually toward it
        if other_regions >= 3:  # the value is common inside the raster too
            return "unclear" if self.is_frame else "values"
        return "gaps" if is_stack or is_clipped else "unclear"

    def elevation_verdict(self, metres_per_unit: float) -> Verdict:
        """Tell sea from fill. Land slopes down to the sea, but ends in a wall beside fill."""
        if not self.blank.any():
            is_upland = self.others.size and self.others.min() * metres_per_unit > _UPLAND
            return "impossible" if is_upland else "no evidence"
        if not self.others.size:
            return "empty"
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
        if walls > 0.2 or np.median(steps) > max(steep, lowest):
            return "unclear"
        return (
            "unclear" if self._has_pit(max(steep, _HIGHEST_COAST) / metres_per_unit) else "values"
        )

    def _has_pit(self, wall: float) -> bool:
        """Tell whether any blank region has only walls around it, although others have a coast."""
        labels, count = ndimage.label(self.blank, np.ones((3, 3)))
        land = np.nan_to_num(np.where(self.blank, np.nan, np.abs(self.values[0])), nan=np.inf)
        rims = ndimage.minimum(ndimage.minimum_filter(land, 3), labels, range(1, count + 1))
        # Two patches of the sample can meet in a false wall, so a few are checked in the file.
        suspects = np.flatnonzero(np.isfinite(rims) & (np.asarray(rims) > wall))[:5] + 1
        edges = (self.sample.beside(labels == label, self.bands, 0) for label in suspects)
        return any(edge.size and np.abs(edge).min() > wall for edge in edges)


def _corners(image: Array) -> Array:
    return image[[0, 0, -1, -1], [0, -1, 0, -1]]
