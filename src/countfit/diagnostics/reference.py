"""What the checks of a model's distribution compare it with: its own simulations, and other families."""

from dataclasses import replace

from countfit.diagnostics.bootstrap import SAMPLE_ROWS, Moment, expanded_moments
from countfit.diagnostics.refits import refitted_moments
from countfit.diagnostics.subset import subset
from countfit.errors import ConvergenceError
from countfit.families import FAMILIES
from countfit.inference.advice import is_usable
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.step import using

REFITTED_ROWS = 15_000  # for the quickest kind of model
RIVALS = ("negbin", "negbin1", "genpois", "betabinomial")  # the more usual first
CLEAR_GAIN = 2.0  # in log-likelihood


def refit_sample(analysis: Analysis) -> Analysis:
    """The analysis itself or, if refits of it would be slow, that of a part of its rows."""
    if not analysis.design.latent:
        return subset(analysis, SAMPLE_ROWS) if analysis.design.totals.rows > SAMPLE_ROWS else analysis
    return subset(analysis, int(REFITTED_ROWS / (analysis.problem.latent.cost * analysis.family.cost) ** 0.5))


@remembered
def moments_of(analysis: Analysis, seed: int) -> dict[str, Moment] | None:
    """None where counts cannot be simulated."""
    if not analysis.family.is_count:
        return None
    if not analysis.design.latent:
        return expanded_moments(analysis, seed)
    return refitted_moments(refit_sample(analysis), seed)


@remembered
def with_family(analysis: Analysis, name: str) -> Analysis | None:
    """`refit_sample` with another family, if it can have that one."""
    if not is_usable(analysis, using(family=name)):
        return None
    sample = refit_sample(analysis)
    family = FAMILIES[name](link=analysis.family.link)
    try:
        other = sample.refit(
            sample.problem.with_family(family.for_trials() if sample.design.spec.trials else family)
        )
    except ConvergenceError:
        return None
    other.request = replace(sample.request, reason="")
    return other


@remembered
def better_family(analysis: Analysis) -> Analysis | None:
    """The likeliest family for overdispersed counts, if it is clearly better than the model's own.

    With absorbed effects the likelihood is a poor guide, and the Poisson's estimates are the safe ones.
    """
    if analysis.design.absorbed or not analysis.family.is_count:
        return None
    best, margin = refit_sample(analysis), CLEAR_GAIN * analysis.design.totals.mean_weight
    own = best
    for other in filter(None, (with_family(analysis, name) for name in RIVALS)):
        best = other if other.maximum > best.maximum + margin else best
    return None if best is own else best
