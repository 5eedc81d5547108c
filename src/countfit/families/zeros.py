"""Wrappers that change the zeros of any count family: truncation, a hurdle, and inflation.

Each multiplies the family's probabilities of positive counts by one factor, and gives the rest to
zero. Moments, tails and quantiles follow from that factor alone.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import expit

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.design.spec import MEAN, ZERO, Support
from countfit.families.base import Derivatives, Family, Likelihood, Predictors, Wording
from countfit.families.binomial import bernoulli_derivatives
from countfit.families.links import LOGIT, Link
from countfit.families.special import log_sigmoid


@dataclass(frozen=True)
class Wrapper(Likelihood):
    counts: Family
    zero_link: Link = LOGIT

    title: ClassVar[str]
    zero_prefix: ClassVar[str] = ""
    event: ClassVar[str] = ""  # what the zero part gives the probability of

    @property
    def parts(self) -> tuple[str, ...]:
        return (*self.counts.parts, ZERO)

    @property
    def family(self) -> Family:
        return self.counts

    @property
    def support(self) -> Support:
        return self.counts.support

    def with_family(self, family: Family) -> Likelihood:
        return replace(self, counts=family)

    def zero_predictor(self, eta: Predictors) -> PerRow:
        return eta[len(self.counts.parts)]

    def zero_chance(self, eta: PerRow) -> tuple[PerRow, PerRow]:
        """The chance that the zero part gives a zero, and its slope."""
        return self.zero_link.inverse(eta), self.zero_link.slope(eta)

    def prefix(self, part: str) -> str:
        return self.zero_prefix if part == ZERO else super().prefix(part)

    @property
    def description(self) -> str:
        return f"{self.title} {self.counts.title}"

    def wording(self, part: str, response: str) -> Wording:
        if part == ZERO:
            heading = f"Zero part: the probability of {self.event}"
            link, subject = self.zero_link, "odds" if self.zero_link is LOGIT else "hazard"
            return Wording(link.name, heading, f"P({self.event})", f"{subject} of {self.event}", link.ratio)
        own = self.counts.wording(part, response)
        scope = "apart from extra zeros" if self.is_mixture else "before truncation at zero"
        words = {
            "heading": f"Count part: the mean {scope}",
            "symbol": "mu",
            "subject": f"count-part mean of {response}",
        }
        return own._replace(**words) if part == MEAN else own

    def limit_phrase(self, part: str, sign: int) -> str:
        if part == ZERO:
            return f"a probability of {self.event} of exactly {'one' if sign > 0 else 'zero'}"
        if part == MEAN and self.is_truncated:
            return "no count above 1" if self.counts.is_glm else "a count-part mean of zero"
        return self.counts.limit_phrase(part, sign)

    @abstractmethod
    def factor(self, eta: Predictors, order: int = 0) -> tuple[PerRow, list[PerRow]]:
        """What multiplies the probability of each positive count, and the gradient of its log."""

    def mean(self, eta: Predictors) -> PerRow:
        return self.factor(eta)[0] * self.counts.mean(eta)

    def mean_gradient(self, eta: Predictors) -> list[PerRow]:
        factor, gradient = self.factor(eta, 1)
        mean, own = factor * self.counts.mean(eta), factor * self.counts.mean_gradient(eta)[0]
        return [own + mean * gradient[0], *(mean * entry for entry in gradient[1:])]

    def variance(self, eta: Predictors) -> PerRow:
        factor, mean = self.factor(eta)[0], self.counts.mean(eta)
        return np.maximum(factor * (self.counts.variance(eta) + (1 - factor) * mean**2), 0.0)

    def above(self, count: PerRow, eta: Predictors) -> PerRow:
        return np.minimum(self.factor(eta)[0] * self.counts.above(count, eta), 1.0)


def _positive_chance(counts: Family, eta: Predictors, order: int) -> Derivatives:
    """log P(Y > 0) under the count family."""
    zero = counts.derivatives(Counts(0.0), eta, order)
    chance = np.maximum(-np.expm1(zero.value), 1e-300)
    odds = np.exp(zero.value) / chance
    gradient = [-odds * entry for entry in zero.gradient]
    curvature = [
        [-odds * entry - gradient[j] * zero.gradient[k] / chance for k, entry in enumerate(row)]
        for j, row in enumerate(zero.curvature)
    ]
    return Derivatives(np.log(chance), gradient, curvature)


def _truncated(counts: Family, y: Counts, eta: Predictors, order: int) -> Derivatives:
    whole, positive = counts.derivatives(y, eta, order), _positive_chance(counts, eta, order)
    return Derivatives(
        whole.value - positive.value,
        [a - b for a, b in zip(whole.gradient, positive.gradient, strict=True)],
        [
            [a - b for a, b in zip(*rows, strict=True)]
            for rows in zip(whole.curvature, positive.curvature, strict=True)
        ],
    )


@dataclass(frozen=True)
class Truncated(Wrapper):
    zeros = "truncated"
    title = "zero-truncated"
    is_truncated = True

    @property
    def parts(self) -> tuple[str, ...]:
        return self.counts.parts

    @property
    def support(self) -> Support:
        return replace(self.counts.support, lowest=1.0)

    def derivatives(self, y: Counts, eta: Predictors, order: int) -> Derivatives:
        found = _truncated(self.counts, y, eta, order)
        return found._replace(value=np.where(y.values > 0, found.value, -np.inf))

    def factor(self, eta: Predictors, order: int = 0) -> tuple[PerRow, list[PerRow]]:
        positive = _positive_chance(self.counts, eta, order)
        return np.exp(-positive.value), [-entry for entry in positive.gradient]

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        """The family's own draws are quick, and only those that are zero need a search."""
        counts = self.counts.draw(eta, rng)
        if (zeros := counts == 0).any():
            own = [np.broadcast_to(each, zeros.shape)[zeros] if np.ndim(each) else each for each in eta]
            counts[zeros] = super().draw(own, rng)
        return counts


@dataclass(frozen=True)
class Hurdle(Wrapper):
    zeros = "hurdle"
    title = "hurdle"
    zero_prefix = "hurdle_"
    event = "a count above zero"
    is_truncated = True

    def informs(self, part: str, y: Array) -> PerRow:
        return part == ZERO or y > 0

    def zero_chance(self, eta: PerRow) -> tuple[PerRow, PerRow]:
        return np.exp(bernoulli_derivatives(self.zero_link, False, eta, 0).value), -self.zero_link.slope(eta)

    def derivatives(self, y: Counts, eta: Predictors, order: int) -> Derivatives:
        positive = y.values > 0
        size = _truncated(self.counts, y, eta, order)
        crossing = bernoulli_derivatives(self.zero_link, positive, self.zero_predictor(eta), order)
        gradient = [np.where(positive, entry, 0.0) for entry in size.gradient]
        curvature: list[list[PerRow]] = [
            [np.where(positive, entry, 0.0) for entry in row] for row in size.curvature
        ]
        if order > 1:
            curvature.append([*[0.0] * len(gradient), crossing.curvature[0][0]])
        value = crossing.value + np.where(positive, size.value, 0.0)
        return Derivatives(value, [*gradient, *crossing.gradient], curvature)

    def factor(self, eta: Predictors, order: int = 0) -> tuple[PerRow, list[PerRow]]:
        factor, gradient = Truncated(self.counts).factor(eta, order)
        crossing = bernoulli_derivatives(self.zero_link, True, self.zero_predictor(eta), order)
        return np.exp(crossing.value) * factor, [*gradient, *crossing.gradient]

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        counts = Truncated(self.counts).draw(eta, rng)
        return counts * (rng.random(counts.shape) < self.zero_link.inverse(self.zero_predictor(eta)))


@dataclass(frozen=True)
class Inflated(Wrapper):
    zeros = "inflation"
    title = "zero-inflated"
    zero_prefix = "inflate_"
    event = "an extra (structural) zero"
    is_mixture = True

    def derivatives(self, y: Counts, eta: Predictors, order: int) -> Derivatives:
        count, logit = self.counts.derivatives(y, eta, order), self.zero_predictor(eta)
        # The log-odds that the row is an extra zero, given its count.
        log_odds = np.where(y.values > 0, -np.inf, logit - count.value)
        not_extra, counted = log_sigmoid(-logit), log_sigmoid(-log_odds)
        value = not_extra + np.where(log_odds > 0, logit, count.value) - log_sigmoid(abs(log_odds))
        if not order:
            return Derivatives(value)
        share, other, extra = np.exp(counted), -np.expm1(counted), -np.expm1(not_extra)
        gradient = [*(share * entry for entry in count.gradient), other - extra]
        if order == 1:
            return Derivatives(value, gradient)
        mixed = [other * entry for entry in gradient[:-1]]
        curvature = [
            [share * entry - mixed[j] * count.gradient[k] for k, entry in enumerate(row)]
            for j, row in enumerate(count.curvature)
        ]
        return Derivatives(value, gradient, [*curvature, [*mixed, extra * np.exp(not_extra) - share * other]])

    def factor(self, eta: Predictors, order: int = 0) -> tuple[PerRow, list[PerRow]]:
        return expit(-self.zero_predictor(eta)), [
            *[0.0] * len(self.counts.parts),
            -expit(self.zero_predictor(eta)),
        ]

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        counts = self.counts.draw(eta, rng)
        return counts * (rng.random(counts.shape) < self.factor(eta)[0])
