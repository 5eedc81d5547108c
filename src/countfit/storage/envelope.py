"""The file around a model's fields: its marker, format version and checksum."""

import hashlib
import json
import os
from typing import Any

from countfit import __version__
from countfit.data.files import atomic_path
from countfit.errors import CountfitError
from countfit.storage.values import Fields

MARKER, VERSION = "countfit model", 2


def checksum(model: Any) -> str:
    """Of the content and not the layout, so that new line ends or indentation do no harm."""
    text = json.dumps(model, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def write(model: Fields, path: str) -> None:
    head = {"format": MARKER, "version": VERSION, "written_by": f"countfit {__version__}"}
    with atomic_path(path) as draft, open(draft, "w", encoding="utf-8") as file:
        file.write(json.dumps({**head, "sha256": checksum(model), "model": model}, allow_nan=False) + "\n")


def damaged(path: str | os.PathLike[str], reason: str) -> CountfitError:
    return CountfitError(
        f"The saved model '{os.fspath(path)}' is damaged: {reason}. Restore a copy, or fit and save it again."
    )


def read(path: str) -> tuple[int, Fields]:
    """The format version, and the model's fields."""
    content = _parse(path)
    if content.get("format") != MARKER:
        raise _not_a_model(path)
    version = content.get("version")
    if type(version) is not int or version < 1:
        raise damaged(path, "it has no format version")
    if version > VERSION:
        raise CountfitError(
            f"'{path}' was saved by a newer countfit, in format version {version}; this one reads up to "
            f"version {VERSION}. Upgrade countfit."
        )
    try:
        is_intact = checksum(content.get("model")) == content.get("sha256")
    except (ValueError, RecursionError):
        is_intact = False
    if not is_intact:
        raise damaged(path, "its content does not match its checksum")
    return version, content["model"]


def _parse(path: str) -> Fields:
    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
            start = file.read(1024)
            if not start.lstrip().startswith("{"):  # perhaps a large table, which need not be read
                raise _not_a_model(path)
            text = start + file.read()
    except FileNotFoundError:
        raise CountfitError(f"There is no file '{path}'.") from None
    except OSError as error:
        raise CountfitError(f"Cannot read '{path}': {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise _not_a_model(path) from None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise damaged(path, "it is cut short or is not valid JSON") from None


def _not_a_model(path: str) -> CountfitError:
    return CountfitError(
        f"'{path}' is not a saved countfit model, or is damaged. "
        "Models are written by m.save(path) and by countfit fit --save."
    )
