"""Fits from several threads and processes, and Ctrl-C."""

import multiprocessing
import pickle
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from samples import MODELS, assert_same_fit, counts
from threadpoolctl import threadpool_info, threadpool_limits

import countfit as cf
from countfit.design import encode
from countfit.families import Poisson


def blas_threads():
    return [library["num_threads"] for library in threadpool_info()]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(encode, "MOST_BLOCK_ROWS", 400)
    yield
    cf.set_threads(None)


@pytest.mark.parametrize("name", ["auto", "inflated", "absorbed", "mixed"])
def test_threads_agree_and_leave_blas_as_it_was(name, small_blocks):
    formula, options = MODELS[name]
    fit = partial(cf.fit, formula, counts(3_000), **options)
    cf.set_threads(1)
    expected = fit().predictions()
    cf.set_threads(3)
    with threadpool_limits(2):
        before, shared = blas_threads(), fit()
        with ThreadPoolExecutor(4) as pool:
            tables = list(pool.map(lambda k: (shared if k % 2 else fit()).predictions(), range(6)))
        assert blas_threads() == before
    for table in tables:
        pd.testing.assert_frame_equal(table, expected, check_exact=True)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()}))
def test_processes_agree(method):
    data = counts(70_000)
    here = cf.fit("y ~ x + f", data)  # first, so that a forked child inherits a pool with no threads
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert_same_fit(pool.submit(cf.fit, "y ~ x + f", data).result(timeout=120), here, rel=1e-12)


def test_a_weakly_connected_panel_pickles():
    rng, rows = np.random.default_rng(0), np.arange(4_000)
    data = {
        "x": rng.normal(size=4_000),
        "y": rng.poisson(5, 4_000),
        "worker": rows // 8,
        "firm": (rows + 4) // 8,
    }
    m = cf.fit("y ~ x | worker + firm", data)
    assert_same_fit(pickle.loads(pickle.dumps(m)), m)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_stops_a_fit_within_its_pass(small_blocks, request):
    # A process that was started in the background ignores the signal.
    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT)))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    calls, stopped = [], threading.Event()

    @dataclass(frozen=True)
    class Interrupting(Poisson):
        def derivatives(self, y, eta, order):
            calls.append(order)
            if len(calls) == 3:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            elif len(calls) > 6:  # later blocks wait, as if each were slow
                stopped.wait(10)
                stopped.set()
            return super().derivatives(y, eta, order)

    data = counts(20_000)
    cf.set_threads(2)
    with threadpool_limits(2):
        before = blas_threads()
        with pytest.raises(KeyboardInterrupt):
            cf.fit("y ~ x + f", data, family=Interrupting())
        stopped.set()
        assert blas_threads() == before
    after = cf.fit("y ~ x + f", data, family="poisson")  # which queues behind any blocks left over
    assert len(calls) < len(after.analysis.rows.blocks) / 4
    assert after.predict().sum() == pytest.approx(data["y"].sum())
