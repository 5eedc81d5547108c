"""From a problem to its maximum: sound columns, the highest peak, then its exact top or its limit."""

import numpy as np

from countfit.data.arrays import Array
from countfit.design.spec import DISPERSION
from countfit.errors import ConvergenceError
from countfit.optimize.climb import ascend
from countfit.optimize.finish import Solution, finish
from countfit.optimize.problem import Problem
from countfit.optimize.rank import DependentColumns, without_dependence
from countfit.optimize.subsample import find_peaks

NEAR_ENOUGH = 1e-2  # a gain in log-likelihood


@np.errstate(all="ignore")  # trial steps overflow by design
def solve(problem: Problem) -> Solution:
    try:
        peaks = find_peaks(problem)
    except DependentColumns:
        peaks = find_peaks(without_dependence(problem))
    best = finish(peaks[0])
    for peak in peaks[1:]:
        # A family and its Poisson limit can be too close for rough heights to tell apart.
        is_rival = peak.problem.likelihood != peaks[0].problem.likelihood and peak.step_size < 0.5
        if is_rival and peak.climb.value > best.value - 1e-2 * peak.problem.unit:
            is_limit = peak.problem.likelihood != problem.likelihood
            return _higher(best, finish(peak)) if is_limit else _higher(finish(peak), best)
    return best


@np.errstate(all="ignore")
def solve_from(problem: Problem, start: Array) -> Solution:
    """The nearest peak, found only as exactly as a test statistic needs."""
    climb = ascend(problem, start, problem.tolerances._replace(gain=NEAR_ENOUGH, drift=0.0)).climb
    if climb.point.information is None or not np.isfinite(climb.value):
        raise ConvergenceError("A refit of the model did not converge.")
    return Solution(problem, climb.parameters, climb.value, climb.point.information, climb.iterations)


def _higher(dispersed: Solution, poisson: Solution) -> Solution:
    """The Poisson limit wins a tie, and wins if the other has itself gone to that limit."""
    problem, family = dispersed.problem, dispersed.problem.likelihood.family
    has_arrived = (
        DISPERSION not in problem.design.parts and problem.columns(DISPERSION).limits[0] == family.poisson_at
    )
    slack = 1e-9 * poisson.problem.unit + 1e-14 * abs(poisson.value)
    return dispersed if dispersed.value > poisson.value + slack and not has_arrived else poisson
