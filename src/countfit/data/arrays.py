"""The kinds of array that the package passes around."""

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
