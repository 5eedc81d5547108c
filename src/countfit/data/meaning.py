"""A stored column has two uses: its values, and its labels when it defines levels or groups.

The month 01 is the value 1 and the label '01'. The text '3 May 2021' is a date, and keeps its spelling.
"""

from dataclasses import replace

import numpy as np

from countfit.data.columns import Column, Factor, as_factor
from countfit.data.dates import Dates, date_name, read_dates
from countfit.data.readings import Reading
from countfit.data.text import first_non_number
from countfit.errors import CountfitError
from countfit.phrases import quote


def with_reading(column: Column, reading: Reading) -> Column:
    """Apply what the file showed, as far as it still holds: the user may have changed the column since."""
    if not isinstance(column, Factor):
        return column
    if column.is_text and reading.is_label:
        return replace(column, is_text=False)
    if column.is_text and reading.is_number and first_non_number(column.levels) is None:
        return replace(column, is_text=False, is_number=True)
    if reading.codes and all(level in reading.codes for level in column.levels):
        return replace(column, numbers=reading.codes)
    return column


def values_of(column: Column) -> Column:
    if not isinstance(column, Factor):
        return column
    if column.is_number:
        return np.append(column.levels.astype(float), np.nan)[column.codes]
    dates = read_dates(column.levels.tolist()) if column.is_text else None
    if dates is None or dates.unclear:
        return column
    if not dates.is_certain or None in dates.moments:
        return _one_level_each(column, dates)
    return replace(column.renamed([*map(date_name, dates.moments)]), is_text=False, is_date=True)


def labels_of(column: Column, reading: Reading, name: str) -> Factor:
    if isinstance(column, Factor):
        return as_factor(merge_dates(column, name) if column.is_text else column)
    if reading.twins and (column == float(reading.twins[0])).any():
        raise same_number(name, *reading.twins)
    return as_factor(column)


def merge_dates(factor: Factor, name: str) -> Factor:
    """Make one level of each date that is spelt in several ways. Other levels keep their spelling."""
    dates = read_dates(factor.levels.tolist())
    if dates is None:
        return factor
    if dates.unclear:
        raise CountfitError(
            f"Column {quote(name)} has dates in several styles, and {quote(dates.unclear)} could have the "
            "day or the month first. Write all of them with the year first, as in 2021-05-03."
        )
    return _one_level_each(factor, dates)


def _one_level_each(factor: Factor, dates: Dates) -> Factor:
    keys = [moment or level for moment, level in zip(dates.moments, factor.levels, strict=True)]
    if len(set(keys)) == len(keys):
        return factor
    names: dict[object, str] = {}
    for key, level in zip(keys, factor.levels, strict=True):
        names.setdefault(key, date_name(key) if dates.is_certain else level)
    return factor.renamed([names[key] for key in keys])


def same_number(name: str, first: str, second: str) -> CountfitError:
    return CountfitError(
        f"Column {quote(name)} has both {quote(first)} and {quote(second)}, which are one number but may be "
        f"two categories. To keep them apart, read the file with text={name!r}. If they are the same, spell "
        "them alike."
    )
