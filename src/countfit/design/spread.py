"""Exact summaries of one numeric variable over a whole table, from small sums for each partition."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.frame import Frame
from countfit.data.lazy import cached_property
from countfit.data.table import Table
from countfit.errors import CountfitError

BINS = 4096
MOST_DISTINCT = 100_000  # that one partition sends back


@dataclass(frozen=True)
class ColumnSummary:
    table: Table
    read: Callable[[Frame], tuple[Array, Array]]  # a partition's values and their frequencies

    def _map(self, function: Callable[[Array, Array], Any]) -> list[Any]:
        read = self.read
        return self.table.map(lambda frame: function(*read(frame)))

    def total(self, function: Callable[[Array], Array]) -> Any:
        return sum(self._map(lambda x, frequency: function(x) @ frequency))

    @cached_property
    def count(self) -> float:
        count = float(self.total(np.ones_like))
        if not count:
            raise CountfitError("no rows are left. Check the columns for missing values.")
        return count

    def range(self) -> list[float]:
        lows, highs = zip(
            *self._map(lambda x, _: (x.min(initial=np.inf), x.max(initial=-np.inf))), strict=True
        )
        return [float(min(lows)), float(max(highs))]

    def distinct(self, most: int) -> Array:
        """The distinct values in order or, if there are more than `most`, that many at even steps in rank.

        The least and the greatest are kept. How the rows are split into partitions makes no difference.
        """
        size = max(most, MOST_DISTINCT)
        values = _sample_distinct(np.concatenate(self._map(lambda x, _: _sample_distinct(x, size))), size)
        return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(np.intp)]

    def quantiles(self, probabilities: Array, low: float, high: float) -> Array:
        """R's default quantiles of the values from `low` to `high`.

        They are rounded as R's are, since that decides the band of a value that lies on a break.
        """
        if not len(probabilities):
            return probabilities
        places = 1 + probabilities * (self.total(lambda x: 1.0 * ((x >= low) & (x <= high))) - 1)
        below, above = np.split(self._ranked(np.r_[np.floor(places), np.ceil(places)] - 1, low, high), 2)
        share = places % 1
        return np.where(below == above, below, (1 - share) * below + share * above)

    def _ranked(self, ranks: Array, low: float, high: float) -> Array:
        """The values of given ranks, by narrowing a histogram around each until one value is left."""
        searches = [(low, high, rank) for rank in ranks]
        while spans := list({(low, high) for low, high, _ in searches if low < high}):
            found = np.array(self._map(partial(_histograms, spans)))
            totals = found[:, :, 0].sum(0).cumsum(-1)
            lows, highs = found[:, :, 1].min(0), found[:, :, 2].max(0)
            for k, (low, high, rank) in enumerate(searches):
                if low < high:
                    span = spans.index((low, high))
                    held = min(np.searchsorted(totals[span], rank, side="right"), BINS - 1)
                    before = totals[span, held - 1] if held else 0.0
                    searches[k] = (lows[span, held], highs[span, held], rank - before)
        return np.array([low for low, _, _ in searches])


def _sample_distinct(x: Array, size: int) -> Array:
    """The two ends and the `size` distinct values of lowest hash, so that samples can be merged."""
    values = np.unique(x + 0.0)  # adding zero turns -0 into 0
    if len(values) <= size:
        return values
    chosen = np.argpartition(pd.util.hash_array(values), size)[:size]
    return values[np.union1d(chosen, [0, len(values) - 1])]


def _histograms(spans: list[tuple[float, float]], x: Array, frequency: Array) -> Array:
    """For each span and bin: how many values it holds, the least, and the greatest."""
    found = np.empty((len(spans), 3, BINS))
    for (low, high), (counts, least, greatest) in zip(spans, found, strict=True):
        inside = np.flatnonzero((x >= low) & (x <= high))
        values = x[inside]
        bins = ((values - low) / (high - low) * (BINS - 1)).astype(np.intp)
        counts[:], least[:], greatest[:] = np.bincount(bins, frequency[inside], BINS), np.inf, -np.inf
        np.minimum.at(least, bins, values)
        np.maximum.at(greatest, bins, values)
    return found
