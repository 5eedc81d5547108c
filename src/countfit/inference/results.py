"""A table of results. Every table of estimates has the same column names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array, PerRow
from countfit.data.labels import index_of
from countfit.inference.errors.covariance import Errors
from countfit.inference.tails import critical, two_sided
from countfit.phrases import percent

ESTIMATE_COLUMNS = ("estimate", "se", "statistic", "p", "lower", "upper")


@dataclass(frozen=True)
class ResultTable:
    key: Any  # what the rows are, such as "term"
    names: Sequence[Any]
    columns: Mapping[str, Array]
    label: str  # its method in brief, for the table's corner
    method: str
    df: Array | None = None  # of each row's t test
    notes: Sequence[str] = ()  # on rows that have no estimate

    @property
    def _index(self) -> pd.Index:
        if isinstance(self.key, tuple):
            return pd.MultiIndex.from_tuples(self.names, names=self.key)
        return index_of(self.names, self.key)

    def frame(self) -> pd.DataFrame:
        columns = list(enumerate(self.columns.values()))
        numbers = np.array([column for _, column in columns if column.dtype == float])
        table = pd.DataFrame(numbers.T, self._index, copy=False)
        for place, column in columns:
            if column.dtype != float:
                table.insert(place, -1 - place, index_of(column.tolist()).values)
        table.columns = index_of(list(self.columns), self.label)
        table.attrs["method"] = self.method
        if self.df is not None and np.isfinite(self.df).any():
            table.attrs["df"] = {
                name: df for name, df in zip(self.names, self.df.tolist(), strict=True) if df > 0
            }
        if self.notes:
            table.attrs["notes"] = list(self.notes)
        return table

    def rows(self) -> dict[Any, dict[str, Any]]:
        cells = zip(*(column.tolist() for column in self.columns.values()), strict=True)
        rows = (dict(zip(self.columns, row, strict=True)) for row in cells)
        return dict(zip(self.names, rows, strict=True))


def wald_columns(values: Array, errors: Array, df: PerRow, level: float) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        statistic, half = values / errors, critical(level, df) * errors
        columns = values, errors, statistic, two_sided(statistic, df), values - half, values + half
    return dict(zip(ESTIMATE_COLUMNS, columns, strict=True))


def describe_method(errors: Errors, level: float, interval: str) -> str:
    tests = "z tests" if np.isinf(errors.df) else f"t tests on {errors.df:,.0f} df"
    if errors.has_own_df:
        tests = "t tests, each with its own degrees of freedom"
    return f"{percent(level)} {interval} intervals; {errors.method}; {tests}"
