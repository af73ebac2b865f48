"""From a study's [sources] tables to imagery that can be read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import prod

from shapely.geometry.base import BaseGeometry

from phytomass.core.errors import InputError, Problems, listing, suggestion
from phytomass.imagery import terrain
from phytomass.imagery.alignment import native_grid
from phytomass.imagery.compositing import Imagery, Method
from phytomass.imagery.handles import gdal_options
from phytomass.imagery.scene import Scene
from phytomass.imagery.sensors.catalogue import PRODUCTS
from phytomass.imagery.sensors.request import Request
from phytomass.imagery.sensors.stac import COLLECTIONS
from phytomass.imagery.settings import Composite, SourceSettings
from phytomass.imagery.shading import fit_correction
from phytomass.imagery.source import Source


def open_sources(
    settings: Mapping[str, SourceSettings],
    *,
    area: BaseGeometry | None = None,
    composite: Composite = "median",
    terrain_correction: bool = False,
) -> dict[str, Source]:
    """Find each source's files and settle their units, reporting all problems together.

    `area`, in longitude and latitude, is where catalogues are searched. `composite` and
    `terrain_correction` are a recipe's defaults, applied to the optical sources that allow them;
    a source's own key is a demand.
    """
    requests = [Request(name, options, area) for name, options in settings.items()]
    problems, opened = Problems(), {}
    for request in requests:
        with problems.gather(), _blamed_on(request), gdal_options():
            opened[request.name] = _open(request, composite)
    problems.raise_any()
    dems = [source for source in opened.values() if source.kind == "elevation"]
    dem = min(dems, key=lambda source: prod(source.grid.ground_pixel()), default=None)
    for request in requests:
        with problems.gather(), _blamed_on(request), gdal_options():
            source = opened[request.name]
            opened[request.name] = _corrected(request, source, dem, terrain_correction)
    problems.raise_any()
    return dict(opened)


@contextmanager
def _blamed_on(request: Request) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"[sources.{request.name}] {error}") from error


def _open(request: Request, composite: Composite) -> Imagery:
    settings = request.settings
    if settings.catalogue and settings.sensor not in COLLECTIONS:
        raise InputError(f"A `catalogue` needs `sensor` to be one of {listing(COLLECTIONS)}.")
    product = PRODUCTS[settings.sensor]
    scenes = sorted(product.read(request), key=lambda scene: (str(scene.date), scene.name))
    bands = _shared_bands(request, scenes)
    scenes = [scene.only([*bands, *scene.masks]) for scene in scenes]
    choices = ({r: band for r, band in roles.items() if band in bands} for roles in product.roles)
    source = Imagery(
        name=request.name,
        kind=product.kind,
        bands=terrain.BANDS if product.kind == "elevation" else bands,
        roles=max(choices, key=len),
        grid=native_grid([frame for scene in scenes for frame in scene.frames], request.area),
        scenes=tuple(scenes),
        method="median",
        max_gap_days=settings.max_gap_days,
    )
    return replace(source, method=_method(request, source, composite))


def _shared_bands(request: Request, scenes: Sequence[Scene]) -> tuple[str, ...]:
    """The bands that every scene has, so that each is composited from the same dates."""
    every = dict.fromkeys(band for scene in scenes for band in scene.bands)
    if request.settings.sensor in (None, "terraclimate") and request.band_list:
        for band in set(request.band_list).difference(every):
            raise InputError(
                f"There is no band '{band}'. {suggestion(band, every)} "
                "To name the bands of a stack, list them all."
            )
        every = dict.fromkeys(request.band_list)
    shared = tuple(band for band in every if all(band in scene.bands for scene in scenes))
    lacking = [scene.name for scene in scenes if not every.keys() <= set(scene.bands)]
    if not shared:
        held = listing(f"{scene.name} has {listing(scene.bands)}" for scene in scenes)
        raise InputError(f"No band is in every scene: {held}. Make them separate sources.")
    if lacking:
        left_out = listing(band for band in every if band not in shared)
        request.warn(f"{left_out} cannot be used, being absent from {listing(lacking)}.")
    return shared


def _method(request: Request, source: Imagery, default: Composite) -> Method:
    demanded = request.settings.composite
    if source.kind == "climate" and demanded != "median":
        return "month"
    method = demanded or (default if source.kind == "optical" else "median")
    if obstacle := _obstacle_to(method, source):
        if demanded:
            raise InputError(f'composite = "{method}" {obstacle}. Supply that, or set "median".')
        request.decide(f"the median is used, since a {method} composite {obstacle}.")
        return "median"
    if (count := len(source.overpasses)) > 1:
        span = f" from {source.dates[0]} to {source.dates[-1]}" if source.dates else ""
        request.decide(f"{count} observations{span} are combined by {method}.")
    return method


def _obstacle_to(method: Composite, source: Imagery) -> str | None:
    if method == "max-ndvi" and not {"R", "N"} <= source.roles.keys():
        return "needs the red and near-infrared bands of an optical `sensor`"
    undated = [scene.name for scene in source.scenes if scene.date is None]
    if method == "nearest-date" and undated:
        return f"needs a day, such as 2023-08-15, in the name of {listing(undated)}"
    return None


def _corrected(request: Request, source: Imagery, dem: Imagery | None, default: bool) -> Imagery:
    """The source with its terrain shading removed, if that is asked for and can be done."""
    settings = request.settings
    demanded = settings.terrain_correction
    if not (default and source.kind == "optical" if demanded is None else demanded):
        return source
    if source.kind not in ("optical", "plain"):
        raise InputError("`terrain_correction` is for optical imagery. Remove the key.")
    elevation, azimuth = settings.sun_elevation, settings.sun_azimuth
    given = None if elevation is None or azimuth is None else (elevation, azimuth)
    lit = [(scene, sun) for scene in source.scenes if (sun := scene.sun or given)]
    if dem is None or len(lit) < len(source.scenes):
        need = "`sun_elevation` and `sun_azimuth`" if dem else 'a source with sensor = "dem"'
        if demanded:
            raise InputError(f"`terrain_correction` needs {need}. Add that to the study.")
        request.decide(f"terrain shading is not corrected, which would need {need}.")
        return source
    corrections = (
        fit_correction(source.name, scene, sun, dem.scenes[0], request.searched_ground(scene))
        for scene, sun in lit
    )
    return replace(source, dem=dem.scenes[0], corrections=tuple(corrections))
