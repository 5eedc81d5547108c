"""A smooth as a curve with its band, or as a surface with its contours."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import CenteredNorm
from matplotlib.ticker import MaxNLocator

from countfit.inference.curves import SmoothVariable
from countfit.plots.draw.intervals import axis_limits
from countfit.plots.draw.marks import date_ticks, finish, log_locator, log_scale, plain
from countfit.plots.draw.style import INK, colour, dash, legend
from countfit.plots.values.smooths import SmoothPicture


def smooth(picture: SmoothPicture, ax: Axes) -> None:
    (_curves if len(picture.variables) == 1 else _surface)(picture, ax)
    for variable, axis in zip(picture.variables, (ax.xaxis, ax.yaxis), strict=False):
        _ticks(variable, axis)


def _curves(picture: SmoothPicture, ax: Axes) -> None:
    limits = axis_limits(pd.concat(picture.curves)[["estimate", "lower", "upper"]], picture.is_ratio)
    if picture.is_ratio:
        log_scale(ax, "y", *limits)
    ax.axhline(float(picture.is_ratio), color=INK, linewidth=0.8)
    handles = []
    for k, (curve, marks) in enumerate(zip(picture.curves, picture.marks, strict=True)):
        lower, upper = (curve[end].clip(*limits) for end in ("lower", "upper"))
        ax.fill_between(curve["x"], lower, upper, color=colour(k), alpha=0.2, linewidth=0)
        handles += ax.plot(curve["x"], curve["estimate"], color=colour(k), linestyle=dash(k), linewidth=2)
        low = 0.025 * k
        ax.vlines(marks, low, low + 0.022, color=colour(k), linewidth=0.8, transform=ax.get_xaxis_transform())
    if picture.reference is not None:
        ax.plot(*picture.reference, float(picture.is_ratio), "o", color=INK, markersize=5)
    ax.set_ylim(limits)
    if picture.names:
        legend(ax, handles, picture.names, picture.by)
    quantity = picture.quantity + " (log scale)" * picture.is_ratio
    finish(ax, picture.title, picture.axes[0], quantity, picture.notes)


def _surface(picture: SmoothPicture, ax: Axes) -> None:
    table = picture.curves[0].pivot(index="z", columns="x", values="estimate")
    heights = np.log(table.clip(1e-300, 1e300)) if picture.is_ratio else table
    filled = ax.contourf(table.columns, table.index, heights, 12, cmap="RdBu_r", norm=CenteredNorm())
    ax.contour(filled, colors=INK, linewidths=0.3, linestyles="solid")
    if picture.reference is not None:
        ax.plot(*picture.reference, "o", color=INK, markersize=5)
    bar = ax.figure.colorbar(filled, ax=ax, label=picture.quantity)
    if picture.is_ratio:
        low, high = np.exp(np.array(filled.levels)[[0, -1]])
        ratios = [ratio for ratio in log_locator(low, high).tick_values(low, high) if low <= ratio <= high]
        bar.set_ticks(np.log(ratios).tolist(), labels=[plain(ratio) for ratio in ratios])
    bar.ax.tick_params(labelsize="small")
    finish(ax, picture.title, picture.axes[0], picture.axes[1], picture.notes)


def _ticks(variable: SmoothVariable, axis: Axis) -> None:
    if variable.is_date:
        pattern = variable.date_pattern.replace("%B", "%b").replace("%A", "%a")
        date_ticks(axis, "" if "%Y" in pattern else pattern)
    elif variable.is_whole:
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
