"""From the solver's solution to a fitted model, by the conventions of R."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from countfit.data.arrays import Array
from countfit.design.block import Block, Direction
from countfit.design.linear_predictor import LinearPredictor
from countfit.design.spec import DISPERSION, MEAN
from countfit.families import Family
from countfit.latent.posterior import Posterior
from countfit.latent.strategy import RowModel
from countfit.linalg import Information
from countfit.model.fitted import FittedModel, expected_derivatives
from countfit.model.part import FittedPart, FreeColumns
from countfit.optimize.finish import Solution
from countfit.optimize.newton import DRIFT_STEP
from countfit.optimize.problem import Problem

ON_EDGE = 1e-6  # of a typical predictor
UNSEEN = (np.log(0.025) / ndtri(0.975)) ** 2  # events, which make the 95% Wald limit for none the exact one
LEVEL = 1e-5  # a curvature that counts as none


def is_glm(asked: Problem) -> bool:
    likelihood = asked.likelihood
    is_plain = DISPERSION not in asked.design.parts and not asked.latent.variance_count
    return likelihood.is_glm and is_plain


def with_theta_fixed(asked: Problem, solution: Solution) -> tuple[Problem, Array]:
    """As in MASS, inference on a generalized linear model's coefficients holds theta fixed."""
    problem, parameters = solution.problem, solution.parameters
    if not (is_glm(asked) and DISPERSION in problem.layout.spans):
        return problem, parameters
    fixed = problem.using(_estimated_family(asked, solution))
    return fixed, fixed.layout.carry(parameters, problem.layout)


@np.errstate(all="ignore")
def fitted_model(asked: Problem, solution: Solution, as_in_r: bool = True) -> FittedModel:
    """Unless `as_in_r`, theta stays a parameter like the others."""
    if not solution.is_rough:
        own = solution.problem
        rough = solution.information
        if not rough.is_exact:
            exact = own.latent.exact_information(
                own.row_model, own.rows, solution.parameters, rough, own.precision
            )
            solution = replace(solution, information=exact)
    family, information, edge = _estimated_family(asked, solution), solution.information, None
    problem, parameters = (
        with_theta_fixed(asked, solution) if as_in_r else (solution.problem, solution.parameters)
    )
    uses_expected = as_in_r and is_glm(asked)
    if family.bound:
        edge = _edge(problem, parameters)
    if uses_expected and not problem.likelihood.family.is_canonical:
        expected = RowModel(partial(expected_derivatives, problem.likelihood.family, edge), problem.layout)
        information = (
            problem.latent.evaluate(expected, problem.rows, parameters, 2)
            .required_information()
            .plus(problem.precision)
        )
    posterior = problem.latent.posterior(problem.row_model, problem.rows, parameters, information)
    if solution.plateau is not None:
        information = _hold_plateau(problem, information)
    parts = {part: _part(problem, parameters, solution, part) for part in problem.layout.spans}
    for part in asked.design.parts.keys() - parts.keys():
        parts[part] = _at_poisson_limit(asked.design.parts[part], asked.likelihood.family.poisson_at)
    return FittedModel(
        problem.design,
        asked.likelihood,
        family,
        problem.likelihood,
        parts,
        _in_design(problem, parameters, posterior),
        information.inverse,
        problem.precision,
        uses_expected,
        edge,
        solution.plateau is not None,
    )


def _part(problem: Problem, parameters: Array, solution: Solution, part: str) -> FittedPart:
    linear, columns, span = problem.design.linear(part), problem.columns(part), problem.layout.spans[part]
    limits = columns.limits
    if solution.plateau is not None and part in problem.design.parts:
        moves = linear.uncentred(columns.transform @ solution.plateau[span])
        limits = np.where((limits == 0) & (abs(moves) > DRIFT_STEP), np.copysign(np.inf, moves), limits)
    values = linear.uncentred(columns.transform @ parameters[span])
    return FittedPart(
        linear,
        values,
        limits,
        FreeColumns.of(columns.columns, columns.transform),
        columns.separations,
        _mixed(columns.aliasing),
        _mixed(columns.lost),
    )


def _mixed(directions: Direction | None) -> Direction | None:
    """A row that feels any of the directions feels a haphazard mixture of them."""
    if directions is None:
        return None
    return directions.times(1 + np.random.default_rng(0).random(int(directions.coefficients.shape[1])))


def _at_poisson_limit(linear: LinearPredictor, limit: float) -> FittedPart:
    """A dispersion formula, where no row is overdispersed."""
    limits = np.where(np.arange(linear.width) < linear.has_intercept, limit, np.nan)
    free = FreeColumns.of(np.arange(0), np.empty((linear.width, 0)))
    return FittedPart(linear, np.zeros(linear.width), limits, free)


def _in_design(problem: Problem, parameters: Array, posterior: Posterior) -> Posterior:
    """Working columns can have had absorbed effects taken off them, which the design's have not."""
    shift, span = problem.columns(MEAN).effect_shift, problem.layout.spans[MEAN]
    if shift is None:
        return posterior
    slopes = posterior.slopes.copy()
    slopes[:, span] += shift
    return replace(posterior, values=posterior.values + shift @ parameters[span], slopes=slopes)


def _estimated_family(asked: Problem, solution: Solution) -> Family:
    problem, family = solution.problem, asked.likelihood.family
    if DISPERSION not in family.parts:
        return family
    if DISPERSION not in problem.layout.spans:
        predictor, error = family.poisson_at, np.nan
    elif DISPERSION in problem.design.parts:
        return family
    elif not problem.columns(DISPERSION).width:
        limit = problem.columns(DISPERSION).limits[0]  # NaN if no row says anything about it
        predictor, error = family.poisson_at if np.isnan(limit) else limit, np.nan
    else:
        place, information = problem.layout.spans[DISPERSION].start, solution.information
        # MASS holds the means fixed for theta's error; every other model lets all parameters move.
        variance = 1 / information.diagonal[place] if is_glm(asked) else information.inverse[place, place]
        runs_off = solution.plateau is not None and abs(solution.plateau[place]) > DRIFT_STEP
        predictor, error = solution.parameters[place], np.nan if runs_off else np.sqrt(abs(variance))
    value = float(np.exp(family.exponent * predictor))
    return family.with_parameter(value, standard_error=value * float(error))


def _hold_plateau(problem: Problem, information: Information) -> Information:
    """Treat the directions in which the likelihood is level as fixed. Their errors would drown all others."""
    scales, unit = problem.tolerances.scales, problem.unit
    values, axes = np.linalg.eigh(information.matrix / scales / scales[:, None])
    values = np.where(values < LEVEL * unit, max(values[-1], unit), values)
    axes = axes * scales[:, None]
    return Information(axes * values @ axes.T)


def _edge(problem: Problem, parameters: Array) -> tuple[float, float] | None:
    """Rows at the link's bound have no variance. For the errors they share a few events or failures."""
    tolerance, family = ON_EDGE * problem.typical_predictor, problem.likelihood.family

    def size(block: Block) -> float:
        eta = problem.layout.predictors(block, parameters)
        on_edge = (family.bound * eta[0] < tolerance) & family.at_bound(block.y.values, eta)
        return block.tally(on_edge * (1.0 if block.trials is None else block.trials))

    if not (total := problem.rows.sum(size)):
        return None
    share = UNSEEN / total
    return tolerance, family.link.forward(
        share * problem.response_unit if family.bound > 0 else 1 / (1 + share)
    )
