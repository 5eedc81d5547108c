"""Sums over the counts that matter, for families whose tails or constants have no closed form."""

from collections.abc import Callable, Iterator

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.errors import CountfitError

MOST_COUNTS = 2**20
CELLS = 2**17  # rows times counts in one table, which then stays in the processor's cache
DEVIATIONS = 8.5


def windows(mean: Array, ratio: Array, tail: Array, thin: bool = False) -> Iterator[tuple[Array, Array]]:
    """Groups of rows, each with a table of counts, one line of it for each row.

    `ratio` is the variance over the mean, and `tail` how many counts the far tail takes to fall by a
    factor of e. With `thin`, wide bell shapes skip counts, which changes their weighted means by
    less than rounding does.
    """
    deviation = np.sqrt(mean * ratio)
    low = np.maximum(np.floor(mean - DEVIATIONS * deviation - 2), 0)
    stride = np.where(low > 0, np.maximum(np.floor(deviation / 2), 1), 1) if thin else np.ones(len(mean))
    needed = (mean - low + DEVIATIONS * deviation + 22 * tail + 6) / stride
    if not needed.max(initial=0) <= MOST_COUNTS:
        raise TooWide
    widths = np.ceil(2 ** (np.ceil(2 * np.log2(needed)) / 2)).astype(int)
    for width in np.unique(widths):
        rows = np.flatnonzero(widths == width)
        for start in range(0, len(rows), max(CELLS // width, 1)):
            some = rows[start : start + max(CELLS // width, 1)]
            yield some, low[some, None] + stride[some, None] * np.arange(width)


class TooWide(CountfitError):
    def __str__(self) -> str:
        return (
            f"These counts spread over more than {MOST_COUNTS:,} values, too many for this family to "
            "sum over. Use family='negbin' or 'negbin1'."
        )


def flatten(*values: PerRow) -> tuple[tuple[int, ...], list[Array]]:
    arrays = np.broadcast_arrays(*values)
    return arrays[0].shape, [np.asarray(array, dtype=float).ravel() for array in arrays]


Tables = Callable[[Array, Array], Iterator[tuple[Array, Array, Array]]]  # rows, counts, probabilities


def tail_from(tables: Tables, count: PerRow, mean: PerRow, dispersion: PerRow) -> Array:
    shape, (count, mean, dispersion) = flatten(count, mean, dispersion)
    found = np.empty(len(mean))
    for rows, counts, probabilities in tables(mean, dispersion):
        found[rows] = (probabilities * (counts > count[rows, None])).sum(axis=1)
    return found.reshape(shape)


def quantile_from(tables: Tables, probability: PerRow, mean: PerRow, dispersion: PerRow) -> Array:
    shape, (probability, mean, dispersion) = flatten(probability, mean, dispersion)
    found = np.empty(len(mean))
    for rows, counts, probabilities in tables(mean, dispersion):
        below = probabilities.cumsum(axis=1)[:, :-1] < probability[rows, None] * (1 - 1e-13)
        found[rows] = counts[:, 0] + below.sum(axis=1)
    return found.reshape(shape)
