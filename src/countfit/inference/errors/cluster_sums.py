"""One block's share of the sums by cluster that clustered errors need."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.coded import Coded
from countfit.design.layout import symmetric_sum
from countfit.model.fitted import FittedModel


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


def _present(groups: Coded) -> tuple[Array | None, Coded]:
    """The clusters that a block has, and its rows' places among them."""
    if groups.size <= len(groups.codes) // 2:
        return None, groups
    clusters, codes = np.unique(groups.codes, return_inverse=True)
    return clusters, Coded(codes, len(clusters))


def scores_by_cluster(
    fitted: FittedModel, name: str, with_leverage: bool, block: Block
) -> tuple[ClusterSums, ClusterSums | None]:
    """Each cluster's score and, if asked, its leverage."""
    (clusters, groups), scores = _present(block.groups[name]), fitted.scores(block)
    sums = partial(ClusterSums, block.groups[name].size, clusters)
    totals = sums(scores.jacobian.group_totals([*map(block.weigh, scores.gradient)], groups))
    if not with_leverage:
        return totals, None
    leverage = symmetric_sum(scores.jacobian.covariances(fitted.covariance), scores.between)
    return totals, sums(groups.totals(block.weigh(abs(leverage))))


def informations_by_cluster(fitted: FittedModel, name: str, chosen: Array, block: Block) -> Array:
    """H_g for each chosen cluster. They are given in rising order."""
    groups = block.groups[name]
    if len(chosen) < groups.size:
        kept = np.flatnonzero(np.isin(groups.codes, chosen))
        block, groups = block.take(kept), Coded(np.searchsorted(chosen, groups.codes[kept]), len(chosen))
    scores = fitted.scores(block)
    return scores.jacobian.cross(lambda j, k: block.weigh(scores.between(j, k)), groups)


def pulls_by_cluster(fitted: FittedModel, name: str, moves: Array, block: Block) -> ClusterSums:
    """H_g @ d_g for every cluster."""
    (clusters, groups), scores = _present(block.groups[name]), fitted.scores(block)
    changes = scores.jacobian.group_dot(moves if clusters is None else moves[clusters], groups)
    pulls = [
        block.weigh(sum(scores.between(j, k) * change for k, change in enumerate(changes)))
        for j in range(len(changes))
    ]
    return ClusterSums(len(moves), clusters, scores.jacobian.group_totals(pulls, groups))
