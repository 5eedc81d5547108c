"""The uncertainty of absorbed effects, which leverage and prediction errors include.

In a large table it is too dear to keep exactly. Where the factors are well mixed, they are treated as if
they were balanced. Where they are not, as when few workers change firms, that would be far too confident,
and the effects' fits to a few sets of random outcomes stand for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import Deferred, cached_property
from countfit.design.coded import Coded, cached_rows
from countfit.design.design import LatentTerm
from countfit.design.spec import MEAN
from countfit.latent.absorbed_cells import AbsorbedCells, main_and_rest
from countfit.latent.absorbed_solver import EffectSystem
from countfit.linalg import Solver

EXACT_VARIANCE_CELLS = 1_000_000
DRAWS = 32  # which give a standard error a relative deviation of up to an eighth
WELL_MIXED = 1.25  # the effects' variance over that under balance, up to which draws would do no better


@dataclass(frozen=True)
class EffectVariance:
    """The inverse of the effects' information: the main factor's diagonal, plus loadings @ loadings.T.

    Without loadings, the factors are treated as if they were balanced against each other.
    """

    inverse: Array
    main: Array
    rest: Array
    loadings: Deferred[Array | None]

    def of_rows(self, columns: Sequence[Coded], scale: float) -> dict[tuple[str, str], Array]:
        return {(MEAN, MEAN): scale * self._of_rows(columns)}

    def _of_rows(self, factors: Sequence[Coded]) -> Array:
        starts = np.cumsum([0, *(factor.size for factor in factors)])
        levels = [factor.codes.clip(0) + start for factor, start in zip(factors, starts, strict=False)]
        if (loadings := self.loadings()) is None:
            overlap = (len(levels) - 1) / self._total_weight
            return np.sum([self.inverse.take(own) for own in levels], axis=0) - overlap
        main = levels.pop(int(np.searchsorted(starts, self.main[0])))
        if not is_exact(self):
            variance = self.inverse.take(main)
            for some in cached_rows((len(main), loadings.shape[1])):
                rows = sum(loadings.take(own[some], axis=0) for own in (main, *levels))
                variance[some] += np.einsum("ij,ij->i", rows, rows)
            return variance
        squares, products = self._products
        variance = self.inverse.take(main) + squares.take(main)
        for own in levels:
            column = np.where(own < self.main[0], own, own - len(self.main))  # its place in `rest`
            variance += 2 * products[main, column] + sum(products[other, column] for other in levels)
        return variance

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        """Of loadings @ loadings.T: the diagonal, and the columns of the levels outside the main factor."""
        loadings = self.loadings()
        assert loadings is not None
        return np.square(loadings).sum(axis=1), loadings @ loadings[self.rest].T

    def of_sum(self, weights: Array, scale: float) -> float:
        variance = weights[self.main] ** 2 @ self.inverse[self.main]
        if (loadings := self.loadings()) is not None:
            return scale * float(variance + np.square(weights @ loadings).sum())
        total, rest = weights[self.main].sum(), weights[self.rest]
        overlap = total * rest.sum() / self._total_weight
        return scale * float(variance + max(rest**2 @ self.inverse[self.rest] - overlap, 0))

    def numbers(self) -> dict[str, Array | None]:
        return {"diagonal": self.inverse, "loadings": self.loadings()}

    @staticmethod
    def from_numbers(
        terms: Sequence[LatentTerm], roots: Sequence[Array], diagonal: Array, loadings: Array | None
    ) -> "EffectVariance":
        main, rest = main_and_rest([term.size for term in terms])
        count = len(main) + len(rest)
        known = Deferred.known(None if loadings is None else loadings.reshape(count, -1))
        return EffectVariance(diagonal.reshape(count), main, rest, known)

    def solver(self, columns: Sequence[Coded], weights: Array, roots: Sequence[Array]) -> Solver:
        return EffectSystem.of(columns, weights).solve

    @cached_property
    def _total_weight(self) -> float:
        inverse = self.inverse[self.main]
        return float((1 / inverse[inverse > 0]).sum())


def is_exact(effects: AbsorbedCells | EffectVariance) -> bool:
    return len(effects.main) * len(effects.rest) <= EXACT_VARIANCE_CELLS


def effect_variance(system: EffectSystem) -> EffectVariance:
    cells = system.cells
    work = _loadings if is_exact(cells) else _drawn_loadings
    loadings = Deferred(partial(work, system)) if len(cells.rest) else Deferred.known(None)
    return EffectVariance(system.inverse, cells.main, cells.rest, loadings)


def _loadings(system: EffectSystem) -> Array:
    values, vectors = np.linalg.eigh(system.full_reduced())
    root = system.scale[:, None] * vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10])
    loadings = np.empty((len(system.diagonal), root.shape[1]))
    loadings[system.cells.rest] = root
    loadings[system.cells.main] = -system.main_inverse[:, None] * (system.link @ root)
    return loadings


def _drawn_loadings(system: EffectSystem) -> Array | None:
    rng, rest = np.random.default_rng(0), system.cells.rest

    def draw() -> Array:
        return random_fit(system, rng.standard_normal(system.cells.count, dtype=np.float32))[1]

    first = draw()
    if first[rest] ** 2 @ system.rest_diagonal <= WELL_MIXED * len(rest) + 4 * len(rest) ** 0.5:
        return None
    return np.column_stack([first, *(draw() for _ in range(DRAWS - 1))]) / DRAWS**0.5


def random_fit(system: EffectSystem, outcomes: Array) -> tuple[Array, Array]:
    """The effects that fit an outcome for each cell, in units of its deviation.

    The second result is what they add to a fit on the main factor alone.
    """
    cells, pulls, totals = system.cells, np.sqrt(system.weights), np.zeros(len(system.diagonal))
    pulls *= outcomes
    np.add.at(totals[cells.main[0] :], cells.main_codes, pulls)
    for codes in cells.rest_codes:
        sums = np.zeros(len(cells.rest))
        np.add.at(sums, codes, pulls)  # `bincount` would copy the codes
        totals[cells.rest] += sums
    effects = system.solve(totals, 1e-4)
    added = effects.copy()
    added[cells.main] -= system.main_inverse * totals[cells.main]
    return effects, added
