"""Equality with R."""

from functools import cache

import numpy as np
import pytest
from cases import fit_case, load_cases, reference_data

import countfit as cf

CASES = {case["id"]: case for case in load_cases("reference/cases.json")}


def having(key):
    return pytest.mark.parametrize("name", [name for name, case in CASES.items() if key in case["expect"]])


@cache
def fitted(name, **options):
    return fit_case(CASES[name], reference_data(CASES[name]), **{"se": "model"} | options)


def assert_close(name, got, expected, prefix=""):
    if isinstance(expected, dict):
        got, expected = [got[prefix + key] for key in expected], list(expected.values())
    tolerance = 1e-6 if CASES[name]["tol"] <= 1e-8 else 1e-5
    expected = np.array(expected, dtype=float)
    assert np.array(got, dtype=float) == pytest.approx(
        expected, rel=tolerance, abs=tolerance * 1e-3, nan_ok=True
    )


@having("coef")
def test_estimates(name):
    m, expect = fitted(name), CASES[name]["expect"]
    assert_close(name, m.coef, expect["coef"])
    assert_close(name, m.se, expect["se"])
    assert (m.nobs, m.df_resid) == (expect["nobs"], expect["df_resid"])
    assert_close(name, m.dispersion * m.df_resid, expect["pearson_chi2"])
    for key in {"deviance", "null_deviance", "loglik", "aic", "bic"} & expect.keys():
        assert_close(name, getattr(m, key), expect[key])
    for key in {"theta", "theta_se", "alpha", "alpha_se", "phi", "phi_se", "nu", "nu_se"} & expect.keys():
        assert_close(name, getattr(m.family, key), expect[key])
    if "p" in expect:
        assert_close(name, m.coefficients(interval="wald")["p"], expect["p"])
    for option, prefix, key in [
        ("inflation", "inflate_", "zero"),
        ("hurdle", "hurdle_", "zero"),
        ("dispersion", "dispersion_", "dispersion"),
    ]:
        if option in CASES[name]:
            assert_close(name, m.coef, expect[f"{key}_coef"], prefix)
            assert_close(name, m.se, expect[f"{key}_se"], prefix)


@having("se_hc0")
def test_robust_errors(name):
    for kind in ("hc0", "hc3"):
        if f"se_{kind}" in CASES[name]["expect"]:
            assert_close(name, fitted(name, se=kind).se, CASES[name]["expect"][f"se_{kind}"])


@having("se_cluster")
def test_clustered_errors(name):
    m = fitted(name, se="hc0", cluster=CASES[name]["cluster"])
    assert_close(name, m.se, CASES[name]["expect"]["se_cluster"])
    assert sum(m.dropped.values()) == CASES[name]["expect"].get("n_dropped", 0)


@having("profile_ci")
def test_profile_intervals(name):
    table = fitted(name).coefficients(interval="profile")
    for term, limits in CASES[name]["expect"]["profile_ci"].items():
        assert_close(name, table.loc[term, ["lower", "upper"]], limits)


@having("anova_type1")
@pytest.mark.parametrize("kind", [1, 2])
def test_analysis_of_deviance(name, kind):
    table, expected = fitted(name).anova(type=kind), CASES[name]["expect"][f"anova_type{kind}"]
    assert list(table.index) == list(expected)
    for term, row in expected.items():
        assert_close(
            name,
            table.loc[term, ["df", "statistic", "p"]],
            [row["df"], row.get("f", row["deviance"]), row["p"]],
        )


@having("r2")
def test_r_squared(name):
    assert_close(name, fitted(name).r2(), CASES[name]["expect"]["r2"])


@having("head")
def test_results_for_each_row(name):
    m = fitted(name)
    results = {
        "fitted": m.predict,
        "link": lambda: m.predict(scale="link"),
        "link_se": lambda: m.predictions(scale="link")["se"],
        "resid_response": lambda: m.residuals("response"),
        "resid_pearson": lambda: m.residuals("pearson"),
        "resid_deviance": lambda: m.residuals("deviance"),
        "resid_std_deviance": lambda: m.residuals("standardized"),
        "leverage": lambda: m.influence()["leverage"],
        "cooks_distance": lambda: m.influence()["cooks_distance"],
        "prob": lambda: m.probabilities(counts=range(4)),
    }
    for key, expected in CASES[name]["expect"]["head"].items():
        assert_close(name, results[key]()[m.predict().notna()].head(), expected)


@having("ame")
def test_marginal_effects(name):
    table = fitted(name).marginal_effects()
    for term, row in CASES[name]["expect"]["ame"].items():
        assert_close(name, table.loc[term], row)


@having("lr_poisson")
def test_boundary_test_against_poisson(name):
    test = cf.lr_test(fitted(name, family="poisson", dispersion=None), fitted(name))
    assert_close(name, vars(test), CASES[name]["expect"]["lr_poisson"])


@pytest.mark.parametrize("case", load_cases("reference/mixed.json"), ids=lambda case: case["id"])
def test_random_intercepts_match_lme4(case):
    m, expect = fit_case(case, reference_data(case)), case["expect"]
    assert m.coef.to_dict() == pytest.approx(expect["coef"], rel=case["tol"])
    assert m.se.to_dict() == pytest.approx(expect["se"], rel=case["tol"])
    assert m.group_sd == pytest.approx(expect["group_sd"], rel=case["tol"])
    assert m.loglik == pytest.approx(expect["loglik"], abs=case["tol"])
