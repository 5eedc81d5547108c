"""Run every check that suits a model."""

from functools import cache

import numpy as np

from countfit.data.threads import one_blas_thread
from countfit.diagnostics.additions import check_additions
from countfit.diagnostics.bootstrap import simulate_moments
from countfit.diagnostics.check import Check
from countfit.diagnostics.dispersion import check_dispersion
from countfit.diagnostics.goodness import check_fit
from countfit.diagnostics.outliers import check_outliers
from countfit.diagnostics.zeros import check_zeros, count_zeros
from countfit.errors import ConvergenceError
from countfit.families import NegBin, Poisson
from countfit.inference.estimate import Estimate
from countfit.inference.freeze import estimate as fit_estimate
from countfit.inference.tails import chi_squared

NAMES = ("dispersion", "zeros", "fit", "outliers", "curvature", "omitted")


@np.errstate(all="ignore")
def run_checks(estimate: Estimate, is_robust: bool, columns: list[str] | None, seed: int) -> dict[str, Check]:
    base, family = estimate.base, estimate.family
    if estimate.df_resid < 1 or not estimate.scale > 0:
        return dict.fromkeys(
            NAMES, Check.untested("The model fits every row exactly, so nothing is left to check.")
        )

    @cache
    def negbin() -> Estimate | None:
        """The same model with room for overdispersion, if this one has none."""
        if type(family) is not Poisson:
            return None
        try:
            return fit_estimate(base.using(estimate.asked.with_family(NegBin(link=family.link))))
        except ConvergenceError:
            return None

    with one_blas_thread():
        if family.support.binary:
            own = [
                Check.untested(
                    "A response of 0 or 1 has the spread that its mean implies, so this cannot fail."
                )
            ] * 3
        else:
            moments = simulate_moments(estimate, seed) if family.is_count else None
            own = [check_dispersion(estimate, moments, negbin, is_robust)]
            if moments is None:
                own += _without_simulation(estimate)
            else:
                own += [
                    check_zeros(estimate, moments["zeros"], negbin, seed),
                    check_fit(estimate, moments["fit"]),
                ]
        checks = [*own, check_outliers(estimate), *check_additions(estimate, columns)]
    return dict(zip(NAMES, checks, strict=True))


def _without_simulation(estimate: Estimate) -> list[Check]:
    if estimate.family.is_count:
        reason = (
            "A test would need refits of the groups' effects, "
            "which takes at most 20,000 rows and no frequency=."
        )
        step = "Check a subset of whole groups."
    else:
        reason = f"The {estimate.family.name} family gives counts no probabilities, so this cannot be tested."
        step = "Fit a family that does, such as 'negbin', to test it."
    observed, expected = count_zeros(estimate)[:2]
    classical = chi_squared(estimate.deviance, estimate.df_resid)
    return [
        Check.untested(reason, step, observed=observed, expected=expected),
        Check.untested(
            reason,
            step,
            deviance=estimate.deviance,
            df=estimate.df_resid,
            classical_p=classical,
            classical_is_valid=False,
        ),
    ]
