"""Solve C x = b, where C = F'WF is the information about absorbed effects with dummies F.

The main factor is diagonal in C and is eliminated exactly. What remains, S, is factorised if it is small. If
not, it is solved by conjugate gradients or, when the levels are too weakly linked for that, by a sparse
factorisation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.data.threads import add_all, thread_map
from countfit.design.coded import Coded
from countfit.latent.absorbed_cells import AbsorbedCells
from countfit.latent.absorbed_links import MOST_SLICE_CELLS, Slice, slices_of
from countfit.linalg import Solver, uphill_solver

TIGHT = 1e-9  # a relative residual that is good enough for the errors
# Iterations of conjugate gradients: before any factorisation, before the dearest, and if none will fit.
PATIENCE, LONG_PATIENCE, MOST_ITERATIONS = 12, 2_000, 20_000
SOLVES = 4  # that one factorisation serves
MOST_REDUCED_ENTRIES = 5e7
RIDGE = 1e-10
SPARSE_COST = 250  # of a multiplication, beside one in a full table
SMALL_WORK, WORK_PER_CELL = 50_000_000, 400  # multiplications that take as long as iterating would


@dataclass
class Experience:
    """What solving has shown so far, which holds for later weights on the same cells too."""

    factorising_cost: float | None = None  # in iterations
    is_weakly_linked: bool = False
    fit: Array | None = None  # of the regressors on the effects


def _inner(first: Array, second: Array) -> Array:
    return np.einsum("ik,ik->k", first, second)


class EffectSystem:
    def __init__(
        self, cells: AbsorbedCells, diagonal: Array, weights: Array, experience: Experience | None = None
    ) -> None:
        """`weights` are the cells'."""
        self.cells, self.diagonal, self.weights = cells, diagonal, weights
        self.experience = experience or Experience()
        self.inverse = np.divide(1, diagonal, out=np.zeros(len(diagonal)), where=diagonal > 1e-60)
        self.main_inverse, self.rest_diagonal = self.inverse[cells.main], diagonal[cells.rest]
        self.scale = np.sqrt(self.inverse[cells.rest])  # gives C's part for the other factors a unit diagonal

    @staticmethod
    def of(factors: Sequence[Coded], weights: Array) -> "EffectSystem":
        cells = AbsorbedCells.of(factors)
        diagonal = np.concatenate([factor.totals(weights) for factor in factors])
        return EffectSystem(cells, diagonal, cells.totals([weights]))

    @staticmethod
    def even(cells: AbsorbedCells) -> "EffectSystem":
        """With a weight of one in every cell."""
        diagonal = np.zeros(sum(cells.sizes))
        diagonal[cells.main] = np.diff(cells.starts)
        for codes in cells.rest_codes:
            diagonal[cells.rest] += np.bincount(codes, minlength=len(cells.rest))
        return EffectSystem(cells, diagonal, np.ones(cells.count))

    def __getstate__(self) -> dict[str, Any]:
        # SuperLU does not pickle, and the slices are views.
        return {name: value for name, value in vars(self).items() if name not in ("_factor", "_slices")}

    @cached_property
    def _slices(self) -> list[Slice]:
        return slices_of(self.cells, self.weights)

    def _back(self, main: Array) -> Array:
        """What effects of the main factor add to the others' equations."""
        return add_all(thread_map(lambda own: own.back(main[own.levels]), self._slices))

    def _forward(self, rest: Array) -> Array:
        return np.concatenate([*thread_map(lambda own: own.forward(rest), self._slices)])

    def _reduced_times(self, rest: Array) -> Array:
        def share(own: Slice) -> Array:
            main = own.forward(rest)
            main *= -self.main_inverse[own.levels, None]
            return own.add_among(rest, own.back(main))

        return self.rest_diagonal[:, None] * rest + add_all(thread_map(share, self._slices))

    def times(self, effects: Array) -> Array:
        """C x"""
        main, rest, found = self.cells.main, self.cells.rest, self.diagonal * effects
        found[main] += self._forward(effects[rest])
        found[rest] += sum(
            own.add_among(effects[rest], own.back(effects[main][own.levels])) for own in self._slices
        )
        return found

    @cached_property
    def _jacobi(self) -> Array:
        """Nearly one over the diagonal of S. Where most workers stay in a firm, that is far below C's."""

        def share(own: Slice) -> Array:
            return np.concatenate(
                [link.squared().turned @ self.main_inverse[own.levels] for link in own.links]
            )

        left = self.rest_diagonal - add_all(thread_map(share, self._slices))
        return np.divide(1, left, out=self.scale**2, where=left > 1e-9 * self.rest_diagonal + 1e-60)

    @cached_property
    def link(self) -> Any:
        """C between the main factor and the others."""
        from scipy.sparse import block_array, csr_array

        return block_array(
            [[csr_array(link.matrix) for link in own.links] for own in self._slices], format="csr"
        )

    @cached_property
    def reduced(self) -> Any:
        """S as a sparse matrix, scaled."""
        from scipy.sparse import coo_array, diags_array, eye_array

        among = -self.link.T @ (diags_array(self.main_inverse) @ self.link)
        for pair in permutations(self.cells.rest_codes, 2):
            among += coo_array((self.weights, pair), among.shape).tocsr()
        scale = diags_array(self.scale)
        return (eye_array(len(self.scale)) + scale @ among @ scale).tocsr()

    @property
    def _forming_work(self) -> tuple[float, float]:
        """For S, from sparse links and from full ones."""
        main, rest = len(self.cells.main), len(self.cells.rest)
        return SPARSE_COST * self.cells.linked_pairs + SMALL_WORK / 5, main * rest * (rest + 30)

    @property
    def _is_small(self) -> bool:
        entries = len(self.cells.rest_codes) * min(self.cells.count, MOST_SLICE_CELLS)
        return min(self._forming_work) + len(self.cells.rest) ** 3 <= SMALL_WORK + WORK_PER_CELL * entries

    def full_reduced(self) -> Array:
        """S as a full matrix, scaled."""
        if not self._is_small:
            return self.reduced.toarray()
        is_sparse, inverse = self._forming_work[0] < self._forming_work[1], self.main_inverse
        among = add_all(thread_map(lambda own: own.reduced(inverse[own.levels], is_sparse), self._slices))
        return np.eye(len(among)) + among * self.scale * self.scale[:, None]

    @cached_property
    def _factor(self) -> tuple[Any, Solver]:
        """S scaled, and what solves with it plus a ridge."""
        if self._is_small:
            reduced = self.full_reduced()
            return reduced, uphill_solver(reduced + RIDGE * np.eye(len(reduced)))
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import splu

        ridged = (self.reduced + RIDGE * eye_array(len(self.scale))).tocsc()
        options = {"SymmetricMode": True}
        return self.reduced, splu(
            ridged, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options
        ).solve

    def _iterate(self, target: Array, start: Array | None, tolerance: float) -> tuple[Array, Array] | None:
        """Conjugate gradients: the solution and its residual, or None if a factorisation would be quicker."""
        jacobi, inverse = self._jacobi[:, None], np.square(self.scale)
        solution, residual = np.zeros_like(target), target
        if start is not None:
            left = target - self._reduced_times(start)
            helps = inverse @ left**2 < inverse @ target**2
            solution, residual = start * helps, np.where(helps, left, target)
        direction = jacobi * residual
        size, enough = _inner(residual, direction), tolerance**2 * _inner(target, jacobi * target)
        rounding, is_open = 1e-26 * self.diagonal.sum(), np.ones(len(size), dtype=bool)  # it has no solution
        for iteration in range(MOST_ITERATIONS):
            is_open &= (size > enough) & (inverse @ residual**2 > rounding)
            if not is_open.any():
                break
            if self._is_too_slow(iteration):
                return None
            image = self._reduced_times(direction)
            is_open &= (bend := _inner(direction, image)) > 0
            length = np.divide(size, bend, out=np.zeros(len(size)), where=is_open)
            solution, residual = solution + length * direction, residual - length * image
            scaled = jacobi * residual
            size, earlier = _inner(residual, scaled), np.where(is_open, size, np.inf)
            direction = scaled + size / earlier * direction
        return solution, residual

    def _is_too_slow(self, iterations: int) -> bool:
        """Whether factorising would be quicker. Its cost is judged from the band that S fits in."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        cells, experience = self.cells, self.experience
        if iterations < PATIENCE:
            return False
        budget = SOLVES * iterations if iterations < LONG_PATIENCE else np.inf
        if experience.factorising_cost is None:
            forming, iteration = cells.linked_pairs, 10 * cells.count * len(cells.rest_codes) + 100_000
            if forming > MOST_REDUCED_ENTRIES or 10 * forming / iteration > budget:
                return False
            order = reverse_cuthill_mckee(self.reduced, symmetric_mode=True)
            ordered, widths = self.reduced[order][:, order].tocoo(), np.zeros(len(order))
            np.maximum.at(widths, ordered.row, ordered.row - ordered.col)
            experience.factorising_cost = (float(widths @ widths) + 10 * forming) / iteration
        return experience.factorising_cost < budget

    def _solve_reduced(self, target: Array, start: Array | None, tolerance: float) -> tuple[Array, Array]:
        if not (self._is_small or self.experience.is_weakly_linked):
            if found := self._iterate(target, start, tolerance):
                return found
            self.experience.is_weakly_linked = True
        # This polynomial in the ridged inverse cancels the ridge, and the directions that C ignores.
        (reduced, solve), scale = self._factor, self.scale[:, None]
        first = solve(scale * target)
        return scale * solve(reduced @ (3 * first - 2 * solve(reduced @ first))), 0 * target

    def solve_nearly(
        self, targets: Array, tolerance: float, start: Array | None = None
    ) -> tuple[Array, Array]:
        """x for each column of targets, and what C x falls short by in the other factors' equations."""
        main, rest = slice(self.cells.main[0], self.cells.main[-1] + 1), self.cells.rest
        solution, residual = np.empty(targets.shape), np.zeros((len(rest), targets.shape[1]))
        alone = np.multiply(self.main_inverse[:, None], targets[main], out=solution[main])
        if residual.size:
            guess = None if start is None else start[rest] * (self.scale > 0)[:, None]
            solution[rest], residual = self._solve_reduced(
                targets[rest] - self._back(alone), guess, tolerance
            )
            solution[main] -= self.main_inverse[:, None] * self._forward(solution[rest])
        return solution, residual

    def solve(self, target: Array, tolerance: float = TIGHT) -> Array:
        return self.solve_nearly(target[:, None], tolerance)[0][:, 0]
