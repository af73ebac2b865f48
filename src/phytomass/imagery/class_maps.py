"""Recognise a map of classes from its pixels, and propose the classes to map."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from phytomass.core.arrays import Array
from phytomass.imagery.raster import Raster
from phytomass.imagery.scene import Scene
from phytomass.imagery.scene_file import SceneFile

MAX_CLASSES = 50  # CORINE has 44
MIN_SHARE_OF_PLOTS = 0.1
MIN_SAMPLING_RATE = 1 / 3  # of the plots per hectare in the class that has the most plots
WORLDCOVER_CODES = {10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 100}

_MIN_EQUAL_NEIGHBOURS = 0.5
_MAX_SINGLE_STEPS = 0.8  # a rounded quantity passes through each of its levels in turn
_MIN_LEVELS_BESIDE_ZERO = 10
SHARE = re.compile(r"percent|pct|fraction|probab|confidence", re.I)  # even beside "landcover"
_QUANTITY = re.compile(
    rf"{SHARE.pattern}|height|chm|(?<![a-z])(age|rh\d+|tcd|tcc|tc)(?![a-z])|density|year|slope"
    r"|temp|prec|(tree|canopy|crown)[ _-]?cover|agb|biomass|volume",
    re.I,
)


def sample_patches(scene: Scene) -> list[Array]:
    """Read a fixed sample of windows of a scene's first band."""
    patches = (scene.read(patch, scene.bands[:1], categorical=True) for patch in scene.patches())
    return [patch[0] for patch in patches if patch is not None]


def holds_classes(rasters: Sequence[Raster], name: str) -> bool:
    """Tell whether tiles hold a few whole numbers, in patches that meet in any order."""
    band = rasters[0].bands[0]
    if len(rasters[0].bands) > 1 or _QUANTITY.search(f"{name} {band.description}"):
        return False
    files = tuple(SceneFile.named(raster, ["class"]) for raster in rasters)
    pairs = [np.empty((2, 0))]
    for patch in sample_patches(Scene(name, files)):
        for values in (patch, patch.T):
            pairs.append(np.stack([values[1:].ravel(), values[:-1].ravel()]))
    neighbours = np.hstack(pairs)
    neighbours = neighbours[:, np.isfinite(neighbours).all(axis=0)]
    codes = np.unique(neighbours)
    if not 2 <= len(codes) <= MAX_CLASSES or (codes % 1).any():
        return False
    if len(codes) == 2 and codes.max() > 255:  # a constant and its fill
        return False
    if len(codes) > _MIN_LEVELS_BESIDE_ZERO:  # open ground in a canopy model is one large patch
        neighbours = neighbours[:, neighbours.all(axis=0)]
    steps = np.abs(np.subtract(*np.searchsorted(codes, neighbours)))
    if np.sum(steps == 0) <= _MIN_EQUAL_NEIGHBOURS * steps.size:
        return False
    return len(codes) <= 4 or bool(np.sum(steps == 1) <= _MAX_SINGLE_STEPS * np.sum(steps > 0))


def sampled_classes(
    plots: Mapping[int, int], area_shares: Mapping[int, float]
) -> tuple[list[int], list[int]]:
    """Return the classes that the plots represent, and those in doubt, from the plots in each.

    A few plots fall in other classes through errors of the map or of their positions. Such a class
    has few of the plots, and far fewer per hectare. One that has many plots, but far fewer per
    hectare, is in doubt.
    """
    areas = {code: area_shares.get(code, 0) / count for code, count in plots.items()}  # per plot
    usual = areas[max(plots, key=plots.__getitem__)]
    kept = sorted(code for code in plots if MIN_SAMPLING_RATE * areas[code] <= usual)
    many = MIN_SHARE_OF_PLOTS * sum(plots.values())
    return kept, sorted(code for code in plots if code not in kept and plots[code] >= many)
