"""From a user's file to a data frame.

A format (`delimited`, `excel`, `typed`) opens the file as a `RawTable`, finding its names with `header`.
`frame` then picks the columns, drops what is not data (`rows`, `totals`) and converts text (`cells`).
pandas and pyarrow are imported only when a file is read.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from countfit.data.files.options import Options
from countfit.data.files.output import atomic_path

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["atomic_path", "read", "read_with_cells"]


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
) -> pd.DataFrame:
    """Read delimited text, Excel, Parquet or Stata. What was skipped or assumed is in `attrs["notes"]`.

    source: a path, or "-" for standard input.
    columns: read only these. They also locate the header row.
    expect: names that must be present and locate the header row, while every column is kept.
    sheet: a workbook's sheet, by name or by position from 1.
    encoding: of delimited text.
    separator, decimal, thousands: the marks between cells, before decimals and between thousands.
        They are worked out from the file where it leaves no doubt.
    missing: cells that mean a missing value, besides empty ones. The default is "NA".
    """
    from countfit.data.files.frame import read_frames

    options = Options.checked(columns, expect, sheet, encoding, separator, decimal, thousands, missing)
    return read_frames(source, options, with_cells=False)[0]


def read_with_cells(source: str | os.PathLike[str], **options: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The frame that `read` gives, and row for row the file's own cells as text, in every column."""
    from countfit.data.files.frame import read_frames

    return read_frames(source, Options.checked(**options), with_cells=True)
