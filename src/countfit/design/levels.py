"""The levels of a factor as the model fixed them, and the matching of new values to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.columns import EXACT_FLOATS, Column, Factor, as_factor, level_name
from countfit.data.dates import read_dates
from countfit.data.frame import Frame
from countfit.data.lazy import cached_property
from countfit.data.matching import UNCLEAR, exact_index, find_levels
from countfit.data.meaning import merge_dates, same_number
from countfit.errors import CountfitError
from countfit.phrases import quote, suggest


@dataclass(frozen=True)
class Tally:
    """How many of some partitions' rows have each level."""

    factor: Factor  # with no rows
    counts: Array
    name: str = ""

    @staticmethod
    def of(factor: Factor, frequency: Array | None, name: str = "") -> "Tally":
        counts = np.bincount(factor.codes, frequency, len(factor.levels))
        return Tally(factor[np.empty(0, dtype=np.intp)], counts, name)

    def __add__(self, other: "Tally") -> "Tally":
        values, counts, own_order = _pool(self.name, [self, other])
        is_number = _are_numbers([self, other])
        return replace(
            self, factor=Factor(self.factor.codes, values, own_order, is_number=is_number), counts=counts
        )


def _are_numbers(tallies: Sequence[Tally]) -> bool:
    return all(tally.factor.is_number or tally.factor.levels.dtype.kind in "fiu" for tally in tallies)


@dataclass(frozen=True)
class Levels:
    name: str
    values: Array  # the reference level is first
    counts: Array

    @staticmethod
    def merge(name: str, tallies: Sequence[Tally]) -> "Levels":
        """The levels that some row has, in their own order if they have one, else sorted."""
        factor, counts = tallies[0].factor, tallies[0].counts
        values, own_order = factor.levels, factor.own_order
        if len(tallies) > 1:
            values, counts, own_order = _pool(name, tallies)
        order = np.flatnonzero(counts)
        if not own_order:
            order = order[_sort_order(name, values[order], _are_numbers(tallies))]
        if factor.reference is not None:
            (place,) = find_levels(np.array([factor.reference]), values[order])
            if place < 0:
                names = map(level_name, values[order])
                raise CountfitError(
                    f"{name} asks for the reference level {quote(level_name(factor.reference))}, which no "
                    f"fitted row has. {suggest(factor.reference, names, 'levels')}"
                )
            order = np.r_[order[place], np.delete(order, place)]
        levels = Levels(name, _nameable(values[order]), counts[order].astype(float))
        if len(tallies) == 1:
            places = np.full(len(values), -1)
            places[order] = np.arange(len(order))
            levels._last_match.append((values, places))
        return levels

    def __len__(self) -> int:
        return len(self.values)

    @property
    def key(self) -> str:
        """Under which a frame can hold its rows' codes, in place of those that its columns give."""
        return f"{self.name}\0level"

    @cached_property
    def names(self) -> list[str]:
        """A saved model's terms are checked against these, so a float's name must not change."""
        return [
            f"{each:.15g}" if isinstance(each, float) else level_name(each) for each in self.values.tolist()
        ]

    @cached_property
    def _last_match(self) -> list[tuple[Array, Array]]:
        """Blocks of one column share their array of levels, so matching it once is enough."""
        return []

    @cached_property
    def _index(self) -> pd.Index:
        return exact_index(self.values)

    def places(self, column: Column) -> Array:
        """Each row's level as a position among these levels, or -1 for one not seen in fitting."""
        factor = column if isinstance(column, Factor) else as_factor(column)
        for values, places in tuple(self._last_match):
            if values is factor.levels:
                return places.take(factor.codes)
        places = find_levels(factor.levels, self.values, self._index)
        found = places.take(factor.codes)
        if UNCLEAR not in places:
            self._last_match[:] = [(factor.levels, places)]
        elif (unclear := (found == UNCLEAR) & (factor.codes >= 0)).any():
            value = level_name(factor.levels[factor.codes[np.argmax(unclear)]])
            raise CountfitError(
                f"{quote(self.name)} has the value {quote(value)}, which could stand for more than one "
                "level of the model. Give codes as text, just as they were fitted (for a file, with "
                "the `text` option), and dates with the year first, as in 2021-05-03."
            )
        return found

    def codes(self, column: Column, frame: Frame) -> Array:
        places = self.places(column)
        if places.min(initial=0) < 0:
            factor = as_factor(column)
            code = factor.codes[np.argmax(places < 0)]
            level = level_name(factor.levels[code])
            frame.refuse(
                factor.codes == code,
                f"{quote(self.name)} has the level {quote(level)}, which the model was not fitted to,",
                f"{suggest(level, self.names[:1000], 'levels')} Correct or leave out those rows.",
            )
        return places


def _pool(name: str, tallies: Sequence[Tally]) -> tuple[Array, Array, bool]:
    """The levels of all partitions, their counts, and whether they have an order of their own."""
    tallies = sorted(tallies, key=lambda tally: -len(tally.counts))  # The fullest shows the order.
    lists = [tally.factor.levels for tally in tallies]
    kinds = {levels.dtype.kind for levels in lists}
    if len(kinds) > 1 and "b" in kinds:
        raise CountfitError(
            f"{quote(name)} is true or false in some partitions and not in others. Give it one type."
        )
    # NumPy joins numbers of different kinds as floats, which would round long identifiers.
    if not kinds <= set("fiub") or (len(kinds) > 1 and any(map(_are_long, lists))):
        lists = [np.array([*map(level_name, levels)], dtype=object) for levels in lists]
    pooled = Factor(*pd.factorize(np.concatenate(lists)))
    are_ordered = all(tally.factor.own_order for tally in tallies)
    if pooled.levels.dtype == object and not are_ordered:
        pooled = merge_dates(pooled, name)
    counts = np.bincount(pooled.codes, np.concatenate([tally.counts for tally in tallies]))
    return pooled.levels, counts, are_ordered and not all((each[:-1] < each[1:]).all() for each in lists)


def _nameable(values: Array) -> Array:
    """Identifiers of 16 digits become integers, whose names have every digit, and -0 becomes 0."""
    if values.dtype.kind != "f":
        return values
    are_identifiers = 1e15 <= float(abs(values).max(initial=0)) < EXACT_FLOATS and not (values % 1).any()
    return values.astype(np.int64) if are_identifiers else values + 0


def _are_long(numbers: Array) -> bool:
    return float(abs(numbers).max(initial=0)) >= EXACT_FLOATS


def _sort_order(name: str, values: Array, is_number: bool) -> Array:
    """Numbers and dates go by value however they are written. Those that may be confused are refused."""
    if values.dtype.kind == "f" and _are_long(values):
        raise CountfitError(
            f"{quote(name)} has floats as large as {abs(values).max():.3g}, whose last digits are lost, so "
            "different identifiers may have become equal. Read the column as text or as integers."
        )
    if values.dtype != object:
        return np.argsort(values, kind="stable")
    if not is_number:
        dates = read_dates(values.tolist())
        if dates is not None and None not in dates.moments:
            values = np.array([*map(str, dates.moments)], dtype=object)
        return np.argsort(values, kind="stable")
    numbers = np.array([*map(Decimal, values)], dtype=object)
    order = np.argsort(numbers, kind="stable")
    for first, second in pairwise(order.tolist()):
        if numbers[first] == numbers[second]:
            raise same_number(name.removeprefix("factor(").removesuffix(")"), values[first], values[second])
    return order
