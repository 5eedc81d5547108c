"""From the tests of several things that a model might lack to one check."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.diagnostics.check import LEVEL, Check, Depth, Score
from countfit.inference.advice import best_step
from countfit.inference.analysis import Analysis
from countfit.inference.step import NOTHING_TO_DO, Step
from countfit.phrases import listing, plural


class Addition(NamedTuple):
    score: Score
    subject: str  # such as a column; of several additions for one subject, only one is reported
    finding: str
    steps: Sequence[Step]
    is_preferred: bool = False  # to the subject's other additions, if it is significant at all
    caution: str = ""


def judge(
    analysis: Analysis, additions: Iterable[Addition], noun: str, fault: str, depth: Depth = Depth.STRUCTURE
) -> Check:
    """`noun` is what a subject is called, and `fault` what was looked for."""
    ranked = sorted((each for each in additions if not np.isnan(each.score.p)), key=lambda each: each.score.p)
    if not ranked:
        return Check.untested(f"There is no {noun} to try.")
    found: dict[str, Addition] = {}
    for each in ranked:
        if each.score.p * len(ranked) < LEVEL and (each.is_preferred or each.subject not in found):
            found[each.subject] = each
    tried = len({each.subject for each in ranked})
    method = f"score tests, allowing for the {len(ranked)} tried" if len(ranked) > 1 else "a score test"
    details, step = {"columns": list(found), "tried": tried}, NOTHING_TO_DO
    large = [each for each in found.values() if not each.score.is_small]
    reading = (
        f"Of {plural(tried, noun)}, {listing([each.finding for each in large or [*found.values()]], 4)}."
    )
    if large:
        step = best_step(analysis, large[0].steps, "No term that this model can take would mend it.")
        step = step.within(after=large[0].caution)
    else:
        reading = (
            f"{reading} The misfit is small." if found else f"No {fault} shows in {plural(tried, noun)}."
        )
    score = (ranked[0] if not large or ranked[0].subject == large[0].subject else large[0]).score
    p = min(score.p * len(ranked), 1.0)
    return Check(score.statistic, p, reading, step, method, details, bool(found) and not large, depth=depth)


def standard(x: Array) -> Array:
    """With mean 0 and deviation 1. A missing value is taken to be the mean."""
    known = np.isfinite(x)
    centred = np.where(known, x - x[known].mean(), 0.0) if known.any() else np.zeros(len(x))
    return centred / (centred.std() or 1.0)
