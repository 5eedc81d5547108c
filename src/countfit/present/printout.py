"""What `print(m)` shows, in pieces that the summary, the report and the command share."""

import math
from collections.abc import Mapping
from typing import Any

from countfit.design.spec import MEAN
from countfit.inference.analysis import Analysis
from countfit.inference.intervals import coefficient_table
from countfit.inference.notes import choice_note, notes_of
from countfit.inference.ratios import ratio_table
from countfit.inference.variation import components
from countfit.phrases import capital, listing
from countfit.present.document import (
    Content,
    Document,
    Grid,
    Heading,
    Lines,
    notes_section,
    number,
    p_value,
    percent_change,
)


def overview(analysis: Analysis) -> Document:
    why = [f"Why: {analysis.request.reason}"] if analysis.request.reason else []
    facts = Lines([*model_lines(analysis), *grouping_lines(analysis), family_line(analysis), *why])
    notes = [note for note in notes_of(analysis) if note != choice_note(analysis)]
    return Document([headline(analysis), facts, *estimate_grids(analysis), *notes_section(notes)])


def model_title(analysis: Analysis) -> str:
    return capital(f"{analysis.asked.description} regression")


def headline(analysis: Analysis) -> Heading:
    return Heading(
        f"{model_title(analysis)}, {analysis.family.link.name} link, {analysis.nobs:,} observations"
    )


def model_lines(analysis: Analysis) -> list[str]:
    """The formulas, and the columns with a role."""
    shown = ("inflation", "hurdle", "dispersion", "exposure", "weights", "frequency", "cluster", "time")
    lines = [
        f"{capital(name)}: {analysis.request.options[name]}"
        for name in shown
        if name in analysis.request.options
    ]
    return [f"Formula: {analysis.design.spec.formula.text}", *lines]


def grouping_lines(analysis: Analysis) -> list[str]:
    fitted = analysis.fitted
    lines, listed = (
        [f"Absorbed: {levels.name} ({len(levels):,} levels)" for levels in fitted.design.absorbed],
        components(fitted),
    )
    for k, term in enumerate(fitted.design.random):
        names, own = (
            [name.replace("Intercept", "intercept") for name in term.columns.names],
            [each for each in listed if each.number == k],
        )
        deviations = [
            number(each.value, 3) + f" for {names[each.first]}" * (len(names) > 1)
            for each in own[: len(names)]
        ]
        correlations = [
            f"{each.value:.2f}" + f" between {names[each.first]} and {names[each.second]}" * (len(names) > 2)
            for each in own[len(names) :]
            if not math.isnan(each.value)
        ]
        kind = (
            "effects" if len(names) > 1 else "intercept" if names == ["intercept"] else f"slope of {names[0]}"
        )
        where = f"by {term.levels.name} ({len(term.levels):,} groups{', zero part' * (term.part != MEAN)})"
        figures = (
            f"standard deviation {listing(deviations, 30)}"
            + f"; correlation {listing(correlations, 6)}" * bool(correlations)
        )
        lines.append(f"Random {kind} {where}: {figures}")
    return lines


def family_line(analysis: Analysis) -> str:
    family = analysis.scaled_family
    values = [f"{name} = {number(value) or 'unknown'}" for name, value in family.parameters.items()]
    error = getattr(family, "standard_error", None)
    if error is not None and math.isfinite(error):
        values[0] += f" (se {number(error, 3)})"
    return f"Variance: {family.variance_formula}" + (f", with {' and '.join(values)}" if values else "")


def estimate_grids(analysis: Analysis) -> list[Content]:
    """A table for each part: ratios where the link has them, else coefficients."""
    table, parts = coefficient_table(analysis, 0.95, None), analysis.parts
    has_ratios = analysis.family.link.ratio is not None
    rows = (ratio_table(analysis, table, None) if has_ratios else table).rows()
    cells = _ratio_cells if has_ratios else _coefficient_cells
    contents: list[Content] = []
    for part in parts:
        own = {*part.terms, *part.references}
        header = ["", part.words.ratio or "coefficient", "95% interval", *["change"] * has_ratios, "p"]
        lines = [[name, *cells(row)] for name, row in rows.items() if name in own]
        contents += [Heading(part.words.heading)] if len(parts) > 1 else []
        contents.append(Grid(header, lines, table.method + "." if part is parts[-1] else ""))
    return contents


def _coefficient_cells(row: Mapping[str, Any]) -> list[str]:
    return [number(row["estimate"]) or "no estimate", _interval(row, 4), p_value(row["p"])]


def _ratio_cells(row: Mapping[str, Any]) -> list[str]:
    if row["meaning"] == "reference":
        return ["1", "", "reference", ""]
    digits = _digits(row["estimate"], row["lower"], row["upper"])
    cells = [number(row["estimate"], digits) or "no estimate", _interval(row, digits)]
    if row["meaning"] == "baseline":
        return [*cells, "baseline", ""]
    return [*cells, percent_change(row["percent_change"]), p_value(row["p"])]


def _interval(row: Mapping[str, Any], digits: int) -> str:
    lower, upper = number(row["lower"], digits), number(row["upper"], digits)
    return f"{lower or '?'} to {upper or '?'}" if lower or upper else ""


def _digits(*ratios: float) -> int:
    """Enough to tell ratios near 1 from 1."""
    gap = max((abs(ratio - 1) for ratio in ratios if not math.isnan(ratio)), default=1.0)
    return 3 if not 0 < gap < 0.1 else min(2 - math.floor(math.log10(gap)), 8)
