"""Rows that are not data: empty ones, and footnotes below the table."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.files.raw import Columns
from countfit.phrases import name_rows, plural, quote

_FOOTNOTE = re.compile(r"\s*((sources?|notes?)\s*:|[*†©]|# |```|\(\d+ rows)", re.I)


def is_blank(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True).to_numpy()


def empty_rows(columns: Iterable[pa.ChunkedArray]) -> np.ndarray:
    first, *rest = columns
    empty = is_blank(first)
    for cells in rest:
        if not empty.any():
            break
        empty = empty & is_blank(cells)
    return empty


def drop_padding(columns: Columns) -> tuple[Columns, list[str]]:
    """Remove empty rows and footnotes, given every column of a table of text."""
    empty = empty_rows(columns.values())
    end = _end_of_table(columns, empty)
    notes = []
    if inside := int(empty[:end].sum()):
        notes.append(f"Skipped {plural(inside, 'empty row')}.")
    footnotes = end + np.flatnonzero(~empty[end:])
    if footnotes.size:
        first = columns[0][int(footnotes[0])].as_py()
        notes.append(
            f"Skipped {plural(footnotes.size, 'row')} below the table, starting with {quote(first)}."
        )
    columns = {i: cells[:end] for i, cells in columns.items()}
    return keep_rows(columns, ~empty[:end]), notes


def keep_rows(columns: Columns, keep: np.ndarray) -> Columns:
    return columns if keep.all() else {i: cells.filter(pa.array(keep)) for i, cells in columns.items()}


def _end_of_table(columns: Columns, empty: np.ndarray) -> int:
    """A footnote has only a first cell. So has a row of missing values, so there must be a further sign."""
    filled = np.flatnonzero(~empty)
    end = len(filled)
    for k in range(len(filled) - 1, max(0, len(filled) - 30), -1):
        row = int(filled[k])
        first, *rest = (columns[i][row].as_py() for i in range(len(columns)))
        if any(cell and cell.strip() for cell in rest):
            break
        set_apart = bool(rest) and (rest[0] is None or empty[row - 1]) and " " in first.strip()
        if set_apart or _FOOTNOTE.match(first):
            end = k
    return int(filled[end - 1]) + 1 if end else 0


def short_row_notes(last_column: pa.ChunkedArray) -> list[str]:
    if not last_column.null_count:
        return []
    rows = np.flatnonzero(last_column.is_null().to_numpy())
    return [
        f"There are fewer cells than column names in {name_rows(rows[:5].tolist(), len(rows))}. "
        "The last columns were taken to be the missing ones."
    ]
