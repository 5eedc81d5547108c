"""The one solver: Newton's method with a line search, stopping on the size of the step.

Where the information is costly, an earlier one is kept and corrected by quasi-Newton updates for as
long as that converges quickly. The last pass is always exact, and the errors reuse it.
"""

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.latent.strategy import Point
from countfit.linalg import Information, Solver

MOST_ITERATIONS = 300
MOST_HALVINGS = 45
FIRST_REACH = 4.0  # the most that one coefficient may move a linear predictor in the first step
DRIFT_STEP = 1e-3  # steps this long that gain nothing mean a maximum at infinity
MOST_UPDATES = 20
FAR_STEP = 0.5  # a step this long says little about the curvature where it ends
SLOW = 0.1  # a kept information is renewed if the gain falls by less than this in an iteration


class Stop(Enum):
    CONVERGED = auto()
    DRIFTING = auto()  # the likelihood has levelled off, but the parameters keep moving
    FAILED = auto()


class Climb(NamedTuple):
    point: Point  # the last one evaluated
    step: Array  # Newton's step from there
    stop: Stop
    iterations: int

    @property
    def parameters(self) -> Array:
        return self.point.parameters + self.step if self.stop is Stop.CONVERGED else self.point.parameters

    @property
    def value(self) -> float:
        rest = 0.5 * (self.point.gradient @ self.step) if self.stop is Stop.CONVERGED else 0.0
        return self.point.value + rest


class Tolerances(NamedTuple):
    scales: Array  # how far a unit of each parameter moves a linear predictor
    unit: float  # the log-likelihood's natural unit
    step: float = 1e-7  # it is taken, so the estimate is far nearer; the information is this near
    drift: float = 1e-7  # a gain in units that counts as nothing
    gain: float = 1e-22  # a gain in units that counts as converged, whatever the step
    halvings: float = math.inf  # of all steps together, after which the climb gives up


def maximize(
    evaluate: Callable[[Array, int], Point],
    start: Array | Callable[[], Point],
    tolerances: Tolerances,
    *,
    guess: Information | None = None,
    reuse_information: bool = False,
    exact_end: bool = True,
    held: Array | None = None,
    most_iterations: int = MOST_ITERATIONS,
) -> Climb:
    """`evaluate(parameters, order)` gives the information too if `order` is 2.

    A `start` that has been evaluated comes as a function, so that its information is not held to the end.
    With `reuse_information`, an information serves several steps, beginning with `guess`. Steps leave
    `held @ parameters` as it is.
    """
    point = start() if callable(start) else evaluate(start, 1 if reuse_information and guess else 2)
    if not _is_finite(point):
        return Climb(point, np.zeros_like(point.parameters), Stop.FAILED, 0)
    solve = _solver(point.information or guess or point.required_information(), held)
    history = list[tuple[Array, Array]]()
    reach, last_gain, last_size, level, halvings = FIRST_REACH, np.inf, np.inf, 0, 0.0
    for iteration in range(1, most_iterations + 1):
        step = _corrected(solve, history, point.gradient)
        gain = float(point.gradient @ step) / tolerances.unit
        size = float(abs(step * tolerances.scales).max(initial=0))
        is_exact = point.information is not None
        arrived = size <= tolerances.step or gain <= tolerances.gain
        if arrived and (is_exact or not exact_end):
            # This last step is taken untried, so in a flat direction it must not be long.
            return Climb(point, step / max(size, 1.0), Stop.CONVERGED, iteration)
        level = level + 1 if gain < min(tolerances.drift, last_gain) and size > DRIFT_STEP else 0
        if halvings > tolerances.halvings and is_exact:
            return Climb(point, step / max(size, 1.0), Stop.FAILED, iteration)
        if level > 1 and is_exact:
            return Climb(point, step, Stop.DRIFTING, iteration)
        rate = abs(gain) / last_gain
        next_size = 1.5 * size * max(rate**0.5, size / last_size)
        is_last = iteration > 1 and (next_size < tolerances.step or gain * rate < tolerances.gain)
        renew = not reuse_information or rate > SLOW or (exact_end and is_last)
        if size > 10 * reach and point.information is not None:
            # Cutting such a step to length would leave nothing of it but its flattest direction.
            pull = abs(point.gradient / np.maximum(tolerances.scales, 1e-300)).max()
            damped = point.information.damped(tolerances.scales**2 * pull / (10 * reach))
            step = _solver(damped, held)(point.gradient)
            size = float(abs(step * tolerances.scales).max())
        length = min(1.0, reach / max(size, 1e-300))
        found = _line_search(evaluate, point, step * length, 2 if renew else 1, tolerances.unit)
        if found is None and is_exact:
            stop = Stop.CONVERGED if gain < 1e-14 else Stop.FAILED
            return Climb(point, step / max(size, 1.0), stop, iteration)
        trial, share = found or (evaluate(point.parameters, 2), 1.0)
        halvings -= math.log2(share)
        reach = max(reach, 2 * size * length) if share == 1 else max(size * length * share, FIRST_REACH / 4)
        if trial.information is not None:
            solve = _solver(trial.information, held)
        if trial.information is not None and trial.information.is_exact:
            history = []
        else:
            moved, bent = trial.parameters - point.parameters, point.gradient - trial.gradient
            history = [*history, (moved, bent)][-MOST_UPDATES:] if moved @ bent > 0 else history
            history = history if size < FAR_STEP or trial.information is None else []
        point, last_gain, last_size = trial, max(gain, 1e-300), max(size, 1e-300)
    return Climb(point, step, Stop.FAILED, most_iterations)


def _solver(information: Information, held: Array | None) -> Solver:
    solve = information.solver()
    if held is None:
        return solve
    across = solve(held)

    def step(gradient: Array) -> Array:
        free = solve(gradient - held * (across @ gradient) / (across @ held))
        return free - across * (held @ free) / (held @ across)  # again, for what rounding left

    return step


def _is_finite(point: Point) -> bool:
    finite = math.isfinite(point.value + point.gradient.sum())
    return finite and (point.information is None or point.information.is_finite())


def _line_search(
    evaluate: Callable[[Array, int], Point], point: Point, step: Array, order: int, unit: float
) -> tuple[Point, float] | None:
    """The first acceptable point along the step, and the share of the step taken."""
    slope = point.gradient @ step
    for halvings in range(MOST_HALVINGS):
        share = 0.5**halvings
        trial = evaluate(point.parameters + share * step, order)
        if not _is_finite(trial):
            continue
        rise = trial.value - point.value
        # Near the top, rounding or quadrature hides the rise, and the slope is the better witness.
        hidden = abs(rise) <= 1e-6 * unit + 1e-9 * abs(point.value) and trial.gradient @ step >= -0.8 * slope
        if rise >= 1e-4 * share * slope or hidden:
            return trial, share
    return None


def _corrected(solve: Solver, history: list[tuple[Array, Array]], gradient: Array) -> Array:
    """Newton's step with the kept information, updated by the BFGS formula for each step since."""
    if not history:
        return solve(gradient)
    moved, bent = history[-1]
    along = (moved @ gradient) / (moved @ bent)
    step = _corrected(solve, history[:-1], gradient - along * bent)
    return step + (along - (bent @ step) / (moved @ bent)) * moved
