"""A bounded sample of the observations, and ways to cut its values into groups."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.columns import Factor
from countfit.data.table import require_columns
from countfit.design.block import Block
from countfit.design.dates import DAY
from countfit.design.evaluate import numbers_or_dates
from countfit.design.sample import observations
from countfit.design.syntax import Name
from countfit.design.usage import date_columns, factor_columns, stepped_columns
from countfit.inference.analysis import Analysis
from countfit.present.labels import labels_of

SAMPLE = 20_000
MOST_LEVELS = 24

Columns = dict[str, Array]


def joined(pieces: Sequence[Columns]) -> Columns:
    pieces = [piece for piece in pieces if piece]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def sample(analysis: Analysis, read: Callable[[Block], Columns], size: int = SAMPLE) -> Columns:
    """What `read` finds in about `size` observations, or in all if there are fewer."""
    return analysis.rows.gather(partial(read_some, read, analysis.stride(size)), joined)


def read_some(read: Callable[[Block], Columns], stride: float, block: Block) -> Columns:
    some = observations(block, stride)
    return read(some) if len(some) else {}


def sample_note(analysis: Analysis, size: int = SAMPLE) -> str:
    return f"{size:,} of {analysis.nobs:,} observations" if analysis.nobs > size else ""


def column_values(block: Block, name: str, dates: Collection[str] = ()) -> Array:
    """A copy of a column's values that refers to nothing else, so that it can leave a worker."""
    frame = block.frame
    require_columns([name], list(frame.store.names))
    column = numbers_or_dates(Name(name), frame, {}) if name in dates else frame[name]
    if not isinstance(column, Factor):
        return column.copy()
    values = column.levels.take(column.codes)
    return np.where(column.codes < 0, np.array(None), values) if (column.codes < 0).any() else values


def equal_bins(values: Array, count: int) -> Array:
    """Cuts for `np.searchsorted` that give up to `count` bins about equal shares, and never part ties."""
    distinct = np.unique(values)
    if len(distinct) <= count:
        return distinct[:-1]
    return np.unique(np.quantile(values, np.arange(1, count) / count, method="lower"))


@dataclass(frozen=True)
class Axis:
    """A column as a plot's horizontal axis. Levels stand at 0, 1, 2, ..."""

    name: str  # as it is shown
    places: Array  # of the sample's rows; NaN for a gap, or a level that is not shown
    levels: Array | None = None
    hidden: int = 0
    is_date: bool = False  # then the places are days since 1970
    is_stepped: bool = False  # then a prediction may exist only at values that the column has
    ticks: list[str] | None = None  # the levels as they are shown

    def values(self, places: Array) -> list[Any]:
        """What a numeric column holds at these places."""
        if not self.is_date:
            return places.tolist()
        return list(pd.to_datetime((places * DAY).round(), unit="s"))

    @property
    def note(self) -> str:
        return f"{self.hidden:,} rarer levels of {self.name} are not shown" if self.hidden else ""

    @staticmethod
    def of(analysis: Analysis, name: str, values: Array, most: int = MOST_LEVELS) -> "Axis":
        known, labels = factor_columns(analysis.design).get(name), labels_of(analysis)
        if known is not None:
            levels, counts = known.values, known.counts
        elif values.dtype.kind in "fiu" and len(np.unique(values)) > 2:
            dates, stepped = date_columns(analysis.design), stepped_columns(analysis.design)
            return Axis(
                labels.with_unit(name),
                values.astype(float),
                is_date=name in dates,
                is_stepped=name in stepped,
            )
        else:
            levels, counts = np.unique(values[~pd.isna(values)], return_counts=True)
        shown = levels[np.sort(np.argsort(-counts, kind="stable")[:most])]
        places = pd.Index(shown, dtype=object).get_indexer(pd.Index(values, dtype=object))
        ticks = [labels.level(name, level) for level in shown.tolist()]
        return Axis(
            labels.with_unit(name),
            np.where(places < 0, np.nan, places),
            shown,
            len(levels) - len(shown),
            ticks=ticks,
        )
