"""VSURF with 50, 25 and 25 forests of 500 trees, against ranger on the same sets of columns.

Ranger grows each distinct forest once, and its time is multiplied by the number of repeats.
"""

import numpy as np

from benchmarks.speed.ranger import run_ranger
from benchmarks.speed.simulated_plots import simulated_plots
from benchmarks.speed.timing import Timing, best_of
from phytomass.models.selection.vsurf import VSURF


def _stepwise_sets(steps):
    tried = list(steps.ranking[: steps.n_interpreted]) if steps.mean_jump is not None else []
    for rank, column in enumerate(tried):
        yield [*(earlier for earlier in tried[:rank] if earlier in steps.selected), column]


def selection():
    X, y = simulated_plots(344, 125)
    # At most 256 values a column, so that both grow the same forests. With more, our bins smooth
    # a forest on a single column, and its error is lower than ranger's.
    X = np.round((X - X.min(axis=0)) / np.ptp(X, axis=0) * 255)
    [ranking_run] = run_ranger(X, y, [range(125)], "permutation")
    VSURF(threshold_trees=5, step="threshold").fit(X, y)  # loads the kernels
    forests = {"threshold_forests": 50, "interpretation_forests": 25, "prediction_forests": 25}
    selector = VSURF(interpretation_trees=500, prediction_trees=500, random_state=0, **forests)
    own_seconds, steps = best_of(lambda: selector.fit(X, y).steps_, 1)
    nested = [steps.ranking[: count + 1] for count in range(steps.n_thresholded)]
    seconds, errors = np.transpose(run_ranger(X, y, [*nested, *_stepwise_sets(steps)]))
    np.testing.assert_allclose(steps.interpretation_errors, errors[: len(nested)], rtol=0.06)
    peer_seconds = 50 * ranking_run[0] + 25 * seconds.sum()
    return Timing(
        "VSURF, 344 x 125", "ranger (time of one forest x repeats)", peer_seconds, own_seconds, 5
    )


STEPS = [selection]
