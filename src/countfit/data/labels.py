"""Indexes for results. pandas takes longer to build one of text than a small fit's arithmetic does."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import pandas as pd


def index_of(names: Sequence[Any], key: str | None = None) -> pd.Index:
    is_reused = 0 < len(names) <= 1_000 and isinstance(names[0], str)
    return _text_index(tuple(names), key).view() if is_reused else pd.Index(names, name=key)


@lru_cache(maxsize=64)
def _text_index(names: tuple[str, ...], key: str | None) -> pd.Index:
    return pd.Index(names, name=key)
