"""Predictions for each row: values, intervals, probabilities and draws."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Real

import numpy as np
from scipy.special import expit

from countfit.data.arrays import Array, PerRow
from countfit.design.block import FAR, Block
from countfit.design.model import Model
from countfit.design.spec import DISPERSION, ZERO
from countfit.errors import CountfitError, require_choice
from countfit.families import DispersedFamily, Family, Likelihood, Poisson, QuasiPoisson
from countfit.families.links import IDENTITY, LOG, LOGIT, Link
from countfit.inference.estimate import Estimate
from countfit.inference.fitted import Fitted

SCALES = ("response", "link", "rate", "count", "zero", "dispersion")
NOTHING = np.exp(-FAR / 2)
MOST_COUNTS = 100_000
CLEARLY_DISPERSED = 1.25


def require_seed(seed: int) -> int:
    if not (isinstance(seed, int | np.integer) and seed >= 0):
        raise CountfitError(f"seed must be a whole number from 0 up, not {seed!r}.")
    return int(seed)


def require_counts(family: Family, counts: int | Iterable[int]) -> list[int]:
    if not family.is_count:
        raise CountfitError(
            f"The {family.name} family gives counts no probabilities. Fit one that does, such as 'negbin'."
        )
    wanted = list(islice(counts, MOST_COUNTS + 1)) if isinstance(counts, Iterable) else [counts]
    if len(wanted) > MOST_COUNTS or not all(isinstance(k, Real) and k >= 0 and k % 1 == 0 for k in wanted):
        raise CountfitError(
            f"counts must be up to {MOST_COUNTS:,} whole numbers from 0 up, as in counts=range(5)."
        )
    return list(dict.fromkeys(map(int, wanted)))


@dataclass(frozen=True)
class Predictor:
    model: Model
    fitted: Fitted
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
        return replace(block, group=None) if self.average_groups else block

    def _target(self, block: Block, eta: list[PerRow], with_slopes: bool) -> tuple[Array, list[PerRow], Link]:
        """The value, its slopes in the predictors, and the link on whose scale its interval is symmetric."""
        distribution, slopes = self.fitted.distribution, [0.0] * len(eta)
        family, parts = distribution.family, list(self.fitted.layout.spans)
        if self.scale == "link":
            return eta[0], [1.0, *slopes[1:]], IDENTITY
        if self.scale == "zero":
            place = parts.index(ZERO)
            slopes[place] = LOGIT.slope(eta[place])
            return block.spread(expit(eta[place])), slopes, LOGIT
        if self.scale == "dispersion":
            assert isinstance(family, DispersedFamily)
            value = block.spread(family.value(eta))
            return value, [0.0, family.exponent * value, *slopes[2:]], LOG
        if self.scale == "count":
            own = [eta[0] + 0.5 * eta[-1] ** 2 if self.fitted.intercepts else eta[0]]
            slopes[0] = family.link.slope(own[0])
            slopes[-1] = slopes[0] * eta[-1] if self.fitted.intercepts else slopes[-1]
            return family.mean(own), slopes, family.link
        exposure = self.model.log_exposure(block.frame) if self.scale == "rate" else None
        per = 1.0 if exposure is None else np.exp(-exposure)
        slopes = [slope * per for slope in distribution.mean_gradient(eta)] if with_slopes else slopes
        return distribution.mean(eta) * per, slopes, family.link

    def _exact_limits(self, value: Array) -> Array:
        if self.scale == "link":
            is_far = (abs(value) > FAR / 2) & (self.fitted.likelihood.family.link.power is None)
            return np.where(is_far & (abs(value) <= FAR), np.copysign(np.inf, value), value)
        return np.where(abs(value) < NOTHING, 0.0, np.where(value > 1 / NOTHING, np.inf, value))

    def values(self, block: Block) -> dict[str, Array]:
        block = self._block(block)
        return {"estimate": self._exact_limits(self._target(block, self.fitted.predictors(block), False)[0])}

    def intervals(
        self, covariance: Array, effect_scale: float, critical: float, new: "NewCount | None", block: Block
    ) -> dict[str, Array]:
        block = self._block(block)
        eta = self.fitted.predictors(block)
        value, slopes, link = self._target(block, eta, True)
        error = np.sqrt(self.fitted.variance_of(block, slopes, covariance, effect_scale))
        centre = link.forward(value)
        half = critical * np.where(error > 0, error / link.slope(centre), 0.0)
        lower = centre - half
        if self.scale != "link" and self.fitted.likelihood.family.needs_positive_predictor:
            lower = np.maximum(lower, 0.0)
        bounds = {"lower": link.inverse(lower), "upper": link.inverse(centre + half)}
        columns = {
            name: self._exact_limits(v) for name, v in {"estimate": value, "se": error, **bounds}.items()
        }
        # At a limit the delta method says nothing: only the side that the limit closes is known.
        at_limit = np.isinf(columns["estimate"]) | (columns["estimate"] == 0) & (link.power is None)
        at_limit |= (columns["estimate"] == 1) & (link is LOGIT)
        for name, closed in (
            ("se", False),
            ("lower", columns["estimate"] <= 0),
            ("upper", columns["estimate"] > 0),
        ):
            columns[name] = np.where(at_limit & ~np.asarray(closed), np.nan, columns[name])
        if new is not None:
            columns["count_lower"], columns["count_upper"] = new.limits(eta, slopes[0], error, critical)
        return columns

    def probabilities(self, counts: Sequence[int], block: Block) -> dict[int, Array]:
        eta = self.fitted.predictors(self._block(block))
        found = {count: self.fitted.distribution.pmf(float(count), eta) for count in counts}
        return {count: self._exact_limits(values) for count, values in found.items()}


@dataclass(frozen=True)
class NewCount:
    """Limits for a new count: quantiles, with the mean moved outwards to cover its own error."""

    distribution: Likelihood
    scale: float
    level: float
    whole: bool

    @staticmethod
    def of(estimate: Estimate, is_robust: bool, level: float) -> "NewCount":
        """Robust errors say that the Poisson's variance is not trusted, so a clearly larger one is used."""
        distribution, scale = estimate.distribution, estimate.scale
        if estimate.family.is_scaled and scale > 0:  # a new row is taken to have the average weight
            scale /= estimate.model.census.mean_weight
            distribution = estimate.family.scaled(scale)
        if is_robust and type(distribution) is Poisson and estimate.cautious_scale > CLEARLY_DISPERSED:
            scale = estimate.cautious_scale
            distribution = QuasiPoisson(link=distribution.link).scaled(scale)
        whole = estimate.model.census.whole and distribution.support.lowest >= 0
        return NewCount(distribution, scale if scale > 0 else 1.0, level, whole)

    def limits(self, eta: list[PerRow], slope: Array, error: Array, critical: float) -> list[Array]:
        variance = self.scale * self.distribution.variance(eta)
        widening = critical * (np.sqrt(variance + error**2) - np.sqrt(variance))
        shift = np.where(widening > 0, widening / np.maximum(slope, 1e-300), 0.0)
        family, ends = self.distribution.family, []
        shift = np.minimum(shift, 10.0) if family.link.power is None else shift
        for side in (-1, 1):
            moved = eta[0] + side * shift
            moved = np.maximum(moved, 1e-100) if family.needs_positive_predictor else moved
            ends.append(self.distribution.quantile(0.5 + side * self.level / 2, [moved, *eta[1:]]))
        return [np.floor(ends[0]), np.rint(ends[1])] if self.whole else ends


def draws(
    fitted: Fitted, distribution: Likelihood, names: Sequence[str], seed: int, block: Block
) -> dict[str, Array]:
    """New responses. Random intercepts are drawn afresh, one for each group in each simulation."""
    eta, found = fitted.predictors(replace(block, group=None)), {}
    rng = np.random.default_rng([seed, 0, int(block.frame.positions[0])])
    for number, name in enumerate(names, 1):
        own = eta
        if block.group is not None:
            z = np.random.default_rng([seed, number]).normal(size=block.group.size)
            known = block.group.codes >= 0
            own = [eta[0] + known * eta[-1] * z[block.group.codes], *eta[1:-1], eta[-1] * ~known]
        found[name] = distribution.draw(own, rng)
    return found
