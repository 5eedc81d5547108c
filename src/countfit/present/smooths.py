"""Smooths in words: each one's name, its shape, and the table of ratios along it."""

from collections.abc import Iterator, Sequence
from typing import Any

from countfit.inference.curves import Smooth
from countfit.inference.shapes import Comparison, Point, Shape, as_ratios, compared
from countfit.phrases import listing, p_equals
from countfit.present.comparisons import fixed
from countfit.present.document import Content, Grid, interval, number, p_value, ratio_digits
from countfit.present.labels import Labels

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


def shape_words(shape: Shape, labels: Labels, is_plural: bool = False) -> str:
    """What a sentence says of its subject, such as "rises with age to a peak near 50, then falls"."""
    smooth, name = shape.smooth, variable_names(shape.smooth, labels)
    s, verb = ("", "are") if is_plural else ("s", "is")
    moves = [f"rise{s}", f"fall{s}"][:: 1 if shape.rises else -1]
    first, along = smooth.variables[0], f"with {name}"
    if first.is_date and len(smooth.variables) == 1:
        along = CYCLES.get(first.date_pattern, "over time")
    places = [place(smooth, labels, point) for point in shape.points]
    if shape.kind == "unknown":
        return f"{'have' if is_plural else 'has'} no curve in {name} that the data determine"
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
        legs = [
            f"{moves[k % 2]}{f' {along}' * (k == 0)} to {ends[k % 2]} near {turn}"
            for k, turn in enumerate(places[1:-1])
        ]
        return f"{', '.join(legs)}, then {moves[len(legs) % 2]}"
    peaks = f"peak{s}" if len(places) > 2 else f"{verb} highest"
    extremes = (
        f"{peaks} near {listing(places[1:])}, and {f'{verb} ' * (len(places) > 2)}lowest near {places[0]}"
    )
    if len(smooth.variables) > 1:
        return extremes
    is_cyclic = smooth.variables[0].margin.is_cyclic
    opening = f"follow{s} a cycle {along}" if is_cyclic else f"rise{s} and fall{s} several times {along}"
    return f"{opening}: {'they' if is_plural else 'it'} {extremes}"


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
    return [Grid(["smooth", "edf", "Wald chi-squared", "p"], rows, f"The {EDF_NOTE}.")] if rows else []
