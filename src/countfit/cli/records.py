"""Results as records for JSON, with the content of their printed form."""

import math
from collections.abc import Callable
from typing import Any

import countfit as cf

NUMBERS = (
    "nobs", "edf", "df_resid", "loglik", "aic", "bic", "deviance", "null_deviance", "dispersion",
    "iterations",
)  # fmt: skip


def _model(fit: cf.Fit) -> dict[str, Any]:
    return {"formula": fit.formula, "family": fit.family.name, "link": fit.family.link.name, "nobs": fit.nobs}


def if_any(table: Callable[[], Any]) -> Any:
    """None for a model that has no such terms."""
    try:
        return table()
    except cf.CountfitError:
        return None


def fit_record(fit: cf.Fit) -> dict[str, Any]:
    table, parameters = fit.coefficients(), fit.family.parameters
    error = getattr(fit.family, "standard_error", None)
    if parameters and error is not None:
        parameters[f"{next(iter(parameters))}_se"] = error
    return {
        **_model(fit),
        "title": fit.title,
        "options": {name: value for name, value in fit.options.items() if name != "family"},
        "reason": fit.reason or None,
        "variance": fit.family.variance_formula,
        "parameters": parameters,
        **{name: getattr(fit, name) for name in NUMBERS},
        "method": table.attrs["method"],
        "coefficients": table,
        "rate_ratios": fit.rate_ratios() if fit.family.link.ratio else None,
        "group_sd": None if math.isnan(fit.group_sd) else fit.group_variation().iloc[0],
        "group_variation": (variation := if_any(fit.group_variation)),
        "r2": None if variation is None else fit.r2().dropna(),
        "smooths": if_any(fit.smooths),
        "smooth_ratios": if_any(fit.smooth_ratios),
        "sentences": [line for piece in fit.explain().pieces for line in getattr(piece, "lines", ())],
        "absorbed_levels": fit.absorbed_levels,
        "dropped": fit.dropped,
        "notes": fit.notes,
    }


def checks_record(fit: cf.Fit, checks: Any) -> dict[str, Any]:
    rows = checks.table().to_dict("index")
    found = {name: {**row, "details": checks[name].details} for name, row in rows.items()}
    return {**_model(fit), "checks": found, "notes": fit.notes}
