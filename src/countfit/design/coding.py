"""Code a formula's terms as the columns of a model matrix, with R's treatment contrasts."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from countfit.data.arrays import Array
from countfit.data.columns import Factor
from countfit.data.frame import Frame
from countfit.data.lazy import cached_property
from countfit.design.coded import Coded
from countfit.design.evaluate import States, numbers, variable
from countfit.design.formula import Formula, term_name
from countfit.design.levels import Levels
from countfit.design.matrix import Matrix
from countfit.design.syntax import Name, title
from countfit.errors import CountfitError, quote

MAX_COEFFICIENTS = 5_000


@dataclass(frozen=True)
class CodedTerm:
    name: str
    variables: tuple[str, ...]
    skipped: tuple[int, ...]  # for each variable, 1 if it is a factor whose reference level has no column
    shape: tuple[int, ...]  # each variable's number of columns; the first varies fastest
    columns: range


@dataclass(frozen=True)
class Design:
    """The columns of one linear predictor."""

    formula: Formula
    levels: Mapping[str, Levels]
    means: Mapping[str, Array]  # rough means of each numeric variable's columns
    states: States

    @property
    def has_intercept(self) -> bool:
        """Absorbed effects take the intercept's place."""
        return self.formula.intercept and not self.formula.absorbed

    @cached_property
    def terms(self) -> list[CodedTerm]:
        """A factor drops its reference level where the rest of its term is part of an earlier term."""
        terms = []
        start, spans_constant = int(self.has_intercept), self.formula.intercept or bool(self.formula.absorbed)
        holders: dict[str, set[int]] = {}
        for number, nodes in enumerate(self.formula.terms):
            names = tuple(map(title, nodes))
            skipped, shape = [], []
            for name in names:
                is_factor = name in self.levels
                rest = [holders.get(other, set()) for other in names if other != name]
                skip = is_factor and spans_constant and (not rest or bool(set.intersection(*rest)))
                spans_constant |= is_factor
                skipped.append(int(skip))
                shape.append(len(self.levels[name]) - skip if is_factor else len(self.means[name]))
            for name in names:
                holders.setdefault(name, set()).add(number)
            if start + prod(shape) > MAX_COEFFICIENTS:
                raise self._too_wide(term_name(nodes), start + prod(shape))
            columns = range(start, start + prod(shape))
            terms.append(CodedTerm(term_name(nodes), names, tuple(skipped), tuple(shape), columns))
            start = columns.stop
        return terms

    def _too_wide(self, term: str, count: int) -> CountfitError:
        remedy = "Use fewer terms."
        factors = [self.levels[name] for name in self.formula.variables if name in self.levels]
        if factors:
            most = max(factors, key=len)
            remedy = (
                f"{quote(most.name)} has {len(most):,} levels. If it identifies groups, absorb it: "
                f"y ~ x | {most.name}. Otherwise merge levels or use fewer interactions."
            )
        size = f"{count:,}" if count < 1e15 else "far too many"
        return CountfitError(
            f"With {quote(term)} the model has {size} coefficients; "
            f"the limit is {MAX_COEFFICIENTS:,}. {remedy}"
        )

    @cached_property
    def width(self) -> int:
        return self.terms[-1].columns.stop if self.terms else int(self.has_intercept)

    def cells(self, term: CodedTerm) -> list[tuple[int, ...]]:
        """For each of the term's columns, the level or column number of each variable."""
        ranges = [range(skip, skip + size) for skip, size in zip(term.skipped, term.shape, strict=True)]
        return [cell[::-1] for cell in product(*ranges[::-1])]

    @cached_property
    def names(self) -> list[str]:
        def piece(name: str, skip: int, place: int) -> str:
            if name in self.levels:
                return f"{name}[{'T.' * skip}{self.levels[name].names[place]}]"
            return name if len(self.means[name]) == 1 else f"{name}[{place + 1}]"

        names = ["Intercept"] * self.has_intercept
        for term in self.terms:
            names += [":".join(map(piece, term.variables, term.skipped, cell)) for cell in self.cells(term)]
        return names

    @cached_property
    def centres(self) -> Array:
        """What is taken off each numeric column, and made up for by the intercept or absorbed effects."""
        centres = np.zeros(self.width)
        if self.formula.intercept or self.formula.absorbed:
            for term in self.terms:
                if not any(name in self.levels for name in term.variables):
                    means = self.means[term.variables[0]]
                    for name in term.variables[1:]:
                        means = np.outer(self.means[name], means).ravel()
                    centres[term.columns.start : term.columns.stop] = means
        return centres

    def shares(self) -> Array:
        """Roughly the share of rows in which each column is not zero."""
        shares = [np.ones(int(self.has_intercept))]
        for term in self.terms:
            share = np.ones(1)
            for name, skip, size in zip(term.variables, term.skipped, term.shape, strict=True):
                counts = self.levels[name].counts if name in self.levels else None
                share = np.outer(
                    np.ones(size) if counts is None else counts[skip:] / counts.sum(), share
                ).ravel()
            shares.append(share)
        return np.concatenate(shares)

    @cached_property
    def _plan(self) -> list[tuple[CodedTerm, int, Array]]:
        """Each term's number of factor cells, and its columns as numeric column by cell."""
        plan = []
        for term in self.terms:
            columns: Array = np.arange(term.columns.start, term.columns.stop)
            is_factor = [name in self.levels for name in term.variables]
            cells = prod(size for size, factor in zip(term.shape, is_factor, strict=True) if factor)
            if len(term.shape) > 1:
                axes = sorted(range(len(is_factor)), key=lambda axis: (is_factor[axis], -axis))
                columns = columns.reshape(term.shape, order="F").transpose(axes)
            plan.append((term, cells, columns.reshape(-1, cells)))
        return plan

    @cached_property
    def _plain(self) -> set[str]:
        """The terms that are just a numeric column."""
        nodes = (term[0] for term in self.formula.terms if len(term) == 1)
        return {node.name for node in nodes if isinstance(node, Name) and node.name not in self.levels}

    @property
    def stored_width(self) -> int:
        """How many numbers a row of the matrix takes."""
        return 1 + sum(len(columns) for _, _, columns in self._plan)

    def values(self, name: str, frame: Frame) -> Array:
        """A factor's codes, or a numeric variable's columns as rows."""
        node = self.formula.variables[name]
        if name in self.levels:
            column = frame.factor(node.name) if isinstance(node, Name) else variable(node, frame, self.states)
            return self.levels[name].codes(column, frame)
        if len(self.means[name]) > 1:
            return np.asarray(variable(node, frame, self.states)).T
        return numbers(node, frame, self.states)[None, :]

    def matrix(self, frame: Frame) -> Matrix:
        """The frame's rows, centred."""
        plan, intercept = self._plan, int(self.has_intercept)
        dense = np.empty(
            (intercept + sum(len(columns) for _, cells, columns in plan if cells == 1), len(frame))
        )
        dense[:intercept] = 1.0
        coded: list[Coded] = []
        coded_columns, dense_columns = [], [0] * intercept
        known: dict[str, Array] = {}
        for term, cells, columns in plan:
            if term.name in self._plain:  # by far the commonest term, and there may be thousands
                column = frame[term.name]
                column = numbers(Name(term.name), frame, {}) if isinstance(column, Factor) else column
                np.subtract(
                    column, self.centres[term.columns.start], out=dense[len(dense_columns)], dtype=float
                )
                dense_columns.append(term.columns.start)
                continue
            cell, values = self._evaluate(term, frame, known)
            if cells == 1:  # no factor, or one cell, which is no larger as a column of its own
                place = len(dense_columns)
                out = dense[place : place + len(columns)]
                if cell is None:
                    assert values is not None
                    np.subtract(values, self.centres[columns], out=out)
                else:
                    np.multiply(cell > 0, 1.0 if values is None else values, out=out)
                dense_columns += columns[:, 0].tolist()
                continue
            assert cell is not None
            spare = int(any(term.skipped))
            for k, own in enumerate(columns):
                coded.append(Coded(cell, cells + spare, None if values is None else values[k].copy()))
                coded_columns += [self.width] * spare + own.tolist()
        if not coded:
            return Matrix(dense.T)
        stored = np.array(coded_columns + dense_columns)
        return Matrix(dense.T, tuple(coded), np.argsort(stored)[: np.count_nonzero(stored < self.width)])

    def _evaluate(
        self, term: CodedTerm, frame: Frame, known: dict[str, Array]
    ) -> tuple[Array | None, Array | None]:
        """Each row's factor cell (0 for none, where a level is skipped) and its numeric columns."""
        cell = values = absent = None
        stride = 1
        for name, skip, size in zip(term.variables, term.skipped, term.shape, strict=True):
            own = known[name] = known[name] if name in known else self.values(name, frame)
            if name not in self.levels:
                values = own if values is None else (own[:, None] * values).reshape(-1, len(frame))
            elif sum(other in self.levels for other in term.variables) == 1:
                cell = own
            else:
                cell = (own - skip) * stride + (int(any(term.skipped)) if cell is None else cell)
                absent = (own < skip) | (False if absent is None else absent)
                stride *= size
        return cell if absent is None or cell is None else np.where(absent, 0, cell), values
