"""Peaks at which the chance of an extra zero is a step along a numeric predictor.

Any data whose last few rows along a predictor are zeros have such a peak, with or without true inflation. It
is often the highest, and it predicts certain zeros for everything beyond.
"""

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.spec import ZERO
from countfit.optimize.problem import Problem

STEEP = 4.0  # the standard deviation that slopes give the zero part's predictor
NEARLY_CERTAIN = 3.0  # a predictor that gives an extra zero a chance of 95%


def sloped_columns(problem: Problem) -> list[int]:
    """The zero part's columns that are quantities, not marks of sets of rows."""
    linear = problem.design.linear(ZERO)
    return [column for term in linear.terms if not linear.compares_groups(term) for column in term.columns]


def has_step(problem: Problem, parameters: Array) -> bool:
    if not (problem.likelihood.is_mixture and (sloped := sloped_columns(problem))):
        return False
    columns, layout = problem.columns(ZERO), problem.layout
    if any(abs(direction.coefficients[sloped]).max() > 0 for direction in columns.separations):
        return bool(np.isinf(columns.limits[sloped]).any())
    own = parameters[layout.spans[ZERO]]
    slopes = own * np.isin(columns.columns, sloped)

    def sums(block: Block) -> Array:
        moves = block.spread(block.combine(ZERO, slopes))
        return np.array(
            [len(block), moves.sum(), moves @ moves, np.sum(block.predictor(ZERO, own) > NEARLY_CERTAIN)]
        )

    count, total, squares, certain = problem.rows.sum(sums)
    deviation = np.sqrt(max(squares / count - (total / count) ** 2, 0.0))
    return bool(deviation > (STEEP if certain else 5 * STEEP))
