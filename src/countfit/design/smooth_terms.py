"""s() and te() as a formula writes them, in mgcv's spelling."""

from typing import Any, NamedTuple

import numpy as np

from countfit.data.columns import Factor
from countfit.data.frame import Frame
from countfit.design.evaluate import evaluate
from countfit.design.syntax import Call, Constant, Name, Node, is_call, walk
from countfit.errors import CountfitError
from countfit.phrases import quote

DEFAULT_KNOTS = {1: 10, 2: 5}  # by the number of variables
MOST_KNOTS = {1: 200, 2: 30}
CYCLIC_BASES, OTHER_BASES = ("cc", "cp"), ("cr", "cs", "tp", "ts", "ps", "bs")
REFUSED = {
    "ti": "Write te(x, z), which has the main effects too.",
    "t2": "Write te(x, z).",
    "fs": "For a curve in each level write f + s(x, by = f), or s(x) + (1 + x | f).",
    "fx": "For a spline with no penalty write ns(x, 4).",
}


class Margin(NamedTuple):
    variable: Node
    knots: int
    is_cyclic: bool
    period: tuple[float, ...]  # its two ends, or its length, or nothing if the data are to tell


class SmoothTerm(NamedTuple):
    call: Call
    margins: tuple[Margin, ...]
    by: Node | None
    remark: str  # on how it differs from what was written

    @property
    def name(self) -> str:
        return f"{self.call.function}({', '.join(margin.variable.label for margin in self.margins)})"

    @property
    def basis(self) -> Call:
        """The variable whose columns are the basis. It names no column but those that it is a function of."""
        options = tuple((key, Constant(node.label)) for key, node in self.call.options)
        return Call("smooth", self.call.arguments, options, self.call.function)


def is_smooth(node: Node) -> bool:
    return is_call(node, "s", "te", "ti", "t2")


def random_spelling(call: Call) -> str | None:
    """The random term that s(g, bs = "re") or s(g, x, bs = "re") stands for."""
    if _setting(call, "bs") != ["re"]:
        return None
    if len(call.arguments) != 1:
        raise CountfitError(f"For {quote(call.label)} write (0 + x | group), or (1 | a:b) for two groupings.")
    return f"1 | {call.arguments[0].label}"


def read_smooth(call: Call) -> SmoothTerm:
    count, bases = len(call.arguments), _setting(call, "bs") or ["cr"]
    for word in (call.function, *bases, *(key for key, _ in call.options)):
        if word in REFUSED:
            raise CountfitError(f"{quote(call.label)} is not supported. {REFUSED[word]}")
    if others := sorted({key for key, _ in call.options} - {"k", "bs", "by", "period"}):
        raise CountfitError(
            f"In {quote(call.label)}, {others[0]}= is not supported. A smooth takes k, bs, by and period."
        )
    if count not in DEFAULT_KNOTS or not all(columns_of(node) for node in call.arguments):
        raise CountfitError(
            f"{quote(call.label)} needs one column, as in s(x, k = 6), or two, as in te(x, z)."
        )
    if unknown := set(bases) - {*CYCLIC_BASES, *OTHER_BASES}:
        raise CountfitError(
            f"In {quote(call.label)}, bs = {quote(unknown.pop())} is not supported. "
            'Use "cr", or "cc" for a cycle.'
        )
    knots, period = _setting(call, "k") or [-1.0], tuple(_setting(call, "period"))
    if call.function == "s" and count == 2 and isinstance(knots[0], float) and knots[0] > 0:
        knots = [max(round(knots[0] ** 0.5), 3) * 1.0]  # there, k counts the columns of the whole surface
    knots = [DEFAULT_KNOTS[count] * 1.0 if k == -1 else k for k in knots]
    if (
        not all(isinstance(k, float) and k in range(3, MOST_KNOTS[count] + 1) for k in knots)
        or count % len(knots)
        or count % len(bases)
    ):
        raise CountfitError(
            f"In {quote(call.label)}, k must be a whole number from 3 to {MOST_KNOTS[count]}, with one k and "
            "one bs for all variables or for each."
        )
    if period and not (
        set(bases) & set(CYCLIC_BASES)
        and len(period) < 3
        and all(isinstance(end, float) for end in period)
        and np.diff([0, *period])[-1] > 0
    ):
        raise CountfitError(
            f'In {quote(call.label)}, period goes with bs = "cc". Give its length, as in period = 12, '
            "or its ends, as in period = c(0.5, 12.5)."
        )
    margins = tuple(
        Margin(node, int(k), basis in CYCLIC_BASES, period * (basis in CYCLIC_BASES))
        for node, k, basis in zip(call.arguments, knots * count, bases * count, strict=False)
    )
    remark = ""
    if call.function == "s" and count == 2:
        remark = (
            f"{call.label} is fitted as te(): a product of cubic splines, where mgcv has a thin plate spline."
        )
    elif set(bases) - {"cr", "cc"}:
        remark = (
            f"{call.label} is fitted with a cubic regression spline "
            '(in mgcv, "cr" or "cc"), which gives much the same curve.'
        )
    return SmoothTerm(call, margins, dict(call.options).get("by"), remark)


def columns_of(node: Node) -> list[Node]:
    return [part for part in walk(node) if isinstance(part, Name)]


def _setting(call: Call, key: str) -> list[Any]:
    if (node := dict(call.options).get(key)) is None:
        return []
    if columns_of(node):
        raise CountfitError(f"In {quote(call.label)}, {key} must be a number or quoted text, not a column.")
    value = evaluate(node, Frame.of({}), {}).value
    return (value.levels[value.codes] if isinstance(value, Factor) else np.asarray(value)).tolist()
