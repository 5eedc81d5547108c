"""What `print(m)` shows, in pieces that the summary, the report and the command share."""

import math
from collections.abc import Mapping
from typing import Any

from countfit.inference.analysis import Analysis
from countfit.inference.intervals import coefficient_table
from countfit.inference.notes import choice_note, notes_of
from countfit.inference.ratios import ratio_table
from countfit.inference.shapes import shapes_of
from countfit.phrases import capital
from countfit.present.document import (
    Content,
    Document,
    Grid,
    Heading,
    Lines,
    interval,
    notes_section,
    number,
    p_value,
    percent_change,
    ratio_digits,
)
from countfit.present.explanation import shape_sentences
from countfit.present.groups import grouping_lines
from countfit.present.labels import labels_of
from countfit.present.smooths import EDF_NOTE, smooth_grid


def overview(analysis: Analysis) -> Document:
    labels = labels_of(analysis)
    why = [f"Why: {analysis.request.reason}"] if analysis.request.reason else []
    facts = Lines([*model_lines(analysis), *grouping_lines(analysis), family_line(analysis), *why])
    notes = [labels.within(note) for note in notes_of(analysis) if note != choice_note(analysis)]
    shapes: list[Content] = [Heading("Shapes"), Lines(shape_sentences(analysis), bullets=True)]
    shapes *= analysis.design.has_smooths
    return Document([headline(analysis), facts, *estimate_grids(analysis), *shapes, *notes_section(notes)])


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
    contents, labels = list[Content](), labels_of(analysis)
    for part in parts:
        own = {*part.terms, *part.references}
        header = ["", part.words.ratio or "coefficient", "95% interval", *["change"] * has_ratios, "p"]
        lines = [[labels.coefficient(name, False), *cells(row)] for name, row in rows.items() if name in own]
        contents += [Heading(part.words.heading)] if len(parts) > 1 else []
        curves = [shape for shape in shapes_of(analysis) if shape.smooth.part == part.name]
        footnote = f"{labels.method(table.method)}." + f" The {EDF_NOTE}." * analysis.design.has_smooths
        footnote *= part is parts[-1]
        contents += [Grid(header, lines, "" if curves else footnote)] * bool(lines or not curves)
        contents += smooth_grid(curves, labels, part.words.ratio or "difference", footnote)
    return contents


def _coefficient_cells(row: Mapping[str, Any]) -> list[str]:
    return [number(row["estimate"]) or "no estimate", interval(row, 4), p_value(row["p"])]


def _ratio_cells(row: Mapping[str, Any]) -> list[str]:
    if row["meaning"] == "reference":
        return ["1", "", "reference", ""]
    digits = ratio_digits(row["estimate"], row["lower"], row["upper"])
    cells = [number(row["estimate"], digits) or "no estimate", interval(row, digits)]
    if row["meaning"] == "baseline":
        return [*cells, "baseline", ""]
    return [*cells, percent_change(row["percent_change"]), p_value(row["p"])]
