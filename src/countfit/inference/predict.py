"""Predictions for each row: values, intervals and probabilities."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from countfit.arguments import require_choice
from countfit.data.arrays import Array, PerRow
from countfit.design.block import FAR, Block
from countfit.design.encode import log_exposure
from countfit.design.spec import DISPERSION, ZERO
from countfit.errors import CountfitError
from countfit.families.base import Predictors
from countfit.families.links import IDENTITY, LOG, LOGIT, Link
from countfit.inference.new_counts import NewCount
from countfit.model.fitted import FittedModel

SCALES = ("response", "link", "rate", "count", "zero", "dispersion")
NOTHING = np.exp(-FAR / 2)


@dataclass(frozen=True)
class _OnePart:
    """One predictor on its natural scale. It can stand for a likelihood where only a mean is asked for."""

    link: Link
    place: int
    count: int  # of the predictors

    def mean(self, eta: Predictors) -> PerRow:
        return self.link.inverse(eta[self.place])

    def mean_gradient(self, eta: Predictors) -> list[PerRow]:
        return [self.link.slope(eta[k]) if k == self.place else 0.0 for k in range(self.count)]


@dataclass(frozen=True)
class Predictor:
    fitted: FittedModel
    scale: str = "response"
    average_groups: bool = False

    def __post_init__(self) -> None:
        require_choice("scale", self.scale, SCALES)
        needed = {"zero": ZERO, "dispersion": DISPERSION}.get(self.scale)
        if needed is not None and needed not in self.fitted.layout.spans:
            raise CountfitError(
                f"scale={self.scale!r} needs a model with a {needed} part, and this one has none."
            )

    def _block(self, block: Block) -> Block:
        return self.fitted.posterior.forget(block) if self.average_groups else block

    def _target(self, block: Block, eta: list[PerRow], with_slopes: bool) -> tuple[Array, list[PerRow], Link]:
        """The value, its slopes in the predictors, and the link on whose scale its interval is symmetric."""
        distribution, slopes = self.fitted.distribution, [0.0] * len(eta)
        family, parts = distribution.family, list(self.fitted.layout.spans)
        if self.scale == "link":
            return eta[0], [1.0, *slopes[1:]], IDENTITY
        if self.scale == "zero":
            chance = self.fitted.over_new_groups(_OnePart(LOGIT, parts.index(ZERO), len(parts)))
            return block.spread(chance.mean(eta)), chance.mean_gradient(eta), LOGIT
        if self.scale == "dispersion":
            value = block.spread(family.value(eta))
            return value, [0.0, family.exponent * value, *slopes[2:]], LOG
        if self.scale == "count":
            distribution = self.fitted.over_new_groups(_OnePart(family.link, 0, len(parts)))
        exposure = log_exposure(self.fitted.design, block.frame) if self.scale == "rate" else None
        per = 1.0 if exposure is None else np.exp(-exposure)
        slopes = [slope * per for slope in distribution.mean_gradient(eta)] if with_slopes else slopes
        return distribution.mean(eta) * per, slopes, family.link

    def _exact_limits(self, value: Array) -> Array:
        if self.scale == "link":
            is_far = (abs(value) > FAR / 2) & (self.fitted.likelihood.family.link.power is None)
            return np.where(is_far & (abs(value) <= FAR), np.copysign(np.inf, value), value)
        if NOTHING <= value.min(initial=1) <= value.max(initial=1) <= 1 / NOTHING:
            return value
        return np.where(abs(value) < NOTHING, 0.0, np.where(value > 1 / NOTHING, np.inf, value))

    def values(self, block: Block) -> Array:
        block = self._block(block)
        return self._exact_limits(self._target(block, self.fitted.predictors(block), False)[0])

    def intervals(
        self, covariance: Array, effect_scale: float, critical: float, new: NewCount | None, block: Block
    ) -> list[Array]:
        """The estimate, its error and its limits; then any limits for a new count."""
        block = self._block(block)
        eta = self.fitted.predictors(block)
        value, slopes, link = self._target(block, eta, True)
        error = np.sqrt(self.fitted.variance_of(block, slopes, covariance, effect_scale))
        is_positive = self.scale != "link" and self.fitted.likelihood.family.needs_positive_predictor
        lower, upper = link_limits(link, value, critical * error, is_positive)
        found = {"estimate": value, "se": error, "lower": lower, "upper": upper}
        columns = {name: self._exact_limits(values) for name, values in found.items()}
        _blank_at_limits(columns, link)
        return [*columns.values(), *(new.limits(eta, slopes[0], error, critical) if new else ())]

    def probabilities(self, counts: Sequence[int], block: Block) -> Iterator[Array]:
        eta = self.fitted.predictors(self._block(block))
        batch = self.fitted.likelihood.family.cost  # a costly family works out its rows once for many counts
        for start in range(0, len(counts), batch):
            some = np.array(counts[start : start + batch], dtype=float)[:, None]
            yield from self._exact_limits(self.fitted.distribution.pmf(some, eta))


def link_limits(link: Link, value: Array, margin: Array, is_positive: bool) -> tuple[Array, Array]:
    """The interval of value +- margin, made symmetric on the link's scale."""
    centre = link.forward(value)
    half = np.where(margin > 0, margin / link.slope(centre), 0.0)
    lower = np.maximum(centre - half, 0.0) if is_positive else centre - half
    return link.inverse(lower), link.inverse(centre + half)


def _blank_at_limits(columns: dict[str, Array], link: Link) -> None:
    """At a limit the delta method says nothing: only the side that the limit closes is known."""
    value = columns["estimate"]
    at_limit = np.isinf(value) | (value == 0) & (link.power is None) | (value == 1) & (link is LOGIT)
    if at_limit.any():
        for name, is_open in (("se", True), ("lower", value > 0), ("upper", value <= 0)):
            columns[name] = np.where(at_limit & is_open, np.nan, columns[name])
