"""Time and peak memory of `phytomass run` with the default recipe on simulated scenes.

    python -m benchmarks.scale SIDE [SIDE...] [--plots N] [--striped]

A Sentinel-2 tile has a side of 10980 pixels. This needs Linux, for its measure of memory.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.scene import CRS, SENTINEL_2, write_scene

STUDY = f"""simulated = true
plots = {{ path = "field.csv", x = "x", y = "y", crs = "{CRS}", target = "agb", unit = "Mg/ha" }}
sources.s2 = {{ sensor = "sentinel-2", path = "image.tif", scale = 0.0001, offset = 0 }}
"""


def measure(folder, side, plots, tiled):
    with ProcessPoolExecutor(1) as apart:  # a child inherits its parent's peak memory
        table = apart.submit(write_scene, folder / "image.tif", side, SENTINEL_2, plots, tiled)
        table.result().to_csv(folder / "field.csv", index=False)
    (folder / "study.toml").write_text(STUDY)
    start = time.perf_counter()
    arguments = [sys.executable, "-m", "phytomass", "run", folder / "study.toml"]
    _, status, usage = os.wait4(subprocess.Popen(arguments, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise RuntimeError("The run failed.")
    stages = json.loads((folder / "results/run.json").read_text())["seconds"]
    seconds, gigabytes = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9
    print(f"{side**2 / 1e6:.1f} Mpx, {plots} plots: {seconds:.0f} s, {gigabytes:.2f} GB, {stages}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sides", type=int, nargs="+")
    parser.add_argument("--plots", type=int, default=500)
    parser.add_argument("--striped", action="store_true")
    options = parser.parse_args()
    for side in options.sides:
        with tempfile.TemporaryDirectory() as name:
            measure(Path(name), side, options.plots, not options.striped)
