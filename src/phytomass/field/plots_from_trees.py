"""Read plots from the tree list itself, where each plot's details are repeated on its trees."""

import geopandas as gpd
import numpy as np
import pandas as pd
from pyproj import Geod

from phytomass.core import journal
from phytomass.field.positions import centres
from phytomass.field.quadrats import merged_shapes
from phytomass.field.settings import PlotSettings, TreeSettings
from phytomass.field.tree_columns import named_columns
from phytomass.geo.projection import LONLAT
from phytomass.io.input_table import InputTable
from phytomass.io.settings import FileSettings

MAX_SPREAD = 150  # metres from a plot's centre to one of its trees
_POSITION_KEYS = ("x", "y", "crs", "utm_zone", "ignore_columns")


def plots_of(trees: TreeSettings) -> PlotSettings:
    """Return the settings that read the plots' positions from the tree rows."""
    keys = {key: getattr(trees, key) for key in (*FileSettings.model_fields, *_POSITION_KEYS)}
    return PlotSettings(id=trees.plot, visit=trees.visit, **keys)


def same_file(plots: PlotSettings, trees: TreeSettings) -> bool:
    """Tell whether [plots] and [trees] name the same file, sheet and layer."""
    if isinstance(plots.path, pd.DataFrame) or isinstance(trees.path, pd.DataFrame):
        return plots.path is trees.path
    first, second = ((each.path.resolve(), each.sheet, each.layer) for each in (plots, trees))
    return first == second


def holds_trees(table: InputTable, trees: TreeSettings | None) -> bool:
    """Tell whether a table has the columns of the tree list. One database can hold both tables."""
    return trees is not None and all(map(table.has, named_columns(trees)))


def one_row_per_plot(
    rows: pd.DataFrame, predictors: pd.DataFrame, table: InputTable
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Merge the rows of each plot or visit. They must agree, apart from blanks."""
    plot = rows.groupby(list(rows.filter(["id", "visit"])), sort=False).ngroup()
    shared = rows.drop(columns=["row", "shape", "area"], errors="ignore")
    for name, values in [*shared.items(), ("area", rows["area"].round(3)), *predictors.items()]:
        table.refuse(
            (values.groupby(plot).transform("nunique") > 1).to_numpy(),
            f"the trees of one plot differ in '{name}', which describes the whole plot. Correct "
            "it, or tell the plots apart with more columns in id and plot, or with the key visit.",
        )
    plots = rows.drop(columns="shape", errors="ignore").groupby(plot).first()
    if "shape" in rows:
        shapes = gpd.GeoSeries(rows["shape"])
        plots["shape"] = merged_shapes(shapes, plot)
        _check_spread(shapes, gpd.GeoSeries(plots["shape"]), plot, table)
    return plots, predictors.groupby(plot).first() if predictors.size else plots[[]]


def _check_spread(
    shapes: gpd.GeoSeries, merged: gpd.GeoSeries, plot: pd.Series, table: InputTable
) -> None:
    x, y = centres(merged.to_crs(LONLAT))
    metres = np.asarray(
        Geod(ellps="WGS84").inv(*centres(shapes.to_crs(LONLAT)), x[plot], y[plot])[2]
    )
    table.refuse(
        metres > MAX_SPREAD,
        f"the position is over {MAX_SPREAD} m from the mean position of its plot's trees. Correct "
        'it or, if plot names repeat between sites, give both columns: plot = ["site", "plot"]. '
        "For larger plots, give the positions in a table of plots.",
    )
    if (metres > 0.5).any():
        journal.decide(f"Each plot in {table.name} was placed at the mean position of its rows.")
