"""Save an analysis as JSON, without its data, and load it again. docs/saved-models.md describes the format.

Every field is written by name, so that the format outlives the classes. `envelope` is the file around
the fields; `design`, `fitted` and `results` each write and read one section, in the types of `values`.
"""

from os import PathLike, fspath
from pathlib import Path

from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.storage import envelope, version_1
from countfit.storage.design import read_design, write_design
from countfit.storage.fitted import read_fitted, write_fitted
from countfit.storage.results import read_results, write_results


def save(analysis: Analysis, path: str | PathLike[str]) -> Path:
    sections = {
        "results": write_results(analysis),
        "design": write_design(analysis.design),
        "fitted": write_fitted(analysis.fitted),
    }
    envelope.write(sections, _require_path(path))
    return Path(path).expanduser()


def load(path: str | PathLike[str]) -> Analysis:
    version, sections = envelope.read(_require_path(path))
    try:
        sections = version_1.migrate(sections) if version == 1 else sections
        design = read_design(sections["design"], len(sections["results"]["coefficients"]))
        return read_results(sections["results"], read_fitted(sections["fitted"], design))
    except KeyError as error:
        raise envelope.damaged(path, f"{error} is missing or not known") from None
    except (ValueError, TypeError, IndexError, AttributeError, ArithmeticError) as error:
        raise envelope.damaged(path, f"its fields do not make a model ({str(error)[:120]})") from None


def _require_path(path: str | PathLike[str]) -> str:
    if not isinstance(path, str | PathLike):
        raise CountfitError(f"Give the path of a file, such as 'model.json', not a {type(path).__name__}.")
    return fspath(path)
