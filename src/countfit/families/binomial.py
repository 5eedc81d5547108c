"""The binomial family for a response of 0 or 1. It is also the zero part of a hurdle."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.design.spec import Support
from countfit.families.base import Derivatives, Family, Predictors, Wording
from countfit.families.links import CLOGLOG, LOGIT, Link
from countfit.families.special import log_sigmoid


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
        won, lost = (np.log(chance), slope, slope * (hazard + slope - 1)), (-hazard, -hazard, hazard)
    else:  # the log link, under which a probability above one is impossible
        odds = hazard / np.maximum(-np.expm1(eta), 1e-300)
        won = np.where(eta < 0, eta, -np.inf), 1.0, 0.0
        lost = np.where(eta < 0, -np.log1p(odds), -np.inf), -odds, odds * (1 + odds)
    value, gradient, curvature = (np.where(success, *pair) for pair in zip(won, lost, strict=True))
    return Derivatives(value, [gradient][:order], [[curvature]] if order > 1 else [])


@dataclass(frozen=True)
class Binomial(Family):
    link: Link = field(default=LOGIT, kw_only=True)

    name = "binomial"
    title = "binomial"
    variance_formula = "mu * (1 - mu)"
    links = ("logit",)
    is_glm = True

    @property
    def support(self) -> Support:
        return Support(binary=True)

    @property
    def is_canonical(self) -> bool:
        return True

    def wording(self, part: str, response: str) -> Wording:
        return Wording(self.link.name, "Count part", f"P({response})", f"odds of {response}", self.link.ratio)

    def derivatives(self, y: Counts, eta: Predictors, order: int) -> Derivatives:
        return bernoulli_derivatives(self.link, y.values, eta[0], order)

    def variance(self, eta: Predictors) -> PerRow:
        return expit(eta[0]) * expit(-eta[0])

    def deviance(self, y: Counts, eta: Predictors) -> PerRow:
        return -2 * self.derivatives(y, eta, 0).value

    def prediction_deviance(self, y: Array, mean: Array) -> Array:
        return super().prediction_deviance(y, mean) + super().prediction_deviance(1 - y, 1 - mean)

    def pmf(self, count: PerRow, eta: Predictors) -> PerRow:
        return super().pmf(np.minimum(count, 1), eta) * np.less(count, 2)

    def above(self, count: PerRow, eta: Predictors) -> PerRow:
        return self.mean(eta) * np.less(count, 1)

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        return 1.0 * (rng.random(np.shape(eta[0])) < self.mean(eta))
