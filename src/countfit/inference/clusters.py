"""Clustered errors: the sandwich times G/(G - 1), and the one-step leave-one-cluster-out jackknife.

Without cluster g, one Newton step moves the estimate by d = (H - H_g)^-1 s_g, and the jackknife is
(G - 1)/G times the sum of d d'. Forming H_g is dear, so only heavy clusters, with much leverage, get one.
For the others, iterating d = H^-1 (s_g + H_g d) converges in a few passes. Where clusters are few, all
count as heavy.
"""

from functools import partial
from typing import Any

import numpy as np

from countfit.data.arrays import Array
from countfit.engine.linear import unit_diagonal
from countfit.inference.cluster_sums import (
    informations_by_cluster,
    pulls_by_cluster,
    scores_by_cluster,
    scores_by_group,
)
from countfit.inference.estimate import Estimate

MOST_CELLS = 2_000_000  # of the clusters' information matrices, in one pass
HEAVY = 0.2  # a cluster's total leverage, up to which the iteration converges quickly
ALL_OF_IT = 1 - 1e-7
SETTLED = 1e-8


def cluster_covariance(estimate: Estimate, jackknife: bool) -> tuple[Array, int]:
    """The covariance, and how many clusters determine some combination of coefficients alone."""
    fitted, rows, inverse = estimate.fitted, estimate.rows, estimate.information.inverse
    assert estimate.model.clusters is not None
    count, width = len(estimate.model.clusters), len(inverse)
    if fitted.layout.has_group:
        moves = np.concatenate(rows.sum(partial(scores_by_group, fitted))) @ inverse
        return moves.T @ moves * count / (count - 1), 0
    if not width:
        return inverse, 0
    are_few = jackknife and count * width**2 <= MOST_CELLS and count < 2_000
    scores, leverages = rows.sum(partial(scores_by_cluster, fitted, None if are_few else inverse))
    scores, heavy = scores.full(), np.arange(count)
    if not are_few:
        heavy = np.flatnonzero(leverages.full() > (HEAVY if jackknife else ALL_OF_IT))
    steps, unseen, lone = _heavy_steps(estimate, scores, heavy)
    if jackknife:
        moves = _light_steps(estimate, scores, heavy) if len(heavy) < count else scores
        moves[heavy] = steps
    else:
        moves = scores @ inverse
    covariance = moves.T @ moves * ((count - 1) / count if jackknife else count / (count - 1))
    return covariance + unseen * estimate.fallback_scale if lone else covariance, lone


def _heavy_steps(estimate: Estimate, scores: Array, heavy: Array) -> tuple[Array, Array, int]:
    """`_solve_each` for the heavy clusters, as many at a time as fit in memory."""
    width = scores.shape[1]
    steps, unseen, lone = np.empty((len(heavy), width)), np.zeros((width, width)), 0
    size = max(MOST_CELLS // width**2, 1)
    for batch in (slice(start, start + size) for start in range(0, len(heavy), size)):
        own = estimate.rows.sum(partial(informations_by_cluster, estimate.fitted, heavy[batch]))
        steps[batch], blind, found = _solve_each(estimate, own, scores[heavy[batch]])
        unseen, lone = unseen + blind, lone + found
    return steps, unseen, lone


def _light_steps(estimate: Estimate, scores: Array, heavy: Array) -> Array:
    inverse = estimate.information.inverse
    moves = scores @ inverse
    moves[heavy] = 0.0
    change, size = moves, np.sqrt(np.square(moves).sum(axis=0)) + 1e-300
    last = 1.0
    for _ in range(40):
        change = estimate.rows.sum(partial(pulls_by_cluster, estimate.fitted, change)).full() @ inverse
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
    others = np.maximum(1 - shares, 1 - ALL_OF_IT if estimate.fitted.is_glm else 0.05)
    along = np.einsum("gp,gpq->gq", scores @ root, axes) / np.where(alone, np.inf, others)
    blind = root @ axes.transpose(0, 2, 1)[alone].T
    return np.einsum("gpq,gq->gp", axes, along) @ root.T, blind @ blind.T, int(alone.any(axis=1).sum())
