"""The tables of coefficients and of ratios. Every table of estimates has the same column names."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.design.spec import MEAN
from countfit.errors import CountfitError, quote, require_choice, suggest
from countfit.inference import profile
from countfit.inference.covariance import Errors
from countfit.inference.estimate import Estimate
from countfit.inference.parts import ratio_name
from countfit.inference.tails import critical, two_sided


def labelled(
    columns: Mapping[str, Any], names: Sequence[Any], index: str, short: str, method: str
) -> pd.DataFrame:
    """A table that names its method: briefly in its corner, and in full in `attrs["method"]`."""
    table = pd.DataFrame(dict(columns), index=pd.Index(names, name=index))
    table.columns.name, table.attrs["method"] = short, method
    return table


@lru_cache(maxsize=16)
def term_index(names: tuple[str, ...]) -> pd.Index:
    """Simulations fit one formula thousands of times, and pandas is slow to build an index."""
    return pd.Index(names, name="term")


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def wald_columns(values: Array, errors: Array, df: float, level: float) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        statistic, half = values / errors, critical(level, df) * errors
        bounds = {"lower": values - half, "upper": values + half}
    return {"estimate": values, "se": errors, "statistic": statistic, "p": two_sided(statistic, df), **bounds}


def describe_method(errors: Errors, level: float, interval: str) -> str:
    tests = "z tests" if np.isinf(errors.df) else f"t tests on {errors.df:,.0f} df"
    return f"{percent(level)} {interval} intervals; {errors.method}; {tests}"


def standard_errors(estimate: Estimate, covariance: Array) -> Array:
    transform = estimate.coefficients.transform
    errors = np.sqrt(np.einsum("ij,ij->i", transform @ covariance, transform))
    return np.where(np.isfinite(estimate.coefficients.values), errors, np.nan)


def coefficient_table(estimate: Estimate, errors: Errors, level: float, interval: str | None) -> pd.DataFrame:
    require_choice("interval", interval, (None, "profile", "wald"))
    coefficients = estimate.coefficients
    columns = wald_columns(
        coefficients.values, standard_errors(estimate, errors.covariance), errors.df, level
    )
    obstacle = _profile_obstacle(estimate, errors)
    if interval == "profile" and obstacle:
        raise CountfitError(f"Profile intervals are not available: {obstacle}. Use interval='wald'.")
    name, finite = "Wald", np.isfinite(coefficients.values)
    if interval == "profile" or (interval is None and not obstacle and profile.is_affordable(estimate)):
        limits = profile.profile_limits(
            estimate, coefficients.transform[finite], critical(level), estimate.scale
        )
        if not np.isnan(limits).any():
            name, (columns["lower"][finite], columns["upper"][finite]) = "profile", limits.T
        elif interval == "profile":
            raise CountfitError("The profile could not be followed to its limits. Use interval='wald'.")
    method = describe_method(errors, level, "profile-likelihood" if name == "profile" else name)
    infinite = np.isinf(coefficients.values)
    if infinite.any() and estimate.working is not None:
        ends = profile.one_sided_limits(estimate, critical(level), likelihood_scale(estimate, errors))
        values = coefficients.values
        columns["lower"][infinite] = np.where(values < 0, values, ends)[infinite]
        columns["upper"][infinite] = np.where(values > 0, values, ends)[infinite]
        method += "; likelihood limits for infinite estimates"
    elif infinite.any():
        method += "; limits for infinite estimates need the data, which a saved model does not hold"
    return labelled(columns, coefficients.names, "term", f"{percent(level)} {name}", method)


def likelihood_scale(estimate: Estimate, errors: Errors) -> float:
    """What a likelihood ratio is divided by. Robust errors imply a cautious one."""
    if errors.is_robust:
        return estimate.fallback_scale
    return estimate.scale if estimate.scale > 0 else 1.0


def _profile_obstacle(estimate: Estimate, errors: Errors) -> str | None:
    if errors.is_robust:
        return "they trust the likelihood, which robust errors do not"
    if estimate.model.absorbed:
        return "the model has absorbed effects"
    if estimate.fitted.edge is not None or estimate.ridge is not None or not estimate.scale > 0:
        return "the maximum lies on a boundary"
    return None


def ratio_table(
    estimate: Estimate, table: pd.DataFrame, per: float | Mapping[str, float] | None
) -> pd.DataFrame:
    """exp(coefficient), with a row for each reference level."""
    if estimate.family.link.ratio is None:
        raise CountfitError(
            f"With the {estimate.family.link.name} link, exp(coefficient) is not a rate ratio. "
            "Use coefficients(), or contrast() for the ratio between two scenarios."
        )
    units = _units(estimate, per)
    entries: list[tuple[str, str, int, float]] = []  # name, meaning, row of `table`, and step
    start = 0
    for part, design in estimate.model.designs.items():
        prefix, ratio = estimate.prefix(part), ratio_name(estimate, part)
        entries += [(f"{prefix}Intercept", "baseline", start, 1.0)] * design.has_intercept
        for term in design.terms:
            numeric = [name for name in term.variables if name not in design.levels]
            compared, step = (
                len(numeric) + sum(term.skipped),
                float(np.prod([units.get(n, 1.0) for n in numeric])),
            )
            if term.skipped == (1,):
                entries.append(
                    (f"{prefix}{term.name}[{design.levels[term.name].names[0]}]", "reference", -1, 1.0)
                )
            meaning = "baseline" if not compared else f"{ratio}" if compared == 1 else f"ratio of {ratio}s"
            meaning += "" if step == 1 else f" per {step:g}"
            entries += [
                (prefix + design.names[column], meaning, start + column, step) for column in term.columns
            ]
        start += design.width
    names, meanings, places, steps = (list[Any](entry[k] for entry in entries) for k in range(4))
    logged = np.vstack(
        [table[["estimate", "lower", "upper", "p"]].to_numpy(), [0.0, np.nan, np.nan, np.nan]]
    )[places]
    with np.errstate(over="ignore"):
        ratios = np.exp(logged[:, :3] * np.array(steps)[:, None]).T
    change = np.where([meaning == "baseline" for meaning in meanings], np.nan, 100 * (ratios[0] - 1))
    columns = {"estimate": ratios[0], "lower": ratios[1], "upper": ratios[2], "p": logged[:, 3]}
    columns |= {"percent_change": change, "meaning": np.array(meanings, dtype=object)}
    return labelled(columns, names, "term", table.columns.name, table.attrs["method"])


def _units(estimate: Estimate, per: float | Mapping[str, float] | None) -> Mapping[str, float]:
    numeric = list(estimate.model.designs[MEAN].means)
    units = per if isinstance(per, Mapping) else dict.fromkeys(numeric, 1.0 if per is None else per)
    for name, step in units.items():
        if name not in numeric:
            raise CountfitError(
                f"per= names {quote(name)}, which is not a numeric term. {suggest(name, numeric, 'terms')}"
            )
        if not (isinstance(step, int | float | np.number) and 0 < step < np.inf):
            raise CountfitError(f"per= takes positive numbers, as in per={{'age': 10}}, not {step!r}.")
    return units
