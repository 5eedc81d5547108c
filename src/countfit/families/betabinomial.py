"""The beta-binomial: each row's probability is beta, with the shapes a = p phi and b = (1 - p) phi.

Its log-density is the binomial's plus R(a, y) + R(b, n - y) - R(phi, n), where R(a, y) is the log of
a (a + 1) ... (a + y - 1) / a^y. Written with Stirling's error, R goes smoothly to zero as phi grows.
"""

from dataclasses import dataclass

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.families.base import Derivatives, DispersedFamily, Predictors
from countfit.families.binomial import OutOfTotal, bernoulli_derivatives
from countfit.families.special import LEAST_MEAN, stirling_error
from countfit.families.window import flatten

LARGEST_PHI = 1e80
CELLS = 2**17  # rows times counts in one table


def _rising(shape: PerRow, count: PerRow, order: int) -> list[Array]:
    """R and its derivatives in the log of the shape."""
    size, (a, y) = flatten(shape, count)
    errors = [own[: len(a)] - own[len(a) :] for own in stirling_error(np.concatenate([a + y, a]), order)]
    logged, share = np.log1p(y / a), y / (a + y)
    found = [(a + y - 0.5) * logged - y + errors[0]]
    if order > 0:
        found.append(a * logged - y + 0.5 * share + a * errors[1])
    if order > 1:
        found.append(a * (logged - share) - 0.5 * share * (1 - share) + a * (errors[1] + a * errors[2]))
    return [own.reshape(size) for own in found]


@dataclass(frozen=True)
class BetaBinomial(OutOfTotal, DispersedFamily):
    phi: float | None = None

    name = "betabinomial"
    title = "beta-binomial"
    variance_formula = "n * p * (1 - p) * (phi + n) / (phi + 1)"
    parameter = "phi"
    poisson_at = np.inf
    cost = 4

    @property
    def phi_se(self) -> float | None:
        return self.standard_error

    def value(self, eta: Predictors) -> PerRow:
        return np.clip(super().value(eta), 1e-12, LARGEST_PHI)

    def predictor_for(self, excess: Array, mean: float) -> Array:
        return np.log(mean / excess)

    def _shapes(self, eta: Predictors) -> list[PerRow]:
        return [np.maximum(chance * self.value(eta), LEAST_MEAN) for chance in self.chances(eta)]

    def derivatives(self, y: Counts, eta: Predictors, order: int) -> Derivatives:
        trials, (first, second) = self.trials(eta), self._shapes(eta)
        cases, others = y.values, np.maximum(trials - y.values, 0)
        a = _rising(first, cases, order)
        b = _rising(second, others, order)
        both = _rising(self.value(eta), trials, order)
        value = self.plain().derivatives(y, eta, 0).value + a[0] + b[0] - both[0]
        if not order:
            return Derivatives(value)
        won, lost = (bernoulli_derivatives(self.link, outcome, eta[0], order) for outcome in (True, False))
        (up,), (down,), cases, others = won.gradient, lost.gradient, cases + a[1], others + b[1]
        gradient = [cases * up + others * down, a[1] + b[1] - both[1]]
        if order == 1:
            return self._own_parts(Derivatives(value, gradient))
        in_mean = cases * won.between(0, 0) + others * lost.between(0, 0) - a[2] * up**2 - b[2] * down**2
        return self._own_parts(
            Derivatives(value, gradient, [[in_mean], [-a[2] * up - b[2] * down, both[2] - a[2] - b[2]]])
        )

    def variance(self, eta: Predictors) -> PerRow:
        return super().variance(eta) * (1 + (self.trials(eta) - 1) / (self.value(eta) + 1))

    def pmf(self, count: PerRow, eta: Predictors) -> PerRow:
        trials = self.trials(eta)
        return super().pmf(np.minimum(count, trials), eta) * np.less_equal(count, trials)

    def above(self, count: PerRow, eta: Predictors) -> PerRow:
        """Each probability follows from the one before it."""
        shape, (count, trials, a, b) = flatten(count, self.trials(eta), *self._shapes(eta))
        found, order, start = np.empty(len(count)), np.argsort(-trials), 0
        while start < len(order):
            k = np.arange(trials[order[start]])[:, None]
            rows, start = order[start : start + CELLS // (len(k) + 1) + 1], start + CELLS // (len(k) + 1) + 1
            left = np.maximum(trials[rows] - k - 1, 0)
            steps = np.where(
                k < trials[rows], np.log((left + 1) / (k + 1) * (a[rows] + k) / (b[rows] + left)), -np.inf
            )
            logged = np.cumsum(np.vstack([np.zeros(len(rows)), steps]), axis=0)
            weights = np.exp(logged - logged.max(axis=0))
            found[rows] = (weights[1:] * (k >= count[rows])).sum(axis=0) / weights.sum(axis=0)
        return found.reshape(shape)

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        chance = rng.beta(*np.broadcast_arrays(*self._shapes(eta), self.trials(eta))[:2])
        return np.asarray(rng.binomial(np.asarray(self.trials(eta), dtype=np.int64), chance), dtype=float)
