"""Which levels of the absorbed factors occur together. A cell is the rows that share a level of every factor.

The factor with most levels is the main one. Cells are sorted by its levels, so that their weights are the
entries of a sparse matrix as they stand. Of the rows, only each one's cell is kept.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from countfit.data.arrays import Array, spans_of
from countfit.design.coded import Coded

CHUNK = 1 << 20  # rows, which keeps temporary arrays small


def main_and_rest(sizes: Sequence[int]) -> tuple[Array, Array]:
    """Among all effects, the places of the factor with most levels and those of the others."""
    places = np.arange(sum(sizes))
    main = places[spans_of(sizes)[np.argmax(sizes)]]
    return main, np.delete(places, main)


def narrow_codes(factors: Sequence[Coded]) -> list[list[Array]]:
    """One block's share of what `AbsorbedCells` is made from."""
    return [[factor.codes.astype(np.int32) for factor in factors]]


class AbsorbedCells:
    def __init__(self, sizes: Sequence[int], blocks: list[list[Array]]) -> None:
        """Empties `blocks`, whose codes can fill much of the memory."""
        self.sizes, (self.main, self.rest) = list(sizes), main_and_rest(sizes)
        self.is_weakly_linked = False  # set once iteration has proved too slow
        self.factorising_cost: float | None = None
        largest, self.spans = int(np.argmax(sizes)), spans_of(len(own[0]) for own in blocks)
        self.rest_codes: list[Array] = []  # of each cell, as places in `rest`
        if len(sizes) == 1:
            return
        others = [np.concatenate([own.pop(0) for own in blocks]) for _ in sizes]
        main = others.pop(largest)
        for k, span in enumerate(spans_of(np.delete(sizes, largest).tolist())):
            others[k] += span.start
        order = _sorted_rows(main, len(self.main), others)
        main, *others = (codes[order] for codes in (main, *others))
        is_first = np.r_[True, np.any([codes[1:] != codes[:-1] for codes in (main, *others)], axis=0)]
        self.of_rows = np.empty(len(order), dtype=np.int32)
        self.of_rows[order] = np.cumsum(is_first, dtype=np.int32) - 1
        if not is_first.all():
            main, *others = (codes[is_first] for codes in (main, *others))
        self.starts = np.searchsorted(main, np.arange(len(self.main) + 1, dtype=np.int32)).astype(np.int32)
        self.rest_codes = others

    @staticmethod
    def of(factors: Sequence[Coded]) -> "AbsorbedCells":
        return AbsorbedCells([factor.size for factor in factors], narrow_codes(factors))

    @property
    def count(self) -> int:
        return len(self.rest_codes[0]) if self.rest_codes else len(self.main)

    @property
    def main_codes(self) -> Array:
        return np.repeat(np.arange(len(self.main), dtype=np.int32), np.diff(self.starts))

    def totals(self, blocks: Sequence[Array]) -> Array:
        """For each cell, the sum of its rows' values."""
        totals = np.zeros(self.count)
        for span, values in zip(self.spans, blocks, strict=True) if self.rest_codes else ():
            np.add.at(totals, self.of_rows[span], values)
        return totals

    def places(self) -> list[Array]:
        """For each factor, the main one first, each cell's place among all effects."""
        return [self.main_codes + int(self.main[0]), *(self.rest[codes] for codes in self.rest_codes)]

    def _graph(self, first: Array, second: Array) -> Any:
        from scipy.sparse import coo_array

        return coo_array((np.ones(len(first), dtype=bool), (first, second)), (sum(self.sizes),) * 2)

    def linked_sets(self) -> int:
        """A lower bound for how many effects the others determine, which is exact for two factors."""
        from scipy.sparse.csgraph import connected_components

        places, found = self.places(), dict[int, int]()
        sizes = [len(self.main), *np.delete(self.sizes, np.argmax(self.sizes))]
        for j, k in combinations(range(len(places)), 2):
            count = connected_components(self._graph(places[j], places[k]), directed=False)[0]
            found[k] = max(found.get(k, 0), count - (sum(sizes) - sizes[j] - sizes[k]))
        return int(sum(found.values()))

    def separating_effects(self, has_events: Array) -> Array | None:
        """A change in two factors' effects that lowers some cells with no events, and changes no others.

        A cell's effects may not rise in sum, nor fall if it has events. With one factor's sign turned, each
        rule says that one level stays below another. Levels on a cycle of such rules must move together, and
        the sets of them can be put in order.
        """
        from scipy.sparse.csgraph import connected_components

        main, rest = self.places()[:2]
        graph = self._graph(np.r_[rest, main[has_events]], np.r_[main, rest[has_events]])
        ranks = connected_components(graph, connection="strong")[1].astype(float)
        falls = ranks[main] - ranks[rest]
        if not falls.any() or falls.max() > 0:  # SciPy numbers the sets in order, but does not promise to
            return None
        effects = np.zeros(len(ranks))
        effects[main], effects[rest] = ranks[main], -ranks[rest]
        return effects


def _sorted_rows(main: Array, size: int, others: Sequence[Array]) -> Array:
    """By the main level, and then by as much of the others as fits beside it in one integer.

    Sorting integers is several times quicker than finding their order, so each carries its row's number.
    """
    row_bits = len(main).bit_length()
    spare_bits = 63 - size.bit_length() - row_bits
    keys = np.empty(len(main), dtype=np.int64)
    for start in range(0, len(keys), CHUNK):
        some = slice(start, start + CHUNK)
        mixed = others[0][some].astype(np.int64)
        for codes in others[1:]:
            mixed = mixed * 1_000_003 + codes[some]
        own = (main[some].astype(np.int64) << spare_bits) | (mixed & ((1 << spare_bits) - 1))
        keys[some] = (own << row_bits) | np.arange(start, start + len(own))
    keys.sort()
    keys &= (1 << row_bits) - 1
    return keys
