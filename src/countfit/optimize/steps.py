"""Peaks at which the chance of an extra zero is a step along a numeric predictor.

Any data whose last few rows along a predictor are zeros have such a peak, with or without true inflation. It
is often the highest, and it predicts certain zeros for everything beyond.
"""

import numpy as np
from scipy.special import expit

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.spec import ZERO
from countfit.optimize.problem import Problem

STEEP = 4.0  # the standard deviation that slopes give the zero part's predictor
NEARLY_CERTAIN = 0.95  # as a chance of an extra zero
FEW_ZEROS = 10  # as many extra zeros as chance may put at the edge of the data


def sloped_columns(problem: Problem) -> list[int]:
    """The zero part's columns that are quantities, not marks of sets of rows."""
    linear = problem.design.linear(ZERO)
    plain = (column for term in linear.terms if not linear.compares_groups(term) for column in term.columns)
    return [*plain, *range(linear.named_width, linear.width)]


def has_step(problem: Problem, parameters: Array) -> bool:
    if not (problem.likelihood.is_mixture and (sloped := sloped_columns(problem))):
        return False
    columns, layout = problem.columns(ZERO), problem.layout
    if np.isinf(columns.limits[sloped]).any():
        return True
    own = parameters[layout.spans[ZERO]]
    slopes = own * np.isin(columns.columns, sloped)

    def sums(block: Block) -> Array:
        moves = block.spread(block.combine(ZERO, slopes))
        chances = block.spread(expit(block.predictor(ZERO, own)))
        certain = np.sum(chances > NEARLY_CERTAIN)
        return np.array([len(block), moves.sum(), moves @ moves, certain, block.tally(chances)])

    count, total, squares, certain, zeros = problem.rows.sum(sums)
    deviation = np.sqrt(max(squares / count - (total / count) ** 2, 0.0))
    # A skewed predictor can spread as widely with no step: then many rows have a moderate chance.
    return bool(deviation > (STEEP if certain or zeros < FEW_ZEROS else 5 * STEEP))
