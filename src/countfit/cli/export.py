"""Write rows as CSV, Parquet or JSON, to a file or to standard output."""

import csv
import io
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from countfit.cli.records import as_json
from countfit.cli.terminal import progress, remark
from countfit.data.files import atomic_path
from countfit.data.files.folder import join_tables
from countfit.errors import CountfitError
from countfit.phrases import plural, quote

SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
SIGNED_NUMBER = r"^ *[+-]([0-9.,][0-9.,' ]*([eE][+-]?[0-9]+)?%?|inf)? *$"  # or a sign alone


def export(pieces: Callable[[bool], Iterator[pd.DataFrame]], args: Namespace, inputs: list[str]) -> None:
    """`pieces(as_written)` gives the rows: for text with the input's own cells, else with typed columns."""
    path = None if args.output == "-" else args.output
    suffix = ".json" if args.json else Path(path or "").suffix.lower()
    if suffix not in (*SEPARATORS, ".parquet", ".json"):
        raise CountfitError(f"Cannot write {quote(suffix)} files. Use .csv, .tsv, .parquet or .json.")
    counts: list[int] = []
    tables = _alike(pieces(suffix in SEPARATORS), counts)
    with ExitStack() as stack:
        file: IO[bytes] = sys.stdout.buffer
        if path is not None:
            file = stack.enter_context(open(stack.enter_context(atomic_path(path, inputs=inputs)), "wb"))
        if not file.isatty():
            stack.enter_context(progress("Working"))
        if suffix in SEPARATORS:
            _write_text(tables, file, SEPARATORS[suffix])
        else:
            (_write_json if suffix == ".json" else _write_parquet)(tables, file)
    if path is not None:
        remark(f"Wrote {plural(sum(counts), 'row')} to {path}")


def _alike(tables: Iterable[pd.DataFrame], counts: list[int]) -> Iterator[pd.DataFrame]:
    names = None
    for table in tables:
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
            column = pa.array(series)
            if series.dtype.kind not in "fiub":
                column = _defused(column.cast(pa.string()))
                has_marks |= bool(pc.any(pc.match_substring_regex(column, '[,;"\t\r\n]')).as_py())
            columns.append(column)
        # pyarrow, which is ten times as quick as pandas, quotes either all text or none.
        quoting = "needed" if has_marks else "none"
        style = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
        pyarrow.csv.write_csv(pa.table(columns, names), file, style)


def _write_json(tables: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    opening = b"[\n"
    for table in tables:
        for row in table.to_dict("records"):
            file.write(opening + as_json(row, indent=None).encode())
            opening = b",\n"
    file.write(b"\n]\n")


def _write_parquet(tables: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    whole = join_tables([pa.Table.from_pandas(table, preserve_index=False) for table in tables])
    pq.write_table(whole.replace_schema_metadata(), file)
