"""The "results" section: the errors, and the intervals and words that need the data."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from countfit.diagnostics.residuals import residual_quantiles
from countfit.errors import CountfitError
from countfit.families import Family
from countfit.inference.choice import Choice
from countfit.inference.covariance import Errors
from countfit.inference.estimate import Estimate
from countfit.inference.tables import labelled, wald_columns
from countfit.result import Fit
from countfit.storage.families import read_family, write_family
from countfit.storage.values import (
    Fields,
    exactly,
    optional,
    read_array,
    read_count,
    read_number,
    read_numbers,
    read_text,
    read_texts,
    require,
    write_array,
    write_number,
)

LEVEL = 0.95
INTERVALS = {"default": None, "wald": "wald", "profile": "profile"}
COLUMNS = ("estimate", "se", "statistic", "p", "lower", "upper")


def _if_available(compute: Callable[[], Any]) -> Any:
    """What the original cannot give, the loaded model need not give."""
    try:
        return compute()
    except CountfitError:
        return None


def write_results(fit: Fit) -> Fields:
    has_group = not np.isnan(fit.group_sd)
    _if_available(partial(fit.explain, LEVEL))  # which leaves its sentences among the fit's tables
    quantiles = fit._remember(("residual_quantiles",), partial(residual_quantiles, fit._estimate))
    return {
        "title": fit.title,
        "options": [
            {"name": name, "value": write_family(value) if isinstance(value, Family) else _plain(value)}
            for name, value in fit.options.items()
        ],
        "reason": fit.reason,
        "notes": list(fit.notes),
        "coefficients": [
            {"term": term, "estimate": write_number(value), "se": write_number(error)}
            for term, value, error in zip(fit.coef.index, fit.coef, fit.se, strict=True)
        ],
        "intervals": _write_intervals(fit),
        "group_sd": optional(_write_group_sd, _if_available(fit.group_variation) if has_group else None),
        "sentences": fit._tables.get(("explain", LEVEL)),
        "residual_quantiles": [write_number(value) for value in quantiles],
        "passes": fit.passes,
        "errors": _write_errors(fit._errors),
    }


def read_results(fields: Fields, estimate: Estimate) -> Fit:
    errors = _read_errors(fields["errors"], len(estimate.information.matrix))
    options = {
        read_text(each["name"]): read_family(value) if isinstance(value := each["value"], dict) else value
        for each in fields["options"]
    }
    fit = Fit(Choice(estimate, errors.is_robust, read_text(fields["reason"])), errors.kind, options, [])
    fit._errors, fit.notes, fit.passes = errors, read_texts(fields["notes"]), read_count(fields["passes"])
    _require_same_coefficients(fit, fields["coefficients"])
    for name, interval in INTERVALS.items():
        if fields["intervals"][name] is not None:
            fit._tables["coefficients", LEVEL, interval] = _read_interval(fields["intervals"][name], fit)
    if fields["group_sd"] is not None:
        fit._tables["group_variation", LEVEL] = _read_group_sd(fields["group_sd"])
    if fields["sentences"] is not None:
        fit._tables["explain", LEVEL] = read_texts(fields["sentences"])
    fit._tables["residual_quantiles",] = read_numbers(fields["residual_quantiles"]).reshape(5)
    return fit


def _plain(value: Any) -> str | bool:
    return value if isinstance(value, str) else bool(value)


def _require_same_coefficients(fit: Fit, listed: list[Fields]) -> None:
    """The listed coefficients follow from the other fields. If they do not, those were misread."""
    require([each["term"] for each in listed] == list(fit.coef.index), "the terms are not the formula's")
    values, errors = (read_numbers([each[key] for each in listed]) for key in ("estimate", "se"))
    same = np.isclose(
        fit.coef, values, rtol=1e-6, atol=1e-6 * np.nan_to_num(errors, posinf=0), equal_nan=True
    )
    require(same.all(), "the coefficients do not follow from the parameters")


def _write_errors(errors: Errors) -> Fields:
    return {
        "kind": errors.kind,
        "method": errors.method,
        "robust": errors.is_robust,
        "df": write_number(errors.df),
        "covariance": write_array(errors.covariance),
    }


def _read_errors(fields: Fields, size: int) -> Errors:
    return Errors(
        read_array(fields["covariance"], size, size),
        read_text(fields["kind"]),
        read_number(fields["df"]),
        read_text(fields["method"]),
        exactly(bool, fields["robust"]),
    )


def _write_intervals(fit: Fit) -> Fields:
    tables = {"default": fit.coefficients(LEVEL), "wald": fit.coefficients(LEVEL, "wald"), "profile": None}
    # Where they are not the default, profiles are slow, and are kept only if they were asked for.
    is_default = "profile" in str(tables["default"].columns.name)
    tables["profile"] = (
        tables["default"] if is_default else fit._tables.get(("coefficients", LEVEL, "profile"))
    )
    return {name: optional(_write_interval, table) for name, table in tables.items()}


def _write_interval(table: pd.DataFrame) -> Fields:
    limits = {side: list(map(write_number, table[side])) for side in ("lower", "upper")}
    return {"label": table.columns.name, "method": table.attrs["method"], **limits}


def _read_interval(fields: Fields, fit: Fit) -> pd.DataFrame:
    columns = wald_columns(fit.coef.to_numpy(), fit.se.to_numpy(), fit._errors.df, LEVEL)
    columns |= {side: read_numbers(fields[side]) for side in ("lower", "upper")}
    return _labelled(columns, list(fit.coef.index), fields)


def _write_group_sd(table: pd.DataFrame) -> Fields:
    values = {name: write_number(table[name].iloc[0]) for name in COLUMNS}
    return {"label": table.columns.name, "method": table.attrs["method"], **values}


def _read_group_sd(fields: Fields) -> pd.DataFrame:
    return _labelled({name: read_number(fields[name]) for name in COLUMNS}, ["group_sd"], fields)


def _labelled(columns: Fields, terms: list[str], fields: Fields) -> pd.DataFrame:
    return labelled(columns, terms, "term", read_text(fields["label"]), read_text(fields["method"]))
