"""Profile-likelihood limits for coefficients, finite or not."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.data.table import Blocks
from countfit.design.block import Block
from countfit.design.layout import Layout
from countfit.inference.analysis import Analysis
from countfit.model.from_solution import with_theta_fixed
from countfit.optimize.problem import Problem
from countfit.optimize.profile import Profile

MOST_CELLS = 200_000  # observations times coefficients, for profiles by default
MOST_COEFFICIENTS = 60
QUADRATURE_COST = 20


def is_affordable(analysis: Analysis) -> bool:
    width = len(analysis.coefficients.names)
    cost = analysis.family.cost * (QUADRATURE_COST if analysis.design.random else 1)
    return (
        width <= MOST_COEFFICIENTS
        and analysis.nobs * width * cost <= MOST_CELLS
        and not analysis.design.absorbed
    )


def _in_one_place(
    problem: Problem, use: Callable[[Problem], Array], choose: Callable[[Block], Block] = lambda block: block
) -> Array:
    """Profiles take many passes over few rows, so the rows are brought together first."""
    bare = replace(problem, rows=Blocks([]))
    return problem.rows.gather(choose, lambda blocks: use(replace(bare, rows=Blocks([*filter(len, blocks)]))))


@np.errstate(all="ignore")
def profile_limits(analysis: Analysis, contrasts: Array, target: float, scale: float) -> Array:
    """A lower and an upper limit for each contrast; NaN where the profile cannot be followed."""
    problem, parameters = with_theta_fixed(analysis.problem, analysis.solution)
    barrier = 1e-11 * analysis.family.needs_positive_predictor

    def use(problem: Problem) -> Array:
        top = problem.evaluate(parameters, 2)
        limits, information = np.full((len(contrasts), 2), np.nan), top.required_information()
        for contrast, ends in zip(contrasts, limits, strict=True):
            profile = Profile(problem, top, information, contrast, scale, True)
            ends[:] = profile.limit(-1, target), profile.limit(1, target)
            if np.isnan(ends).any():
                break
        return limits

    problem = replace(problem, barrier=barrier)
    is_scattered = is_affordable(analysis) and not problem.rows.in_memory
    return _in_one_place(problem, use) if is_scattered else use(problem)


@np.errstate(all="ignore")
def one_sided_limits(analysis: Analysis, target: float, scale: float) -> Array:
    """The finite end for each infinite coefficient. In large problems the other coefficients stay put."""
    coefficients, solution = analysis.coefficients, analysis.solution
    limits = np.full(len(coefficients.names), np.nan)
    if solution.before_pins is None:
        return limits
    drifted, parameters = solution.before_pins
    last, small = drifted.evaluate(parameters, 2), is_affordable(analysis)
    information, shortfall = last.information, solution.value - last.value
    assert information is not None
    contrasts = dict[int, Array]()
    for part, span in analysis.design.spans.items():
        for column in np.flatnonzero(np.isinf(coefficients.values[span])):
            if part in drifted.layout.spans and np.isinf(solution.problem.columns(part).limits[column]):
                contrast = np.zeros(len(information.matrix))
                contrast[drifted.layout.spans[part]] = analysis.design.parts[part].uncentred(
                    drifted.columns(part).transform
                )[column]
                contrasts |= {span.start + int(column): contrast} if contrast.any() else {}

    def use(problem: Problem) -> Array:
        top = problem.evaluate(parameters, 1)
        top = top._replace(value=top.value + shortfall)
        for place, contrast in contrasts.items():
            profile = Profile(problem, top, information, contrast, scale, False, moves_others=small)
            limits[place] = profile.limit(-int(np.sign(coefficients.values[place])), target)
        return limits

    if small or analysis.design.random:
        return use(drifted) if drifted.rows.in_memory else _in_one_place(drifted, use)
    return _in_one_place(drifted, use, partial(_rows_at_a_limit, drifted.layout, parameters))


def _rows_at_a_limit(layout: Layout, parameters: Array, block: Block) -> Block:
    return block.take(np.flatnonzero(block.spread(abs(layout.predictors(block, parameters)[0]) > 6)))
