"""Residuals and influence, for each row of a block."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from countfit.arguments import require_choice, require_seed
from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.sample import observation_rows
from countfit.errors import CountfitError
from countfit.families import Likelihood
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.by_row import with_distribution
from countfit.inference.errors.rows import FULL_LEVERAGE
from countfit.model.fitted import FittedModel

KINDS = ("response", "pearson", "deviance", "standardized", "quantile")
MOST_SORTED = 2_000_000


class RowInfluence(NamedTuple):
    leverage: Array
    cooks_distance: Array


@dataclass(frozen=True)
class Residuals:
    fitted: FittedModel
    distribution: Likelihood
    scale: float
    coefficient_count: float
    seed: int = 0

    @staticmethod
    def of(analysis: Analysis, seed: int = 0) -> "Residuals":
        return Residuals(
            analysis.with_leverage, analysis.new_counts, analysis.scale, analysis.coefficient_count, seed
        )

    def require(self, kind: str) -> None:
        require_choice("kind", kind, KINDS)
        if kind == "quantile" and not self.distribution.family.has_likelihood:
            raise CountfitError(
                "Quantile residuals need a distribution, and a quasi family has only a mean and a variance. "
                f"Use kind='pearson', or fit {with_distribution(self.distribution.family)}."
            )
        if kind == "deviance" and not self.fitted.is_glm:
            raise CountfitError("This model has no deviance. Use kind='quantile' or 'pearson'.")

    def values(self, kind: str, block: Block) -> Array:
        return getattr(self, kind)(block)

    def response(self, block: Block) -> Array:
        return block.y.values - self.distribution.mean(self.fitted.predictors(block))

    def pearson(self, block: Block) -> Array:
        return self.fitted.pearson(block) * _root_weights(block)

    def deviance(self, block: Block) -> Array:
        family, eta = self.fitted.likelihood.family, self.fitted.predictors(block)
        size = np.sqrt(np.maximum(family.deviance(block.y, eta), 0.0))
        return np.copysign(size, block.y.values - family.mean(eta)) * _root_weights(block)

    def standardized(self, block: Block) -> Array:
        """Deviance residuals, or Pearson's where there is no deviance, over their standard deviation."""
        residual = self.deviance(block) if self.fitted.is_glm else self.pearson(block)
        return residual / np.sqrt(self.scale * _rest(self.leverage(block)))

    def quantile(self, block: Block) -> Array:
        """Dunn and Smyth's: standard normal if the model is right."""
        y, eta = block.y.values, self.fitted.predictors(block)
        if not self.distribution.family.is_count:
            return self.pearson(block) / np.sqrt(self.scale)
        own = self.distribution.pmf(y, eta)
        upper = self.distribution.above(y, eta) + own * _uniform(block.frame.positions, self.seed)
        return -ndtri(np.clip(upper, 1e-300, 1 - 1e-16))

    def leverage(self, block: Block) -> Array:
        """The variance of the fitted mean over that of the response, which for a GLM is the hat value."""
        if self.fitted.is_glm:
            return self.fitted.leverage(self.fitted.scores(block))
        eta = self.fitted.predictors(block)
        own = self.fitted.variance_of(block, self.distribution.mean_gradient(eta))
        return np.minimum(own * block.row_weights / np.maximum(self.distribution.variance(eta), 1e-13), 1.0)

    def influence(self, block: Block) -> RowInfluence:
        """Cook's distance is the size of the one-step change in all coefficients when a row is left out.

        Random effects follow that change, but are no part of its size.
        """
        leverage = self.leverage(block)
        if self.fitted.is_glm:
            shift = self.pearson(block) ** 2 * leverage
        else:
            scores = self.fitted.derivatives(block).gradient
            quadratic = self.fitted.variance_forms(block, scores, 1.0)[0]
            shift = quadratic(self.fitted.covariance) * block.row_weights**2
        distance = shift / (self.scale * max(self.coefficient_count, 1) * _rest(leverage) ** 2)
        return RowInfluence(leverage, distance)


def residual_column(analysis: Analysis, kind: str | None, seed: int) -> pd.Series:
    kind = kind or ("deviance" if analysis.fitted.is_glm else "pearson")
    residuals = Residuals.of(analysis, require_seed(seed))
    residuals.require(kind)
    return analysis.rows.column(partial(residuals.values, kind), kind)


def influence_table(analysis: Analysis) -> pd.DataFrame:
    residuals = Residuals.of(analysis)
    return analysis.rows.per_row(residuals.influence, RowInfluence._fields)


def _root_weights(block: Block) -> Array | float:
    return 1.0 if block.weights is None else np.sqrt(block.weights)


def _rest(leverage: Array) -> Array:
    """1 - leverage; NaN for a row that is fitted exactly, as in R."""
    return np.where(leverage > FULL_LEVERAGE, np.nan, 1 - leverage)


def _uniform(positions: Array, seed: int) -> Array:
    """A uniform number for each row from its position alone (SplitMix64), whatever the blocks."""
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    state = positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + start
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return ((state >> np.uint64(11)) + 0.5) / 2.0**53


@remembered
def residual_quantiles(analysis: Analysis) -> Array:
    """The five numbers that R's summary shows. Beyond `MOST_SORTED` rows the middle three are a sample's."""
    residuals = Residuals.of(analysis)
    read = residuals.deviance if analysis.fitted.is_glm else residuals.pearson
    stride = analysis.stride(MOST_SORTED)

    def choose(block: Block) -> tuple[Array, Array]:
        values = read(block)
        is_whole = stride == 1 and block.frequency is None
        chosen = values if is_whole else values[observation_rows(block, stride)]  # the whole needs no copy
        return chosen, np.array([values.min(), values.max()])

    def summarise(found: list[tuple[Array, Array]]) -> Array:
        some, ends = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
        some.sort()  # several times faster than np.quantile's selection
        places = np.arange(1, 4) / 4 * (len(some) - 1)
        below, above = some[np.floor(places).astype(int)], some[np.ceil(places).astype(int)]
        return np.array([ends.min(), *(below + places % 1 * (above - below)), ends.max()])

    return analysis.rows.gather(choose, summarise)
