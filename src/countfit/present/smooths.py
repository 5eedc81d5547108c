"""Smooths in words: each one's name, its shape, and the table of ratios along it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from countfit.inference.curves import Smooth
from countfit.inference.effects import Change, Effect
from countfit.inference.shapes import Comparison, Point, Shape, as_ratios, compared
from countfit.phrases import listing, p_equals
from countfit.present.comparisons import fixed
from countfit.present.document import Content, Grid, interval, number, p_value, ratio_digits
from countfit.present.labels import Labels
from countfit.present.sentences import Writer, is_plural, sentence_of

CYCLES = {"%H:%M": "through the day", "%A": "through the week", "%d %B": "through the year"}
EDF_NOTE = "edf is 1 for a straight line and more for a curve; p tests the whole curve"


def variable_names(smooth: Smooth, labels: Labels) -> str:
    return listing([labels.name(own.name) for own in smooth.variables])


def place(smooth: Smooth, labels: Labels, point: Point) -> str:
    """Such as "50 years", or "longitude 3 and latitude 52" on a surface."""
    pairs = zip(smooth.variables, point, strict=True)
    return listing(
        [
            f"{labels.name(own.name)} " * (len(point) > 1) + labels.value(own.name, own.shown(x))
            for own, x in pairs
        ]
    )


def comparison_name(smooth: Smooth, labels: Labels, comparison: Comparison) -> str:
    def short(point: Point) -> str:
        values = [labels.figure(own.shown(x)) for own, x in zip(smooth.variables, point, strict=True)]
        return values[0] if len(values) == 1 else f"({', '.join(values)})"

    point, reference = comparison
    return f"at {short(point)}" if reference is None else f"{short(point)} vs {short(reference)}"


def comparison_rows(
    smooth: Smooth, comparisons: Sequence[Comparison], level: float, is_ratio: bool
) -> Iterator[dict[str, Any]]:
    columns = compared(smooth, comparisons, level)
    columns = as_ratios(columns) if is_ratio else columns
    for k in range(len(comparisons)):
        yield {name: float(own[k]) for name, own in columns.items()}


def _shape_words(shape: Shape, labels: Labels, plural: bool) -> str:
    """What a sentence says of its subject, such as "rises with age to a peak near 50, then falls"."""
    smooth, name = shape.smooth, variable_names(shape.smooth, labels)
    s, verb = ("", "are") if plural else ("s", "is")
    moves = [f"rise{s}", f"fall{s}"][:: 1 if shape.rises else -1]
    first, along = smooth.variables[0], f"with {name}"
    if first.is_date and len(smooth.variables) == 1:
        along = CYCLES.get(first.date_pattern, "over time")
    places = [place(smooth, labels, point) for point in shape.points]
    if shape.kind == "unknown":
        return f"{'have' if plural else 'has'} no curve in {name} that the data determine"
    if shape.kind == "unclear":
        return f"show{s} no clear change {along}"
    if shape.kind == "straight":
        return f"{moves[0]} steadily {along}"
    if shape.kind == "monotone":
        stretch = listing([place(smooth, labels, point) for point in shape.steepest])
        return f"{moves[0]} {along}" + f", mostly between {stretch}" * bool(stretch)
    if shape.kind == "stretch":
        return f"{moves[0]} {along} between {listing(places)}, with no clear change elsewhere"
    if shape.kind == "turning":
        ends = ["a peak", "a low"][:: 1 if shape.rises else -1]
        start = f" {along}" + f" from {places[0]}" * shape.starts_late
        legs = [
            f"{moves[k % 2]}{start * (k == 0)} to {ends[k % 2]} near {turn}"
            for k, turn in enumerate(places[1:-1])
        ]
        last = moves[len(legs) % 2] + f" until {places[-1]}" * shape.ends_early
        rest = ", with no clear change elsewhere" * (shape.starts_late or shape.ends_early)
        return f"{', '.join(legs)}, then {last}{rest}"
    peaks = f"peak{s}" if len(places) > 2 else f"{verb} highest"
    extremes = (
        f"{peaks} near {listing(places[1:])}, and {f'{verb} ' * (len(places) > 2)}lowest near {places[0]}"
    )
    if len(smooth.variables) > 1:
        return extremes
    is_cyclic = smooth.variables[0].margin.is_cyclic
    opening = f"follow{s} a cycle {along}" if is_cyclic else f"rise{s} and fall{s} several times {along}"
    return f"{opening}: {'they' if plural else 'it'} {extremes}"


def shape_sentence(writer: Writer, shape: Shape, with_test: bool = True) -> str:
    smooth, labels = shape.smooth, writer.labels
    conditions = () if smooth.curve.level is None else ((smooth.by, smooth.curve.level),)
    effect = Effect(smooth.part, (Change("range", ""),), conditions, 0.0, 0.0, 0.0)
    subject, apart = writer.subject(effect), ""
    if smooth.is_slope:
        subject = f"effect of {labels.name(smooth.by)} on the {subject}"
    if smooth.shared_columns:
        apart = f"apart from the other terms in {listing([*map(labels.name, smooth.shared_columns)])}"
    claim = f"the {subject} {_shape_words(shape, labels, is_plural(subject))}"
    if with_test:
        claim += f" ({evidence(smooth)}{' against no effect at all' * smooth.is_slope})"
    return sentence_of(writer.lead(effect), apart, claim)


def ratio_sentences(writer: Writer, shape: Shape) -> Iterator[str]:
    """What follows the sentence on the shape. A curve that is only part of an effect has no ratios."""
    smooth, labels = shape.smooth, writer.labels
    along, is_surface = smooth.variables[0], len(smooth.variables) > 1
    word = "as" if smooth.is_ratio else "than"
    rows = comparison_rows(smooth, shape.comparisons, writer.level, False)
    for (point, reference), row in zip(shape.comparisons, rows, strict=True):
        if smooth.shared_columns or not math.isfinite(row["estimate"]):
            continue
        effect = Effect(smooth.part, (), (), row["estimate"], row["lower"], row["upper"])
        size, brackets = writer.figures(effect, "times as high", ("higher", "lower"), False)
        subject, here = writer.subject(effect), place(smooth, labels, point)
        pronoun, verb = ("They", "are") if is_plural(subject) else ("It", "is")
        if reference is None:
            is_indicator = smooth.by in writer.analysis.design.parts[smooth.part].indicators
            change = Change("level", smooth.by, "1", "0") if is_indicator else Change("step", smooth.by, 1.0)
            where = here if is_surface else f"{labels.name(along.name)} {here}"
            yield f"At {where}, the {subject} {verb} {size} {writer.comparison(change, word)} {brackets}."
            continue
        first, second = f"when {labels.name(along.name)} is", "when it is"
        if is_surface or along.is_date:
            first = second = "at" if is_surface or "%H" in along.date_pattern else "on"
        there = place(smooth, labels, reference)
        yield f"{pronoun} {verb} {size} {first} {here} {word} {second} {there} {brackets}."


def evidence(smooth: Smooth) -> str:
    test = smooth.test
    return f"edf {fixed(test['edf'])}" + f", {p_equals(test['p'])}" * (test["p"] >= 0)


def smooth_grid(shapes: Sequence[Shape], labels: Labels, quantity: str, footnote: str) -> list[Content]:
    """For the smooths of one part."""
    rows = []
    for shape in shapes:
        smooth = shape.smooth
        rows.append(
            [labels.term(smooth.name, False), "", "", fixed(smooth.test["edf"]), p_value(smooth.test["p"])]
        )
        found = comparison_rows(smooth, shape.comparisons, 0.95, smooth.is_ratio)
        for comparison, row in zip(shape.comparisons, found, strict=True):
            digits = ratio_digits(row["estimate"], row["lower"], row["upper"]) if smooth.is_ratio else 4
            figures = [number(row["estimate"], digits) or "no estimate", interval(row, digits)]
            rows.append([f"  {comparison_name(smooth, labels, comparison)}", *figures, "", ""])
    return [Grid(["smooth", quantity, "95% interval", "edf", "p"], rows, footnote)] if rows else []


def smooth_tests(smooths: Sequence[Smooth], labels: Labels) -> list[Content]:
    rows = [
        [labels.term(own.name), fixed(own.test["edf"]), number(own.test["statistic"]), p_value(own.test["p"])]
        for own in smooths
    ]
    return [Grid(["smooth", "edf", "Wald statistic", "p"], rows, f"The {EDF_NOTE}.")] if rows else []
