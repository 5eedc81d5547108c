"""Links: how a linear predictor gives the mean."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from countfit.data.arrays import PerRow


@dataclass(frozen=True)
class Link:
    name: str
    forward: Callable[[PerRow], PerRow]
    inverse: Callable[[PerRow], PerRow]
    slope: Callable[[PerRow], PerRow]  # of the mean in the predictor
    power: float | None = None  # where the mean is the predictor to this power
    ratio: str | None = None  # what exp(coefficient) is, if it is anything

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Callable[[str], "Link"], tuple[str]]:
        return link_named, (self.name,)


LOG = Link("log", np.log, np.exp, np.exp, ratio="rate ratio")
LOGIT = Link("logit", logit, expit, lambda eta: expit(eta) * expit(-eta), ratio="odds ratio")
CLOGLOG = Link(
    "cloglog",
    lambda chance: np.log(-np.log1p(-chance)),
    lambda eta: -np.expm1(-np.exp(eta)),
    lambda eta: np.exp(eta - np.exp(eta)),
    ratio="hazard ratio",
)
IDENTITY = Link("identity", np.positive, np.positive, np.ones_like, power=1.0)
SQRT = Link("sqrt", np.sqrt, np.square, lambda eta: 2 * eta, power=2.0)


def link_named(name: str) -> Link:
    return {link.name: link for link in (LOG, LOGIT, CLOGLOG, IDENTITY, SQRT)}[name]
