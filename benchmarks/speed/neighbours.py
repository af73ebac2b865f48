"""Compare our two nearest-neighbour kernels with scikit-learn, on the pixels of a real map.

The map is the whole image of studies/germany.toml, beside the folder PHYTOMASS_TEST_DATA. Times are
CPU-seconds on one thread. scikit-learn is timed with each algorithm, and its fastest is reported.
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors

import phytomass
from benchmarks.speed.timing import PeerMissing, Timing, best_of
from phytomass.models.learners.neighbours import Neighbours
from phytomass.validation.applicability import Applicability

ALGORITHMS = ["brute", "kd_tree", "ball_tree"]
TRIAL_PIXELS = 4096  # on which the fastest algorithm is chosen
GOAL = 3

cpu_time = partial(best_of, clock=time.process_time)


def map_germany(recipe, model, cls, method):
    """Return the CPU-seconds of a map, and the object and the pixels that `method` was given."""
    if "PHYTOMASS_TEST_DATA" not in os.environ:
        raise PeerMissing("set PHYTOMASS_TEST_DATA")
    studies = Path(os.environ["PHYTOMASS_TEST_DATA"]).resolve().parent / "studies"
    text = (studies / "germany.toml").read_text(encoding="utf-8").partition("[map]")[0]
    text = text.replace('"../', f'"{studies.parent.as_posix()}/')
    with tempfile.TemporaryDirectory() as name:
        study, out = Path(name, "study.toml"), Path(name, "results")
        settings = f'recipe = "{recipe}"\nreport = false\n{text}[model]\ncompare = []\n{model}'
        study.write_text(settings, encoding="utf-8")
        phytomass.fit(study, out, workers=1)
        make_map = partial(phytomass.predict, out / "model", study, Path(name, "map"), workers=1)
        with mock.patch.object(cls, method, autospec=True, side_effect=getattr(cls, method)) as spy:
            make_map()
        seconds, _ = cpu_time(make_map, 2)
    calls = [call.args for call in spy.call_args_list]
    return seconds, calls[0][0], np.vstack([pixels for _, pixels in calls])


def compare(step, map_seconds, own, peer, pixels):
    trial = pixels[:: max(len(pixels) // TRIAL_PIXELS, 1)]
    trials = {name: cpu_time(partial(peer, name, trial), 2)[0] for name in ALGORITHMS}
    fastest = min(trials, key=trials.get)
    peer_seconds, expected = cpu_time(partial(peer, fastest, pixels))
    own_seconds, found = cpu_time(partial(own, pixels))
    # Single precision can swap two neighbours that are almost equally near.
    if np.mean(np.isclose(found, expected, rtol=1e-3, atol=1e-3)) < 0.999:
        raise RuntimeError(f"{step}: the results disagree.")
    size = f"{len(pixels):,} pixels x {pixels.shape[1]} features"
    step = f"{step}, {size}, in a map of {map_seconds:.2f} s"
    return Timing(step, f"scikit-learn, {fastest}", peer_seconds, own_seconds, GOAL)


def nearest_plot():
    def peer(area, algorithm, pixels):
        search = NearestNeighbors(n_neighbors=1, algorithm=algorithm).fit(area.plots)
        return search.kneighbors((pixels - area.centre) * area.weights)[0].ravel()

    for recipe in ("auto", "rf"):
        seconds, area, pixels = map_germany(recipe, "", Applicability, "dissimilarity_index")
        step = f"Nearest plot, `{recipe}`"
        yield compare(step, seconds, area.dissimilarity_index, partial(peer, area), pixels)


def k_nearest_neighbours():
    def peer(model, algorithm, pixels):
        spread = model.spread.astype(np.float32)
        options = {"weights": "distance", "algorithm": algorithm, "p": 1 if model.manhattan else 2}
        regressor = KNeighborsRegressor(model.count, **options)
        return regressor.fit(model.points.T / spread, model.targets).predict(pixels / spread)

    for recipe, metric, p in (
        ("auto", "Euclidean", 2),
        ("rf", "Euclidean", 2),
        ("rf", "Manhattan", 1),
    ):
        learner = f'learner = "knn"\nparameters.knn.p = {p}'
        seconds, model, pixels = map_germany(recipe, learner, Neighbours, "predict")
        step = f"kNN, {metric}, features of `{recipe}`"
        yield compare(step, seconds, model.predict, partial(peer, model), pixels)


STEPS = [nearest_plot, k_nearest_neighbours]
