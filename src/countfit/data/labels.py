"""Indexes for results."""

from collections.abc import Sequence
from typing import Any

import pandas as pd


def index_of(names: Sequence[Any], key: str | None = None) -> pd.Index:
    return pd.Index(names, name=key)
