"""Errors, tests and intervals for averages, their differences and their ratios, by the delta method."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.families.links import Link
from countfit.inference.analysis import Analysis
from countfit.inference.averages import Averages
from countfit.inference.errors.covariance import Errors
from countfit.inference.few_events import FEW_EVENTS_VARIANCE, NoEventsRule, sparse_shares, widened
from countfit.inference.results import ResultTable, describe_method, wald_columns
from countfit.inference.tails import critical, two_sided
from countfit.model.fitted import NOTHING
from countfit.phrases import listing, percent

ROUNDING = 1e-12
UNDETERMINED = (
    "the fitted rows do not determine {what}, as when a combination of levels has no rows or one predictor "
    "repeats others"
)


class Estimates(NamedTuple):
    columns: dict[str, Array]
    df: Array
    undetermined: Array

    @staticmethod
    def join(pieces: Sequence["Estimates"]) -> "Estimates":
        columns = {
            name: np.concatenate([piece.columns[name] for piece in pieces]) for name in pieces[0].columns
        }
        return Estimates(columns, *(np.concatenate([piece[k] for piece in pieces]) for k in (1, 2)))

    def times(self, factor: float) -> "Estimates":
        """In another unit. The tests do not change."""
        scaled = {name: self.columns[name] * factor for name in ("estimate", "se", "lower", "upper")}
        return self._replace(columns=self.columns | scaled)


@dataclass(frozen=True)
class DeltaMethod:
    analysis: Analysis
    errors: Errors
    level: float

    @np.errstate(all="ignore")
    def of(self, averages: Averages) -> Estimates:
        """With intervals that are symmetric on the averages' own scale."""
        fitted, undetermined = self.analysis.fitted, ~averages.is_estimable
        in_parameters, in_effects = np.split(averages.gradients, [fitted.layout.size], axis=1)
        variances, df = self.errors.of(in_parameters)
        if fitted.posterior.covariance is not None:
            variances = variances + [
                fitted.posterior.covariance.of_sum(row, self.errors.scale) for row in in_effects
            ]
        # Separation sends some rows to infinity in some scenarios.
        values = np.where(
            abs(averages.values) > 1 / NOTHING, np.copysign(np.inf, averages.values), averages.values
        )
        values = np.where(undetermined, np.nan, values)
        errors = np.where(np.isfinite(values), np.sqrt(variances), np.nan)
        return Estimates(wald_columns(values, errors, df, self.level), df, undetermined)

    @np.errstate(all="ignore")
    def means(self, averages: Averages, link: Link) -> Estimates:
        """With intervals that are symmetric on the link's scale."""
        found = self.of(averages)
        value, margin = found.columns["estimate"], found.columns["upper"] - found.columns["estimate"]
        lower, upper = link_limits(
            link, value, margin, self.analysis.family.bound * (link is self.analysis.family.link)
        )
        columns = {"estimate": value, "se": found.columns["se"], "lower": lower, "upper": upper}
        if link.power is None:
            at_limit: dict[str, PerRow] = {
                "estimate": 0.0,
                "se": np.nan,
                "lower": 0.0,
                "upper": _bounds(averages),
            }
            columns = {name: np.where(value < NOTHING, at_limit[name], own) for name, own in columns.items()}
        is_full = self._is_full(averages)
        full: dict[str, PerRow] = {"estimate": 1.0, "se": np.nan, "lower": _floors(averages), "upper": 1.0}
        columns = {name: np.where(is_full, full[name], own) for name, own in columns.items()}
        return found._replace(columns=columns)

    def _is_full(self, averages: Averages) -> Array:
        """Which are probabilities of one, as where every trial succeeded."""
        return self.analysis.fitted.is_chance & (abs(averages.values - 1) < ROUNDING)

    def _with_full(self, columns: dict[str, Array], sign: int, rows: Array, gap: Array) -> dict[str, Array]:
        """A probability of one may be less by `gap`, which widens the interval on that side."""
        value, side = columns["estimate"], "upper" if sign > 0 else "lower"
        margin = np.hypot(columns[side] - value, gap)
        p = np.fmax(columns["p"], two_sided(critical(self.level) * value / margin, np.inf))
        changed = {side: value + sign * margin, "p": np.where(sign * value > 0, columns["p"], p)}
        return columns | {name: np.where(rows, own, columns[name]) for name, own in changed.items()}

    @np.errstate(all="ignore")
    def differences(self, first: Averages, second: Averages) -> Estimates:
        """An average of zero is uncertain upwards, which widens the interval on that side."""
        found = self.of(first - second)
        value, columns = found.columns["estimate"], dict(found.columns)
        for side, sign, own in (("upper", 1, first), ("lower", -1, second)):
            if self.analysis.family.link.power is None and (is_zero := abs(own.values) < NOTHING).any():
                wider = value + sign * np.hypot(columns[side] - value, _bounds(own))
                columns[side] = np.where(is_zero, wider, columns[side])
                columns["p"] = np.where(is_zero, self.ratios(first, second).columns["p"], columns["p"])
        for sign, own in ((-1, first), (1, second)):
            columns = self._with_full(columns, sign, self._is_full(own), 1 - _floors(own))
        return found._replace(columns=columns)

    @np.errstate(all="ignore")
    def ratios(self, tops: Averages, bottoms: Averages) -> Estimates:
        """With intervals that are symmetric on the log scale, unless events are few or none."""
        logged = tops.log() - bottoms.log()
        found = self.of(logged)
        columns, is_zero = found.columns, [abs(own.values) < NOTHING for own in (tops, bottoms)]
        has_few = not np.isnan(sparse_shares(self.analysis)).all()
        if has_few or np.any(is_zero):
            own = [self.of(each.log()).columns["se"] ** 2 for each in (tops, bottoms)]
            is_few = has_few & (np.minimum(columns["se"] ** 2, np.maximum(*own)) > FEW_EVENTS_VARIANCE)
            columns = widened(columns, np.where(is_few, own[0] / (own[0] + own[1]), np.nan), self.level)
            columns = self._with_none(
                columns, -1, is_zero[0] & ~is_zero[1], _bounds(tops) / bottoms.values, own[1]
            )
            columns = self._with_none(
                columns, 1, is_zero[1] & ~is_zero[0], _bounds(bottoms) / tops.values, own[0]
            )
        for sign, each in ((-1, tops), (1, bottoms)):
            rows = self._is_full(each) & np.isfinite(logged.values)
            columns = self._with_full(columns, sign, rows, -np.log(_floors(each)))
        value = np.where(
            found.undetermined,
            np.nan,
            np.where(np.any(is_zero, axis=0), np.exp(logged.values), tops.values / bottoms.values),
        )
        ends = {name: np.exp(columns[name]) for name in ("lower", "upper")}
        return found._replace(columns=columns | ends | {"estimate": value, "se": value * columns["se"]})

    def _with_none(
        self, columns: dict[str, Array], sign: int, rows: Array, bound: Array, variance: Array
    ) -> dict[str, Array]:
        """Where one side has no events. The other has as many, m, as leave its log that variance, 1/m.

        No events at r times the other's rate then have the chance (1 + r)^-m.
        """
        rule = NoEventsRule.of(self.analysis)
        fall, events = rule.fall(self.level), rule.scale / variance
        unit = bound * events / fall
        near, far = ("upper", "lower") if sign < 0 else ("lower", "upper")
        p = [rule.p(own) for own in np.where(rows, events * np.log1p(1 / unit), np.nan)]
        limit = -sign * np.log(unit * np.expm1(fall / events))
        changed: dict[str, Any] = {near: limit, far: sign * np.inf, "p": p}
        return columns | {name: np.where(rows, own, columns[name]) for name, own in changed.items()}

    def table(
        self, found: Estimates, names: Sequence[Any], index: str | tuple[str, ...], is_averaged: bool = True
    ) -> ResultTable:
        method = describe_method(self.errors, self.level, "delta-method")
        method += "; averaged over groups" if is_averaged and self.analysis.design.random else ""
        titles = (", ".join(name) if isinstance(name, tuple) else name for name in names)
        blank = [name for name, is_blank in zip(titles, found.undetermined, strict=True) if is_blank]
        notes = [
            f"No estimate for {listing(blank)}: "
            f"{UNDETERMINED.format(what='it' if len(blank) == 1 else 'them')}."
        ]
        return ResultTable(
            index,
            names,
            found.columns,
            f"{percent(self.level)} delta method",
            method,
            found.df,
            notes * bool(blank),
        )


def _bounds(averages: Averages) -> Array:
    return np.where(averages.bounds > NOTHING, averages.bounds, np.nan)


def _floors(averages: Averages) -> Array:
    return np.where(averages.bounds < 1 - ROUNDING, averages.bounds, np.nan)


def link_limits(link: Link, value: Array, margin: Array, bound: int) -> tuple[Array, Array]:
    """The interval of value +- margin, made symmetric on the link's scale. `bound` is as in `Family`."""
    centre = link.forward(value)
    half = np.where(margin > 0, margin / link.slope(centre), 0 * margin)
    lower = np.maximum(centre - half, 0.0) if bound > 0 else centre - half
    upper = np.minimum(centre + half, np.maximum(centre, 0.0)) if bound < 0 else centre + half
    return link.inverse(lower), link.inverse(upper)
