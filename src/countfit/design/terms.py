"""Which columns each term of a formula has, under R's treatment contrasts."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, product
from math import prod
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.design.formula import Formula, term_name
from countfit.design.syntax import Name, title
from countfit.errors import CountfitError
from countfit.phrases import quote

MAX_COEFFICIENTS = 5_000


class Variable(NamedTuple):
    name: str
    is_factor: bool
    size: int  # a factor's levels, or a numeric variable's columns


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
    for number, nodes in enumerate(formula.terms):
        names, factors, sizes = zip(*(known[title(node)] for node in nodes), strict=True)
        skipped = []
        for name, is_factor in zip(names, factors, strict=True):
            rest = [holders.get(other, set()) for other in names if other != name]
            skipped.append(int(is_factor and spans_constant and (not rest or bool(set.intersection(*rest)))))
            spans_constant |= is_factor
        for name in names:
            holders.setdefault(name, set()).add(number)
        shape = tuple(size - skip for size, skip in zip(sizes, skipped, strict=True))
        columns = range(start, start + prod(shape))
        if columns.stop > MAX_COEFFICIENTS:
            raise _too_wide(term_name(nodes), columns.stop, variables)
        is_plain = factors == (False,) and isinstance(nodes[0], Name)
        terms.append(CodedTerm(term_name(nodes), names, factors, tuple(skipped), shape, columns, is_plain))
        start = columns.stop
    return terms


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
