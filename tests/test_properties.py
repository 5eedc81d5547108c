"""What must not change a fit, for every kind of model."""

import pickle
from unittest.mock import Mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import MODELS, assert_same_fit, counts

import countfit as cf
from countfit.design import encode
from countfit.families import FAMILIES, WRAPPERS
from countfit.optimize import subsample

every_model = pytest.mark.parametrize("name", MODELS)


def fit(name, data, **more):
    formula, options = MODELS[name]
    return cf.fit(formula, data, **options | more)


@every_model
@settings(max_examples=2)
@given(seed=st.integers(0, 10_000))
def test_row_order_changes_nothing(name, seed):
    data = counts(seed=seed)
    one, other = fit(name, data), fit(name, data.sample(frac=1, random_state=seed))
    assert_same_fit(one, other)
    pd.testing.assert_series_equal(one.predict(), other.predict().sort_index(), rtol=1e-6)


@every_model
def test_block_size_changes_nothing(name, monkeypatch):
    whole = fit(name, counts())
    monkeypatch.setattr(encode, "MOST_BLOCK_ROWS", 70)
    monkeypatch.setattr(encode, "SMALL_TABLE", 0)  # factors then stay coded
    cut = fit(name, counts())
    assert len(cut.analysis.rows.blocks) > 1
    assert_same_fit(whole, cut)
    pd.testing.assert_frame_equal(whole.predictions(), cut.predictions(), rtol=1e-6)


@every_model
@settings(max_examples=2)
@given(shift=st.floats(-1e6, 1e6), power=st.integers(-8, 8))
def test_shifting_and_scaling_a_column_changes_nothing(name, shift, power):
    data = counts()
    one, other = fit(name, data), fit(name, data.assign(x=(data["x"] + shift) * 10.0**power))
    pd.testing.assert_frame_equal(one.predictions(), other.predictions(), rtol=1e-5)
    assert other.deviance == pytest.approx(one.deviance, rel=1e-8, nan_ok=True)


@every_model
def test_frequency_equals_the_expanded_table(name):
    data = counts(150).assign(n=np.arange(150) % 4)
    short, long = (
        fit(name, data, frequency="n"),
        fit(name, data.loc[data.index.repeat(data["n"])].drop(columns="n")),
    )
    assert_same_fit(short, long)
    for method in ("coefficients", "anova", "marginal_effects"):
        pd.testing.assert_frame_equal(getattr(short, method)(), getattr(long, method)(), rtol=1e-5)
    # Copies of a row lie side by side in the long table, which is serial correlation.
    tests = [m.check().table()["p"].drop("serial").astype(float) for m in (short, long)]
    pd.testing.assert_series_equal(*tests, rtol=1e-3 if name == "mixed" else 1e-5)  # its refits stop early


@every_model
def test_everything_works_for_every_model(name):
    data = counts().set_index(np.arange(300)[::-1] * 2)
    data.loc[10, "x"] = np.nan
    before, m = data.copy(), fit(name, data)
    for result in (m.predict(), m.residuals(), m.residuals("response"), m.predictions()["upper"]):
        assert result.index.equals(data.index)
        assert list(result.index[result.isna()]) == [10]
    pd.testing.assert_frame_equal(m.predictions(data), m.predictions(), rtol=1e-7)
    for text in (str(m), m.summary(), m.explain(), str(m.check())):
        assert max(map(len, text.splitlines())) <= 80
    assert "Dropped 1 row with missing values (1 in 'x')." in m.notes
    assert m.contrast({"x": 1}, {"x": 0}).loc["ratio", "lower"] > 1
    assert m.anova()["p"].between(0, 1).all()
    assert_same_fit(pickle.loads(pickle.dumps(m)), m)
    pd.testing.assert_frame_equal(data, before)


@settings(max_examples=8)
@given(seed=st.integers(0, 10_000), rows=st.sampled_from([60, 500, 40_000]))
def test_the_score_is_zero_at_the_optimum(seed, rows):
    data = counts(rows, seed).sort_values("f")
    matrix = np.column_stack([np.ones(rows), data["x"], data["f"] == "b", data["f"] == "c"])
    for family in ("poisson", "negbin"):
        m = cf.fit("y ~ x + f", data, family=family)
        mean = m.predict()
        score = (data["y"] - mean) / (1 + mean * m.family.parameters.get("alpha", 0)) @ matrix
        assert abs(score * m.se).max() < 1e-7


@pytest.mark.parametrize("name", ["auto", "negbin", "dispersion", "inflated", "hurdle", "binomial"])
def test_starting_from_a_sample_changes_nothing(name, monkeypatch):
    data = counts(26_000).sort_values("y")
    data.iloc[-3:, data.columns.get_loc("f")] = "rare"
    name, data = (name, data) if name == "negbin" else (name, data[:-3])
    monkeypatch.setattr(subsample, "_follow", follow := Mock(wraps=subsample._follow))
    sampled = fit(name, data)
    assert follow.called
    follow.reset_mock()
    monkeypatch.setattr(subsample, "LARGE", 10**9)
    full = fit(name, data)
    assert not follow.called
    assert_same_fit(sampled, full)


@pytest.mark.parametrize("wrapper", [None, *WRAPPERS])
@pytest.mark.parametrize("family", ["poisson", "negbin", "negbin1", "genpois", "compois"])
def test_parameters_are_recovered_from_simulation(family, wrapper):
    rng = np.random.default_rng(3)
    x, likelihood = rng.normal(size=3_000), FAMILIES[family]()
    likelihood = WRAPPERS[wrapper](likelihood) if wrapper else likelihood
    eta = {"mean": 1.2 + 0.4 * x, "dispersion": 0.5, "zero": -0.7}
    y = likelihood.draw([eta[part] for part in likelihood.parts], rng)
    options = {wrapper: True if wrapper == "truncated" else "~ 1"} if wrapper else {}
    options |= {"dispersion": "~ 1"} if family != "poisson" else {}
    m = cf.fit("y ~ x", {"x": x, "y": y}, family=family, **options)
    truth = {
        "Intercept": 1.2,
        "x": 0.4,
        "dispersion_Intercept": 0.5,
        "inflate_Intercept": -0.7,
        "hurdle_Intercept": -0.7,
    }
    assert (abs(m.coef - pd.Series(truth)[m.coef.index]) < 3.5 * m.se).all()


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda data: data.to_dict("list"),
        lambda data: {name: column.to_numpy() for name, column in data.items()},
        lambda data: data.convert_dtypes(),
        lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
        lambda data: data.astype(object),
        lambda data: data.astype({"f": "category"}),
        lambda data: pl.from_pandas(data).with_columns(pl.col("f").cast(pl.Categorical)),
    ],
)
def test_every_kind_of_table_gives_the_same_fit(convert):
    data = counts().assign(flag=lambda d: d["z"] > 0)
    data.loc[3, "x"], data.loc[5, "f"] = np.nan, None
    one, other = (cf.fit("y ~ x + f + flag", each, family="poisson") for each in (data, convert(data)))
    assert_same_fit(one, other)
    assert other.nobs == 298


def test_rescaling_weights_changes_no_default_interval():
    data = counts()
    for formula in ("y ~ x + f", "I(y > 2) ~ x"):
        tables = [
            cf.fit(formula, data.assign(w=data["w"] * k), weights="w").coefficients() for k in (1, 1e-6, 1e6)
        ]
        pd.testing.assert_frame_equal(tables[0], tables[1], rtol=1e-6)
        pd.testing.assert_frame_equal(tables[0], tables[2], rtol=1e-6)
