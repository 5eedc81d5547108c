"""Predictions for each row: values, intervals and probabilities."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from countfit.arguments import require_choice
from countfit.data.arrays import Array, PerRow
from countfit.design.block import FAR, Block
from countfit.design.spec import DISPERSION, ZERO
from countfit.errors import CountfitError
from countfit.families import Likelihood, Wrapper
from countfit.families.base import Predictors
from countfit.families.links import IDENTITY, LOG, LOGIT, Link
from countfit.inference.delta import link_limits
from countfit.inference.errors.covariance import Errors
from countfit.inference.new_counts import NewCount
from countfit.inference.tails import critical
from countfit.model.fitted import NOTHING, FittedModel

SCALES = ("response", "link", "rate", "count", "zero", "dispersion")


@dataclass(frozen=True)
class _OnePart:
    """A function of one predictor. It can stand for a likelihood where only a mean is asked for."""

    function: Callable[[PerRow], tuple[PerRow, PerRow]]  # its value and slope
    place: int
    count: int  # of the predictors

    def mean(self, eta: Predictors) -> PerRow:
        return self.function(eta[self.place])[0]

    def mean_gradient(self, eta: Predictors) -> list[PerRow]:
        return [self.function(eta[k])[1] if k == self.place else 0.0 for k in range(self.count)]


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

    def own_groups(self, block: Block) -> Block:
        return self.fitted.posterior.forget(block) if self.average_groups else block

    @property
    def _target(self) -> tuple[Any, Link]:
        """What gives the value and its slopes, and the link on whose scale its interval is symmetric."""
        fitted, family, parts = self.fitted, self.fitted.likelihood.family, self.fitted.likelihood.parts
        if self.scale == "link":
            return _OnePart(lambda eta: (eta, 1.0), 0, len(parts)), IDENTITY
        if self.scale == "dispersion":
            power = family.exponent
            return _OnePart(
                lambda eta: (np.exp(power * eta), power * np.exp(power * eta)), 1, len(parts)
            ), LOG
        if self.scale == "zero":
            assert isinstance(fitted.likelihood, Wrapper)
            return fitted.over_new_groups(
                _OnePart(fitted.likelihood.zero_chance, parts.index(ZERO), len(parts))
            ), LOGIT
        if self.scale == "count":
            own = _OnePart(lambda eta: (family.link.inverse(eta), family.link.slope(eta)), 0, len(parts))
            return fitted.over_new_groups(own), LOG if family.support.has_trials else family.link
        return fitted.distribution, family.link

    def _per(self, block: Block) -> PerRow:
        if self.scale == "count" and block.trials is not None:
            return 1 / np.where(block.trials > 0, block.trials, np.nan)
        return block.exposure if self.fitted.design.spec.is_per_unit(self.scale) else 1.0

    def _value(self, block: Block, eta: Predictors) -> Array:
        return block.spread(self._target[0].mean(eta) / self._per(block))

    def _slopes(self, block: Block, eta: Predictors) -> list[PerRow]:
        return [slope / self._per(block) for slope in self._target[0].mean_gradient(eta)]

    def _exact_limits(self, value: Array) -> Array:
        if self.scale == "link":
            is_far = (abs(value) > FAR / 2) & (self.fitted.likelihood.family.link.power is None)
            return np.where(is_far & (abs(value) <= FAR), np.copysign(np.inf, value), value)
        if NOTHING <= value.min(initial=1) <= value.max(initial=1) <= 1 / NOTHING:
            return value
        return np.where(abs(value) < NOTHING, 0.0, np.where(value > 1 / NOTHING, np.inf, value))

    def undetermined(self, block: Block) -> Array:
        block = self.own_groups(block)
        return self.fitted.undetermined(block, lambda: self._slopes(block, self.fitted.predictors(block)))

    def values(self, block: Block) -> Array:
        own = self.own_groups(block)
        return blank(
            self._exact_limits(self._value(own, self.fitted.predictors(own))), self.undetermined(block)
        )

    def intervals(
        self, errors: Errors, level: float, bounding: FittedModel | None, new: NewCount | None, block: Block
    ) -> list[Array]:
        """The estimate, its error and its limits; then any limits for a new count."""
        undetermined = self.undetermined(block)
        block = self.own_groups(block)
        fitted = self.fitted
        link = self._target[1]
        eta = fitted.predictors(block)
        value, slopes = self._exact_limits(self._value(block, eta)), self._slopes(block, eta)
        variance, df = errors.of_quadratic(*fitted.variance_forms(block, slopes, errors.scale))
        error, multiple = np.sqrt(variance), critical(level, df)
        per = self._per(block)
        bound = fitted.family.bound * (self.scale in ("response", "rate", "count"))
        lower, upper = link_limits(link, value, multiple * error, bound)
        columns = [
            value,
            error,
            lower,
            upper,
            *(new.limits(eta, slopes[0] * per, error * per, multiple) if new else ()),
        ]
        # At a limit the delta method says nothing: only the side that the limit closes is known.
        is_chance = link is LOGIT or (fitted.is_chance and self.scale != "link")
        at_limit = np.isinf(value) | (value == 0) & (link.power is None) | (value == 1) & is_chance
        if at_limit.any():
            rows = np.flatnonzero(block.spread(at_limit))
            columns = [np.array(block.spread(own), dtype=float) for own in columns]
            end = columns[0][rows]
            ends: list[PerRow] = [end, np.nan, np.where(end > 0, np.nan, end), np.where(end > 0, end, np.nan)]
            ends += [own[rows] for own in columns[4:]]
            if not fitted.has_certain_zeros:
                self._fill_open_limits(ends, block.take(rows), bounding, new)
            for own, values in zip(columns, ends, strict=True):
                own[rows] = values
        return [blank(own, undetermined | lacks_trials(block) * (k > 3)) for k, own in enumerate(columns)]

    def _fill_open_limits(
        self, ends: list[Array], block: Block, bounding: FittedModel | None, new: NewCount | None
    ) -> None:
        """Fill in the open limits of rows that are predicted to have no events, or only events."""
        eta = (bounding or self.fitted).predictors(block, keep=False)
        bound = self._exact_limits(self._value(block, eta))
        is_zero, is_full = ends[0] <= 0, (ends[0] >= 1) & self.fitted.is_chance
        ends[2] = np.where(is_full, np.where(bound < ends[0], bound, np.nan), ends[2])
        ends[3] = np.where(is_zero, np.where(bound > ends[0], bound, np.nan), ends[3])
        if new is not None:
            least, most = new.limits(eta, np.ones(len(block)), np.zeros(len(block)), 0.0)
            least, most = np.minimum(least, np.maximum(most - 1, 0)), np.maximum(most, 1.0)
            ends[4] = np.where(is_full, np.where(bound < ends[0], least, np.nan), ends[4])
            ends[5] = np.where(is_zero, np.where(bound > ends[0], most, np.nan), ends[5])

    def probabilities(self, distribution: Likelihood, counts: Sequence[int], block: Block) -> Iterator[Array]:
        eta = self.fitted.predictors(self.own_groups(block))
        undetermined = self.undetermined(block) | lacks_trials(block)
        batch = distribution.family.cost  # a costly family works out its rows once for many counts
        for start in range(0, len(counts), batch):
            some = np.array(counts[start : start + batch], dtype=float)[:, None]
            yield from blank(self._exact_limits(distribution.pmf(some, eta)), undetermined)


def blank(values: Array, rows: Array) -> Array:
    return np.where(rows, np.nan, values) if rows.any() else values


def lacks_trials(block: Block) -> PerRow:
    return False if block.trials is None else block.trials == 0
