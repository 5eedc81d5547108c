"""Clustered errors: the sandwich times G/(G - 1), and the one-step leave-one-cluster-out jackknife.

Without cluster g, one Newton step moves the estimate by d = (H - H_g)^-1 s_g, and the jackknife is
(G - 1)/G times the sum of d d'. Where all H_g fit in memory they are formed. Otherwise only those of
clusters with much leverage are, and the others' d come from iterating d = H^-1 (s_g + H_g d).
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.design.block import Block
from countfit.design.coded import Coded
from countfit.engine.linear import unit_diagonal
from countfit.engine.quadrature import Groups
from countfit.inference.estimate import Estimate
from countfit.inference.fitted import Fitted

MOST_CELLS = 2_000_000  # of the clusters' information matrices, in one pass
HEAVY = 0.2  # a cluster's total leverage, up to which the iteration converges quickly
ALL_OF_IT = 1 - 1e-7
SETTLED = 1e-8


@dataclass
class _Sums:
    """Rows of a table by cluster. A block sends only the clusters that it has."""

    size: int
    clusters: Array | None  # None: all of them, in order
    values: Array

    def full(self) -> Array:
        if self.clusters is not None:
            values, self.values = self.values, np.zeros((self.size, *self.values.shape[1:]))
            self.values[self.clusters], self.clusters = values, None
        return self.values

    def __add__(self, other: "_Sums") -> "_Sums":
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


def _scores(fitted: Fitted, size: int, inverse: Array | None, block: Block) -> _Sums:
    """Each cluster's score and, given the inverse information, its leverage as a last column."""
    (clusters, groups), found = _present(block), fitted.derivatives(block)
    table = _totals(fitted, block, list(found.gradient), groups)
    if inverse is not None:
        leverage = abs(replace(fitted, effect_variance=None).leverage(block, inverse, found))
        table = np.column_stack(
            [table, groups.totals(leverage * (1 if block.frequency is None else block.frequency))]
        )
    return _Sums(size, clusters, table)


def _informations(fitted: Fitted, places: Array | None, count: int, block: Block) -> Array:
    """H_g for each chosen cluster; `places` numbers them, with -1 for the others."""
    assert block.cluster is not None
    groups = block.cluster
    if places is not None:
        block = block.take(np.flatnonzero(places[groups.codes] >= 0))
        assert block.cluster is not None
        groups = Coded(places[block.cluster.codes], count)
    found, layout = fitted.derivatives(block), fitted.layout
    table = np.empty((count, layout.width, layout.width))
    for j, (part, rows) in enumerate(layout.spans.items()):
        for k, (other, columns) in enumerate(list(layout.spans.items())[: j + 1]):
            cross = block.matrix(part).group_cross(
                block.weigh(found.between(j, k)), block.matrix(other), groups
            )
            table[:, rows, columns], table[:, columns, rows] = cross, cross.transpose(0, 2, 1)
    return table


def _pulls(fitted: Fitted, moves: Array, block: Block) -> _Sums:
    """H_g @ d_g for every cluster."""
    (clusters, groups), found = _present(block), fitted.derivatives(block)
    own = moves if clusters is None else moves[clusters]
    changes = [
        block.matrix(part).group_dot(own[:, span], groups) for part, span in fitted.layout.spans.items()
    ]
    pulls = [
        sum(found.between(j, k) * change for k, change in enumerate(changes)) for j in range(len(changes))
    ]
    return _Sums(len(moves), clusters, _totals(fitted, block, pulls, groups))


def _group_scores(fitted: Fitted, block: Block) -> list[Array]:
    """With a random intercept, the clusters are its groups."""
    groups = Groups(fitted.likelihood, fitted.layout, fitted.parameters, block)
    found = groups.at(groups.nodes[0], 1)
    return [np.einsum("kg,gpk->gp", groups.posterior(found)[1], groups.scores(found))]


def cluster_covariance(estimate: Estimate, jackknife: bool) -> tuple[Array, int]:
    """The covariance, and how many clusters determine some combination of coefficients alone."""
    fitted, rows, inverse = estimate.fitted, estimate.rows, estimate.information.inverse
    assert estimate.model.clusters is not None
    count, width = len(estimate.model.clusters), len(inverse)
    if fitted.layout.has_group:
        moves = np.concatenate(rows.sum(partial(_group_scores, fitted))) @ inverse
        return moves.T @ moves * count / (count - 1), 0
    if not width:
        return inverse, 0
    all_at_once = jackknife and count * width**2 <= MOST_CELLS and count < 2_000
    table = rows.sum(partial(_scores, fitted, count, None if all_at_once else inverse)).full()
    scores, moves = table[:, :width], table[:, :width] @ inverse
    heavy = (
        np.arange(count)
        if all_at_once
        else np.flatnonzero(table[:, -1] > (HEAVY if jackknife else ALL_OF_IT))
    )
    if jackknife and len(heavy) < count:
        moves = _iterate(estimate, scores, heavy)
    unseen, lone = np.zeros_like(inverse), 0
    batch = max(MOST_CELLS // width**2, 1)
    for start in range(0, len(heavy), batch):
        chosen, places = heavy[start : start + batch], np.full(count, -1)
        places[chosen] = np.arange(len(chosen))
        own = rows.sum(partial(_informations, fitted, None if len(chosen) == count else places, len(chosen)))
        exact, blind, found = _solve_each(estimate, own, scores[chosen])
        moves[chosen] = exact if jackknife else moves[chosen]
        unseen, lone = unseen + blind, lone + found
    covariance = moves.T @ moves * ((count - 1) / count if jackknife else count / (count - 1))
    if lone:
        covariance = covariance + unseen * estimate.fallback_scale
    return covariance, lone


def _iterate(estimate: Estimate, scores: Array, heavy: Array) -> Array:
    inverse = estimate.information.inverse
    moves = scores @ inverse
    moves[heavy] = 0.0
    change, size = moves, np.sqrt(np.square(moves).sum(axis=0)) + 1e-300
    last = 1.0
    for _ in range(40):
        change = estimate.rows.sum(partial(_pulls, estimate.fitted, change)).full() @ inverse
        moves = moves + change
        relative = (np.sqrt(np.square(change).sum(axis=0)) / size).max()
        if relative * min(relative / last, 1.0) < SETTLED:
            break
        last = relative
    return moves


def _solve_each(estimate: Estimate, own: Array, scores: Array) -> tuple[Array, Array, int]:
    """Each d; the model's covariance in the directions that one cluster alone determines; how many do."""
    scaled, scale = unit_diagonal(estimate.information.inverse)
    values, vectors = np.linalg.eigh(scaled)
    root: Any = scale[:, None] * vectors * np.sqrt(abs(values))
    shares, axes = np.linalg.eigh(root.T @ own @ root)
    alone = abs(shares - 1) < 1 - ALL_OF_IT
    along = np.einsum("gp,gpq->gq", scores @ root, axes) / np.where(
        alone, np.inf, np.maximum(1 - shares, 1 - ALL_OF_IT if estimate.fitted.is_glm else 0.05)
    )
    blind = root @ axes.transpose(0, 2, 1)[alone].T
    return np.einsum("gpq,gq->gp", axes, along) @ root.T, blind @ blind.T, int(alone.any(axis=1).sum())
