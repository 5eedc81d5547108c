"""Profile-likelihood limits: where the rise in deviance reaches its critical value."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.data.table import Blocks
from countfit.design.basis import Step, replay
from countfit.design.block import Block
from countfit.engine.layout import Layout
from countfit.engine.linear import Information
from countfit.engine.newton import Point, Stop, maximize
from countfit.engine.problem import Problem
from countfit.inference.estimate import Estimate

MOST_CELLS = 200_000  # observations times coefficients, for profiles by default
MOST_COEFFICIENTS = 60
QUADRATURE_COST = 20
FARTHEST = 60.0  # on the predictor's scale; a profile that is still flat there has no limit


def is_affordable(estimate: Estimate) -> bool:
    width = len(estimate.coefficients.names)
    cost = estimate.family.cost * (QUADRATURE_COST if estimate.fitted.layout.has_group else 1)
    return (
        width <= MOST_COEFFICIENTS
        and estimate.nobs * width * cost <= MOST_CELLS
        and not estimate.model.absorbed
    )


def _largest_move(layout: Layout, direction: Array, block: Block) -> list[float]:
    """On the predictors themselves: nearly dependent coefficients move far more than their sum does."""
    moves = [
        block.combine(part, direction[span], layout.effects(direction)) for part, span in layout.spans.items()
    ]
    return [float(np.max(abs(move))) for move in (*moves, layout.has_group * direction[-1])]


@dataclass
class _Profile:
    """The likelihood maximised over everything but `contrast @ parameters`."""

    problem: Problem
    top: Point
    information: Information
    contrast: Array
    scale: float
    is_regular: bool  # a finite maximum, near which its information is a good guide
    moves_others: bool = True

    def __post_init__(self) -> None:
        spread = self.information.inverse @ self.contrast
        self.value = float(self.contrast @ self.top.parameters[: len(self.contrast)])
        self.error = float(np.sqrt(self.contrast @ spread * self.scale))
        self.tangent = spread / (self.contrast @ spread)
        effects = self.information.absorbed_share(self.tangent)
        self.tangent = self.tangent if effects is None else np.concatenate([self.tangent, effects])
        moves = self.problem.rows.sum(partial(_largest_move, self.problem.layout, self.tangent))
        self.reach = max(*moves, 1e-300) / self.problem.typical_predictor

    @cached_property
    def free(self) -> Array:
        """The directions that leave the contrast as it is."""
        pivot = np.argmax(abs(self.contrast * self.tangent[: len(self.contrast)]))
        free = np.eye(len(self.contrast))
        free[pivot] = -self.contrast / self.contrast[pivot]
        return np.delete(free, pivot, axis=1)

    def at(self, start: Array) -> tuple[Array, float, float] | None:
        """The parameters, the fall in log-likelihood and its slope; None where there is no such fit."""
        if not self.moves_others:
            point = self.problem.evaluate(start, 1)
            return start, self.top.value - point.value, -float(point.gradient @ self.tangent)
        guess = self.information if self.is_regular else None
        climb = maximize(
            self.problem.evaluate,
            start,
            self.problem.precision._replace(gain=1e-9, drift=1e-6, unit=self.scale),
            guess=guess,
            thrifty=self.is_regular,
            exact_end=False,
            free=self.free,
            most_iterations=40,
        )
        if climb.stop is Stop.FAILED:
            return None
        return climb.parameters, self.top.value - climb.value, -float(climb.point.gradient @ self.tangent)

    def limit(self, side: int, target: float) -> float:
        """Newton's method on the signed root of the deviance, kept inside a bracket."""
        inside, outside, parameters, here = 0.0, np.inf, self.top.parameters, 0.0
        distance = min(target * self.error, 4 / self.reach)
        failures, farthest = 0, FARTHEST + (0 if self.is_regular else 2 * abs(self.value) * self.reach)
        for _ in range(40):
            found = self.at(parameters + side * (distance - here) * self.tangent)
            following = np.nan
            if found is None or not np.isfinite(found[1]):
                outside, failures = distance, failures + (found is None)
            else:
                root = np.sqrt(max(2 * found[1] / self.scale, 0.0))
                if root < 2 * target:
                    parameters, here = found[0], distance
                if side * found[2] > 0 and root > 1e-3:
                    following = distance + (target - root) * root * self.scale / (side * found[2])
                    if abs(root - target) < 2e-4:
                        return self.value + side * following
                inside, outside = (distance, outside) if root < target else (inside, distance)
            if np.isinf(outside):
                if inside * self.reach > farthest:
                    return side * np.inf
                distance = following if distance < following < 2 * distance else 2 * distance
            elif outside - inside < 1e-6 * outside or failures > 4:
                return np.nan
            else:
                distance = following if inside < following < outside else (inside + outside) / 2
        return np.nan


def _in_one_place(
    problem: Problem, use: Callable[[Problem], Array], choose: Callable[[Block], Block] = lambda block: block
) -> Array:
    """Profiles take many passes over few rows, so the rows are brought together first."""
    bare = replace(problem, rows=Blocks([]))
    return problem.rows.gather(choose, lambda blocks: use(replace(bare, rows=Blocks([*filter(len, blocks)]))))


@np.errstate(all="ignore")
def profile_limits(estimate: Estimate, contrasts: Array, target: float, scale: float) -> Array:
    """A lower and an upper limit for each contrast; NaN where the profile cannot be followed."""
    parameters, information = estimate.fitted.parameters, estimate.information
    barrier = 1e-11 * estimate.family.needs_positive_predictor

    def use(problem: Problem) -> Array:
        top = problem.evaluate(parameters, 1)
        limits = np.full((len(contrasts), 2), np.nan)
        for contrast, ends in zip(contrasts, limits, strict=True):
            profile = _Profile(problem, top, information, contrast, scale, True)
            ends[:] = profile.limit(-1, target), profile.limit(1, target)
            if np.isnan(ends).any():
                break
        return limits

    problem = replace(estimate.problem, barrier=barrier)
    is_scattered = is_affordable(estimate) and not problem.rows.in_memory
    return _in_one_place(problem, use) if is_scattered else use(problem)


@np.errstate(all="ignore")
def one_sided_limits(estimate: Estimate, target: float, scale: float) -> Array:
    """The finite end for each infinite coefficient. In large problems the other coefficients stay put."""
    coefficients, solution = estimate.coefficients, estimate.solution
    limits = np.full(len(coefficients.names), np.nan)
    if solution.before_pins is None:
        return limits
    drifted, parameters = solution.before_pins
    last, small = drifted.evaluate(parameters, 2), is_affordable(estimate)
    information, shortfall = last.information, solution.value - last.value
    assert information is not None
    contrasts = dict[int, Array]()
    for part, span in estimate.model.spans.items():
        for column in np.flatnonzero(np.isinf(coefficients.values[span])):
            if part in drifted.layout.spans and np.isinf(estimate.model.basis(part).limits[column]):
                contrast = np.zeros(len(information.matrix))
                contrast[drifted.layout.spans[part]] = drifted.model.basis(part).transform[column]
                contrasts |= {span.start + int(column): contrast} if contrast.any() else {}

    def use(problem: Problem) -> Array:
        top = problem.evaluate(parameters, 1)
        top = top._replace(value=top.value + shortfall)
        for place, contrast in contrasts.items():
            profile = _Profile(problem, top, information, contrast, scale, False, moves_others=small)
            limits[place] = profile.limit(-int(np.sign(coefficients.values[place])), target)
        return limits

    later = solution.problem.model.steps[len(drifted.model.steps) :]
    if small or drifted.has_group:
        return use(drifted) if drifted.rows.in_memory else _in_one_place(drifted, use)
    return _in_one_place(drifted, use, partial(_pinned_rows, later))


def _pinned_rows(steps: tuple[Step, ...], block: Block) -> Block:
    return block.take(np.flatnonzero(np.any([*replay(steps, block).pins.values()], axis=0)))
