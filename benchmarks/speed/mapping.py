"""`phytomass predict`, as a whole command, against a threaded rasterio loop over scikit-learn."""

import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import rasterio
from sklearn.ensemble import RandomForestRegressor

import phytomass
from benchmarks.scene import study_of, write_scene
from benchmarks.speed.timing import Timing, best_of

SIDE, BANDS, PLOTS, WORKERS = 3163, 18, 1812, 2
PEER = "rasterio and scikit-learn, one band"


def rasterio_loop(forest, image, path):
    lock = threading.Lock()
    with rasterio.open(image) as source:
        profile = source.profile | {"count": 1, "dtype": "float32", "nodata": None}
        with rasterio.open(path, "w", **profile) as out, ThreadPoolExecutor(WORKERS) as pool:

            def predict(window):
                with lock:
                    bands = source.read(window=window, out_dtype="float32")
                estimate = forest.predict(bands.reshape(len(bands), -1).T).reshape(bands.shape[1:])
                with lock:
                    out.write(estimate, 1, window=window)

            list(pool.map(predict, [window for _, window in source.block_windows(1)]))


def command(folder, recipe, workers):
    arguments = [folder / recipe / "model", folder / "study.toml", "--workers", str(workers)]
    run = [sys.executable, "-m", "phytomass", "predict", *arguments]
    seconds, _ = best_of(lambda: subprocess.run(run, check=True, capture_output=True), 2)
    with (
        rasterio.open(folder / "results/map.tif") as own,
        rasterio.open(folder / "peer.tif") as peer,
    ):
        if np.corrcoef(own.read(1).ravel(), peer.read(1).ravel())[0, 1] < 0.9:
            raise RuntimeError(f"The map of {recipe} disagrees with the peer's.")
    return seconds


def predict_command():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        image = folder / "image.tif"
        plots = write_scene(image, SIDE, [f"band{number}" for number in range(BANDS)], PLOTS)
        (folder / "study.toml").write_text('[sources.image]\npath = "image.tif"\n')
        for recipe in ("auto", "rf"):
            study = study_of(image, plots, recipe) | {"report": False, "validation": {"folds": 2}}
            features = phytomass.fit(study, folder / recipe).features
        forest = RandomForestRegressor(500, max_features=1 / 3, min_samples_split=6, random_state=0)
        forest.fit(features.drop(columns="id").to_numpy(), plots["agb"])
        peer, _ = best_of(lambda: rasterio_loop(forest, image, folder / "peer.tif"), 1)
        forest_seconds, auto = (command(folder, recipe, WORKERS) for recipe in ("rf", "auto"))
        yield Timing(
            "predict, a forest, 18 bands, 10 Mpx, four bands out", PEER, peer, forest_seconds, 3
        )
        yield Timing("The same with auto, features included", PEER, peer, auto, 1)
        yield Timing("The same on two workers", "one worker", command(folder, "auto", 1), auto, 1.7)


STEPS = [predict_command]
