"""Advice that can be followed: steps are values, and only those that the fit can take are offered."""

from collections.abc import Iterable, Mapping
from typing import Any

from countfit.design.spec import Spec
from countfit.design.update import updated_formula
from countfit.errors import CountfitError
from countfit.families import Likelihood
from countfit.inference.analyse import analyse, given_options, specify
from countfit.inference.analysis import Analysis
from countfit.inference.errors.estimators import errors_of
from countfit.phrases import capital, quote

PART_OPTIONS = ("inflation", "hurdle", "dispersion")
ERROR_OPTIONS = ("se", "cluster", "time", "lags")


class Step(str):
    """What to do next, in words. `Fit.update` applies it.

    Attributes
    ----------
    changes : dict
        The arguments of `Fit.update` that take this step. It is empty where no refit is called for.

    Examples
    --------
    >>> m = cf.fit("breaks ~ wool * tension", cf.datasets.load("warpbreaks"), family="poisson")
    >>> m.check()["dispersion"].next_step.changes
    {'family': 'negbin'}
    """

    changes: dict[str, Any]

    def __new__(cls, text: str, **changes: Any) -> "Step":
        step = super().__new__(cls, text)
        step.changes = changes
        return step

    def within(self, before: str = "", after: str = "") -> "Step":
        """The same step, with other sentences around it."""
        return Step(" ".join(filter(None, [before, self, after])), **self.changes)


NOTHING_TO_DO = Step("Nothing to do.")


def using(**options: Any) -> Step:
    """The step of setting these options. None leaves one out."""
    text = f"use {_spelt({name: value for name, value in options.items() if value is not None})}"
    gone = " and ".join(f"{name}=" for name, value in options.items() if value is None)
    return Step(f"{text} in place of {gone}" if gone else text, **options)


def adding(term: str, instead_of: str = "") -> Step:
    if instead_of:
        return Step(f"write {term} in place of {instead_of}", formula=f". ~ . - {instead_of} + {term}")
    return Step(f"add {term} to the formula", formula=f". ~ . + {term}")


def _spelt(options: Mapping[str, Any]) -> str:
    return " with ".join(f"{name}={value!r}" for name, value in options.items())


def best_step(analysis: Analysis, steps: Iterable[Step], otherwise: str = NOTHING_TO_DO) -> Step:
    """The first of these clauses that the fit can take, as a sentence that names the second too."""
    usable = [step for step in (_as_cautious(analysis, step) for step in steps) if _is_usable(analysis, step)]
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
    return Step(f"{step} with {_spelt(kept)}" if kept else step, **step.changes | kept)


def _is_usable(analysis: Analysis, step: Step) -> bool:
    """Whether `fit` accepts it, the response suits it, and it gives another model or other errors."""
    source, totals = analysis.request.source, analysis.design.totals
    if source is None:
        return False
    try:
        formula, options = changed_call(analysis, step.changes)
        spec, likelihood = specify(formula, options, source)
    except CountfitError:
        return False
    if (spec.support.whole and not totals.whole) or (likelihood.zeros == "truncated") > (
        totals.nonzero == totals.rows
    ):
        return False
    if "family" in step.changes and "family" not in options:
        return "family" in analysis.request.options
    if "family" not in options:
        likelihood = likelihood.with_family(analysis.asked.family)
    before = _essence(analysis.design.spec, analysis.asked, analysis.request.options)
    after = _essence(spec, likelihood, options)
    return before[0] != after[0] or ("family" not in step.changes and before != after)


def _essence(spec: Spec, likelihood: Likelihood, options: Mapping[str, Any]) -> tuple[Any, Any]:
    """What makes two models the same, and what makes their errors so."""
    terms = {
        part: (
            {frozenset(term) for term in formula.terms},
            {(term.grouping, term.columns.intercept, term.columns.terms) for term in formula.random},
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
