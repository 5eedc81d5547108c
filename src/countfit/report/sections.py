"""`write_report`: gather what a fit can say about itself into one HTML file."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import countfit
from countfit.arguments import require_seed
from countfit.data.files import atomic_path
from countfit.design.syntax import is_call
from countfit.diagnostics.candidates import VARIED_OPTIONS, Candidate, candidate_fits, families_table
from countfit.diagnostics.checks import run_checks
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.errors.estimators import errors_of
from countfit.inference.notes import choice_note, notes_of
from countfit.phrases import quote, suggest
from countfit.plots.kinds import MOST_EFFECTS, panels
from countfit.plots.values.curves import mean_predictors
from countfit.present import printout
from countfit.present.checks import Checks
from countfit.present.comparisons import family_grids
from countfit.present.document import Lines
from countfit.present.equation import equation
from countfit.present.groups import grouping_lines
from countfit.present.labels import labels_of
from countfit.present.printout import model_title
from countfit.report import findings, page
from countfit.report.page import Code, Piece, Section, Unavailable
from countfit.report.script import reproducing_call

MOST_ROWS_REFITTED = 200_000  # of a plain model with few columns
MOST_COMPARED_TERMS = 12
OPTIONS = ("title", "data_call", "families", "seed", "inputs")
DIAGNOSTICS = ("rootogram", "qq", "residuals", "variance", "influence")


def write_report(
    analysis: Analysis,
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
        heading = title or f"{model_title(analysis)} of {labels_of(analysis).response}"
        text = page.render(
            heading,
            analysis.design.spec.formula.text,
            _sections(analysis, data_call, families, seed),
            countfit.__version__,
        )
        draft.write_text(text, encoding="utf-8")
    return Path(path).expanduser()


def _sections(analysis: Analysis, data_call: str | None, families: bool | None, seed: int) -> list[Section]:
    design, request = analysis.design, analysis.request
    zeros = None if analysis.family.support.binary else design.totals.rows - design.totals.nonzero
    data = page.data_used(design.totals.rows, analysis.nobs, zeros, design.totals.dropped)
    labels = labels_of(analysis)
    notes = [
        labels.within(note)
        for note in notes_of(analysis)
        if note not in (choice_note(analysis), *request.data_notes)
    ]
    groups = _pictures(analysis, "caterpillar") if design.random else []
    diagnostics = [
        piece
        for kind in DIAGNOSTICS
        for piece in _pictures(analysis, kind, **({"seed": seed} if kind in ("qq", "residuals") else {}))
    ]
    table = _attempt("The table", partial(printout.estimate_grids, analysis))
    checks = cache(lambda: Checks(run_checks(analysis, seed)))
    opening = [
        *_if_available(partial(findings.evidence, analysis)),
        *_attempt("The wording", partial(findings.findings, analysis)),
        *_if_available(lambda: findings.verdict(checks())),
    ]
    words = _if_available(partial(findings.other_findings, analysis))
    has_events = any(is_call(term[0], "i") and len(term) > 1 for term in design.spec.formula.terms)
    events = _pictures(analysis, "event") if has_events else []
    curves = _pictures(analysis, "smooth") if design.has_smooths else []
    forest = _pictures(analysis, "forest") if any(own.terms for own in design.parts.values()) else []
    variation = partial(_attempt, "The table", partial(findings.variation, analysis))
    means = partial(_attempt, "The table", partial(findings.adjusted_means, analysis))
    preface = page.effects_preface(len(mean_predictors(analysis)), MOST_EFFECTS)
    return [
        Section("Findings", opening),
        Section("Data", [data, *page.bullets(request.data_notes)]),
        Section("Model", [*_attempt("The description", partial(_model, analysis)), *page.bullets(notes)]),
        Section("Estimates", [*table, *forest, *events, *curves]),
        *([Section("Groups", [*variation(), *groups])] if design.random else []),
        Section("Tests of terms", _attempt("The table", partial(findings.term_tests, analysis))),
        *([Section("Adjusted means", means())] if findings.factors_for_means(analysis) else []),
        Section("What the model says", [*words, *preface, *_pictures(analysis, "effects")]),
        Section("Checks", _attempt("Checking", lambda: checks().verdicts())),
        Section("Diagnostic plots", diagnostics),
        Section("Families side by side", _attempt("The comparison", partial(_families, analysis, families))),
        Section("To reproduce this", [Code(reproducing_call(analysis, data_call, seed))]),
    ]


def _attempt(what: str, build: Callable[[], Iterable[Piece]]) -> list[Piece]:
    try:
        return list(build())
    except CountfitError as error:
        return [Unavailable(what, str(error))]


def _if_available(build: Callable[[], Iterable[Piece]]) -> list[Piece]:
    """For pieces whose absence another section explains."""
    return [piece for piece in _attempt("", build) if not isinstance(piece, Unavailable)]


def _pictures(analysis: Analysis, kind: str, **options: Any) -> list[Piece]:
    def build() -> list[Piece]:
        return [page.picture(kind, panel) for panel in panels({"": analysis}, kind, **options)]

    return _attempt(page.PLOT_NAMES[kind], build)


def _model(analysis: Analysis) -> list[Piece]:
    why = analysis.request.reason or "The family was specified, not chosen from the data."
    facts = [
        f"Family: {model_title(analysis)}, {analysis.family.link.name} link",
        *printout.model_lines(analysis),
        *grouping_lines(analysis),
        printout.family_line(analysis),
        f"Standard errors: {labels_of(analysis).method(errors_of(analysis).method)}",
        f"Why: {why}",
    ]
    return [page.Facts.of(facts), Code(equation(analysis, "text", 4))]


def _families(analysis: Analysis, wanted: bool | None) -> list[Piece]:
    source, support = analysis.request.source, analysis.family.support
    if wanted is not None and not wanted:
        return [Lines(["The comparison was left out on request."])]
    if support.binary or support.lowest < 0:
        raise CountfitError(f"It is between families of counts, and {analysis.family.name} is not one.")
    if source is None:
        raise CountfitError("It needs the data, which a saved model does not hold.")
    work = (
        analysis.design.totals.rows * analysis.problem.latent.cost * max(analysis.design.column_count / 30, 1)
    )
    if not wanted and (not source.in_memory or work > MOST_ROWS_REFITTED):
        raise CountfitError("It takes up to eight more fits of a large table. families=True includes it.")
    shared = {name: value for name, value in analysis.request.options.items() if name not in VARIED_OPTIONS}
    zeros = analysis.request.options.get("inflation") or analysis.request.options.get("hurdle")
    zero_parts = [name for name in ("inflation", "hurdle") if name in analysis.request.options]
    own = " ".join([analysis.family.name, *zero_parts])

    def is_another(candidate: Candidate) -> bool:
        name, outcome = candidate
        if name != own or not isinstance(outcome, Analysis):
            return True
        return outcome.parameter_count != analysis.parameter_count

    others = filter(
        is_another, candidate_fits(analysis.design.spec.formula.text, source.data, zeros, **shared)
    )
    table = families_table(chain([(f"{own} (this model)", analysis)], others))
    table = table.rename(columns=labels_of(analysis).coefficient)
    return [*family_grids(table, MOST_COMPARED_TERMS), *page.bullets(table.attrs["notes"])]
