"""The columns of one linear predictor: a formula's terms, with the levels and centres that the data gave."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array, spans_of
from countfit.data.frame import Frame
from countfit.data.lazy import cached_property
from countfit.design.evaluate import numbers, variable
from countfit.design.events import coded_name
from countfit.design.factors import FACTOR_FUNCTIONS
from countfit.design.formula import Formula
from countfit.design.levels import Levels
from countfit.design.operands import States
from countfit.design.smooth_terms import SmoothTerm
from countfit.design.splines import SmoothBasis, variables_of
from countfit.design.syntax import Call, Name, Node, is_call, title
from countfit.design.terms import MAX_COEFFICIENTS, CodedTerm, Variable, code_terms
from countfit.errors import CountfitError
from countfit.phrases import quote


class Curve(NamedTuple):
    """A smooth, or its curve for one level of its `by` factor."""

    name: str
    term: SmoothTerm
    basis: SmoothBasis
    level: str | None
    columns: slice


@dataclass(frozen=True)
class LinearPredictor:
    formula: Formula
    levels: Mapping[str, Levels]
    means: Mapping[str, Array]  # rough means of each numeric variable's columns
    states: States
    indicators: frozenset[str] = frozenset()  # the numeric variables that are only ever 0 or 1
    bases: Mapping[str, SmoothBasis] = field(default_factory=dict)  # of the smooths, by their variable

    @property
    def has_intercept(self) -> bool:
        return self.formula.has_intercept

    @cached_property
    def terms(self) -> list[CodedTerm]:
        variables = (
            Variable(
                name,
                name in self.levels,
                len(self.levels.get(name) or self.means[name]),
                self._is_logical(name),
            )
            for name in self.formula.variables
        )
        return code_terms(self.formula, tuple(variables))

    def _is_logical(self, name: str) -> bool:
        return name in self.levels and self.levels[name].names == ["False", "True"]

    @cached_property
    def smooth_terms(self) -> list[CodedTerm]:
        """Their columns follow the others, and have no names."""
        found, start = [], self.named_width
        for term in self.formula.smooths:
            names = tuple(title(node) for node in (term.basis, term.by) if node is not None)
            shape = tuple(len(self.levels.get(name) or self.means[name]) for name in names)
            columns, start = range(start, start + prod(shape)), start + prod(shape)
            if start > MAX_COEFFICIENTS:
                raise CountfitError(
                    f"With {quote(term.call.label)} the model has {start:,} coefficients; the limit is "
                    f"{MAX_COEFFICIENTS:,}. Lower k, or merge levels."
                )
            found.append(
                CodedTerm(
                    term.name,
                    names,
                    tuple(name in self.levels for name in names),
                    (0,) * len(names),
                    shape,
                    columns,
                    False,
                )
            )
        return found

    @cached_property
    def all_terms(self) -> list[CodedTerm]:
        return [*self.terms, *self.smooth_terms]

    @cached_property
    def curves(self) -> list["Curve"]:
        found = []
        for term, coded in zip(self.formula.smooths, self.smooth_terms, strict=True):
            basis, by = self.bases[coded.variables[0]], "" if term.by is None else title(term.by)
            levels = self.levels[by].names if by in self.levels else [None]
            for level, span in zip(
                levels, spans_of([basis.width] * len(levels), coded.columns.start), strict=False
            ):
                name = term.name + f":{by}" * bool(by) + f"[{level}]" * (level is not None)
                found.append(Curve(name, term, basis, level, span))
        return found

    @cached_property
    def named_width(self) -> int:
        return self.terms[-1].columns.stop if self.terms else int(self.has_intercept)

    @cached_property
    def width(self) -> int:
        return self.smooth_terms[-1].columns.stop if self.smooth_terms else self.named_width

    @cached_property
    def names(self) -> list[str]:
        def piece(term: CodedTerm, name: str, skip: int, place: int) -> str:
            first = self.formula.variables[term.variables[0]]
            if is_call(first, "i") and name != term.variables[0] and self._is_logical(name):
                return name
            if name in self.levels:
                shown = coded_name(self.formula.variables[name])
                return f"{shown}[{'T.' * skip}{self.levels[name].names[place]}]"
            return name if len(self.means[name]) == 1 else f"{name}[{place + 1}]"

        names = ["Intercept"] * self.has_intercept
        for term in self.terms:
            names += [
                ":".join(map(partial(piece, term), term.variables, term.skipped, cell)) for cell in term.cells
            ]
        return names

    def reference(self, term: CodedTerm) -> str | None:
        """The name of the level that has no column, if the term is one factor that has such a level."""
        return f"{term.name}[{self.levels[term.variables[0]].names[0]}]" if term.has_reference else None

    @cached_property
    def precedence(self) -> Array:
        """Of dependent columns, the last in this order is aliased. A named reference's comes last."""
        ranks = np.arange(self.width, dtype=float)
        for term in self.terms:
            for k, name in enumerate(term.variables):
                if (
                    term.is_factor[k]
                    and not term.skipped[k]
                    and _names_reference(self.formula.variables[name])
                ):
                    ranks[[c for c, cell in zip(term.columns, term.cells, strict=True) if not cell[k]]] = (
                        term.columns.stop - 0.5
                    )
        return ranks

    def compares_groups(self, term: CodedTerm) -> bool:
        """Whether the term's columns mark sets of rows, as those of factors and indicators do."""
        return all(name in self.levels or name in self.indicators for name in term.variables)

    @cached_property
    def centres(self) -> Array:
        """What is taken off each numeric column, and made up for by the intercept or absorbed effects."""
        centres = np.zeros(self.width)
        if self.formula.intercept or self.formula.absorbed:
            for term in self.terms:
                if not any(term.is_factor):
                    means = self.means[term.variables[0]]
                    for name in term.variables[1:]:
                        means = np.outer(self.means[name], means).ravel()
                    centres[term.columns.start : term.columns.stop] = means
        return centres

    def uncentred(self, coefficients: Array, sign: int = 1) -> Array:
        """The user's coefficients from those of the centred columns; or back again, with a sign of -1."""
        found = coefficients.copy()
        if self.has_intercept:
            found[0] -= sign * (self.centres @ coefficients)
        return found

    def shares(self) -> Array:
        """Roughly the share of rows in which each column is not zero."""
        shares = [np.ones(int(self.has_intercept))]
        for term in self.all_terms:
            share = np.ones(1)
            for name, skip, size in zip(term.variables, term.skipped, term.shape, strict=True):
                counts = self.levels[name].counts if name in self.levels else None
                own = np.ones(size) if counts is None else counts[skip:] / counts.sum()
                share = np.outer(own, share).ravel()
            shares.append(share)
        return np.concatenate(shares)

    @property
    def stored_width(self) -> int:
        """How many numbers a row of the matrix takes."""
        return 1 + sum(len(term.table) for term in self.all_terms)

    def values(self, name: str, frame: Frame) -> Array:
        """A factor's codes, or a numeric variable's columns as rows."""
        if name in self.bases:
            term = next(term for term in self.formula.smooths if term.basis.label == name)
            return self.bases[name].columns(variables_of(term, frame, self.states))
        node = self.formula.all_variables[name]
        if name in self.levels:
            if self.levels[name].key in frame.overrides:
                return np.asarray(frame[self.levels[name].key]).clip(0)
            is_column = isinstance(node, Name) or name in frame.overrides
            column = frame.factor(name) if is_column else variable(node, frame, self.states)
            return self.levels[name].codes(column, frame)
        if len(self.means[name]) > 1:
            return np.asarray(variable(node, frame, self.states)).T
        return numbers(node, frame, self.states)[None, :]


def _names_reference(node: Node) -> bool:
    return (
        isinstance(node, Call)
        and node.function in FACTOR_FUNCTIONS
        and len(node.arguments) + len(node.options) > 1
    )
