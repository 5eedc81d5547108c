"""Quantiles of any count distribution, by a search that starts from its mean and variance."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from countfit.data.arrays import Array, PerRow
from countfit.families.special import LEAST_MEAN

LARGEST_COUNT = 2.0**52


def search_quantile(likelihood: Any, probability: PerRow, eta: Any) -> Array:
    shape = np.broadcast(probability, *eta).shape
    eta = [
        np.broadcast_to(value, shape).ravel() if np.ndim(value) or not k else value
        for k, value in enumerate(eta)
    ]
    probability = np.broadcast_to(probability, shape).ravel()
    tail = (1 - probability) * (1 + 1e-13)  # a probability that cdf returned leads back to its count
    # The answer lies in (low, high]. Steps double until it is bracketed, then the bracket halves.
    low, high = np.full(len(tail), likelihood.support.lowest - 1), np.full(len(tail), np.inf)
    trial = np.maximum(_guess(likelihood, probability, eta), low + 1)
    rows, step = np.flatnonzero(np.isfinite(trial) & (probability < 1)), 1.0
    trial = trial[rows]
    while len(rows):
        own = [value[rows] if np.ndim(value) else value for value in eta]
        beyond = likelihood.above(trial, own)
        reached = beyond <= tail[rows]
        high[rows[reached]], low[rows[~reached]] = trial[reached], trial[~reached]
        # One probability, which is far cheaper than a tail, gives a neighbour's tail and often settles it.
        side = np.where(reached, -1.0, 1.0)
        crossed = (beyond - side * likelihood.pmf(trial + ~reached, own) <= tail[rows]) != reached
        low[rows[crossed & reached]] = trial[crossed & reached] - 1
        high[rows[crossed & ~reached]] = trial[crossed & ~reached] + 1
        rows = rows[(high[rows] - low[rows] > 1) & (low[rows] < LARGEST_COUNT)]
        bottom, top = low[rows], high[rows]
        trial = np.where(np.isinf(top), bottom + step, np.maximum(top - step, np.floor((bottom + top) / 2)))
        step *= 2
    return high.reshape(shape)


def _guess(likelihood: Any, probability: Array, eta: Any) -> Array:
    """Wilson and Hilferty's approximation to the gamma distribution with the same two moments."""
    mean = likelihood.mean(eta)
    spread = likelihood.variance(eta) / (9 * np.maximum(mean, LEAST_MEAN) ** 2)
    root = np.maximum(1 - spread + ndtri(np.clip(probability, 1e-16, 1 - 1e-16)) * np.sqrt(spread), 0)
    return np.minimum(np.rint(mean * root**2 * root), LARGEST_COUNT)
