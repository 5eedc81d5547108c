"""Factorise H = I + Z'WZ, the precision of random effects that are scaled to unit variance.

Rows that share a level of every grouping form a cell, and H is the identity plus a small matrix for each
cell. The grouping with most effects is block diagonal in H, so it is eliminated exactly. If it is nested in
all the others, what remains has the same form, with coarser cells. If not, what remains takes one dense
Cholesky factorisation. The inverse of H is formed only at the cells.

Small matrices are stacked along their last axis. A vector of effects is a list with an array for each column
of Z, whose last axis runs over its grouping's levels.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs

from countfit.data.arrays import Array, spans_of
from countfit.data.lazy import cached_property
from countfit.data.threads import thread_map
from countfit.errors import CountfitError
from countfit.phrases import listing, quote

MOST_CROSSED = 5_000  # effects in the dense part
CELLS = 1_000_000  # of a dense table at one time
DEAR = 150  # effects in the dense part, from which a factorisation takes longer than a pass over the rows


class NotPositiveDefinite(ArithmeticError):
    pass


def times(left: Array, right: Array) -> Array:
    """Products of stacked matrices."""
    return left * right if len(right) == 1 else np.einsum("ijc,jkc->ikc", left, right)


def summed(table: Array, codes: Array, size: int) -> Array:
    """Sums within levels along the last axis."""
    lines = [np.bincount(codes, line, size) for line in table.reshape(-1, len(codes))]
    return np.array(lines).reshape(*table.shape[:-1], size)


def _inverse(table: Array) -> tuple[Array, float]:
    """Of the identity plus each stacked matrix, with their total log-determinant."""
    table, logdet = table + np.eye(len(table))[:, :, None], 0.0
    for k in range(len(table)):
        pivot = table[k, k].copy()
        if not pivot.min() > 0:
            raise NotPositiveDefinite
        logdet += np.log(pivot).sum()
        table[k, k] = 1.0
        table[k] /= pivot
        for j in (j for j in range(len(table)) if j != k):
            factor, table[j, k] = table[j, k].copy(), 0.0
            table[j] -= factor * table[k]
    return table, logdet


def combine_codes(columns: Any, sort: bool = True) -> tuple[Array, int]:
    """A code for each distinct combination of the columns' codes, and how many there are."""
    codes, count = np.zeros(len(columns[0]), dtype=np.int64), 1
    for own in columns:
        codes, seen = pd.factorize(codes * (int(own.max(initial=0)) + 2) + own + 1, sort=sort)
        count = len(seen)
    return codes, count


class Grouping(NamedTuple):
    name: str
    codes: Array  # of each unit: a row at first, then a cell
    size: int
    columns: list[int]  # of Z


class Cells:
    """The order of elimination, which depends only on which levels occur together."""

    def __init__(self, groupings: Sequence[Grouping]) -> None:
        ordered = sorted(groupings, key=lambda each: (-each.size * len(each.columns), each.name))
        self.of_units, self.count = combine_codes([each.codes for each in ordered])
        if (nested := next((each for each in ordered if each.size == self.count), None)) is not None:
            ordered.sort(key=lambda each: each is not nested)
            self.of_units = nested.codes
        some_unit = np.empty(self.count, dtype=np.intp)
        some_unit[self.of_units] = np.arange(len(self.of_units))
        self.groupings = [each._replace(codes=each.codes[some_unit]) for each in ordered]
        self.main, *self.rest = self.groupings
        self.coarser = Cells(self.rest) if nested is not None and self.rest else None
        self.is_nested = nested is not None
        self.columns = sorted(column for each in groupings for column in each.columns)
        self.crossed: int = (
            self.coarser.crossed if self.coarser else sum(each.size * len(each.columns) for each in self.rest)
        )
        if self.crossed > MOST_CROSSED:
            names = listing([quote(each.name) for each in self.rest])
            raise CountfitError(
                f"Beside {quote(self.main.name)}, the crossed random terms of {names} have {self.crossed:,} "
                f"effects; the limit is {MOST_CROSSED:,}. Absorb the groupings (y ~ x | a + b), or keep one "
                "random and use cluster= for the other. If one is nested in the other, write (1 | a/b)."
            )

    @cached_property
    def own(self) -> dict[int, Grouping]:
        """By column of Z."""
        return {column: each for each in self.groupings for column in each.columns}

    @cached_property
    def places(self) -> tuple[list[int], list[int], list[int]]:
        """The main grouping's places among `columns`, the others' places, and the others' columns."""
        rest = [column for column in self.columns if column not in self.main.columns]
        return [*map(self.columns.index, self.main.columns)], [*map(self.columns.index, rest)], rest

    @cached_property
    def dense_places(self) -> tuple[Array, list[slice]]:
        """Where each cell stands in the dense part, with a line for each column; and each column's span."""
        spans = spans_of(self.own[column].size for column in self.places[2])
        return np.array(
            [self.own[column].codes + span.start for column, span in zip(self.places[2], spans, strict=True)]
        ), spans

    def factorise(self, local: Array) -> "Factorisation":
        """`local` has each cell's matrix, over `columns`."""
        return (_Nested if self.is_nested else _Crossed)(self, local)


class Factorisation(ABC):
    """With A the main grouping's block of H and B its coupling to the rest, it holds A^-1 and F = A^-1 B."""

    def __init__(self, cells: Cells, local: Array) -> None:
        self.cells, (main, rest, _) = cells, cells.places
        own, self.coupling = local[main][:, main], local[main][:, rest]
        self.inverse, self.logdet = _inverse(
            own if cells.is_nested else summed(own, cells.main.codes, cells.main.size)
        )
        self.slopes = times(
            self.inverse if cells.is_nested else self.inverse[:, :, cells.main.codes], self.coupling
        )
        if rest:
            self.logdet += self._factorise_rest(local[rest][:, rest])

    @abstractmethod
    def _factorise_rest(self, local: Array) -> float: ...

    @abstractmethod
    def _solve_rest(self, targets: dict[int, Array]) -> dict[int, Array]: ...

    @abstractmethod
    def _rest_covariances(self) -> tuple[Array, Array]:
        """At the cells: among the rest, and between the main grouping and the rest."""

    def solve(self, targets: dict[int, Array]) -> dict[int, Array]:
        """H^-1 times a vector of effects, by column."""
        cells, main, rest = self.cells, self.cells.main, self.cells.places[2]
        own = np.array([targets[column] for column in main.columns])
        found = np.einsum("ijg,j...g->i...g", self.inverse, own)
        if not rest:
            return dict(zip(main.columns, found, strict=True))
        pulls = np.einsum("ijc,i...c->j...c", self.slopes, own if cells.is_nested else own[..., main.codes])
        left = {k: targets[k] - summed(pull, *cells.own[k][1:3]) for k, pull in zip(rest, pulls, strict=True)}
        others = self._solve_rest(left)
        pushes = np.einsum(
            "ijc,j...c->i...c", self.slopes, [others[k][..., cells.own[k].codes] for k in rest]
        )
        found -= pushes if cells.is_nested else summed(pushes, main.codes, main.size)
        return others | dict(zip(main.columns, found, strict=True))

    @cached_property
    def covariances(self) -> Array:
        """H^-1 among each cell's effects."""
        cells, (main, rest, _) = self.cells, self.cells.places
        if not rest:
            return self.inverse
        among, between = self._rest_covariances()
        own = -times(self.slopes, between.swapaxes(0, 1))
        own = self.inverse + (own if cells.is_nested else summed(own, cells.main.codes, cells.main.size))
        own = own if cells.is_nested else own[:, :, cells.main.codes]
        table = np.concatenate(
            [np.concatenate([own, between], axis=1), np.concatenate([between.swapaxes(0, 1), among], axis=1)]
        )
        order = np.argsort([*main, *rest])
        return table[order][:, order]


class _Nested(Factorisation):
    def _factorise_rest(self, local: Array) -> float:
        coarser = self.cells.coarser
        assert coarser is not None
        local = local - times(self.coupling.swapaxes(0, 1), self.slopes)
        self.rest = coarser.factorise(summed(local, coarser.of_units, coarser.count))
        return self.rest.logdet

    def _solve_rest(self, targets: dict[int, Array]) -> dict[int, Array]:
        return self.rest.solve(targets)

    def _rest_covariances(self) -> tuple[Array, Array]:
        among = self.rest.covariances[:, :, self.rest.cells.of_units]
        return among, -times(self.slopes, among)


class _Crossed(Factorisation):
    """Cells are sorted by the main grouping, so their values are a sparse matrix's entries as they stand."""

    def _sparse(self, values: Array) -> Any:
        """A line for each of the main grouping's columns and levels."""
        from scipy.sparse import csr_array

        cells, places = self.cells, self.cells.dense_places[0]
        counts = np.tile(np.bincount(cells.main.codes) * len(places), len(values))
        columns = np.tile(places.T.ravel().astype(np.int32), len(values))
        ends = np.r_[0, np.cumsum(counts)].astype(np.int32)
        return csr_array((values.swapaxes(1, 2).ravel(), columns, ends), (len(counts), cells.crossed))

    def _factorise_rest(self, local: Array) -> float:
        places, size = self.cells.dense_places[0], self.cells.crossed
        self.sparse_slopes = self._sparse(self.slopes)
        dense = np.bincount((places[:, None] * size + places).ravel(), local.ravel(), size * size).reshape(
            size, size
        )
        dense -= (self._sparse(self.coupling).T.tocsr() @ self.sparse_slopes).toarray()
        dense.flat[:: size + 1] += 1
        self.root, failed = dpotrf(dense.T, lower=True, overwrite_a=True)
        if failed:
            raise NotPositiveDefinite
        return 2 * float(np.log(self.root.diagonal()).sum())

    def _solve_rest(self, targets: dict[int, Array]) -> dict[int, Array]:
        found = dpotrs(self.root, np.concatenate([*targets.values()], axis=-1).T, lower=True)[0].T
        return {
            column: found[..., span] for column, span in zip(targets, self.cells.dense_places[1], strict=True)
        }

    def _rest_covariances(self) -> tuple[Array, Array]:
        main, places = self.cells.main, self.cells.dense_places[0]
        inverse = dpotri(self.root, lower=True)[0].T
        inverse += np.triu(inverse, 1).T
        between, step = np.empty_like(self.slopes), max(min(CELLS // len(inverse), main.size // 2 + 1), 64)

        def fill(first: int) -> None:
            some = slice(*np.searchsorted(main.codes, [first, first + step]))
            for k, line in enumerate(between):
                table = (
                    self.sparse_slopes[k * main.size + first : k * main.size + min(first + step, main.size)]
                    @ inverse
                )
                line[:, some] = -table[main.codes[some] - first, places[:, some]]

        list(thread_map(fill, range(0, main.size, step), self.cells.crossed > DEAR))
        return inverse[places[:, None], places], between
