"""The test of a model against a larger one that contains it. It follows the larger fit's errors."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.encode import encode
from countfit.design.syntax import Node
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.errors.covariance import JointTest
from countfit.inference.errors.estimators import errors_of
from countfit.inference.nesting import boundary_count, integrated_alike, restrictions, same_rows
from countfit.inference.smooths import curve_contrasts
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
            f"{second.nobs:,} observations), so they cannot be compared. "
            "Drop incomplete rows first, then fit both."
        )
    df = _size(both_chosen, large) - _size(both_chosen, small)
    if _curves(large) - _curves(small):  # choosing a curve's smoothness uses about one more
        df = max(round(df + large.fitted.smooth_edf - small.fitted.smooth_edf) + 1, 1)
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
    found = None
    if is_finite and errors.is_robust and is_plain:
        found = restrictions(small, large)
    elif is_finite and errors.is_robust and large.design.has_smooths and not edges:
        found = _added_terms(small, large)
    if found is not None and len(found[1]):
        test = errors.joint(*found)
        return ModelTest(f"Wald test with {errors.method}", test, test.p, False)
    if both_chosen and small.asked != large.asked and small.asked.zeros == large.asked.zeros:
        small = small.refit(small.problem.with_family(large.asked.family))  # so that only the terms differ
    small = integrated_alike([small, large])[0]
    uses_maximum = large.family.is_count or errors.is_robust
    gain = large.maximum - small.maximum if uses_maximum else large.loglik - small.loglik
    deviance = max(2 * gain, 0.0)
    name, test = "Likelihood-ratio test", JointTest(deviance, df, np.inf, chi_squared(deviance, df))
    if not is_finite and errors.is_default and not edges:
        name = "Likelihood-ratio test, adjusted for estimates that are infinite"
        test = deviance_test(large, deviance, df, True)
    elif large.design.random and (effect := large.design.totals.design_effect) > 1:
        name = "Likelihood-ratio test, scaled to allow for the weights"
        test = JointTest(deviance / effect, df, np.inf, chi_squared(deviance / effect, df))
    elif errors.is_robust and not large.design.random:
        statistic = deviance / _design_effect(small, large, deviance)
        name = f"Likelihood-ratio test, scaled to allow for {errors.method}"
        test = JointTest(statistic, df, errors.df, chi_squared(statistic, df, errors.df))
    p = on_boundary(test.statistic, df, test.residual_df) if edges else test.p
    return ModelTest(name, test._replace(p=p), test.p, bool(edges))


def _size(is_chosen: bool, analysis: Analysis) -> int:
    """Apart from smooths. Where countfit chose both families, their parameters are not being tested."""
    layout = analysis.fitted.layout
    count = analysis.coefficient_count + layout.size - layout.width if is_chosen else analysis.parameter_count
    return round(count - analysis.fitted.smooth_edf)


def _curves(analysis: Analysis) -> set[tuple[str, Node, str]]:
    parts = analysis.design.parts.items()
    return {(part, curve.term.call, curve.name) for part, linear in parts for curve in linear.curves}


def _added_terms(small: Analysis, large: Analysis) -> tuple[Array, Array] | None:
    """As `restrictions`, for models with smooths. None unless the larger only adds terms to the smaller."""
    fitted, names, curves = large.fitted, set(small.coefficients.names), _curves(small)
    rest = [
        (each.design.spec.offset_columns, each.absorbed_count, _variance_count(each))
        for each in (small, large)
    ]
    if not (names <= set(fitted.coefficients.names) and curves <= _curves(large)) or rest[0] != rest[1]:
        return None
    is_new = ~np.isin(fitted.coefficients.names, list(names)) & ~fitted.coefficients.aliased
    lines, values = [fitted.coefficients.gradients[is_new]], [fitted.coefficients.values[is_new]]
    for own in curve_contrasts(fitted):
        if (own.part, own.curve.term.call, own.curve.name) not in curves:
            lines.append(own.gradients)
            values.append(own.values)
    return np.concatenate(lines), np.concatenate(values)


def _variance_count(analysis: Analysis) -> int:
    return analysis.fitted.layout.size - analysis.fitted.layout.width


def _design_effect(small: Analysis, large: Analysis, deviance: float) -> float:
    """How much more the log-likelihood ratio varies between clusters than the model says (Rao and Scott)."""
    clusters = errors_of(large).clusters
    if small.absorbed_count != large.absorbed_count or not deviance > 0:
        return large.fallback_scale * large.design.totals.design_effect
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
