"""The Conway-Maxwell-Poisson, P(y) proportional to rate^y / (y!)^nu, by its exact mean (Huang, 2017).

It is an exponential family in y and L = log(y!). For each row Newton's method finds the rate that
gives the mean; all derivatives are then moments of y and of what a line in y leaves of L.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.families.base import Derivatives, DispersedFamily, Predictors
from countfit.families.special import LEAST_MEAN, half_poisson_deviance, poisson_peak
from countfit.families.tabulated import smoothly
from countfit.families.window import TooWide, distinct, flatten, quantile_from, tail_from, windows

NU_RANGE = (1e-30, 1e3)


def _log_factorial(counts: Array, mean: Array) -> Array:
    """log(y!) less a line in y. The rate absorbs the line, and without it huge counts cancel."""
    if counts.max(initial=0) < 1e4:
        table = gammaln(np.arange(counts.max(initial=0) + 1) + 1)
        return table.take(counts.astype(np.intp)) - counts * np.log(mean) + mean
    return half_poisson_deviance(counts, mean) - poisson_peak(counts)


def _solve(mean: Array, nu: Array, thin: bool) -> Iterator[tuple[Array, Array, Array, Array, Array, Array]]:
    """Rows, counts, probabilities, log factorials, and the tilt and constant of the log-probabilities."""
    ratio = np.minimum(1 / np.minimum(nu, 1.0), 1 + mean)  # the geometric, at nu = 0, is the widest
    for rows, counts in windows(mean, ratio, tail=np.where(nu < 0.5, 1.0, 0.4) * ratio, thin=thin):
        centre, power = mean[rows, None], nu[rows, None]
        factorial = _log_factorial(counts, centre)
        gaps, shape = counts - centre, -power * factorial
        # Near the mean, successive probabilities are in a ratio that is known at both extremes.
        tilt = np.log(centre / (centre + 1)) + power * np.log((centre + 1) / centre)
        tilt = np.where(centre > 1, tilt * np.maximum(0.5, 1 / (1 + power * centre)), tilt)
        low, high = np.full(tilt.shape, -1e300), np.full(tilt.shape, 1e300)
        for _ in range(100):
            logged = tilt * gaps + shape
            top = logged.max(axis=1, keepdims=True)
            weights = np.exp(logged - top)
            total = weights.sum(axis=1, keepdims=True)
            first = weights * gaps
            miss = first.sum(axis=1, keepdims=True) / total
            variance = np.einsum("ij,ij->i", first, gaps)[:, None] / total - miss**2
            is_open = abs(miss) > 1e-12 * np.minimum(centre, np.sqrt(centre)) + 1e-15 * variance * abs(tilt)
            if not (is_open & (high - low > 1e-14 * abs(tilt))).any():
                break
            low, high = np.where(miss < 0, tilt, low), np.where(miss > 0, tilt, high)
            # Newton's step for the log of the mean, which is nearly straight in the tilt.
            step = np.log1p(miss / centre) * (centre + miss) / np.maximum(variance, 1e-300)
            # With a large nu the mean rises in stairs, where only a bracket keeps Newton from cycling.
            trial = tilt - np.clip(np.nan_to_num(step, nan=-1e3), -1 - power, 1 + power)
            inside = ((low < trial) & (trial < high)) | (high - low > 1e200)
            tilt = np.where(is_open, np.where(inside, trial, low / 2 + high / 2), tilt)
        constant = top + np.log(total * (counts[:, 1:2] - counts[:, :1]))  # thinned counts stand for several
        yield rows, counts, weights / total, factorial, tilt[:, 0], constant[:, 0]


def _tables(mean: Array, nu: Array) -> Iterator[tuple[Array, Array, Array]]:
    return (found[:3] for found in _solve(mean, nu, thin=False))


def _moments(mean: PerRow, nu: PerRow, order: int) -> Array:
    """`_summed_moments` in the shape of the arguments. With one nu, they follow from the mean alone."""
    shape, (mean, nu) = flatten(mean, nu)
    if nu.size and nu.min() == nu.max():
        found = smoothly(lambda x: _summed_moments(np.exp(x), np.full(len(x), nu[0]), order), np.log(mean), 3)
    else:
        rows, mean, nu = distinct(mean, nu)
        found = _summed_moments(mean, nu, order).take(rows, axis=1)
    return found.reshape(len(found), *shape)


def _summed_moments(mean: Array, nu: Array, order: int) -> Array:
    """The tilt, the constant, E d², E L, the line's slope, E d³, E d²e, E de², E e² and P(Y > 0).

    Here d is y less its mean, and e is what the line leaves of L.
    """
    found = np.zeros((10, len(mean)))
    for rows, counts, probabilities, factorial, tilt, constant in _solve(mean, nu, thin=True):

        def expect(left: Array, right: Array) -> Array:
            return np.einsum("ij,ij->i", left, right)

        gaps = counts - mean[rows, None]
        first = probabilities * gaps
        variance, centre = expect(first, gaps), expect(probabilities, factorial)
        left = factorial - centre[:, None]
        slope = expect(first, left) / variance
        found[:5, rows] = tilt, constant, variance, centre, slope
        found[9, rows] = np.where(counts[:, 0] == 0, probabilities[:, 1:].sum(axis=1), 1.0)
        if order > 1:
            left -= slope[:, None] * gaps
            second, squared = first * gaps, left * left
            found[5:7, rows] = expect(second, gaps), expect(second, left)
            found[7:9, rows] = expect(first, squared), expect(probabilities, squared)
    return found


@dataclass(frozen=True)
class ComPois(DispersedFamily):
    nu: float | None = None

    name = "compois"
    title = "Conway-Maxwell-Poisson"
    variance_formula = "about mu/nu"
    parameter = "nu"
    exponent = -1
    cost = 40
    poisson_at = 0.0

    @property
    def nu_se(self) -> float | None:
        return self.standard_error

    def predictor_for(self, excess: Array, mean: float) -> Array:
        return np.log1p(excess)

    def _mean_and_nu(self, eta: Predictors) -> tuple[PerRow, PerRow]:
        return np.maximum(self.mean(eta), LEAST_MEAN), np.clip(self.value(eta), *NU_RANGE)

    def work(self, eta: Predictors) -> float:
        """A row is summed over as many counts as its tail is long."""
        mean, nu = self._mean_and_nu(eta)
        return super().work(eta) + 50 * float(np.sum(np.fmin(np.minimum(1 / nu, mean), 1e6)))

    def derivatives(self, y: Counts, eta: Predictors, order: int) -> Derivatives:
        mean, nu = self._mean_and_nu(eta)
        try:
            moments = _moments(mean, nu, order)
        except TooWide:  # a trial step has gone too far
            moments = np.full((10, *np.broadcast(mean, nu).shape), np.nan)
        tilt, constant, variance, centre, slope, cubed, dde, dee, ee, positive = moments
        gap, factorial = y.values - mean, _log_factorial(y.values, mean)
        value = tilt * gap - nu * factorial - constant
        # Truncation divides by P(Y > 0), so P(0) must keep its accuracy when it is nearly one.
        value = np.where((y.values == 0) & (positive < 0.5), np.log1p(-np.minimum(positive, 0.5)), value)
        if not order:
            return Derivatives(value)
        reach = mean / variance
        gradient = [reach * gap, nu * (factorial - centre - slope * gap)]
        if order == 1:
            return self._own_parts(Derivatives(value, gradient))
        in_mean = reach * mean - gradient[0] * (1 - reach * cubed / variance)
        in_nu = gradient[1] + nu**2 * (ee + gap * dee / variance)
        curvature = [[in_mean], [gradient[0] * nu * dde / variance, in_nu]]
        return self._own_parts(Derivatives(value, gradient, curvature))

    def variance(self, eta: Predictors) -> PerRow:
        return _moments(*self._mean_and_nu(eta), order=1)[2]

    def above(self, count: PerRow, eta: Predictors) -> PerRow:
        return tail_from(_tables, count, *self._mean_and_nu(eta))

    def quantile(self, probability: PerRow, eta: Predictors) -> Array:
        return quantile_from(_tables, probability, *self._mean_and_nu(eta))
