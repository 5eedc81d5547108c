"""Each smooth as a function of the user's own columns, over the values that the data have."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.frame import Frame
from countfit.design.block import Block
from countfit.design.dates import DAY
from countfit.design.design import Design
from countfit.design.evaluate import numbers_or_dates
from countfit.design.formula import columns_in
from countfit.design.linear_predictor import Curve
from countfit.design.sample import observations
from countfit.design.smooth_terms import Margin
from countfit.design.splines import DAYS_IN_YEAR, Spline
from countfit.design.syntax import Name, Node, title
from countfit.design.usage import date_columns, numeric_columns, sources_in, stepped_columns
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.combinations import is_moved
from countfit.inference.errors.estimators import errors_of
from countfit.inference.results import wald_columns
from countfit.inference.smooths import curve_gradients, smooth_table
from countfit.phrases import quote

SAMPLE = 50_000
QUANTILES = 21  # every twentieth, with both ends
CELLS = 20  # along each side of a surface


@dataclass(frozen=True, eq=False)
class SmoothVariable:
    """One variable of a smooth. Dates are days since 1970."""

    design: Design
    margin: Margin
    spline: Spline
    quantiles: Array

    @property
    def name(self) -> str:
        return title(shown_variable(self.design, self.margin))

    @property
    def is_date(self) -> bool:
        return self.name in date_columns(self.design)

    @property
    def is_whole(self) -> bool:
        return not (self.quantiles % 1).any()

    @property
    def median(self) -> float:
        return self.rounded(self.quantiles[QUANTILES // 2])

    @property
    def date_pattern(self) -> str:
        """How dates are written. On a daily, weekly or yearly cycle, only the place within it is shown."""
        length = np.ptp(self.spline.knots)
        cycles = {1: "%H:%M", 7: "%A", round(DAYS_IN_YEAR): "%d %B"} if self.margin.is_cyclic else {}
        return cycles.get(round(length), "%Y-%m-%d" + " %H:%M" * bool(np.ptp(self.quantiles) < 5))

    def grid(self, size: int) -> Array:
        return np.linspace(self.quantiles[0], self.quantiles[-1], size)

    def rounded(self, value: float) -> float:
        """To about a hundredth of the range, or to a whole number if the data have no others."""
        digits = 1 - int(np.floor(np.log10(np.ptp(self.quantiles) / 2 or 1.0)))
        if self.is_date:
            return float(value if "%H" in self.date_pattern else round(value))
        digits = min(digits, 0) if self.is_whole else digits
        low, high = np.ceil(self.quantiles[0] * 10.0**digits), np.floor(self.quantiles[-1] * 10.0**digits)
        return round(float(np.clip(round(value * 10.0**digits), low, high)) / 10.0**digits, digits) + 0.0

    def shown(self, value: float) -> str | float:
        if not self.is_date:
            return float(value)
        return (
            pd.Timestamp(value * DAY, unit="s")
            .round("min")
            .strftime(self.date_pattern)
            .removeprefix("0" * self.date_pattern.startswith("%d"))
        )

    def read(self, value: Any) -> float:
        """A value as the user gives it."""
        try:
            if self.is_date and not isinstance(value, int | float):
                return pd.Timestamp(value).timestamp() / DAY
            if not self.is_date and np.isfinite(float(value)):
                return float(value)
        except (TypeError, ValueError):
            pass
        wanted = "a date such as '2020-03-01'" if self.is_date else "a number"
        raise CountfitError(f"The smooth of {quote(self.name)} needs {wanted}, not {quote(value)}.")

    def inner(self, values: Array) -> Array:
        """What the spline is given, such as log(x) for x."""
        if shown_variable(self.design, self.margin) == self.margin.variable:
            return values
        column = pd.to_datetime((values * DAY).round(), unit="s") if self.is_date else values
        return numbers_or_dates(self.margin.variable, Frame.of({self.name: column}), self.design.states)


@dataclass(frozen=True, eq=False)
class Smooth:
    """A fitted curve or surface. Points have a line for each variable, and a column for each point."""

    analysis: Analysis
    part: str
    curve: Curve
    variables: Sequence[SmoothVariable]
    occupied: Array  # of a surface: which of its cells hold data

    @property
    def name(self) -> str:
        return self.analysis.asked.prefix(self.part) + self.curve.name

    @property
    def by(self) -> str:
        return "" if self.curve.term.by is None else title(self.curve.term.by)

    @property
    def is_slope(self) -> bool:
        """Whether it multiplies a number, so that its height is that number's effect."""
        return bool(self.by) and self.curve.level is None

    @property
    def is_ratio(self) -> bool:
        return self.analysis.asked.wording(self.part, "").ratio is not None

    @property
    def test(self) -> Mapping[str, float]:
        return smooth_table(self.analysis).rows()[self.name]

    @property
    def shared_columns(self) -> list[str]:
        """Its columns that other terms use too, so that this curve is only a piece of their effect."""
        formula = self.analysis.design.parts[self.part].formula
        nodes = [*formula.variables.values(), *formula.offsets]
        uses = Counter(name for node in nodes for name in sources_in(node))
        # A trend and a season in one date can stand in for each other.
        uses.update(name for term in formula.smooths for name in columns_in([term.call]))
        own = [self.curve.term.by] if self.is_slope else [each.margin.variable for each in self.variables]
        return [name for name in columns_in(own) if uses[name] > 1]

    def compare(self, points: Array, references: Array | None, level: float) -> dict[str, Array]:
        """On the link's scale. With no references, the curve's own height, which averages zero."""
        fitted, columns = self.analysis.fitted, self.curve.columns
        part = fitted.parts[self.part]
        weights = self._basis(points) - (0.0 if references is None else self._basis(references))
        errors = errors_of(self.analysis).without_data  # as for predictions, and the same once saved
        variances, df = errors.of(weights @ curve_gradients(fitted, self.part, self.curve))
        values = weights @ part.values[columns]
        if not self.shared_columns:
            values[is_moved(weights, part.arbitrary[columns])] = np.nan
        return wald_columns(values, np.where(np.isnan(values), np.nan, np.sqrt(variances)), df, level)

    def _basis(self, points: Array) -> Array:
        inner = [each.inner(own) for each, own in zip(self.variables, points, strict=True)]
        return self.curve.basis.columns(inner).T

    def surface(self, size: int) -> tuple[Array, Array]:
        """The points of a square grid, and whether each is in or beside a cell that holds data."""
        points = np.array(np.meshgrid(*(each.grid(size) for each in self.variables), indexing="ij"))
        padded = np.pad(self.occupied, 1)
        near: Any = np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).any(axis=(2, 3))
        cells = np.minimum(np.arange(size) * CELLS // (size - 1), CELLS - 1)
        return points.reshape(2, -1), near[np.ix_(cells, cells)].ravel()


def smooths_of(analysis: Analysis) -> list[Smooth]:
    design, found = analysis.design, list[Smooth]()
    for part, linear in design.parts.items():
        for curve in linear.curves:
            extent, count = smooth_extents(analysis)[len(found)], len(curve.term.margins)
            quantiles, occupied = np.split(extent, [count * QUANTILES])
            variables = [
                SmoothVariable(design, *each)
                for each in zip(
                    curve.term.margins, curve.basis.splines, quantiles.reshape(count, -1), strict=True
                )
            ]
            found.append(Smooth(analysis, part, curve, variables, occupied.reshape(-1, CELLS) > 0))
    return found


@remembered
def smooth_extents(analysis: Analysis) -> list[Array]:
    """Where each curve has data: each variable's quantiles and then, for a surface, its occupied cells."""
    design, found = analysis.design, []
    for part, linear in design.parts.items():
        for curve in linear.curves:
            read = partial(_read, design, part, curve, analysis.stride(SAMPLE))
            *columns, is_own = analysis.rows.gather(read, np.hstack)
            values = np.array(columns)
            if all(np.ptp(own[is_own > 0]) if is_own.any() else 0 for own in values):
                values = values[:, is_own > 0]
            quantiles = np.quantile(values, np.linspace(0, 1, QUANTILES), axis=1, method="inverted_cdf")
            cells: Any = np.histogram2d(values[0], values[1], CELLS)[0] > 0 if len(values) == 2 else []
            found.append(np.r_[quantiles.T.ravel(), np.ravel(cells)])
    return found


def _read(design: Design, part: str, curve: Curve, stride: float, block: Block) -> Array:
    """A line for each variable, and one that marks the rows of the curve's level."""
    if not len(some := observations(block, stride)):
        return np.zeros((len(curve.term.margins) + 1, 0))
    linear, lines = design.parts[part], []
    for margin, spline in zip(curve.term.margins, curve.basis.splines, strict=True):
        values = numbers_or_dates(node := shown_variable(design, margin), some.frame, design.states)
        if margin.is_cyclic:  # Values are folded into one cycle, which for dates starts at New Year.
            start = spline.knots[0]
            if title(node) in date_columns(design):
                start = np.datetime64(int(start), "D").astype("M8[Y]").astype("M8[D]").astype(float)
            values = start + np.round((values - start) % np.ptp(spline.knots), 9)
            values = values.round() if np.ptp(spline.knots) == DAYS_IN_YEAR else values
        lines.append(values)
    is_own = np.ones(len(some))
    if curve.term.by is not None and curve.level is not None:
        by = title(curve.term.by)
        is_own = linear.values(by, some.frame) == linear.levels[by].names.index(curve.level)
    return np.array([*lines, is_own], dtype=float)


def shown_variable(design: Design, margin: Margin) -> Node:
    """A curve in log(x) is shown along x."""
    name, *others = columns_in([margin.variable])
    is_plain = name in numeric_columns(design) and name not in stepped_columns(design)
    return Name(name) if is_plain and not others and not margin.is_cyclic else margin.variable
