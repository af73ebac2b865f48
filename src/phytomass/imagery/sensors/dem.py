"""Read elevation models, without the masks, error layers and previews that come with them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import shapely

from phytomass.core.errors import InputError, listing
from phytomass.geo.bounds import mostly_overlap
from phytomass.geo.projection import LONLAT
from phytomass.geo.scale import nominal_unit_metres
from phytomass.imagery.files import FileLocation
from phytomass.imagery.raster import Raster
from phytomass.imagery.scene import Scene
from phytomass.imagery.scene_file import COMMON_FILLS, SceneFile
from phytomass.imagery.sensors import plain
from phytomass.imagery.sensors.context import SourceContext
from phytomass.imagery.sensors.fill import with_fill_as_gaps
from phytomass.imagery.sensors.spec import Catalogue, Recognition, Sensor
from phytomass.imagery.terrain import Terrain

# How each product's files start, and the words that mark its layers other than heights.
_OTHER_LAYERS = {
    r"Copernicus_DSM_": "EDM|FLM|HEM|WBM|ACM|SRC|QL",
    r"TDM1_E?DEM_": "AMP|AM2|COM|COV|HEM|LSM|WAM|EDM|LCM|IPM|RLM|QL|HSD|HSC",  # TanDEM-X
    r"ALPSMLC\d\d_|[NS]\d{3}[EW]\d{3}_(AVE|MED)_": "MSK|STK",  # ALOS AW3D30
    r"ASTGTM": "NUM",  # ASTER GDEM
    r"NASADEM|SRTMGL\d": "NUM|NUMNC|SWB|ERR|IMG|SLOPE|ASPECT|PLANC?|PROFC|PROFILE",
}
_DERIVED = re.compile(
    r"(^|[\W_])((slope|aspect)(_?(deg|degrees|pct|percent))?|hs|chm|preview|quicklook|thumbnail)$",
    re.I,
)
_METRES_IN = {
    r"ft|f(oo|ee)t|international f(oo|ee)t": 0.3048,
    r"us survey f(oo|ee)t|ftus|us-ft|foot_us": 1200 / 3937,
    r"dm|decimet(re|er)s?": 0.1,
    r"cm|centimet(re|er)s?": 0.01,
}
_BAND_NAMES = ("elevation", "dem", "dsm", "dtm")
_LOWEST_LAND, _DEEPEST_SEA, _HIGHEST_LAND = -500, -11_000, 9000  # metres
_MAX_DISAGREEMENT = 50  # metres; more than a canopy, or the error of a global model
_MAX_DISAGREEMENT_IN_DELIVERY = 3  # metres; less than the difference of a surface and its terrain


def read(context: SourceContext) -> list[Scene]:
    """Join all tiles into one surface. Where they overlap, the first file is used."""
    if context.settings.catalogue:
        scenes = plain.from_catalogue(context, "elevation", "data")
        files = tuple(file for scene in scenes for file in scene.files)
        dem = Terrain(context.name, files).with_decoding(fills=(*COMMON_FILLS, -32767.0))
    else:
        dem = with_fill_as_gaps(context, _from_files(context))
    raster = dem.files[0].raster
    has_unit = context.settings.scale is not None or _metres_per_unit(raster) != 1
    if not has_unit and nominal_unit_metres(raster.grid.crs) < 1:
        raise InputError(
            f"{raster.label} is on a grid in feet, so its heights may be too. "
            "Set scale = 0.3048 if they are, or scale = 1 if they are metres."
        )
    dem = context.with_user_scaling(dem)
    _check_heights(context, dem)
    if not context.settings.catalogue:
        _check_overlaps(context, dem.files)
    return [dem]


def _from_files(context: SourceContext) -> Terrain:
    names = {location.stem for location in context.locations}
    others = [location for location in context.locations if _is_other_layer(location, names)]
    heights = [location for location in context.locations if location not in others]
    if others and not heights:
        raise InputError(
            f"{others[0].path} is an auxiliary layer, and holds no heights. "
            "Give the path of the whole tile, or of its elevation file."
        )
    # Saved models recognise their imagery by all the files of the delivery.
    delivered: list[str] = []
    for location in others:
        with suppress(InputError):
            delivered += context.read_header(location).files
    if others:
        left_out = listing(location.path.name for location in others)
        context.decide(f"layers that hold no heights are left out: {left_out}.")
    found = plain.one_band_per_file(context, heights, _BAND_NAMES)
    files = (_in_metres(context, file) for _, file in found)
    return Terrain(context.name, tuple(files), metadata_files=tuple(delivered))


def _metres_per_unit(raster: Raster) -> float:
    matches = (size for unit, size in _METRES_IN.items() if re.fullmatch(unit, raster.unit, re.I))
    return next(matches, 1)


def _in_metres(context: SourceContext, file: SceneFile) -> SceneFile:
    """Keep only the band of heights, and convert it from the unit that the file declares."""
    band, size = file.bands["elevation"], _metres_per_unit(file.raster)
    if size != 1 and context.settings.scale is None:
        context.decide(f"heights are converted to metres from the unit '{file.raster.unit}'.")
        band = replace(band, scale=band.scale * size, offset=band.offset * size)
    return SceneFile(replace(file.raster, bands=(band,)), {"elevation": band})


def _is_other_layer(location: FileLocation, names: set[str]) -> bool:
    name = location.stem
    if "hillshade" in name.lower():
        return True
    if name.endswith("_W84") and f"{name[:-3]}EGM" in names:
        return True  # TanDEM-X gives the same heights above the ellipsoid and above the geoid
    for product, layers in _OTHER_LAYERS.items():
        if re.search(product, name, re.I):
            last = name.rpartition("_doy")[0] or name  # AppEEARS adds a date to the layer's name
            return bool(re.search(rf"[._]({layers})([._](?!.*DEM$)|$)", last, re.I))
    return len(names) > 1 and bool(_DERIVED.search(name))


def _check_heights(context: SourceContext, dem: Terrain) -> None:
    heights = context.sample(dem, ["elevation"])
    odd = np.unique(heights[(heights < _LOWEST_LAND) | (heights > _HIGHEST_LAND)])
    label, band = dem.files[0].raster.label, dem.band("elevation")
    if len(odd) == 1 and (heights == odd[0]).sum() > 1:
        raise InputError(
            f"{label} holds an elevation of {odd[0]:g} m, which no land has. "
            f"If it marks gaps, set nodata = {(odd[0] - band.offset) / band.scale:.7g}."
        )
    if (impossible := odd[(odd < _DEEPEST_SEA) | (odd > _HIGHEST_LAND)]).size:
        raise InputError(
            f"{label} holds elevations such as {impossible[-1]:g} m, which no land has. Set "
            "`scale` to the metres in one stored unit: scale = 0.01 for centimetres, "
            "scale = 0.1 for decimetres, or scale = 0.3048 for feet."
        )


def _check_overlaps(context: SourceContext, files: Sequence[SceneFile]) -> None:
    """Raise InputError if two files of the same ground cannot both be its elevation.

    Files on one grid are layers of one delivery and must agree closely, unless the study lists
    them one by one, which says which comes first.
    """
    paths = context.settings.path
    listed = set(map(str, paths)) if isinstance(paths, list) else set()
    bounds = [file.raster.grid.bounds_in(LONLAT) for file in files]
    boxes = [shapely.box(*each) for each in bounds]
    for first, second in shapely.STRtree(boxes).query(boxes).T:
        if first >= second or not mostly_overlap(bounds[first], bounds[second]):
            continue
        by_area = sorted((first, second), key=lambda number: boxes[number].area)
        small, large = (Scene("", (files[number],)) for number in by_area)
        patch = next(small.patches())
        one, other = (scene.read(patch, ["elevation"]) for scene in (small, large))
        if one is None or other is None or np.isnan(one - other).all():
            continue
        rasters = files[first].raster, files[second].raster
        difference, limit = np.nanmedian(np.abs(one - other)), _MAX_DISAGREEMENT
        if rasters[0].grid == rasters[1].grid and rasters[0].label not in listed:
            difference, limit = np.nanmean(np.abs(one - other)), _MAX_DISAGREEMENT_IN_DELIVERY
        if difference > limit:
            raise InputError(
                f"{rasters[0].label} and {rasters[1].label} cover the same ground but differ by "
                f"about {difference:.0f} m, so one is not elevation, or is another surface. "
                "Set `path` to the elevation file, or to a glob that matches only such files."
            )


DEM = Sensor(
    name="dem",
    label="an elevation model",
    kind="elevation",
    read=read,
    catalogue=Catalogue(("cop-dem-glo-30",), needs_dates=False, uses_dates=False),
    recognition=Recognition(
        product_pattern="|".join(_OTHER_LAYERS),
        keywords=("dem", "dsm", "dtm", "srtm", "nasadem", "elevation", "hgt"),
    ),
)
