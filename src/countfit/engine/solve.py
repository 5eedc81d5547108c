"""From a problem to its maximum: sound columns, the highest peak, then its exact top or its limit."""

import numpy as np

from countfit.design.spec import DISPERSION
from countfit.engine.finish import Solution, finish
from countfit.engine.problem import Problem
from countfit.engine.rank import Unsound, vetted
from countfit.engine.shortcut import find_peaks
from countfit.families import DispersedFamily


@np.errstate(all="ignore")  # trial steps overflow by design
def solve(problem: Problem) -> Solution:
    try:
        peaks = find_peaks(problem)
    except Unsound:
        peaks = find_peaks(vetted(problem))
    best = finish(peaks[0])
    for peak in peaks[1:]:
        # A family and its Poisson limit can be too close for rough heights to tell apart.
        is_rival = peak.problem.likelihood != peaks[0].problem.likelihood and peak.step_size < 0.5
        if is_rival and peak.climb.value > best.value - 1e-2 * peak.problem.unit:
            is_limit = peak.problem.likelihood != problem.likelihood
            return _higher(best, finish(peak)) if is_limit else _higher(finish(peak), best)
    return best


def _higher(dispersed: Solution, poisson: Solution) -> Solution:
    """The Poisson limit wins a tie, and wins if the other has itself gone to that limit."""
    model, family = dispersed.problem.model, dispersed.problem.likelihood.family
    assert isinstance(family, DispersedFamily)
    has_arrived = DISPERSION not in model.designs and model.basis(DISPERSION).limits[0] == family.poisson_at
    slack = 1e-9 * poisson.problem.unit + 1e-14 * abs(poisson.value)
    return dispersed if dispersed.value > poisson.value + slack and not has_arrived else poisson
