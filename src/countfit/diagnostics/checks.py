"""Run every check that suits a model."""

from collections.abc import Callable
from functools import cache

import numpy as np

from countfit.data.threads import one_blas_thread
from countfit.diagnostics.additions import check_additions
from countfit.diagnostics.bootstrap import simulate_moments
from countfit.diagnostics.check import Check
from countfit.diagnostics.dispersion import check_dispersion
from countfit.diagnostics.goodness import check_fit, classical_fit
from countfit.diagnostics.outliers import check_outliers
from countfit.diagnostics.zeros import check_zeros, count_zeros
from countfit.errors import ConvergenceError
from countfit.families import NegBin, Poisson
from countfit.inference.estimate import Estimate
from countfit.inference.freeze import fit_problem

NAMES = ("dispersion", "zeros", "fit", "outliers", "curvature", "omitted")


@np.errstate(all="ignore")
def run_checks(estimate: Estimate, is_robust: bool, columns: list[str] | None, seed: int) -> dict[str, Check]:
    base, family = estimate.base, estimate.family
    if estimate.df_resid < 1 or not estimate.scale > 0:
        exact = Check.untested("The model fits every row exactly, so nothing is left to check.")
        return dict.fromkeys(NAMES, exact)

    @cache
    def negbin() -> Estimate | None:
        """The same model with room for overdispersion, if this one has none."""
        if type(family) is not Poisson:
            return None
        try:
            return fit_problem(base.with_family(NegBin(link=family.link)))
        except ConvergenceError:
            return None

    with one_blas_thread():
        checks = [
            *_distribution_checks(estimate, negbin, is_robust, seed),
            check_outliers(estimate),
            *check_additions(estimate, columns),
        ]
    return dict(zip(NAMES, checks, strict=True))


def _distribution_checks(
    estimate: Estimate, negbin: Callable[[], Estimate | None], is_robust: bool, seed: int
) -> list[Check]:
    """Dispersion, zeros and fit."""
    if estimate.family.support.binary:
        reason = "A response of 0 or 1 has the spread that its mean implies, so this cannot fail."
        return [Check.untested(reason)] * 3
    moments = simulate_moments(estimate, seed) if estimate.family.is_count else None
    dispersion = check_dispersion(estimate, moments, negbin, is_robust)
    if moments is None:
        return [dispersion, *_without_simulation(estimate)]
    zeros = check_zeros(estimate, moments["zeros"], negbin, seed)
    return [dispersion, zeros, check_fit(estimate, moments["fit"])]


def _without_simulation(estimate: Estimate) -> list[Check]:
    if estimate.family.is_count:
        reason = "The model is too large for the refits of the groups' effects that a test would need."
        step = "Check a subset of whole groups."
    else:
        reason = f"The {estimate.family.name} family gives counts no probabilities, so this cannot be tested."
        step = "Fit a family that does, such as 'negbin', to test it."
    observed, expected = count_zeros(estimate)[:2]
    classical = classical_fit(estimate, is_valid=False)
    return [
        Check.untested(reason, step, observed=observed, expected=expected),
        Check.untested(reason, step, **classical),
    ]
