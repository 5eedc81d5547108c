"""Find the highest peak, not merely a peak.

Each likelihood starts from the fit of a simpler one: a dispersion from the Poisson fit, inflation from
the fit without it, a random intercept from the fit without that.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.design.sample import Thinning, regroup
from countfit.design.spec import DISPERSION
from countfit.families import Likelihood
from countfit.latent.strategy import Point
from countfit.linalg import Information
from countfit.optimize import starts
from countfit.optimize.climb import Peak, ascend
from countfit.optimize.newton import Stop
from countfit.optimize.problem import Problem
from countfit.optimize.rank import DependentColumns, are_independent, require_independent_side_parts

LARGE = 24_000  # rows from which a sample pays
ROUGH_GAIN = 1e-4  # a peak is known well enough to compare or to start from
SAMPLE_GAIN = 0.05
MOST_BALANCES = 4
SMALL_DEVIATION = 0.05
DECISIVE = 12.0  # a lead in the sample's log-likelihood that more rows will not overturn


def _rough_gain(problem: Problem) -> float:
    """A sample's peak is itself some way from the true one, and further with each coefficient."""
    if not problem.sampled:
        return ROUGH_GAIN
    width = problem.layout.width if _is_simplest(problem) else 1  # other peaks have rivals to be ranked with
    return SAMPLE_GAIN * width * problem.design.totals.count / problem.sampled


def _climb_roughly(problem: Problem, start: Array | Callable[[], Point]) -> Peak:
    return ascend(problem, start, problem.tolerances._replace(gain=_rough_gain(problem), drift=1e-3))


def ranked(peaks: list[Peak]) -> list[Peak]:
    """Highest first, one of each height."""
    gap = 20 * min(_rough_gain(peak.problem) for peak in peaks) * peaks[0].problem.unit
    usable = [peak for peak in peaks if np.isfinite(peak.climb.value)] or peaks
    kept: list[Peak] = []
    for peak in sorted(usable, key=lambda peak: -peak.climb.value):
        alike = [other for other in kept if other.problem.likelihood == peak.problem.likelihood]
        if not alike or alike[-1].climb.value - peak.climb.value > gap:
            kept.append(peak)
    return kept


def restart(problem: Problem, peak: Peak) -> Array:
    """A start for `problem` from the peak of a related one."""
    parameters = peak.climb.parameters
    if peak.step_size > 0.1:
        parameters = starts.pulled_back(peak.problem, parameters)
    start = problem.layout.carry(parameters, peak.problem.layout)
    if problem.likelihood.family.has_poisson_limit and DISPERSION not in peak.problem.layout.spans:
        start = starts.with_dispersion(problem, start, 0.1)
    if problem.latent is not peak.problem.latent:
        start[problem.layout.variances] = problem.latent.variance_starts()[0]
    return start


def explore(problem: Problem) -> list[Peak]:
    """The peaks that the starts lead to, highest first. Raises `DependentColumns`, if they may be."""
    require_independent_side_parts(problem)
    if _is_simplest(problem) and not problem.sampled:  # its one peak may as well be climbed to the top
        return [ascend(problem, partial(_first_point, problem), problem.first_tolerances)]
    is_direct = problem.latent.is_dear or (
        problem.latent.variance_count and not problem.likelihood.is_mixture
    )
    peaks = _from_ungrouped(problem) if is_direct else _rough_peaks(problem, {})
    if (
        problem.latent.variance_count
        and peaks[0].climb.stop is not Stop.FAILED
        and _is_near_no_variation(peaks[0])
    ):
        # No variation between groups is often a peak, and there may be a higher one beyond a valley.
        for variances in problem.latent.variance_starts()[1:]:
            start = restart(problem, peaks[0])
            start[problem.layout.variances] = variances
            peaks = ranked([*peaks, _climb_roughly(problem, start)])
    return peaks


def _from_ungrouped(problem: Problem) -> list[Peak]:
    """From the same likelihood without its random terms. Its Poisson limit is fitted only if near."""
    thinned = problem.ungrouped()
    if problem.design.totals.rows >= LARGE:
        size = max(30 * problem.design.column_count, 4_000)
        kept = {part: problem.columns(part).columns for part in problem.design.parts}
        blocks = problem.rows.gather(Thinning(problem.design, kept, size), list)
        thinned = replace(
            thinned, rows=regroup(blocks, LARGE), sampled=sum(map(len, blocks)), known_magnitudes={}
        )
    firsts = [restart(problem, peak) for peak in explore(thinned)[: 1 + problem.likelihood.is_mixture]]
    peaks = ranked([ascend(problem, start, problem.tolerances._replace(drift=1e-3)) for start in firsts])
    if not np.isfinite(peaks[0].climb.value):
        return _rough_peaks(problem, {})
    if problem.likelihood.family.has_poisson_limit and _is_vague(peaks[0], problem.layout.spans[DISPERSION]):
        poisson = _climb_roughly(problem.as_poisson(), restart(problem.as_poisson(), peaks[0]))
        peaks = ranked([*peaks, *from_poisson(problem, poisson)])
    return peaks


def _is_vague(peak: Peak, span: slice) -> bool:
    """Whether the data leave some of these coefficients' predictors uncertain by a half or more."""
    information = peak.climb.point.information
    if information is None:
        return True
    return not (information.inverse.diagonal()[span] * peak.problem.unit < 0.25).all()


def _is_near_no_variation(peak: Peak) -> bool:
    problem, span = peak.problem, peak.problem.layout.variances
    sizes = abs(peak.climb.parameters[span]) * problem.latent.variance_scales()
    is_deviation = problem.latent.variance_starts()[0] != 0
    return bool((sizes[is_deviation] < SMALL_DEVIATION).any()) and problem.design.totals.rows < LARGE


def _is_simplest(problem: Problem) -> bool:
    return not (
        DISPERSION in problem.likelihood.parts
        or problem.latent.variance_count
        or problem.likelihood.is_mixture
    )


def _rough_peaks(problem: Problem, known: dict[Likelihood, list[Peak]]) -> list[Peak]:
    """Rough peaks. `known` holds those of simpler likelihoods, which several others can start from."""
    likelihood = problem.likelihood
    if likelihood in known:
        return known[likelihood]
    peaks = [_climb_roughly(problem, partial(_first_point, problem))] if _is_simplest(problem) else []
    if DISPERSION in likelihood.parts:
        peaks += from_poisson(problem, _rough_peaks(problem.as_poisson(), known)[0])
    elif problem.latent.variance_count:
        ungrouped = explore(problem.ungrouped())
        peaks += [_climb_roughly(problem, restart(problem, peak)) for peak in ungrouped[:2]]
    if likelihood.is_mixture:
        start = restart(problem, _rough_peaks(problem.using(likelihood.family), known)[0])
        tried = starts.mixture_starts(problem, start)[: 2 if problem.latent.variance_count else None]
        peaks += [_climb_roughly(problem, start) for start in tried]
    known[likelihood] = ranked(peaks)
    return known[likelihood]


def _first_point(problem: Problem) -> Point:
    """The first information is a weighted Gram matrix, so it shows for free whether the columns are sound."""
    point = problem.evaluate(starts.first_start(problem), 2)
    if not (problem.is_full_rank or _is_sound(point.information)):
        raise DependentColumns
    for _ in range(MOST_BALANCES if problem.latent.effect_count else 0):
        point, is_near = starts.nearer_by_balance(problem, point)
        if is_near:
            break
    return point


def _is_sound(gram: Information | None) -> bool:
    return gram is not None and gram.is_finite() and are_independent(gram, roughly=True)


def from_poisson(problem: Problem, poisson: Peak, thorough: bool = True) -> list[Peak]:
    """The peaks of a family with a dispersion, among them the Poisson's own if that is its limit."""
    start = problem.layout.carry(poisson.climb.parameters, poisson.problem.layout)
    peaks = [_climb_roughly(problem, each) for each in starts.dispersion_starts(problem, start)]
    if not problem.likelihood.family.has_poisson_limit:
        return peaks
    # Near the Poisson fit, a peak of strong dispersion can hide behind badly placed means.
    lead = max((peak.climb.value - poisson.climb.value for peak in peaks), default=0.0)
    if thorough and lead < DECISIVE * problem.unit and problem.design.totals.rows < LARGE:
        peaks.append(_climb_roughly(problem, starts.with_dispersion(problem, start, 1.0)))
    elif not peaks and DISPERSION in problem.design.parts:
        peaks.append(_climb_roughly(problem, starts.with_dispersion(problem, start, 0.1)))
    return [poisson, *peaks]
