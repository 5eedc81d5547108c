"""Combine the tests of several things that a model might lack into one check, by Bonferroni's rule."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.diagnostics.check import LEVEL, Check, Depth, Score
from countfit.inference.advice import best_step
from countfit.inference.analysis import Analysis
from countfit.inference.step import Step
from countfit.phrases import capital, listing, plural


class Addition(NamedTuple):
    score: Score
    subject: str  # such as a column; only one addition is reported for each subject
    finding: str
    steps: Sequence[Step]
    is_preferred: bool = False  # if significant, it is reported even where the subject has a smaller p
    caution: str = ""
    depth: Depth = Depth.TERMS


def combined_check(analysis: Analysis, additions: Iterable[Addition], noun: str, fault: str) -> Check:
    """`noun` is what a subject is called, and `fault` what was looked for."""
    ranked = sorted((each for each in additions if not np.isnan(each.score.p)), key=lambda each: each.score.p)
    if not ranked:
        return Check.untested(f"There is no {noun} to try.")
    found: dict[str, Addition] = {}
    for each in ranked:
        if each.score.p * len(ranked) < LEVEL and (each.is_preferred or each.subject not in found):
            found[each.subject] = each
    large = [each for each in found.values() if not each.score.is_small]
    first, *others = large or [*found.values()] or ranked[:1]
    score = next(each.score for each in ranked if each.subject == first.subject)
    tried = len({each.subject for each in ranked})
    method = f"score tests, allowing for the {len(ranked)} tried" if len(ranked) > 1 else "a score test"
    p, details = min(score.p * len(ranked), 1.0), {"columns": list(found), "tried": tried}
    check = partial(Check, score.statistic, p, method=method, details=details, depth=first.depth)
    if not found:
        return check(f"No {fault} shows in {plural(tried, noun)}.")
    reading = f"{capital(first.finding)}."
    if others:
        reading += f" Also, {listing([each.finding for each in others], 3)}."
    if not large:
        return check(f"{reading} The misfit is small.", is_small=True)
    step = best_step(analysis, first.steps, "No term that this model can take would mend it.")
    return check(reading, step.within(after=first.caution))


def standardised(x: Array) -> Array:
    """With mean 0 and deviation 1. A missing value is taken to be the mean."""
    known = np.isfinite(x)
    centred = np.where(known, x - x[known].mean(), 0.0) if known.any() else np.zeros(len(x))
    return centred / (centred.std() or 1.0)
