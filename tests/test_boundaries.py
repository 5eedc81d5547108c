"""Fresh inputs of the hard kinds, with answers in closed form."""

import numpy as np
import pandas as pd
import pytest
from samples import counts
from scipy.optimize import minimize

import countfit as cf
from countfit.optimize import finish

pytestmark = pytest.mark.usefixtures("either_storage")

CRITICAL = 3.841458820694124  # of chi-squared on 1 df


def cells(**groups):
    return pd.DataFrame([(level, y) for level, ys in groups.items() for y in ys], columns=["f", "y"])


def test_a_reference_level_with_no_events():
    m = cf.fit("y ~ f", cells(a=[0] * 6, b=[1, 3, 2], c=[5, 7]), family="poisson")
    assert list(m.coef) == [-np.inf, np.inf, np.inf]
    assert list(m.predict({"f": list("abc")})) == pytest.approx([0, 2, 6], abs=1e-9)
    assert "level a has no events in 6 rows" in m.notes[0]
    assert m.coefficients().loc["Intercept", "upper"] == pytest.approx(np.log(CRITICAL / 12), rel=1e-5)
    ratio = m.contrast({"f": "c"}, {"f": "b"}).loc["ratio"]
    assert (ratio["estimate"], ratio["se"]) == pytest.approx((3, 3 * np.sqrt(1 / 6 + 1 / 12)))


@pytest.mark.parametrize("events", [40, 400_000])
def test_the_one_sided_limit_of_a_separated_level(events):
    data = cells(a=[1] * events, b=[0] * 6)
    upper = cf.fit("y ~ f", data, family="poisson").rate_ratios().loc["f[T.b]", "upper"]
    assert upper == pytest.approx(events / 6 * np.expm1(CRITICAL / (2 * events)), rel=1e-4)


@pytest.mark.parametrize("rows", [30, 60_000])
def test_complete_separation_of_a_binary_response(rows):
    x = np.random.default_rng(0).normal(3, 1, rows)
    m = cf.fit("y ~ x", {"x": x, "y": x > 3}, family="binomial")
    assert list(m.coef) == [-np.inf, np.inf]
    assert list(m.predict()) == list(1.0 * (x > 3))
    assert m.loglik == pytest.approx(0, abs=1e-9)


def test_separation_in_large_data_leaves_the_other_rows_fit():
    data = counts(50_000)
    data.loc[:4, ["f", "y"]] = ["z", 0]
    whole, rest = (cf.fit("y ~ x * f", each, family="negbin") for each in (data, data[5:]))
    pd.testing.assert_series_equal(whole.coef[rest.coef.index], rest.coef, rtol=1e-7)
    pd.testing.assert_series_equal(whole.se[rest.se.index], rest.se, rtol=1e-6)
    assert whole.coef["f[T.z]"] == -np.inf
    assert np.isnan(whole.coef["x:f[T.z]"])


def test_means_that_span_twelve_orders_of_magnitude():
    m = cf.fit("y ~ f", cells(a=[1, 2, 0, 1], b=[10**12 + 10**6, 10**12 - 10**6]), family="poisson")
    assert list(m.coef) == pytest.approx([0, 12 * np.log(10)], abs=1e-9)
    assert list(m.se) == pytest.approx([0.5, np.sqrt(1 / 4 + 0.5e-12)], rel=1e-8)


@pytest.mark.parametrize("rows", [200, 40_000])
@pytest.mark.parametrize("side", ["{0}", "f * ({0})", "0 + f + {0}"])
def test_raw_powers_of_the_year_equal_orthogonal_ones(rows, side):
    data = counts(rows).assign(year=lambda d: 2005.0 + d["site"])
    raw, good = (
        cf.fit("y ~ " + side.format(terms), data, family="poisson")
        for terms in ("year + I(year^2) + I(year^3)", "poly(year, 3)")
    )
    assert raw.coef.notna().all()
    pd.testing.assert_frame_equal(raw.predictions(data[:9]), good.predictions(data[:9]), rtol=1e-5)


def test_exact_dependence_is_aliased_from_left_to_right():
    data = counts().assign(one=7.1, stamp=lambda d: 1.7e9 + d["x"] * 1e3, isb=lambda d: 0.1 * (d["f"] == "b"))
    m = cf.fit("y ~ one + stamp + x + isb + f + factor(site) + factor(site %/% 5)", data, family="poisson")
    aliased = ["one", "x", "f[T.b]", "factor(site%/%5)[T.1]", "factor(site%/%5)[T.2]"]
    assert list(m.coef.index[m.coef.isna()]) == aliased


@pytest.mark.parametrize("factor", [1e-9, 1e13])
def test_a_quasi_fit_ignores_the_unit_of_the_response(factor):
    data = counts()
    one, other = (
        cf.fit("y ~ x + f", data.assign(y=data["y"] * k), family="quasipoisson") for k in (1, factor)
    )
    pd.testing.assert_frame_equal(one.coefficients()[1:], other.coefficients()[1:], rtol=1e-6)


@pytest.mark.parametrize("link", ["identity", "sqrt"])
def test_a_level_on_the_boundary_of_the_link(link):
    m = cf.fit("y ~ f", cells(a=[4, 3, 5], b=[0] * 5, c=[9, 9]), family="poisson", link=link)
    assert list(m.predict({"f": list("abc")})) == pytest.approx([4, 0, 9], abs=1e-7)
    assert "boundary" in m.notes[0]
    assert (m.se > 0).all()


@pytest.mark.parametrize("seed", range(4))
def test_the_identity_link_matches_a_constrained_optimiser(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(50, 2))
    y, matrix = rng.poisson(np.maximum(x @ [6, 3] - 3, 0)), np.column_stack([np.ones(50), x])
    best = minimize(
        lambda b: (matrix @ b).sum() - y @ np.log(np.maximum(matrix @ b, 1e-12)),
        [y.mean(), 0, 0],
        constraints={"type": "ineq", "fun": matrix.dot},
        tol=1e-13,
    )
    m = cf.fit("y ~ a + b", {"y": y, "a": x[:, 0], "b": x[:, 1]}, family="poisson", link="identity")
    assert list(m.coef) == pytest.approx(best.x, abs=1e-5)


@pytest.mark.parametrize("rows", [100, 50_000])
@pytest.mark.parametrize(
    ("family", "parameter", "value"), [("negbin", "theta", np.inf), ("negbin1", "alpha", 0)]
)
def test_underdispersed_counts_give_the_poisson_fit(rows, family, parameter, value):
    data = counts(rows).assign(y=np.random.default_rng(0).binomial(6, 0.5, rows))
    m, poisson = cf.fit("y ~ x", data, family=family), cf.fit("y ~ x", data, family="poisson")
    assert (m.family.name, getattr(m.family, parameter)) == (family, value)
    assert "these counts are not overdispersed; this is the Poisson fit" in m.notes[0]
    assert m.aic == pytest.approx(poisson.aic + 2)
    pd.testing.assert_series_equal(m.se, poisson.se, rtol=1e-6)


def test_one_level_can_have_no_inflation_and_another_only_zeros():
    data = cells(a=[0, 0, 0, 0, 3, 4, 5, 2], b=[3, 4, 2, 5, 3], c=[0] * 5)
    m = cf.fit("y ~ 1", data, family="poisson", inflation="~ f")
    assert list(m.coef[["inflate_f[T.b]", "inflate_f[T.c]"]]) == [-np.inf, np.inf]
    assert list(m.predict({"f": ["b", "c"]}, scale="zero")) == [0, 1]


def test_a_truncated_fit_with_no_finite_maximum_says_so():
    m = cf.fit("y ~ 1", {"y": [1] * 60 + [2] * 6 + [3, 9, 40]}, family="negbin", truncated=True)
    assert "No finite maximum" in m.notes[0]
    assert m.predict().iloc[0] == pytest.approx(124 / 69, rel=1e-6)


def test_a_fit_that_has_not_converged_is_an_error(monkeypatch):
    monkeypatch.setattr("countfit.optimize.newton.MOST_HALVINGS", 0)
    monkeypatch.setattr(finish, "MOST_ROUNDS", 3)
    with pytest.raises(cf.ConvergenceError, match="did not converge"):
        cf.fit("y ~ x", counts(), family="poisson")


@pytest.mark.parametrize("gap", [1e-3, 1e-5])
def test_separation_by_a_tiny_difference_that_a_sample_would_miss(gap):
    data = counts(40_000).assign(v=lambda d: d["x"])
    data.loc[data.index[data["y"] == 0][1:4], "v"] += gap
    m = cf.fit("y ~ x + v", data, family="poisson")
    assert list(m.coef[1:]) == [np.inf, -np.inf]


def test_infinite_coefficients_have_no_error_or_test():
    table = cf.fit("y ~ f", cells(a=[0], b=[1]), family="binomial").coefficients()
    assert table[["se", "p"]].isna().all(axis=None)


def test_profile_intervals_of_nearly_dependent_columns():
    data = counts().assign(year=lambda d: 2015.0 + d["site"] % 10)
    raw, centred = (
        cf.fit("y ~ year + I(year^2)", d, family="poisson")
        for d in (data, data.assign(year=data["year"] - 2020))
    )
    assert list(raw.coefficients().iloc[2]) == pytest.approx(list(centred.coefficients().iloc[2]), rel=1e-6)


def test_robust_errors_beside_a_limit_with_no_finite_maximum():
    y = np.random.default_rng(5).logseries(0.9, 600)
    data = counts(600).assign(y=np.where(np.arange(600) < 6, 150, y))
    robust, plain = (cf.fit("y ~ x", data, family="negbin", truncated=True, se=se) for se in ("hc3", "model"))
    assert robust.coef["Intercept"] == -np.inf
    assert 0.5 < robust.se["x"] / plain.se["x"] < 3
    assert (robust.predictions()["se"] / plain.predictions()["se"]).between(0.5, 3).all()


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_sparse_levels_in_both_parts_of_an_inflated_model(family):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        data = cells(a=[0] * 12, b=[3, *rng.poisson(0.25, 38)], c=[1] + [0] * 21, d=[0] * 7)
        m = cf.fit("y ~ f", data, family=family, inflation="~ f")
        assert list(m.predict({"f": ["a", "d"]})) == [0, 0]
        assert m.loglik >= cf.fit("y ~ f", data, family=family).loglik - 1e-6
