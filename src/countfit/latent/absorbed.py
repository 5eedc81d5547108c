"""Absorbed effects: parameters like any other, whose part of the information is never made dense.

With X the regressors and F the effects' dummies, the information is [[A, B'], [B, C]] for A = X'WX,
B = F'WX and C = F'WF. Newton's step needs only solutions of C, and rough ones will do until the errors.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import Deferred, cached_property
from countfit.data.table import Rows
from countfit.design.block import Block
from countfit.design.design import LatentTerm
from countfit.design.layout import Jacobian
from countfit.latent.absorbed_cells import AbsorbedCells, narrow_codes
from countfit.latent.absorbed_leverage import CellVariance
from countfit.latent.absorbed_solver import TIGHT, EffectSystem, Experience
from countfit.latent.absorbed_variance import effect_variance, is_exact
from countfit.latent.posterior import EffectCovariance, Posterior
from countfit.latent.strategy import RowModel, Strategy
from countfit.linalg import Information, Solver, uphill_solver

ROUGH = 3e-2  # a relative residual that is good enough for a step
LAST_STEP = 1e-4  # in any effect, after which a climb seldom needs another information
FEW_CELLS = 4  # for each effect. With more, a level hardly ever hangs by cells with no events.


class Absorbing(Strategy):
    def __init__(self, terms: Sequence[LatentTerm], rows: Rows) -> None:
        self.terms, self.effect_count = terms, sum(term.size for term in terms)
        codes = rows.sum(lambda block: narrow_codes(block.effects)) if len(terms) > 1 else []
        self.cells = AbsorbedCells([term.size for term in terms], codes)
        self.experience = Experience()

    @staticmethod
    def gradient(block: Block, jacobian: Jacobian, scores: Sequence[Array]) -> Array:
        return np.concatenate([jacobian.totals(scores), block.effect_totals(scores[0])])

    @staticmethod
    def cross_products(block: Block, jacobian: Jacobian, weights: Sequence[Sequence[Array]]) -> Any:
        """One block's share of A, B and C's diagonal; and its rows' weights, which give the rest of C.

        Every row's weight is gathered in one place, so it is rounded to half the size, alike for all three.
        """
        gathered = [weights[0][0].astype(np.float32)] if len(block.effects) > 1 else []
        weights = [[own.astype(float) for own in gathered] or weights[0], *weights[1:]]
        with_mean = [line[0] for line in weights]
        cross = Strategy.cross_products(block, jacobian, weights)
        border = jacobian.group_totals(with_mean, *block.effects)
        return cross, border, block.effect_totals(with_mean[0]), gathered

    def information(self, rows: Rows, sums: Any) -> Information:
        cross, border, diagonal, weights = sums
        system = EffectSystem(self.cells, diagonal, self.cells.totals(weights), self.experience)
        return AbsorbedInformation(cross, border, system)

    def reuses_information(self, is_large: bool) -> bool:
        return True

    def separating_effects(self, rows: Rows) -> Array | None:
        if len(self.terms) < 2 or self.cells.count > FEW_CELLS * self.effect_count:
            return None
        has_events = self.cells.totals(rows.sum(lambda block: [block.y.values != 0])) > 0
        return self.cells.separating_effects(has_events)

    def redundant_effects(self) -> int:
        """Beyond two factors and a moderate size, a lower bound."""
        if len(self.terms) > 2 and len(self.cells.rest) <= 2_000 and self.cells.count < 200_000:
            return int((np.linalg.eigvalsh(EffectSystem.even(self.cells).full_reduced()) < 1e-10).sum())
        return self.cells.redundant_effects() if len(self.terms) > 1 else 0

    def posterior(
        self, model: RowModel, rows: Rows, parameters: Array, information: Information
    ) -> Posterior:
        assert isinstance(information, AbsorbedInformation)
        slack = Deferred(partial(_slack, self.cells)) if len(self.terms) > 1 else None
        values, slopes = parameters[model.layout.effects], np.ascontiguousarray(-information.fit)
        return Posterior(self.terms, values, slopes, effect_variance(information.system), slack=slack)

    def covariance_in_rows(self, posterior: Posterior, information: Information) -> EffectCovariance | None:
        assert isinstance(information, AbsorbedInformation)
        own = posterior.covariance
        return own if is_exact(self.cells) else CellVariance.of(own, information.system)


def _slack(cells: AbsorbedCells) -> Array:
    """Random effects, less the part of them that changes any row."""
    system = EffectSystem.even(cells)
    effects = np.random.default_rng(0).normal(size=len(system.diagonal))
    for tolerance in (TIGHT, 1e-3):
        effects = effects - system.solve(system.times(effects), tolerance)
    return effects


class AbsorbedInformation(Information):
    def __init__(self, cross: Array, border: Array, system: EffectSystem) -> None:
        super().__init__(cross)
        self.border, self.system = border, system
        self._fits: dict[float, tuple[Array, Array]] = {}  # by tolerance

    def _fit(self, tolerance: float) -> tuple[Array, Array]:
        """Each regressor's fit on the effects, which is the inverse of C times B; and what that explains.

        The error in the second is the square of that in the first.
        """
        if (closest := min(self._fits, default=1.0)) <= tolerance:
            return self._fits[closest]
        last = self.system.experience.fit
        start = last if last is not None and last.shape == self.border.shape else None
        fit, residuals = self.system.solve_nearly(self.border, tolerance, start)
        self.system.experience.fit = fit
        explained = self.border.T @ fit + fit[self.system.cells.rest].T @ residuals
        found = self._fits[tolerance if residuals.any() else 0.0] = fit, 0.5 * (explained + explained.T)
        return found

    @cached_property
    def _fine(self) -> float:
        """The errors feel mistakes in many effects only on average, unless they leave little of a column."""
        tolerance = TIGHT * min(1 + (len(self.border) / 30) ** 2, 30_000)
        explained = self._fit(tolerance)[1].diagonal() / np.maximum(self.diagonal, 1e-300)
        return min(tolerance, max(3e-4 * abs(1 - explained.max(initial=0)) ** 0.5, TIGHT))

    @property
    def fit(self) -> Array:
        return self._fit(self._fine)[0]

    @cached_property
    def matrix(self) -> Array:
        return self._matrix - self._fit(self._fine)[1]

    @property
    def rough_matrix(self) -> Array:
        """As much too large as the fits are rough, so they are refined if that is much of what is left."""
        explained = self._fit(ROUGH)[1]
        left = self._matrix - explained
        return left if (left.diagonal() > 3 * ROUGH * explained.diagonal()).all() else self.matrix

    def damped(self, penalty: Array) -> Information:
        return self  # these likelihoods are concave, where a plain cut of the step does as well

    def absorbed_share(self, coefficients: Array) -> Array:
        return -self._fit(TIGHT)[0] @ coefficients

    def solver(self) -> Solver:
        width, solve = len(self._matrix), Deferred(lambda: uphill_solver(self.rough_matrix))

        def step(gradient: Array) -> Array:
            is_last = not self._fits and abs(gradient[width:] * self.system.inverse).max() < LAST_STEP
            fit = self._fit(self._fine if is_last else ROUGH)[0]  # the errors will want the fine one anyway
            slopes = solve()(gradient[:width] - gradient[width:] @ fit)
            return np.concatenate([slopes, self.system.solve(gradient[width:], ROUGH) - fit @ slopes])

        return step
