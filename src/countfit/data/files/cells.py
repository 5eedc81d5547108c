"""Turn a column of text into numbers, booleans or tidy text.

A column is converted whole or not at all. One that has a stray cell stays text, for the fit to refuse.
"""

from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.files import missing, spelling
from countfit.data.files.options import Options
from countfit.data.files.raw import EITHER_WAY, RawTable, as_text, is_text
from countfit.data.readings import Reading
from countfit.phrases import listing, name_rows, plural, quote

# Among numbers these can only be gaps. Among words they may be levels.
_NUMERIC_GAPS = ["NA", "N/A", "n/a", "na", "NULL", "null", "<NA>", "\\N", "."]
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
    reading: Reading = field(default_factory=Reading)
    spelt: pa.ChunkedArray | None = None  # for floats and integers from text, their cells without marks


@dataclass(frozen=True)
class Style:
    """What is known of how one column's numbers are written."""

    options: Options
    raw: RawTable
    exact: bool  # a point is certainly a decimal point


def convert(name: str, cells: pa.ChunkedArray, style: Style) -> Converted:
    options = style.options
    if style.raw.typed:
        converted = _from_typed(name, cells, options)
    elif name in options.text or name in options.words:
        converted = _words(name, pc.utf8_trim_whitespace(cells), options.markers)
    else:
        converted = _from_text(name, cells, style)
    return replace(converted, reading=Reading(is_label=True)) if name in options.text else converted


def _from_typed(name: str, cells: pa.ChunkedArray, options: Options) -> Converted:
    values = missing.blank_values(cells, options.missing or ())
    if name in options.text:
        values = as_text(values)
    if is_text(values):
        return Converted(*missing.blank_failed_formulas(name, values))
    if not pa.types.is_decimal(values.type):
        return Converted(values)
    if values.type.scale:
        return Converted(values.cast(pa.float64()))
    # Databases store long identifiers as decimals with no fraction.
    digits = as_text(values)
    return _numbers(name, digits, _plain_numbers(digits), options)


def _from_text(name: str, cells: pa.ChunkedArray, style: Style) -> Converted:
    markers = style.options.markers
    numbers = _plain_numbers(cells)
    if numbers is not None and not _point_in_doubt(cells, numbers, style):
        return _numbers(name, cells, numbers, style.options)
    trimmed = pc.utf8_trim_whitespace(cells)
    gaps = markers + _NUMERIC_GAPS + missing.FAILED_LOOKUPS
    # Only the top of a column of words need be looked at.
    top = missing.blank(trimmed[:_PROBE], gaps)
    if _all_match(top, f"{_NO_LETTERS}|{_BOOLEAN}|(?i:[+-]?(nan|inf|infinity))"):
        filled = missing.blank(trimmed, gaps)
        if (found := _values(name, filled, style)) is not None:
            return replace(found, notes=found.notes + _gap_notes(name, trimmed, filled, markers))
    return _words(name, trimmed, markers)


def _words(name: str, cells: pa.ChunkedArray, markers: list[str]) -> Converted:
    words = missing.blank(cells, markers)
    notes = _na_notes(name, cells, "NA" in markers) if words.null_count or "NA" not in markers else ()
    words, more = missing.blank_failed_formulas(name, words)
    return Converted(words, notes + more)


def _numbers(name: str, cells: pa.ChunkedArray, numbers: pa.ChunkedArray, options: Options) -> Converted:
    """The numbers, or else their cells if conversion would lose leading zeros or last digits."""
    if spelling.are_too_long(cells, numbers):
        return Converted(missing.blank(cells, options.markers), reading=Reading(is_number=True))
    numbers = missing.blank_values(numbers, options.missing or ())
    if numbers.null_count > cells.null_count:
        cells = pc.if_else(numbers.is_null(), None, cells)
    if name in options.padded or spelling.has_leading_zeros(cells):
        return Converted(pc.if_else(pc.is_finite(numbers), cells, None), reading=Reading(is_number=True))
    return Converted(numbers, reading=Reading(twins=spelling.find_twins(cells, numbers)), spelt=cells)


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
            return cells.cast(kind)
        except pa.ArrowInvalid:
            continue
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
        return _numbers(name, cells, numbers, style.options)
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
            plain = pc.replace_substring(bare, decimal, ".")
            if (numbers := _plain_numbers(plain)) is None:
                return None
            notes = _mark_notes(name, decimal, thousands, style.options)
            return replace(_numbers(name, plain, numbers, style.options), notes=notes)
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
