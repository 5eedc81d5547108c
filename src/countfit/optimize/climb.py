"""Climb a problem's likelihood from one start to the nearest peak."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.latent.strategy import Point
from countfit.linalg import Information
from countfit.optimize.newton import MOST_ITERATIONS, Climb, Stop, Tolerances, maximize
from countfit.optimize.problem import Problem


class Peak(NamedTuple):
    problem: Problem
    climb: Climb

    @property
    def step_size(self) -> float:
        """How far the next step would move a linear predictor."""
        return float(abs(self.climb.step * self.problem.tolerances.scales).max(initial=0))


def ascend(
    problem: Problem,
    start: Array | Callable[[], Point],
    tolerances: Tolerances | None = None,
    guess: Information | None = None,
    most_iterations: int = MOST_ITERATIONS,
) -> Peak:
    tolerances = tolerances or problem.tolerances
    if problem.likelihood.family.bound and not problem.latent.variance_count:
        return _ascend_inside(problem, start().parameters if callable(start) else start)
    reuse_information = problem.reuses_information or (problem.rows.in_memory and guess is not None)
    climb = maximize(
        problem.evaluate,
        start,
        tolerances,
        guess=guess,
        reuse_information=reuse_information,
        most_iterations=most_iterations,
    )
    return Peak(problem, climb)


def _ascend_inside(problem: Problem, start: Array) -> Peak:
    """Where the link bounds the predictor: weaken a barrier at the bound until the maximum stops moving."""
    best, iterations = None, 0
    tolerances = problem.tolerances._replace(step=1e-10, gain=1e-20)
    for barrier in 10.0 ** np.arange(-2, -19, -2):
        climb = maximize(
            replace(problem, barrier=barrier * problem.response_unit).evaluate, start, tolerances
        )
        iterations += climb.iterations
        if best is not None and climb.stop is Stop.FAILED and barrier < 1e-9:
            break
        moved = abs((climb.point.parameters - start) * tolerances.scales).max(initial=0)
        best, start = climb, climb.point.parameters
        if climb.stop is Stop.FAILED or (moved < 1e-9 and barrier < 1e-9):
            break
    assert best is not None
    point = best.point._replace(value=problem.evaluate(start, 0).value)
    return Peak(problem, Climb(point, best.step * (best.stop is not Stop.CONVERGED), best.stop, iterations))
