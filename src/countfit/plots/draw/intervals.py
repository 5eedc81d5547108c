"""Estimates with their intervals: the forest plot and the caterpillar plot."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from countfit.data.columns import level_name
from countfit.phrases import percent
from countfit.plots.draw.marks import BESIDE, finish, log_scale
from countfit.plots.draw.style import INK, PALE, colour, legend, literal, marker

MOST_NAMED, MOST_DRAWN = 50, 400
WILDEST = 1e4  # an interval may run off the axis beyond this multiple of the estimates


def forest_height(terms: int, models: int) -> float:
    return max(2.2, 1.3 + terms * (0.16 + 0.11 * models))


def forest(
    tables: Mapping[str, pd.DataFrame], quantity: str, is_ratio: bool, notes: Sequence[str], ax: Axes
) -> None:
    """Each table has the same terms, and the columns estimate, lower and upper."""
    terms, handles = next(iter(tables.values())).index, []
    left, right = axis_limits(pd.concat(tables.values()), is_ratio)
    if is_ratio:
        log_scale(ax, "x", left, right)
    for row in range(0, len(terms), 2):
        ax.axhspan(row - 0.5, row + 0.5, color=PALE, alpha=0.35, linewidth=0)
    ax.axvline(float(is_ratio), color=INK, linewidth=0.8)
    for k, table in enumerate(tables.values()):
        y = np.arange(len(terms)) + (k - (len(tables) - 1) / 2) * 0.7 / len(tables)
        inside = table["estimate"].where(table["estimate"].between(left, right))
        ax.hlines(y, table["lower"].clip(left, right), table["upper"].clip(left, right), color=colour(k))
        handles += ax.plot(inside, y, marker(k), color=colour(k), markersize=5)
        for edge, arrow, beyond in ((left, "<", table < left), (right, ">", table > right)):
            rows = y[beyond.any(axis=1)]
            ax.plot(
                np.full(len(rows), edge), rows, arrow, color=colour(k), markersize=5, clip_on=not len(rows)
            )
    ax.set_yticks(range(len(terms)), [literal(term, 44) for term in terms])
    ax.set(xlim=(left, right), ylim=(len(terms) - 0.5, -0.5))
    if len(tables) > 1:
        legend(ax, handles, list(tables), **BESIDE)
    finish(ax, f"{quantity.capitalize()}s", quantity.capitalize() + " (log scale)" * is_ratio, "", notes)
    ax.tick_params(axis="y", length=0)


def axis_limits(table: pd.DataFrame, is_ratio: bool) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        values = np.log(table.to_numpy()) if is_ratio else table.to_numpy()
        is_wild = np.isfinite(values[:, :1]) & (abs(values - values[:, :1]) > np.log(WILDEST))
    usable = np.isfinite(values) & ~(is_wild & is_ratio)
    low, high = values[usable].min(initial=0), values[usable].max(initial=0)
    margin = 0.07 * (high - low) or 1.0
    ends = np.array([low - margin, high + margin])
    left, right = np.exp(ends.clip(-300, 300)) if is_ratio else ends
    return left, right


def caterpillar_height(groups: int) -> float | None:
    return max(3.0, 1.2 + 0.15 * groups) if groups <= MOST_NAMED else None


def caterpillar(table: pd.DataFrame, link: str, title: str, level: float, ax: Axes) -> None:
    count, name, notes = len(table), str(table.index.name), [f"{percent(level)} intervals"]
    ranks = np.unique(np.linspace(0, count - 1, min(count, MOST_DRAWN)).round().astype(int))
    shown, is_named = table.sort_values("estimate").iloc[ranks], count <= MOST_NAMED
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.hlines(
        ranks + 1, shown["lower"], shown["upper"], color=colour(0), alpha=1 if is_named else 0.3, linewidth=1
    )
    ax.plot(shown["estimate"], ranks + 1, "o", color=colour(0), markersize=4 if is_named else 1.5)
    if is_named:
        ax.set_yticks(ranks + 1, [literal(level_name(level), 24) for level in shown.index])
    if count > MOST_DRAWN:
        notes.append(f"{MOST_DRAWN} of {count:,} groups, at even ranks")
    if not table["estimate"].any():
        notes = ["the standard deviation is zero: the groups differ no more than chance would make them"]
    ax.margins(y=0.03)
    y = name if is_named else f"{name}, by rank"
    finish(ax, title, f"Departure from the typical group ({link} scale)", y, notes)
    ax.tick_params(axis="y", labelsize="x-small" if count > 15 else "small")
