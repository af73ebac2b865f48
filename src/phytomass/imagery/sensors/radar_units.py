"""Tell the units of radar backscatter from its values, and check that they are possible."""

import re
from pathlib import Path

import numpy as np

from phytomass.core.errors import InputError
from phytomass.imagery.scene import Scene
from phytomass.imagery.scene_file import COMMON_FILLS, PALSAR_CALIBRATION
from phytomass.imagery.sensors.context import SourceContext

# ASF's HyP3 names its scale in a code such as gpuned: power, amplitude or decibels.
HYP3 = re.compile(r"_RTC\d\d_G_[gs]([pad])[uw][nf][ec][dm]_")
_HYP3_UNITS = {"p": "power", "a": "amplitude", "d": "dB"}
_AMPLITUDE = re.compile(r"(?<![a-z])amp(litude)?(?![a-z])", re.I)
_CROSS_OF = {"VV": "VH", "HH": "HV"}
# The most power that is typical of a landscape. Closed forest has about -7 dB (0.2) in VV and HH,
# -13 dB (0.05) in VH at C band, and -11 dB (0.08) in HV at L band.
_MAX_CO_POWER, _MAX_CROSS_POWER = 0.3, {"sentinel-1": 0.075, "palsar": 0.14}
# Below this, the two polarisations can be close in power too: over water at C band, where both
# are noise, and over forest at L band.
_MAX_EVEN_POWER = {"sentinel-1": 0.02, "palsar": 0.093}
_POSSIBLE_DB = (-50, 2)
_FILLS = (*COMMON_FILLS, 0.0, 65535.0)


def in_power(context: SourceContext, scene: Scene) -> Scene:
    """Set the units of each band, so that it is read as power."""
    if context.settings.units == "DN" and context.sensor.name != "palsar":
        raise InputError('units = "DN" is for the mosaics of PALSAR. Remove the key.')
    scene = context.with_user_scaling(scene).with_decoding(fills=_FILLS)
    typical = {band: _median(context, scene, band) for band in scene.bands}
    stated = context.settings.units or _named_units(scene, typical)
    units = {band: stated or _units_of(context, scene, band, typical) for band in scene.bands}
    if not stated and set(units.values()) == {"power"}:
        _check_not_amplitude(context, scene, typical)
    for band, unit in units.items():
        scene = scene.with_decoding([band], units=unit, fills=_fills(context, unit))
        _check_possible(scene, band, typical[band])
    read_as = " and ".join(dict.fromkeys(units.values()))
    context.decide(f"{scene.name} is read as {read_as}, and averaged as power.")
    return scene


def _fills(context: SourceContext, units: str) -> tuple[float, ...]:
    """Return the fill values. Land is almost never exactly 0 dB, but undeclared fill often is."""
    if units == "DN":
        return (*_FILLS, 1.0)
    return COMMON_FILLS if context.settings.nodata == "none" else (*_FILLS, 32767.0, 9999.0)


def _median(context: SourceContext, scene: Scene, band: str) -> float:
    values = context.sample(scene, [band], patches=1)
    return float(np.median(values)) if values.size else np.nan


def _named_units(scene: Scene, typical: dict[str, float]) -> str | None:
    """Return the units that the file's name gives, unless the values have been converted since."""
    file = next(file for file in scene.files if scene.bands[0] in file.bands)
    name = f"{Path(file.raster.label).name} {scene.band(scene.bands[0]).description}"
    if typical[scene.bands[0]] < 0:
        return None
    if (product := HYP3.search(name)) and product[1] != "d":
        return _HYP3_UNITS[product[1]]
    if name.startswith("OPERA_L2_RTC"):
        return "power"
    # As amplitude, such a ratio would be more than 11 dB, which land does not have.
    is_power = any(
        typical.get(x, np.nan) < 0.28 * typical.get(co, np.nan) for co, x in _CROSS_OF.items()
    )
    is_amplitude = _AMPLITUDE.search(name) and typical[scene.bands[0]] < 1.5 and not is_power
    return "amplitude" if is_amplitude else None


def _units_of(context: SourceContext, scene: Scene, band: str, typical: dict[str, float]) -> str:
    """Tell the units from the values.

    Over land, decibels are negative, power is below one, and PALSAR's digital numbers (DN) are in
    the hundreds or more.
    """
    value, may_be_dn = typical[band], context.sensor.name == "palsar"
    dtype = next(file.raster.dtype for file in scene.files if band in file.bands)
    if may_be_dn and (value > 100 or (dtype == "uint16" and np.isnan(value))):
        return "DN"
    if _POSSIBLE_DB[0] < value < 0:
        return "dB"
    if 0 < value < 1.5:
        return "power"
    if np.isnan(value):
        raise InputError(
            f"{scene.name} has no valid pixels in {band}, so its units are not clear. "
            'Remove its files, or set units = "dB", "power" or "amplitude".'
        )
    raise InputError(_impossible(scene, band, value, "so its units are not clear"))


def _check_not_amplitude(context: SourceContext, scene: Scene, typical: dict[str, float]) -> None:
    """Raise InputError if the values fit amplitude, the square root of power, better than power."""
    if context.settings.catalogue:
        return
    limit = _MAX_CROSS_POWER[str(context.sensor.name)]
    for co, cross in _CROSS_OF.items():
        like, unlike = typical.get(co, np.nan), typical.get(cross, np.nan)
        # Vegetation returns at most a third as much cross-polarised as co-polarised power.
        too_even = unlike > _MAX_EVEN_POWER[str(context.sensor.name)] and unlike > 0.37 * like
        if unlike > limit or too_even or (np.isnan(unlike) and like > _MAX_CO_POWER):
            band = co if np.isnan(unlike) else cross
            decibels = 10 * np.log10(typical[band])
            raise InputError(
                f"{scene.name} has values around {typical[band]:.3g} in {band}. As power, that is "
                f"{decibels:.1f} dB, which is unusually high, alone or beside the other "
                "polarisation. If the files hold "
                f'amplitude ({2 * decibels:.1f} dB), set units = "amplitude". '
                'If they do hold power, set units = "power".'
            )


def _check_possible(scene: Scene, band: str, value: float) -> None:
    units = scene.band(band).units
    with np.errstate(invalid="ignore", divide="ignore"):
        decibels = value if units == "dB" else np.log10(value) * (10 if units == "power" else 20)
    decibels += PALSAR_CALIBRATION if units == "DN" else 0
    highest = 0 if units == "dB" else _POSSIBLE_DB[1]  # so that power is never read as dB
    if not np.isnan(value) and not _POSSIBLE_DB[0] < decibels < highest:
        raise InputError(_impossible(scene, band, value, f"which no land has in units of {units}"))


def _impossible(scene: Scene, band: str, value: float, consequence: str) -> str:
    if value < _POSSIBLE_DB[0]:
        scale = 10.0 ** -np.floor(np.log10(-value / 3))
        advice = f'If they are multiplied decibels, set units = "dB" and scale = {scale:g}.'
    elif value < 1.5:
        advice = "Remove `units`, and they will be detected."
    else:
        advice = (
            "The numbers of a GRD product must first be calibrated and terrain-corrected. If they "
            "are calibrated but multiplied, set `units`, and set `scale` to undo that."
        )
    return f"{scene.name} has values around {value:.4g} in {band}, {consequence}. {advice}"
