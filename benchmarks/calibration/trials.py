"""Run a scenario many times, and compare what phytomass reports with the truth."""

import tempfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio

import phytomass
from benchmarks.calibration.landscape import PIXEL_HA, Landscape
from benchmarks.calibration.scenarios import SCENARIOS


def trial(name, recipe, seed):
    """Simulate a landscape and a sample, and run their study. A refused study gives no figures."""
    with tempfile.TemporaryDirectory() as folder:
        draw = SCENARIOS[name](Landscape([seed, zlib.crc32(name.encode())], Path(folder)))
        study = {"recipe": recipe, "seed": seed, "report": False, "simulated": True, **draw.study}
        try:
            results = phytomass.run(study, Path(folder, "results"), workers=1)
        except phytomass.InputError as error:
            return {"refusal": str(error)}
        with rasterio.open(results.folder / "map.tif") as raster:
            bands = dict(zip(raster.descriptions, raster.read(), strict=True))
    totals = results.totals.set_index("zone")
    reported = {"reported_mse": results.metrics["rmse"][0] ** 2}
    return reported | score_pixels(bands, draw) | score_totals(totals, draw)


def score_pixels(bands, draw):
    truth = draw.truth if draw.plot_truth is None else draw.plot_truth
    known = np.isfinite(truth + bands["estimate"])
    inside = (bands["lower"] <= truth) & (truth <= bands["upper"])
    errors = (bands["estimate"] - truth)[known]
    return {"true_mse": np.mean(errors**2), "pixels_held": inside[known].mean()}


def score_totals(totals, draw):
    whole, true_total = totals.loc["all"], np.nansum(draw.truth) * PIXEL_HA
    column = "total_with_gaps" if whole["unmapped_ha"] > 1 else "total"
    lower, upper = whole[f"{column}_lower"], whole[f"{column}_upper"]
    scores = {"estimator": whole["estimator"]}
    if np.isfinite(lower):
        scores["total_held"] = float(lower <= true_total <= upper)
        scores["error"] = whole[column] / true_total - 1
        scores["half_width"] = (upper - lower) / 2 / true_total
    if draw.zones:
        true = pd.Series({name: draw.truth[cells].mean() for name, cells in draw.zones.items()})
        zones = totals.loc[true.index]
        scores["zones_held"] = true.between(zones["mean_lower"], zones["mean_upper"]).mean()
    return scores


def summarise(trials):
    """Return the figures of one scenario. Coverage counts only the draws that gave a total."""
    numbers = ["total_held", "half_width", "error", "zones_held", "pixels_held"]
    table = pd.DataFrame(trials).reindex(columns=[*numbers, "reported_mse", "true_mse"])
    means = table.astype(float).mean()
    return {
        "draws": len(table),
        "total given": table["total_held"].notna().mean(),
        "total held": means["total_held"],
        "half-width": means["half_width"],
        "bias": means["error"],
        "zones held": means["zones_held"],
        "pixels held": means["pixels_held"],
        "RMSE ratio": np.sqrt(means["reported_mse"] / means["true_mse"]),
    }
