"""Parquet and Stata, whose columns come with their types."""

import io
import struct
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from countfit.data.files.raw import LARGE_BYTES, Columns, RawTable
from countfit.errors import CountfitError
from countfit.phrases import quote


def _unreadable(label: str, kind: str) -> CountfitError:
    return CountfitError(f"Cannot read {label} as a {kind} file. It may be damaged or of another kind.")


def open_parquet(data: pa.Buffer, label: str) -> RawTable:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
    except (pa.ArrowException, OSError):
        raise _unreadable(label, "Parquet") from None
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]

    def load(wanted: Sequence[int]) -> Columns:
        try:
            table = file.read(columns=list(dict.fromkeys(names[i] for i in wanted)))
        except (pa.ArrowException, OSError):
            raise _unreadable(label, "Parquet") from None
        places = {i: table.schema.get_all_field_indices(names[i])[names[:i].count(names[i])] for i in wanted}
        return {i: table.column(place) for i, place in places.items()}

    # Parquet is compressed, so its size says little.
    return RawTable(names, load, typed=True, large=8 * file.metadata.num_rows * len(names) > LARGE_BYTES)


def open_stata(data: pa.Buffer, label: str) -> RawTable:
    raw = data.to_pybytes()
    try:
        with pd.read_stata(io.BytesIO(raw), iterator=True, convert_categoricals=False) as reader:
            frame = reader.read()
            has_labels = bool(reader.value_labels())
    except (ValueError, struct.error, OSError, KeyError, IndexError, StopIteration):
        raise _unreadable(label, "Stata") from None
    notes = _apply_labels(frame, raw) if has_labels else []
    for name in frame.columns:
        if pd.api.types.is_string_dtype(frame[name]) and frame[name].dtype != "category":
            frame[name] = frame[name].mask(frame[name] == "")  # Stata's missing text
    columns = dict(enumerate(pa.Table.from_pandas(frame, preserve_index=False).columns))
    return RawTable(list(frame.columns), lambda wanted: columns, notes, typed=True)


def _apply_labels(frame: pd.DataFrame, raw: bytes) -> list[str]:
    """A fully labelled variable becomes a factor. A count with a label on 0 or 99 must stay a number."""
    try:
        labelled = pd.read_stata(io.BytesIO(raw), order_categoricals=False)
    except ValueError:
        return ["Some value labels in the file are repeated, so labelled variables were read as their codes."]
    notes = []
    for name in labelled.select_dtypes("category").columns:
        labels = [level for level in labelled[name].cat.categories if isinstance(level, str)]
        if len(labels) == len(labelled[name].cat.categories):
            frame[name] = labelled[name]
        elif labels:
            notes.append(
                f"Read {quote(name)} as numbers: only some values have labels, as {quote(labels[0])}."
            )
    return notes
