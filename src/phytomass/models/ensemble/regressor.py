"""The blend as a scikit-learn regressor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.models.blending import least_squares_weights
from phytomass.models.ensemble.networks import fit_networks
from phytomass.models.ensemble.oblique_trees import fit_trees
from phytomass.models.gaussian_process.fitted import ScaledBlend
from phytomass.models.gaussian_process.inputs import Inputs
from phytomass.models.gaussian_process.regressor import GaussianProcess, bounds, fit_process
from phytomass.models.training import TrainingSet

PRIOR_WEIGHTS = {
    "Gaussian process": 0.5,
    "trees": 0.25,
    "neural networks": 0.25,
    "plots' mean": 0.0,
}
_SHRINKAGE = 20.0  # a weight is then uncertain by about 0.2 before the plots are seen
_MIN_WEIGHT = 0.05


@dataclass(eq=False, repr=False)
class Ensemble(GaussianProcess):
    """Three unlike learners, weighted by their errors on inner folds.

    `X` is as for `GaussianProcess`. `splitter` spaces the inner folds; by default they are random
    folds of whole groups. After fitting, `weights_` holds each member's weight by name.
    """

    splitter: Any = None

    def _learn(self, plots: TrainingSet, inputs: Inputs, folds: Sequence[Array]) -> ScaledBlend:
        process, by_process, by_trend = fit_process(inputs, folds)
        trees, by_trees = fit_trees(inputs, folds)
        networks, by_networks = fit_networks(inputs, folds)
        by_mean = np.empty(len(plots))
        for fold in folds:
            by_mean[fold] = np.delete(inputs.target, fold).mean()
        centre, spread, limits = inputs.target_centre, inputs.target_spread, bounds(plots.target)

        def weigh(*held_out: Array) -> tuple[float, ...]:
            estimates = (centre + spread * np.column_stack(held_out)).clip(*limits)
            prior = np.array(list(PRIOR_WEIGHTS.values()))
            return tuple(shrunk_weights(estimates - plots.target[:, None], prior).tolist())

        weights = weigh(by_process, by_trees, by_networks, by_mean)
        self.weights_ = dict(zip(PRIOR_WEIGHTS, weights, strict=True))
        listed = ", ".join(f"{name} {weight:.0%}" for name, weight in self.weights_.items())
        journal.decide(f"Inner folds set the weights of the model's members: {listed}.")
        elsewhere = weigh(by_trend, by_trees, by_networks, by_mean) if weights[0] else weights
        # The mean needs no member: it is 0 in the standardised target.
        shares = weights[:-1], elsewhere[:-1]
        blend = ScaledBlend(
            inputs.scaling, process, (trees, networks), *shares, centre, spread, *limits
        )
        return blend if weights[0] else blend.without_location()


def shrunk_weights(errors: Array, prior: Array) -> Array:
    """Least-squares weights for errors of shape (plots, members), drawn towards `prior`.

    They are non-negative and sum to 1. Members too light to matter get none.
    """
    scaled = errors / (np.sqrt(np.mean((errors @ prior) ** 2)) or 1)
    # Given that w sums to 1, w − prior is (I − prior·1ᵀ)w: the penalty acts as further errors.
    penalty = np.sqrt(_SHRINKAGE) * (np.eye(len(prior)) - prior[:, None])
    weights = least_squares_weights(np.vstack([scaled, penalty]))
    weights[weights < _MIN_WEIGHT] = 0
    return np.asarray(weights / weights.sum())
