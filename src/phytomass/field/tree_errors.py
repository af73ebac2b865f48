"""Carry the errors of trees into their plots by Monte Carlo simulation (Réjou-Méchain et al. 2017).

There are two kinds of error. Each tree has errors of its own, which average out over many trees.
Trees also share errors: those of an equation, a species' density and a height curve. These are
drawn once for all plots and dates, and no number of plots makes them smaller.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import norm

from phytomass.core.arrays import Array
from phytomass.field.error_sources import ErrorSources
from phytomass.field.shared_errors import leading_components

TREE_DRAWS = 2 * 10**7  # trees times draws; long lists get fewer draws
MIN_DRAWS, MAX_DRAWS = 50, 1000
BATCH_VALUES = 2**18  # trees times draws that are held at once
GROSS_ERROR_SHARE, GROSS_ERROR_CM = 0.05, 4.64  # misread diameters (Chave et al. 2004)
# As a share. Without it, saplings get absurd errors, and so do thin trees in an angle count.
MAX_DIAMETER_ERROR = 0.5
DENSITY_LIMITS = (0.08, 1.39)  # g/cm3


def plot_errors(sources: ErrorSources, values: Array, plot_rows: Array, plots: int) -> Array:
    """Return a row for each plot: its standard error, and then the first few `SHARED_ERRORS`.

    `values` are the trees' contributions to their plots, whose positions are `plot_rows`.
    """
    draws = int(np.clip(TREE_DRAWS // len(values), MIN_DRAWS, MAX_DRAWS))
    to_plots = csr_array((values, (plot_rows, np.arange(len(values)))), (plots, len(values)))
    simulation = _Simulation(sources, draws)
    # Independent errors add as variances, which is more precise than the variance of their sum.
    total, squares = np.zeros((2, len(values)))
    for ratios in simulation.batches(simulation.own_errors):
        total += (ratios - 1).sum(axis=0)
        squares += ((ratios - 1) ** 2).sum(axis=0)
    own_variance = (squares - total**2 / draws).clip(0) / (draws - 1) / sources.stems
    moved = np.hstack(
        [to_plots @ ratios.T for ratios in simulation.batches(simulation.shared_errors)]
    )
    moved -= moved.mean(axis=1, keepdims=True)
    variance = to_plots.power(2) @ own_variance + moved.var(axis=1)
    return np.column_stack([np.sqrt(variance), leading_components(moved)])


@dataclass(frozen=True, eq=False)
class _Simulation:
    """Each kind of error gives, for some draws, each tree's amount divided by its estimate."""

    sources: ErrorSources
    draws: int
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def batches(self, errors: Callable[[slice], Array]) -> Iterator[Array]:
        size = max(BATCH_VALUES // len(self.sources.stems), 1)
        for first in range(0, self.draws, size):
            yield errors(slice(first, min(first + size, self.draws)))

    def own_errors(self, draws: slice) -> Array:
        trees = self.sources
        shape = draws.stop - draws.start, len(trees.stems)

        def normal() -> Array:
            return self.random.standard_normal(shape, np.float32)

        diameter_sd = trees.diameter_sd
        if trees.has_gross_errors:
            is_gross = self.random.random(shape, np.float32) < GROSS_ERROR_SHARE
            diameter_sd = np.where(is_gross, np.float32(GROSS_ERROR_CM), diameter_sd)
        limit = MAX_DIAMETER_ERROR * trees.diameter
        diameter = trees.diameter + np.clip(diameter_sd * normal(), -limit, limit)
        height = trees.heights_at(diameter) * _lognormal(trees.height_log_sd, normal())
        density = trees.density + np.where(trees.density_group < 0, trees.density_sd, 0) * normal()
        ratios = trees.amount_ratios(diameter, height, density.clip(*DENSITY_LIMITS))
        return np.asarray(ratios * _lognormal(trees.residual_log_sd, normal()))

    def shared_errors(self, draws: slice) -> Array:
        trees, count = self.sources, draws.stop - draws.start
        by_species = self.random.standard_normal((count, trees.density_group.max() + 2), np.float32)
        by_species[:, -1] = 0  # for the trees whose error of density is their own
        density = trees.density + trees.density_sd * by_species[:, trees.density_group]
        height = trees.height * self._factor(trees.height_errors, draws, self._height_normals)
        ratios = trees.amount_ratios(trees.diameter, height, density.clip(*DENSITY_LIMITS))
        return np.asarray(
            ratios * self._factor(trees.equation_errors, draws, self._equation_normals)
        )

    @staticmethod
    def _factor(errors: csr_array, draws: slice, normals: Array) -> Array:
        """Combine standard normal errors, by their (trees, errors) effects on the logarithm."""
        return np.asarray(np.exp((errors @ normals[:, draws]).T), np.float32)

    @cached_property
    def _height_normals(self) -> Array:
        return self._latin_hypercube(self.sources.height_errors.shape[1])

    @cached_property
    def _equation_normals(self) -> Array:
        return self._latin_hypercube(self.sources.equation_errors.shape[1])

    def _latin_hypercube(self, count: int) -> Array:
        """Draw evenly from the normal distribution, since a few of these errors decide a total."""
        quantiles = norm.ppf((np.arange(self.draws) + 0.5) / self.draws)
        return self.random.permuted(np.tile(quantiles / quantiles.std(), (count, 1)), axis=1)


def _lognormal(log_sd: Array, normal: Array) -> Array:
    """Return a random factor whose mean is 1."""
    return np.asarray(np.exp(log_sd * normal - log_sd**2 / 2))
