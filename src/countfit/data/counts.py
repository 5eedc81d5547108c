"""A response column that evaluates costly functions once for each distinct count."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.lazy import cached_property

SHORT = 4_096
MODERATE = 500_000


@cache
def _for_small_counts(function: Callable[[Array], Array]) -> Array:
    return function(np.arange(float(SHORT)))


class Counts:
    _last: tuple[Any, list[Array]] | None = None

    def __init__(self, values: PerRow) -> None:
        self.values: Array = np.asarray(values, dtype=float)
        self._remembered: dict[Callable[[Array], Any], Any] = {}

    @cached_property
    def are_moderate(self) -> bool:
        """Whether a count times the rounding in its log is too little to matter."""
        return bool(self.values.max(initial=0) < MODERATE)

    @cached_property
    def _table(self) -> tuple[Array, Array] | None:
        """The counts that occur, and each row's place among them, if they are much the fewer."""
        values = self.values
        if values.ndim != 1 or len(values) < 2 or not 0 <= values.min() <= values.max() < 30 * len(values):
            return None
        whole = values.astype(np.intp)
        if not (whole == values).all():
            return None
        occurs = np.zeros(int(values.max()) + 1, dtype=bool)
        occurs[whole] = True
        if len(distinct := np.flatnonzero(occurs)) > len(values) / 2:
            return None
        return distinct * 1.0, whole if len(distinct) == len(occurs) else (np.cumsum(occurs) - 1).take(whole)

    def tabulate(self, function: Callable[..., list[Array]], *parameters: PerRow) -> list[Array]:
        """`function(counts, *parameters)` for every row. The last table is kept, as searches repeat it."""
        if any(getattr(p, "shape", ())[-1:] > (1,) for p in parameters) or self._table is None:
            return function(self.values, *parameters)
        (distinct, places), last = self._table, self._last
        key = function, [(np.shape(p), np.asarray(p).tobytes()) for p in parameters]
        if last is None or last[0] != key:
            last = self._last = key, function(distinct, *parameters)
        return [column.take(places, axis=-1) for column in last[1]]

    def remember(self, function: Callable[[Array], Array]) -> Array:
        """`function(counts)` for every row, kept for later passes."""
        if function not in self._remembered:
            distinct, places = self._table or (self.values, None)
            is_short = places is not None and distinct[-1] < SHORT
            found = _for_small_counts(function)[distinct.astype(np.intp)] if is_short else function(distinct)
            self._remembered[function] = found if places is None else found.take(places)
        return self._remembered[function]

    def __getstate__(self) -> dict[str, Any]:
        return {"values": self.values, "_remembered": {}}
