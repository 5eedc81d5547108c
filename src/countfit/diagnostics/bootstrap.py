"""How sums over rows would vary if the fitted model were true, allowing for its having been fitted.

This is a parametric bootstrap with each refit replaced by its expansion: a row's statistic is
regressed on its scores over simulated counts, which leaves the part that fitting cannot change, and a
second-order term gives the bias.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.design.block import Block
from countfit.design.layout import symmetric_sum
from countfit.design.sample import observations
from countfit.families import Likelihood
from countfit.inference.analysis import Analysis
from countfit.inference.tails import skewed_upper
from countfit.linalg import Information, pseudo_inverse
from countfit.model.fitted import FittedModel
from countfit.model.from_solution import fitted_model

SAMPLE_ROWS = 50_000
DRAWS = 120_000
LEAST_SHARE = 0.01  # of a statistic's variance that fitting is taken to leave


@dataclass(frozen=True)
class Moment:
    """A statistic's distance from what the model expects, and that distance's distribution."""

    gap: float
    bias: float
    variance: float
    skew: float
    share: float  # of the variance that it would have with known parameters
    count: int  # of the observations that it adds up

    @property
    def per_row(self) -> float:
        """How far off an average observation is."""
        return (self.gap - self.bias) / self.count

    @property
    def z(self) -> float:
        return float((self.gap - self.bias) / np.sqrt(self.variance)) if self.variance > 0 else 0.0

    @property
    def upper(self) -> float:
        return skewed_upper(self.z, self.skew)

    @property
    def two_sided(self) -> float:
        return min(2 * self.upper, 2 * skewed_upper(-self.z, -self.skew), 1.0)


def row_statistics(likelihood: Likelihood, y: Counts, eta: list[PerRow], value: Array) -> dict[str, Array]:
    """Each row's share of the zeros, the misfit, Pearson's statistic, and its trend with the mean."""
    mean = likelihood.mean(eta)
    squares = (y.values - mean) ** 2 / np.maximum(likelihood.variance(eta), 1e-13)
    level = np.log(np.maximum(mean, 0.01))
    return {
        "zeros": (y.values == 0) - likelihood.pmf(0.0, eta),
        "fit": likelihood.family.deviance(y, eta) if likelihood.is_glm else -2 * value,
        "pearson": squares,
        "trend": (squares - 1) * (level - level.mean()) / (level.std() + 1e-6),
    }


def expanded_moments(analysis: Analysis, seed: int) -> dict[str, Moment]:
    stride = analysis.stride(SAMPLE_ROWS)
    fitted = fitted_model(analysis.problem, analysis.solution, as_in_r=False)
    return analysis.rows.gather(
        partial(observations, stride=stride), partial(_expanded, fitted, stride, seed)
    )


@np.errstate(all="ignore")
def _expanded(fitted: FittedModel, stride: float, seed: int, blocks: list[Block]) -> dict[str, Moment]:
    block, likelihood = Block.join(blocks), fitted.likelihood
    eta, jacobian = fitted.predictors(block), fitted.jacobian(block)
    count = int(np.clip(DRAWS / likelihood.family.cost**0.5 / len(block), 3, 1000))
    tiled = [np.broadcast_to(v, (count, len(block))) if np.ndim(v) else v for v in eta]
    fake = Counts(likelihood.draw(tiled, np.random.default_rng(seed)))
    seen, drawn = likelihood.derivatives(block.y, eta, 1), likelihood.derivatives(fake, eta, 2)
    scores = [np.broadcast_to(entry, fake.values.shape) for entry in drawn.gradient]
    information = jacobian.cross(lambda j, k: (scores[j] * scores[k]).mean(axis=0))
    information = information + fitted.penalty / (stride * fitted.design.totals.mean_weight)
    # Moving along a plateau changes no row's distribution, so fitting gains nothing in that direction.
    inverse = pseudo_inverse(information, 1e-7) if fitted.has_plateau else Information(information).inverse
    table = jacobian.covariances(inverse)
    bend = symmetric_sum(table, lambda j, k: scores[j] * scores[k] - drawn.between(j, k))
    observed, moments = row_statistics(likelihood, block.y, eta, seen.value), {}
    for name, values in row_statistics(likelihood, fake, eta, drawn.value).items():
        centred = values - values.mean(axis=0)
        covariances = [(centred * score).sum(axis=0) / (count - 1) for score in scores]
        slopes = inverse @ jacobian.totals(covariances)
        loadings = jacobian.dot(slopes)
        left = values - sum(map(np.multiply, loadings, scores))
        own = observed[name] - sum(map(np.multiply, loadings, seen.gradient))
        gap, left = own.sum() - left.mean(axis=0).sum(), left - left.mean(axis=0)
        whole = np.square(centred).sum() / (count - 1)
        variance = np.square(left).sum() / (count - 1) + LEAST_SHARE * whole
        skew = (left * left * left).sum() * count / ((count - 1) * (count - 2)) / max(variance, 1e-100) ** 1.5
        bias = -0.5 * (left * bend).sum() / (count - 1) / stride
        share = variance / whole if whole else 1.0
        moments[name] = Moment(gap, bias, variance * (1 + 1 / count), skew, share, len(block))
    return moments
