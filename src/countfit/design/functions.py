"""The fixed table of functions that formulas can use, and the matching of arguments to them.

A parameter that is annotated as an `Operand` can take a column. Any other is a setting, and is given a
plain value. R's dots in the names of arguments are underscores here.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, reduce
from inspect import Parameter, Signature, signature
from typing import Any, get_args

import numpy as np

from countfit.data.arrays import Array
from countfit.data.columns import Factor, as_factor, level_name
from countfit.design import factors
from countfit.design.dates import DAY, SECONDS, Dates, read_durations
from countfit.design.events import event_factor
from countfit.design.operands import (
    Operand,
    Value,
    by_row,
    is_logical,
    is_words,
    logical,
    require_aligned,
    text,
)
from countfit.design.operators import MAX_SEQUENCE, sequence
from countfit.design.syntax import Call, Node, unwrapped
from countfit.design.transforms import SUMMARIES, TRANSFORMS
from countfit.errors import CountfitError
from countfit.phrases import listing, quote, suggest

PARAMETER_NAMES = {"first": "x", "others": "...", "from_": "from", "ordered_result": "ordered_result"}
ADVICE = {
    "is.na": "Rows with a missing value are dropped first. Fill the gaps in the data, and add a column "
    "that marks them.",
    "cbind": "Give successes and failures a row each, with frequency=.",
    "stats::offset": "R does not take it for an offset. Write offset().",
    **dict.fromkeys(("lag", "lead", "diff", "cumsum", "rank"), "Make that column in the data."),
    **dict.fromkeys(("year", "month"), 'For a part of a date, write format(day, "%Y") or format(day, "%m").'),
}


def _of_numbers(function: Callable[[Array], Array]) -> Callable[..., Array]:
    def apply(x: Operand) -> Array:
        return function(x.numbers())

    return apply


def _row_by_row(function: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    def apply(x: Operand, *others: Operand) -> Array:
        require_aligned([x, *others])
        return reduce(function, (each.numbers() for each in (x, *others)))

    return apply


def _log(x: Operand, base: Operand | None = None) -> Array:
    if base is None:
        return np.log(x.numbers())
    require_aligned([x, base])
    values, bases = x.numbers(), base.numbers()
    # Dividing logarithms would make log(1000, 10) a little less than 3.
    exact = np.where(bases == 2, np.log2(values), np.log10(values))
    return np.where((bases == 2) | (bases == 10), exact, np.log(values) / np.log(bases))


def _round(x: Operand, digits: Any = 0) -> Array:
    """To the nearer of the two candidates as they are stored, so 0.15 gives 0.1. Ties go to the even one."""
    values, power = x.numbers(), 10.0 ** np.floor(digits + 0.5)
    size = abs(values)
    steps = np.floor(size * power)
    down, up = steps / power, np.ceil(size * power) / power
    goes_down = (size - down < up - size) | ((size - down == up - size) & (steps % 2 == 0))
    return np.where(steps < 1e15, np.copysign(np.where(goes_down, down, up), values), values)


def _numpy_round(x: Operand, digits: Any = 0) -> Array:
    return np.round(x.numbers(), int(digits))


def _not(x: Operand) -> Factor:
    values = x.numbers()
    return logical(values == 0, np.isnan(values))


def _as_logical(x: Operand) -> Factor:
    values = x.numbers()
    return logical(values != 0, np.isnan(values))


def _as_numeric(x: Operand, *, units: Any = None) -> Array:
    if units is not None:
        words = x.words()
        seconds = read_durations(words.levels.tolist())
        x.require_read(words, seconds, "a duration", f"Write difftime(end, start, units = {quote(units)}).")
        return by_row(seconds, words.codes) / _seconds_in(units)
    return x.ranks(x.learnt()["levels"]) + 1 if x.learnt().get("is_factor") else x.magnitudes()


def _as_integer(x: Operand) -> Array:
    return np.trunc(_as_numeric(x))


def _as_character(x: Operand) -> Factor:
    return x.words()


def _as_factor(x: Operand) -> Factor:
    return factors.factor(x)


def _itself(x: Operand) -> Value:
    return x.value


def _paste0(first: Operand, *others: Operand) -> Factor:
    return factors.paste(first, *others, sep="")


def _as_date(x: Operand, format: Any = None) -> Dates:
    return Dates(x.dates(format).clock // DAY * DAY, DAY)


def _as_time(x: Operand, *, format: Any = None) -> Dates:
    return replace(x.dates(format), unit=1.0)


def _seconds_in(units: Any) -> float:
    if units not in SECONDS:
        raise CountfitError(f"name the units, as one of {listing([quote(name) for name in SECONDS])}.")
    return SECONDS[units]


def _difftime(time1: Operand, time2: Operand, *, units: Any = None) -> Array:
    require_aligned([time1, time2])
    return (time1.dates().seconds - time2.dates().seconds) / _seconds_in(units)


def _format(x: Operand, format: Any) -> Factor:
    return text(*x.dates().text(format))


def _date_part(pattern: str) -> Callable[..., Factor]:
    def apply(x: Operand) -> Factor:
        return _format(x, pattern)

    return apply


def _combine(first: Operand, *others: Operand) -> Value:
    """One flat vector, of the most general type among the parts."""
    if not others:
        return first.value
    parts = [first, *others]
    parts = [each for each in parts if each.constant() is not None] or parts
    if isinstance(first.value, Dates):
        return Dates(np.concatenate([each.dates().seconds for each in parts]), first.value.unit)
    if any(is_words(each.value) for each in parts):
        lists = (each.words() for each in parts)
        words = [word for each in lists for word in np.append(each.levels, np.array(None))[each.codes]]
        return text(np.arange(len(words)), words)
    values = np.concatenate([each.numbers() for each in parts])
    return logical(values != 0) if all(is_logical(each.value) for each in parts) else values


def _seq(from_: Any = 1.0, to: Any = None, by: Any = None, length_out: Any = None) -> Array:
    if length_out is None:
        return sequence(1.0, from_) if to is None and by is None else sequence(from_, to, by)
    if not 1 <= length_out <= MAX_SEQUENCE or None not in (to, by):
        raise CountfitError(f"give from, a length.out from 1 to {MAX_SEQUENCE:,}, and one of to and by.")
    count = int(np.ceil(length_out))
    return (
        from_ + np.arange(count) * (1.0 if by is None else by)
        if to is None
        else np.linspace(from_, to, count)
    )


def _unique(x: Any) -> Array:
    return np.array([*dict.fromkeys(np.atleast_1d(x).tolist())], dtype=float)


def _prints_as(x: Operand, values: Any) -> Factor:
    """How models saved in format 1 match values: by the names that results print."""
    own = as_factor(x.value) if isinstance(x.value, np.ndarray) else x.factor()
    wanted = {level_name(value) for value in (values if isinstance(values, list) else [values])}
    return logical(np.array([*(level_name(level) in wanted for level in own.levels), False])[own.codes])


def _treatment(reference: Operand) -> Value:
    return reference.value


MATHEMATICS: dict[str, Callable[..., Array]] = {
    "+": np.positive, "-": np.negative, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp,
    "expm1": np.expm1, "sqrt": np.sqrt, "abs": np.abs, "sign": np.sign, "floor": np.floor, "ceiling": np.ceil,
    "trunc": np.trunc, "sin": np.sin, "cos": np.cos, "tan": np.tan, "atan": np.arctan, "tanh": np.tanh,
    "asinh": np.arcsinh,
}  # fmt: skip
OF_NUMBERS: dict[str, Callable[..., Any]] = {
    **{name: _of_numbers(function) for name, function in MATHEMATICS.items()},
    "log": _log, "round": _round, "np.round": _numpy_round,
    "pmin": _row_by_row(np.minimum), "pmax": _row_by_row(np.maximum),
}  # fmt: skip
OF_DATES: dict[str, Callable[..., Any]] = {
    "as.Date": _as_date, "as.POSIXct": _as_time, "difftime": _difftime, "format": _format,
    "weekdays": _date_part("%A"), "months": _date_part("%B"),
}  # fmt: skip
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **OF_NUMBERS, **OF_DATES, **SUMMARIES, **{name: each.learn for name, each in TRANSFORMS.items()},
    "(": _itself, "I": _itself, "!": _not, "c": _combine, "seq": _seq, "unique": _unique,
    "as.numeric": _as_numeric, "as.integer": _as_integer, "as.logical": _as_logical,
    "as.character": _as_character, "as.factor": _as_factor, "factor": factors.factor,
    "C": factors.patsy_factor, "Treatment": _treatment, "relevel": factors.relevel, "cut": factors.cut,
    "interaction": factors.interaction, "paste": factors.paste, "paste0": _paste0, "ifelse": factors.ifelse,
    "i": event_factor, ".prints_as": _prints_as,
}  # fmt: skip


@cache
def _signature(function: str) -> Signature:
    return signature(FUNCTIONS[function])


@cache
def _takes_column(function: str, name: str) -> bool:
    annotation = _signature(function).parameters[name].annotation
    return Operand in (annotation, *get_args(annotation))


def arguments(call: Call) -> list[tuple[str, Node]]:
    """Each argument with its parameter's name, in the function's order.

    As in R, named arguments are matched first, by the start of a name if that is enough, and the others
    fill the places that are left.
    """
    if call.function not in FUNCTIONS:
        known = [name for name in FUNCTIONS if name[0].isalpha()]
        hint = ADVICE.get(call.function) or suggest(call.function, known, "functions")
        raise CountfitError(f"{quote(call.label)} is not a function that formulas can use. {hint}")
    parameters = _signature(call.function).parameters
    named: dict[str, Node] = {}
    for key, node in call.options:
        key = key.replace(".", "_")
        names = [key] if key in parameters else [name for name in parameters if name.startswith(key)]
        if len(names) != 1 or names[0] in named or parameters[names[0]].kind == Parameter.VAR_POSITIONAL:
            raise misuse(call)
        named[names[0]] = node
    found, left = [], list(call.arguments)
    for name, parameter in parameters.items():
        if name in named:
            found.append((name, named[name]))
        elif parameter.kind == Parameter.VAR_POSITIONAL:
            found, left = found + [(name, node) for node in left], []
        elif left and parameter.kind != Parameter.KEYWORD_ONLY:
            found.append((name, left.pop(0)))
        elif parameter.default is Parameter.empty:
            raise misuse(call)
    if left:
        raise misuse(call)
    return found


def factor_source(node: Node) -> Node:
    """What a factor is made from, inside any factor() or relevel() that keeps the names of its levels."""
    node = unwrapped(node)
    if isinstance(node, Call) and node.function in factors.FACTOR_FUNCTIONS:
        given = dict(arguments(node))
        return node if "labels" in given else factor_source(given["x"])
    return node


def run(function: str, given: list[tuple[str, Any]]) -> Any:
    """Call a function with operands that are named as `arguments` names them."""
    is_setting = [isinstance(each, Operand) and not _takes_column(function, name) for name, each in given]
    values = [
        (name, each.constant() if plain else each)
        for (name, each), plain in zip(given, is_setting, strict=True)
    ]
    columns = is_setting.count(False) if "others" in _signature(function).parameters else 0
    return FUNCTIONS[function](*(each for _, each in values[:columns]), **dict(values[columns:]))


def misuse(call: Call) -> CountfitError:
    parameters = _signature(call.function).parameters
    names = [PARAMETER_NAMES.get(name, name.replace("_", ".")) for name in parameters]
    advice = f"Write {call.function}({', '.join(names)})."
    if call.options and call.function in ("I", "ifelse"):
        advice += " To compare two values, write ==."
    if call.function in ("min", "max"):
        advice += f" To compare row by row, write p{call.function}()."
    return CountfitError(f"{quote(call.label)} has arguments that do not suit it. {advice}")
