"""Maxima at infinity: a level with no events, an inflation probability of zero, and their like.

This runs only once the solver drifts. Rows whose likelihood has gone flat in a predictor are
candidates. A direction that leaves every other row alone and moves candidates only outwards proves
the separation; a linear programme finds the one that moves most of them (Correia, Guimarães and
Zylkin, "Verifying the existence of maximum likelihood estimates for generalized linear models").
Those rows are pinned at their limit, and the fit goes on without the columns that only they determined.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block, Direction
from countfit.design.layout import Layout
from countfit.design.spec import MEAN
from countfit.families.base import Likelihood
from countfit.families.links import LOG
from countfit.latent.absorbed import AbsorbedInformation
from countfit.optimize.columns import Keep, Pin
from countfit.optimize.newton import Climb
from countfit.optimize.problem import Problem
from countfit.optimize.rank import Rank, examine

FLAT = 1e-5
UNMOVED = 1e-8
MOST_CONSTRAINTS = 20_000


@dataclass(frozen=True)
class _Sorter:
    """Sorts a block's rows by what they say of one part's predictor."""

    likelihood: Likelihood
    layout: Layout
    parameters: Array
    part: str
    flat: float  # the slope and curvature below which a row counts as flat

    def __call__(self, block: Block) -> tuple[Array, Array]:
        """Which rows have a say, and for each flat one the sign of its way out."""
        k, y = list(self.layout.spans).index(self.part), block.y.values
        eta = self.layout.predictors(block, self.parameters)
        found = self.likelihood.derivatives(block.y, eta, 2)
        flat = block.spread(abs(found.gradient[k]) + abs(found.between(k, k)) < self.flat)
        has_say = block.spread(self.likelihood.informs(self.part, y)).copy()
        if block.pins.keys() - {self.part}:
            # A limit in another part can leave a row flat wherever this predictor stands.
            found = self.likelihood.derivatives(block.y, [*eta[:k], 0.0 * eta[k], *eta[k + 1 :]], 2)
            has_say &= ~flat | (abs(found.gradient[k]) + abs(found.between(k, k)) > 1e-11)
        if self.part in block.pins:
            has_say &= block.pins[self.part] == 0
        if self.part == MEAN and self.likelihood.family.link is LOG:
            # A tiny fractional response is flat too, but a mean of zero would not suit it.
            return has_say, -1.0 * (has_say & flat & (y % 1 == 0))
        return has_say, np.sign(eta[k]) * (has_say & flat)

    def heard(self, block: Block) -> Array:
        return 1.0 * self(block)[0]

    def firm(self, block: Block) -> Array:
        has_say, signs = self(block)
        return 1.0 * (has_say & (signs == 0))


def pin_separated(problem: Problem, climb: Climb) -> tuple[Problem, Array] | None:
    """The problem with its separated rows at their limits, and the parameters to go on from."""
    original, parameters, step = problem, climb.parameters, climb.step
    if problem.likelihood.family.link.power is not None and len(problem.layout.spans) == 1:
        return None
    gain = abs(climb.point.gradient @ step) / problem.unit
    flat = np.clip(3 * gain, FLAT, 1e-2) * problem.response_unit
    for part in original.layout.spans:
        sorter = _Sorter(problem.likelihood, problem.layout, parameters, part, float(flat))
        pin = _find_pin(problem, sorter, step[original.layout.spans[part]], original.layout.absorbed(step))
        if pin is not None:
            problem = problem.after(pin)
        if problem is not original:
            problem, parameters = _drop_unheard(problem, sorter)
    if problem is original:
        return None
    slack = 1e-6 * problem.unit + 1e-11 * abs(climb.value)
    return (problem, parameters) if problem.evaluate(parameters, 0).value >= climb.value - slack else None


def pin_separated_by_effects(problem: Problem) -> Problem:
    """Which levels share rows with events can show a separation before any climbing."""
    if (effects := problem.latent.separating_effects(problem.rows)) is None:
        return problem
    columns = problem.columns(MEAN)
    return problem.after(Pin(MEAN, Direction(np.zeros(columns.width), effects, 0.5), 0 * columns.limits))


def _find_pin(problem: Problem, sorter: _Sorter, step: Array, effect_step: Array | None) -> Pin | None:
    part = sorter.part
    if not problem.rows.sum(lambda block: np.count_nonzero(sorter(block)[1])):
        return None
    rank, sizes, effects = examine(problem, part, sorter.firm), problem.magnitudes(part), None
    null = rank.null / np.maximum(sizes @ abs(rank.null), 1e-300)
    drift = np.linalg.solve(null[rank.aliased], step[rank.aliased])
    if part == MEAN and effect_step is not None:
        direction = null @ drift
        effects = _effect_direction(problem, sorter, direction, effect_step)
        if abs(direction * sizes).max(initial=0) < 1e-3:
            direction = np.zeros_like(direction)
            effects = _effect_direction(problem, sorter, direction, effect_step)
        tolerance = 1e-5
    elif len(rank.aliased):
        moves = _distinct(np.concatenate(problem.rows.sum(partial(_outward_moves, sorter, null))))
        direction = null @ (_widest_direction(moves) if len(moves) <= MOST_CONSTRAINTS else drift)
        tolerance = UNMOVED * (sizes @ abs(direction))
    else:
        return None
    limits = _user_signs(problem, part, direction[:, None])[:, 0]
    pin = Pin(
        part, Direction(direction, effects, tolerance), np.where(limits, np.copysign(np.inf, limits), 0.0)
    )
    outward, inward = problem.rows.sum(partial(_count_moves, sorter, pin))
    return pin if outward and not inward else None


def _effect_direction(problem: Problem, sorter: _Sorter, direction: Array, step: Array) -> Array:
    """The effects' last step, corrected so that, with `direction`, it leaves the firm rows alone."""
    gram = problem.gram(MEAN, sorter.firm)
    assert isinstance(gram, AbsorbedInformation)

    def moved(block: Block) -> Array:
        change = sorter.firm(block) * block.combine(MEAN, direction, step)
        return block.effect_totals(change)

    return step - gram.system.solve(problem.rows.sum(moved))


def _count_moves(sorter: _Sorter, pin: Pin, block: Block) -> tuple[int, int]:
    (has_say, signs), moves = sorter(block), pin.signs(block)
    moved = has_say & (moves != 0)
    return int((moved & (moves == signs)).sum()), int((moved & (moves != signs)).sum())


def _outward_moves(sorter: _Sorter, null: Array, block: Block) -> list[Array]:
    """How far each null direction moves each candidate outwards."""
    signs = sorter(block)[1]
    rows = np.flatnonzero(signs)
    moves = block.matrix(sorter.part).take(rows).dot(null).T * signs[rows, None]
    moves[abs(moves) < UNMOVED / 10] = 0.0
    moves = moves[moves.any(axis=1)]
    return [_distinct(moves / abs(moves).max(axis=1, keepdims=True))]


def _distinct(moves: Array) -> Array:
    return moves[np.unique(moves.round(12) + 0.0, axis=0, return_index=True)[1]]


def _widest_direction(moves: Array) -> Array:
    """The simplest combination of null directions that moves as many rows as can be moved, none inwards."""
    rows, count = moves.shape
    if (np.count_nonzero(moves, axis=1) == 1).all():  # the directions do not interact
        return np.sign(moves.max(axis=0, initial=0)) + np.sign(moves.min(axis=0, initial=0))
    from scipy.optimize import linprog
    from scipy.sparse import csr_array, eye_array, hstack

    cost = np.r_[np.zeros(count), -np.ones(rows)]
    bounds = [(None, None)] * count + [(0, 1)] * rows
    widest = linprog(cost, hstack([csr_array(-moves), eye_array(rows)]), np.zeros(rows), bounds=bounds)
    if not widest.success:
        return np.zeros(count)
    # Later columns cost more, so that a level is blamed before its interactions.
    cost = np.tile(1 + np.arange(count) / count, 2)
    simplest = linprog(cost, csr_array(np.hstack([-moves, moves])), -1.0 * (widest.x[count:] > 0.5))
    return simplest.x[:count] - simplest.x[count:] if simplest.success else widest.x[:count]


def _user_signs(problem: Problem, part: str, vectors: Array) -> Array:
    """The signs that working vectors have as the user's coefficients, with rounding set to zero."""
    sizes = np.maximum(problem.magnitudes(part), 1e-300)
    transform = problem.design.linear(part).uncentred(problem.columns(part).transform)
    moves = abs(vectors) * sizes[:, None]
    vectors = np.where(moves > 1e-7 * moves.max(axis=0, initial=0), vectors, 0.0)
    user = transform @ vectors
    return np.sign(user) * (abs(user) > 1e-7 * (abs(transform) @ abs(vectors)))


def _drop_unheard(problem: Problem, sorter: _Sorter) -> tuple[Problem, Array]:
    """Drop the columns that no row has a say in any more."""
    part = sorter.part
    rank: Rank = examine(problem, part, sorter.heard)
    if not len(rank.aliased):
        return problem, sorter.parameters
    lost = np.flatnonzero(_user_signs(problem, part, rank.null).any(axis=1))
    kept = Keep(part, np.arange(rank.change.width), lost)
    parameters = rank.carry(problem, part, sorter.parameters)
    return rank.problem.after(kept), parameters
