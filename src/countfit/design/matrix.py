"""One block of a model matrix, and the few products that everything else is written against.

Numeric columns are one column-major array. A factor term is one integer code for each row, times a
numeric value if it interacts with one, so a factor costs 8 bytes a row however many levels it has.
Internally, columns live in "slots": the cells of each coded term, then the dense columns. `slots`
says where each model column lives; a slot that no column names, like a reference level's, counts for
nothing.

Products use `np.dot`, which lets other threads run; `@` does not when its result is small.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.lazy import cached_property
from countfit.design.bundle import Bundle, bundled
from countfit.design.coded import CACHED_CELLS, Coded, cached_rows, weighted_totals


def symmetric_product(
    times: Callable[[slice, Array], Array], shape: tuple[int, ...], weights: Array
) -> Array:
    """Half the work of a general product. `times` gives some rows, each multiplied by a number."""
    table, roots = np.zeros((shape[1], shape[1])), np.sqrt(weights)[:, None]
    for some in cached_rows(shape):
        rooted = times(some, roots[some])
        table += np.dot(rooted.T, rooted)
    return table


@dataclass(frozen=True)
class Matrix:
    dense: Array
    coded: tuple[Coded, ...] = ()
    slots: Array | None = None  # None: the dense columns, in order
    constant: bool = False  # only an intercept, so that its predictor is a single number

    @staticmethod
    @lru_cache(maxsize=16)
    def ones(rows: int) -> "Matrix":
        return Matrix(np.broadcast_to(1.0, (rows, 1)), constant=True)

    @property
    def width(self) -> int:
        return self.dense.shape[1] if self.slots is None else len(self.slots)

    @cached_property
    def _spans(self) -> list[tuple[Coded, slice]]:
        ends = accumulate(term.size for term in self.coded)
        return [(term, slice(end - term.size, end)) for term, end in zip(self.coded, ends, strict=True)]

    @cached_property
    def _bundles(self) -> list[Bundle]:
        return bundled(self.coded)

    @cached_property
    def _dense_span(self) -> slice:
        start = sum(term.size for term in self.coded)
        return slice(start, start + self.dense.shape[1])

    @property
    def _places(self) -> Array:
        return np.arange(self.width) if self.slots is None else self.slots

    def _to_slots(self, table: Array) -> Array:
        if self.slots is None:
            return table
        spread = np.zeros((self._dense_span.stop, *table.shape[1:]))
        spread[self.slots] = table
        return spread

    def _from_slots(self, table: Array) -> Array:
        return table if self.slots is None else table.take(self.slots, axis=0)

    def dot(self, coefficients: Array) -> PerRow:
        """X @ b. For a matrix of coefficients, the result has a row for each of its columns."""
        if self.constant and coefficients.ndim == 1:
            return coefficients[0]
        table = self._to_slots(coefficients)
        result = np.dot(table[self._dense_span].T, self.dense.T)
        for own in self._bundles:
            result += own.joint.gather(own.to_joint(table[own.span]))
        return result

    def written_out(self) -> Array:
        """The columns as lines of numbers."""
        return self.dense.T if self.slots is None else self.dot(np.eye(self.width))

    def indicators(self, values: Array) -> PerRow:
        """For each row, the sum of the values of the factor cells that it is in."""
        table = self._to_slots(values)
        dense = table[self._dense_span]
        found = sum(dense[k] * (self.dense[:, k] != 0) for k in np.flatnonzero(dense))
        return found + sum(table[span].take(term.codes) for term, span in self._spans if table[span].any())

    def totals(self, weights: Array) -> Array:
        """X.T @ v"""
        if self.constant:
            return weights.sum(keepdims=True)
        if self.slots is None:
            return np.dot(weights, self.dense)
        coded = [own.from_joint(own.joint.totals(weights)) for own in self._bundles]
        return np.concatenate([*coded, np.dot(weights, self.dense)])[self.slots]

    def cross(self, weights: Array, other: "Matrix") -> Array:
        """X.T @ diag(w) @ Z"""
        if other.constant:
            return self.totals(weights)[:, None]
        if self.constant:
            return other.totals(weights)[None, :]
        table = self._dense_cross(weights, other)
        if self.coded or other.coded:
            table = self._with_coded(table, weights, other)
        table = self._from_slots(table)
        return table if other.slots is None else table.take(other.slots, axis=1)

    def _dense_cross(self, weights: Array, other: "Matrix") -> Array:
        dense = self.dense
        if other is self and dense.size > CACHED_CELLS and weights.min() >= 0:
            return symmetric_product(lambda some, roots: dense[some] * roots, dense.shape, weights)
        return np.dot(dense.T, other.dense * weights[:, None])

    def _with_coded(self, dense_cross: Array, weights: Array, other: "Matrix") -> Array:
        """The whole cross product, in slots."""
        table, same = np.zeros((self._dense_span.stop, other._dense_span.stop)), other is self
        dense, theirs = self._dense_span, other._dense_span
        table[dense, theirs] = dense_cross
        for own, sums in self._bundle_totals(other.dense, weights):
            table[own.span, theirs] = sums
        for k, own in enumerate(self._bundles):
            for partner in other._bundles[k + 1 if same else 0 :]:
                joint = own.joint.cross(weights, partner.joint)
                table[own.span, partner.span] = own.from_joint(partner.from_joint(joint.T).T)
            if same:
                table[own.span.stop :, own.span] = table[own.span, own.span.stop :].T
                table[own.span, own.span] = own.own_cross(weights)
        for partner, sums in [] if same else other._bundle_totals(self.dense, weights):
            table[dense, partner.span] = sums.T
        return table

    def _bundle_totals(self, dense: Array, weights: Array) -> list[tuple[Bundle, Array]]:
        sums = weighted_totals([own.joint for own in self._bundles], dense, weights) if self.coded else []
        return [(own, own.from_joint(table)) for own, table in zip(self._bundles, sums, strict=True)]

    def group_totals(self, weights: Array, *groupings: Coded) -> Array:
        """X.T @ v within each group: a row for each group of each grouping."""
        tables = weighted_totals(groupings, self.dense, weights)
        if self.coded:
            tables = [
                np.hstack([*(own.cross(weights, term) for term in self.coded), dense])
                for own, dense in zip(groupings, tables, strict=True)
            ]
        table = np.concatenate(tables) if len(tables) > 1 else tables[0]
        return table if self.slots is None else table.take(self.slots, axis=1)

    def group_totals_of_many(self, weights: Array, groups: Coded) -> Array:
        """`group_totals` for each row of `weights`, as one sparse product: groups by columns by rows."""
        from scipy.sparse import csc_array

        ones, dense = np.ones(len(self.dense)), self._dense_span
        values = np.column_stack([*(term.weigh(ones) for term in self.coded), self.dense])
        cells = np.empty(values.shape, dtype=np.int32)
        cells[:, len(self.coded) :] = np.arange(dense.start, dense.stop)
        for k, (term, span) in enumerate(self._spans):
            cells[:, k] = term.codes + span.start
        cells += (groups.codes * dense.stop).astype(np.int32)[:, None]
        ends = np.arange(len(ones) + 1, dtype=np.int32) * values.shape[1]
        spread = csc_array((values.ravel(), cells.ravel(), ends), (groups.size * dense.stop, len(ones)))
        return (spread @ weights.T).reshape(groups.size, dense.stop, len(weights))[:, self._places]

    def group_cross(self, weights: Array, other: "Matrix", groups: Coded) -> Array:
        """X.T @ diag(w) @ Z within each group."""
        table = np.empty((groups.size, self._dense_span.stop, other.width))
        for term, span in self._spans:
            cells = Coded(groups.codes * term.size + term.codes, groups.size * term.size, term.values)
            table[:, span] = other.group_totals(weights, cells).reshape(groups.size, term.size, -1)
        weighted = self.dense * weights[:, None]
        lines = np.empty((groups.size, weighted.shape[1], other._dense_span.stop))
        lines[:, :, other._dense_span] = groups.cross_within(weighted, other.dense)
        for term, span in other._spans:
            for k, column in enumerate(weighted.T):
                lines[:, k, span] = groups.cross(column, term)
        table[:, self._dense_span] = lines[:, :, other._places]
        return table[:, self._places]

    def group_dot(self, coefficients: Array, groups: Coded) -> Array:
        """X @ b, where each group has its own row of coefficients."""
        table = self._to_slots(coefficients.T)
        result = np.einsum("ij,ji->i", self.dense, table[self._dense_span].take(groups.codes, axis=1))
        for term, span in self._spans:
            result += term.weigh(table[span].take(term.codes * groups.size + groups.codes))
        return result

    def quadratic(self, middle: Array, other: "Matrix") -> PerRow:
        """The diagonal of X @ A @ Z.T."""
        if other.constant or self.constant:
            return self.dot(middle[:, 0]) if other.constant else other.dot(middle[0])
        table = self._to_slots(other._to_slots(middle.T).T)
        own, theirs = self._dense_span, other._dense_span
        twice = 2.0 if other is self else 1.0  # then A is symmetric, and half of the pairs suffice
        mixed = np.dot(table[own, theirs].T, self.dense.T)
        for term, span in self._spans:
            mixed += term.gather(twice * table[span, theirs])
        result = np.einsum("ji,ij->i", mixed, other.dense)
        for k, (partner, columns) in enumerate(other._spans):
            if other is self:
                result += partner.weigh(partner.gather(table[columns, columns].diagonal()))
            else:
                result += np.einsum("ji,ij->i", partner.gather(table[own, columns].T), self.dense)
            for term, span in self._spans[:k] if other is self else self._spans:
                cells = (twice * table[span, columns]).take(term.codes * partner.size + partner.codes)
                result += term.weigh(partner.weigh(cells))
        return result

    def magnitudes(self) -> Array:
        """The largest absolute value of each column; a factor term's columns share theirs."""
        coded = [
            np.full(t.size, 1.0 if t.values is None else abs(t.values).max(initial=0)) for t in self.coded
        ]
        dense = np.maximum(self.dense.max(axis=0, initial=0), -self.dense.min(axis=0, initial=0))
        return self._from_slots(np.concatenate([*coded, dense]))

    def select(self, columns: Array) -> "Matrix":
        """Some of the columns. Terms that lose all of theirs no longer cost anything."""
        if self.constant and len(columns):
            return self
        slots = self._places[columns]
        stored = np.zeros(self._dense_span.stop, dtype=bool)
        stored[slots] = True
        coded = []
        for term, span in self._spans:
            stored[span] = stored[span].any()
            if stored[span.start]:
                coded.append(term)
        used = np.flatnonzero(stored[self._dense_span])
        end = used[-1] + 1 if len(used) else 0
        stored[self._dense_span.start : self._dense_span.start + end] = True
        return Matrix(self.dense[:, :end], tuple(coded), (np.cumsum(stored) - 1)[slots])

    def with_columns(self, columns: Array, values: Array) -> "Matrix":
        """The matrix with the given columns replaced by the rows of `values`."""
        if len(columns) == self.width:
            return Matrix(values.T)
        slots = self._places.copy()
        slots[columns] = self._dense_span.stop + np.arange(len(columns))
        return Matrix(np.concatenate([self.dense.T, values]).T, self.coded, slots)

    def take(self, rows: Array) -> "Matrix":
        if self.constant:
            return Matrix.ones(len(rows))
        coded = tuple(term.take(rows) for term in self.coded)
        return Matrix(self.dense.T.take(rows, axis=1).T, coded, self.slots)

    def join(self, others: Sequence["Matrix"]) -> "Matrix":
        """With the others' rows below its own."""
        parts = [self, *others]
        if self.constant:
            return Matrix.ones(sum(len(part.dense) for part in parts))
        terms: Iterator[Sequence[Coded]] = zip(*(part.coded for part in parts), strict=True)
        dense = np.concatenate([part.dense.T for part in parts], axis=1).T
        return Matrix(dense, tuple(Coded.join(term) for term in terms), self.slots)
