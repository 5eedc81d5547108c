"""A response column that evaluates costly functions once for each distinct count."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.lazy import cached_property

SHORT = 4_096


@cache
def _for_small_counts(function: Callable[[Array], Array]) -> Array:
    return function(np.arange(float(SHORT)))


class Counts:
    def __init__(self, values: PerRow) -> None:
        self.values: Array = np.asarray(values, dtype=float)
        self._remembered: dict[Callable[[Array], Any], Any] = {}

    @cached_property
    def _table(self) -> tuple[Array, Array] | None:
        """The counts 0, 1, ... up to the largest, and each row's place among them, if that is shorter."""
        values = self.values
        if values.size < 2 or not 0 <= values.min() <= values.max() < values.size / 2:
            return None
        places = values.astype(np.intp)
        return (np.arange(values.max() + 1), places) if (places == values).all() else None

    def tabulate(self, function: Callable[..., list[Array]], *parameters: PerRow) -> list[Array]:
        """`function(counts, *parameters)` for every row."""
        if any(getattr(p, "shape", ())[-1:] > (1,) for p in parameters) or self._table is None:
            return function(self.values, *parameters)
        distinct, places = self._table
        return [column.take(places, axis=-1) for column in function(distinct, *parameters)]

    def remember(self, function: Callable[[Array], Array]) -> Array:
        """`function(counts)` for every row, kept for later passes."""
        if function not in self._remembered:
            table = self._table
            if table and len(table[0]) <= SHORT:
                self._remembered[function] = _for_small_counts(function).take(table[1])
            else:
                self._remembered[function] = function(self.values)
        return self._remembered[function]

    def __getstate__(self) -> dict[str, Any]:
        return {"values": self.values, "_remembered": {}}
