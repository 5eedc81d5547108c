"""What every format hands over: column names, and cells on demand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

Columns = dict[int, pa.ChunkedArray]  # by position in the file

# Below this size every column is loaded and searched for totals, since that costs next to nothing.
LARGE_BYTES = 4_000_000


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
    ending: str = ""  # the last lines, which show a totals label without loading its column
