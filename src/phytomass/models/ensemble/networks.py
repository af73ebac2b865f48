"""Small neural networks, trained together and averaged."""

from collections.abc import Sequence

import numpy as np

from phytomass.core.arrays import Array
from phytomass.models.gaussian_process.scaled_plots import ScaledPlots
from phytomass.models.learners.layers import DenseLayers
from phytomass.models.predictor import Predictor

_NETWORKS = 10
_UNITS = 32
_BATCH = 64
_LEARNING_RATE = 0.03
_WEIGHT_PRECISION = 8.0  # of the Gaussian prior that corresponds to the weight decay
_INPUT_LENGTH = 3.0  # root mean square, over all features


def fit_networks(data: ScaledPlots, folds: Sequence[Array]) -> tuple[Predictor, Array]:
    """Fit the networks, and return their average and its held-out predictions.

    Each network is trained without one fold, so the held-out predictions need no further training.
    """
    gains = data.relevance**0.25
    gains *= _INPUT_LENGTH / np.linalg.norm(gains)
    plots = np.arange(len(data.target))
    left_out = np.arange(len(folds) * -(-_NETWORKS // len(folds))) % len(folds)
    noise = np.mean((data.target - data.pilot) ** 2)
    slopes, offsets, weights, levels = _train(
        np.ascontiguousarray(data.features * gains, np.float32),
        data.target.astype(np.float32),
        [np.delete(plots, folds[index]) for index in left_out.tolist()],
        float(_WEIGHT_PRECISION * noise / len(plots)),
        np.random.default_rng(data.seed),
    )

    def average(which: Array) -> DenseLayers:
        """Join the chosen networks into one wide network that gives their mean."""
        first = np.hstack(list(slopes[which])) * gains[:, None]
        second = np.vstack(list(weights[which]), dtype=np.float64) / len(which)
        biases = offsets[which].ravel(), levels[which].mean(axis=(0, 1))
        return DenseLayers((first, second), tuple(bias.astype(np.float64) for bias in biases))

    held_out = np.empty(len(plots))
    for index, fold in enumerate(folds):
        held_out[fold] = average(np.flatnonzero(left_out == index)).predict(data.features[fold])
    return average(np.arange(len(left_out))), held_out


def _train(
    X: Array, y: Array, samples: list[Array], decay: float, generator: np.random.Generator
) -> list[Array]:
    """Train one network for each sample of rows, by Adam (Kingma and Ba 2015)."""
    steps = int(np.clip(len(y) // 5, 400, 4000))
    starts = [(0.3, X.shape[1], _UNITS), (0.5, 1, _UNITS), (0.05, _UNITS, 1), (0, 1, 1)]
    layers = [
        generator.normal(0, spread, (len(samples), *shape)).astype(np.float32)
        for spread, *shape in starts
    ]
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    batches = np.stack([generator.choice(rows, (steps, _BATCH)) for rows in samples], axis=1)
    for step, rows in enumerate(batches, 1):
        rate = _LEARNING_RATE * (1 - step / (steps + 1)) * (1 - 0.98**step) ** 0.5
        gradients = _gradients(layers, X[rows], y[rows, None], decay)
        for layer, gradient, mean, square in zip(layers, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.02 * (gradient**2 + 1e-12 - square)
            layer -= rate * mean / np.sqrt(square)
            if step % 16 == 0:  # dead units would decay into subnormal numbers, which are slow
                layer[np.abs(layer) < 1e-8] = 0
                mean[np.abs(mean) < 1e-12] = 0
    return layers


def _gradients(layers: list[Array], X: Array, y: Array, decay: float) -> list[Array]:
    slopes, offsets, weights, levels = layers
    units = np.maximum(X @ slopes + offsets, 0)
    errors = (units @ weights + levels - y) / _BATCH
    hidden_errors = errors * weights.mT * (units > 0)
    return [
        X.mT @ hidden_errors + decay * slopes,
        hidden_errors.sum(axis=1, keepdims=True),
        units.mT @ errors + decay * weights,
        errors.sum(axis=1, keepdims=True),
    ]
