"""One column from pandas, polars, Arrow or NumPy, as either numbers or a factor."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.errors import CountfitError
from countfit.phrases import quote

DENSE_CODE_RANGE = 4  # integers that span at most this many times their number are coded without hashing


@dataclass(frozen=True)
class Factor:
    """Integer codes into `levels`, with -1 for missing. Levels may be unused and unsorted."""

    codes: Array
    levels: Array
    own_order: bool = False
    is_text: bool = False  # plain text, which nobody has declared to be categories
    is_date: bool = False
    reference: Any = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Factor":
        return Factor(
            self.codes[rows], self.levels, self.own_order, self.is_text, self.is_date, self.reference
        )


Column: TypeAlias = Array | Factor


def level_name(level: Any) -> str:
    """A level as it is printed; 2.0 is '2', as in R."""
    if isinstance(level, float | np.floating):
        return f"{level:.15g}"
    return str(level)


def as_factor(column: Column) -> Factor:
    if isinstance(column, Factor):
        return replace(column, is_text=False, is_date=False)
    if column.dtype.kind == "b":
        return Factor(column.view(np.int8), np.array([False, True]))
    if column.dtype.kind == "i" and len(column):
        low, high = int(column.min()), int(column.max())
        if high - low < DENSE_CODE_RANGE * len(column):
            codes = column.astype(np.intp, copy=False)
            return Factor(codes - low if low else codes, np.arange(low, high + 1))
    return Factor(*pd.factorize(column))


def as_column(values: Any, name: str) -> Column:
    """Convert without copying where the storage allows; missing numbers become NaN."""
    library = type(values).__module__.partition(".")[0]
    if library == "polars":
        return _from_arrow(values.to_arrow(), name, keep_order=type(values.dtype).__name__ == "Enum")
    if library == "pyarrow":
        return _from_arrow(values, name, keep_order=True)
    if isinstance(values, np.ma.MaskedArray) or not hasattr(values, "ndim"):
        values = pd.Series(values)
    if values.ndim != 1:
        raise CountfitError(
            f"Column {quote(name)} is repeated or not one-dimensional. Give each column its own name."
        )
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        numbers = values if isinstance(values, np.ndarray) else values.values
        return as_factor(numbers) if dtype.kind == "b" else numbers
    return _from_pandas(values if isinstance(values, pd.Series) else pd.Series(values), name)


def _from_pandas(series: pd.Series, name: str) -> Column:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return Factor(series.array.codes, _level_array(dtype.categories), own_order=True)
    if isinstance(dtype, pd.ArrowDtype) or getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(series.array.__arrow_array__(), name, keep_order=True)
    if dtype.kind in "iu" and not series.hasnans:
        return series.to_numpy(dtype=np.int64)
    if dtype.kind in "fiu":
        return series.to_numpy(dtype=float, na_value=np.nan)
    try:
        codes, levels = pd.factorize(series)
    except TypeError:
        raise _unusable(name, "lists or other objects") from None
    held = pd.api.types.infer_dtype(levels)
    if held in ("integer", "floating", "mixed-integer-float", "decimal"):
        return np.append(np.asarray(levels, dtype=float), np.nan)[codes]
    if held == "boolean":
        return Factor(codes, np.asarray(levels, dtype=bool))
    if held == "complex":
        raise _unusable(name, "complex numbers")
    if held != "string":
        merged, levels = pd.factorize(np.array([str(level) for level in levels], dtype=object))
        codes = np.append(merged, -1)[codes]
    is_date = held.startswith(("date", "time", "period"))
    return Factor(codes, _level_array(levels), is_text=not is_date, is_date=is_date)


def _from_arrow(values: Any, name: str, keep_order: bool) -> Column:
    import pyarrow as pa

    kind = values.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return values.to_numpy(zero_copy_only=False)
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)
    if not (is_text or pa.types.is_dictionary(kind)):
        return as_column(values.to_pandas(), name)
    coded = values.dictionary_encode() if is_text else values
    if isinstance(coded, pa.ChunkedArray):
        coded = coded.chunk(0) if coded.num_chunks == 1 else coded.combine_chunks()
    indices = coded.indices
    if indices.null_count or not pa.types.is_signed_integer(indices.type):
        indices = indices.cast(pa.int32()).fill_null(-1)
    levels = _level_array(coded.dictionary.to_numpy(zero_copy_only=False))
    return Factor(indices.to_numpy(), levels, own_order=keep_order and not is_text, is_text=is_text)


def _level_array(levels: Any) -> Array:
    """Numbers and text stay as they are; anything else, such as intervals, becomes its text."""
    values = np.asarray(getattr(levels, "array", levels))
    if values.dtype.kind in "fiub" or all(isinstance(value, str) for value in values):
        return values
    return np.array([str(level) for level in levels], dtype=object)


def _unusable(name: str, content: str) -> CountfitError:
    return CountfitError(f"Column {quote(name)} holds {content}. Convert it to numbers or text.")
