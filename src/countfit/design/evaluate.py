"""Evaluate an expression over a frame, from a fixed table of operators and functions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.columns import Column, Factor, level_name
from countfit.data.frame import Frame
from countfit.design.dates import DAY, LIKE_DATE, Dates
from countfit.design.functions import arguments, misuse, run
from countfit.design.operands import Operand, States, Value, is_words, logical
from countfit.design.operators import COMPARISONS, operate
from countfit.design.syntax import Call, Chain, Constant, Name, Node, parse, unwrapped, walk
from countfit.design.transforms import SUMMARIES, SUMMARIES_OF_SIZE, TRANSFORMS
from countfit.errors import CountfitError, RowError
from countfit.phrases import quote

# What a function raises on wrong arguments.
MISUSE = (TypeError, ValueError, LookupError, ArithmeticError, AttributeError)


def variable(node: Node, frame: Frame, states: States) -> Column:
    """A model variable: finite numbers (perhaps in several columns), or a factor with no gaps."""
    if isinstance(node, Name):
        return frame[node.name]
    operand = for_each_row(evaluate(node, frame, states))
    if isinstance(operand.value, Factor):
        if operand.value.codes.ndim > 1:
            raise CountfitError(f"{quote(node.label)} gives several columns where one is needed.")
        remedy = "Extend its levels or breaks, or correct or remove those rows."
        frame.refuse(operand.value.codes < 0, f"{node.label} has no level", remedy)
        return operand.value
    return finite(operand.numbers(), node, frame)


def numbers(node: Node, frame: Frame, states: States) -> Array:
    """A variable that must be one column of numbers, such as the response."""
    return one_column(Operand(node, variable(node, frame, states), True, frame, states).numbers(), node)


def numbers_or_dates(node: Node, frame: Frame, states: States) -> Array:
    """Like `numbers`, but dates and times, also as text such as 2020-03-01, are days since 1970."""
    operand = for_each_row(evaluate(node, frame, states))
    value = operand.value
    if isinstance(value, Factor) and is_words(value):
        cells = value.levels[value.codes[:1]]
        if any(LIKE_DATE.match(cell) or (value.is_date and cell[:4].isdigit()) for cell in cells):
            value = operand.dates()
    values = value.seconds / DAY if isinstance(value, Dates) else operand.numbers()
    return one_column(finite(values, node, frame), node)


def grouping(node: Node, frame: Frame) -> Factor:
    """The factor that a column, or a combination such as firm^year, defines."""
    first, *others = (frame.factor(part.name) for part in walk(node) if isinstance(part, Name))
    for other in others:
        size = len(other.levels)
        codes, cells = pd.factorize(first.codes.astype(np.int64) * size + other.codes)
        left, right = (np.array([*map(level_name, f.levels)], dtype=object) for f in (first, other))
        first = Factor(codes, left[cells // size] + "^" + right[cells % size])
    return first


def for_each_row(operand: Operand) -> Operand:
    """A summary such as mean(x) is repeated down the rows."""
    if operand.per_row:
        return operand
    value, node = operand.value, operand.node
    if isinstance(value, Dates) or len(value) != 1 or not any(isinstance(part, Name) for part in walk(node)):
        raise CountfitError(f"{quote(node.label)} does not give one value for each row. Use a column in it.")
    return replace(operand, value=value[np.zeros(len(operand.frame), dtype=np.intp)], per_row=True)


def finite(values: Array, node: Node, frame: Frame) -> Array:
    if not np.isfinite(values.sum()):
        frame.refuse(
            ~np.isfinite(values).reshape(len(values), -1).all(axis=1),
            f"{node.label} is infinite or undefined",
            "Correct or remove those rows, or use a transform that suits them, such as log(x + 1).",
        )
    return values


def one_column(values: Array, node: Node) -> Array:
    if values.ndim != 1:
        raise CountfitError(f"{quote(node.label)} gives several columns where one is needed.")
    return values


def within(node: Node, function: Callable[..., Any], /, *values: Any) -> Any:
    """Call the function, and name the part of the formula in any error."""
    try:
        return function(*values)
    except RowError:
        raise
    except CountfitError as error:
        if str(error).startswith("In '"):  # an inner part is named already
            raise
        raise CountfitError(f"In {quote(node.label)}: {error}") from None
    except MISUSE:
        if isinstance(node, Call):
            raise misuse(node) from None
        raise CountfitError(
            f"{quote(node.label)} joins values that do not go together. Check them."
        ) from None


def evaluate(node: Node, frame: Frame, states: States) -> Operand:
    if isinstance(node, Constant):
        return Operand(node, _constant(node.value), False, frame, states)
    state = states.get(node.label, {}) if states else {}
    if isinstance(node, Name):
        column = Operand(node, frame[node.name], True, frame, states)
        return replace(column, value=_dates(column, node.name, state["unit"])) if "unit" in state else column
    if "means" in state:  # a saved model's term, whose words have had another meaning since
        others = {label: each for label, each in states.items() if label != node.label}
        return replace(evaluate(parse(state["means"]), frame, others), node=node)
    return _chain(node, frame, states) if isinstance(node, Chain) else _call(node, frame, states)


def _constant(value: float | str | bool | None) -> Value:
    if isinstance(value, bool):
        return logical(np.array([value]))
    if isinstance(value, str):
        return Factor(np.zeros(1, dtype=np.intp), np.array([value], dtype=object), is_text=True)
    return np.array([] if value is None else [value], dtype=float)


def _dates(column: Operand, name: str, unit: float) -> Dates:
    """A column that held dates in fitting. Slopes and plots set it to days since 1970."""
    if name in column.frame.overrides and isinstance(column.value, np.ndarray):
        return Dates(column.numbers() * DAY, unit)
    return replace(column.dates(), unit=unit)


def _chain(node: Chain, frame: Frame, states: States) -> Operand:
    if node.operator in COMPARISONS and len(node.rest) > 1:
        raise CountfitError(f"{quote(node.label)} has two comparisons in a row. Write a < x & x < b.")
    left = evaluate(node.first, frame, states)
    for count, (operator, operand) in enumerate(node.rest, 1):
        right = evaluate(operand, frame, states)
        value = within(node, operate, operator, left, right)
        so_far = node if count == len(node.rest) else Chain(node.first, node.rest[:count])
        left = Operand(so_far, value, left.per_row or right.per_row, frame, states)
    return left


def _call(node: Call, frame: Frame, states: States) -> Operand:
    function, given = node.function, arguments(node)
    first = given[0][1] if given else node
    if function in SUMMARIES:
        value, about = np.array(states[node.label]["values"]), states.get(first.label, {})
        if "unit" in about and function not in SUMMARIES_OF_SIZE:
            return Operand(
                node, Dates(value * about["unit"], about["unit"], np.zeros(1)), False, frame, states
            )
        return Operand(node, value, False, frame, states)
    if function in TRANSFORMS:
        x = one_column(for_each_row(evaluate(first, frame, states)).magnitudes(), first)
        value = within(node, TRANSFORMS[function].apply, x, states.get(node.label))
        return Operand(node, value[:, 0] if value.shape[1:] == (1,) else value, True, frame, states)
    span = unwrapped(first) if function == "as.numeric" and len(given) == 2 else None
    if isinstance(span, Chain) and [operator for operator, _ in span.rest] == ["-"]:
        # This is as.numeric(end - start, units = "weeks").
        function, given = "difftime", [("time1", span.first), ("time2", span.operands[1]), given[1]]
    operands = [(name, evaluate(argument, frame, states)) for name, argument in given]
    per_row = any(each.per_row for _, each in operands)
    return Operand(node, within(node, run, function, operands), per_row, frame, states)
