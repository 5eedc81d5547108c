"""Get the bytes of a file or of standard input, and hand them to the right format."""

import os
import sys
from pathlib import Path

import pyarrow as pa

from countfit.data.files.options import Options
from countfit.data.files.raw import RawTable
from countfit.errors import CountfitError
from countfit.phrases import quote

_BY_SUFFIX = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "Excel"),
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    ".dta": "Stata",
}
# Standard input has no name to go by.
_BY_START = {
    b"PK\x03\x04": "Excel",
    b"\xd0\xcf\x11\xe0": "Excel",
    b"PAR1\x15": "Parquet",
    b"<stata_": "Stata",
}
_OTHER_FORMATS = ".json .jsonl .sav .sas7bdat .rds .rda .rdata .feather .zip .pkl".split()  # noqa: SIM905


def describe(source: str | os.PathLike[str]) -> str:
    return "standard input" if os.fspath(source) == "-" else f"'{os.fspath(source)}'"


def open_raw(source: str | os.PathLike[str], options: Options) -> RawTable:
    path = os.path.expanduser(source)
    label = describe(source)
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    if suffix in _OTHER_FORMATS:
        raise CountfitError(f"Cannot read {suffix} files. Save {label} as CSV, Excel, Parquet or Stata.")
    data = _contents(path, label)
    start = data[:8].to_pybytes()
    kind = next(
        (kind for magic, kind in _BY_START.items() if start.startswith(magic)), _BY_SUFFIX.get(suffix)
    )
    if options.sheet is not None and kind != "Excel":
        raise CountfitError(f"sheet={quote(options.sheet)} was given, but {label} is not a workbook.")
    if kind == "Excel":
        from countfit.data.files.excel import open_workbook

        return open_workbook(data, label, options)
    if kind is not None:
        from countfit.data.files.typed import open_parquet, open_stata

        return (open_parquet if kind == "Parquet" else open_stata)(data, label, options)
    from countfit.data.files.delimited import open_delimited

    return open_delimited(data, label, options, spaced=suffix != ".csv")


def _contents(path: str, label: str) -> pa.Buffer:
    try:
        if path == "-":
            data = pa.py_buffer(sys.stdin.buffer.read())
        else:
            with open(path, "rb") as file:
                # Mapped, so that unused columns take no memory. A pipe has no size and cannot be.
                if os.fstat(file.fileno()).st_size and file.seekable():
                    with pa.memory_map(path) as mapped:
                        data = mapped.read_buffer()
                else:
                    data = pa.py_buffer(file.read())
        if data[:2].to_pybytes() == b"\x1f\x8b":
            data = pa.CompressedInputStream(pa.BufferReader(data), "gzip").read_buffer()
    except FileNotFoundError:
        raise CountfitError(f"There is no file {label}.") from None
    except OSError as error:
        raise CountfitError(f"Cannot read {label}: {error.strerror or error}.") from None
    if not data.size:
        raise CountfitError(f"There is nothing to read: {label} is empty.")
    return data
