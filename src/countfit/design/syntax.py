"""Parse R's expression syntax into a tree. Nothing here, or anywhere, runs the text as code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from countfit.data.lazy import cached_property
from countfit.errors import CountfitError
from countfit.phrases import quote

MAX_LENGTH = 100_000
MAX_NESTING = 50

# Operators by how tightly they bind, as in R.
BINDING = {
    "~": 1, "|": 2, "||": 2, "&": 3, "==": 5, "!=": 5, "<": 5, "<=": 5, ">": 5, ">=": 5,
    "+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, "%%": 8, "%/%": 8, ":": 9, "^": 11,
}  # fmt: skip
PREFIX_BINDING = {"~": 1, "!": 4, "-": 10, "+": 10}
CONSTANTS = {"TRUE": True, "FALSE": False, "True": True, "False": False}

NAME = r"(?:[^\W\d]|\.)[\w.]*"
TOKEN = re.compile(
    r"\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?"
    rf"|(?P<name>{NAME})"
    r"|`(?P<quoted>[^`]+)`"
    r"""|(?P<text>"[^"]*"|'[^']*')"""
    r"|(?P<symbol>%in%|%%|%/%|\*\*|\|\||[=!<>]=|[-+*/:^~|&!<>=(),]))"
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
    value: float | str | bool

    @property
    def label(self) -> str:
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

    @cached_property
    def label(self) -> str:
        if self.function in PREFIX_BINDING:
            return self.function + self.arguments[0].label
        inside = [node.label for node in self.arguments]
        inside += [f"{key} = {node.label}" for key, node in self.options]
        return f"{self.function.strip('(')}({', '.join(inside)})"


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


def walk(node: Node) -> Iterator[Node]:
    """Every node of the tree, children before their parents."""
    if isinstance(node, Call):
        for child in (*node.arguments, *(value for _, value in node.options)):
            yield from walk(child)
    elif isinstance(node, Chain):
        for child in node.operands:
            yield from walk(child)
    yield node


def title(node: Node) -> str:
    """How a variable is named in results: a plain column has no backticks."""
    return node.name if isinstance(node, Name) else node.label


def parse(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise CountfitError(
            f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}. "
            "Write '.' for all the other columns."
        )
    parser = _Parser(text)
    tree = parser.expression(0, depth=0)
    if parser.kind != "end":
        raise parser.unexpected()
    return tree


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.start, self.end = text.rstrip(), 0, 0
        self.kind = self.token = ""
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
        return CountfitError(
            f"The formula cannot be read from {quote(self.text[self.start :].strip())} "
            f"(character {self.start + 1}). Join terms with +, and put a column name with spaces "
            "or symbols in backticks: `my var`."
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
            name = self.advance()
            if self.at("("):
                return self.call(name, depth)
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

    def call(self, function: str, depth: int) -> Call:
        arguments, options = [], []
        self.expect("(")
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
        return Call(function, tuple(arguments), tuple(options))
