"""Write data frames as CSV, Excel, Parquet or JSON, to a file or to standard output."""

import csv
import io
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from countfit.data.files.folder import join_tables
from countfit.data.files.output import atomic_path
from countfit.data.files.strict_json import as_json
from countfit.data.files.workbook import write_workbook
from countfit.errors import CountfitError
from countfit.phrases import quote

FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
SIGNED_NUMBER = r"^ *[+-]([0-9.,][0-9.,' ]*([eE][+-]?[0-9]+)?%?|inf)? *$"  # or a sign alone


def write(
    table: pd.DataFrame | Iterable[pd.DataFrame],
    path: str | os.PathLike[str],
    *,
    inputs: Iterable[str | os.PathLike[str]] = (),
) -> int:
    """Save a data frame as CSV, Excel, Parquet or JSON. The file is written whole or not at all.

    Text that a spreadsheet would run as a formula stays text. A named index is written as columns. In a
    workbook, the `method` and `notes` of the frame's `attrs` go on a second sheet.

    Parameters
    ----------
    table : pandas.DataFrame, or an iterable of them
        Several must have the same columns, and are written one below the other.
    path : str or path
        Ending in .csv, .tsv, .xlsx, .parquet or .json; or "-" for CSV on standard output, or "-.json" and the
        like for another format there.
    inputs : list of paths
        Files that must not be replaced.

    Returns
    -------
    int
        How many rows were written.

    Examples
    --------
    >>> m = cf.fit("incidents ~ ship", cf.datasets.load("ships"), exposure="service")
    >>> cf.write(m.rate_table(), "rates.xlsx")  # doctest: +SKIP
    6
    """
    suffix, counts = Path(path).suffix.lower(), list[int]()
    if suffix not in WRITERS:
        raise CountfitError(f"Cannot write {quote(suffix)} files. Use .csv, .tsv, .xlsx, .parquet or .json.")
    tables = _alike(table if isinstance(table, Iterable) and not hasattr(table, "shape") else [table], counts)
    if os.fspath(path).lower() == f"-{suffix}":
        WRITERS[suffix](tables, sys.stdout.buffer)
    else:
        with atomic_path(path, inputs=inputs) as draft, open(draft, "wb") as file:
            WRITERS[suffix](tables, file)
    return sum(counts)


def _alike(tables: Iterable[pd.DataFrame], counts: list[int]) -> Iterator[pd.DataFrame]:
    names = None
    for table in tables:
        if not isinstance(table, pd.DataFrame | pd.Series):
            raise CountfitError(f"write takes a pandas data frame, not a {type(table).__name__}.")
        table = table.to_frame() if isinstance(table, pd.Series) else table
        if any(table.index.names) or table.index.dtype.kind not in "iu":
            table = table.reset_index(allow_duplicates=True)
        if names is not None and Counter(table.columns) != Counter(names):
            raise CountfitError("The files have different columns, so their rows cannot share one output.")
        names = names or list(table.columns)
        table = table if list(table.columns) == names else table[names]
        counts.append(len(table))
        yield table


def _defused(texts: Any) -> Any:
    """An apostrophe before text that a spreadsheet would run as a formula."""
    risky = pc.and_not(
        pc.match_substring_regex(texts, FORMULA_START), pc.match_substring_regex(texts, SIGNED_NUMBER)
    )
    return pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts)


def _write_text(tables: Iterable[pd.DataFrame], file: IO[bytes], separator: str) -> None:
    for place, table in enumerate(tables):
        names, columns, has_marks = list(map(str, table.columns)), [], False
        if not place:
            header = io.StringIO()
            csv.writer(header, delimiter=separator).writerow(_defused(pa.array(names)).to_pylist())
            file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
        for _, series in table.items():
            column = pa.array(
                series.map(str, na_action="ignore") if series.dtype == object else series, from_pandas=True
            )
            if series.dtype.kind not in "fiub":
                column = _defused(column.cast(pa.string()))
                has_marks |= bool(pc.any(pc.match_substring_regex(column, '[,;"\t\r\n]')).as_py())
            columns.append(column)
        # pyarrow, which is ten times as quick as pandas, quotes either all text or none.
        quoting = "needed" if has_marks else "none"
        style = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
        pyarrow.csv.write_csv(pa.table(columns, names), file, style)


def _write_json(tables: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    opening = b"\n"
    file.write(b"[")
    for table in tables:
        for row in table.to_dict("records"):
            file.write(opening + as_json(row, indent=None).encode())
            opening = b",\n"
    file.write(b"\n]\n")


def _write_parquet(tables: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    whole = join_tables([pa.Table.from_pandas(table, preserve_index=False) for table in tables])
    pq.write_table(whole.replace_schema_metadata(), file)


WRITERS: dict[str, Callable[[Iterable[pd.DataFrame], IO[bytes]], None]] = {
    **dict.fromkeys(("", ".csv", ".txt"), partial(_write_text, separator=",")),
    ".tsv": partial(_write_text, separator="\t"),
    ".xlsx": write_workbook,
    ".parquet": _write_parquet,
    ".json": _write_json,
}
