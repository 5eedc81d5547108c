"""The default family: Poisson if the data allow it, else what their dispersion calls for."""

from typing import NamedTuple

from countfit.design.spec import DISPERSION
from countfit.families import Family, NegBin, QuasiPoisson
from countfit.inference.analysis import Analysis
from countfit.inference.overdispersion import boundary_test, score_tests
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
    """`problem` has Poisson counts."""
    link, design = problem.likelihood.family.link, problem.design

    def fit(family: Family) -> Analysis:
        return Analysis.of(problem.with_family(family))

    if not design.totals.whole:
        reason = "The response has fractional values, which only quasi-Poisson can take."
        return Choice(fit(QuasiPoisson(link=link)), True, reason)
    if design.absorbed:
        reason = "With absorbed effects, Poisson estimates stay consistent whatever the dispersion."
        return Choice(Analysis.of(problem), True, reason)
    if DISPERSION in design.parts:
        reason = "A dispersion formula needs a family that has a dispersion."
        negbin = fit(NegBin(link=link))
        if negbin.fitted.likelihood.family.is_poisson:
            reason = (
                "No row is overdispersed, so the dispersion formula has nothing to describe and was left out."
            )
            return Choice(Analysis.of(problem.without_part(DISPERSION)), False, reason)
        return Choice(negbin, True, reason)
    poisson = Analysis.of(problem)
    if problem.likelihood.zeros or design.random:
        negbin = fit(NegBin(link=link))
        statistic, p = boundary_test(poisson, poisson.maximum, negbin.maximum)
        test = f"likelihood ratio {statistic:.3g}, {p_equals(p)}"
        if p >= OVER_LEVEL:
            return Choice(poisson, False, f"Within this model the counts show no overdispersion ({test}).")
        reason = f"Within this model the counts are still overdispersed ({test})."
        return Choice(negbin, True, reason, poisson.coefficients)
    tests = score_tests(poisson, exact=False)
    if tests is None:
        return Choice(poisson, False, "The model fits every row exactly, so the dispersion cannot be tested.")
    scores = f"score tests z = {tests.z[0]:.1f} and {tests.z[1]:.1f}"
    if min(tests.over) < OVER_LEVEL:
        reason = f"The counts vary more than Poisson counts do ({scores}, {p_equals(min(tests.over))})."
        negbin = fit(NegBin(link=link))
        if negbin.fitted.likelihood.family.is_poisson:
            reason += " The excess does not grow with the mean as a negative binomial's does."
            return Choice(fit(QuasiPoisson(link=link)), True, reason)
        return Choice(negbin, True, reason, poisson.coefficients)
    if min(tests.under) < UNDER_LEVEL:
        reason = f"The counts vary less than Poisson counts do ({scores}, {p_equals(min(tests.under))})."
        return Choice(fit(QuasiPoisson(link=link)), True, reason)
    if poisson.nobs < FEW_ROWS and min(tests.over) < DOUBT_LEVEL:
        reason = f"The counts pass as Poisson ({scores}), but so few cannot rule out overdispersion."
        return Choice(poisson, True, reason)
    return Choice(poisson, False, f"The counts vary as Poisson counts do ({scores}).")
