"""Workbooks. A sheet is read as text, so that it is tidied exactly as a CSV file is."""

from dataclasses import replace

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.files.header import TOP_ROWS, count_matches, find_header
from countfit.data.files.options import Options
from countfit.data.files.raw import RawTable
from countfit.errors import CountfitError
from countfit.phrases import listing, quote, suggest


def open_workbook(data: pa.Buffer, label: str, options: Options) -> RawTable:
    try:
        book = fastexcel.read_excel(data.to_pybytes())
        if options.sheet is not None:
            name = _named_sheet(book.sheet_names, options.sheet, label)
            return _open_sheet(book, name, label, options)
        name = _likely_sheet(book, options)
        raw = _open_sheet(book, name, label, options)
    except fastexcel.FastExcelError:
        raise CountfitError(
            f"Cannot read {label} as a workbook. It may be damaged or locked with a password."
        ) from None
    others = [quote(other) for other in book.sheet_names if other != name]
    if not others:
        return raw
    note = f"Read sheet {quote(name)}, not {listing(others)}. The `sheet` option chooses another."
    return replace(raw, notes=[note, *raw.notes])


def _named_sheet(names: list[str], sheet: str | int, label: str) -> str:
    if isinstance(sheet, str) and sheet in names:
        return sheet
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    if str(sheet) in names:
        return str(sheet)
    counting = " Positions count from 1." if str(sheet).isdecimal() else ""
    raise CountfitError(
        f"There is no sheet {quote(sheet)} in {label}.{counting} {suggest(sheet, names, 'sheets')}"
    )


def _likely_sheet(book: fastexcel.ExcelReader, options: Options) -> str:
    """The first sheet with the most of the needed names, preferring a visible one that holds a table."""

    def merit(name: str) -> tuple[int, bool, bool, bool]:
        sheet = book.load_sheet(name, header_row=None, n_rows=TOP_ROWS, dtypes="string")
        rows = _top_rows(sheet.to_arrow().columns) if sheet.width else []
        matches = max((count_matches(row, options.needed) for row in rows), default=0)
        return matches, bool(rows), sheet.visible == "visible", sheet.width > 1 and len(rows) > 2

    return max(book.sheet_names, key=merit) if len(book.sheet_names) > 1 else book.sheet_names[0]


def _top_rows(columns: list[pa.Array]) -> list[list[str]]:
    tops = [column[:TOP_ROWS].fill_null("").to_pylist() for column in columns]
    return [list(row) for row in zip(*tops, strict=True)]


def _open_sheet(book: fastexcel.ExcelReader, name: str, label: str, options: Options) -> RawTable:
    cells = _cells(book, name)
    rows = _top_rows(cells)
    at, notes = find_header(rows, options.needed, f"sheet {quote(name)} of {label}")
    # The slices are copied, because older pyarrow garbles sliced text in `if_else`.
    columns = {i: pa.chunked_array([pa.concat_arrays([column[at + 1 :]])]) for i, column in enumerate(cells)}
    # Only cells stored as numbers can be read as booleans. The rest were typed, in some country's style.
    stored = book.load_sheet(name, header_row=None, dtypes="boolean").to_arrow().columns
    pairs = [(text[at + 1 :], flag[at + 1 :].is_valid()) for text, flag in zip(cells, stored, strict=True)]
    exact = frozenset(
        i
        for i, (text, number) in enumerate(pairs)
        if pc.any(pc.match_substring(text.filter(number), ".")).as_py()
    )
    typed_in = _top_rows([pc.if_else(number, "", text) for text, number in pairs])
    return RawTable(rows[at], lambda wanted: columns, notes, exact=exact, top=typed_in)


def _cells(book: fastexcel.ExcelReader, name: str) -> list[pa.Array]:
    sheet = book.load_sheet(name, header_row=None, dtypes="string")
    if not sheet.width:
        return []
    texts, faults = sheet.to_arrow_with_errors()
    numbers = book.load_sheet(name, header_row=None, dtypes="float").to_arrow()
    columns = [_exact(text, number) for text, number in zip(texts.columns, numbers.columns, strict=True)]
    # A failed formula arrives as an empty cell, and would pass for a missing value.
    failed: dict[int, list[int]] = {}
    for fault in faults.errors if faults else []:
        row, column = fault.offset_position
        failed.setdefault(column, []).append(row)
    for column, rows in failed.items():
        places = pc.is_in(pa.array(range(len(texts))), pa.array(rows))
        columns[column] = pc.if_else(places, "#ERROR", columns[column])
    return columns


def _exact(text: pa.Array, number: pa.Array) -> pa.Array:
    """fastexcel rounds a number to nine decimals when it gives it as text, so put the digits back."""
    plain = pc.match_substring_regex(text, r"^-?\d+(\.\d+)?$")
    shown = pc.if_else(plain, text, None).cast(pa.float64())
    rounded = pc.not_equal(shown, number).fill_null(False)
    text = pc.if_else(rounded, number.cast(pa.string()), text)
    return pc.replace_substring_regex(text, r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1").fill_null("")
