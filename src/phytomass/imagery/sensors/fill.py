"""Turn the fill values that files do not declare into gaps."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from phytomass.core.errors import InputError, listing
from phytomass.geo.grid import Grid
from phytomass.imagery.fill_evidence import BlankPixels, Verdict, fill_codes, holds_codes
from phytomass.imagery.fill_sample import FillSample
from phytomass.imagery.raster import Band, Raster
from phytomass.imagery.scene import AnyScene
from phytomass.imagery.scene_file import COMMON_FILLS, SceneFile
from phytomass.imagery.sensors.context import SourceContext

# Quantities that are truly zero on much ground. A name never makes a pixel a gap.
_CAN_BE_ZERO = re.compile(
    r"chm|ndsm|canopy|height|cover|tcc|slope|aspect|agb|biomass|carbon|volume|basal|density"
    r"|dist|count|loss|snow|swe|rain|precip|(?<![a-z])(p?z(q|sd|mean|max|above)|rh\d|lai|estimate)",
    re.I,
)
_WHITE = 255.0  # the border of many aerial photographs


def with_fill_as_gaps(context: SourceContext, scene: AnyScene) -> AnyScene:
    """Find a scene's fill values, or raise InputError if zeros could be either fill or values.

    Files on one grid are judged together. What is fill in one tile is fill in all of them.
    """
    groups: dict[Grid, dict[object, Raster]] = defaultdict(dict)
    for file in scene.files:
        raster = _without_zero_nodata(context, file.raster)
        groups[raster.grid][_identity(raster)] = raster
    codes: dict[tuple[object, int], tuple[float, ...]] = {}
    verdicts: list[tuple[Verdict, float, str]] = []
    for group in groups.values():
        sample = _sample(context, list(group.values()))
        codes |= _mask_codes(context, sample)
        if context.settings.nodata != "none" and context.sensor.kind != "classes":
            verdicts += _judge_blanks(context, sample)
            for raster, band in _bands_with_own_gaps(context, sample):
                codes[_identity(raster), band.index] += (0.0,)
    blanks = _blank_values(context, verdicts)

    def recode(file: SceneFile) -> SceneFile:
        own = {band.index: band.nodata for band in groups[file.raster.grid][key(file)].bands}
        bands = {
            name: replace(band, nodata=own[band.index], fills=codes[key(file), band.index])
            for name, band in file.bands.items()
        }
        layers = tuple(groups[file.raster.grid].values())
        return replace(file, bands=bands, blanks=blanks, blank_layers=layers)

    def key(file: SceneFile) -> object:
        return _identity(file.raster)

    return replace(scene, files=tuple(map(recode, scene.files)))


def _identity(raster: Raster) -> object:
    return raster.address, tuple(band.index for band in raster.bands)


def _without_zero_nodata(context: SourceContext, raster: Raster) -> Raster:
    """Undo `nodata = 0` for the bands of a plain raster, since it is judged across bands."""
    if context.settings.nodata != 0 or context.sensor.kind in ("elevation", "classes"):
        return raster
    return replace(raster, bands=tuple(replace(band, nodata=None) for band in raster.bands))


def _sample(context: SourceContext, rasters: Sequence[Raster]) -> FillSample:
    """Read nine patches, and more only if those hold zeros or white."""
    sample = FillSample.read(rasters, 3)
    is_whole = sample.values.shape[1:] == rasters[0].grid.shape
    doubtful = (sample.values == 0).any() or (sample.values == _WHITE).all(axis=0).any()
    if is_whole or not doubtful or context.sensor.kind == "classes":
        return sample
    return FillSample.read(rasters, 8)


def _layers(sample: FillSample) -> list[tuple[Raster, Band]]:
    return [(raster, band) for raster in sample.rasters for band in raster.bands]


def _mask_codes(
    context: SourceContext, sample: FillSample
) -> dict[tuple[object, int], tuple[float, ...]]:
    """Return the fill values of each band, and turn them into gaps in the sample."""
    found = {}
    for (raster, band), values in zip(_layers(sample), sample.values, strict=True):
        codes = fill_codes(values, context.sensor.kind == "classes")
        if context.settings.nodata == "none":
            codes = tuple(code for code in codes if abs(code) > 9999)
        if band.nodata is None or context.sensor.kind == "elevation":
            codes = tuple({*codes, *COMMON_FILLS})
        if seen := sorted(code for code in codes if (values == np.float32(code)).any()):
            numbers = listing(f"{code:.0f}" for code in seen)
            context.decide(f"in {Path(raster.label).name}, {numbers} is read as a gap.")
            values[np.isin(values, np.array(seen, np.float32))] = np.nan
        found[_identity(raster), band.index] = codes
    return found


def _can_be_zero(raster: Raster, band: Band) -> bool:
    return bool(_CAN_BE_ZERO.search(f"{band.description} {Path(raster.label).stem}"))


def _judge_blanks(context: SourceContext, sample: FillSample) -> list[tuple[Verdict, float, str]]:
    """Judge the pixels that are zero in every band, and those that are white."""
    layers, label = _layers(sample), sample.rasters[0].label
    is_declared = any(band.nodata is not None for _, band in layers)
    verdicts: dict[float, Verdict] = {}
    if context.sensor.kind == "elevation":
        metres = context.settings.scale or layers[0][1].scale
        verdicts[0] = BlankPixels(sample, slice(0, 1), 0).elevation_verdict(metres)
    else:
        can_be_real = all(_can_be_zero(*layer) for layer in layers)
        verdicts[0] = BlankPixels(sample, slice(None), 0).verdict(can_be_real)
        if sample.rasters[0].dtype == "uint8":
            verdicts[_WHITE] = BlankPixels(sample, slice(None), _WHITE).verdict(can_be_real=False)
    # A file that declares its gaps is trusted, unless its pixels prove that there are others.
    return [(v, fill, label) for fill, v in verdicts.items() if v == "gaps" or not is_declared]


def _bands_with_own_gaps(context: SourceContext, sample: FillSample) -> list[tuple[Raster, Band]]:
    """Return the bands of a stack whose zeros are gaps even where other bands have values.

    That needs `nodata = 0`. Without it, a band with a border of its own raises InputError.
    """
    if len(sample.values) == 1 or context.sensor.kind == "elevation":
        return []
    sample.values[:, (sample.values == 0).all(axis=0)] = np.nan
    found = []
    for number, (raster, band) in enumerate(_layers(sample)):
        zeros = BlankPixels(sample, slice(number, number + 1), 0)
        if band.nodata is not None or _can_be_zero(raster, band) or not zeros.blank.any():
            continue
        if holds_codes(zeros.others) or np.ptp(zeros.others) == 0:
            continue  # classes, counts or flags
        has_border = zeros.is_one_piece and zeros.verdict(can_be_real=False) != "values"
        if context.settings.nodata != 0:
            if has_border:
                name = f"band {band.description or band.index} of {raster.label}"
                raise InputError(_unclear(name, 0))
        elif has_border or zeros.is_isolated:
            found.append((raster, band))
    return found


def _blank_values(
    context: SourceContext, verdicts: Sequence[tuple[Verdict, float, str]]
) -> tuple[float, ...]:
    """Return the values that mark a gap where every band holds them."""
    gaps = {fill for verdict, fill, _ in verdicts if verdict == "gaps"}
    if context.settings.nodata == 0:
        return tuple({0.0, *gaps})
    for verdict, fill, label in verdicts:
        if verdict == "unclear" and fill not in gaps:
            raise InputError(_unclear(label, fill))
    for fill in sorted(gaps):
        context.decide(
            f"pixels that are {fill:g} in every band are fill, and are read as gaps. "
            'If they are measurements, set nodata = "none".'
        )
    return tuple(gaps)


def _unclear(name: str, fill: float) -> str:
    return (
        f"There is a border of the value {fill:g} in {name}, which declares no nodata value. "
        f"If the border is ground without data, set nodata = {fill:g}. If it is a measurement, "
        'such as sea level or bare ground, set nodata = "none". If the raster has both kinds, use '
        "the second setting, and give the outline of its data as [map] area."
    )
