"""Absorbed effects: parameters like any other, whose part of the information is never made dense.

With X the regressors and F the effects' dummies, the information is [[A, B'], [B, C]] for A = X'WX,
B = F'WX and C = F'WF. Newton's step needs only solutions of C.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.data.table import Rows
from countfit.design.block import Block
from countfit.design.design import LatentTerm
from countfit.design.layout import Jacobian
from countfit.latent.absorbed_solver import TIGHT, Absorbed, EffectSystem
from countfit.latent.absorbed_variance import effect_variance
from countfit.latent.posterior import Posterior
from countfit.latent.strategy import RowModel, Strategy
from countfit.linalg import Information, Solver, uphill_solver

ROUGH = 3e-2  # a relative residual that is good enough for a step


class Absorbing(Strategy):
    def __init__(self, terms: Sequence[LatentTerm], rows: Rows) -> None:
        self.terms, self.effect_count = terms, sum(term.size for term in terms)
        self.levels = Absorbed(rows.sum(lambda block: [block.effects]))
        self.guesses: dict[
            int, Array
        ] = {}  # each regressor's last fit on the effects, to start the next from

    @staticmethod
    def gradient(block: Block, jacobian: Jacobian, scores: Sequence[Array]) -> Array:
        return np.concatenate([jacobian.totals(scores), block.effect_totals(scores[0])])

    @staticmethod
    def cross_products(block: Block, jacobian: Jacobian, weights: Sequence[Sequence[Array]]) -> Any:
        """One block's share of A, B and C's diagonal; and its rows' weights, which give the rest of C."""
        with_mean = [line[0] for line in weights]
        border = np.concatenate([jacobian.group_totals(with_mean, factor) for factor in block.effects])
        cross = Strategy.cross_products(block, jacobian, weights)
        return cross, border, block.effect_totals(with_mean[0]), with_mean[:1]

    def information(self, rows: Rows, sums: Any) -> Information:
        cross, border, diagonal, weights = sums
        system = EffectSystem(self.levels, diagonal, np.concatenate(weights))
        return AbsorbedInformation(cross, border, system, self.guesses)

    def reuses_information(self, is_large: bool) -> bool:
        return True

    def redundant_effects(self) -> int:
        return self.levels.redundant()

    def posterior(
        self, model: RowModel, rows: Rows, parameters: Array, information: Information
    ) -> Posterior:
        assert isinstance(information, AbsorbedInformation)
        slack = self.levels.slack() if len(self.terms) > 1 else None
        values, slopes = parameters[model.layout.effects], np.ascontiguousarray(-information.fit)
        return Posterior(self.terms, values, slopes, effect_variance(information.system), slack=slack)


class AbsorbedInformation(Information):
    def __init__(self, cross: Array, border: Array, system: EffectSystem, guesses: dict[int, Array]) -> None:
        super().__init__(cross)
        self.border, self.system, self.guesses = border, system, guesses

    @cached_property
    def fit(self) -> Array:
        """The inverse of C times B: each regressor's fit on the effects."""
        fit = np.empty_like(self.border, order="F")
        for k, target in enumerate(self.border.T):
            fit[:, k] = self.guesses[k] = self.system.solve(target, TIGHT, self.guesses.get(k))
        return fit

    @cached_property
    def matrix(self) -> Array:
        explained = self.border.T @ self.fit
        return self._matrix - 0.5 * (explained + explained.T)

    def damped(self, penalty: Array) -> Information:
        return self  # these likelihoods are concave, where a plain cut of the step does as well

    def absorbed_share(self, coefficients: Array) -> Array:
        return -self.fit @ coefficients

    def solver(self) -> Solver:
        width, fit, solve = len(self._matrix), self.fit, uphill_solver(self.matrix)

        def step(gradient: Array) -> Array:
            slopes = solve(gradient[:width] - gradient[width:] @ fit)
            return np.concatenate([slopes, self.system.solve(gradient[width:], ROUGH) - fit @ slopes])

        return step
