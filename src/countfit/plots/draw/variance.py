"""Variance against mean, and standard errors against assumed dispersion."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from countfit.phrases import percent
from countfit.plots.draw.marks import BESIDE, finish, log_scale
from countfit.plots.draw.style import GREY, INK, colour, dash, legend
from countfit.plots.values.variance import ErrorCurves, Variances
from countfit.present.document import number


def variance(table: Variances, ax: Axes) -> None:
    bins, curves = table.bins, table.curves
    handles = ax.plot(bins["mean"], bins["observed"], "o", color=INK, markersize=5, zorder=3)
    titles = {
        "quasipoisson": f"Quasi-Poisson, dispersion {number(table.dispersion, 3)}",
        "quasibinomial": f"Quasi-binomial, dispersion {number(table.dispersion, 3)}",
        "negbin": f"Negative binomial, theta {number(table.theta, 3)}",
    }
    names = ["Observed", *(titles.get(name, name.capitalize()) for name in curves)]
    for k, name in enumerate(curves):
        handles += ax.plot(curves[name], color=colour(k), linestyle=dash(k))
    if "model" in bins:
        handles += ax.plot(bins["mean"], bins["model"], "x", color=colour(3), markeredgewidth=1.6, zorder=4)
        names.append("This model")
    if curves.index[-1] > 20 * curves.index[0]:
        log_scale(ax, "x", curves.index[0], curves.index[-1])
        log_scale(ax, "y", curves.index[0], curves.max(axis=None))
    else:
        ax.set_ylim(bottom=0)
    legend(ax, handles, names, loc="upper left")
    note = "each point is a group of rows with similar fitted means"
    finish(ax, "Variance against mean", f"Fitted {table.response}", "Variance about the fitted mean", [note])


def dispersion(table: ErrorCurves, terms: Sequence[str], notes: Sequence[str], ax: Axes) -> None:
    curves, handles = table.curves, []
    for k, term in enumerate(curves):
        handles += ax.plot(curves[term], color=colour(k), linestyle=dash(k))
        limit = table.limits.loc[term]
        if curves.index[0] <= limit["dispersion"] <= curves.index[-1]:
            ax.plot(limit["dispersion"], limit["se"], "o", color=colour(k), markeredgecolor="white", zorder=3)
    handles += [
        ax.axvline(1, color=GREY, linewidth=0.8),
        ax.axvline(table.estimated, color=INK, linestyle=":"),
    ]
    if curves.iloc[0].max() > 15 * curves.iloc[0].min() > 0:
        log_scale(ax, "y", curves.min(axis=None), curves.max(axis=None))
    else:
        ax.set_ylim(bottom=0)
    names = [*terms, "Dispersion 1", f"Pearson's ratio, {number(table.estimated, 3) or 'unknown'}"]
    legend(ax, handles, names, **BESIDE)
    note = f"beyond its dot, a term's {percent(table.level)} interval includes no effect"
    finish(
        ax, "Errors against dispersion", "Assumed dispersion", "Model-based standard error", [note, *notes]
    )
