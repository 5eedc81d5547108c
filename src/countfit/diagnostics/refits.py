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
STATISTICS = ("zeros", "fit", "pearson", "trend")


@np.errstate(all="ignore")
def refitted_moments(analysis: Analysis, seed: int) -> dict[str, Moment] | None:
    """None if too few refits succeed. Repeated rows must have been written out."""
    whole, totals = analysis.rows.gather(lambda block: block, Block.join), []
    for number in range(REFITS):
        counts = _new_counts(analysis, whole, seed * REFITS + number)
        problem = analysis.solution.problem.on_rows(partial(_with_counts, counts))
        with suppress(ConvergenceError):
            refitted = analysis.refit(problem, analysis.solution.parameters)
            refitted.request = analysis.request
            totals.append(_totals(refitted, _with_counts(counts, whole), analysis.overdispersed is not None))
    totals = [each for each in totals if np.isfinite(each).all()]
    if len(totals) < REFITS / 2:
        return None
    # The last factor turns Student's t on so few refits into about a normal.
    widening = (1 + 1 / len(totals)) * (stdtrit(len(totals) - 1, 0.995) / ndtri(0.995)) ** 2
    observed = _totals(analysis, whole, analysis.overdispersed is not None)
    lines = zip(STATISTICS, observed, np.mean(totals, axis=0), np.var(totals, axis=0, ddof=1), strict=True)
    return {
        name: Moment(gap, bias, variance * widening, 0.0, np.nan, len(whole))
        for name, gap, bias, variance in lines
    }


def _with_counts(counts: Array, block: Block) -> Block:
    return replace(block, y=Counts(counts[int(block.first) : int(block.first) + len(block)]))


def _totals(analysis: Analysis, block: Block, is_widened: bool) -> Array:
    likelihood = analysis.new_counts if is_widened else analysis.fitted.likelihood
    eta = analysis.fitted.own_predictors(block)
    found = row_statistics(likelihood, block.y, eta, likelihood.derivatives(block.y, eta, 0).value)
    if is_widened:  # which is not always the same family, so that deviances cannot be compared
        found["fit"] = -2 * likelihood.derivatives(block.y, eta, 0).value
    return np.array([found[name].sum() for name in STATISTICS])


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
