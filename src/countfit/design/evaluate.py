"""Evaluate an expression over a frame, from a fixed table of operators and functions."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.columns import Column, Factor, as_factor, level_name
from countfit.data.frame import Frame
from countfit.data.matching import find_levels
from countfit.data.table import Table
from countfit.data.text import first_non_number, kind_of_cell
from countfit.design.spread import Spread
from countfit.design.syntax import Call, Chain, Constant, Name, Node, title, walk
from countfit.design.transforms import TRANSFORMS, State
from countfit.errors import CountfitError, RowError
from countfit.phrases import quote, suggest

States: TypeAlias = Mapping[str, State]

MAX_SEQUENCE = 10_000
MISUSE = (TypeError, ValueError, IndexError, OverflowError)  # what a function raises on wrong arguments

OPERATORS: dict[str, Callable[..., Any]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power,
    "%%": np.mod, "%/%": np.floor_divide, "&": np.logical_and, "|": np.logical_or,
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "==": np.equal, "!=": np.not_equal,
}  # fmt: skip

NUMERIC_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": np.positive, "-": np.negative, "!": np.logical_not, "as.numeric": np.positive,
    "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp, "expm1": np.expm1,
    "sqrt": np.sqrt, "abs": np.abs, "sign": np.sign, "floor": np.floor, "ceiling": np.ceil,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "asinh": np.arcsinh, "as.integer": np.trunc,
    "log": lambda x, base=math.e: np.log(x) / np.log(base),
    "round": lambda x, digits=0: np.round(x, int(digits)),
    "pmin": lambda *values: reduce(np.minimum, values),
    "pmax": lambda *values: reduce(np.maximum, values),
    "ifelse": lambda test, yes, no: np.where(test, yes, no),
}  # fmt: skip


def _factor(x: Factor, ref: Any = None, levels: Any = None) -> Factor:
    if isinstance(ref, list):
        ref, levels = None, ref
    if levels is not None:
        levels = list(dict.fromkeys(levels))
        codes = np.append(find_levels(x.levels, np.array(levels)).clip(-1), -1)[x.codes]
        x = Factor(codes, np.array([*map(level_name, levels)], dtype=object), own_order=True)
    return x if ref is None else replace(x, reference=ref)


def _cut(x: Array, breaks: Any, right: Any = True) -> Factor:
    if not isinstance(breaks, list):
        raise CountfitError("give the breaks themselves, as in cut(age, c(0, 18, 65, 120)).")
    edges = sorted(breaks)
    labels = [f"({a:g},{b:g}]" if right else f"[{a:g},{b:g})" for a, b in pairwise(edges)]
    codes = np.searchsorted(edges, x, side="left" if right else "right") - 1
    return Factor(np.where(codes < len(labels), codes, -1), np.array(labels, dtype=object), own_order=True)


def _itself(reference: Any) -> Any:
    return reference


FACTOR_FUNCTIONS = ("factor", "as.factor", "C", "relevel")
OTHER_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "(": _itself,
    "I": _itself,
    "Treatment": _itself,
    "c": lambda *values: list(values),
}
KNOWN = [*NUMERIC_FUNCTIONS, *FACTOR_FUNCTIONS, *OTHER_FUNCTIONS, *TRANSFORMS, "cut"]


def variable(node: Node, frame: Frame, states: States) -> Column:
    """A model variable: finite numbers (perhaps in several columns), or a factor with no gaps."""
    if isinstance(node, Name):
        return frame[node.name]
    value = _evaluate(node, frame, states)
    if isinstance(value, Factor):
        frame.refuse(value.codes < 0, f"{node.label} has no level", "Extend its levels or breaks.")
        return value
    if not (isinstance(value, np.ndarray) and value.ndim and len(value) == len(frame)):
        raise CountfitError(f"{quote(node.label)} does not give one value for each row. Use a column in it.")
    if value.dtype.kind == "b":
        return as_factor(value)
    if not np.isfinite(value.sum()):
        frame.refuse(
            ~np.isfinite(value).reshape(len(value), -1).all(axis=1),
            f"{node.label} is infinite or undefined",
            "Correct or remove those rows, or use a transform that suits them, such as log(x + 1).",
        )
    return value


def numbers(node: Node, frame: Frame, states: States) -> Array:
    """A variable that must be one column of numbers, such as the response."""
    values = _numeric(variable(node, frame, states), node, frame)
    if values.ndim != 1:
        raise CountfitError(f"{quote(node.label)} gives several columns where one is needed.")
    return values


def grouping(node: Node, frame: Frame) -> Factor:
    """The factor that a column, or a combination such as firm^year, defines."""
    first, *others = (frame.factor(part.name) for part in walk(node) if isinstance(part, Name))
    for other in others:
        size = len(other.levels)
        codes, cells = pd.factorize(first.codes.astype(np.int64) * size + other.codes)
        left, right = (np.array([*map(level_name, f.levels)], dtype=object) for f in (first, other))
        first = Factor(codes, left[cells // size] + "^" + right[cells % size])
    return first


def learn_states(
    nodes: Iterable[Node], table: Table, usable: Callable[[Frame], tuple[Frame, Array]]
) -> dict[str, State]:
    """What each transform needs to know of the fitted rows; inner transforms learn first."""
    states: dict[str, State] = {}
    for call in (part for node in nodes if not isinstance(node, Name) for part in walk(node)):
        if isinstance(call, Call) and call.function in TRANSFORMS and call.label not in states:
            if not call.arguments:
                raise CountfitError(f"{call.label} needs a column as its first argument.")
            spread = Spread(table, partial(_read, call.arguments[0], dict(states), usable))
            arguments, options = _settings(call, Frame.of({}), states)
            states[call.label] = _apply(call, TRANSFORMS[call.function].learn, spread, *arguments, **options)
    return states


def _read(
    node: Node, states: States, usable: Callable[[Frame], tuple[Frame, Array]], frame: Frame
) -> tuple[Array, Array]:
    frame, frequency = usable(frame)
    return numbers(node, frame, states), frequency


def _settings(call: Call, frame: Frame, states: States) -> tuple[list[Any], dict[str, Any]]:
    """The arguments after the first, which are constants."""
    settings = [*call.arguments[1:], *(node for _, node in call.options)]
    if any(isinstance(part, Name) for node in settings for part in walk(node)):
        raise CountfitError(
            f"In {quote(call.label)}, only the first argument can be a column. "
            "Write the others as numbers, quoted text, TRUE or FALSE."
        )
    arguments = [_evaluate(node, frame, states) for node in call.arguments[1:]]
    return arguments, {key.replace(".", "_"): _evaluate(node, frame, states) for key, node in call.options}


def _apply(node: Node, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    try:
        return function(*arguments, **options)
    except RowError:
        raise
    except CountfitError as error:
        raise CountfitError(f"In {quote(node.label)}: {error}") from None
    except MISUSE:
        raise CountfitError(f"{quote(node.label)} has arguments that do not suit it. Check them.") from None


def _evaluate(node: Node, frame: Frame, states: States) -> Any:
    if isinstance(node, Constant):
        return node.value
    if isinstance(node, Name):
        return frame[node.name]
    if isinstance(node, Chain):
        value = _evaluate(node.first, frame, states)
        for operator, operand in node.rest:
            value = _operate(operator, value, _evaluate(operand, frame, states), node, operand, frame)
        return value
    return _call(node, frame, states)


def _call(node: Call, frame: Frame, states: States) -> Any:
    def number(argument: Node) -> Any:
        return _numeric(_evaluate(argument, frame, states), argument, frame)

    name = node.function.removeprefix("np.")
    if name == "cbind":
        raise CountfitError(
            "cbind() is not supported. Give successes and failures a row each, with frequency=."
        )
    if name not in KNOWN or (not node.arguments and not node.options):
        hint = suggest(name, [known for known in KNOWN if known[0].isalpha()], "functions")
        raise CountfitError(f"{quote(node.label)} is not a function that formulas can use. {hint}")
    if name in NUMERIC_FUNCTIONS:
        function = NUMERIC_FUNCTIONS[name]
        if isinstance(function, np.ufunc) and (len(node.arguments) > 1 or node.options):
            raise CountfitError(f"{name}() takes one argument.")  # NumPy would write into a second one
        options = {key: number(value) for key, value in node.options}
        return _apply(node, function, *map(number, node.arguments), **options)
    if name in OTHER_FUNCTIONS:
        options = {key: _evaluate(value, frame, states) for key, value in node.options}
        arguments = [_evaluate(argument, frame, states) for argument in node.arguments]
        return _apply(node, OTHER_FUNCTIONS[name], *arguments, **options)
    if not node.arguments:
        raise CountfitError(f"{node.label} needs a column as its first argument.")
    first = node.arguments[0]
    if name in TRANSFORMS:
        return _apply(node, TRANSFORMS[name].apply, numbers(first, frame, states), states.get(node.label))
    arguments, options = _settings(node, frame, states)
    if name == "cut":
        return _apply(node, _cut, numbers(first, frame, states), *arguments, **options)
    column = frame.factor(first.name) if isinstance(first, Name) else variable(first, frame, states)
    return _apply(node, lambda: _factor(as_factor(column), *arguments, **options))


def _operate(operator: str, left: Any, right: Any, node: Chain, operand: Node, frame: Frame) -> Any:
    if operator == ":":
        return _apply(node, _sequence, left, right)
    if operator == "%in%" or (operator in ("==", "!=") and isinstance(right, str)):
        wanted = np.unique(right)
        factor = _apply(node, as_factor, left if isinstance(left, Factor) else np.atleast_1d(left))
        found = (find_levels(factor.levels, wanted) != -1)[factor.codes]
        return ~found if operator == "!=" else found
    if operator not in OPERATORS:
        raise CountfitError(f"'{operator}' cannot be used in {quote(node.label)}.")
    left, right = _numeric(left, node.first, frame), _numeric(right, operand, frame)
    if left.ndim and right.ndim and left.ndim != right.ndim:
        raise CountfitError(f"{quote(node.label)} mixes one column with several. Use ':' between terms.")
    return _apply(node, OPERATORS[operator], left, right)


def _sequence(first: float, last: float) -> list[float]:
    if not 0 <= last - first <= MAX_SEQUENCE:
        raise CountfitError(f"a range must rise, by at most {MAX_SEQUENCE:,}.")
    return np.arange(first, last + 1).tolist()


def _numeric(value: Any, node: Node, frame: Frame) -> Array:
    if isinstance(value, str | list):
        raise CountfitError(f"{quote(node.label)} stands where a number or a numeric column is needed.")
    if not isinstance(value, Factor):
        return np.asarray(value, dtype=float)
    if value.levels.dtype.kind in "fiub":
        return value.levels.astype(float)[value.codes]
    if value.numbers is not None:
        return np.array([value.numbers[level] for level in value.levels], dtype=float)[value.codes]
    used = np.flatnonzero(np.bincount(value.codes, minlength=len(value.levels)))
    if not len(used):
        return np.empty(0)
    first = first_non_number(value.levels[used].tolist())
    if first is None:  # numbers stored as text, in a role that only numbers can have
        table = np.full(len(value.levels), np.nan)
        table[used] = pd.to_numeric(value.levels[used], errors="coerce")
        if np.isfinite(table[used]).all():
            return table[value.codes]
        first = int(np.argmin(np.isfinite(table[used])))
    stray = value.codes == used[first]
    cell = value.levels[used[first]]
    kind = kind_of_cell(cell)
    raise frame.error(
        stray,
        f"Column {quote(title(node))} must hold numbers, but has the {kind} {quote(cell)}",
        "Correct the cell or leave it empty, and store the column as numbers."
        if kind == "text"
        else "Convert the column to numbers in the unit that you mean, such as days or years.",
    )
