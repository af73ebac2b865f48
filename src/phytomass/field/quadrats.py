"""Average quadrats to their plot."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from phytomass.core import journal
from phytomass.core.errors import InputError, listing
from phytomass.core.status import USED
from phytomass.field.positions import centres


def average_quadrats(
    rows: pd.DataFrame, predictors: pd.DataFrame, name: str
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return the plots, their predictors, and a table with the status of each quadrat."""
    keys = list(rows.filter(["id", "visit" if "visit" in rows else "date"]))
    plot = rows.groupby(keys, sort=False, dropna=False).ngroup()
    report = rows.assign(status=rows["status"].mask(_lacks_target(rows), "no target"))
    for label in {"group", "stratum", "fold"} & set(rows):
        if (mixed := rows[label].groupby(plot).transform("nunique") > 1).any():
            raise InputError(
                f"{name}, row {listing(rows['row'][mixed])}: quadrats of one plot differ in "
                f"their {label}. Give them the same one."
            )
    # A plot with no usable quadrat keeps them all, so that it still has a row and a reason.
    used = report["status"] == USED
    kept = used | ~used.groupby(plot).transform("any")
    plots = report[kept].groupby(plot[kept]).first()
    plots["target"] = rows["target"][kept].groupby(plot[kept]).mean()
    if "shape" in rows:
        plots["shape"] = merged_shapes(gpd.GeoSeries(rows["shape"][kept]), plot[kept])
    means = {
        column: _mean_or_mode(values[kept], plot[kept]) for column, values in predictors.items()
    }
    journal.decide(f"{used.sum()} quadrats in {name} were averaged to {len(plots)} plots.")
    report = report[["row", *keys, "target", "status"]]
    return plots, pd.DataFrame(means, index=plots.index), report


def _lacks_target(rows: pd.DataFrame) -> pd.Series:
    return (rows["status"] == USED) & rows["target"].isna() & rows["target"].notna().any()


def merged_shapes(shapes: gpd.GeoSeries, plot: pd.Series) -> gpd.GeoSeries:
    """Merge each plot's points to their mean position, or its polygons to their union."""
    if (shapes.geom_type.dropna() != "Point").any():
        return gpd.GeoDataFrame(geometry=shapes).dissolve(plot.to_numpy()).geometry
    mean = pd.DataFrame(np.column_stack(centres(shapes)), index=plot).groupby(level=0).mean()
    points = np.where(mean[0].isna(), None, shapely.points(mean.to_numpy()))
    return gpd.GeoSeries(points, index=mean.index, crs=shapes.crs)


def _mean_or_mode(values: pd.Series, plot: pd.Series) -> pd.Series:
    if values.dtype != "category":
        return values.groupby(plot).mean()
    commonest = values.groupby(plot).agg(lambda classes: next(iter(classes.mode()), np.nan))
    return commonest.astype(values.dtype)
