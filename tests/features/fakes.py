"""Sources held in memory, on a UTM grid near its central meridian."""

from dataclasses import dataclass, field

import numpy as np
import shapely
from geopandas import GeoSeries
from pyproj import CRS

from phytomass.features.settings import FeatureSettings
from phytomass.features.stack import FeatureStack
from phytomass.geo.grid import Grid

UTM = CRS("EPSG:32633").to_wkt()
S2_ROLES = dict(
    zip(
        ["B", "G", "R", "RE1", "RE2", "RE3", "N", "N2", "S1", "S2"],
        ["B2", "B3", "B4", "B5", "B6", "B7", "B8", "B8A", "B11", "B12"],
        strict=True,
    )
)


def make_grid(rows, columns, pixel=10.0):
    return Grid(UTM, (500_000.0, 5_000_000.0), (pixel, pixel), rows, columns)


@dataclass
class MemorySource:
    name: str
    layers: dict
    kind: str = "plain"
    roles: dict = field(default_factory=dict)
    pixel: float = 10.0
    varies_in_time: bool = False  # if so, the day of the year is added to every value
    dates: tuple = ()
    prefixes: tuple = ("",)
    files: tuple = ()
    reads: list = field(default_factory=list)

    @property
    def bands(self):
        return tuple(self.layers)

    @property
    def grid(self):
        return make_grid(*np.shape(self.layers[self.bands[0]]), self.pixel)

    def read(self, window, bands, date=None):
        self.reads.append((window, tuple(bands), date))
        rows = window.first_row + np.arange(window.rows)
        columns = window.first_column + np.arange(window.columns)
        index = np.ix_(rows.clip(0, self.grid.rows - 1), columns.clip(0, self.grid.columns - 1))
        values = np.array([np.asarray(self.layers[band])[index] for band in bands], np.float32)
        values[:, (index[0] != rows[:, None]) | (index[1] != columns)] = np.nan
        return values + date.timetuple().tm_yday if self.varies_in_time else values


def optical(shape=(40, 50), seed=0, name="s2", roles=S2_ROLES):
    random = np.random.default_rng(seed)
    layers = {band: random.uniform(0.02, 0.4, shape) for band in roles.values()}
    return MemorySource(name, layers, "optical", dict(roles))


def radar(shape=(40, 50), seed=1):
    random = np.random.default_rng(seed)
    layers = {"HH": random.gamma(4, 0.04, shape), "HV": random.gamma(4, 0.015, shape)}
    return MemorySource("sar", layers, "radar", {"CO": "HH", "CROSS": "HV"})


def plan(*sources, footprint=None, demands=None, **settings):
    by_name = {source.name: source for source in sources}
    return FeatureStack.plan(
        by_name, sources[0].grid, FeatureSettings(**settings), footprint=footprint, demands=demands
    )


def computed(stack):
    values, _ = stack.compute(stack.grid)
    return dict(zip(names(stack), values, strict=True))


def names(stack):
    return [feature.name for feature in stack.features]


def plots_at(grid, rows, columns, radius=0, square=False):
    """Plots centred on pixels, which may be fractional."""
    points = shapely.points(*grid.centres(np.array(rows), np.array(columns)))
    style = "square" if square else "round"
    shapes = shapely.buffer(points, radius, cap_style=style) if np.any(radius) else points
    return GeoSeries(shapes, crs=grid.crs)
