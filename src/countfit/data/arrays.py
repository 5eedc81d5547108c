"""The kinds of array that the package passes around."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# One value for each row, or a single number that stands for all rows.
PerRow: TypeAlias = Any


def largest(values: Array, count: int) -> Array:
    """The places of the largest values, in no order."""
    values = np.nan_to_num(values)
    return np.argpartition(-values, count)[:count] if len(values) > count else np.arange(len(values))


def spans_of(sizes: Iterable[int], start: int = 0) -> list[slice]:
    """Where pieces of these sizes stand when laid end to end."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=start))]
