"""Tests of whole terms: analysis of deviance, or Wald tests where the errors are robust."""

from functools import cache
from typing import NamedTuple

import numpy as np

from countfit.design.basis import Keep
from countfit.design.terms import CodedTerm
from countfit.engine.linear import unit_diagonal
from countfit.engine.solve import solve
from countfit.inference.covariance import Errors, likelihood_scale
from countfit.inference.estimate import Estimate
from countfit.inference.results import ResultTable
from countfit.inference.tails import chi_squared
from countfit.phrases import listing


class _Term(NamedTuple):
    part: str
    term: CodedTerm
    start: int  # of its part among the coefficients


def anova(estimate: Estimate, errors: Errors, kind: int) -> ResultTable:
    model = estimate.model
    terms = [
        _Term(part, term, span.start)
        for part, span in model.spans.items()
        for term in model.designs[part].terms
    ]
    names = [estimate.asked.prefix(own.part) + own.term.name for own in terms]

    @cache
    def refit(without: frozenset[_Term]) -> tuple[float, int]:
        return _refit(estimate, without)

    residual_df = errors.df
    lines, refitted = [], []
    for k, own in enumerate(terms):
        others = terms[k + 1 :] if kind == 1 else [t for t in terms if t != own and _contains(t, own)]
        later = frozenset(term for term in others if term.part == own.part)
        found = _wald_change(estimate, errors, own, later) if errors.is_robust else None
        deviance = np.nan
        if found is None:
            refitted.append(names[k])
            (large, large_count), (small, small_count) = refit(later), refit(later | {own})
            df = large_count - small_count
            deviance = max(2 * (large - small), 0.0) if df else 0.0
            found = deviance / likelihood_scale(estimate, errors), df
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


def _refit(estimate: Estimate, without: frozenset[_Term]) -> tuple[float, int]:
    """The maximum without some terms, and the number of coefficients that are not aliased."""
    if not without:
        return estimate.maximum, int(np.count_nonzero(~estimate.coefficients.aliased))
    problem = estimate.base.using(estimate.fitted.likelihood if estimate.fitted.is_glm else estimate.asked)
    for part, design in estimate.model.designs.items():
        dropped = [column for entry in without if entry.part == part for column in entry.term.columns]
        if dropped:
            problem = problem.after(Keep(part, np.delete(np.arange(design.width), dropped)))
    solution = solve(problem)
    bases = [solution.problem.model.basis(part) for part in estimate.model.designs]
    return solution.value, sum(
        len(np.union1d(basis.columns, np.flatnonzero(basis.limits))) for basis in bases
    )


def _wald_change(
    estimate: Estimate, errors: Errors, own: _Term, later: frozenset[_Term]
) -> tuple[float, int] | None:
    """What the term adds to the Wald statistic of the later ones. None if a coefficient is not finite."""
    coefficients = estimate.coefficients

    def wald(terms: frozenset[_Term]) -> tuple[float, int]:
        places = sorted(entry.start + column for entry in terms for column in entry.term.columns)
        places = [place for place in places if not coefficients.aliased[place]]
        if not places:
            return 0.0, 0
        if not np.isfinite(coefficients.values[places]).all():
            raise ArithmeticError
        # An orthonormal basis of the hypothesis keeps nearly collinear terms accurate.
        covariance, scale = unit_diagonal(errors.covariance)
        basis = np.linalg.qr((coefficients.transform[places] * scale).T).Q
        values = estimate.fitted.parameters[: len(scale)] / scale @ basis
        spread, axes = np.linalg.eigh(basis.T @ covariance @ basis)
        if spread[0] < 1e-12 * spread[-1]:  # more coefficients than clusters
            return np.nan, len(places)
        return float(np.square(values @ axes) @ (1 / spread)), len(places)

    try:
        (both, both_df), (rest, rest_df) = wald(later | {own}), wald(later)
    except ArithmeticError:
        return None
    return both - rest, both_df - rest_df
