"""Checks of the plain arguments that many public calls take."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from countfit.errors import CountfitError
from countfit.phrases import quote


def require_choice(option: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        allowed = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise CountfitError(f"{option}={quote(value)} is not known. Use one of {allowed}.")


def require_count(option: str, value: Any, most: int) -> int:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and 1 <= value <= most and value % 1 == 0):
        raise CountfitError(f"{option} must be a whole number from 1 to {most:,}, not {quote(value)}.")
    return int(value)


def require_positive(option: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise CountfitError(f"{option} must be a positive number, not {value!r}.")
    return float(value)


def require_level(level: Any) -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise CountfitError(f"level must lie between 0 and 1, as in level=0.95, not {level!r}.")
    return float(level)


def require_seed(seed: Any) -> int:
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise CountfitError(f"seed must be a whole number from 0 up, not {seed!r}.")
    return int(seed)
