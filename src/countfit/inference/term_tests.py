"""Tests of whole terms: analysis of deviance, or Wald tests where the errors are robust."""

from functools import cache
from typing import NamedTuple

import numpy as np

from countfit.design.terms import CodedTerm
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.errors.covariance import Errors
from countfit.inference.errors.estimators import errors_of
from countfit.inference.results import ResultTable
from countfit.inference.tails import chi_squared
from countfit.linalg import unit_diagonal
from countfit.phrases import listing


class _Term(NamedTuple):
    part: str
    term: CodedTerm
    start: int  # of its part among the coefficients


@remembered
def anova(analysis: Analysis, kind: int) -> ResultTable:
    design, errors = analysis.design, errors_of(analysis)
    terms = [
        _Term(part, term, span.start)
        for part, span in design.spans.items()
        for term in design.parts[part].terms
    ]
    names = [analysis.asked.prefix(own.part) + own.term.name for own in terms]

    @cache
    def refit(without: frozenset[_Term]) -> tuple[float, int]:
        return _refit(analysis, without)

    residual_df = errors.df
    lines, refitted = [], []
    for k, own in enumerate(terms):
        others = terms[k + 1 :] if kind == 1 else [t for t in terms if t != own and _contains(t, own)]
        later = frozenset(term for term in others if term.part == own.part)
        found = _wald_change(analysis, errors, own, later) if errors.is_robust else None
        deviance = np.nan
        if found is None:
            refitted.append(names[k])
            (large, large_count), (small, small_count) = refit(later), refit(later | {own})
            df = large_count - small_count
            deviance = max(2 * (large - small), 0.0) if df else 0.0
            found = deviance / errors.scale, df
        statistic, df = found
        shown = statistic if np.isinf(residual_df) else statistic / df if df else np.nan
        lines.append((df, shown, chi_squared(statistic, df, residual_df), deviance))
    columns = {
        name: np.array([line[k] for line in lines])
        for k, name in enumerate(["df", "statistic", "p", "deviance"])
    }
    short = ("Wald " if errors.is_robust else "deviance ") + ("chi-squared" if np.isinf(residual_df) else "F")
    method = f"Type {kind} {short} tests; {errors.method}"
    if errors.is_robust:
        del columns["deviance"]
        if refitted:
            method += f"; scaled deviance for {listing(refitted)}, as some estimates are infinite"
    return ResultTable("term", names, columns, short, method)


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
    solution = analysis.refit(problem).solution
    kept = map(solution.problem.columns, analysis.design.parts)
    return solution.value, sum(len(np.union1d(own.columns, np.flatnonzero(own.limits))) for own in kept)


def _wald_change(
    analysis: Analysis, errors: Errors, own: _Term, later: frozenset[_Term]
) -> tuple[float, int] | None:
    """What the term adds to the Wald statistic of the later ones. None if a coefficient is not finite."""
    coefficients = analysis.coefficients

    def wald(terms: frozenset[_Term]) -> tuple[float, int]:
        places = sorted(entry.start + column for entry in terms for column in entry.term.columns)
        places = [place for place in places if not coefficients.aliased[place]]
        if not places:
            return 0.0, 0
        if not np.isfinite(coefficients.values[places]).all():
            raise ArithmeticError
        # An orthonormal basis of the hypothesis keeps nearly collinear terms accurate.
        covariance, scale = unit_diagonal(errors.covariance)
        basis, triangle = np.linalg.qr((coefficients.gradients[places] * scale).T)
        values = np.linalg.solve(triangle.T, coefficients.values[places])
        spread, axes = np.linalg.eigh(basis.T @ covariance @ basis)
        if spread[0] < 1e-12 * spread[-1]:  # more coefficients than clusters
            return np.nan, len(places)
        return float(np.square(values @ axes) @ (1 / spread)), len(places)

    try:
        (both, both_df), (rest, rest_df) = wald(later | {own}), wald(later)
    except ArithmeticError:
        return None
    return both - rest, both_df - rest_df
