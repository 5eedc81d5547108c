"""Names for the kinds of array that the package passes around."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# One value for each row, or a single number that stands for all rows.
PerRow: TypeAlias = Any
