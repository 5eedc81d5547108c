"""Dates, times and durations, read from the names that a column gives them."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array

DAY = 86_400.0
SECONDS = {"secs": 1.0, "mins": 60.0, "hours": 3_600.0, "days": DAY, "weeks": 7 * DAY}

_ISO = re.compile(
    r"\s*(?P<clock>\d{4}[-/]\d\d?(?:[-/]\d\d?(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)?)?)"
    r"\s*(?P<zone>Z|UTC|(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d))?\s*"
)
LIKE_DATE = re.compile(r"\s*\d{1,4}([-/. ])(\d\d?|[A-Za-z]{3,9})\1\d{1,4}\b")
LIKE_DURATION = re.compile(r"\s*-?\d+( days?\b|:\d\d)")


@dataclass(frozen=True)
class Dates:
    """Moments in time, with NaN for missing. As numbers, R counts dates in days and times in seconds."""

    seconds: Array  # since 1970 began in UTC
    unit: float  # seconds in one unit: DAY for dates, 1 for times
    zone: Array | None = None  # seconds by which the clock is ahead of UTC, if a time zone is known

    def __len__(self) -> int:
        return len(self.seconds)

    @property
    def clock(self) -> Array:
        """What the local clock shows, in seconds since it showed 1970."""
        return self.seconds if self.zone is None else self.seconds + self.zone

    def text(self, pattern: str) -> tuple[Array, Array]:
        """Codes and the texts that they stand for."""
        codes, moments = pd.factorize(self.clock)
        return codes, np.array(pd.to_datetime(moments, unit="s").strftime(pattern), dtype=object)


def read_dates(texts: list[str], pattern: str | None = None) -> Dates:
    """Year, month and day in that order unless a strptime pattern is given. Anything else is NaN."""
    found: list[Any] = [] if pattern else [_ISO.fullmatch(text) for text in texts]
    clocks = texts if pattern else [match and match["clock"] for match in found]
    moments = pd.to_datetime(clocks, format=pattern or "ISO8601", errors="coerce", utc=True)
    clock = (moments.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if not any(match and match["zone"] for match in found):
        return Dates(clock, 1.0 if (clock % DAY > 0).any() else DAY)
    zone = np.array([_offset(match) for match in found])
    return Dates(clock - zone, 1.0, zone)


def _offset(match: re.Match[str] | None) -> float:
    if match is None or not match["sign"]:
        return 0.0
    return (3_600 * int(match["hours"]) + 60 * int(match["minutes"])) * float(f"{match['sign']}1")


def read_durations(texts: list[str]) -> Array:
    """In seconds, with NaN for anything else."""
    spans = pd.to_timedelta([text if LIKE_DURATION.match(text) else None for text in texts], errors="coerce")
    return spans.total_seconds().to_numpy()
