"""Change a formula as R's update() does: "." stands for what that side had before."""

from dataclasses import replace

from countfit.design.syntax import Call, Chain, Name, Node, is_call, parse
from countfit.errors import CountfitError
from countfit.phrases import quote

DOT = Name(".")

Summand = tuple[str, Node]  # "+" or "-", and what follows it


def updated_formula(old: str, new: str) -> str:
    """Absorbed effects stay wherever "." does, unless the new formula lists its own."""
    old_response, old_right, old_absorbed = _pieces(old)
    response, right, absorbed = _pieces(new)
    if absorbed is not None:
        absorbed = _updated_sum(old_absorbed, absorbed)
    elif _substituted(right, Name("")) != right:
        absorbed = old_absorbed
    if response is not None and old_response is not None:
        response = _substituted(response, old_response)
    left, terms = response or old_response, _updated_sum(old_right, right)
    text = f"{left.label if left else ''} ~ {terms.label if terms else 1}".strip()
    return text if absorbed is None else f"{text} | {absorbed.label}"


def _pieces(text: str) -> tuple[Node | None, Node, Node | None]:
    """The response, the terms and the absorbed factors."""
    tree, response = parse(text), None
    if isinstance(tree, Chain) and tree.operator == "~" and len(tree.rest) == 1:
        response, tree = tree.operands
    elif isinstance(tree, Call) and tree.function == "~":
        tree = tree.arguments[0]
    elif isinstance(tree, Chain) and tree.operator == "~":
        raise CountfitError(f"The formula {quote(text)} needs one '~', as in '. ~ . + x'.")
    if isinstance(tree, Chain) and tree.operator == "|" and len(tree.rest) == 1:
        return response, tree.first, tree.rest[0][1]
    return response, tree, None


def _summands(node: Node | None) -> list[Summand]:
    if isinstance(node, Chain) and node.operator in ("+", "-"):
        return [("+", node.first), *node.rest]
    return [] if node is None else [("+", node)]


def _updated_sum(old: Node | None, new: Node) -> Node | None:
    """What is taken away is struck out where it was written, so that the formula stays short."""
    found: list[Summand] = []
    for sign, node in _summands(new):
        if (sign, node) == ("+", DOT):
            found += _summands(old)
        elif sign == "-" and ("+", node) in found:
            found.remove(("+", node))
            if not is_call(node, "(", "offset", "s", "te") and any(_may_imply(each) for _, each in found):
                found.append((sign, node))
        else:
            found.append((sign, node if old is None else _substituted(node, old)))
    if not found:
        return None
    (sign, first), *rest = found
    first = first if sign == "+" else Call("-", (first,))
    return Chain(first, tuple(rest)) if rest else first


def _may_imply(node: Node) -> bool:
    """Whether it can stand for several terms, as a * b does."""
    inside = node.arguments[0] if isinstance(node, Call) and node.function == "(" else node
    return inside == DOT or (isinstance(inside, Chain) and inside.operator not in (":", "|", "||"))


def _substituted(node: Node, old: Node, is_operand: bool = False) -> Node:
    if node == DOT:
        return Call("(", (old,)) if is_operand and isinstance(old, Chain) else old
    if isinstance(node, Chain):
        rest = tuple((operator, _substituted(each, old, True)) for operator, each in node.rest)
        return Chain(_substituted(node.first, old, True), rest)
    if isinstance(node, Call):
        return replace(node, arguments=tuple(_substituted(each, old) for each in node.arguments))
    return node
