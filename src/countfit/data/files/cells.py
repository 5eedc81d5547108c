"""Turn a column of text into numbers, booleans or tidy text.

A column is converted whole or not at all. One that has a stray cell stays text, for the fit to refuse.
"""

import re
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.files.options import Options
from countfit.data.files.raw import EITHER_WAY, RawTable
from countfit.phrases import listing, name_rows, plural, quote

# Among numbers these can only be gaps. Among words they may be levels.
_NUMERIC_GAPS = ["NA", "N/A", "n/a", "na", "#N/A", "NULL", "null", "<NA>", "\\N", "."]
_BOOLEAN = "TRUE|True|true|FALSE|False|false"
_NO_LETTERS = "[^a-df-zA-DF-Z]*"  # but for an exponent's
_MARKS = {",": ",", ".": r"\.", " ": "[ \u00a0\u202f\u2009]", "'": "['’]"}
_MARK_NAMES = {",": "commas", ".": "points", " ": "spaces", "'": "apostrophes"}
_PROBE = 64  # most guesses fail within this many cells, which spares a pass over the column


@dataclass(frozen=True)
class Converted:
    values: pa.ChunkedArray
    notes: tuple[str, ...] = ()
    doubt: str | None = None  # why numbers were left as text


@dataclass(frozen=True)
class Style:
    """What is known of how one column's numbers are written."""

    options: Options
    raw: RawTable
    exact: bool  # a point is certainly a decimal point


def convert(name: str, cells: pa.ChunkedArray, style: Style, typed: bool) -> Converted:
    options = style.options
    converted = Converted(cells) if typed else _from_text(name, cells, style)
    values = converted.values
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.float64())
    elif typed and options.missing != ("NA",) and is_text(values):
        values = _blank(values, list(options.missing))
    codes = [float(code) for code in options.missing if re.fullmatch(r"-?\d+(\.\d+)?", code)]
    if codes and is_numeric(values):
        values = pc.if_else(pc.is_in(values.cast(pa.float64(), safe=False), pa.array(codes)), None, values)
    return Converted(values, converted.notes, converted.doubt)


def is_numeric(values: pa.ChunkedArray) -> bool:
    return pa.types.is_integer(values.type) or pa.types.is_floating(values.type)


def is_text(values: pa.ChunkedArray) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def _from_text(name: str, cells: pa.ChunkedArray, style: Style) -> Converted:
    numbers = _plain_numbers(cells)
    if numbers is not None and not _point_in_doubt(cells, numbers, style):
        return Converted(numbers)
    trimmed = pc.utf8_trim_whitespace(cells)
    markers = ["", *style.options.missing]
    # Only the top of a column of words need be looked at.
    top = _blank(trimmed[:_PROBE], markers + _NUMERIC_GAPS)
    if _all_match(top, f"{_NO_LETTERS}|{_BOOLEAN}|(?i:[+-]?(nan|inf|infinity))"):
        filled = _blank(trimmed, markers + _NUMERIC_GAPS)
        if (found := _values(name, filled, style)) is not None:
            return replace(found, notes=found.notes + _gap_notes(name, trimmed, filled, markers))
    words = _blank(trimmed, markers)
    ambiguous = words.null_count or "NA" not in markers
    return Converted(words, _na_notes(name, trimmed, "NA" in markers) if ambiguous else ())


def _blank(cells: pa.ChunkedArray, markers: list[str]) -> pa.ChunkedArray:
    gaps = pc.is_in(cells, pa.array(markers, cells.type))
    return pc.if_else(gaps, None, cells) if pc.any(gaps).as_py() else cells


def _all_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    return all(
        pc.all(pc.match_substring_regex(part, f"^(?:{pattern})$"), min_count=0).as_py()
        for part in (cells[:_PROBE], cells)
    )


def _plain_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    if cells.null_count == len(cells):
        return cells.cast(pa.float64())
    if pc.any(pc.match_substring(cells[:_PROBE], "0x")).as_py():  # pyarrow would read it as hexadecimal
        return None
    for kind in (pa.int64(), pa.float64()):
        try:
            cells[:_PROBE].cast(kind)
            numbers = cells.cast(kind)
        except pa.ArrowInvalid:
            continue
        # Long identifiers would run together as floats, which is how pandas holds integers with gaps.
        as_floats = kind == pa.float64() or numbers.null_count
        if as_floats and _all_match(cells, r"\d+") and pc.max(numbers).as_py() > 2**53:
            return None
        return numbers
    return None


def _point_in_doubt(cells: pa.ChunkedArray, numbers: pa.ChunkedArray, style: Style) -> bool:
    """Whether numbers that parse as they stand might have points between thousands."""
    if style.exact or pa.types.is_integer(numbers.type) or numbers.null_count == len(numbers):
        return False
    if style.options.decimal is not None:
        return style.options.decimal == ","
    # Countries that write 1.234 for a thousand cannot separate their cells with commas.
    if style.raw.separator in (",", " ") or style.raw.decimal_mark == ".":
        return False
    if not _all_match(cells, rf"{EITHER_WAY}|-?\d{{1,3}}"):
        return False
    return style.raw.separator == ";" or style.raw.decimal_mark == "," or not _all_match(cells, EITHER_WAY)


def _values(name: str, cells: pa.ChunkedArray, style: Style) -> Converted | None:
    """Numbers or booleans from trimmed cells whose gaps are null, or None if they are neither."""
    numbers = _plain_numbers(cells)
    if numbers is not None and not _point_in_doubt(cells, numbers, style):
        return Converted(numbers)
    if _all_match(cells, _BOOLEAN):
        return Converted(pc.starts_with(cells, "t", ignore_case=True))
    cells = pc.replace_substring(cells, "−", "-")
    if style.options.decimal is None and _all_match(cells, rf"{EITHER_WAY}|[+-]?\d{{1,3}}"):
        row = pc.index(pc.match_substring_regex(cells, "[.,]"), True).as_py()
        if row >= 0 and not (style.raw.decimal_mark == "," and "," in cells[row].as_py()):
            return Converted(cells, doubt=_either_way(name, cells[row].as_py(), row))
    for decimal, thousands in _marks_to_try(style):
        if _all_match(cells, _pattern(decimal, thousands)):
            bare = pc.replace_substring_regex(cells, _MARKS[thousands], "") if thousands else cells
            numbers = _plain_numbers(pc.replace_substring(bare, decimal, "."))
            if numbers is None:
                return None
            return Converted(numbers, _mark_notes(name, decimal, thousands, style.options))
    return None


def _marks_to_try(style: Style) -> list[tuple[str, str]]:
    """The pairs of decimal mark and thousands mark worth trying, simplest first."""
    decimals = style.options.decimal or ("." if style.raw.decimal_mark == "." else ".,")
    marks = style.options.thousands or (", '" if style.exact else ",. '")
    return [(decimal, between) for between in ["", *marks] for decimal in decimals if decimal != between]


def _pattern(decimal: str, thousands: str) -> str:
    whole, point = r"\d+", _MARKS[decimal]
    if thousands:
        between = _MARKS[thousands]
        whole += rf"|[1-9]\d{{0,2}}({between}\d{{3}})+"
        if thousands == ",":
            whole += r"|[1-9]\d?(,\d\d)+,\d{3}"  # lakhs and crores
    return rf"[+-]?(({whole})({point}\d*)?|{point}\d+)([eE][+-]?\d+)?"


def _either_way(name: str, cell: str, row: int) -> str:
    mark = "," if "," in cell else "."
    return (
        f"Column {quote(name)} has {quote(cell)} in {name_rows([row])}, which can be read in two ways. "
        f"Set the `thousands` option to {mark!r} if it is {cell.replace(mark, '')}, "
        f"or the `decimal` option to {mark!r} if it is {cell.replace(mark, '.')}."
    )


def _mark_notes(name: str, decimal: str, thousands: str, options: Options) -> tuple[str, ...]:
    notes = []
    if decimal == "," and options.decimal is None:
        notes.append("Read commas in numbers as decimal marks.")
    if thousands and options.thousands is None:
        notes.append(f"Read {_MARK_NAMES[thousands]} in {quote(name)} as thousands separators.")
    return tuple(notes)


def _gap_notes(
    name: str, cells: pa.ChunkedArray, filled: pa.ChunkedArray, markers: list[str]
) -> tuple[str, ...]:
    if not filled.null_count:
        return ()
    seen = cells.filter(filled.is_null()).unique().to_pylist()
    unusual = [quote(cell) for cell in seen if cell not in (None, "NA", *markers)]
    return (f"Read {listing(unusual)} in {quote(name)} as missing.",) if unusual else ()


def _na_notes(name: str, cells: pa.ChunkedArray, as_missing: bool) -> tuple[str, ...]:
    """NA is R's missing value, and also North America, Namibia and 'not applicable'."""
    count = pc.sum(pc.equal(cells, "NA")).as_py()
    if not count:
        return ()
    where = f"'NA' in {plural(count, 'row')} of {quote(name)}"
    if as_missing:
        return (f"Read {where} as missing. If it is a level, set the `missing` option to ''.",)
    return (f"Read {where} as a level, since the `missing` option does not list it.",)
