"""A parametric bootstrap with real refits, since groups' effects are too many parameters for an expansion."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri, stdtrit

from countfit.data.arrays import Array
from countfit.data.counts import Counts
from countfit.design.block import Block
from countfit.diagnostics.bootstrap import Moment, row_statistics
from countfit.errors import ConvergenceError
from countfit.inference.analysis import Analysis

REFITS = 40


@np.errstate(all="ignore")
def refitted_moments(analysis: Analysis, seed: int) -> dict[str, Moment] | None:
    """None if too few refits succeed. Repeated rows must have been written out."""
    whole, draws = analysis.rows.gather(lambda block: block, Block.join), []
    for number in range(REFITS):
        counts = _new_counts(analysis, whole, seed * REFITS + number)
        problem = analysis.solution.problem.on_rows(partial(_with_counts, counts))
        with suppress(ConvergenceError):
            refitted = analysis.refit(problem, analysis.solution.parameters)
            refitted.request = analysis.request
            found = _statistics(refitted, _with_counts(counts, whole), analysis.overdispersed is not None)
            if all(np.isfinite(rows).all() for rows in found.values()):
                draws.append(found)
    if len(draws) < REFITS / 2:
        return None
    observed = _statistics(analysis, whole, analysis.overdispersed is not None)
    return {name: _moment(rows, np.array([each[name] for each in draws])) for name, rows in observed.items()}


def _moment(observed: Array, drawn: Array) -> Moment:
    """`drawn` has a line for each refit, and a column for each row."""
    count, totals, centred = len(drawn), drawn.sum(axis=1), drawn - drawn.mean(axis=0)
    # The second factor turns Student's t on so few refits into about a normal.
    widening = (1 + 1 / count) * (stdtrit(count - 1, 0.995) / ndtri(0.995)) ** 2
    # So few totals cannot show their skew. The rows' skew overstates it, so it may only lengthen a tail.
    skew = (centred**2 * centred).sum() / count / max(np.square(centred).sum() / count, 1e-100) ** 1.5
    skew *= skew * (observed.sum() - totals.mean()) > 0
    return Moment(observed.sum(), totals.mean(), totals.var(ddof=1) * widening, skew, np.nan, len(observed))


def _with_counts(counts: Array, block: Block) -> Block:
    return replace(block, y=Counts(counts[int(block.first) : int(block.first) + len(block)]))


def _statistics(analysis: Analysis, block: Block, is_widened: bool) -> dict[str, Array]:
    """`is_widened` is for a Poisson fit whose probabilities allow for overdispersion."""
    likelihood = analysis.new_counts if is_widened else analysis.fitted.likelihood
    eta = analysis.fitted.own_predictors(block)
    return row_statistics(likelihood, block.y, eta, likelihood.derivatives(block.y, eta, 0).value)


def _new_counts(analysis: Analysis, block: Block, seed: int) -> Array:
    fitted, distribution, rng = analysis.fitted, analysis.new_counts, np.random.default_rng(seed)
    if not analysis.design.absorbed:
        fitted = replace(fitted, posterior=fitted.posterior.redrawn(rng))
        return distribution.draw(fitted.predictors(block), rng)
    # Absorbed effects are known poorly, and groups with no events were dropped. Neither matters to how
    # a group's total is shared among its rows, so the totals are kept.
    eta = fitted.predictors(block)
    rates = distribution.mean(eta)
    shape = rates**2 / np.maximum(distribution.variance(eta) - rates, 1e-12 * rates**2 + 1e-300)
    rates = rates * rng.gamma(shape + 1e-12) / (shape + 1e-12)
    groups = max(block.effects, key=lambda factor: factor.size)
    return _shared_out(groups.totals(block.y.values), groups.codes, rates, rng)


def _shared_out(totals: Array, codes: Array, rates: Array, rng: np.random.Generator) -> Array:
    """Multinomial counts in each group, by halving its rows again and again."""
    order, counts = np.argsort(codes, kind="stable"), np.zeros(len(codes))
    shares = (rates + 1e-300) / np.bincount(codes, rates + 1e-300)[codes]
    running, ends = np.r_[0.0, np.cumsum(shares[order])], np.cumsum(np.bincount(codes, minlength=len(totals)))
    starts, left = np.r_[0, ends[:-1]], totals.astype(np.int64)
    while len(left):
        single = ends - starts == 1
        counts[order[starts[single]]] = left[single]
        starts, ends, left = (each[(ends - starts > 1) & (left > 0)] for each in (starts, ends, left))
        middles = (starts + ends) // 2
        chance = (running[middles] - running[starts]) / np.maximum(running[ends] - running[starts], 1e-300)
        first = rng.binomial(left, chance.clip(0, 1))
        starts, ends, left = np.r_[starts, middles], np.r_[middles, ends], np.r_[first, left - first]
    return counts
