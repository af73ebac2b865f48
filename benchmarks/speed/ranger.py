"""Runs R's ranger on one thread, timing the forests alone."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.speed.timing import PeerMissing

_SCRIPT = """
table <- as.matrix(read.csv("table.csv", header = FALSE))
for (line in readLines("forests.txt")) {
  columns <- as.integer(strsplit(line, " ")[[1]])
  x <- table[, columns + 2, drop = FALSE]
  seconds <- system.time(forest <- ranger::ranger(
    x = x, y = table[, 1], num.trees = 500, mtry = max(1, ncol(x) %%/%% 3), min.node.size = 5,
    importance = "%s", write.forest = FALSE, num.threads = 1, seed = 1, verbose = FALSE
  ), gcFirst = FALSE)[["elapsed"]]
  cat(seconds, forest$prediction.error, forest$variable.importance, "\\n")
}
"""


def run_ranger(X, y, column_sets, importance="none"):
    """Grow 500 trees on each set of columns. Return seconds, out-of-bag MSE and importances."""
    probe = ["Rscript", "-e", "library(ranger)"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        raise PeerMissing("put an Rscript with the ranger package (conda-forge: r-ranger) on PATH")
    with TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "table.csv"), np.column_stack([y, X]), delimiter=",")
        lines = (" ".join(map(str, columns)) + "\n" for columns in column_sets)
        Path(folder, "forests.txt").write_text("".join(lines))
        Path(folder, "run.R").write_text(_SCRIPT % importance)
        output = subprocess.check_output(["Rscript", "run.R"], cwd=folder, text=True)
    return [np.array(line.split(), float) for line in output.splitlines()]
