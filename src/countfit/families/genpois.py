"""The generalized Poisson: P(y) = a (a + by)^(y-1) exp(-a - by) / y!, a = mu/sqrt(phi), b = 1 - 1/sqrt(phi).

That is a/t times the Poisson probability of y at the mean t = a + by. With phi < 1 the support ends
where t reaches zero and the probabilities do not quite sum to one. The likelihood leaves that so;
tails, quantiles and draws are normalised.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.families.base import Derivatives, DispersedFamily, Predictors
from countfit.families.special import LEAST_MEAN, half_poisson_deviance, poisson_peak
from countfit.families.window import flatten, quantile_from, tail_from, windows


def _derivatives(y: Counts, mean: PerRow, phi: PerRow, order: int) -> Derivatives:
    count, shrink = y.values, phi**-0.5
    first = np.maximum(mean, LEAST_MEAN) * shrink
    total = first + (1 - shrink) * count
    possible = total > 0
    total = np.where(possible, total, 1.0)
    value = np.log(first / total) + y.remember(poisson_peak) - half_poisson_deviance(count, total)
    value = np.where(possible, value, -np.inf)
    if not order:
        return Derivatives(value)
    pairs = count * (count - 1) / total
    gradient = [count * (1 - shrink + first) / total - first, 0.5 * (pairs + total) - count]
    if order == 1:
        return Derivatives(value, gradient)
    bend = 0.5 * (pairs / total - 1)
    in_mean = first * (1 - (1 - shrink) * pairs / total)
    return Derivatives(value, gradient, [[in_mean], [first * bend, 0.5 * (count - total) * bend]])


def _tables(mean: Array, phi: Array, normalise: bool = True) -> Iterator[tuple[Array, Array, Array]]:
    b = np.clip(1 - phi**-0.5, 0.05, 1 - 1e-6)
    for rows, counts in windows(mean, np.maximum(phi, 1.0), tail=1 / (b - 1 - np.log(b))):
        probabilities = np.exp(_derivatives(Counts(counts), mean[rows, None], phi[rows, None], 0).value)
        yield rows, counts, probabilities / (probabilities.sum(axis=1, keepdims=True) if normalise else 1.0)


@dataclass(frozen=True)
class GenPois(DispersedFamily):
    phi: float | None = None

    name = "genpois"
    title = "generalized Poisson"
    variance_formula = "phi * mu"
    parameter = "phi"
    poisson_at = 0.0
    if_stuck = (
        "With very small or very regular counts its probabilities add up to more than one, and its "
        "likelihood has no maximum. Use family='compois' or 'poisson'."
    )

    @property
    def phi_se(self) -> float | None:
        return self.standard_error

    def predictor_for(self, excess: Array, mean: float) -> Array:
        return np.log1p(excess)

    def derivatives(self, y: Counts, eta: Predictors, order: int) -> Derivatives:
        return self._own_parts(_derivatives(y, self.mean(eta), self.value(eta), order))

    def variance(self, eta: Predictors) -> PerRow:
        return self.mean(eta) * self.value(eta)

    def above(self, count: PerRow, eta: Predictors) -> PerRow:
        return tail_from(_tables, count, self.mean(eta), self.value(eta))

    def quantile(self, probability: PerRow, eta: Predictors) -> Array:
        return quantile_from(_tables, probability, self.mean(eta), self.value(eta))

    def normalising_gap(self, eta: Predictors) -> float:
        _, (mean, phi) = flatten(self.mean(eta), self.value(eta))
        tables = _tables(mean[phi < 1], phi[phi < 1], normalise=False)
        return max((float(abs(table.sum(axis=1) - 1).max()) for _, _, table in tables), default=0.0)
