"""Absorbed effects: parameters like any other, whose part of the information is never made dense.

With X the regressors and F the effects' dummies, the information is [[A, B'], [B, C]] for A = X'WX,
B = F'WX and C = F'WF. Newton's step needs only solutions of C. In C, the factor with most levels is
diagonal and is eliminated exactly. What remains is solved by conjugate gradients or, when the levels
are too weakly connected for that, by a sparse factorisation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.data.threads import thread_map
from countfit.design.block import Block
from countfit.design.coded import Coded
from countfit.engine.layout import Layout
from countfit.engine.linear import Information, Solver, uphill_solver

ROUGH, TIGHT = 3e-2, 1e-9  # relative residuals: for a step, and for the errors
MOST_ITERATIONS = (40, 400)  # of conjugate gradients: on the rows, then on the reduced matrix
MOST_REDUCED_ENTRIES = 2e8
RIDGE = 1e-10
MANY_ROWS = 200_000  # from which products are split between two threads
EXACT_VARIANCE_CELLS = 1_000_000


def border_sums(layout: Layout, block: Block, weights: Sequence[Array]) -> tuple[Array, Array, list[Array]]:
    """One block's share of B and of C's diagonal, and its rows' weights, which give the rest of C."""
    pairs = list(zip(layout.spans, weights, strict=True))
    border = [[block.matrix(part).group_totals(w, factor) for part, w in pairs] for factor in block.effects]
    diagonal = block.effect_totals(weights[0])
    return np.block(border), diagonal, [weights[0]]


class Absorbed:
    """Which levels each row has, and what one solution teaches the next."""

    def __init__(self, blocks: list[tuple[Coded, ...]]) -> None:
        sizes = [factor.size for factor in blocks[0]]
        ends, largest = np.cumsum(sizes), int(np.argmax(sizes))
        self.main = np.arange(ends[largest] - sizes[largest], ends[largest])
        self.rest = np.delete(np.arange(ends[-1]), self.main)
        codes = [np.concatenate([b[k].codes for b in blocks], dtype=np.int32) for k in range(len(sizes))]
        self.main_codes = codes.pop(largest)
        self.rest_sizes = sizes[:largest] + sizes[largest + 1 :]
        starts = np.cumsum([0, *self.rest_sizes]).tolist()
        self.rest_codes = [own + start if start else own for own, start in zip(codes, starts, strict=False)]
        self.difficulty = 0  # how many methods of solution have proved too slow
        self.last_fit: Array | None = None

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
        system, effects = (
            self._unweighted(),
            np.random.default_rng(0).normal(size=len(self.main) + len(self.rest)),
        )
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
    solution, residual = (np.zeros_like(target), target) if start is None else (start, target - times(start))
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

        among = sum(m.tocsr() for m in self.among) - self.link.T @ (
            diags_array(self.main_inverse) @ self.link
        )
        return (
            eye_array(len(self.scale)) + diags_array(self.scale) @ among @ diags_array(self.scale)
        ).tocsr()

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

    def variance(self) -> "EffectVariance":
        main, rest = self.absorbed.main, self.absorbed.rest
        if not 0 < len(main) * len(rest) <= EXACT_VARIANCE_CELLS:
            return EffectVariance(self.inverse, main, rest)
        values, vectors = np.linalg.eigh(self.reduced.toarray())
        root = self.scale[:, None] * vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10])
        loadings = np.empty((len(self.diagonal), root.shape[1]))
        loadings[rest], loadings[main] = root, -self.main_inverse[:, None] * (self.link @ root)
        return EffectVariance(self.inverse, main, rest, loadings)


@dataclass(frozen=True)
class EffectVariance:
    """The inverse of C: the main factor's diagonal, plus loadings @ loadings.T.

    Without loadings, the factors are treated as if they were balanced against each other.
    """

    inverse: Array
    main: Array
    rest: Array
    loadings: Array | None = None

    def of_rows(self, factors: Sequence[Coded]) -> Array:
        starts = np.cumsum([0, *(factor.size for factor in factors)])
        levels = [factor.codes + start for factor, start in zip(factors, starts, strict=False)]
        if self.loadings is None:
            overlap = (len(levels) - 1) / self._total_weight
            return np.sum([self.inverse.take(own) for own in levels], axis=0) - overlap
        main = levels[int(np.searchsorted(starts, self.main[0]))]
        shared = sum(self.loadings[own] for own in levels)
        return self.inverse.take(main) + np.einsum("ij,ij->i", shared, shared)

    def of_sum(self, weights: Array) -> float:
        """The variance of weights @ effects."""
        variance = weights[self.main] ** 2 @ self.inverse[self.main]
        if self.loadings is not None:
            return float(variance + np.square(weights @ self.loadings).sum())
        total, rest = weights[self.main].sum(), weights[self.rest]
        return float(
            variance + max(rest**2 @ self.inverse[self.rest] - total * rest.sum() / self._total_weight, 0)
        )

    @cached_property
    def _total_weight(self) -> float:
        inverse = self.inverse[self.main]
        return float((1 / inverse[inverse > 0]).sum())


class AbsorbedInformation(Information):
    def __init__(
        self, absorbed: Absorbed, cross: Array, border: Array, diagonal: Array, weights: list[Array]
    ):
        super().__init__(cross)
        self.border = border
        self.system = EffectSystem(absorbed, diagonal, np.concatenate(weights))

    @cached_property
    def fit(self) -> Array:
        """The inverse of C times B: each regressor's fit on the effects."""
        absorbed, fit = self.system.absorbed, np.empty_like(self.border, order="F")
        starts = [] if absorbed.last_fit is None else list(absorbed.last_fit.T)
        for k, (column, target) in enumerate(zip(fit.T, self.border.T, strict=True)):
            column[:] = self.system.solve(target, TIGHT, starts[k] if k < len(starts) else None)
        absorbed.last_fit = fit
        return fit

    @cached_property
    def matrix(self) -> Array:
        explained = self.border.T @ self.fit
        return self._matrix - 0.5 * (explained + explained.T)

    def damped(self, penalty: Array) -> Information:
        return self  # these likelihoods are concave, where a plain cut of the step does as well

    def absorbed_share(self, coefficients: Array) -> Array:
        return -self.fit @ coefficients

    def solver(self, free: Array | None = None) -> Solver:
        width, fit, solve = len(self._matrix), self.fit, uphill_solver(self.matrix)

        def step(gradient: Array) -> Array:
            slopes = solve(gradient[:width] - gradient[width:] @ fit)
            return np.concatenate([slopes, self.system.solve(gradient[width:], ROUGH) - fit @ slopes])

        return step
