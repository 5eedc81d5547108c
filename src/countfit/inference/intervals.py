"""The table of coefficients, with profile or Wald intervals."""

from dataclasses import replace

import numpy as np

from countfit.errors import CountfitError
from countfit.inference import profile
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.errors.covariance import Errors
from countfit.inference.errors.estimators import coefficient_errors, errors_of
from countfit.inference.results import ResultTable, describe_method, wald_columns
from countfit.inference.tails import critical
from countfit.phrases import percent


def wald_table(analysis: Analysis, errors: Errors, level: float) -> ResultTable:
    names, values = analysis.coefficients.names, analysis.coefficients.values
    columns = wald_columns(values, *coefficient_errors(analysis.coefficients, errors), level)
    return ResultTable(
        "term", names, columns, f"{percent(level)} Wald", describe_method(errors, level, "Wald")
    )


@remembered
def coefficient_table(analysis: Analysis, level: float, interval: str | None) -> ResultTable:
    errors = errors_of(analysis)
    table, obstacle = wald_table(analysis, errors, level), _profile_obstacle(analysis, errors)
    if interval == "profile" and obstacle:
        raise CountfitError(f"Profile intervals are not available: {obstacle}. Use interval='wald'.")
    if interval == "profile" or (interval is None and not obstacle and profile.is_affordable(analysis)):
        profiled = _with_profiles(table, analysis, errors, level)
        if profiled is None and interval == "profile":
            raise CountfitError("The profile could not be followed to its limits. Use interval='wald'.")
        table = profiled or table
    if np.isinf(analysis.coefficients.values).any():
        table = _with_one_sided_limits(table, analysis, errors, level)
    return table


def _with_profiles(
    table: ResultTable, analysis: Analysis, errors: Errors, level: float
) -> ResultTable | None:
    finite, limits = np.isfinite(table.columns["estimate"]), np.full((len(table.names), 2), np.nan)
    contrasts = analysis.coefficients.gradients[finite]
    limits[finite] = profile.profile_limits(analysis, contrasts, critical(level), analysis.scale)
    if np.isnan(limits[finite]).any():
        return None
    columns = {**table.columns, "lower": limits[:, 0], "upper": limits[:, 1]}
    method = describe_method(errors, level, "profile-likelihood")
    return replace(table, columns=columns, label=f"{percent(level)} profile", method=method)


def _with_one_sided_limits(
    table: ResultTable, analysis: Analysis, errors: Errors, level: float
) -> ResultTable:
    if not analysis.has_data:
        lack = "limits for infinite estimates need the data, which a saved model does not hold"
        return replace(table, method=f"{table.method}; {lack}")
    ends = profile.one_sided_limits(analysis, critical(level), errors.scale)
    values, columns = table.columns["estimate"], dict(table.columns)
    for side, infinity in (("lower", -np.inf), ("upper", np.inf)):
        columns[side] = np.select([values == infinity, values == -infinity], [values, ends], columns[side])
    return replace(table, columns=columns, method=f"{table.method}; likelihood limits for infinite estimates")


def _profile_obstacle(analysis: Analysis, errors: Errors) -> str | None:
    if errors.is_robust:
        return "they trust the likelihood, which robust errors do not"
    if analysis.design.absorbed:
        return "the model has absorbed effects"
    if analysis.fitted.edge is not None or analysis.fitted.has_plateau or not analysis.scale > 0:
        return "the maximum lies on a boundary"
    return None
