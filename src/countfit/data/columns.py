"""One column from pandas, polars, Arrow or NumPy, as either numbers or a factor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.dates import date_name
from countfit.errors import CountfitError
from countfit.phrases import quote

DENSE_CODE_RANGE = 4  # integers that span at most this many times their number are coded without hashing
EXACT_FLOATS = 2**53  # From here on, neighbouring whole numbers become the same float.


@dataclass(frozen=True)
class Factor:
    """Integer codes into `levels`, with -1 for missing. Levels may be unused and unsorted."""

    codes: Array
    levels: Array
    own_order: bool = False
    is_text: bool = False  # plain text, which nobody has declared to be categories
    is_date: bool = False  # dates, named like 2021-05-03 or 2021-05-03 10:30:00, or times or durations
    reference: Any = None
    is_number: bool = False  # The column is numeric, and these levels keep what floats would lose.
    numbers: Mapping[str, float] | None = None  # what each level is where a number is needed, as in Stata

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Factor":
        return Factor(**vars(self) | {"codes": self.codes[rows]})  # several times quicker than `replace`

    def renamed(self, levels: Sequence[Any] | Array) -> "Factor":
        """With a new value for each level. Levels that are given the same value become one."""
        values = levels if isinstance(levels, np.ndarray) else np.array(levels, dtype=object)
        places, distinct = pd.factorize(values)
        if len(distinct) == len(values):
            return replace(self, levels=values)
        return replace(self, codes=np.append(places, -1)[self.codes], levels=distinct)


Column: TypeAlias = Array | Factor


def level_name(level: Any) -> str:
    """A level as it is printed. As in R, 2.0 is '2' and a fraction has 15 digits; identifiers have all."""
    if isinstance(level, str):
        return level
    if isinstance(level, float | np.floating):
        number = float(level)
        return str(int(number)) if number.is_integer() and abs(number) < 1e21 else f"{number:.15g}"
    if isinstance(level, date | np.datetime64):
        return date_name(pd.Timestamp(level) if isinstance(level, np.datetime64) else level)
    return str(pd.Timedelta(level) if isinstance(level, timedelta | np.timedelta64) else level)


def as_factor(column: Column) -> Factor:
    if isinstance(column, Factor):
        return replace(column, is_text=False, is_date=False)
    if column.dtype.kind == "b":
        return Factor(column.view(np.int8), np.array([False, True]))
    if column.dtype.kind == "i" and len(column):
        low, high = int(column.min()), int(column.max())
        if high - low < DENSE_CODE_RANGE * len(column):
            codes = column.astype(np.intp, copy=False)
            return Factor(codes - low if low else codes, low + np.arange(high - low + 1))
    factor = Factor(*pd.factorize(column))
    if column.dtype == float and (factor.levels != np.rint(factor.levels)).any():
        # Values with one name, such as 0.3 and 0.1 + 0.2, are one level, as in R.
        return factor.renamed(np.array([float(level_name(level)) for level in factor.levels.tolist()]))
    return factor


def as_column(values: Any, name: str) -> Column:
    """Convert without copying where the storage allows; missing numbers become NaN."""
    library = type(values).__module__.partition(".")[0]
    if library == "polars":
        kind = type(values.dtype).__name__
        if kind in ("Int128", "UInt128", "Object"):  # Arrow has no such types.
            return as_column(values.to_list(), name)
        return _from_arrow(values.to_arrow(), name, keep_order=kind == "Enum")
    if library == "pyarrow":
        return _from_arrow(values, name, keep_order=True)
    if isinstance(values, np.ma.MaskedArray) or not hasattr(values, "ndim"):
        listed, values = values, pd.Series(values)
        if values.dtype == float and values.abs().max() >= EXACT_FLOATS:  # A gap has made integers floats.
            values = pd.Series(listed.tolist() if hasattr(listed, "tolist") else listed, dtype=object)
    if values.ndim != 1:
        raise CountfitError(
            f"Column {quote(name)} is repeated or not one-dimensional. Give each column its own name."
        )
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and not dtype.isnative:  # pandas cannot hash big-endian arrays.
        values = np.asarray(values).astype(dtype.newbyteorder("="))
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        numbers = values if isinstance(values, np.ndarray) else values.values
        return as_factor(numbers) if dtype.kind == "b" else numbers
    return _from_pandas(values if isinstance(values, pd.Series) else pd.Series(values), name)


def _from_pandas(series: pd.Series, name: str) -> Column:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _coded(series.array.codes, dtype.categories, own_order=True)
    if isinstance(dtype, pd.ArrowDtype) or getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(series.array.__arrow_array__(), name, keep_order=True)
    if dtype.kind in "iu" and not series.hasnans:
        return series.to_numpy(dtype=np.uint64 if dtype.name == "UInt64" else np.int64)
    if dtype.kind in "fiu":
        numbers = series.to_numpy(dtype=float, na_value=np.nan)
        if dtype.kind == "f" or not _is_rounded(numbers):
            return numbers
    try:
        codes, levels = pd.factorize(series)
    except TypeError:
        raise _unusable(name, "lists or other objects") from None
    held = pd.api.types.infer_dtype(levels)
    if held in ("integer", "floating", "mixed-integer-float", "decimal"):
        numbers = np.asarray(levels, dtype=float)
        if held != "floating" and _is_rounded(numbers) and (numbers == np.rint(numbers)).all():
            return _long_integers(codes, levels.tolist())
        return np.append(numbers, np.nan)[codes]
    if held == "boolean":
        return Factor(codes, np.asarray(levels, dtype=bool))
    if held == "complex":
        raise _unusable(name, "complex numbers")
    is_date = held.startswith(("date", "time", "period"))
    return _coded(codes, levels, is_text=not is_date, is_date=is_date)


def _is_rounded(numbers: Array) -> bool:
    return bool(((abs(numbers) >= EXACT_FLOATS) & (abs(numbers) < np.inf)).any())


def _long_integers(codes: Array, levels: list[Any]) -> Factor:
    whole = [int(level) for level in levels]
    if max(map(abs, whole)) < 2**63:
        return Factor(codes, np.array(whole, dtype=np.int64), is_number=True)
    return Factor(codes, np.array([*map(str, whole)], dtype=object), is_number=True)


def _from_arrow(values: Any, name: str, keep_order: bool) -> Column:
    import pyarrow as pa

    kind = values.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        numbers = values.to_numpy(zero_copy_only=False)
        if pa.types.is_integer(kind) and values.null_count and _is_rounded(numbers):
            return as_column(values.to_pandas(integer_object_nulls=True), name)
        return numbers
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)
    if not (is_text or pa.types.is_dictionary(kind)):
        return as_column(values.to_pandas(), name)
    # Each chunk's indices may be too narrow to number the levels of all chunks together.
    coded = values.dictionary_encode() if is_text else values.cast(pa.dictionary(pa.int32(), kind.value_type))
    if isinstance(coded, pa.ChunkedArray):
        # An empty column has no chunks, which older versions of pyarrow cannot combine.
        chunks = coded.chunks or [pa.nulls(0, coded.type)]
        coded = chunks[0] if len(chunks) == 1 else coded.combine_chunks()
    codes = (coded.indices.fill_null(-1) if coded.indices.null_count else coded.indices).to_numpy()
    if coded.dictionary.null_count:
        codes = np.append(np.where(coded.dictionary.is_null(), -1, np.arange(len(coded.dictionary))), -1)[
            codes
        ]
    # Before version 25, pyarrow cannot convert an empty dictionary of large strings.
    levels = coded.dictionary.to_numpy(zero_copy_only=False) if len(coded.dictionary) else np.empty(0, object)
    return _coded(codes, levels, own_order=keep_order and not is_text, is_text=is_text)


def _coded(codes: Array, levels: Any, **traits: Any) -> Factor:
    """Numbers and text stay as they are. Anything else, such as dates or intervals, becomes its name."""
    values = np.asarray(getattr(levels, "array", levels))
    factor = Factor(codes, values, **traits)
    if values.dtype.kind in "fiub" or pd.api.types.infer_dtype(values, skipna=False) in ("string", "empty"):
        return factor
    return factor.renamed([level_name(level) for level in levels])


def _unusable(name: str, content: str) -> CountfitError:
    return CountfitError(f"Column {quote(name)} holds {content}. Convert it to numbers or text.")
