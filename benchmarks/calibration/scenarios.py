"""Sampling designs as inventories really use them. Each makes one draw from a landscape."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.ndimage import uniform_filter

from benchmarks.calibration.landscape import COLUMNS, CRS, ROWS, SIDE, TRANSFORM, Draw, blocks

PLOTS = 100
EAST = COLUMNS >= SIDE // 2
SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__.replace("_", "-")] = function
    return function


@scenario
def simple_random(land):
    """A simple random sample of 100 plots."""
    return Draw(land.study(land.plots(land.sample(PLOTS)), design="random"), land.truth)


@scenario
def twenty_plots(land):
    """A simple random sample of 20 plots."""
    return Draw(land.study(land.plots(land.sample(20)), design="random"), land.truth)


@scenario
def systematic(land):
    """A square grid of 64 plots with a random start."""
    row, column = land.random.integers(12, size=2)
    cells = np.flatnonzero((row == ROWS % 12) & (column == COLUMNS % 12))
    return Draw(land.study(land.plots(cells), design="systematic"), land.truth)


@scenario
def unequal_clusters(land):
    """25 random clusters of 1 to 15 plots, in which large clusters have more biomass."""
    first = blocks(land.random.choice([1, 2, 4, 8], (SIDE // 4, SIDE // 4)))
    large = first <= ROWS % 4 * 4 + COLUMNS % 4
    cluster = 2 * (ROWS // 4 * SIDE + COLUMNS // 4) + large
    truth = land.truth + 20 * large
    cells = np.flatnonzero(np.isin(cluster, land.random.choice(np.unique(cluster), 25, False)))
    plots = land.plots(cells, truth, cluster=cluster.ravel()[cells])
    return Draw(land.study(plots, design="random", group="cluster"), truth)


@scenario
def many_zeros(land):
    """Six plots in ten are bare."""
    truth = land.truth * (land.canopy + land.noise(0.5) > 0.3)
    return Draw(land.study(land.plots(land.sample(PLOTS), truth), design="random"), truth)


def skewed(land, deviation):
    return land.expected.clip(10) * np.exp(land.noise(deviation) - deviation**2 / 2)


@scenario
def heavy_skew(land):
    """Lognormal biomass, with a few plots at five times the mean."""
    truth = skewed(land, 0.8)
    return Draw(land.study(land.plots(land.sample(PLOTS), truth), design="random"), truth)


@scenario
def roadside(land):
    """All plots are within 60 m of three roads, and no design is declared."""
    row, other, column = land.random.integers(5, SIDE - 5, size=3)
    near = (abs(ROWS - row) <= 2) | (abs(ROWS - other) <= 2) | (abs(COLUMNS - column) <= 2)
    return Draw(land.study(land.plots(land.sample(PLOTS, near))), land.truth)


@scenario
def unsampled_ground(land):
    """A lake covers 30% of the image, and has no plots."""
    lake, image = 0.7 * SIDE <= COLUMNS, land.image()
    image[:, lake] = np.outer([0.02, 0.01], 1 + land.noise(0.1)[lake])
    study = land.study(land.plots(land.sample(PLOTS, ~lake)), image)
    return Draw(study, np.where(lake, np.nan, land.truth))


def stratified_study(land, strata, truth, sizes, **totals):
    cells = np.concatenate([land.sample(n, strata == code) for code, n in enumerate(sizes, 1)])
    plots = land.plots(cells, truth, stratum=strata.ravel()[cells])
    tables = {"totals": {"strata": land.write("strata", strata), **totals}}
    return land.study(plots, tables=tables, design="stratified", stratum="stratum")


@scenario
def unequal_rates(land):
    """Even plantations cover a fifth of the ground, and have two thirds of the plots."""
    strata = 1 + (blocks(land.random.permutation(256).reshape(16, 16)) >= 51)
    truth = (land.expected + land.noise(1) * np.where(strata == 1, 8, 45)).clip(0)
    return Draw(stratified_study(land, strata, truth, (100, 50)), truth)


@scenario
def small_stratum(land):
    """Strata of 70, 25 and 8 plots, which differ unseen by the image, are also the zones."""
    strata = 1 + np.digitize(blocks(land.random.permutation(144).reshape(12, 12)), [43, 86])
    truth = land.truth + np.choose(strata - 1, [0, 20, 70])
    study = stratified_study(land, strata, truth, (70, 25, 8), zones=land.write("zones", strata))
    return Draw(study, truth, zones={str(code): strata == code for code in (1, 2, 3)})


@scenario
def dropped_source(land):
    """A source that the model does not use is cloudy in the richer half of the area."""
    truth = land.truth + 50 * EAST
    sources = {
        "image": {"path": land.write("image", land.image())},
        "other": {"path": land.write("other", np.where(EAST, np.nan, land.smooth(2)))},
    }
    tables = {"sources": sources, "model": {"feature_sets": {"image": ["image_*"]}}}
    plots = land.plots(land.sample(PLOTS), truth)
    return Draw(land.study(plots, tables=tables, design="random"), truth)


@scenario
def plots_under_cloud(land):
    """Cloud hides the richest fifth of the area, with its plots."""
    hill = 0.8 * SIDE <= COLUMNS
    truth = land.truth + 90 * hill
    image = np.where(hill, np.nan, land.image())
    return Draw(land.study(land.plots(land.sample(PLOTS), truth), image, design="random"), truth)


@scenario
def unequal_visits(land):
    """The plots of the richest quarter are visited four times, and the others once."""
    west = COLUMNS < SIDE // 4
    truth, cells = land.truth + 80 * west, land.sample(PLOTS)
    visits = [land.plots(cells, truth, day="2023-07-01")]
    visits += [land.plots(cells[west.ravel()[cells]], truth, day=f"2023-07-{n}0") for n in "123"]
    plots, tables = pd.concat(visits, ignore_index=True), {"map": {"date": "2023-07-15"}}
    return Draw(land.study(plots, tables=tables, design="random", date="day"), truth)


@scenario
def season_subset(land):
    """The west was surveyed two years before the richer east, and the map is of the later year."""
    truth, cells = land.truth + 50 * EAST, land.sample(PLOTS)
    plots = land.plots(cells, truth, day=np.where(EAST.ravel()[cells], "2023-07-01", "2021-07-01"))
    tables = {"map": {"date": "2023-07-15"}}
    return Draw(land.study(plots, tables=tables, design="random", date="day"), truth)


@scenario
def monthly_pasture(land):
    """Five monthly scenes and surveys of 30 plots. The map is of July, the peak."""
    rounds, truths = [], {}
    for month, growth in enumerate([0.3, 0.6, 1.0, 0.7, 0.4], 5):
        day = f"2023-0{month}-10"
        truths[month] = growth * (land.expected + land.noise(22)).clip(0)
        land.write(f"ndvi_{day}", growth * (0.6 + 0.1 * land.canopy) + land.noise(0.02))
        rounds.append(land.plots(land.sample(30), truths[month], day=day))
    tables = {"sources": {"ndvi": {"path": land.folder / "ndvi_*.tif"}}}
    tables["map"] = {"date": "2023-07-10"}
    plots = pd.concat(rounds, ignore_index=True)
    return Draw(land.study(plots, tables=tables, design="random", date="day"), truths[7])


@scenario
def unequal_stands(land):
    """100 stands are drawn from a register. The large ones are richer, and weigh by their area."""
    is_large = blocks(land.random.random((SIDE // 4, SIDE // 4)) < 0.6)
    size = np.where(is_large, 4, 2)
    stand = ROWS // size * size * SIDE + COLUMNS // size * size  # the index of its first pixel
    canopy = land.canopy.ravel()[stand]
    truth = (150 + 40 * canopy + 40 * is_large + land.noise(15).ravel()[stand]).clip(0)
    cells = land.random.choice(np.unique(stand), PLOTS, replace=False)
    row, column, side = (values.ravel()[cells] for values in (ROWS, COLUMNS, size))
    outlines = shapely.box(*TRANSFORM @ (column, row + side), *TRANSFORM @ (column + side, row))
    stands = gpd.GeoDataFrame({"agb": truth.ravel()[cells]}, geometry=outlines, crs=CRS)
    return Draw(land.study(stands, 0.3 + 0.035 * canopy, design="random", weight="area"), truth)


@scenario
def known_bias(land):
    """Outliers are screened from skewed plots with no design, so the map is too low."""
    truth = skewed(land, 0.6)
    return Draw(land.study(land.plots(land.sample(150), truth), outliers=2), truth)


@scenario
def small_zones(land):
    """The same biased map from a random sample, with 36 zones of about 4 plots."""
    truth, zones = skewed(land, 0.6), 1 + blocks(np.arange(36).reshape(6, 6))
    tables = {"totals": {"zones": land.write("zones", zones)}}
    plots = land.plots(land.sample(150), truth)
    study = land.study(plots, tables=tables, design="random", outliers=2)
    return Draw(study, truth, zones={str(code): zones == code for code in range(1, 37)})


@scenario
def screened_outliers(land):
    """A random sample of skewed plots, screened at 3 standard deviations."""
    truth = skewed(land, 0.6)
    plots = land.plots(land.sample(PLOTS), truth)
    return Draw(land.study(plots, design="random", outliers=3), truth)


@scenario
def unmeasured_join(land):
    """50 field plots are joined with 200 lidar estimates that read 25% low."""
    cells = land.sample(250)
    lidar = land.study(land.plots(cells[50:], 0.75 * land.truth), measured=False)["plots"]
    return Draw(land.study(land.plots(cells[:50]), design="random", join=[lidar]), land.truth)


@scenario
def large_plots(land):
    """Each plot covers 3 by 3 pixels, so its error is that of such an area."""
    plot_truth = uniform_filter(land.truth, 3)
    inner = (np.minimum(ROWS, COLUMNS) >= 1) & (np.maximum(ROWS, COLUMNS) < SIDE - 1)
    plots = land.plots(land.sample(PLOTS, inner), plot_truth)
    return Draw(land.study(plots, design="random", size=[90, 90]), land.truth, plot_truth)


@scenario
def old_plots(land):
    """The plots were surveyed 15 years before the image, and the forest has grown by two thirds."""
    plots = land.plots(land.sample(PLOTS), 0.6 * land.truth, day="2008-07-01")
    tables = {"sources": {"image": {"path": land.write("image_2023-07-01", land.image())}}}
    return Draw(land.study(plots, tables=tables, design="random", date="day"), land.truth)


@scenario
def wrong_equation(land):
    """Plots come from trees. The equation and each species' density are wrong in every draw."""
    cells, random, count = land.sample(PLOTS), land.random, 15 * PLOTS
    plot, species = np.arange(count) % PLOTS, random.integers(3, size=count)
    diameter = random.uniform(10, 45, count)
    density = random.normal([0.45, 0.55, 0.7], 0.07)[species]
    scatter = np.exp(random.normal(0, 0.1) + random.normal(-(0.3**2) / 2, 0.3, count))
    true_tonnes = 0.3 * density * diameter ** (7 / 3) * scatter / 1000
    factor = land.truth.ravel()[cells].clip(1) / np.bincount(plot, true_tonnes)
    measured = diameter + random.normal(0, 0.0062 * diameter + 0.09)
    trees = {"plot": cells[plot], "name": species, "D": measured, "factor": factor[plot]}
    keys = {"plot": "plot", "species": "name", "per_hectare": "factor", "equation": "zeng"}
    keys |= {
        "diameter": "D",
        "diameter_unit": "cm",
        "wood_density": {"0": 0.45, "1": 0.55, "2": 0.7},
    }
    tables = {"trees": {"path": pd.DataFrame(trees), **keys}}
    return Draw(
        land.study(land.plots(cells), tables=tables, design="random", target=None), land.truth
    )
