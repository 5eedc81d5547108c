"""Results as JSON that any parser accepts."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd


def as_json(content: Any, indent: int | None = 2) -> str:
    """Strict JSON for numbers, text, data frames, and dicts and lists of those.

    Parameters
    ----------
    content
        A data frame becomes a list with an object for each row. A missing number is null, and an infinite
        one the text "inf" or "-inf".
    indent : int or None
        As in `json.dumps`.

    Returns
    -------
    str

    Examples
    --------
    >>> cf.files.as_json({"upper": float("inf"), "p": float("nan")}, indent=None)
    '{"upper": "inf", "p": null}'
    """
    return json.dumps(_plain(content), indent=indent, allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, pd.DataFrame):
        return _plain(value.reset_index(drop=not any(value.index.names)).to_dict("records"))
    if isinstance(value, Mapping | pd.Series):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if value is pd.NA or value is pd.NaT else str(value)
