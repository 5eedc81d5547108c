"""The value of part of a formula, and how it turns into what an operator or function needs.

As in R, every value is a vector, and a single number has length one. Text and true-or-false values are
factors. NaN and the code -1 are R's NA: they pass through, and are refused if they reach a model's variable.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.columns import Factor, as_factor, level_name
from countfit.data.frame import Frame
from countfit.data.text import first_non_number
from countfit.design.dates import DAY, LIKE_DATE, LIKE_DURATION, Dates, read_dates
from countfit.design.syntax import Call, Constant, Name, Node, title
from countfit.design.transforms import State
from countfit.errors import CountfitError
from countfit.phrases import listing, quote

States: TypeAlias = Mapping[str, State]
Value: TypeAlias = Array | Factor | Dates

TRUTHS = np.array([False, True])
NO_NUMBER = np.finfo(float).max  # stands for a word when words are compared with numbers


def logical(truth: Array, missing: Array | None = None) -> Factor:
    codes = truth.view(np.int8)
    return Factor(codes if missing is None or not missing.any() else np.where(missing, -1, codes), TRUTHS)


def text(codes: Array, words: Sequence[str] | Array) -> Factor:
    """Codes into words that may repeat."""
    merged, levels = pd.factorize(np.array(words, dtype=object))
    return Factor(np.append(merged, -1)[codes], levels, is_text=True)


def by_row(table: Array, codes: Array) -> Array:
    """Each row's entry in a table of numbers, with NaN for the code -1."""
    return np.append(table, np.nan)[codes]


def used_levels(factor: Factor) -> Factor:
    """A block of rows shares all its column's levels, which may be far more than it has."""
    is_used = np.zeros(len(factor.levels) + 1, dtype=bool)
    is_used[factor.codes] = True
    if is_used[:-1].all():
        return factor
    places = np.append(np.cumsum(is_used[:-1]) - 1, -1)
    return replace(factor, codes=places[factor.codes], levels=factor.levels[is_used[:-1]])


def is_logical(value: Value) -> bool:
    return isinstance(value, Factor) and value.levels.dtype.kind == "b"


def is_words(value: Value) -> bool:
    return isinstance(value, Factor) and value.levels.dtype.kind not in "fiub"


@dataclass(slots=True)
class Operand:
    node: Node
    value: Value
    per_row: bool  # otherwise it is the same for every row
    frame: Frame
    states: States

    def learnt(self, function: str | None = None) -> State:
        """What was learnt in fitting about this operand, or about a function of it."""
        return self.states.get((Call(function, (self.node,)) if function else self.node).label, {})

    def refuse(self, bad: Array, problem: str, remedy: str) -> None:
        if self.per_row:
            self.frame.refuse(bad, problem, remedy)
        elif bad.any():
            raise CountfitError(f"{problem}. {remedy}")

    def constant(self) -> Any:
        """As a plain value, a list of them, or None for NULL."""
        if self.per_row:
            raise CountfitError(
                f"{quote(self.node.label)} has a value for each row, where a setting is needed. "
                "Write numbers, quoted text, TRUE, FALSE, or a summary such as median(x)."
            )
        value = self.value
        values = (value.levels[value.codes] if isinstance(value, Factor) else self.magnitudes()).tolist()
        return values[0] if len(values) == 1 else values or None

    def magnitudes(self) -> Array:
        """As numbers, which for dates are R's: days, or seconds for times."""
        return self.value.seconds / self.value.unit if isinstance(self.value, Dates) else self.numbers()

    def numbers(self) -> Array:
        value = self.value
        if isinstance(value, Dates):
            raise CountfitError(
                f"{quote(title(self.node))} holds dates or times where numbers are needed. For a trend write "
                f"as.numeric({self.node.label}); for an effect of each date, factor({self.node.label})."
            )
        if not isinstance(value, Factor):
            return np.asarray(value, dtype=float)
        if not is_words(value):
            return by_row(value.levels, value.codes)
        if value.numbers is not None:  # labelled numbers, as Stata has them
            return by_row(np.array([value.numbers[level] for level in value.levels], float), value.codes)
        # Numbers may be stored as text, in a role that only numbers can have.
        value = used_levels(value)
        first = first_non_number(value.levels.tolist())
        if first is None:
            table = np.asarray(pd.to_numeric(value.levels, errors="coerce"), dtype=float)
            if np.isfinite(table).all():
                return by_row(table, value.codes)
            first = int(np.argmin(np.isfinite(table)))
        if not self.per_row:
            raise CountfitError(f"{self.node.label} stands where a number or a numeric column is needed.")
        found, remedy = self._not_a_number(value.levels[first], value.is_date)
        problem = f"Column {quote(title(self.node))} must hold numbers, but has {found}"
        raise self.frame.error(value.codes == first, f"{problem} {quote(value.levels[first])}", remedy)

    def _not_a_number(self, cell: str, is_date: bool) -> tuple[str, str]:
        label = self.node.label
        if LIKE_DURATION.match(cell):
            return "the duration", f'In a formula, write as.numeric({label}, units = "days").'
        if is_date or LIKE_DATE.match(cell):
            return "the date", f"For days since 1970, write as.numeric(as.Date({label}))."
        return "the text", (
            "Correct the cell or leave it empty, and store the column as numbers. "
            f"To number categories 1, 2, 3, write as.numeric(factor({label}))."
        )

    def factor(self) -> Factor:
        """With a level for each distinct value."""
        value, node = self.value, self.node
        if isinstance(node, Name):
            return self.frame.factor(node.name)
        if isinstance(value, Factor):
            return as_factor(value)
        if isinstance(value, Dates):
            return as_factor(text(*value.text("%Y-%m-%d" if value.unit == DAY else "%Y-%m-%d %H:%M:%S")))
        if value.ndim > 1:
            raise CountfitError(f"{quote(node.label)} gives several columns where one is needed.")
        codes, values = pd.factorize(np.where(np.isfinite(value), value + 0.0, np.nan))
        # As in R, results that differ only by rounding, such as 0.1 + 0.2 and 0.3, are one level.
        merged, levels = pd.factorize(np.array([float(f"{each:.15g}") for each in values.tolist()]))
        return Factor(np.append(merged, -1)[codes], levels)

    def words(self) -> Factor:
        """As R's as.character() spells it."""
        factor = used_levels(self.factor())
        if is_words(factor):
            return replace(factor, own_order=False, is_text=True, reference=None)
        names = [level_name(level) for level in factor.levels.tolist()]
        return text(factor.codes, [name.upper() for name in names] if is_logical(factor) else names)

    def dates(self, pattern: str | None = None) -> Dates:
        if isinstance(self.value, Dates):
            return self.value
        words = self.words()
        dates = read_dates(words.levels.tolist(), pattern)
        remedy = "Write dates as 2020-03-01, or give their format, as in as.Date(day, format = '%d/%m/%Y')."
        self.require_read(words, dates.seconds, "a date", remedy)
        zone = None if dates.zone is None else by_row(dates.zone, words.codes)
        return Dates(by_row(dates.seconds, words.codes), dates.unit, zone)

    def require_read(self, words: Factor, table: Array, kind: str, remedy: str) -> None:
        """Refuse the first word that has NaN in the table."""
        for code in np.flatnonzero(np.isnan(table))[:1]:
            problem = f"{quote(level_name(words.levels[code]))} is not {kind}"
            place = f" for {quote(title(self.node))}" if self.per_row else ""
            self.refuse(words.codes == code, problem + place, remedy)

    def places(self, levels: "Operand") -> Array:
        """Each value's position among the levels, or -1."""
        own, known = comparable(self, levels)
        distinct, first = np.unique(known, return_index=True)
        return np.where(np.isnan(own), -1, np.append(first, -1)[pd.Index(distinct).get_indexer(own)])

    def ranks(self, levels: list[Any]) -> Array:
        """Each value's position among levels that were learnt in fitting, with NaN for missing."""
        own = used_levels(self.factor())
        distinct = replace(self, node=Constant(None), value=Factor(np.arange(len(own.levels)), own.levels))
        known = replace(distinct, value=Factor(np.arange(len(levels)), level_array(levels)), per_row=False)
        places = distinct.places(known)
        table = np.where(places < 0, np.nan, places)
        names = listing([quote(level_name(level)) for level in levels], 14)
        self.require_read(own, table, "a known level", f"The levels are {names}.")
        return by_row(table, own.codes)


def level_array(levels: list[Any]) -> Array:
    return np.array(levels, dtype=object if any(isinstance(level, str) for level in levels) else None)


def comparable(left: Operand, right: Operand) -> tuple[Array, Array]:
    """Numbers that are equal where R's == finds the operands equal. Dates keep their order too."""
    pair = (left, right)
    if any(isinstance(each.value, Dates) for each in pair):
        first, second = left.dates(), right.dates()
        if first.zone is None or second.zone is None:  # a quoted date means that date on the local clock
            return first.clock, second.clock
        return first.seconds, second.seconds
    words = [each for each in pair if is_words(each.value)]
    has_truths = any(is_logical(each.value) for each in pair)
    if not words:
        return left.numbers(), right.numbers()
    if len(words) == 1 and words[0].per_row and not has_truths:  # so that the month "01" equals 1
        return _by_value(left), _by_value(right)
    first_words, second_words = left.words(), right.words()
    names = [*first_words.levels, *second_words.levels]
    if has_truths:  # results print these levels as Python spells them
        names = [name.upper() if name in ("True", "False") else name for name in names]
    tables = np.split(pd.factorize(np.array(names, dtype=object))[0], [len(first_words.levels)])
    return by_row(tables[0], first_words.codes), by_row(tables[1], second_words.codes)


def _by_value(operand: Operand) -> Array:
    if not is_words(operand.value):
        return operand.numbers()
    words = operand.words()
    table = np.asarray(pd.to_numeric(words.levels, errors="coerce"), dtype=float)
    return by_row(np.where(np.isnan(table), NO_NUMBER, table), words.codes)


def require_aligned(operands: Sequence[Operand]) -> None:
    """R would repeat a short vector down the rows, which is never what is meant."""
    has_rows = any(each.per_row for each in operands)
    for each in operands:
        if not each.per_row and len(each.value) != 1 and (has_rows or not len(each.value)):
            raise CountfitError(
                f"{quote(each.node.label)} has {len(each.value)} values where one is needed. "
                "To match any of several values, use %in%."
            )
    if (
        len(
            {
                each.value.ndim if isinstance(each.value, np.ndarray) else 1
                for each in operands
                if each.per_row
            }
        )
        > 1
    ):
        raise CountfitError("it mixes one column with several. Use ':' between terms.")
