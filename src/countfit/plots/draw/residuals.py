"""The Q-Q plot, residuals against a column, and influence."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from countfit.phrases import percent
from countfit.plots.draw.marks import dots, finish, jitter, level_ticks, log_scale, plain
from countfit.plots.draw.style import GREY, INK, PALE, colour, legend
from countfit.plots.values.residuals import Influence, NormalQuantiles, Scatter

NAMED_ROWS = 3


def qq(table: NormalQuantiles, ax: Axes) -> None:
    points, x = table.points, table.points["theoretical"]
    band = ax.fill_between(x, points["lower"], points["upper"], color=PALE, linewidth=0)
    ax.plot(x, x, color=INK, linewidth=0.8)
    ax.scatter(x, points["residual"], s=12, color=colour(0), linewidths=0, alpha=0.8, zorder=3)
    legend(ax, [band], [f"{percent(table.level)} pointwise band"], loc="upper left")
    finish(ax, "Q-Q plot", "Normal quantile", "Quantile residual", table.notes)


def scatter(table: Scatter, against_fitted: bool, ax: Axes) -> None:
    x, ticks = table.axis.places, table.axis.ticks
    y, trend, extreme = table.residuals, table.trend, table.extreme
    if ticks is not None:
        x = x + jitter(len(x), 0.5)
        level_ticks(ax, ticks)
    elif against_fitted and 0 < 30 * x.min() < x.max():
        log_scale(ax, "x", x.min(), x.max())
    ax.axhline(0, color=INK, linewidth=0.8)
    ax.scatter(x[~extreme], y[~extreme], color=colour(0), **dots(len(x)))
    ax.scatter(x[extreme], y[extreme], s=16, facecolors="none", edgecolors=colour(0), linewidths=0.8)
    means = ax.errorbar(
        trend["x"],
        trend["mean"],
        2 * trend["se"],
        fmt="o" if ticks else "o-",
        color=colour(1),
        markersize=3.5,
    )
    ax.margins(y=0.12)
    legend(ax, [means], ["Mean ± 2 standard errors"], loc="upper right", borderaxespad=0)
    finish(ax, "Residuals", table.axis.name, f"{table.kind.capitalize()} residual", table.notes)


def influence(table: Influence, ax: Axes) -> None:
    points = table.points
    distance = points["cooks_distance"].to_numpy()
    sizes = 5 + 220 * distance / distance.max(initial=1e-300)
    ax.axhline(0, color=INK, linewidth=0.8)
    look = dots(len(points))
    look.update(s=sizes, color=colour(0))
    ax.scatter(points["leverage"], points["residual"], **look)
    ax.margins(0.1, 0.16)
    ax.set_xlim(left=min(0, points["leverage"].min()))
    ax.locator_params(axis="x", nbins=5)
    ax.xaxis.set_major_formatter(FuncFormatter(plain))
    named = points[:NAMED_ROWS].assign(size=sizes[:NAMED_ROWS]).sort_values("residual", ascending=False)
    ax.scatter(named["leverage"], named["residual"], named["size"], facecolors="none", edgecolors=colour(1))
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    height = np.inf
    for row in named.itertuples():
        x, y = (row.leverage - left) / (right - left), (row.residual - bottom) / (top - bottom)
        height = min(y + 0.06, height - 0.07)  # so that neighbours' names do not overlap
        ax.annotate(
            f"row {row.row} ({row.cooks_distance:.2g})",
            (row.leverage, row.residual),
            (x + (0.05 if x < 0.6 else -0.05), height),
            textcoords="axes fraction",
            ha="left" if x < 0.6 else "right",
            va="center",
            fontsize="small",
            arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.6},
        )
    notes = ["area and brackets give Cook's distance", "rows count from 1", *table.notes]
    finish(ax, "Influence", "Leverage", "Standardized residual", notes)
