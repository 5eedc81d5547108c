"""The default family, robust errors, comparisons and interpretation."""

import numpy as np
import pandas as pd
import pytest
from cases import DATA
from samples import counts
from scipy import stats

import countfit as cf
from countfit.inference.errors import clusters


def simulated(draw, rows=400):
    rng = np.random.default_rng(5)
    x = rng.normal(size=rows)
    return {"x": x, "y": draw(rng, np.exp(1 + 0.3 * x))}


@pytest.mark.parametrize(
    ("draw", "family", "method"),
    [
        (lambda rng, mean: rng.poisson(mean), "poisson", "profile"),
        (lambda rng, mean: rng.poisson(rng.gamma(2, mean / 2)), "negbin", "robust"),
        (lambda rng, mean: rng.binomial(9, mean / 9), "quasipoisson", "robust"),
        (lambda rng, mean: rng.gamma(mean), "quasipoisson", "robust"),
    ],
)
def test_the_default_family(draw, family, method):
    m = cf.fit("y ~ x", simulated(draw))
    assert m.family.name == family
    assert method in m.coefficients().attrs["method"]
    assert "Why:" in str(m)


def test_two_peaks_do_not_stay_poisson():
    assert cf.fit("y ~ f", pd.read_csv(DATA / "hard/data/nb_two_peaks.csv")).family.theta == pytest.approx(
        0.70162, 1e-4
    )


def test_an_explicit_family_is_obeyed_and_contradicted():
    for options in ({}, {"inflation": "~ z"}):
        m = cf.fit("y ~ x", counts(), family="poisson", **options)
        assert m.family.name == "poisson"
        assert "overdispersed" in str(m)
    assert cf.fit("y ~ x", simulated(lambda rng, mean: rng.poisson(mean)), family="poisson").notes == []


def test_a_given_theta_is_kept_and_not_counted():
    free = cf.fit("y ~ x", counts(), family="negbin")
    given = cf.fit("y ~ x", counts(), family=cf.NegBin(theta=free.family.theta))
    pd.testing.assert_series_equal(given.se, free.se, rtol=1e-6)
    assert given.aic == pytest.approx(free.aic - 2)
    assert given.family.alpha == 1 / free.family.theta


def test_a_summary_at_a_given_dispersion():
    m = cf.fit("y ~ x", counts(), family="poisson")
    assert f"{m.se['x'] * 2**0.5:.5g}" in m.summary(dispersion=2)


@pytest.mark.parametrize("size", [2, 40])
@pytest.mark.parametrize("most_cells", [0, clusters.MOST_CELLS])
def test_the_cluster_jackknife_is_one_newton_step_without_each_cluster(size, most_cells, monkeypatch):
    monkeypatch.setattr(clusters, "MOST_CELLS", most_cells)
    data = counts(400).assign(g=np.arange(400) // size)
    m = cf.fit("y ~ x + f", data, family="poisson", cluster="g", weights="w", se="hc3")
    matrix, mean = np.column_stack([np.ones(400), data["x"], data["f"] == "b", data["f"] == "c"]), m.predict()
    moves = []
    for g in range(400 // size):
        weights = data["w"] * (data["g"] != g)
        information = matrix.T * (weights * mean).to_numpy() @ matrix
        moves.append(np.linalg.solve(information, (weights * (data["y"] - mean)) @ matrix))
    expected = np.sqrt(np.square(moves).sum(axis=0) * (len(moves) - 1) / len(moves))
    assert list(m.se) == pytest.approx(expected, rel=1e-6)
    assert m.coefficients().loc["x", "p"] == pytest.approx(
        2 * stats.t.sf(m.coef["x"] / expected[1], len(moves) - 1), rel=1e-4
    )


def test_hc3_of_a_model_with_several_parts_is_the_jackknife_by_row():
    data, options = counts().assign(row=range(300)), {"family": "negbin", "inflation": "~ z"}
    by_row, by_cluster = (
        cf.fit("y ~ x", data, se="hc3", **options),
        cf.fit("y ~ x", data, cluster="row", se="hc3", **options),
    )
    assert list(by_row.se) == pytest.approx(list(by_cluster.se * (300 / 299) ** 0.5), rel=1e-6)


@pytest.mark.parametrize("se", ["hc0", "hc3"])
@pytest.mark.parametrize(
    ("formula", "rows", "cluster"),
    [
        ("y ~ I(row == 3)", 60, None),
        ("y ~ factor(row)", 6, None),
        ("y ~ x + factor(site)", 200, "site"),
        ("y ~ I(row < 4)", 60, None),
    ],
)
def test_undefined_robust_errors_fall_back_and_say_so(se, formula, rows, cluster):
    data = counts(rows).assign(row=range(rows), y=lambda d: d["y"] + 1)
    data.loc[:3, "y"] = 5
    formula = formula.replace("row < 4", "row >= 4")
    m, plain = (
        cf.fit(formula, data, family="poisson", se=se, cluster=cluster),
        cf.fit(formula, data, family="poisson"),
    )
    assert (m.se >= plain.se * (1 - 1e-6)).all()
    assert "the model's variance" in " ".join(m.notes)


def test_wald_term_tests_with_robust_errors():
    m = cf.fit("y ~ x * f", counts(), se="hc3")
    own = ["x:f[T.b]", "x:f[T.c]"]
    statistic = m.coef[own] @ np.linalg.solve(m.vcov.loc[own, own], m.coef[own]) / 2
    assert list(m.anova().loc["x:f"]) == pytest.approx([2, statistic, stats.f.sf(statistic, 2, m.df_resid)])


def test_likelihood_ratio_tests():
    data = counts()

    def fit(formula, family="poisson", data=data, **options):
        return cf.fit(formula, data, family=family, **options)

    small, large = fit("y ~ z"), fit("y ~ poly(z, 2) + w")
    test = cf.lr_test(large, small)
    assert (test.df, test.p) == (2, pytest.approx(np.exp(-(small.deviance - large.deviance) / 2)))
    edge = cf.lr_test(small, fit("y ~ z", inflation="~ 1"))
    assert edge.p == edge.p_unhalved / 2
    assert cf.lr_test(fit("y ~ z", exposure="t"), fit("y ~ z + log(t)")).df == 1
    for other, words in [
        (fit("y ~ z + x", "quasipoisson"), "no likelihood"),
        (fit("y ~ z + x", data=data[1:]), "different rows"),
        (fit("y ~ x + f"), "not nested"),
        (fit("y ~ z", hurdle="~ 1"), "not nested"),
    ]:
        with pytest.raises(cf.CountfitError, match=words):
            cf.lr_test(small, other)


def test_comparisons_blank_what_cannot_be_compared():
    poisson, quasi, fewer = (
        cf.fit("y ~ x", d, family=f)
        for d, f in [(counts(), "poisson"), (counts(), "quasipoisson"), (counts()[1:], "negbin")]
    )
    table = cf.compare(poisson, quasi)
    assert list(table.loc["aic"]) == pytest.approx([poisson.aic, np.nan], nan_ok=True)
    assert table.loc["x (se)", "quasipoisson"] == pytest.approx(poisson.se["x"] * poisson.dispersion**0.5)
    assert cf.compare(poisson, fewer).loc[["aic", "bic"]].isna().all(axis=None)


def test_the_usual_candidates():
    table = cf.compare_families("y ~ x + f", counts(1500), zeros="~ z", exposure="t")
    assert len(table) == 8
    assert table["aic"].idxmin() == "negbin inflation"
    unexposed = cf.compare_families("y ~ x + f", counts(1500), zeros="~ z")
    assert unexposed.loc["poisson hurdle", "expected_zeros"] == pytest.approx((counts(1500)["y"] == 0).sum())


def test_rate_ratios():
    m = cf.fit("y ~ x + f", counts(), family="poisson")
    table = m.rate_ratios(per={"x": 10})
    assert table.loc["x", "estimate"] == pytest.approx(np.exp(10 * m.coef["x"]))
    assert table.loc["f[T.b]", "percent_change"] == pytest.approx(100 * np.expm1(m.coef["f[T.b]"]))
    assert table.loc["f[a]", "meaning"] == "reference"
    additive = cf.fit("y ~ f", counts(), family="poisson", link="identity")
    assert "ratio" not in (str(additive) + additive.explain()).replace("Pearson's ratio", "")
    with pytest.raises(cf.CountfitError, match="not a rate ratio"):
        additive.rate_ratios()


def test_sentences_stay_true():
    m = cf.fit("y ~ f * x + log(w) + z + I(z^2)", counts(), exposure="t")
    text = " ".join(m.explain().split())
    assert f"Where x is 0, the rate of y per unit of t is {np.exp(m.coef['f[T.b]']):.3g} times" in text
    assert "Where f is a" in text
    assert f"{2 ** m.coef['log(w)']:.3g} times as high for each doubling of w" in text
    assert "increase of 1 in z" not in text
    assert "as high when z is" in text


def test_adjusted_rates_and_their_ratios():
    data = counts()
    m, totals = cf.fit("y ~ f", data, exposure="t", family="poisson"), data.groupby("f")[["y", "t"]].sum()
    rates = m.adjusted_means("f", scale="rate")
    assert list(rates["estimate"]) == pytest.approx(list(totals["y"] / totals["t"]))
    assert list(rates["se"]) == pytest.approx(list(totals["y"] ** 0.5 / totals["t"]))
    pair = m.pairwise("f").loc["c / b"]
    assert pair["se"] / pair["estimate"] == pytest.approx((1 / totals["y"][1:]).sum() ** 0.5)


def test_limits_for_a_new_count():
    m = cf.fit("y ~ x", counts(20_000), family="negbin")
    row, theta = m.predictions({"x": [1.0]}).iloc[0], m.family.theta
    expected = stats.nbinom.ppf([0.025, 0.975], theta, theta / (theta + row["estimate"]))
    assert [row["count_lower"], row["count_upper"]] == list(expected)


def test_the_parts_of_a_zero_inflated_prediction():
    m = cf.fit("y ~ x", counts(), family="negbin", inflation="~ z")
    assert list(m.predict()) == pytest.approx(list(m.predict(scale="count") * (1 - m.predict(scale="zero"))))
    assert m.rate_ratios().loc["inflate_z", "meaning"] == "odds ratio"
    assert "probability of an extra (structural) zero" in str(m)


@pytest.mark.parametrize("side", ["I(k > 0) + k", "sqrt(k)", "floor(k / 2)"])
def test_where_there_is_no_slope_the_marginal_effect_is_of_one_more(side):
    data = counts().assign(k=lambda d: np.maximum(d["site"] - 9, 0))
    m = cf.fit(f"y ~ {side}", data)
    change = (m.predict(data.assign(k=data["k"] + 1)) - m.predict()).mean()
    assert m.marginal_effects()["estimate"].to_dict() == pytest.approx({"k + 1": change})


def test_no_sentence_reads_a_coefficient_that_is_not_the_comparison():
    assert "each increase" not in cf.fit("y ~ x + offset(x / 2)", counts()).explain()
    table = {"f": list("aabbbb"), "g": list("vvuuvv"), "y": [3, 1, 2, 5, 7, 8]}
    assert "times" not in cf.fit("y ~ f * g", table, family="poisson").explain()


def test_limits_for_a_new_count_ignore_the_scale_of_weights():
    data = counts()
    one, other = (
        cf.fit("z + 1 ~ x", data.assign(w=data["w"] * k), weights="w").predictions() for k in (1, 1000)
    )
    pd.testing.assert_frame_equal(one, other, rtol=1e-6)


@pytest.mark.parametrize("bands", ["cut(z, c(-1, 0, 1, 2))", "factor(cut(z, c(-1, 0, 1, 2)))"])
def test_bands_are_a_factor_for_marginal_effects_and_adjusted_means(bands):
    data = counts().assign(band=lambda data: pd.cut(data["z"], [-1, 0, 1, 2]))
    cut, factor = (cf.fit(f"y ~ x * {term}", data) for term in (bands, "band"))
    np.testing.assert_allclose(cut.marginal_effects(), factor.marginal_effects(), rtol=1e-6)
    np.testing.assert_allclose(cut.adjusted_means("z"), factor.adjusted_means("band"), rtol=1e-6)
    assert list(cut.marginal_effects().index) == list(cut.coef.index[1:4])


def test_a_predictor_of_the_dispersion_alone_has_no_marginal_effect():
    m = cf.fit("y ~ x", counts(), family="negbin", dispersion="~ f")
    assert m.marginal_effects().loc["f[T.b]", "estimate"] == 0


def test_a_saturated_table_has_no_standardized_residuals():
    data = {"y": [94, 73, 87, 143, 55, 80], "f": list("abcabc"), "h": list("uuuvvv")}
    m = cf.fit("y ~ f * h", data, family="poisson")
    assert m.residuals("standardized").isna().all() and m.influence()["cooks_distance"].isna().all()


def test_names_never_clash():
    data = counts().assign(inflate_x=lambda data: data["z"], aic=lambda data: data["t"])
    with pytest.raises(cf.CountfitError, match="Two coefficients would be called 'inflate_x'"):
        cf.fit("y ~ inflate_x", data, family="poisson", inflation="~ x")
    assert cf.compare(cf.fit("y ~ aic", data)).index.is_unique
    assert cf.compare_families("y ~ aic", data).columns.is_unique


def test_ratios_have_the_columns_of_coefficients():
    m = cf.fit("y ~ x", counts(), family="poisson")
    ratios, logged = m.rate_ratios(per=2).loc["x"], m.coefficients().loc["x"]
    assert list(ratios.index[:6]) == list(logged.index)
    assert ratios["se"] == pytest.approx(2 * logged["se"] * np.exp(2 * logged["estimate"]))


def test_adjusted_rates_where_the_factor_is_the_exposure():
    data = counts().assign(k=np.arange(300) % 4 + 1)
    table = cf.fit("y ~ factor(k)", data, exposure="k", family="poisson").adjusted_means("k", "rate")
    assert list(table["estimate"]) == pytest.approx(list(data.groupby("k")["y"].mean() / [1, 2, 3, 4]))


def test_editing_one_result_leaves_the_others():
    m = cf.fit("y ~ x", counts(), family="poisson")
    for result in (m.predict(), m.coef, m.coefficients()):
        result.index.name = "edited"
    assert [result.index.name for result in (m.residuals(), m.se, m.coefficients())] == [None, "term", "term"]
