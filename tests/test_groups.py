"""Absorbed effects equal dummies; random intercepts equal their integrals."""

import numpy as np
import pandas as pd
import pytest
from cases import fit_case, load_cases, reference_data
from samples import counts
from scipy import integrate, stats

import countfit as cf
from countfit.latent import absorbed, absorbed_leverage, absorbed_variance
from countfit.latent import absorbed_solver as effect_solver

SLOPES = ["x", "z"]


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "negbin"])
@pytest.mark.parametrize(
    ("absorbed", "dummies"),
    [
        ("site", "factor(site)"),
        ("f + site", "f + factor(site)"),
        ("site + f + g", "factor(site) + f + factor(g)"),
        ("f^g", "f * factor(g)"),
    ],
)
@pytest.mark.parametrize("se", ["model", "hc3"])
def test_absorbing_equals_dummies(family, absorbed, dummies, se):
    data = counts(500).assign(g=np.arange(500) % 4)
    options = {"family": family, "se": se, "exposure": "t", "weights": "w"}
    short, long = (
        cf.fit(f"y ~ x + z | {absorbed}", data, **options),
        cf.fit(f"y ~ x + z + {dummies}", data, **options),
    )
    pd.testing.assert_frame_equal(
        short.coefficients(), long.coefficients(interval="wald").loc[SLOPES], rtol=1e-6
    )
    for name in ("aic", "deviance", "null_deviance", "df_resid", "dispersion"):
        assert getattr(short, name) == pytest.approx(getattr(long, name), rel=1e-8, nan_ok=True)
    pd.testing.assert_frame_equal(short.influence(), long.influence(), rtol=1e-5)
    pd.testing.assert_series_equal(short.predict(data[:20]), long.predict(data[:20]), rtol=1e-6)
    if se == "model":
        pd.testing.assert_frame_equal(short.predictions(), long.predictions(), rtol=1e-5)
        pd.testing.assert_frame_equal(short.marginal_effects(), long.marginal_effects(SLOPES), rtol=1e-5)
        pd.testing.assert_frame_equal(short.anova(), long.anova().loc[SLOPES], rtol=1e-5)


def test_the_effects_can_be_read_out():
    short = cf.fit("y ~ x | site + f", counts())
    long = cf.fit("y ~ 0 + x + factor(site) + f", counts(), family="poisson")
    effects = short.absorbed_effects()
    assert list(effects["site"]) == pytest.approx(list(long.coef.filter(like="site")), abs=1e-6)
    assert list(effects["f"]) == pytest.approx([0, *long.coef.filter(like="f[T")], abs=1e-6)


def test_dropped_groups_aliased_regressors_and_unseen_levels():
    data = counts().assign(size=lambda d: np.sqrt(d["site"]) + (d["f"] == "b"))
    data.loc[data["site"] == 3, "y"] = 0
    m = cf.fit("y ~ size + x + I(size + z / 1e6) | site + f", data)
    assert list(m.coef.isna()) == [True, False, False]
    assert m.nobs == (data["site"] != 3).sum()
    assert (m.predict(data)[data["site"] == 3] == 0).all()
    assert "clustered on site (14 clusters)" in m.coefficients().attrs["method"]
    with pytest.raises(cf.CountfitError, match="level '99'"):
        m.predict(data.assign(site=99))


def test_few_levels_give_robust_errors_and_small_groups_a_note():
    assert "robust errors" in cf.fit("y ~ x | f", counts()).coefficients().attrs["method"]
    m = cf.fit("y ~ x | g", counts().assign(g=np.arange(300) // 4), family="negbin")
    assert "biased" in " ".join(m.notes)


@pytest.mark.parametrize(
    "case",
    [c for c in load_cases("reference/cases.json") if "absorb" in c and c["family"] == "poisson"],
    ids=lambda c: c["id"],
)
def test_fixest_errors_can_be_reproduced(case):
    m = fit_case(case, reference_data(case), se="hc0", cluster=case["cluster"])
    factor = np.sqrt((m.nobs - 1) / (m.nobs - case["expect"]["k_fixest"]))
    assert (m.se * factor).to_dict() == pytest.approx(case["expect"]["se_cluster_fixest"], rel=1e-6)


@pytest.mark.parametrize("patience", [2, 1_000])
def test_weakly_connected_effects_with_separation_between_them(patience, monkeypatch):
    monkeypatch.setattr(effect_solver, "PATIENCE", patience)
    monkeypatch.setattr(effect_solver.EffectSystem, "_is_small", False)
    rng = np.random.default_rng(1)
    worker = np.arange(1200) // 6
    firm = worker // 4 + (np.arange(1200) % 24 == 23)  # a chain: one row links each firm to the next
    data = pd.DataFrame({"worker": worker, "firm": firm % 50, "x": rng.normal(size=1200) + firm / 20})[:-1]
    data["y"] = rng.poisson(np.exp(0.3 * data["x"] + 0.5))
    short = cf.fit("y ~ x | worker + firm", data, se="model")
    long = cf.fit("y ~ x + factor(worker) + factor(firm)", data, family="poisson")
    assert (short.coef["x"], short.se["x"], short.loglik) == pytest.approx(
        (long.coef["x"], long.se["x"], long.loglik), rel=1e-6
    )
    assert "Separation" in " ".join(short.notes)


def group_integral(m, rows, sd, coefficients):
    def density(z):
        mean = np.exp(coefficients[0] + coefficients[1] * rows["x"].to_numpy() + sd * z)
        return stats.nbinom.pmf(rows["y"], m.family.theta, 1 / (1 + mean / m.family.theta)).prod() * np.exp(
            -z * z / 2
        )

    grid = np.linspace(-8, 8, 161)
    return integrate.trapezoid([density(z) for z in grid], grid) / np.sqrt(2 * np.pi)


def test_a_negative_binomial_mixed_fit_is_the_maximum_of_the_integral():
    data = counts(120)
    m = cf.fit("y ~ x + (1 | site)", data.assign(y=data["y"] * (1 + data["site"] % 3)), family="negbin")
    data["y"] *= 1 + data["site"] % 3

    def loglik(change):
        sd, *coefficients = np.array([m.group_sd, *m.coef]) + change
        return sum(np.log(group_integral(m, rows, sd, coefficients)) for _, rows in data.groupby("site"))

    assert m.group_sd > 0.2
    assert m.loglik == pytest.approx(loglik(0), abs=1e-6)
    assert all(abs(loglik(step) - loglik(-step)) < 1e-7 for step in 1e-4 * np.eye(3))


@pytest.mark.parametrize("case", load_cases("reference/formulas.json")["mixed"], ids=str)
def test_mixed_fits_are_near_glmmtmb(case):
    """glmmTMB uses the Laplace approximation, which is one quadrature node."""
    m = cf.fit(
        "count ~ mined + cover + (1 | site)",
        cf.datasets.load("salamanders"),
        family=case["family"],
        inflation=case["inflation"],
    )
    assert (abs(m.coef[:3] - case["coef"]) < 0.05 * m.se[:3]).all()
    assert list(m.se[:3]) == pytest.approx(case["se"], rel=0.05)
    assert (m.group_sd, m.loglik) == pytest.approx((case["group_sd"], case["loglik"]), abs=0.1)


def test_groups_that_do_not_differ_have_a_deviation_of_zero():
    data = pd.DataFrame({"y": [1, 2, 3, 6] * 10, "site": np.arange(40) // 4})
    m = cf.fit("y ~ 1 + (1 | site)", data, family="poisson")
    row = m.group_variation().iloc[0]
    assert (m.group_sd, row["lower"], row["p"]) == (0, 0, pytest.approx(0.5, abs=1e-5))
    assert 0 < row["upper"] < 0.5
    assert m.se["Intercept"] == pytest.approx(120**-0.5)


def test_predictions_are_conditional_or_averaged_and_say_which():
    m = cf.fit("y ~ x + (1 | site)", counts(), family="poisson")
    new, base = {"x": [0, 0, 0], "site": [2, 99, None]}, m.coef["Intercept"]
    averaged = np.exp(base + m.group_sd**2 / 2)
    expected = [np.exp(base + m.random_intercepts().loc[2, "estimate"]), averaged, averaged]
    assert list(m.predict(new)) == pytest.approx(expected, rel=1e-6)
    assert list(m.predict(new, groups="average")) == pytest.approx([averaged] * 3, rel=1e-6)
    assert "conditional" in m.predict(new).attrs["groups"]
    chances = m.probabilities({"x": [0]}, counts=range(150)).iloc[0]
    assert (chances.sum(), chances @ np.arange(150)) == pytest.approx((1, averaged), rel=1e-5)


def test_levels_that_no_rows_link_cannot_be_predicted_together(tmp_path):
    m = cf.fit(
        "y ~ 1 | f + t", {"f": list("aabbccdd") * 5, "t": list("pqpqrsrs") * 5, "y": np.arange(40) % 7}
    )
    for each in (m, cf.load(m.save(tmp_path / "m.json"))):
        assert each.predict({"f": ["a"], "t": ["q"]}).notna().all()
        found = each.predict({"f": ["a", "a"], "t": ["q", "r"]})
        assert list(found.isna()) == [False, True] and "row 2" in found.attrs["notes"][0]


def test_limits_for_a_new_count_allow_for_overdispersion():
    data = counts(3000)
    limits = cf.fit("y ~ x + z | site + f", data, exposure="t").predictions()
    assert data["y"].between(limits["count_lower"], limits["count_upper"]).mean() > 0.94


def test_groups_that_differ_enormously():
    rng = np.random.default_rng(2)
    y = rng.poisson(np.exp(np.repeat(rng.normal(-5, 5, 40), 2)))
    m, grid = (
        cf.fit("y ~ 1 + (1 | g)", {"y": y, "g": np.arange(80) // 2}, family="poisson"),
        np.linspace(-8, 8, 40_001),
    )
    means = np.exp(m.coef["Intercept"] + m.group_sd * grid)
    densities = stats.poisson.pmf(y.reshape(40, 2, 1), means).prod(axis=1) * stats.norm.pdf(grid)
    assert m.loglik == pytest.approx(np.log(integrate.trapezoid(densities, grid)).sum(), abs=1e-4)
    assert m.group_variation().notna().all(axis=None)


def test_group_numbers_with_gaps_are_not_taken_for_empty_groups(tmp_path):
    m = cf.fit("y ~ x | site", counts().assign(site=lambda d: 3 * d["site"]))
    assert m.dropped == {}
    assert len(cf.load(m.save(tmp_path / "m.json")).absorbed_effects()["site"]) == 15


def test_the_default_errors_of_a_random_intercept_with_a_dispersion_formula():
    chosen, named = (
        cf.fit("y ~ x + (1 | site)", counts(), dispersion="~ z", family=family)
        for family in ("auto", "negbin")
    )
    pd.testing.assert_series_equal(chosen.coef, named.coef)
    assert (chosen.coefficients()["p"] >= named.coefficients()["p"] * (1 - 1e-9)).all()


def test_a_separation_that_aliases_a_column_beside_absorbed_effects():
    data = {"y": [1, 0, 1, 1, 0], "f": list("baaac"), "h": list("uuvvv"), "g": list("pqqpq")}
    short, long = (cf.fit(formula, data, family="poisson") for formula in ("y ~ f | g + h", "y ~ f + g + h"))
    assert short.loglik == pytest.approx(long.loglik) == pytest.approx(-3)
    assert list(short.predict()) == pytest.approx(data["y"], abs=1e-6)


def test_a_slope_survives_a_factor_whose_effect_needs_unseen_absorbed_levels():
    data = counts().assign(g=np.arange(300) % 90)
    table = cf.fit("y ~ x * f | g^f", data).marginal_effects()
    assert table.loc["x"].notna().all() and table.loc["f[T.b]"].isna().all()


@pytest.mark.parametrize(("most_inverted", "tolerance"), [(10_000, 1e-6), (0, 0.08)])
@pytest.mark.parametrize("absorbed", ["worker + firm", "firm + year + worker"])
def test_leverage_in_large_tables_is_that_of_dummies(absorbed, most_inverted, tolerance, monkeypatch):
    monkeypatch.setattr(absorbed_variance, "EXACT_VARIANCE_CELLS", 0)
    monkeypatch.setattr(absorbed_leverage, "MOST_INVERTED", most_inverted)
    rng = np.random.default_rng(2)
    worker = np.arange(600) // 5
    firm = (worker // 4 + (rng.random(600) < 0.1)) % 30
    data = pd.DataFrame(
        {"worker": worker, "firm": firm, "year": np.arange(600) % 5, "x": rng.normal(size=600)}
    )
    data["y"] = 1 + rng.poisson(np.exp(0.3 * data["x"] + 1))
    m = cf.fit(f"y ~ x | {absorbed}", data, se="model")
    columns = pd.get_dummies(data[["x", *absorbed.split(" + ")]], columns=absorbed.split(" + "), dtype=float)
    rooted = columns.to_numpy() * np.sqrt(m.predict().to_numpy())[:, None]
    expected = np.sum(rooted * np.linalg.pinv(rooted, 1e-10).T, axis=1)
    np.testing.assert_allclose(m.influence()["leverage"], expected, atol=tolerance)


@pytest.mark.parametrize("seed", range(4))
def test_separation_between_effects_is_seen_without_a_climb(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    worker = np.arange(1500) // 5
    firm = (worker // 3 + (rng.random(1500) < 0.08) * rng.integers(1, 4, 1500)) % 100
    data = pd.DataFrame({"worker": worker, "firm": firm, "x": rng.normal(size=1500)})
    data["y"] = rng.poisson(np.exp(0.3 * data["x"]))
    seen = cf.fit("y ~ x | worker + firm", data, se="model")
    monkeypatch.setattr(absorbed, "FEW_CELLS", 0)
    climbed = cf.fit("y ~ x | worker + firm", data, se="model")
    assert seen.analysis.iterations < climbed.analysis.iterations
    assert seen.notes == climbed.notes
    np.testing.assert_allclose(seen.predict(), climbed.predict(), atol=1e-6)
    assert (seen.se["x"], seen.df_resid) == pytest.approx((climbed.se["x"], climbed.df_resid))


def test_prediction_errors_across_weak_links_hold_in_a_large_table(monkeypatch, tmp_path):
    monkeypatch.setattr(absorbed_variance, "EXACT_VARIANCE_CELLS", 0)
    rng, rows = np.random.default_rng(2), np.arange(2_400)
    data = pd.DataFrame({"worker": rows // 8, "firm": (rows // 40 + (rows % 20 == 0)) % 60})
    data = data.assign(x=rng.normal(size=len(rows)), y=rng.poisson(8, len(rows)))
    moved = data[::8].assign(firm=rng.integers(60, size=300))
    short = cf.fit("y ~ x | worker + firm", data, se="model")
    long = cf.fit("y ~ x + factor(worker) + factor(firm)", data, family="poisson")
    for m in (short, cf.load(short.save(tmp_path / "m.json"))):
        ratios = m.predictions(moved)["se"] / long.predictions(moved)["se"]
        assert ratios.between(0.5, 1.5).all()  # four times the stated uncertainty
        assert ratios.median() == pytest.approx(1, abs=0.15)
