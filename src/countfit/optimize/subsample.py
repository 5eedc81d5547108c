"""Explore large data on a weighted sample, and climb only its promising peaks on all rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.data.table import Blocks
from countfit.design.block import Block
from countfit.design.encode import block_rows
from countfit.design.sample import Thinning, regroup
from countfit.families import Likelihood
from countfit.latent.strategy import NO_LATENT_TERMS
from countfit.linalg import Information
from countfit.optimize.climb import Peak, ascend
from countfit.optimize.problem import Problem
from countfit.optimize.rank import DependentColumns, are_independent
from countfit.optimize.search import DECISIVE, LARGE, explore, from_poisson, ranked, restart

MOST_FINALISTS = 3


class SamplePeak(NamedTuple):
    """A peak of the sample, small enough to travel."""

    likelihood: Likelihood
    parameters: Array
    information: Information | None


class SampleSearch(NamedTuple):
    finalists: list[SamplePeak]
    is_near_poisson: bool  # the Poisson limit is among the best peaks
    magnitudes: dict[str, Array]  # of the sample's columns


def find_peaks(problem: Problem) -> list[Peak]:
    """As `explore`, but by way of a sample where that pays."""
    size = _sample_size(problem)
    if size is None:
        return explore(problem)
    use = partial(_explore_sample, replace(problem, rows=Blocks([]), is_full_rank=False, known_magnitudes={}))
    kept = {part: problem.columns(part).columns for part in problem.design.parts}
    found = problem.rows.gather(Thinning(problem.design, kept, size), use)
    if found is None and problem.is_full_rank:  # the sample misses the few rows that tell some columns apart
        return explore(problem)
    if found is None:
        raise DependentColumns
    problem.known_magnitudes.update(found.magnitudes)
    return _follow(replace(problem, is_full_rank=True), found)


def _sample_size(problem: Problem) -> int | None:
    """How many rows to explore on, or None for all of them."""
    rows, likelihood = problem.design.totals.rows, problem.likelihood
    if problem.latent is not NO_LATENT_TERMS or problem.layout.width < 2 or likelihood.family.bound:
        return None
    share = 50 if likelihood.zeros else 16
    size = max(30 * problem.design.width, 4_000, min(rows // share, 60_000))
    if not (problem.rows.in_memory or likelihood.is_mixture):  # a better start saves a pass
        return min(max(size, min(rows // share, 200_000)), rows) if size < 250_000 else None
    return size if rows >= max(LARGE, 4 * size) else None


def _explore_sample(problem: Problem, blocks: list[Block]) -> SampleSearch | None:
    """None if the sample's columns may be dependent."""
    likelihood, design = problem.likelihood, problem.design
    problem = replace(problem, rows=regroup(blocks, block_rows(design)), sampled=sum(map(len, blocks)))
    try:
        peaks = explore(problem)
    except DependentColumns:
        return None
    unit = problem.unit * design.totals.count / problem.sampled
    close = [peak for peak in peaks if peaks[0].climb.value - peak.climb.value < DECISIVE * unit]
    finalists = list(map(_portable, close[:MOST_FINALISTS]))
    poisson = [peak for peak in close if peak.problem.likelihood != likelihood]
    if poisson and all(finalist.likelihood == likelihood for finalist in finalists):
        finalists.append(_portable(poisson[0]))
    return SampleSearch(finalists, bool(poisson), problem.known_magnitudes)


def _portable(peak: Peak) -> SamplePeak:
    start, information = restart(peak.problem, peak), peak.climb.point.information
    is_top = (
        (start == peak.climb.parameters).all() and information is not None and are_independent(information)
    )
    return SamplePeak(peak.problem.likelihood, start, information if is_top else None)


def _follow(problem: Problem, search: SampleSearch) -> list[Peak]:
    finalists, peaks = search.finalists, []
    if search.is_near_poisson:  # there, a scan on all rows places the dispersion better than the sample did
        finalists = [
            finalists[0],
            *(finalist for finalist in finalists[1:] if finalist.likelihood != problem.likelihood),
        ]
    for finalist in finalists:
        own = problem.using(finalist.likelihood)
        peaks.append(ascend(own, finalist.parameters, own.first_tolerances, finalist.information))
        if not np.isfinite(peaks[-1].climb.value):  # the sample's peak is impossible for some other row
            return explore(problem)
    if search.is_near_poisson:
        poisson = next(peak for peak in ranked(peaks) if peak.problem.likelihood != problem.likelihood)
        peaks += from_poisson(problem, poisson, thorough=False)
    return ranked(peaks)
