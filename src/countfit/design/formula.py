"""Expand a formula into its terms, by R's rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from countfit.data.lazy import cached_property
from countfit.design.syntax import Call, Chain, Constant, Name, Node, is_call, parse, title, unwrapped, walk
from countfit.errors import CountfitError
from countfit.phrases import quote

MAX_TERMS = 5_000
MAX_PRODUCTS = 1_000_000  # pairs of terms multiplied while expanding one formula

Term: TypeAlias = tuple[Node, ...]


class RandomTerm(NamedTuple):
    """(columns | grouping)"""

    columns: "Formula"
    grouping: Node
    is_correlated: bool = True  # not with ||, whose columns have independent effects


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    response: Node | None = None
    terms: tuple[Term, ...] = ()  # main effects first
    intercept: bool = True
    offsets: tuple[Node, ...] = ()
    absorbed: tuple[Node, ...] = ()
    random: tuple[RandomTerm, ...] = ()
    others: tuple[str, ...] = ()  # the columns that "." could stand for

    @property
    def has_intercept(self) -> bool:
        """Absorbed effects take the intercept's place."""
        return self.intercept and not self.absorbed

    @cached_property
    def variables(self) -> dict[str, Node]:
        return {title(node): node for term in self.terms for node in term}

    @cached_property
    def all_variables(self) -> dict[str, Node]:
        """With those that have random slopes."""
        return self.variables | {
            name: node for term in self.random for name, node in term.columns.variables.items()
        }

    @cached_property
    def groupings(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys([*self.absorbed, *(term.grouping for term in self.random)]))

    @cached_property
    def fixed_columns(self) -> list[str]:
        """Those with a role of their own, which "." leaves out."""
        return columns_in([self.response, *self.groupings, *self.offsets])

    @property
    def columns(self) -> list[str]:
        return [*self.fixed_columns, *self.predictor_columns]

    @cached_property
    def predictor_columns(self) -> list[str]:
        return columns_in(self.all_variables.values())


INTERCEPT = Formula("1")


def term_name(term: Term) -> str:
    return ":".join(title(node) for node in term)


def columns_in(nodes: Iterable[Node | None]) -> list[str]:
    found = (part for node in nodes if node is not None for part in walk(node))
    return list(dict.fromkeys(part.name for part in found if isinstance(part, Name)))


def has_dot(text: object) -> bool:
    return "." in _columns_named(_require_text(text))


@lru_cache(maxsize=256)
def _columns_named(text: str) -> list[str]:
    return columns_in([parse(text)])


def _require_text(text: object) -> str:
    if not isinstance(text, str):
        raise CountfitError(f"A formula is text such as 'y ~ x', not a {type(text).__name__}.")
    return text


@lru_cache(maxsize=256)
def expand(text: str, others: tuple[str, ...] = (), one_sided: bool = False) -> Formula:
    """`others` are the columns that "." may stand for."""
    response, right = _sides(text, one_sided)
    absorbed: tuple[Node, ...] = ()
    if isinstance(right, Chain) and right.operator == "|":
        if len(right.rest) > 1:
            raise CountfitError("The formula has more than one '|'. Write y ~ x | firm + year.")
        absorbed = _absorbed(right.rest[0][1])
        right = right.first
    special = (n for n in walk(right) if _is_random(n) or (isinstance(n, Call) and n.function == "offset"))
    taken = columns_in([response, *absorbed, *map(_grouping_side, special)])
    algebra = _Algebra(tuple(name for name in others if name not in taken))
    masks = sorted(algebra.terms(right, adding=True), key=int.bit_count)
    offsets = tuple(algebra.offsets.values())
    if one_sided and absorbed:
        raise CountfitError(
            f"Absorbed effects are not supported in {quote(text)}. Enter the grouping as a factor, or as "
            "(1 | group)."
        )
    terms = tuple(algebra.term(mask) for mask in masks)
    terms = tuple(term for term in terms if term != (response,))
    random = tuple(algebra.random.values())
    return Formula(text, response, terms, algebra.intercept, offsets, absorbed, random, algebra.others)


def _sides(text: str, one_sided: bool) -> tuple[Node | None, Node]:
    tree = parse(text)
    if one_sided:
        if isinstance(tree, Chain) and tree.operator == "~":
            raise CountfitError(f"{quote(text)} must have nothing before '~', as in '~ x'.")
        return None, tree.arguments[0] if isinstance(tree, Call) and tree.function == "~" else tree
    if not (isinstance(tree, Chain) and tree.operator == "~" and len(tree.rest) == 1):
        raise CountfitError(f"The formula {quote(text)} needs a response and one '~', as in 'y ~ x'.")
    if not columns_in([tree.first]):
        raise CountfitError(f"The formula {quote(text)} needs a column before '~'.")
    return tree.first, tree.rest[0][1]


def _is_random(node: Node) -> bool:
    inside = node.arguments[0] if isinstance(node, Call) and node.function == "(" else None
    return isinstance(inside, Chain) and inside.operator in ("|", "||")


def _grouping_side(node: Node) -> Node:
    inside = node.arguments[0] if isinstance(node, Call) else node
    return inside.rest[-1][1] if _is_random(node) and isinstance(inside, Chain) else node


def _nested(node: Node) -> list[Node]:
    """The groupings that a/b/c stands for: a, a:b and a:b:c."""
    node = unwrapped(node)
    if is_call(node, "interaction") and isinstance(node, Call) and node.arguments:
        node = crossing(node.arguments, ":")
    is_nesting = isinstance(node, Chain) and all(operator == "/" for operator, _ in node.rest)
    levels = [
        read_grouping(unwrapped(each))
        for each in (node.operands if isinstance(node, Chain) and is_nesting else [node])
    ]
    return [
        crossing([*map(Name, columns_in(levels[: k + 1]))], ":") if k else level
        for k, level in enumerate(levels)
    ]


def crossing(nodes: Sequence[Node], operator: str = "^") -> Node:
    """The grouping whose levels are the combinations of these groupings' levels."""
    return Chain(nodes[0], tuple((operator, node) for node in nodes[1:])) if len(nodes) > 1 else nodes[0]


def _absorbed(node: Node) -> tuple[Node, ...]:
    is_sum = isinstance(node, Chain) and all(operator == "+" for operator, _ in node.rest)
    parts = node.operands if isinstance(node, Chain) and is_sum else [node]
    return tuple(dict.fromkeys(read_grouping(part) for part in parts))


def read_grouping(node: Node) -> Node:
    """A column, or a combination of columns written a^b or a:b."""
    if isinstance(node, Call) and node.function in ("factor", "as.factor", "C") and len(node.arguments) == 1:
        node = node.arguments[0]
    for part in walk(node):
        joins = isinstance(part, Chain) and part.operator in ("^", ":")
        if not (joins or isinstance(part, Name)):
            raise CountfitError(
                f"{quote(node.label)} is not supported as a grouping. Name a column, or a combination "
                "such as firm^year. For a zero part, use inflation= or hurdle=."
            )
    return node


class _Algebra:
    """A term is a bit mask over the variables, and a set of terms an ordered dict of masks."""

    def __init__(self, others: tuple[str, ...]) -> None:
        self.others = others
        self.bits: dict[str, int] = {}
        self.variables: list[Node] = []
        self.intercept = True
        self.offsets: dict[str, Node] = {}
        self.random: dict[tuple[str, str], RandomTerm] = {}
        self.products = 0

    def term(self, mask: int) -> Term:
        nodes = []
        while mask:
            lowest = mask & -mask
            nodes.append(self.variables[lowest.bit_length() - 1])
            mask ^= lowest
        return tuple(nodes)

    def terms(self, node: Node, adding: bool) -> dict[int, None]:
        if isinstance(node, Chain):
            return self.chain(node, adding)
        if isinstance(node, Constant):
            if node.value not in (0, 1):
                raise CountfitError(
                    f"{node.label} is not a term. Put arithmetic inside I(), and a column name in backticks."
                )
            self.intercept = bool(node.value) == adding
            return {}
        if isinstance(node, Name):
            return self.variable(map(Name, self.others) if node.name == "." else [node])
        if _is_random(node):
            return self.random_terms(node.arguments[0])
        if node.function in ("(", "+"):
            return self.terms(node.arguments[0], adding)
        if node.function == "-":
            self.terms(node.arguments[0], not adding)
            return {}
        if node.function == "offset":
            if len(node.arguments) != 1 or node.options:
                raise CountfitError("offset() takes one argument, as in offset(log(years)).")
            self.offsets[node.label] = node.arguments[0]
            return {}
        return self.variable([node])

    def variable(self, nodes: Iterable[Node]) -> dict[int, None]:
        found: dict[int, None] = {}
        for node in nodes:
            if node.label not in self.bits:
                self.limit(len(self.variables))
                self.bits[node.label] = 1 << len(self.variables)
                self.variables.append(node)
            found[self.bits[node.label]] = None
        return found

    def random_terms(self, node: Node) -> dict[int, None]:
        assert isinstance(node, Chain)
        columns = expand(f"~ {node.first.label}", (), True)
        if (
            len(node.rest) > 1
            or columns.random
            or columns.offsets
            or not (columns.terms or columns.intercept)
        ):
            raise CountfitError(f"({node.label}) is not a random term. Write (1 | group) or (1 + x | group).")
        for grouping in _nested(node.rest[0][1]):
            self.random[columns.text, grouping.label] = RandomTerm(columns, grouping, node.operator == "|")
        return {}

    def chain(self, node: Chain, adding: bool) -> dict[int, None]:
        left = self.terms(node.first, adding)
        for operator, operand in node.rest:
            if operator == "^":
                left = self.power(left, operand)
                continue
            if operator not in ("+", "-", ":", "*", "/", "%in%"):
                raise CountfitError(
                    f"'{operator}' has no meaning between terms. Put the expression inside I(): "
                    f"{quote(f'I({node.label})')}."
                )
            right = self.terms(operand, adding != (operator == "-"))
            if operator == "+":
                left.update(right)
            elif operator == "-":
                for mask in right:
                    left.pop(mask, None)
            elif operator == ":":
                left = self.product(left, right)
            elif operator == "*":
                left = left | right | self.product(left, right)
            elif operator == "/":
                left = left | self.product(_union(left), right)
            else:
                left = self.product(left, _union(right))
            self.limit(len(left))
        return left

    def power(self, base: dict[int, None], exponent: Node) -> dict[int, None]:
        order = exponent.value if isinstance(exponent, Constant) else None
        if not (isinstance(order, float) and order >= 1 and order.is_integer()):
            raise CountfitError(
                "Between terms, '^' takes a whole number, as in (a + b + c)^2. For a power write I(x^2)."
            )
        terms = base
        for _ in range(int(order) - 1):
            terms, size = self.product(base, terms), len(terms)
            if len(terms) == size:
                break
        return terms

    def product(self, left: dict[int, None], right: dict[int, None]) -> dict[int, None]:
        terms: dict[int, None] = {}
        for mask in left:
            terms.update(dict.fromkeys(mask | other for other in right))
            self.products += len(right)
            self.limit(len(terms))
        return terms

    def limit(self, count: int) -> None:
        if count > MAX_TERMS or self.products > MAX_PRODUCTS:
            raise CountfitError(
                f"The formula expands to too many terms; the limit is {MAX_TERMS:,}. "
                "Lower the order of its interactions."
            )


def _union(terms: dict[int, None]) -> dict[int, None]:
    mask = 0
    for term in terms:
        mask |= term
    return {mask: None}
