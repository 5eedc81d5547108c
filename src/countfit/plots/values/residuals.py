"""Residuals against normal quantiles, against a column, and against leverage."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri

from countfit.arguments import require_choice, require_level, require_seed
from countfit.data.arrays import Array, largest
from countfit.design.block import Block
from countfit.design.sample import observation_rows, renumbered
from countfit.diagnostics.residuals import KINDS, Residuals
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.model.fitted import NOTHING
from countfit.phrases import quote
from countfit.plots.values.sample import (
    SAMPLE,
    Axis,
    Columns,
    column_values,
    equal_bins,
    joined,
    sample,
    sample_note,
)
from countfit.present.labels import labels_of

TAIL_POINTS, MIDDLE_POINTS = 300, 600
EXTREMES = 20
INFLUENCE_SAMPLE = 3_000


@dataclass(frozen=True)
class NormalQuantiles:
    points: pd.DataFrame  # theoretical, residual, lower, upper
    level: float
    notes: list[str]


@dataclass(frozen=True)
class Scatter:
    kind: str
    axis: Axis
    residuals: Array
    extreme: Array  # marks rows that were sought in all the data, not sampled
    trend: pd.DataFrame  # x, mean, se
    notes: list[str]


@dataclass(frozen=True)
class Influence:
    points: pd.DataFrame  # row (from 1), leverage, residual, cooks_distance; the most influential first
    notes: list[str]


def _residuals(analysis: Analysis, kind: str, seed: int = 0) -> Residuals:
    require_choice("type", kind, KINDS)
    residuals = Residuals.of(analysis, require_seed(seed))
    residuals.require(kind)
    if analysis.df_resid < 1 or not analysis.scale > 0:
        raise CountfitError("The model fits every row exactly, so its residuals show nothing.")
    return residuals


def _read(residuals: Residuals, kind: str, x: str | None, has_repeats: bool, block: Block) -> Columns:
    along = column_values(block, x) if x else residuals.distribution.mean(residuals.fitted.predictors(block))
    return {"x": along, "residual": residuals.values(kind, renumbered(block) if has_repeats else block)}


def _grouping_note(analysis: Analysis) -> str:
    return "given each group's fitted effect" if analysis.design.spec.formula.groupings else ""


def normal_quantiles(analysis: Analysis, level: float, seed: int) -> NormalQuantiles:
    """The band is pointwise: the k-th smallest of n uniform numbers is Beta(k, n + 1 - k)."""
    tail, has_repeats = (1 - require_level(level)) / 2, analysis.design.spec.frequency is not None
    read = partial(_read, _residuals(analysis, "quantile", seed), "quantile", None, has_repeats)
    values = np.sort(sample(analysis, read)["residual"])
    count = len(values)
    rank = np.arange(1, count + 1)
    rank = rank[
        (np.minimum(rank, count + 1 - rank) <= TAIL_POINTS) | (rank % (count // MIDDLE_POINTS + 1) == 0)
    ]
    points = {
        "theoretical": ndtri((rank - 0.5) / count),
        "residual": values[rank - 1],
        "lower": ndtri(betaincinv(rank, count + 1 - rank, tail)),
        "upper": ndtri(betaincinv(rank, count + 1 - rank, 1 - tail)),
    }
    return NormalQuantiles(pd.DataFrame(points), level, [sample_note(analysis), _grouping_note(analysis)])


def scatter(analysis: Analysis, x: str | None, kind: str | None, seed: int) -> Scatter:
    if x and not analysis.rows.in_memory and x not in analysis.design.spec.columns:
        raise CountfitError(f"Of a Dask table only the model's columns are read, and {quote(x)} is not one.")
    kind = kind or ("quantile" if analysis.family.has_likelihood else "pearson")
    residuals = _residuals(analysis, kind, seed)
    read = partial(_read, residuals, kind, x, analysis.design.spec.frequency is not None)
    found, note = sample(analysis, read), sample_note(analysis)
    sampled = len(found["x"])
    if analysis.nobs > SAMPLE:  # a sample would miss the outliers
        extremes = analysis.rows.gather(partial(_extremes, residuals, read), joined)
        rows = largest(abs(extremes["residual"]), EXTREMES)
        found = joined([found, {name: values[rows] for name, values in extremes.items()}])
        note += f", and the {EXTREMES} most extreme (ringed)"
    if x:
        axis = Axis.of(analysis, x, found["x"])
    else:
        axis = Axis(
            f"Fitted {labels_of(analysis).response}", np.where(abs(found["x"]) < NOTHING, 0, found["x"])
        )
    extreme = np.arange(len(axis.places)) >= sampled
    usable = ~extreme & np.isfinite(axis.places) & np.isfinite(found["residual"])
    if not usable.any():
        raise CountfitError(f"No fitted row has both a residual and a value of {axis.name}.")
    trend = _trend(axis.places[usable], found["residual"][usable], axis.levels is not None)
    return Scatter(kind, axis, found["residual"], extreme, trend, [note, axis.note])


def _extremes(residuals: Residuals, read: partial[Columns], block: Block) -> Columns:
    return read(block.take(largest(abs(residuals.pearson(block)), EXTREMES)))


def _trend(x: Array, residual: Array, by_level: bool) -> pd.DataFrame:
    bins = x if by_level else np.searchsorted(equal_bins(x, int(np.clip(len(x) ** 0.4, 2, 20))), x)
    groups = pd.DataFrame({"x": x, "residual": residual}).groupby(bins)
    return pd.DataFrame(
        {"x": groups["x"].median(), "mean": groups["residual"].mean(), "se": groups["residual"].sem()}
    )


def influence(analysis: Analysis) -> Influence:
    choose = partial(_influential, _residuals(analysis, "standardized"), analysis.stride(INFLUENCE_SAMPLE))
    points = analysis.rows.gather(choose, _most_influential)
    note = sample_note(analysis, INFLUENCE_SAMPLE)
    return Influence(points, [note and f"{note}, and the most influential"])


def _influential(residuals: Residuals, stride: float, block: Block) -> Columns:
    found, sampled = residuals.influence(block)._asdict(), observation_rows(block, stride)
    rows = np.unique(np.concatenate([sampled, *(largest(values, EXTREMES) for values in found.values())]))
    some = block.take(rows)
    own = {
        "row": some.frame.positions + 1,
        "residual": residuals.standardized(some),
        "sampled": np.isin(rows, sampled),
    }
    return own | {name: values[rows] for name, values in found.items()}


def _most_influential(pieces: list[Columns]) -> pd.DataFrame:
    found = joined(pieces)
    kept = found.pop("sampled")
    for name in ("leverage", "cooks_distance"):
        kept[largest(found[name], EXTREMES)] = True
    points = pd.DataFrame(found)[kept].dropna()
    return points.sort_values("cooks_distance", ascending=False, ignore_index=True)
