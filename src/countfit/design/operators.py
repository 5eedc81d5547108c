"""R's operators inside a term: arithmetic, comparisons and logic."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from countfit.data.arrays import Array
from countfit.design.dates import DAY, LIKE_DATE, Dates
from countfit.design.operands import (
    Operand,
    Value,
    comparable,
    is_words,
    level_array,
    logical,
    require_aligned,
)
from countfit.design.syntax import Name
from countfit.errors import CountfitError

MAX_SEQUENCE = 10_000

ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power,
    "%%": np.mod, "%/%": np.floor_divide,
}  # fmt: skip
COMPARISONS: dict[str, Callable[..., Any]] = {
    "==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal,
    ">": np.greater, ">=": np.greater_equal,
}  # fmt: skip


def operate(operator: str, left: Operand, right: Operand) -> Value:
    if operator == ":":
        if left.per_row or right.per_row:
            raise CountfitError(
                "inside a function, ':' makes a range. To cross factors use interaction(a, b)."
            )
        return sequence(left.constant(), right.constant())
    if operator == "%in%":
        right.constant()  # refuses a column, of which a partition would see only its own rows
        return logical(np.isin(*comparable(left, right)))
    require_aligned([left, right])
    if operator in COMPARISONS:
        a, b = comparable(left, right) if operator in ("==", "!=") else _in_order(left, right)
        return logical(COMPARISONS[operator](a, b), np.isnan(a) | np.isnan(b))
    if operator in ("&", "|"):
        a, b = left.numbers(), right.numbers()
        # One false side settles "and", and one true side settles "or", even if the other is missing.
        settled = (a == 0) | (b == 0) if operator == "&" else (abs(a) > 0) | (abs(b) > 0)
        return logical(~settled if operator == "&" else settled, ~settled & (np.isnan(a) | np.isnan(b)))
    if operator not in ARITHMETIC:
        advice = f" To work row by row, write '{operator[0]}'." if operator in ("&&", "||") else ""
        raise CountfitError(f"'{operator}' cannot be used here.{advice}")
    if operator in ("+", "-") and (isinstance(left.value, Dates) or isinstance(right.value, Dates)):
        return _calendar(operator, left, right)
    return ARITHMETIC[operator](left.numbers(), right.numbers())


def sequence(first: float, last: float, step: float | None = None) -> Array:
    step = (1.0 if first <= last else -1.0) if step is None else step
    steps = (last - first) / step if first != last else 0.0
    if not 0 <= steps <= MAX_SEQUENCE:
        raise CountfitError(f"a range must reach its end in at most {MAX_SEQUENCE:,} steps.")
    # The allowance lets steps of 0.1 reach an end that they miss only by rounding.
    return np.clip(first + step * np.arange(int(steps + 1e-10) + 1), min(first, last), max(first, last))


def _in_order(left: Operand, right: Operand) -> tuple[Array, Array]:
    """Numbers that are in the operands' order: that of a factor's levels, of dates, or of numbers."""
    pair = (left, right)
    quoted = [each for each in pair if is_words(each.value) and not each.per_row]
    factors = [each for each in pair if each.learnt().get("is_factor")]
    if factors:
        levels = factors[0].learnt()["levels"]
        # A categorical column of numbers is compared by their size.
        if quoted or level_array(levels).dtype == object or not isinstance(factors[0].node, Name):
            if factors[-1].learnt()["levels"] != levels:
                raise CountfitError("the two factors have different levels. Give them the same ones.")
            return left.ranks(levels), right.ranks(levels)
    if any(isinstance(each.value, Dates) for each in pair) or any(
        LIKE_DATE.match(each.constant()) for each in quoted
    ):
        return comparable(replace(left, value=left.dates()), right)
    if quoted:
        raise CountfitError(
            "text has no order here. Write a number without quotes, or give the order, as in "
            'ordered(f, levels = c("low", "mid", "high")) >= "mid".'
        )
    return left.numbers(), right.numbers()


def _calendar(operator: str, left: Operand, right: Operand) -> Value:
    """The days between two dates, or a date moved by some days."""
    dates = [each.value for each in (left, right) if isinstance(each.value, Dates)]
    if operator == "-" and isinstance(right.value, Dates):
        if any(each.unit != DAY for each in dates):
            raise CountfitError(
                "R picks the unit of a difference between times from the data. "
                'Name it, as in difftime(end, start, units = "days").'
            )
        return (left.dates().seconds - right.value.seconds) / DAY
    start, shift = (dates[0], right) if isinstance(left.value, Dates) else (dates[0], left)
    return replace(start, seconds=ARITHMETIC[operator](start.seconds, shift.numbers() * start.unit))
