"""The table of coefficients, with profile or Wald intervals."""

from dataclasses import replace

import numpy as np

from countfit.errors import CountfitError
from countfit.inference import profile
from countfit.inference.covariance import Errors, likelihood_scale, standard_errors
from countfit.inference.estimate import Estimate
from countfit.inference.results import ResultTable, describe_method, wald_columns
from countfit.inference.tails import critical
from countfit.phrases import percent


def wald_table(estimate: Estimate, errors: Errors, level: float) -> ResultTable:
    names, values = estimate.coefficients.names, estimate.coefficients.values
    columns = wald_columns(values, standard_errors(estimate, errors.covariance), errors.df, level)
    return ResultTable(
        "term", names, columns, f"{percent(level)} Wald", describe_method(errors, level, "Wald")
    )


def coefficient_table(estimate: Estimate, errors: Errors, level: float, interval: str | None) -> ResultTable:
    table, obstacle = wald_table(estimate, errors, level), _profile_obstacle(estimate, errors)
    if interval == "profile" and obstacle:
        raise CountfitError(f"Profile intervals are not available: {obstacle}. Use interval='wald'.")
    if interval == "profile" or (interval is None and not obstacle and profile.is_affordable(estimate)):
        profiled = _with_profiles(table, estimate, errors, level)
        if profiled is None and interval == "profile":
            raise CountfitError("The profile could not be followed to its limits. Use interval='wald'.")
        table = profiled or table
    if np.isinf(estimate.coefficients.values).any():
        table = _with_one_sided_limits(table, estimate, errors, level)
    return table


def _with_profiles(
    table: ResultTable, estimate: Estimate, errors: Errors, level: float
) -> ResultTable | None:
    finite, limits = np.isfinite(table.columns["estimate"]), np.full((len(table.names), 2), np.nan)
    contrasts = estimate.coefficients.transform[finite]
    limits[finite] = profile.profile_limits(estimate, contrasts, critical(level), estimate.scale)
    if np.isnan(limits[finite]).any():
        return None
    columns = {**table.columns, "lower": limits[:, 0], "upper": limits[:, 1]}
    method = describe_method(errors, level, "profile-likelihood")
    return replace(table, columns=columns, label=f"{percent(level)} profile", method=method)


def _with_one_sided_limits(
    table: ResultTable, estimate: Estimate, errors: Errors, level: float
) -> ResultTable:
    if estimate.origin is None:
        lack = "limits for infinite estimates need the data, which a saved model does not hold"
        return replace(table, method=f"{table.method}; {lack}")
    ends = profile.one_sided_limits(estimate, critical(level), likelihood_scale(estimate, errors))
    values, columns = table.columns["estimate"], dict(table.columns)
    for side, infinity in (("lower", -np.inf), ("upper", np.inf)):
        columns[side] = np.select([values == infinity, values == -infinity], [values, ends], columns[side])
    return replace(table, columns=columns, method=f"{table.method}; likelihood limits for infinite estimates")


def _profile_obstacle(estimate: Estimate, errors: Errors) -> str | None:
    if errors.is_robust:
        return "they trust the likelihood, which robust errors do not"
    if estimate.model.absorbed:
        return "the model has absorbed effects"
    if estimate.fitted.edge is not None or estimate.ridge is not None or not estimate.scale > 0:
        return "the maximum lies on a boundary"
    return None
