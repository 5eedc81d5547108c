"""The one mask of usable rows, with a count of the others by reason, and the refusal of bad values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from countfit.data.arrays import Array
from countfit.data.columns import Factor
from countfit.data.frame import Frame
from countfit.data.threads import thread_map
from countfit.design.evaluate import numbers
from countfit.design.spec import Spec
from countfit.design.syntax import Name, title
from countfit.phrases import quote

MANY_ROWS = 50_000  # from here on, columns are worth a thread each
WHOLE_TOLERANCE = 1e-9  # a rate times an exposure misses its count by rounding


@dataclass(frozen=True)
class Usable:
    rows: range | Array  # not a frame: the store keeps this, and a cycle would keep a partition in memory
    dropped: dict[str, int]  # rows by reason
    gaps: dict[str, int]  # missing values by column


def over_columns(function: Callable[[Any], Any], columns: Sequence[Any], frame: Frame) -> Iterator[Any]:
    return thread_map(function, columns, len(frame) > MANY_ROWS, batch=len(columns) // 16 + 1)


def complete_rows(frame: Frame, names: Sequence[str]) -> tuple[Frame, dict[str, int]]:
    """The rows with no gap in the named columns, and how many gaps each column has."""

    def find_gaps(name: str) -> Array | None:
        column = frame[name]
        if isinstance(column, Factor):
            return column.codes < 0 if column.codes.min(initial=0) < 0 else None
        if column.dtype.kind != "f" or np.isfinite(column.sum()):
            return None
        frame.refuse(np.isinf(column), f"Column {quote(name)} is infinite", "Correct it, or leave it empty.")
        return np.isnan(column)

    gaps, missing = {}, None
    for name, found in zip(names, over_columns(find_gaps, names, frame), strict=True):
        if found is not None and found.any():
            gaps[name] = int(found.sum())
            missing = found if missing is None else missing | found
    return (frame if missing is None else frame.take(np.flatnonzero(~missing))), gaps


def non_negative(frame: Frame, name: str, role: str) -> Array:
    values = numbers(Name(name), frame, {})
    if values.min(initial=0) < 0:
        frame.refuse(values < 0, f"The {role} {quote(name)} is negative", "Correct it, or leave it empty.")
    return values


def usable_rows(spec: Spec, whole: Frame) -> tuple[Frame, Usable]:
    if spec not in whole.store.memo:
        whole.store.memo[spec] = _find_usable(spec, whole)
    usable = whole.store.memo[spec]
    return Frame(whole.store, usable.rows), usable


def _find_usable(spec: Spec, whole: Frame) -> Usable:
    frame, gaps = complete_rows(whole, spec.columns)
    dropped = {"missing values": len(whole) - len(frame)}

    def drop(frame: Frame, rows: Array, reason: str) -> Frame:
        dropped[reason] = int(np.count_nonzero(rows))
        return frame.take(np.flatnonzero(~rows)) if dropped[reason] else frame

    for role, name in (("weight", spec.weights), ("frequency", spec.frequency)):
        if name is not None:
            values = non_negative(frame, name, role)
            if role == "frequency":
                remedy = "A frequency is a number of rows; for other multipliers use weights=."
                frame.refuse(values % 1 != 0, f"The frequency {quote(name)} is not a whole number", remedy)
            frame = drop(frame, values == 0, f"a {role} of zero in {quote(name)}")
    for name in spec.exposures:
        unexposed = non_negative(frame, name, "exposure") == 0
        if unexposed.any():
            suspects = frame.take(np.flatnonzero(unexposed))
            suspects.refuse(
                numbers(spec.response, suspects, {}) != 0,
                f"The exposure {quote(name)} is zero although there are events",
                "Events need some exposure: correct it, or remove those rows.",
            )
            frame = drop(frame, unexposed, f"no exposure in {quote(name)} and no events")
    if spec.trials is not None:
        cases, trials = (numbers(node, frame, {}) for node in (spec.response, spec.trials))
        problem = f"The response {quote(spec.response_name)} is more than its total, {title(spec.trials)},"
        frame.refuse(
            cases > trials * (1 + WHOLE_TOLERANCE),
            problem,
            "There cannot be more cases than trials: correct those rows.",
        )
        if spec.support.whole:
            fractional = abs(trials - np.rint(trials)) > WHOLE_TOLERANCE * trials
            frame.refuse(
                fractional,
                f"The total {title(spec.trials)} is not a whole number",
                "Correct it, or use family='quasibinomial'.",
            )
        frame = drop(frame, (trials == 0) & (cases == 0), "no trials")
    return Usable(frame.rows, dropped, gaps)


def check_response(spec: Spec, frame: Frame, values: Array) -> bool:
    """Refuse values that the family cannot have. Says whether all are whole numbers."""
    support, subject = spec.support, f"The response {quote(spec.response_name)}"
    if support.binary:
        remedy = "For counts out of a total, write cbind(cases, n - cases) before the '~'."
        frame.refuse((values != 0) & (values != 1), f"{subject} is not 0 or 1", remedy)
    if values.min(initial=support.lowest) < support.lowest:
        remedy = "Counts start at 0. If this is a code for missing, leave the cell empty."
        frame.refuse(values < 0, f"{subject} is negative", remedy)
        remedy = "A truncated model has no zeros: remove those rows, or use hurdle= instead."
        frame.refuse(values < support.lowest, f"{subject} is zero", remedy)
    if (values == np.rint(values)).all():
        return True
    fractional = abs(values - np.rint(values)) > WHOLE_TOLERANCE * np.minimum(abs(values), 1e4)
    if support.whole:
        remedy = "Model the counts themselves with exposure=, or use family='quasipoisson'."
        frame.refuse(fractional, f"{subject} is not a whole number", remedy)
    return not fractional.any()
