"""The frozen result of a fit, in the user's terms. What needs another pass is computed when first used."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.data.table import Rows
from countfit.design.block import Block
from countfit.design.model import Model
from countfit.design.spec import DISPERSION
from countfit.engine.effects import Absorbed
from countfit.engine.finish import Solution
from countfit.engine.linear import Information
from countfit.engine.problem import Problem
from countfit.errors import CountfitError
from countfit.families import Family, Likelihood, Poisson
from countfit.inference.coefficients import Coefficients, user_coefficients
from countfit.inference.fitted import Fitted
from countfit.inference.null import null_maximum


class Origin(NamedTuple):
    """The parts of an estimate that refer to the data."""

    base: Problem  # with the design's own columns
    solution: Solution
    problem: Problem  # the one that `fitted` solves, with theta fixed where R fixes it


@dataclass
class Estimate:
    model: Model
    fitted: Fitted
    asked: Likelihood  # with its dispersion still free
    family: Family  # with its dispersion as estimated
    maximum: float
    information: Information
    iterations: int
    ridge: Array | None = None
    origin: Origin | None = None  # a loaded model has none

    def _require_origin(self) -> Origin:
        if self.origin is None:
            raise CountfitError(
                "This needs the data, which a saved model does not hold. Pass new rows where the method "
                "takes them, or fit the model again."
            )
        return self.origin

    @property
    def base(self) -> Problem:
        return self._require_origin().base

    @property
    def solution(self) -> Solution:
        return self._require_origin().solution

    @property
    def problem(self) -> Problem:
        return self._require_origin().problem

    @property
    def rows(self) -> Rows:
        return self.problem.rows

    @property
    def nobs(self) -> int:
        return self.model.census.count

    @property
    def is_poisson_glm(self) -> bool:
        return self.fitted.is_glm and isinstance(self.family, Poisson)

    def stride(self, size: int) -> float:
        """Between the observations of a sample of about this size."""
        return max(self.nobs / size, 1.0)

    @cached_property
    def coefficients(self) -> Coefficients:
        return user_coefficients(self.model, self.asked, self.fitted, self.ridge)

    @property
    def group_sd(self) -> float:
        return float(self.fitted.parameters[-1]) if self.fitted.layout.has_group else np.nan

    @cached_property
    def absorbed_count(self) -> int:
        if not self.model.absorbed:
            return 0
        return self.fitted.layout.effect_count - self.problem.shared[Absorbed].redundant()

    @cached_property
    def effect_slack(self) -> Array | None:
        """A change in the absorbed effects that leaves every fitted row alone, and nothing else by chance."""
        if len(self.model.absorbed) < 2:
            return None
        return self.problem.shared[Absorbed].slack()

    @cached_property
    def coefficient_count(self) -> int:
        return int(np.count_nonzero(~self.coefficients.aliased)) + self.absorbed_count

    @cached_property
    def parameter_count(self) -> int:
        """Everything estimated, as AIC counts it."""
        dispersion = DISPERSION in self.asked.parts and DISPERSION not in self.model.designs
        return self.coefficient_count + dispersion + self.family.is_scaled + self.fitted.layout.has_group

    @cached_property
    def df_resid(self) -> int:
        return self.nobs - (self.coefficient_count if self.fitted.is_glm else self.parameter_count)

    @cached_property
    def loglik(self) -> float:
        return self._reported(self.maximum)

    @property
    def aic(self) -> float:
        return 2 * self.parameter_count - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.nobs) * self.parameter_count - 2 * self.loglik

    def _reported(self, maximum: float) -> float:
        def log_weights() -> float:
            return self.rows.sum(lambda b: 0.0 if b.weights is None else b.tally(np.log(b.weights)))

        return float(self.family.loglik(maximum, self.nobs, log_weights))

    @cached_property
    def _misfit(self) -> tuple[float, float, float]:
        return self.rows.sum(partial(_misfit, self.fitted))

    @cached_property
    def deviance(self) -> float:
        return max(self._misfit[0], 0.0) if self.fitted.is_glm else np.nan

    @cached_property
    def pearson(self) -> float:
        return self._misfit[1]

    @cached_property
    def dispersion(self) -> float:
        return self.pearson / self.df_resid if self.df_resid > 0 else np.nan

    @cached_property
    def scale(self) -> float:
        """What multiplies the family's variance."""
        return self.dispersion if self.family.is_scaled else 1.0

    @cached_property
    def scaled_family(self) -> Family:
        """With its scale as estimated, if it has one."""
        return self.family.scaled(self.scale)

    @cached_property
    def distribution(self) -> Likelihood:
        """Of a row's response, given `fitted.predictors`."""
        if not self.family.is_scaled:
            return self.fitted.distribution
        return self.family.scaled(self.scale if self.scale > 0 else 1.0)

    @cached_property
    def cautious_scale(self) -> float:
        """A scale for an unweighted row where the data give none: Pearson's, but at least 1 for counts."""
        observed = self._misfit[2] / self.df_resid if self.df_resid > 0 else 0.0
        return observed if observed > 0 and not self.model.census.whole else max(observed, 1.0)

    @property
    def fallback_scale(self) -> float:
        """What multiplies the inverse information where robust errors cannot serve. Weights' units cancel."""
        return self.cautious_scale * self.model.census.mean_weight

    @cached_property
    def _null_maximum(self) -> float:
        """With theta as fitted, for a negative binomial."""
        return null_maximum(self.base, self.fitted.likelihood if self.fitted.is_glm else self.asked)

    @cached_property
    def null_deviance(self) -> float:
        return self.deviance + 2 * (self.maximum - self._null_maximum) if self.fitted.is_glm else np.nan

    @cached_property
    def null_loglik(self) -> float:
        if self.fitted.is_glm and DISPERSION in self.asked.parts:
            return null_maximum(self.base, self.asked)
        return self._reported(self._null_maximum)


def _misfit(fitted: Fitted, block: Block) -> tuple[float, float, float]:
    """The deviance, and Pearson's statistic with and without weights."""
    deviance = 0.0
    if fitted.is_glm:
        deviance = block.total(fitted.likelihood.family.deviance(block.y, fitted.predictors(block)))
    squares = fitted.pearson(block) ** 2
    return deviance, block.total(squares), block.tally(squares)
