"""Decide which mapped ground is too unlike the plots to be part of a total."""

import numpy as np

from phytomass.core.arrays import Mask
from phytomass.estimation.sample import Sample
from phytomass.estimation.zonal import WHOLE, ZonalSums

MAX_KEPT_SHARE = 0.05  # of the mapped area
MAX_EXPECTED_UNITS = 2  # a probability sample often misses ground on which it expects fewer
MIN_UNKNOWN_SHARE = 0.15  # ordinary ground has less than this outside the area of applicability
EXPECTED_UNITS_UNKNOWN = 6
MIN_FOUND_SHARE = 0.25  # of the expected sampling units


def has_unsampled_ground(zonal: ZonalSums, sample: Sample) -> bool:
    """Return whether the ground far from every plot in feature space must be left out.

    It stays in if a probability sample lies on it, or if it is so small that chance explains why
    no plot does.
    """
    remote = zonal.remote.loc[zonal.remote["zone"] == WHOLE, "mapped"].sum()
    if not 0 < remote < zonal.whole["mapped"] * (1 - 1e-9):
        return False
    share = remote / zonal.whole["mapped"]
    expected, found = _units(zonal, sample, share, zonal.plots["remote"].to_numpy())
    if sample.design and found >= max(MIN_FOUND_SHARE * expected, 1):
        return False
    return bool(share > MAX_KEPT_SHARE or expected > (MAX_EXPECTED_UNITS if sample.design else 1))


def may_have_unsampled_ground(zonal: ZonalSums, sample: Sample) -> bool:
    """Judge a finished map, which shows where it is inapplicable but not by how much."""
    if zonal.has_remote or not zonal.has_applicability:
        return False
    share = zonal.whole["inapplicable"] / zonal.whole["mapped"]
    expected, found = _units(zonal, sample, share, ~zonal.plots["applicable"].to_numpy())
    is_large = share > MIN_UNKNOWN_SHARE and expected > EXPECTED_UNITS_UNKNOWN
    return bool(is_large and not (sample.design and found >= MIN_FOUND_SHARE * expected))


def _units(zonal: ZonalSums, sample: Sample, share: float, on_it: Mask) -> tuple[float, int]:
    """Return the sampling units that are expected on a share of the map, and those found there."""
    plots = zonal.plots
    mapped = ((plots["zone"] == WHOLE) & plots["estimate"].notna()).to_numpy()
    units = sample.visits["sampling_unit"].to_numpy()[plots["plot"]]
    return share * len(np.unique(units[mapped])), len(np.unique(units[mapped & on_it]))
