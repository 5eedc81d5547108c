"""From a problem to its maximum: sound columns, the highest peak, then its exact top or its limit."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from countfit.data.arrays import Array
from countfit.design.sample import regroup
from countfit.design.spec import DISPERSION, ZERO
from countfit.errors import ConvergenceError
from countfit.latent.strategy import Strategy
from countfit.optimize.climb import Peak, ascend
from countfit.optimize.columns import Keep
from countfit.optimize.finish import Solution, finish
from countfit.optimize.newton import Stop
from countfit.optimize.problem import Problem
from countfit.optimize.rank import DependentColumns, require_independent_of_effects, without_dependence
from countfit.optimize.search import DECISIVE, LARGE
from countfit.optimize.separation import pin_separated_by_effects
from countfit.optimize.smoothness import solve_smoothly
from countfit.optimize.steps import has_step, sloped_columns
from countfit.optimize.subsample import find_peaks

NEAR_ENOUGH = 3e-2  # a gain in log-likelihood
ROUGH_ITERATIONS = 6  # later ones only creep along a flat ridge


@np.errstate(all="ignore")  # trial steps overflow by design
def solve(problem: Problem) -> Solution:
    if problem.design.has_smooths and problem.penalty is None:
        best, peaks = solve_smoothly(problem, solve), list[Peak]()
        return _without_step(problem, peaks, best) if has_step(best.problem, best.parameters) else best
    if problem.likelihood.is_mixture and not problem.rows.in_memory and problem.design.totals.rows < LARGE:
        # Which of its many peaks is found must not depend on how the rows are stored.
        problem = replace(problem, rows=regroup(problem.rows.gather(lambda block: block, list), LARGE))
    try:
        peaks = find_peaks(pin_separated_by_effects(problem))
        require_independent_of_effects(*peaks[0])
    except DependentColumns:
        problem = without_dependence(problem)
        peaks = find_peaks(problem)
    try:
        best = _highest(problem, peaks)
    except ConvergenceError:
        if not problem.likelihood.is_mixture or (guarded := problem.latent.guarded()) is None:
            raise
        return _unguarded(solve(replace(problem, latent=guarded)), problem.latent)
    if problem.design.linear(ZERO).curves:  # a step shows only once the curves' smoothness is settled
        return best
    return _without_step(problem, peaks, best) if has_step(best.problem, best.parameters) else best


def _highest(problem: Problem, peaks: list[Peak]) -> Solution:
    best = finish(peaks[0])
    for peak in peaks[1:]:
        # A family and its Poisson limit can be too close for rough heights to tell apart.
        is_rival = peak.problem.likelihood != peaks[0].problem.likelihood and peak.step_size < 0.5
        if is_rival and peak.climb.value > best.value - 1e-2 * peak.problem.unit:
            is_limit = peak.problem.likelihood != problem.likelihood
            return _higher(best, finish(peak)) if is_limit else _higher(finish(peak), best)
    return best


def _unguarded(found: Solution, latent: Strategy) -> Solution:
    """The peak of the plain approximation beside that of the guarded one, if it has one there."""
    peak = ascend(replace(found.problem, latent=latent), found.parameters)
    with suppress(ConvergenceError):
        plain = found if peak.climb.stop is Stop.FAILED else finish(peak)
        return replace(plain, before_pins=found.before_pins or plain.before_pins)
    return found


def _without_step(problem: Problem, peaks: list[Peak], stepped: Solution) -> Solution:
    """The best peak with no step, or else the fit with a flat zero part; unless the step is real."""
    columns = problem.columns(ZERO).columns
    sloped = np.isin(columns, sloped_columns(problem))
    found = [solve(problem.after(Keep(ZERO, np.flatnonzero(~sloped), columns[sloped])))]
    others = [peak for peak in peaks if not has_step(peak.problem, peak.climb.parameters)]
    while others and others[0].climb.value > found[0].value - 1e-2 * problem.unit and len(found) < 2:
        with suppress(ConvergenceError):
            top = _highest(problem, others)
            found += [] if has_step(top.problem, top.parameters) else [top]
        others = others[1:]
    best = max(found[::-1], key=lambda solution: round(solution.value / problem.unit, 6))
    gap = (stepped.value - best.value) / problem.unit
    return stepped if gap > DECISIVE else replace(best, passed_over=max(gap, 0.0))


@np.errstate(all="ignore")
def solve_from(problem: Problem, start: Array) -> Solution:
    """The nearest peak, found only as exactly as a test statistic needs."""
    tolerances = problem.tolerances._replace(gain=NEAR_ENOUGH, drift=0.0)
    climb = ascend(problem, start, tolerances, most_iterations=ROUGH_ITERATIONS).climb
    information = climb.point.information or problem.evaluate(climb.parameters, 2).information
    if information is None or not np.isfinite(climb.value):
        raise ConvergenceError("A refit of the model did not converge.")
    return Solution(problem, climb.parameters, climb.value, information, climb.iterations, is_rough=True)


def _higher(dispersed: Solution, poisson: Solution) -> Solution:
    """The Poisson limit wins a tie, and wins if the other has itself gone to that limit."""
    problem, family = dispersed.problem, dispersed.problem.likelihood.family
    has_arrived = (
        DISPERSION not in problem.design.parts and problem.columns(DISPERSION).limits[0] == family.poisson_at
    )
    slack = 1e-9 * poisson.problem.unit + 1e-14 * abs(poisson.value)
    return dispersed if dispersed.value > poisson.value + slack and not has_arrived else poisson
