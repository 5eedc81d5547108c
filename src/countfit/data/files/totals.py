"""Find rows of totals, which every reader takes for data.

A label is not proof (Total is a company, and a kind of hip replacement), and neither is one small sum.
Rows are dropped when two signs agree, and kept with a note when there is one strong sign.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.files.cells import is_numeric, is_text
from countfit.phrases import name_rows, quote

_TOTAL = r"(sub-?)?tota(le?s?|ux|al|lt)|sum|summ[ae]|suma|somme|gesamt\w*|insgesamt"
_LABEL = rf"(?i)\b({_TOTAL})\b|^(all|overall|mean|average)\b|^(итого|всего|合计|合計|总计)"
_FEWEST_TERMS = 5  # a sum of fewer numbers than this may be chance
_SMALL_SUM = 20  # and so may a sum below this


def worth_a_search(columns: Iterable[pa.ChunkedArray], ending: str) -> bool:
    """A quick look at a large table: do its ends hold a label, or a number that dwarfs the rest?"""
    if re.search(rf"(?i)\b({_TOTAL})\b", ending):
        return True
    for values in filter(is_numeric, columns):
        ends = pc.max(pa.chunked_array(values[:1].chunks + values[-3:].chunks, values.type)).as_py()
        if ends and ends > 0 and ends > 1.5 * (pc.max(values[1:-3]).as_py() or 0):
            return True
    return False


def find_totals(columns: Sequence[pa.ChunkedArray]) -> tuple[list[int], list[str]]:
    """The rows to drop and the notes to give, from every converted column of a table."""
    size = len(columns[0])
    numbers = [values.cast(pa.float64(), safe=False).to_numpy() for values in columns if is_numeric(values)]
    numbers = [np.where(np.abs(values) < 1e300, values, 0.0) for values in numbers]
    if size < 3 or not numbers:
        return [], []
    labelled, labels = _labelled(columns)
    if labels:
        if found := _adding_up(columns, numbers, labelled, labels):
            label = labels[int(np.searchsorted(labelled, found[0]))]
            return found, [f"Skipped the totals in {name_rows(found)}, labelled {quote(label)}."]
        if _look_like_totals(columns, numbers, labelled):
            where = f"{quote(labels[0])} in {name_rows(labelled[:5].tolist(), len(labelled))}"
            return [], [f"{where} may hold totals, but was kept as data. If so, remove it from the file."]
    for row in (size - 1, 0):
        sums = sum(_sums_the_rest(values, row) for values in numbers)
        if sums > 1 or (sums and _alone_in_lacking(columns, row)):
            return [row], [f"Skipped the totals in {name_rows([row])}: its numbers are the sums of the rest."]
        if sums:
            return [], [
                f"A number in {name_rows([row])} is the sum of the rest of its column. The row was kept as "
                "data. If it holds totals, remove it from the file."
            ]
    return [], []


def _labelled(columns: Sequence[pa.ChunkedArray]) -> tuple[np.ndarray, list[str]]:
    """The rows with a word such as Total in some cell, and those cells."""
    found: dict[int, str] = {}
    for values in columns:
        if pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        if not is_text(values):
            continue
        distinct = values.unique()
        labels = distinct.filter(pc.match_substring_regex(distinct, _LABEL))
        if not len(labels):
            continue
        hits = pc.is_in(values, labels)
        rows = np.flatnonzero(hits.to_numpy())
        if 2 * len(rows) <= len(values):  # totals are never most of a table
            found = dict(zip(rows.tolist(), values.filter(hits).to_pylist(), strict=True)) | found
    return np.array(sorted(found), dtype=int), [found[row] for row in sorted(found)]


def _equal(found: np.ndarray | float, sums: np.ndarray | float, values: np.ndarray) -> np.ndarray:
    """Counts must agree exactly. Other columns may have been rounded after they were added."""
    whole = bool((values == np.round(values)).all())
    return np.isclose(found, sums, rtol=1e-12 if whole else 1e-4, atol=0)


def _adding_up(
    columns: Sequence[pa.ChunkedArray], numbers: list[np.ndarray], labelled: np.ndarray, labels: list[str]
) -> list[int]:
    """The labelled rows that are subtotals or grand totals in some column."""
    if any(_are_subtotals(values, labelled) for values in numbers):
        return labelled.tolist()
    size, uses = len(numbers[0]), Counter(labels)
    # Total, Mean and the like often stand together at the foot, and go together.
    foot = labelled[labelled - np.arange(len(labelled)) == size - len(labelled)].tolist()
    # A label that recurs is a level, one of whose rows may meet the sum by chance.
    candidates = [row for row, label in zip(labelled.tolist(), labels, strict=True) if uses[label] == 1]
    for row in candidates[:2] + candidates[2:][-5:]:
        rows = [other for other in foot if other in candidates[-5:]] if row in foot else [row]
        lacking = _alone_in_lacking(columns, row)
        for values in numbers:
            # Other labelled rows are either totals too, or data such as 'All Saints'.
            for rest in (np.delete(values, labelled), np.delete(values, rows)):
                telling = np.count_nonzero(rest) >= (2 if rest.sum() >= _SMALL_SUM else _FEWEST_TERMS)
                if (telling or lacking) and rest.sum() and _equal(values[row], rest.sum(), values):
                    return sorted({row, *rows})
    return []


def _are_subtotals(values: np.ndarray, labelled: np.ndarray) -> bool:
    """Whether each labelled row, apart from grand totals, sums the block above it, or each the one below."""
    data = values.copy()
    data[labelled] = 0
    parts = labelled[~_equal(values[labelled], data.sum(), values)]
    if not 1 < len(parts) < np.count_nonzero(data) or data.sum() < _SMALL_SUM:
        return False
    running = np.cumsum(data)[parts]
    # Equal blocks prove nothing, since a balanced design repeats its codes in each.
    return any(
        np.ptp(blocks) > 0 and _equal(values[parts], blocks, values).all()
        for blocks in (np.diff(running, prepend=0), np.diff(running, append=data.sum()))
    )


def _look_like_totals(
    columns: Sequence[pa.ChunkedArray], numbers: list[np.ndarray], rows: np.ndarray
) -> bool:
    """Totals that are out of date, or margins that do not stand next to their parts."""
    size = len(numbers[0])
    if 2 * len(rows) >= size:
        return False
    at_an_end = len(rows) <= 3 and (rows[-1] == size - 1 or rows[0] == 0)
    row = int(rows[-1] if rows[-1] == size - 1 else rows[0])
    for values in numbers:
        rest = np.delete(values, rows)
        if np.count_nonzero(rest) < _FEWEST_TERMS:
            continue
        if rest.sum() >= _SMALL_SUM and _equal(values[rows].sum(), rest.sum(), values):
            return True
        if at_an_end and values[row] > max(rest.max(), rest.sum() / 2, 0) * 1.1:
            return True
    return bool(at_an_end) and _alone_in_lacking(columns, row)


def _sums_the_rest(values: np.ndarray, row: int) -> bool:
    rest = np.delete(values, row)
    if np.count_nonzero(rest) < _FEWEST_TERMS or values[row] <= np.abs(rest).max():
        return False
    return bool(_equal(values[row], rest.sum(), values))


def _alone_in_lacking(columns: Sequence[pa.ChunkedArray], row: int) -> bool:
    """Whether the row has an empty cell in a column that is otherwise full."""
    return any(values.null_count == 1 and not values[row].is_valid for values in columns)
