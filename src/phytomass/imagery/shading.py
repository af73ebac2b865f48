"""C-correction of terrain shading (Teillet, Guindon and Goodenough 1982).

A band is regressed on the cosine of the sun's incidence, value = b + m cos i, and multiplied by
(cos z + c) / (cos i + c), where c = b / m and z is the sun's zenith angle.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import cos, radians, sin

import numpy as np

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.geo.bounds import Bounds, shared_bounds
from phytomass.imagery.scene import Scene

SLOPE_BANDS = ("slope", "aspect_sin", "aspect_cos")

_MIN_PIXELS = 100
_MAX_PIXELS = 300_000
_MIN_SPREAD = 0.01  # the standard deviation of cos i below which ground is flat
_MAX_GAIN = 5.0  # a larger correction would only amplify noise


@dataclass(frozen=True)
class CCorrection:
    """The fitted C-correction of one scene."""

    sun: tuple[float, float]  # elevation and azimuth in degrees
    constants: Mapping[str, float]  # c for each band that brightens with illumination

    def apply(self, values: Array, names: Sequence[str], normals: Array) -> None:
        """Correct in place. Ground in deep shade, or with no elevation, becomes a gap."""
        cos_i, cos_z = illumination(normals, self.sun), sin(radians(self.sun[0]))
        for band, name in zip(values, names, strict=True):
            if (c := self.constants.get(name)) is not None:
                band *= (cos_z + c) / np.where(
                    (cos_i + c) * _MAX_GAIN > cos_z + c, cos_i + c, np.nan
                )


def surface_normals(slopes: Array) -> Array:
    """Return the east, north and up parts of the ground's normal, from the `SLOPE_BANDS`."""
    angle = np.radians(slopes[0])
    return np.array([np.sin(angle) * slopes[1], np.sin(angle) * slopes[2], np.cos(angle)])


def illumination(normals: Array, sun: tuple[float, float]) -> Array:
    """Return cos i: the cosine of the angle between the sun and the ground's normal."""
    elevation, azimuth = map(radians, sun)
    toward = normals[0] * sin(azimuth) + normals[1] * cos(azimuth)
    cos_i: Array = toward * cos(elevation) + normals[2] * sin(elevation)
    return cos_i


def fit_correction(
    source: str, scene: Scene, sun: tuple[float, float], dem: Scene, within: Bounds | None
) -> CCorrection:
    """Estimate c for each band on a fixed sample of the scene's clear pixels."""
    cos_i, values = _sample(scene, sun, dem, within)
    about = f"Source '{source}', scene {scene.name}:"
    if len(cos_i) < _MIN_PIXELS:
        journal.warn(f"{about} too few clear pixels lie on the DEM to correct terrain shading.")
        return CCorrection(sun, {})
    fits = zip(scene.bands, (_constant(cos_i, band, sun) for band in values), strict=True)
    constants = {name: c for name, c in fits if c is not None}
    if constants:
        listed = ", ".join(f"{name} {c:.3g}" for name, c in constants.items())
        journal.decide(f"{about} terrain shading is C-corrected, with c = {listed}.")
    if unchanged := ", ".join(name for name in scene.bands if name not in constants):
        journal.decide(f"{about} no terrain shading was found to correct in {unchanged}.")
    return CCorrection(sun, constants)


def _sample(
    scene: Scene, sun: tuple[float, float], dem: Scene, within: Bounds | None
) -> tuple[Array, Array]:
    crs = scene.grids[0].crs
    bounds = shared_bounds([dem.bounds(crs), within or scene.bounds(crs)])
    found = [np.empty((len(scene.bands) + 1, 0))]
    for patch in scene.patches(bounds):
        slopes = dem.read(patch, SLOPE_BANDS)
        if slopes is not None and (values := scene.read(patch, scene.bands)) is not None:
            both = np.array([illumination(surface_normals(slopes), sun), *values])
            found.append(both[:, np.isfinite(both).all(axis=0)])
        if sum(part.shape[1] for part in found) >= _MAX_PIXELS:
            break
    pixels = np.concatenate(found, axis=1)
    return pixels[0], pixels[1:]


def _constant(cos_i: Array, band: Array, sun: tuple[float, float]) -> float | None:
    """Fit c for one band. Return None on flat ground, or if light does not brighten the band."""
    if cos_i.std() < _MIN_SPREAD:
        return None
    slope = np.mean((cos_i - cos_i.mean()) * (band - band.mean())) / cos_i.var()
    intercept = band.mean() - slope * cos_i.mean()
    return (
        float(intercept / slope)
        if slope > 0 and intercept + slope * sin(radians(sun[0])) > 0
        else None
    )
