"""Are there too many or too few zeros?"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import gammainc, gammaincc

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.diagnostics.bootstrap import Moment, simulate_moments
from countfit.diagnostics.check import LEVEL, Check
from countfit.inference.analysis import Analysis
from countfit.model.fitted import FittedModel

FEW_ZEROS = 5  # expected; below this their number is taken as Poisson


def count_zeros(analysis: Analysis) -> Array:
    """Observed and expected zeros; then their weighted difference, and its variance with known parameters."""
    return analysis.rows.sum(partial(_zero_sums, analysis.fitted))


def _zero_sums(fitted: FittedModel, block: Block) -> Array:
    is_zero, chance = 1.0 * (block.y.values == 0), np.full(len(block), np.nan)
    if fitted.likelihood.family.is_count:
        chance = fitted.distribution.pmf(0.0, fitted.predictors(block))
    variance = block.total(chance * (1 - chance) * block.row_weights)
    return np.array([block.tally(is_zero), block.tally(chance), block.total(is_zero - chance), variance])


def _test(analysis: Analysis, moment: Moment) -> tuple[float, float, float, float]:
    """Observed, expected, z and p."""
    observed, expected, gap, variance = count_zeros(analysis)
    unit = analysis.design.totals.mean_weight
    if not np.isnan(moment.share):  # the simulation may have seen a sample, but the count is of all rows
        moment = replace(moment, gap=gap / unit, variance=moment.share * variance / unit**2)
    excess = moment.gap - moment.bias
    moment = replace(moment, gap=np.sign(excess) * max(abs(excess) - 0.25, 0.0), bias=0.0)  # zeros come whole
    if expected < FEW_ZEROS:
        tails = (
            gammainc(observed, max(expected, 1e-300)) if observed else 1.0,
            gammaincc(observed + 1, expected),
        )
        return observed, expected, moment.z, float(min(2 * min(tails), 1.0))
    return observed, expected, moment.z, moment.two_sided


def check_zeros(
    analysis: Analysis, moment: Moment, negbin: Callable[[], Analysis | None], seed: int
) -> Check:
    """`negbin` gives the fit that allows for overdispersion, if this one does not."""
    if analysis.asked.support.lowest > 0:
        return Check.untested("A truncated model has no zeros to check.")
    observed, expected, z, p = _test(analysis, moment)
    details = {"observed": observed, "expected": expected}
    counts = f"{observed:,.0f} observed, {expected:,.1f} expected"
    check = partial(Check, z, p, method="zeros against their simulated distribution", details=details)
    if p >= LEVEL:
        return check(f"The zeros are as many as the model expects: {counts}.")
    if z < 0 or observed < expected:
        step = (
            "Try hurdle=, or another family."
            if observed
            else "If zeros could not be recorded, use truncated=True."
        )
        return check(f"There are too few zeros: {counts}.", step)
    reading = f"There are too many zeros: {counts}."
    wider = negbin()
    moments = None if wider is None else simulate_moments(wider, seed)
    if wider is not None and moments is not None:
        _, allowed, z_allowed, p_allowed = _test(wider, moments["zeros"])
        details |= {"expected_negbin": allowed, "p_negbin": p_allowed}
        if p_allowed >= LEVEL or z_allowed < 0:
            reading += f" Overdispersion explains them: a negative binomial expects {allowed:,.1f}."
            return check(reading, "Use family='negbin'. These zeros need no model of their own.")
        reading += f" Overdispersion does not explain them: a negative binomial expects only {allowed:,.1f}."
    if analysis.asked.zeros:
        return check(reading, "Add predictors to the zero part, or try hurdle=.")
    return check(reading, "Add a zero part, inflation='~ 1' or hurdle='~ x'; compare_families() fits both.")
