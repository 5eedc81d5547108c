"""The frozen result of a fit, in the user's terms. What needs another pass is computed when first used."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.data.table import Rows
from countfit.design.block import Block
from countfit.design.matrix import Matrix
from countfit.design.model import Model
from countfit.design.spec import DISPERSION, MEAN, ZERO
from countfit.engine.absorb import Absorbed
from countfit.engine.linear import Information
from countfit.engine.newton import DRIFT_STEP
from countfit.engine.problem import Problem
from countfit.engine.search import ascend
from countfit.engine.solve import Solution, finish, solve
from countfit.engine.starts import first_start
from countfit.errors import CountfitError
from countfit.families import DispersedFamily, Family, Likelihood, Wrapper
from countfit.inference.fitted import Fitted


class Coefficients(NamedTuple):
    """The coefficients that the user sees."""

    names: list[str]
    parts: list[str]
    values: Array  # NaN if aliased or undetermined, infinite if separated
    transform: Array  # from the working parameters; a row of NaN where the value is not finite
    aliased: Array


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
    # The rest refer to the data. A loaded model has none of them.
    working: Problem | None = None  # the problem that `fitted` solves
    original: Problem | None = None  # with the design's own columns
    solution: Solution | None = None

    def _with_data(self, problem: Problem | None) -> Problem:
        if problem is None:
            raise CountfitError(
                "This needs the data, which a saved model does not hold. Pass new rows where the method "
                "takes them, or fit the model again."
            )
        return problem

    @property
    def problem(self) -> Problem:
        return self._with_data(self.working)

    @property
    def base(self) -> Problem:
        return self._with_data(self.original)

    @property
    def rows(self) -> Rows:
        return self.problem.rows

    @property
    def nobs(self) -> int:
        return self.model.census.count

    def prefix(self, part: str) -> str:
        if part == ZERO and isinstance(self.asked, Wrapper):
            return self.asked.prefix
        return "" if part == MEAN else f"{part}_"

    @cached_property
    def coefficients(self) -> Coefficients:
        layout = self.fitted.layout
        width = layout.width + layout.has_group
        names, parts, transforms, limits, aliased = [], [], [], [], []
        for part, design in self.model.designs.items():
            basis, transform = self.model.basis(part), np.zeros((design.width, width))
            absent = np.ones(design.width, dtype=bool)
            absent[basis.columns] = False
            if part in layout.spans:
                transform[:, layout.spans[part]] = basis.transform
                limits.append(basis.limits)
            else:  # the dispersion has gone to its Poisson limit in every row
                assert isinstance(self.family, DispersedFamily)
                flat = np.arange(design.width) < design.has_intercept
                limits.append(np.where(flat, self.family.poisson_at, np.nan))
            names += [self.prefix(part) + name for name in design.names]
            parts += [part] * design.width
            transforms.append(transform)
            aliased.append(absent & (basis.limits == 0))
        transform, limit, is_aliased = map(np.concatenate, (transforms, limits, aliased))
        if self.ridge is not None:
            moves = transform @ self.ridge[:width]
            limit = np.where((limit == 0) & (abs(moves) > DRIFT_STEP), np.copysign(np.inf, moves), limit)
        transform[is_aliased | (limit != 0)] = np.nan
        values = np.where(limit == 0, transform @ self.fitted.parameters[:width], limit)
        return Coefficients(names, parts, values, transform, is_aliased)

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
        return self.report_loglik(self.maximum)

    def report_loglik(self, maximum: float) -> float:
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

    def _null(self, likelihood: Likelihood) -> Solution:
        model = self.model.emptied()
        rows = self.base.rows.transform(partial(_empty_block, model.designs[MEAN].width))
        problem = Problem(likelihood, model, rows, self.base.has_group)
        if len(likelihood.parts) == 1 and not problem.has_group:
            return finish(ascend(problem, first_start(problem)))
        return solve(problem)

    @cached_property
    def _null_maximum(self) -> float:
        """With theta as fitted, for a negative binomial."""
        try:
            return self._null(self.fitted.likelihood if self.fitted.is_glm else self.asked).value
        except CountfitError:
            if self.working is None or self.model.designs[MEAN].has_intercept:
                raise
            return -np.inf  # with no intercept and no terms, an identity link gives a mean of zero

    @cached_property
    def null_deviance(self) -> float:
        return self.deviance + 2 * (self.maximum - self._null_maximum) if self.fitted.is_glm else np.nan

    @cached_property
    def null_loglik(self) -> float:
        if self.fitted.is_glm and DISPERSION in self.asked.parts:
            return self._null(self.asked).value
        return self.report_loglik(self._null_maximum)


def _misfit(fitted: Fitted, block: Block) -> tuple[float, float, float]:
    """The deviance, and Pearson's statistic with and without weights."""
    deviance = 0.0
    if fitted.is_glm:
        deviance = block.total(fitted.likelihood.family.deviance(block.y, fitted.predictors(block)))
    squares = fitted.pearson(block) ** 2
    return deviance, block.total(squares), block.tally(squares)


def _empty_block(width: int, block: Block) -> Block:
    return replace(block, matrices={MEAN: Matrix(np.ones((len(block), width)))}, effects=())
