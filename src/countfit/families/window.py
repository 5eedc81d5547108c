"""Sums over the counts that matter, for families whose tails or constants have no closed form."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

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


def distinct(mean: Array, dispersion: Array) -> tuple[Array, Array, Array]:
    """Each row's place among the distinct pairs, and those pairs. Factors and simulations repeat them."""
    places, pairs = pd.factorize(mean + 1j * dispersion, use_na_sentinel=False)
    return places, pairs.real, pairs.imag


Tables = Callable[[Array, Array], Iterator[tuple[Array, Array, Array]]]  # rows, counts, probabilities


def _look_up(
    tables: Tables, read: Callable[[Array, Array, Array, Array], Array], *arguments: PerRow
) -> Array:
    """`read(x, line, counts, probabilities)` for each row, given its x, mean and dispersion."""
    shape, (x, mean, dispersion) = flatten(*arguments)
    places, mean, dispersion = distinct(mean, dispersion)
    found, sizes = np.empty(len(x)), np.bincount(places)
    by_pair, starts = np.argsort(places, kind="stable"), np.cumsum(sizes) - sizes
    for pairs, counts, probabilities in tables(mean, dispersion):
        lines = np.repeat(np.arange(len(pairs)), sizes[pairs])  # of the table, for each row that uses it
        ranks = np.arange(len(lines)) - np.searchsorted(lines, lines)  # among the rows of that line
        rows = by_pair[starts[pairs[lines]] + ranks]
        found[rows] = read(x[rows], lines, counts, probabilities)
    return found.reshape(shape)


def tail_from(tables: Tables, count: PerRow, mean: PerRow, dispersion: PerRow) -> Array:
    def read(count: Array, lines: Array, counts: Array, probabilities: Array) -> Array:
        width = counts.shape[1]
        tails = np.zeros((len(counts), width + 1))  # of the last so many counts
        np.cumsum(probabilities[:, ::-1], axis=1, out=tails[:, 1:])
        return tails[lines, np.clip(counts[lines, -1] - np.floor(count), 0, width).astype(np.intp)]

    return _look_up(tables, read, count, mean, dispersion)


def quantile_from(tables: Tables, probability: PerRow, mean: PerRow, dispersion: PerRow) -> Array:
    def read(probability: Array, lines: Array, counts: Array, probabilities: Array) -> Array:
        # Complex numbers sort by their real part first, so one search serves every line.
        keys = np.arange(len(counts))[:, None] + 1j * probabilities.cumsum(axis=1)[:, :-1]
        below = np.searchsorted(keys.ravel(), lines + 1j * probability * (1 - 1e-13)) - lines * keys.shape[1]
        return counts[lines, 0] + below

    return _look_up(tables, read, probability, mean, dispersion)
