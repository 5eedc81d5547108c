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
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.errors.estimators import errors_of

NAMES = ("dispersion", "zeros", "fit", "outliers", "curvature", "omitted")


@remembered
@np.errstate(all="ignore")
def run_checks(analysis: Analysis, seed: int) -> dict[str, Check]:
    problem, family, source = analysis.problem, analysis.family, analysis.request.source
    is_robust, columns = errors_of(analysis).is_robust, source.names if source and source.in_memory else None
    if analysis.df_resid < 1 or not analysis.scale > 0:
        exact = Check.untested("The model fits every row exactly, so nothing is left to check.")
        return dict.fromkeys(NAMES, exact)

    @cache
    def negbin() -> Analysis | None:
        """The same model with room for overdispersion, if this one has none."""
        if type(family) is not Poisson:
            return None
        try:
            return analysis.refit(problem.with_family(NegBin(link=family.link)))
        except ConvergenceError:
            return None

    with one_blas_thread():
        checks = [
            *_distribution_checks(analysis, negbin, is_robust, seed),
            check_outliers(analysis),
            *check_additions(analysis, columns),
        ]
    return dict(zip(NAMES, checks, strict=True))


def _distribution_checks(
    analysis: Analysis, negbin: Callable[[], Analysis | None], is_robust: bool, seed: int
) -> list[Check]:
    """Dispersion, zeros and fit."""
    if analysis.family.support.binary:
        reason = "A response of 0 or 1 has the spread that its mean implies, so this cannot fail."
        return [Check.untested(reason)] * 3
    moments = simulate_moments(analysis, seed) if analysis.family.is_count else None
    dispersion = check_dispersion(analysis, moments, negbin, is_robust)
    if moments is None:
        return [dispersion, *_without_simulation(analysis)]
    zeros = check_zeros(analysis, moments["zeros"], negbin, seed)
    return [dispersion, zeros, check_fit(analysis, moments["fit"])]


def _without_simulation(analysis: Analysis) -> list[Check]:
    if analysis.family.is_count:
        reason = "The model is too large for the refits of the groups' effects that a test would need."
        step = "Check a subset of whole groups."
    else:
        reason = f"The {analysis.family.name} family gives counts no probabilities, so this cannot be tested."
        step = "Fit a family that does, such as 'negbin', to test it."
    observed, expected = count_zeros(analysis)[:2]
    classical = classical_fit(analysis, is_valid=False)
    return [
        Check.untested(reason, step, observed=observed, expected=expected),
        Check.untested(reason, step, **classical),
    ]
