"""The parts of C = F'WF that link two absorbed factors, and products with them.

Cells are sorted by the main factor, so their weights are the entries of sparse matrices as they stand. Where
most pairs of levels occur, as with years, a full table is quicker.
"""

from copy import copy
from itertools import combinations, combinations_with_replacement, pairwise
from typing import Any, NamedTuple

import numpy as np

from countfit.data.arrays import Array, spans_of
from countfit.data.threads import add_all, thread_map
from countfit.latent.absorbed_cells import AbsorbedCells

THREAD_CELLS, SLICE_CELLS, MOST_SLICE_CELLS = 120_000, 500_000, 4_000_000
FULL_TABLE = 2  # entries for each cell, up to which a link is one


class Link(NamedTuple):
    matrix: Any
    turned: Any  # its transpose, on the same arrays

    def as_table(self) -> "Link":
        table = _full(self.matrix)
        return Link(table, table.T)

    def scaled(self, by_row: Array) -> "Link":
        if isinstance(self.matrix, np.ndarray):
            return self._with_entries(self.matrix * by_row[:, None])
        return self._with_entries(self.matrix.data * np.repeat(by_row, np.diff(self.matrix.indptr)))

    def squared(self) -> "Link":
        return self._with_entries(
            np.square(self.matrix if isinstance(self.matrix, np.ndarray) else self.matrix.data)
        )

    def _with_entries(self, entries: Array) -> "Link":
        if entries.ndim == 2:
            return Link(entries, entries.T)
        other = Link(*map(copy, self))
        other.matrix.data = other.turned.data = entries
        return other


class Slice(NamedTuple):
    """What the cells of some main levels make."""

    levels: slice
    spans: list[slice]  # of the other factors, among their effects
    links: list[Link]  # of these levels with each other factor
    among: dict[tuple[int, int], Link]  # of each two other factors

    def forward(self, rest: Array) -> Array:
        """What the other factors' effects add to the equations of these levels."""
        return add_all(link.matrix @ rest[span] for link, span in zip(self.links, self.spans, strict=True))

    def back(self, main: Array) -> Array:
        """What effects of these levels add to the other factors' equations."""
        return np.concatenate([link.turned @ main for link in self.links])

    def add_among(self, rest: Array, total: Array) -> Array:
        """Adds, in place, what the other factors' effects add to each other's equations."""
        for (j, k), link in self.among.items():
            total[self.spans[j]] += link.matrix @ rest[self.spans[k]]
            total[self.spans[k]] += link.turned @ rest[self.spans[j]]
        return total

    def reduced(self, main_inverse: Array, is_sparse: bool) -> Array:
        """Their share of the others' information once the main factor is eliminated, less C's diagonal."""
        table, links = np.empty((self.spans[-1].stop,) * 2), self.links
        rooted = [(link if is_sparse else link.as_table()).scaled(np.sqrt(main_inverse)) for link in links]
        for j, k in combinations_with_replacement(range(len(links)), 2):
            own = -_full(rooted[j].turned @ rooted[k].matrix) + (
                _full(self.among[j, k].matrix) if j < k else 0
            )
            table[self.spans[j], self.spans[k]], table[self.spans[k], self.spans[j]] = own, own.T
        return table


def slices_of(cells: AbsorbedCells, weights: Array) -> list[Slice]:
    """Cut by the cells alone, so that sums do not depend on the number of threads."""
    spans = spans_of(cells.rest_sizes)
    most = min(max(SLICE_CELLS, 20 * len(cells.rest)), MOST_SLICE_CELLS)  # each returns sums for all the rest
    count = 1 if cells.count < THREAD_CELLS else 2 * -(-cells.count // (2 * most))
    cuts = np.searchsorted(cells.starts, np.arange(count) * cells.count // count).tolist()

    def quickest(link: Link) -> Link:
        rows, columns = link.matrix.shape
        if rows * columns > FULL_TABLE * len(link.matrix.data) or cells.count > MOST_SLICE_CELLS:
            return link
        return link.as_table()

    def build(ends: tuple[int, int]) -> Slice:
        starts = cells.starts[ends[0] : ends[1] + 1]
        some, sizes = slice(starts[0], starts[-1]), cells.rest_sizes
        codes = [
            own[some] - span.start if span.start else own[some]
            for own, span in zip(cells.rest_codes, spans, strict=True)
        ]
        links = [
            quickest(_by_rows(weights[some], own, starts - starts[0], size))
            for own, size in zip(codes, sizes, strict=True)
        ]
        among = {
            (j, k): quickest(_by_pairs(weights[some], (codes[j], codes[k]), (sizes[j], sizes[k])))
            for j, k in combinations(range(len(codes)), 2)
        }
        return Slice(slice(*ends), spans, links, among)

    return list(thread_map(build, [*pairwise([*cuts, len(cells.main)])]))


# SciPy's constructors would copy these views, or check every index.


def _by_rows(weights: Array, codes: Array, starts: Array, size: int) -> Link:
    from scipy.sparse import csc_array, csr_array

    link = Link(csr_array((len(starts) - 1, size)), csc_array((size, len(starts) - 1)))
    for matrix in link:
        matrix.data, matrix.indices, matrix.indptr = weights, codes, starts
    return link


def _by_pairs(weights: Array, codes: tuple[Array, Array], shape: tuple[int, int]) -> Link:
    from scipy.sparse import coo_array

    link = Link(coo_array(shape), coo_array(shape[::-1]))
    for matrix, coords in zip(link, (codes, codes[::-1]), strict=True):
        matrix.data, matrix.coords, matrix.has_canonical_format = weights, coords, False
    return link


def _full(matrix: Any) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
