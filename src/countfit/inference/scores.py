"""Scores of predictions, from totals over the rows that share a predicted rate.

Gini's index is one minus twice the area under the ordered Lorenz curve: the share of the observed response
against the share of exposure, with rows in order of their predicted rate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from countfit.data.arrays import Array
from countfit.data.columns import Factor, level_name
from countfit.data.frame import Frame
from countfit.data.labels import index_of
from countfit.data.lazy import cached_property
from countfit.data.table import Table
from countfit.data.threads import add, add_all, thread_map
from countfit.errors import CountfitError
from countfit.inference.holdout import Scorer
from countfit.inference.tails import critical
from countfit.inference.unseen import Touched
from countfit.phrases import percent, plural

SCORES = ("log_score", "deviance", "actual_over_expected", "gini", "coverage")
EXPERIENCE = ["rows", "exposure", "observed", "expected"]
BANDS, MOST_VALUES = 10, 20  # A numeric column with more values than this is cut into bands.
# Equal rates may differ by rounding. Partitions round more, so that their totals stay small.
BITS_IN_MEMORY, BITS_IN_PARTITIONS = 36, 10
MISSING = "(missing)"


@dataclass(frozen=True)
class Scored:
    """One model's totals by some key. Those of several partitions or folds add up."""

    pieces: list[pd.DataFrame]
    dropped: dict[str, int]
    touched: Touched

    def __add__(self, other: "Scored") -> "Scored":
        return Scored(
            self.pieces + other.pieces, add(self.dropped, other.dropped), self.touched + other.touched
        )

    @cached_property
    def totals(self) -> pd.DataFrame:
        """In the order of the keys, unless they are text, which keeps the order that it came in."""
        if not self.pieces:
            raise CountfitError(
                f"No rows are left to score. {' '.join(self.left_out) or 'The data have none.'}"
            )
        if len(self.pieces) == 1:
            return self.pieces[0]
        joined = pd.concat(self.pieces)
        return joined.groupby(level=0, sort=joined.index.dtype.kind in "fiu", dropna=False).sum(min_count=1)

    @property
    def left_out(self) -> list[str]:
        return [
            f"Left out {plural(rows, 'row')} with {reason}." for reason, rows in self.dropped.items() if rows
        ]

    @np.errstate(all="ignore")
    def scores(self) -> dict[str, float]:
        sums = self.totals.sum(skipna=False)
        values = [
            sums["log_score"] / sums["weight"] - (np.inf if sums["impossible"] else 0.0),
            sums["deviance"] / sums["weight"],
            sums["observed"] / sums["expected"],
            _gini(*self.totals[["exposure", "observed"]].to_numpy().T),
            sums["coverage"] / sums["weight"],
        ]
        return dict(zip(SCORES, map(float, values), strict=True))

    def notes(self, scorer: Scorer) -> list[str]:
        notes, family = [*scorer.policy.notes(self.touched), *self.left_out], scorer.distribution.family
        if not family.is_count:
            notes.append(f"The {family.name} family gives counts no probabilities, so it has no log score.")
        if count := (sums := self.totals.sum(skipna=False))["impossible"]:
            rest = sums["log_score"] / sums["possible"] if sums["possible"] else np.nan
            notes.append(
                f"The model gives no chance to the counts in {plural(count, 'row')}, as happens in a level "
                "that had no events in fitting, and that makes scores infinite. "
                + f"The other rows' log score is {rest:.4g}. " * math.isfinite(rest)
                + "Merge rare levels, or make the factor a random term."
            )
        return notes


def score(scorers: Sequence[Scorer], table: Table, by: str | None = None) -> list[Scored]:
    """Each model's totals over the rows that all can predict, by a column or else by predicted rate."""
    names = [name for scorer in scorers for name in scorer.columns(table.names)] + [by] * (by is not None)
    bits = BITS_IN_MEMORY if table.in_memory else BITS_IN_PARTITIONS
    return list(add_all(table.select(list(map(str, names))).map(partial(_score_frame, scorers, by, bits))))


def _score_frame(scorers: Sequence[Scorer], by: str | None, bits: int, frame: Frame) -> tuple[Scored, ...]:
    found = [scorer.rows(frame) for scorer in scorers]
    shared = reduce(
        pd.Index.intersection, (pd.RangeIndex(0) if rows is None else rows.index for rows, *_ in found)
    )
    results = []
    for rows, dropped, touched in found:
        pieces = []
        if rows is not None:
            dropped = dropped | {"no prediction from another model": len(rows) - len(shared)}
            if len(shared):
                pieces.append(
                    _totals(rows if len(rows) == len(shared) else rows.loc[shared], frame, by, bits)
                )
        results.append(Scored(pieces, dropped, touched))
    return tuple(results)


def _totals(rows: pd.DataFrame, frame: Frame, by: str | None, bits: int) -> pd.DataFrame:
    def grouped(keys: Array) -> pd.DataFrame:
        return rows.drop(columns="rate").groupby(keys, dropna=False).sum(min_count=1)

    if by is None:
        fraction, exponent = np.frexp(rows["rate"].to_numpy())
        return _by_number(rows.drop(columns="rate"), np.ldexp(np.rint(fraction * 2.0**bits), exponent - bits))
    column = frame.take(rows.index.to_numpy() - frame.store.start)[by]
    if not isinstance(column, Factor):
        return grouped(column)
    totals = grouped(column.codes)
    totals.index = pd.Index([*map(level_name, column.levels.tolist()), MISSING], dtype=object)[totals.index]
    return totals if column.own_order else totals.sort_index()


def _by_number(rows: pd.DataFrame, keys: Array) -> pd.DataFrame:
    """Totals by keys that are mostly distinct, where sorting is several times quicker than hashing."""
    keys = keys[order := np.argsort(keys)]
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    sums = thread_map(
        lambda own: np.add.reduceat(own.take(order), starts), [rows[k].to_numpy() for k in rows]
    )
    return pd.DataFrame(dict(zip(rows, sums, strict=True)), keys[starts], copy=False)


def _gini(exposure: Array, observed: Array) -> float:
    if observed.min() < 0 or not observed.any():
        return np.nan
    return 1 - float(exposure @ (2 * observed.cumsum() - observed) / (exposure.sum() * observed.sum()))


def in_bands(totals: pd.DataFrame) -> tuple[pd.DataFrame, list[tuple[float, float]]]:
    """Totals by a number, merged into bands of about equal exposure that part no ties; and each
    band's ends.
    """
    exposure = totals["exposure"].to_numpy()
    bands = ((exposure.cumsum() - exposure / 2) / exposure.sum() * BANDS).astype(int)
    bands = np.arange(len(totals)) if len(totals) <= BANDS else bands
    values = totals.index.to_series().groupby(bands)
    return totals.groupby(bands).sum(min_count=1), list(zip(values.min(), values.max(), strict=True))


def by_rate(totals: pd.DataFrame) -> pd.DataFrame:
    bands = in_bands(totals)[0]
    return bands.set_axis(pd.RangeIndex(1, len(bands) + 1, name="band"))


def by_column(totals: pd.DataFrame, name: str) -> pd.DataFrame:
    is_missing = totals.index.isna() | totals.index.isin([MISSING])
    known, names = totals[~is_missing], list(totals.index[~is_missing])
    if totals.index.dtype.kind in "fiu" and len(known) > MOST_VALUES:
        known, ends = in_bands(known)
        digits = next(
            (k for k in range(3, 17) if len({f"{x:.{k}g}" for pair in ends for x in pair[:1]}) == len(ends)),
            17,
        )
        spelt = [[level_name(x if x % 1 == 0 else float(f"{x:.{digits}g}")) for x in pair] for pair in ends]
        names = [" to ".join(dict.fromkeys(pair)) for pair in spelt]
    table = pd.concat([known, totals[is_missing]])
    return table.set_axis(index_of(names + [MISSING] * is_missing.sum(), name))


@np.errstate(all="ignore")
def with_ratios(totals: pd.DataFrame, level: float, is_signed: bool) -> pd.DataFrame:
    """Actual over expected. For counts, the limits are the Poisson's exact ones at the model's dispersion."""
    observed, expected, variance = totals[["observed", "expected", "variance"]].to_numpy().T
    scale, tail = variance / expected, (1 - level) / 2
    lower = np.where(observed > 0, scale * gammaincinv(observed / scale, tail), 0.0)
    upper = scale * gammaincinv(observed / scale + 1, 1 - tail)
    if is_signed:
        lower, upper = (
            observed + side * np.sign(expected) * critical(level) * np.sqrt(variance) for side in (-1, 1)
        )
    table = totals[EXPERIENCE].astype({"rows": int})
    table = table.assign(
        actual_over_expected=observed / expected, lower=lower / expected, upper=upper / expected
    )
    table.attrs["method"] = (
        f"{percent(level)} intervals from the model's variance, with rows taken as independent"
    )
    return table
