"""Read several files as one table. A first pass finds how each column is to be read in all of them."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from countfit.data.files import cells
from countfit.data.files.cells import Converted
from countfit.data.files.frame import Contents, read_file, to_pandas
from countfit.data.files.options import Options
from countfit.data.files.paths import Source
from countfit.data.files.raw import RawTable, is_numeric
from countfit.data.files.spelling import find_twins
from countfit.data.readings import Reading
from countfit.errors import CountfitError, NoRowsError
from countfit.phrases import listing, quote

PIECE_BYTES = 256_000_000  # A larger Parquet file is read a few row groups at a time.
_MOST_SPELLINGS = 10_000  # of each column of each file, kept to compare with the other files


@dataclass(frozen=True)
class _Outline:
    """What one piece holds, without its rows."""

    kinds: dict[str, str]
    readings: dict[str, Reading]
    spellings: dict[str, pa.Array]
    notes: list[str]
    is_plain: bool


@dataclass(frozen=True)
class Piece:
    """A file, or part of one, with all that is needed to read it alone."""

    path: str
    options: Options
    keys: dict[str, Converted]  # the one value of each column that a folder name such as year=2024 gives
    readings: dict[str, Reading]  # for every column of the whole table, in order

    def contents(self, load_all: bool = False) -> Contents:
        found = _read(self.path, self.options, load_all)
        rows = np.zeros(len(found.written[0][1]), dtype=np.int8)
        absent = Converted(pa.chunked_array([pa.nulls(1)]))
        columns, stored, written = {}, {}, list(found.written)
        for name, reading in self.readings.items():
            if name in found.columns:
                column, stored[name] = found.columns[name], found.stored[name]
                if reading.twins:
                    stored[name] = stored[name] if column.spelt is None else column.spelt
            else:
                stored[name] = self.keys.get(name, absent).values.take(rows)
                column = Converted(stored[name])
                written.append((name, stored[name]))
            columns[name] = replace(column, reading=reading)
        return Contents(columns, stored, written, [], found.is_plain)

    def frame(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        if columns is None:
            return self.contents().frame()
        # The outline has shown which of these the file lacks, so the options name only those that it has.
        needed = tuple(name for name in self.options.needed if name in columns)
        options = replace(self.options, needed=needed or self.options.needed[:1])
        readings = {name: self.readings[name] for name in columns}
        return replace(self, options=options, readings=readings).contents().frame()


def find_pieces(
    source: Source, options: Options, each: Callable[[Any, list[Any]], Iterable[Any]] = map
) -> tuple[list[Piece], list[str]]:
    """The pieces that have rows, and notes on reading them. `each` maps a function, perhaps on a cluster."""
    keys = _folder_keys(source, options)
    own = replace(
        options,
        needed=tuple(name for name in options.needed if name not in keys),
        text=tuple(name for name in options.text if name not in keys),
    )
    parts = [(k, groups) for k, path in enumerate(source.paths) for groups in _row_groups(path, source)]
    paths = [os.path.abspath(os.path.expanduser(path)) for path in source.paths]  # Workers are elsewhere.

    def outline_all(options: Options) -> list[_Outline]:
        return list(each(partial(_outline, options), [(paths[k], groups) for k, groups in parts]))

    outlines = outline_all(own)
    if (common := _common_options(own, outlines, source.is_parquet)) != own:
        own, outlines = common, outline_all(common)
    readings = _common_readings(outlines)
    if not readings:
        raise CountfitError(f"No file in {quote(source.name)} has rows of data.")
    wanted = {name: key.reading for name, key in keys.items() if options.keep_all or name in options.needed}
    readings = (readings if own.needed or own.keep_all else {}) | wanted
    notes = (
        [f"Left out {listing([*map(quote, source.others)])}: not Parquet or CSV."] if source.others else []
    )
    pieces = []
    for (k, groups), outline in zip(parts, outlines, strict=True):
        notes += [f"In '{source.paths[k]}': {note}" for note in outline.notes]
        if outline.kinds:
            words = own.words | {name for name, kind in outline.kinds.items() if kind == "string"}
            known = replace(own, needed=tuple(outline.kinds), keep_all=False, words=words, row_groups=groups)
            values = {name: replace(key, values=key.values.take([k])) for name, key in keys.items()}
            pieces.append(Piece(paths[k], replace(known, is_plain=outline.is_plain), values, readings))
    return pieces, notes


def read_folder(source: Source, options: Options) -> pd.DataFrame:
    pieces, notes = find_pieces(source, options)
    parts = (piece.contents().columns for piece in pieces)
    tables = [pa.table({name: column.values for name, column in part.items()}) for part in parts]
    return to_pandas(join_tables(tables), pieces[0].readings, notes)


def join_tables(tables: list[pa.Table]) -> pa.Table:
    # An empty column has no say in the type, since as floats it would round other files' long integers.
    filled = {name for table in tables for name in table.column_names if table[name].null_count < len(table)}
    for k, table in enumerate(tables):
        for i, name in enumerate(table.column_names):
            if name in filled and table[name].null_count == len(table):
                tables[k] = tables[k].set_column(i, name, pa.nulls(len(table)))
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise CountfitError(
            f"The files' columns differ in type. Name such a column in the `text` option. {error}"
        ) from None


def _read(path: str, options: Options, load_all: bool = False) -> Contents:
    try:
        return read_file(path, options, load_all)
    except CountfitError as error:
        kind = NoRowsError if isinstance(error, NoRowsError) else CountfitError
        raise kind(str(error) if path in str(error) else f"In '{path}': {error}") from None


def _row_groups(path: str, source: Source) -> list[tuple[int, ...] | None]:
    if not source.is_parquet:
        return [None]
    import pyarrow.parquet as pq

    try:
        about = pq.read_metadata(os.path.expanduser(path))
    except (pa.ArrowException, OSError):
        return [None]  # Reading the file will name the fault.
    sizes = [about.row_group(k).total_byte_size for k in range(about.num_row_groups)]
    numbers = np.cumsum([0, *sizes])[:-1] // PIECE_BYTES
    return [tuple(np.flatnonzero(numbers == number).tolist()) for number in np.unique(numbers)] or [None]


def _folder_keys(source: Source, options: Options) -> dict[str, Converted]:
    """The columns that folder names give, with a value for each file. They are converted like any cells."""
    keys = [source.keys_of(path) for path in source.paths]
    style = cells.Style(options, RawTable([], lambda wanted: {}), exact=True)
    return {
        name: cells.convert(name, pa.chunked_array([[own.get(name, "") for own in keys]]), style)
        for name in dict.fromkeys(name for own in keys for name in own)
    }


def _outline(options: Options, part: tuple[str, tuple[int, ...] | None]) -> _Outline:
    try:
        found = _read(part[0], replace(options, row_groups=part[1]))
    except NoRowsError:
        return _Outline({}, {}, {}, ["It has no rows."], True)
    columns = found.columns.items()
    spellings = {
        name: pa.array(column.spelt.unique()[:_MOST_SPELLINGS].to_pylist(), pa.string())
        for name, column in columns
        if column.spelt is not None
    }
    kinds = {name: _kind(column) for name, column in columns}
    return _Outline(kinds, {name: c.reading for name, c in columns}, spellings, found.notes, found.is_plain)


def _kind(column: Converted) -> str:
    values = column.values
    if values.null_count == len(values):
        return "empty"
    if column.reading.is_number:
        return "padded"
    # The type's name without its details, so that timestamps in any unit are one kind.
    return "number" if is_numeric(values) else str(values.type).removeprefix("large_").split("[")[0]


def _common_options(options: Options, outlines: list[_Outline], is_typed: bool) -> Options:
    """A column that is words in any file is words in all, and likewise one with leading zeros."""
    kinds: dict[str, set[str]] = {}
    for outline in outlines:
        for name, kind in outline.kinds.items():
            kinds.setdefault(name, set()).add(kind)
    mixed = {name: found - {"empty"} for name, found in kinds.items() if len(found) > 1}
    padded = {name for name, found in mixed.items() if found - {"number"} == {"padded"}}
    differing = {name for name, found in mixed.items() if len(found) > 1} - padded
    if is_typed:
        return replace(options, text=(*options.text, *sorted(differing)), padded=frozenset(padded))
    words = differing | {name for name, found in mixed.items() if found == {"string"}}
    return replace(options, words=options.words | words, padded=frozenset(padded))


def _common_readings(outlines: list[_Outline]) -> dict[str, Reading]:
    readings: dict[str, Reading] = {}
    for outline in outlines:
        for name, reading in outline.readings.items():
            if readings.get(name, Reading()) == Reading():
                readings[name] = reading
    for name, reading in readings.items():
        spelt = [outline.spellings[name] for outline in outlines if name in outline.spellings]
        if spelt and not reading.twins:
            together = pa.chunked_array(spelt)
            readings[name] = replace(reading, twins=find_twins(together, together.cast(pa.float64())))
    return readings
