"""The negative binomial with variance mu (1 + alpha): the usual one with theta = mu / alpha."""

from dataclasses import dataclass

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.families.base import Derivatives, DispersedFamily, Predictors
from countfit.families.negbin import POISSON_THETA, negbin_above, negbin_derivatives, negbin_draw
from countfit.families.special import LEAST_MEAN


@dataclass(frozen=True)
class NegBin1(DispersedFamily):
    alpha: float | None = None

    name = "negbin1"
    title = "negative binomial (linear variance)"
    variance_formula = "mu * (1 + alpha)"
    parameter = "alpha"
    poisson_at = -np.inf

    @property
    def alpha_se(self) -> float | None:
        return self.standard_error

    def predictor_for(self, excess: Array, mean: float) -> Array:
        return np.log(excess)

    def _mean_and_theta(self, eta: Predictors) -> tuple[PerRow, PerRow]:
        mean = np.maximum(self.mean(eta), LEAST_MEAN)
        return mean, mean / np.maximum(self.value(eta), 1 / POISSON_THETA)

    def derivatives(self, y: Counts, eta: Predictors, order: int) -> Derivatives:
        value, gradient, curvature = negbin_derivatives(y, *self._mean_and_theta(eta), order, in_theta=True)
        if order > 0:
            gradient = [gradient[0] + gradient[1], -gradient[1]]
        if order > 1:
            (in_mean,), (mixed, in_theta) = curvature
            curvature = [[in_mean + 2 * mixed + in_theta], [-mixed - in_theta, in_theta]]
        return self._own_parts(Derivatives(value, gradient, curvature))

    def variance(self, eta: Predictors) -> PerRow:
        return self.mean(eta) * (1 + self.value(eta))

    def above(self, count: PerRow, eta: Predictors) -> PerRow:
        return negbin_above(count, *self._mean_and_theta(eta))

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        return negbin_draw(*self._mean_and_theta(eta), rng)
