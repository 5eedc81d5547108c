"""Pieces of log-densities that keep their accuracy for huge counts (after Loader, 2000).

Stirling's error is d(x) = log(x!) - (x + 1/2) log x + x - log(2 pi)/2. It is small where log(x!) is
large, so differences of it do not cancel.
"""

import numpy as np
from scipy.special import digamma, gammaln

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.families.links import LOG, Link

TINY = 1e-200
LEAST_MEAN = 1e-100  # stands for zero where a mean divides
HALF_LOG_TWO_PI = 0.5 * np.log(2 * np.pi)
SERIES_FROM = 12.0
POWERS = np.array([1.0, 3.0, 5.0, 7.0, 9.0])
STIRLING = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188])
SERIES = np.array([STIRLING, -POWERS * STIRLING, POWERS * (POWERS + 1) * STIRLING])


def log_ratio(top: PerRow, bottom: PerRow, difference: PerRow) -> PerRow:
    """log(top / bottom), accurate whether the ratio is tiny, huge or nearly 1."""
    return np.copysign(np.log1p(abs(difference) / (np.minimum(top, bottom) + TINY)), difference)


def log_sigmoid(x: PerRow) -> PerRow:
    """log(1 / (1 + exp(-x))). NumPy's vectorised functions make this several times faster than SciPy's."""
    return np.minimum(x, 0) - np.log1p(np.exp(-abs(x)))


def stirling_error(x: Array, order: int = 0) -> list[Array]:
    """d(x) and its derivatives up to `order`, for a one-dimensional array of positive x."""
    inverse = 1 / np.maximum(x, SERIES_FROM)
    powers = np.empty((len(POWERS), len(x)))
    powers[0], powers[1:] = inverse, inverse * inverse
    for k in range(1, len(POWERS)):
        powers[k] *= powers[k - 1]
    errors = [series * inverse**k if k else series for k, series in enumerate(SERIES[: order + 1] @ powers)]
    small = np.flatnonzero(x < SERIES_FROM)
    if len(small):
        z = x[small]
        log_z = np.log(z)
        errors[0][small] = gammaln(z) - (z - 0.5) * log_z + z - HALF_LOG_TWO_PI
        if order > 0:
            errors[1][small] = digamma(z) - log_z + 0.5 / z
        if order > 1:
            errors[2][small] = _trigamma(z) - (1 + 0.5 / z) / z
    return errors


def _trigamma(z: Array) -> Array:
    """By recurrence up to where the series holds; SciPy's own is several times slower."""
    shifted = z + SERIES_FROM
    near = np.square(1 / (z + np.arange(SERIES_FROM)[:, None])).sum(axis=0)
    inverse = 1 / shifted
    return near + inverse + 0.5 * inverse**2 + SERIES[2] @ inverse ** (POWERS + 2)[:, None]


def poisson_peak(y: Array) -> Array:
    """The Poisson log-probability of y when its mean is y."""
    positive = np.where(y > 0, y, 1.0).ravel()
    peak = -stirling_error(positive)[0] - 0.5 * np.log(positive) - HALF_LOG_TWO_PI
    return peak.reshape(y.shape) * (y > 0)


def _log_of_positive(y: Array) -> Array:
    return np.log(np.where(y > 0, y, 1.0))


def log_excess(y: Counts, link: Link, eta: PerRow) -> PerRow | None:
    """log(y / mean), where the predictor gives it accurately with no further log. A zero counts as one."""
    return y.remember(_log_of_positive) - eta if link is LOG and y.are_moderate else None


def half_poisson_deviance(y: PerRow, mean: PerRow, excess: PerRow | None = None) -> PerRow:
    residual = y - mean
    return y * (log_ratio(y, mean, residual) if excess is None else excess) - residual
