"""Pieces that several plots share."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DateFormatter
from matplotlib.ticker import FuncFormatter, Locator, LogLocator, MaxNLocator, NullLocator

from countfit.data.arrays import Array
from countfit.design.sample import GOLDEN
from countfit.phrases import capital
from countfit.plots.draw.style import INK, label, literal

BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0}  # for a legend


def plain(value: float, _: object = None) -> str:
    return f"{value:,.10g}" if value == 0 or 1e-4 <= abs(value) < 1e7 else f"{value:.6g}"


def finish(ax: Axes, title: str, x: str, y: str, notes: Sequence[str] = ()) -> None:
    """Titles and labels, with any notes in small print beneath."""
    label(ax, title, x, y)
    if words := "; ".join(filter(None, notes)):
        lines = "\n".join(map(literal, textwrap.wrap(capital(words) + ".", 70)))
        place: dict[str, Any] = {
            "xycoords": ax.xaxis.label,
            "textcoords": "offset points",
            "ha": "center",
            "va": "top",
        }
        ax.annotate(lines, (0.5, 0), (0, -3), fontsize="x-small", color=INK, alpha=0.8, **place)


def dots(count: int) -> dict[str, Any]:
    """The more points, the smaller and fainter, so that their density shows."""
    count = max(count, 1)
    size, alpha = np.interp(np.log10(count), [2, 3, 4.3], [18, 9, 3]), min(0.65, 12 / count**0.45)
    return {"s": size, "alpha": alpha, "linewidths": 0, "rasterized": count > 2_000}


def jitter(count: int, width: float) -> Array:
    return (np.arange(count) * GOLDEN % 1 - 0.5) * width


def date_ticks(axis: Axis, pattern: str = "") -> None:
    """For an axis of days since 1970."""
    axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
    axis.set_major_formatter(DateFormatter(pattern) if pattern else ConciseDateFormatter(locator))


def level_ticks(ax: Axes, names: Sequence[str]) -> None:
    crowded = len(names) * (max(map(len, names)) + 1) > 48
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(range(len(names)), [literal(name, 20) for name in names], **slant)
    ax.set_xlim(-0.6, len(names) - 0.4)


def log_locator(low: float, high: float) -> Locator:
    if (decades := np.log10(high) - np.log10(low)) < 0.8:
        return MaxNLocator(6, steps=[1, 2, 2.5, 5, 10])
    return LogLocator(subs=(1, 2, 5) if decades < 2.7 else (1,), numticks=8)


def log_scale(ax: Axes, which: str, low: float, high: float) -> None:
    """A logarithmic axis with plain numbers on it."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    axis.set_major_locator(log_locator(low, high))
    axis.set_major_formatter(FuncFormatter(plain))
    axis.set_minor_locator(NullLocator())
