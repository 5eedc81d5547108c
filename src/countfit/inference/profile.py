"""Profile-likelihood limits for coefficients, finite or not."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.data.table import Blocks
from countfit.design.block import Block
from countfit.design.layout import Layout
from countfit.design.sample import regroup
from countfit.inference.analysis import Analysis
from countfit.latent.strategy import NO_LATENT_TERMS, Point
from countfit.linalg import Information
from countfit.model.from_solution import with_theta_fixed
from countfit.optimize.problem import Problem
from countfit.optimize.profile import OverBudget, Profile, with_budget

MOST_CELLS = 200_000  # observations times coefficients, for profiles by default
MOST_COEFFICIENTS = 60
MOST_WORK = 3e7  # for all default profiles together; half of it for each infinite coefficient
MOST_PASSES = 500  # that an infinite coefficient may take besides
WELL_KNOWN = 0.002  # a variance of a row's predictor, below which its log-likelihood is as good as quadratic


def is_affordable(analysis: Analysis) -> bool:
    """Whether profiles are worth trying by default. They are given up if they prove to be slow."""
    width = len(analysis.coefficients.names)
    cost = analysis.family.cost * analysis.problem.latent.cost if analysis.has_data else np.inf
    return (
        width <= MOST_COEFFICIENTS
        and analysis.nobs * width * cost <= MOST_CELLS
        and not analysis.design.absorbed
    )


def _in_one_place(
    problem: Problem, use: Callable[[Problem], Array], choose: Callable[[Block], Block]
) -> Array:
    """Profiles take many passes over few rows, so the rows are brought together first."""
    bare = replace(problem, rows=Blocks([]))
    return problem.rows.gather(choose, lambda blocks: use(replace(bare, rows=regroup(blocks, 65_536))))


@np.errstate(all="ignore")
def profile_limits(
    analysis: Analysis, contrasts: Array, target: float, scale: float, most_work: float = MOST_WORK
) -> Array:
    """A lower and an upper limit for each contrast; NaN where the profile cannot be followed."""
    problem, parameters = with_theta_fixed(analysis.problem, analysis.solution)

    def use(problem: Problem) -> Array:
        top, evaluate = problem.evaluate(parameters, 2), with_budget(problem, most_work)
        limits = np.full((len(contrasts), 2), np.nan)
        with suppress(OverBudget):
            for contrast, ends in zip(contrasts, limits, strict=True):
                profile = Profile(problem, top, top.required_information(), contrast, scale, True, evaluate)
                ends[:] = profile.limit(-1, target), profile.limit(1, target)
                if np.isnan(ends).any():
                    break
        return limits

    problem = replace(problem, barrier=1e-11 * abs(analysis.family.bound) * (not analysis.design.random))
    is_scattered = is_affordable(analysis) and not problem.rows.in_memory
    return _in_one_place(problem, use, lambda block: block) if is_scattered else use(problem)


@np.errstate(all="ignore")
def one_sided_limits(analysis: Analysis, fall: float) -> Array:
    """For each infinite coefficient: where the log-likelihood has fallen by `fall`, and its fall at zero."""
    values, solution = analysis.coefficients.values, analysis.solution
    found = np.full((len(values), 2), np.nan)
    if solution.before_pins is None:
        return found
    drifted, parameters = solution.before_pins
    top, contrasts = drifted.evaluate(parameters, 2), _infinite_contrasts(analysis, drifted)
    information = top.required_information()
    most_work = MOST_WORK / 2 + MOST_PASSES * analysis.nobs * drifted.latent.cost

    def use(problem: Problem) -> Array:
        own = top if problem is drifted else problem.evaluate(parameters, 2)
        for place, contrast in contrasts.items():
            evaluate = with_budget(problem, most_work)
            if problem is not drifted:
                evaluate = partial(_with_quadratic_rest, evaluate, top, own)
            profile = Profile(
                problem,
                top._replace(value=solution.value),
                information,
                contrast,
                analysis.problem.unit,
                False,
                evaluate,
            )
            with suppress(OverBudget):
                found[place, 0] = profile.limit(
                    -int(np.sign(values[place])), (2 * fall / profile.scale) ** 0.5
                )
                found[place, 1] = profile.fall_at(0.0)
        return found

    if drifted.latent is not NO_LATENT_TERMS:
        return use(drifted)
    return _in_one_place(drifted, use, partial(_uncertain_rows, drifted.layout, information.inverse))


def _infinite_contrasts(analysis: Analysis, drifted: Problem) -> dict[int, Array]:
    """By place among the coefficients, in the parameters that the problem had before any row was pinned."""
    contrasts, layout = {}, drifted.layout
    for part in analysis.design.spans.keys() & layout.spans.keys():
        transform = analysis.design.parts[part].uncentred(drifted.columns(part).transform)
        limits = analysis.solution.problem.columns(part).limits[: analysis.design.parts[part].named_width]
        for column in np.flatnonzero(np.isinf(limits)):
            contrast = np.zeros(layout.variances.stop)
            contrast[layout.spans[part]] = transform[column]
            if contrast.any():
                contrasts[analysis.design.spans[part].start + int(column)] = contrast
    return contrasts


def _uncertain_rows(layout: Layout, inverse: Array, block: Block) -> Block:
    """Those that a profile moves far: the separated rows, and any others that few events determine."""
    table = layout.jacobian(block).covariances(inverse)
    return block.take(np.flatnonzero(~(block.spread(sum(abs(line[-1]) for line in table)) < WELL_KNOWN)))


def _with_quadratic_rest(
    evaluate: Callable[[Array, int], Point], whole: Point, some: Point, parameters: Array, order: int
) -> Point:
    """`evaluate` has some of the rows. The others enter by their expansion at the peak."""
    point, step = evaluate(parameters, order), parameters - whole.parameters
    bend = whole.required_information().matrix - some.required_information().matrix
    slope = whole.gradient - some.gradient
    value = point.value + whole.value - some.value + step @ (slope - 0.5 * bend @ step)
    information = point.information and Information(point.information.matrix + bend)
    return Point(parameters, value, point.gradient + slope - bend @ step, information)
