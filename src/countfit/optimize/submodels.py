"""The maxima of a generalized linear model without each of many sets of its columns.

The whole model's information serves for the steps of all, so they can share their passes over the rows.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.matrix import Matrix
from countfit.design.spec import MEAN
from countfit.families import Likelihood
from countfit.latent.strategy import Point
from countfit.linalg import Information
from countfit.optimize.newton import SLOW, Stop, maximize
from countfit.optimize.problem import Problem

GAIN = 1e-5  # in log-likelihood, that is as good as none
BATCH_CELLS = 250_000  # rows times models


@np.errstate(all="ignore")
def maxima_at_zero(problem: Problem, top: Array, covariance: Array, sets: Sequence[list[int]]) -> Array:
    """With each set of parameters at zero in turn. A maximum that was not reached is NaN."""

    def at_zero(places: list[int], point: Array) -> Array:
        """The nearest point, as the information measures it."""
        moved = point - covariance[:, places] @ np.linalg.solve(
            covariance[np.ix_(places, places)], point[places]
        )
        moved[places] = 0.0
        return moved

    points = np.array([at_zero(places, top) for places in sets])
    maxima, gains, going = np.full(len(sets), np.nan), np.full(len(sets), np.inf), list(range(len(sets)))
    while going:
        values, gradients = problem.rows.sum(partial(_sweep, problem.likelihood, points[going].T))
        for k, value, gradient in zip(going[:], values, gradients.T, strict=True):
            step = at_zero(sets[k], covariance @ gradient)
            gain = gradient @ step
            if gain <= GAIN * problem.unit:
                maxima[k] = value + gain / 2
            elif gain < SLOW * gains[k]:
                points[k], gains[k] = points[k] + step, gain
                continue
            else:  # so far from the top, its information is a poor guide
                maxima[k] = _alone(problem, points[k], covariance, sets[k])
            going.remove(k)
    return maxima


def _sweep(likelihood: Likelihood, points: Array, block: Block) -> tuple[Array, Array]:
    """The log-likelihood and its gradient at each column of `points`."""
    matrix, values, gradients = block.matrix(MEAN), [], []
    weight, batch = block.weigh(1.0), max(BATCH_CELLS // len(block), 1)
    for first in range(0, points.shape[1], batch):
        eta = block.predictor(MEAN, points[:, first : first + batch])
        found = likelihood.derivatives(block.y, [eta, *block.constants], 1)
        values.append(found.value @ weight)
        gradients.append(matrix.cross(weight, Matrix(found.gradient[0].T)))
    return np.concatenate(values), np.hstack(gradients)


def _alone(problem: Problem, start: Array, covariance: Array, places: list[int]) -> float:
    free = np.delete(np.arange(len(start)), places)
    guess = Information(Information(covariance).inverse[np.ix_(free, free)])

    def evaluate(values: Array, order: int) -> Point:
        parameters = np.zeros(len(start))
        parameters[free] = values
        point = problem.evaluate(parameters, order)
        information = point.information and Information(point.information.matrix[np.ix_(free, free)])
        return Point(values, point.value, point.gradient[free], information)

    tolerances = problem.tolerances._replace(scales=problem.tolerances.scales[free], gain=GAIN)
    climb = maximize(evaluate, start[free], tolerances, guess=guess, reuse_information=True, exact_end=False)
    return climb.value if climb.stop is Stop.CONVERGED else np.nan
