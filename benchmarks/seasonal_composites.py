"""Compare `auto` with and without its percentile composites, on simulated landscapes.

Each landscape has twelve cloudy Sentinel-2 scenes. Its two forest types differ in biomass and have
the same median reflectance. In the "seasonal" landscape one type varies more through the year; in
the "uniform" one both vary alike. Run: python benchmarks/seasonal_composites.py [SEEDS]
"""

import sys
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
from scipy.ndimage import gaussian_filter

import phytomass

SIDE, PLOTS = 128, 120
# For each band: typical reflectance, and its relative change with biomass and with the season.
BANDS = {
    "B2": (0.025, -0.10, -0.2),
    "B3": (0.045, -0.10, -0.1),
    "B4": (0.030, -0.15, -0.4),
    "B5": (0.080, -0.10, -0.1),
    "B6": (0.200, -0.03, 0.2),
    "B7": (0.240, -0.02, 0.3),
    "B8": (0.270, -0.02, 0.3),
    "B8A": (0.280, -0.02, 0.3),
    "B11": (0.130, -0.12, -0.1),
    "B12": (0.060, -0.15, -0.2),
}
TRANSFORM = rasterio.Affine(20, 0, 500_000, 0, -20, 5_200_000)


def simulate(folder: Path, seed: int, is_seasonal: bool) -> gpd.GeoDataFrame:
    random = np.random.default_rng(seed)

    def field(pixels: float) -> np.ndarray:
        smooth = gaussian_filter(random.normal(size=(SIDE, SIDE)), pixels)
        return smooth / smooth.std()

    structure, is_deciduous = field(3), field(3) > 0
    spread = np.where(is_deciduous, 1.0, 0.3) if is_seasonal else 0.65
    soils = {band: 0.05 * field(2) for band in BANDS}
    for month in range(1, 13):
        season, haze, cloud = -np.cos(np.pi * (month - 0.5) / 6), 0.05 * field(20), field(10) > 0.7
        planes = []
        for band, (level, by_biomass, by_season) in BANDS.items():
            change = by_biomass * structure + by_season * season * spread + soils[band] + haze
            planes.append(np.where(cloud, 0.5, level * np.exp(change + 0.04 * field(0.3))) * 1e4)
        planes.append(np.where(cloud, 9, 4))
        layout = "GTiff", SIDE, SIDE, len(planes), "EPSG:32633", TRANSFORM, "uint16"
        with rasterio.open(folder / f"s2_2023{month:02}15.tif", "w", *layout) as file:
            file.write(np.array(planes, "uint16"))
            file.descriptions = [*BANDS, "SCL"]
    rows, columns = np.unravel_index(random.choice(SIDE**2, PLOTS, replace=False), (SIDE, SIDE))
    biomass = (220 + 45 * structure - 60 * is_deciduous)[rows, columns] + random.normal(
        0, 20, PLOTS
    )
    points = gpd.points_from_xy(*(TRANSFORM * (columns + 0.5, rows + 0.5)), crs=32633)
    return gpd.GeoDataFrame({"agb": biomass.clip(0)}, geometry=points)


def rmse(folder: Path, table: gpd.GeoDataFrame, features: dict[str, str]) -> float:
    plots = phytomass.read_plots(table, target="agb", unit="Mg/ha")
    source = {"sensor": "sentinel-2", "path": folder, "offset": 0}
    values = phytomass.extract_features(plots, {"s2": source}, features=features, workers=1)
    result = phytomass.cross_validate("auto", values, plots, strategy="random", folds=5, workers=1)
    return float(result.metrics["rmse"].iloc[0])


def main(seeds: int) -> None:
    for name in ("seasonal", "uniform"):
        scores = []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as folder:
                table = simulate(Path(folder), seed, name == "seasonal")
                scores.append([rmse(Path(folder), table, f) for f in ({"composite": "median"}, {})])
        median, several = np.mean(scores, axis=0)
        error = np.std(np.diff(scores), ddof=1) / np.sqrt(seeds)
        print(
            f"{name}: RMSE {median:.1f} with the median alone, {several:.1f} with percentiles; "
            f"the standard error of the difference is {error:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 6)
