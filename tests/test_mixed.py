"""Random terms: equal to glmmTMB, right at the boundaries, and with all that a fit offers."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from cases import assert_near_r, fit_case, latent_cases, load_cases, reference_data
from samples import counts
from scipy import stats

import countfit as cf

R = load_cases("reference/groups.json")
EPILEPSY, TICKS = cf.datasets.load("epilepsy"), cf.datasets.load("grouse_ticks")
SALAMANDERS = cf.datasets.load("salamanders")


@cache
def seizures(random="(1 + period | subject)"):
    return cf.fit(f"y ~ period + treated_period + {random}", EPILEPSY, family="poisson")


@cache
def salamanders(random="(1 | site) + (1 | spp)"):
    return cf.fit(f"count ~ mined + {random}", SALAMANDERS, family="poisson")


@latent_cases("mixed")
def test_fits_equal_glmmtmb(case):
    m, expect = fit_case(case, reference_data(case)), case["expect"]
    assert_near_r(m, expect)
    assert (m.loglik, m.aic / 2, m.nobs) == pytest.approx(
        (expect["loglik"], expect["aic"] / 2, expect["nobs"]), abs=0.01
    )
    variation = m.group_variation()["estimate"]
    is_correlation = variation.index.str.contains(r"cor\(")
    assert sorted(variation[~is_correlation]) == pytest.approx(expect["sd"], abs=2e-3)
    assert list(variation[is_correlation]) == pytest.approx(expect["correlation"], abs=5e-3)
    assert list(m.predict()[:5]) == pytest.approx(expect["fitted"], rel=3e-3)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("(1 | site/f)", "(1 | site) + (1 | site:f)"),
        ("(1 | site/f)", "(1 | plot) + (1 | site)"),
        ("(x || site)", "(1 | site) + (0 + x | site)"),
        ("(x | site)", "(1 + I(1e5 * x + 3e7) | site)"),
        ("(f | site)", "(0 + f | site)"),
    ],
)
def test_spellings_of_one_model_agree(one, other):
    data = counts().assign(plot=lambda d: d["f"] + d["site"].astype(str))
    first, second = (cf.fit(f"y ~ x + f + {random}", data, family="poisson") for random in (one, other))
    assert first.loglik == pytest.approx(second.loglik, abs=1e-5)
    pd.testing.assert_frame_equal(first.predictions(), second.predictions(), rtol=1e-3)


def test_predicted_effects_equal_glmmtmb():
    m, expect = seizures(), R["seizures"]
    for table, key in ((m.random_intercepts(), "intercepts"), (m.random_slopes(), "slopes")):
        own = table.set_axis(table.index.astype(str)).loc[expect["subjects"]]
        assert list(own["estimate"]) == pytest.approx(expect[key], abs=1e-3)
        assert ((own["lower"] < own["estimate"]) & (own["estimate"] < own["upper"])).all()
    species = salamanders().random_intercepts(grouping="spp")["estimate"]
    assert species.to_dict() == pytest.approx(R["salamanders"]["species"], abs=1e-3)
    assert salamanders().random_intercepts().index.names[0] == "grouping"
    with pytest.raises(cf.CountfitError, match="slope"):
        salamanders().random_slopes()


def test_deviations_have_glmmtmbs_intervals_and_tests():
    table, expect = salamanders().group_variation(), R["salamanders"]
    assert list(table.index) == ["sd(Intercept | site)", "sd(Intercept | spp)"]
    assert table[["lower", "upper"]].to_numpy() == pytest.approx(np.array(expect["profile"]), rel=0.01)
    assert list(table["statistic"]) == pytest.approx(expect["statistics"], abs=0.01)
    assert list(table["p"]) == pytest.approx(stats.chi2.sf(table["statistic"], 1) / 2, rel=1e-6, abs=0)


def test_a_slope_is_tested_against_a_mixture_of_chi_squares():
    statistic = R["seizures"]["slope_statistic"]
    p = (stats.chi2.sf(statistic, 1) + stats.chi2.sf(statistic, 2)) / 2
    row = seizures().group_variation().loc["sd(period | subject)"]
    assert (row["statistic"], row["p"]) == pytest.approx((statistic, p), rel=0.02, abs=0)
    test = cf.lr_test(seizures("(1 | subject)"), seizures())
    assert (test.df, test.boundary) == (2, True)
    assert test.statistic == pytest.approx(statistic, abs=0.01)
    assert not cf.lr_test(seizures("(period || subject)"), seizures()).boundary


def test_predictions_for_known_and_new_groups():
    m = seizures()
    known, effects = EPILEPSY["subject"].iloc[0], m.group_variation()["estimate"]
    new = pd.DataFrame({"period": 3, "treated_period": 0, "subject": [known, None]})
    fixed = m.coef["Intercept"] + 3 * m.coef["period"]
    own = m.random_intercepts().loc[known, "estimate"] + 3 * m.random_slopes().loc[known, "estimate"]
    first, second, correlation = effects
    average = np.exp(fixed + (first**2 + 9 * second**2 + 6 * correlation * first * second) / 2)
    assert m.predict(new[:1]).iloc[0] == pytest.approx(np.exp(fixed + own))
    assert list(m.predict(new[:1], groups="average")) == pytest.approx([average])
    assert list(m.predict(new[:1].drop(columns="subject"))) == pytest.approx([average])
    chances = m.probabilities(new[:1], range(600), groups="average").iloc[0]
    assert (chances.sum(), chances @ np.arange(600)) == pytest.approx((1, average), rel=1e-3)


def test_a_row_can_have_one_known_group_and_one_new():
    m = salamanders()
    species, sd = m.random_intercepts(grouping="spp")["estimate"], m.group_variation()["estimate"].iloc[0]
    new = {"mined": ["no"], "spp": ["GP"], "site": ["elsewhere"]}
    assert m.predict(new).iloc[0] == pytest.approx(np.exp(m.coef["Intercept"] + species["GP"] + sd**2 / 2))
    here, elsewhere = (m.predictions(new | {"site": [site]}).iloc[0] for site in ("R-1", "elsewhere"))
    assert elsewhere["count_upper"] / elsewhere["estimate"] > here["count_upper"] / here["estimate"]


def test_margins_are_averaged_over_groups():
    m = salamanders()
    spread = (m.group_variation()["estimate"] ** 2).sum() / 2
    means = np.exp(m.coef.cumsum() + spread).to_numpy()
    assert m.adjusted_means("mined")["estimate"].to_numpy() == pytest.approx(means)
    assert m.marginal_effects()["estimate"].iloc[0] == pytest.approx(means[1] - means[0])
    ratio = m.pairwise("mined").iloc[0]
    assert ratio["se"] / ratio["estimate"] == pytest.approx(m.se.iloc[1], rel=1e-5)


def test_tests_of_terms_and_comparisons_equal_glmmtmb():
    m, expect = salamanders(), R["salamanders"]
    null = m.update(". ~ . - mined")
    assert m.anova().loc["mined", "statistic"] == pytest.approx(expect["mined_statistic"], abs=0.01)
    assert cf.lr_test(null, m).statistic == pytest.approx(expect["mined_statistic"], abs=0.01)
    assert list(cf.compare(null, m).loc["aic"]) == pytest.approx(expect["aic"], abs=0.01)
    with pytest.raises(cf.CountfitError, match="not nested"):
        cf.lr_test(salamanders("(1 | site)"), salamanders("Wtemp + (1 | spp)"))


def test_r_squared_is_nakagawas():
    m = salamanders()
    r2, variances = m.r2(), m.group_variation()["estimate"].to_numpy() ** 2
    fixed = np.var(m.coef.iloc[1] * (SALAMANDERS["mined"] == "yes"))
    own = np.log1p(1 / m.predict().mean())
    total = fixed + variances.sum() + own
    assert list(r2[["marginal", "conditional"]]) == pytest.approx([fixed / total, 1 - own / total])
    assert list(r2[["share(site)", "share(spp)"]]) == pytest.approx(variances / (total - fixed))


def test_clusters_above_a_grouping_do_not_count_copies_as_evidence():
    """Each site's rows come again as two more groups, so there is no more to learn from them."""
    data = counts(450)
    copies = pd.concat([data.assign(copy=k) for k in range(3)], ignore_index=True)
    options = {"family": "poisson", "cluster": "site", "se": "hc0"}
    once = cf.fit("y ~ x + (1 + x | site)", data, **options)
    thrice = cf.fit("y ~ x + (1 + x | site:copy)", copies, **options)
    assert list(thrice.se) == pytest.approx(list(once.se), rel=1e-3)


def test_a_deviation_of_zero_leaves_the_smaller_model():
    data = pd.concat([counts(150).assign(batch=name) for name in ("north", "south", "east", "west")])
    m = cf.fit("y ~ x + (1 + x | site) + (1 | batch)", data, family="poisson")
    smaller, row = m.update(". ~ x + (1 + x | site)"), m.group_variation().loc["sd(Intercept | batch)"]
    assert (row["estimate"], row["lower"], row["p"]) == (0, 0, 0.5)
    assert row["upper"] > 0
    assert any("is zero for 'batch'" in note for note in m.notes)
    pd.testing.assert_frame_equal(m.predictions(), smaller.predictions(), rtol=1e-3)


def test_a_correlation_of_one_is_said_and_usable():
    x, size = np.tile([0, 1, 2], 8), np.linspace(-0.6, 0.6, 8).repeat(3)
    data = {"x": x, "g": np.arange(8).repeat(3), "y": np.rint(np.exp(4 + size * (1 + x)))}
    m = cf.fit("y ~ x + (1 + x | g)", data, family="poisson")
    assert m.group_variation().loc["cor(Intercept, x | g)", "estimate"] == 1
    assert any("correlation of Intercept and x is +1" in note for note in m.notes)
    assert np.isfinite(m.predictions()).all(axis=None)


def test_a_grouping_that_is_also_a_fixed_term_adds_nothing():
    both, fixed = (
        cf.fit(f"y ~ f + (x | site){more}", counts(), family="poisson") for more in ("+ (1 | f)", "")
    )
    assert both.group_variation().loc["sd(Intercept | f)", "estimate"] == 0
    assert both.loglik == pytest.approx(fixed.loglik, abs=1e-6)


def test_reused_plot_numbers_are_pointed_out():
    data = counts().assign(plot=np.arange(300) % 3 + 1)
    crossed, nested = (
        cf.fit(f"y ~ {random}", data) for random in ("(1 | site) + (1 | plot)", "(1 | site/plot)")
    )
    assert any("(1 | site/plot)" in note for note in crossed.notes)
    assert not any("crossed" in note for note in nested.notes)


def test_simulations_draw_new_effects_for_every_term():
    m = salamanders()
    draws, sd = m.simulate(300, seed=1), m.group_variation()["estimate"].to_numpy()
    assert draws.to_numpy().mean() == pytest.approx(m.predict(groups="average").mean(), rel=0.1)
    by_species = np.log(draws.groupby(SALAMANDERS["spp"]).sum() + 0.5)
    assert by_species.var().mean() ** 0.5 == pytest.approx(sd[1], rel=0.1)


def test_stated_random_terms_are_recovered():
    stated = {
        "sd(Intercept | a)": 0.6,
        "sd(x | a)": 0.3,
        "cor(Intercept, x | a)": -0.5,
        "sd(Intercept | b)": 0.4,
    }
    formula, design = (
        "y ~ x + (1 + x | a) + (1 | b)",
        {"x": (0, 2), "a": list(range(120)), "b": list(range(40))},
    )
    data = cf.simulate(formula, [1, 0.2], design=design, group_sd=stated, seed=4)
    table = cf.fit(formula, data, family="poisson").group_variation()
    assert ((table["estimate"] - pd.Series(stated)).abs() < 3 * table["se"]).all()
    with pytest.raises(cf.CountfitError, match="must name each standard deviation"):
        cf.simulate(formula, [1, 0.2], design=design, group_sd={"a": 0.6})


def test_power_follows_the_variance_between_groups():
    """With large counts the arms' difference has the variance 2 (0.3^2 + 0.3^2 / 2) / 20."""
    design = pd.DataFrame({"site": np.arange(40).repeat(4), "plot": np.arange(160) // 2})
    design["arm"] = design["site"] % 2
    effect, formula = 1.96 * np.sqrt(0.135 / 10), "y ~ arm + (1 | site) + (1 | plot)"
    table = cf.power(formula, [5, effect], design=design, group_sd={"site": 0.3, "plot": 0.3}, replicates=40)
    assert table["failed"].sum() == 0
    assert table.set_index("term").loc["arm", "rejection_rate"] == pytest.approx(0.5, abs=0.2)


def test_a_useless_term_does_not_win_on_aic_by_its_approximation(tmp_path):
    rng, rows = np.random.default_rng(0), np.arange(2_000)
    data = pd.DataFrame({"g": rows // 2, "h": rng.integers(15, size=len(rows))})
    data["y"] = rng.poisson(np.exp(rng.normal(-1, 1, 1_000))[data["g"]])
    fits = [cf.fit(f"y ~ (1 | g){more}", data, family="poisson") for more in ("", " + (1 | h)")]
    table = cf.compare(*fits)
    small, large = table.loc["aic"]
    assert fits[0].aic > small + 5
    assert large - small == pytest.approx(2 - cf.lr_test(*fits).statistic, abs=1e-4)
    assert "Laplace" in table.attrs["notes"][0]
    assert f"{small:.1f}" in (text := str(cf.table(*fits)).replace(",", "")) and "Laplace" in text
    fits[0] = cf.load(fits[0].save(tmp_path / "m.json"))
    assert cf.compare(*fits).loc["aic"].isna().all()
    assert "do not compare" in " ".join(str(cf.table(*fits)).split())
