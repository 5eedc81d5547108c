"""Regression on counts: fit, check, interpret, predict and report.

Names are imported when first used, so that `countfit --help` need not wait for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from countfit.errors import ConvergenceError, CountfitError, CountfitWarning, InMemoryOnlyError

if TYPE_CHECKING:
    from countfit import datasets as datasets
    from countfit import families as families
    from countfit import files as files
    from countfit.api.comparison import compare as compare
    from countfit.api.comparison import compare_families as compare_families
    from countfit.api.comparison import lr_test as lr_test
    from countfit.api.cross_validation import cross_validate as cross_validate
    from countfit.api.distributions import NegativeBinomial as NegativeBinomial
    from countfit.api.distributions import Poisson as Poisson
    from countfit.api.distributions import plot_distributions as plot_distributions
    from countfit.api.fitting import fit as fit
    from countfit.api.fitting import load as load
    from countfit.api.paper import table as table
    from countfit.api.plotting import plot as plot
    from countfit.api.result import Fit as Fit
    from countfit.api.showing import show as show
    from countfit.api.simulation import power as power
    from countfit.api.simulation import simulate as simulate
    from countfit.data.files import read as read
    from countfit.data.files.write import write as write
    from countfit.data.threads import set_threads as set_threads
    from countfit.families import NegBin as NegBin

__version__ = "0.2.0"

_MODULES = ("datasets", "families", "files")
_HOMES = {
    "Fit": "api.result",
    "NegBin": "families",
    "NegativeBinomial": "api.distributions",
    "Poisson": "api.distributions",
    "compare": "api.comparison",
    "compare_families": "api.comparison",
    "cross_validate": "api.cross_validation",
    "fit": "api.fitting",
    "load": "api.fitting",
    "lr_test": "api.comparison",
    "plot": "api.plotting",
    "plot_distributions": "api.distributions",
    "power": "api.simulation",
    "read": "data.files",
    "set_threads": "data.threads",
    "show": "api.showing",
    "simulate": "api.simulation",
    "table": "api.paper",
    "write": "data.files.write",
}

__all__ = ["ConvergenceError", "CountfitError", "CountfitWarning", "InMemoryOnlyError", *_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
