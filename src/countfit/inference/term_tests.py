"""Tests of whole terms: analysis of deviance, or Wald tests where the errors are robust."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.design.terms import CodedTerm
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.combinations import combine, is_moved
from countfit.inference.delta import UNDETERMINED
from countfit.inference.errors.covariance import Errors, JointTest
from countfit.inference.errors.estimators import errors_of
from countfit.inference.few_events import NoEventsRule
from countfit.inference.main_effects import averaging_weights, numeric_partners, terms_above
from countfit.inference.results import ResultTable
from countfit.inference.tails import chi_squared
from countfit.linalg import square_root
from countfit.optimize.columns import Residualise
from countfit.optimize.problem import Problem
from countfit.optimize.submodels import maxima_at_zero
from countfit.phrases import capital, listing

ANOVA_TYPES = (1, 2, 3)
TOO_FEW_UNITS = (
    "too few clusters or rows support these contrasts together, so p is the least of their own p-values "
    "times their number, which is cautious."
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
    uses_wald, left_out = errors.is_robust or design.has_smooths, _left_out(terms, kind)
    wanted = [each for own, later in zip(terms, left_out, strict=True) for each in (later, later | {own})]
    known = {} if uses_wald or kind == 3 else _quick_refits(analysis, wanted)

    @cache
    def refit(without: frozenset[_Term]) -> tuple[float, int]:
        return known.get(without) or _refit(analysis, without)

    tests, deviances, refitted, undetermined = [], [], [], []
    for k, (own, later) in enumerate(zip(terms, left_out, strict=True)):
        test, deviance = None, np.nan
        weights = averaging_weights(design.parts[own.part], own.term) if kind == 3 else None
        if weights is not None and weights.any():
            if not _is_determined(analysis, own, weights):
                undetermined.append(names[k])
                test = JointTest(np.nan, 0, errors.df, np.nan)
            elif uses_wald:
                test = _averaged_wald_test(analysis, own, weights)
        elif uses_wald:
            test = _wald_test(analysis, own, later)
        if test is None:
            refitted.append(names[k])
            large, large_count = refit(later)
            small, small_count = (
                refit(later | {own}) if weights is None else _refit_at_zero(analysis, own, weights)
            )
            df = large_count - small_count
            deviance = max(2 * (large - small), 0.0) if df else 0.0
            test = deviance_test(
                analysis, deviance, df, bool(np.isinf(analysis.coefficients.values[own.places]).any())
            )
        tests.append(test)
        deviances.append(deviance)
    is_f = in_f_form(errors)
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
    if undetermined:
        notes.append(
            f"No test of {listing(undetermined)}: {UNDETERMINED.format(what='the average over all levels')}. "
            "Use type=2."
        )
    notes += _origin_notes(analysis) if kind == 3 else []
    return ResultTable("term", names, columns, short, method, residual_df, notes)


def _left_out(terms: list[_Term], kind: int) -> list[frozenset[_Term]]:
    """For each term, those that are in neither of the models that its test compares."""
    if kind == 3:
        return [frozenset()] * len(terms)
    found = []
    for k, own in enumerate(terms):
        others = terms[k + 1 :] if kind == 1 else [t for t in terms if t is not own and _contains(t, own)]
        found.append(frozenset(term for term in others if term.part == own.part))
    return found


def in_f_form(errors: Errors) -> bool:
    """Whether joint tests report F, and not chi-squared."""
    return errors.has_own_df or bool(np.isfinite(errors.df))


def _origin_notes(analysis: Analysis) -> list[str]:
    found = {
        name: None
        for linear in analysis.design.parts.values()
        for term in linear.terms
        for other in terms_above(linear, term)
        for name in numeric_partners(linear, term, other)
    }
    note = f"A term that interacts with {listing(list(found))} is tested where that is zero."
    return [f"{note} Centre it, or use type=2."] if found else []


def deviance_test(analysis: Analysis, deviance: float, df: int, is_separated: bool) -> JointTest:
    errors, rule = errors_of(analysis), NoEventsRule.of(analysis)
    statistic = deviance / rule.scale
    if df and is_separated and rule.is_exact:
        return JointTest(statistic, df, errors.df, rule.p(deviance / 2, df))
    return JointTest(statistic, df, errors.df, chi_squared(statistic, df, errors.df))


def _contains(outer: _Term, inner: _Term) -> bool:
    return set(inner.term.variables) <= set(outer.term.variables)


def _quick_refits(
    analysis: Analysis, wanted: Iterable[frozenset[_Term]]
) -> dict[frozenset[_Term], tuple[float, int]]:
    """`_refit` for many sets of terms at once, in a large generalized linear model."""
    fitted, problem = analysis.fitted, analysis.solution.problem
    is_regular = (
        fitted.is_glm and fitted.family.link.power is None and not (problem.changed or problem.design.latent)
    )
    sets = {terms: sorted(k for own in terms for k in own.places) for terms in wanted if terms}
    if not (sets and is_regular and not fitted.family.bound and problem.reuses_information):
        return {}
    problem = problem.using(fitted.likelihood)
    maxima = maxima_at_zero(problem, fitted.parameters, fitted.covariance, [*sets.values()])
    return {
        terms: (float(value), problem.layout.size - len(places))
        for (terms, places), value in zip(sets.items(), maxima, strict=True)
        if np.isfinite(value)
    }


def _refit(analysis: Analysis, without: frozenset[_Term]) -> tuple[float, int]:
    """The maximum without some terms, and the number of coefficients that are not aliased."""
    if not without:
        return analysis.maximum, int(np.count_nonzero(~analysis.coefficients.aliased))
    return _maximum_without(analysis, analysis.problem, without)


def _refit_at_zero(analysis: Analysis, own: _Term, weights: Array) -> tuple[float, int]:
    """With the term's averaged effect at zero, so that its coefficients follow from the higher terms'."""
    problem, higher = analysis.problem, np.flatnonzero(weights.any(axis=0))
    if len(higher):
        recipes = np.eye(weights.shape[1])[:, higher]
        recipes[own.term.columns] = -weights[:, higher]
        problem = problem.after(Residualise(own.part, higher, recipes, np.zeros(len(higher))))
    return _maximum_without(analysis, problem, frozenset([own]))


def _maximum_without(analysis: Analysis, problem: Problem, without: frozenset[_Term]) -> tuple[float, int]:
    problem = problem.using(analysis.fitted.likelihood if analysis.fitted.is_glm else analysis.asked)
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


def _with_own(own: _Term, weights: Array) -> Array:
    weights = weights.copy()
    weights[:, own.term.columns] = np.eye(len(weights))
    return weights


def _is_determined(analysis: Analysis, own: _Term, weights: Array) -> bool:
    aliasing = analysis.fitted.parts[own.part].aliasing
    return aliasing is None or not is_moved(_with_own(own, weights), aliasing.coefficients).any()


def _averaged_wald_test(analysis: Analysis, own: _Term, weights: Array) -> JointTest | None:
    """None if the averaged effect is not finite."""
    lines, span = np.zeros((len(weights), analysis.design.width)), analysis.design.spans[own.part]
    lines[:, span] = _with_own(own, weights)[:, : span.stop - span.start]
    values, gradients = combine(analysis.fitted, lines)
    return None if np.isnan(values).any() else errors_of(analysis).joint(gradients, values)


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
