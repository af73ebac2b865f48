"""Texture against GRASS r.texture, which is timed inside its session, without import or export."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio
from scipy.ndimage import gaussian_filter

from benchmarks.speed.timing import PeerMissing, Timing, best_of
from phytomass.features.settings import MEASURES
from phytomass.features.texture import texture

LEVELS = 32
# The measures that GRASS defines as we do: its name, and the factor from its unit to ours.
SHARED = {
    "contrast": ("Contr", 1),
    "homogeneity": ("IDM", 1),
    "ASM": ("ASM", 1),
    "entropy": ("Entr", np.log(2)),
}
SCRIPT = """set -e
r.in.gdal -o input=grey.tif output=grey
g.region raster=grey
TIMEFORMAT=%R
{{ time r.texture input=grey output=t size={window} \
    method=sa,var,idm,contrast,entr,asm,corr 2>/dev/null; }} 2>seconds
for name in {names}; do r.out.bin -f input=t_$name output=$name.bin bytes=4; done
"""


def grey_image(side: int) -> np.ndarray:
    random = np.random.default_rng(0)
    field = gaussian_filter(random.standard_normal((side, side)), 3)
    noisy = field / field.std() + random.normal(0, 0.4, field.shape)
    return np.clip(16 + 6 * noisy, 0, LEVELS - 1).astype(np.uint8)


def grass_texture(grey: np.ndarray, window: int) -> tuple[float, dict[str, np.ndarray]]:
    if not shutil.which("grass"):
        raise PeerMissing("apt-get install grass-core")
    with tempfile.TemporaryDirectory() as name:
        folder, (rows, columns) = Path(name), grey.shape
        place = rasterio.Affine(10, 0, 0, 0, -10, 10 * rows)
        with rasterio.open(
            folder / "grey.tif", "w", "GTiff", columns, rows, 1, dtype="uint8", transform=place
        ) as file:
            file.write(grey, 1)
        names = " ".join(theirs for theirs, _ in SHARED.values())
        (folder / "run.sh").write_text(SCRIPT.format(window=window, names=names))
        command = ["grass", "-c", "XY", str(folder / "location"), "--exec", "bash", "run.sh"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return float((folder / "seconds").read_text()), {
            ours: np.fromfile(folder / f"{theirs}.bin", np.float32).reshape(grey.shape) * factor
            for ours, (theirs, factor) in SHARED.items()
        }


def against_grass(window: int, side: int, goal: float) -> Timing:
    grey = grey_image(side)
    peer_seconds, expected = grass_texture(grey, window)
    own_seconds, measures = best_of(lambda: texture(grey, window, LEVELS), repeats=7)
    inner = np.s_[window:-window, window:-window]
    for name, values in expected.items():
        found = measures[MEASURES.index(name)]
        np.testing.assert_allclose(found[inner], values[inner], 1e-4, 1e-4, err_msg=name)
    step = f"Texture, {window}x{window}, 8 measures, {side} x {side} pixels"
    return Timing(step, "GRASS r.texture (7 measures)", peer_seconds, own_seconds, goal)


def textures() -> Iterator[Timing]:
    yield against_grass(window=5, side=1000, goal=60)
    yield against_grass(window=3, side=700, goal=2)
    yield against_grass(window=15, side=400, goal=2)


STEPS = [textures]
