"""The table of coefficients, with profile or Wald intervals."""

from dataclasses import replace

import numpy as np

from countfit.data.arrays import Array
from countfit.errors import CountfitError
from countfit.inference import profile
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.errors.covariance import Errors
from countfit.inference.errors.estimators import coefficient_errors, errors_of
from countfit.inference.few_events import NoEventsRule, sparse_shares, widened
from countfit.inference.results import ResultTable, describe_method, wald_columns
from countfit.inference.tails import critical
from countfit.phrases import percent


def wald_table(analysis: Analysis, errors: Errors, level: float) -> ResultTable:
    names, values = analysis.coefficients.names, analysis.coefficients.values
    se, df = coefficient_errors(analysis.coefficients, errors)
    method = describe_method(errors, level, "Wald")
    return ResultTable(
        "term", names, wald_columns(values, se, df, level), f"{percent(level)} Wald", method, df
    )


@remembered
def coefficient_table(analysis: Analysis, level: float, interval: str | None) -> ResultTable:
    errors = errors_of(analysis)
    table, obstacle = wald_table(analysis, errors, level), _profile_obstacle(analysis, errors)
    if interval == "profile" and obstacle:
        raise CountfitError(f"Profile intervals are not available: {obstacle}. Use interval='wald'.")
    if interval == "profile" or (interval is None and not obstacle and _profiles_by_default(analysis)):
        profiled = _with_profiles(table, analysis, errors, level, np.inf if interval else profile.MOST_WORK)
        if profiled is None and interval == "profile":
            raise CountfitError("The profile could not be followed to its limits. Use interval='wald'.")
        table = profiled or table
    if interval is None and not np.isnan(shares := sparse_shares(analysis)).all():
        method = f"{table.method}; exact limits and tests where events are few"
        table = replace(table, columns=widened(table.columns, shares, level), method=method)
    if np.isinf(analysis.coefficients.values).any():
        table = _with_one_sided_limits(table, analysis, level)
    return table


def _with_profiles(
    table: ResultTable, analysis: Analysis, errors: Errors, level: float, most_work: float
) -> ResultTable | None:
    finite, limits = np.isfinite(table.columns["estimate"]), np.full((len(table.names), 2), np.nan)
    contrasts = analysis.coefficients.gradients[finite]
    limits[finite] = profile.profile_limits(analysis, contrasts, critical(level), analysis.scale, most_work)
    if np.isnan(limits[finite]).any():
        return None
    columns = {**table.columns, "lower": limits[:, 0], "upper": limits[:, 1]}
    method = describe_method(errors, level, "profile-likelihood")
    return replace(table, columns=columns, label=f"{percent(level)} profile", method=method)


def _profiles_by_default(analysis: Analysis) -> bool:
    """A loaded model cannot give other intervals than the original did, so it asks for the data."""
    if analysis.has_data:
        return profile.is_affordable(analysis) and not analysis.problem.latent.is_dear
    saved = coefficient_table.if_known(analysis, 0.95, None)
    return saved is not None and "profile" in saved.label


@remembered
def _one_sided(analysis: Analysis, level: float) -> Array:
    return profile.one_sided_limits(analysis, NoEventsRule.of(analysis).fall(level))


def _with_one_sided_limits(table: ResultTable, analysis: Analysis, level: float) -> ResultTable:
    if not analysis.has_data:
        lack = "limits for infinite estimates need the data, which a saved model does not hold"
        return replace(table, method=f"{table.method}; {lack}")
    rule, (ends, falls) = NoEventsRule.of(analysis), _one_sided(analysis, level).T
    values, columns = table.columns["estimate"], dict(table.columns)
    for side, infinity in (("lower", -np.inf), ("upper", np.inf)):
        columns[side] = np.select([values == infinity, values == -infinity], [values, ends], columns[side])
    if rule.is_exact:
        columns["p"] = np.where(np.isinf(values), [rule.p(fall) for fall in falls], columns["p"])
    method = f"{table.method}; {'exact' if rule.is_exact else 'likelihood'} limits for infinite estimates"
    return replace(table, columns=columns, method=method)


def _profile_obstacle(analysis: Analysis, errors: Errors) -> str | None:
    if errors.is_robust:
        return "they trust the likelihood, which robust errors do not"
    if analysis.design.absorbed or analysis.design.has_smooths:
        return "the model has absorbed effects or smooths"
    if analysis.fitted.edge is not None or analysis.fitted.has_plateau or not analysis.scale > 0:
        return "the maximum lies on a boundary"
    return None
