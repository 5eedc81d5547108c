"""The checks of terms, groups, time and smooths each find their fault, and are quiet without it."""

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import countfit as cf
from countfit.diagnostics.check import Check, Depth
from countfit.diagnostics.checks import OF_TERMS
from countfit.diagnostics.score_tests import ScoreTester
from countfit.diagnostics.verdict import conclude
from countfit.inference.step import Step
from countfit.plots.values.autocorrelation import correlograms

MIXED = "y ~ x + f + (1 | site)"


def shared(rng, groups, sd):
    return rng.normal(0, sd, groups.max() + 1)[groups]


def fading(rng, size):
    return lfilter([1], [1, -0.8], rng.normal(0, 0.3, size))


# What each adds to the log of the mean.
EFFECTS = {
    "": lambda rng, d: 0.0,
    "sites": lambda rng, d: shared(rng, d["site"], 0.4),
    "slopes": lambda rng, d: shared(rng, d["site"], 0.4) * d["x"],
    "regions": lambda rng, d: shared(rng, d["region"], 0.9),
    "plots": lambda rng, d: shared(rng, 3 * d["site"] + d["plot"], 0.5),
    "curve": lambda rng, d: 0.3 * d["x"] ** 2,
    "wave": lambda rng, d: 0.6 * np.sin(3 * d["x"]),
    "ripple": lambda rng, d: 0.6 * np.sin(11 * d["x"]),
    "wave in b": lambda rng, d: 0.7 * np.sin(4 * d["x"]) * (d["f"] == "b"),
    "interaction": lambda rng, d: 0.5 * d["x"] * (d["f"] == "b"),
    "product": lambda rng, d: 0.4 * d["x"] * d["z"],
    "exposure": lambda rng, d: np.log(d["t"]),
    "elasticity": lambda rng, d: 0.73 * np.log(d["t"]),
    "serial": lambda rng, d: fading(rng, len(d)),
    "season": lambda rng, d: 0.4 * np.cos(d["month"] * np.pi / 6),
}


def table(effects="", seed=0, rows=480):
    rng = np.random.default_rng(seed)
    site = rng.permutation(rows) % 40
    d = pd.DataFrame({"x": rng.uniform(-1.7, 1.7, rows), "z": rng.normal(size=rows), "site": site})
    d = d.assign(f=rng.choice(["a", "b"], rows), region=site % 10, plot=rng.integers(3, size=rows))
    d = d.assign(t=np.exp(rng.uniform(-2, 1, rows)), day=np.arange(rows), month=rng.integers(1, 13, rows))
    extra = sum(EFFECTS[name](rng, d) for name in effects.split(" + "))
    return d.assign(y=rng.poisson(np.exp(1 + 0.3 * d["x"] + 0.3 * (d["f"] == "b") + extra)))


@pytest.mark.parametrize(
    ("effects", "formula", "check", "advice"),
    [
        ("curve", "y ~ x + f", "curvature", "y ~ f + s(x)"),
        ("wave", "y ~ x + f | site", "curvature", "y ~ f + s(x) | site"),
        ("curve + interaction", "y ~ x * f", "curvature", "y ~ x * f + s(x)"),
        ("wave", "y ~ f + s(x, k = 4)", "basis", "y ~ f + s(x, k = 8)"),
        ("ripple", "y ~ f + s(x)", "basis", "y ~ f + s(x, k = 20)"),
        ("wave in b", "y ~ f + s(x, k = 4, by = f)", "basis", "y ~ f + s(x, k = 8, by = f)"),
        ("wave", "y ~ f + te(x, z, k = 3)", "basis", "y ~ f + te(x, z, k = c(6, 3))"),
        ("interaction", "y ~ x + f + z", "interaction", "y ~ x + f + z + x:f"),
        ("curve + interaction", "y ~ f + s(x)", "interaction", "y ~ f + s(x, by = f)"),
        ("curve + product", "y ~ f + s(x) + z", "interaction", "y ~ f + s(x) + s(x, by = z)"),
        ("product", "y ~ f + s(x) + s(z)", "interaction", "y ~ f + te(x, z)"),
        ("elasticity", "y ~ x + f + offset(log(t))", "exposure", "y ~ x + f + offset(log(t)) + log(t)"),
        ("season", "y ~ x + f", "omitted", "y ~ x + f + factor(month)"),
        ("sites", "y ~ x + f", "omitted", MIXED),
        ("sites + slopes", MIXED, "slopes", "y ~ x + f + (1 + x | site)"),
        ("sites + regions", MIXED, "omitted", f"{MIXED} + (1 | region)"),
        ("sites + plots", MIXED, "omitted", f"{MIXED} + (1 | site:plot)"),
    ],
)
def test_a_fault_is_found_and_its_step_mends_it(effects, formula, check, advice):
    m = cf.fit(formula, table(effects))
    checks = m.check()
    assert not checks.passed and checks.next_step == checks[check].next_step
    mended = m.update(checks.next_step)
    assert mended.formula == advice
    after = OF_TERMS[check](ScoreTester.of(mended.analysis, None, 0))
    assert after is None or not after.p < 0.01


@pytest.mark.parametrize(
    ("effects", "formula"),
    [
        ("exposure", "y ~ x + f + z + offset(log(t))"),
        ("wave", "y ~ f + z + s(x)"),
        ("sites", MIXED),
        ("sites + slopes", "y ~ x + f + z + (1 + x | site)"),
        ("sites + plots", "y ~ x + f + (1 | site/plot)"),
        ("sites", "y ~ x + f | site"),
    ],
)
def test_true_models_seldom_fire(effects, formula):
    """At a level of 5%, more than 4 of 16 has a chance of 0.001."""
    fired = []
    for seed in range(16):
        tester = ScoreTester.of(cf.fit(formula, table(effects, seed), family="poisson").analysis, None, seed)
        fired.append({name: found.fired for name, check in OF_TERMS.items() if (found := check(tester))})
    assert pd.DataFrame(fired).sum().max() <= 4


def test_groups_that_differ_in_their_zeros():
    data, rng = table("sites"), np.random.default_rng(1)
    data["y"] *= rng.logistic(size=len(data)) > shared(rng, data["site"], 1.5) - 1
    m = cf.fit(MIXED, data, family="poisson", inflation="~ 1")
    assert m.check().next_step.changes == {"inflation": "~ . + (1 | site)"}


def test_exposure_out_of_proportion_comes_before_any_zero_part():
    rng = np.random.default_rng(0)
    policies = pd.DataFrame({"years": rng.uniform(0.003, 1, 60_000), "x": rng.normal(size=60_000)})
    policies["claims"] = rng.poisson(0.13 * policies["years"] ** 0.73 * rng.gamma(2, 0.5, 60_000))
    checks = cf.fit("claims ~ x", policies, exposure="years", family="poisson").check()
    assert checks.next_step.changes == {"formula": ". ~ . + log(years)"}
    assert checks["exposure"].details["elasticity"] == pytest.approx(0.73, abs=0.06)
    assert not {"hurdle", "inflation"} & checks["zeros"].next_step.changes.keys()


def test_a_count_of_days_is_no_exposure():
    data = table().assign(y=lambda d: np.random.default_rng(0).poisson((d["day"] + 1) / 50))
    checks = cf.fit("y ~ x", data[["x", "y"]].assign(day=data["day"] + 1)).check()
    assert checks["omitted"].fired and "exposure" not in checks["omitted"].next_step.changes


def test_a_trivial_misfit_is_called_small():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.poisson(3 * rng.gamma(43, 1 / 43, 40_000)), "x": rng.normal(size=40_000)})
    checks = cf.fit("y ~ x", data, family="poisson").check()  # the variance is 1.07 times the mean
    assert checks["dispersion"].state == "small" and checks.passed
    assert str(checks).startswith("Verdict: No problem") and not checks.next_step.changes


def test_serial_correlation_is_found_along_time_or_the_rows():
    data = table("serial")
    shuffled = cf.fit("y ~ x + f", data.sample(frac=1, random_state=0), family="negbin")
    assert shuffled.check().next_step.changes == {"time": "day"}
    assert shuffled.update(time="day").check()["serial"].state == "allowed for"
    unnamed = cf.fit("y ~ x + f", data.drop(columns="day"), family="negbin").check()["serial"]
    assert unnamed.fired and "order of the rows" in unnamed.reading
    quiet = (cf.fit("y ~ x + f", table("", seed, 120), family="poisson").check() for seed in range(16))
    assert sum(checks["serial"].fired for checks in quiet) <= 4


def test_a_curve_in_time_is_not_taken_for_serial_correlation():
    day = np.arange(60)
    data = pd.DataFrame({"day": day, "y": np.random.default_rng(0).poisson(np.exp(2 + np.sin(day / 10)))})
    for weights in (None, "w"):
        m = cf.fit("y ~ day", data.assign(w=1000.0), weights=weights)
        assert m.update(m.check().next_step).formula == "y ~ s(day)"


@pytest.mark.parametrize("columns", [["day"], []])
def test_clusters_allow_for_serial_correlation_only_if_they_hold_neighbours(columns):
    data = table("serial").assign(spell=np.arange(480) // 24, turn=np.arange(480) % 24)
    for cluster, state in (("spell", "allowed for"), ("turn", "problem")):
        m = cf.fit("y ~ x + f", data[["y", "x", "f", cluster, *columns]], cluster=cluster)
        assert m.check()["serial"].state == state


def test_the_autocorrelation_plot_shows_the_correlations_of_the_residuals():
    m = cf.fit("y ~ x + f", table("serial").sample(frac=1, random_state=0), family="poisson")
    residuals = m.residuals("pearson").sort_index()
    (found,) = correlograms(m.analysis, None, 5, 0.95)
    expected = [residuals.autocorr(lag) for lag in range(1, 6)]
    np.testing.assert_allclose(found.lags["correlation"], expected, atol=0.015)
    figure = m.plot("autocorrelation", time="day", lags=5)
    assert figure.axes[0].get_xlabel() == "Lag, in steps of day"
    plt.close(figure)
    for options, words in (({"time": "dey"}, "'day'"), ({"lags": 0}, "lags"), ({"time": "f"}, "'f'")):
        with pytest.raises(cf.CountfitError, match=words):
            m.plot("autocorrelation", **options)


def test_dask_gives_the_same_tests_of_smooths():
    data, formula = table("wave in b"), "y ~ f + z + s(x, by = f, k = 4)"
    first, second = (cf.fit(formula, each).check() for each in (data, dd.from_pandas(data, 3)))
    for name in ("basis", "curvature", "interaction"):
        assert first[name].statistic == pytest.approx(second[name].statistic, rel=1e-3)


def test_the_verdict_puts_causes_first_and_allows_for_the_number_of_checks():
    def check(p, depth):
        return Check(1.0, p, f"A fault of {depth.name}. More.", Step(depth.name), depth=depth)

    checks = {"spread": check(1e-30, Depth.SPREAD), "terms": check(0.001, Depth.TERMS)}
    found = conclude(checks | {"weak": check(0.04, Depth.ORDER)})
    assert found.next_step == "TERMS" and "'spread'" in found.verdict and "weak" not in found.verdict
    groups = {"groups": check(0.04, Depth.DESIGN)}  # a weak one leads only once another fault is clear
    assert conclude(checks | groups).next_step == "DESIGN"
    assert conclude(groups | {"terms": check(0.5, Depth.TERMS)}).passed
    assert conclude({"groups": check(0.04, Depth.DESIGN), "terms": check(0.5, Depth.TERMS)}).passed
