"""The negative binomial with variance mu + mu^2/theta, where alpha = 1/theta.

Its log-density is written as its peak (the value at mu = y, which depends on y and theta alone) minus
half the deviance. Both stay accurate from theta = 1e-8 to the Poisson limit and for huge counts.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import betainc, betaincc

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.errors import CountfitError
from countfit.families.base import Derivatives, DispersedFamily, Predictors
from countfit.families.poisson import poisson_draw
from countfit.families.special import log_excess, log_ratio, poisson_peak, stirling_error

POISSON_THETA = 1e80  # stands for infinity
LARGEST_TAIL_THETA = 1e15  # times the mean: beyond it, tail probabilities are the Poisson's


def _peak(order: int, y: Array, theta: PerRow) -> list[Array]:
    """What the peak adds to the Poisson's, and its derivatives in theta times theta^order."""
    total = y + theta
    errors = stirling_error(np.concatenate([np.ravel(total), np.ravel(theta)]), order)
    gaps = [e[: total.size].reshape(total.shape) - e[total.size :].reshape(np.shape(theta)) for e in errors]
    found = [gaps[0] - 0.5 * np.log1p(y / theta)]
    if order > 0:
        share = y / total
        found.append(0.5 * share + theta * gaps[1])
    if order > 1:
        found.append(theta * (theta * gaps[2]) - share * (1 - 0.5 * share))
    return found


_PEAKS = [partial(_peak, order) for order in range(3)]


def _half_deviance(
    y: Array, mean: PerRow, theta: PerRow, excess: PerRow | None = None
) -> tuple[Array, Array]:
    """Also returns log((y + theta) / (mean + theta))."""
    residual, own, fitted = y - mean, y + theta, mean + theta
    logged = log_ratio(own, fitted, residual)
    gap = log_ratio(y * fitted, mean * own, theta * residual) if excess is None else excess - logged
    return y * gap - theta * logged, logged


def negbin_derivatives(
    y: Counts, mean: PerRow, theta: PerRow, order: int, in_theta: bool, excess: PerRow | None = None
) -> Derivatives:
    """In the log of the mean and, if asked, the log of theta."""
    peak = y.tabulate(_PEAKS[order * in_theta], theta)
    half_deviance, logged = _half_deviance(y.values, mean, theta, excess)
    value = y.remember(poisson_peak) + peak[0] - half_deviance
    if not order:
        return Derivatives(value)
    inverse = 1 / (mean + theta)
    relative = (y.values - mean) * inverse
    gradient, curvature = [theta * relative], []
    if in_theta:
        gradient.append(peak[1] + theta * (logged - relative))
    if order > 1:
        share, own = mean * inverse, y.values + theta
        curvature.append([theta * inverse * share * own])
        if in_theta:
            curvature.append([-gradient[0] * share, -(gradient[1] + peak[2] + gradient[0] ** 2 / own)])
    return Derivatives(value, gradient, curvature)


def negbin_above(count: PerRow, mean: PerRow, theta: PerRow) -> PerRow:
    theta = np.minimum(theta, LARGEST_TAIL_THETA * (1 + mean))
    if np.any(mean > 1e6 * theta):
        # Then mean / (mean + theta) rounds towards 1, and its complement is needed.
        far = betaincc(theta, count + 1, theta / (mean + theta))
        return np.where(mean > theta, far, betainc(count + 1, theta, mean / (mean + theta)))
    return betainc(count + 1, theta, mean / (mean + theta))


def negbin_draw(mean: PerRow, theta: PerRow, rng: np.random.Generator) -> Array:
    return poisson_draw(mean * rng.gamma(theta, 1 / theta, np.broadcast(mean, theta).shape), rng)


@dataclass(frozen=True)
class NegBin(DispersedFamily):
    """The negative binomial family, with the variance mu + mu^2/theta.

    Parameters
    ----------
    theta : float, optional
        Hold theta at this value. By default it is estimated, as with `family="negbin"`.

    Examples
    --------
    >>> cf.fit("Days ~ Eth", cf.datasets.load("quine"), family=cf.NegBin(theta=1)).family.alpha
    1.0
    """

    theta: float | None = None

    name = "negbin"
    title = "negative binomial"
    variance_formula = "mu + mu^2/theta"
    links = ("log", "identity", "sqrt")
    parameter = "theta"
    poisson_at = np.inf
    is_glm = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.theta == 0:
            raise CountfitError("theta must be above zero. For the Poisson, use family='poisson'.")

    @property
    def alpha(self) -> float | None:
        return None if self.theta is None else 1 / self.theta

    @property
    def theta_se(self) -> float | None:
        return self.standard_error

    @property
    def parameters(self) -> dict[str, float]:
        return {} if self.theta is None else {"theta": self.theta, "alpha": 1 / self.theta}

    def value(self, eta: Predictors) -> PerRow:
        return np.minimum(super().value(eta), POISSON_THETA)

    def predictor_for(self, excess: Array, mean: float) -> Array:
        return np.log(mean / excess)

    def derivatives(self, y: Counts, eta: Predictors, order: int) -> Derivatives:
        found = negbin_derivatives(
            y, self.mean(eta), self.value(eta), order, self.theta is None, log_excess(y, self.link, eta[0])
        )
        return self._through_link(eta[0], found)

    def variance(self, eta: Predictors) -> PerRow:
        mean = self.mean(eta)
        return mean * (1 + mean / self.value(eta))

    def deviance(self, y: Counts, eta: Predictors) -> PerRow:
        return 2 * _half_deviance(y.values, self.mean(eta), self.value(eta))[0]

    def above(self, count: PerRow, eta: Predictors) -> PerRow:
        return negbin_above(count, self.mean(eta), self.value(eta))

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        return negbin_draw(self.mean(eta), self.value(eta), rng)
