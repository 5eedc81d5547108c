"""Where a model expects single counts to fall, along one predictor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from countfit.arguments import require_level
from countfit.data.arrays import Array, PerRow
from countfit.design.encode import encode
from countfit.families import Likelihood
from countfit.families.base import Predictors
from countfit.plots.values.rows import PlotRows, grid, held_note
from countfit.plots.values.sample import Axis, sample_note
from countfit.present.labels import labels_of

POOL, MIXED_ROWS, GRID, MOST_POINTS = 20_000, 200, 30, 3_000
NEAR_SHARE = 0.3  # of the rows
HALVINGS = 16  # for a response that is not whole; finer than a pixel


@dataclass(frozen=True)
class Band:
    axis: Axis
    response: str
    band: pd.DataFrame  # x, mean, lower, upper
    data: pd.DataFrame  # x, y
    level: float
    notes: list[str]


def spread(plotted: PlotRows, x: str, at: Mapping[str, Any], level: float) -> Band:
    """At each x, quantiles of the mixture of the distributions of the rows near it.

    Their other predictors and exposures keep their values, so the band is as wide as the data should be.
    """
    analysis, axis, shown = plotted.analysis, plotted.axis(x), plotted.matching(at)
    tail, distribution = (1 - require_level(level)) / 2, analysis.new_counts
    places, values = grid(axis, np.ones(len(shown), dtype=bool), GRID)
    frame, own = plotted.block(POOL).frame, axis.places[plotted.spaced(POOL)]
    mixtures = []
    with np.errstate(all="ignore"):
        for place, value in zip(places, values, strict=True):
            near = frame.take(_near(own, place, axis.levels is not None)).fill({**at, x: value})
            mixtures.append(_typical(distribution, analysis.fitted.predictors(encode(analysis.design, near))))
        eta, sizes = list(np.hstack(mixtures)), np.array([each.shape[1] for each in mixtures])
        has_trials = analysis.design.spec.trials is not None
        per = eta[len(analysis.fitted.likelihood.parts)] if has_trials else 1.0
        means = distribution.mean(eta) / per
        mean = _averages(means, sizes)
        squares = analysis.scale * distribution.variance(eta) / per**2 + (means - np.repeat(mean, sizes)) ** 2
        reach = np.sqrt(_averages(squares, sizes) / tail)  # by Cantelli's inequality, it holds both quantiles
        lower, upper = (
            _quantile(distribution, eta, sizes, p, mean - reach, mean + reach, per) for p in (1 - tail, tail)
        )
    rows = plotted.spaced(MOST_POINTS)
    y = plotted.y / plotted.exposure if has_trials else plotted.y
    data = pd.DataFrame({"x": axis.places[rows], "y": y[rows]})[shown[rows]].dropna()
    band = pd.DataFrame({"x": places, "mean": mean, "lower": lower, "upper": upper})
    labels = labels_of(analysis)
    notes = [held_note(labels, at), axis.note, sample_note(analysis, MOST_POINTS)]
    response = labels.rate() if has_trials else labels.with_unit(analysis.design.spec.response_name)
    return Band(axis, response, band, data, level, notes)


def _near(own: Array, place: float, is_level: bool) -> Array:
    distance = np.nan_to_num(abs(own - place), nan=len(own))
    limit = distance.min() if is_level else np.quantile(distance, NEAR_SHARE)
    return np.flatnonzero(distance <= limit)


def _typical(distribution: Likelihood, eta: Predictors) -> Array:
    """The predictors, with a column for each row: all rows, or some at evenly spaced ranks of the mean."""
    stacked = np.array(np.broadcast_arrays(*eta))
    if stacked.shape[1] <= MIXED_ROWS:
        return stacked
    ranks = (np.arange(MIXED_ROWS) + 0.5) * stacked.shape[1] / MIXED_ROWS
    return stacked[:, np.argsort(distribution.mean(eta))[ranks.astype(int)]]


def _averages(values: Array, sizes: Array) -> Array:
    return np.add.reduceat(values, np.cumsum(sizes) - sizes) / sizes


def _quantile(
    distribution: Likelihood,
    eta: Predictors,
    sizes: Array,
    beyond: float,
    low: Array,
    high: Array,
    per: PerRow,
) -> Array:
    """For each mixture, the least value above which lies at most `beyond`, by bisection.

    With trials in `per`, the value is a proportion of them.
    """
    is_whole, lowest = distribution.family.is_count and not np.ndim(per), distribution.support.lowest
    low, halvings = np.maximum(low, lowest), HALVINGS
    if is_whole:
        low, high = np.floor(low) - 1, np.ceil(high)
        halvings = int(np.log2(np.fmin(np.max(high - low), 2.0**52))) + 1
    for _ in range(halvings):
        middle = np.ceil((low + high) / 2) if is_whole else (low + high) / 2
        counts = np.repeat(middle, sizes) * per
        above = _averages(distribution.above(np.floor(counts) if np.ndim(per) else counts, eta), sizes)
        low, high = np.where(above <= beyond, (low, middle), (middle, high))
    return high
