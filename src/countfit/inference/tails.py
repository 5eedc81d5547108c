"""Tail probabilities and critical values. Infinite degrees of freedom give the normal and chi-squared."""

import numpy as np
from scipy.special import chdtrc, fdtrc, gammainc, gammaincc, ndtr, ndtri, stdtr, stdtrit

from countfit.arguments import require_level
from countfit.data.arrays import PerRow


def critical(level: float, df: PerRow = np.inf) -> PerRow:
    upper = 0.5 + require_level(level) / 2
    return ndtri(upper) if np.isinf(df).all() else stdtrit(df, upper)


def two_sided(statistic: PerRow, df: PerRow = np.inf) -> PerRow:
    return 2 * (ndtr(-abs(statistic)) if np.isinf(df).all() else stdtr(df, -abs(statistic)))


def chi_squared(statistic: float, df: float, residual_df: float = np.inf) -> float:
    """The upper tail of chi-squared or, with finite residual_df, of F at statistic / df."""
    if not df > 0:
        return np.nan
    statistic = max(statistic, 0.0)
    return float(chdtrc(df, statistic) if np.isinf(residual_df) else fdtrc(df, residual_df, statistic / df))


def on_boundary(statistic: float, df: int = 1) -> float:
    """A likelihood ratio's p-value when one of its `df` parameters is at the edge of its range."""
    if statistic <= 0 and df == 1:
        return 0.5
    return 0.5 * (chi_squared(statistic, df) + (chi_squared(statistic, df - 1) if df > 1 else 0.0))


def skewed_upper(z: float, skew: float) -> float:
    """The upper tail of a standardised sum: the larger of the normal's and a matching gamma's."""
    if abs(skew) < 1e-4:
        return float(ndtr(-z))
    shape = 4 / skew**2
    edge = max(shape + np.sign(skew) * z * shape**0.5, 0.0)
    return float(max(ndtr(-z), gammaincc(shape, edge) if skew > 0 else gammainc(shape, edge)))
