"""`write_report`: gather what a fit can say about itself into one HTML file."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import countfit
from countfit.arguments import require_seed
from countfit.candidates import VARIED_OPTIONS, Candidate, candidate_fits, families_table
from countfit.data.files import atomic_path
from countfit.errors import CountfitError
from countfit.families import Family
from countfit.phrases import quote, suggest
from countfit.plotting import MOST_EFFECTS, panels
from countfit.present import printout, report
from countfit.present.comparisons import family_grids
from countfit.present.document import Lines
from countfit.present.report import Code, Piece, Section, Unavailable
from countfit.result import Fit

MOST_ROWS_REFITTED = 200_000
MOST_COMPARED_TERMS = 12
OPTIONS = ("title", "data_call", "families", "seed", "inputs")
DIAGNOSTICS = ("rootogram", "qq", "residuals", "variance", "influence")


def write_report(
    fit: Fit,
    path: str | PathLike[str],
    *,
    title: str | None = None,
    data_call: str | None = None,
    families: bool | None = None,
    seed: int = 0,
    inputs: Iterable[str | PathLike[str]] = (),
    **unknown: Any,
) -> Path:
    """Write one self-contained HTML file, and return its path.

    data_call: the Python that reads the data, such as 'cf.read("ships.csv")', for the closing section.
    families: whether to fit the usual families and compare them; by default, up to 200,000 rows in memory.
    seed: for the checks and the quantile residuals.
    inputs: files that must not be overwritten.
    """
    for option in unknown:
        raise CountfitError(f"A report has no option {quote(option)}. {suggest(option, OPTIONS, 'options')}")
    if not isinstance(path, str | PathLike):
        raise CountfitError(f"A report needs a file's name, such as 'report.html', not {quote(path)}.")
    seed = require_seed(seed)
    with atomic_path(path, inputs=inputs) as draft:  # first, so that a bad path costs no waiting
        heading = title or f"{fit.title} of {fit.workings.estimate.model.spec.response_name}"
        page = report.render(
            heading, fit.formula, _sections(fit, data_call, families, seed), countfit.__version__
        )
        draft.write_text(page, encoding="utf-8")
    return Path(path).expanduser()


def _sections(fit: Fit, data_call: str | None, families: bool | None, seed: int) -> list[Section]:
    workings, model = fit.workings, fit.workings.estimate.model
    zeros = None if fit.family.support.binary else model.census.rows - model.census.nonzero
    data = report.data_used(model.census.rows, fit.nobs, zeros, fit.dropped)
    notes = [note for note in fit.notes if note not in (workings.choice_note, *workings.data_notes)]
    groups = [] if np.isnan(fit.group_sd) else _pictures(fit, "caterpillar")
    diagnostics = [
        piece
        for kind in DIAGNOSTICS
        for piece in _pictures(fit, kind, **({"seed": seed} if kind in ("qq", "residuals") else {}))
    ]
    table = _attempt("The table", partial(printout.estimate_grids, workings))
    words = _attempt("The wording", lambda: fit.explain().pieces)
    preface = report.effects_preface(len(model.spec.predictor_columns), MOST_EFFECTS)
    return [
        Section("Data", [data, *report.bullets(workings.data_notes)]),
        Section("Model", [*_attempt("The description", partial(_model, fit)), *report.bullets(notes)]),
        Section("Estimates", [*table, *_pictures(fit, "forest"), *groups]),
        Section("What the model says", [*words, *preface, *_pictures(fit, "effects")]),
        Section("Checks", _attempt("Checking", lambda: fit.check(seed).verdicts())),
        Section("Diagnostic plots", diagnostics),
        Section("Families side by side", _attempt("The comparison", partial(_families, fit, families))),
        Section("To reproduce this", [Code(reproducing_call(fit, data_call, seed))]),
    ]


def _attempt(what: str, build: Callable[[], Iterable[Piece]]) -> list[Piece]:
    try:
        return list(build())
    except CountfitError as error:
        return [Unavailable(what, str(error))]


def _pictures(fit: Fit, kind: str, **options: Any) -> list[Piece]:
    def build() -> list[Piece]:
        return [report.picture(kind, panel) for panel in panels({"": fit.workings}, kind, **options)]

    return _attempt(report.PLOT_NAMES[kind], build)


def _model(fit: Fit) -> list[Piece]:
    why = fit.reason or "The family was specified, not chosen from the data."
    facts = [
        f"Family: {fit.title}, {fit.family.link.name} link",
        *printout.model_lines(fit.workings),
        *printout.grouping_lines(fit.workings),
        printout.family_line(fit.workings),
        f"Standard errors: {fit.workings.errors.method}",
        f"Why: {why}",
    ]
    return [report.Facts.of(facts), Code(fit.equation())]


def _families(fit: Fit, wanted: bool | None) -> list[Piece]:
    source, support = fit.workings.source, fit.family.support
    if wanted is not None and not wanted:
        return [Lines(["The comparison was left out on request."])]
    if support.binary or support.lowest < 0:
        raise CountfitError(f"It is between families of counts, and {fit.family.name} is not one.")
    if source is None:
        raise CountfitError("It needs the data, which a saved model does not hold.")
    if not wanted and (not source.in_memory or fit.workings.estimate.model.census.rows > MOST_ROWS_REFITTED):
        raise CountfitError("It takes up to eight more fits of a large table. families=True includes it.")
    shared = {name: value for name, value in fit.options.items() if name not in VARIED_OPTIONS}
    zeros = fit.options.get("inflation") or fit.options.get("hurdle")
    own = " ".join([fit.family.name, *(name for name in ("inflation", "hurdle") if name in fit.options)])

    def is_another(candidate: Candidate) -> bool:
        name, outcome = candidate
        if name != own or not isinstance(outcome, Fit):
            return True
        return outcome.workings.estimate.parameter_count != fit.workings.estimate.parameter_count

    others = filter(is_another, candidate_fits(fit.formula, source.data, zeros, **shared))
    table = families_table(chain([(f"{own} (this model)", fit)], others))
    return [*family_grids(table, MOST_COMPARED_TERMS), *report.bullets(table.attrs["notes"])]


def reproducing_call(fit: Fit, data_call: str | None = None, seed: int = 0) -> str:
    options: Mapping[str, Any] = fit.options
    arguments = [
        repr(fit.formula),
        "data",
        *(f"{name}={_source_of(value)}" for name, value in options.items()),
    ]
    call = f"m = cf.fit({', '.join(arguments)})"
    if len(call) > 80:
        call = "m = cf.fit(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"
    data = f"data = {data_call}" if data_call else "data = ...  # the table that was fitted"
    seeded = f", seed={seed}" if seed else ""
    return f"import countfit as cf\n\n{data}\n{call}\nm.report('report.html'{seeded})"


def _source_of(value: object) -> str:
    """As Python. A family's own repr shows its link's functions, which cannot be typed back."""
    if not isinstance(value, Family):
        return repr(value)
    arguments = [] if value.given is None else [f"{value.parameter}={float(value.given)!r}"]
    if value.link.name != value.links[0]:
        arguments.append(f"link=cf.families.links.link_named({value.link.name!r})")
    return f"cf.families.{type(value).__name__}({', '.join(arguments)})"
