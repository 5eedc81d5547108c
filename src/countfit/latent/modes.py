"""The mode of the random effects at given parameters, and products with their design Z.

The effects are b = L u, with u standard normal. Newton's method finds the u that maximises l - u'u / 2. Its
matrix is H = I + L'Z'WZL, where W is minus the second derivative of the rows' log-likelihoods l.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import Any, TypeAlias

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.table import Rows
from countfit.data.threads import add_all
from countfit.design.block import Block
from countfit.design.coded import Coded
from countfit.design.design import LatentTerm
from countfit.families.base import Derivatives
from countfit.latent.elimination import DEAR, Cells, Factorisation, NotPositiveDefinite, summed
from countfit.latent.random_covariance import column_terms, mixed, sandwiched
from countfit.latent.strategy import RowModel

Effects: TypeAlias = dict[int, Array]  # by column of Z
MOST_ITERATIONS, MOST_HALVINGS = 100, 30
LONGEST_STEP, SHORT_STEP, SETTLED = 3.0, 1e-3, 1e-6  # in a predictor
SLIGHT = 0.02  # a row's curvature


@dataclass
class Mode:
    """The effects' mode at some parameters, with the rows' derivatives there."""

    parameters: Array
    root: Array  # L
    u: Effects
    value: float  # l - u'u / 2
    scores: Effects  # Z'g
    rows: dict[float, tuple[list[PerRow], Derivatives]]  # each block's predictors and derivatives
    information: Array = field(init=False)  # Z'WZ by cell
    factorisation: Factorisation = field(init=False)
    hessian: Factorisation = field(init=False)  # the same, unless the determinant is guarded
    step: Effects = field(init=False)  # Newton's last, which is left to the gradient's formula


@dataclass(eq=False)
class Modes:
    terms: Sequence[LatentTerm]
    cells: Cells
    block_cells: dict[float, Array]  # each row's cell, by the place of its block
    sizes: Array  # the typical size of each column of Z
    generators: Array  # L is the sum of these, each times a variance parameter
    last: Mode | None = None  # to start the next search from
    is_guarded: bool = False  # then the determinant has only the positive part of W

    def root(self, variances: Array) -> Array:
        return np.tensordot(variances, self.generators, 1)

    def variance_scales(self) -> Array:
        """How far a unit of each variance parameter moves a predictor."""
        return np.linalg.norm(self.generators * self.sizes[:, None], axis=(1, 2))

    def _parts(self, model: RowModel) -> list[int | None]:
        """Which predictor each column of Z enters. A start may come from a model that lacks some."""
        parts = list(model.layout.spans)
        return [parts.index(term.part) if term.part in parts else None for term in column_terms(self.terms)]

    def columns(self, model: RowModel, block: Block) -> list[tuple[int, int, Coded]]:
        return [
            (k, part, z)
            for k, (part, z) in enumerate(zip(self._parts(model), block.effects, strict=True))
            if part is not None
        ]

    def totals(
        self, model: RowModel, block: Block, values: Sequence[PerRow] | Mapping[int, PerRow]
    ) -> Effects:
        """Z'v"""
        found = {k: np.zeros(z.size) for k, z in enumerate(block.effects)}
        return found | {k: z.totals(block.weigh(values[part])) for k, part, z in self.columns(model, block)}

    def moves(self, model: RowModel, block: Block, effects: Effects) -> dict[int, Array]:
        """Zb, by predictor."""
        return add_all({part: z.gather(effects[k])} for k, part, z in self.columns(model, block))

    def _at(self, model: RowModel, rows: Rows, parameters: Array, root: Array, u: Effects) -> Mode:
        effects = mixed(root, u)

        def sweep(block: Block) -> tuple[Any, ...]:
            eta = model.layout.predictors(block, parameters)
            for part, move in self.moves(model, block, effects).items():
                eta[part] = eta[part] + move
            found = model.derivatives(block.y, eta, 2)
            return (
                block.total(found.value),
                self.totals(model, block, found.gradient),
                [(block.first, (eta, found))],
            )

        value, scores, kept = rows.sum(sweep)
        return Mode(
            parameters, root, u, value - 0.5 * sum(own @ own for own in u.values()), scores, dict(kept)
        )

    def _factorise(self, model: RowModel, rows: Rows, mode: Mode, is_safe: bool = False) -> None:
        """With `is_safe`, only the positive part of W counts."""

        def sweep(block: Block) -> Array:
            found, cells = mode.rows[block.first][1], self.block_cells[block.first]
            table = np.zeros((len(self.sizes), len(self.sizes), self.cells.count))
            for (j, a, first), (k, b, second) in combinations_with_replacement(self.columns(model, block), 2):
                weights = block.weigh(_curvature(found, a, b, is_safe))
                table[j, k] = table[k, j] = np.bincount(
                    cells, first.weigh(second.weigh(weights)), self.cells.count
                )
            return table

        mode.information = rows.sum(sweep)
        mode.factorisation = self.cells.factorise(sandwiched(mode.root.T, mode.information))

    def _start(self, root: Array) -> tuple[Effects, Factorisation | None]:
        if self.last is None:
            return {k: np.zeros(own.size) for k, own in sorted(self.cells.own.items())}, None
        # The effects stay as they were, as far as the new L allows.
        scaled, old = (each * self.sizes[:, None] for each in (root, self.last.root))
        ridge = 1e-4 * np.eye(len(root))
        u = mixed(
            np.linalg.solve(scaled.T @ scaled + ridge, scaled.T @ old + ridge),
            added(self.last.u, self.last.step),
        )
        return u, self.last.factorisation

    def find(self, model: RowModel, rows: Rows, parameters: Array, settled: float = SETTLED) -> Mode | None:
        """By Newton's method. None where there is no mode."""
        root = self.root(parameters[model.layout.variances])
        u, old = self._start(root)
        mode, last_size = self._at(model, rows, parameters, root, u), np.inf
        for _ in range(MOST_ITERATIONS if np.isfinite(mode.value) else 0):
            pull, is_exact = added(mixed(root.T, mode.scores), mode.u, -1.0), False
            # An earlier factorisation serves while its steps shrink quickly, if a new one would be dear.
            step = None if old is None or last_size**2 < settled else old.solve(pull)
            size = np.inf if step is None else self._size(root, step)
            is_quick = size < (0.3 * min(last_size, 3) if self.cells.crossed > DEAR else SHORT_STEP)
            if step is None or size < settled or not (is_quick and size < 0.3 * last_size):
                try:
                    self._factorise(model, rows, mode)
                    is_exact = True
                except NotPositiveDefinite:
                    if not abs(mode.information).sum() < 1e13 or size < settled:
                        return None
                    self._factorise(model, rows, mode, is_safe=True)
                old = mode.factorisation
                step = old.solve(pull)
                size = self._size(root, step)
            if is_exact and size < settled:
                mode.step, mode.hessian, self.last = step, mode.factorisation, mode
                if self.is_guarded:
                    self._factorise(model, rows, mode, is_safe=True)
                return mode
            for halvings in range(MOST_HALVINGS):
                share = min(1.0, LONGEST_STEP / size) * 0.5**halvings
                trial = self._at(model, rows, parameters, root, added(mode.u, step, share))
                if trial.value > mode.value - 1e-9 * (1 + abs(mode.value)):
                    break
            else:
                return None
            mode, last_size = trial, size
        return None

    def _size(self, root: Array, step: Effects) -> float:
        """Roughly how far a step moves a predictor."""
        return max(abs(own).max() * self.sizes[k] for k, own in mixed(root, step).items()) + 1e-300

    def borders(self, model: RowModel, rows: Rows, mode: Mode) -> tuple[Array, Effects, Array]:
        """J'WJ, Z'WJ with a line for each coefficient, and J'g."""

        def sweep(block: Block) -> tuple[Array, Effects, Array]:
            found, jacobian = mode.rows[block.first][1], model.layout.jacobian(block)
            borders = {k: np.zeros((jacobian.size, z.size)) for k, z in enumerate(block.effects)}
            for k, part, z in self.columns(model, block):
                weights = [z.weigh(block.weigh(found.between(j, part))) for j in range(len(found.gradient))]
                borders[k] = jacobian.group_totals(weights, Coded(z.codes, z.size)).T
            cross = jacobian.cross(lambda j, k: block.weigh(found.between(j, k)))
            return cross, borders, jacobian.totals([*map(block.weigh, found.gradient)])

        return rows.sum(sweep)

    def times_information(self, mode: Mode, effects: Effects) -> Effects:
        """Z'WZ times effects."""
        own = self.cells.own
        pulls = np.einsum(
            "jkc,k...c->j...c", mode.information, [effects[k][..., own[k].codes] for k in sorted(own)]
        )
        return {k: summed(line, *own[k][1:3]) for k, line in enumerate(pulls)}

    def explained(self, mode: Mode, borders: Effects) -> Array:
        """What the effects take of the information about some directions, given Z'W times each."""
        scaled = mixed(mode.root.T, borders)
        return sum((scaled[k] @ own.T for k, own in mode.factorisation.solve(scaled).items()), np.zeros(1))

    def by_generator(self, effects: Effects, transposed: bool = False) -> Effects:
        """dL times effects, with a line for each variance parameter."""
        lines = [mixed(own.T if transposed else own, effects) for own in self.generators]
        return {
            k: np.reshape([line[k] for line in lines], (len(lines), len(own))) for k, own in effects.items()
        }


def _curvature(found: Derivatives, j: int, k: int, is_safe: bool) -> PerRow:
    """An entry of W, or of a diagonal matrix that follows it smoothly where it is positive."""
    own = found.between(j, k)
    return own * -np.expm1(-np.maximum(own, 0) / SLIGHT) * (j == k) if is_safe else own


def added(first: Effects, second: Effects, share: float = 1.0) -> Effects:
    return {k: first[k] + share * second[k] for k in sorted(first)}
