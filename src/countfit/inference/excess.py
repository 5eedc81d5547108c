"""A negative binomial for the counts around a Poisson fit's means.

A squared Pearson residual has the mean (1 - leverage) (1 + excess), where the excess is a constant in one
negative binomial and proportional to the mean in the other. Each is fitted by that moment, which unlike the
likelihood allows for the many effects that may have been absorbed.
"""

import numpy as np

from countfit.data.arrays import Array
from countfit.data.counts import Counts
from countfit.data.table import Rows
from countfit.design.block import Block
from countfit.design.sample import observations
from countfit.families import Family, NegBin, NegBin1
from countfit.model.fitted import FittedModel

LEAST_Z = 2.0  # below it, the excess may be chance


def matching_negbin(fitted: FittedModel, rows: Rows, stride: float) -> Family | None:
    """The more likely of the two, or None if the counts show no excess."""

    def read(block: Block) -> Array:
        some = observations(block, stride)
        mean = fitted.likelihood.mean(fitted.predictors(some))
        return np.array([some.y.values, mean, 1 - np.clip(fitted.leverage(fitted.scores(some)), 0, 1)])[
            :, mean > 1e-12
        ]

    y, mean, rest = rows.gather(read, np.hstack)
    excess = ((y - mean) ** 2 - y + (1 - rest) * mean) / np.maximum(mean, 0.02)
    if not excess.sum() > LEAST_Z * np.sqrt(2 * rest.sum()):
        return None
    link = fitted.family.link
    candidates: list[Family] = [NegBin(theta=float(rest @ mean / excess.sum()), link=link)]
    if link.name in NegBin1.links:
        candidates.append(NegBin1(alpha=float(excess.sum() / rest.sum())))
    return max(
        candidates, key=lambda family: np.sum(family.derivatives(Counts(y), [link.forward(mean)], 0).value)
    )
