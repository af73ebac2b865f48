"""Measure the error of small zones' means, against their plots alone and the map alone.

    python benchmarks/small_areas.py DATA_FOLDER [--draws 10] [--seed 0]

Each draw takes a random sample, fits a random forest, and estimates the zones of several sizes.
Only the zones that get the EBLUP are scored. The RMSE is of those that have plots.

- Amazon: the truth is known in every cell.
- Bartlett: 150 of the 437 plots are the sample. The truth is the mean of a zone's other plots, and
  the sampling variance of that mean is subtracted from every squared error.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rioxarray
import shapely
from scipy import stats
from sklearn.model_selection import KFold, cross_val_predict

import phytomass


def read(path):
    with rioxarray.open_rasterio(path, masked=True) as file:
        return file.load()


def squares(raster, side, rng):
    """Cover a raster with squares of `side` pixels, from a random origin."""
    (west, south, east, north), step = raster.rio.bounds(), side * raster.rio.resolution()[0]
    x, y = np.meshgrid(
        *(np.arange(a - rng.random() * step, b, step) for a, b in ((west, east), (south, north)))
    )
    return gpd.GeoSeries(shapely.box(x, y, x + step, y + step).ravel(), crs=raster.rio.crs)


def mixed(raster, rng):
    """Make large squares, and 200 squares of 3 pixels that overlap them."""
    zones = [squares(raster, 30, rng), squares(raster, 3, rng).sample(200, random_state=rng)]
    return pd.concat(zones, ignore_index=True)


def fit_map(features, plots):
    """Return the map of a random forest, and its held-out predictions at the plots."""
    x, y = (plots.geometry.x.to_xarray(), plots.geometry.y.to_xarray())
    at_plots = features.sel(x=x, y=y, method="nearest").to_numpy().T
    forest, folds = phytomass.RandomForest(), KFold(10, shuffle=True, random_state=0)
    held_out = cross_val_predict(forest, at_plots, plots["agb"], cv=folds)
    known = features.notnull().all("band").to_numpy()
    values = np.full(known.shape, np.nan)
    values[known] = forest.fit(at_plots, plots["agb"]).predict(features.to_numpy()[:, known].T)
    return features[0].copy(data=values).drop_attrs(deep=False), pd.Series(held_out, plots.index)


def estimates(fitted, plots, zones, area=None):
    keys = {"target": "agb", "unit": "Mg/ha", "design": "random", "area": area}
    table = phytomass.estimate_totals(fitted[0], plots, predictions=fitted[1], zones=zones, **keys)
    return table[1:].reset_index(drop=True)


def amazon(folder, rng) -> Iterator[pd.DataFrame]:
    truth = read(folder / "amazon-agb-grid/agb.tif")[0].drop_attrs(deep=False)
    features = read(folder / "amazon-agb-grid/covariates.tif").where(truth.notnull())
    truth = truth.where(features.notnull().all("band"))
    cells = truth.to_series().dropna().sample(600, random_state=rng).reset_index(name="agb")
    points = gpd.points_from_xy(cells["x"], cells["y"], crs=truth.rio.crs)
    plots = gpd.GeoDataFrame(cells[["agb"]], geometry=points)
    fitted = fit_map(features, plots)
    zonings = {f"{3 * side} km": squares(truth, side, rng) for side in (40, 20)}
    for name, zones in (zonings | {"9 km, among 90 km": mixed(truth, rng)}).items():
        table = estimates(fitted, plots, zones)
        true = estimates((truth, plots["agb"]), plots, zones)["map_mean"]
        table = table.assign(case=f"Amazon, {name}", truth=true, noise=0.0)
        yield table.tail(200) if "among" in name else table


def bartlett(folder, rng) -> Iterator[pd.DataFrame]:
    features = read(folder / "bartlett/predictors_30m.tif")
    rows = pd.read_csv(folder / "bartlett/plots.csv").sample(frac=1, random_state=rng)
    points = gpd.points_from_xy(rows["XUTM"], rows["YUTM"], crs="EPSG:5070")
    plots = gpd.GeoDataFrame({"agb": rows["ALLBIO02_KGH"].to_numpy() / 1000}, geometry=points)
    sample, others = plots[:150], plots[150:].to_crs(features.rio.crs)
    fitted = fit_map(features, sample)
    for side in (25, 15):
        zones = squares(features, side, rng)
        table = estimates(fitted, sample, zones, folder / "bartlett/boundary.gpkg")
        inside = others.sjoin(zones.to_frame("geometry")).groupby("index_right")["agb"]
        case = f"Bartlett, {30 * side} m"
        yield table.assign(case=case, truth=inside.mean(), noise=inside.sem() ** 2)


def scores(zones):
    with_plots = zones[zones["n_plots"] > 0]
    row = {"zones": len(zones), "plots": zones["n_plots"].mean()}
    for name, column in {"eblup": "mean", "plots alone": "plots_mean", "map": "map_mean"}.items():
        squared = (with_plots[column] - with_plots["truth"]) ** 2 - with_plots["noise"]
        row[name] = squared.mean() ** 0.5
    margin = (zones["mean_upper"] - zones["mean"]) ** 2 + stats.norm.ppf(0.95) ** 2 * zones["noise"]
    row["coverage %"] = 100 * ((zones["mean"] - zones["truth"]) ** 2 <= margin).mean()
    return pd.Series(row)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=10, help="Bartlett has three times as many.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    warnings.simplefilter("ignore")
    table = pd.concat(
        (
            zones
            for site, draws in ((amazon, options.draws), (bartlett, 3 * options.draws))
            for _ in range(draws)
            for zones in site(options.data, rng)
        ),
        ignore_index=True,
    )
    scored = table[table["estimator"] == "eblup"].dropna(subset=["truth", "noise"])
    print(scored.groupby("case").apply(scores).round(1).to_string())


if __name__ == "__main__":
    main()
