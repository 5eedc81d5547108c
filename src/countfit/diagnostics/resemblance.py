"""Do the rows of a group resemble each other more than the model says?

The statistic adds the products of residuals over the pairs of rows within each group. It is a quadratic form
r'Br, so its mean, variance and skew follow from the products u'Bv of independent draws like r. Those are the
residuals times random weights, with new random effects, less what fitting would take off them.
"""

from dataclasses import dataclass

import numpy as np

from countfit.data.arrays import Array
from countfit.data.counts import Counts
from countfit.design.coded import Coded
from countfit.design.spec import MEAN
from countfit.diagnostics.check import is_small_ratio
from countfit.diagnostics.score_tests import Score, ScoreTester
from countfit.inference.tails import skewed_upper

DRAWS = 64
GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class Resemblance:
    table: Array  # the residuals in the first column, and draws in the others
    clusters: Coded | None = None  # pairs within these may be alike already

    @staticmethod
    def in_means(tester: ScoreTester) -> "Resemblance":
        posterior, block = tester.fitted.posterior, tester.block
        clusters = None if posterior.roots else next(iter(tester.clusters), None)
        weights = _wild_weights(tester, clusters)
        if clusters is None:
            weights /= np.sqrt(np.maximum(1 - tester.leverage(), 0.02))
        working = tester.score / np.maximum(tester.weight, 1e-100)
        lines = weights * working
        if posterior.roots:
            effects = [posterior.redrawn([tester.seed, number]).values for number in range(DRAWS)]
            lines += posterior.times(block, MEAN, np.transpose(effects))
        fitted = posterior.times(block, MEAN, posterior.values) if posterior.roots else 0.0
        left = tester.leftovers(np.vstack([working + fitted, lines]))[1] * tester.weight
        return Resemblance(np.ascontiguousarray(left.T), clusters)

    @staticmethod
    def in_zeros(tester: ScoreTester) -> "Resemblance":
        """The residual is the part of a zero that a change in the mean could not account for."""
        block, likelihood = tester.block, tester.fitted.likelihood
        eta = tester.fitted.own_predictors(block)
        zero = likelihood.derivatives(Counts(np.zeros(len(block))), eta, 1)
        chance, rng = np.exp(zero.value), np.random.default_rng(tester.seed)
        tiled = [np.broadcast_to(each, (8, len(block))) for each in eta]
        drawn = likelihood.derivatives(Counts(likelihood.draw(tiled, rng)), eta, 2)
        information = np.maximum(np.mean(block.spread(drawn.between(0, 0)) * np.ones((8, 1)), axis=0), 1e-100)
        covariance = chance * zero.gradient[0]
        information = np.maximum(information, covariance**2 / np.maximum(chance * (1 - chance), 1e-100))
        residual = (block.y.values == 0) - chance
        residual -= covariance / information * likelihood.derivatives(block.y, eta, 1).gradient[0]
        # Too many zeros in all groups alike are not what is sought.
        mean = likelihood.family.mean(eta)
        basis = np.vander(np.exp(-mean) ** 0.5, 4)
        residual -= basis @ np.linalg.lstsq(basis, residual, rcond=1e-6)[0]
        table = np.vstack([residual, _wild_weights(tester, None) * residual]).T
        return Resemblance(table - basis @ np.linalg.lstsq(basis, table, rcond=1e-6)[0])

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


def in_means(tester: ScoreTester) -> Resemblance:
    if "in_means" not in tester.results:
        tester.results["in_means"] = Resemblance.in_means(tester)
    return tester.results["in_means"]


def _wild_weights(tester: ScoreTester, clusters: Coded | None) -> Array:
    """Mammen's, which keep a residual's variance and its skew. The rows of a cluster share one."""
    size = len(tester.block) if clusters is None else clusters.size
    is_large = np.random.default_rng(tester.seed).random((DRAWS, size)) < 1 / (GOLDEN_RATIO * 5**0.5)
    weights = is_large * 5**0.5 + (1 - GOLDEN_RATIO)
    return weights if clusters is None else weights[:, clusters.codes]


def crossed(first: Coded, second: Coded) -> Coded:
    """The combinations of levels that occur."""
    cells, codes = np.unique(first.codes.astype(np.int64) * second.size + second.codes, return_inverse=True)
    return Coded(codes, len(cells), first.values)
