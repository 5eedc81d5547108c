"""Bad values and options are refused by name, and dropped rows are accounted for."""

import numpy as np
import pandas as pd
import pytest
from samples import counts

import countfit as cf


@pytest.mark.parametrize(
    ("column", "value", "options", "words"),
    [
        ("y", -1, {}, "'y' is negative"),
        ("y", 2.5, {"family": "negbin"}, "'y' is not a whole number"),
        ("y", 2.5, {"inflation": "~ 1"}, "'y' is not a whole number"),
        ("y", np.inf, {}, "'y' is infinite"),
        ("x", -np.inf, {}, "'x' is infinite"),
        ("w", -1, {"weights": "w"}, "weight 'w' is negative"),
        ("site", 0.5, {"frequency": "site"}, "'site' is not a whole number"),
        ("t", -1, {"exposure": "t"}, "exposure 't' is negative"),
        ("t", 0, {"exposure": "t"}, "'t' is zero although there are events"),
        ("y", "n/a", {}, "has the text 'n/a'"),
        ("x", "1,5", {}, "'1,5'"),
    ],
)
def test_bad_values_are_named_with_their_row(column, value, options, words):
    data = counts().assign(y=lambda d: d["y"] + 1).astype({column: object})
    data.loc[41, column] = value
    with pytest.raises(cf.CountfitError) as caught:
        cf.fit("y ~ x", data, **options)
    assert words in str(caught.value)
    assert "row 42" in str(caught.value)


@pytest.mark.parametrize(
    ("formula", "change", "options", "words"),
    [
        ("y ~ x", {"x": np.nan}, {}, "No rows are left"),
        ("y ~ x", {"y": 0}, {}, "zero in all 300 rows"),
        ("y ~ f", {"f": "a"}, {}, "only one level"),
        ("y ~ x + factor(z)", {}, {}, "301 coefficients but only 300 rows"),
        ("y ~ x", {"x": pd.date_range("2020", periods=300)}, {}, "holds dates"),
        ("y ~ x", {}, {"truncated": True}, "no zeros"),
        ("y ~ x", {}, {"family": "binomial"}, "not 0 or 1"),
        ("y ~ x", {}, {"family": "negbinom"}, "Did you mean 'negbin'"),
        ("y ~ x", {}, {"link": "logit"}, "Use one of 'log'"),
        ("y ~ x", {}, {"se": "robust"}, "Use one of 'model'"),
        ("y ~ x", {}, {"exposure": np.ones(300)}, "takes a column's name"),
        ("y ~ x", {}, {"exposure": "t", "link": "sqrt"}, "needs the log link"),
        ("y ~ x", {}, {"inflation": "~ 1", "hurdle": "~ 1"}, "Choose one"),
        ("y ~ x", {}, {"family": "poisson", "dispersion": "~ x"}, "has none"),
        ("y ~ x", {"site": 1}, {"cluster": "site"}, "only one level"),
    ],
)
def test_impossible_models_are_refused(formula, change, options, words):
    with pytest.raises(cf.CountfitError, match=words):
        cf.fit(formula, counts().assign(**change), **options)


def test_an_id_column_used_as_a_factor_suggests_absorbing_it():
    with pytest.raises(cf.CountfitError, match=r"6,000 levels.*absorb it"):
        cf.fit("y ~ x + id", counts(6_000).assign(id=lambda d: "p" + d.index.astype(str)))


def test_every_dropped_row_is_counted_once():
    data = counts()
    data.loc[[0, 1], "x"], data.loc[[1, 2], "site"], data.loc[3, "w"] = np.nan, np.nan, 0
    data.loc[4, ["y", "t"]], data.loc[5, "z"] = 0, np.nan
    m = cf.fit("y ~ x + offset(log(t))", data, weights="w", cluster="site")
    assert (m.nobs, list(m.dropped.values())) == (295, [3, 1, 1])
    assert "(2 in 'x' and 2 in 'site')" in m.notes[0]


def test_prediction_gives_one_value_for_each_row():
    m = cf.fit("y ~ x + f", counts(), exposure="t", family="poisson")
    new = pd.DataFrame(
        {"x": [1, np.nan, 1, 1], "f": ["b", "b", None, "b"], "t": [2, 1, 1, 0]}, index=list("pqrs")
    )
    rate = np.exp(m.coef[["Intercept", "x", "f[T.b]"]].sum())
    assert m.predict(new).to_dict() == pytest.approx(
        {"p": 2 * rate, "q": np.nan, "r": np.nan, "s": 0}, nan_ok=True
    )
    assert list(m.predict(new, scale="rate").dropna()) == pytest.approx([rate, rate])
    assert m.predict(new[:0]).empty
    assert m.predict(new.assign(x=None)).isna().all()
    with pytest.raises(cf.CountfitError, match="exposure 't'"):
        m.predict(new.drop(columns="t"))


@pytest.mark.skipif(pd.__version__ < "3", reason="earlier frames share their memory, as arrays do")
def test_later_changes_to_a_frame_do_not_reach_the_fit():
    data = counts()
    expected = cf.fit("y ~ x", data.copy()).marginal_effects()
    m = cf.fit("y ~ x", data)
    data.loc[:, ["x", "y"]] = 0
    pd.testing.assert_frame_equal(m.marginal_effects(), expected)


def test_an_array_changed_in_place_is_noticed():
    data = {name: np.array(counts()[name]) for name in "xy"}
    m = cf.fit("y ~ x", data)
    data["x"] *= 2
    with pytest.raises(cf.CountfitError, match="'x' was changed in place"):
        m.marginal_effects()


def test_users_text_stays_text():
    data = counts().replace({"f": {"b": "<b>$x$&", "c": "\x1b[31m[red]"}}).rename(columns={"x": "a_%{}"})
    m = cf.fit("y ~ f + `a_%{}`", data)
    assert "\x1b" not in str(m) + m.summary() + m.explain() + m.equation()
    assert "[red]" in str(m)
    assert "&lt;b&gt;<span>$</span>x<span>$</span>&amp;" in m._repr_html_()
    assert r"\text{a\_\%\{\}}" in m.equation("latex")


def test_bundled_data_have_their_credit():
    assert {"ships", "quine", "salamanders", "biochemists", "hair_eye"} <= set(cf.datasets.names())
    assert cf.datasets.load("hair_eye")["Freq"].sum() == 592
    assert "McCullagh" in cf.datasets.credit("ships")


def test_columns_that_cannot_be_paired_up():
    data = counts()
    with pytest.raises(cf.CountfitError, match="repeated"):
        cf.fit("y ~ x", pd.concat([data, data["x"]], axis=1))
    with pytest.raises(cf.CountfitError, match="different indexes"):
        cf.fit("y ~ x", {"y": data["y"], "x": data["x"][::-1]})
