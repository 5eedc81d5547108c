"""A table of results. Every table of estimates has the same column names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.inference.covariance import Errors
from countfit.inference.tails import critical, two_sided
from countfit.phrases import percent

ESTIMATE_COLUMNS = ("estimate", "se", "statistic", "p", "lower", "upper")


@dataclass(frozen=True)
class ResultTable:
    key: str  # what the rows are, such as "term"
    names: Sequence[Any]
    columns: Mapping[str, Array]
    label: str  # its method in brief, for the table's corner
    method: str

    def frame(self) -> pd.DataFrame:
        index, header = index_of(self.names, self.key), index_of(list(self.columns), self.label)
        if all(column.dtype == float for column in self.columns.values()):
            table = pd.DataFrame(np.array([*self.columns.values()]).T, index, header, copy=False)
        else:
            table = pd.DataFrame(dict(enumerate(self.columns.values())), index)
            table.columns = header
        table.attrs["method"] = self.method
        return table

    def rows(self) -> dict[Any, dict[str, Any]]:
        cells = zip(*(column.tolist() for column in self.columns.values()), strict=True)
        rows = (dict(zip(self.columns, row, strict=True)) for row in cells)
        return dict(zip(self.names, rows, strict=True))


def index_of(names: Sequence[Any], key: str) -> pd.Index:
    """Simulations fit one formula thousands of times, and pandas is slow to build an index of text."""
    is_reused = 0 < len(names) <= 100 and isinstance(names[0], str)
    return _text_index(tuple(names), key).view() if is_reused else pd.Index(names, name=key)


@lru_cache(maxsize=64)
def _text_index(names: tuple[str, ...], key: str) -> pd.Index:
    return pd.Index(names, name=key)


def wald_columns(values: Array, errors: Array, df: float, level: float) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        statistic, half = values / errors, critical(level, df) * errors
        columns = values, errors, statistic, two_sided(statistic, df), values - half, values + half
    return dict(zip(ESTIMATE_COLUMNS, columns, strict=True))


def describe_method(errors: Errors, level: float, interval: str) -> str:
    tests = "z tests" if np.isinf(errors.df) else f"t tests on {errors.df:,.0f} df"
    return f"{percent(level)} {interval} intervals; {errors.method}; {tests}"
