"""Checks find what is wrong, name it, and stay quiet otherwise."""

import numpy as np
import pandas as pd
import pytest
from cases import fit_case, load_cases, reference_data
from scipy import stats

import countfit as cf


def table(draw, rows=400, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "spare": rng.normal(size=rows)})
    data["area"], data["site"] = rng.lognormal(0, 0.6, rows), rng.choice(list("abcdefghijklmnopqrst"), rows)
    return data.assign(y=draw(rng, np.exp(1 + 0.4 * data["x"]), data))


def checks(draw, family="poisson", **options):
    return cf.fit("y ~ x", table(draw, **options), family=family).check()


def poisson(rng, mean, _):
    return rng.poisson(mean)


def negbin(rng, mean, _):
    return rng.poisson(rng.gamma(1.5, mean / 1.5))


@pytest.mark.parametrize(("draw", "family"), [(poisson, "poisson"), (negbin, "negbin")])
def test_true_models_seldom_fire(draw, family):
    fired = pd.DataFrame([checks(draw, family, rows=150, seed=seed).table()["fired"] for seed in range(60)])
    assert fired.mean().max() <= 0.15
    assert fired.mean().mean() <= 0.07


@pytest.mark.parametrize(
    "case",
    [c for c in load_cases("reference/cases.json") if "cameron_trivedi" in c["expect"]],
    ids=lambda c: c["id"],
)
def test_the_classical_figures_equal_r(case):
    details, expect = fit_case(case, reference_data(case)).check()["dispersion"].details, case["expect"]
    assert details["pearson_p"] == pytest.approx(expect["overdispersion_p"], rel=1e-6)
    for kind, figures in expect["cameron_trivedi"].items():
        assert {key: details[f"cameron_trivedi_{kind}_{key}"] for key in figures} == pytest.approx(
            figures, rel=1e-6
        )


def test_over_and_underdispersion():
    assert "overdispersed" in checks(negbin)["dispersion"].reading
    assert "underdispersed" in checks(lambda rng, mean, _: rng.binomial(10, mean / 10))["dispersion"].reading


def test_a_zero_part_is_advised_only_after_allowing_for_overdispersion():
    explained = checks(negbin)["zeros"]
    assert explained.fired
    assert "inflation" not in explained.next_step
    inflated = checks(lambda rng, mean, _: rng.poisson(2 * mean) * (rng.random(400) < 0.75))["zeros"]
    assert "inflation=" in inflated.next_step
    assert "too few" in checks(lambda rng, mean, _: np.maximum(rng.poisson(mean), 1))["zeros"].reading


def test_the_deviance_test_is_used_only_where_it_is_valid():
    assert "bootstrap" in checks(poisson)["fit"].method
    m = cf.fit("y ~ x", table(lambda rng, mean, _: rng.poisson(30 * mean), rows=50), family="poisson")
    assert m.check()["fit"].p == pytest.approx(stats.chi2.sf(m.deviance, 48))


def test_an_outlier_is_named_by_its_row_in_the_data():
    data = table(poisson)
    data.loc[2, "x"], data.loc[35, "y"] = np.nan, 40
    found = cf.fit("y ~ x", data, family="poisson").check()["outliers"]
    assert found.fired
    assert "row 36 (counting data rows from 1)" in found.reading
    without = cf.fit("y ~ x", data.drop(35), family="poisson")
    assert found.details["dispersion_without"] == pytest.approx(without.dispersion, rel=1e-5)


@pytest.mark.parametrize("family", ["poisson", "auto"])
@pytest.mark.parametrize(
    ("factor", "check", "advice"),
    [
        (lambda d: np.exp(0.2 * d["x"] ** 2), "curvature", "s(x"),
        (lambda d: np.exp(0.4 * d["spare"]), "omitted", "Add spare"),
        (lambda d: d["area"], "omitted", "exposure='area'"),
        (lambda d: np.where(d["site"] < "k", 0.6, 1.5), "omitted", "cluster='site'"),
    ],
)
def test_the_cause_of_overdispersion_is_named(family, factor, check, advice):
    found = checks(lambda rng, mean, data: rng.poisson(mean * factor(data)), family)[check]
    assert found.fired
    assert advice in found.next_step


def test_quantile_residuals_are_normal_seeded_and_refused_for_quasi_fits():
    data = table(negbin, rows=3000)
    m = cf.fit("y ~ x", data, family="negbin")
    assert stats.kstest(m.residuals("quantile"), "norm").pvalue > 0.05
    assert m.residuals("quantile", seed=1).equals(m.residuals("quantile", seed=1))
    assert not m.residuals("quantile", seed=1).equals(m.residuals("quantile", seed=2))
    with pytest.raises(cf.CountfitError, match="only a mean and a variance"):
        cf.fit("y ~ x", data, family="quasipoisson").residuals("quantile")


def test_simulated_counts_follow_the_fit():
    m = cf.fit("y ~ x", table(negbin), family="negbin")
    draws = m.simulate(200, seed=4)
    assert draws.equals(m.simulate(200, seed=4))
    assert (draws == 0).mean(axis=None) == pytest.approx(m.probabilities(counts=0).mean(axis=None), abs=0.005)


def test_checks_hold_where_the_likelihood_has_no_peak():
    """Logarithmic counts are the limit of the truncated negative binomial as theta goes to zero."""
    statistics = []
    for seed in range(24):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=300)
        m = cf.fit(
            "y ~ x",
            {"x": x, "y": rng.logseries(1 / (1 + np.exp(-1 - 0.5 * x)))},
            family="negbin",
            truncated=True,
        )
        statistics += [m.check()["dispersion"].statistic] if np.isinf(m.coef["Intercept"]) else []
    assert len(statistics) > 3 and np.max(np.abs(statistics)) < 4


@pytest.mark.parametrize(("region_sd", "expected"), [(0.0, {"site"}), (0.8, {"site", "region"})])
def test_a_region_is_named_only_if_its_sites_are_alike(region_sd, expected):
    rng, site = np.random.default_rng(0), np.repeat(np.arange(90), 8)
    effect = rng.normal(0, 0.5, 90)[site] + rng.normal(0, region_sd, 30)[site // 3]
    data = pd.DataFrame({"y": rng.poisson(np.exp(1 + effect)), "site": site, "region": site // 3})
    assert set(cf.fit("y ~ 1", data).check()["omitted"].details["columns"]) == expected


@pytest.mark.parametrize(("name", "is_advised"), [("id", False), ("day", True)])
def test_a_row_number_is_a_predictor_only_if_it_is_called_time(name, is_advised):
    number = np.arange(200)
    data = pd.DataFrame({"y": np.random.default_rng(0).poisson(np.exp(1 + number / 200)), name: number})
    found = cf.fit("y ~ 1", data, family="poisson").check()
    assert (name in found["omitted"].details.get("columns", [])) == is_advised
    assert not found.passed


def test_the_fit_check_is_withheld_where_absorbed_estimates_assume_no_distribution():
    assert cf.fit("y ~ x | site", table(negbin)).check()["fit"].state == "not tested"
