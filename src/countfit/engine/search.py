"""Find the highest peak, not merely a peak.

Each likelihood starts from the fit of a simpler one: a dispersion from the Poisson fit, inflation from
the fit without it, a random intercept from the fit without that. Large data are explored on a sample,
and only the promising peaks are climbed on all rows.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.model import Model
from countfit.design.sample import Thinning, regroup
from countfit.design.spec import DISPERSION, MEAN
from countfit.engine import starts
from countfit.engine.linear import Information
from countfit.engine.newton import Climb, Point, Precision, Stop, maximize
from countfit.engine.problem import Problem
from countfit.engine.rank import is_sound
from countfit.families import DispersedFamily, Likelihood, Poisson, Wrapper

LARGE = 24_000  # rows from which a sample pays
SCOUTING_GAIN = 1e-4  # a peak is known well enough to compare or to start from
SAMPLE_GAIN = 0.05
DECISIVE = 12.0  # a lead in the sample's log-likelihood that more rows will not overturn
MOST_FINALISTS = 3


class Unsound(Exception):
    """The columns may be dependent, and must be examined before any climbing."""


class Peak(NamedTuple):
    problem: Problem
    climb: Climb

    @property
    def step_size(self) -> float:
        """How far the next step would move a linear predictor."""
        return float(abs(self.climb.step * self.problem.precision.scales).max(initial=0))


class Lead(NamedTuple):
    """A peak of the sample, small enough to travel."""

    likelihood: Likelihood
    parameters: Array
    information: Information | None


def ascend(
    problem: Problem,
    start: Array | Point,
    precision: Precision | None = None,
    guess: Information | None = None,
) -> Peak:
    precision = precision or problem.precision
    if problem.likelihood.family.needs_positive_predictor:
        return _ascend_inside(problem, start.parameters if isinstance(start, Point) else start)
    thrifty = problem.is_thrifty or (problem.rows.in_memory and guess is not None)
    return Peak(problem, maximize(problem.evaluate, start, precision, guess=guess, thrifty=thrifty))


def _ascend_inside(problem: Problem, start: Array) -> Peak:
    """Identity and square-root links: weaken a barrier at a mean of zero until the maximum stops moving."""
    best, iterations = None, 0
    precision = problem.precision._replace(step=1e-10, gain=1e-20)
    for barrier in 10.0 ** np.arange(-2, -19, -2):
        climb = maximize(replace(problem, barrier=barrier * problem.response_unit).evaluate, start, precision)
        iterations += climb.iterations
        if best is not None and climb.stop is Stop.FAILED and barrier < 1e-9:
            break
        moved = abs((climb.point.parameters - start) * precision.scales).max(initial=0)
        best, start = climb, climb.point.parameters
        if climb.stop is Stop.FAILED or (moved < 1e-9 and barrier < 1e-9):
            break
    assert best is not None
    point = best.point._replace(value=problem.evaluate(start, 0).value)
    return Peak(problem, Climb(point, best.step * (best.stop is not Stop.CONVERGED), best.stop, iterations))


def has_poisson_limit(likelihood: Likelihood) -> bool:
    """Whether the Poisson lies at an end of the dispersion's range, where no climb can arrive."""
    family = likelihood.family
    return isinstance(family, DispersedFamily) and family.given is None and bool(np.isinf(family.poisson_at))


def poisson_version(problem: Problem) -> Problem:
    return problem.using(problem.likelihood.with_family(Poisson(link=problem.likelihood.family.link)))


def _scouting_gain(problem: Problem) -> float:
    """A sample's peak is itself some way from the true one, so a rough one will do."""
    return SAMPLE_GAIN * problem.model.census.count / problem.sampled if problem.sampled else SCOUTING_GAIN


def _scout(problem: Problem, start: Array | Point) -> Peak:
    return ascend(problem, start, problem.precision._replace(gain=_scouting_gain(problem), drift=1e-3))


def _ranked(peaks: list[Peak]) -> list[Peak]:
    """Highest first, one of each height."""
    gap = 20 * _scouting_gain(peaks[0].problem) * peaks[0].problem.precision.unit
    usable = [peak for peak in peaks if np.isfinite(peak.climb.value)] or peaks
    ranked: list[Peak] = []
    for peak in sorted(usable, key=lambda peak: -peak.climb.value):
        alike = [other for other in ranked if other.problem.likelihood == peak.problem.likelihood]
        if not alike or alike[-1].climb.value - peak.climb.value > gap:
            ranked.append(peak)
    return ranked


def _restart(problem: Problem, peak: Peak) -> Array:
    """A start for `problem` from the peak of a related one."""
    parameters = peak.climb.parameters
    if peak.step_size > 0.1:
        parameters = starts.pulled_back(peak.problem, parameters)
    start = problem.layout.carry(parameters, peak.problem.layout)
    if has_poisson_limit(problem.likelihood) and DISPERSION not in peak.problem.layout.spans:
        start = starts.with_dispersion(problem, start, 0.1)
    if problem.has_group and not peak.problem.has_group:
        start[-1] = 0.5
    return start


def explore(problem: Problem, known: dict[Likelihood, list[Peak]] | None = None) -> list[Peak]:
    """The peaks that the starts lead to, roughly located, highest first."""
    is_last, known = known is None and not problem.sampled, {} if known is None else known
    likelihood = problem.likelihood
    if likelihood in known:
        return known[likelihood]
    peaks: list[Peak] = []
    if DISPERSION in likelihood.parts:
        peaks += _from_poisson(problem, explore(poisson_version(problem), known)[0])
    elif problem.has_group:
        flat = find_peaks(replace(problem, has_group=False))
        peaks += [_scout(problem, _restart(problem, peak)) for peak in flat[:2]]
    if isinstance(likelihood, Wrapper) and likelihood.is_mixture:
        start = _restart(problem, explore(problem.using(likelihood.counts), known)[0])
        tried = starts.mixture_starts(problem, start)[: 2 if problem.has_group else None]
        peaks += [_scout(problem, start) for start in tried]
    if not peaks:
        first = _first_point(problem)
        peaks = [ascend(problem, first, first_precision(problem)) if is_last else _scout(problem, first)]
    known[likelihood] = _ranked(peaks)
    return known[likelihood]


def _first_point(problem: Problem) -> Point:
    """The first information is a weighted Gram matrix, so it shows for free whether the columns are sound."""
    point = problem.evaluate(starts.first_start(problem), 2)
    if not problem.is_vetted and not (
        point.information and point.information.is_finite() and is_sound(point.information)
    ):
        raise Unsound
    return point


def first_precision(problem: Problem) -> Precision:
    """With one predictor a separation can be proved, so it is looked for at the first sign."""
    return problem.precision._replace(drift=1e-3) if len(problem.layout.spans) == 1 else problem.precision


def _from_poisson(problem: Problem, poisson: Peak, thorough: bool = True) -> list[Peak]:
    start = problem.layout.carry(poisson.climb.parameters, poisson.problem.layout)
    peaks = [_scout(problem, each) for each in starts.dispersion_starts(problem, start)]
    if not has_poisson_limit(problem.likelihood):
        return peaks
    # Near the Poisson fit, a peak of strong dispersion can hide behind badly placed means.
    lead = max((peak.climb.value - poisson.climb.value for peak in peaks), default=0.0)
    if thorough and lead < DECISIVE * problem.precision.unit and problem.model.census.rows < LARGE:
        peaks.append(_scout(problem, starts.with_dispersion(problem, start, 1.0)))
    elif not peaks and DISPERSION in problem.model.designs:
        peaks.append(_scout(problem, starts.with_dispersion(problem, start, 0.1)))
    return [poisson, *peaks]


def sample_size(problem: Problem) -> int | None:
    """How many rows to explore on, or None for all of them."""
    rows, likelihood = problem.model.census.rows, problem.likelihood
    if problem.has_group or problem.layout.effect_count or likelihood.family.needs_positive_predictor:
        return None
    least = 30 * sum(design.width for design in problem.model.designs.values())
    share = 50 if isinstance(likelihood, Wrapper) else 16
    size = max(least, 4_000, min(rows // share, 60_000))
    if not problem.rows.in_memory:  # a better start saves a pass
        return min(max(size, min(rows // share, 200_000)), rows) if size < 250_000 else None
    return size if rows >= max(LARGE, 4 * size) else None


def _explore_sample(
    likelihood: Likelihood, model: Model, blocks: list[Block]
) -> tuple[list[Lead], bool, dict[str, Array]] | None:
    """The promising peaks, whether they clearly beat the Poisson limit, and the sizes of the columns."""
    rows = regroup(blocks, model.block_rows)
    problem = Problem(likelihood, model, rows, sampled=sum(map(len, blocks)))
    try:
        peaks = _vet_and_explore(problem)
    except Unsound:
        return None
    unit = problem.precision.unit * model.census.count / problem.sampled
    close = [peak for peak in peaks if peaks[0].climb.value - peak.climb.value < DECISIVE * unit]
    leads = []
    for peak in close[:MOST_FINALISTS]:
        start = _restart(peak.problem, peak)
        information = peak.climb.point.information
        is_peak = (start == peak.climb.parameters).all() and information is not None and is_sound(information)
        leads.append(Lead(peak.problem.likelihood, start, information if is_peak else None))
    poisson = [peak for peak in close if peak.problem.likelihood != likelihood]
    if poisson and all(lead.likelihood == likelihood for lead in leads):
        leads.append(Lead(poisson[0].problem.likelihood, _restart(poisson[0].problem, poisson[0]), None))
    return leads, not poisson, problem.shared


def informed(likelihood: Likelihood, part: str, block: Block) -> Array:
    """1 for the rows that say anything about the part."""
    return 1.0 * block.spread(likelihood.informs(part, block.y.values))


def _climb_leads(problem: Problem, leads: list[Lead], clearly_dispersed: bool) -> list[Peak]:
    """Follow the sample's leads on all rows."""
    if not clearly_dispersed:
        # Near the Poisson limit, the scan on all rows places the dispersion better than the sample did.
        leads = [lead for k, lead in enumerate(leads) if not k or lead.likelihood != problem.likelihood]
    peaks = []
    for lead in leads:
        own = problem.using(lead.likelihood)
        peaks.append(ascend(own, lead.parameters, first_precision(own), lead.information))
        if not np.isfinite(peaks[-1].climb.value):  # the sample's peak is impossible for some other row
            return explore(problem)
    if not clearly_dispersed:
        poisson = next(peak for peak in _ranked(peaks) if peak.problem.likelihood != problem.likelihood)
        peaks += _from_poisson(problem, poisson, thorough=False)
    return _ranked(peaks)


def _vet_and_explore(problem: Problem) -> list[Peak]:
    if not problem.is_vetted:
        for part in problem.model.designs.keys() & problem.layout.spans.keys() - {MEAN}:
            if not is_sound(problem.gram(part, partial(informed, problem.likelihood, part))):
                raise Unsound
    return explore(problem)


def find_peaks(problem: Problem) -> list[Peak]:
    """Highest first. Raises `Unsound` unless the columns are vetted or plainly independent."""
    size = sample_size(problem)
    if size is None:
        return _vet_and_explore(problem)
    use = partial(_explore_sample, problem.likelihood, problem.model)
    found = problem.rows.gather(Thinning(problem.model, size), use)
    if found is None and problem.is_vetted:  # the sample misses the few rows that tell some columns apart
        return explore(problem)
    if found is None:
        raise Unsound
    problem.shared.update(found[2])
    return _climb_leads(replace(problem, is_vetted=True), *found[:2])
