"""The test of a model against a larger one that contains it. It follows the larger fit's errors."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.encode import encode
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.errors.covariance import JointTest
from countfit.inference.errors.estimators import errors_of
from countfit.inference.nesting import boundary_count, restrictions, same_rows
from countfit.inference.tails import chi_squared, on_boundary
from countfit.inference.term_tests import deviance_test


class ModelTest(NamedTuple):
    name: str
    test: JointTest
    p_unhalved: float
    boundary: bool


def nested_test(first: Analysis, second: Analysis) -> ModelTest:
    both_chosen = bool(first.request.reason and second.request.reason)
    small, large = sorted(
        (first, second),
        key=lambda each: (each.design.column_count * each.design.has_smooths, _size(both_chosen, each)),
    )
    is_robust = any(errors_of(each).is_robust for each in (small, large))
    if not (is_robust or (small.family.has_likelihood and large.family.has_likelihood)):
        raise CountfitError(
            "A quasi family has no likelihood, so there is no likelihood ratio. Use anova() for F tests."
        )
    if not same_rows(small, large):
        raise CountfitError(
            f"The models were fitted to different rows, responses or weights ({first.nobs:,} and "
            f"{second.nobs:,} "
            "observations), so they cannot be compared. Drop incomplete rows first, then fit both."
        )
    df = _size(both_chosen, large) - _size(both_chosen, small)
    if large.design.has_smooths and (small.design.column_count != large.design.column_count or df):
        df = max(df + 1, 1)  # choosing the smoothness uses about one more
    if not df:
        raise CountfitError(
            "The models have as many parameters as each other, so they are not nested. Compare them by AIC."
        )
    edges, errors = boundary_count(small, large, not both_chosen), errors_of(large)
    is_plain = (
        not (edges or large.design.has_smooths)
        and small.absorbed_count == large.absorbed_count
        and df == large.coefficient_count - small.coefficient_count
    )
    is_finite = np.isfinite(large.coefficients.values[~large.coefficients.aliased]).all()
    if errors.is_robust and is_plain and is_finite and len((found := restrictions(small, large))[1]):
        test = errors.joint(*found)
        return ModelTest(f"Wald test with {errors.method}", test, test.p, False)
    if both_chosen and small.asked != large.asked and small.asked.zeros == large.asked.zeros:
        small = small.refit(small.problem.with_family(large.asked.family))  # so that only the terms differ
    deviance = max(
        2
        * (
            large.maximum - small.maximum
            if large.family.is_count or errors.is_robust
            else large.loglik - small.loglik
        ),
        0.0,
    )
    name, test = "Likelihood-ratio test", JointTest(deviance, df, np.inf, chi_squared(deviance, df))
    if not is_finite and errors.is_default and not edges:
        name, test = (
            "Likelihood-ratio test, adjusted for estimates that are infinite",
            deviance_test(large, deviance, df, True),
        )
    elif errors.is_robust and not large.design.random:
        statistic = deviance / _design_effect(small, large, deviance)
        name = f"Likelihood-ratio test, scaled to allow for {errors.method}"
        test = JointTest(statistic, df, errors.df, chi_squared(statistic, df, errors.df))
    p = on_boundary(test.statistic, df, test.residual_df) if edges else test.p
    return ModelTest(name, test._replace(p=p), test.p, bool(edges))


def _size(is_chosen: bool, analysis: Analysis) -> int:
    """Where countfit chose both families, their parameters are not what the user is testing."""
    layout = analysis.fitted.layout
    return round(
        analysis.coefficient_count + layout.size - layout.width if is_chosen else analysis.parameter_count
    )


def _design_effect(small: Analysis, large: Analysis, deviance: float) -> float:
    """How much more the log-likelihood ratio varies between clusters than the model says (Rao and Scott)."""
    clusters = errors_of(large).clusters
    if small.absorbed_count != large.absorbed_count or not deviance > 0:
        return large.fallback_scale
    models = small.fitted, large.fitted

    def gains(block: Block) -> Array:
        blocks = replace(encode(models[0].design, block.frame), y=block.y), block
        before, after = (
            m.likelihood.derivatives(b.y, m.own_predictors(b), 0).value
            for m, b in zip(models, blocks, strict=True)
        )
        return block.spread(after - before) * block.row_weights

    def by_cluster(name: str, block: Block) -> Array:
        return block.groups[name].totals((gains(block) - mean) * block.repeats)

    mean = deviance / 2 / large.nobs
    spreads = [large.rows.sum(lambda block: block.tally((gains(block) - mean) ** 2))]
    for name in clusters:
        totals = large.rows.sum(partial(by_cluster, name))
        spreads.append(totals @ totals * len(totals) / (len(totals) - 1))
    return max(max(spreads) / deviance, large.design.totals.mean_weight)
