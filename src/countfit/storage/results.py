"""The "results" section: the errors, and the intervals and words that need the data."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from countfit.errors import CountfitError
from countfit.families import Family
from countfit.inference.covariance import Errors
from countfit.inference.estimate import Estimate
from countfit.inference.intervals import wald_table
from countfit.inference.results import ESTIMATE_COLUMNS, ResultTable
from countfit.present.printout import model_title
from countfit.present.sentences import explain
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
from countfit.workings import Workings

LEVEL = 0.95
INTERVALS = {"default": None, "wald": "wald", "profile": "profile"}


def _if_available(compute: Callable[[], Any]) -> Any:
    """What the original cannot give, the loaded model need not give."""
    try:
        return compute()
    except CountfitError:
        return None


def write_results(workings: Workings) -> Fields:
    coefficients, has_group = workings.estimate.coefficients, workings.estimate.model.groups is not None
    return {
        "title": model_title(workings),
        "options": [
            {"name": name, "value": write_family(value) if isinstance(value, Family) else _plain(value)}
            for name, value in workings.options.items()
        ],
        "reason": workings.reason,
        "notes": workings.notes,
        "coefficients": [
            {"term": term, "estimate": write_number(value), "se": write_number(error)}
            for term, value, error in zip(coefficients.names, coefficients.values, workings.se, strict=True)
        ],
        "intervals": _write_intervals(workings),
        "group_sd": optional(_write_group_sd, _if_available(workings.group_variation) if has_group else None),
        "sentences": _if_available(partial(explain, workings, LEVEL)),
        "residual_quantiles": [write_number(value) for value in workings.residual_quantiles],
        "passes": workings.passes,
        "errors": _write_errors(workings.errors),
    }


def read_results(fields: Fields, estimate: Estimate) -> Workings:
    errors = _read_errors(fields["errors"], len(estimate.information.matrix))
    options = {
        read_text(each["name"]): read_family(value) if isinstance(value := each["value"], dict) else value
        for each in fields["options"]
    }
    workings = Workings(estimate, errors.kind, options, read_text(fields["reason"]))
    workings.errors, workings.notes = errors, read_texts(fields["notes"])
    workings.residual_quantiles = read_numbers(fields["residual_quantiles"]).reshape(5)
    workings.passes = read_count(fields["passes"])
    wald = wald_table(estimate, errors, LEVEL)
    _require_same_coefficients(wald, fields["coefficients"])
    for name, interval in INTERVALS.items():
        if fields["intervals"][name] is not None:
            workings.tables[LEVEL, interval] = _read_interval(fields["intervals"][name], wald)
    if fields["group_sd"] is not None:
        workings.group_tables[LEVEL] = _read_group_sd(fields["group_sd"])
    if fields["sentences"] is not None:
        workings.sentences[LEVEL] = read_texts(fields["sentences"])
    return workings


def _require_same_coefficients(table: ResultTable, listed: list[Fields]) -> None:
    """The listed coefficients follow from the other fields. If they do not, those were misread."""
    require([each["term"] for each in listed] == table.names, "the terms are not the formula's")
    values, errors = (read_numbers([each[key] for each in listed]) for key in ("estimate", "se"))
    slack = 1e-6 * np.nan_to_num(errors, posinf=0)
    same = np.isclose(table.columns["estimate"], values, rtol=1e-6, atol=slack, equal_nan=True)
    require(same.all(), "the coefficients do not follow from the parameters")


def _plain(value: Any) -> str | bool:
    return value if isinstance(value, str) else bool(value)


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


def _write_intervals(workings: Workings) -> Fields:
    default = workings.coefficients(LEVEL)
    # Where they are not the default, profiles are slow, and are kept only if they were asked for.
    profiles = default if "profile" in default.label else workings.tables.get((LEVEL, "profile"))
    tables = {"default": default, "wald": workings.coefficients(LEVEL, "wald"), "profile": profiles}
    return {name: optional(_write_interval, table) for name, table in tables.items()}


def _write_interval(table: ResultTable) -> Fields:
    limits = {side: list(map(write_number, table.columns[side].tolist())) for side in ("lower", "upper")}
    return {"label": table.label, "method": table.method, **limits}


def _read_interval(fields: Fields, wald: ResultTable) -> ResultTable:
    limits = {side: read_numbers(fields[side]).reshape(len(wald.names)) for side in ("lower", "upper")}
    return _table(wald.names, {**wald.columns, **limits}, fields)


def _write_group_sd(table: ResultTable) -> Fields:
    values = {name: write_number(table.columns[name][0]) for name in ESTIMATE_COLUMNS}
    return {"label": table.label, "method": table.method, **values}


def _read_group_sd(fields: Fields) -> ResultTable:
    return _table(["group_sd"], {name: read_numbers([fields[name]]) for name in ESTIMATE_COLUMNS}, fields)


def _table(terms: Sequence[str], columns: Fields, fields: Fields) -> ResultTable:
    return ResultTable("term", terms, columns, read_text(fields["label"]), read_text(fields["method"]))
