"""The uncertainty of absorbed effects, which leverage and prediction errors include."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import Deferred, cached_property
from countfit.design.coded import Coded
from countfit.design.design import LatentTerm
from countfit.design.spec import MEAN
from countfit.latent.absorbed_cells import AbsorbedCells, main_and_rest
from countfit.latent.absorbed_solver import EffectSystem
from countfit.linalg import Solver

EXACT_VARIANCE_CELLS = 1_000_000


@dataclass(frozen=True)
class EffectVariance:
    """The inverse of the effects' information: the main factor's diagonal, plus loadings @ loadings.T.

    Without loadings, the factors are treated as if they were balanced against each other.
    """

    inverse: Array
    main: Array
    rest: Array
    loadings: Deferred[Array] | None = None

    def of_rows(self, columns: Sequence[Coded], scale: float) -> dict[tuple[str, str], Array]:
        return {(MEAN, MEAN): scale * self._of_rows(columns)}

    def _of_rows(self, factors: Sequence[Coded]) -> Array:
        starts = np.cumsum([0, *(factor.size for factor in factors)])
        levels = [factor.codes.clip(0) + start for factor, start in zip(factors, starts, strict=False)]
        if self.loadings is None:
            overlap = (len(levels) - 1) / self._total_weight
            return np.sum([self.inverse.take(own) for own in levels], axis=0) - overlap
        main, (squares, products) = levels.pop(int(np.searchsorted(starts, self.main[0]))), self._products
        variance = self.inverse.take(main) + squares.take(main)
        for own in levels:
            column = np.where(own < self.main[0], own, own - len(self.main))  # its place in `rest`
            variance += 2 * products[main, column] + sum(products[other, column] for other in levels)
        return variance

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        """Of loadings @ loadings.T: the diagonal, and the columns of the levels outside the main factor."""
        assert self.loadings is not None
        loadings = self.loadings()
        return np.square(loadings).sum(axis=1), loadings @ loadings[self.rest].T

    def of_sum(self, weights: Array, scale: float) -> float:
        variance = weights[self.main] ** 2 @ self.inverse[self.main]
        if self.loadings is not None:
            return scale * float(variance + np.square(weights @ self.loadings()).sum())
        total, rest = weights[self.main].sum(), weights[self.rest]
        overlap = total * rest.sum() / self._total_weight
        return scale * float(variance + max(rest**2 @ self.inverse[self.rest] - overlap, 0))

    def numbers(self) -> dict[str, Array | None]:
        return {"diagonal": self.inverse, "loadings": self.loadings() if self.loadings else None}

    @staticmethod
    def from_numbers(
        terms: Sequence[LatentTerm], roots: Sequence[Array], diagonal: Array, loadings: Array | None
    ) -> "EffectVariance":
        main, rest = main_and_rest([term.size for term in terms])
        count = len(main) + len(rest)
        known = None if loadings is None else Deferred.known(loadings.reshape(count, -1))
        return EffectVariance(diagonal.reshape(count), main, rest, known)

    def solver(self, columns: Sequence[Coded], weights: Array, roots: Sequence[Array]) -> Solver:
        return EffectSystem.of(columns, weights).solve

    @cached_property
    def _total_weight(self) -> float:
        inverse = self.inverse[self.main]
        return float((1 / inverse[inverse > 0]).sum())


def is_exact(cells: AbsorbedCells) -> bool:
    return len(cells.main) * len(cells.rest) <= EXACT_VARIANCE_CELLS


def effect_variance(system: EffectSystem) -> EffectVariance:
    cells = system.cells
    loadings = Deferred(partial(_loadings, system)) if len(cells.rest) and is_exact(cells) else None
    return EffectVariance(system.inverse, cells.main, cells.rest, loadings)


def _loadings(system: EffectSystem) -> Array:
    values, vectors = np.linalg.eigh(system.reduced.toarray())
    root = system.scale[:, None] * vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10])
    loadings = np.empty((len(system.diagonal), root.shape[1]))
    loadings[system.cells.rest] = root
    loadings[system.cells.main] = -system.main_inverse[:, None] * (system.link @ root)
    return loadings
