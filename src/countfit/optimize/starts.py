"""Where to start climbing."""

from functools import partial

import numpy as np

from countfit.data.arrays import Array, PerRow, spans_of
from countfit.design.block import Block
from countfit.design.layout import Layout
from countfit.design.spec import DISPERSION, MEAN, ZERO
from countfit.errors import CountfitError
from countfit.families.base import Likelihood
from countfit.latent.strategy import Point
from countfit.optimize.problem import Problem

STEEP_COLUMNS = 4  # how many of the zero part's columns get starts of their own
RANDOM_STARTS = 6
NEAR, FAR = 0.1, 3.0  # steps in a predictor


def constant(problem: Problem, part: str) -> Array:
    """The part's coefficients whose predictor is nearest to 1 in every row."""
    linear, basis = problem.design.parts.get(part), problem.columns(part)
    if basis.width and basis.columns[0] == 0 and (linear is None or linear.has_intercept):
        return 1.0 * (basis.columns == 0)
    totals = problem.rows.sum(lambda block: block.matrix(part).totals(np.ones(len(block))))
    return problem.gram(part, lambda _: 1.0).solver()(totals)


def first_start(problem: Problem) -> Array:
    """The same rate in every row, and zero for the other parts."""
    layout, totals, link = problem.layout, problem.design.totals, problem.likelihood.family.link
    start = np.zeros(layout.size)
    if problem.latent.effect_count:
        return _start_effects(problem, start)
    mean = totals.response / totals.exposure
    if problem.likelihood.support.binary:
        mean = 0.5
    elif problem.likelihood.support.has_trials:
        mean = min(mean, 0.9)
    level = link.forward(mean)
    if problem.design.spec.offsets and link.power is None:
        level = link.forward(mean if problem.design.spec.trials else totals.response / totals.weight)
        level -= _average_offset(problem, MEAN)
    start[layout.spans[MEAN]] = level * constant(problem, MEAN)
    if ZERO in layout.spans:
        start[layout.spans[ZERO]] = _against_offset(problem, ZERO)
    is_bounded = problem.likelihood.family.needs_positive_predictor
    if is_bounded and not np.isfinite(problem.evaluate(start, 0).value):
        start[layout.spans[MEAN]] = _feasible(problem)
    return start


def _against_offset(problem: Problem, part: str) -> PerRow:
    """Coefficients that cancel the part's average offset, whose unit is arbitrary."""
    spec = problem.design.spec
    if not (spec.exposed_zeros or spec.formulas[part].offsets):
        return 0.0
    return -_average_offset(problem, part) * constant(problem, part)


def _average_offset(problem: Problem, part: str) -> float:
    total, weight = problem.rows.sum(lambda block: (block.total(block.offsets[part]), block.total(1.0)))
    return total / weight


def _start_effects(problem: Problem, start: Array) -> Array:
    """Each factor in turn, and the one with most levels last."""
    sizes = [len(levels) for levels in problem.design.absorbed]
    for k in np.argsort(sizes, kind="stable").tolist():
        start = balanced(problem, start, k)
    return start


def balanced(problem: Problem, parameters: Array, number: int) -> Array:
    """With one absorbed factor's effects set so that its levels' fitted totals are those observed."""
    layout, moved = problem.layout, parameters.copy()

    def sums(block: Block) -> tuple[Array, Array]:
        fitted = np.exp(block.predictor(MEAN, parameters[layout.spans[MEAN]], layout.absorbed(parameters)))
        factor = block.effects[number]
        return factor.totals(block.weigh(block.y.values)), factor.totals(block.weigh(fitted))

    observed, fitted = np.maximum(problem.rows.sum(sums), 1e-300)
    moved[layout.effects][spans_of(map(len, problem.design.absorbed))[number]] += np.log(observed / fitted)
    return moved


def nearer_by_balance(problem: Problem, point: Point) -> tuple[Point, bool]:
    """Newton's step overshoots the effects of small levels, and balancing puts them right.

    It also says whether plain steps will do from there.
    """
    sizes, effects = [len(levels) for levels in problem.design.absorbed], problem.layout.effects
    step, main = point.required_information().solver()(point.gradient), int(np.argmax(sizes))
    moves = abs(step * problem.tolerances.scales)
    if not moves.max() > NEAR:
        return point, True
    step[effects] = step[effects].clip(-FAR, FAR)
    trial = problem.evaluate(balanced(problem, point.parameters + step, main), 2)
    if not (trial.value > point.value and trial.required_information().is_finite()):
        return point, True
    moves[effects][spans_of(sizes)[main]] = 0.0
    return trial, bool(moves.max() < FAR)


def _feasible(problem: Problem) -> Array:
    """Coefficients with a positive predictor in every row. Rows join the programme as they violate it."""
    from scipy.optimize import linprog

    width, typical = problem.columns(MEAN).width, problem.typical_predictor
    coefficients, lines = np.zeros(width), np.empty((0, width + 1))

    def worst(block: Block) -> list[Array]:
        eta = block.predictor(MEAN, coefficients)
        rows = np.argsort(eta)[:50]
        some = block.take(rows[eta[rows] <= 0])
        offset = some.spread(some.offsets.get(MEAN, 0.0))
        return [np.column_stack([some.matrix(MEAN).dot(np.eye(width)).T, offset])]

    while len(violated := np.concatenate(problem.rows.sum(worst))):
        lines = np.concatenate([lines, violated])
        limits = np.column_stack([-lines[:, :-1], np.ones(len(lines))])
        bounds = [(None, None)] * width + [(None, typical)]
        best = linprog(np.r_[np.zeros(width), -1.0], limits, lines[:, -1], bounds=bounds)
        if not best.success or best.x[-1] <= 1e-9 * typical:
            raise CountfitError(
                f"With the {problem.likelihood.family.link.name} link, no coefficients give every row a "
                "positive mean. Add an intercept, or use the log link."
            )
        coefficients = best.x[:-1]
    return coefficients


def dispersion_starts(problem: Problem, poisson: Array) -> list[Array]:
    """From the Poisson fit, given in this problem's layout: each peak of a scan over the dispersion."""
    family, layout, totals = problem.likelihood.family, problem.layout, problem.design.totals
    mean = totals.squares / totals.response  # large counts weigh most in the dispersion
    if np.isfinite(family.poisson_at):
        return [poisson]
    ladder = 0.03 * 4.0 ** np.arange(np.log(1e4 * mean) / np.log(4))
    levels = family.predictor_for(np.concatenate([[1e-14, 1e-6, 1e-3], ladder]), mean)
    if problem.latent.variance_count:  # there each level takes a full quadrature
        levels = np.r_[levels[0], levels[1::3]]
    starts = poisson[None].repeat(len(levels), axis=0)
    starts[:, layout.spans[DISPERSION]] = levels[:, None] * constant(problem, DISPERSION)
    if problem.latent.variance_count:
        values = np.array([problem.evaluate(start, 0).value for start in starts])
    else:
        values = problem.rows.sum(partial(_scan, problem.likelihood, layout, poisson, levels))
    # The first level stands for the Poisson, and the second shows which way the likelihood leans there.
    return list(starts[1:][(values[1:] > values[:-1]) & (values[1:] >= np.append(values[2:], -np.inf))])


def _scan(likelihood: Likelihood, layout: Layout, parameters: Array, levels: Array, block: Block) -> Array:
    eta, totals = layout.predictors(block, parameters), []
    batch = max(40_000 // len(block), 1)
    for first in range(0, len(levels), batch):
        eta[1] = levels[first : first + batch, None]
        values = likelihood.derivatives(block.y, eta, 0).value
        totals.append(values.sum(axis=1) if block.weight is None else values @ block.weight)
    return np.concatenate(totals)


def with_dispersion(problem: Problem, parameters: Array, excess: float) -> Array:
    """With one dispersion for all rows: a variance of mean + excess * mean^2 at a typical mean."""
    family, totals = problem.likelihood.family, problem.design.totals
    mean, start = totals.response / totals.weight, parameters.copy()
    level = family.predictor_for(np.array(excess * mean), mean)
    start[problem.layout.spans[DISPERSION]] = level * constant(problem, DISPERSION)
    return start


def mixture_starts(problem: Problem, counts: Array) -> list[Array]:
    """From the fit without inflation: flat inflation, and inflation that rises steeply in many directions."""
    span, one = problem.layout.spans[ZERO], constant(problem, ZERO)
    zeros = [-0.5 * one, -3.0 * one]
    sloped = np.flatnonzero(one == 0) if one.any() else np.arange(len(one))
    if len(sloped):
        spread = np.sqrt(problem.gram(ZERO, lambda _: 1.0).diagonal / problem.rows.sum(len))
        per_spread = np.diag(1 / np.maximum(spread, 0.3 * problem.magnitudes(ZERO)))[sloped]
        slopes = [sign * line for line in per_spread[:STEEP_COLUMNS] for sign in (1, -1)]
        if len(sloped) > 1:
            mixes = np.random.default_rng(0).normal(size=(RANDOM_STARTS, len(sloped)))
            slopes += list(mixes / np.linalg.norm(mixes, axis=1, keepdims=True) @ per_spread)
        zeros += [-4.0 * one + 2.5 * slope for slope in slopes]
        zeros += [-12.0 * one + 6.0 * slope for slope in slopes[: 2 * STEEP_COLUMNS]]
    starts = np.tile(counts, (len(zeros), 1))
    starts[:, span] = np.array(zeros) + _against_offset(problem, ZERO)
    return list(starts)


def pulled_back(problem: Problem, parameters: Array) -> Array:
    """Parameters that had drifted towards a limit, returned to where other rows can overrule them."""
    start, scales = parameters.copy(), problem.tolerances.scales
    for part, span in problem.layout.spans.items():
        reach = abs(start[span] * scales[span]).max(initial=0)
        if part != MEAN and reach > 5:
            start[span] *= 5 / reach
    return start
