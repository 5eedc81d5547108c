"""Advice that can be followed: only steps that the fit can take are offered."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from countfit.design.spec import Spec, Support
from countfit.design.update import updated_formula
from countfit.errors import CountfitError
from countfit.families import Likelihood
from countfit.inference.analyse import analyse, given_options, specify
from countfit.inference.analysis import Analysis
from countfit.inference.errors.estimators import errors_of
from countfit.inference.step import NOTHING_TO_DO, Step, spelt
from countfit.phrases import capital, quote

PART_OPTIONS = ("inflation", "hurdle", "dispersion")
ERROR_OPTIONS = ("se", "cluster", "time", "lags")


def best_step(analysis: Analysis, steps: Iterable[Step], otherwise: str = NOTHING_TO_DO) -> Step:
    """The first of these clauses that the fit can take, as a sentence that names the second too."""
    usable = [step for step in (_as_cautious(analysis, step) for step in steps) if is_usable(analysis, step)]
    if not usable:
        return Step(otherwise)
    return Step(capital(", or else ".join(usable[:2])) + ".", **usable[0].changes)


def _as_cautious(analysis: Analysis, step: Step) -> Step:
    """Naming a family ends the robust errors that "auto" chose, so the step asks for them."""
    options, errors = analysis.request.options, errors_of(analysis)
    if "family" in options or step.changes.get("family", "auto") == "auto" or analysis.design.absorbed:
        return step
    if not errors.is_robust or options.keys() & {"se", "cluster"}:
        return step
    kept: dict[str, Any] = {"time": errors.time} if errors.time and "time" not in options else {}
    if clusters := [name.replace(":", "^") for name in errors.clusters]:
        kept["cluster"] = clusters[0] if len(clusters) == 1 else clusters
    elif not errors.time:
        kept["se"] = "hc3"
    return Step(f"{step} with {spelt(kept)}" if kept else step, **step.changes | kept)


def is_usable(analysis: Analysis, step: Step) -> bool:
    """Whether `fit` accepts it, the response suits it, and it gives another model or other errors."""
    if (source := analysis.request.source) is None:
        return False
    try:
        formula, options = changed_call(analysis, step.changes)
        spec, likelihood = specify(formula, options, source)
    except CountfitError:
        return False
    if not _suits(analysis, spec.support):
        return False
    if "family" in step.changes and "family" not in options:
        # With absorbed effects "auto" is the Poisson, and all that it can change is the errors.
        is_settled = (
            spec.formula.absorbed and analysis.family.is_poisson and options.keys() & {"se", "cluster"}
        )
        return "family" in analysis.request.options and not is_settled
    if "family" not in options:
        likelihood = likelihood.with_family(analysis.asked.family)
    before = _essence(analysis.design.spec, analysis.asked, analysis.request.options)
    after = _essence(spec, likelihood, options)
    return before[0] != after[0] or ("family" not in step.changes and before != after)


def _suits(analysis: Analysis, support: Support) -> bool:
    if support.binary:
        return is_zero_or_one(analysis)
    if support.whole and not analysis.design.totals.whole:
        return False
    is_narrower = support.lowest > analysis.design.spec.support.lowest
    return not (is_narrower and analysis.rows.sum(lambda block: block.tally(block.y.values < support.lowest)))


def is_zero_or_one(analysis: Analysis) -> bool:
    """Whether the response is only ever 0 or 1, whatever the family. Out of a total, it must have to be."""
    totals = analysis.design.totals
    if analysis.design.spec.trials is not None:
        return totals.whole and totals.exposure <= totals.weight
    return totals.whole and math.isclose(totals.squares, totals.response, rel_tol=1e-12)


def fixed_terms(analysis: Analysis) -> str:
    """The main formula's terms, as the formula of another part."""
    formula = analysis.design.spec.formula
    terms = [":".join(node.label for node in term) for term in formula.terms]
    return f"~ {' + '.join([*terms, *(term.call.label for term in formula.smooths)]) or 1}"


def _essence(spec: Spec, likelihood: Likelihood, options: Mapping[str, Any]) -> tuple[Any, Any]:
    """What makes two models the same, and what makes their errors so."""
    terms = {
        part: (
            {frozenset(term) for term in formula.terms},
            {(term.grouping, term.columns.intercept, term.columns.terms) for term in formula.random},
            {term.call for term in formula.smooths},
            set(formula.offsets),
            set(formula.absorbed),
        )
        for part, formula in spec.formulas.items()
    }
    return (likelihood, terms, spec.exposure), [options.get(name) for name in ERROR_OPTIONS]


def changed_call(analysis: Analysis, changes: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The formula and options of the fit, after these changes."""
    formula, options = analysis.design.spec.formula.text, dict(analysis.request.options)
    for name, value in changes.items():
        if name == "formula" and value is not None:
            if not (isinstance(value, str) and "~" in value):
                raise CountfitError(
                    f"{quote(value)} is neither a step that check() gave nor a formula such as '. ~ . + x'."
                )
            formula = updated_formula(formula, value)
        elif name in PART_OPTIONS and isinstance(value, str) and name in options:
            options[name] = updated_formula(options[name], value)
        else:
            options[name] = value
    return formula, given_options(options)


def update(analysis: Analysis, step: Any, changes: Mapping[str, Any]) -> Analysis:
    """`step` is a `Step`, a formula, a mapping of options or None. `changes` come on top of it."""
    if isinstance(step, Step) and not step.changes:
        raise CountfitError(f"This step does not change the model, so there is nothing to refit: {step}")
    own = step.changes if isinstance(step, Step) else step if isinstance(step, Mapping) else {"formula": step}
    changes, source = {**own, **changes}, analysis.request.source
    if (data := changes.get("data", source and source.data)) is None:
        raise CountfitError("A saved model does not hold its data. Pass them, as in update(data=table).")
    formula, options = changed_call(analysis, changes)
    return analyse(formula, data, options)
