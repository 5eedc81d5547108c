"""Solve a problem and freeze the solution as an estimate, by the conventions of R."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from countfit.data.arrays import Array
from countfit.design.basis import Residualise
from countfit.design.block import Block
from countfit.design.spec import DISPERSION, MEAN
from countfit.engine.absorb import AbsorbedInformation
from countfit.engine.finish import Solution
from countfit.engine.linear import Information
from countfit.engine.newton import DRIFT_STEP
from countfit.engine.problem import Problem, cross_products
from countfit.engine.quadrature import Groups
from countfit.engine.solve import solve
from countfit.families import DispersedFamily, Family
from countfit.inference.effect_variance import effect_variance
from countfit.inference.estimate import Estimate, Origin
from countfit.inference.fitted import Fitted, Intercepts

ON_EDGE = 1e-6  # of a typical predictor
NO_GROUP_SD = 1e-5
LEVEL = 1e-5  # a curvature that counts as none


def fit_problem(original: Problem) -> Estimate:
    solution = solve(original)
    problem, parameters, information = solution.problem, solution.parameters, solution.information
    asked, family = original.likelihood, _estimated_family(original.likelihood.family, solution)
    is_glm = isinstance(asked, Family) and asked.is_glm and DISPERSION not in problem.model.designs
    is_glm = is_glm and not problem.has_group
    if is_glm and DISPERSION in problem.layout.spans:
        # As in MASS, inference on the coefficients holds theta fixed.
        fixed = problem.using(family)
        problem, parameters = fixed, fixed.layout.carry(parameters, problem.layout)
    if solution.ridge is not None:
        information = _hold_ridge(problem, information)
    if problem.has_group:
        parameters, information = _positive_sd(parameters, information)
    fitted = Fitted(problem.likelihood, problem.layout, parameters, is_glm)
    if family.needs_positive_predictor:
        fitted = replace(fitted, edge=_edge(problem, fitted))
    if is_glm and not problem.likelihood.family.is_canonical:
        information = problem.information(problem.rows.sum(partial(_expected_information, fitted)))
    if isinstance(information, AbsorbedInformation):
        problem, fitted, information = _within(problem, fitted, information)
    if problem.has_group:
        fitted = replace(fitted, intercepts=_intercepts(problem, parameters))
    return Estimate(
        problem.model,
        fitted,
        asked,
        family,
        solution.value,
        information,
        solution.iterations,
        solution.ridge,
        Origin(original, solution, problem),
    )


def _estimated_family(family: Family, solution: Solution) -> Family:
    model, layout = solution.problem.model, solution.problem.layout
    if not isinstance(family, DispersedFamily) or family.given is not None:
        return family
    if DISPERSION not in layout.spans:
        predictor, error = family.poisson_at, np.nan
    elif DISPERSION in model.designs:
        return family
    elif not model.basis(DISPERSION).width:
        limit = model.basis(DISPERSION).limits[0]  # NaN if no row says anything about it
        predictor, error = family.poisson_at if np.isnan(limit) else limit, np.nan
    else:
        place, information = layout.spans[DISPERSION].start, solution.information
        # MASS holds the means fixed for theta's error; every other model lets all parameters move.
        alone = solution.problem.likelihood == family and family.is_glm and not layout.has_group
        variance = 1 / information.diagonal[place] if alone else information.inverse[place, place]
        runs_off = solution.ridge is not None and abs(solution.ridge[place]) > DRIFT_STEP
        predictor, error = solution.parameters[place], np.nan if runs_off else np.sqrt(abs(variance))
    value = float(np.exp(family.exponent * predictor))
    return family.with_parameter(value, standard_error=value * float(error))


def _hold_ridge(problem: Problem, information: Information) -> Information:
    """Treat the directions in which the likelihood is level as fixed. Their errors would drown all others."""
    scales, unit = problem.precision.scales, problem.unit
    values, axes = np.linalg.eigh(information.matrix / scales / scales[:, None])
    values = np.where(values < LEVEL * unit, max(values[-1], unit), values)
    axes = axes * scales[:, None]
    return Information(axes * values @ axes.T)


def _expected_information(fitted: Fitted, block: Block) -> Any:
    return cross_products(fitted.layout, block, [[block.weigh(fitted.derivatives(block).curvature[0][0])]])


def _edge(problem: Problem, fitted: Fitted) -> tuple[float, float] | None:
    """Rows with a mean of zero have no variance. For the errors they share half an event instead."""
    tolerance = ON_EDGE * problem.typical_predictor
    rows = problem.rows.sum(lambda b: b.tally((fitted.predictors(b)[0] < tolerance) & (b.y.values == 0)))
    if not rows:
        return None
    return tolerance, problem.likelihood.family.link.forward(0.5 * problem.response_unit / rows)


def _within(
    problem: Problem, fitted: Fitted, information: AbsorbedInformation
) -> tuple[Problem, Fitted, Information]:
    """Take the effects out of the columns. The two are then uncorrelated, so errors need only the columns."""
    span, parameters = fitted.layout.spans[MEAN], fitted.parameters.copy()
    fit, hidden = information.fit[:, span], problem.model.basis(MEAN).hidden
    if span.stop:
        problem = problem.after(
            Residualise(MEAN, np.arange(span.stop), np.eye(span.stop), hidden, np.ascontiguousarray(-fit))
        )
        parameters[fitted.layout.width :] += fit @ parameters[span]
    fitted = replace(fitted, parameters=parameters, effect_variance=effect_variance(information.system))
    return problem, fitted, Information(information.matrix)


def _positive_sd(parameters: Array, information: Information) -> tuple[Array, Information]:
    """The likelihood is the same at sd and -sd."""
    signs = np.ones(len(parameters))
    signs[-1] = -1.0 if parameters[-1] < 0 else 1.0
    parameters, matrix = parameters * signs, information.matrix * signs * signs[:, None]
    if parameters[-1] < NO_GROUP_SD:
        parameters[-1] = matrix[-1, :-1] = matrix[:-1, -1] = 0.0
    return parameters, Information(matrix)


def _intercepts(problem: Problem, parameters: Array) -> Intercepts:
    layout = problem.layout

    def of_block(block: Block) -> list[Array]:
        groups = Groups(problem.likelihood, layout, parameters, block, tolerance=1e-9)
        (z, deviation), sd = groups.modes, groups.sd
        found, variance = groups.at(z, 2), (sd * deviation) ** 2
        pulls = [
            block.matrix(part).group_totals(block.weigh(found.between(k, 0)), groups.local)
            for k, part in enumerate(layout.spans)
        ]
        slopes = [-variance[:, None] * pull for pull in pulls]
        return [np.column_stack([sd * z, variance, *slopes, 2 * z * deviation**2])]

    unseen = np.zeros((1, 2 + layout.size))
    unseen[0, -1] = 1.0
    table = np.concatenate([*problem.rows.sum(of_block), unseen])
    return Intercepts(table[:, 0], table[:, 1], table[:, 2:])
