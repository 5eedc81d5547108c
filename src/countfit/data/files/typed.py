"""Parquet and Stata, whose columns come with their types."""

import io
import struct
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from countfit.data.files.options import Options
from countfit.data.files.raw import LARGE_BYTES, MOST_LABEL_COLUMNS, Columns, RawTable, is_text
from countfit.data.text import first_non_number
from countfit.errors import CountfitError
from countfit.phrases import quote


def _unreadable(label: str, kind: str) -> CountfitError:
    return CountfitError(f"Cannot read {label} as a {kind} file. It may be damaged or of another kind.")


def open_parquet(data: pa.Buffer, label: str, options: Options) -> RawTable:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
    except (pa.ArrowException, OSError):
        raise _unreadable(label, "Parquet") from None
    fields = [field for field in file.schema_arrow if not field.name.startswith("__index_level_")]
    names = [field.name for field in fields]

    # pandas stores an evenly spaced index, such as of years, as its first value and its step.
    indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    ranges = [each for each in indexes if isinstance(each, dict) and each["name"] not in (None, *names)]
    groups = options.row_groups or range(file.num_row_groups)
    first = sum(file.metadata.row_group(k).num_rows for k in range(min(groups, default=0)))
    names += [str(each["name"]) for each in ranges]

    def load(wanted: Sequence[int]) -> Columns:
        try:
            table = file.read_row_groups(
                groups, list(dict.fromkeys(names[i] for i in wanted if i < len(fields)))
            )
        except (pa.ArrowException, OSError):
            raise _unreadable(label, "Parquet") from None
        for each in ranges:
            values = each["start"] + each["step"] * np.arange(first, first + table.num_rows)
            table = table.append_column(str(each["name"]), pa.array(values))
        places = {i: table.schema.get_all_field_indices(names[i])[names[:i].count(names[i])] for i in wanted}
        return {i: _workable(table.column(place)) for i, place in places.items()}

    # Parquet is compressed, so its size says little.
    large = 8 * file.metadata.num_rows * len(names) > LARGE_BYTES
    texts = [i for i, field in enumerate(fields) if is_text(field)]
    return RawTable(names, load, typed=True, large=large, label_columns=texts[:MOST_LABEL_COLUMNS])


def _workable(values: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = values.type
    if pa.types.is_string_view(kind):  # Few of Arrow's functions take this type.
        return values.cast(pa.large_string())
    if not pa.types.is_dictionary(kind):
        return values
    # Codes that suffice for one row group's categories may overflow when those of several are joined.
    return values.cast(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))


def open_stata(data: pa.Buffer, label: str, options: Options) -> RawTable:
    try:
        with pd.read_stata(io.BytesIO(data), iterator=True, convert_categoricals=False) as reader:
            frame, label_sets = reader.read(), reader.value_labels()
            # pandas has no public way to tell which set of labels a variable uses.
            set_names = reader._lbllist
    except (ValueError, struct.error, OSError, KeyError, IndexError, StopIteration):
        raise _unreadable(label, "Stata") from None
    notes, codes = [], {}
    for i, (name, set_name) in enumerate(zip(frame.columns, set_names, strict=True)):
        values, labels = frame[name], label_sets.get(set_name, {})
        if pd.api.types.is_string_dtype(values):
            frame[name] = values.mask(values == "")  # Stata's missing text
        if not labels or values.dtype.kind not in "fi":
            continue
        gaps = [code for code, text in labels.items() if {str(code), text} & set(options.missing or ())]
        frame[name] = values = values.mask(values.isin(gaps))
        used = sorted(values.dropna().unique().tolist())
        known = [labels[code] for code in used if code in labels]
        # A fully labelled variable becomes a factor. A count with a label on 0 or 99 must stay a number.
        if known and len(known) == len(used):
            levels = _distinct_labels(known, used)
            frame[name] = pd.Categorical(values, used).rename_categories(levels)
            if first_non_number(levels) is not None:  # Labels that are numbers mean those numbers.
                codes[i] = dict(zip(levels, used, strict=True))
        elif known:
            notes.append(
                f"Read {quote(name)} as numbers: only some values have labels, as {quote(known[0])}."
            )
    columns = dict(enumerate(pa.Table.from_pandas(frame, preserve_index=False).columns))
    return RawTable(list(frame.columns), lambda wanted: columns, notes, typed=True, codes=codes)


def _distinct_labels(labels: list[str], codes: list[float]) -> list[str]:
    """Codes that share a label are different categories in Stata, so each gets its code added."""
    uses = Counter(labels)
    pairs = zip(labels, codes, strict=True)
    return [label if uses[label] == 1 else f"{label} ({int(code)})" for label, code in pairs]
