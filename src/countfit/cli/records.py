"""Results as strict JSON, with the content of their printed form."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from countfit.api.result import Fit
from countfit.present.checks import Checks

NUMBERS = (
    "nobs", "df_resid", "loglik", "aic", "bic", "deviance", "null_deviance", "dispersion", "iterations",
)  # fmt: skip


def as_json(content: Any, indent: int | None = 2) -> str:
    return json.dumps(_plain(content), indent=indent, allow_nan=False)


def _plain(value: Any) -> Any:
    """A missing number is null. JSON has no infinity, so that is the text "inf" or "-inf"."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, pd.DataFrame):
        return _plain(value.reset_index(drop=value.index.name is None).to_dict("records"))
    if isinstance(value, Mapping | pd.Series):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if value is pd.NA or value is pd.NaT else str(value)


def _model(fit: Fit) -> dict[str, Any]:
    return {"formula": fit.formula, "family": fit.family.name, "link": fit.family.link.name, "nobs": fit.nobs}


def fit_record(fit: Fit) -> dict[str, Any]:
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


def checks_record(fit: Fit, checks: Checks) -> dict[str, Any]:
    rows = checks.table().to_dict("index")
    found = {name: {**row, "details": checks[name].details} for name, row in rows.items()}
    return {**_model(fit), "checks": found, "notes": fit.notes}
