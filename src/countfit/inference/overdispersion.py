"""Tests of the Poisson's variance.

The two score tests weigh e = (y - mu)^2 - y + h mu by 1 (Dean's test, against a quadratic variance)
and by 1/mu (against a linear one). Under the Poisson, e has variance about 2 mu^2 (1 - h) and a third
cumulant 4 mu + 2 times that, and the p-values allow for that skew. In general e is the part of
the squared residual that the residual cannot account for, and mu is the variance. That serves for counts
out of a total, and for the counts above zero of a model with a zero part.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.inference.analysis import Analysis
from countfit.inference.tails import on_boundary, skewed_upper
from countfit.model.fitted import FittedModel

FLOOR_OF_MEANS = 0.02  # in the linear test's weights, or single rows would rule it


@dataclass(frozen=True)
class ScoreTests:
    z: list[float]  # quadratic, linear
    over: list[float]  # one-sided p-values
    under: list[float]
    correlation: float
    ratios: list[float]  # of the counts' variance to the Poisson's, as each test weighs the rows

    @property
    def is_over(self) -> bool:
        return min(self.over) <= min(self.under) or min(self.over) < 0.01

    @property
    def statistic(self) -> float:
        return max(self.z) if self.is_over else min(self.z)

    @property
    def p(self) -> float:
        """Both tests and both directions at one level. Tests that are alike count less than twice."""
        tests = 1 + np.sqrt(max(1 - self.correlation**2, 0.0))
        return float(min(2 * tests * min(*self.over, *self.under), 1.0))


def score_tests(analysis: Analysis, exact: bool = True) -> ScoreTests | None:
    """For a Poisson or binomial fit; None if its rows leave no room for overdispersion.

    Unless `exact`, large tables take the small leverage term from every 16th row.
    """
    if analysis.df_resid < 1:
        return None
    stride = 1 if exact or analysis.nobs < 50_000 else 16
    sums = analysis.rows.sum(partial(_score_sums, analysis.fitted, stride))
    (totals, variances, thirds), shared = sums[:3], sums[3, 0]
    if not variances.min() > 0:
        return None
    z, skews = totals / np.sqrt(variances), thirds / variances**1.5
    over = [skewed_upper(*pair) for pair in zip(z, skews, strict=True)]
    under = [skewed_upper(*pair) for pair in zip(-z, -skews, strict=True)]
    correlation = shared / np.sqrt(variances[0] * variances[1])
    return ScoreTests(z.tolist(), over, under, float(correlation), (1 + totals / sums[4]).tolist())


def _score_sums(fitted: FittedModel, stride: int, block: Block) -> Array:
    """For each test: its sum, that sum's variance and third cumulant, the sums' covariance, and a unit."""
    family, eta = fitted.likelihood.family, fitted.predictors(block)
    y, leverage = block.y.values, _leverage(fitted, stride, block)
    mean, rest = family.variance(eta), np.maximum(1 - leverage, 0.01)
    if fitted.likelihood.zeros or block.trials is not None:
        excess, variance = _orthogonal_excess(fitted, block, leverage)
    else:
        excess, variance = (y - mean) ** 2 - y + leverage * mean, 2 * mean**2
    variance, unit = variance * rest, mean * rest * block.row_weights
    third, inverse_mean = variance * (4 * mean + 2), 1 / np.maximum(mean, FLOOR_OF_MEANS)
    if block.weights is not None:
        weights = block.weights
        excess, variance, third = excess * weights, variance * weights**2, third * weights**3
    shared = variance * inverse_mean
    quadratic = excess, variance, third, shared, unit
    skew = third * inverse_mean**2 * inverse_mean
    linear = excess * inverse_mean, shared * inverse_mean, skew, shared, unit * inverse_mean
    return np.array([[block.tally(rows) for rows in test] for test in (quadratic, linear)]).T


def _orthogonal_excess(fitted: FittedModel, block: Block, leverage: Array) -> tuple[Array, Array]:
    """The excess and its variance for binomial counts, or given that a count is above zero."""
    family, eta, y = fitted.likelihood.family, fitted.predictors(block), block.y.values
    mean, variance = family.mean(eta), family.variance(eta)
    usable = (variance > 1e-4) & (block.trials is None or block.trials > 1)
    failure = variance / np.maximum(mean, 1e-300)  # one less the binomial's probability; 1 for the Poisson
    skew, peak = 2 * failure - 1, 1 - 6 * failure * (1 - failure)
    moments = [0 * mean, variance, variance * skew, variance * (peak + 3 * variance)]
    if fitted.likelihood.zeros:
        zero, usable = np.where(usable, family.pmf(0.0, eta), 0.0), usable & (y > 0)
        moments = [(own - zero * (-mean) ** k) / (1 - zero) for k, own in enumerate(moments, 1)]
    shift, second, third, fourth = moments
    fourth = fourth - 4 * shift * third + 6 * shift**2 * second - 3 * shift**4
    third, second = third - 3 * shift * second + 2 * shift**3, np.maximum(second - shift**2, 1e-300)
    residual = y - mean - shift
    excess = residual**2 - (1 - leverage) * second - third / second * residual
    return np.where(usable, excess, 0.0), np.where(usable, fourth - second**2 - third**2 / second, 0.0)


def _leverage(fitted: FittedModel, stride: int, block: Block) -> Array:
    if stride == 1:
        scores = fitted.scores(block)
        return fitted.leverage(scores._replace(between=lambda j, k: scores.between(j, k) * (j == k == 0)))
    rows, leverage = np.flatnonzero(block.frame.positions % stride == 0), np.zeros(len(block))
    leverage[rows] = stride * _leverage(fitted, 1, block.take(rows))
    return leverage


def boundary_test(analysis: Analysis, smaller: float, larger: float) -> tuple[float, float]:
    """The likelihood ratio of two maxima, and its halved p-value. What weights add to it is taken out."""
    totals = analysis.design.totals
    statistic = max(2 * (larger - smaller) / (totals.mean_weight * totals.design_effect), 0.0)
    return statistic, on_boundary(statistic)


def against_poisson(analysis: Analysis) -> tuple[float, float]:
    return boundary_test(analysis, analysis.refit(analysis.problem.as_poisson()).maximum, analysis.maximum)
