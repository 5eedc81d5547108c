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
    """Read delimited text, Excel, Parquet or Stata files, leaving out titles, totals and footnotes.

    Parameters
    ----------
    source : str or path
        A file, a folder or glob of CSV or Parquet files, or "-" for standard input.
    columns : list of str, optional
        Read only these. They also locate the header row.
    expect : list of str, optional
        Names that must be present and locate the header row, while every column is kept.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 1.
    encoding : str
        The encoding of delimited text.
    separator, decimal, thousands : str, optional
        The marks between cells, before decimals and between thousands. They are worked out from the file
        where it leaves no doubt.
    missing : list of str, optional
        Cells that mean a missing value, besides empty ones. The default is "NA".
    text : list of str, optional
        Columns to read as they are written, such as codes in which 1.1 and 1.10 differ.

    Returns
    -------
    pandas.DataFrame
        `attrs["notes"]` says what was skipped or assumed.

    Examples
    --------
    >>> _ = cf.write(cf.datasets.load("ships"), "ships.xlsx")
    >>> cf.read("ships.xlsx", columns=["ship", "incidents"]).shape
    (34, 2)
    """
    from countfit.data.files.folder import read_folder
    from countfit.data.files.frame import read_file

    options = Options.checked(columns, expect, sheet, encoding, separator, decimal, thousands, missing, text)
    files = Source.of(source)
    return read_file(source, options).frame() if files.is_single else read_folder(files, options)
