"""Parse R's expression syntax into a tree. Nothing here, or anywhere, runs the text as code."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from countfit.data.lazy import cached_property
from countfit.errors import CountfitError
from countfit.phrases import quote

MAX_LENGTH = 100_000
MAX_NESTING = 50

# Operators by how tightly they bind, as in R.
BINDING = {
    "~": 1, "|": 2, "||": 2, "&": 3, "&&": 3, "==": 5, "!=": 5, "<": 5, "<=": 5, ">": 5, ">=": 5,
    "+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, "%%": 8, "%/%": 8, ":": 9, "^": 11,
}  # fmt: skip
PREFIX_BINDING = {"~": 1, "!": 4, "-": 10, "+": 10}
CONSTANTS = {"TRUE": True, "FALSE": False, "True": True, "False": False}
# These are constants only inside a function's brackets, and give way to a column: see `mark_columns`.
NAMED_CONSTANTS = {
    "T": True, "F": False, "pi": math.pi, "Inf": math.inf, "NA": math.nan, "NaN": math.nan, "NULL": None,
    "np.pi": math.pi, "np.e": math.e, "np.inf": math.inf, "np.nan": math.nan, "math.pi": math.pi,
}  # fmt: skip
PACKAGE = re.compile(r"(?:base|stats|splines|mgcv|fixest|dplyr):::?|np\.")
# Other names for functions. Three keep their prefix: NumPy rounds and takes variances in its own way,
# and R does not take stats::offset() for an offset.
SYNONYMS = {
    "np.where": "ifelse", "np.minimum": "pmin", "np.maximum": "pmax", "np.ceil": "ceiling",
    "np.arcsinh": "asinh", "np.round": "np.round", "np.var": "np.var", "stats::offset": "stats::offset",
    "as.double": "as.numeric", "as.ordered": "as.factor", "ordered": "factor", "droplevels": "factor",
    "if_else": "ifelse",
}  # fmt: skip
SYMBOL_ADVICE = {
    "[": "Formulas do not take subsets. Select the rows, or make the column, before fitting.",
    "$": "Name the column alone, without its table.",
    "=": "To compare two values, write ==.",
}

NAME = r"(?:[^\W\d]|\.)[\w.]*"
TOKEN = re.compile(
    r"\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?"
    rf"|(?P<name>(?:{NAME}:::?)?{NAME})"
    r"|`(?P<quoted>[^`]+)`"
    r"""|(?P<text>"[^"]*"|'[^']*')"""
    r"|(?P<symbol>%in%|%%|%/%|\*\*|\|\||&&|[=!<>]=|[-+*/:^~|&!<>=(),]))"
)


@dataclass(frozen=True)
class Name:
    name: str

    @property
    def label(self) -> str:
        plain = re.fullmatch(NAME, self.name) and self.name not in CONSTANTS
        return self.name if plain else f"`{self.name}`"


@dataclass(frozen=True)
class Constant:
    value: float | str | bool | None
    spelling: str = ""  # of a named constant

    @property
    def label(self) -> str:
        if self.spelling:
            return self.spelling
        if isinstance(self.value, bool):
            return str(self.value).upper()
        if isinstance(self.value, str):
            return f"'{self.value}'" if '"' in self.value else f'"{self.value}"'
        return f"{self.value:.15g}"


@dataclass(frozen=True)
class Call:
    """A function call. Brackets are a call of "(", and prefix operators calls with one argument."""

    function: str
    arguments: tuple["Node", ...]
    options: tuple[tuple[str, "Node"], ...] = ()
    spelling: str = ""  # where the function was written otherwise, as in splines::ns

    @cached_property
    def label(self) -> str:
        if self.function in PREFIX_BINDING:
            return self.function + self.arguments[0].label
        inside = [node.label for node in self.arguments]
        inside += [f"{key} = {node.label}" for key, node in self.options]
        return f"{self.spelling or self.function.strip('(')}({', '.join(inside)})"


@dataclass(frozen=True)
class Chain:
    """Operators applied from left to right. Keeping them flat lets a sum have thousands of terms."""

    first: "Node"
    rest: tuple[tuple[str, "Node"], ...]

    @cached_property
    def label(self) -> str:
        tight = ("^", "/", ":", "%%", "%/%")
        pieces = (f"{op}{node.label}" if op in tight else f" {op} {node.label}" for op, node in self.rest)
        return self.first.label + "".join(pieces)

    @property
    def operator(self) -> str:
        return self.rest[0][0]

    @property
    def operands(self) -> list["Node"]:
        return [self.first, *(node for _, node in self.rest)]


Node: TypeAlias = Name | Constant | Call | Chain


def children(node: Node) -> list[Node]:
    if isinstance(node, Call):
        return [*node.arguments, *(value for _, value in node.options)]
    return node.operands if isinstance(node, Chain) else []


def walk(node: Node) -> Iterator[Node]:
    """Every node of the tree, children before their parents."""
    if isinstance(node, Call | Chain):
        for child in children(node):
            yield from walk(child)
    yield node


def is_call(node: Node | None, *functions: str) -> bool:
    return isinstance(node, Call) and node.function in functions


def unwrapped(node: Node) -> Node:
    """Without the brackets or I() around it."""
    while is_call(node, "(", "I") and len(inside := children(node)) == 1:
        node = inside[0]
    return node


def title(node: Node) -> str:
    """How a variable is named in results: a plain column has no backticks."""
    return node.name if isinstance(node, Name) else node.label


def parse(text: str) -> Node:
    return _read(text)[0]


def mark_columns(text: str, columns: Collection[str]) -> str:
    """The formula with backticks around columns that have a constant's name, such as T.

    As in R, the column wins. The text then means the same whatever data it meets later.
    """
    if any(name in columns for name in NAMED_CONSTANTS):
        for end, name in reversed(_read(text)[1]):
            if name in columns:
                text = f"{text[: end - len(name)]}`{name}`{text[end:]}"
    return text


def _read(text: str) -> tuple[Node, list[tuple[int, str]]]:
    """The tree, and where in the text each named constant ends."""
    if len(text) > MAX_LENGTH:
        raise CountfitError(
            f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}. "
            "Write '.' for all the other columns."
        )
    parser = _Parser(text)
    tree = parser.expression(0, depth=0)
    if parser.kind != "end":
        raise parser.unexpected()
    return tree, parser.named


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.start, self.end = text.rstrip(), 0, 0
        self.kind = self.token = ""
        self.open_calls = 0
        self.named: list[tuple[int, str]] = []
        self.advance()

    def advance(self) -> str:
        taken, self.start = self.token, self.end
        found = TOKEN.match(self.text, self.end)
        if found and found.lastgroup:
            self.kind, self.token, self.end = found.lastgroup, found[found.lastgroup], found.end()
            self.token = "^" if (self.kind, self.token) == ("symbol", "**") else self.token
        else:
            self.kind, self.token = "end" if self.end == len(self.text) else "unknown", ""
        return taken

    def at(self, symbol: str) -> bool:
        return self.kind == "symbol" and self.token == symbol

    def expect(self, symbol: str) -> None:
        if not self.at(symbol):
            raise self.unexpected()
        self.advance()

    def unexpected(self) -> CountfitError:
        if self.kind == "end":
            return CountfitError(f"The formula {quote(self.text)} ends too soon: a term or ')' is missing.")
        rest = self.text[self.start :].strip()
        advice = "Join terms with +, and put a column name with spaces or symbols in backticks: `my var`."
        advice = f"{SYMBOL_ADVICE[rest[0]]} {advice}" if rest[0] in SYMBOL_ADVICE else advice
        return CountfitError(
            f"The formula cannot be read from {quote(rest)} (character {self.start + 1}). {advice}"
        )

    def expression(self, floor: int, depth: int) -> Node:
        if depth > 3 * MAX_NESTING:  # a bracket opens up to three levels of the grammar
            raise CountfitError(
                f"The formula is nested too deeply; keep to {MAX_NESTING} levels of brackets."
            )
        left = self.operand(depth + 1)
        while (binding := self.binding()) > floor:
            rest = []
            while self.binding() == binding:
                operator = self.advance()
                # Powers group from the right.
                rest.append((operator, self.expression(binding - (operator == "^"), depth + 1)))
            left = Chain(left, tuple(rest))
        return left

    def binding(self) -> int:
        return BINDING.get(self.token, 0) if self.kind == "symbol" else 0

    def operand(self, depth: int) -> Node:
        kind = self.kind
        if kind == "number":
            return Constant(float(self.advance()))
        if kind == "text":
            return Constant(self.advance()[1:-1])
        if kind == "quoted":
            return Name(self.advance())
        if kind == "name":
            end, name = self.end, self.advance()
            if self.at("("):
                return self.call(name, depth)
            if self.open_calls and name in NAMED_CONSTANTS:
                self.named.append((end, name))
                return Constant(NAMED_CONSTANTS[name], name)
            return Constant(CONSTANTS[name]) if name in CONSTANTS else Name(name)
        if self.at("("):
            self.advance()
            inside = self.expression(0, depth + 1)
            self.expect(")")
            return Call("(", (inside,))
        if kind == "symbol" and self.token in PREFIX_BINDING:
            operator = self.advance()
            return Call(operator, (self.expression(PREFIX_BINDING[operator], depth + 1),))
        raise self.unexpected()

    def call(self, spelling: str, depth: int) -> Call:
        arguments, options = [], []
        self.expect("(")
        self.open_calls += 1
        while not self.at(")"):
            argument = self.expression(0, depth + 1)
            if isinstance(argument, Name) and self.at("="):
                self.advance()
                options.append((argument.name, self.expression(0, depth + 1)))
            else:
                arguments.append(argument)
            if not self.at(")"):
                self.expect(",")
        self.advance()
        self.open_calls -= 1
        prefix = PACKAGE.match(spelling)
        name = spelling[prefix.end() :] if prefix and spelling not in SYNONYMS else spelling
        function = SYNONYMS.get(name, name)
        return Call(function, tuple(arguments), tuple(options), "" if function == spelling else spelling)
