"""Clustered errors: the sandwich times G/(G - 1), and the one-step leave-one-cluster-out jackknife.

Without cluster g, one Newton step moves the estimate by d = (H - H_g)^-1 s_g, and the jackknife is
(G - 1)/G times the sum of d d'. Everything here is in coordinates where H is the identity. The eigenvalues
of H_g are then the cluster's shares of the information, and a share of 1 means that it alone determines
that direction.

Forming H_g is dear, so it is done only for clusters that may have a large share, or for all if they are
few. For the others, d = s_g + H_g s_g + H_g^2 s_g + ..., and each term takes one pass.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.inference.analysis import Analysis
from countfit.inference.errors.cluster_sums import (
    informations_by_cluster,
    pulls_by_cluster,
    scores_by_cluster,
)
from countfit.inference.errors.covariance import Errors, robust_errors
from countfit.linalg import unit_diagonal
from countfit.phrases import plural, quote

MOST_CELLS = 2_000_000  # of the clusters' information matrices, in one pass
FEW_CLUSTERS = 2_000
LARGE_SHARE, ALL_OF_IT = 0.5, 1 - 1e-7
MOST_TERMS, SETTLED = 40, 1e-8


@dataclass(frozen=True)
class ByCluster:
    name: str
    jackknife: bool

    def errors(self, analysis: Analysis) -> Errors:
        count, root = len(analysis.design.groupings[self.name]), _root(analysis.fitted.covariance)
        moves, heavy = self._scores_and_heavy(analysis, root, count)
        steps, unseen, lone = _direct_steps(analysis, self.name, root, moves, heavy)
        if self.jackknife:
            moves[heavy] = 0.0
            moves = self._summed_steps(analysis, root, moves) if len(heavy) < count else moves
            moves[heavy] = steps
        middle = moves.T @ moves * ((count - 1) / count if self.jackknife else count / (count - 1))
        if lone:
            middle += unseen * analysis.fallback_scale
        method = _method("jackknife" if self.jackknife else "HC0", self.name, count)
        unit = f"{plural(lone, 'cluster')} of {quote(self.name)}"
        errors = robust_errors(analysis, root @ middle @ root.T, count - 1.0, method, lone, unit)
        return replace(errors, clusters=(self.name,))

    def _scores_and_heavy(self, analysis: Analysis, root: Array, count: int) -> tuple[Array, Array]:
        """Each cluster's score, and the clusters that need their H_g formed."""
        are_few = self.jackknife and count * len(root) ** 2 <= MOST_CELLS and count < FEW_CLUSTERS
        scores, leverages = analysis.rows.sum(
            partial(scores_by_cluster, analysis.fitted, self.name, not are_few)
        )
        if are_few:
            return scores.full() @ root, np.arange(count)
        # A cluster's leverage is the sum of its shares, so it bounds the largest.
        return scores.full() @ root, np.flatnonzero(
            leverages.full() > (LARGE_SHARE if self.jackknife else ALL_OF_IT)
        )

    def _summed_steps(self, analysis: Analysis, root: Array, scores: Array) -> Array:
        steps, term, whole, last = scores, scores, np.linalg.norm(scores) + 1e-300, 1.0
        for _ in range(MOST_TERMS):
            term = (
                analysis.rows.sum(partial(pulls_by_cluster, analysis.fitted, self.name, term @ root.T)).full()
                @ root
            )
            steps, size = steps + term, float(np.linalg.norm(term) / whole)
            if size * min(size / last, 1.0) < SETTLED:  # the size that the next term would have
                break
            last = size
        return steps


@dataclass(frozen=True)
class ByRandomGroup:
    """The sandwich of a random intercept's groups, each of which is one term of the likelihood."""

    def errors(self, analysis: Analysis) -> Errors:
        problem, name = analysis.solution.problem, analysis.design.random[0].levels.name
        scores = problem.latent.group_scores(problem.row_model, problem.rows, analysis.solution.parameters)
        moves, count = scores @ analysis.fitted.covariance, len(scores)
        covariance = moves.T @ moves * count / (count - 1)
        errors = robust_errors(analysis, covariance, count - 1.0, _method("HC0", name, count), 0, "")
        return replace(errors, clusters=(name,))


def _method(kind: str, name: str, count: int) -> str:
    return f"{kind} errors clustered on {name} ({plural(count, 'cluster')})"


def _root(inverse: Array) -> Array:
    scaled, scale = unit_diagonal(inverse)
    values, vectors = np.linalg.eigh(scaled)
    return scale[:, None] * vectors * np.sqrt(abs(values))


def _direct_steps(
    analysis: Analysis, name: str, root: Array, scores: Array, chosen: Array
) -> tuple[Array, Array, int]:
    """Each chosen cluster's d; the projection on directions that one alone determines; how many have any."""
    width = len(root)
    steps, unseen, lone = np.empty((len(chosen), width)), np.zeros((width, width)), 0
    # Observed curvature can overstate a cluster's share.
    least_rest = 1 - ALL_OF_IT if analysis.fitted.is_glm else 0.05
    size = max(MOST_CELLS // max(width, 1) ** 2, 1)
    for batch in (slice(start, start + size) for start in range(0, len(chosen), size)):
        own = analysis.rows.sum(partial(informations_by_cluster, analysis.fitted, name, chosen[batch]))
        shares, axes = np.linalg.eigh(root.T @ own @ root)
        alone = abs(shares - 1) < 1 - ALL_OF_IT
        rest = np.where(alone, np.inf, np.maximum(1 - shares, least_rest))
        along = np.einsum("gp,gpq->gq", scores[chosen[batch]], axes) / rest
        steps[batch], blind = np.einsum("gpq,gq->gp", axes, along), axes.transpose(0, 2, 1)[alone]
        unseen, lone = unseen + blind.T @ blind, lone + int(alone.any(axis=1).sum())
    return steps, unseen, lone
