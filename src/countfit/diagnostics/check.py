"""The answer to one question about a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

LEVEL = 0.05
NOTHING_TO_DO = "Nothing to do."


@dataclass(frozen=True)
class Check:
    statistic: float
    p: float  # NaN where no test is valid
    reading: str
    next_step: str = NOTHING_TO_DO
    method: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def fired(self) -> bool:
        """Whether it found a problem, at the 5% level."""
        return bool(self.p < LEVEL)

    def __str__(self) -> str:
        return f"{self.reading} (statistic {self.statistic:.3g}, p = {self.p:.3g}) {self.next_step}"

    @staticmethod
    def untested(reason: str, next_step: str = NOTHING_TO_DO, **details: Any) -> "Check":
        return Check(float("nan"), float("nan"), reason, next_step, details=details)
