"""The ordinary linear model, for comparison. It is fitted at unit variance and scaled afterwards."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtr, ndtri

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.design.spec import Support
from countfit.families.base import Derivatives, Family, Predictors
from countfit.families.links import IDENTITY, Link


@dataclass(frozen=True)
class Gaussian(Family):
    link: Link = field(default=IDENTITY, kw_only=True)
    sigma: float | None = field(default=None, kw_only=True)  # matters for tails and draws only

    name = "gaussian"
    title = "Gaussian"
    variance_formula = "sigma^2"
    links = ("identity",)
    parameter = "sigma"
    is_count = False
    is_scaled = True
    is_glm = True

    @property
    def support(self) -> Support:
        return Support(lowest=-np.inf, whole=False)

    def loglik(self, maximum: float, count: int, log_weights: Callable[[], float]) -> float:
        variance = max(-2 * maximum / count, 1e-300)
        return 0.5 * (log_weights() - count * (np.log(2 * np.pi * variance) + 1))

    def scaled(self, dispersion: float) -> Family:
        return replace(self, sigma=dispersion**0.5)

    @property
    def is_canonical(self) -> bool:
        return True

    def derivatives(self, y: Counts, eta: Predictors, order: int) -> Derivatives:
        residual = y.values - eta[0]
        return Derivatives(-0.5 * residual**2, [residual], [[1.0]])

    def variance(self, eta: Predictors) -> PerRow:
        return np.ones_like(eta[0])

    def deviance(self, y: Counts, eta: Predictors) -> PerRow:
        return (y.values - eta[0]) ** 2

    def prediction_deviance(self, y: Array, mean: Array, trials: PerRow = 1.0) -> Array:
        return (y - mean) ** 2

    def above(self, count: PerRow, eta: Predictors) -> PerRow:
        return ndtr((eta[0] - count) / (self.sigma or 1.0))

    def cdf(self, count: PerRow, eta: Predictors) -> PerRow:
        return ndtr((count - eta[0]) / (self.sigma or 1.0))

    def quantile(self, probability: PerRow, eta: Predictors) -> Array:
        return eta[0] + (self.sigma or 1.0) * ndtri(probability)
