"""The scores that a clustered sandwich adds up, and their sums by cluster.

Leaving a cluster out must let everything else be estimated again. Latent effects that lie within one cluster
go with it, so partialling them out is exact. Absorbed effects that cross the clusters join the coefficients.
A random effect's prior counts as one more row, in its group's cluster or, if it crosses them, in none.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.data.frame import Frame
from countfit.data.table import Blocks, Rows
from countfit.data.threads import add_all
from countfit.design.block import Block
from countfit.design.coded import Coded
from countfit.design.layout import Jacobian, symmetric_sum
from countfit.design.matrix import Matrix
from countfit.design.spec import MEAN
from countfit.inference.analysis import Analysis
from countfit.linalg import Information, pseudo_inverse
from countfit.model.fitted import FittedModel, Scores

MOST_CROSSING, MOST_CROSSING_CELLS = 400, 10_000_000  # columns, and rows times columns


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


@dataclass(frozen=True)
class ClusterScores:
    """In parameters of its own, whose covariance V gives the fitted model's as `rest + lift @ V @ lift.T`."""

    name: str
    count: int
    rows: Rows
    read: Callable[[Block], Scores]
    others: Sequence[Scores]  # rows that are not the data's
    covariance: Array  # the inverse of all their information
    unclustered: PerRow  # the share of the information that no cluster has
    lift: Array
    rest: PerRow = 0.0

    def _sum(self, function: Callable[[Scores, Coded], Any]) -> Any:
        def of(scores: Scores, name: str = self.name) -> Any:
            return function(scores, scores.block.groups[name])

        read = self.read
        return add_all([self.rows.sum(lambda block: of(read(block))), *map(of, self.others)])

    def _by_cluster(self, function: Callable[[Scores, Coded, Array | None], Array]) -> Array:
        def sums(scores: Scores, groups: Coded) -> ClusterSums:
            if groups.size <= len(groups.codes) // 2:
                return ClusterSums(groups.size, None, function(scores, groups, None))
            clusters, codes = np.unique(groups.codes, return_inverse=True)
            return ClusterSums(groups.size, clusters, function(scores, Coded(codes, len(clusters)), clusters))

        return self._sum(sums).full()

    def totals(self) -> tuple[Array, Array]:
        """Each cluster's score, and its leverage."""
        covariance = self.covariance

        def sums(scores: Scores, groups: Coded, _: Array | None) -> Array:
            leverage = symmetric_sum(scores.jacobian.covariances(covariance), scores.between)
            totals = scores.jacobian.group_totals([*map(scores.block.weigh, scores.gradient)], groups)
            return np.column_stack([totals, groups.totals(scores.block.weigh(abs(leverage)))])

        table = self._by_cluster(sums)
        return table[:, :-1], table[:, -1]

    def informations(self, chosen: Array) -> Array:
        """H_g for each chosen cluster."""
        places = np.full(self.count, len(chosen))
        places[chosen] = np.arange(len(chosen))

        def sums(scores: Scores, groups: Coded) -> Array:
            own = Coded(places[groups.codes], int(places.max()) + 1)
            return scores.jacobian.cross(lambda j, k: scores.block.weigh(scores.between(j, k)), own)

        return self._sum(sums)[: len(chosen)]

    def pulls(self, moves: Array) -> Array:
        """H_g @ d_g for every cluster."""

        def sums(scores: Scores, groups: Coded, clusters: Array | None) -> Array:
            changes = list(
                enumerate(scores.jacobian.group_dot(moves if clusters is None else moves[clusters], groups))
            )
            pulls = [sum(scores.between(j, k) * change for k, change in changes) for j, _ in changes]
            return scores.jacobian.group_totals([*map(scores.block.weigh, pulls)], groups)

        return self._by_cluster(sums)


def owners(analysis: Analysis, inner: str, outer: str) -> Array | None:
    """For each inner level, the outer level that holds all its rows; None if the groupings cross."""
    count = len(analysis.design.groupings[outer])
    if inner == outer:
        return np.arange(count)
    marks = np.random.default_rng(0).random(count)

    def sums(block: Block) -> Array:
        codes = block.groups[outer].codes
        return np.array(
            [
                *map(
                    block.groups[inner].totals,
                    (np.ones(len(block)), codes * 1.0, marks[codes], marks[codes] ** 2),
                )
            ]
        )

    rows, codes, first, second = analysis.rows.sum(sums)
    is_nested = (abs(second / rows - (first / rows) ** 2) < 1e-11).all()
    return np.rint(codes / rows).astype(np.intp) if is_nested else None


def cluster_scores(analysis: Analysis, name: str, power: float) -> ClusterScores:
    """`power` is that of 1 - leverage, by which the estimator divides the scores."""
    fitted, count = analysis.fitted, len(analysis.design.groupings[name])
    plain = ClusterScores(
        name,
        count,
        analysis.rows,
        fitted.scores,
        (),
        fitted.covariance,
        fitted.penalty,
        np.eye(fitted.layout.size),
    )
    if not (analysis.design.random or power):
        return plain
    held = [owners(analysis, term.levels.name, name) for term in analysis.design.latent]
    if analysis.design.random:
        return _with_priors(analysis, plain, held)
    crossing = [k for k, own in enumerate(held) if own is None]
    width = fitted.layout.size + sum(analysis.design.latent[k].size for k in crossing)
    if not crossing:
        return plain
    if width <= MOST_CROSSING and width * analysis.design.totals.rows <= MOST_CROSSING_CELLS:
        scores = analysis.rows.gather(lambda block: block, partial(_with_crossing_columns, fitted, crossing))
        penalty = np.pad(fitted.penalty, (0, width - fitted.layout.size)) if np.ndim(fitted.penalty) else 0.0
        information = scores.jacobian.cross(lambda j, k: scores.block.weigh(scores.between(j, k))) + penalty
        return ClusterScores(
            name,
            count,
            Blocks([]),
            fitted.scores,
            [scores],
            pseudo_inverse(information, 1e-9),
            penalty,
            np.eye(fitted.layout.size, width),
        )
    weights = analysis.rows.sum(lambda b: b.effect_totals(b.weigh(fitted.derivatives(b).between(0, 0))))
    return replace(
        plain, read=partial(_with_crossing_leverage, fitted, crossing, 1 / np.maximum(weights, 1e-300), power)
    )


def _with_crossing_columns(fitted: FittedModel, crossing: list[int], blocks: list[Block]) -> Scores:
    block = Block.join(blocks)
    scores, nested = fitted.scores(block), [own for k, own in enumerate(block.effects) if k not in crossing]
    dummies = (
        np.concatenate(
            [np.arange(block.effects[k].size)[:, None] == block.effects[k].codes for k in crossing]
        )
        * 1.0
    )
    weights = block.weigh(scores.between(0, 0))
    if nested:
        assert fitted.posterior.covariance is not None
        solve = fitted.posterior.covariance.solver(nested, weights, ())
        inside = replace(block, effects=tuple(nested))
        for column in dummies:
            column -= inside.combine(
                MEAN, np.zeros(block.matrix(MEAN).width), solve(inside.effect_totals(weights * column))
            )
    columns = np.concatenate([scores.jacobian.pieces[0][0].written_out(), dummies * (abs(dummies) > 1e-9)])
    return scores._replace(
        jacobian=Jacobian([(Matrix(columns.T), slice(0, len(columns)))], len(columns), block.spread)
    )


def _with_crossing_leverage(
    fitted: FittedModel, crossing: list[int], variances: Array, power: float, block: Block
) -> Scores:
    """Where crossing effects are too many to be columns, a row's share in them stands for its cluster's."""
    scores, spans = fitted.scores(block), fitted.posterior.spans
    variance = sum(block.effects[k].gather(variances[spans[k]]) for k in crossing)
    rest = np.maximum(1 - block.row_weights * scores.between(0, 0) * variance, 0.05)
    return scores._replace(gradient=[scores.gradient[0] / rest**power])


def _with_priors(analysis: Analysis, plain: ClusterScores, held: list[Array | None]) -> ClusterScores:
    """The sandwich is of the coefficients. The variance parameters keep the model's regression on them."""
    fitted, posterior, width = analysis.fitted, analysis.fitted.posterior, analysis.fitted.layout.width
    others = []
    unclustered = np.zeros((width, width)) + (
        fitted.penalty[:width, :width] if np.ndim(fitted.penalty) else 0
    )
    for root, span, clusters in zip(posterior.roots, posterior.spans, held, strict=True):
        # In units of their deviations, the effects' priors have the score -u and the information 1.
        table = np.column_stack([posterior.values[span], posterior.slopes[span, :width]])
        table = (np.linalg.pinv(root) @ table.reshape(len(root), -1)).reshape(table.shape)
        if clusters is None:
            unclustered += table[:, 1:].T @ table[:, 1:]
            continue
        groups = {plain.name: Coded(np.tile(clusters, len(root)), plain.count)}
        block = Block(Frame.bare(range(len(table))), Counts(table[:, 0]), {}, groups=groups)
        jacobian = Jacobian([(Matrix(table[:, 1:]), slice(0, width))], width, block.spread)
        others.append(Scores(block, jacobian, [-table[:, 0]], lambda j, k: 1.0))
    own = replace(plain, read=partial(_of_coefficients, fitted), others=others, unclustered=unclustered)
    information = (
        own._sum(lambda s, _: s.jacobian.cross(lambda j, k: s.block.weigh(s.between(j, k)))) + unclustered
    )
    lift = fitted.covariance[:, :width] @ pseudo_inverse(fitted.covariance[:width, :width], 1e-14)
    rest = fitted.covariance - lift @ fitted.covariance[:width]
    return replace(own, covariance=Information(information).inverse, lift=lift, rest=rest)


def _of_coefficients(fitted: FittedModel, block: Block) -> Scores:
    scores, width = fitted.scores(block), fitted.layout.width
    pieces = [
        (matrix, span) if span.stop <= width else (Matrix(matrix.dense[:, :width]), slice(0, width))
        for matrix, span in scores.jacobian.pieces
    ]
    return scores._replace(jacobian=Jacobian(pieces, width, block.spread))
