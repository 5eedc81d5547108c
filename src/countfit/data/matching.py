"""Which level a value stands for, when the two may be spelt or stored differently."""

import unicodedata
from collections.abc import Hashable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.columns import level_name
from countfit.data.dates import read_dates
from countfit.data.text import is_plain_number

UNSEEN, UNCLEAR = -1, -2


def exact_index(levels: Array) -> pd.Index:
    index = pd.Index(levels, dtype=levels.dtype, copy=False)
    index.get_indexer_for(index[:1])  # builds its hash table, which threads can then share
    return index


def find_levels(values: Array, levels: Array, index: pd.Index | None = None) -> Array:
    """Each value's position among the levels, or UNSEEN, or UNCLEAR if it could be one of several.

    A number matches the text that spells it, so 1 is '01'. Two texts match only if they are the same, or
    are the same date, since '0810' and '810' may be different codes. `index` is the levels' `exact_index`.
    """
    if values.dtype == levels.dtype and values.dtype.kind in "iuO" and index is not None and index.is_unique:
        places = index.get_indexer(pd.Index(values, dtype=values.dtype, copy=False))
        if not (values.dtype == object and _may_be_respelt(values[places < 0].tolist())):
            return places
    names, known = ([*map(level_name, each.tolist())] for each in (values, levels))
    kinds = {"number" if each.dtype.kind in "iu" else each.dtype.kind for each in (values, levels)}
    places = _look_up(names, known)
    if "f" in kinds and len(kinds) > 1:
        # A float has lost its spelling and perhaps digits, so even an equal name may be the wrong level.
        return _look_up(*([_rounded(name) for name in each] for each in (names, known)))
    if places.min(initial=0) >= 0:
        return places
    if kinds & {"number", "b"}:
        loose = places if len(kinds) == 1 else _look_up([*map(_value, names)], [*map(_value, known)])
    else:
        loose = _by_parts(names, known)
    return np.where(places >= 0, places, loose)


def _may_be_respelt(names: list[str]) -> bool:
    return any("^" in name or not name.isascii() for name in names) or read_dates(names) is not None


def _look_up(keys: Sequence[Hashable], known: Sequence[Hashable]) -> Array:
    places: dict[Hashable, int] = {}
    for place, key in enumerate(known):
        places[key] = UNCLEAR if key in places else place
    return np.array([places.get(key, UNSEEN) for key in keys], dtype=np.intp)


def _rounded(name: str) -> str:
    return level_name(float(name)) if is_plain_number(name) else name


def _value(name: str) -> Hashable:
    if is_plain_number(name):
        return Decimal(name)
    return name.lower() if name.lower() in ("true", "false") else name


def _by_parts(names: list[str], known: list[str]) -> Array:
    """Match dates, and combinations such as '01^2021-05-03', whose names do not show the parts' types."""
    # An accent may be stored within its letter or after it, as macOS does.
    names, known = ([unicodedata.normalize("NFC", name) for name in each] for each in (names, known))
    count = min((name.count("^") for name in names + known), default=0)
    parts = (
        zip(*(name.split("^", count) for name in names + known), strict=True) if count else [names + known]
    )
    columns: list[Sequence[Hashable]] = []
    unclear = False
    for part in parts:
        dates = read_dates(part)
        if dates is None:
            columns.append([*map(_value, part)] if count else part)
            continue
        moments, unclear = dates.moments, unclear or dates.unclear is not None
        if any(moment and moment.tzinfo is None for moment in moments):
            moments = [moment and moment.replace(tzinfo=None) for moment in moments]
        columns.append([moment or label for moment, label in zip(moments, part, strict=True)])
    keys = list(zip(*columns, strict=True))
    return np.full(len(names), UNCLEAR) if unclear else _look_up(keys[: len(names)], keys[len(names) :])
