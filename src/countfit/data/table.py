"""A table as the rest of the package sees it: names, and passes over frames or over blocks of rows."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.frame import Frame
from countfit.data.labels import index_of
from countfit.data.threads import SMALL_ROWS, add_all, run_alone, thread_map
from countfit.errors import CountfitError
from countfit.phrases import quote, suggest


class Rows(Protocol):
    """Blocks of rows, wherever they live. Every pass is "map a function over the blocks, then add"."""

    @property
    def in_memory(self) -> bool: ...

    def sum(self, function: Callable[[Any], Any]) -> Any:
        """The total of the function over all blocks, added in a fixed order."""

    def transform(self, function: Callable[[Any], Any]) -> "Rows":
        """The same rows with each block replaced."""

    def per_row(self, function: Callable[[Any], Iterable[Array]], names: Sequence[Any]) -> Any:
        """A data frame of the function's columns on the input's index, NaN in rows that no block holds."""

    def column(self, function: Callable[[Any], Array], name: str) -> Any:
        """Likewise a series."""

    def gather(self, choose: Callable[[Any], Any], use: Callable[[list[Any]], Any]) -> Any:
        """Bring what `choose` takes from each block to one place, and return `use` of it."""


class Table(Protocol):
    data: Any  # as the user gave it
    names: list[str]
    notes: list[str]
    passes: int
    is_small: bool  # too small for threads to help

    @property
    def in_memory(self) -> bool: ...

    def select(self, names: Sequence[str]) -> "Table":
        """The table with only these columns needed."""

    def map(self, function: Callable[[Frame], Any]) -> list[Any]:
        """The function's result for each partition."""

    def sum(self, function: Callable[[Frame], Any]) -> Any:
        """The total of those results."""

    def blocks(self, build: Callable[[Frame, int], list[Any]]) -> Rows:
        """Cut each partition, given with its number, into blocks."""


@dataclass(frozen=True)
class Blocks:
    """Rows in memory: a whole table, or one partition of a larger one. Each block has a `frame`."""

    blocks: list[Any]
    index: pd.Index | None = None
    in_memory = True

    def sum(self, function: Callable[[Any], Any]) -> Any:
        if len(self.blocks) == 1:
            return run_alone(len(self.blocks[0].frame), function, self.blocks[0])
        with closing(thread_map(function, self.blocks)) as parts:  # so that Ctrl-C cancels the blocks to come
            return add_all(parts)

    def transform(self, function: Callable[[Any], Any]) -> "Blocks":
        return Blocks(list(thread_map(function, self.blocks)), self.index)

    def per_row(self, function: Callable[[Any], Iterable[Array]], names: Sequence[Any]) -> pd.DataFrame:
        values, index = self._fill(function, len(names))
        return pd.DataFrame(values.T, index, index_of(names), copy=False)

    def column(self, function: Callable[[Any], Array], name: str) -> pd.Series:
        values, index = self._fill(lambda block: [function(block)], 1)
        return pd.Series(values[0], index, name=name, copy=False)

    def _fill(self, function: Callable[[Any], Iterable[Array]], count: int) -> tuple[Array, pd.Index]:
        assert self.index is not None
        complete = sum(len(block.frame) for block in self.blocks) == len(self.index)
        values = np.empty((count, len(self.index))) if complete else np.full((count, len(self.index)), np.nan)

        def write(block: Any) -> None:
            for column, own in zip(values, function(block), strict=True):
                column[block.frame.selector] = own

        self.sum(write)
        return values, self.index.view()  # so that renaming one result's index leaves the others

    def gather(self, choose: Callable[[Any], Any], use: Callable[[list[Any]], Any]) -> Any:
        return use(self.sum(lambda block: [choose(block)]) or [])


class MemoryTable:
    in_memory = True
    passes = 0

    def __init__(self, data: Any) -> None:
        self.frame = Frame.of(data)
        self.data, self.names = self.frame.store.data, list(self.frame.store.names)
        self.is_small = len(self.frame) <= SMALL_ROWS
        notes = data.attrs.get("notes") if isinstance(data, pd.DataFrame) else None
        self.notes = [str(note) for note in notes] if isinstance(notes, list) else []

    def select(self, names: Sequence[str]) -> "MemoryTable":
        require_columns(names, self.names)
        return self

    def map(self, function: Callable[[Frame], Any]) -> list[Any]:
        with np.errstate(all="ignore"):
            return [function(self.frame)]

    def sum(self, function: Callable[[Frame], Any]) -> Any:
        return self.map(function)[0]

    def blocks(self, build: Callable[[Frame, int], list[Any]]) -> Blocks:
        return Blocks(self.map(lambda frame: build(frame, 0))[0], self.frame.store.index)


def require_columns(wanted: Sequence[str], known: Sequence[str]) -> None:
    available = set(known)
    for name in wanted:
        if name not in available:
            raise CountfitError(f"The data have no column {quote(name)}. {suggest(name, known)}")
