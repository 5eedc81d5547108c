"""An analysis: a fitted model with the rows that it came from, and results that are worked out once."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.data.table import Rows, Table
from countfit.design.block import Block
from countfit.design.design import Design
from countfit.design.spec import DISPERSION, MEAN
from countfit.errors import CountfitError
from countfit.families import Family, Likelihood
from countfit.inference.excess import matching_negbin
from countfit.model.fitted import Coefficients, FittedModel
from countfit.model.from_solution import fitted_model
from countfit.model.wording import Part, describe_parts
from countfit.optimize.finish import Solution
from countfit.optimize.problem import Problem
from countfit.optimize.solve import solve, solve_from

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Request:
    """What `fit` was asked for, and what it has to say of its choices."""

    options: Mapping[str, Any] = field(default_factory=dict)
    reason: str = ""  # why family="auto" chose as it did
    is_doubted: bool = False  # then the family's variance is not trusted for the errors
    poisson: Coefficients | None = None  # the fit that "auto" set aside
    data_notes: Sequence[str] = ()
    source: Table | None = None  # with all its columns


class Analysis:
    """A loaded model has no `problem`. It starts with its statistics and some results filled in."""

    def __init__(self, solved: tuple[Problem, Solution] | None, request: Request | None = None) -> None:
        self._solved, self.request = solved, request or Request()
        self.passes = 0  # that the fit made over a Dask table
        self.results: dict[tuple[Any, ...], Any] = {}  # of `remembered` functions

    @staticmethod
    def of(problem: Problem) -> "Analysis":
        return Analysis((problem, solve(problem)))

    def refit(self, problem: Problem, start: Array | None = None) -> "Analysis":
        """The fit of a related problem. From a `start`, only the nearest peak is roughly climbed."""
        return Analysis((problem, solve(problem) if start is None else solve_from(problem, start)))

    @property
    def has_data(self) -> bool:
        return self._solved is not None

    def _require_data(self) -> tuple[Problem, Solution]:
        if self._solved is None:
            raise CountfitError(
                "This needs the data, which a saved model does not hold. Pass new rows where the method "
                "takes them, or fit the model again."
            )
        return self._solved

    @property
    def problem(self) -> Problem:
        """As it was posed, with the design's own columns."""
        return self._require_data()[0]

    @property
    def solution(self) -> Solution:
        return self._require_data()[1]

    @property
    def rows(self) -> Rows:
        return self.problem.rows

    @cached_property
    def fitted(self) -> FittedModel:
        return fitted_model(self.problem, self.solution)

    @cached_property
    def with_leverage(self) -> FittedModel:
        """The model for the fitted rows alone, with their leverage accurate however large the table."""
        posterior, solution = self.fitted.posterior, self.solution
        own = solution.problem.latent.covariance_in_rows(posterior, solution.information)
        if own is posterior.covariance:
            return self.fitted
        return replace(self.fitted, posterior=replace(posterior, covariance=own))

    @cached_property
    def maximum(self) -> float:
        """Of the log-likelihood itself, without any penalty, and with sampling weights that average 1."""
        problem, parameters = self.solution.problem, self.solution.parameters
        return (self.solution.value - problem.log_prior(parameters)[0]) * self.design.weight_shrinkage

    @cached_property
    def iterations(self) -> int:
        return self.solution.iterations

    @property
    def design(self) -> Design:
        return self.fitted.design

    @property
    def asked(self) -> Likelihood:
        return self.fitted.asked

    @property
    def family(self) -> Family:
        return self.fitted.family

    @property
    def coefficients(self) -> Coefficients:
        return self.fitted.coefficients

    @cached_property
    def parts(self) -> list[Part]:
        return describe_parts(self.fitted)

    @property
    def nobs(self) -> int:
        return self.design.totals.count

    @property
    def is_poisson_glm(self) -> bool:
        return self.fitted.is_glm and self.family.is_poisson

    def stride(self, size: int) -> float:
        """Between the observations of a sample of about this size."""
        return max(self.nobs / size, 1.0)

    @cached_property
    def absorbed_count(self) -> int:
        return self.problem.latent.effect_count - self.problem.latent.redundant_effects()

    @cached_property
    def coefficient_count(self) -> float:
        """A smooth counts by its effective degrees of freedom."""
        count = int(np.count_nonzero(~self.coefficients.aliased)) + self.absorbed_count
        return round(count + self.fitted.smooth_edf, 4) if self.design.has_smooths else count

    @cached_property
    def parameter_count(self) -> float:
        """Everything estimated, as AIC counts it."""
        dispersion = DISPERSION in self.asked.parts and DISPERSION not in self.design.parts
        layout = self.fitted.layout
        return self.coefficient_count + dispersion + self.family.is_scaled + layout.size - layout.width

    @cached_property
    def df_resid(self) -> float:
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
        return self._misfit[1] * self.design.weight_shrinkage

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
    def overdispersed(self) -> Family | None:
        """What new counts follow, if "auto" kept the Poisson's estimates for counts that vary more."""
        is_chosen = bool(self.request.reason) and self.request.is_doubted and self.design.totals.whole
        if not (is_chosen and self.is_poisson_glm and self.df_resid > 0):
            return None
        return matching_negbin(self.fitted, self.rows, self.stride(50_000))

    @property
    def new_counts(self) -> Likelihood:
        """The distribution that probabilities, limits for a new count and simulations use."""
        return self.overdispersed or self.distribution

    @cached_property
    def cautious_scale(self) -> float:
        """A scale for an unweighted row where the data give none: Pearson's, but at least 1 for counts."""
        observed = self._misfit[2] / self.df_resid if self.df_resid > 0 else 0.0
        return observed if observed > 0 and not self.design.totals.whole else max(observed, 1.0)

    @property
    def fallback_scale(self) -> float:
        """What multiplies the inverse information where robust errors cannot serve. Weights' units cancel."""
        return self.cautious_scale * self.design.totals.mean_weight

    def _null_maximum(self, likelihood: Likelihood) -> float:
        try:
            return self.refit(self.problem.emptied().using(likelihood)).maximum
        except CountfitError:
            if self.design.parts[MEAN].has_intercept:
                raise
            return -np.inf  # with no intercept and no terms, an identity link gives a mean of zero

    @cached_property
    def null_deviance(self) -> float:
        """With theta as fitted, for a negative binomial."""
        if not self.fitted.is_glm:
            return np.nan
        return self.deviance + 2 * (self.maximum - self._null_maximum(self.fitted.likelihood))

    @cached_property
    def null_loglik(self) -> float:
        if self.fitted.is_glm and DISPERSION not in self.asked.parts:
            return self._reported(self.maximum - (self.null_deviance - self.deviance) / 2)
        return self._null_maximum(self.asked)


def _misfit(fitted: FittedModel, block: Block) -> tuple[float, float, float]:
    """The deviance, and Pearson's statistic with and without weights."""
    deviance = 0.0
    if fitted.is_glm:
        deviance = block.total(fitted.likelihood.family.deviance(block.y, fitted.predictors(block)))
    squares = fitted.pearson(block) ** 2
    return deviance, block.total(squares), block.tally(squares)


class remembered(Generic[Arguments, Result]):
    """A function of an analysis and some plain arguments, whose result the analysis keeps."""

    def __init__(self, function: Callable[Concatenate[Analysis, Arguments], Result]) -> None:
        self.function, self.name, self.__doc__ = function, function.__name__, function.__doc__

    def __call__(self, analysis: Analysis, *arguments: Arguments.args, **none: Arguments.kwargs) -> Result:
        if (self.name, *arguments) not in analysis.results:
            self.remember(analysis, self.function(analysis, *arguments, **none), *arguments)
        return analysis.results[self.name, *arguments]

    def remember(self, analysis: Analysis, result: Result, *arguments: Any) -> None:
        analysis.results[self.name, *arguments] = result

    def if_known(self, analysis: Analysis, *arguments: Any) -> Result | None:
        return analysis.results.get((self.name, *arguments))
