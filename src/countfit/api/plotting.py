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
    """Draw one or several fitted models in one figure.

    Parameters
    ----------
    *fits : Fit
        The models.
    kind : str, optional
        As in `Fit.plot`. By default "diagnostics" for one model and "forest" for several.
    ax : matplotlib axes, or a list of them, optional
        Where to draw.
    names : list of str, optional
        What to call the models.
    **options
        Those of the kind.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> d = cf.datasets.load("quine")
    >>> fits = [cf.fit("Days ~ Eth + Age", d, family=name) for name in ("poisson", "negbin")]
    >>> cf.plot(*fits, kind="observed").savefig("families.png")
    """
    from countfit.plots.kinds import figure  # late, as matplotlib is slow to load

    if not fits or not all(isinstance(each, Fit) for each in fits):
        raise CountfitError("Pass results of countfit.fit, and name the kind: plot(m1, m2, kind='forest').")
    kind = ("diagnostics" if len(fits) == 1 else "forest") if kind is None else kind
    models = {name: fit.analysis for name, fit in zip(model_names(fits, names), fits, strict=True)}
    return figure(models, kind, ax, **options)
