"""From a raw table to a data frame: choose columns, drop rows that are not data, convert the cells."""

import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.files import cells, rows, totals
from countfit.data.files.cells import Converted
from countfit.data.files.header import name_columns
from countfit.data.files.options import Options
from countfit.data.files.raw import Columns, RawTable
from countfit.data.files.source import describe, open_raw
from countfit.data.threads import thread_map
from countfit.errors import CountfitError, NoRowsError


def read_frames(
    source: str | os.PathLike[str], options: Options, with_cells: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The converted frame, and the cells as written (an empty frame unless `with_cells`)."""
    raw = open_raw(source, options)
    label = describe(source)
    names, name_notes = name_columns(raw.names, options.needed, label)
    if not names:
        raise CountfitError(f"There is nothing to read: {label} is empty.")
    chosen = list(range(len(names))) if options.keep_all else sorted(map(names.index, options.needed))
    written, converted, row_notes = _load(raw, names, chosen, options, with_cells)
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
    frame = _to_pandas({names[i]: converted[i].values for i in chosen})
    if notes:
        frame.attrs["notes"] = list(dict.fromkeys(notes))
    return frame, _as_text(written, raw) if with_cells else pd.DataFrame()


def _load(
    raw: RawTable, names: list[str], chosen: list[int], options: Options, with_cells: bool
) -> tuple[Columns, dict[int, Converted], list[str]]:
    """The rows of data, as written and converted, with notes on the rows left out.

    Whether a row is empty or a total depends on all its cells. A large file is spared that search,
    and the loading of unused columns, when the chosen ones show no sign of either.
    """
    everything = range(len(names))
    written = raw.load(chosen if raw.large and not with_cells else everything)
    if raw.large:
        converted = _convert({i: written[i] for i in chosen}, names, raw, options)
        if _is_plain(written, [column.values for column in converted.values()], raw):
            return written, converted, []
        if len(written) < len(names):
            written = raw.load(everything)
    written, notes = (written, []) if raw.typed else rows.drop_padding(written)
    converted = _convert(written, names, raw, options)
    dropped, total_notes = totals.find_totals([column.values for column in converted.values()])
    if dropped:
        written = rows.keep_rows(written, ~np.isin(np.arange(len(written[0])), dropped))
        converted = _convert({i: written[i] for i in chosen}, names, raw, options)
    named = [i for i in everything if raw.names[i].strip()]
    short_notes = [] if raw.typed else rows.short_row_notes(written[named[-1]])
    return written, converted, notes + total_notes + short_notes


def _is_plain(written: Columns, values: list[pa.ChunkedArray], raw: RawTable) -> bool:
    if not len(values[0]) or totals.worth_a_search(values, raw.ending):
        return False
    if raw.typed:
        return True
    if any(column.null_count for column in written.values()):
        return False  # some line ended early
    if not any(column[-1].is_valid for column in values[1:] or values):
        return False  # perhaps a footnote
    return any(not column.null_count for column in values) or not rows.empty_rows(written.values()).any()


def _convert(written: Columns, names: list[str], raw: RawTable, options: Options) -> dict[int, Converted]:
    def one(i: int) -> Converted:
        style = cells.Style(options, raw, exact=i in raw.exact)
        return cells.convert(names[i], written[i], style, raw.typed)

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


def _to_pandas(columns: dict[str, pa.ChunkedArray]) -> pd.DataFrame:
    frame = pa.table(columns).to_pandas(date_as_object=False)
    for name, values in columns.items():
        if pa.types.is_boolean(values.type) and values.null_count:
            frame[name] = frame[name].astype("boolean")
    return frame


def _as_text(written: Columns, raw: RawTable) -> pd.DataFrame:
    texts = {i: _text(written[i]).fill_null("") for i in sorted(written)}
    kept = [i for i, text in texts.items() if raw.names[i].strip() or not rows.is_blank(text).all()]
    frame = pa.table({str(i): texts[i] for i in kept}).to_pandas()
    frame.columns = [raw.names[i] for i in kept]
    return frame


def _text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    try:
        return values.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, structs and raw bytes
        return pa.chunked_array([[None if v is None else str(v) for v in values.to_pylist()]], pa.string())
