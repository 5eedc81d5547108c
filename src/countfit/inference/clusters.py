"""Clustered errors: the sandwich times G/(G - 1), and the one-step leave-one-cluster-out jackknife.

Without cluster g, one Newton step moves the estimate by d = (H - H_g)^-1 s_g, and the jackknife is
(G - 1)/G times the sum of d d'. Everything here is in coordinates where H is the identity. The eigenvalues
of H_g are then the cluster's shares of the information, and a share of 1 means that it alone determines
that direction.

Forming H_g is dear, so it is done only for clusters that may have a large share, or for all if they are
few. The others' d come from conjugate gradients, which need only products with H_g, one pass each.
"""

from functools import partial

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
FEW_CLUSTERS = 2_000
LARGE_SHARE, ALL_OF_IT = 0.2, 1 - 1e-7
WORTH_A_PROBE = 1e9  # clusters times coefficients cubed
MOST_PASSES = 25
SETTLED = 1e-8


def cluster_covariance(estimate: Estimate, jackknife: bool) -> tuple[Array, int]:
    """The covariance, and how many clusters determine some combination of coefficients alone."""
    fitted, inverse = estimate.fitted, estimate.information.inverse
    assert estimate.model.clusters is not None
    count, width = len(estimate.model.clusters), len(inverse)
    if fitted.layout.has_group:
        moves = np.concatenate(estimate.rows.sum(partial(scores_by_group, fitted))) @ inverse
        return moves.T @ moves * count / (count - 1), 0
    if not width:
        return inverse, 0
    root = _root(inverse)
    are_few = jackknife and count * width**2 <= MOST_CELLS and count < FEW_CLUSTERS
    scores, leverages = estimate.rows.sum(partial(scores_by_cluster, fitted, None if are_few else inverse))
    moves, heavy = scores.full() @ root, np.arange(count)
    if not are_few:  # a cluster's leverage is the sum of its shares
        heavy = np.flatnonzero(leverages.full() > (LARGE_SHARE if jackknife else ALL_OF_IT))
        heavy = _probe(estimate, root, heavy, count) if len(heavy) * width**3 > WORTH_A_PROBE else heavy
    steps, unseen, lone = _direct_steps(estimate, root, moves, heavy)
    if jackknife:
        moves[heavy] = 0.0
        moves = _iterated_steps(estimate, root, moves)[0] if len(heavy) < count else moves
        moves[heavy] = steps
    middle = moves.T @ moves * ((count - 1) / count if jackknife else count / (count - 1))
    if lone:
        middle += unseen * estimate.fallback_scale
    return root @ middle @ root.T, lone


def _root(inverse: Array) -> Array:
    scaled, scale = unit_diagonal(inverse)
    values, vectors = np.linalg.eigh(scaled)
    return scale[:, None] * vectors * np.sqrt(abs(values))


def _direct_steps(estimate: Estimate, root: Array, scores: Array, chosen: Array) -> tuple[Array, Array, int]:
    """Each chosen cluster's d; the projection on directions that one alone determines; how many have any."""
    width = len(root)
    steps, unseen, lone = np.empty((len(chosen), width)), np.zeros((width, width)), 0
    # Observed curvature can overstate a cluster's share.
    least_rest = 1 - ALL_OF_IT if estimate.fitted.is_glm else 0.05
    size = max(MOST_CELLS // width**2, 1)
    for batch in (slice(start, start + size) for start in range(0, len(chosen), size)):
        own = estimate.rows.sum(partial(informations_by_cluster, estimate.fitted, chosen[batch]))
        shares, axes = np.linalg.eigh(root.T @ own @ root)
        alone = abs(shares - 1) < 1 - ALL_OF_IT
        rest = np.where(alone, np.inf, np.maximum(1 - shares, least_rest))
        along = np.einsum("gp,gpq->gq", scores[chosen[batch]], axes) / rest
        steps[batch], blind = np.einsum("gpq,gq->gp", axes, along), axes.transpose(0, 2, 1)[alone]
        unseen, lone = unseen + blind.T @ blind, lone + int(alone.any(axis=1).sum())
    return steps, unseen, lone


def _iterated_steps(
    estimate: Estimate, root: Array, scores: Array, settled: float = SETTLED
) -> tuple[Array, Array]:
    """Every cluster's d at once, and the squared size of what each leaves unsolved."""

    def pull(moves: Array) -> Array:
        return estimate.rows.sum(partial(pulls_by_cluster, estimate.fitted, moves @ root.T)).full() @ root

    def dots(left: Array, right: Array) -> Array:
        return np.einsum("gp,gp->g", left, right)[:, None]

    steps, total, last = scores, np.square(scores).sum() + 1e-300, 1.0
    direction = residual = pull(scores)
    sizes = dots(residual, residual)
    for _ in range(MOST_PASSES):
        left = np.sqrt(sizes.sum() / total)
        if left * min(left / last, 1.0) <= settled:  # the error once the residual is added
            break
        image = direction - pull(direction)
        bends = dots(direction, image)
        lengths = np.divide(sizes, bends, out=np.zeros_like(sizes), where=bends > (1 - ALL_OF_IT) * sizes)
        steps, residual = steps + lengths * direction, residual - lengths * image
        sizes, earlier, last = dots(residual, residual), sizes, left
        direction = residual + sizes / np.maximum(earlier, 1e-300) * direction
    return steps + residual, sizes[:, 0]


def _probe(estimate: Estimate, root: Array, suspects: Array, count: int) -> Array:
    """Those that conjugate gradients cannot serve. Many small shares also add up to a large leverage."""
    trial = np.zeros((count, len(root)))
    trial[suspects] = np.random.default_rng(0).normal(size=(len(suspects), len(root)))
    with np.errstate(all="ignore"):
        unsolved = _iterated_steps(estimate, root, trial, settled=1e-11)[1]
    return np.flatnonzero(~(unsolved < 1e-10))
