"""The probabilities of several count distributions, over one another."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from countfit.data.arrays import Array
from countfit.plots.draw import style

TAIL = 0.002  # the probability left off each side
MOST_MARKED = 60  # with more counts than this, markers would run together
MOST_POINTS = 500


class Counted(Protocol):
    def pmf(self, count: Any) -> Any: ...

    def quantile(self, probability: Any) -> Any: ...


def overlay(values: Sequence[Counted], names: Sequence[str], ax: Any = None) -> Figure:
    ax = style.axes_for(ax)
    ranges = np.array([value.quantile([TAIL, 1 - TAIL]) for value in values])
    low, high = ranges.min(), max(ranges.max(), 3)
    low = 0 if low < high / 4 else low
    lines = []
    for number, (value, own) in enumerate(zip(values, ranges, strict=True)):
        # Each distribution adds points in its own range, or a narrow peak beside a wide one would be missed.
        counts = np.union1d(_counts(low, high), _counts(*own))
        lines += ax.plot(
            counts,
            value.pmf(counts),
            color=style.colour(number),
            linestyle=style.dash(number),
            linewidth=1.2,
            marker=style.marker(number) if high - low <= MOST_MARKED else "",
            markersize=4.5,
            clip_on=False,
        )
    ax.set_ylim(0, ax.dataLim.ymax * (1.05 + 0.07 * len(lines)))  # room for the legend
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    style.label(ax, "Probability of each count", "Count", "Probability")
    style.legend(ax, lines, names, loc="upper right")
    return style.figure_of(ax)


def _counts(low: float, high: float) -> Array:
    return np.unique(np.rint(np.linspace(low, high, MOST_POINTS)))
