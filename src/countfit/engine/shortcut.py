"""Explore large data on a weighted sample, and climb only its promising peaks on all rows."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.encode import block_rows
from countfit.design.model import Model
from countfit.design.sample import Thinning, regroup
from countfit.engine.climb import Peak, ascend
from countfit.engine.linear import Information
from countfit.engine.problem import Problem
from countfit.engine.rank import Unsound, is_sound
from countfit.engine.search import DECISIVE, LARGE, explore, from_poisson, ranked, restart
from countfit.families import Likelihood, Wrapper

MOST_FINALISTS = 3


class Lead(NamedTuple):
    """A peak of the sample, small enough to travel."""

    likelihood: Likelihood
    parameters: Array
    information: Information | None


class Findings(NamedTuple):
    leads: list[Lead]
    is_near_poisson: bool  # the Poisson limit is among the best peaks
    shared: dict[Any, Any]  # what the sample showed of the columns


def find_peaks(problem: Problem) -> list[Peak]:
    """As `explore`, but by way of a sample where that pays."""
    size = _sample_size(problem)
    if size is None:
        return explore(problem)
    use = partial(_explore_sample, problem.likelihood, problem.model)
    found = problem.rows.gather(Thinning(problem.model, size), use)
    if found is None and problem.is_vetted:  # the sample misses the few rows that tell some columns apart
        return explore(problem)
    if found is None:
        raise Unsound
    problem.shared.update(found.shared)
    return _follow(replace(problem, is_vetted=True), found)


def _sample_size(problem: Problem) -> int | None:
    """How many rows to explore on, or None for all of them."""
    rows, likelihood = problem.model.census.rows, problem.likelihood
    if problem.has_group or problem.layout.effect_count or likelihood.family.needs_positive_predictor:
        return None
    share = 50 if isinstance(likelihood, Wrapper) else 16
    size = max(30 * problem.model.width, 4_000, min(rows // share, 60_000))
    if not problem.rows.in_memory:  # a better start saves a pass
        return min(max(size, min(rows // share, 200_000)), rows) if size < 250_000 else None
    return size if rows >= max(LARGE, 4 * size) else None


def _explore_sample(likelihood: Likelihood, model: Model, blocks: list[Block]) -> Findings | None:
    """None if the sample's columns are not sound."""
    problem = Problem(likelihood, model, regroup(blocks, block_rows(model)), sampled=sum(map(len, blocks)))
    try:
        peaks = explore(problem)
    except Unsound:
        return None
    unit = problem.unit * model.census.count / problem.sampled
    close = [peak for peak in peaks if peaks[0].climb.value - peak.climb.value < DECISIVE * unit]
    leads = list(map(_lead, close[:MOST_FINALISTS]))
    poisson = [peak for peak in close if peak.problem.likelihood != likelihood]
    if poisson and all(lead.likelihood == likelihood for lead in leads):
        leads.append(_lead(poisson[0]))
    return Findings(leads, bool(poisson), problem.shared)


def _lead(peak: Peak) -> Lead:
    start, information = restart(peak.problem, peak), peak.climb.point.information
    is_top = (start == peak.climb.parameters).all() and information is not None and is_sound(information)
    return Lead(peak.problem.likelihood, start, information if is_top else None)


def _follow(problem: Problem, findings: Findings) -> list[Peak]:
    leads, peaks = findings.leads, []
    if findings.is_near_poisson:  # there, a scan on all rows places the dispersion better than the sample did
        leads = [leads[0], *(lead for lead in leads[1:] if lead.likelihood != problem.likelihood)]
    for lead in leads:
        own = problem.using(lead.likelihood)
        peaks.append(ascend(own, lead.parameters, own.first_precision, lead.information))
        if not np.isfinite(peaks[-1].climb.value):  # the sample's peak is impossible for some other row
            return explore(problem)
    if findings.is_near_poisson:
        poisson = next(peak for peak in ranked(peaks) if peak.problem.likelihood != problem.likelihood)
        peaks += from_poisson(problem, poisson, thorough=False)
    return ranked(peaks)
