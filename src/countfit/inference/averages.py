"""Averages of the expected response over the rows, with some columns set or nudged.

Random effects are averaged over. A rate is the total expected response over the total exposure.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.data.frame import Frame
from countfit.data.lazy import cached_property
from countfit.data.table import Blocks, Rows
from countfit.design.block import Block
from countfit.design.design import Design
from countfit.design.encode import encode
from countfit.design.evaluate import numbers_or_dates
from countfit.design.levels import Levels
from countfit.design.spec import MEAN
from countfit.design.syntax import Name
from countfit.design.terms import CodedTerm
from countfit.design.usage import banded_columns, sole_terms
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.model.fitted import NOTHING, FittedModel
from countfit.optimize.rank import NO_CHANGE

NUDGE = 1e-5
Scenario: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Averages:
    """Estimates with what the delta method needs. Each field has a line for each estimate."""

    values: Array
    gradients: Array  # in the parameters, then in the latent effects
    drifts: Array  # the slope in the directions that the data leave open
    sizes: Array  # of what was added up, beside which a drift may be rounding
    bounds: Array  # the value if rows with no events or only events were at their open limits

    @staticmethod
    def of_lines(lines: Array) -> "Averages":
        return Averages(lines[:, 0], lines[:, 4:], lines[:, 1], lines[:, 2], lines[:, 3])

    @property
    def lines(self) -> Array:
        return np.column_stack([self.values, self.drifts, self.sizes, self.bounds, self.gradients])

    @staticmethod
    def join(pieces: Iterable["Averages"]) -> "Averages":
        return Averages.of_lines(np.concatenate([piece.lines for piece in pieces]))

    def __getitem__(self, places: Any) -> "Averages":
        return Averages(*(own[places] for own in vars(self).values()))

    def __sub__(self, other: "Averages") -> "Averages":
        return replace(Averages.of_lines(self.lines - other.lines), sizes=self.sizes + other.sizes)

    def __mul__(self, factor: float) -> "Averages":
        return Averages.of_lines(self.lines * factor)

    @np.errstate(all="ignore")
    def log(self) -> "Averages":
        values = np.where(abs(self.values) < NOTHING, 0.0, self.values)
        return replace(Averages.of_lines(self.lines / values[:, None]), values=np.log(values))

    @property
    def is_estimable(self) -> Array:
        return ~(abs(self.drifts) > NO_CHANGE / 10 * abs(self.sizes))


@dataclass(frozen=True)
class Averager:
    """Totals over one block. It holds no data, so it can be sent to them."""

    fitted: FittedModel
    scale: str = "response"  # or "rate", or "link" for the mean's linear predictor
    bounding: FittedModel | None = None
    unexposed: tuple[str, ...] = ()  # exposures and offsets that the rows lack; each counts as one unit

    def _totals(self, block: Block, frame: Frame, factor: PerRow = 1.0) -> Array:
        design = self.fitted.design.without_offsets(self.unexposed) if self.unexposed else self.fitted.design
        return self.totals(block, self.fitted.posterior.forget(encode(design, frame, strict=False)), factor)

    def totals(self, block: Block, changed: Block, factor: PerRow = 1.0) -> Array:
        """What `Averages.lines` holds, then what it is to be divided by. `block` gives the weights."""
        fitted, weight = self.fitted, block.weigh(factor)
        eta, exposure = fitted.predictors(changed), block.total(1.0)
        value, gradient = eta[0], [1.0, *[0.0] * (fitted.predictor_count - 1)]
        if self.scale != "link":
            value, gradient = fitted.distribution.mean(eta), fitted.distribution.mean_gradient(eta)
        if fitted.design.spec.is_per_unit(self.scale):
            exposure = block.total(changed.exposure)
        bound = (
            value if self.bounding is None else fitted.distribution.mean(self.bounding.predictors(changed))
        )
        slopes = [weight * slope for slope in gradient]
        drift = sum(np.sum(slope * own) for slope, own in zip(slopes, fitted.drifts(changed), strict=False))
        in_effects = fitted.posterior.totals(
            changed, dict(zip(fitted.likelihood.parts, slopes, strict=False))
        )
        in_parameters = (
            fitted.full_jacobian(changed, False).totals(slopes) + in_effects @ fitted.posterior.slopes
        )
        size = block.total(abs(gradient[0]))
        return np.r_[weight @ value, drift, size, weight @ bound, in_parameters, in_effects, exposure]

    def scenarios(self, scenarios: Sequence[Scenario], block: Block) -> Array:
        return np.array([self._totals(block, block.frame.fill(each)) for each in scenarios])

    def slopes(self, spreads: Mapping[str, float | None], block: Block) -> Array:
        """Central differences or, for a spread of None, the change for one unit more."""
        found = np.full(
            (len(spreads), 5 + self.fitted.layout.size + len(self.fitted.posterior.values)), np.nan
        )
        for slope, (name, spread) in zip(found, spreads.items(), strict=True):
            x = numbers_or_dates(Name(name), block.frame, {})
            up, down = x + 1, x
            if spread is not None:  # the step shrinks near zero, where log and sqrt end
                step = np.maximum(NUDGE * np.clip(abs(x), 1e-6 * spread, spread), 1e-13 * abs(x))
                step[x == 0] = NUDGE * spread
                up, down = x + step, x - step
            with suppress(CountfitError):  # a transform ends at some rows' values, so there is no slope
                above, below = (
                    self._totals(block, block.frame.assign({name: own}), 1 / (up - down))
                    for own in (up, down)
                )
                slope[:] = above - below
                slope[2], slope[-1] = above[2] / (spread or 1.0), above[-1]
        return found


def bare_block(frame: Frame, weights: Array | None = None) -> Block:
    """Rows to average over. Each scenario encodes them afresh, so they need no columns."""
    return Block(frame, Counts(np.zeros(len(frame))), {}, weights=weights)


def level_settings(design: Design, column: str, levels: Levels) -> list[Scenario]:
    """A scenario for each level. Bands are set by the name of their variable."""
    is_banded = banded_columns(design).get(column) is levels
    return [{levels.name if is_banded else column: value} for value in levels.values.tolist()]


def _mean_over(rows: Rows, totals: Callable[[Block], Array]) -> Averages:
    def checked(block: Block) -> Array:
        block.frame.store.require_unchanged()
        return totals(block)

    found = rows.sum(checked)
    return Averages.of_lines(found[:, :-1] / found[:, -1:])


@dataclass(frozen=True)
class Population:
    """The rows that a model's predictions are averaged over: those fitted, unless others are given."""

    analysis: Analysis
    averager: Averager
    others: Rows | None = None

    @property
    def rows(self) -> Rows:
        return self.others or self.analysis.rows

    def needs_rows(self, scenarios: Sequence[Scenario]) -> bool:
        spec = self.analysis.design.spec
        # An exposure that multiplies the mean, and does nothing else, cancels from one row's rate.
        is_proportional = not self.analysis.asked.is_truncated and not any(
            formula.offsets for part, formula in spec.formulas.items() if part != MEAN
        )
        if self.averager.scale == "rate" and spec.has_rate and is_proportional:
            spec = spec.without_offsets(spec.offset_columns)
        return not all(set(spec.prediction_columns) <= set(each) for each in scenarios)

    def under(self, scenarios: Sequence[Scenario]) -> Averages:
        if self.needs_rows(scenarios):
            return _mean_over(self.rows, partial(self.averager.scenarios, scenarios))
        offsets = self.analysis.design.spec.offset_columns
        unexposed = tuple(name for name in offsets if not all(name in each for each in scenarios))
        one_row = Blocks([bare_block(Frame.bare(range(1)))])
        return _mean_over(one_row, partial(replace(self.averager, unexposed=unexposed).scenarios, scenarios))

    @np.errstate(all="ignore")
    def by_level(self, column: str, levels: Levels, held: Scenario) -> Averages:
        """With every row at each level in turn."""
        scenarios = [{**held, **each} for each in level_settings(self.analysis.design, column, levels)]
        term = self._multiplying_terms.get(column)
        if (
            term is None
            or not term.has_reference
            or levels is not self.analysis.design.parts[MEAN].levels[term.variables[0]]
        ):
            return self.under(scenarios)
        reference, ratios = self.under(scenarios[:1]), np.exp(self.analysis.coefficients.values[term.columns])
        return Averages.join([reference, self._times(term, reference, ratios, ratios)])

    def slopes(self, columns: Sequence[str], held: Scenario) -> dict[str, Averages]:
        """NaN for a column in which some row has no slope."""
        terms = {
            name: term for name, term in self._multiplying_terms.items() if term.is_plain and name in columns
        }
        found = self._differences(self._spreads([name for name in columns if name not in terms], held), held)
        overall = self.under([held]) if terms else None
        for name, term in terms.items():
            assert overall is not None
            found[name] = self._times(
                term, overall, self.analysis.coefficients.values[term.columns], np.ones(1)
            )
        return found

    def steps(self, columns: Sequence[str], held: Scenario) -> dict[str, Averages]:
        """The change for one unit more."""
        return self._differences(dict.fromkeys(columns), held)

    @cached_property
    def _multiplying_terms(self) -> dict[str, CodedTerm]:
        """By column, the terms that multiply every row's expected response alike.

        One pass over the rows then serves all their levels and slopes.
        """
        analysis, values = self.analysis, self.analysis.coefficients.values
        if not analysis.design.spec.log_link or analysis.asked.is_truncated or self.averager.scale == "link":
            return {}
        return {
            name: term
            for name, term in sole_terms(analysis.design).items()
            if np.isfinite(values[term.columns]).all()
        }

    def _times(self, term: CodedTerm, average: Averages, factors: Array, slopes: Array) -> Averages:
        """An average times a function of each of the term's coefficients, given its values and slopes."""
        products, own = Averages.of_lines(np.outer(factors, average.lines)), average.values * slopes
        gradients = self.analysis.coefficients.gradients[term.columns]
        products.gradients[:, : gradients.shape[1]] += own[:, None] * gradients  # the product rule
        return replace(
            products, drifts=products.drifts + own * self.analysis.fitted.parts[MEAN].arbitrary[term.columns]
        )

    def _differences(self, spreads: Mapping[str, float | None], held: Scenario) -> dict[str, Averages]:
        if not spreads:
            return {}
        slopes = self.averager.slopes
        found = _mean_over(
            self.rows, lambda block: slopes(spreads, replace(block, frame=block.frame.fill(held)))
        )
        return {name: found[k : k + 1] for k, name in enumerate(spreads)}

    def _spreads(self, columns: Sequence[str], held: Scenario) -> dict[str, float]:
        if not columns:
            return {}

        def extremes(block: Block) -> list[Array]:
            values = (numbers_or_dates(Name(name), block.frame.fill(held), {}) for name in columns)
            return [np.array([(x.min(), x.max()) for x in values])]

        ends = np.array(self.rows.sum(extremes))
        spreads = (ends[:, :, 1].max(axis=0) - ends[:, :, 0].min(axis=0)) / 4
        return {name: float(spread) or 1.0 for name, spread in zip(columns, spreads, strict=True)}
