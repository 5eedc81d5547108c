"""Which levels of the absorbed factors occur together. A cell is the rows that share a level of every factor.

The factor with most levels is the main one. Cells are sorted by its levels, so that their weights are the
entries of a sparse matrix as they stand. Of the rows, only each one's cell is kept.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from countfit.data.arrays import Array, spans_of
from countfit.data.lazy import cached_property
from countfit.data.threads import thread_map
from countfit.design.coded import Coded

CHUNK = 1 << 15  # rows, which keeps temporary arrays in the processor's cache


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
        largest, self.spans = int(np.argmax(sizes)), spans_of(len(own[0]) for own in blocks)
        self.rest_codes: list[Array] = []  # of each cell, as places in `rest`
        if len(sizes) == 1:
            return
        others = [np.concatenate([own.pop(0) for own in blocks]) for _ in sizes]
        main = others.pop(largest)
        self.rest_sizes: list[int] = np.delete(sizes, largest).tolist()
        for k, span in enumerate(spans_of(self.rest_sizes)):
            others[k] += span.start
        order = _sorted_rows(main, len(self.main), others)
        main, *others = thread_map(partial(np.take, indices=order), [main, *others], len(order) > CHUNK)
        is_first = np.r_[True, np.any([codes[1:] != codes[:-1] for codes in (main, *others)], axis=0)]
        self.of_rows = np.empty(len(order), dtype=np.int32)
        self.of_rows[order] = np.cumsum(is_first, dtype=np.int32)
        self.of_rows -= 1
        del order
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

    @cached_property
    def linked_pairs(self) -> float:
        """How many pairs of the other factors' levels meet in each main level, added up."""
        entries = (np.diff(self.starts) * float(len(self.rest_codes))).clip(max=len(self.rest))
        return float(entries @ entries)

    def totals(self, blocks: Sequence[Array]) -> Array:
        """For each cell, the sum of its rows' values."""
        totals = np.zeros(self.count)
        for span, values in zip(self.spans, blocks, strict=True) if self.rest_codes else ():
            np.add.at(totals, self.of_rows[span], values.astype(float, copy=False))
        return totals

    def places(self) -> list[Array]:
        """For each factor, the main one first, each cell's place among all effects."""
        return [self.main_codes + int(self.main[0]), *(self.rest[codes] for codes in self.rest_codes)]

    def redundant_effects(self) -> int:
        """A lower bound for how many effects the others determine, which is exact for two factors."""
        is_same_level = np.ones(self.count, dtype=bool)
        is_same_level[self.starts[:-1]] = False
        count, size = 0, len(self.rest)
        for k, (codes, levels) in enumerate(zip(self.rest_codes, self.rest_sizes, strict=True)):
            # Neighbouring cells of a main level link their levels of this factor.
            found = [_linked_sets(codes[:-1], codes[1:], is_same_level[1:], size, levels)]
            for earlier, more in zip(self.rest_codes[:k], self.rest_sizes, strict=False):
                found.append(
                    _linked_sets(earlier, codes, np.ones(self.count, dtype=bool), size, levels + more)
                )
            count += max(found)
        return count

    def separating_effects(self, has_events: Array) -> Array | None:
        """A change in two factors' effects that lowers some cells with no events, and changes no others.

        A cell's effects may not rise in sum, nor fall if it has events. With one factor's sign turned, each
        rule says that one level stays below another. Levels on a cycle of such rules must move together, and
        the sets of them can be put in order.
        """
        from scipy.sparse.csgraph import connected_components

        main, rest = self.places()[:2]
        graph = _graph(np.r_[rest, main[has_events]], np.r_[main, rest[has_events]], sum(self.sizes))
        ranks = connected_components(graph, connection="strong")[1].astype(float)
        falls = ranks[main] - ranks[rest]
        if not falls.any() or falls.max() > 0:  # SciPy numbers the sets in order, but does not promise to
            return None
        effects = np.zeros(len(ranks))
        effects[main], effects[rest] = ranks[main], -ranks[rest]
        return effects


def _graph(first: Array, second: Array, size: int) -> Any:
    from scipy.sparse import coo_array

    return coo_array((np.ones(len(first), dtype=bool), (first, second)), (size, size))


def _linked_sets(first: Array, second: Array, is_link: Array, size: int, used: int) -> int:
    """Among the `used` of `size` levels. Links are taken a few at a time, as the first often join all."""
    from scipy.sparse.csgraph import connected_components

    sets, count, step = np.arange(size), size, max(8 * size, 4_096)
    for start in range(0, len(first), step):
        some = start + np.flatnonzero(is_link[start : start + step])
        count, merged = connected_components(_graph(sets[first[some]], sets[second[some]], count), False)
        sets = merged[sets]
        if count - (size - used) == 1:
            break
    return count - (size - used)


def _sorted_rows(main: Array, size: int, others: Sequence[Array]) -> Array:
    """By the main level, and then by as much of the others as fits beside it in one integer.

    Sorting integers is several times quicker than finding their order, so each carries its row's number.
    """
    row_bits = len(main).bit_length()
    spare_bits = 63 - size.bit_length() - row_bits
    keys = np.empty(len(main), dtype=np.int64)

    def fill(start: int) -> None:
        some = slice(start, start + CHUNK)
        mixed = others[0][some].astype(np.int64)
        for codes in others[1:]:
            mixed = mixed * 1_000_003 + codes[some]
        own = (main[some].astype(np.int64) << spare_bits) | (mixed & ((1 << spare_bits) - 1))
        keys[some] = (own << row_bits) | np.arange(start, start + len(own))

    list(thread_map(fill, range(0, len(keys), CHUNK)))
    keys.sort()
    keys &= (1 << row_bits) - 1
    return keys
