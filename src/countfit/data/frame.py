"""A view of some rows of a table in memory. Columns are converted once, when first asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array, PerRow
from countfit.data.columns import Column, Factor, as_column, as_factor
from countfit.data.lazy import cached_property
from countfit.data.meaning import labels_of, values_of, with_reading
from countfit.data.readings import Reading, readings_of
from countfit.errors import CountfitError, RowError
from countfit.phrases import quote


def _glimpse(column: Column) -> bytes:
    return b"" if isinstance(column, Factor) else column[:: len(column) // 256 + 1].tobytes()


@dataclass
class Store:
    """The user's data, never changed, with the columns converted so far."""

    data: Any
    names: dict[str, Any]  # a column's name in formulas, and its key in `data`
    length: int
    start: int = 0  # how many rows stand in earlier partitions
    stored: dict[str, Column] = field(default_factory=dict)  # before text is taken for numbers or dates
    columns: dict[str, Column] = field(default_factory=dict)
    factors: dict[str, Factor] = field(default_factory=dict)
    glimpses: dict[str, bytes] = field(default_factory=dict)  # of each numeric column, as first seen
    memo: dict[Any, Any] = field(default_factory=dict)  # what one pass worked out and the next needs

    @classmethod
    def of(cls, data: Any, start: int = 0) -> "Store":
        if isinstance(data, pd.DataFrame):
            # A shallow copy keeps later changes to the user's frame out of the fit.
            names = {str(key): key for key in data.columns.tolist()}
            return cls(data.copy(deep=False), names, len(data), start)
        if isinstance(data, Mapping):
            return cls._of_mapping(data)
        if type(data).__name__ == "LazyFrame":
            data = data.collect()
        keys = getattr(data, "column_names", None) or getattr(data, "columns", None)
        if keys is None:
            raise CountfitError(
                f"The data must be a pandas, polars, Arrow or Dask table, or a dict of arrays, not a "
                f"{type(data).__name__}. For a file, use countfit.read(path)."
            )
        return cls(data, {key: key for key in keys}, len(data), start)

    @classmethod
    def _of_mapping(cls, data: Mapping[Any, Any]) -> "Store":
        indexes = [values.index for values in data.values() if isinstance(values, pd.Series)]
        if not all(index.equals(indexes[0]) for index in indexes):
            raise CountfitError(
                "The Series in this dict have different indexes. Align them with pandas.DataFrame(data), "
                "or pass their arrays to pair them by position."
            )
        lengths = {key: len(values) for key, values in data.items() if not np.isscalar(values)}
        length = max(lengths.values(), default=1)
        for key, size in lengths.items():
            if size != length:
                raise CountfitError(
                    f"Column {quote(key)} has {size:,} values but another has {length:,}. "
                    "Give every column the same length."
                )
        columns = {key: values if key in lengths else [values] * length for key, values in data.items()}
        return cls(columns, {str(key): key for key in data}, length)

    @property
    def index(self) -> pd.Index:
        if isinstance(self.data, pd.DataFrame):
            return self.data.index
        return pd.RangeIndex(self.start, self.start + self.length)

    @cached_property
    def _readings(self) -> dict[str, Reading]:
        return readings_of(self.data)

    def _stored(self, name: str) -> Column:
        if name not in self.stored:
            column = as_column(self.data[self.names[name]], name)
            self.stored[name] = with_reading(column, self._readings.get(name, Reading()))
        return self.stored[name]

    def column(self, name: str) -> Column:
        if name not in self.columns:
            column = values_of(self._stored(name))
            self.glimpses[name], self.columns[name] = _glimpse(column), column
        return self.columns[name]

    def require_unchanged(self) -> None:
        """NumPy arrays, and frames before pandas 3, share their memory with the fit."""
        for name, glimpse in list(self.glimpses.items()):
            if name in self.columns and _glimpse(self.columns[name]) != glimpse:
                raise CountfitError(
                    f"Column {quote(name)} was changed in place after fitting. Fit the model again."
                )

    def factor(self, name: str) -> Factor:
        if name not in self.factors:
            self.factors[name] = labels_of(self._stored(name), self._readings.get(name, Reading()), name)
        return self.factors[name]


@dataclass(frozen=True)
class Frame:
    """Rows of a store, with some columns perhaps set to other values."""

    store: Store
    rows: range | Array
    overrides: Mapping[str, Column] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Any, start: int = 0) -> "Frame":
        store = Store.of(data, start)
        return cls(store, range(store.length))

    @classmethod
    def bare(cls, rows: range | Array, columns: Mapping[str, Column] | None = None) -> "Frame":
        """Rows of no table, with only the given columns."""
        return cls(Store.of({}), rows, columns or {})

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Column:
        if name in self.overrides:
            return self.overrides[name]
        return self.store.column(name)[self.selector]

    def factor(self, name: str) -> Factor:
        if name in self.overrides:
            return as_factor(self.overrides[name])
        return self.store.factor(name)[self.selector]

    @cached_property
    def selector(self) -> slice | Array:
        rows = self.rows
        return slice(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows

    @property
    def positions(self) -> Array:
        """Where each row stands in the whole table, from 0."""
        rows = self.rows
        local = np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows
        return local + self.store.start

    def take(self, rows: slice | Array) -> "Frame":
        """A slice of the rows, or those at the given integer positions."""
        own: Any = self.rows
        is_arithmetic = isinstance(own, range) and not isinstance(rows, slice)
        chosen = own.start + own.step * rows if is_arithmetic else own[rows]
        return Frame(self.store, chosen, {name: column[rows] for name, column in self.overrides.items()})

    def assign(self, columns: Mapping[str, Column]) -> "Frame":
        return Frame(self.store, self.rows, {**self.overrides, **columns})

    def fill(self, values: Mapping[str, Any]) -> "Frame":
        """The same rows, with each named column set to one value."""
        columns = {name: as_column([value], name) for name, value in values.items()}
        first = np.zeros(len(self), dtype=np.intp)
        return self.assign({name: column[first] for name, column in columns.items()})

    def error(self, bad: Array, problem: str, remedy: str) -> RowError:
        found = np.sort(self.positions[bad])
        return RowError(problem, found[:5].tolist(), len(found), remedy)

    def refuse(self, bad: PerRow, problem: str, remedy: str) -> None:
        """Raise an error that names the rows where `bad` holds, if there are any."""
        if bad.any():
            raise self.error(bad, problem, remedy)
