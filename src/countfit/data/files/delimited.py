"""Delimited text. The first lines settle the separator and the header; pyarrow reads the rest.

Lines that do not form a neat rectangle go through the csv module, which is slower but can say where.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from countfit.data.files.header import TOP_ROWS, Rows, count_matches, find_header
from countfit.data.files.options import Options
from countfit.data.files.raw import LARGE_BYTES, MOST_LABEL_COLUMNS, Columns, RawTable
from countfit.data.files.rows import is_number, is_prose
from countfit.errors import CountfitError
from countfit.phrases import quote

_BLOCK = 1 << 20
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.I)


def open_delimited(data: pa.Buffer, label: str, options: Options, spaced: bool) -> RawTable:
    """`spaced` says whether cells might be separated by spaces."""
    data = _as_utf8(data, options.encoding, label)
    lines = _first_lines(data, label)
    hint = _EXCEL_HINT.fullmatch(lines[0]) if lines else None
    separator = options.separator or (hint[1] if hint else _find_separator(lines, options.needed, spaced))
    rows, ends = _split(["\n", *lines[1:]] if hint else lines, separator)
    at, notes = find_header(rows, options.needed, label)
    names, top, skipped = rows[at], rows[at + 1 :], ends[at]
    for start, end in pairwise([0, *ends[: at + 1]]):
        _check_quotes(lines, start, end, separator, len(names), label, is_title=True)
    if _has_unnamed_row_names(names, top, lines[skipped:]):
        names = ["", *names]
    body = data[len("".join(lines[:skipped]).encode()) :]
    # pyarrow knows neither runs of spaces nor a quote that opens after one.
    simple = separator != " " and not any(f'{separator} "' in line for line in lines[skipped:])

    def load(wanted: Sequence[int]) -> Columns:
        if simple and (columns := _read_rectangle(body, separator, len(names), wanted)) is not None:
            return columns
        text = io.StringIO(_decode(data, "utf-8", label), newline="").readlines()
        return _gather(_records(text, skipped, separator, len(names), label), len(names))

    ending = body[max(0, body.size - 2000) :].to_pybytes().decode(errors="ignore")
    worded = {i for row in top for i, cell in enumerate(row[: len(names)]) if not is_number(cell)}
    return RawTable(
        names,
        load,
        notes,
        large=data.size > LARGE_BYTES,
        separator=separator,
        top=top,
        label_columns=sorted({0} | worded)[:MOST_LABEL_COLUMNS],
        ending=ending,
    )


def _decode(data: pa.Buffer | bytes, encoding: str, label: str) -> str:
    try:
        return str(data, encoding)
    except UnicodeError:
        raise _not_text(label, encoding) from None


def _not_text(label: str, encoding: str) -> CountfitError:
    return CountfitError(
        f"Cannot read {label} as {encoding} text. Name its encoding with the `encoding` option "
        "(often cp1252 or utf-16 for files from Windows), or save it as UTF-8."
    )


def _as_utf8(data: pa.Buffer, encoding: str, label: str) -> pa.Buffer:
    try:
        if codecs.lookup(encoding).name != "utf-8":
            data = pa.py_buffer(_decode(data, encoding, label).encode())
    except LookupError:
        raise CountfitError(
            f"encoding={quote(encoding)} is not known. Try utf-8, cp1252 or utf-16."
        ) from None
    return data[3:] if data[:3].to_pybytes() == codecs.BOM_UTF8 else data


def _first_lines(data: pa.Buffer, label: str) -> list[str]:
    start = data[:_BLOCK].to_pybytes()
    if data.size > _BLOCK:
        start = start[: max(start.rfind(b"\n"), start.rfind(b"\r")) + 1] or data.to_pybytes()
    if b"\0" in start:
        raise _not_text(label, "utf-8")
    return list(islice(io.StringIO(_decode(start, "utf-8", label), newline=""), TOP_ROWS))


def _reader(lines: Sequence[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the number of the line on which each ends."""
    reader = _reader(lines, separator)
    rows, ends = [], []
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:
        pass  # the rows so far are enough to find the header, and loading names the fault
    return rows, ends


def _find_separator(lines: list[str], needed: Sequence[str], spaced: bool) -> str:
    def merit(separator: str) -> tuple[int, int, int]:
        rows = [row for row in _split(lines, separator)[0] if row]
        # Footnotes may outnumber the rows of a short table.
        widths = Counter(len(row) for k, row in enumerate(rows) if k < 2 or not is_prose(row))
        width, agreeing = (widths.most_common(1) or [(1, 0)])[0]
        if width == 1 or (separator == " " and agreeing < len(rows) - 1):
            return 0, 0, 0
        # Decimal commas can split every data row alike, but they do not split the header.
        return max(count_matches(row, needed) for row in rows[:30]), agreeing, width

    text = "".join(lines)
    merits = {separator: merit(separator) if separator in text else (0, 0, 0) for separator in "\t;,|"}
    best = max(merits, key=merits.__getitem__)
    if any(merits[best]):
        return best
    one_column = any(count_matches([line.strip('"\r\n')], needed) for line in lines)
    return " " if spaced and not one_column and any(merit(" ")) else ","


def _has_unnamed_row_names(names: list[str], top: Rows, lines: list[str]) -> bool:
    """R's write.table gives each row a name, and the header no cell for it."""
    rows = [row for row in top if row]
    if not rows or any(len(row) != len(names) + 1 for row in rows) or not any(row[-1] for row in rows):
        return False
    firsts = [row[0] for row in rows]
    numbered = firsts == [str(i + 1) for i in range(len(rows))]
    return numbered or (lines[0].startswith('"') and len(set(firsts)) == len(firsts))


def _read_rectangle(body: pa.Buffer, separator: str, width: int, wanted: Sequence[int]) -> Columns | None:
    """None unless every line is one row with `width` cells."""
    keys = [str(i) for i in wanted]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=[str(i) for i in range(width)]),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(include_columns=keys, column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    # A quote left open swallows the following lines without complaint.
    content = np.frombuffer(body, np.uint8)[:-1]
    breaks = sum(
        np.count_nonzero(content[i : i + _BLOCK] == ord("\n")) for i in range(0, content.size, _BLOCK)
    )
    if table.num_rows <= breaks or not breaks:
        return None
    return dict(zip(wanted, table.columns, strict=True))


def _records(lines: list[str], skipped: int, separator: str, width: int, label: str) -> Iterator[list]:
    """Rows of exactly `width` cells, with None where a line ended early."""
    reader = _reader(lines[skipped:], separator)
    start = skipped
    try:
        for row in reader:
            end = skipped + reader.line_num
            if end > start + 1:
                _check_quotes(lines, start, end, separator, width, label)
            if len(row) == width:
                yield row
            elif len(row) > width > 1 and any(row[width:]) and is_prose(row):
                yield [lines[start].strip()] + [None] * (width - 1)
            elif any(cell.strip() for cell in row[width:]):
                raise CountfitError(
                    f"Line {start + 1} of {label} has {len(row)} cells, but the header has {width}: "
                    f"{quote(lines[start].strip())}. Put quotes around cells that hold {quote(separator)}, "
                    "or set the `separator` option."
                )
            else:
                yield row[:width] + [None] * (width - len(row))
            start = end
    except csv.Error:
        raise _open_quote(lines, start, label) from None


def _check_quotes(
    lines: list[str], start: int, end: int, separator: str, width: int, label: str, is_title: bool = False
) -> None:
    """Refuse a cell of several lines unless it is closed, and its lines are not rows in their own right."""
    if end == start + 1:
        return
    try:
        record = next(_reader(lines[start:end], separator, strict=True))
    except csv.Error:
        raise _open_quote(lines, start, label) from None
    is_note = not any(record[1:]) and is_prose(record)
    mark = re.escape(separator)
    whole_cell = rf'(?:^|(?<={mark})) *"[^"]+" *(?={mark}|$)'
    first, *others = (
        re.split(f"{mark} *", re.sub(whole_cell, "text", line.strip("\r\n"))) for line in lines[start:end]
    )
    for other in (other for other in others if len(other) == width):
        own, theirs = ({i for i, cell in enumerate(row) if is_number(cell)} for row in (first, other))
        is_alike = len(first) == width and bool(own & theirs or not (own | theirs or is_note))
        if is_alike or (is_title and theirs):
            raise _open_quote(lines, start, label)


def _open_quote(lines: list[str], at: int, label: str) -> CountfitError:
    return CountfitError(
        f"A quote on line {at + 1} of {label} is not closed on that line, and would swallow the rows below: "
        f"{quote(lines[at].strip())}. Remove it, or put the cell in quotes and double the quotes within it."
    )


def _gather(records: Iterator[list], width: int) -> Columns:
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    while batch := list(islice(records, 20_000)):  # in batches, since Python strings are bulky
        for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    return {i: pa.chunked_array(column, pa.string()) for i, column in enumerate(chunks)}
