"""Are there too many or too few zeros?"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import gammainc, gammaincc

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.spec import ZERO
from countfit.diagnostics.check import LEVEL, Check, Depth
from countfit.diagnostics.reference import better_family, moments_of
from countfit.families import Likelihood
from countfit.inference.advice import best_step, fixed_terms
from countfit.inference.analysis import Analysis
from countfit.inference.step import Step, using
from countfit.model.fitted import FittedModel

FEW_ZEROS = 5  # expected; below this their number is taken as Poisson
CONTINUITY = 0.25  # the correction for the number of zeros being whole
SMALL_SHARE = 0.05  # of the expected zeros, or of the other counts if those are fewer


def count_zeros(analysis: Analysis) -> Array:
    """Observed and expected zeros; then their weighted difference, and its variance with known parameters."""
    return analysis.rows.sum(partial(_zero_sums, analysis.fitted, analysis.new_counts))


def _zero_sums(fitted: FittedModel, distribution: Likelihood, block: Block) -> Array:
    is_zero, chance = 1.0 * (block.y.values == 0), np.full(len(block), np.nan)
    if distribution.family.is_count:
        chance = distribution.pmf(0.0, fitted.predictors(block))
    variance = block.total(chance * (1 - chance) * block.row_weights)
    return np.array([block.tally(is_zero), block.tally(chance), block.total(is_zero - chance), variance])


def _test(analysis: Analysis, seed: int) -> tuple[float, float, float, float]:
    """Observed, expected, z and p."""
    observed, expected, gap, variance = count_zeros(analysis)
    if (moments := moments_of(analysis, seed)) is None:
        return observed, expected, np.nan, np.nan
    moment, unit = moments["zeros"], analysis.design.totals.mean_weight
    if np.isnan(moment.share):  # fitted effects follow their rows, which shifts the number to expect
        expected = max(expected + moment.bias * analysis.nobs / moment.count, 0.0)
    else:  # the simulation may have seen a sample, but the count is of all rows
        moment = replace(moment, gap=gap / unit, variance=moment.share * variance / unit**2)
    excess = moment.gap - moment.bias
    corrected = np.sign(excess) * max(abs(excess) - CONTINUITY, 0.0)
    moment = replace(moment, gap=corrected, bias=0.0)
    if expected < FEW_ZEROS:
        upper = gammainc(observed, max(expected, 1e-300)) if observed else 1.0
        lower = gammaincc(observed + 1, expected)
        return observed, expected, moment.z, float(min(2 * upper, 2 * lower, 1.0))
    return observed, expected, moment.z, moment.two_sided


def check_zeros(analysis: Analysis, seed: int) -> Check:
    if analysis.asked.support.lowest > 0:
        return Check.untested("A truncated model has no zeros to check.")
    observed, expected, z, p = _test(analysis, seed)
    details = {"observed": observed, "expected": expected}
    counts = f"{observed:,.0f} observed, {expected:,.1f} expected"
    check = partial(Check, z, p, method="zeros against their simulated distribution", details=details)
    if p >= LEVEL:
        return check(f"The zeros are as many as the model expects: {counts}.")
    reading = f"There are too {'few' if observed < expected else 'many'} zeros: {counts}."
    if abs(observed - expected) < SMALL_SHARE * min(expected, analysis.nobs - expected):
        return check(f"{reading} The misfit is small.", is_small=True)
    if not observed:
        step = Step("if zeros could not be recorded, use truncated=True", truncated=True)
        return check(reading, best_step(analysis, [step]), depth=Depth.CAUSE_OF_SPREAD)
    if other := better_family(analysis):
        _, allowed, z_allowed, p_allowed = _test(other, seed)
        allowed *= observed / max(count_zeros(other)[0], 1) if other.nobs < analysis.nobs else 1
        details |= {"expected_negbin": allowed, "p_negbin": p_allowed}
        expects = f"the {other.family.title} expects {allowed:,.1f}"
        if p_allowed >= LEVEL or z_allowed * z < 0:
            step = best_step(analysis, [using(family=other.family.name)])
            reading += f" The dispersion explains them: {expects}."
            return check(reading, step.within(after="These zeros need no model of their own."))
        reading += f" The dispersion does not explain them: {expects}."
    depth = Depth.SYMPTOM if observed < expected else Depth.CAUSE_OF_SPREAD
    return check(reading, best_step(analysis, _zero_parts(analysis, bool(observed > expected))), depth=depth)


def _zero_parts(analysis: Analysis, too_many: bool) -> list[Step]:
    """A hurdle can match any number of zeros, and inflation only more."""
    terms, options = fixed_terms(analysis), analysis.request.options
    if "hurdle" in options:
        return [] if analysis.design.spec.formulas[ZERO].terms else [using(hurdle=terms)]
    if "inflation" in options:
        return [using(hurdle=terms, inflation=None)]
    return [using(inflation="~ 1"), using(hurdle=terms)] if too_many else [using(hurdle=terms)]
