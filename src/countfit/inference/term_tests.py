"""Tests of whole terms: analysis of deviance, or Wald tests where the errors are robust."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from countfit.design.terms import CodedTerm
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.errors.covariance import JointTest
from countfit.inference.errors.estimators import errors_of
from countfit.inference.few_events import NoEventsRule
from countfit.inference.results import ResultTable
from countfit.inference.tails import chi_squared
from countfit.linalg import square_root
from countfit.phrases import capital, listing

ANOVA_TYPES = (1, 2)
TOO_FEW_UNITS = (
    "too few clusters or rows support these contrasts together, so p is the least of their own p-values "
    "times "
    "their number, which is cautious."
)


class _Term(NamedTuple):
    part: str
    term: CodedTerm
    start: int  # of its part among the coefficients

    @property
    def places(self) -> list[int]:
        return [self.start + column for column in self.term.columns]


@remembered
def anova(analysis: Analysis, kind: int) -> ResultTable:
    design, errors = analysis.design, errors_of(analysis)
    terms = [
        _Term(part, term, span.start)
        for part, span in design.spans.items()
        for term in design.parts[part].terms
    ]
    names = [analysis.asked.prefix(own.part) + own.term.name for own in terms]
    refit = cache(partial(_refit, analysis))
    uses_wald = errors.is_robust or design.has_smooths
    tests, deviances, refitted = [], [], []
    for k, own in enumerate(terms):
        others = terms[k + 1 :] if kind == 1 else [t for t in terms if t != own and _contains(t, own)]
        later = frozenset(term for term in others if term.part == own.part)
        test, deviance = _wald_test(analysis, own, later) if uses_wald else None, np.nan
        if test is None:
            refitted.append(names[k])
            (large, large_count), (small, small_count) = refit(later), refit(later | {own})
            df = large_count - small_count
            deviance = max(2 * (large - small), 0.0) if df else 0.0
            test = deviance_test(
                analysis, deviance, df, bool(np.isinf(analysis.coefficients.values[own.places]).any())
            )
        tests.append(test)
        deviances.append(deviance)
    is_f = errors.has_own_df or np.isfinite(errors.df)
    columns = {
        "df": np.array([test.df for test in tests]),
        "statistic": np.array([test.statistic / (test.df or np.nan if is_f else 1) for test in tests]),
        "p": np.array([test.p for test in tests]),
    }
    short = ("Wald " if uses_wald else "deviance ") + ("F" if is_f else "chi-squared")
    method = f"Type {kind} {short} tests; {errors.method}"
    if not uses_wald:
        columns["deviance"] = np.array(deviances)
    elif refitted:
        method += f"; scaled deviance for {listing(refitted)}, as some estimates are infinite"
    residual_df = np.array([test.residual_df for test in tests])
    weak = [name for name, df in zip(names, residual_df, strict=True) if np.isnan(df)]
    notes = [f"{capital(listing(weak))}: {TOO_FEW_UNITS}"] if weak else []
    return ResultTable("term", names, columns, short, method, residual_df, notes)


def deviance_test(analysis: Analysis, deviance: float, df: int, is_separated: bool) -> JointTest:
    errors, rule = errors_of(analysis), NoEventsRule.of(analysis)
    statistic = deviance / rule.scale
    if df and is_separated and rule.is_exact:
        return JointTest(statistic, df, errors.df, rule.p(deviance / 2, df))
    return JointTest(statistic, df, errors.df, chi_squared(statistic, df, errors.df))


def _contains(outer: _Term, inner: _Term) -> bool:
    return set(inner.term.variables) <= set(outer.term.variables)


def _refit(analysis: Analysis, without: frozenset[_Term]) -> tuple[float, int]:
    """The maximum without some terms, and the number of coefficients that are not aliased."""
    if not without:
        return analysis.maximum, int(np.count_nonzero(~analysis.coefficients.aliased))
    problem = analysis.problem.using(analysis.fitted.likelihood if analysis.fitted.is_glm else analysis.asked)
    for part in analysis.design.parts:
        problem = problem.without(
            part, [k for entry in without if entry.part == part for k in entry.term.columns]
        )
    smaller = analysis.refit(problem)
    kept = (
        (smaller.solution.problem.columns(part), linear) for part, linear in analysis.design.parts.items()
    )
    return smaller.maximum, sum(
        int((np.union1d(own.columns, np.flatnonzero(own.limits)) < linear.named_width).sum())
        for own, linear in kept
    )


def _wald_test(analysis: Analysis, own: _Term, later: frozenset[_Term]) -> JointTest | None:
    """Of the term in the model without the later ones. None if a coefficient is not finite."""
    coefficients, errors = analysis.coefficients, errors_of(analysis)
    rest, places = (
        [k for term in some for k in term.places if not coefficients.aliased[k]] for some in (later, [own])
    )
    if not np.isfinite(coefficients.values[rest + places]).all():
        return None
    if not places:
        return JointTest(0.0, 0, errors.df, np.nan)
    gradients, values = coefficients.gradients[places], coefficients.values[places]
    if rest:  # take off what the later terms' estimates predict of this one's
        others = coefficients.gradients[sorted(rest)]
        root = square_root(analysis.fitted.covariance if errors.is_default else errors.covariance)
        slopes = np.linalg.lstsq((others @ root).T, (gradients @ root).T)[0].T
        gradients, values = gradients - slopes @ others, values - slopes @ coefficients.values[sorted(rest)]
    return errors.joint(gradients, values)
