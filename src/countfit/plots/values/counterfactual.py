"""A series and its fit, beside what was expected without an intervention."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.columns import Factor
from countfit.data.table import require_columns
from countfit.design.block import Block
from countfit.design.evaluate import numbers_or_dates
from countfit.design.syntax import Name
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.averages import Averages
from countfit.inference.errors.series import distinct_times, time_indexes
from countfit.inference.margins import Margins
from countfit.inference.prevented import Counterfactual, prevented_table, total_intervals
from countfit.phrases import percent
from countfit.plots.values.events import as_numbers
from countfit.present.document import number
from countfit.present.labels import labels_of

MOST_TIMES, MOST_NUMBERS = 1_000, 5_000_000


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
    """Two tables with a row for each span of time.

    The first has weighted sums of 1, x, y, the fit and the rows that the intervention applies to. The second
    has the expected total without the intervention, with its derivatives.
    """
    fitted, x = change.averager.fitted, numbers_or_dates(Name(name), block.frame, {})
    bins, touched = np.searchsorted(starts, x, side="right") - 1, change.touches(block)
    values = (1.0, x, block.y.values, fitted.distribution.mean(fitted.predictors(block)), 1.0 * touched)
    sums = np.column_stack([np.bincount(bins, block.weigh(each), len(starts)) for each in values])
    lines = np.zeros((len(starts), 4 + fitted.layout.size + len(fitted.posterior.values)))
    changed = change.both(block)[1]
    order = np.argsort(bins, kind="stable")
    for k, rows in enumerate(np.split(order, np.searchsorted(bins[order], np.arange(1, len(starts))))):
        if len(rows):
            lines[k] = change.averager.totals(block.take(rows), changed.take(rows))[:-1]
    return sums, lines
