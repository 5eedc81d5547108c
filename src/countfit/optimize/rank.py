"""Find columns that earlier ones determine, and rewrite those that earlier ones nearly determine.

The Gram matrix only points at suspects, since it has half the digits of the columns. A pass over the
rows then forms what the earlier columns leave of each suspect. If that is rounding, the column is
aliased; if not, it takes the column's place. Repeated, this is a QR factorisation of just the columns
that need one, and factors stay codes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.design.block import Block, Direction
from countfit.design.spec import MEAN
from countfit.families import Likelihood
from countfit.linalg import Information, inverse_root
from countfit.optimize.columns import Keep, Residualise, Step, WorkingColumns
from countfit.optimize.newton import Climb
from countfit.optimize.problem import Problem

RowWeights = Callable[[Block], PerRow]

MOST_INFLATION = 1e7  # of a variance by the other columns, before the Gram matrix is distrusted
ROUNDING = 1e-13  # of the numbers that went into a column
NEGLIGIBLE = 1e-9  # of a column's own spread
NO_CHANGE = 1e-5  # of a column's size: a new row that departs from a dependence by less obeys it
PANEL = 128
MOST_ROUNDS = 12


class DependentColumns(Exception):
    """The columns may be dependent, and must be examined before any climbing."""


@dataclass(frozen=True)
class Rank:
    problem: Problem  # after the steps
    change: WorkingColumns  # from its working columns to those that were examined
    aliased: Array  # among those that were examined
    null: Array  # for each aliased column, coefficients that add up to nothing
    null_effects: Array | None

    def carry(self, before: Problem, part: str, parameters: Array) -> Array:
        """Parameters that give the same predictors in the new columns."""
        layout, span = before.layout, before.layout.spans[part]
        own, tail = parameters[span], parameters[span.stop :].copy()
        solved = np.linalg.solve(np.hstack([self.change.transform, self.null]), own)
        kept, dropped = np.split(solved, [self.change.width])
        for shift, amounts in ((self.change.effect_shift, kept), (self.null_effects, dropped)):
            if shift is not None:
                tail[layout.effects.start - span.stop :] -= shift @ amounts
        return np.concatenate([parameters[: span.start], kept, tail])


def are_independent(gram: Information, roughly: bool = False) -> bool:
    root = inverse_root(gram.rough_matrix if roughly else gram.matrix)
    return root is not None and bool((np.square(root) @ gram.diagonal < MOST_INFLATION).all())


def require_independent_side_parts(problem: Problem) -> None:
    """The mean's columns need no pass of their own: the first information shows whether they are sound."""
    for part in problem.design.parts.keys() & problem.layout.spans.keys() - {MEAN}:
        if not (
            problem.is_full_rank
            or are_independent(problem.gram(part, partial(_informed, problem.likelihood, part)))
        ):
            raise DependentColumns


def require_independent_of_effects(problem: Problem, climb: Climb) -> None:
    """The first information was rough in what absorbed effects explain, so the last one is asked too."""
    gram = climb.point.information
    if problem.latent.effect_count and not (problem.is_full_rank or gram is None or are_independent(gram)):
        raise DependentColumns


def without_dependence(problem: Problem) -> Problem:
    """With aliased columns dropped, and nearly dependent ones rewritten."""
    for part in problem.likelihood.parts:
        if part in problem.design.parts:
            problem = examine(problem, part, partial(_informed, problem.likelihood, part)).problem
    return replace(problem, is_full_rank=True)


def _informed(likelihood: Likelihood, part: str, block: Block) -> Array:
    """1 for the rows that say anything about the part."""
    return 1.0 * block.spread(likelihood.informs(part, block.y.values))


def examine(problem: Problem, part: str, weights: RowWeights, may_alias: bool = True) -> Rank:
    """`weights` may depend on the columns as they stand, so it is applied once, to a copy of the rows."""
    weighted = problem.on_rows(partial(_with_weights, weights))
    width = problem.columns(part).width
    change = WorkingColumns.of(np.zeros(width))
    aliased, null, null_effects = list[int](), [np.empty((width, 0))], list[Array]()
    for _ in range(MOST_ROUNDS):
        gram = weighted.gram(part, lambda block: block.weights)
        if are_independent(gram):
            break
        suspects, recipes = _suspects(
            gram, problem.design.linear(part).precedence[problem.columns(part).columns]
        )
        if not len(suspects):
            break
        effects = gram.absorbed_share(recipes)
        is_nothing, hidden, sizes = _judge(weighted, part, gram, suspects, recipes, effects)
        gone = may_alias & is_nothing
        aliased += change.columns[suspects[gone]].tolist()
        null.append(change.transform @ recipes[:, gone])
        if effects is not None:
            earlier = 0.0 if change.effect_shift is None else change.effect_shift @ recipes[:, gone]
            null_effects.append(effects[:, gone] + earlier)
        steps: list[Step] = []
        if not gone.all():
            shares = None if effects is None else effects[:, ~gone]
            steps.append(Residualise(part, suspects[~gone], recipes[:, ~gone], hidden[~gone], shares))
        if gone.any():
            unit = Direction(recipes, effects, NO_CHANGE).times(np.diag(1 / sizes)[:, gone])
            steps.append(Keep(part, np.delete(np.arange(change.width), suspects[gone]), null=unit))
        for step in steps:
            problem, weighted, change = problem.after(step), weighted.after(step), step.on_columns(change)
        if gone.all():
            break
    shares = np.hstack(null_effects) if null_effects else None
    return Rank(problem, change, np.array(aliased, dtype=np.intp), np.hstack(null), shares)


def _judge(
    weighted: Problem, part: str, gram: Information, suspects: Array, recipes: Array, effects: Array | None
) -> tuple[Array, Array, Array]:
    """Whether what is left of each suspect is rounding; the size of what went into it; and its own size."""
    squares, total = weighted.rows.sum(partial(_squares, part, recipes, effects))
    total = max(total, 1e-300)
    own = np.sqrt(gram.diagonal / total)
    hidden = (own + weighted.columns(part).subtracted) @ abs(recipes)
    sizes = np.maximum(own[suspects], 1e-6 * hidden)
    is_nothing = np.sqrt(squares / total) <= ROUNDING * hidden + NEGLIGIBLE * own[suspects]
    return is_nothing, hidden, np.where(sizes > 0, sizes, 1.0)


def _with_weights(weights: RowWeights, block: Block) -> Block:
    return replace(block, weights=block.spread(weights(block)) * 1.0, frequency=None)


def _squares(part: str, recipes: Array, effects: Array | None, block: Block) -> tuple[Array, float]:
    weight, squares = block.spread(block.weights), np.empty(recipes.shape[1])
    for start in range(0, len(squares), 16):
        some = slice(start, start + 16)
        left = block.combine(part, recipes[:, some], None if effects is None else effects[:, some])
        squares[some] = np.square(left) @ weight
    return squares, weight.sum()


def _suspects(gram: Information, precedence: Array) -> tuple[Array, Array]:
    """Gram-Schmidt in order. Gives the suspects, and the coefficients of what is left of each."""
    order = np.argsort(precedence, kind="stable")
    scale = np.sqrt(np.where(gram.diagonal > 0, gram.diagonal, 1.0))[order]
    matrix, width = gram.matrix[np.ix_(order, order)] / scale / scale[:, None], len(scale)
    recipes, accepted = np.eye(width, order="F"), np.zeros(width, dtype=bool)
    for start in range(0, width, PANEL):
        panel = slice(start, min(start + PANEL, width))
        earlier = recipes[:start, np.flatnonzero(accepted)]
        overlap = earlier.T @ matrix[:start, panel]
        own, left = recipes[: panel.stop, panel], matrix[panel, panel] - overlap.T @ overlap
        own[:start] = -earlier @ overlap
        for k in range(len(left)):
            if left[k, k] * MOST_INFLATION > own[:, k] @ own[:, k]:
                accepted[start + k] = True
                own[:, k] /= np.sqrt(left[k, k])
                shared = left[k, k + 1 :] / np.sqrt(left[k, k])
                own[:, k + 1 :] -= np.outer(own[:, k], shared)
                left[k + 1 :, k + 1 :] -= np.outer(shared, shared)
    suspects = np.flatnonzero(~accepted)
    return order[suspects], (recipes[:, suspects] * scale[suspects] / scale[:, None])[np.argsort(order)]
