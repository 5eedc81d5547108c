"""A random intercept, integrated out by adaptive Gauss-Hermite quadrature.

The mean's predictor gains sd * z with z standard normal, which makes sd = 0 an ordinary point. The
gradient is the posterior mean of the rows' scores, and the information the posterior mean of their
information less the posterior variance of the scores (Louis, 1982). A block holds whole groups, in order.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.lazy import cached_property
from countfit.data.table import Rows
from countfit.design.block import Block
from countfit.design.coded import Coded
from countfit.design.design import LatentTerm
from countfit.families.base import Derivatives
from countfit.families.special import HALF_LOG_TWO_PI
from countfit.latent.posterior import Posterior
from countfit.latent.random_covariance import RandomCovariance
from countfit.latent.strategy import RowModel, Strategy
from countfit.linalg import Information

MOST_NODES = 300


@cache
def normal_nodes(count: int) -> tuple[Array, Array]:
    """Nodes and weights that average a function of a standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


@dataclass
class Groups:
    """One block's groups at given parameters."""

    model: RowModel
    parameters: Array
    block: Block
    tolerance: float = 1e-2  # of the modes, in posterior deviations; quadrature needs only a rough centre

    def __post_init__(self) -> None:
        self.layout, codes = self.model.layout, self.block.effects[0].codes
        self.first = int(codes[0])
        self.local = Coded(codes - self.first, int(codes[-1]) - self.first + 1)
        self.starts = np.searchsorted(self.local.codes, np.arange(self.local.size))
        self.eta = self.layout.predictors(self.block, self.parameters)
        (self.sd,) = self.parameters[self.layout.variances]

    def sums(self, values: PerRow) -> Array:
        return np.add.reduceat(self.block.weigh(values), self.starts, axis=-1)

    def by_row(self, values: Array) -> Array:
        return values.take(self.local.codes, axis=-1)

    def at(self, z: Array, order: int) -> Derivatives:
        """The rows' derivatives given each group's z, or given each of several rows of them."""
        eta = [self.eta[0] + self.by_row(self.sd * z), *self.eta[1:]]
        return self.model.derivatives(self.block.y, eta, order)

    @cached_property
    def modes(self) -> tuple[Array, Array]:
        """Each group's posterior mode of z, and the deviation that the curvature there implies."""
        z, limit = np.zeros(self.local.size), np.full(self.local.size, 1.5 / max(abs(self.sd), 1e-8))
        last = np.zeros_like(z)
        for _ in range(100):
            found = self.at(z, 2)
            bend = np.maximum(1 + self.sd**2 * self.sums(found.curvature[0][0]), 0.5)
            step = (self.sd * self.sums(found.gradient[0]) - z) / bend
            limit = np.where(step * last < 0, np.minimum(limit, 0.5 * abs(last)), limit)  # no cycling
            last = np.clip(step, -limit, limit)
            z = z + last
            if not (abs(step) * np.sqrt(bend)).max() > self.tolerance:
                break
        return z, bend**-0.5

    @cached_property
    def nodes(self) -> tuple[Array, Array]:
        """Each group's nodes and their log weights, a row for each node."""
        mode, deviation = self.modes
        blur = abs(self.sd) * deviation.max()
        if blur > 0.8:
            # A group of zeros has a cliff on one side and the prior's tail on the other, which suits no
            # normal rule. Equal steps, fine enough for the cliff, converge just as fast.
            step = 0.7 * np.minimum(deviation, 1 / abs(self.sd))
            reach = np.minimum(7.0, 8 * deviation + 12 * deviation**2 * abs(self.sd))
            half = int(min((reach / step).max(), MOST_NODES // 2))
            z = mode + np.maximum(step, reach / half) * np.arange(-half, half + 1)[:, None]
            return z, np.log(z[1] - z[0]) - 0.5 * z**2 - HALF_LOG_TWO_PI
        count = 9 if blur < 0.2 else 15 if blur < 0.5 else 25
        standard, weights = (values[:, None] for values in normal_nodes(count))
        z = mode + deviation * standard
        return z, np.log(weights * deviation) + 0.5 * (standard**2 - z**2)

    def posterior(self, found: Derivatives) -> tuple[Array, Array]:
        """Each group's log-likelihood, and each node's posterior probability."""
        logged = self.nodes[1] + self.sums(found.value)
        top = logged.max(axis=0)
        weights = np.exp(logged - top)
        total = weights.sum(axis=0)
        return top + np.log(total), weights / total

    def scores(self, found: Derivatives) -> Array:
        """Each group's gradient with its intercept fixed at each node: groups by parameters by nodes."""
        block, z = self.block, self.nodes[0]
        scores = np.empty((self.local.size, self.layout.size, len(z)))
        for (part, span), gradient in zip(self.layout.spans.items(), found.gradient, strict=True):
            rows = np.broadcast_to(_possible(found, block.weigh(gradient)), found.value.shape)
            scores[:, span] = block.matrix(part).group_totals_of_many(rows, self.local)
        scores[:, self.layout.variances.start] = (z * self.sums(_possible(found, found.gradient[0]))).T
        return scores


def _possible(found: Derivatives, values: PerRow) -> PerRow:
    """Zero at nodes so far out that the likelihood has vanished, where the derivatives may be infinite."""
    return values if np.isfinite(np.sum(values)) else np.where(found.value > -1e100, values, 0.0)


@dataclass
class Quadrature(Strategy):
    term: LatentTerm
    variance_count = 1
    cost = 20
    halvings = 60.0

    @classmethod
    def sweep(cls, model: RowModel, parameters: Array, order: int, block: Block) -> tuple[float, Any, Any]:
        groups, layout = Groups(model, parameters, block), model.layout
        if not np.isfinite(groups.modes[0].sum()):
            return -np.inf, np.zeros(layout.size), np.eye(layout.size) if order > 1 else None
        z = groups.nodes[0]
        found = groups.at(z, order)
        values, posterior = groups.posterior(found)
        if not order:
            return values.sum(), None, None
        scores = groups.scores(found)
        means = np.einsum("kg,gpk->gp", posterior, scores)
        if order == 1:
            return values.sum(), means.sum(axis=0), None
        weights, shifts = groups.by_row(posterior), groups.by_row(z)

        def average(j: int, k: int, weights: Array = weights) -> Array:
            curvature = np.broadcast_to(_possible(found, found.between(j, k)), weights.shape)
            return block.weigh(np.einsum("kn,kn->n", weights, curvature))

        jacobian, tilted = layout.jacobian(block), weights * shifts
        edge = jacobian.totals([average(j, 0, tilted) for j in range(len(layout.spans))])
        corner = average(0, 0, tilted * shifts).sum()
        information = np.block([[jacobian.cross(average), edge[:, None]], [edge, corner]])
        spread = (scores - means[:, :, None]) * np.sqrt(posterior.T)[:, None, :]
        spread = spread.transpose(1, 0, 2).reshape(layout.size, -1)
        return values.sum(), means.sum(axis=0), information - np.dot(spread, spread.T)

    def reuses_information(self, is_large: bool) -> bool:
        return False

    def variance_starts(self) -> list[Array]:
        return [np.array([0.5]), np.array([1.2])]

    def tidied(self, variances: Array) -> Array:
        return abs(variances)

    def group_scores(self, name: str, model: RowModel, rows: Rows, parameters: Array) -> Array | None:
        def of_block(block: Block) -> list[Array]:
            groups = Groups(model, parameters, block)
            found = groups.at(groups.nodes[0], 1)
            return [np.einsum("kg,gpk->gp", groups.posterior(found)[1], groups.scores(found))]

        return np.concatenate(rows.sum(of_block)) if name == self.term.levels.name else None

    def posterior(
        self, model: RowModel, rows: Rows, parameters: Array, information: Information
    ) -> Posterior:
        """The normal approximation at each group's mode."""

        def of_block(block: Block) -> list[Array]:
            groups = Groups(model, parameters, block, tolerance=1e-9)
            (z, deviation), sd = groups.modes, groups.sd
            found, variance = groups.at(z, 2), (sd * deviation) ** 2
            weights = [block.weigh(line[0]) for line in found.curvature]
            slopes = -variance[:, None] * model.layout.jacobian(block).group_totals(weights, groups.local)
            return [
                np.column_stack([sd * z, groups.sums(found.curvature[0][0]), slopes, 2 * z * deviation**2])
            ]

        table = np.concatenate(rows.sum(of_block))
        root = parameters[model.layout.variances].reshape(1, 1)
        information = np.maximum(table[:, 1], -0.5 / max(root[0, 0] ** 2, 1e-300))  # as the modes took it
        covariance = RandomCovariance.from_numbers(
            [self.term], [root], np.arange(len(table))[None], information
        )
        return Posterior([self.term], table[:, 0], table[:, 2:].copy(), covariance, [root])
