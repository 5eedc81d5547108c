"""A Dask data frame as a table. Dask schedules the passes; partitions stay where they are."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any
from uuid import uuid4

import cloudpickle
import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from countfit.data.arrays import Array
from countfit.data.frame import Frame
from countfit.data.table import Blocks, require_columns
from countfit.data.threads import add_all, one_blas_thread, run_serially
from countfit.errors import CountfitError, RowError

LOCAL_CACHE_BYTES = 600e6  # without a cluster, blocks up to this size are kept between passes
CLUSTER_CACHE_SHARE = 0.4  # with one, up to this share of the workers' memory
FAN_IN = 2  # sums by level are large, and each waits in memory for the others of its group


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Run on a worker. A user's error travels as a value, so that all partitions' findings can merge."""
    found = [argument for argument in arguments if isinstance(argument, CountfitError)]
    try:
        if found:
            return _merge(found)
        with one_blas_thread():
            return run_serially(function, *arguments)
    except CountfitError as error:
        return error


def _merge(errors: list[CountfitError]) -> CountfitError:
    first = errors[0]
    if not isinstance(first, RowError):
        return first
    alike = [error for error in errors if isinstance(error, RowError) and error.problem == first.problem]
    positions = [position for error in alike for position in error.positions][:5]
    return RowError(first.problem, positions, sum(error.total for error in alike), first.remedy)


def _raise_any(results: Sequence[Any]) -> None:
    errors = [result for result in results if isinstance(result, CountfitError)]
    if errors:
        raise _merge(errors)


def _submit(function: Callable[..., Any], inputs: Sequence[Sequence[Any]]) -> list[Any]:
    """One task for each list of arguments. The function is wrapped so that Dask does not search it."""
    task, name = dask.delayed(partial(_task, function), name="countfit", traverse=False), uuid4().hex
    return [task(*arguments, dask_key_name=(f"countfit-{name}", k)) for k, arguments in enumerate(inputs)]


def _added(totals: list[Any]) -> Any:
    while len(totals) > 1:
        groups = [totals[k : k + FAN_IN] for k in range(0, len(totals), FAN_IN)]
        # A total may grow in place, and Dask reuses a task's inputs if it must run the task again.
        totals = _submit(lambda first, *others: add_all([_copy(first), *others]), groups)
    return totals[0]


def _copy(total: Any) -> Any:
    """Of what `add` can change. Lists are joined without a change to their items, which can be large."""
    if isinstance(total, tuple):
        return tuple(map(_copy, total))
    return total if isinstance(total, list) else deepcopy(total)


def _detach(chosen: Any) -> Any:
    """Rows taken from a block still see their whole partition, which must not travel with them."""
    if isinstance(chosen, tuple):
        return tuple(map(_detach, chosen)) if type(chosen) is tuple else chosen
    frame = getattr(chosen, "frame", None)
    return replace(chosen, frame=Frame.bare(frame.positions)) if isinstance(frame, Frame) else chosen


def _active_client() -> Any:
    try:
        from distributed import default_client

        return default_client()
    except (ImportError, ValueError):
        return None


def _client_name() -> str | None:
    return getattr(_active_client(), "id", None)


def _cache_budget() -> float:
    client = _active_client()
    if client is None:
        return LOCAL_CACHE_BYTES
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return CLUSTER_CACHE_SHARE * sum(worker["memory_limit"] or LOCAL_CACHE_BYTES for worker in workers)


@dataclass
class DaskTable:
    data: Any
    names: list[str]
    notes: list[str] = field(default_factory=list)
    lengths: list[int] | None = None  # known after the first pass
    passes: int = 0
    is_small: bool = False
    in_memory = False

    @classmethod
    def of(cls, data: Any) -> "DaskTable":
        return cls(data, [str(name) for name in data.columns])

    def select(self, names: Sequence[str]) -> "DaskTable":
        require_columns(names, self.names)
        keys = [key for key in self.data.columns if str(key) in names] or list(self.data.columns[:1])
        return DaskTable(self.data[keys], [str(key) for key in keys])

    def _starts(self) -> list[int]:
        return [0, *accumulate(self.lengths)] if self.lengths else [0] * self.data.npartitions

    def _over_frames(self, function: Callable[[Frame, int], Any], starts: list[int]) -> list[Any]:
        def on_partition(partition: pd.DataFrame, number: int) -> Any:
            return function(Frame.of(partition, starts[number]), number)

        return _submit(on_partition, [(part, k) for k, part in enumerate(self.data.to_delayed())])

    def map(self, function: Callable[[Frame], Any]) -> list[Any]:
        def measured(frame: Frame, _: int) -> tuple[int, Any]:
            return len(frame), _task(function, frame)

        self.passes += 1
        numbered = self.lengths is not None
        lengths, results = zip(*dask.compute(*self._over_frames(measured, self._starts())), strict=True)
        self.lengths = list(lengths)
        if not numbered and any(isinstance(result, RowError) for result in results):
            return self.map(function)  # again, now that rows can be given their true numbers
        _raise_any(results)
        return list(results)

    def sum(self, function: Callable[[Frame], Any]) -> Any:
        try:
            return self.compute(_added(self._over_frames(lambda frame, _: function(frame), self._starts())))
        except RowError:
            if self.lengths is None:
                self.map(function)  # fails likewise, but gives rows their true numbers
            raise

    def compute(self, task: Any) -> Any:
        """The result of one pass."""
        self.passes += 1
        result = task.compute()
        pa.default_memory_pool().release_unused()  # what reading the files left behind
        _raise_any([result])
        return result

    def blocks(self, build: Callable[[Frame, int], list[Any]]) -> "DaskRows":
        def cut(frame: Frame, number: int) -> Blocks:
            return Blocks(build(frame, number), frame.store.index)

        pieces = self._over_frames(cut, self._starts())
        # Blocks and the columns behind them take about twice the columns' size as float64.
        if self.lengths and 16 * sum(self.lengths) * len(self.names) <= _cache_budget():
            return DaskRows(pieces, self, (_client_name(), list(dask.persist(*pieces))))
        return DaskRows(pieces, self)


def _unpickle_rows(content: bytes) -> "DaskRows":
    return DaskRows(*cloudpickle.loads(content))


@dataclass(frozen=True)
class DaskRows:
    pieces: list[Any]  # a delayed `Blocks` for each partition
    table: DaskTable
    cached: tuple[str | None, list[Any]] | None = None  # the client that holds the pieces, and those
    in_memory = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what a cluster holds. The tasks are closures, which only cloudpickle can write."""
        return _unpickle_rows, (cloudpickle.dumps((self.pieces, self.table)),)

    def _each(self, function: Callable[[Blocks], Any]) -> list[Any]:
        pieces = self.cached[1] if self.cached and self.cached[0] == _client_name() else self.pieces
        return _submit(function, [(piece,) for piece in pieces])

    def sum(self, function: Callable[[Any], Any]) -> Any:
        return self.table.compute(_added(self._each(lambda piece: piece.sum(function))))

    def transform(self, function: Callable[[Any], Any]) -> "DaskRows":
        def applied(pieces: list[Any]) -> list[Any]:
            return _submit(lambda piece: piece.transform(function), [(piece,) for piece in pieces])

        cached = self.cached and (self.cached[0], applied(self.cached[1]))
        return DaskRows(applied(self.pieces), self.table, cached)

    def per_row(self, function: Callable[[Any], Iterable[Array]], names: Sequence[Any]) -> Any:
        def checked(part: Any) -> Any:
            _raise_any([part])
            return part

        parts = list(map(dask.delayed(checked), self._each(lambda piece: piece.per_row(function, names))))
        data = self.table.data
        meta = pd.DataFrame(index=dd.utils.make_meta(data).index, columns=list(names), dtype=float)
        return dd.from_delayed(parts, meta=meta, divisions=data.divisions, verify_meta=False)

    def column(self, function: Callable[[Any], Array], name: str) -> Any:
        return self.per_row(lambda block: [function(block)], [name])[name]

    def gather(self, choose: Callable[[Any], Any], use: Callable[[list[Any]], Any]) -> Any:
        chosen = self._each(lambda piece: piece.gather(lambda block: _detach(choose(block)), list))
        return self.table.compute(_submit(lambda *lists: use(add_all(lists)), [chosen])[0])
