"""The default model: a Gaussian process, oblique trees and small neural networks, blended."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import nnls

from phytomass.core.arrays import Array
from phytomass.models.ensemble_members import fit_networks, fit_trees
from phytomass.models.gaussian_process import GaussianProcess, ScaledBlend, bounds
from phytomass.models.gaussian_process_inputs import Inputs
from phytomass.models.gaussian_process_likelihood import fit_covariance
from phytomass.models.gaussian_process_posterior import condition
from phytomass.models.training import Training

PRIOR_WEIGHTS = {"Gaussian process": 0.5, "trees": 0.25, "neural networks": 0.25}
INNER_FOLDS = 5
_SHRINKAGE = 20.0  # a weight is then uncertain by about 0.2 before the plots are seen
_LEAST_WEIGHT = 0.05


@dataclass(eq=False, repr=False)
class Ensemble(GaussianProcess):
    """Three unlike learners, weighted by their errors on inner folds.

    `X` is as for `GaussianProcess`. `splitter` spaces the inner folds; by default they are random
    folds of whole groups. After fitting, `weights_` holds each member's weight by name.
    """

    splitter: Any = None

    def _learn(self, plots: Training, inputs: Inputs) -> ScaledBlend:
        folds = [test for _, test in plots.folds(INNER_FOLDS)]
        process = condition(inputs, fit_covariance(inputs), folds)
        trees, by_trees = fit_trees(inputs, folds)
        networks, by_networks = fit_networks(inputs, folds)
        limits = bounds(plots.target)

        def weigh(by_process: Array) -> tuple[float, ...]:
            held_out = np.column_stack([by_process, by_trees, by_networks])
            estimates = (inputs.target_centre + inputs.target_spread * held_out).clip(*limits)
            prior = np.array(list(PRIOR_WEIGHTS.values()))
            return tuple(shrunk_weights(estimates - plots.target[:, None], prior).tolist())

        weights = weigh(process.held_out)
        self.weights_ = dict(zip(PRIOR_WEIGHTS, weights, strict=True))
        listed = ", ".join(f"{name} {weight:.0%}" for name, weight in self.weights_.items())
        self.notes_.append(f"Inner folds set the weights of the model's members: {listed}.")
        return ScaledBlend(
            inputs.scaling,
            (process.trend, trees, networks),
            weights,
            process.distance if weights[0] else None,
            weigh(process.held_out_trend) if weights[0] else weights,
            inputs.target_centre,
            inputs.target_spread,
            *limits,
        )


def shrunk_weights(errors: Array, prior: Array) -> Array:
    """Least-squares weights for errors of shape (plots, members), drawn towards `prior`.

    They are non-negative and sum to 1. Members too light to matter get none.
    """
    scaled = errors / (np.sqrt(np.mean((errors @ prior) ** 2)) or 1)
    # Given that w sums to 1, w − prior is (I − prior·1ᵀ)w: the penalty acts as further errors.
    system = np.vstack([scaled, np.sqrt(_SHRINKAGE) * (np.eye(len(prior)) - prior[:, None])])
    system = np.vstack([system / np.linalg.norm(system), np.ones(len(prior))])
    weights = nnls(system, np.eye(1, len(system), len(system) - 1)[0])[0]
    weights[weights < _LEAST_WEIGHT * weights.sum()] = 0
    return np.asarray(weights / weights.sum())
