"""Absorbed effects: parameters like any other, whose part of the information is never made dense.

With X the regressors and F the effects' dummies, the information is [[A, B'], [B, C]] for A = X'WX,
B = F'WX and C = F'WF. Newton's step needs only solutions of C.
"""

from collections.abc import Sequence

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.design.block import Block
from countfit.engine.effects import TIGHT, EffectSystem
from countfit.engine.layout import Layout
from countfit.engine.linear import Information, Solver, uphill_solver

ROUGH = 3e-2  # a relative residual that is good enough for a step


def border_sums(layout: Layout, block: Block, weights: Sequence[Array]) -> tuple[Array, Array, list[Array]]:
    """One block's share of B and of C's diagonal, and its rows' weights, which give the rest of C."""
    pairs = list(zip(layout.spans, weights, strict=True))
    border = [[block.matrix(part).group_totals(w, factor) for part, w in pairs] for factor in block.effects]
    diagonal = block.effect_totals(weights[0])
    return np.block(border), diagonal, [weights[0]]


class AbsorbedInformation(Information):
    def __init__(self, cross: Array, border: Array, system: EffectSystem, guesses: dict[int, Array]) -> None:
        """`guesses` holds the columns of the last `fit` for these regressors, and is kept up to date."""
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

    def solver(self, free: Array | None = None) -> Solver:
        width, fit, solve = len(self._matrix), self.fit, uphill_solver(self.matrix)

        def step(gradient: Array) -> Array:
            slopes = solve(gradient[:width] - gradient[width:] @ fit)
            return np.concatenate([slopes, self.system.solve(gradient[width:], ROUGH) - fit @ slopes])

        return step
