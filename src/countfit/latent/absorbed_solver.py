"""Solve C x = b, where C = F'WF is the information about absorbed effects with dummies F.

The factor with most levels is diagonal in C and is eliminated exactly. What remains is solved by
conjugate gradients or, when the levels are too weakly connected for that, by a sparse factorisation.
"""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np

from countfit.data.arrays import Array, spans_of
from countfit.data.lazy import cached_property
from countfit.data.threads import thread_map
from countfit.design.coded import Coded
from countfit.linalg import Solver

TIGHT = 1e-9  # a relative residual that is good enough for the errors
MOST_ITERATIONS = (40, 400)  # of conjugate gradients: on the rows, then on the reduced matrix
MOST_REDUCED_ENTRIES = 2e8
RIDGE = 1e-10
MANY_ROWS = 200_000  # from which products are split between two threads


def main_and_rest(sizes: Sequence[int]) -> tuple[Array, Array]:
    """Among all effects, the places of the factor with most levels and those of the others."""
    places = np.arange(sum(sizes))
    main = places[spans_of(sizes)[np.argmax(sizes)]]
    return main, np.delete(places, main)


class Absorbed:
    """Which levels each row has, and how hard they have proved to solve for."""

    def __init__(self, blocks: list[tuple[Coded, ...]]) -> None:
        sizes = [factor.size for factor in blocks[0]]
        largest, (self.main, self.rest) = int(np.argmax(sizes)), main_and_rest(sizes)
        codes = [np.concatenate([b[k].codes for b in blocks], dtype=np.int32) for k in range(len(sizes))]
        self.main_codes = codes.pop(largest)
        rest_sizes = sizes[:largest] + sizes[largest + 1 :]
        starts = np.cumsum([0, *rest_sizes]).tolist()
        self.rest_codes = [own + start if start else own for own, start in zip(codes, starts, strict=False)]
        self.difficulty = 0  # how many methods of solution have proved too slow

    def _totals(self, values: Array) -> Array:
        totals = np.empty(len(self.main) + len(self.rest))
        totals[self.main] = np.bincount(self.main_codes, values, len(self.main))
        totals[self.rest] = sum(np.bincount(codes, values, len(self.rest)) for codes in self.rest_codes)
        return totals

    def _unweighted(self) -> "EffectSystem":
        ones = np.ones(len(self.main_codes))
        return EffectSystem(self, self._totals(ones), ones)

    def slack(self) -> Array:
        """Random effects, less the part of them that changes any row."""
        system = self._unweighted()
        effects = np.random.default_rng(0).normal(size=len(self.main) + len(self.rest))
        for _ in range(2):
            rest = effects[self.rest]
            rows = effects[self.main][self.main_codes] + sum(rest[codes] for codes in self.rest_codes)
            effects = effects - system.solve(self._totals(rows), TIGHT)
        return effects

    def redundant(self) -> int:
        """How many effects the others determine. Beyond two factors and a moderate size, a lower bound."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ones = np.ones(len(self.main_codes))
        if len(self.rest_codes) > 1 and len(self.rest) <= 2_000:
            reduced = self._unweighted().reduced.toarray()
            return int((np.linalg.eigvalsh(reduced) < 1e-10).sum())

        def pieces(first: Array, second: Array) -> int:
            first, second = first - first.min(), second - second.min()
            second = second + first.max() + 1
            graph = coo_array((ones, (first, second)), shape=(second.max() + 1,) * 2)
            return connected_components(graph, directed=False)[0]

        codes = [self.main_codes, *self.rest_codes]
        return sum(max(pieces(earlier, own) for earlier in codes[:k]) for k, own in enumerate(codes) if k)


def _product(pieces: list[Any], vector: Array) -> Any:
    """The sum of some sparse matrices, times the vector."""
    threads = bool(pieces) and pieces[0].nnz > MANY_ROWS // 2
    return sum(thread_map(lambda piece: piece @ vector, pieces, threads))


def _conjugate_gradients(
    times: Solver, target: Array, start: Array | None, enough: float, most: int
) -> tuple[Array, bool]:
    """Also says whether it failed. SciPy's holds each call's matrices in a reference cycle."""
    solution, residual = np.zeros_like(target), target
    # A start that is worse than none would leave its error behind, even where the solution is exactly zero.
    if start is not None and np.linalg.norm(left := target - times(start)) < np.linalg.norm(target):
        solution, residual = start, left
    direction, size = residual, np.dot(residual, residual)
    for _ in range(most):
        if not size > enough**2:
            return solution, False
        image = times(direction)
        bend = np.dot(direction, image)
        if not bend > 0:
            break
        solution, residual = solution + size / bend * direction, residual - size / bend * image
        size, earlier = np.dot(residual, residual), size
        direction = residual + size / earlier * direction
    return solution, True


class EffectSystem:
    """Solves C x = b. It works with C scaled to a unit diagonal."""

    def __init__(self, absorbed: Absorbed, diagonal: Array, weights: Array) -> None:
        from scipy.sparse import coo_array

        self.absorbed, self.diagonal = absorbed, diagonal
        self.inverse = np.divide(1, diagonal, out=np.zeros(len(diagonal)), where=diagonal > 1e-60)
        self.main_inverse, self.scale = self.inverse[absorbed.main], np.sqrt(self.inverse[absorbed.rest])
        rest, shape = absorbed.rest_codes, (len(absorbed.main), len(absorbed.rest))
        middle = len(weights) // 2 if len(weights) > MANY_ROWS else 0
        halves = [half for half in (slice(0, middle), slice(middle, len(weights))) if half.stop]

        def table(rows: Array, columns: Array, shape: tuple[int, ...]) -> list[Any]:
            return [coo_array((weights[half], (rows[half], columns[half])), shape=shape) for half in halves]

        self.links = [piece for codes in rest for piece in table(absorbed.main_codes, codes, shape)]
        self.back = [link.T for link in self.links]
        self.among = [piece for a, b in permutations(rest, 2) for piece in table(a, b, shape[1:] * 2)]

    def __getstate__(self) -> dict[str, Any]:
        # SuperLU does not pickle.
        return {name: value for name, value in vars(self).items() if name != "_factor"}

    def _times(self, x: Array) -> Array:
        effects = self.scale * x
        main = self.main_inverse * _product(self.links, effects)
        return x + self.scale * (_product(self.among, effects) - _product(self.back, main))

    @cached_property
    def link(self) -> Any:
        return sum(link.tocsr() for link in self.links)

    @cached_property
    def reduced(self) -> Any:
        """What is left of C when the main factor is eliminated, as a sparse matrix."""
        from scipy.sparse import diags_array, eye_array

        through_main = self.link.T @ (diags_array(self.main_inverse) @ self.link)
        among, scale = sum(m.tocsr() for m in self.among) - through_main, diags_array(self.scale)
        return (eye_array(len(self.scale)) + scale @ among @ scale).tocsr()

    @cached_property
    def _factor(self) -> Any:
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import splu

        ridged = (self.reduced + RIDGE * eye_array(len(self.scale))).tocsc()
        return splu(ridged, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def _solve_reduced(self, target: Array, start: Array | None, tolerance: float) -> Array:
        # Below the second term lies rounding, which has no solution.
        enough = tolerance * np.linalg.norm(target) + 1e-13 * np.sqrt(self.diagonal.sum())
        while (difficulty := self.absorbed.difficulty) < len(MOST_ITERATIONS):
            times = self.reduced.dot if difficulty else self._times
            start, failed = _conjugate_gradients(times, target, start, enough, MOST_ITERATIONS[difficulty])
            if not failed:
                return start
            if difficulty or np.square(np.diff(self.link.indptr), dtype=float).sum() < MOST_REDUCED_ENTRIES:
                self.absorbed.difficulty = difficulty + 1
        # This polynomial in the ridged inverse cancels the ridge, and the directions that C ignores.
        solve, reduced = self._factor.solve, self.reduced
        first = solve(target)
        return solve(reduced @ (3 * first - 2 * solve(reduced @ first)))

    def solve(self, target: Array, tolerance: float, start: Array | None = None) -> Array:
        main, rest = self.absorbed.main, self.absorbed.rest
        solution = np.empty(len(target))
        solution[main] = alone = self.main_inverse * target[main]
        if len(rest):
            left = self.scale * (target[rest] - _product(self.back, alone))
            guess = None if start is None else start[rest] * self.scale * self.diagonal[rest]
            solution[rest] = effects = self.scale * self._solve_reduced(left, guess, tolerance)
            solution[main] -= self.main_inverse * _product(self.links, effects)
        return solution
