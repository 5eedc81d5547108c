"""Formulas mean what they mean in R."""

import numpy as np
import pandas as pd
import pytest
from cases import load_cases
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import counts

import countfit as cf

FROM_R = load_cases("reference/formulas.json")
SALAMANDERS = cf.datasets.load("salamanders")


def terms(formula, data):
    return list(cf.fit(formula, data, family="poisson").coef.index)


@pytest.mark.parametrize("case", FROM_R["fixed"], ids=lambda case: case["formula"])
def test_coefficients_and_predictions_equal_r(case):
    m = cf.fit(case["formula"], SALAMANDERS, family="poisson")
    new = SALAMANDERS.iloc[[0, 199, 643]].assign(cover=[-3, 0.3, 2.5])
    assert (m.deviance, m.null_deviance) == pytest.approx((case["deviance"], case["null_deviance"]), rel=1e-9)
    assert list(m.predict(new, scale="link")) == pytest.approx(case["predict"], rel=1e-6)
    assert list(m.coef) == pytest.approx(list(np.array(case["coef"], dtype=float)), rel=1e-6, nan_ok=True)


def test_the_summary_of_a_linear_model_equals_r():
    text, linear = cf.fit("count ~ mined + cover", SALAMANDERS, family="gaussian").summary(), FROM_R["linear"]
    assert f"Residual standard error: {linear['sigma']:.4g} on 641" in text
    assert f"R-squared: {linear['r2']:.4g}, Adjusted R-squared: {linear['adjusted']:.4g}" in text
    assert f"F-statistic: {linear['f']:.4g} on 2 and 641" in text
    assert all(f"{value:.4g}" in text for value in linear["quantiles"])


def test_awkward_column_names():
    data = counts().rename(columns={"f": "class", "x": "my.var", "t": "my var", "z": "größe"})
    assert terms("y ~ class + my.var + `my var` + log(`my var`) + größe", data) == [
        "Intercept", "class[T.b]", "class[T.c]", "my.var", "my var", "log(`my var`)", "größe",
    ]  # fmt: skip


def test_the_reference_level():
    data = counts().assign(flag=lambda d: d["x"] > 0, size=lambda d: d["site"] % 3 * 5.0)
    ordered = data.assign(f=pd.Categorical(data["f"], ["unused", "c", "a", "b"], ordered=True))
    assert terms("y ~ f", ordered)[1:] == ["f[T.a]", "f[T.b]"]
    assert terms("y ~ flag + factor(size)", data)[1:] == [
        "flag[T.True]",
        "factor(size)[T.5]",
        "factor(size)[T.10]",
    ]
    assert terms("y ~ C(f, Treatment('b'))", data)[1:] == [
        'C(f, Treatment("b"))[T.a]',
        'C(f, Treatment("b"))[T.c]',
    ]


def test_a_dot_leaves_out_columns_that_have_a_role():
    m = cf.fit("y ~ . - site", counts(), exposure="t", weights="w")
    assert list(m.coef.index) == ["Intercept", "x", "z", "f[T.b]", "f[T.c]"]


def test_integer_powers_do_not_overflow():
    data = counts().assign(k=lambda d: (d["site"] * 2000).astype(np.int16))
    one, other = (cf.fit("y ~ I(k^2) + k:site", each) for each in (data, data.astype({"k": float})))
    pd.testing.assert_series_equal(one.coef, other.coef)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ sitte", "Did you mean 'site'"),
        ("y ~ lg(x)", "Did you mean 'log'"),
        ("y ~ x z", "Join terms with +"),
        ("y ~ (x", "ends too soon"),
        ("~ x", "needs a response"),
        ("y ~ x + 2", "inside I()"),
        ("y ~ log(x)", "log(x) is infinite or undefined in rows"),
        ("y ~ log(f)", "'f' must hold numbers"),
        ("y ~ poly(site %% 2, 2)", "distinct values"),
        ("y ~ relevel(f, 'q')", "no fitted row has"),
        ("y ~ __import__('os')", "not a function"),
        ("y ~ x + (x | log(site))", "not supported as a grouping"),
        ("y ~ s(x):f", "by = f"),
        ("y ~ " + "x + " * 30_000 + "x", "the limit is 100,000"),
        ("y ~ " + "(" * 400 + "x" + ")" * 400, "nested too deeply"),
        ("y ~ (" + "+".join("abcdefghijklmnopqrstuvwxyz") + ")^26", "the limit is 5,000"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_cause(formula, words):
    with pytest.raises(cf.CountfitError) as caught:
        cf.fit(formula, counts())
    assert words in str(caught.value)


def test_formulas_up_to_the_limits_work():
    assert terms("y ~ " + "I(" * 50 + "x" + ")" * 50 + " + z" * 20_000, counts())[-1] == "z"


PIECES = [
    *[
        "x",
        "z",
        "f",
        "t",
        "y",
        "site",
        ".",
        "0",
        "1",
        "2",
        "0.5",
        "1e400",
        "TRUE",
        "'a'",
        "`x`",
        "+",
        "-",
        "*",
        "/",
        ":",
        "^",
        "|",
        "~",
        "(",
        ")",
        ",",
        "=",
        "==",
        ">",
        "!",
        "%in%",
        "%%",
    ],
    *(
        f"{name}("
        for name in [
            "I",
            "log",
            "poly",
            "bs",
            "ns",
            "scale",
            "factor",
            "relevel",
            "cut",
            "c",
            "offset",
            "ifelse",
            "round",
            "pmax",
            "mean",
        ]
    ),
]


@settings(max_examples=600)
@given(
    st.one_of(st.text(), st.lists(st.sampled_from(PIECES), max_size=9).map(lambda p: "y ~ " + " ".join(p)))
)
def test_any_text_gives_a_fit_or_a_clear_error(formula):
    formula += ")" * (formula.count("(") - formula.count(")"))
    try:
        assert cf.fit(formula, counts(40), family="poisson").nobs > 0
    except cf.CountfitError as error:
        assert str(error)
