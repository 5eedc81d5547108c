"""Rows that are not data: empty ones, and footnotes below the table."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.files.raw import Columns
from countfit.phrases import name_rows, plural, quote

_SOURCE = re.compile(r"\s*(data )?sources?\s*:", re.I)
_MARKED = re.compile(r"\s*((foot)?notes?\s*:|[*†‡©]|# |```|---|\(\d+ rows)", re.I)
_NUMBER = re.compile(r"\s*[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?\s*")
_SENTENCE = 6  # words


def is_number(cell: str | None) -> bool:
    return bool(cell and _NUMBER.fullmatch(cell))


def is_prose(cells: Sequence[str | None]) -> bool:
    """Whether a line reads like a footnote, although its commas may have split it into cells."""
    first, filled = cells[0] or "", [cell for cell in cells if cell]
    if _SOURCE.match(first):
        return True
    if any(map(is_number, filled)):
        return False
    is_sentence = len(first.split()) > 1 and sum(len(cell.split()) for cell in filled) >= _SENTENCE
    return is_sentence or bool(_MARKED.match(first))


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
    """Footnotes do not fit the columns. Nor may a row of missing values, so there must be a further sign."""
    filled = np.flatnonzero(~empty)
    end = len(filled)
    numeric = [i for i in columns if end and is_number(columns[i][int(filled[0])].as_py())]
    for k in range(len(filled) - 1, 0, -1):
        row = int(filled[k])
        first, *rest = cells = [columns[i][row].as_py() for i in range(len(columns))]
        is_alone = not any(cell and cell.strip() for cell in rest)
        set_apart = is_alone and rest and (rest[0] is None or empty[row - 1]) and " " in first.strip()
        misfits = is_alone or cells[-1] is None or any(cells[i] and not is_number(cells[i]) for i in numeric)
        if set_apart or _SOURCE.match(first) or (misfits and is_prose(cells)):
            end = k
        elif not (is_alone and rest):
            break
    return int(filled[end - 1]) + 1 if end else 0


def may_end_in_footnote(columns: Columns) -> bool:
    """Given the first column and any others."""
    first, *rest = (columns[i][-1].as_py() for i in sorted(columns))
    return is_prose([first]) or not (any(cell.strip() for cell in rest) or is_number(first))


def short_row_notes(last_column: pa.ChunkedArray) -> list[str]:
    if not last_column.null_count:
        return []
    rows = np.flatnonzero(last_column.is_null().to_numpy())
    return [
        f"There are fewer cells than column names in {name_rows(rows[:5].tolist(), len(rows))}. "
        "The last columns were taken to be the missing ones."
    ]
