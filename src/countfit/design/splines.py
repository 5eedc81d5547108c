"""The basis of a smooth: cubic splines with a penalty on the squared second derivative.

A natural cubic spline is fixed by its values b at the knots. Its second derivatives there are F b, and its
penalty is b'S b. The basis is the eigenvectors of S, so the penalty is diagonal, and the constant and the
line are columns of their own. A surface has the products of two such bases, and a diagonal penalty for each
direction. Each column is centred, and the constant is left to the intercept.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np

from countfit.data.arrays import Array
from countfit.data.frame import Frame
from countfit.data.lazy import cached_property
from countfit.data.table import Table
from countfit.data.threads import add_all, thread_map
from countfit.design.evaluate import numbers_or_dates
from countfit.design.learn import Usable
from countfit.design.operands import States
from countfit.design.smooth_terms import Margin, SmoothTerm
from countfit.design.spread import ColumnSummary
from countfit.errors import CountfitError
from countfit.phrases import plural

MOST_DISTINCT_VALUES = 10_000
CHUNK = 32_768
DAYS_IN_YEAR = 365.25


def _bends(knots: Array, is_cyclic: bool) -> tuple[Array, Array]:
    """F and S. In a cycle the last knot is the first."""
    gaps, count = np.diff(knots), len(knots) - is_cyclic
    slopes, overlap = np.zeros((count, count)), np.zeros((count, count))
    for k, gap in enumerate(gaps):
        ends = np.ix_(*[[k, (k + 1) % count]] * 2)
        slopes[ends] += np.array([[-1, 1], [1, -1]]) / gap
        overlap[ends] += np.array([[2, 1], [1, 2]]) * gap / 6
    free, bends = slice(None) if is_cyclic else slice(1, -1), np.zeros((count, count))
    bends[free] = np.linalg.solve(overlap[free, free], slopes[free])
    return bends, slopes[free].T @ bends[free]


@dataclass(frozen=True, eq=False)
class Spline:
    knots: Array
    is_cyclic: bool
    values: Array  # of each basis function at the knots; the constant is first
    roughness: Array  # each one's penalty

    @staticmethod
    def on(knots: Array, is_cyclic: bool) -> "Spline":
        unit = (knots - knots[0]) / np.ptp(knots)
        penalty = _bends(unit, is_cyclic)[1]
        plain = np.linalg.qr(
            np.vander(unit[: len(penalty)], 2 - is_cyclic, increasing=True), mode="complete"
        ).Q
        lines, rest = np.split(plain, [2 - is_cyclic], axis=1)
        roughness, axes = np.linalg.eigh(rest.T @ penalty @ rest)
        roughness = np.r_[np.zeros(lines.shape[1]), roughness.clip(1e-14 * roughness.max(initial=0))]
        return Spline(
            knots,
            is_cyclic,
            np.hstack([lines, rest @ axes]) * len(penalty) ** 0.5,
            roughness / roughness[roughness > 0].min(initial=np.inf),
        )

    @cached_property
    def _table(self) -> Array:
        """Each basis function's values at the knots, then its second derivatives there."""
        rows = np.arange(len(self.knots)) % len(self.values)
        return np.hstack([self.values[rows].T, (_bends(self.knots, self.is_cyclic)[0] @ self.values)[rows].T])

    def at(self, x: Array) -> Array:
        """A line for each basis function. Beyond the knots they go on straight, or round the cycle."""
        knots, rows = self.knots, np.arange(len(x))
        if self.is_cyclic:
            x = knots[0] + (x - knots[0]) % np.ptp(knots)
        left = np.searchsorted(knots[1:-1], x, side="right")
        gap = np.diff(knots)[left]
        share, weights = (x - knots[left]) / gap, np.zeros((2 * len(knots), len(x)))
        for end, own in ((left, 1 - share), (left + 1, share)):
            inside = own.clip(0, 1)
            weights[end, rows] = own
            weights[len(knots) + end, rows] = (inside * inside * (3 * own - 2 * inside) - own) * (
                gap * gap / 6
            )
        return np.dot(self._table, weights)


@dataclass(frozen=True, eq=False)
class SmoothBasis:
    splines: Sequence[Spline]
    centres: Array  # the mean of each column over the fitted rows
    has_constant: bool  # a smooth that multiplies a number keeps it, and is not centred

    def columns(self, values: Sequence[Array]) -> Array:
        """A line for each column, given each variable's values."""
        first, *others = (spline.at(x) for spline, x in zip(self.splines, values, strict=True))
        for other in others:
            first = (first[:, None] * other).reshape(-1, first.shape[1])
        first = first[not self.has_constant :]
        first -= self.centres[:, None]
        return first

    @property
    def width(self) -> int:
        return prod(len(spline.values) for spline in self.splines) - (not self.has_constant)

    @cached_property
    def penalties(self) -> list[Array]:
        """The diagonal of each direction's penalty, if it has room to bend."""
        grids = np.meshgrid(*(spline.roughness for spline in self.splines), indexing="ij")
        return [grid.ravel()[not self.has_constant :] for grid in grids if grid.any()]


def variables_of(term: SmoothTerm, frame: Frame, states: States) -> list[Array]:
    return [numbers_or_dates(margin.variable, frame, states) for margin in term.margins]


def learn_basis(
    term: SmoothTerm, table: Table, usable: Usable, states: States, has_constant: bool
) -> SmoothBasis:
    def read(margin: Margin, whole: Frame) -> tuple[Array, Array]:
        frame, frequency = usable(whole)
        return numbers_or_dates(margin.variable, frame, states), frequency

    splines = []
    for margin in term.margins:
        values = ColumnSummary(table, partial(read, margin)).distinct(MOST_DISTINCT_VALUES)
        if len(values) < 2 + margin.is_cyclic:
            raise CountfitError(
                f"{term.call.label} needs more than {plural(len(values), 'different value')} of "
                f"{margin.variable.label}. Remove it."
            )
        if margin.is_cyclic:
            low, high = _cycle(margin, values, "unit" in states.get(margin.variable.label, {}))
            values = np.unique(np.r_[low, low + np.round((values - low) % (high - low), 9), high])
        splines.append(
            Spline.on(
                np.quantile(values, np.linspace(0, 1, min(margin.knots, len(values)))), margin.is_cyclic
            )
        )
    basis = SmoothBasis(splines, np.zeros(1), has_constant)

    def sums(whole: Frame) -> tuple[Array, float]:
        frame, frequency = usable(whole)
        x = variables_of(term, frame, states)
        pieces = [slice(k, k + CHUNK) for k in range(0, len(frame), CHUNK)]
        totals = thread_map(lambda some: basis.columns([own[some] for own in x]) @ frequency[some], pieces)
        return sum(totals, np.zeros(basis.width)), frequency.sum()

    totals, count = (np.zeros(basis.width), 1.0) if has_constant else add_all(table.map(sums))
    return replace(basis, centres=totals / count)


def _cycle(margin: Margin, values: Array, are_dates: bool) -> tuple[float, float]:
    """The ends of the cycle. Months 1 to 12 are one step from 12 to 1, so theirs lie half a step outside."""
    if len(margin.period) == 2:
        return margin.period[0], margin.period[1]
    span, step = np.ptp(values), np.diff(values).min()
    has_steps = (values % 1 == 0).all() or np.allclose(np.diff(values), step)
    length = margin.period[0] if margin.period else DAYS_IN_YEAR if are_dates else span + step * has_steps
    low = values[0] - max(length - span, 0) / 2
    return low, low + length
