"""A matrix that reads numeric columns where the user's table holds them.

A data frame usually keeps its float columns in one array. A copy of it would double the memory, and touching
that much new memory takes as long as several passes. So the intercept and the centring are left implicit in
the three products that fitting repeats. Anything else writes the block out once.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from countfit.data.arrays import Array, PerRow
from countfit.data.frame import Frame
from countfit.data.lazy import cached_property
from countfit.design.matrix import Matrix, symmetric_product

FEWEST_CELLS = 100_000  # in a block, below which a copy costs next to nothing
FARTHEST_CENTRE = 100  # times a column's spread, beyond which products would lose digits
UNLOCKED_SIZE = 512  # of its result, from which `@` lets other threads run


def borrowed(frame: Frame, names: tuple[str, ...], centres: Array) -> Matrix | None:
    """The intercept and these columns less their centres, if they can be read in place."""
    if frame.overrides or not isinstance(frame.rows, range) or len(frame) * len(names) < FEWEST_CELLS:
        return None
    if names not in frame.store.memo:
        frame.store.memo[names] = _as_one_array([*map(frame.store.column, names)])
    if frame.rows.step != 1 or frame.store.memo[names] is None:
        return None
    lines = frame.store.memo[names][:, frame.selector]
    is_near = abs(centres) <= FARTHEST_CENTRE * np.ptp(lines[:, :: len(frame) // 16 + 1], axis=1)
    return BorrowedMatrix(lines, centres) if is_near.all() else None


def _as_one_array(columns: Sequence[Any]) -> Array | None:
    """A view with a line for each column, if they are evenly spaced in one array."""
    first = columns[0]
    if not all(isinstance(own, np.ndarray) and own.dtype == float and own.strides == (8,) for own in columns):
        return None
    steps = np.diff([own.ctypes.data for own in columns])
    if first.base is None or any(own.base is not first.base for own in columns):
        return None
    if not len(steps) or np.ptp(steps) or steps[0] < first.nbytes:
        return None
    return as_strided(first, (len(columns), len(first)), (int(steps[0]), 8), writeable=False)


class BorrowedMatrix(Matrix):
    lines: Array
    centres: Array

    def __init__(self, lines: Array, centres: Array) -> None:
        vars(self).update(lines=lines, centres=centres)

    def _written(self, lines: Array) -> Array:
        table = np.empty((self.width, lines.shape[1]))
        table[0] = 1.0
        np.subtract(lines, self.centres[:, None], out=table[1:])
        return table.T

    @cached_property
    def dense(self) -> Array:
        return self._written(self.lines)

    @property
    def width(self) -> int:
        return len(self.lines) + 1

    def dot(self, coefficients: Array) -> PerRow:
        if coefficients.ndim > 1:
            return super().dot(coefficients)
        result = coefficients[1:] @ self.lines
        result += coefficients[0] - coefficients[1:] @ self.centres
        return result

    def totals(self, weights: Array) -> Array:
        # `np.dot` would copy the lines. In pieces, the result of `@` is large enough.
        count = UNLOCKED_SIZE // len(self.lines) + 1
        end = len(weights) - len(weights) % count
        pieces = self.lines[:, :end].reshape(len(self.lines), count, -1).swapaxes(0, 1)
        sums = (pieces @ weights[:end].reshape(count, -1, 1)).sum(axis=(0, 2))
        sums += self.lines[:, end:] @ weights[end:]
        total = weights.sum()
        return np.concatenate([[total], sums - total * self.centres])

    def cross(self, weights: Array, other: Matrix) -> Array:
        if other is not self or weights.min(initial=0) < 0:
            return super().cross(weights, other)

        def times(some: slice, roots: Array) -> Array:
            written = self._written(self.lines[:, some])
            return np.multiply(written, roots, out=written)

        return symmetric_product(times, (len(weights), self.width), weights)

    def take(self, rows: Array) -> Matrix:
        return Matrix(self._written(self.lines[np.arange(len(self.lines))[:, None], rows]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Matrix, (self.dense,)
