"""A fitted model as a function of a block of rows.

Its parameters are the coefficients of each part's free columns, then the variance parameters of any random
terms. Anything that it predicts has a gradient in them, and so a variance by the delta method.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.data.lazy import cached_property
from countfit.design.block import FAR, Block, Direction
from countfit.design.design import Design
from countfit.design.layout import Jacobian, Layout, Weights, symmetric_sum
from countfit.design.matrix import Matrix
from countfit.design.spec import MEAN
from countfit.errors import CountfitError
from countfit.families import Family, Likelihood
from countfit.families.averaged import Averaged
from countfit.families.base import Derivatives, Predictors
from countfit.families.special import LEAST_MEAN
from countfit.latent.posterior import Posterior
from countfit.model.part import FittedPart
from countfit.optimize.rank import NO_CHANGE
from countfit.phrases import quote

NOTHING = np.exp(-FAR / 2)  # a mean below this is zero


class Coefficients(NamedTuple):
    names: list[str]
    values: Array  # NaN if aliased or undetermined, infinite if separated
    gradients: Array  # in the parameters; a line of NaN where the value is not finite
    aliased: Array


class Scores(NamedTuple):
    """What every covariance estimator is made from: a block's scores and information, before weights."""

    block: Block
    jacobian: Jacobian
    gradient: Sequence[PerRow]
    between: Weights


@dataclass(frozen=True, eq=False)
class FittedModel:
    design: Design
    asked: Likelihood  # with its dispersion still free
    family: Family  # with its dispersion as estimated
    likelihood: Likelihood  # the one that the parameters belong to
    parts: Mapping[str, FittedPart]
    posterior: Posterior
    covariance: Array  # the inverse of the information
    penalty: PerRow  # the smooths' share of that information
    is_glm: bool  # then errors use the expected information, with any theta held fixed
    edge: tuple[float, float] | None = None  # within the first of the bound, weights take the second
    has_plateau: bool = False  # the likelihood levels off without a peak
    has_certain_zeros: bool = False  # as in saved format 1, a new count in a level with no events is 0 to 0

    @cached_property
    def layout(self) -> Layout:
        widths = {part: len(self.parts[part].free.kept) for part in self.likelihood.parts}
        return Layout.of(widths, len(self.covariance) - sum(widths.values()))

    @cached_property
    def coefficients(self) -> Coefficients:
        names, parts = list[str](), [self.parts[part] for part in self.design.parts]
        gradients = np.zeros((self.design.width, self.layout.size))
        for (part, span), own in zip(self.design.spans.items(), parts, strict=True):
            names += [self.asked.prefix(part) + name for name in own.linear.names]
            if part in self.layout.spans:
                gradients[span, self.layout.spans[part]] = own.linear.uncentred(own.free.transform)[
                    : len(own.linear.names)
                ]
        if len(set(names)) < len(names):
            name = next(name for name, count in Counter(names).items() if count > 1)
            raise CountfitError(
                f"Two coefficients would be called {quote(name)}. Rename the column or level."
            )
        values = np.concatenate([own.estimates[: own.linear.named_width] for own in parts])
        gradients[~np.isfinite(values)] = np.nan
        return Coefficients(
            names, values, gradients, np.concatenate([own.aliased[: own.linear.named_width] for own in parts])
        )

    @cached_property
    def parameters(self) -> Array:
        """The coefficients of the free columns."""
        parts = (self.parts[name] for name in self.layout.spans)
        return np.concatenate(
            [np.linalg.solve(own.free.transform[own.free.kept], own.centred[own.free.kept]) for own in parts]
        )

    @cached_property
    def smooth_edf(self) -> float:
        """The effective number of the smooths' coefficients: their number, less what the penalty takes."""
        parts = (self.parts[name] for name in self.design.parts)
        return sum(int((~own.aliased[own.linear.named_width :]).sum()) for own in parts) - float(
            np.sum(self.covariance * self.penalty)
        )

    @cached_property
    def curve_places(self) -> dict[tuple[str, str], Array]:
        """Where each smooth stands among the parameters, by its part and name."""
        return {
            (part, curve.name): self.layout.spans.get(part, slice(0, 0)).start
            + np.flatnonzero(np.isin(self.parts[part].free.kept, np.r_[curve.columns]))
            for part, linear in self.design.parts.items()
            for curve in linear.curves
        }

    def over_new_groups(self, quantity: Any) -> Likelihood:
        """A function of the predictors, averaged over the effects that rows of new groups may have."""
        for part in self.posterior.random_parts:
            quantity = Averaged(quantity, self.likelihood.parts.index(part))
        return quantity

    @cached_property
    def distribution(self) -> Likelihood:
        """Of a row's response, given `predictors`."""
        return self.over_new_groups(self.likelihood)

    @property
    def is_chance(self) -> bool:
        """Whether the mean is a probability, which reaches one only as its predictor grows without limit."""
        return (self.family.support.binary or self.family.support.has_trials) and not self.family.bound

    @property
    def predictor_count(self) -> int:
        """How many of `predictors` depend on the parameters."""
        return len(self.likelihood.parts) + len(self.posterior.random_parts)

    def pinned(self, block: Block) -> Block:
        """With its separated rows marked."""
        for name, part in self.parts.items():
            for direction in part.separations:
                block = block.pinned(name, direction.signs(block, name))
        return block

    def own_predictors(self, block: Block) -> list[PerRow]:
        """Those of `likelihood`, with the effects of known groups."""
        block, eta, posterior = self.pinned(block), [], self.posterior
        for name in self.likelihood.parts:
            value = block.matrix(name).dot(self.parts[name].centred)
            eta.append(block.finish(name, value + posterior.times(block, name, posterior.values)))
        if self.likelihood.family.needs_positive_predictor:
            eta[0] = np.where(eta[0] < (self.edge[0] if self.edge else LEAST_MEAN), LEAST_MEAN, eta[0])
        return [*eta, *block.constants]

    def predictors(self, block: Block, keep: bool = True) -> list[PerRow]:
        """Those of `distribution`: the likelihood's own, then the deviations that new groups add."""
        for owner, eta in block.last_predictors[:]:
            if owner is self:
                return list(eta)
        deviations = (self.posterior.deviation(block, part) for part in self.posterior.random_parts)
        eta = [*self.own_predictors(block), *deviations]
        block.last_predictors[:] = [(self, eta)] * keep
        return list(eta)

    @cached_property
    def is_determined(self) -> bool:
        """Whether the data leave no direction open, so that every prediction has an estimate."""
        return self.posterior.slack is None and not any(
            part.aliasing or part.lost for part in self.parts.values()
        )

    def drifts(self, block: Block) -> list[PerRow]:
        """How far each of the likelihood's predictors moves in the directions that the data leave open.

        This is the test of estimability. Anything that moves with them has no estimate: its value would
        depend on which column was aliased, or on how the absorbed effects were anchored.
        """
        if self.is_determined and block.unknown is None:
            return [0.0] * len(self.likelihood.parts)
        found, pins = [], self.pinned(block).pins
        for name in self.likelihood.parts:
            part, drift = self.parts[name], block.unknown * 1.0 if block.unknown is not None else 0.0
            if name == MEAN and self.posterior.slack is not None:
                drift = drift + self.posterior.times(block, name, self.posterior.slack())
            if part.aliasing is not None:
                drift = drift + block.combine(name, *part.aliasing[:2])
            if part.lost is not None:
                drift = drift + block.combine(name, *part.lost[:2]) * (pins.get(name, 0) == 0)
            found.append(drift * (block.pins.get(name, 0) == 0))
        return found

    def undetermined(self, block: Block, slopes: Callable[[], Sequence[PerRow]]) -> Array:
        """The rows where a function with these slopes in the predictors has no estimate."""
        found = np.zeros(len(block), dtype=bool)
        for k, drift in enumerate(self.drifts(block)):
            if np.any(moves := abs(drift) > NO_CHANGE):
                found |= moves & ~(abs(slopes()[k]) < NOTHING)
        return found

    def shifted(self, direction: Direction) -> "FittedModel":
        """Moved in the mean's coefficients, with no row held at a limit."""
        mean = self.parts[MEAN]
        effects = self.posterior.values + (0.0 if direction.effects is None else direction.effects)
        mean = replace(
            mean,
            values=mean.values + mean.linear.uncentred(direction.coefficients),
            separations=(),
            lost=None,
        )
        return replace(
            self, parts={**self.parts, MEAN: mean}, posterior=replace(self.posterior, values=effects)
        )

    def jacobian(self, block: Block, moves_effects: bool = True) -> Jacobian:
        """Of the likelihood's predictors. Unless told otherwise, effects move with the parameters."""
        pieces, size = [], self.layout.size
        for name, span in self.layout.spans.items():
            matrix = self.parts[name].free.from_design(block.matrix(name))
            if moves_effects and np.ndim(moved := self.posterior.times(block, name, self.posterior.slopes)):
                moved[span] += matrix.written_out()
                matrix, span = Matrix(moved.T), slice(0, size)
            pieces.append((matrix, span))
        return Jacobian(pieces, size, block.spread)

    def full_jacobian(self, block: Block, moves_effects: bool = True) -> Jacobian:
        """Of all `predictors`."""
        jacobian, posterior = self.jacobian(block, moves_effects), self.posterior
        slopes = (Matrix(posterior.deviation_slopes(block, part).T) for part in posterior.random_parts)
        return jacobian._replace(
            pieces=[*jacobian.pieces, *((each, self.layout.variances) for each in slopes)]
        )

    def derivatives(self, block: Block) -> Derivatives:
        """Each row's score and information as the errors use them, before its weight."""
        eta = self.predictors(block, keep=False)
        eta = eta[: len(eta) - len(self.posterior.random_parts)]
        if self.is_glm:
            return expected_derivatives(self.likelihood.family, self.edge, block.y, eta, 2)
        return self.likelihood.derivatives(block.y, eta, 2)

    def scores(self, block: Block) -> Scores:
        found = self.derivatives(block)
        return Scores(block, self.jacobian(block), found.gradient, found.between)

    def covariances(
        self, block: Block, jacobian: Jacobian, covariance: Array, scale: float
    ) -> list[list[PerRow]]:
        """For each row, the lower triangle of its predictors' covariance, with that of its latent effects."""
        table, parts = jacobian.covariances(covariance), self.likelihood.parts
        for pair, values in self.posterior.row_covariances(block, scale).items():
            first, second = sorted(map(parts.index, pair))
            table[second][first] = table[second][first] + values
        return table

    def variance_forms(
        self, block: Block, slopes: Sequence[PerRow], scale: float
    ) -> tuple[Callable[[Array], Array], PerRow]:
        """For a function with these slopes in the predictors, by the delta method.

        The first gives each row's variance from a covariance of the parameters. Latent effects add the
        second.
        """
        jacobian, parts = self.full_jacobian(block), self.likelihood.parts
        jacobian = jacobian._replace(pieces=jacobian.pieces[: len(slopes)])

        def quadratic(covariance: Array) -> Array:
            return block.spread(
                symmetric_sum(jacobian.covariances(covariance), lambda j, k: slopes[j] * slopes[k])
            )

        latent = self.posterior.row_covariances(block, scale).items()
        return quadratic, sum(
            (1 + (a != b)) * own * slopes[parts.index(a)] * slopes[parts.index(b)] for (a, b), own in latent
        )

    def variance_of(self, block: Block, slopes: Sequence[PerRow]) -> Array:
        """By the model's own covariance."""
        quadratic, latent = self.variance_forms(block, slopes, 1.0)
        return np.maximum(quadratic(self.covariance) + latent, 0.0)

    def leverage(self, scores: Scores) -> Array:
        """Of a single observation, for any number of predictors."""
        block = scores.block
        trace = symmetric_sum(self.covariances(block, scores.jacobian, self.covariance, 1.0), scores.between)
        return block.spread(trace) if block.weights is None else trace * block.weights

    def pearson(self, block: Block) -> Array:
        """Residuals over their standard deviations, before weights and any scale."""
        eta = self.predictors(block)
        residual, variance = block.y.values - self.distribution.mean(eta), self.distribution.variance(eta)
        # At a limit, the residual and its variance are both nothing but for rounding.
        least = 1e-13 if any(part.separations for part in self.parts.values()) else 1e-300
        return np.where(variance > least, residual / np.sqrt(np.maximum(variance, least)), 0.0)


def expected_derivatives(
    family: Family, edge: tuple[float, float] | None, y: Counts, eta: Predictors, order: int
) -> Derivatives:
    """A generalized linear model's score and expected information."""
    if edge is not None:
        eta = [np.where(family.bound * eta[0] < edge[0], edge[1], eta[0]), *eta[1:]]
    residual = y.values - family.mean(eta)
    if family.is_canonical:
        return Derivatives(0.0, [residual], [[family.variance(eta)]])
    weight = family.working_weight(eta)
    return Derivatives(
        0.0, [residual * weight / np.maximum(family.mean_gradient(eta)[0], 1e-300)], [[weight]]
    )
