"""Averages of the expected response over the rows, with some columns set or nudged.

Each average is a vector: its value, then its gradient in the parameters and in the latent effects.
Random intercepts are averaged over.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.frame import Frame
from countfit.data.table import MemoryTable, Rows
from countfit.design.block import Block
from countfit.design.encode import encode, new_rows
from countfit.design.evaluate import numbers_or_dates
from countfit.design.levels import Levels
from countfit.design.syntax import Name
from countfit.design.terms import CodedTerm
from countfit.design.usage import banded_columns, sole_terms
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.model.fitted import FittedModel

NUDGE = 1e-5

Scenario: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Averager:
    """Totals over one block. It holds no data, so it can be sent to them."""

    fitted: FittedModel
    on_link: bool = False  # then the mean's linear predictor is averaged

    def _totals(self, block: Block, frame: Frame, factor: PerRow = 1.0) -> Array:
        fitted, weight = self.fitted, block.weigh(factor)
        changed = fitted.posterior.forget(encode(fitted.design, frame))
        eta = fitted.predictors(changed)
        value, gradient = eta[0], [1.0, *[0.0] * (len(eta) - 1)]
        if not self.on_link:
            value, gradient = fitted.distribution.mean(eta), fitted.distribution.mean_gradient(eta)
        slopes = [weight * slope for slope in gradient]
        in_effects = fitted.posterior.totals(
            changed, dict(zip(fitted.likelihood.parts, slopes, strict=False))
        )
        in_parameters = (
            fitted.full_jacobian(changed, False).totals(slopes) + in_effects @ fitted.posterior.slopes
        )
        return np.concatenate([[np.dot(weight, value)], in_parameters, in_effects])

    def scenarios(self, scenarios: Sequence[Scenario], block: Block) -> Array:
        return np.array([self._totals(block, block.frame.fill(each)) for each in scenarios])

    def slopes(self, spreads: Mapping[str, float | None], block: Block) -> Array:
        """Central differences or, for a spread of None, the change for one unit more."""
        found = np.full((len(spreads), vector_size(self.fitted)), np.nan)
        for slope, (name, spread) in zip(found, spreads.items(), strict=True):
            x = numbers_or_dates(Name(name), block.frame, {})
            up, down = x + 1, x
            if spread is not None:  # the step shrinks near zero, where log and sqrt end
                step = np.maximum(NUDGE * np.clip(abs(x), 1e-6 * spread, spread), 1e-13 * abs(x))
                step[x == 0] = NUDGE * spread
                up, down = x + step, x - step
            with suppress(CountfitError):  # a transform ends at some rows' values, so there is no slope
                frames = (block.frame.assign({name: values}) for values in (up, down))
                slope[:] = np.subtract(*(self._totals(block, frame, 1 / (up - down)) for frame in frames))
        return found


def vector_size(fitted: FittedModel) -> int:
    return 1 + fitted.layout.size + len(fitted.posterior.values)


def _mean_over(rows: Rows, totals: Callable[[Block], Array]) -> Array:
    def with_weight(block: Block) -> tuple[Array, float]:
        block.frame.store.require_unchanged()
        return totals(block), block.total(1.0)

    found, weight = rows.sum(with_weight)
    return found / weight


def averages(
    analysis: Analysis, scenarios: Sequence[Scenario], rows: Rows | None = None, on_link: bool = False
) -> Array:
    """Over the fitted rows, unless others are given. Scenarios that set every predictor need none."""
    design = analysis.design
    if all(set(design.spec.prediction_columns) <= set(each) for each in scenarios):
        rows = new_rows(
            design, MemoryTable({name: [value] for name, value in scenarios[0].items()} or {"": [0]})
        )
    averager = Averager(analysis.fitted, on_link)
    return _mean_over(rows or analysis.rows, partial(averager.scenarios, scenarios))


@np.errstate(all="ignore")
def level_averages(analysis: Analysis, column: str, levels: Levels, held: Scenario) -> Array:
    """With every row at each level in turn."""
    key = levels.name if column in banded_columns(analysis.design) else column  # bands are set by their name
    scenarios = [{**held, key: value} for value in levels.values.tolist()]
    term = _multiplying_terms(analysis).get(column)
    if term is None or not term.has_reference:
        return averages(analysis, scenarios)
    (reference,) = averages(analysis, scenarios[:1])
    ratios = np.exp(analysis.coefficients.values[term.columns])
    return np.vstack([reference, _times(analysis, term, reference, ratios, ratios)])


def average_slopes(analysis: Analysis, columns: Sequence[str]) -> dict[str, Array]:
    """NaN for a column in which some row has no slope."""
    terms = {
        name: term for name, term in _multiplying_terms(analysis).items() if term.is_plain and name in columns
    }
    found = _differences(analysis, _spreads(analysis, [name for name in columns if name not in terms]))
    if terms:
        (overall,) = averages(analysis, [{}])
        for name, term in terms.items():
            (found[name],) = _times(
                analysis, term, overall, analysis.coefficients.values[term.columns], np.ones(1)
            )
    return found


def average_steps(analysis: Analysis, columns: Sequence[str]) -> dict[str, Array]:
    """The change for one unit more."""
    return _differences(analysis, dict.fromkeys(columns))


def _multiplying_terms(analysis: Analysis) -> dict[str, CodedTerm]:
    """By column, the terms that multiply every row's expected response alike.

    One pass serves all levels of such a factor, and all such slopes.
    """
    values = analysis.coefficients.values
    if not analysis.design.spec.log_link or analysis.asked.is_truncated:
        return {}
    terms = sole_terms(analysis.design).items()
    return {name: term for name, term in terms if np.isfinite(values[term.columns]).all()}


def _times(analysis: Analysis, term: CodedTerm, average: Array, factors: Array, slopes: Array) -> Array:
    """An average times a function of each of the term's coefficients, given its values and slopes."""
    products, transform = np.outer(factors, average), analysis.coefficients.gradients[term.columns]
    products[:, 1 : 1 + transform.shape[1]] += average[0] * slopes[:, None] * transform  # the product rule
    return products


def _differences(analysis: Analysis, spreads: Mapping[str, float | None]) -> dict[str, Array]:
    if not spreads:
        return {}
    slopes = partial(Averager(analysis.fitted).slopes, spreads)
    return dict(zip(spreads, _mean_over(analysis.rows, slopes), strict=True))


def _spreads(analysis: Analysis, columns: Sequence[str]) -> dict[str, float]:
    if not columns:
        return {}

    def extremes(block: Block) -> list[Array]:
        values = (numbers_or_dates(Name(name), block.frame, {}) for name in columns)
        return [np.array([(x.min(), x.max()) for x in values])]

    ends = np.array(analysis.rows.sum(extremes))
    spreads = (ends[:, :, 1].max(axis=0) - ends[:, :, 0].min(axis=0)) / 4
    return {name: float(spread) or 1.0 for name, spread in zip(columns, spreads, strict=True)}
