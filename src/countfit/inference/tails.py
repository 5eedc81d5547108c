"""Tail probabilities and critical values. Infinite degrees of freedom give the normal and chi-squared."""

import numpy as np
from scipy.special import chdtrc, fdtrc, gammainc, gammaincc, ndtr, ndtri, stdtr, stdtrit

from countfit.arguments import require_level
from countfit.data.arrays import Array, PerRow


def critical(level: float, df: PerRow = np.inf) -> PerRow:
    upper = 0.5 + require_level(level) / 2
    return ndtri(upper) if np.isinf(df).all() else _student(df, upper)


def _student(df: PerRow, probability: float) -> PerRow:
    """For many rows, by a polynomial in 1 / df through a few, since each quantile takes a search."""
    if np.size(df) < 1_000:
        return stdtrit(df, probability)
    logged = np.polynomial.Chebyshev.interpolate(lambda x: np.log(stdtrit(1 / x, probability)), 16, (0, 1))
    return np.exp(logged(1 / df))


def two_sided(statistic: PerRow, df: PerRow = np.inf) -> PerRow:
    return 2 * (ndtr(-abs(statistic)) if np.isinf(df).all() else stdtr(df, -abs(statistic)))


def chi_squared(statistic: float, df: float, residual_df: float = np.inf) -> float:
    """The upper tail of chi-squared or, with finite residual_df, of F at statistic / df."""
    if not df > 0:
        return np.nan
    statistic = max(statistic, 0.0)
    return float(chdtrc(df, statistic) if np.isinf(residual_df) else fdtrc(df, residual_df, statistic / df))


def on_boundary(statistic: float, df: int = 1, residual_df: float = np.inf) -> float:
    """A likelihood ratio's p-value when one of its `df` parameters is at the edge of its range."""
    if statistic <= 0 and df == 1:
        return 0.5
    fewer = chi_squared(statistic, df - 1, residual_df) if df > 1 else 0.0
    return 0.5 * (chi_squared(statistic, df, residual_df) + fewer)


def skewed_upper(z: float, skew: float) -> float:
    """The upper tail of a standardised sum: the larger of the normal's and a matching gamma's."""
    if abs(skew) < 1e-4:
        return float(ndtr(-z))
    shape = 4 / skew**2
    edge = max(shape + np.sign(skew) * z * shape**0.5, 0.0)
    return float(max(ndtr(-z), gammaincc(shape, edge) if skew > 0 else gammainc(shape, edge)))


def holm(p: Array) -> Array:
    """Holm's adjustment for the number of tests, of which any that are missing do not count."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
