"""Effect curves with ribbons, and bands of expected spread, each over the data."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from countfit.phrases import percent
from countfit.plots.draw.marks import BESIDE, date_ticks, dots, finish, jitter, level_ticks
from countfit.plots.draw.style import GREY, colour, dash, legend, marker
from countfit.plots.values.curves import EffectCurves
from countfit.plots.values.spread import Band


def effect(table: EffectCurves, level: float, ax: Axes) -> None:
    ticks, count, handles = table.axis.ticks, len(table.groups), []
    ceiling = _ceiling(table.data["y"], table.curves["estimate"], table.curves["upper"])
    for k in range(count):
        curve, data = (each[each["group"] == k] for each in (table.curves, table.data))
        x, shift = data["x"], 0.0 if ticks is None else _dodge(k, count)
        if table.data_are_means:
            ax.scatter(
                x + shift + 0.15 / count * bool(ticks),
                data["y"],
                22,
                marker=marker(k),
                facecolors="none",
                edgecolors=colour(k),
                alpha=0.7,
            )
        else:
            x = x if ticks is None else x + shift + jitter(len(x), 0.45 / count)
            look = dots(len(table.data))
            ax.scatter(
                x,
                data["y"].where(data["y"] <= ceiling),
                color=colour(k),
                marker=marker(k),
                **look | {"alpha": 0.55 * look["alpha"]},
            )
        _mark_beyond(ax, x, data["y"], ceiling, colour(k))
        if ticks is None:
            ax.fill_between(
                curve["x"], curve["lower"], curve["upper"], color=colour(k), alpha=0.2, linewidth=0
            )
            handles += ax.plot(curve["x"], curve["estimate"], color=colour(k), linestyle=dash(k), linewidth=2)
        else:
            x = curve["x"] + shift
            ax.vlines(x, curve["lower"], curve["upper"], color=colour(k), linewidth=2.2)
            handles += ax.plot(
                x, curve["estimate"], marker(k), color=colour(k), markersize=7, markeredgecolor="white"
            )
    if ticks is not None:
        level_ticks(ax, ticks)
    if table.axis.is_date:
        date_ticks(ax.xaxis)
    if table.by is not None:
        legend(ax, handles, table.groups, table.by, **(BESIDE if ticks or count > 4 else {}))
    notes = [f"expected value with {percent(level)} interval", *table.notes]
    notes += ["open marks are observed means"] * (table.data_are_means and len(table.data) > 0)
    notes += _cut_off(ax, table.data["y"], ceiling)
    finish(ax, f"Effect of {table.axis.name}", table.axis.name, table.quantity, notes)


def spread(tables: Mapping[str, Band], ax: Axes) -> None:
    first, handles = next(iter(tables.values())), []
    ticks, data = first.axis.ticks, first.data
    x = data["x"] if ticks is None else data["x"] + jitter(len(data), 0.6)
    ax.scatter(x, data["y"], color=GREY, **dots(len(data)))
    for k, table in enumerate(tables.values()):
        band = table.band
        if ticks is None:
            ax.fill_between(band["x"], band["lower"], band["upper"], color=colour(k), alpha=0.1, linewidth=0)
            ax.plot(band["x"], band[["lower", "upper"]], color=colour(k), linestyle=dash(k), linewidth=1)
            handles += ax.plot(band["x"], band["mean"], color=colour(k), linestyle=dash(k), linewidth=2)
        else:
            x = band["x"] + _dodge(k, len(tables))
            ax.vlines(x, band["lower"], band["upper"], color=colour(k), linewidth=6, alpha=0.45)
            handles += ax.plot(x, band["mean"], marker(k), color=colour(k), markersize=7)
    if ticks is not None:
        level_ticks(ax, ticks)
        ax.set_ylim(top=ax.get_ylim()[1] + 0.08 * len(tables) * np.ptp(ax.get_ylim()))  # for the legend
    if first.axis.is_date:
        date_ticks(ax.xaxis)
    if any(tables):
        legend(ax, handles, list(tables))
    notes = [f"the mean, and the central {percent(first.level)} of single values", *first.notes]
    finish(ax, "Expected spread", first.axis.name, first.response, notes)


def _dodge(number: int, count: int) -> float:
    return (number - (count - 1) / 2) * 0.7 / count


def _ceiling(y: pd.Series, estimate: pd.Series, upper: pd.Series) -> float:
    """Where to cut the axis, if a few large counts or one wild interval would flatten everything else."""
    top = np.fmax(1.25 * y.quantile(0.98), 1.15 * np.fmin(upper.max(), 3 * estimate.max()))
    return top if np.fmax(y.max(), upper.max()) > 1.5 * top > 0 and estimate.min() >= 0 else np.inf


def _mark_beyond(ax: Axes, x: pd.Series, y: pd.Series, ceiling: float, shade: str) -> None:
    beyond = x[y > ceiling]
    ax.scatter(beyond, np.full(len(beyond), ceiling), 22, shade, marker="2", linewidths=0.8, clip_on=False)


def _cut_off(ax: Axes, y: pd.Series, ceiling: float) -> list[str]:
    if np.isinf(ceiling):
        return []
    ax.set_ylim(min(y.min(), 0) - 0.04 * ceiling if len(y) else 0, ceiling)
    count = (y > ceiling).sum()
    return [f"{count:,} above the top {'is' if count == 1 else 'are'} marked there"] * bool(count)
