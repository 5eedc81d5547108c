"""What every format hands over: column names, and cells on demand."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.columns import level_name
from countfit.data.lazy import cached_property

Columns = dict[int, pa.ChunkedArray]  # by position in the file

EITHER_WAY = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 and 1.234: a thousand or so, or just over one

# Below this size every column is loaded and searched for totals, since that costs next to nothing.
LARGE_BYTES = 4_000_000
MOST_LABEL_COLUMNS = 4


def is_numeric(values: pa.ChunkedArray) -> bool:
    return pa.types.is_integer(values.type) or pa.types.is_floating(values.type)


def is_text(values: pa.ChunkedArray | pa.Field) -> bool:
    """Whether the values are text, either plain or as categories."""
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = values.type
    if not (pa.types.is_timestamp(kind) or pa.types.is_duration(kind)):  # Arrow would drop a duration's unit.
        with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, structs and raw bytes
            return values.cast(pa.string())
        return pa.chunked_array([[None if v is None else str(v) for v in values.to_pylist()]], pa.string())
    distinct = values.unique().drop_null()
    names = pa.array([level_name(value) for value in distinct.to_pandas()], pa.string())
    return pc.take(names, pc.index_in(values, distinct))


@dataclass(frozen=True)
class RawTable:
    names: list[str]  # as written: perhaps empty, padded or repeated
    load: Callable[[Sequence[int]], Columns]  # gives at least the columns asked for
    notes: list[str] = field(default_factory=list)
    typed: bool = False  # otherwise every cell is text, and null only where a line ended early
    large: bool = False
    separator: str | None = None  # None unless the file is delimited text
    exact: frozenset[int] = frozenset()  # a workbook's columns of true numbers, where a point is decimal
    top: Sequence[Sequence[str]] = ()  # the first data rows, which show how numbers are written
    label_columns: Sequence[int] = ()  # where a large table is likely to have a word such as Total
    codes: Mapping[int, dict[str, float]] = field(default_factory=dict)  # behind Stata's labels, by column
    ending: str = ""  # the last lines, which show a totals label without loading its column

    @cached_property
    def decimal_mark(self) -> str | None:
        """The one that the first rows show beyond doubt, in any column."""
        cells = {cell.strip() for row in self.top for cell in row if "," in cell or "." in cell}
        decimals = (re.fullmatch(r"[+-]?\d+([.,])\d+", cell) for cell in cells)
        marks = {match[1] for match in decimals if match and not re.fullmatch(EITHER_WAY, match[0])}
        return marks.pop() if len(marks) == 1 else None
