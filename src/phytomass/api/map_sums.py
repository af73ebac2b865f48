"""Sum a finished map over its area, zones and strata."""

from dataclasses import replace
from math import floor, log2

from phytomass.api.map_raster import MapRaster
from phytomass.core.arrays import Array
from phytomass.estimation.zonal import ZonalAccumulator, ZonalSums
from phytomass.estimation.zones import ClassRegions, Regions
from phytomass.geo.grid import Grid
from phytomass.geo.regions import PolygonRegions
from phytomass.mapping.population import TILE_SIZE, Population

MAX_SPLIT_PIXELS = 10**8  # in the whole grid, after its pixels are split


def zonal_sums(
    raster: MapRaster, population: Population, accumulator: ZonalAccumulator, lower_bound: float
) -> ZonalSums:
    """Sum a map. Its pixels are split if a mask or a class raster has smaller ones."""
    parts = _parts_per_side(population, accumulator)
    fine = population.coarsened(1 / parts)
    accumulator = replace(
        accumulator,
        zones=_split(accumulator.zones, parts),
        strata=_split(accumulator.strata, parts),
        plots=accumulator.plots * parts,
    )

    def read(window: Grid) -> dict[str, Array]:
        whole = population.grid.with_edges(*(edge // parts for edge in window.edges))
        bands = raster.read_to_edge(whole, population)
        return {name: band.repeat(parts, 0).repeat(parts, 1) for name, band in bands.items()}

    return fine.zonal_sums(accumulator, read, lower_bound)


def _parts_per_side(population: Population, accumulator: ZonalAccumulator) -> int:
    """Return a power of 2, so that tiles hold whole pixels of the map."""
    grid, regions = population.grid, (accumulator.zones, accumulator.strata)
    classes = [
        population.mask,
        *(each.source for each in regions if isinstance(each, ClassRegions)),
    ]
    ratios = [grid.pixel_size() / source.grid.pixel_size() for source in classes if source]
    limit = min((MAX_SPLIT_PIXELS / grid.size) ** 0.5, TILE_SIZE)
    return 1 << floor(log2(max(min(1.5 * max(ratios, default=1.0), limit), 1)))


def _split(regions: Regions | None, parts: int) -> Regions | None:
    return regions.coarsened(1 / parts) if isinstance(regions, PolygonRegions) else regions
