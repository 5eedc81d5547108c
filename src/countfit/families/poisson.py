"""The Poisson family, and the quasi-Poisson that borrows its estimating equations."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import gammainc, gammaincc, gammaincinv

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.design.spec import Support
from countfit.families.base import Derivatives, Family, Predictors
from countfit.families.special import half_poisson_deviance, log_excess, poisson_peak

LARGEST_MEAN = 1e18  # that NumPy can draw from


def poisson_draw(mean: PerRow, rng: np.random.Generator) -> Array:
    return np.asarray(rng.poisson(np.fmin(mean, LARGEST_MEAN)), dtype=float)


@dataclass(frozen=True)
class Poisson(Family):
    name = "poisson"
    title = "Poisson"
    variance_formula = "mu"
    links = ("log", "identity", "sqrt")
    is_glm = True
    is_poisson = True

    @property
    def is_canonical(self) -> bool:
        return self.link.power is None

    def derivatives(self, y: Counts, eta: Predictors, order: int) -> Derivatives:
        mean = self.mean(eta)
        value = y.remember(poisson_peak) - half_poisson_deviance(
            y.values, mean, log_excess(y, self.link, eta[0])
        )
        gradient = [y.values - mean] if order else []
        return self._through_link(eta[0], Derivatives(value, gradient, [[mean]] if order > 1 else []))

    def variance(self, eta: Predictors) -> PerRow:
        return self.mean(eta)

    def deviance(self, y: Counts, eta: Predictors) -> PerRow:
        return 2 * half_poisson_deviance(y.values, self.mean(eta))

    def above(self, count: PerRow, eta: Predictors) -> PerRow:
        return gammainc(count + 1, self.mean(eta))

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        return poisson_draw(self.mean(eta), rng)


@dataclass(frozen=True)
class QuasiPoisson(Poisson):
    dispersion: float | None = field(default=None, kw_only=True)

    name = "quasipoisson"
    title = "quasi-Poisson"
    variance_formula = "dispersion * mu"
    parameter = "dispersion"
    is_count = False
    has_likelihood = False
    is_scaled = True

    @property
    def support(self) -> Support:
        return Support(whole=False)

    def scaled(self, dispersion: float) -> Family:
        return replace(self, dispersion=dispersion)

    # It has no distribution. Where tails are needed, they are those of the gamma with its mean and variance.

    def above(self, count: PerRow, eta: Predictors) -> PerRow:
        scale = self.dispersion or 1.0
        return gammaincc(self.mean(eta) / scale, count / scale)

    def quantile(self, probability: PerRow, eta: Predictors) -> Array:
        scale = self.dispersion or 1.0
        return scale * gammaincinv(self.mean(eta) / scale, probability)
