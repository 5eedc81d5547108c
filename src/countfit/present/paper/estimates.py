"""The cells of a table for a paper: estimates by part, then facts about each model, then a note."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from countfit.design.formula import columns_in
from countfit.design.spec import MEAN
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.intervals import coefficient_table
from countfit.inference.nesting import BY_LAPLACE, NOT_ALIKE, can_integrate_alike, integrated_alike
from countfit.inference.ratios import ratio_table
from countfit.inference.results import ResultTable
from countfit.inference.shapes import Comparison, shapes_of
from countfit.model.wording import Part
from countfit.phrases import capital, listing, percent, quote, suggest
from countfit.present.document import interval, number, p_value, ratio_digits
from countfit.present.labels import Labels
from countfit.present.paper.cells import TableLayout, TableRow
from countfit.present.paper.facts import criteria_compare, fact_rows
from countfit.present.smooths import EDF_NOTE, comparison_name, comparison_rows

STARS = {0.001: "***", 0.01: "**", 0.05: "*"}
REFERENCE = "reference"


class Model(NamedTuple):
    heading: str
    analysis: Analysis
    labels: Labels


class Style(NamedTuple):
    is_ratio: bool
    has_intervals: bool
    has_stars: bool
    level: float
    digits: int


def paper_layout(
    models: Sequence[Model], style: Style, terms: Sequence[str] | None, is_named: bool
) -> TableLayout:
    """One model has its uncertainty beside each estimate, and several have it below."""
    tables = [coefficient_table(model.analysis, style.level, None) for model in models]
    chosen = dict[str, list[Comparison]]()  # Models that share a smooth show it at the same values.
    found = [
        _rows(model, table, style) | _smooth_rows(model, style, chosen)
        for model, table in zip(models, tables, strict=True)
    ]
    keys, is_single, rows = _keys(models, found, terms), len(models) == 1, list[TableRow]()
    width, headings = 3 if is_single else len(models), list(dict.fromkeys(key[0] for key in keys))
    for heading in headings:
        if len({key[0] for own in found for key in own}) > 1:
            rows.append(TableRow([heading, *[""] * width], is_heading=True, is_continued=True))
        for key in (key for key in keys if key[0] == heading):
            label = next(
                own[key].get("label") or model.labels.coefficient(key[1], False)
                for model, own in zip(models, found, strict=True)
                if key in own
            )
            cells = [_cells(own.get(key), style) for own in found]
            if is_single:
                rows.append(TableRow([label, *cells[0]]))
                continue
            below = [own[1] and f"({own[1]})" for own in cells]
            rows.append(TableRow([label, *(own[0] for own in cells)], is_continued=any(below)))
            rows += [TableRow(["", *below])] * any(below)
    quantity = _quantity(models) if style.is_ratio else "coefficient"
    spread = f"{percent(style.level)} interval" if style.has_intervals else "standard error"
    header = (
        [models[0].heading * is_named, capital(quantity), capital(spread), "p"]
        if is_single
        else ["", *(model.heading for model in models)]
    )
    facts = [
        TableRow([*cells, *[""] * (width - len(models))])
        for cells in fact_rows([(m.analysis, m.labels) for m in models], style.digits)
    ]
    opening = f"{capital(quantity)}s, with {spread}s{'' if is_single else ' in parentheses'}."
    notes = [
        opening,
        *_notes(models, tables, style),
        *["Some coefficients are not shown."] * (len(keys) < len({k for own in found for k in own})),
    ]
    return TableLayout(header, [own for own in (rows, facts) if own], " ".join(notes))


Key: TypeAlias = tuple[str, str]  # a part's heading, and a coefficient's name


def _rows(model: Model, table: ResultTable, style: Style) -> dict[Key, dict[str, Any]]:
    analysis = model.analysis
    rows = (ratio_table(analysis, table, None) if style.is_ratio else table).rows()
    found = dict[Key, dict[str, Any]]()
    for part in analysis.parts:
        own = {*part.terms, *part.references}
        found |= {(_heading(part), name): row for name, row in rows.items() if name in own}
    return found


def _heading(part: Part) -> str:
    """Models with and without a zero part share the rows of the mean."""
    return part.words.heading.partition(":")[0] if part.name == MEAN else part.words.heading


def _smooth_rows(
    model: Model, style: Style, chosen: dict[str, list[Comparison]]
) -> dict[Key, dict[str, Any]]:
    """A curve is shown by comparisons along it."""
    found, headings = dict[Key, dict[str, Any]](), {own.name: _heading(own) for own in model.analysis.parts}
    for shape in shapes_of(model.analysis):
        smooth = shape.smooth
        comparisons = chosen.setdefault(smooth.name, shape.comparisons)
        rows = comparison_rows(smooth, comparisons, style.level, style.is_ratio)
        for comparison, row in zip(comparisons, rows, strict=True):
            name = comparison_name(smooth, model.labels, comparison)
            label = f"{model.labels.term(smooth.name, False)}, {name}"
            owners = (smooth.curve.term.name, ":".join(own.name for own in smooth.variables))
            # The values were chosen from the curve, so only the whole curve has a test.
            row |= {"label": label, "owners": owners, "p": math.nan}
            found[headings[smooth.part], f"{smooth.name} {name}"] = row
    return found


def _keys(
    models: Sequence[Model], found: Sequence[Mapping[Key, Any]], terms: Sequence[str] | None
) -> list[Key]:
    """In the models' own order, with each term's coefficients together."""
    owners = dict[str, tuple[str, str]]()
    for model in models:
        for part in model.analysis.parts:
            linear = model.analysis.design.parts[part.name]
            for term in linear.terms:
                names = [linear.reference(term), *(linear.names[k] for k in term.columns)]
                columns = columns_in(linear.formula.variables[name] for name in term.variables)
                owners |= {part.prefix + name: (term.name, ":".join(columns)) for name in names if name}
    owners |= {key[1]: row["owners"] for own in found for key, row in own.items() if "owners" in row}
    keys = list(dict.fromkeys(key for own in found for key in own))
    groups = {key: (key[0], owners.get(key[1], key[1])) for key in keys}
    order = {own: k for k, own in enumerate(dict.fromkeys(groups.values()))}
    keys.sort(key=lambda key: (key[1] in owners, order[groups[key]]))  # Intercepts come first.
    if terms is None:
        return keys
    chosen = []
    for wanted in terms:
        if not (own := [key for key in keys if wanted in (key[1], *owners.get(key[1], ()))]):
            known = [*(name for pair in owners.values() for name in pair), *(name for _, name in keys)]
            raise CountfitError(
                f"terms= names {quote(wanted)}, which no model has. {suggest(wanted, known, 'terms')}"
            )
        chosen += own
    return list(dict.fromkeys(chosen))


def _cells(row: Mapping[str, Any] | None, style: Style) -> list[str]:
    """The estimate, its uncertainty and its p-value."""
    if row is None or row.get("meaning") == REFERENCE:
        return ["" if row is None else REFERENCE, "", ""]
    digits = style.digits
    if style.is_ratio:
        digits += ratio_digits(row["estimate"], row["lower"], row["upper"]) - 3
    # That a baseline rate differs from 1 depends only on its unit.
    p = math.nan if row.get("meaning") == "baseline" else row["p"]
    stars = next((mark for limit, mark in STARS.items() if p < limit and style.has_stars), "")
    spread = interval(row, digits) if style.has_intervals else number(row["se"], style.digits)
    return [(number(row["estimate"], digits) or "no estimate") + stars, spread, p_value(p)]


def _quantity(models: Sequence[Model]) -> str:
    kinds = {part.words.ratio for model in models for part in model.analysis.parts}
    return str(kinds.pop()) if len(kinds) == 1 else "ratio"


def _notes(models: Sequence[Model], tables: Sequence[ResultTable], style: Style) -> list[str]:
    """Each phrase is said once. One that holds for only some of the models names them."""
    owners, phrases = dict[str, list[str]](), dict[tuple[str, ...], list[str]]()
    for model, table in zip(models, tables, strict=True):
        method = table.method if style.has_intervals else table.method.partition("; ")[2]
        meanings = _meanings(model, style, _quantity(models) == "ratio")
        for phrase in (*meanings, *model.labels.method(method).split("; ")):
            owners.setdefault(phrase, []).append(model.heading)
    for phrase, own in owners.items():
        phrases.setdefault(tuple(own), []).append(phrase)
    notes = [
        capital(f"for {listing(own, len(own))}: " * (len(own) < len(models)) + "; ".join(said) + ".")
        for own, said in sorted(phrases.items(), key=lambda each: -len(each[0]))
    ]
    if style.is_ratio and any(model.analysis.design.parts[MEAN].has_intercept for model in models):
        notes.insert(0, "The intercept is the baseline, not a ratio.")
    analyses = [model.analysis for model in models]
    if not criteria_compare(analyses):
        notes.append("The models differ in their rows or kind of response, so their AICs do not compare.")
    elif not can_integrate_alike(analyses):
        notes.append(f"The AICs do not compare: {NOT_ALIKE}")
    elif integrated_alike(analyses) != analyses:
        notes.append(BY_LAPLACE)
    if any(model.analysis.design.has_smooths for model in models):
        notes.append(f"Smooths are shown by comparisons along them. The {EDF_NOTE}.")
    if style.has_stars:
        notes.append(", ".join(f"{mark} p < {limit}" for limit, mark in reversed(STARS.items())) + ".")
    return notes


def _meanings(model: Model, style: Style, is_mixed: bool) -> list[str]:
    """What the estimates are, where the table's opening words do not say."""
    parts = model.analysis.parts
    if style.is_ratio and not is_mixed:
        return []
    kinds = (f"{part.words.ratio}s" if style.is_ratio else f"{part.words.link} link" for part in parts)
    places = (f" in the {part.words.heading.partition(':')[0].lower()}" * (len(parts) > 1) for part in parts)
    return [kind + place for kind, place in zip(kinds, places, strict=True)]
