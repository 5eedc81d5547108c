"""Clustered errors: the sandwich times G/(G - 1), and the one-step leave-one-cluster-out jackknife.

Without cluster g, one Newton step moves the estimate by d = (H - H_g)^-1 s_g, and the jackknife is
(G - 1)/G times the sum of d d'. Everything here is in coordinates where H is the identity. The eigenvalues
of H_g are then the cluster's shares of the information, and a share of 1 means that it alone determines
that direction.

Forming H_g is dear, so it is done only for clusters that may have a large share, or for all if they are
few. For the others, d = s_g + H_g s_g + H_g^2 s_g + ..., and each term takes one pass.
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
MOST_PROBES, MOST_TERMS = 25, 40
FADED, SETTLED = 1e-7, 1e-8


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
    scores, heavy = _scores_and_heavy(estimate, root, count, jackknife)
    steps, unseen, lone = _direct_steps(estimate, root, scores, heavy)
    moves = scores
    if jackknife:
        scores[heavy] = 0.0
        moves = _summed_steps(estimate, root, scores) if len(heavy) < count else scores
        moves[heavy] = steps
    middle = moves.T @ moves * ((count - 1) / count if jackknife else count / (count - 1))
    if lone:
        middle += unseen * estimate.fallback_scale
    return root @ middle @ root.T, lone


def _root(inverse: Array) -> Array:
    scaled, scale = unit_diagonal(inverse)
    values, vectors = np.linalg.eigh(scaled)
    return scale[:, None] * vectors * np.sqrt(abs(values))


def _scores_and_heavy(estimate: Estimate, root: Array, count: int, jackknife: bool) -> tuple[Array, Array]:
    """Each cluster's score, and the clusters that need their H_g formed."""
    are_few = jackknife and count * len(root) ** 2 <= MOST_CELLS and count < FEW_CLUSTERS
    inverse = None if are_few else estimate.information.inverse
    scores, leverages = estimate.rows.sum(partial(scores_by_cluster, estimate.fitted, inverse))
    if are_few:
        return scores.full() @ root, np.arange(count)
    # A cluster's leverage is the sum of its shares, so it bounds the largest.
    suspects = np.flatnonzero(leverages.full() > (LARGE_SHARE if jackknife else ALL_OF_IT))
    return scores.full() @ root, _not_fading(estimate, root, count, suspects)


def _not_fading(estimate: Estimate, root: Array, count: int, suspects: Array) -> Array:
    """With many columns, small shares add up to a large leverage. Powers of such an H_g soon fade."""
    if len(suspects) * len(root) ** 3 <= WORTH_A_PROBE:
        return suspects
    trial = np.zeros((count, len(root)))
    trial[suspects] = np.random.default_rng(0).normal(size=(len(suspects), len(root)))
    for _ in range(MOST_PROBES):
        trial = _times_own(estimate, root, trial)
        suspects = suspects[~(np.linalg.norm(trial[suspects], axis=1) < FADED)]
        if len(suspects) * len(root) ** 3 <= WORTH_A_PROBE:
            break
    return suspects


def _times_own(estimate: Estimate, root: Array, vectors: Array) -> Array:
    """Each cluster's vector times its H_g."""
    return estimate.rows.sum(partial(pulls_by_cluster, estimate.fitted, vectors @ root.T)).full() @ root


def _summed_steps(estimate: Estimate, root: Array, scores: Array) -> Array:
    steps, term, whole, last = scores, scores, np.linalg.norm(scores) + 1e-300, 1.0
    for _ in range(MOST_TERMS):
        term = _times_own(estimate, root, term)
        steps, size = steps + term, float(np.linalg.norm(term) / whole)
        if size * min(size / last, 1.0) < SETTLED:  # the size that the next term would have
            break
        last = size
    return steps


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
