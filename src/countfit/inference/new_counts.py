"""New counts: limits for one, and draws of many."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.design.block import Block
from countfit.families import Likelihood, Poisson, QuasiPoisson
from countfit.families.special import LEAST_MEAN
from countfit.families.tabulated import in_steps
from countfit.inference.analysis import Analysis
from countfit.model.fitted import FittedModel

CLEARLY_DISPERSED = 1.25


@dataclass(frozen=True)
class NewCount:
    """Limits for a new count: quantiles, with the mean moved outwards to cover its own error."""

    distribution: Likelihood
    scale: float
    level: float
    whole: bool

    @staticmethod
    def of(analysis: Analysis, is_robust: bool, level: float) -> "NewCount":
        """Robust errors say that the Poisson's variance is not trusted, so a clearly larger one is used."""
        distribution, scale = analysis.new_counts, analysis.scale if analysis.overdispersed is None else 1.0
        if distribution.family.is_scaled and scale > 0:  # a new row is taken to have the average weight
            scale /= analysis.design.totals.mean_weight
            distribution = analysis.family.scaled(scale)
        if is_robust and type(distribution) is Poisson and analysis.cautious_scale > CLEARLY_DISPERSED:
            scale = analysis.cautious_scale
            distribution = QuasiPoisson(link=distribution.link).scaled(scale)
        whole = analysis.design.totals.whole and distribution.support.lowest >= 0
        return NewCount(distribution, scale if scale > 0 else 1.0, level, whole)

    def limits(self, eta: list[PerRow], slope: Array, error: Array, critical: float) -> list[Array]:
        variance = self.scale * self.distribution.variance(eta)
        widening = critical * (np.sqrt(variance + error**2) - np.sqrt(variance))
        shift = np.where(widening > 0, widening / np.maximum(slope, 1e-300), 0.0)
        family = self.distribution.family
        shift = np.minimum(shift, 10.0) if family.link.power is None else shift
        least = LEAST_MEAN if family.needs_positive_predictor else -np.inf
        return [self._limit(side, np.maximum(eta[0] + side * shift, least), eta[1:]) for side in (-1, 1)]

    def _limit(self, side: int, mean: Array, others: list[PerRow]) -> Array:
        def quantile(others: list[PerRow], mean: Array) -> Array:
            found = self.distribution.quantile(0.5 + side * self.level / 2, [mean, *others])
            return (np.floor if side < 0 else np.rint)(found) if self.whole else found

        if not self.whole or any(np.ptp(each) for each in others):
            return quantile(others, mean)
        return in_steps(partial(quantile, [np.ravel(each)[0] for each in others]), mean)


def draws(
    fitted: FittedModel, distribution: Likelihood, count: int, seed: int, block: Block
) -> Iterator[Array]:
    """New responses. Random effects are drawn afresh, once for each group in each simulation."""
    rng = np.random.default_rng([seed, 0, int(block.frame.take(slice(1)).positions[0])])
    for number in range(1, count + 1):
        posterior = fitted.posterior.redrawn([seed, number])
        own = fitted if posterior is fitted.posterior else replace(fitted, posterior=posterior)
        yield distribution.draw(own.predictors(block), rng)
