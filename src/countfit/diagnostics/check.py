"""The answer to one question about a model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from countfit.inference.step import NOTHING_TO_DO, Step

LEVEL = 0.05
SMALL_RATIO = 1.2  # a variance that is off by less leaves the errors within a tenth
SMALL_EFFECT = "The misfit is small: it changes the errors by less than a tenth."


class Depth(IntEnum):
    """The order in which faults are mended: each can make the checks that come after it fire too."""

    DESIGN = 0  # exposure and groupings
    TERMS = 1
    ORDER = 2  # correlation in time
    CAUSE_OF_SPREAD = 3  # rows or zeros that account for the dispersion
    SPREAD = 4  # the wrong family
    SYMPTOM = 5  # what any of the above can bring about


@dataclass(frozen=True)
class Check:
    """The answer to one question about a model.

    Attributes
    ----------
    statistic, p : float
        The test's result. Both are NaN where no test is valid.
    reading : str
        What the result means. Its first sentence is the finding.
    next_step : Step
        What to do about it, as a string that `Fit.update` can apply.
    method : str
        The test.
    details : mapping
        Other figures.
    is_small : bool
        Whether any misfit is too small to change a conclusion.
    is_allowed_for : bool
        Whether the estimates and their errors hold despite it.
    """

    statistic: float
    p: float
    reading: str
    next_step: Step = NOTHING_TO_DO
    method: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)
    is_small: bool = False
    is_allowed_for: bool = False
    depth: Depth = Depth.SYMPTOM

    @property
    def fired(self) -> bool:
        """Whether it found a misfit, at the 5% level."""
        return bool(self.p < LEVEL)

    @property
    def state(self) -> str:
        """One of "ok", "problem", "small", "allowed for" and "not tested"."""
        if not self.fired:
            return "not tested" if math.isnan(self.p) else "ok"
        return "small" if self.is_small else "allowed for" if self.is_allowed_for else "problem"

    def __str__(self) -> str:
        figures = "" if math.isnan(self.p) else f" (statistic {self.statistic:.3g}, p = {self.p:.3g})"
        return f"{self.reading}{figures} {self.next_step}"

    @staticmethod
    def untested(reason: str, next_step: Step = NOTHING_TO_DO, /, **details: Any) -> "Check":
        return Check(math.nan, math.nan, reason, next_step, details=details)


class Score(NamedTuple):
    """The test of one thing that a model might lack."""

    p: float
    statistic: float
    is_small: bool
    rank: int = 0  # how many of the columns the model does not span already
    gain: float = 0.0  # roughly how much they would lower Pearson's statistic


def is_small_ratio(*ratios: float) -> bool:
    """For ratios of a variance to the one that the model gives."""
    return all(1 / SMALL_RATIO < ratio < SMALL_RATIO for ratio in ratios)
