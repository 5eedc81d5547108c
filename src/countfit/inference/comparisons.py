"""What each coefficient compares and under what conditions, so that a sentence about it can be true."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.evaluate import numbers_or_dates
from countfit.design.formula import columns_in
from countfit.design.linear_predictor import LinearPredictor
from countfit.design.sample import observations
from countfit.design.syntax import Call, Name
from countfit.design.terms import CodedTerm
from countfit.design.usage import date_columns, numeric_columns
from countfit.inference.analysis import Analysis
from countfit.inference.margins import Margins
from countfit.inference.results import ResultTable

LOG_BASES = {"log": np.e, "log2": 2.0, "log10": 10.0}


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
    conditions: tuple[tuple[str, str], ...]
    analysis: float  # on the predictor's scale, or for part None the log of a ratio
    lower: float
    upper: float
    within: tuple[str, ...] = ()  # the groupings inside whose groups the comparison can be made


def effects(analysis: Analysis, table: ResultTable, margins: Margins) -> list[Effect]:
    design, found, curved = analysis.design, [], dict[str, None]()
    intervals = np.column_stack([table.columns[name] for name in ("estimate", "lower", "upper")])
    for part, linear in design.parts.items():
        values, aliased = intervals[design.spans[part]], analysis.coefficients.aliased[design.spans[part]]
        arbitrary = analysis.fitted.parts[part].arbitrary
        entangled = _entangled(linear, columns_in(design.spec.offsets))
        for term in linear.terms:
            if entangled.keys() & set(term.variables) or _has_empty_cell(linear, term, aliased):
                continue
            within = _varies_within(analysis, part, term)
            for column, cell in zip(term.columns, term.cells, strict=True):
                if not np.isnan(values[column, 0]) and (np.isinf(values[column, 0]) or not arbitrary[column]):
                    effect = _effect(part, linear, term, cell, *values[column].tolist())
                    found.append(replace(effect, within=within))
        curved |= dict.fromkeys(name for names in entangled.values() for name in names)
    numeric = numeric_columns(design)
    for name in curved:
        found += _across_range(analysis, margins, name) if name in numeric else []
    return found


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


def _has_empty_cell(linear: LinearPredictor, term: CodedTerm, aliased: Array) -> bool:
    """Below an interaction with an aliased column, coefficients are not the usual comparisons."""
    above = (
        other
        for other in linear.terms
        if len(other.variables) > 1 and set(term.variables) <= set(other.variables)
    )
    return any(aliased[other.columns.start : other.columns.stop].any() for other in above)


def _entangled(linear: LinearPredictor, in_offsets: list[str]) -> dict[str, list[str]]:
    """Variables whose coefficients cannot be read one by one, such as x beside I(x^2), with their columns."""
    sources = {name: columns_in([node]) for name, node in linear.formula.variables.items()}
    uses = Counter(column for columns in (*sources.values(), in_offsets) for column in columns)
    return {
        name: columns
        for name, columns in sources.items()
        if any(uses[column] > 1 for column in columns)
        or (name not in linear.levels and len(linear.means[name]) > 1)
    }


def _effect(
    part: str,
    linear: LinearPredictor,
    term: CodedTerm,
    cell: tuple[int, ...],
    value: float,
    lower: float,
    upper: float,
) -> Effect:
    changes, conditions, factor = [], {}, 1.0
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
    for other in linear.terms:
        if compared <= set(other.variables):
            for name in other.variables:
                if name not in term.variables:
                    conditions[name] = linear.levels[name].names[0] if name in linear.levels else "0"
    size = max(abs(value), abs(upper - lower) / 4)
    if len(changes) == 1 and changes[0].kind == "step" and 0 < size < np.inf and not 0.005 < size < 5:
        # A step whose effect shows in three digits.
        factor = 10.0 ** np.floor(np.log10((0.3 if size < 1 else 3) / size))
        changes[0] = replace(changes[0], end=factor)
    return Effect(
        part, tuple(changes), tuple(conditions.items()), value * factor, lower * factor, upper * factor
    )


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
    return Change("step", name, 1.0), 1.0


def _landmarks(found: list[Array]) -> Array:
    """The quartiles or, where most rows share one value, those of the distinct values."""
    values = np.concatenate(found)
    quartiles = np.quantile(values, [0.25, 0.5, 0.75])
    return quartiles if np.ptp(quartiles) else np.quantile(np.unique(values), [0, 0.5, 1])


def _across_range(analysis: Analysis, margins: Margins, name: str) -> list[Effect]:
    """A curve has no single ratio, so compare its quartiles."""
    stride = analysis.stride(10_000)

    def values(block: Block) -> Array:
        return numbers_or_dates(Name(name), observations(block, stride).frame, {})

    quartiles = analysis.rows.gather(values, _landmarks)
    digits = 2 - int(np.floor(np.log10(np.ptp(quartiles) or 1.0)))
    points: list[Any] = sorted({round(float(value), digits) for value in quartiles})
    if name in date_columns(analysis.design):
        points = list(dict.fromkeys(str(np.datetime64(int(np.ceil(days)), "D")) for days in quartiles))
    found = []
    for low, high in pairwise(points):
        row = margins.contrast({name: high}, {name: low}).rows()["ratio"]
        ratio = np.array([row["estimate"], row["lower"], row["upper"]])
        if (ratio > 0).all():
            found.append(Effect(None, (Change("range", name, high, low),), (), *np.log(ratio)))
    return found
