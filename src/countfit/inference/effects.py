"""An effect that a sentence can state, and those that come from averaging over the rows."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.evaluate import numbers_or_dates
from countfit.design.sample import observations
from countfit.design.syntax import Name
from countfit.design.usage import date_columns, numeric_columns, weekday_columns
from countfit.inference.analysis import Analysis
from countfit.inference.averages import Population
from countfit.inference.margins import Margins
from countfit.inference.settings import columns_with_levels

MOST_LEVELS = 24  # each takes a pass over the rows


@dataclass(frozen=True)
class Change:
    """A "level" or "range" from `start` to `end`, a "step" or "deviation" of size `end`, or a "doubling"."""

    kind: str
    variable: str
    end: str | float = ""
    start: str | float = ""


@dataclass(frozen=True)
class Effect:
    part: str | None  # None: the overall expected response, averaged over the rows
    changes: tuple[Change, ...]  # none for a baseline, several for an interaction
    conditions: tuple[tuple[str, str | float], ...]  # a level's name, or a number
    value: float  # the log of a ratio if the link has ratios, else a difference
    lower: float
    upper: float
    within: tuple[str, ...] = ()  # the groupings inside whose groups the comparison can be made
    simple: "Effect | None" = None  # of an interaction: the effect that it leads to

    def for_step(self, change: Change) -> "Effect":
        """The same slope, for this change's step."""
        if change.kind != "step":
            return self
        factor = float(change.end) / float(self.changes[0].end)
        return replace(
            self,
            changes=(change,),
            value=self.value * factor,
            lower=self.lower * factor,
            upper=self.upper * factor,
        )


@np.errstate(all="ignore")
def averaged_effects(analysis: Analysis, level: float, name: str) -> list[Effect]:
    """A factor's levels against its first, or the steps between a number's quartiles."""
    margins, levels = Margins(analysis, level), columns_with_levels(analysis.design).get(name)
    population = Population(analysis, margins.averager("response"))
    if levels is not None and len(levels) <= MOST_LEVELS:
        means, starts = population.by_level(name, levels, {}), [0] * (len(levels) - 1)
        changes = [Change("level", levels.name, end, levels.names[0]) for end in levels.names[1:]]
    elif levels is None and name in numeric_columns(analysis.design):
        points = _quartiles(analysis, name)
        means, starts = population.under([{name: point} for point in points]), [*range(len(points) - 1)]
        changes = [Change("range", name, high, low) for low, high in pairwise(points)]
    else:
        return []
    is_ratio = analysis.family.link.ratio is not None
    compare = margins.delta.ratios if is_ratio else margins.delta.differences
    columns = compare(means[1:], means[starts]).columns
    found = np.column_stack([columns[key] for key in ("estimate", "lower", "upper")])
    listed = zip(changes, (np.log(found) if is_ratio else found).tolist(), strict=True)
    return [Effect(None, (change,), (), *own) for change, own in listed if not np.isnan(own[0])]


def _landmarks(found: list[Array]) -> Array:
    """The quartiles or, where most rows share one value, those of the distinct values. Rows have each."""
    values = np.concatenate(found)
    quartiles = np.quantile(values, [0.25, 0.5, 0.75], method="inverted_cdf")
    return (
        quartiles if np.ptp(quartiles) else np.quantile(np.unique(values), [0, 0.5, 1], method="inverted_cdf")
    )


def _quartiles(analysis: Analysis, name: str) -> list[Any]:
    stride = analysis.stride(10_000)

    def values(block: Block) -> Array:
        return numbers_or_dates(Name(name), observations(block, stride).frame, {})

    quartiles = analysis.rows.gather(values, _landmarks)
    if name in weekday_columns(analysis.design):  # so that the dates differ in nothing but time
        quartiles = quartiles[0] + 7 * np.round((quartiles - quartiles[0]) / 7)
    if name in date_columns(analysis.design):
        return list(dict.fromkeys(str(np.datetime64(int(np.ceil(days)), "D")) for days in quartiles))
    digits = 2 - int(np.floor(np.log10(np.ptp(quartiles) or 1.0)))
    return sorted({round(float(value), digits) for value in quartiles})
