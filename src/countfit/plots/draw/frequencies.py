"""The hanging rootogram, and observed counts beside fitted probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from countfit.data.arrays import Array
from countfit.plots.draw.marks import finish, plain
from countfit.plots.draw.style import GREY, INK, PALE, colour, dash, legend, marker
from countfit.plots.values.frequencies import Frequencies

BARS: dict[str, Any] = {"color": PALE, "edgecolor": GREY, "linewidth": 0.5, "width": 0.86}


def rootogram(table: Frequencies, ax: Axes) -> None:
    places = np.arange(len(table.starts))
    observed, expected = np.sqrt(table.observed), np.sqrt(table.expected)
    ax.use_sticky_edges = False
    bars = ax.bar(places, observed, bottom=expected - observed, **BARS)
    line = _curve(ax, table, expected, color=colour(1), marker="o")
    ax.axhline(0, color=INK, linewidth=0.8)
    legend(ax, [bars, line], ["Observed", "Expected"])
    _count_axis(ax, table, "Hanging rootogram", "Square root of frequency")


def observed(tables: Mapping[str, Frequencies], ax: Axes) -> None:
    first = next(iter(tables.values()))
    places = np.arange(len(first.starts))
    handles: list[object] = [ax.bar(places, first.observed / first.observed.sum(), **BARS)]
    for k, table in enumerate(tables.values()):
        share = table.expected / table.expected.sum()
        handles.append(_curve(ax, table, share, color=colour(k), linestyle=dash(k), marker=marker(k)))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.4g}%"))
    legend(ax, handles, ["Observed", *(name or "Expected" for name in tables)])
    _count_axis(ax, first, "Observed counts and fitted probabilities", "Share of observations")


def _curve(ax: Axes, table: Frequencies, heights: Array, **look: Any) -> Line2D:
    """The line joins only bars of like width, as a step to the open last bar would look like a peak."""
    widths = np.diff(table.starts)
    is_odd_first = widths[0] == 1 < widths[-1] or widths[0] > widths[-1]
    breaks = [1] * bool(is_odd_first) + [len(widths)] * table.is_open
    x, y = (np.insert(values, breaks, np.nan) for values in (np.arange(len(heights), dtype=float), heights))
    return ax.plot(x, y, markersize=4.5 if len(heights) < 30 else 2.5, linewidth=1.4, **look)[0]


def _count_axis(ax: Axes, table: Frequencies, title: str, y: str) -> None:
    starts, widths = table.starts, np.diff(table.starts)
    names = [plain(start) for start in starts[:-1]] + [plain(starts[-1]) + "+" * table.is_open]
    last, width = len(names) - 1, widths[-1]
    room = 48 // (max(map(len, names)) + 1)
    step = next(
        step for step in (1, 2, 5, 10, 20, 50, 100) if len(names) <= step * max(room, 2) or step == 100
    )
    places = [k for k in range(last - step // 2) if starts[k] % (step * width) == 0 or step == 1] + [last]
    ax.set_xticks(places, [names[k] for k in places])
    notes = []
    if width > 1:
        notes.append(
            f"bars hold {plain(width)} counts each" + (", and zero has its own" if starts[1] == 1 else "")
        )
    if widths[0] > width:
        notes.append(f"the first bar holds all below {names[1]}")
    finish(ax, title, table.response, y, notes)
