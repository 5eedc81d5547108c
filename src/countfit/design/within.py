"""A matrix less its fit on the absorbed effects.

Its columns are no longer dummies, so storing them would take rows times levels. Products are expanded in
those of the two pieces instead, or else write the columns out a slice of rows at a time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array, PerRow
from countfit.design.coded import Coded
from countfit.design.matrix import Matrix

SLICE_CELLS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Within(Matrix):
    """`base`, plus for each factor the line of `shifts` that belongs to the row's level."""

    base: Matrix
    factors: tuple[Coded, ...]
    shifts: tuple[Array, ...]

    @staticmethod
    def of(base: Matrix, factors: tuple[Coded, ...], effects: Array) -> "Within":
        ends = np.cumsum([factor.size for factor in factors])
        return Within(base.dense, base=base, factors=factors, shifts=tuple(np.split(effects, ends[:-1])))

    @property
    def width(self) -> int:
        return self.base.width

    @property
    def _pairs(self) -> Iterator[tuple[Coded, Array]]:
        return zip(self.factors, self.shifts, strict=True)

    def _written_out(self, rows: Array) -> Matrix:
        columns = self.base.take(rows).dot(np.eye(self.width)).T
        for factor, shifts in self._pairs:
            columns += shifts[factor.codes[rows]]
        return Matrix(columns)

    def _slices(self) -> Iterator[tuple[Array, Matrix]]:
        count = len(self.dense) * self.width // SLICE_CELLS + 1
        return ((rows, self._written_out(rows)) for rows in np.array_split(np.arange(len(self.dense)), count))

    def dot(self, coefficients: Array) -> PerRow:
        return self.base.dot(coefficients) + sum(f.gather(shifts @ coefficients) for f, shifts in self._pairs)

    def totals(self, weights: Array) -> Array:
        return self.base.totals(weights) + sum(f.totals(weights) @ shifts for f, shifts in self._pairs)

    def group_totals(self, weights: Array, groups: Coded) -> Array:
        from scipy.sparse import coo_array

        table = self.base.group_totals(weights, groups)
        for factor, shifts in self._pairs:
            table += coo_array((weights, (groups.codes, factor.codes)), (groups.size, factor.size)) @ shifts
        return table

    def group_dot(self, coefficients: Array, groups: Coded) -> Array:
        shifted = sum(_line_products(shifts, factor, coefficients, groups) for factor, shifts in self._pairs)
        return self.base.group_dot(coefficients, groups) + shifted

    def cross(self, weights: Array, other: Matrix) -> Array:
        table = self.cross(weights, self.base).T if other is self else self.base.cross(weights, other)
        for factor, shifts in self._pairs:
            table += shifts.T @ other.group_totals(weights, factor)
        return table

    # A model with absorbed effects has one part, so in the next two `other` is this matrix.

    def quadratic(self, middle: Array, other: Matrix) -> PerRow:
        result = self.base.quadratic(middle, self.base)
        for factor, shifts in self._pairs:
            lines = shifts @ middle
            result += self.base.group_dot(lines, factor) + self.group_dot(lines, factor)
        return result

    def group_cross(self, weights: Array, other: Matrix, groups: Coded) -> Array:
        return reduce(
            np.add, (m.group_cross(weights[rows], m, groups.take(rows)) for rows, m in self._slices())
        )

    def magnitudes(self) -> Array:
        return np.max([m.magnitudes() for _, m in self._slices()], axis=0)

    @property
    def stored_width(self) -> int:
        return self.width  # so that no step shifts it again

    def select(self, columns: Array) -> Matrix:
        shifts = tuple(own[:, columns] for own in self.shifts)
        return replace(self, base=self.base.select(columns), shifts=shifts)

    def with_columns(self, columns: Array, values: Array) -> Matrix:
        return self._written_out(np.arange(len(self.dense))).with_columns(columns, values)

    def take(self, rows: Array) -> Matrix:
        base, factors = self.base.take(rows), tuple(factor.take(rows) for factor in self.factors)
        return replace(self, dense=base.dense, base=base, factors=factors)

    def join(self, others: Sequence[Any]) -> Matrix:
        base = self.base.join([other.base for other in others])
        factors = zip(self.factors, *(other.factors for other in others), strict=True)
        return replace(self, dense=base.dense, base=base, factors=tuple(map(Coded.join, factors)))


def _line_products(left: Array, first: Coded, right: Array, second: Coded) -> Array:
    """For each row, left[first] @ right[second]. Rows that share both levels share the work."""
    places, pairs = pd.factorize(first.codes.astype(np.int64) * second.size + second.codes)
    slices = np.array_split(pairs, len(pairs) * left.shape[1] // SLICE_CELLS + 1)
    products = [
        np.einsum("ij,ij->i", left[some // second.size], right[some % second.size]) for some in slices
    ]
    return np.concatenate(products).take(places)
