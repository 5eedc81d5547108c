"""Run every check that suits a model."""

from dataclasses import replace

import numpy as np

from countfit.data.threads import one_blas_thread
from countfit.diagnostics.check import Check, Depth
from countfit.diagnostics.curves import check_basis, check_curvature
from countfit.diagnostics.dispersion import check_dispersion
from countfit.diagnostics.goodness import check_fit, classical_fit
from countfit.diagnostics.groups import check_group_zeros, check_slopes
from countfit.diagnostics.outliers import check_outliers
from countfit.diagnostics.reference import moments_of
from countfit.diagnostics.score_tests import ScoreTester
from countfit.diagnostics.serial import check_serial
from countfit.diagnostics.terms import check_exposure, check_interaction
from countfit.diagnostics.unused import check_omitted
from countfit.diagnostics.zeros import check_zeros, count_zeros
from countfit.inference.advice import best_step, is_zero_or_one
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.errors.estimators import errors_of
from countfit.inference.step import NOTHING_TO_DO, Step, using

OF_DISTRIBUTION = ("dispersion", "zeros", "fit")
ALWAYS = (*OF_DISTRIBUTION, "outliers", "curvature", "omitted", "serial")
OF_TERMS = {
    "curvature": check_curvature,
    "basis": check_basis,
    "omitted": check_omitted,
    "interaction": check_interaction,
    "exposure": check_exposure,
    "slopes": check_slopes,
    "group_zeros": check_group_zeros,
}


@remembered
@np.errstate(all="ignore")
def run_checks(analysis: Analysis, seed: int) -> dict[str, Check]:
    analysis.problem  # noqa: B018  (a loaded model is refused here)
    if analysis.df_resid < 1 or not analysis.scale > 0:
        exact = Check.untested("The model fits every row exactly, so nothing is left to check.")
        return dict.fromkeys(ALWAYS, exact)
    with one_blas_thread():
        serial = check_serial(analysis)
        time = errors_of(analysis).time or (serial.details["time"] if serial.fired else None)
        tester = ScoreTester.of(analysis, time, seed)
        of_terms = {name: found for name, check in OF_TERMS.items() if (found := check(tester))}
        checks = {**_of_distribution(analysis, seed), "outliers": check_outliers(analysis)}
    return {**_traced(checks), **of_terms, "serial": serial}


def _of_distribution(analysis: Analysis, seed: int) -> dict[str, Check]:
    if analysis.family.support.binary or (analysis.design.spec.trials and is_zero_or_one(analysis)):
        reason = "A response of 0 or 1 has the spread that its mean implies, so this cannot fail."
        return dict.fromkeys(OF_DISTRIBUTION, Check.untested(reason))
    dispersion = check_dispersion(analysis, seed)
    if moments := None if is_zero_or_one(analysis) else moments_of(analysis, seed):
        zeros, fit = check_zeros(analysis, seed), check_fit(analysis, moments["fit"])
    else:
        reason, step = _why_untested(analysis)
        observed, expected = count_zeros(analysis)[:2]
        zeros = Check.untested(reason, step, observed=observed, expected=expected)
        fit = Check.untested(reason, step, **classical_fit(analysis, is_valid=False))
    checks = {"dispersion": dispersion, "zeros": zeros, "fit": fit}
    if analysis.design.absorbed and analysis.family.is_poisson and errors_of(analysis).is_robust:
        # Such estimates and errors rest on the mean alone, and no other distribution can be had.
        return {name: replace(check, is_allowed_for=True) for name, check in checks.items()}
    return checks


def _why_untested(analysis: Analysis) -> tuple[str, Step]:
    if is_zero_or_one(analysis):
        return "The response is only ever 0 or 1, so its mean decides this.", NOTHING_TO_DO
    if analysis.family.is_count:
        return "Too few refits to simulated counts converged for a test.", NOTHING_TO_DO
    reason = f"The {analysis.family.name} family gives counts no probabilities, so this cannot be tested."
    names = ("negbin1", "betabinomial") if analysis.dispersion > 1 else ("compois",)
    return reason, best_step(analysis, [Step(f"to test it, {using(family=n)}", family=n) for n in names])


def _traced(checks: dict[str, Check]) -> dict[str, Check]:
    """A symptom with no remedy of its own takes its cause's, and is small or allowed for if its cause is."""
    causes = [check for check in checks.values() if check.fired and check.depth < Depth.SYMPTOM]
    if not causes:
        return checks
    cause = min(causes, key=lambda check: (check.state != "problem", check.depth))

    def traced(check: Check) -> Check:
        if cause.is_small and "family" in check.next_step.changes:
            reading = f"{check.reading} The misfit is small."
            return replace(check, reading=reading, next_step=NOTHING_TO_DO, is_small=True)
        step = check.next_step if check.next_step.changes or "rows" in check.details else cause.next_step
        return replace(check, next_step=step, is_allowed_for=check.is_allowed_for or cause.is_allowed_for)

    return {
        name: traced(check) if check.fired and check.depth == Depth.SYMPTOM else check
        for name, check in checks.items()
    }
