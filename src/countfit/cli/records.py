"""Results as records for JSON, with the content of their printed form."""

import math
from typing import Any

import countfit as cf

NUMBERS = (
    "nobs", "df_resid", "loglik", "aic", "bic", "deviance", "null_deviance", "dispersion", "iterations",
)  # fmt: skip


def _model(fit: cf.Fit) -> dict[str, Any]:
    return {"formula": fit.formula, "family": fit.family.name, "link": fit.family.link.name, "nobs": fit.nobs}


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
        "absorbed_levels": fit.absorbed_levels,
        "dropped": fit.dropped,
        "notes": fit.notes,
    }


def checks_record(fit: cf.Fit, checks: Any) -> dict[str, Any]:
    rows = checks.table().to_dict("index")
    found = {name: {**row, "details": checks[name].details} for name, row in rows.items()}
    return {**_model(fit), "checks": found, "notes": fit.notes}
