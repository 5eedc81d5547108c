"""The "results" section: the errors, and the intervals and words that need the data."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from countfit.data.arrays import Array
from countfit.design.spec import MEAN
from countfit.design.unseen import fixed_levels
from countfit.diagnostics.residuals import residual_quantiles
from countfit.errors import CountfitError
from countfit.families import Family
from countfit.inference.analysis import Analysis, Request
from countfit.inference.curves import smooth_extents
from countfit.inference.errors.estimators import errors_of, standard_errors
from countfit.inference.few_events import LEVELS, eventless_bounds, sparse_shares
from countfit.inference.intervals import coefficient_table, wald_table
from countfit.inference.known_levels import level_exposures
from countfit.inference.labels import plain_labels
from countfit.inference.notes import notes_of
from countfit.inference.results import ResultTable
from countfit.inference.smooths import smooth_table
from countfit.inference.term_tests import ANOVA_TYPES, anova
from countfit.inference.variation import group_variation, variance_shares
from countfit.model.fitted import FittedModel
from countfit.present.explanation import explain
from countfit.present.printout import model_title
from countfit.storage.errors import read_errors, write_errors
from countfit.storage.families import read_family, write_family
from countfit.storage.fitted import read_direction, write_direction
from countfit.storage.values import (
    Fields,
    optional,
    read_count,
    read_number,
    read_numbers,
    read_text,
    read_texts,
    require,
    write_number,
    write_numbers,
)

LEVEL = 0.95
VARYING = ("p", "lower", "upper")  # the columns in which a table of coefficients can differ from Wald's
# Attributes of an analysis that need the data.
STATISTICS = ("maximum", "loglik", "deviance", "pearson", "cautious_scale", "null_deviance", "null_loglik")
COUNTS = ("absorbed_count", "iterations", "passes")
INTERVALS = {"default": None, "wald": "wald", "profile": "profile"}


def _if_available(compute: Callable[[], Any]) -> Any:
    """What the original cannot give, the loaded model need not give."""
    try:
        return compute()
    except CountfitError:
        return None


def write_results(analysis: Analysis) -> Fields:
    coefficients, request = analysis.coefficients, analysis.request
    listed = zip(coefficients.names, coefficients.values, standard_errors(analysis), strict=True)
    return {
        "title": model_title(analysis),
        "options": [
            {"name": name, "value": write_family(value) if isinstance(value, Family) else _plain(value)}
            for name, value in request.options.items()
        ],
        "reason": request.reason,
        "notes": notes_of(analysis),
        "coefficients": [
            {"term": term, "estimate": write_number(value), "se": write_number(error)}
            for term, value, error in listed
        ],
        "intervals": _write_intervals(analysis),
        "group_variation": optional(_write_table, _if_available(partial(group_variation, analysis, LEVEL))),
        "eventless_bound": optional(write_direction, eventless_bounds(analysis)),
        "new_counts": optional(write_family, analysis.overdispersed),
        "sparse_shares": write_numbers(sparse_shares(analysis)),
        "level_exposures": [
            {"name": name, "exposures": write_numbers(own)} for name, own in level_exposures(analysis).items()
        ],
        "variance_shares": {name: write_number(own) for name, own in variance_shares(analysis).items()},
        "smooths": optional(_write_table, _if_available(partial(smooth_table, analysis))),
        "smooth_extents": [write_numbers(own) for own in smooth_extents(analysis)],
        "term_tests": _write_term_tests(analysis),
        "sentences": _if_available(partial(explain, analysis, LEVEL)),
        "residual_quantiles": write_numbers(residual_quantiles(analysis)),
        "statistics": {
            name: optional(write_number, _if_available(partial(getattr, analysis, name)))
            for name in STATISTICS
        },
        "counts": {name: int(getattr(analysis, name)) for name in COUNTS},
        "errors": write_errors(errors_of(analysis).without_data),
    }


def read_results(fields: Fields, fitted: FittedModel) -> Analysis:
    options = {
        read_text(each["name"]): _read_option(each["name"], each["value"]) for each in fields["options"]
    }
    analysis = Analysis(None, Request(options, read_text(fields["reason"])))
    analysis.fitted, errors = fitted, read_errors(fields["errors"], fitted)
    for name in STATISTICS:
        if fields["statistics"][name] is not None:
            setattr(analysis, name, read_number(fields["statistics"][name]))
    for name in COUNTS:
        setattr(analysis, name, read_count(fields["counts"][name]))
    errors_of.remember(analysis, errors)
    variance_shares.remember(
        analysis, {name: read_number(own) for name, own in fields["variance_shares"].items()}
    )
    analysis.overdispersed = optional(read_family, fields["new_counts"])
    sizes = fitted.design.parts[MEAN].width, len(fitted.posterior.values)
    eventless_bounds.remember(
        analysis, optional(read_direction, fields["eventless_bound"], *sizes, len(LEVELS))
    )
    sparse_shares.remember(analysis, read_numbers(fields["sparse_shares"]).reshape(fitted.design.width))
    level_exposures.remember(analysis, _read_exposures(fields["level_exposures"], fitted))
    notes_of.remember(analysis, read_texts(fields["notes"]))
    residual_quantiles.remember(analysis, read_numbers(fields["residual_quantiles"]).reshape(5))
    wald = wald_table(analysis, errors, LEVEL)
    _require_same_coefficients(wald, fields["coefficients"])
    for name, interval in INTERVALS.items():
        if fields["intervals"][name] is not None:
            coefficient_table.remember(
                analysis, _read_interval(fields["intervals"][name], wald), LEVEL, interval
            )
    if fields["group_variation"] is not None:
        group_variation.remember(analysis, _read_table(fields["group_variation"]), LEVEL)
    for kind, table in fields["term_tests"].items():
        anova.remember(analysis, _read_table(table), int(kind))
    if fields["smooths"] is not None:
        smooth_table.remember(analysis, _read_table(fields["smooths"]))
    smooth_extents.remember(analysis, [read_numbers(own) for own in fields["smooth_extents"]])
    if fields["sentences"] is not None:
        explain.remember(analysis, read_texts(fields["sentences"]), LEVEL)
    return analysis


def _require_same_coefficients(table: ResultTable, listed: list[Fields]) -> None:
    """The listed coefficients follow from the other fields. If they do not, those were misread."""
    require([each["term"] for each in listed] == table.names, "the terms are not the formula's")
    values, errors = (read_numbers([each[key] for each in listed]) for key in ("estimate", "se"))
    slack = 1e-6 * np.nan_to_num(errors, posinf=0)
    same = np.isclose(table.columns["estimate"], values, rtol=1e-6, atol=slack, equal_nan=True)
    require(same.all(), "the coefficients do not follow from the parameters")


def _read_option(name: str, value: Any) -> Any:
    if name == "labels":
        return plain_labels(value)
    return read_family(value) if isinstance(value, dict) else value


def _read_exposures(listed: list[Fields], fitted: FittedModel) -> dict[str, Array]:
    sizes = {levels.name: len(levels) for levels in fixed_levels(fitted.design)}
    found = {each["name"]: read_numbers(each["exposures"]).reshape(sizes[each["name"]]) for each in listed}
    require(
        all((np.isfinite(own) & (own > 0)).all() for own in found.values()), "an exposure is not positive"
    )
    return found


def _plain(value: Any) -> Any:
    return (
        list(value)
        if isinstance(value, list | tuple)
        else value.item()
        if isinstance(value, np.generic)
        else value
    )


def _write_term_tests(analysis: Analysis) -> Fields:
    """Those that take no refit, but whose degrees of freedom need the data."""
    if not errors_of(analysis).has_own_df or np.isinf(analysis.coefficients.values).any():
        return {}
    return {str(kind): _write_table(anova(analysis, kind)) for kind in ANOVA_TYPES}


def _write_intervals(analysis: Analysis) -> Fields:
    default = coefficient_table(analysis, LEVEL, None)
    # Where they are not the default, profiles are slow, and are kept only if they were asked for.
    profiles = (
        default if "profile" in default.label else coefficient_table.if_known(analysis, LEVEL, "profile")
    )
    tables = {"default": default, "wald": coefficient_table(analysis, LEVEL, "wald"), "profile": profiles}
    return {name: optional(_write_interval, table) for name, table in tables.items()}


def _write_interval(table: ResultTable) -> Fields:
    limits = {side: write_numbers(table.columns[side].tolist()) for side in VARYING}
    return {"label": table.label, "method": table.method, **limits}


def _read_interval(fields: Fields, wald: ResultTable) -> ResultTable:
    limits = {name: read_numbers(fields[name]).reshape(len(wald.names)) for name in VARYING if name in fields}
    return replace(
        wald,
        columns={**wald.columns, **limits},
        label=read_text(fields["label"]),
        method=read_text(fields["method"]),
    )


def _write_table(table: ResultTable) -> Fields:
    columns = [
        {"name": name, "values": values.tolist() if values.dtype.kind == "i" else write_numbers(values)}
        for name, values in table.columns.items()
    ]
    return {
        "key": table.key,
        "rows": list(table.names),
        "columns": columns,
        "label": table.label,
        "method": table.method,
        "df": optional(write_numbers, table.df),
        "notes": list(table.notes),
    }


def _read_table(fields: Fields) -> ResultTable:
    rows, columns = read_texts(fields["rows"]), {}
    for each in fields["columns"]:
        values = read_numbers(each["values"]).reshape(len(rows))
        columns[read_text(each["name"])] = (
            values.astype(int) if each["values"] and all(type(v) is int for v in each["values"]) else values
        )
    key, label, method = (read_text(fields[name]) for name in ("key", "label", "method"))
    return ResultTable(
        key, rows, columns, label, method, optional(read_numbers, fields["df"]), read_texts(fields["notes"])
    )
