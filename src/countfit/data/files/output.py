"""Write a file so that it is either complete or untouched."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from countfit.errors import CountfitError


@contextmanager
def atomic_path(
    path: str | os.PathLike[str], *, inputs: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[Path]:
    """Give a temporary path to write to, which becomes `path` if the block ends without an error.

    Parameters
    ----------
    path : str or path
        The file to write.
    inputs : list of paths
        Files that `path` may not be.

    Yields
    ------
    pathlib.Path
        It has the same extension, for writers that go by that.

    Examples
    --------
    >>> with cf.files.atomic_path("note.txt") as draft:  # doctest: +SKIP
    ...     draft.write_text("complete")
    """
    label = f"'{os.fspath(path)}'"
    given = Path(os.path.expanduser(path))
    try:
        _check(given, label, inputs)
        if given.exists() and not given.is_file():
            yield given  # a pipe or a device such as /dev/null must not be replaced
            return
        target = Path(os.path.realpath(given))  # write through a link, and leave the link
        draft = target.with_name(f".{os.urandom(6).hex()}-{given.name[-50:]}")
        draft.touch(exist_ok=False)
        try:
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)
        finally:
            with suppress(OSError):
                draft.unlink()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CountfitError(f"Cannot write {label}: {error.strerror or error}.") from None


def _check(target: Path, label: str, inputs: Iterable[str | os.PathLike[str]]) -> None:
    if target.is_dir():
        raise CountfitError(f"Cannot write {label}: it is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise CountfitError(f"Cannot write {label}: there is no folder '{target.parent}'.")
    sources = (os.path.expanduser(source) for source in inputs)
    if target.is_file() and any(os.path.exists(source) and target.samefile(source) for source in sources):
        raise CountfitError(f"Cannot write {label}: it is one of the inputs. Choose another name.")
