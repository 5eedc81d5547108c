"""Average a row's results over the known levels of a factor, when its own level is new.

Levels are weighted by their shares of the fitted exposure, so a model of one factor gives a new level the
overall rate. Limits also cover the spread between levels: they are quantiles of the levels' own limits.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import compress
from typing import TypeAlias

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.design import Design
from countfit.design.encode import encode
from countfit.design.spec import MEAN
from countfit.design.unseen import EVENTLESS, fixed_levels, unseen_rows
from countfit.inference.analysis import Analysis, remembered
from countfit.model.fitted import FittedModel

MOST_SCENARIOS = 100  # combinations of known levels that one row is averaged over
MOST_CELLS = 2_000_000  # of columns and results that are held at once

Columns: TypeAlias = Callable[[Block], Iterable[Array]]
# From columns with a line for each scenario, and weights that sum to one in each row, to the rows' columns.
Combine: TypeAlias = Callable[[list[Array], Array], Iterable[Array]]


def means(columns: list[Array], weights: Array) -> list[Array]:
    return [np.where(weights > 0, weights * column, 0.0).sum(axis=0) for column in columns]


def mean_and_limits(level: float, columns: list[Array], weights: Array) -> list[Array]:
    """For an estimate, its standard deviation, and then pairs of lower and upper limits."""
    value, deviation, *limits = columns
    (mean,) = means([value], weights)
    (variance,) = means([np.nan_to_num(deviation) ** 2 + (value - mean) ** 2], weights)
    ends = [
        _quantile(np.where(np.isnan(own), value, own), weights, 0.5 + (k % 2 - 0.5) * level)
        for k, own in enumerate(limits)
    ]
    return [mean, np.sqrt(variance), *ends]


def _quantile(values: Array, weights: Array, share: float) -> Array:
    order, rows = np.argsort(values, axis=0), np.arange(values.shape[1])
    return values[order[np.argmax(weights[order, rows].cumsum(axis=0) >= share, axis=0), rows], rows]


@remembered
def level_exposures(analysis: Analysis) -> dict[str, Array]:
    """For each factor and absorbed effect, the fitted exposure in each level."""
    if not fixed_levels(analysis.design):
        return {}
    return analysis.rows.sum(partial(_level_exposures, analysis.design))


def exposure_of(design: Design, block: Block) -> Array:
    """What each row's rate is per: its exposure, its trials, or else one."""
    exposure = block.spread(block.exposure if design.spec.is_per_unit("rate") else 1.0)
    # It has been through a logarithm, and a total of 4,444 must not show as 4,443.99.
    whole = np.rint(exposure)
    return np.where(abs(exposure - whole) < 1e-13 * whole, whole, exposure)


def _level_exposures(design: Design, block: Block) -> dict[str, Array]:
    exposure = block.weigh(exposure_of(design, block))
    found = {levels.name: block.groups[levels.name].totals(exposure) for levels in design.absorbed}
    for linear in design.parts.values():
        for name in linear.levels.keys() & linear.formula.all_variables.keys() - found.keys():
            found[name] = np.bincount(linear.values(name, block.frame), exposure, len(linear.levels[name]))
    return dict(sorted(found.items()))


@dataclass(frozen=True)
class KnownLevels:
    fitted: FittedModel
    exposures: Mapping[str, Array]  # Files in format 1 have none, and their levels count equally.

    def fill(self, found: Array, function: Columns, combine: Combine, block: Block, rows: Array) -> None:
        """Write the averages for these rows into the function's columns."""
        marks = unseen_rows(self.fitted.design, block.frame)
        width = self.fitted.design.parts[MEAN].stored_width
        patterns, kinds = np.unique(np.transpose([*marks.values()])[rows], axis=0, return_inverse=True)
        for kind, pattern in enumerate(patterns):
            codes, weights = self._scenarios(list(compress(marks, pattern)))
            alike = rows[kinds.ravel() == kind]
            size = max(MOST_CELLS // len(weights) // (len(found) + width), 1)
            for some in np.split(alike, range(size, len(alike), size)):
                columns = self._under(codes, function, block, some)
                # A level counts only where the model can combine it with the row's other levels.
                shares = weights[:, None] * ~np.isnan(columns[0])
                total = shares.sum(axis=0)
                found[:, some] = np.where(total > 0, list(combine(columns, shares / total)), np.nan)

    def _under(self, codes: Mapping[str, Array], function: Columns, block: Block, rows: Array) -> list[Array]:
        repeated = block.take(np.tile(rows, len(next(iter(codes.values())))))
        frame = repeated.frame.assign({key: np.repeat(own, len(rows)) for key, own in codes.items()})
        changed = replace(encode(self.fitted.design, frame), y=repeated.y)
        return [np.reshape(own, (-1, len(rows))) for own in function(changed)]

    def _scenarios(self, names: Sequence[str]) -> tuple[dict[str, Array], Array]:
        """The factors' codes in each combination of known levels, and its weight."""
        factors = {levels.name: levels for levels in fixed_levels(self.fitted.design)}
        shares = [self._shares(name, len(factors[name])) for name in names]
        if math.prod(len(codes) for codes, _, _ in shares) > MOST_SCENARIOS:
            most = max(int(MOST_SCENARIOS ** (1 / len(names)) + 1e-9), 2)
            shares = [_thinned(*own, most) for own in shares]
        grids = np.meshgrid(*(codes for codes, _, _ in shares), indexing="ij")
        weights = reduce(np.multiply.outer, (own for _, own, _ in shares))
        return {
            factors[name].key: grid.ravel() for name, grid in zip(names, grids, strict=True)
        }, weights.ravel()

    def _shares(self, name: str, count: int) -> tuple[Array, Array, Array]:
        """A factor's codes, their weights, and what each level's main effect does to the mean."""
        fitted, design = self.fitted, self.fitted.design
        weights, effects = self.exposures.get(name, np.ones(count)), np.zeros(count)
        for term in design.parts[MEAN].terms:
            if term.variables == (name,):
                effects[term.skipped[0] :] = np.nan_to_num(
                    fitted.parts[MEAN].estimates[term.columns], neginf=-50, posinf=50
                )
        for latent, span in zip(fitted.posterior.terms, fitted.posterior.spans, strict=True):
            if latent.levels.name == name and not latent.is_random:
                effects = fitted.posterior.values[span]
        effects = np.exp(effects - effects.max()) if design.spec.log_link else effects
        if name not in design.eventless:
            return np.arange(count), weights, effects
        # Levels with only zeros were left out of the fit, but a new level may well be like them.
        rows = sum(
            rows for reason, rows in design.totals.dropped.items() if reason.endswith("absorbed group")
        )
        share = (
            rows / design.totals.rows * len(design.eventless[name]) / sum(map(len, design.eventless.values()))
        )
        return np.r_[EVENTLESS, np.arange(count)], np.r_[share * weights.sum(), weights], np.r_[0.0, effects]


def _thinned(codes: Array, weights: Array, effects: Array, most: int) -> tuple[Array, Array, Array]:
    """Fewer levels with the same mean effect: each stratum's weight goes to the two nearest its mean."""
    if len(codes) <= most:
        return codes, weights, effects
    order = np.argsort(effects, kind="stable")
    codes, weights, effects = codes[order], weights[order], effects[order]
    strata = ((np.cumsum(weights) - weights / 2) / weights.sum() * (most // 2)).astype(int)
    kept = np.zeros(len(codes))
    for stratum in np.unique(strata):
        own = np.flatnonzero(strata == stratum)
        below, part = divmod(np.interp(np.average(effects[own], weights=weights[own]), effects[own], own), 1)
        np.add.at(
            kept, [int(below), min(int(below) + 1, own[-1])], weights[own].sum() * np.array([1 - part, part])
        )
    return codes[kept > 0], kept[kept > 0], effects[kept > 0]
