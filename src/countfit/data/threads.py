"""Map a function over blocks on a shared thread pool, and add the results in a fixed order."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from countfit.errors import CountfitError

SMALL_ROWS = 1_000  # too few for any threads to help

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class _Shared:
    lock: threading.Lock = field(default_factory=threading.Lock)
    pool: ThreadPoolExecutor | None = None
    holders: int = 0
    blas_threads: list[int] = field(default_factory=list)


_shared = _Shared()
_this_thread = threading.local()
_chosen_count: int | None = None


def _forget_after_fork() -> None:
    global _shared
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)


def set_threads(count: int | None) -> None:
    """Set how many threads a fit may use. Results do not depend on it.

    Parameters
    ----------
    count : int or None
        None means the environment's COUNTFIT_THREADS if that is set, and otherwise every available core.

    Examples
    --------
    >>> cf.set_threads(1)
    >>> cf.set_threads(None)
    """
    global _chosen_count
    if count is not None and (not isinstance(count, int) or count < 1):
        raise CountfitError(f"The number of threads must be a whole number from 1 up, not {count!r}.")
    with _shared.lock:
        _chosen_count, _shared.pool = count, None


def thread_count() -> int:
    setting = os.environ.get("COUNTFIT_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _chosen_count or (int(setting) if setting.isdigit() else 0) or cores or 1


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be loaded to be seen)

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas_libraries(), counts, strict=True):
        library.set_num_threads(count)
        # Recent threadpoolctl heeds only the thread that last set a limit, until that one lets go.
        getattr(library, "clear_controlling_thread", bool)()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread. The last of any overlapping holders restores the caller's setting."""
    shared = _shared
    with shared.lock:
        if shared.holders == 0:
            shared.blas_threads = [library.get_num_threads() for library in _blas_libraries()]
            _set_blas_threads([1] * len(shared.blas_threads))
        shared.holders += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.holders -= 1
            if shared.holders == 0:
                _set_blas_threads(shared.blas_threads)


def run_serially(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call the function as a worker: it starts no threads of its own."""
    if getattr(_this_thread, "is_worker", False):
        return function(*arguments)
    _this_thread.is_worker = True
    try:
        # Trial steps overflow by design; the solver judges the sums.
        with np.errstate(all="ignore"):
            return function(*arguments)
    finally:
        _this_thread.is_worker = False


def run_alone(rows: int, function: Callable[..., Result], *arguments: Any) -> Result:
    """For work on one block. Waking BLAS's own threads for it can take milliseconds."""
    if rows <= SMALL_ROWS or getattr(_this_thread, "is_worker", False):
        return run_serially(function, *arguments)
    with one_blas_thread():
        return run_serially(function, *arguments)


def run_threaded(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function that makes many passes. BLAS's idle threads would spin between them, so it gets one."""
    with one_blas_thread():
        return function(*arguments)


def _new_pool() -> ThreadPoolExecutor:
    # Until it has freed one array this large, glibc hands a block's temporaries back to the system after each
    # block. Touching them anew can take a third of a pass.
    np.empty(30_000_000, dtype=np.uint8)
    return ThreadPoolExecutor(thread_count(), "countfit")


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: bool = True, batch: int = 1
) -> Generator[Result, None, None]:
    """The function's results, in the order of the items."""
    if len(items) < 2 or not threads or getattr(_this_thread, "is_worker", False):
        for item in items:
            yield run_serially(function, item)
        return
    with _shared.lock:
        pool = _shared.pool = _shared.pool or _new_pool()
    with one_blas_thread():
        batches = [items[start : start + batch] for start in range(0, len(items), batch)]
        for results in pool.map(lambda some: run_serially(list[Result], map(function, some)), batches):
            yield from results


def add(total: Any, part: Any) -> Any:
    """Add two results: tuples and dicts entry by entry, lists end to end, the rest with `+`."""
    if total is None or part is None:
        return part if total is None else total
    if isinstance(total, tuple):
        return tuple(add(left, right) for left, right in zip(total, part, strict=True))
    if isinstance(total, dict):
        return {key: add(total.get(key), part.get(key)) for key in total | part}
    return total + part


def add_all(parts: Iterable[Any]) -> Any:
    with np.errstate(all="ignore"):
        return reduce(add, parts, None)
