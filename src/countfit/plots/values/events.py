"""An event study's coefficients along time, and a series beside what was expected without a change."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.columns import Factor, level_name
from countfit.data.table import require_columns
from countfit.design.block import Block
from countfit.design.evaluate import numbers_or_dates
from countfit.design.events import reference_levels
from countfit.design.spec import MEAN
from countfit.design.syntax import Call, Name, is_call
from countfit.design.terms import CodedTerm
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.averages import Averages
from countfit.inference.combinations import is_arbitrary
from countfit.inference.errors.series import distinct_times, time_indexes
from countfit.inference.intervals import coefficient_table
from countfit.inference.margins import Margins
from countfit.inference.prevented import Counterfactual, prevented_table, total_intervals
from countfit.phrases import percent, quote, suggest
from countfit.present.document import number
from countfit.present.labels import labels_of

MOST_TIMES, MOST_NUMBERS = 1_000, 5_000_000


@dataclass(frozen=True)
class EventStudy:
    time: str
    quantity: str
    is_ratio: bool
    reference: str
    series: dict[str, pd.DataFrame]  # by period, in order: label, estimate, lower, upper, is_reference


def _event_term(analysis: Analysis, name: str | None) -> CodedTerm:
    """By default the first term made by i(), with interactions before the others."""
    linear = analysis.design.parts[MEAN]
    terms = [term for term in linear.terms if any(term.skipped)]
    known = {term.name: term for term in terms}
    if name is None:
        made = (term for term in terms if is_call(linear.formula.variables[term.variables[0]], "i"))
        if found := max(made, key=lambda term: len(term.variables) > 1, default=None):
            return found
        raise CountfitError(
            "The event plot needs a term such as i(year, treated, ref = 2017), or term= to name another."
        )
    if not isinstance(name, str) or name not in known:
        raise CountfitError(f"{quote(name)} is not a term with a reference. {suggest(name, known, 'terms')}")
    return known[name]


@np.errstate(all="ignore")
def event_study(analysis: Analysis, name: str | None, level: float) -> EventStudy:
    linear, labels, term = analysis.design.parts[MEAN], labels_of(analysis), _event_term(analysis, name)
    k = term.skipped.index(1)
    variable, ratio = term.variables[k], analysis.family.link.ratio
    periods = linear.levels[variable].names
    table = coefficient_table(analysis, level, None).frame()[["estimate", "lower", "upper"]]
    table.iloc[np.flatnonzero(is_arbitrary(analysis.fitted.parts[MEAN]))] = np.nan
    pieces: dict[tuple[int, ...], dict[str, int]] = {}
    for column, cell in zip(term.columns, term.cells, strict=True):
        pieces.setdefault(cell[:k] + cell[k + 1 :], {})[periods[cell[k]]] = column
    references, series = _references(analysis, variable), {}
    for cell, columns in pieces.items():
        own = table.iloc[list(columns.values())].set_axis(list(columns))
        own = own.reindex(_in_order(analysis, variable, [*references, *columns]), fill_value=0.0)
        others = zip(term.variables[:k] + term.variables[k + 1 :], cell, strict=True)
        title = ", ".join(labels.piece(linear, *each) for each in others)
        series[title] = (np.exp(own) if ratio else own).assign(
            label=[labels.level(variable, period) for period in own.index],
            is_reference=own.index.isin(references),
        )
    reference = " and ".join(labels.level(variable, each) for each in references)
    return EventStudy(labels.with_unit(variable), ratio or "difference", ratio is not None, reference, series)


def as_numbers(names: Any) -> Array:
    """NaN for all, unless all are numbers."""
    values = pd.to_numeric(np.array(names, dtype=object), errors="coerce").astype(float)
    return values if np.isfinite(values).all() else np.full(len(values), np.nan)


def _references(analysis: Analysis, variable: str) -> list[str]:
    """Of several, any far outside the other periods is a code for rows that were never treated."""
    linear = analysis.design.parts[MEAN]
    first, *periods = linear.levels[variable].names
    listed = reference_levels(linear.formula.variables[variable]) or [first]
    listed, times = [first, *listed[1:]], as_numbers([*periods, *listed[1:], first])
    own, others = np.r_[times[-1], times[len(periods) : -1]], times[: len(periods)]
    reach = np.ptp(others) / 2 + 1
    is_far = (own < others.min() - reach) | (own > others.max() + reach)
    return [name for name, far in zip(listed, is_far, strict=True) if not far or is_far.all()]


def _in_order(analysis: Analysis, variable: str, periods: list[str]) -> list[str]:
    if not np.isnan(times := as_numbers(periods)).any():
        return [periods[k] for k in np.argsort(times)]
    node = analysis.design.spec.variables[variable]
    key = Call("as.factor", node.arguments[:1]).label if isinstance(node, Call) else ""
    order = [level_name(each) for each in analysis.design.states.get(key, {}).get("levels", [])]
    return sorted(periods, key=order.index) if set(periods) <= set(order) else periods


@dataclass(frozen=True)
class Series:
    time: str
    is_date: bool
    response: str
    points: pd.DataFrame  # x, observed, fitted; and where it differs, without, lower, upper
    finding: str
    notes: list[str]


def series(analysis: Analysis, without: Any, x: str | None, level: float) -> Series:
    totals = prevented_table(analysis, without, level).rows()
    change, labels = Counterfactual.of(analysis, without, level), labels_of(analysis)
    x = x or analysis.design.spec.time or next(iter(time_indexes(analysis)), None)
    if not isinstance(x, str):
        raise CountfitError("Name the column that holds the time, as in x='month'.")
    is_date = analysis.rows.sum(partial(_holds_dates, x))
    times, _ = distinct_times(analysis.rows, x)
    size = analysis.fitted.layout.size + len(analysis.fitted.posterior.values)
    starts = times[:: -(-len(times) // int(np.clip(MOST_NUMBERS // size, 20, MOST_TIMES)))]
    sums, lines = analysis.rows.sum(partial(_sums, change, x, starts))
    weight, touched = sums[:, 0], sums[:, 4] > 0
    points = pd.DataFrame(sums[:, 1:4] / weight[:, None], columns=["x", "observed", "fitted"])
    means = Averages.of_lines(lines[touched] / weight[touched, None])
    found = total_intervals(Margins(analysis, level).delta, means).columns
    points.loc[touched, ["without", "lower", "upper"]] = np.column_stack(
        [found[k] for k in ("estimate", "lower", "upper")]
    )
    notes = [f"the band is a {percent(level)} interval for the expected value {change.description}"]
    notes += ["each point is the mean of the rows at that time"] * (analysis.design.totals.rows > len(starts))
    response = labels.with_unit(analysis.design.spec.response_name)
    return Series(
        labels.with_unit(x), bool(is_date), response, points, _finding(totals["prevented"], level), notes
    )


def _finding(row: dict[str, float], level: float) -> str:
    if np.isnan(row["estimate"]):
        return "The data do not determine the change"
    sign, word = (1, "fewer") if row["estimate"] >= 0 else (-1, "more")
    value, *ends = (number(sign * row[key], 3) or "?" for key in ("estimate", "lower", "upper"))
    return f"{value} {word} than expected ({percent(level)} interval {' to '.join(ends[::sign])})"


def _holds_dates(name: str, block: Block) -> bool:
    require_columns([name], list(block.frame.store.names))
    column = block.frame[name]
    return isinstance(column, Factor) and bool(np.isnan(as_numbers(column.levels[column.codes[:1]])).any())


def _sums(change: Counterfactual, name: str, starts: Array, block: Block) -> tuple[Array, Array]:
    """For each span of time: weighted sums of 1, x, y, the fit and the touched rows; and the
    total without.
    """
    fitted, x = change.averager.fitted, numbers_or_dates(Name(name), block.frame, {})
    bins, touched = np.searchsorted(starts, x, side="right") - 1, change.touches(block)
    values = (1.0, x, block.y.values, fitted.distribution.mean(fitted.predictors(block)), 1.0 * touched)
    sums = np.column_stack([np.bincount(bins, block.weigh(each), len(starts)) for each in values])
    lines, changed = (
        np.zeros((len(starts), 4 + fitted.layout.size + len(fitted.posterior.values))),
        change.both(block)[1],
    )
    order = np.argsort(bins, kind="stable")
    for k, rows in enumerate(np.split(order, np.searchsorted(bins[order], np.arange(1, len(starts))))):
        if len(rows):
            lines[k] = change.averager.totals(block.take(rows), changed.take(rows))[:-1]
    return sums, lines
