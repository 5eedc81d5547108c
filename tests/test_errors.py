"""Errors for clusters, time and few events: the textbook's when named, and cautious ones by default."""

import numpy as np
import pandas as pd
import pytest
from cases import DATA, load_cases
from scipy.stats import binomtest

import countfit as cf

R, BELTS = load_cases("reference/errors.json"), cf.datasets.load("seatbelts")
CROSSED = pd.read_csv(DATA / "reference/crossed.csv")
SERIES = "drivers ~ law + petrol"


@pytest.mark.parametrize("family", R["clustered"])
@pytest.mark.parametrize(
    ("name", "cluster"), [("two_way", ["a", "b"]), ("two_way", ["b", "a"]), ("pairs", "a^b")]
)
def test_clustered_hc0_equals_sandwich(family, name, cluster):
    formula = "cbind(k, size - k) ~ x + f" if family == "binomial" else "y ~ x + f + offset(log(t))"
    m = cf.fit(formula, CROSSED, family=family, cluster=cluster, se="hc0")
    assert list(m.se) == pytest.approx(R["clustered"][family][name], rel=1e-6)


def test_the_default_ignores_the_order_of_absorbed_factors():
    one, other = (cf.fit(f"y ~ x | {factors}", CROSSED).coefficients() for factors in ("a + b", "b + a"))
    pd.testing.assert_frame_equal(one, other, rtol=1e-5)


@pytest.mark.parametrize("lags", R["serial"]["lags"])
def test_newey_west_equals_sandwich_in_any_order_of_rows(lags):
    data = BELTS.sample(frac=1, random_state=0)
    m = cf.fit(SERIES, data, family="poisson", se="newey-west", time="t", lags=int(lags))
    assert list(m.se) == pytest.approx(R["serial"]["lags"][lags], rel=1e-6)


def test_newey_west_with_several_rows_at_a_time_is_driscoll_and_kraays():
    data = CROSSED.assign(time=(CROSSED.index + 1) % 40)
    m = cf.fit("y ~ x + f", data, family="poisson", se="newey-west", time="time", lags=2)
    assert list(m.se) == pytest.approx(R["serial"]["pooled"], rel=1e-6)


def test_newey_west_counts_a_gap_as_time_that_passed():
    data = BELTS[BELTS["t"] % 7 > 1]
    m = cf.fit(SERIES, data, family="poisson", se="newey-west", time="t", lags=3)
    columns, mean = np.c_[np.ones(len(data)), data[["law", "petrol"]]], m.predict().to_numpy()
    moves = np.linalg.solve(columns.T * mean @ columns, columns.T * (data["drivers"].to_numpy() - mean))
    weights = np.maximum(1 - abs(np.subtract.outer(*[data["t"].to_numpy()] * 2)) / 4, 0)
    assert m.vcov.to_numpy() == pytest.approx(moves @ weights @ moves.T, rel=1e-6)


@pytest.mark.parametrize("options", [{}, {"se": "newey-west", "lags": 3}], ids=["default", "newey-west"])
@pytest.mark.parametrize("step", ["MS", "ME", "QS", "W", "D", "h"])
def test_dates_with_gaps_serve_as_their_numbers_do(step, options):
    data = BELTS.assign(date=pd.date_range("1969-01-01", periods=len(BELTS), freq=step))[BELTS["t"] % 7 > 1]
    numbers, dates = (cf.fit(SERIES, data, time=name, **options).coefficients() for name in ("t", "date"))
    pd.testing.assert_frame_equal(numbers, dates, rtol=1e-6)


def test_splitting_each_time_into_rows_does_not_narrow_the_errors():
    share = np.random.default_rng(0).binomial(BELTS["drivers"], 0.5)
    split = pd.concat([BELTS.assign(drivers=share), BELTS.assign(drivers=BELTS["drivers"] - share)])
    whole, halves = (cf.fit(SERIES, data, time="t").se["law"] for data in (BELTS, split))
    assert halves == pytest.approx(whole, rel=0.1)
    assert whole > 1.5 * cf.fit(SERIES, BELTS, se="hc3").se["law"]


def test_copies_of_the_rows_at_each_time_do_not_narrow_the_errors():
    once, thrice = (cf.fit(SERIES, pd.concat([BELTS] * k), time="t").se["law"] for k in (1, 3))
    assert thrice == pytest.approx(once, rel=1e-4)


def test_auto_allows_for_time_unasked_only_where_residuals_are_correlated():
    unasked, asked = (cf.fit("drivers ~ law + t", BELTS, **options) for options in ({}, {"time": "t"}))
    pd.testing.assert_frame_equal(unasked.coefficients(), asked.coefficients())
    assert any("correlated along 't'" in note for note in unasked.notes)
    noise = BELTS.assign(drivers=np.random.default_rng(0).poisson(20, len(BELTS)))
    for options in ({}, {"family": "poisson"}):
        assert not any("correlated" in note for note in cf.fit("drivers ~ law + t", noise, **options).notes)


@pytest.mark.parametrize("case", R["exact"], ids=lambda case: str(case["events"]))
def test_a_few_events_against_none_are_no_surer_than_the_exact_test(case):
    data = {"arm": ["a", "b"], "y": [case["events"], 0], "t": case["exposure"]}
    m = cf.fit("y ~ arm", data, exposure="t")
    for row in (m.rate_ratios().loc["arm[T.b]"], m.pairwise("arm").iloc[0]):
        assert row["upper"] == pytest.approx(case["upper"], rel=1e-3)
        assert (
            case["p"] * 0.999 <= row["p"] <= 2 * case["p"] * 1.001
        )  # twice one tail, where R adds the other
    assert m.anova()["p"].iloc[0] == pytest.approx(row["p"], rel=1e-3)


def test_the_doctors_table_is_not_called_negative_binomial():
    m = cf.fit("y ~ age + smoke", R["doctors"]["data"], exposure="n")
    assert m.family.name in ("poisson", "quasipoisson")
    assert "egative binomial regression" not in str(m)
    assert "age:smoke" in m.check().next_step


def test_a_named_family_or_se_keeps_the_textbooks_numbers():
    for options in ({"family": "poisson"}, {"family": "poisson", "se": "model"}):
        m = cf.fit("y ~ age + smoke", R["doctors"]["data"], exposure="n", **options)
        assert list(m.se) == pytest.approx(R["doctors"]["se"], rel=1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "finding"),
    [
        (SERIES, {"family": "poisson"}, "overdispersed"),
        ("drivers ~ law + t", {"family": "negbin"}, "correlated along 't'"),
        ("drivers ~ law + t", {"se": "hc0"}, "correlated along 't'"),
        ("drivers ~ law", {"se": "hc0", "cluster": "era"}, "alone determines a coefficient"),
    ],
)
def test_a_note_says_where_the_data_contradict_what_was_named(formula, options, finding):
    m = cf.fit(formula, BELTS.assign(era=BELTS["t"] // 50), **options)
    assert any(finding in note for note in m.notes if not note.startswith("Chose"))


@pytest.mark.parametrize(("first", "second"), [(2, 9), (12, 1), (3, 2)])
def test_a_few_events_against_some_have_clopper_and_pearsons_limits(first, second):
    row = cf.fit("y ~ arm", {"arm": ["a", "b"], "y": [first, second]}).rate_ratios().loc["arm[T.b]"]
    shares = np.array(binomtest(second, first + second).proportion_ci())
    assert list(row[["lower", "upper"]]) == pytest.approx(shares / (1 - shares), rel=1e-5)
