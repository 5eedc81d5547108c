"""How sums over rows would vary if the fitted model were true, allowing for its having been fitted.

Ordinarily this is a parametric bootstrap with each refit replaced by its expansion: a row's statistic is
regressed on its scores over simulated counts, which leaves the part that fitting cannot change, and a
second-order term gives the bias. Absorbed effects and random intercepts are too many parameters for an
expansion, so those models are really refitted.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.design.block import Block
from countfit.design.sample import observations, renumbered
from countfit.engine.climb import ascend
from countfit.engine.layout import Layout
from countfit.engine.linear import Information, unit_diagonal
from countfit.engine.problem import Problem
from countfit.engine.quadrature import Groups
from countfit.families import Family, Likelihood
from countfit.inference.estimate import Estimate
from countfit.inference.fitted import Fitted, symmetric_sum
from countfit.inference.new_counts import draws
from countfit.inference.tails import skewed_upper

SAMPLE_ROWS = 50_000
DRAWS = 120_000
LEAST_SHARE = 0.01  # of a statistic's variance that fitting is taken to leave
REFITS, MOST_REFITTED_ROWS = 40, 20_000
STATISTICS = ("zeros", "fit", "pearson", "trend")


@dataclass(frozen=True)
class Moment:
    """A statistic's distance from what the model expects, and that distance's distribution."""

    gap: float
    bias: float
    variance: float
    skew: float
    share: float  # of the variance that it would have with known parameters

    @property
    def z(self) -> float:
        return float((self.gap - self.bias) / np.sqrt(self.variance)) if self.variance > 0 else 0.0

    @property
    def upper(self) -> float:
        return skewed_upper(self.z, self.skew)

    @property
    def two_sided(self) -> float:
        return min(2 * self.upper, 2 * skewed_upper(-self.z, -self.skew), 1.0)


def _statistics(likelihood: Likelihood, y: Counts, eta: list[PerRow], value: Array) -> dict[str, Array]:
    """Each row's share of the zeros, the misfit, Pearson's statistic, and its trend with the mean."""
    mean = likelihood.mean(eta)
    squares = (y.values - mean) ** 2 / np.maximum(likelihood.variance(eta), 1e-13)
    has_deviance = isinstance(likelihood, Family) and likelihood.is_glm
    level = np.log(np.maximum(mean, 0.01))
    return {
        "zeros": (y.values == 0) - likelihood.pmf(0.0, eta),
        "fit": likelihood.family.deviance(y, eta) if has_deviance else -2 * value,
        "pearson": squares,
        "trend": (squares - 1) * (level - level.mean()),
    }


def simulate_moments(estimate: Estimate, seed: int) -> dict[str, Moment] | None:
    """None where the model is too large to refit."""
    solution = estimate.solution
    problem = solution.problem  # in which theta is a parameter like the others
    fitted = replace(
        estimate.fitted, likelihood=problem.likelihood, layout=problem.layout, parameters=solution.parameters
    )
    if not estimate.model.spec.formula.groupings:
        stride = estimate.stride(SAMPLE_ROWS)
        use = partial(_expanded, fitted, estimate.ridge is not None, stride, seed)
        return estimate.rows.gather(partial(observations, stride=stride), use)
    if estimate.nobs * estimate.family.cost > MOST_REFITTED_ROWS:
        return None
    if estimate.model.spec.frequency is not None:  # each repeat draws a count of its own
        problem = replace(problem, rows=problem.rows.transform(partial(observations, stride=1)), shared={})
    return _refitted(problem, fitted, seed)


@np.errstate(all="ignore")
def _expanded(
    fitted: Fitted, has_ridge: bool, stride: float, seed: int, blocks: list[Block]
) -> dict[str, Moment]:
    block, likelihood, layout = Block.join(blocks), fitted.likelihood, fitted.layout
    eta = fitted.predictors(block)
    count = int(np.clip(DRAWS / likelihood.family.cost**0.5 / len(block), 3, 1000))
    tiled = [np.broadcast_to(v, (count, len(block))) if np.ndim(v) else v for v in eta]
    fake = Counts(likelihood.draw(tiled, np.random.default_rng(seed)))
    seen, drawn = likelihood.derivatives(block.y, eta, 1), likelihood.derivatives(fake, eta, 2)
    scores = [np.broadcast_to(entry, fake.values.shape) for entry in drawn.gradient]
    information = layout.cross(block, lambda j, k: (scores[j] * scores[k]).mean(axis=0))
    inverse = _inverse_off_ridge(information) if has_ridge else Information(information).inverse
    table = fitted.covariances(block, inverse)
    bend = symmetric_sum(table, lambda j, k: scores[j] * scores[k] - drawn.between(j, k))
    observed, moments = _statistics(likelihood, block.y, eta, seen.value), {}
    for name, values in _statistics(likelihood, fake, eta, drawn.value).items():
        centred = values - values.mean(axis=0)
        covariances = [(centred * score).sum(axis=0) / (count - 1) for score in scores]
        slopes = inverse @ layout.totals(block, covariances)
        loadings = [block.matrix(part).dot(slopes[span]) for part, span in layout.spans.items()]
        left = values - sum(map(np.multiply, loadings, scores))
        own = observed[name] - sum(map(np.multiply, loadings, seen.gradient))
        gap, left = own.sum() - left.mean(axis=0).sum(), left - left.mean(axis=0)
        whole = np.square(centred).sum() / (count - 1)
        variance = np.square(left).sum() / (count - 1) + LEAST_SHARE * whole
        skew = (left * left * left).sum() * count / ((count - 1) * (count - 2)) / max(variance, 1e-100) ** 1.5
        bias = -0.5 * (left * bend).sum() / (count - 1) / stride
        share = variance / whole if whole else 1.0
        moments[name] = Moment(gap, bias, variance * (1 + 1 / count), skew, share)
    return moments


def _inverse_off_ridge(information: Array) -> Array:
    """Moving along a ridge changes no row's distribution, so fitting gains nothing in that direction."""
    scaled, scale = unit_diagonal(information)
    return np.linalg.pinv(scaled, rtol=1e-7, hermitian=True) / scale / scale[:, None]


def _totals(likelihood: Likelihood, layout: Layout, parameters: Array, block: Block) -> Array:
    eta = layout.predictors(block, parameters)
    if layout.has_group:
        groups = Groups(likelihood, layout, parameters, block)
        eta[0] = eta[0] + groups.sd * groups.local.gather(groups.modes[0])
    found = _statistics(likelihood, block.y, eta, likelihood.derivatives(block.y, eta, 0).value)
    return np.array([found[name].sum() for name in STATISTICS])


@np.errstate(all="ignore")
def _refitted(problem: Problem, fitted: Fitted, seed: int) -> dict[str, Moment]:
    parameters = fitted.parameters
    precision = problem.precision._replace(gain=1e-2, drift=0.0)

    def redraw(number: int, block: Block) -> Block:
        (drawn,) = draws(fitted, fitted.distribution, 1, seed * REFITS + number, renumbered(block))
        return replace(block, y=Counts(drawn))

    totals = []
    for number in range(REFITS):
        fake = replace(problem, rows=problem.rows.transform(partial(redraw, number)))
        top = ascend(fake, parameters, precision).climb.parameters
        totals.append(fake.rows.sum(partial(_totals, problem.likelihood, problem.layout, top)))
    observed = problem.rows.sum(partial(_totals, problem.likelihood, problem.layout, parameters))
    # The last factor turns Student's t on so few refits into about a normal.
    variances = np.nanvar(totals, axis=0, ddof=1) * (1 + 1 / REFITS) * (1 + 2.5 / REFITS)
    rows = zip(STATISTICS, observed, np.nanmean(totals, axis=0), variances, strict=True)
    return {name: Moment(gap, bias, variance, 0.0, np.nan) for name, gap, bias, variance in rows}
