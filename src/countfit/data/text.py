"""Is a text column really a factor? Numbers, dates and slips of typing must not become levels unseen."""

import re
from collections.abc import Callable, Iterable, Sequence

from countfit.errors import CountfitError
from countfit.phrases import listing, name_rows, quote, tidy

RowsOf = Callable[[int], Sequence[int]]

_NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII)
# 1,234.5   1 234,5   12%   $40   (300)
_FORMATTED = re.compile(r"\s*[-+−(]?[$€£¥]?\s?-?[0-9]+([.,'’\s]\d{2,3})*([.,]\d+)?\s?[%$€£¥]?\)?\s*")
_GROUPED = re.compile(r"\s*[+-]?[1-9]\d{0,2}([.,]\d{3})+\s*")
_WITH_UNIT = re.compile(r"\s*-?[\d.,]+ ?([^\W\d]{1,8})\s*")
# 3+   <5   1-2   5 or more
_BAND = re.compile(
    r"\s*([<>≤≥]=?\s*\d+|\d+\s*(\+|plus|(or|and) \w+|(-|–|to)\s*\d+)|(over|under|\w+ than) \d+)\s*", re.I
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|[0-3]\d[-.][0-3]\d[-.]\d\d"
    rf"|\d\d?[- ]?{_MONTH}[-, ]*(\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}})([T ]+\d\d?:\d\d.*)?\s*",
    re.I,
)
_DURATION = re.compile(r"\s*-?\d+( days?\b|:\d\d)")
_GENOTYPE = re.compile(r"(([a-z])/?\2 ?)+")
_PLACEHOLDERS = frozenset({"", "-", "--", ".", "?", "na", "n/a", "nan", "null", "missing", "unknown"})
_MOST_DOSES = 12  # '5 mg' and '10 mg' are labels; dozens of such values are measurements


def is_plain_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def kind_of_cell(cell: str) -> str:
    """The word for a cell that is not a number."""
    return "date" if _DATE.fullmatch(cell) else "duration" if _DURATION.match(cell) else "text"


def first_non_number(levels: Iterable[str]) -> int | None:
    """The index of the first level that is not a plain number, or None if all are."""
    return next((i for i, level in enumerate(levels) if not _NUMBER.fullmatch(level)), None)


def audit_levels(name: str, levels: Sequence[str], rows_of: RowsOf) -> list[str]:
    """Refuse a text column that should not be a factor, and return notes on one that may be.

    `rows_of(i)` gives the first rows, from 0, that hold `levels[i]`. It is called only to raise.
    """
    if problem := _dates(levels) or _numbers(levels):
        index, fault, remedy = problem
        raise CountfitError(
            f"Column {quote(name)} {fault}: {quote(levels[index])} in {name_rows(rows_of(index)[:1])}. "
            f"{remedy}, or write {_as_factor(name)} if its values are categories."
        )
    return _near_twins(name, levels, rows_of)


def _as_factor(name: str) -> str:
    return f"factor({name})" if name.replace(".", "_").isidentifier() else f"factor(`{name}`)"


def _dates(levels: Sequence[str]) -> tuple[int, str, str] | None:
    dates = [i for i, level in enumerate(levels) if _DATE.fullmatch(level)]
    if not dates or 2 * len(dates) < len(levels):
        return None
    return dates[0], "holds dates", "Make a column of numbers from them (the year, or days since the start)"


def _numbers(levels: Sequence[str]) -> tuple[int, str, str] | None:
    """The level at fault, the fault and the remedy, if the column is numeric at heart."""
    numeric = {i for i, level in enumerate(levels) if _NUMBER.fullmatch(level) or _FORMATTED.fullmatch(level)}
    if not numeric:
        if len(levels) > _MOST_DOSES and _share_unit(levels):
            return 0, "holds numbers with a unit", "Remove the unit from the cells"
        return None
    others = [i for i in range(len(levels)) if i not in numeric]
    if others:
        words = [i for i in others if levels[i].strip().casefold() not in _PLACEHOLDERS]
        if len(words) > len(numeric) or _are_bands([levels[i] for i in numeric], [levels[i] for i in words]):
            return None
        kind = kind_of_cell(levels[others[0]])
        also = kind if kind == "text" else f"a {kind}"
        return others[0], f"holds numbers, but also {also}", "Correct that cell or empty it"
    odd = first_non_number(levels)
    if odd is None:
        grouped = [i for i, level in enumerate(levels) if _GROUPED.fullmatch(level)]
        if not grouped or len(grouped) < sum("." in level for level in levels):
            return 0, "holds numbers stored as text", "Convert it to numbers"
        remedy = "Convert it to numbers (a file may need the `decimal` or `thousands` option)"
        return grouped[0], "holds numbers stored as text", remedy
    if re.search(r"[%$€£¥()]", levels[odd]):
        return odd, "holds numbers with symbols", "Remove the symbols from the cells"
    remedy = "Read the file with the `thousands` or `decimal` option"
    return odd, "holds numbers with thousands separators or decimal commas", remedy


def _share_unit(levels: Sequence[str]) -> bool:
    first = _WITH_UNIT.fullmatch(levels[0])
    return first is not None and all(
        (match := _WITH_UNIT.fullmatch(level)) and match[1] == first[1] for level in levels
    )


def _are_bands(numbers: list[str], words: list[str]) -> bool:
    """0, 1, 2, 3+ is a scale. 7, 12, 40, <5 is a measurement with a censored cell."""
    if not words or not all(_BAND.fullmatch(word) for word in words):
        return False
    if not all(number.strip().isdecimal() and len(number) < 10 for number in numbers):
        return False
    values = sorted(map(int, numbers))
    return len(values) <= _MOST_DOSES and values[-1] - values[0] < len(values)


def _near_twins(name: str, levels: Sequence[str], rows_of: RowsOf) -> list[str]:
    groups: dict[str, list[int]] = {}
    for i, level in enumerate(levels):
        groups.setdefault(tidy(level).casefold(), []).append(i)
    genotypes = []
    for key, group in groups.items():
        if len(group) == 1:
            continue
        if _GENOTYPE.fullmatch(key) and len({tidy(levels[i]) for i in group}) == len(group):
            genotypes += [quote(levels[i]) for i in group]
            continue
        first, second = group[:2]
        raise CountfitError(
            f"Column {quote(name)} has levels that differ only in case or spaces: {quote(levels[first])} in "
            f"row {int(rows_of(first)[0]) + 1} and {quote(levels[second])} in "
            f"{name_rows(rows_of(second)[:1])}. Spell them alike, or write {_as_factor(name)} to keep both."
        )
    if not genotypes:
        return []
    return [f"In {quote(name)}, {listing(genotypes)} differ only in case and were kept as separate levels."]
