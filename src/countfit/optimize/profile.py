"""Profile-likelihood limits: where twice the fall in log-likelihood reaches a critical value."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.data.counts import Counts
from countfit.design.block import Block
from countfit.design.layout import Layout
from countfit.families.base import Derivatives, Predictors
from countfit.latent.strategy import Point
from countfit.linalg import Information
from countfit.optimize.newton import Stop, maximize
from countfit.optimize.problem import Problem

FARTHEST = 60.0  # on the predictor's scale; a profile that is still flat there has no limit


CALL_WORK = 3_000  # the rows that take as long as starting a pass does


class OverBudget(Exception):
    """Work is counted in rows and not in seconds, so that results repeat."""


def with_budget(problem: Problem, most: float) -> Callable[[Array, int], Point]:
    """The problem's `evaluate`, which raises `OverBudget` once it has done this much work in all."""
    spent, family = list[float](), problem.likelihood.family
    passes = len(problem.likelihood.parts) * (1 + problem.likelihood.is_truncated)

    def counted(y: Counts, eta: Predictors, order: int) -> Derivatives:
        spent.append(passes * (CALL_WORK + family.work(eta)))
        if math.fsum(spent) > most:
            raise OverBudget
        return problem.row_model.derivatives(y, eta, order)

    def evaluate(parameters: Array, order: int) -> Point:
        point = problem.evaluate(parameters, order, problem.row_model._replace(derivatives=counted))
        spent[:] = [math.fsum(spent)]
        return point

    return evaluate if problem.rows.in_memory else problem.evaluate


def _largest_move(layout: Layout, direction: Array, block: Block) -> list[float]:
    """On the predictors themselves: nearly dependent coefficients move far more than their sum does."""
    moves = [
        block.combine(part, direction[span], layout.absorbed(direction))
        for part, span in layout.spans.items()
    ]
    return [float(np.max(abs(move))) for move in (*moves, *direction[layout.variances])]


@dataclass
class Profile:
    """The likelihood maximised over everything but `contrast @ parameters`."""

    problem: Problem
    top: Point
    information: Information
    contrast: Array
    scale: float
    is_regular: bool  # a finite maximum, near which its information is a good guide
    evaluate: Callable[[Array, int], Point]

    def __post_init__(self) -> None:
        spread = self.information.inverse @ self.contrast
        self.value = float(self.contrast @ self.top.parameters[: len(self.contrast)])
        self.error = float(np.sqrt(self.contrast @ spread * self.scale))
        self.tangent = spread / (self.contrast @ spread)
        effects = self.information.absorbed_share(self.tangent)
        self.tangent = self.tangent if effects is None else np.concatenate([self.tangent, effects])
        moves = self.problem.rows.sum(partial(_largest_move, self.problem.layout, self.tangent))
        self.reach = max(*moves, 1e-300) / self.problem.typical_predictor

    def at(self, start: Array) -> tuple[Array, float, float] | None:
        """The parameters, the fall in log-likelihood and its slope; None where there is no such fit."""
        guess = self.information if self.is_regular else None
        climb = maximize(
            self.evaluate,
            start,
            self.problem.tolerances._replace(gain=1e-9, drift=1e-6, unit=self.scale),
            guess=guess,
            reuse_information=self.is_regular,
            exact_end=False,
            held=np.pad(self.contrast, (0, len(start) - len(self.contrast))),
            most_iterations=40,
        )
        if climb.stop is Stop.FAILED:
            return None
        return climb.parameters, self.top.value - climb.value, -float(climb.point.gradient @ self.tangent)

    def fall_at(self, value: float) -> float:
        """Of the log-likelihood, with the contrast held at this value."""
        found = self.at(self.top.parameters + (value - self.value) * self.tangent)
        return np.nan if found is None else max(found[1], 0.0)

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
