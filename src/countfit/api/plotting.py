"""`plot`: one figure of one or several fitted models."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from countfit.api.comparison import model_names
from countfit.api.result import Fit
from countfit.errors import CountfitError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot(
    *fits: Fit, kind: str | None = None, ax: Any = None, names: Sequence[str] | None = None, **options: Any
) -> "Figure":
    """Draw one or several fitted models, and return the figure.

    kind: one of `KINDS`; by default "diagnostics" for one model and "forest" for several.
    ax: matplotlib axes to draw on, or a list of them for a plot with several panels.
    names: what to call the models.
    """
    from countfit.plots.kinds import figure  # late, as matplotlib is slow to load

    if not fits or not all(isinstance(each, Fit) for each in fits):
        raise CountfitError("Pass results of countfit.fit, and name the kind: plot(m1, m2, kind='forest').")
    kind = ("diagnostics" if len(fits) == 1 else "forest") if kind is None else kind
    models = {name: fit.analysis for name, fit in zip(model_names(fits, names), fits, strict=True)}
    return figure(models, kind, ax, **options)
