"""Which columns each term of a formula has, under R's treatment contrasts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, product
from math import prod
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.design.events import drops_reference
from countfit.design.formula import Formula, Term, term_name
from countfit.design.functions import factor_source
from countfit.design.syntax import Name, is_call, title
from countfit.errors import CountfitError
from countfit.phrases import quote

MAX_COEFFICIENTS = 5_000


class Variable(NamedTuple):
    name: str
    is_factor: bool
    size: int  # a factor's levels, or a numeric variable's columns
    is_logical: bool = False


@dataclass(frozen=True)
class CodedTerm:
    name: str
    variables: tuple[str, ...]
    is_factor: tuple[bool, ...]
    skipped: tuple[int, ...]  # for each variable, 1 if it is a factor whose reference level has no column
    shape: tuple[int, ...]  # each variable's number of columns; the first varies fastest
    columns: range
    is_plain: bool  # just a numeric column of the data

    @property
    def has_reference(self) -> bool:
        """Whether it is one factor, compared with its first level."""
        return self.skipped == (1,)

    @cached_property
    def cells(self) -> list[tuple[int, ...]]:
        """For each column, the level or column number of each variable."""
        ranges = [range(skip, skip + size) for skip, size in zip(self.skipped, self.shape, strict=True)]
        return [cell[::-1] for cell in product(*ranges[::-1])]

    @cached_property
    def table(self) -> Array:
        """The columns, with a line for each numeric column and a place in it for each cell of the factors."""
        axes = sorted(range(len(self.shape)), key=lambda axis: (self.is_factor[axis], -axis))
        columns = np.array(self.columns).reshape(self.shape, order="F").transpose(axes)
        return columns.reshape(-1, prod(compress(self.shape, self.is_factor)))


@lru_cache(maxsize=64)  # simulations fit one formula thousands of times
def code_terms(formula: Formula, variables: tuple[Variable, ...]) -> list[CodedTerm]:
    """A factor drops its reference level where the rest of its term is part of an earlier term."""
    terms, known = [], {each.name: each for each in variables}
    start, spans_constant = int(formula.has_intercept), formula.intercept or bool(formula.absorbed)
    holders: dict[str, set[int]] = {}
    partial: list[set[str]] = []  # a term that lacks some levels of these does not span its other variables
    for number, nodes in enumerate(formula.terms):
        names, factors, sizes, _ = zip(*(known[title(node)] for node in nodes), strict=True)
        skipped, dropped = [], _dropped_by_i(formula, nodes, known)
        for name, is_factor in zip(names, factors, strict=True):
            rest = [holders.get(other, set()) for other in names if other != name]
            earlier = set.intersection(*rest) if rest else set()
            is_held = not rest or any(partial[k] <= set(names) for k in earlier)
            skipped.append(int(name in dropped or (is_factor and spans_constant and is_held)))
            spans_constant |= is_factor and not dropped
        for name in names:
            holders.setdefault(name, set()).add(number)
        partial.append(dropped)
        shape = tuple(size - skip for size, skip in zip(sizes, skipped, strict=True))
        columns = range(start, start + prod(shape))
        if columns.stop > MAX_COEFFICIENTS:
            raise _too_wide(term_name(nodes), columns.stop, variables)
        is_plain = factors == (False,) and isinstance(nodes[0], Name)
        terms.append(CodedTerm(term_name(nodes), names, factors, tuple(skipped), shape, columns, is_plain))
        start = columns.stop
    return terms


def _dropped_by_i(formula: Formula, nodes: Term, known: Mapping[str, Variable]) -> set[str]:
    """In a term made by i(), the factors that lose their reference level whatever R's rule says.

    Beside a named reference, a true-or-false column counts as 0 or 1, and any other factor is compared with
    its first level if the periods have effects of their own.
    """
    if not is_call(nodes[0], "i"):
        return set()
    main = (term[0] for term in formula.terms if len(term) == 1 and known[title(term[0])].is_factor)
    has_periods = factor_source(nodes[0]) in [*formula.absorbed, *map(factor_source, main)]
    partners = (known[title(node)] for node in nodes[1:])
    return {title(node) for node in nodes if drops_reference(node)} | {
        each.name for each in partners if each.is_logical or (each.is_factor and has_periods)
    }


def _too_wide(term: str, count: int, variables: tuple[Variable, ...]) -> CountfitError:
    remedy = "Use fewer terms."
    if factors := [each for each in variables if each.is_factor]:
        most = max(factors, key=lambda each: each.size)
        remedy = (
            f"{quote(most.name)} has {most.size:,} levels. If it identifies groups, absorb it: "
            f"y ~ x | {most.name}. Otherwise merge levels or use fewer interactions."
        )
    size = f"{count:,}" if count < 1e15 else "far too many"
    return CountfitError(
        f"With {quote(term)} the model has {size} coefficients; the limit is {MAX_COEFFICIENTS:,}. {remedy}"
    )
