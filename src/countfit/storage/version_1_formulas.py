"""Keep the numbers of models saved in format 1, whose formulas were read in a few ways that R's are not.

A term that meant something else keeps its name, and its state says what it `means` in today's words.
Factors need nothing: with no levels learnt, as.numeric(factor(h)) still gives the values of h.
"""

import re
from dataclasses import replace
from typing import Any

from countfit.data.columns import level_name
from countfit.design.operators import COMPARISONS
from countfit.design.syntax import (
    NAMED_CONSTANTS,
    Call,
    Chain,
    Constant,
    Node,
    children,
    is_call,
    mark_columns,
    parse,
    walk,
)
from countfit.design.transforms import with_basis
from countfit.storage.values import Fields, read_number, read_text


def upgrade_formulas(design: Fields) -> Fields:
    """The "design" section of format 1, with today's formulas and states."""
    formulas = [each | {"text": _marked(read_text(each["text"]))} for each in design["formulas"]]
    states = {label: with_basis(state) for label, state in design["transforms"].items()}
    levels = {each["name"]: each["levels"] for each in design["factors"] if each["type"] == "number"}
    for node in (part for each in formulas for part in walk(parse(each["text"]))):
        meaning = _old_meaning(node)
        if is_call(node, "mean", "sd"):
            learnt = design["transforms"][node.label]["center" if is_call(node, "mean") else "scale"]
            meaning = Constant(learnt, repr(read_number(learnt)))
        if isinstance(node, Call) and "-0.0" in map(repr, levels.get(node.label, ())):
            meaning = _with_minus_zero(meaning, levels[node.label])
        if meaning != node:
            # A number too large to hold is labelled inf, which would be read as a column.
            states[node.label] = {"means": re.sub(r"(?<=[( -])inf(?=[,)])", "1e999", _marked(meaning.label))}
    return design | {"formulas": formulas, "transforms": states}


def _marked(text: str) -> str:
    """Names such as T and pi could only be columns."""
    return mark_columns(text, NAMED_CONSTANTS)


def _with_minus_zero(factor: Node, levels: list[Any]) -> Node:
    """In factor(round(x)), the level 0 could be named -0."""
    values = Call("c", tuple(Constant(level) for level in levels))
    names = Call("c", tuple(Constant(level_name(level)) for level in levels))
    return Call("factor", (factor, values, names))


def _old_meaning(node: Node) -> Node:
    if isinstance(node, Chain):
        return _old_comparison(node)
    if not (isinstance(node, Call) and node.arguments):
        return node
    first, *others = node.arguments
    if node.function == "round":
        return replace(node, function="np.round", spelling="")
    if node.function == "log" and len(children(node)) == 2:
        return Chain(Call("log", (first,)), (("/", Call("log", (children(node)[1],))),))
    if node.function == "cut":  # the third argument was `right`, and a break could be repeated
        given = dict(zip(("breaks", "right"), others, strict=False)) | dict(node.options)
        if len(others) > 1 or len(set(children(given["breaks"]))) < len(children(given["breaks"])):
            return Call("cut", (first, Call("unique", (given.pop("breaks"),))), tuple(given.items()))
    if node.function in ("factor", "as.factor", "relevel") and (others or node.options):
        # All were other names for C(), which ignored what followed the levels.
        return Call("C", (first, *others[:1]), node.options)
    return node


def _old_comparison(node: Chain) -> Node:
    """Values were matched by their printed names, so a true-or-false column never equalled "TRUE"."""
    operator, right = node.rest[-1]
    left = node.first if len(node.rest) == 1 else Call("(", (Chain(node.first, node.rest[:-1]),))
    if operator == "%in%":
        if isinstance(right, Call) and right.function == "c":  # a range or a list inside it matched nothing
            kept = [each for each in right.arguments if not (is_call(each, "c") or _is_range(each))]
            right = Call("c", tuple(kept) or (Constant(""),))
        return Call(".prints_as", (left, right))
    if operator in ("==", "!=") and isinstance(right, Constant) and isinstance(right.value, str):
        found = Call(".prints_as", (left, right))
        return found if operator == "==" else Call("!", (found,))
    return Chain(left, ((operator, right),)) if operator in COMPARISONS else node


def _is_range(node: Node) -> bool:
    return isinstance(node, Chain) and node.operator == ":"
