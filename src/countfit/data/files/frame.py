"""From a raw table to a data frame: choose columns, drop rows that are not data, convert the cells."""

import os
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.files import cells, rows, totals
from countfit.data.files.cells import Converted
from countfit.data.files.header import name_columns
from countfit.data.files.options import Options
from countfit.data.files.raw import Columns, RawTable, as_text
from countfit.data.files.source import describe, open_raw
from countfit.data.readings import Reading, attach_readings
from countfit.data.threads import thread_map
from countfit.errors import CountfitError, NoRowsError

_LONG_INTEGER = 10**15  # A float would print this with an exponent, and soon after lose its last digits.


@dataclass(frozen=True)
class Contents:
    """The rows of data in a file."""

    columns: dict[str, Converted]  # those that were asked for
    stored: dict[str, pa.ChunkedArray]  # the same columns, with the types and values that the file has
    written: list[tuple[str, pa.ChunkedArray]]  # every column that was loaded, under its name as written
    notes: list[str]
    is_plain: bool  # No row was left out.

    def frame(self) -> pd.DataFrame:
        table = pa.table({name: column.values for name, column in self.columns.items()})
        return to_pandas(table, {name: column.reading for name, column in self.columns.items()}, self.notes)

    def as_stored(self) -> pd.DataFrame:
        """In Arrow's types, which write back unchanged: integers may have gaps, and dates have no time."""
        return pa.table(self.stored).to_pandas(types_mapper=pd.ArrowDtype)

    def cells(self) -> pd.DataFrame:
        """Every column as text."""
        texts = [(name, as_text(values).fill_null("")) for name, values in self.written]
        kept = [(name, text) for name, text in texts if name.strip() or not rows.is_blank(text).all()]
        frame = pa.table({str(i): text for i, (_, text) in enumerate(kept)}).to_pandas()
        frame.columns = [name for name, _ in kept]
        return frame


def to_pandas(table: pa.Table, readings: dict[str, Reading], notes: list[str]) -> pd.DataFrame:
    frame = table.to_pandas(date_as_object=False)
    for name, values in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_boolean(values.type) and values.null_count:
            frame[name] = frame[name].astype("boolean")
        elif (
            pa.types.is_integer(values.type)
            and values.null_count
            and frame[name].abs().max() >= _LONG_INTEGER
        ):
            exact = pd.UInt64Dtype() if values.type == pa.uint64() else pd.Int64Dtype()
            frame[name] = exact.__from_arrow__(values)
    if notes:
        frame.attrs["notes"] = list(dict.fromkeys(notes))
    attach_readings(frame, readings)
    return frame


def read_file(source: str | os.PathLike[str], options: Options, load_all: bool = False) -> Contents:
    raw = open_raw(source, options)
    label = describe(source)
    names, name_notes = name_columns(raw.names, [*dict.fromkeys(options.needed + options.text)], label)
    if not names:
        raise CountfitError(f"There is nothing to read: {label} is empty.")
    everything = list(range(len(names)))
    chosen = everything if options.keep_all else sorted(map(names.index, options.needed)) or [0]
    written, converted, row_notes, is_plain = _load(raw, names, chosen, options, load_all)
    if not len(written[chosen[0]]):
        raise NoRowsError(f"There are column names in {label}, but no rows of data.")
    unnamed = [i for i in chosen if not raw.names[i].strip() and names[i] not in options.needed]
    vacant, row_names = _not_variables(converted, unnamed)
    chosen = [i for i in chosen if i not in vacant + row_names]
    notes = raw.notes + name_notes + row_notes
    if row_names:
        notes.append("Left out the unnamed first column, which holds row names.")
    for i in chosen:
        if (doubt := converted[i].doubt) and names[i] in options.needed:
            raise CountfitError(doubt)
        notes += [*converted[i].notes, *filter(None, [doubt])]

    def stored(i: int) -> pa.ChunkedArray:
        column = converted[i]
        if raw.typed and not column.reading.is_label:
            return written[i]
        return column.spelt if column.reading.twins else column.values

    return Contents(
        {names[i]: converted[i] for i in chosen},
        {names[i]: stored(i) for i in chosen},
        [(raw.names[i], written[i]) for i in sorted(written)],
        notes,
        is_plain,
    )


def _load(
    raw: RawTable, names: list[str], chosen: list[int], options: Options, load_all: bool
) -> tuple[Columns, dict[int, Converted], list[str], bool]:
    """The rows of data as written and converted, notes on the rows left out, and whether there are none.

    Whether a row is empty or a total depends on all its cells. A large file is spared that search,
    and the loading of unused columns, when the chosen columns and its labels show no sign of either.
    """
    everything = range(len(names))
    watched = chosen if options.is_plain else sorted({*chosen, *raw.label_columns})
    is_quick = raw.large or options.is_plain
    written = raw.load(watched if is_quick and not load_all else everything)
    if is_quick:
        converted = _convert({i: written[i] for i in chosen}, names, raw, options)
        if options.is_plain or _is_plain(written, converted, raw):
            return written, converted, [], True
        if len(written) < len(names):
            written = raw.load(everything)
    length = len(written[0])
    written, notes = (written, []) if raw.typed else rows.drop_padding(written)
    converted = _convert(written, names, raw, options)
    dropped, total_notes = totals.find_totals([_numbers_first(column) for column in converted.values()])
    if dropped:
        written = rows.keep_rows(written, ~np.isin(np.arange(len(written[0])), dropped))
        converted = _convert({i: written[i] for i in chosen}, names, raw, options)
    named = [i for i in everything if raw.names[i].strip()]
    short_notes = [] if raw.typed else rows.short_row_notes(written[named[-1]])
    return written, converted, notes + total_notes + short_notes, len(written[0]) == length


def _numbers_first(column: Converted) -> pa.ChunkedArray:
    """Padded numbers, such as the counts 007 and 012, can have a total too."""
    return column.values.cast(pa.float64()) if column.reading.is_number else column.values


def _is_plain(written: Columns, converted: dict[int, Converted], raw: RawTable) -> bool:
    values = [_numbers_first(column) for column in converted.values()]
    if not len(values[0]):
        return False
    if totals.worth_a_search([written[i] for i in raw.label_columns], values, raw.ending):
        return False
    if raw.typed:
        return True
    if any(column.null_count for column in written.values()):
        return False  # Some line ended early.
    if rows.may_end_in_footnote(written):
        return False
    return any(not column.null_count for column in values) or not rows.empty_rows(written.values()).any()


def _convert(written: Columns, names: list[str], raw: RawTable, options: Options) -> dict[int, Converted]:
    def one(i: int) -> Converted:
        style = cells.Style(options, raw, exact=i in raw.exact)
        column = cells.convert(names[i], written[i], style)
        return replace(column, reading=replace(column.reading, codes=raw.codes.get(i)))

    return dict(zip(written, thread_map(one, list(written), threads=raw.large), strict=True))


def _not_variables(converted: dict[int, Converted], unnamed: list[int]) -> tuple[list[int], list[int]]:
    """Of the unnamed columns, those that are empty, and the first if it holds row names from R or pandas."""
    vacant = [i for i in unnamed if converted[i].values.null_count == len(converted[i].values)]
    first = min(set(converted) - set(vacant), default=None)
    if first not in unnamed:
        return vacant, []
    values = converted[first].values
    distinct = not pa.types.is_floating(values.type) and pc.count_distinct(values).as_py() == len(values)
    return vacant, [first] if distinct else []
