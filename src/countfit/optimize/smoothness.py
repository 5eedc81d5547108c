"""Choose how smooth each curve is, by the restricted likelihood.

With the coefficients b integrated out by Laplace's approximation, that is

    l(b) - b'Sb / 2 + log|S| / 2 - log|I + S| / 2,

at the penalised maximum, where I is the information. Each round fits at fixed strengths, and then maximises
this over their logs with l taken as quadratic, which needs no pass over the rows. I does move with the
parameters. Where that matters, differences measure it, and it enters the next round as a tilt. The rounds
then come to rest at the exact maximum, also in the dispersion and the random terms' variances.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.design.block import Block
from countfit.design.spec import DISPERSION
from countfit.latent.penalty import Penalty, Roughness, roughnesses
from countfit.latent.strategy import Point
from countfit.linalg import Information, inverse_root, pseudo_inverse, uphill_solver
from countfit.optimize.climb import ascend
from countfit.optimize.finish import Solution, finish
from countfit.optimize.newton import Tolerances, maximize
from countfit.optimize.problem import Problem

MOST_ROUNDS = 40
SETTLED, NEARLY_SETTLED = 2e-3, 0.3  # changes in effective degrees of freedom
MANY_EVENTS = 150  # rows with events for each effective coefficient, from which I may be taken as fixed
NUDGE = 1e-3  # of a predictor
UNFELT = 1e-6  # well below the exp(-10) that the strongest penalty leaves of its ceiling
STRAIGHT = 1e-3  # the share of its freedom that a penalty leaves, below which a search cannot return


def solve_smoothly(problem: Problem, solve: Callable[[Problem], Solution]) -> Solution:
    """`solve` finds the highest peak at fixed strengths."""
    terms, totals = roughnesses(problem.design), problem.design.totals
    logs = np.full(len(terms), np.log(np.clip(totals.nonzero / 1_000, 0.1, 10) * totals.mean_weight))
    solution = solve(replace(problem, penalty=Penalty.of(terms, np.exp(logs))))
    solution, logs = _settle(solution, terms, logs)
    if solution.before_pins is not None or solution.problem.likelihood != problem.likelihood:
        # A limit was reached at other strengths than these, so it must be found again.
        again = solve(replace(problem, penalty=solution.problem.penalty))
        solution = (
            again
            if again.problem.likelihood == solution.problem.likelihood
            else _settle(again, terms, logs)[0]
        )
    return solution


def _settle(solution: Solution, terms: Sequence[Roughness], logs: Array) -> tuple[Solution, Array]:
    change, iterations, was_tilted = np.inf, solution.iterations, False
    for number in range(MOST_ROUNDS if terms else 0):
        criterion, problem = _Criterion(solution, terms, logs), solution.problem
        needs_tilt = (
            bool(problem.latent.variance_count)
            or problem.design.totals.nonzero < MANY_EVENTS * criterion.edf(logs).sum()
        )
        is_tilted = needs_tilt and (was_tilted or change < NEARLY_SETTLED)
        tilts = criterion.measure_tilts() if is_tilted else {}
        best = criterion.maximum()
        change = float(abs(criterion.edf(best) - criterion.edf(logs)).sum())
        penalty = replace(Penalty.of(terms, np.exp(best)), **tilts)
        moved = replace(problem, penalty=penalty)
        pull = (moved.log_prior(solution.parameters)[1] - problem.log_prior(solution.parameters)[1])[
            : len(criterion.inverse)
        ]
        if (
            change < SETTLED
            and pull @ criterion.inverse @ pull < 1e-4 * criterion.scale
            and (was_tilted or not needs_tilt)
        ):
            break
        if number > MOST_ROUNDS // 2:  # it is going to and fro
            best = (best + logs) / 2
            moved = replace(problem, penalty=replace(Penalty.of(terms, np.exp(best)), **tilts))
        guess = (
            solution.information.plus(moved.precision - problem.precision)
            if moved.reuses_information
            else None
        )
        before = solution.before_pins
        solution = finish(ascend(moved, solution.parameters, moved.tolerances, guess))
        solution = replace(solution, before_pins=solution.before_pins or before)
        logs, iterations, was_tilted = best, iterations + solution.iterations, is_tilted
    return replace(_without_traces(solution), iterations=iterations), logs


def _without_traces(solution: Solution) -> Solution:
    """A difference that measures a tilt leaves a variance of zero at about its own length."""
    problem, parameters = solution.problem, solution.parameters.copy()
    variances = parameters[problem.layout.variances]
    variances[abs(variances) * problem.latent.variance_scales() < 5 * NUDGE] = 0.0
    return replace(solution, parameters=parameters)


class _Criterion:
    """The restricted likelihood as a function of the log strengths, near one solution."""

    def __init__(self, solution: Solution, terms: Sequence[Roughness], logs: Array) -> None:
        self.solution, self.problem, self.logs = solution, solution.problem, logs
        problem, layout = solution.problem, solution.problem.layout
        # A dispersion without smooths is not integrated out, just as a variance is not.
        parts = [part for part in layout.spans if part != DISPERSION or problem.design.linear(part).curves]
        self.inner = np.concatenate([np.arange(layout.size)[layout.spans[part]] for part in parts])
        self.block = np.ix_(self.inner, self.inner)
        self.inverse = solution.information.inverse
        diagonals = np.array(
            [
                np.concatenate(
                    [
                        term.diagonal if term.part == part else np.zeros(problem.design.linear(part).width)
                        for part in parts
                    ]
                )
                for term in terms
            ]
        )
        is_penalised = diagonals.any(axis=0)
        self.diagonals = diagonals[:, is_penalised]
        self.transform = block_diag(*(problem.columns(part).transform for part in parts))[is_penalised]
        self.data_information = (solution.information.matrix - problem.precision)[self.block]
        self.target = solution.information.matrix[self.block] @ solution.parameters[self.inner]
        self.bend = np.zeros(len(self.inner))  # the gradient of log|I + S| / 2 in the coefficients

    @cached_property
    def scale(self) -> float:
        """The dispersion, where the family has none of its own to say how noisy the counts are."""
        problem, parameters = self.problem, self.solution.parameters
        family, layout = problem.likelihood.family, problem.layout
        if not (family.is_scaled or (problem.latent.effect_count and family.is_poisson)):
            return 1.0

        def pearson(block: Block) -> float:
            eta = layout.predictors(block, parameters)
            return block.total(
                (block.y.values - family.mean(eta)) ** 2 / np.maximum(family.variance(eta), 1e-60)
            )

        df = problem.design.totals.count - problem.latent.effect_count - self.edf(self.logs).sum()
        return max(problem.rows.sum(pearson) / max(df, 1.0), 1e-12 * problem.unit)

    def _penalised(self, logs: Array) -> tuple[Array, Array]:
        """Each penalty's diagonal at its strength, and I + S."""
        own = np.exp(logs)[:, None] * self.diagonals
        return own, self.data_information + self.transform.T * own.sum(axis=0) @ self.transform

    def edf(self, logs: Array) -> Array:
        """Each coefficient's effective degrees of freedom."""
        return np.sum(Information(self._penalised(logs)[1]).inverse * self.data_information, axis=1)

    def evaluate(self, logs: Array, order: int) -> Point:
        own, matrix = self._penalised(logs)
        if (root := inverse_root(matrix)) is None:
            return Point(logs, -np.inf, logs)
        total, half, rooted = own.sum(axis=0), root @ self.transform.T, root @ self.target
        covariance, b, bend = half.T @ half, rooted @ half, root @ self.bend
        value = (
            0.5 * (rooted @ rooted / self.scale + np.log(total).sum())
            + np.log(root.diagonal()).sum()
            - bend @ rooted
        )
        gradient = own @ (0.5 * (1 / total - covariance.diagonal() - b * b / self.scale) + bend @ half * b)
        shares, pulls = own / total, own * b
        curvature = (
            0.5 * (shares @ shares.T - own @ covariance**2 @ own.T)
            - pulls @ covariance @ pulls.T / self.scale
        )
        return Point(logs, value, gradient, Information(curvature - np.diag(gradient)))

    def maximum(self) -> Array:
        """A curve that has become a line starts from where it can bend again."""
        sizes = np.sum(self.transform @ self.data_information * self.transform, axis=1)
        ceilings = np.log([max((abs(sizes) / own)[own > 0].max(), 1e-9) / STRAIGHT for own in self.diagonals])
        tolerances = Tolerances(np.ones(len(self.logs)), 1.0, step=1e-3, drift=1e-5, gain=1e-9)
        best = maximize(
            self.evaluate, np.minimum(self.logs, ceilings - 4), tolerances, most_iterations=60
        ).point.parameters
        # Where other terms leave a curve nothing to fit, every strength is as good as any other.
        return np.where(ceilings < self.logs + np.log(UNFELT), self.logs, np.minimum(best, ceilings + 10))

    def measure_tilts(self) -> dict[str, Any]:
        """Sets `bend`, and gives the fields of a penalty that carry the tilt of the other parameters."""
        problem, parameters, inner = self.problem, self.solution.parameters, self.inner
        top, layout, scales = problem.evaluate(parameters, 2), problem.layout, problem.tolerances.scales
        information = top.required_information()
        solve, size = uphill_solver(information.matrix[self.block]), layout.variances.stop
        # The random effects' determinant is in the likelihood, but not in its mode.
        of_effects = np.zeros(size)
        of_effects[: layout.width] = getattr(information, "determinant_gradient", 0.0)

        def nudged(direction: Array) -> tuple[float, Information, Array]:
            length = NUDGE / max(abs(direction * scales[:size]).max(), 1e-300)
            effects = information.absorbed_share(direction)
            point = problem.evaluate(
                parameters + length * np.r_[direction, () if effects is None else effects], 2
            )
            return length, point.information or information, (point.gradient - top.gradient)[:size]

        def slope(direction: Array) -> float:
            """Of the log-determinants, that the coefficients' share of the direction makes."""
            length, moved, _ = nudged(direction)
            change = (
                np.linalg.slogdet(moved.matrix[self.block])[1]
                - np.linalg.slogdet(information.matrix[self.block])[1]
            )
            return 0.5 * change / length - of_effects[inner] @ direction[inner]

        tilt, paths = np.zeros(size), np.zeros((len(self.logs), size))
        tilt[inner] = -of_effects[inner]
        for place in np.setdiff1d(np.arange(size), inner):
            direction = np.eye(size)[place]
            length, moved, change = nudged(direction)
            change[: layout.width] -= getattr(moved, "determinant_gradient", 0.0) - of_effects[: layout.width]
            direction[inner] = solve(change[inner]) / length
            tilt[place] = -slope(direction)
        own = self._penalised(self.logs)[0] * (self.transform @ parameters[inner])
        paths[:, inner] = solve(self.transform.T @ own.T).T
        pulls = paths[:, inner] @ information.matrix[self.block]
        self.bend = (
            pulls.T @ pseudo_inverse(pulls @ paths[:, inner].T, 1e-6) @ np.nan_to_num([*map(slope, paths)])
        )
        tilt = np.nan_to_num(tilt)
        tilts = {
            part: np.linalg.lstsq(problem.columns(part).transform.T, tilt[span])[0]
            for part, span in layout.spans.items()
        }
        return {"tilts": tilts, "variance_tilt": tilt[layout.variances]}
