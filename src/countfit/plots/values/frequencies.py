"""How often each count was seen, and how often a model expects it."""

from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.errors import CountfitError
from countfit.families import Likelihood
from countfit.inference.analysis import Analysis
from countfit.inference.by_row import require_counts
from countfit.model.fitted import FittedModel
from countfit.plots.values.sample import sample
from countfit.present.labels import labels_of

FEW_BARS, MOST_BARS, MOST_ASKED_BARS = 25, 60, 200
EXACT_ROWS = 5_000
TOP_ROWS = 20  # in each block, those with the largest means, which decide the far tail


@dataclass(frozen=True)
class Frequencies:
    response: str
    starts: Array  # each bar's least count; the last bar has no end
    observed: Array
    expected: Array
    is_open: bool  # whether the last bar can hold more than one count


def choose_bars(analysis: Analysis, max_count: int | None) -> Array:
    """A bar for each count if they are few enough, else for ranges of counts, with zero on its own."""
    require_counts(analysis.new_counts.family, 0)
    lowest = analysis.asked.support.lowest
    if not (max_count is None or (isinstance(max_count, int | np.integer) and max_count > lowest)):
        raise CountfitError(f"max_count must be a whole number above {lowest:.0f}, not {max_count!r}.")
    if analysis.asked.support.binary:
        return np.arange(2.0)
    y = sample(analysis, lambda block: {"y": block.y.values})["y"]
    most, nearly_all = np.quantile(y, [0.95, 0.995], method="higher")
    top = float(max_count or max(nearly_all, min(y.max() + 1, lowest + FEW_BARS)))
    bars = int(np.clip(2 * len(y) ** 0.5, FEW_BARS, MOST_BARS)) if max_count is None else MOST_ASKED_BARS
    if max_count is None and most < bars:
        top = min(top, bars)
    bottom = y.min() if top / 4 < y.min() < top and top > FEW_BARS else lowest
    width = 1 if top - bottom <= bars else _round_up((top - bottom) / bars)
    starts = width * np.arange(bottom // width, ceil(top / width) + 1)
    return np.unique(np.r_[lowest, [1.0] * bool(y.min() == 0), starts[starts > bottom]])


def _round_up(width: float) -> int:
    unit = 10 ** int(np.log10(width))
    return next(step * unit for step in (1, 2, 5, 10) if step * unit >= width)


def frequencies(analysis: Analysis, starts: Array) -> Frequencies:
    require_counts(analysis.new_counts.family, 0)
    share = min(EXACT_ROWS / analysis.design.totals.rows, 1.0)
    observed, expected = analysis.rows.sum(
        partial(_totals, analysis.fitted, analysis.new_counts, starts, share)
    )
    name, is_open = labels_of(analysis).response, not analysis.asked.support.binary
    return Frequencies(name, starts, observed, np.maximum(expected, 0.0), is_open)


def _totals(
    fitted: FittedModel, distribution: Likelihood, starts: Array, share: float, block: Block
) -> tuple[Array, Array]:
    bars = np.searchsorted(starts[1:], block.y.values, side="right")
    observed = np.bincount(bars, block.frequency, len(starts)).astype(float)
    eta, repeats = fitted.predictors(block), block.spread(block.repeats)
    if share < 1 and len(block) > 2 * TOP_ROWS:
        rows, repeats = _representatives(distribution.mean(eta), repeats, ceil(share * len(block)))
        eta = [value[rows] if np.ndim(value) else value for value in eta]
    beyond = distribution.above(starts[1:, None] - 1, eta) @ repeats
    return observed, -np.diff([repeats.sum(), *beyond, 0.0])


def _representatives(mean: Array, repeats: Array, count: int) -> tuple[Array, Array]:
    """Rows at evenly spaced ranks of the mean, and how many each stands for.

    This is the midpoint rule over the means, so it is far closer than a random sample of the same size.
    """
    rest, top = np.split(np.argsort(mean), [-TOP_ROWS])
    ends, count = np.cumsum(repeats[rest]), max(count, TOP_ROWS)
    each = ends[-1] / count
    middles = rest[np.searchsorted(ends, (np.arange(count) + 0.5) * each)]
    return np.r_[middles, top], np.r_[np.full(count, each), repeats[top]]
