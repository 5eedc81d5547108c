"""The default family: Poisson if the data allow it, else what their dispersion calls for."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.design.spec import DISPERSION
from countfit.families import Family, relatives
from countfit.inference.analysis import Analysis
from countfit.inference.overdispersion import boundary_test, score_tests
from countfit.inference.tails import chi_squared
from countfit.model.fitted import Coefficients
from countfit.optimize.problem import Problem
from countfit.phrases import p_equals

# Missed overdispersion makes intervals too narrow; missed underdispersion only makes them too wide.
OVER_LEVEL, UNDER_LEVEL = 0.05, 0.025
FEW_ROWS, DOUBT_LEVEL = 100, 0.35  # in so few rows the tests miss overdispersion that would matter


class Choice(NamedTuple):
    analysis: Analysis
    is_doubted: bool  # whether the errors should be robust, unless options or grouping decide
    reason: str
    poisson: Coefficients | None = None  # the fit that was set aside


def choose(problem: Problem) -> Choice:
    """`problem` has Poisson counts, or binomial ones."""
    (_, overdispersed, quasi), design = relatives(problem.likelihood.family), problem.design

    def fit(family: Family) -> Analysis:
        return Analysis.of(problem.with_family(family))

    if not design.totals.whole:
        reason = "The response has fractional values, which only quasi-Poisson can take."
        return Choice(fit(quasi), True, reason)
    if design.absorbed:
        reason = "With absorbed effects, Poisson estimates stay consistent whatever the dispersion."
        return Choice(Analysis.of(problem), True, reason)
    if DISPERSION in design.parts:
        reason = "A dispersion formula needs a family that has a dispersion."
        negbin = fit(overdispersed)
        if _is_at_limit(negbin):
            reason = (
                "No row is overdispersed, so the dispersion formula has nothing to describe and was left out."
            )
            return Choice(Analysis.of(problem.without_part(DISPERSION)), False, reason)
        return Choice(negbin, True, reason)
    poisson = Analysis.of(problem)
    if problem.likelihood.zeros or design.random:
        negbin = fit(overdispersed)
        statistic, p = boundary_test(poisson, poisson.maximum, negbin.maximum)
        test = f"likelihood ratio {statistic:.3g}, {p_equals(p)}"
        if p >= OVER_LEVEL:
            return Choice(poisson, False, f"Within this model the counts show no overdispersion ({test}).")
        reason = f"Within this model the counts are still overdispersed ({test})."
        return Choice(negbin, True, reason, poisson.coefficients)
    if design.spec.trials is not None:
        return _out_of_total(poisson, fit(overdispersed), partial(fit, quasi))
    tests = score_tests(poisson, exact=False)
    if tests is None:
        return Choice(poisson, False, "The model fits every row exactly, so the dispersion cannot be tested.")
    scores = f"score tests z = {tests.z[0]:.1f} and {tests.z[1]:.1f}"
    if min(tests.over) < OVER_LEVEL:
        reason = f"The counts vary more than Poisson counts do ({scores}, {p_equals(min(tests.over))})."
        negbin = fit(overdispersed)
        if _is_at_limit(negbin):
            reason += " The excess does not grow with the mean as a negative binomial's does."
            return Choice(fit(quasi), True, reason)
        return Choice(negbin, True, reason, poisson.coefficients)
    if min(tests.under) < UNDER_LEVEL:
        reason = f"The counts vary less than Poisson counts do ({scores}, {p_equals(min(tests.under))})."
        return Choice(fit(quasi), True, reason)
    if _leaves_doubt(poisson, min(tests.over)):
        reason = f"The counts pass as Poisson ({scores}), but so few cannot rule out overdispersion."
        return Choice(poisson, True, reason)
    return Choice(poisson, False, f"The counts vary as Poisson counts do ({scores}).")


def _leaves_doubt(analysis: Analysis, p: float) -> bool:
    return analysis.nobs < FEW_ROWS and p < DOUBT_LEVEL


def _is_at_limit(analysis: Analysis) -> bool:
    return not analysis.solution.problem.layout.spans.get(DISPERSION) or analysis.family.given == np.inf


def _out_of_total(binomial: Analysis, beta: Analysis, quasi: Callable[[], Analysis]) -> Choice:
    """The likelihood ratio finds an excess that grows with the total, and Pearson's statistic any other."""
    if binomial.df_resid < 1 or binomial.design.totals.exposure <= binomial.design.totals.weight:
        return Choice(binomial, False, "These rows leave no room for overdispersion, so it cannot be tested.")
    statistic, p = boundary_test(binomial, binomial.maximum, beta.maximum)
    ratio, upper = binomial.dispersion, chi_squared(binomial.pearson, binomial.df_resid)
    tests = f"likelihood ratio {statistic:.3g}, {p_equals(p)}; Pearson's ratio {ratio:.3g}"
    if p < OVER_LEVEL:
        return Choice(
            beta, True, f"The counts vary more than binomial counts do ({tests}).", binomial.coefficients
        )
    if upper < OVER_LEVEL or 1 - upper < UNDER_LEVEL:
        return Choice(
            quasi(),
            True,
            f"The counts vary {'more' if ratio > 1 else 'less'} than binomial counts do ({tests}).",
        )
    if _leaves_doubt(binomial, upper):
        return Choice(
            binomial,
            True,
            f"The counts pass as binomial ({tests}), but so few cannot rule out overdispersion.",
        )
    return Choice(binomial, False, f"The counts vary as binomial counts do ({tests}).")
