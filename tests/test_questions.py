"""Hypotheses, type 3 tests and means agree with car, emmeans and marginaleffects."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import countfit as cf

R = json.loads((Path(__file__).parent / "data/reference/questions.json").read_text())
load = cf.datasets.load


def poisson(formula, data, **options):
    return cf.fit(formula, load(data) if isinstance(data, str) else data, **{"family": "poisson"} | options)


def assert_as_in_r(table, name, rtol=1e-5):
    assert_allclose(table["estimate"], R[name]["estimate"], rtol=rtol)
    assert_allclose(table["se"], R[name]["se"], rtol=rtol)


TYPE_3 = {
    "poisson": ("Days ~ Eth * Sex * Age", "quine", {}),
    "quasi": ("Days ~ Eth * Age + Lrn", "quine", {"family": "quasipoisson"}),
    "slopes": ("art ~ fem * mar * ment", "biochemists", {}),
    "nested": ("Days ~ Age / Eth", "quine", {}),
    "indicators": ("died ~ hmo * white + los", "medpar", {"family": "binomial"}),
    "robust": ("Days ~ Eth * Sex * Age", "quine", {"se": "hc0"}),
}


@pytest.mark.parametrize("name", TYPE_3)
def test_type_3_is_that_of_sum_contrasts(name, either_storage):
    formula, data, options = TYPE_3[name]
    table = poisson(formula, data, **options).anova(type=3)
    for column, expected in R["type3"][name].items():
        assert_allclose(table[column], expected, rtol=1e-5)
    if name == "robust":
        assert_allclose(table.loc[R["joint_tests"]["term"], "p"], R["joint_tests"]["p"], rtol=1e-5)
    assert ("tested where that is zero" in str(table.attrs.get("notes"))) == (name == "slopes")


@pytest.mark.parametrize(
    ("rest", "options"),
    [
        ("", {}),
        (" + (1 | site)", {"family": "poisson"}),
        ("", {"family": "poisson", "hurdle": "~ mined * f"}),
    ],
)
def test_type_3_ignores_the_reference_level(rest, options):
    data = load("salamanders").assign(f=lambda d: pd.cut(d["DOP"], [-9, -0.5, 0.5, 9], labels=list("abc")))
    other = data.assign(f=data["f"].cat.reorder_categories(list("cab")), mined=data["mined"] == "no")
    first, second = (cf.fit(f"count ~ mined * f{rest}", d, **options).anova(3) for d in (data, other))
    assert_allclose(first, second, rtol=1e-4)


def test_type_3_has_no_average_over_an_empty_cell():
    m = poisson("Days ~ Age * Lrn + Eth", "quine")
    table = m.anova(type=3)
    assert table.loc[["Age", "Lrn"], "p"].isna().all() and "No test of Age and Lrn" in table.attrs["notes"][0]
    assert_allclose(table.loc[["Eth", "Age:Lrn"]], m.anova().loc[["Eth", "Age:Lrn"]])


def test_hypotheses():
    m = poisson("art ~ fem + mar + kid5 + ment", "biochemists")
    table = m.hypothesis("fem[T.Women] = `mar[T.Single]`", "kid5 + 2*ment = -0.1")
    assert_as_in_r(table[:2], "hypothesis")
    assert_allclose(
        table.loc["joint", ["statistic", "p", "df"]], [R["hypothesis"]["joint"], R["hypothesis"]["p"], 2]
    )
    quasi = poisson("art ~ fem + mar + kid5 + ment", "biochemists", family="quasipoisson")
    for given in (
        ["fem[T.Women] = mar[T.Single] = 0"],
        [["fem[T.Women]", "mar[T.Single]", "2 * mar[T.Single]"]],
    ):
        joint = quasi.hypothesis(*given).loc["joint"]
        assert_allclose(joint[["statistic", "p", "df"]], [*R["hypothesis_f"].values(), 2], rtol=1e-6)


def test_names_can_hold_signs_spaces_and_other_names():
    data = load("biochemists").rename(columns={"phd": "a - b", "kid5": "2"})
    m = poisson("art ~ ns(ment, df = 2) + `a - b` * fem + `2` + log(`a - b`)", data)
    for name, value in m.coef.items():
        for typed in {f"`{name}`", name} - {"2"}:
            assert m.hypothesis(f"({typed} - 1) / 2 = -{typed}").iloc[0, 0] == pytest.approx(
                1.5 * value - 0.5
            )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kid5 * ment = 0", "not a linear equation"),
        ("kid5 =", "not a linear equation"),
        ("mnet = 0", "Did you mean 'ment'"),
        ("kid5 > 0", "can have only"),
        ("kid5 = kid5", "must involve a coefficient"),
        ("kid5 / 0 = 1", "finite numbers"),
        ("1 = kid5 = 2", "contradict"),
        ("__import__('os').getcwd() = 0", "not a coefficient"),
        (3, "as text"),
    ],
)
def test_bad_hypotheses_are_refused(text, message):
    with pytest.raises(cf.CountfitError, match=message):
        poisson("art ~ kid5 + ment", "biochemists").hypothesis(text)


def test_only_what_the_data_determine_is_tested():
    data = load("biochemists").assign(twice=lambda d: 2 * d["ment"])
    table = poisson("art ~ ment + twice", data).hypothesis("ment = 0", "ment + 2 * twice = 0")
    assert (
        table.loc[["ment = 0", "joint"], "p"].isna().all() and "do not determine" in table.attrs["notes"][0]
    )
    assert_allclose(table.iloc[1, :2], poisson("art ~ ment", data).coefficients().iloc[1, :2])
    m = poisson("y ~ f", {"f": list("aabbcc"), "y": [0, 0, 2, 3, 9, 11]})
    assert_allclose(m.hypothesis("f[T.c] = f[T.b]").iloc[0, :2], [np.log(4), 0.5])
    assert "infinite" in m.hypothesis("f[T.c] = 0").attrs["notes"][0]


def test_simple_effects():
    m, expected = poisson("breaks ~ wool * tension", "warpbreaks"), R["emmeans"]
    means, ratios = m.adjusted_means("tension", by="wool"), m.pairwise("tension", by="wool")
    assert means.index.names == ["wool", "tension"] and ratios.index[3] == ("B", "L / H")
    assert_as_in_r(means, "emmeans")
    assert_allclose(means["lower"], expected["lower"])
    for ours, theirs in (("estimate", "ratio"), ("se", "ratio_se"), ("p_holm", "p_holm")):
        assert_allclose(ratios[ours], expected[theirs], rtol=1e-6)
    assert_allclose(m.pairwise("tension", by="wool", compare="difference")["se"], expected["difference_se"])


def test_settings_and_populations():
    data = load("biochemists")
    m = poisson("art ~ (fem + mar) * ment + kid5", data)
    assert_as_in_r(m.adjusted_means("fem", at={"ment": [0, 20], "kid5": 1}), "at")
    assert_as_in_r(
        m.adjusted_means("ment", by="fem", at={"ment": [0, 20], "kid5": 1}).iloc[[0, 2, 1, 3]], "at"
    )
    assert_as_in_r(m.marginal_effects("ment", by="mar"), "slopes_by")
    for rows in (some := data[data["phd"] > 4], dd.from_pandas(some, 2)):
        assert_as_in_r(m.marginal_effects(["fem", "ment"], population=rows), "population")
    hurdle = poisson("art ~ fem * mar + ment", data, hurdle="~ fem + ment")
    assert_as_in_r(hurdle.adjusted_means("fem", by="mar"), "hurdle", 1e-4)


def test_a_column_of_0_and_1_has_two_levels():
    m = poisson("los ~ hmo * white + age80", "medpar")
    assert_as_in_r(m.marginal_effects("hmo"), "indicator")
    assert_as_in_r(m.pairwise("hmo", compare="difference").loc[["1 - 0"]], "indicator")
    assert list(m.marginal_effects().index) == ["hmo", "white", "age80"]


@pytest.mark.parametrize(
    ("offset", "options"), [("", {"exposure": "service"}), (" + offset(log(service))", {})]
)
def test_directly_standardised_rates(offset, options, tmp_path):
    m = poisson(f"incidents ~ period + year{offset}", load("ships").query("service > 0"), **options)
    standard = {"year": ["y60", "y65", "y70", "y75"], "service": [100, 400, 300, 200]}
    for each in (m, cf.load(m.save(tmp_path / "m.json"))):
        assert_as_in_r(each.adjusted_means("period", per=1000, population=standard), "standardised")
        gap = each.contrast({"period": "p75"}, {"period": "p60"}, per=1000, population=standard)
        assert gap.loc["difference", "se"] == pytest.approx(R["standardised"]["difference_se"])
        rates = each.predict({"period": ["p75", "p60"], "year": "y65"}, scale="rate")
        one = each.contrast({"period": "p75"}, {"period": "p60"}, scale="rate", at={"year": "y65"})
        assert_allclose(one["estimate"], [rates[0] - rates[1], rates[0] / rates[1]])
    equal = m.adjusted_means(
        "period", "rate", population={"year": ["y60", *["y65"] * 4, *["y70"] * 3, "y75", "y75"]}
    )
    assert_allclose(1000 * equal["estimate"], R["standardised"]["estimate"])
    assert "count equally" in equal.attrs["notes"][0] and "equally" in equal.columns.name


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("count ~ mined + DOP + (1 + DOP | site)", {"family": "poisson"}),
        ("count ~ mined + cut(DOP, c(-9, 0, 9)) | spp", {"frequency": "n"}),
        ("count ~ mined * DOP", {"exposure": "n", "hurdle": "~ mined", "weights": "n"}),
        ("cbind(count, total - count) ~ mined + DOP", {}),
    ],
)
def test_the_fitted_rows_are_the_default_population(formula, options):
    data = load("salamanders").assign(n=lambda d: 1 + d.index % 3, total=lambda d: 40 + d.index % 50)
    m = cf.fit(formula, data, **options)
    for ask in (m.adjusted_means, m.marginal_effects):
        assert_allclose(ask("mined", scale="rate", population=data), ask("mined", scale="rate"), rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "period"}, "another predictor"),
        ({"by": "yaer"}, "Did you mean 'year'"),
        ({"by": "year", "at": {"year": "y60"}}, "holds 'year' at one value"),
        ({"at": {"year": "y99"}}, "not fitted to"),
        ({"at": {"year": []}}, "needs one value"),
        ({"per": 0}, "positive number"),
        ({"population": {"service": [1]}}, "no column 'year'"),
        ({"population": {"year": ["y60"]}}, "scale='rate'"),
        ({"population": {"year": ["y60"], "service": [0]}, "scale": "rate"}, "is empty"),
        ({"population": {"year": ["y60"], "service": [-1]}, "scale": "rate"}, "is negative"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(cf.CountfitError, match=message):
        poisson("incidents ~ period + year", "ships", exposure="service").adjusted_means("period", **options)
