"""Clustered errors: the sandwich, the one-step jackknife, and the bias-reduced estimator between them.

In coordinates where the information is the identity, let cluster g have the score s and the information B.
The eigenvalues of B are its shares of the information, and the fit hides that share of its variance. Each
estimator adds up d d' for d = (I - B)^-power s. A power of 0 is the sandwich, and 1 is one Newton step
without the cluster. A half is unbiased if the model's variances are right (Bell and McCaffrey, 2002). A share
of 1 means that the cluster alone determines that direction, which then gets the model's variance.

Forming B is dear, so it is done for the heaviest clusters. For the others, d is a series in B with a pass for
each term.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from countfit.data.arrays import Array, largest
from countfit.design.formula import crossing
from countfit.design.spec import subsets
from countfit.design.syntax import Node, title
from countfit.inference.analysis import Analysis
from countfit.inference.errors.cluster_scores import ClusterScores, cluster_scores
from countfit.inference.errors.covariance import PLENTY, Covariance, Errors, lone_notes, robust_errors
from countfit.linalg import square_root
from countfit.phrases import listing, plural, quote

MOST_CELLS = 2_000_000  # of the clusters' information matrices, in one pass
MOST_FORMED = 2_000
LARGE_SHARE, ALL_OF_IT = 0.5, 1 - 1e-7
MOST_TERMS, SETTLED = 40, 1e-8
POWERS = {"hc0": 0.0, "hc3": 1.0, None: 0.5}
NAMES = {"hc0": "HC0", "hc3": "jackknife", None: "bias-reduced"}


@dataclass(frozen=True)
class ClusterUnits:
    """A cluster adds c'Bc times c'B(I - B)^-1 c to a contrast's noise: one that has it all leaves it 1 df."""

    to_own: Array  # from gradients to the coordinates in which the information is the identity
    shares: Array  # of each formed cluster
    axes: Array
    others: float  # the noise that the light clusters add to any contrast

    @property
    def odds(self) -> Array:
        return np.minimum(self.shares / np.maximum(1 - self.shares, 1e-9), 1.0)

    def _along(self, gradients: Array) -> Array:
        own = gradients @ self.to_own
        return own / np.linalg.norm(own, axis=1, keepdims=True) @ self.axes

    def noise(self, gradients: Array) -> Array:
        size, noise = max(MOST_CELLS // max(self.shares.size, 1), 1), []
        for start in range(0, len(gradients), size):
            squares = np.square(self._along(gradients[start : start + size]))
            noise.append(
                np.sum((squares @ self.shares[:, :, None]) * (squares @ self.odds[:, :, None]), axis=(0, 2))
            )
        return np.concatenate(noise) + self.others

    def joint_noise(self, gradients: Array) -> float:
        along, count = self._along(gradients), len(gradients)
        first, second = (along * own[:, None] @ along.transpose(0, 2, 1) for own in (self.shares, self.odds))
        traces = np.einsum("gii->g", first) @ np.einsum("gii->g", second)
        return float(traces + np.sum(first * second) + count * (count + 1) * self.others) / 2

    @property
    def concentration(self) -> Array:
        rooted = np.concatenate(
            [
                np.empty((0, self.axes.shape[1])),
                *(self.axes * np.sqrt(self.shares * self.odds)[:, None]).transpose(0, 2, 1),
            ]
        )
        return self.to_own @ (rooted.T @ rooted + self.others * np.eye(rooted.shape[1])) @ self.to_own.T


@dataclass(frozen=True)
class ByCluster:
    """Several clusterings add up, less their intersections (Cameron, Gelbach and Miller, 2011)."""

    groupings: Sequence[Node]
    kind: str | None = None  # "hc0", "hc3", or None for the default

    def errors(self, analysis: Analysis) -> Errors:
        names, singles, notes = [title(node) for node in self.groupings], [], []
        matrix, gradients = np.zeros_like(analysis.fitted.covariance), analysis.coefficients.gradients
        for some in subsets(self.groupings):
            own, lone = _one_way(analysis, title(crossing(some)), self.kind)
            matrix = matrix - (-1) ** len(some) * own.matrix
            if len(some) == 1:
                singles.append(own)
                notes += _lone_notes(analysis, title(some[0]), lone, self.kind)
        if len(names) == 1:
            candidates = singles
        elif self.kind is None:  # the sum can come out below either clustering's own, which cannot be right
            candidates = [
                *(replace(own, matrix=_non_negative(analysis, matrix)) for own in singles),
                *singles,
            ]
        else:
            is_valid = not (np.sum(gradients @ matrix * gradients, axis=1) < 0).any()
            candidates = [
                Covariance(
                    matrix if is_valid else _non_negative(analysis, matrix), min(own.df for own in singles)
                )
            ]
        where = listing(
            [f"{name} ({plural(len(analysis.design.groupings[name]), 'cluster')})" for name in names]
        )
        errors = robust_errors(analysis, candidates, f"{NAMES[self.kind]} errors clustered on {where}", notes)
        return replace(errors, clusters=tuple(names))


def _lone_notes(analysis: Analysis, name: str, lone: int, kind: str | None) -> list[str]:
    caution = (
        " One cluster cannot show how much clusters vary, so tests that rest on it have about 1 degree of "
        "freedom."
        if kind is None
        else " Tests that rest on it can be far too confident; without se= they are cautious."
    )
    return [
        note + caution for note in lone_notes(analysis, lone, f"{plural(lone, 'cluster')} of {quote(name)}")
    ]


def _non_negative(analysis: Analysis, matrix: Array) -> Array:
    """Without the negative eigenvalues that a difference of covariances can have."""
    root = square_root(analysis.fitted.covariance)
    values, axes = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, matrix).T))
    return (root @ axes * values.clip(0)) @ (root @ axes).T


def _one_way(analysis: Analysis, name: str, kind: str | None) -> tuple[Covariance, int]:
    """The covariance, and how many clusters determine some combination of coefficients alone."""
    solution, power, count = analysis.solution, POWERS[kind], len(analysis.design.groupings[name])
    factor = {"hc0": count / (count - 1), "hc3": (count - 1) / count, None: 1.0}[kind]
    if (
        not power
        and (
            exact := solution.problem.latent.group_scores(
                name, solution.problem.row_model, solution.problem.rows, solution.parameters
            )
        )
        is not None
    ):
        moves = exact @ analysis.fitted.covariance
        return Covariance(moves.T @ moves * factor, count - 1.0), 0
    source = cluster_scores(analysis, name, power)
    root = square_root(source.covariance)
    scores, leverages = source.totals()
    if analysis.design.random:  # given the effects' modes, the scores add up to nearly nothing but not quite
        scores = scores - source.pulls(np.tile(source.covariance @ scores.sum(axis=0), (count, 1)))
    # A cluster's leverage is the sum of its shares, so it bounds the largest.
    affordable = min(MOST_CELLS // max(len(root), 1) ** 2, MOST_FORMED) if power else 0
    is_heavy = leverages > (LARGE_SHARE if power else ALL_OF_IT)
    is_heavy[largest(leverages, affordable)] |= count <= affordable or bool(leverages.max() > 1 / PLENTY)
    heavy, moves = np.flatnonzero(is_heavy), scores @ root
    shares, axes = _shares(source, root, heavy)
    alone = abs(shares - 1) < 1 - ALL_OF_IT
    if power:
        # Observed curvature can overstate a cluster's share.
        rest = np.where(
            alone, np.inf, np.maximum(1 - shares, 1 - ALL_OF_IT if analysis.fitted.is_glm else 0.05)
        )
        steps = np.einsum("gpq,gq->gp", axes, np.einsum("gp,gpq->gq", moves[heavy], axes) / rest**power)
        moves[heavy] = 0.0
        moves = (
            _series(source, root, moves, power, SETTLED if kind else 1e-4) if len(heavy) < count else moves
        )
        moves[heavy] = steps
    blind, outer = axes.transpose(0, 2, 1)[alone], source.lift @ root
    unseen = blind.T @ blind * analysis.fallback_scale if len(blind) else 0.0
    if np.ndim(source.unclustered):
        unseen = unseen + root.T @ source.unclustered @ root * (
            1.0 if analysis.design.random else analysis.fallback_scale
        )
    covariance = Covariance(source.rest + outer @ (moves.T @ moves * factor + unseen) @ outer.T, count - 1.0)
    if kind is None:
        units = ClusterUnits(
            outer, shares.clip(0, 1), axes, float(np.square(leverages[~is_heavy] / max(len(root), 1)).sum())
        )
        covariance = replace(covariance, units=units, concentration=units.concentration)
    return covariance, int(alone.any(axis=1).sum())


def _shares(source: ClusterScores, root: Array, chosen: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of each chosen cluster's B."""
    width = len(root)
    shares = np.empty((len(chosen), width))
    axes = np.empty((len(chosen), width, width))
    size = max(MOST_CELLS // max(width, 1) ** 2, 1)
    for batch in (slice(start, start + size) for start in range(0, len(chosen), size)):
        shares[batch], axes[batch] = np.linalg.eigh(root.T @ source.informations(chosen[batch]) @ root)
    return shares, axes


def _series(source: ClusterScores, root: Array, scores: Array, power: float, tolerance: float) -> Array:
    """(I - B)^-power s, by the binomial series."""
    steps, term, whole, last = scores, scores, np.linalg.norm(scores) + 1e-300, 1.0
    for k in range(MOST_TERMS):
        term = source.pulls(term @ root.T) @ root * (k + power) / (k + 1)
        steps, size = steps + term, float(np.linalg.norm(term) / whole)
        if size * min(size / last, 1.0) < tolerance:  # the size that the next term would have
            break
        last = size
    return steps
