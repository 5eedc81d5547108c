"""Write data frames as an Excel workbook."""

import math
from collections.abc import Iterable
from datetime import date, datetime, time
from typing import IO, Any

import numpy as np
import pandas as pd

from countfit.errors import CountfitError

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_576, 16_384, 32_767
LONG_INTEGER = 10**15  # Excel would lose its last digits.


def new_workbook(file: Any, **options: Any) -> Any:
    """One in which text stays text, and never becomes a formula or a link."""
    from xlsxwriter import Workbook  # late, as few runs need it

    return Workbook(file, {"strings_to_formulas": False, "strings_to_urls": False, **options})


def write_workbook(tables: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    options = {"constant_memory": True, "remove_timezone": True, "default_date_format": "yyyy-mm-dd"}
    with new_workbook(file, **options) as book:
        sheet, row, notes = book.add_worksheet("Table"), 0, list[str]()
        for table in tables:
            if row + len(table) >= MOST_ROWS or table.shape[1] > MOST_COLUMNS:
                raise CountfitError(
                    f"A sheet holds {MOST_ROWS - 1:,} rows and {MOST_COLUMNS:,} columns at most. Write .csv "
                    "or .parquet."
                )
            if not row:
                _lay_out(book, sheet, table)
            for cells in table.itertuples(index=False, name=None):
                row += 1
                for column, value in enumerate(cells):
                    _write_cell(sheet, row, column, value)
            notes += [*filter(None, [table.attrs.get("method")]), *table.attrs.get("notes", [])]
        if notes:
            sheet = book.add_worksheet("Notes")
            wrapped = book.add_format({"text_wrap": True, "valign": "top"})
            sheet.set_column(0, 0, 100)
            for row, note in enumerate(dict.fromkeys(notes)):
                sheet.set_row(row, 15 * (1 + len(note) // 90))  # Not every program fits a row to its text.
                sheet.write_string(row, 0, note, wrapped)


def _lay_out(book: Any, sheet: Any, table: pd.DataFrame) -> None:
    sheet.freeze_panes(1, 0)
    for column, (name, values) in enumerate(table.items()):
        is_number = values.dtype.kind in "fiu"
        longest = max((len(str(value)) for value in values[:200]), default=0)
        sheet.set_column(column, column, min(max(len(str(name)), 10 if is_number else longest) + 2, 50))
        sheet.write_string(
            0,
            column,
            str(name),
            book.add_format({"bold": True, "bottom": 1, "align": "right" if is_number else "left"}),
        )


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    if isinstance(value, np.generic):
        value = value.item()
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return
    is_number = (isinstance(value, float) and math.isfinite(value)) or (
        isinstance(value, int) and abs(value) < LONG_INTEGER
    )
    has_time = isinstance(value, datetime) and value.time() != time()
    if is_number or (isinstance(value, date) and value.year >= 1900 and not has_time):
        sheet.write(row, column, value)
    elif sheet.write_string(row, column, str(value)):
        raise CountfitError(
            f"A cell holds {MOST_CHARACTERS:,} characters at most, and one in row {row:,} has more. Write "
            ".csv."
        )
