"""From the FILE argument to data: one file in memory, or several as a Dask table."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

from countfit.cli.parser import READ_OPTIONS
from countfit.cli.terminal import remark
from countfit.data.files import read
from countfit.data.files.options import Options
from countfit.data.files.paths import Source
from countfit.errors import CountfitError
from countfit.phrases import quote

CONNECT_SECONDS = 10


def given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The options that the user set. The others keep the library's defaults."""
    values = {name: getattr(args, name) for name in names}
    return {name: value for name, value in values.items() if value is not None and value is not False}


def read_options(args: Namespace) -> dict[str, Any]:
    return given(args, [*READ_OPTIONS, "missing", "text"])


@contextmanager
def open_data(source: Source, args: Namespace, needed: list[str], keep_all: bool) -> Iterator[Any]:
    """The data, with any cluster connected meanwhile. Unless `keep_all`, only `needed` columns are read."""
    options = {"expect" if keep_all else "columns": needed, **read_options(args)}
    if source.is_single and args.scheduler is None:
        yield read(source.name, **options)
        return
    if find_spec("dask") is None or find_spec("distributed") is None:
        raise CountfitError("A folder, a glob or --scheduler needs Dask: pip install 'countfit[dask]'.")
    if source.name == "-":
        raise CountfitError("A cluster cannot read standard input. Name files that its workers can read.")
    with nullcontext() if args.scheduler is None else _connect(args.scheduler):
        yield _partitions(source, Options.checked(**options))


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise CountfitError(f"Cannot reach a Dask scheduler at {quote(address)}: {error}.") from None


def _partitions(source: Source, options: Options) -> Any:
    """Dask's own readers are not used, so that each file gets the same care as a single one."""
    import dask
    import dask.dataframe as dd

    from countfit.data.files.folder import Piece, find_pieces

    def each(function: Callable[[Any], Any], items: list[Any]) -> Any:
        return dask.compute(*(dask.delayed(function, traverse=False)(item) for item in items))

    pieces, notes = find_pieces(source, options, each)
    remark(*notes)  # A Dask table cannot carry them.
    # Only the names matter, since each partition's columns are converted by their own types.
    meta = dict.fromkeys(pieces[0].readings, float)
    return dd.from_map(Piece.frame, pieces, meta=meta, enforce_metadata=False)
