"""A factor as one integer code for each row, perhaps times a number, and sums within its levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property

# From this many rows on, sums of several columns or by two factors repay making a sparse matrix.
SPARSE_ROWS = 6_000
FEW_LEVELS = 10  # whose dummies, written out, sum several columns faster than codes do
CACHED_CELLS = 40_000
TURNING_COST = 6  # sums of one column that take as long as storing the columns row by row
CALL_COST = 3_000  # products that take as long as one call to BLAS


@lru_cache(maxsize=8)
def _one_in_each_row(rows: int) -> tuple[Array, Array]:
    return np.ones(rows), np.arange(rows + 1, dtype=np.int32)


def _indicators(codes: Array, size: int) -> Any:
    """The transposed dummy matrix, which is the codes themselves and two arrays that all blocks share."""
    from scipy.sparse import csc_array

    ones, starts = _one_in_each_row(len(codes))
    return csc_array((ones, codes, starts), shape=(size, len(codes)))


@dataclass(frozen=True)
class Coded:
    codes: Array
    size: int
    values: Array | None = None

    @cached_property
    def _narrow(self) -> Array:
        return self.codes.astype(np.int32)

    @cached_property
    def _sparse(self) -> Any:
        return _indicators(self._narrow, self.size)

    def weigh(self, weights: Array) -> Array:
        return weights if self.values is None else weights * self.values

    def gather(self, table: Array) -> Array:
        """This term times a vector, or times a matrix with the result's rows last."""
        return self.weigh(table.take(self.codes, axis=0).T)

    def totals(self, weights: Array) -> Array:
        return np.bincount(self.codes, self.weigh(weights), self.size)

    def cross(self, weights: Array, other: "Coded") -> Array:
        weights, size = other.weigh(self.weigh(weights)), self.size * other.size
        if len(self.codes) < SPARSE_ROWS or size >= 2**31:
            cells = np.bincount(self.codes * other.size + other.codes, weights, size)
        else:
            cells = _indicators(self._narrow * other.size + other._narrow, size) @ weights
        return cells.reshape(self.size, other.size)

    def cross_dense(self, weighted: Array) -> Array:
        if self.size <= FEW_LEVELS < 3 * weighted.shape[1]:
            return np.dot(self.weigh(self.codes == np.arange(self.size)[:, None]), weighted)
        if weighted.flags.c_contiguous and len(self.codes) >= SPARSE_ROWS and self.values is None:
            return self._sparse @ weighted
        table = np.empty((weighted.shape[1], self.size))
        for row, column in zip(table, weighted.T, strict=True):
            row[:] = self.totals(column)
        return table.T

    def cross_within(self, left: Array, right: Array) -> Array:
        """left.T @ right over each level's rows."""
        table = np.zeros((self.size, left.shape[1], right.shape[1]))
        if len(left) * table[0].size < CALL_COST * self.size:  # many small levels: a pass for each pair
            for k, column in enumerate(left.T):
                table[:, k] = self.cross_dense(right * column[:, None])
            return table
        order = np.argsort(self.codes, kind="stable")
        ends = np.searchsorted(self.codes[order], np.arange(1, self.size))
        for own, first, second in zip(
            table, np.split(left[order], ends), np.split(right[order], ends), strict=True
        ):
            np.dot(first.T, second, out=own)
        return table

    def take(self, rows: Array) -> "Coded":
        return Coded(self.codes[rows], self.size, None if self.values is None else self.values[rows])

    def __getstate__(self) -> dict[str, Any]:
        return {"codes": self.codes, "size": self.size, "values": self.values}

    @staticmethod
    def join(parts: Sequence["Coded"]) -> "Coded":
        values = [part.values for part in parts if part.values is not None]
        codes = np.concatenate([part.codes for part in parts])
        return Coded(codes, parts[0].size, np.concatenate(values) if values else None)


def weighted_totals(factors: Sequence[Coded], dense: Array, weights: Array) -> list[Array]:
    """For each factor, the columns' weighted sums within its levels."""
    if len(dense) < SPARSE_ROWS or len(factors) * dense.shape[1] <= TURNING_COST:
        weighted = dense * weights[:, None]
    else:  # stored row by row, all columns are summed in one go
        weighted = np.empty(dense.shape)
        for some in cached_rows(dense.shape):
            weighted[some] = dense[some] * weights[some, None]
    return [factor.cross_dense(weighted) for factor in factors]


def cached_rows(shape: tuple[int, ...]) -> list[slice]:
    """A few rows at a time, whose temporaries stay in the processor's cache."""
    rows = max(CACHED_CELLS // max(shape[1], 1), 4 * shape[1])
    return [slice(start, start + rows) for start in range(0, shape[0], rows)]
