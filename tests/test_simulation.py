"""Simulated data have the stated distribution, and power matches theory."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import countfit as cf

ARMS = {"arm": ["placebo", "drug"]}


def test_coefficients_give_each_rows_mean():
    # At means near 1e10 a count is its mean to four digits.
    design = {"x": (2, 3), "g": ["low", "high"], "t": (1, 5), "k": 0.25}
    given = {"Intercept": 20, "x": 0.5, "g[T.high]": -1, "x:g[T.high]": 0.2, "I(z^2)": 0.01}
    d = cf.simulate("y ~ x * g + I(z^2) + z + offset(k)", given, design=design, exposure="t", n=60)
    high = d.g == "high"
    expected = d.t * np.exp(20 + 0.5 * d.x + high * (0.2 * d.x - 1) + 0.01 * d.z**2 + 0.25)
    assert d.y.to_numpy() == pytest.approx(expected, rel=1e-4)
    assert list(d) == ["x", "g", "t", "k", "z", "y"]
    assert d.y.dtype == np.int64


def test_a_list_is_in_the_order_of_a_fit_and_seeds_repeat():
    by_name = cf.simulate("y ~ x + arm", {"arm[T.drug]": 0.3, "Intercept": 1, "x": 0.2}, design=ARMS)
    assert by_name.equals(cf.simulate("y ~ x + arm", [1, 0.2, 0.3], design=ARMS))
    assert not by_name.equals(cf.simulate("y ~ x + arm", [1, 0.2, 0.3], design=ARMS, seed=1))
    assert list(cf.fit("y ~ x + arm", by_name).coef.index) == ["Intercept", "x", "arm[T.drug]"]


def test_each_kind_of_column():
    design = {
        "a": ["p", "q", "r"],
        "dose": [0, 10],
        "u": (2, 6),
        "f": lambda rng, n: rng.exponential(3, n),
        "i": np.arange(6_000),
    }
    d = cf.simulate("y ~ x + a", {}, design=design)
    assert pd.crosstab(d.a, d.dose).to_numpy().tolist() == [[1_000] * 2] * 3
    assert d.i.tolist() == list(range(6_000))
    for column, distribution in (("x", stats.norm()), ("u", stats.uniform(2, 4)), ("f", stats.expon(0, 3))):
        assert stats.kstest(d[column], distribution.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("options", "variance"),
    [
        ({}, 4),
        ({"family": "negbin", "theta": 2}, 12),
        ({"family": "negbin", "alpha": 0.25}, 8),
        ({"family": "negbin", "alpha": 0}, 4),
        ({"family": cf.NegBin(theta=1)}, 20),
        ({"family": "negbin1", "alpha": 2}, 12),
        ({"family": "genpois", "phi": 2}, 8),
        ({"family": "compois", "nu": 1}, 4),
    ],
)
def test_families_have_their_variance(options, variance):
    y = cf.simulate("y ~ 1", [np.log(4)], n=30_000, **options).y
    assert (y.mean(), y.var()) == (pytest.approx(4, rel=0.02), pytest.approx(variance, rel=0.05))


def test_other_links_and_responses():
    assert cf.simulate("y ~ 1", [3], link="sqrt", n=20_000).y.mean() == pytest.approx(9, rel=0.01)
    assert cf.simulate("y ~ 1", [1], family="binomial", n=20_000).y.mean() == pytest.approx(
        expit(1), abs=0.01
    )
    assert cf.simulate("y ~ 1", [-3], family="gaussian", sigma=2, n=20_000).y.std() == pytest.approx(
        2, rel=0.02
    )


def test_zero_and_dispersion_parts():
    def zeros(given, **options):
        return (cf.simulate("y ~ 1", given, n=30_000, **options).y == 0).mean()

    extra = expit(-1)
    assert zeros({"inflate_Intercept": -1}, inflation="~ 1") == pytest.approx(
        extra + (1 - extra) / np.e, abs=0.01
    )
    assert zeros({"hurdle_Intercept": 2}, hurdle="~ 1") == pytest.approx(1 - expit(2), abs=0.01)
    assert zeros([0], truncated=True) == 0
    theta = {"dispersion_Intercept": np.log(0.5)}
    assert zeros(theta, family="negbin", dispersion="~ 1") == pytest.approx((1 / 3) ** 0.5, abs=0.01)


def test_a_random_intercept_is_shared_within_its_group():
    d = cf.simulate("y ~ 1 + (1 | site)", [18], design={"site": range(2_000)}, n=4_000, group_sd=0.5)
    logged = np.log(d.y).groupby(d.site)
    assert logged.mean().std() == pytest.approx(0.5, rel=0.06)
    assert logged.std().max() < 0.002


def test_a_data_frame_keeps_its_rows_and_is_not_changed():
    frame = pd.DataFrame({"x": [1, np.nan, 2, 3], "t": [1, 1, 0, 2], "y": list("abcd")}, index=[7, 5, 3, 3])
    before = frame.copy()
    d = cf.simulate("y ~ x", [20, 1], design=frame, exposure="t")
    assert frame.equals(before) and d.index.equals(frame.index)
    expected = [np.exp(21), np.nan, 0, 2 * np.exp(23)]
    assert d.y.astype(float).tolist() == pytest.approx(expected, rel=1e-3, nan_ok=True)
    assert sorted(cf.simulate("y ~ x", [0, 0], design=frame.dropna(), n=7).x.value_counts()) == [2, 2, 3]


@pytest.mark.parametrize(
    ("formula", "given", "options", "message"),
    [
        ("y ~ arm", {"arm[drug]": 1}, {"design": ARMS}, r"Did you mean 'arm\[T.drug\]'"),
        ("y ~ x", [1], {}, "2 coefficients, not 1: Intercept and x"),
        ("y ~ x", [1, np.nan], {}, "finite number"),
        ("y ~ x", [50, 1], {}, "log scale"),
        ("y ~ x", [0, 1], {"link": "identity"}, "must be positive"),
        ("y ~ x", {}, {"family": "negbin"}, "needs its parameter"),
        ("y ~ x", {}, {"family": "negbin", "theta": 1, "alpha": 1}, "not both"),
        ("y ~ x", {}, {"family": "negbin", "theta": -1}, "positive number"),
        ("y ~ x", {}, {"theta": 1}, "takes no parameter"),
        ("y ~ x", {}, {"family": "quasipoisson"}, "no distribution"),
        ("y ~ x", {}, {"exposur": "t"}, "Did you mean 'exposure'"),
        ("y ~ x", [1e30, 0], {"link": "identity"}, "above the limit"),
        ("y ~ 1", [1, 900], {"family": "negbin", "dispersion": "~ 1"}, "log scale"),
        ("y ~ x", {}, {"design": {"x": range(10**30)}}, "levels of 'x'"),
        ("y ~ x", {}, {"n": 10**400}, "10,000,000"),
        ("y ~ x", {}, {"exposure": "t"}, "must give 't'"),
        ("y ~ x", {}, {"design": {"x": (3, 1)}}, "rise"),
        ("y ~ x", {}, {"design": {"x": "gamma"}}, "Use 'normal'"),
        ("y ~ x", {}, {"design": {"x": np.ones(3)}, "n": 4}, "3 values"),
        ("y ~ arm", {}, {"design": {"arms": ["a", "b"]}}, "spelling"),
        ("y ~ arm", {}, {"design": ARMS, "n": 1}, "2 combinations"),
        ("y ~ dsoe", {}, {"design": pd.DataFrame({"dose": [1, 2]})}, "Did you mean 'dose'"),
        ("y ~ x | arm", {}, {"design": ARMS}, "Absorbed"),
        ("y ~ (1 | arm)", {}, {"design": ARMS}, "group_sd"),
        ("log(y) ~ x", {}, {}, "plain name"),
    ],
)
def test_simulate_refuses(formula, given, options, message):
    with pytest.raises(cf.CountfitError, match=message):
        cf.simulate(formula, given, **options)


def test_power_matches_the_normal_approximation():
    given = {"Intercept": np.log(5), "arm[T.drug]": 0.2}
    table = cf.power("y ~ arm + x", given, design=ARMS, n=[160, 60], replicates=400).set_index(["n", "term"])
    for n in (60, 160):
        error = np.sqrt((1 / 5 + 1 / (5 * np.exp(0.2))) / (n / 2))
        row = table.loc[n, "arm[T.drug]"]
        assert row.rejection_rate == pytest.approx(stats.norm.cdf(0.2 / error - 1.96), abs=0.07)
        assert row.mc_error == pytest.approx(stats.binom(400, row.rejection_rate).std() / 400)
        assert (row.true, row.failed) == (0.2, 0)
        assert table.loc[n, "x"].rejection_rate == pytest.approx(0.05, abs=0.033)


def test_the_wrong_family_inflates_type_one_error():
    options = {
        "family": "negbin",
        "theta": 1,
        "design": ARMS,
        "n": 200,
        "replicates": 300,
        "significance": 0.1,
    }
    right = cf.power("y ~ arm", [np.log(8), 0], **options)
    wrong = cf.power("y ~ arm", [np.log(8), 0], analysis={"family": "poisson"}, **options)
    assert right.rejection_rate[1] == pytest.approx(0.1, abs=0.05)
    # The variance is 9 times the mean, so Poisson errors are a third of the true ones.
    assert wrong.rejection_rate[1] == pytest.approx(2 * stats.norm.sf(1.645 / 3), abs=0.08)


def test_failed_fits_are_counted_and_do_not_reject():
    table = cf.power("y ~ 1", [np.log(0.1)], n=10, replicates=300)
    assert table.failed[0] / 300 == pytest.approx(np.exp(-1), abs=0.08)  # every count is zero
    assert table.rejection_rate[0] <= 1 - table.failed[0] / 300
    assert "is zero in all" in table.attrs["notes"][0]


def test_a_size_does_not_depend_on_the_others_and_the_analysis_may_add_terms():
    options = {"design": {"z": "normal"}, "replicates": 20, "analysis": {"formula": "y ~ x + z"}}
    both = cf.power("y ~ x", [1, 0.2], n=[30, 50], **options)
    assert both[:3].equals(cf.power("y ~ x", [1, 0.2], n=30, **options))
    assert both.term[2] == "z" and np.isnan(both.true[2])


def test_progress_goes_to_standard_error_only_when_wanted(monkeypatch, capsys):
    monkeypatch.setattr("countfit.progress.QUIET_SECONDS", 0)
    cf.power("y ~ x", [1, 0], replicates=3)
    assert capsys.readouterr() == ("", "")
    cf.power("y ~ x", [1, 0], replicates=3, progress=True)
    out, err = capsys.readouterr()
    assert not out and "0/3" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"significance": 0.95}, "significance must be"),
        ({"replicates": 10**7}, "100,000"),
        ({"n": 10**7}, "simulated rows in all"),
        ({"n": range(10, 10**9)}, "100 sample sizes"),
        ({"analysis": {"famly": "poisson"}}, "Did you mean 'family'"),
        ({"analysis": {"family": "poison"}}, "Did you mean 'poisson'"),
    ],
)
def test_power_refuses(options, message):
    with pytest.raises(cf.CountfitError, match=message):
        cf.power("y ~ x", [1, 0], **options)
