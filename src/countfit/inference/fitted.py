"""A fitted model as a function of a block of rows. It holds no data, so it can be saved or sent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.lazy import cached_property
from countfit.design.block import Block
from countfit.design.coded import Coded
from countfit.engine.layout import Layout
from countfit.families import Likelihood
from countfit.families.averaged import Averaged
from countfit.families.base import Derivatives
from countfit.families.special import LEAST_MEAN
from countfit.inference.effect_variance import EffectVariance


@dataclass(frozen=True)
class Intercepts:
    """Predicted random intercepts. A last entry stands for groups that were not seen."""

    values: Array
    variances: Array  # given the parameters
    slopes: Array  # of each value in the parameters


@dataclass(frozen=True)
class Fitted:
    likelihood: Likelihood
    layout: Layout
    parameters: Array
    is_glm: bool  # then errors use the expected information, with any theta held fixed
    effect_variance: EffectVariance | None = None
    intercepts: Intercepts | None = None
    edge: tuple[float, float] | None = None  # predictors below the first are zero; weights take the second

    @cached_property
    def distribution(self) -> Likelihood:
        return self.likelihood if self.intercepts is None else Averaged(self.likelihood)

    def predictors(self, block: Block, keep: bool = True) -> list[PerRow]:
        """Those of `distribution`. Nearly every result starts from them, so the block keeps them."""
        owner, eta = block.memo.get("predictors", (None, None))
        if owner is not self:
            eta = self._predictors(block)
            block.memo.update({"predictors": (self, eta)} if keep else {})
        return list(eta)

    def _predictors(self, block: Block) -> list[PerRow]:
        eta = self.layout.predictors(block, self.parameters)
        if self.edge is not None:
            eta[0] = np.where(abs(eta[0]) < self.edge[0], LEAST_MEAN, eta[0])
        if self.likelihood.family.needs_positive_predictor:
            eta[0] = np.maximum(eta[0], LEAST_MEAN)
        if self.intercepts is not None:
            codes = self._groups(block)
            unseen = codes == len(self.intercepts.values) - 1
            eta = [eta[0] + self.intercepts.values.take(codes), *eta[1:], self.parameters[-1] * unseen]
        return eta

    def _groups(self, block: Block) -> Array:
        assert self.intercepts is not None
        codes = np.full(len(block), -1) if block.group is None else block.group.codes
        return codes % len(self.intercepts.values)

    def derivatives(self, block: Block) -> Derivatives:
        """Each row's score and information as the errors use them, before its weight."""
        eta = self.predictors(block, keep=False)[: len(self.layout.spans)]
        if not self.is_glm:
            return self.likelihood.derivatives(block.y, eta, 2)
        family = self.likelihood.family
        if self.edge is not None:
            eta[0] = np.where(eta[0] < self.edge[0], self.edge[1], eta[0])
        if family.is_canonical:
            return Derivatives(None, [block.y.values - family.mean(eta)], [[family.variance(eta)]])
        weight = family.working_weight(eta)
        score = (block.y.values - family.mean(eta)) * (weight / np.maximum(family.link.slope(eta[0]), 1e-300))
        return Derivatives(None, [score], [[weight]])

    def covariances(self, block: Block, covariance: Array, effect_scale: float = 1.0) -> list[list[PerRow]]:
        """For each row, the lower triangle of its predictors' covariance."""
        parts = [(block.matrix(part), span) for part, span in self.layout.spans.items()]
        table = [
            [matrix.quadratic(covariance[rows, columns], other) for other, columns in parts[: j + 1]]
            for j, (matrix, rows) in enumerate(parts)
        ]
        if self.effect_variance is not None:
            table[0][0] = table[0][0] + effect_scale * self.effect_variance.of_rows(block.effects)
        return table

    def variance_of(
        self, block: Block, slopes: Sequence[PerRow], covariance: Array, effect_scale: float
    ) -> Array:
        """By the delta method, for a function with these slopes in the predictors."""
        table = self.covariances(block, covariance, effect_scale)
        variance = symmetric_sum(table, lambda j, k: slopes[j] * slopes[k])
        if self.intercepts is not None:
            codes, moved = self._groups(block), self.intercepts.slopes @ covariance
            own = np.einsum("gp,gp->g", moved, self.intercepts.slopes) + self.intercepts.variances
            slope, groups = np.where(codes == len(own) - 1, slopes[-1], slopes[0]), Coded(codes, len(own))
            shared = sum(
                slopes[k] * block.matrix(part).group_dot(moved[:, span], groups)
                for k, (part, span) in enumerate(self.layout.spans.items())
            )
            variance = variance + slope * (2 * shared + slope * own.take(codes))
        return np.maximum(block.spread(variance), 0.0)

    def leverage(self, block: Block, inverse: Array, found: Derivatives) -> Array:
        """Of a single observation, for any number of predictors."""
        table = self.covariances(block, inverse)
        trace = symmetric_sum(table, found.between)
        return block.spread(trace) if block.weights is None else trace * block.weights

    def pearson(self, block: Block) -> Array:
        """Residuals over their standard deviations, before weights and any scale."""
        eta = self.predictors(block)
        residual = block.y.values - self.distribution.mean(eta)
        variance = self.distribution.variance(eta)
        if block.pins:  # at a limit the residual and its variance are both nothing, but for rounding
            return np.where(variance > 1e-13, residual / np.sqrt(np.maximum(variance, 1e-13)), 0.0)
        return residual / np.sqrt(np.maximum(variance, 1e-300))


def symmetric_sum(triangle: Sequence[Sequence[PerRow]], factor: Callable[[int, int], PerRow]) -> PerRow:
    """The sum of a symmetric table's entries times their factors, from its lower triangle."""
    products = (
        entry * factor(j, k) if j == k else 2 * entry * factor(j, k)
        for j, line in enumerate(triangle)
        for k, entry in enumerate(line)
    )
    return reduce(np.add, products)
