"""The shape of each smooth, as far as the data support it, and the comparisons that tell it best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.data.columns import level_name
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.curves import Smooth, smooths_of
from countfit.inference.errors.estimators import errors_of
from countfit.inference.results import ESTIMATE_COLUMNS, ResultTable, describe_method
from countfit.inference.smooths import smooth_table
from countfit.phrases import listing, percent, quote, suggest

GRID, SURFACE_GRID = 201, 41
CLEAR = 0.01  # the p-value of a rise or fall; strict, because its ends were chosen by looking at the curve
STRAIGHT = 1.1  # effective degrees of freedom
MOST_TURNS = 3
OUTER = 3  # twentieths of the data at each end, which a description need not cover

Point = tuple[float, ...]


class Comparison(NamedTuple):
    point: Point
    reference: Point | None  # none where the curve's height is itself an effect


@dataclass(frozen=True)
class Shape:
    """Of kind "unknown", "unclear", "straight", "monotone", "stretch", "turning" or "extremes"."""

    smooth: Smooth
    kind: str
    points: Sequence[Point] = ()  # in order along the curve; for "extremes", the lowest and then the peaks
    rises: bool = False  # at first
    steepest: Sequence[Point] = ()  # the ends of a short stretch that holds most of the change

    @property
    def starts_late(self) -> bool:
        """Whether much of the data lies before the first clear rise or fall."""
        return bool(self.points[0][0] > self.smooth.variables[0].quantiles[OUTER])

    @property
    def ends_early(self) -> bool:
        return bool(self.points[-1][0] < self.smooth.variables[0].quantiles[-1 - OUTER])

    @property
    def comparisons(self) -> list[Comparison]:
        points = list(dict.fromkeys(self.points))
        if self.smooth.is_slope:
            return [Comparison(point, None) for point in points]
        if self.kind == "extremes":
            return [Comparison(point, points[0]) for point in points[1:]]
        return [Comparison(end, start) for start, end in pairwise(points)]


@remembered
def shapes_of(analysis: Analysis) -> list[Shape]:
    return [_shape(smooth) for smooth in smooths_of(analysis)]


def _shape(smooth: Smooth) -> Shape:
    def point(values: Any) -> Point:
        return tuple(own.rounded(x) for own, x in zip(smooth.variables, np.ravel(values), strict=True))

    along, *others = smooth.variables
    low, high = (point([own.quantiles[k] for own in smooth.variables]) for k in (1, -2))
    if low == high:
        low, high = (point([own.quantiles[k] for own in smooth.variables]) for k in (0, -1))
    if others:
        grid, is_near = smooth.surface(SURFACE_GRID)
        grid = grid[:, is_near]
    else:
        grid = np.unique([along.rounded(x) for x in along.grid(GRID)])[None]
    found = smooth.compare(grid, None, 0.95)
    heights = found["estimate"]
    if np.isnan(smooth.test["p"]) or np.isnan(heights).any():
        return Shape(smooth, "unknown")
    if others:  # the corners of a surface are poorly known, so its extremes are those of its limits
        ends = [point(grid[:, k]) for k in (found["upper"].argmin(), found["lower"].argmax())]
        low, high = (point([own.quantiles[k] for own in smooth.variables]) for k in (5, -6))
        is_clear = smooth.test["p"] < 0.05 and ends[0] != ends[1]
        return Shape(smooth, "extremes", ends) if is_clear else Shape(smooth, "unclear", [low, high])
    if along.margin.is_cyclic:  # from its lowest point, round to that again
        order = np.r_[np.roll(np.arange(len(heights)), -heights.argmin()), heights.argmin()]
        grid, heights = grid[:, order], heights[order]
    turns = _clear_turns(smooth, grid, heights)
    points = [point(grid[:, k]) for k in turns]
    if smooth.test["p"] >= 0.05 or (smooth.is_slope and not _are_clear(smooth, grid, turns)):
        return Shape(smooth, "unclear", [low, (along.median,) if along.margin.is_cyclic else high])
    if along.margin.is_cyclic or len(turns) > MOST_TURNS + 2:
        peaks = points[1:-1:2] if along.margin.is_cyclic and 2 < len(turns) < 8 else []
        lowest, highest = (point(grid[:, k]) for k in (heights.argmin(), heights.argmax()))
        return Shape(smooth, "extremes", [lowest, *(peaks or [highest])])
    rises = bool(heights[turns[1]] > heights[turns[0]])
    # The very ends rest on few rows.
    points[0] = low if points[0] < low < points[1] else points[0]
    points[-1] = high if points[-2] < high < points[-1] else points[-1]
    if len(turns) > 2:
        return Shape(smooth, "turning", points, rises)
    if smooth.test["edf"] - smooth.is_slope < STRAIGHT:
        return Shape(smooth, "straight", points, rises)
    if (stretch := Shape(smooth, "stretch", points, rises)).starts_late or stretch.ends_early:
        return stretch
    first, last = turns
    progress = (heights[first : last + 1] - heights[first]) / (heights[last] - heights[first])
    start, end = grid[0, first + (progress > 0.1).argmax() - 1], grid[0, first + (progress >= 0.9).argmax()]
    steepest = [(float(start),), (float(end),)] if end - start < 0.6 * np.ptp(grid) else []
    middle = [(along.median,)] if points[0] < (along.median,) < points[1] else []
    return Shape(smooth, "monotone", [points[0], *middle, points[1]], rises, steepest)


def _steps(smooth: Smooth, grid: Array, turns: Sequence[int]) -> dict[str, Array]:
    """The rises and falls. One at an end may be clearer without the few rows that lie furthest out."""
    found, along = smooth.compare(grid[:, turns[1:]], grid[:, turns[:-1]], 0.95), smooth.variables[0]
    if along.margin.is_cyclic:
        return found
    inner = grid[:, turns].clip(along.quantiles[1], along.quantiles[-2])
    trimmed = smooth.compare(inner[:, 1:], inner[:, :-1], 0.95)
    return found | {"p": np.fmin(found["p"], trimmed["p"])}


def _are_clear(smooth: Smooth, grid: Array, turns: Sequence[int]) -> bool:
    return bool((_steps(smooth, grid, turns)["p"] < 0.05).all())


def _clear_turns(smooth: Smooth, grid: Array, heights: Array) -> list[int]:
    """The ends and turning points, less the rises and falls that chance could give."""
    is_cyclic, rising = smooth.variables[0].margin.is_cyclic, np.diff(heights) > 0
    turns = [0, *(np.flatnonzero(rising[1:] != rising[:-1]) + 1).tolist(), len(heights) - 1]
    while len(turns) > 2 + is_cyclic:
        steps = _steps(smooth, grid, turns)
        sizes = abs(steps["estimate"])
        # Its neighbours must outweigh a step, since they become one without it.
        can_go = np.r_[not is_cyclic, sizes[1:-1] < sizes[:-2] + sizes[2:], not is_cyclic]
        doubts = np.where(can_go, np.nan_to_num(steps["p"], nan=1.0), 0.0)
        if doubts[k := int(doubts.argmax())] < CLEAR:
            break
        gone = {0} if k == 0 else {k + 1} if k == len(sizes) - 1 else {k, k + 1}
        turns = [turn for place, turn in enumerate(turns) if place not in gone]
    return turns


def compared(smooth: Smooth, comparisons: Sequence[Comparison], level: float) -> dict[str, Array]:
    """On the link's scale."""
    if not comparisons:
        return {name: np.zeros(0) for name in ESTIMATE_COLUMNS}
    points, references = zip(*comparisons, strict=True)
    return smooth.compare(np.array(points).T, None if smooth.is_slope else np.array(references).T, level)


def as_ratios(columns: Mapping[str, Array]) -> dict[str, Array]:
    with np.errstate(over="ignore", invalid="ignore"):
        found = {name: np.exp(columns[name]) for name in ("estimate", "lower", "upper")}
        return {**columns, **found, "se": columns["se"] * found["estimate"]}


def smooth_values(analysis: Analysis, option: str, given: Any) -> Mapping[str, Any]:
    """A user's dict of values for the smooths' variables."""
    smooth_table(analysis)  # refuses a model that has none
    known = list(dict.fromkeys(own.name for smooth in smooths_of(analysis) for own in smooth.variables))
    if given is not None and not isinstance(given, Mapping):
        if len(known) > 1:
            raise CountfitError(f"{option}= takes a dict such as {{{known[0]!r}: 40}}, not {quote(given)}.")
        given = {known[0]: given}
    for name in (given or {}).keys() - set(known):
        raise CountfitError(
            f"{option}= names {quote(name)}, which has no smooth. {suggest(name, known, 'smooths')}"
        )
    return given or {}


def reference_point(smooth: Smooth, reference: Mapping[str, Any]) -> Point:
    """The median, for a variable that is given no value."""
    return tuple(
        own.read(reference[own.name]) if own.name in reference else own.median for own in smooth.variables
    )


def ratio_along_smooths(analysis: Analysis, at: Any, reference: Any, level: float) -> ResultTable:
    at, reference = smooth_values(analysis, "at", at), smooth_values(analysis, "reference", reference)
    names, found, notes = list[tuple[str, str]](), [], []
    for shape in shapes_of(analysis):
        smooth, comparisons = shape.smooth, shape.comparisons
        own_names = {own.name for own in smooth.variables}
        if (at or reference) and not own_names & {*at, *reference}:
            continue
        if at or reference:
            base = reference_point(smooth, reference)
            axes = (
                [own.read(x) for x in np.ravel(np.array(at[own.name], object))] if own.name in at else [held]
                for own, held in zip(smooth.variables, base, strict=True)
            )
            points = dict.fromkeys(product(*axes) if own_names & set(at) else shape.points)
            comparisons = [Comparison(point, None if smooth.is_slope else base) for point in points]
            notes += _beyond(smooth, [*points, base])
        sign = " / " if smooth.is_ratio else " - "
        names += [
            (smooth.name, sign.join(_written(smooth, own) for own in each if own)) for each in comparisons
        ]
        columns = compared(smooth, comparisons, level)
        found.append(as_ratios(columns) if smooth.is_ratio else columns)
        if smooth.shared_columns:
            notes.append(f"{smooth.name} is only a piece of the effect of {listing(smooth.shared_columns)}.")
    columns = {name: np.concatenate([own[name] for own in found]) for name in ESTIMATE_COLUMNS}
    method = describe_method(errors_of(analysis), level, "Wald")
    return ResultTable(
        ("smooth", "comparison"), names, columns, f"{percent(level)} Wald", method, None, notes
    )


def _written(smooth: Smooth, point: Point) -> str:
    values = [level_name(own.shown(x)) for own, x in zip(smooth.variables, point, strict=True)]
    return values[0] if len(values) == 1 else f"({', '.join(values)})"


def _beyond(smooth: Smooth, points: Sequence[Point]) -> list[str]:
    return [
        f"Some values of {own.name} lie beyond the data of {smooth.name}, which goes on straight there."
        for own, values in zip(smooth.variables, np.array(points).T, strict=True)
        if not own.margin.is_cyclic and (values.min() < own.quantiles[0] or values.max() > own.quantiles[-1])
    ]
