"""Do the rows of a group resemble each other more than the model says?

The statistic adds the products of residuals over the pairs of rows within each group. It is a quadratic form
r'Br, so its mean, variance and skew follow from the products u'Bv of independent draws like r. Those are the
residuals times random weights, so they assume nothing about the counts' distribution.
"""

from dataclasses import dataclass

import numpy as np

from countfit.data.arrays import Array
from countfit.design.coded import Coded
from countfit.diagnostics.check import Score, is_small_ratio
from countfit.inference.tails import skewed_upper

DRAWS = 64
GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class Resemblance:
    table: Array  # the residuals in the first column, and draws in the others
    clusters: Coded | None = None  # pairs within these may be alike already

    def test(self, groups: Coded, apart: Coded | None = None) -> Score:
        """Pairs that share a level of `apart` are left out. The groups' `values` weigh the rows."""
        apart = apart or self.clusters
        totals = groups.cross_dense(self.table)
        if apart is not None:
            inner = crossed(groups, apart).cross_dense(self.table)
        else:
            inner = self.table if groups.values is None else self.table * groups.values[:, None]
        whole = totals.T @ totals
        products = whole - inner.T @ inner
        observed, own, others = products[0, 0], products.diagonal()[1:], products[1:, 1:].copy()
        np.fill_diagonal(others, 0.0)
        pairs, size = DRAWS * (DRAWS - 1), whole.diagonal()[1:].mean()
        variance = 2 * np.square(others).sum() / pairs
        if not (variance > 1e-12 * size**2 and size > 1e-6 * np.square(inner[:, 1:]).sum() / DRAWS):
            return Score(np.nan, 0.0, True)
        third = 8 * (others @ others * others).sum() / (pairs * (DRAWS - 2)) + 4 * (others**3).sum() / pairs
        z = float((observed - own.mean()) / np.sqrt(variance * (1 + 4 / DRAWS)))
        p = skewed_upper(z, max(third / variance**1.5, 0.0))
        return Score(p, z, is_small_ratio(1 + max(observed - own.mean(), 0.0) / size))


def wild_weights(rows: int, clusters: Coded | None, seed: int) -> Array:
    """Mammen's, which keep a residual's variance and its skew. The rows of a cluster share one."""
    size = rows if clusters is None else clusters.size
    is_large = np.random.default_rng(seed).random((DRAWS, size)) < 1 / (GOLDEN_RATIO * 5**0.5)
    weights = is_large * 5**0.5 + (1 - GOLDEN_RATIO)
    return weights if clusters is None else weights[:, clusters.codes]


def is_nested(inner: Coded, outer: Coded) -> bool:
    """Whether each inner level lies within one outer level."""
    parents = np.zeros(inner.size, outer.codes.dtype)
    parents[inner.codes] = outer.codes
    return bool((parents[inner.codes] == outer.codes).all())


def crossed(first: Coded, second: Coded) -> Coded:
    """The combinations of levels that occur."""
    cells, codes = np.unique(first.codes.astype(np.int64) * second.size + second.codes, return_inverse=True)
    return Coded(codes, len(cells), first.values)
