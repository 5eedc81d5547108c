"""What the optimizer asks of latent terms. The base class is the strategy for a model that has none.

With row log-likelihoods l(eta), their gradients g and minus their second derivatives W, the likelihood has
the gradient J'g and the information J'WJ, where J holds the derivatives of eta in the parameters.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.data.table import Rows
from countfit.design.block import Block
from countfit.design.layout import Jacobian, Layout
from countfit.families.base import Derivatives, Predictors
from countfit.latent.posterior import EffectCovariance, Posterior
from countfit.linalg import Information


class RowModel(NamedTuple):
    """The rows' log-likelihoods as a function of the parameters. It holds no rows."""

    derivatives: Callable[[Counts, Predictors, int], Derivatives]
    layout: Layout


class Point(NamedTuple):
    """The log-likelihood at some parameters."""

    parameters: Array
    value: float
    gradient: Array
    information: Information | None = None

    def required_information(self) -> Information:
        assert self.information is not None, "only a point of order 2 has one"
        return self.information


class Strategy:
    variance_count = 0  # the parameters that it adds
    effect_count = 0
    cost = 1  # roughly how many plain passes take as long as one of its own

    least_gain = 1e-22  # in log-likelihood, that its passes can tell from nothing
    halvings = np.inf  # of steps in one climb, which show that its likelihood has a pole or an edge
    is_guarded = False  # then its likelihood can have edges, and a climb may end on one
    on_pass: Callable[[], Any] = bool  # to show progress
    is_dear = False  # then simpler models are fitted only if the first peak leaves doubt

    def reuses_information(self, is_large: bool) -> bool:
        """Whether a pass without the information is much the cheaper."""
        return is_large

    def evaluate(self, model: RowModel, rows: Rows, parameters: Array, order: int) -> Point:
        """With the gradient from order 1, and the information at order 2."""
        value, gradient, sums = rows.sum(partial(self.sweep, model, parameters, order))
        return Point(parameters, value, gradient, None if sums is None else self.information(rows, sums))

    @classmethod
    def sweep(cls, model: RowModel, parameters: Array, order: int, block: Block) -> tuple[float, Any, Any]:
        """One block's share of the value, the gradient and the information."""
        found = model.derivatives(block.y, model.layout.predictors(block, parameters), order)
        value, jacobian = block.total(found.value), model.layout.jacobian(block)
        if not order:
            return value, None, None
        gradient = cls.gradient(block, jacobian, [block.weigh(rows) for rows in found.gradient])
        if order == 1:
            return value, gradient, None
        weights = [[block.weigh(rows) for rows in line] for line in found.curvature]
        return value, gradient, cls.cross_products(block, jacobian, weights)

    @staticmethod
    def gradient(block: Block, jacobian: Jacobian, scores: Sequence[Array]) -> Array:
        return jacobian.totals(scores)

    @staticmethod
    def cross_products(block: Block, jacobian: Jacobian, weights: Sequence[Sequence[Array]]) -> Any:
        """One block's share of an information matrix, from the lower triangle of its rows' weights."""
        return jacobian.cross(lambda j, k: weights[j][k])

    def information(self, rows: Rows, sums: Any) -> Information:
        """From the total of `cross_products`."""
        return Information(sums)

    def exact_information(
        self, model: RowModel, rows: Rows, parameters: Array, rough: Information, penalty: PerRow
    ) -> Information:
        """For the errors, given the one that the optimizer had."""
        return rough

    def guarded(self) -> "Strategy | None":
        """One to turn to if no peak is found."""
        return None

    def variance_scales(self) -> Array:
        """How far a unit of each variance parameter moves a predictor."""
        return np.ones(self.variance_count)

    def without(self, number: int, column: int) -> "Strategy":
        """With no variance for one of the user's coefficients of one random term."""
        return NO_LATENT_TERMS

    def variance_starts(self) -> list[Array]:
        """Where to start the variance parameters, the best guess first."""
        return [np.empty(0)]

    def group_scores(self, name: str, model: RowModel, rows: Rows, parameters: Array) -> Array | None:
        """Each group's share of the gradient, if the likelihood is a product over this grouping's groups."""
        return None

    def redundant_effects(self) -> int:
        """How many of its effects the others determine."""
        return 0

    def separating_effects(self, rows: Rows) -> Array | None:
        """A direction in its effects that sends rows with no events to a mean of zero, if one is plain."""
        return None

    def covariance_in_rows(self, posterior: Posterior, information: Information) -> EffectCovariance | None:
        """The effects' covariance for the fitted rows alone, which can be more exact than the model's."""
        return posterior.covariance

    def tidied(self, variances: Array) -> Array:
        """Variance parameters with the same likelihood, in the form that is reported."""
        return variances

    def posterior(
        self, model: RowModel, rows: Rows, parameters: Array, information: Information
    ) -> Posterior:
        return Posterior((), np.empty(0), np.empty((0, len(information.matrix))))


NO_LATENT_TERMS = Strategy()
