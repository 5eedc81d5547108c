"""What each coefficient compares and under what conditions, so that a sentence about it can be true."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.design.block import Block
from countfit.design.formula import columns_in
from countfit.design.linear_predictor import LinearPredictor
from countfit.design.syntax import Call, Name, is_call
from countfit.design.terms import CodedTerm
from countfit.design.usage import sources_in
from countfit.inference.analysis import Analysis
from countfit.inference.combinations import combine, is_arbitrary
from countfit.inference.curves import smooths_of
from countfit.inference.effects import Change, Effect, averaged_effects
from countfit.inference.errors.estimators import errors_of
from countfit.inference.intervals import coefficient_table
from countfit.inference.main_effects import numeric_partners, terms_above
from countfit.inference.results import wald_columns

LOG_BASES = {"log": np.e, "log2": 2.0, "log10": 10.0}
# An effect at zero has this correlation with its slope when zero lies two deviations from the mean.
FAR_FROM_ZERO = 0.9


def effects(analysis: Analysis, level: float) -> list[Effect]:
    """Those that coefficients give, then averages for the columns whose coefficients cannot be read."""
    found, averaged = list[Effect](), dict[str, None]()
    for part, linear in analysis.design.parts.items():
        reader = _Reader(analysis, level, part, linear)
        for term in linear.terms:
            if reader.can_read(term):
                found += reader.effects(term)
            elif len(term.variables) == 1 or reader.entangled & set(term.variables):
                unread = reader.entangled & set(term.variables) or term.variables
                averaged |= dict.fromkeys(
                    columns_in(linear.formula.variables[name] for name in sorted(unread))
                )
    averaged |= dict.fromkeys(name for smooth in smooths_of(analysis) for name in smooth.shared_columns)
    return found + [effect for name in averaged for effect in averaged_effects(analysis, level, name)]


@dataclass(frozen=True)
class _Reader:
    """The coefficients of one part."""

    analysis: Analysis
    level: float
    part: str
    linear: LinearPredictor

    @cached_property
    def entangled(self) -> set[str]:
        """Variables whose coefficients cannot be read one by one, such as x beside I(x^2)."""
        linear = self.linear
        sources = {name: sources_in(node) for name, node in linear.formula.variables.items()}
        others = [*self.analysis.design.spec.offsets, *(term.call for term in linear.formula.smooths)]
        elsewhere = [name for node in others for name in sources_in(node)]
        uses = Counter(column for columns in (*sources.values(), elsewhere) for column in columns)
        # An event study compares two groups within each period, whatever else the period does.
        periods = {name for name, node in linear.formula.variables.items() if is_call(node, "i")}
        periods -= {term.variables[0] for term in linear.terms if len(term.variables) == 1}
        return {
            name
            for name, columns in sources.items()
            if any(uses[column] > 1 for column in columns)
            or (name not in linear.levels and len(linear.means[name]) > 1)
        } - periods

    def can_read(self, term: CodedTerm) -> bool:
        """A term below an interaction is an effect at zero, which must be a value that rows could have."""
        above = terms_above(self.linear, term)
        if any(self.entangled & set(each.variables) for each in (term, *above)):
            return False
        return not any(
            numeric_partners(self.linear, term, each) and self._is_far(term, each) for each in above
        )

    @np.errstate(all="ignore")
    def _is_far(self, term: CodedTerm, other: CodedTerm) -> bool:
        gradients = self.analysis.coefficients.gradients[self.analysis.design.spans[self.part]]
        pair = gradients[[term.columns[0], other.columns[0]]]
        (first, shared), (_, second) = pair @ self.analysis.fitted.covariance @ pair.T
        return bool(shared**2 > FAR_FROM_ZERO**2 * first * second)

    @cached_property
    def _intervals(self) -> Array:
        """Each coefficient's estimate and limits; NaN if it would change with what was aliased."""
        columns = coefficient_table(self.analysis, self.level, None).columns
        found = np.column_stack([columns[name] for name in ("estimate", "lower", "upper")])
        found = found[self.analysis.design.spans[self.part]]
        return np.where(is_arbitrary(self.analysis.fitted.parts[self.part])[:, None], np.nan, found)

    def effects(self, term: CodedTerm) -> list[Effect]:
        within = _varies_within(self.analysis, self.part, term)
        found = [
            replace(self._effect(term, cell, self._intervals[column]), within=within)
            for column, cell in zip(term.columns, term.cells, strict=True)
        ]
        return [effect for effect in self._with_simple(term, found) if not np.isnan(effect.value)]

    def _effect(self, term: CodedTerm, cell: tuple[int, ...], interval: Array) -> Effect:
        linear, changes, conditions, factor = self.linear, [], dict[str, str | float](), 1.0
        for name, skip, place in zip(term.variables, term.skipped, cell, strict=True):
            if name not in linear.levels:
                change, step = _numeric_change(linear, name)
                changes.append(change)
                factor *= step
            elif skip:
                levels = linear.levels[name].names
                changes.append(Change("level", name, levels[place], levels[0]))
            else:
                conditions[name] = linear.levels[name].names[place]
        compared = {name for name in term.variables if name not in conditions}
        for other in (each for each in linear.terms if compared <= set(each.variables)):
            conditions |= dict(
                _origin(linear, name) for name in other.variables if name not in term.variables
            )
        if is_call(linear.formula.variables[term.variables[0]], "i"):
            changes.reverse()  # the groups are compared, and the period changes that comparison
        changes.sort(key=lambda change: change.kind == "level")
        if steps := [k for k, change in enumerate(changes) if change.kind == "step"]:
            size = (
                max(abs(interval[0]), abs(interval[2] - interval[1]) / 4) * factor
                if np.isfinite(interval).all()
                else 0
            )
            if size and not 0.005 < size < (5 if self._is_ratio else np.inf):
                step = 10.0 ** np.floor(np.log10((0.3 if size < 1 else 3) / size))  # so that the effect shows
                changes[steps[-1]], factor = replace(changes[steps[-1]], end=step), factor * step
        return Effect(self.part, tuple(changes), tuple(conditions.items()), *(interval * factor).tolist())

    @property
    def _is_ratio(self) -> bool:
        return self.analysis.asked.wording(self.part, "").ratio is not None

    def _with_simple(self, term: CodedTerm, found: list[Effect]) -> list[Effect]:
        """For an interaction of two, add the first one's effect at each of the second one's levels."""
        changes, analysis = found[0].changes, self.analysis
        if not (len(changes) == len(term.variables) == 2 and changes[1].kind == "level"):
            return found
        k = 1 - term.variables.index(changes[1].variable)
        main = next((each for each in self.linear.terms if each.variables == term.variables[k : k + 1]), None)
        if main is None or main.skipped[0] != term.skipped[k] or not self.can_read(main):
            return found
        weights = np.zeros((len(found), analysis.design.width))
        own = weights[:, analysis.design.spans[self.part]]
        for line, column, cell in zip(own, term.columns, term.cells, strict=True):
            line[[column, main.columns[cell[k] - main.skipped[0]]]] = 1.0
        values, gradients = combine(analysis.fitted, weights)
        variances, df = errors_of(analysis).of(gradients)
        limits = wald_columns(values, np.sqrt(variances), df, self.level)

        def with_simple(effect: Effect, cell: tuple[int, ...], interval: Array) -> Effect:
            if np.isnan(interval[0]) or not np.isfinite(effect.value):
                return effect
            simple = self._effect(main, cell[k : k + 1], interval).for_step(effect.changes[0])
            conditions = dict(simple.conditions) | {effect.changes[1].variable: effect.changes[1].end}
            return replace(
                effect, simple=replace(simple, conditions=tuple(conditions.items()), within=effect.within)
            )

        return [
            *map(with_simple, found, term.cells, np.column_stack([values, limits["lower"], limits["upper"]]))
        ]


def _varies_within(analysis: Analysis, part: str, term: CodedTerm) -> tuple[str, ...]:
    """The groupings of the part's latent terms that have groups in which the term takes several values."""
    names = dict.fromkeys(own.levels.name for own in analysis.design.latent if own.part == part)
    linear = analysis.design.parts[part]
    mix = np.zeros(linear.width)
    mix[term.columns] = np.sqrt(np.arange(2, len(term.columns) + 2))

    def varies(name: str, block: Block) -> bool:
        values, groups = block.spread(block.matrix(part).dot(mix)), block.groups[name]
        some = np.empty(groups.size)
        some[groups.codes] = values
        return not np.allclose(some[groups.codes], values, rtol=1e-12, atol=0)

    return tuple(name for name in names if analysis.rows.sum(partial(varies, name)))


def _origin(linear: LinearPredictor, name: str) -> tuple[str, str | float]:
    """Where a variable adds nothing to the predictor."""
    if name in linear.levels:
        return name, linear.levels[name].names[0]
    change = _numeric_change(linear, name)[0]
    if change.kind == "deviation":
        return change.variable, float(f"{linear.states[name]['center']:.4g}")
    return change.variable, change.start if change.kind == "level" else float(change.kind == "doubling")


def _numeric_change(linear: LinearPredictor, name: str) -> tuple[Change, float]:
    node = linear.formula.variables[name]
    if (
        isinstance(node, Call)
        and len(node.arguments) == 1
        and not node.options
        and isinstance(node.arguments[0], Name)
    ):
        if node.function in LOG_BASES:
            return Change("doubling", node.arguments[0].name), np.log(2) / np.log(LOG_BASES[node.function])
        if node.function == "scale":
            return Change("deviation", node.arguments[0].name, linear.states[node.label]["scale"]), 1.0
    return Change("level", name, "1", "0") if name in linear.indicators else Change("step", name, 1.0), 1.0
