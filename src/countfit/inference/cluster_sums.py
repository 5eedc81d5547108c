"""One block's share of the sums by cluster that clustered errors need."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.design.block import Block
from countfit.design.coded import Coded
from countfit.engine.quadrature import Groups
from countfit.inference.fitted import Fitted


@dataclass
class ClusterSums:
    """Rows of a table by cluster. A block sends only the clusters that it has, and a total grows in place."""

    size: int
    clusters: Array | None  # None: all of them, in order
    values: Array

    def full(self) -> Array:
        if self.clusters is not None:
            values, self.values = self.values, np.zeros((self.size, *self.values.shape[1:]))
            self.values[self.clusters], self.clusters = values, None
        return self.values

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        self.full()[slice(None) if other.clusters is None else other.clusters] += other.values
        return self


def _present(block: Block) -> tuple[Array | None, Coded]:
    assert block.cluster is not None
    if block.cluster.size <= len(block) // 2:
        return None, block.cluster
    clusters, codes = np.unique(block.cluster.codes, return_inverse=True)
    return clusters, Coded(codes, len(clusters))


def _totals(fitted: Fitted, block: Block, values: list[PerRow], groups: Coded) -> Array:
    pairs = zip(fitted.layout.spans, values, strict=True)
    return np.hstack([block.matrix(part).group_totals(block.weigh(rows), groups) for part, rows in pairs])


def scores_by_cluster(
    fitted: Fitted, inverse: Array | None, block: Block
) -> tuple[ClusterSums, ClusterSums | None]:
    """Each cluster's score and, given the inverse information, its leverage."""
    assert block.cluster is not None
    (clusters, groups), found = _present(block), fitted.derivatives(block)
    sums = partial(ClusterSums, block.cluster.size, clusters)
    scores = sums(_totals(fitted, block, list(found.gradient), groups))
    if inverse is None:
        return scores, None
    leverage = abs(replace(fitted, effect_variance=None).leverage(block, inverse, found))
    return scores, sums(groups.totals(leverage * block.repeats))


def informations_by_cluster(fitted: Fitted, chosen: Array, block: Block) -> Array:
    """H_g for each chosen cluster. They are given in rising order."""
    assert block.cluster is not None
    groups, count = block.cluster, len(chosen)
    if count < groups.size:
        kept = np.flatnonzero(np.isin(groups.codes, chosen))
        block, groups = block.take(kept), Coded(np.searchsorted(chosen, groups.codes[kept]), count)
    found, layout = fitted.derivatives(block), fitted.layout
    table = np.empty((count, layout.width, layout.width))
    for j, (part, rows) in enumerate(layout.spans.items()):
        for k, (other, columns) in enumerate(list(layout.spans.items())[: j + 1]):
            weights = block.weigh(found.between(j, k))
            cross = block.matrix(part).group_cross(weights, block.matrix(other), groups)
            table[:, rows, columns], table[:, columns, rows] = cross, cross.transpose(0, 2, 1)
    return table


def pulls_by_cluster(fitted: Fitted, moves: Array, block: Block) -> ClusterSums:
    """H_g @ d_g for every cluster."""
    (clusters, groups), found = _present(block), fitted.derivatives(block)
    own = moves if clusters is None else moves[clusters]
    changes = [
        block.matrix(part).group_dot(own[:, span], groups) for part, span in fitted.layout.spans.items()
    ]
    pulls = [
        sum(found.between(j, k) * change for k, change in enumerate(changes)) for j in range(len(changes))
    ]
    return ClusterSums(len(moves), clusters, _totals(fitted, block, pulls, groups))


def scores_by_group(fitted: Fitted, block: Block) -> list[Array]:
    """With a random intercept, the clusters are its groups."""
    groups = Groups(fitted.likelihood, fitted.layout, fitted.parameters, block)
    found = groups.at(groups.nodes[0], 1)
    return [np.einsum("kg,gpk->gp", groups.posterior(found)[1], groups.scores(found))]
