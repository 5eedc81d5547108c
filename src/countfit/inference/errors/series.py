"""Rows in time: which column is a time index, which rows form a series, and sums at each time."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.data.table import Rows
from countfit.design.block import Block
from countfit.design.coded import Coded
from countfit.design.evaluate import numbers_or_dates
from countfit.design.spec import MEAN
from countfit.design.syntax import Name
from countfit.design.usage import date_columns, numeric_columns
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.model.fitted import FittedModel
from countfit.phrases import quote

TIME_WORDS = re.compile(
    r"(?:^|[\W_])(?:t|time|date|day|week|month|quarter|year|yr|period|wave)s?(?:$|[\W_\d])", re.IGNORECASE
)
FEWEST_TIMES = 12
MOST_TIMES = 1_000_000


def is_called_time(name: str) -> bool:
    return bool(TIME_WORDS.search(name))


def _times(name: str, block: Block) -> Array:
    return numbers_or_dates(Name(name), block.frame, {})


def distinct_times(rows: Rows, name: str) -> tuple[Array, Array]:
    """In order, with how many rows each has."""
    pieces = rows.sum(lambda block: [np.unique(_times(name, block), return_counts=True)])
    times, places = np.unique(np.concatenate([own for own, _ in pieces]), return_inverse=True)
    return times, np.bincount(places, np.concatenate([counts for _, counts in pieces]))


def in_steps_of_time(times: Array) -> Array:
    """The gaps between times, in units of the usual gap. Months count as equal."""
    gaps = np.diff(times)
    gaps = gaps / np.quantile(gaps, 0.5, method="lower")
    return np.where(abs(gaps - np.rint(gaps)) < 0.12 * gaps, np.rint(gaps), gaps)


def time_indexes(analysis: Analysis) -> list[str]:
    """The predictors that count time in even steps, known by their type, name or equal numbers of rows."""
    design, dates = analysis.design, date_columns(analysis.design)
    names = [name for name in numeric_columns(design) if name not in design.parts[MEAN].indicators]
    if analysis.rows.in_memory and analysis.nobs < 200_000:
        glimpse = analysis.rows.blocks[0].frame.take(slice(64))  # type: ignore[attr-defined]
        names = [
            name for name in names if name in dates or _has_steps(numbers_or_dates(Name(name), glimpse, {}))
        ]
    else:
        names = [name for name in names if name in dates or is_called_time(name)]
    found = [name for name in names if counts_time(analysis.rows, name, name in dates)]
    return sorted(found, key=lambda name: not (name in dates or is_called_time(name)))


def counts_time(rows: Rows, name: str, is_date: bool) -> bool:
    times, counts = distinct_times(rows, name)
    if not FEWEST_TIMES <= len(times) <= MOST_TIMES:
        return False
    is_even = np.mean(in_steps_of_time(times) == 1) > 0.7
    is_balanced = np.mean(counts == np.median(counts)) > 0.8
    return bool(is_date or (is_even and (is_balanced or is_called_time(name))))


def _has_steps(values: Array) -> bool:
    gaps = np.diff(np.unique(values))
    return not len(gaps) or bool(abs(gaps / gaps.min() - np.rint(gaps / gaps.min())).mean() < 0.1)


class TimeSums(NamedTuple):
    """Sums over the rows of each series at each time, in order. W is the information about the mean."""

    gaps: Array  # from each time to the next, in steps; infinite between series
    scores: Array  # in the parameters
    residuals: Array  # the score in the mean's predictor
    weights: Array  # W
    columns: Array  # W times the predictor's gradient in the parameters
    squares: float  # of all rows' standardised scores

    @property
    def has_only_copies(self) -> bool:
        """Whether the rows at each time have one and the same residual."""
        between = self.residuals**2 @ (1 / np.maximum(self.weights, 1e-60))
        return bool(abs(between - self.squares) < 1e-6 * self.squares)


def time_sums(analysis: Analysis, name: str, series: Sequence[str] = ()) -> TimeSums:
    """`series` are the factors whose combinations each form a series; with none, all rows form one."""
    times = distinct_times(analysis.rows, name)[0]
    if not 2 < len(times) <= MOST_TIMES:
        raise CountfitError(
            f"time={quote(name)} needs from 3 to {MOST_TIMES:,} different times, and there are "
            f"{len(times):,}. Round the times, or use cluster=."
        )
    keys, tables, squares = analysis.rows.sum(partial(_block_sums, analysis.fitted, name, times, series))
    cells, places = np.unique(np.concatenate(keys), return_inverse=True)
    table, size = Coded(places, len(cells)).cross_dense(np.concatenate(tables)), analysis.fitted.layout.size
    clock = np.r_[0.0, np.cumsum(in_steps_of_time(times))][cells % len(times)]
    gaps = np.where(np.diff(cells // len(times)), np.inf, np.diff(clock))
    return TimeSums(
        gaps, table[:, 2 : 2 + size], table[:, 0], np.maximum(table[:, 1], 0), table[:, 2 + size :], squares
    )


def _series_codes(fitted: FittedModel, name: str, block: Block) -> Coded:
    if name in block.groups:
        return block.groups[name]
    linear = fitted.design.parts[MEAN]
    return Coded(
        np.ravel(linear.values(name, block.frame)).astype(np.intp), len(linear.levels.get(name, "01"))
    )


def _block_sums(
    fitted: FittedModel, name: str, times: Array, series: Sequence[str], block: Block
) -> tuple[Any, ...]:
    keys = np.zeros(len(block), dtype=np.int64)
    for own in (_series_codes(fitted, each, block) for each in series):
        keys = keys * own.size + own.codes
    keys, codes = np.unique(
        keys * len(times) + np.searchsorted(times, _times(name, block)), return_inverse=True
    )
    scores, cells = fitted.scores(block), Coded(codes, len(keys))
    gradient = [*map(block.weigh, scores.gradient)]
    with_mean = [block.weigh(scores.between(j, 0)) for j in range(len(scores.gradient))]
    sums = [
        cells.totals(gradient[0]),
        cells.totals(with_mean[0]),
        *(scores.jacobian.group_totals(own, cells) for own in (gradient, with_mean)),
    ]
    if fitted.is_glm:
        squares = block.total(scores.gradient[0] ** 2 / np.maximum(scores.between(0, 0), 1e-60))
    else:  # observed information can be nothing or less in a row
        squares = block.tally(1.0) * gradient[0] @ scores.gradient[0] / max(with_mean[0].sum(), 1e-60)
    return [keys], [np.column_stack(sums)], squares


def series_factors(analysis: Analysis, name: str) -> list[str]:
    """The model's factors and groupings whose levels run side by side through time, such as regions."""
    linear, times = analysis.design.parts[MEAN], distinct_times(analysis.rows, name)[0]
    known = [each for each in linear.formula.variables if each in linear.levels or each in linear.indicators]

    def pairs(each: str, fitted: FittedModel, block: Block) -> list[Array]:
        codes = _series_codes(fitted, each, block).codes
        return [np.unique(codes * len(times) + np.searchsorted(times, _times(name, block)))]

    found, combinations = list[str](), 1
    for each in dict.fromkeys([*(term.levels.name for term in analysis.design.latent), *known]):
        cells = np.unique(np.concatenate(analysis.rows.sum(partial(pairs, each, analysis.fitted))))
        levels = cells.max() // len(times) + 1
        if len(cells) > 0.8 * len(times) * levels and combinations * int(levels) < 2**40:
            found, combinations = [*found, each], combinations * int(levels)
    return found
