"""The event study, and a series beside what was expected without a change."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from countfit.phrases import percent, plural
from countfit.plots.draw.intervals import axis_limits
from countfit.plots.draw.marks import date_ticks, dots, finish, level_ticks, log_scale
from countfit.plots.draw.style import GREY, INK, colour, legend, marker
from countfit.plots.values.counterfactual import Series
from countfit.plots.values.events import EventStudy, as_numbers

MOST_TICKS = 24


def event_study(studies: Mapping[str, EventStudy], level: float, ax: Axes) -> None:
    first, handles = next(iter(studies.values())), []
    tables = {
        ", ".join(filter(None, [name * (len(studies) > 1), title * (len(study.series) > 1)])): table
        for name, study in studies.items()
        for title, table in study.series.items()
    }
    every = pd.concat(tables.values())
    names = every["label"].groupby(level=0, sort=False).first()
    is_numbered = not np.isnan(as_numbers(names)).any()
    places = pd.Series(as_numbers(names) if is_numbered else np.arange(len(names)), names.index)
    gap = np.diff(np.unique(places)).min()
    bottom, top = axis_limits(every[["estimate", "lower", "upper"]], first.is_ratio)
    if first.is_ratio:
        log_scale(ax, "y", bottom, top)
    ax.axhline(float(first.is_ratio), color=INK, linewidth=0.8)
    for x in places[every.index[every["is_reference"]].unique()]:
        ax.axvline(x, color=GREY, linewidth=0.8, linestyle=":")
    for k, table in enumerate(tables.values()):
        x = places[table.index] + gap * 0.5 * (k - (len(tables) - 1) / 2) / len(tables)
        y, is_reference = table["estimate"], table["is_reference"]
        ax.vlines(x, table["lower"].clip(bottom, top), table["upper"].clip(bottom, top), color=colour(k))
        handles += ax.plot(x, y.where(y.between(bottom, top)), marker(k), color=colour(k), markersize=5)
        ax.plot(x[is_reference], y[is_reference], marker(k), color=colour(k), markerfacecolor="white")
    ax.set_ylim(bottom, top)
    if is_numbered:
        ax.xaxis.set_major_locator(
            MaxNLocator(12, integer=bool((places % 1 == 0).all()), steps=[1, 2, 5, 10])
        )
        ax.ticklabel_format(axis="x", useOffset=False)
    else:
        level_ticks(ax, list(names))
        ax.set_xticks(ax.get_xticks()[:: len(names) // MOST_TICKS + 1])
    if len(tables) > 1:
        legend(ax, handles, list(tables))
    missing = int(every["estimate"].isna().sum())
    notes = [f"{percent(level)} intervals", f"the reference is {first.reference}"]
    notes += [f"the data do not determine {plural(missing, 'coefficient')}"] * bool(missing)
    title = next(iter(first.series)) if len(first.series) == 1 else ""
    quantity = first.quantity.capitalize() + " (log scale)" * first.is_ratio
    finish(ax, f"Event study: {title}" if title else "Event study", first.time, quantity, notes)


def series(table: Series, ax: Axes) -> None:
    points, x = table.points, table.points["x"]
    seen = ax.scatter(x, points["observed"], color=GREY, **dots(len(points)))
    ax.fill_between(x, points["lower"], points["upper"], color=colour(1), alpha=0.2, linewidth=0)
    look: dict[str, Any] = {"marker": "o", "markersize": 3} if len(points) <= 30 else {}
    (fit,) = ax.plot(x, points["fitted"], color=colour(0), linewidth=1.5, **look)
    (other,) = ax.plot(x, points["without"], color=colour(1), linestyle="--", linewidth=1.5, **look)
    ax.axvline(x[points["without"].notna()].min(), color=GREY, linewidth=0.8, linestyle=":")
    if table.is_date:
        date_ticks(ax.xaxis)
    legend(ax, [seen, fit, other], ["Observed", "Fitted", "Expected without the change"])
    finish(ax, table.finding, table.time, table.response, table.notes)
