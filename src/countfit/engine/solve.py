"""From a problem to its maximum: sound columns, the highest peak, then its exact top or its limit."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.spec import DISPERSION
from countfit.engine import search
from countfit.engine.layout import Layout
from countfit.engine.linear import Information
from countfit.engine.newton import DRIFT_STEP, Stop
from countfit.engine.problem import Problem
from countfit.engine.rank import MOST_INFLATION, examine
from countfit.engine.search import Peak, ascend
from countfit.engine.separation import pin_separated
from countfit.errors import ConvergenceError
from countfit.families import Likelihood

MOST_ROUNDS = 12
DRIFTS = (1e-7, 1e-10, 0.0)  # each time that drifting proves nothing, the solver is given more patience


@dataclass(frozen=True)
class Solution:
    problem: Problem  # with the Poisson in place of the family if the maximum is at that limit
    parameters: Array
    value: float
    information: Information
    iterations: int
    before_pins: tuple[Problem, Array] | None = None
    ridge: Array | None = None  # a direction in which the likelihood rises for ever, too slowly to matter


@np.errstate(all="ignore")  # trial steps overflow by design
def solve(problem: Problem) -> Solution:
    try:
        peaks = search.find_peaks(problem)
    except search.Unsound:
        problem = with_sound_columns(problem)
        peaks = search.find_peaks(problem)
    return settle(problem, peaks)


def with_sound_columns(problem: Problem) -> Problem:
    for part in problem.likelihood.parts:
        if part in problem.model.designs:
            problem = examine(problem, part, partial(search.informed, problem.likelihood, part)).problem
    return replace(problem, is_vetted=True)


def settle(problem: Problem, peaks: list[Peak]) -> Solution:
    """Finish the highest peak, and any that is too close to it to tell."""
    unit = problem.precision.unit
    best = finish(peaks[0])
    for peak in peaks[1:]:
        is_rival = peak.problem.likelihood != peaks[0].problem.likelihood and peak.step_size < 0.5
        if is_rival and peak.climb.value > best.value - 1e-2 * unit:
            other = finish(peak)
            limit, interior = (
                (other, best) if best.problem.likelihood == problem.likelihood else (best, other)
            )
            slack = 1e-9 * unit + 1e-14 * abs(limit.value)
            return interior if interior.value > limit.value + slack and not _at_poisson(interior) else limit
    return best


def _at_poisson(solution: Solution) -> bool:
    model, family = solution.problem.model, solution.problem.likelihood.family
    return DISPERSION not in model.designs and model.basis(DISPERSION).limits[0] == getattr(
        family, "poisson_at", None
    )


@np.errstate(all="ignore")
def finish(peak: Peak) -> Solution:
    problem, climb = peak
    iterations, patience, before_pins, rebased = climb.iterations, 0, None, False
    parameters = climb.parameters
    is_done = climb.stop is Stop.CONVERGED and peak.step_size <= problem.precision.step
    drifts = (search.first_precision(problem).drift, *DRIFTS)
    is_done |= climb.stop is Stop.DRIFTING and len(problem.layout.spans) == 1
    for _ in range(MOST_ROUNDS):
        if not is_done:
            guess = climb.point.information if problem.is_thrifty and problem is peak.problem else None
            climb = ascend(
                problem, parameters, problem.precision._replace(drift=drifts[patience]), guess
            ).climb
            iterations, parameters = iterations + climb.iterations, climb.parameters
        is_done, information = False, climb.point.information
        if information is None or not np.isfinite(climb.value):
            break
        is_moving = Peak(problem, climb).step_size > DRIFT_STEP
        is_level = climb.point.gradient @ climb.step < 1e-6 * problem.precision.unit
        # A long step can land where a separated row's likelihood has underflowed, and nothing moves any more.
        suspect = climb if is_moving else climb._replace(step=parameters)
        if (is_moving or _is_flat(problem, information)) and (pinned := pin_separated(problem, suspect)):
            before_pins = before_pins or (problem, parameters)
            problem, parameters = pinned
        elif is_moving and is_level and (patience > 1 or rebased) and len(problem.layout.spans) > 1:
            return Solution(
                problem, parameters, climb.value, information, iterations, before_pins, climb.step
            )
        elif climb.stop is Stop.DRIFTING:
            patience += 1
        elif not rebased and (climb.stop is Stop.FAILED or _is_blurred(problem, information)):
            problem, parameters, rebased = *_rebase(problem, parameters), True
        elif climb.stop is Stop.CONVERGED:
            return Solution(problem, parameters, climb.value, information, iterations, before_pins)
        else:
            break
    raise ConvergenceError(
        f"The {problem.likelihood.family.name} fit did not converge in {iterations} iterations, so there "
        f"is no result. {problem.likelihood.family.if_stuck}"
    )


def _is_flat(problem: Problem, information: Information) -> bool:
    """Whether some coefficient could move its predictor a thousandfold within one standard error."""
    precision, variances = problem.precision, information.inverse.diagonal()
    return not (abs(variances) * precision.scales[: len(variances)] ** 2 * precision.unit < 1e6).all()


def _is_blurred(problem: Problem, information: Information) -> bool:
    """Columns that are distinct can still be nearly dependent once the rows have their weights."""
    return (
        not problem.likelihood.family.needs_positive_predictor and information.inflation > 30 * MOST_INFLATION
    )


def _rebase(problem: Problem, parameters: Array) -> tuple[Problem, Array]:
    for k, part in enumerate(problem.layout.spans):
        if part in problem.model.designs:
            weights = partial(_curvature, problem.likelihood, problem.layout, parameters, k)
            rank = examine(problem, part, weights, may_alias=False)
            problem, parameters = rank.problem, rank.carry(problem, part, parameters)
    return problem, parameters


def _curvature(likelihood: Likelihood, layout: Layout, parameters: Array, k: int, block: Block) -> Array:
    return block.weigh(
        abs(likelihood.derivatives(block.y, layout.predictors(block, parameters), 2).between(k, k))
    )
