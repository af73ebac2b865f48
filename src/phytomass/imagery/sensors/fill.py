"""Turn the fill values that files do not declare into gaps."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing
from phytomass.geo.grid import Grid
from phytomass.imagery.fill_evidence import (
    BlankPixels,
    Verdict,
    fill_codes,
    flag_codes,
    holds_codes,
    holds_years,
)
from phytomass.imagery.fill_sample import FillSample
from phytomass.imagery.raster import Band, Raster
from phytomass.imagery.scene import AnyScene
from phytomass.imagery.scene_file import COMMON_FILLS, SceneFile
from phytomass.imagery.sensors.context import SourceContext

# Quantities that are truly zero on much ground. A name never makes a pixel a gap.
_CAN_BE_ZERO = re.compile(
    r"chm|ndsm|canopy|height|cover|tcc|slope|aspect|agb|biomass|carbon|volume|basal|density"
    r"|dist(?!rict)|count(?!r?y)|loss|snow|precip|rainfall"
    r"|(?<![a-z])(p?z(q|sd|mean|max|above)|rh\d|estimate)"
    r"|(?<![a-z])(h_?(max|mean|dom|top|p?\d\d)|vol|ba|age|tcd|lai|swe|rain)(?![a-z])"
    r"|(?<!\w)p\d\d\b",  # a percentile of height; B8_p90 is one of reflectance
    re.I,
)
_HAS_FLAGS = re.compile(r"chm|canopy|height|tree_?cover|tcc|tcd", re.I)
_WORLDCOVER = (*range(10, 101, 10), 95)  # its classes; 0 is no data
_WHITE = 255.0  # the border of many aerial photographs


@dataclass(frozen=True)
class _Findings:
    """What the sample of the files on one grid shows."""

    rasters: tuple[Raster, ...]
    codes: dict[tuple[str, int], tuple[float, ...]]  # the fill values, by address and band
    verdicts: dict[float, Verdict]  # for pixels that hold this value in every band


def with_fill_as_gaps(context: SourceContext, scene: AnyScene) -> AnyScene:
    """Find a scene's fill values, or raise InputError if zeros could be either fill or values.

    Files on one grid are judged together. What is fill in one tile is fill in all of them, except
    where a tile of a DEM shows a coast.
    """
    files = [_without_zero_nodata(context, file) for file in scene.files]
    groups: dict[Grid, dict[object, Raster]] = defaultdict(dict)
    for raster in (file.raster for file in files):
        groups[raster.grid][raster.address, raster.bands[0].index] = raster
    findings = {grid: _examine(context, (*group.values(),)) for grid, group in groups.items()}
    _judge_empty_tiles(context, [*findings.values()])
    shared = _blank_values(context, [*findings.values()])

    def recode(file: SceneFile) -> SceneFile:
        found = findings[file.raster.grid]
        bands = {
            name: replace(band, fills=found.codes[file.raster.address, band.index])
            for name, band in file.bands.items()
        }
        blanks = shared | {fill for fill, said in found.verdicts.items() if said == "impossible"}
        if context.sensor.kind == "elevation" and found.verdicts.get(0) == "values":
            blanks = set()
        return replace(file, bands=bands, blanks=tuple(blanks), blank_layers=found.rasters)

    return replace(scene, files=tuple(map(recode, files)))


def _examine(context: SourceContext, rasters: tuple[Raster, ...]) -> _Findings:
    sample = _sample(context, rasters)
    # Some programs declare NaN in every file, so a declaration counts only if it is used.
    is_declared = rasters[0].bands[0].nodata is not None
    is_trusted = is_declared and (
        context.settings.nodata is not None or np.isnan(sample.values).any()
    )
    codes = _mask_codes(context, sample)
    if context.settings.nodata == "none" or context.sensor.kind == "classes":
        return _Findings(rasters, codes, {})
    verdicts = _judge_blanks(context, sample)
    if is_trusted:
        verdicts = {fill: verdict for fill, verdict in verdicts.items() if verdict != "unclear"}
    elif verdicts[0] == "unclear" and _is_whole_dem_tile(context, rasters[0]):
        verdicts[0] = "values"
    for raster, band in _bands_with_own_gaps(context, sample):
        codes[raster.address, band.index] += (0.0,)
    return _Findings(rasters, codes, verdicts)


def _judge_empty_tiles(context: SourceContext, findings: Sequence[_Findings]) -> None:
    """Mark the DEM tiles that hold only zeros as fill, unless the other tiles are a low coast."""
    others = {found.verdicts.get(0) for found in findings} - {"empty"}
    if "impossible" in others or (others and "values" not in others):
        for found in findings:
            if found.verdicts.get(0) == "empty":
                found.verdicts[0] = "impossible"
                context.decide(f"the zeros that fill {found.rasters[0].label} are read as gaps.")


def _is_whole_dem_tile(context: SourceContext, raster: Raster) -> bool:
    """Tell whether a DEM is a tile of one degree as its provider named it, where 0 is the sea."""
    pattern = rf"{context.sensor.recognition.product_pattern}|^[NS]\d\d_?[EW]\d{{3}}"
    is_named = context.sensor.kind == "elevation" and re.search(
        pattern, Path(raster.label).name, re.I
    )
    _, south, _, north = raster.grid.bounds
    return bool(is_named and abs(north - south - 1) < 0.01)


def _without_zero_nodata(context: SourceContext, file: SceneFile) -> SceneFile:
    """Undo `nodata = 0` for the bands of a plain raster, since it is judged across bands."""
    if context.settings.nodata != 0 or context.sensor.kind in ("elevation", "classes"):
        return file
    raster = replace(file.raster, bands=tuple(replace(b, nodata=None) for b in file.raster.bands))
    return SceneFile(raster, {name: replace(b, nodata=None) for name, b in file.bands.items()})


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
) -> dict[tuple[str, int], tuple[float, ...]]:
    """Return the fill values of each band, and turn them into gaps in the sample."""
    found = {}
    for (raster, band), values in zip(_layers(sample), sample.values, strict=True):
        codes = _codes_of(context, raster, band, values)
        if context.settings.nodata == "none":
            codes = tuple(code for code in codes if abs(code) > 9999)
        if band.nodata is None or context.sensor.kind == "elevation":
            codes = tuple({*codes, *COMMON_FILLS})
        if seen := sorted(code for code in codes if (values == np.float32(code)).any()):
            numbers = listing(f"{code:.0f}" for code in seen)
            context.decide(f"in {Path(raster.label).name}, {numbers} is read as a gap.")
            values[np.isin(values, np.array(seen, np.float32))] = np.nan
        found[raster.address, band.index] = codes
    return found


def _codes_of(
    context: SourceContext, raster: Raster, band: Band, values: Array
) -> tuple[float, ...]:
    """Return the customary fill values of a band, and the codes of the product that it may be."""
    kind, names = context.sensor.kind, _names(raster, band)
    codes = {*fill_codes(values, kind == "classes")}
    if kind == "elevation":  # the sample can miss a hill of this height
        codes -= {code for code in (-128, -99, 255, 999) if not (values == code).any()}
    elif kind == "plain":
        codes |= {*flag_codes(values, raster.dtype == "uint8" and bool(_HAS_FLAGS.search(names)))}
    elif kind == "classes" and "worldcover" in names.lower():
        classes = np.unique(values[values > 0])
        codes |= {0.0} if len(classes) > 2 and np.isin(classes, _WORLDCOVER).all() else set()
    return tuple(sorted(codes))


def _names(raster: Raster, band: Band) -> str:
    return f"{band.description} {Path(raster.label).stem}"


def _can_be_zero(raster: Raster, band: Band) -> bool:
    return bool(_CAN_BE_ZERO.search(_names(raster, band)))


def _judge_blanks(context: SourceContext, sample: FillSample) -> dict[float, Verdict]:
    """Judge the pixels that are zero in every band, and those that are -1, -128 or white."""
    layers = _layers(sample)
    verdicts: dict[float, Verdict] = {}
    if context.sensor.kind == "elevation":
        metres = context.settings.scale or layers[0][1].scale
        verdicts[0] = BlankPixels(sample, slice(0, 1), 0).elevation_verdict(metres)
    elif all(map(holds_years, sample.values)) or "lossyear" in _names(*layers[0]).lower():
        verdicts[0] = "values"
    else:
        can_be_real = all(_can_be_zero(*layer) for layer in layers)
        verdicts[0] = BlankPixels(sample, slice(None), 0).verdict(can_be_real)
        if np.array_equal(np.unique(sample.values[sample.values < 0]), [-1]):
            verdicts[-1] = BlankPixels(sample, slice(None), -1).verdict(can_be_real)
        if sample.rasters[0].dtype == "uint8":
            verdicts[_WHITE] = BlankPixels(sample, slice(None), _WHITE).verdict(can_be_real=False)
        if len(layers) > 1:  # the fill of 8-bit embeddings, whose values can reach -127
            if (sample.values == -128).all(axis=0).any():
                verdicts[-128] = "gaps"
            elif sample.rasters[0].dtype == "int8":
                verdicts[-128] = "impossible"
    return verdicts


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
        has_border = zeros.is_one_piece and zeros.verdict(can_be_real=False) in ("gaps", "unclear")
        if context.settings.nodata != 0:
            if has_border:
                name = f"band {band.description or band.index} of {raster.label}"
                raise InputError(_unclear(context, name, 0))
        elif has_border or zeros.is_isolated:
            found.append((raster, band))
    return found


def _blank_values(context: SourceContext, findings: Sequence[_Findings]) -> set[float]:
    """Return the values that mark a gap where every band holds them."""
    verdicts = [(*pair, found.rasters[0]) for found in findings for pair in found.verdicts.items()]
    gaps = {fill for fill, verdict, _ in verdicts if verdict == "gaps"}
    if context.settings.nodata == 0:
        return {0.0, *gaps}
    for fill, verdict, raster in verdicts:
        if verdict == "unclear" and fill not in gaps:
            raise InputError(_unclear(context, raster.label, fill))
    for fill in sorted(gaps):
        context.decide(
            f"pixels that are {fill:g} in every band are fill, and are read as gaps. "
            'If they are measurements, set nodata = "none".'
        )
    return gaps


def _unclear(context: SourceContext, name: str, fill: float) -> str:
    both = "use the second setting, and give the outline of its data as [map] area"
    if context.sensor.kind == "elevation":
        both = "use the first setting, which leaves the sea unmapped"
    return (
        f"There is a border or a hole of the value {fill:g} in {name}, which is not declared as "
        f"nodata. If it is ground without data, set nodata = {fill:g}. If it is a measurement, "
        'such as sea level or bare ground, set nodata = "none". '
        f"If the raster has both kinds, {both}."
    )
