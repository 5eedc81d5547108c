"""Save a fit as JSON, without its data, and load it again. docs/saved-models.md describes the format.

Every field is written by name, so that the format outlives the classes. `envelope` is the file around
the fields; `design`, `estimate` and `results` each write and read one section, in the types of `values`.
"""

from os import PathLike, fspath
from pathlib import Path

from countfit.errors import CountfitError
from countfit.result import Fit
from countfit.storage import envelope
from countfit.storage.design import read_design, write_design
from countfit.storage.estimate import read_estimate, write_estimate
from countfit.storage.results import read_results, write_results

__all__ = ["load", "save"]


def save(fit: Fit, path: str | PathLike[str]) -> Path:
    """Write the model to a JSON file, which holds no rows of the data."""
    sections = {
        "results": write_results(fit.workings),
        "design": write_design(fit.workings.estimate.model),
        "estimate": write_estimate(fit.workings.estimate),
    }
    envelope.write(sections, _require_path(path))
    return Path(path).expanduser()


def load(path: str | PathLike[str]) -> Fit:
    """Read a model that `Fit.save` wrote. It prints and predicts as the original did."""
    sections = envelope.read(_require_path(path))
    try:
        model = read_design(sections["design"], len(sections["results"]["coefficients"]))
        return Fit(read_results(sections["results"], read_estimate(sections["estimate"], model)))
    except KeyError as error:
        raise envelope.damaged(path, f"{error} is missing or not known") from None
    except (ValueError, TypeError, IndexError, AttributeError, ArithmeticError) as error:
        raise envelope.damaged(path, f"its fields do not make a model ({str(error)[:120]})") from None


def _require_path(path: str | PathLike[str]) -> str:
    if not isinstance(path, str | PathLike):
        raise CountfitError(f"Give the path of a file, such as 'model.json', not a {type(path).__name__}.")
    return fspath(path)
