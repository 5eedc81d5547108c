"""Indexes for results. pandas takes longer to build one of text than a small fit's arithmetic does."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import pandas as pd


def index_of(names: Sequence[Any], key: str | None = None) -> pd.Index:
    if not (0 < len(names) <= 1_000 and all(type(name) is str for name in names)):
        return pd.Index(names, name=key)
    index = _text_index(tuple(names), key)
    return index.copy(deep=True) if index.dtype == object else index.view()  # objects can be edited in place


@lru_cache(maxsize=64)
def _text_index(names: tuple[str, ...], key: str | None) -> pd.Index:
    return pd.Index(names, name=key)
