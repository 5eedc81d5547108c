"""Penalised smooths: equal to mgcv, and right where mgcv has no counterpart."""

import numpy as np
import pandas as pd
import pytest
from cases import DATA, assert_near_r, fit_case, latent_cases, load_cases, reference_data
from samples import counts
from scipy.special import expit

import countfit as cf

R, BELTS = load_cases("reference/groups.json")["smooths"], cf.datasets.load("seatbelts")
GRID = {"x": np.linspace(0.3, 5.7, 40), "z": np.linspace(0.3, 5.7, 40)}


def wave(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.uniform(0, 6, rows), "z": rng.uniform(0, 6, rows)})
    return data.assign(y=rng.poisson(np.exp(1.5 + np.sin(data["x"]))), g=np.arange(rows) % 20)


@latent_cases("smooth")
def test_fits_equal_mgcv(case):
    m, expect = fit_case(case, reference_data(case)), case["expect"]
    link = m.predictions(scale="link").iloc[np.array(expect["rows"]) - 1]
    assert (abs(link["estimate"] - expect["link"]) / expect["link_se"]).max() < 0.2
    widths = link["se"] / expect["link_se"]
    assert widths.min() > 0.95
    # Errors allow for the uncertainty of the groups' deviation, as mgcv's do only with unconditional = TRUE.
    widest = expect["link_se_unconditional" if m.analysis.design.random else "link_se"]
    assert (link["se"] / widest).max() < 1.05
    assert m.edf == pytest.approx(expect["edf"], abs=0.3)
    assert_near_r(m, expect, 0.05)
    if "theta" in expect:
        assert m.family.parameters["theta"] == pytest.approx(expect["theta"], rel=0.01)


def test_each_smooth_has_mgcvs_freedom_and_verdict():
    m = cf.fit("van ~ law + s(t) + s(petrol, k = 5)", BELTS, family="poisson")
    table = m.smooths()
    assert list(table.index) == ["s(t)", "s(petrol)"]
    assert list(table["edf"]) == pytest.approx(R["vans"]["edf"], abs=0.05)
    assert list(table["p"] < 0.01) == [p < 0.01 for p in R["vans"]["p"]] == [True, False]
    assert list(m.coef.index) == ["Intercept", "law"]
    assert m.aic == pytest.approx(2 * (2 + table["edf"].sum()) - 2 * m.loglik, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "formula", "family"),
    [
        ("totals", "cbind(k, size - k) ~ f + s(x)", "binomial"),
        ("by_number", "drivers ~ s(month, k = 6) + s(t, by = petrol, k = 6)", "negbin"),
    ],
)
def test_totals_and_a_numeric_by_equal_mgcv(name, formula, family):
    m = cf.fit(
        formula, pd.read_csv(DATA / "reference/crossed.csv") if name == "totals" else BELTS, family=family
    )
    assert m.edf == pytest.approx(R[name]["edf"], abs=0.1)
    assert list(m.predict()[:5]) == pytest.approx(R[name]["fitted"], rel=2e-3)


def test_prediction_beyond_the_data_is_linear():
    m = cf.fit("drivers ~ s(t)", BELTS, family="negbin")
    link = m.predict({"t": R["beyond"]["t"]}, "link").to_numpy()
    assert link == pytest.approx(R["beyond"]["link"], abs=3e-3)
    assert np.diff(link.reshape(2, 3), 2) == pytest.approx(np.zeros((2, 1)), abs=1e-9)


def test_a_curve_that_is_a_line_becomes_one():
    x = np.linspace(0, 2, 100)
    data = {"x": x, "y": np.rint(np.exp(3 + 0.5 * x))}
    smooth, line = (cf.fit(formula, data, family="negbin") for formula in ("y ~ s(x)", "y ~ x"))
    assert (smooth.edf, smooth.aic) == pytest.approx((2, line.aic), abs=0.01)
    pd.testing.assert_frame_equal(smooth.predictions(), line.predictions(), rtol=1e-3)
    assert smooth.notes == line.notes


@pytest.mark.parametrize("values", [2, 3, 5])
def test_few_distinct_values_lower_k(values):
    data = {"x": np.arange(values).repeat(30), "y": np.array([900, 100, 700, 200, 800][:values]).repeat(30)}
    m = cf.fit("y ~ s(x)", data, family="poisson")
    assert m.edf == pytest.approx(values, abs=0.01)
    assert m.predict().to_numpy() == pytest.approx(data["y"], rel=5e-3)


def test_dates_give_the_curve_of_their_days(tmp_path):
    data = wave().assign(x=lambda d: np.rint(100 * d["x"]))
    dated = data.assign(x=pd.Timestamp("2019-03-01") + pd.to_timedelta(data["x"], unit="D"))
    days, dates = (cf.fit("y ~ s(x)", each) for each in (data, dated))
    pd.testing.assert_frame_equal(days.predictions(), dates.predictions(), rtol=1e-5)
    loaded = cf.load(dates.save(tmp_path / "m.json"))
    assert loaded.predict({"x": ["2019-03-11"]}).iloc[0] == pytest.approx(days.predict({"x": [10]}).iloc[0])


@pytest.mark.parametrize("period", ["", ", period = 12", ", period = c(0.5, 12.5)"])
def test_a_cycle_of_months_repeats_and_keeps_december_apart_from_january(period):
    m = cf.fit(f'drivers ~ law + s(month, bs = "cc"{period})', BELTS, family="negbin")
    january, december, next_january, earlier = m.predict({"month": [1, 12, 13, -12], "law": [0] * 4})
    assert (next_january, earlier) == pytest.approx((january, december))
    assert december > 1.1 * january


def test_by_a_factor_gives_each_level_its_own_curve():
    pieces = {"a": wave(), "b": wave(seed=1).assign(x=lambda d: 6 - d["x"])}
    data = pd.concat([own.assign(f=name) for name, own in pieces.items()], ignore_index=True)
    m = cf.fit("y ~ f + s(x, by = f)", data, family="poisson")
    assert list(m.smooths().index) == ["s(x):f[a]", "s(x):f[b]"]
    for name, own in pieces.items():
        alone = cf.fit("y ~ s(x)", own, family="poisson").predict(GRID)
        assert list(m.predict(GRID | {"f": [name] * 40})) == pytest.approx(list(alone), rel=0.01)


@pytest.mark.parametrize("option", ["inflation", "hurdle", "dispersion"])
def test_curves_in_other_parts_are_recovered(option):
    data, rng = wave(2_500), np.random.default_rng(1)
    curve, truth = np.cos(data["z"]), np.cos(GRID["z"])
    if option == "dispersion":
        data["y"] = rng.poisson(20 * rng.gamma(np.exp(1 + curve), np.exp(-1 - curve)))
    else:
        data["y"] = rng.poisson(20, len(data)) * (rng.random(len(data)) > expit(curve))
    m = cf.fit("y ~ 1", data, family="negbin" if option == "dispersion" else "poisson", **{option: "~ s(z)"})
    band = m.predictions(GRID, "dispersion" if option == "dispersion" else "zero")
    truth = np.exp(1 + truth) if option == "dispersion" else expit(truth)
    assert (abs(band["estimate"] - truth) < 3 * band["se"]).all()
    assert m.smooths()["p"].iloc[0] < 1e-20


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        *(("y ~ s(x)", {"family": name}) for name in ("quasipoisson", "negbin1", "genpois", "compois")),
        ("y ~ s(x)", {"cluster": "g"}),
        ("y ~ s(x)", {"time": "g"}),
        ("y ~ s(x) | g", {}),
        ("y ~ s(x) + (1 | g)", {}),
    ],
)
def test_every_kind_of_model_finds_the_wave(formula, options):
    m = cf.fit(formula, wave(), **options)
    band = m.predictions(GRID | {"g": [1] * 40}, "link")
    assert (abs(band["estimate"] - 1.5 - np.sin(GRID["x"])) < 3 * band["se"]).all()
    assert band["se"].max() < 0.2
    assert 0.2 < m.r2().max() < 1


def test_margins_follow_the_curve():
    data = wave()
    m = cf.fit("y ~ s(x) + z", data, family="poisson")
    means = [m.predict(data.assign(x=value)).mean() for value in (1, 4)]
    assert list(m.adjusted_means("x", at={"x": [1, 4]})["estimate"]) == pytest.approx(means)
    slopes = (m.predict(data.assign(x=data["x"] + 1e-4)) - m.predict(data.assign(x=data["x"] - 1e-4))) / 2e-4
    assert m.marginal_effects("x")["estimate"].iloc[0] == pytest.approx(slopes.mean(), rel=1e-4)


@pytest.mark.parametrize(
    ("written", "fitted", "said"),
    [
        ('s(x, bs = "cr")', "s(x)", None),
        ('s(x, bs = "tp")', "s(x)", "cubic regression spline"),
        ("s(x, z)", "te(x, z)", "fitted as te()"),
        ('s(x) + s(site, bs = "re")', "s(x) + (1 | site)", None),
    ],
)
def test_mgcvs_other_spellings_are_mapped(written, fitted, said):
    one, other = (cf.fit(f"y ~ {terms}", counts(), family="negbin") for terms in (written, fitted))
    assert one.loglik == pytest.approx(other.loglik)
    assert [said in note for note in one.notes if note not in other.notes] == [True] * bool(said)


@pytest.mark.parametrize(
    ("term", "remedy"),
    [
        ("ti(x, z)", r"te\(x, z\)"),
        ('s(x, f, bs = "fs")', "by = f"),
        ("s(x) * f", "by = f"),
        ("s(x, fx = TRUE)", r"ns\(x, 4\)"),
        ("s(x, k = 2)", "from 3 to 200"),
        ("s(x, period = 12)", 'bs = "cc"'),
        ("s(f)", "must hold numbers"),
    ],
)
def test_the_rest_are_refused_with_what_to_write(term, remedy):
    with pytest.raises(cf.CountfitError, match=remedy):
        cf.fit(f"y ~ {term}", counts())


def test_the_test_of_a_flat_curve_holds_its_level():
    p = [cf.fit("y ~ s(z)", wave(150, seed)).smooths()["p"].iloc[0] for seed in range(60)]
    assert np.mean(np.array(p) < 0.05) <= 0.1
    assert 0.3 < np.median(p) < 0.7
