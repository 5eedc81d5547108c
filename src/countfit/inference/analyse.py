"""From a formula, data and the options of `fit` to an analysis."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from numbers import Integral
from typing import Any

from countfit.arguments import require_choice
from countfit.data.source import as_table
from countfit.data.table import Table
from countfit.data.threads import run_serially, run_threaded
from countfit.design.build import build_design
from countfit.design.design import Design
from countfit.design.encode import training_rows
from countfit.design.formula import columns_in
from countfit.design.spec import MEAN, Spec, Support, has_trials
from countfit.design.syntax import title
from countfit.errors import CountfitError
from countfit.families import Likelihood
from countfit.inference.analysis import Analysis, Request
from countfit.inference.choice import Choice, choose
from countfit.inference.errors.estimators import errors_of
from countfit.inference.labels import plain_labels, require_known_labels
from countfit.inference.offsets import offset_range
from countfit.inference.options import (
    exposes_zeros,
    read_clusters,
    read_model,
    refuse_unsupported,
    require_column_names,
)
from countfit.optimize.problem import Problem
from countfit.phrases import plural, quote, suggest
from countfit.progress import progress_bar

COLUMN_OPTIONS = ("exposure", "weights", "frequency", "time")
MODEL_OPTIONS = ("link", "inflation", "hurdle", "truncated", "dispersion")
OPTIONS = ("family", "link", *COLUMN_OPTIONS, "se", "cluster", "lags", *MODEL_OPTIONS[1:], "labels")
WORTH_WATCHING = 50_000  # rows
WIDEST_OFFSET = 60.0


def analyse(formula: str, data: Any, options: Mapping[str, Any]) -> Analysis:
    """`options` holds only those that were given."""
    source = as_table(data)
    spec, likelihood = specify(formula, options, source)
    run = run_serially if source.is_small else run_threaded
    return run(_work_out, spec, source, likelihood, options)


def specify(formula: str, options: Mapping[str, Any], source: Table) -> tuple[Spec, Likelihood]:
    """What the call asks for, if it can be done. No rows are read."""
    columns, is_auto = {name: options.get(name) for name in COLUMN_OPTIONS}, "family" not in options
    require_column_names(columns)
    require_choice("se", options.get("se"), (None, "model", "hc0", "hc3", "newey-west"))
    if (lags := options.get("lags")) is not None:
        if options.get("se") != "newey-west":
            raise CountfitError(
                "lags= belongs to se='newey-west'. With time= alone, the correlation is estimated."
            )
        if not (isinstance(lags, Integral) and int(lags) >= 0):
            raise CountfitError(f"lags must be a whole number from 0 up, not {quote(lags)}.")
    require_known_labels(options.get("labels", {}), source.names)
    clusters = read_clusters(options.get("cluster"), source.names)
    parts = {name: options[name] for name in MODEL_OPTIONS if name in options}
    likelihood, formulas = read_model(
        formula,
        source.names,
        options.get("family"),
        roles=[*columns.values(), *columns_in(clusters)],
        exposure=columns["exposure"],
        **parts,
    )
    # Only plain Poisson counts can give way to quasi-Poisson when they turn out to be fractional.
    is_plain = (
        not likelihood.zeros
        and len(formulas) == 1
        and not (formulas[MEAN].random or has_trials(formulas[MEAN]))
    )
    support = Support(whole=False) if is_auto and is_plain else likelihood.support
    spec = Spec(
        formulas,
        support,
        likelihood.family.link.name == "log",
        clusters=clusters,
        exposed_zeros=exposes_zeros(likelihood),
        relative_weights=is_auto,
        **columns,
    )
    refuse_unsupported(spec, likelihood, is_auto, options.get("se"), source.in_memory)
    return spec, likelihood


def _work_out(spec: Spec, source: Table, likelihood: Likelihood, options: Mapping[str, Any]) -> Analysis:
    table, is_auto = source.select(spec.columns), "family" not in options
    design, notes = build_design(spec, table)
    _require_enough_rows(design)
    problem = Problem.of(likelihood, design, training_rows(design, table))
    _require_plausible_offsets(problem)
    with ExitStack() as stack:
        if problem.latent.is_dear and design.totals.rows > WORTH_WATCHING:
            problem.latent.on_pass = stack.enter_context(progress_bar(None, " passes")).update
            stack.callback(setattr, problem.latent, "on_pass", bool)
        analysis, is_doubted, reason, poisson = (
            choose(problem) if is_auto else Choice(Analysis.of(problem), False, "")
        )
        analysis.coefficients  # noqa: B018  (two with one name are refused now, not when they are first used)
    is_doubted |= is_auto and spec.weights is not None
    analysis.request = Request(options, reason, is_doubted, poisson, [*source.notes, *notes], source)
    if not table.in_memory:
        errors_of(analysis)  # robust errors take a pass, which belongs on the cluster that did the fit
        analysis.passes = table.passes
    return analysis


def _require_enough_rows(design: Design) -> None:
    count, width = design.totals.count, design.width
    # Empty cells of a table leave it more columns than rows, but they are aliased, not estimated.
    terms = (term for linear in design.parts.values() for term in linear.terms)
    if width > count and not any(sum(term.is_factor) > 1 for term in terms):
        raise CountfitError(
            f"The model has {plural(width, 'coefficient')} but only {plural(count, 'row')} "
            "to estimate them from. Use fewer terms, merge levels, or gather more rows."
        )
    for levels in design.groupings.values():
        role = "cluster" if levels.name in map(title, design.spec.clusters) else "grouping"
        if len(levels) < 2 and (role == "cluster" or design.random):
            raise CountfitError(
                f"The {role} {quote(levels.name)} has only one level in the rows used. Leave it out."
            )


def given_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `fit` that differ from their defaults."""
    for name in arguments.keys() - {"formula", "data", *OPTIONS}:
        raise CountfitError(f"fit has no option {quote(name)}. {suggest(name, OPTIONS, 'options')}")
    given = {name: arguments.get(name) for name in OPTIONS} | {
        "truncated": arguments.get("truncated") or None
    }
    if isinstance(given["family"], str) and given["family"] == "auto":
        given["family"] = None
    if given["labels"] is not None:
        given["labels"] = plain_labels(given["labels"])
    return {name: value for name, value in given.items() if value is not None}


def _require_plausible_offsets(problem: Problem) -> None:
    spec = problem.design.spec
    for node in [*spec.offsets * spec.log_link, *spec.side_offsets]:
        ends = problem.rows.sum(partial(offset_range, node, problem.design.states))
        if min(ends) >= 0 and max(ends) - min(ends) > WIDEST_OFFSET:
            raise CountfitError(
                f"offset({node.label}) runs from {min(ends):.4g} to {max(ends):.4g}, but an offset is added "
                f"to the predictor on its log scale. Write offset(log({node.label})), or use exposure=."
            )
