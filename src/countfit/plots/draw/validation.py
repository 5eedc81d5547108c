"""Observed rates beside predicted ones: the lift chart and the calibration plot."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from countfit.phrases import capital, percent
from countfit.plots.draw.canvas import Panel, arrange
from countfit.plots.draw.marks import BESIDE, finish, level_ticks
from countfit.plots.draw.style import GREY, colour, legend
from countfit.present.labels import Labels

MOST_SHOWN = 30


def validation_figure(
    table: pd.DataFrame, labels: Labels, by: str | None, kinds: Sequence[str], level: float, ax: Any
) -> Figure:
    """From `Validation.table`."""
    notes = [f"{percent(level)} intervals"]
    if len(table) > MOST_SHOWN:
        notes.append(f"the {MOST_SHOWN} levels with most exposure, of {len(table):,}")
        table = table.iloc[np.sort(np.argsort(-table["exposure"].to_numpy(), kind="stable")[:MOST_SHOWN])]
    has_rate = labels.design.spec.has_rate
    quantity = f"{labels.response} {labels.per_exposure()}" if has_rate else f"mean {labels.response}"
    if labels.design.spec.trials is not None:
        quantity = f"{labels.response} per trial"
    rates = table[["observed", "expected"]].div(table["exposure"], axis=0)
    rates = rates.join(table[["lower", "upper"]].mul(rates["expected"], axis=0))
    names = [str(name) if by is None else labels.level(by, name) for name in table.index]
    x = "Band of the prediction, from lowest to highest" if by is None else labels.with_unit(by)
    draws = {
        "lift": partial(_lift, rates, names, x, by is None, quantity, notes),
        "calibration": partial(_calibration, rates, quantity, notes),
    }
    return arrange([Panel(draws[kind]) for kind in kinds], ax)


def _observed(rates: pd.DataFrame, x: Any, ax: Axes) -> list[Any]:
    ax.vlines(x, rates["lower"], rates["upper"], color=colour(0), linewidth=1)
    return ax.plot(x, rates["observed"], "o", color=colour(0), markersize=5)


def _lift(
    rates: pd.DataFrame, names: list[str], x: str, is_ordered: bool, quantity: str, notes: list[str], ax: Axes
) -> None:
    places = np.arange(len(rates))
    line = ax.plot(
        places,
        rates["expected"],
        "s-" if is_ordered else "_",
        color=colour(1),
        markersize=4 if is_ordered else 16,
        markeredgewidth=2,
    )
    legend(
        ax,
        [*_observed(rates, places, ax), *line],
        ["observed", "predicted"],
        **({} if is_ordered else BESIDE),
    )
    level_ticks(ax, names)
    ax.set_ylim(bottom=min(0.0, rates.min(axis=None)))
    finish(ax, "Lift" if is_ordered else "Observed and predicted", x, capital(quantity), notes)


def _calibration(rates: pd.DataFrame, quantity: str, notes: list[str], ax: Axes) -> None:
    _observed(rates, rates["expected"], ax)
    ends = min(ax.get_xlim() + ax.get_ylim()), max(ax.get_xlim() + ax.get_ylim())
    ax.plot(ends, ends, "--", color=GREY, linewidth=1, zorder=0)
    ax.set(xlim=ends, ylim=ends)
    finish(ax, "Calibration", f"Predicted {quantity}", "Observed", [*notes, "a good model follows the line"])
