"""Regression on counts: fit, check, interpret, predict and report.

Names are imported when first used, so that `countfit --help` need not wait for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from countfit.errors import ConvergenceError, CountfitError

if TYPE_CHECKING:
    from countfit import datasets as datasets
    from countfit import families as families
    from countfit.candidates import compare_families as compare_families
    from countfit.comparison import compare as compare
    from countfit.comparison import lr_test as lr_test
    from countfit.data.files import read as read
    from countfit.data.threads import set_threads as set_threads
    from countfit.distributions import NegativeBinomial as NegativeBinomial
    from countfit.distributions import Poisson as Poisson
    from countfit.distributions import plot_distributions as plot_distributions
    from countfit.families import NegBin as NegBin
    from countfit.fitting import fit as fit
    from countfit.plotting import plot as plot
    from countfit.result import Fit as Fit
    from countfit.simulation import power as power
    from countfit.simulation import simulate as simulate
    from countfit.storage import load as load

__version__ = "0.1.0"

_MODULES = ("datasets", "families")
_HOMES = {
    "Fit": "result",
    "NegBin": "families",
    "NegativeBinomial": "distributions",
    "Poisson": "distributions",
    "compare": "comparison",
    "compare_families": "candidates",
    "fit": "fitting",
    "load": "storage",
    "lr_test": "comparison",
    "plot": "plotting",
    "plot_distributions": "distributions",
    "power": "simulation",
    "read": "data.files",
    "set_threads": "data.threads",
    "simulate": "simulation",
}

__all__ = ["ConvergenceError", "CountfitError", *_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
