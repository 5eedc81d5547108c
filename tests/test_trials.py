"""Counts out of a total."""

import numpy as np
import pandas as pd
import pytest
from cases import assert_near_r, fit_case, latent_cases, reference_data
from scipy import stats
from test_families import label, slope

import countfit as cf
from countfit.data.counts import Counts
from countfit.families import WRAPPERS, BetaBinomial, Binomial
from countfit.families.links import link_named

CATTLE, HERDS = cf.datasets.load("cattle"), "cbind(cases, size - cases) ~ period"
TWO_ARMS = pd.DataFrame({"arm": ["a", "b"], "cases": [15, 30], "n": [100, 80]})
PLAIN = [
    kind(link=link_named(link), has_trials=True) for kind in (Binomial, BetaBinomial) for link in kind.links
]
LIKELIHOODS = [
    *PLAIN,
    *(wrapper(family) for wrapper in WRAPPERS.values() for family in (PLAIN[0], PLAIN[-1])),
]


@latent_cases("trials")
def test_fits_equal_r(case):
    data = reference_data(case)
    m, expect = fit_case(case, data), case["expect"]
    assert_near_r(m, expect)
    for name in expect.keys() & {"deviance", "loglik", "aic", "nobs"}:
        assert getattr(m, name) == pytest.approx(expect[name], abs=0.01)
    if "fitted" in expect:
        assert list(m.predict()[:5]) == pytest.approx(expect["fitted"], rel=3e-3)


def predictors(likelihood, chance, trials):
    values = {"mean": likelihood.family.link.forward(chance), "dispersion": 1.3, "zero": -0.4}
    return [np.array([value]) for value in (*map(values.get, likelihood.parts), trials)]


@pytest.mark.parametrize("likelihood", LIKELIHOODS, ids=label)
@pytest.mark.parametrize(("chance", "trials"), [(0.02, 40.0), (0.5, 7.0), (0.93, 300.0)])
def test_derivatives_match_finite_differences(likelihood, chance, trials):
    eta, y = predictors(likelihood, chance, trials), Counts([likelihood.support.lowest, 1, 5, trials])
    found = likelihood.derivatives(y, eta, 2)
    for k in range(len(likelihood.parts)):
        expected = slope(lambda e: likelihood.derivatives(y, e, 0).value, eta, k)
        assert found.gradient[k] == pytest.approx(expected, rel=1e-6, abs=1e-6)
        assert likelihood.mean_gradient(eta)[k] == pytest.approx(slope(likelihood.mean, eta, k), abs=1e-6)
        for j in range(len(likelihood.parts)):
            expected = -slope(lambda e, j=j: likelihood.derivatives(y, e, 1).gradient[j], eta, k)
            assert found.between(j, k) + 0 * expected == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("likelihood", LIKELIHOODS, ids=label)
def test_probabilities_sum_to_one_and_give_the_moments_and_tails(likelihood):
    eta, counts = predictors(likelihood, 0.3, 12.0), np.arange(15.0)
    pmf = likelihood.pmf(counts, eta)
    assert (pmf[:13].sum(), pmf[13:].sum()) == pytest.approx((1, 0))
    assert pmf @ counts == pytest.approx(likelihood.mean(eta)[0])
    assert pmf @ (counts - pmf @ counts) ** 2 == pytest.approx(likelihood.variance(eta)[0])
    assert likelihood.cdf(counts, eta) == pytest.approx(pmf.cumsum())


def test_odds_ratios_and_risk_ratios_are_named_and_have_their_closed_forms():
    odds, risks = (
        cf.fit("cbind(cases, n - cases) ~ arm", TWO_ARMS, family="binomial", link=link)
        for link in (None, "log")
    )
    assert (odds.coef.iloc[1], odds.se.iloc[1] ** 2) == pytest.approx(
        (np.log(30 / 50 * 85 / 15), 1 / 15 + 1 / 85 + 1 / 30 + 1 / 50)
    )
    assert (risks.coef.iloc[1], risks.se.iloc[1] ** 2) == pytest.approx(
        (np.log(2.5), 1 / 15 - 1 / 100 + 1 / 30 - 1 / 80)
    )
    assert "odds ratio" in str(odds) and "odds" in odds.explain()
    assert "risk ratio" in str(risks) and "odds" not in str(risks) + risks.explain()
    assert list(odds.contrast({"arm": "b"}, {"arm": "a"})["estimate"]) == pytest.approx([0.225, 2.5])


def test_totals_equal_a_row_for_each_trial():
    rows = CATTLE.loc[CATTLE.index.repeat(CATTLE["size"])]
    rows = rows.assign(ill=rows.groupby(level=0).cumcount() < rows["cases"])
    for more in ("", " + (1 | herd)"):
        short = cf.fit(HERDS + more, CATTLE, family="binomial")
        long = cf.fit("ill ~ period" + more, rows, family="binomial")
        pd.testing.assert_frame_equal(
            short.coefficients(interval="wald"), long.coefficients(interval="wald"), rtol=1e-4
        )
        pd.testing.assert_frame_equal(
            short.adjusted_means("period"), long.adjusted_means("period"), rtol=1e-4
        )


@pytest.mark.parametrize(
    ("draw", "family"),
    [
        (lambda rng, n: rng.binomial(n, 0.3), "binomial"),
        (lambda rng, n: rng.binomial(n, rng.beta(1.5, 3.5, len(n))), "betabinomial"),
        (lambda rng, n: np.rint(0.3 * n + rng.normal(0, 0.4, len(n))), "quasibinomial"),
    ],
)
def test_auto_chooses_by_the_dispersion(draw, family):
    rng = np.random.default_rng(1)
    n = rng.integers(10, 40, 200)
    assert cf.fit("cbind(k, n - k) ~ 1", {"k": draw(rng, n), "n": n}).family.name == family


def test_new_counts_are_out_of_the_new_total():
    m = cf.fit("cbind(cases, n - cases) ~ arm", TWO_ARMS, family="binomial")
    new = {"arm": ["b"], "n": [6]}
    assert m.predict({"arm": ["b"]}).iloc[0] == pytest.approx(0.375)
    assert list(m.probabilities(new, range(8)).iloc[0]) == pytest.approx(stats.binom.pmf(range(8), 6, 0.375))
    draws = m.simulate(2_000, new=new).iloc[0]
    assert draws.max() <= 6
    assert draws.mean() == pytest.approx(2.25, abs=0.1)
    assert m.predictions(new)["count_upper"].iloc[0] <= 6


def test_stated_totals_are_simulated_and_recovered():
    formula = "cbind(k, n - k) ~ x"
    data = cf.simulate(
        formula, [-0.5, 0.4], family="betabinomial", phi=5, n=2_000, design={"n": 20, "x": "normal"}
    )
    m = cf.fit(formula, data)
    assert m.family.name == "betabinomial"
    assert (abs(m.coef - [-0.5, 0.4]) < 3 * m.se).all()
    assert m.family.parameters["phi"] == pytest.approx(5, rel=0.15)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"cases": [15, 81]}, {}, r"more than its total, n, in row 2\b"),
        ({"cases": [-1, 30]}, {}, r"negative in row 1\b"),
        ({"n": [100.5, 80]}, {"family": "binomial"}, r"not a whole number in row 1\b"),
        ({}, {"family": "poisson"}, "out of a total"),
    ],
)
def test_impossible_rows_are_named(change, options, message):
    with pytest.raises(cf.CountfitError, match=message):
        cf.fit("cbind(cases, n - cases) ~ 1", TWO_ARMS.assign(**change), **options)


def test_rows_with_no_trials_change_nothing():
    padded = pd.concat([CATTLE, CATTLE[:5].assign(cases=0, size=0)], ignore_index=True)
    pd.testing.assert_frame_equal(cf.fit(HERDS, padded).coefficients(), cf.fit(HERDS, CATTLE).coefficients())


def test_models_out_of_other_totals_are_not_nested():
    small = cf.fit("cbind(cases, size + 3 - cases) ~ 1", CATTLE, family="binomial")
    with pytest.raises(cf.CountfitError, match="different totals"):
        cf.lr_test(small, cf.fit(HERDS, CATTLE, family="binomial"))


def test_a_quasibinomial_fit_names_a_family_that_takes_totals():
    m = cf.fit(HERDS, CATTLE, family="quasibinomial")
    for call in (m.simulate, m.probabilities, lambda: m.residuals("quantile")):
        with pytest.raises(cf.CountfitError, match="family='betabinomial'"):
            call()


@pytest.mark.parametrize("risk", [0.05, 0.2, 0.4])
def test_risk_ratios_with_a_random_intercept_maximise_the_integral(risk):
    rng, group = np.random.default_rng(1), np.arange(120) % 15
    x, trials = rng.integers(0, 2, 120), rng.integers(3, 12, 120)
    cases = rng.binomial(trials, risk * np.exp(0.2 * x + rng.uniform(-0.5, 0.5, 15)[group]))
    data = {"x": x, "n": trials, "k": cases, "g": group}
    m = cf.fit("cbind(k, n - k) ~ x + (1 | g)", data, family="binomial", link="log")
    z = np.linspace(-7, 7, 1401)[:, None]

    def loglik(intercept, slope, sd):
        chances = np.minimum(np.exp(intercept + slope * x + sd * z), 1.0)
        by_group = stats.binom.pmf(cases, trials, chances).reshape(-1, 8, 15).prod(axis=1)
        return np.log((by_group * stats.norm.pdf(z)).sum(axis=0) * 0.01).sum()

    best = np.array([*m.coef, m.group_sd])
    assert m.loglik == pytest.approx(loglik(*best), abs=1e-3)
    assert all(loglik(*best + step) < loglik(*best) for step in 0.01 * np.r_[np.eye(3), -np.eye(3)])
