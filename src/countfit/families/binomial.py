"""Successes out of a number of trials, or a response of 0 or 1. One trial is also the zero part
of a hurdle.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import betainc, betaincc, betaincinv, betaln, expit

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.design.spec import MEAN, Support
from countfit.families.base import Derivatives, Family, Predictors, Wording
from countfit.families.links import CLOGLOG, LOG, LOGIT, Link
from countfit.families.special import half_poisson_deviance, log_sigmoid


def bernoulli_derivatives(link: Link, success: PerRow, eta: PerRow, order: int) -> Derivatives:
    """For one trial that succeeded or failed."""
    if link is LOGIT:
        sign = 2.0 * success - 1
        value = log_sigmoid(sign * eta)
        other = -np.expm1(value) if order else 0.0  # the probability of the outcome that did not happen
        return Derivatives(value, [sign * other][:order], [[other * np.exp(value)]] if order > 1 else [])
    hazard = np.exp(np.minimum(eta, 300.0))
    if link is CLOGLOG:
        chance = np.maximum(-np.expm1(-hazard), 1e-300)
        slope = np.exp(eta - hazard) / chance
        won: tuple[PerRow, ...] = (np.log(chance), slope, slope * (hazard + slope - 1))
        lost: tuple[PerRow, ...] = (-hazard, -hazard, hazard)
    else:  # the log link, under which a probability above one is impossible
        odds = hazard / np.maximum(-np.expm1(eta), 1e-15)
        is_inside = eta < 0
        # Past that bound, the derivatives send a search for a group's mode back to just inside it.
        back, stiff = -1e6 * (eta + 0.05), 1e6
        won = (
            np.where(is_inside, eta, -np.inf),
            np.where(is_inside, 1.0, back),
            np.where(is_inside, 0.0, stiff),
        )
        lost = (
            np.where(is_inside, -np.log1p(odds), -np.inf),
            np.where(is_inside, -odds, back),
            np.where(is_inside, odds * (1 + odds), stiff),
        )
    value, gradient, curvature = (np.where(success, *pair) for pair in zip(won, lost, strict=True))
    return Derivatives(value, [gradient][:order], [[curvature]] if order > 1 else [])


def log_choose(trials: PerRow, count: PerRow) -> PerRow:
    """-inf where the count is impossible."""
    rest = np.maximum(trials - count, 0)
    return np.where(count <= trials, -np.log1p(trials) - betaln(rest + 1, count + 1), -np.inf)


@dataclass(frozen=True)
class OutOfTotal(Family):
    """A family whose mean is a probability times the row's trials, which follow its predictors."""

    link: Link = field(default=LOGIT, kw_only=True)
    has_trials: bool = field(default=False, kw_only=True)  # if not, every row is one trial

    links = ("logit", "log", "cloglog")

    @property
    def support(self) -> Support:
        return Support(binary=not self.has_trials, has_trials=self.has_trials, whole=self.has_likelihood)

    @property
    def bound(self) -> int:
        return -1 if self.link is LOG else 0

    @property
    def if_stuck(self) -> str:  # type: ignore[override]
        if self.link is not LOG:
            return super().if_stuck
        return (
            "The log link lets a risk pass one, and some risks here are near that. "
            "Use the logit link, and take risk ratios from contrast() or pairwise()."
        )

    def for_trials(self) -> Family:
        return replace(self, has_trials=True)

    def plain(self) -> Family:
        return Binomial(link=self.link, has_trials=self.has_trials)

    def trials(self, eta: Predictors) -> PerRow:
        return eta[-1] if self.has_trials else 1.0

    def at_bound(self, y: Array, eta: Predictors) -> Array:
        return y == self.trials(eta)

    def chances(self, eta: Predictors) -> tuple[PerRow, PerRow]:
        """Of success and of failure, each accurate when it is small."""
        if self.link is LOG:
            return np.exp(np.minimum(eta[0], 0)), -np.expm1(np.minimum(eta[0], 0))
        return self.link.inverse(eta[0]), expit(-eta[0]) if self.link is LOGIT else np.exp(-np.exp(eta[0]))

    def mean(self, eta: Predictors) -> PerRow:
        return self.trials(eta) * self.chances(eta)[0]

    def mean_gradient(self, eta: Predictors) -> list[PerRow]:
        return [self.trials(eta) * self.link.slope(eta[0]), *[0.0] * (len(self.parts) - 1)]

    def variance(self, eta: Predictors) -> PerRow:
        return self.trials(eta) * np.multiply(*self.chances(eta))

    def prediction_deviance(self, y: Array, mean: Array, trials: PerRow = 1.0) -> Array:
        return super().prediction_deviance(y, mean) + super().prediction_deviance(
            trials - y, np.maximum(trials - mean, 0)
        )

    def latent_variance(self, mean: PerRow, variance: PerRow, eta: Predictors) -> PerRow:
        """That of the link's threshold distribution, over the trials that the row is worth."""
        if self.link is LOG:
            return super().latent_variance(mean, variance, eta)
        return np.pi**2 / (3 if self.link is LOGIT else 6) * variance / (mean * (self.trials(eta) - mean))

    def wording(self, part: str, response: str) -> Wording:
        if part != MEAN:
            return super().wording(part, response)
        quantity = {"logit": "odds", "log": "risk", "cloglog": "hazard"}[self.link.name]
        return Wording(
            self.link.name, "Count part", f"P({response})", f"{quantity} of {response}", f"{quantity} ratio"
        )


@dataclass(frozen=True)
class Binomial(OutOfTotal):
    name = "binomial"
    title = "binomial"
    is_glm = True

    @property
    def variance_formula(self) -> str:  # type: ignore[override]
        return "n * p * (1 - p)" if self.has_trials else "mu * (1 - mu)"

    @property
    def is_canonical(self) -> bool:
        return self.link is LOGIT

    def derivatives(self, y: Counts, eta: Predictors, order: int) -> Derivatives:
        if not self.has_trials:
            return bernoulli_derivatives(self.link, y.values, eta[0], order)
        won, lost = (bernoulli_derivatives(self.link, outcome, eta[0], order) for outcome in (True, False))
        cases, others = y.values, self.trials(eta) - y.values
        value = (
            log_choose(self.trials(eta), cases)
            + np.where(cases > 0, cases * won.value, 0.0)
            + np.where(others > 0, others * lost.value, 0.0)
        )
        gradient = [cases * a + others * b for a, b in zip(won.gradient, lost.gradient, strict=True)]
        return Derivatives(
            value, gradient, [[cases * won.between(0, 0) + others * lost.between(0, 0)]] if order > 1 else []
        )

    def deviance(self, y: Counts, eta: Predictors) -> PerRow:
        trials, (success, failure) = self.trials(eta), self.chances(eta)
        return 2 * (
            half_poisson_deviance(y.values, trials * success)
            + half_poisson_deviance(trials - y.values, trials * failure)
        )

    def pmf(self, count: PerRow, eta: Predictors) -> PerRow:
        trials = self.trials(eta)
        return super().pmf(np.minimum(count, trials), eta) * np.less_equal(count, trials)

    def above(self, count: PerRow, eta: Predictors) -> PerRow:
        rest = self.trials(eta) - count
        return betainc(count + 1, np.maximum(rest, 1), self.chances(eta)[0]) * (rest > 0)

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        if not self.has_trials:
            return 1.0 * (rng.random(np.shape(eta[0])) < self.mean(eta))
        return np.asarray(
            rng.binomial(np.asarray(self.trials(eta), dtype=np.int64), self.chances(eta)[0]), dtype=float
        )


@dataclass(frozen=True)
class QuasiBinomial(Binomial):
    dispersion: float | None = field(default=None, kw_only=True)

    name = "quasibinomial"
    title = "quasi-binomial"
    variance_formula = "dispersion * n * p * (1 - p)"
    parameter = "dispersion"
    is_count = False
    has_likelihood = False
    is_scaled = True

    def scaled(self, dispersion: float) -> Family:
        return replace(self, dispersion=dispersion)

    # It has no distribution. Where tails are needed, they are those of the beta with its mean and variance.

    def _shapes(self, eta: Predictors) -> list[PerRow]:
        size = np.maximum(self.trials(eta) / (self.dispersion or 1.0) - 1, 1e-3)
        return [np.maximum(size * chance, 1e-300) for chance in self.chances(eta)]

    def above(self, count: PerRow, eta: Predictors) -> PerRow:
        return betaincc(*self._shapes(eta), np.clip(count / self.trials(eta), 0, 1))

    def quantile(self, probability: PerRow, eta: Predictors) -> Array:
        return self.trials(eta) * betaincinv(*self._shapes(eta), probability)
