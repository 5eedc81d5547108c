"""From the FILE argument to data: one file in memory, or several as a Dask table."""

import os
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from glob import glob
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from countfit.cli.parser import READ_OPTIONS
from countfit.cli.terminal import remark
from countfit.data.files import read
from countfit.errors import CountfitError, NoRowsError
from countfit.phrases import quote

PARQUET, TEXT = (".parquet", ".pq"), (".csv", ".tsv", ".csv.gz", ".tsv.gz")
CONNECT_SECONDS = 10


def given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The options that the user set. The others keep the library's defaults."""
    values = {name: getattr(args, name) for name in names}
    return {name: value for name, value in values.items() if value is not None and value is not False}


def read_options(args: Namespace) -> dict[str, Any]:
    return given(args, [*READ_OPTIONS, "missing"])


@dataclass(frozen=True)
class Source:
    name: str  # as the user gave it
    paths: list[str]
    is_single: bool

    @staticmethod
    def of(name: str) -> "Source":
        path = os.path.expanduser(name)
        if os.path.isdir(path):
            inside = (each.relative_to(path) for each in Path(path).rglob("*"))
            # Spark and others keep their own records in names that start with _ or a dot.
            seen = [each for each in inside if not any(part[0] in "._" for part in each.parts)]
            found = [os.path.join(path, each) for each in seen if each.name.lower().endswith(PARQUET + TEXT)]
        elif os.path.exists(path) or not set("*?[") & set(path):
            return Source(name, [name], True)
        else:
            found = glob(path, recursive=True)
        paths = sorted(filter(os.path.isfile, found))
        if not paths:
            raise CountfitError(f"There are no Parquet or CSV files in {quote(name)}.")
        if len({each.lower().endswith(PARQUET) for each in paths}) > 1:
            raise CountfitError(
                f"{quote(name)} holds both Parquet and other files. Choose one kind with a glob in quotes, "
                'such as "data/*.parquet".'
            )
        return Source(name, paths, False)

    @property
    def is_parquet(self) -> bool:
        return self.paths[0].lower().endswith(PARQUET)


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
        import pyarrow as pa

        try:
            yield _partitions(source, options)
        except pa.ArrowException as error:
            raise CountfitError(f"Cannot read {quote(source.name)}: {error}") from None


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise CountfitError(f"Cannot reach a Dask scheduler at {quote(address)}: {error}.") from None


def _partitions(source: Source, options: dict[str, Any]) -> Any:
    import dask
    import dask.dataframe as dd

    paths = [os.path.abspath(os.path.expanduser(path)) for path in source.paths]  # workers are elsewhere
    if source.is_parquet and "missing" not in options:
        _require_same_columns(paths, options.get("columns") or options.get("expect") or [])
        return dd.read_parquet(paths)
    # Not Dask's CSV reader: each file gets the same care as a single one.
    outlines = dask.compute(*(dask.delayed(partial(_outline, options))(path) for path in paths))
    for path, (_, notes) in zip(source.paths, outlines, strict=True):
        remark(*(f"In '{path}': {note}" for note in notes))
    filled = {
        path: outline for path, (outline, _) in zip(paths, outlines, strict=True) if outline is not None
    }
    if not filled:
        raise CountfitError(f"No file in {quote(source.name)} has rows of data.")
    meta = next(iter(filled.values()))
    return dd.from_map(partial(_read_piece, options), list(filled), meta=meta, enforce_metadata=False)


def _require_same_columns(paths: list[str], needed: list[str]) -> None:
    """Dask takes the first file's columns on trust. Partition columns are in no file at all."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    first = None
    for path in paths:
        try:
            names = set(pq.read_schema(path).names)
        except pa.ArrowException as error:
            raise CountfitError(f"Cannot read '{path}': {error}") from None
        first = first or names
        for name in first.intersection(needed) - names:
            raise CountfitError(f"'{path}' has no column {quote(name)}, which the other files have.")


def _outline(options: dict[str, Any], path: str) -> tuple[Any, list[str]]:
    """A file's columns without their rows, and the notes on reading it, which a Dask table cannot carry."""
    try:
        frame = _read_piece(options, path)
    except NoRowsError:
        return None, ["It has no rows."]
    return frame.iloc[:0].copy(), frame.attrs.get("notes", [])


def _read_piece(options: dict[str, Any], path: str) -> Any:
    try:
        return read(path, **options)
    except CountfitError as error:
        kind = NoRowsError if isinstance(error, NoRowsError) else CountfitError
        raise kind(str(error) if path in str(error) else f"In '{path}': {error}") from None
