"""Find rows of totals, which every reader takes for data.

A label is not proof (Total is a company, and a kind of hip replacement), and neither is one small sum.
Rows are dropped when two signs agree, and kept with a note when there is one strong sign.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.files.raw import is_numeric, is_text
from countfit.phrases import name_rows, quote

_TOTAL = r"(sub-?)?tota(le?s?|ux|al|lt)|sum|summ[ae]|suma|somme|gesamt\w*|insgesamt"
_TOTAL_LABEL = rf"(?i)\b({_TOTAL})\b|^\s*(итого|всего|合计|合計|总计)"
_LABEL = rf"{_TOTAL_LABEL}|^\s*(all|overall|mean|average)\b"
_FEWEST_TERMS = 5  # a sum of fewer numbers than this may be chance
_SMALL_SUM = 20  # and so may a sum below this
_DWARFS = 30  # A number this many times its column's mean may be the sum of a long block.


def worth_a_search(
    labels: Sequence[pa.ChunkedArray], columns: Sequence[pa.ChunkedArray], ending: str
) -> bool:
    """A quick look at a large table, from the cells of its likely labels and some converted columns."""
    if re.search(rf"(?i)\b({_TOTAL})\b", ending):
        return True
    for values in filter(is_numeric, columns):
        ends = pc.max(pa.chunked_array(values[:1].chunks + values[-3:].chunks, values.type)).as_py() or 0
        low, high = (bound or 0 for bound in pc.min_max(values[1:-3]).as_py().values())
        if ends > 1.5 * max(high, 0):
            return True
        if low >= 0 and high > _DWARFS * (pc.mean(values).as_py() or 0) and _peak_is_a_sum(_floats(values)):
            return True
    labelled, words = _labelled(labels)
    if _subtotals([*labels, *filter(is_numeric, columns)], labelled, words):
        return True
    return any(
        _dwarf_the_rest(_floats(values), labelled) for values in columns if words and is_numeric(values)
    )


def find_totals(columns: Sequence[pa.ChunkedArray]) -> tuple[list[int], list[str]]:
    """The rows to drop and the notes to give, from every converted column of a table."""
    size = len(columns[0])
    numbers = [_floats(values) for values in columns if is_numeric(values)]
    if size < 3 or not numbers:
        return [], []
    labelled, labels = _labelled(columns)
    found = _subtotals(columns, labelled, labels)
    if labels:
        found = sorted({*found, *_adding_up(columns, numbers, labelled, labels)})
    if found:
        words = dict(zip(labelled.tolist(), labels, strict=True))
        sign = f"labelled {quote(words[found[0]])}" if found[0] in words else "which have no label"
        notes = [f"Skipped the totals in {name_rows(found)}, {sign}."]
        # A label that recurs is a level. A rare one among totals may be a total that is out of date.
        uses = Counter(labels)
        doubts = [row for row in sorted(set(words) - set(found)) if _is_total(words[row])]
        doubts = [row for row in doubts if uses[words[row]] <= len(found) + 1]
        return found, notes + ([_kept(words[doubts[0]], doubts)] if doubts else [])
    if labels and _look_like_totals(columns, numbers, labelled):
        return [], [_kept(labels[0], labelled.tolist())]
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


def _kept(label: str, rows: list[int]) -> str:
    return (
        f"{quote(label)} in {name_rows(rows)} may hold totals, but was kept as data. "
        "If so, remove it from the file."
    )


def _floats(values: pa.ChunkedArray) -> np.ndarray:
    numbers = values.cast(pa.float64(), safe=False).to_numpy()
    return np.where(np.abs(numbers) < 1e300, numbers, 0.0)


def _is_total(label: str) -> bool:
    return re.search(_TOTAL_LABEL, label) is not None


def _labelled(columns: Sequence[pa.ChunkedArray]) -> tuple[np.ndarray, list[str]]:
    """The rows with a word such as Total in some cell, and those cells."""
    found: dict[int, str] = {}
    for values in columns:
        if not is_text(values):
            continue
        distinct = values.unique().cast(pa.string())
        labels = distinct.filter(pc.match_substring_regex(distinct, _LABEL))
        if not len(labels):
            continue
        values = values.cast(pa.string())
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


def _subtotals(columns: Sequence[pa.ChunkedArray], labelled: np.ndarray, labels: list[str]) -> list[int]:
    """Rows that sum the block next to them, even if other blocks have no such row or blocks are nested."""
    totals = {row: label for row, label in zip(labelled.tolist(), labels, strict=True) if _is_total(label)}
    uses, by_label = Counter(totals.values()), dict[str, list[int]]()
    for row, label in totals.items():
        # Labels that differ, such as 'East total' and 'West total', are judged together.
        by_label.setdefault(label if uses[label] > 1 else "", []).append(row)
    found: set[int] = set()
    for label, listed in by_label.items():
        rows = np.array(listed)
        for marked in {len(each): each for each in (rows, np.array(list(totals)))}.values():
            terms = _terms_summed(columns, rows, marked)
            # One row of many may meet a sum by chance, so most must.
            if 2 * np.count_nonzero(terms >= (2 if len(rows) > 1 else _FEWEST_TERMS)) > len(rows):
                found.update((rows if label else rows[terms > 0]).tolist())
    for values in filter(is_text, columns):
        rows = pc.indices_nonzero(pc.equal(values, "").fill_null(True)).to_numpy().astype(np.intp)
        terms = _terms_summed(columns, rows, np.union1d(rows, list(totals)).astype(np.intp))
        # An empty label is a weaker sign than a word, so the sums must be longer.
        if 2 * np.count_nonzero(terms >= (_FEWEST_TERMS if len(rows) > 1 else _SMALL_SUM)) > len(rows):
            found.update(rows[terms > 0].tolist())
    return sorted(found)


def _terms_summed(columns: Sequence[pa.ChunkedArray], rows: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """For each of the rows, how many numbers above or below it add up to it, passing over marked rows."""
    terms = np.zeros(len(rows), dtype=int)
    if not 0 < 2 * len(rows) < len(columns[0]):
        return terms
    places = rows - marked.searchsorted(rows)  # among the rows that are not marked
    blocks: list[tuple[np.ndarray, np.ndarray]] = []
    for column in filter(is_numeric, columns):
        some = _floats(column.take(rows[:1000]))
        if not np.median(some) > 1.2 * np.abs(_floats(column[: rows[:1000][-1] + 1000][-100_000:])).mean():
            continue  # These are ordinary values, so the costly search is spared.
        values = _floats(column)
        data, own = np.delete(values, marked), values[rows]
        sums, counts = (np.append(0, np.cumsum(each)) for each in (data, data != 0))
        blocks = blocks or list(_blocks(columns, places, marked))
        for start, end in blocks:
            agrees = _equal(own, sums[end] - sums[start], own)
            summed = np.where(own >= _SMALL_SUM, counts[end] - counts[start], 1)
            terms = np.maximum(terms, agrees * summed)
    return terms


def _blocks(
    columns: Sequence[pa.ChunkedArray], places: np.ndarray, marked: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The blocks above and below each place. A block ends at a marked row, or where some column changes."""
    is_data = np.ones(len(columns[0]), dtype=bool)
    is_data[marked] = False
    size = len(is_data) - len(marked)

    def edges() -> Iterator[np.ndarray]:
        yield from (places[:0], places, marked - np.arange(len(marked)))
        for column in columns:
            if is_text(column) or pa.types.is_integer(column.type):
                values = column.filter(pa.array(is_data))
                changes = pc.not_equal(values[1:], values[:-1]).fill_null(False)
                yield 1 + np.flatnonzero(changes.to_numpy())

    for inner in edges():
        ends = np.r_[0, inner, size]
        yield ends[(ends.searchsorted(places) - 1).clip(0)], places
        yield places, ends[ends.searchsorted(places, "right").clip(max=len(ends) - 1)]


def _peak_is_a_sum(values: np.ndarray) -> bool:
    """Whether the largest value is the sum of a long run of the values just above it, or just below."""
    row = int(values.argmax())
    return any(
        np.isclose(np.cumsum(side[side != 0])[_DWARFS:], values[row], rtol=1e-9).any()
        for side in (values[:row][::-1], values[row + 1 :])
    )


def _dwarf_the_rest(values: np.ndarray, rows: np.ndarray) -> bool:
    rest = np.delete(values, rows)
    return bool(np.count_nonzero(rest) >= _FEWEST_TERMS and values[rows].min() > 2 * max(rest.max(), 0))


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
        if _dwarf_the_rest(values, rows):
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
