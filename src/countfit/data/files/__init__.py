"""From a user's file to a data frame.

A format (`delimited`, `excel`, `typed`) opens the file as a `RawTable`, finding its names with `header`.
`frame` then picks the columns, drops what is not data (`rows`, `totals`) and converts text (`cells`).
`folder` reads several files alike.
pandas and pyarrow are imported only when a file is read.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from countfit.data.files.options import Options
from countfit.data.files.output import atomic_path
from countfit.data.files.paths import Source

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["atomic_path", "read"]


def read(
    source: str | os.PathLike[str],
    *,
    columns: Iterable[str] | None = None,
    expect: Iterable[str] | None = None,
    sheet: str | int | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    missing: Iterable[str] | None = None,
    text: Iterable[str] | None = None,
) -> pd.DataFrame:
    """Read delimited text, Excel, Parquet or Stata. What was skipped or assumed is in `attrs["notes"]`.

    source: a file, a folder or glob of CSV or Parquet files, or "-" for standard input.
    columns: read only these. They also locate the header row.
    expect: names that must be present and locate the header row, while every column is kept.
    sheet: a workbook's sheet, by name or by position from 1.
    encoding: of delimited text.
    separator, decimal, thousands: the marks between cells, before decimals and between thousands.
        They are worked out from the file where it leaves no doubt.
    missing: cells that mean a missing value, besides empty ones. The default is "NA".
    text: columns to read as they are written, such as codes in which 1.1 and 1.10 differ.
    """
    from countfit.data.files.folder import read_folder
    from countfit.data.files.frame import read_file

    options = Options.checked(columns, expect, sheet, encoding, separator, decimal, thousands, missing, text)
    files = Source.of(source)
    return read_file(source, options).frame() if files.is_single else read_folder(files, options)
