"""From a peak to its exact top, or to its limit if it has no top.

A climb that does not end cleanly has one of four causes. They are tried in this order:

1. Some rows are separated. They are pinned at their limit, and the others are fitted.
2. The likelihood levels off on a plateau. That is the result.
3. It only seemed to level off. The climb goes on with more patience.
4. The rows' weights make the columns nearly dependent. They are rewritten, once.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.layout import Layout
from countfit.errors import ConvergenceError
from countfit.families import Likelihood
from countfit.linalg import Information
from countfit.optimize.climb import Peak, ascend
from countfit.optimize.newton import DRIFT_STEP, Stop, Tolerances
from countfit.optimize.problem import Problem
from countfit.optimize.rank import MOST_INFLATION, examine
from countfit.optimize.separation import pin_separated

MOST_ROUNDS = 12
DRIFTS = (1e-7, 1e-10, 0.0)  # gains that count as nothing, from the least patient to the most


@dataclass(frozen=True)
class Solution:
    problem: Problem  # with the Poisson in place of the family if the maximum is at that limit
    parameters: Array
    value: float
    information: Information
    iterations: int
    before_pins: tuple[Problem, Array] | None = None
    plateau: Array | None = None  # a direction in which the likelihood rises for ever, too slowly to matter
    passed_over: float = 0.0  # how much higher the likelihood is at a peak that was taken for an artefact
    is_rough: bool = False  # found only as exactly as a test statistic needs


@np.errstate(all="ignore")
def finish(peak: Peak) -> Solution:
    iterations, patience, before_pins, is_rebased = peak.climb.iterations, 0, None, False
    if not _is_as_far_as_it_goes(peak):
        guess = peak.climb.point.information if peak.problem.reuses_information else None
        peak = ascend(peak.problem, peak.climb.parameters, _tolerances(peak.problem, patience), guess)
        iterations += peak.climb.iterations
    for _ in range(MOST_ROUNDS):
        (problem, climb), information = peak, peak.climb.point.information
        if information is None or not np.isfinite(climb.value):
            break
        parameters = climb.parameters
        found = Solution(problem, parameters, climb.value, information, iterations, before_pins)
        if pinned := _pinned(peak, information):
            before_pins = before_pins or (problem, parameters)
            problem, parameters = pinned
        elif _is_on_plateau(peak) and (patience > 1 or is_rebased):
            return _tidied(replace(found, plateau=climb.step))
        elif climb.stop is Stop.FAILED and problem.latent.is_guarded:
            return _tidied(found)
        elif climb.stop is Stop.DRIFTING:
            patience += 1
        elif not is_rebased and (climb.stop is Stop.FAILED or _is_blurred(problem, information)):
            (problem, parameters), is_rebased = _rebase(problem, parameters), True
        elif climb.stop is Stop.CONVERGED:
            return _tidied(found)
        else:
            break
        peak = ascend(problem, parameters, _tolerances(problem, patience))
        iterations += peak.climb.iterations
    family = peak.problem.likelihood.family
    raise ConvergenceError(
        f"The {family.name} fit did not converge in {iterations} iterations, so there is no result. "
        + family.if_stuck
    )


def _tidied(solution: Solution) -> Solution:
    """With the variance parameters in the form that is reported, and at zero if that is as good."""
    problem = solution.problem
    parameters = solution.parameters.copy()
    span = solution.problem.layout.variances
    parameters[span] = problem.latent.tidied(parameters[span])
    for place in range(span.start, span.stop):
        if parameters[place] ** 2 * solution.information.diagonal[place] < 0.5:
            trial = np.where(np.arange(len(parameters)) == place, 0.0, parameters)
            parameters = (
                trial
                if problem.evaluate(trial, 0).value > solution.value - 1e-7 * problem.unit
                else parameters
            )
    if (parameters == solution.parameters).all():
        return solution
    return replace(
        solution, parameters=parameters, information=problem.evaluate(parameters, 2).required_information()
    )


def _tolerances(problem: Problem, patience: int) -> Tolerances:
    return problem.tolerances._replace(drift=DRIFTS[patience - 1]) if patience else problem.first_tolerances


def _is_as_far_as_it_goes(peak: Peak) -> bool:
    """At the exact top, or drifting where a separation can be proved. Rough climbs reach neither."""
    if peak.climb.stop is Stop.CONVERGED:
        tolerances, gain = peak.problem.tolerances, peak.climb.point.gradient @ peak.climb.step
        return peak.step_size <= tolerances.step or abs(float(gain)) <= tolerances.gain * tolerances.unit
    return peak.climb.stop is Stop.DRIFTING and len(peak.problem.layout.spans) == 1


def _pinned(peak: Peak, information: Information) -> tuple[Problem, Array] | None:
    problem, climb = peak
    if peak.step_size > DRIFT_STEP:
        return pin_separated(problem, climb)
    # A long step can land where a separated row's likelihood has underflowed, and nothing moves any more.
    is_flat = _is_flat(problem, information)
    return pin_separated(problem, climb._replace(step=climb.parameters)) if is_flat else None


def _is_on_plateau(peak: Peak) -> bool:
    problem, climb = peak
    is_level = float(climb.point.gradient @ climb.step) < 1e-6 * problem.unit
    return len(problem.layout.spans) > 1 and peak.step_size > DRIFT_STEP and is_level


def _is_flat(problem: Problem, information: Information) -> bool:
    """Whether some coefficient could move its predictor a thousandfold within one standard error."""
    tolerances, variances = problem.tolerances, information.inverse.diagonal()
    return not (abs(variances) * tolerances.scales[: len(variances)] ** 2 * tolerances.unit < 1e6).all()


def _is_blurred(problem: Problem, information: Information) -> bool:
    has_barrier = problem.likelihood.family.bound  # whose curvature is huge by design
    return not has_barrier and information.inflation > 30 * MOST_INFLATION


def _rebase(problem: Problem, parameters: Array) -> tuple[Problem, Array]:
    for k, part in enumerate(problem.layout.spans):
        if part in problem.design.parts:
            weights = partial(_curvature, problem.likelihood, problem.layout, parameters, k)
            rank = examine(problem, part, weights, may_alias=False)
            problem, parameters = rank.problem, rank.carry(problem, part, parameters)
    return problem, parameters


def _curvature(likelihood: Likelihood, layout: Layout, parameters: Array, k: int, block: Block) -> Array:
    found = likelihood.derivatives(block.y, layout.predictors(block, parameters), 2)
    return block.weigh(abs(found.between(k, k)))
