"""Small factors taken together as one, whose levels are their combinations.

A pass over the rows costs the same for a factor of any size. Sums by combination give each factor's sums,
and those of each pair, with no further pass.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.design.coded import SPARSE_ROWS, Coded

MOST_COMBINATIONS = 400


@lru_cache(maxsize=64)
def _dummies(sizes: tuple[int, ...]) -> Array:
    """For each combination, which level it has of each factor."""
    levels = np.indices(sizes).reshape(len(sizes), -1)
    return np.hstack([np.eye(size)[own] for size, own in zip(sizes, levels, strict=True)])


class Bundle(NamedTuple):
    joint: Coded
    span: slice  # of its factors' levels, among all terms'
    dummies: Array | None  # None for a single factor

    def to_joint(self, table: Array) -> Array:
        return table if self.dummies is None else np.dot(self.dummies, table)

    def from_joint(self, table: Array) -> Array:
        return table if self.dummies is None else np.dot(self.dummies.T, table)

    def own_cross(self, weights: Array) -> Array:
        totals = self.joint.totals(self.joint.weigh(weights))
        return np.diag(totals) if self.dummies is None else self.from_joint(totals[:, None] * self.dummies)


def bundled(terms: Sequence[Coded]) -> list[Bundle]:
    """Neighbours are joined for as long as their combinations stay few."""
    runs: list[list[Coded]] = []
    for term in terms:
        joined = [*runs[-1], term] if runs and len(term.codes) >= SPARSE_ROWS else []
        is_plain = all(own.values is None for own in joined)
        if joined and is_plain and prod(own.size for own in joined) <= MOST_COMBINATIONS:
            runs[-1] = joined
        else:
            runs.append([term])
    found, start = [], 0
    for run in runs:
        sizes, joint = tuple(own.size for own in run), run[0]
        for term in run[1:]:
            joint = Coded(joint.codes * term.size + term.codes, joint.size * term.size)
        found.append(Bundle(joint, slice(start, start + sum(sizes)), _dummies(sizes) if run[1:] else None))
        start += sum(sizes)
    return found
