"""Files for programs that are built on countfit, as its command is. `read` and `write` serve most needs."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import pandas as pd

from countfit.api.result import Fit
from countfit.data.files.folder import Piece, find_pieces, read_folder
from countfit.data.files.frame import Contents, read_file
from countfit.data.files.options import Options
from countfit.data.files.output import atomic_path
from countfit.data.files.paths import Source
from countfit.data.files.strict_json import as_json
from countfit.design.design import Design
from countfit.design.formula import columns_in, expand
from countfit.design.syntax import NAMED_CONSTANTS, mark_columns, parse
from countfit.design.usage import factor_columns
from countfit.errors import CountfitError
from countfit.inference.analyse import COLUMN_OPTIONS

__all__ = ["Reader", "as_json", "atomic_path", "columns_used"]


class Reader:
    """A file, a folder or a glob, to be read whole, a file at a time, or as a Dask table.

    Parameters
    ----------
    source : str or path
        As in `countfit.read`.
    model : Fit, optional
        The model that the rows are for. Its codes are then read as they were in fitting, even from a file
        in which they all look like numbers.
    **options
        Those of `countfit.read`.

    Attributes
    ----------
    paths : list of str
        The files.
    is_single : bool
        Whether one file was named.
    notes : list of str
        What `each` and `to_dask` skipped or assumed.

    Examples
    --------
    >>> _ = cf.write(cf.datasets.load("ships"), "ships.csv")
    >>> [len(rows) for path, rows, _ in cf.files.Reader("ships*.csv").each()]
    [34]
    """

    def __init__(self, source: str | os.PathLike[str], model: Fit | None = None, **options: Any) -> None:
        self._source, self._options = Source.of(source), Options.checked(**options)
        self.paths, self.is_single, self.notes = self._source.paths, self._source.is_single, list[str]()
        if model is not None:
            design = model.analysis.design
            needed = tuple(dict.fromkeys([*self._options.needed, *design.spec.prediction_columns]))
            self._options = replace(self._options, needed=needed, words=_word_columns(design))

    def read(self) -> pd.DataFrame:
        """All the rows in memory, with notes in `attrs["notes"]`."""
        if self.is_single:
            return read_file(self._source.name, self._options).frame()
        return read_folder(self._source, self._options)

    def each(self, as_text: bool = False) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
        """Read a file, or a large piece of one, at a time.

        Parameters
        ----------
        as_text : bool
            Whether the rows for writing hold the cells as they were written, not the file's own types.

        Yields
        ------
        tuple
            The file's path, its rows, and the same rows for writing out again.
        """
        found: Iterable[tuple[str, Contents]]
        if self.is_single:
            found = [(self._source.name, read_file(self._source.name, self._options, load_all=True))]
        else:
            pieces, self.notes = find_pieces(self._source, self._options)
            found = ((piece.path, piece.contents(load_all=True)) for piece in pieces)
        for path, contents in found:
            self.notes += contents.notes
            yield path, contents.frame(), contents.cells() if as_text else contents.as_stored()

    def to_dask(self) -> Any:
        """The rows as a Dask table. Each file is read with the same care as one alone."""
        if find_spec("dask") is None:
            raise CountfitError("A folder or a glob needs Dask: pip install 'countfit[dask]'.")
        if self._source.name == "-":
            raise CountfitError("A cluster cannot read standard input. Name files that its workers can read.")
        import dask
        import dask.dataframe as dd

        def each(function: Callable[[Any], Any], items: list[Any]) -> Any:
            return dask.compute(*(dask.delayed(function, traverse=False)(item) for item in items))

        pieces, self.notes = find_pieces(self._source, self._options, each)
        # Only the names matter, since each partition's columns are converted by their own types.
        meta = dict.fromkeys(pieces[0].readings, float)
        return dd.from_map(Piece.frame, pieces, meta=meta, enforce_metadata=False)


def _word_columns(design: Design) -> frozenset[str]:
    """Of the codes 1.1, 1.10 and 2A, a file may have only the first two."""
    labels = {
        name: levels.names for name, levels in factor_columns(design).items() if levels.values.dtype == object
    }
    for term in design.latent:
        if term.levels.values.dtype == object:
            names = columns_in([term.grouping])
            parts = (level.split("^", len(names) - 1) for level in term.levels.names)
            labels |= dict(zip(names, map(list, zip(*parts, strict=True)), strict=False))
    return frozenset(name for name in labels if not _are_numbers(set(labels[name])))


def _are_numbers(labels: set[str]) -> bool:
    """These are matched by value, so that 1 is still 01 after a spreadsheet has dropped the zero."""
    return all(map(str.isdecimal, labels)) and len({label.lstrip("0") for label in labels}) == len(labels)


def columns_used(formulas: Sequence[str], **options: Any) -> tuple[list[str], bool]:
    """The columns that models need, so that no others have to be read. A faulty formula is refused.

    Parameters
    ----------
    formulas : list of str
        The models' formulas.
    **options
        Those of `countfit.fit` or `countfit.compare_families`.

    Returns
    -------
    names : list of str
    is_complete : bool
        False if that depends on the data, as it does for a formula with ".".

    Examples
    --------
    >>> cf.files.columns_used(["y ~ log(x) + g"], exposure="t")
    (['y', 'x', 'g', 't'], True)
    """
    sides = (options.get(name) for name in ("inflation", "hurdle", "dispersion", "zeros"))
    texts = [*formulas, *filter(None, sides)]
    names = columns_in(map(parse, texts))
    for formula in formulas if "." not in names else ():
        expand(mark_columns(formula, NAMED_CONSTANTS))
    cluster = options.get("cluster") or []
    clusters = [cluster] if isinstance(cluster, str) else cluster
    # T may be a column, and so may a^b.
    is_open = any(mark_columns(text, NAMED_CONSTANTS) != text for text in texts) or any(
        "^" in name for name in clusters
    )
    roles = [*filter(None, map(options.get, COLUMN_OPTIONS)), *(name for name in clusters if "^" not in name)]
    return [name for name in dict.fromkeys([*names, *roles]) if name != "."], not (is_open or "." in names)
