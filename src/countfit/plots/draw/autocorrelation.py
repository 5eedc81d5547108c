"""The residuals' autocorrelations."""

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from countfit.phrases import percent
from countfit.plots.draw.marks import finish
from countfit.plots.draw.style import INK, PALE, colour, legend
from countfit.plots.values.autocorrelation import Correlogram


def correlogram(table: Correlogram, ax: Axes) -> None:
    lags, correlation, limit = table.lags.index, table.lags["correlation"], table.lags["limit"]
    band = ax.bar(lags, 2 * limit, 1.0, -limit, color=PALE, linewidth=0)
    ax.axhline(0, color=INK, linewidth=0.8)
    ax.vlines(lags, 0, correlation, color=colour(0))
    ax.scatter(lags, correlation, s=14, color=colour(0), zorder=3)
    ax.use_sticky_edges = False
    ax.margins(0.02, 0.16)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax, [band], [f"{percent(table.level)} limits with no correlation"], loc="upper right")
    finish(ax, "Autocorrelation", f"Lag, in {table.unit}", "Correlation of residuals", [table.note])
