"""Regression on counts: fit, check, interpret, predict and report.

Names are imported when first used, so that `countfit --help` need not wait for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from countfit.errors import ConvergenceError, CountfitError

if TYPE_CHECKING:
    from countfit import datasets, families
    from countfit.comparison import compare, compare_families, lr_test
    from countfit.data.files import read
    from countfit.data.threads import set_threads
    from countfit.families import NegBin
    from countfit.fitting import fit
    from countfit.result import Fit

__version__ = "0.1.0"

_MODULES = ("datasets", "families")
_HOMES = {
    "Fit": "result",
    "NegBin": "families",
    "compare": "comparison",
    "compare_families": "comparison",
    "fit": "fitting",
    "lr_test": "comparison",
    "read": "data.files",
    "set_threads": "data.threads",
}

__all__ = [
    "ConvergenceError",
    "CountfitError",
    "Fit",
    "NegBin",
    "compare",
    "compare_families",
    "datasets",
    "families",
    "fit",
    "lr_test",
    "read",
    "set_threads",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
