"""Dask tables give the results of tables in memory."""

import json
import os
import pickle
import signal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from samples import MODELS, assert_same_fit, counts

import countfit as cf
from countfit.cli import main
from countfit.data import partitions


def partitioned(data):
    """Sorted, so that partitions lack levels, and with an empty one."""
    pieces = [data[:90], data[:0], data[90:95], data[95:]]
    return dd.from_delayed([dask.delayed(piece) for piece in pieces], meta=data[:0], verify_meta=False)


@pytest.fixture(scope="module")
def data():
    table = counts(500).sort_values("f", ascending=False, ignore_index=True)
    table.loc[[7, 92], "x"] = np.nan
    return table


@pytest.mark.parametrize("name", [name for name in MODELS if name != "mixed"])
def test_results_equal_those_in_memory(name, data):
    formula, options = MODELS[name]
    plain, spread = (cf.fit(formula, each, **options) for each in (data, partitioned(data)))
    assert_same_fit(plain, spread)
    assert spread.notes == plain.notes
    assert spread.passes > 0
    assert isinstance(spread.predict(), dd.Series)
    pd.testing.assert_series_equal(
        spread.residuals().compute(), plain.residuals(), rtol=1e-6, check_index_type=False
    )


@pytest.mark.parametrize("name", ["poisson", "auto", "inflated"])
def test_tables_and_checks_equal_those_in_memory(name, data):
    formula, options = MODELS[name]
    plain, spread = (cf.fit(formula, each, **options) for each in (data, partitioned(data)))
    for method in ("rate_ratios", "anova", "marginal_effects"):
        pd.testing.assert_frame_equal(getattr(spread, method)(), getattr(plain, method)(), rtol=1e-6)
    for check in ("dispersion", "zeros", "fit", "outliers", "curvature"):
        assert spread.check()[check].p == pytest.approx(plain.check()[check].p, rel=1e-5)
    assert spread.summary().split("Number of")[0] == plain.summary().split("Number of")[0]
    assert spread.explain() == plain.explain()
    new = plain.predictions(partitioned(data)).compute()
    np.testing.assert_allclose(new, plain.predictions(data), rtol=1e-9)


def test_streaming_from_parquet_with_separation_and_aliasing(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "LOCAL_CACHE_BYTES", 0)
    data = counts(30_000).assign(twice=lambda d: 2 * d["x"])
    data.loc[:5, ["f", "y"]] = ["idle", 0]
    dd.from_pandas(data, npartitions=3).to_parquet(tmp_path)
    plain, spread = (
        cf.fit("y ~ x + twice + f", each, family="negbin") for each in (data, dd.read_parquet(tmp_path))
    )
    assert_same_fit(plain, spread)
    assert spread.coef["f[T.idle]"] == -np.inf
    pd.testing.assert_frame_equal(
        spread.coefficients(interval="wald"), plain.coefficients(interval="wald"), rtol=1e-4
    )


def test_a_well_behaved_fit_takes_few_passes():
    assert cf.fit("y ~ x + f", dd.from_pandas(counts(60_000), npartitions=3), family="poisson").passes <= 7


@pytest.mark.parametrize(
    ("column", "value", "formula"),
    [("y", -1, "y ~ x"), ("x", np.inf, "y ~ x"), ("t", 0.0, "y ~ log(t)"), ("f", "A ", "y ~ f")],
)
def test_bad_values_get_the_same_errors(column, value, formula, data):
    bad = data.copy()
    bad.loc[[93, 200, 499], column] = value
    messages = []
    for each in (bad, partitioned(bad)):
        with pytest.raises(cf.CountfitError) as caught:
            cf.fit(formula, each)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
    assert "94" in messages[0]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x | id + f", {}),
        ("y ~ x + idle | id + f^g + site", {"se": "hc0", "cluster": "site"}),
        ("y ~ z + s(x) | id", {"family": "negbin"}),
        ("y ~ s(x, by = f) + f + te(z, g)", {}),
    ],
)
@pytest.mark.parametrize("kind", [int, str])
def test_absorbed_effects_and_smooths_equal_those_in_memory(formula, options, kind, data):
    """Some levels have events in one partition only, and some in none."""
    data = data.assign(id=(data.index % 60).astype(kind), idle=data.index % 60 % 7, g=data.index % 5)
    data.loc[(data.index % 60 < 3) | ((data.index % 60 < 9) & (data.index < 95)), "y"] = 0
    plain, spread = (cf.fit(formula, each, **options) for each in (data, partitioned(data)))
    assert_same_fit(plain, spread)
    assert spread.notes == plain.notes
    np.testing.assert_allclose(spread.predictions(data[-9:]), plain.predictions(data[-9:]), rtol=1e-5)
    np.testing.assert_allclose(spread.influence().compute(), plain.influence(), rtol=1e-5)


def test_random_terms_are_refused(data):
    with pytest.raises(cf.CountfitError, match="not supported on Dask"):
        cf.fit(MODELS["mixed"][0], partitioned(data))


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as running:
        yield running


@pytest.mark.parametrize("end_a_worker", [False, True])
def test_on_a_cluster(cluster, tmp_path, monkeypatch, end_a_worker):
    data, (formula, options) = counts(20_000), MODELS["clustered"]
    dd.from_pandas(data, npartitions=6).to_parquet(tmp_path)
    with Client(cluster) as client:
        doomed, compute, ended = min(client.run(os.getpid).values()), partitions.DaskTable.compute, []

        def compute_with_a_failure(table, task):
            if end_a_worker and table.passes == 3:
                os.kill(doomed, signal.SIGKILL)
                ended.append(doomed)
            return compute(table, task)

        monkeypatch.setattr(partitions.DaskTable, "compute", compute_with_a_failure)
        spread = cf.fit(formula, dd.read_parquet(tmp_path), **options)
        assert_same_fit(spread, cf.fit(formula, data, **options))
        assert bool(ended) == end_a_worker


def test_a_fit_outlives_its_client(cluster, data):
    with Client(cluster):
        spread = cf.fit("y ~ x + f", dd.from_pandas(data, npartitions=2), cluster="site")
    for each in (pickle.loads(pickle.dumps(spread)), spread):
        assert_same_fit(each, cf.fit("y ~ x + f", data, cluster="site"))


def test_a_column_may_be_numbers_in_one_file_and_text_in_another(tmp_path, capsys):
    data = counts().assign(k=np.r_[np.resize(["10", "20"], 150), np.resize(["A", "B", "C", "10"], 150)])
    for name, piece in {"a": data[:150], "b": data[150:], "empty": data[:0]}.items():
        piece.to_csv(tmp_path / f"{name}.csv", index=False)
    main(["fit", str(tmp_path), "y ~ x + k", "--cluster", "k", "--json"])
    found = {row["term"]: row["se"] for row in json.loads(capsys.readouterr().out)["coefficients"]}
    assert found == pytest.approx(cf.fit("y ~ x + k", data, cluster="k").se.to_dict(), rel=1e-6)
