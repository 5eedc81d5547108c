"""Properties that every family has, alone and inside every wrapper."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import counts

import countfit as cf
from countfit.data.counts import Counts
from countfit.families import FAMILIES, WRAPPERS, GenPois, NegBin, Poisson
from countfit.families.links import link_named

PLAIN = [family(link=link_named(link)) for family in FAMILIES.values() for link in family.links]
COUNTS = [family() for family in FAMILIES.values() if family.is_count and not family().support.binary]
WRAPPED = [wrapper(family) for wrapper in WRAPPERS.values() for family in [*COUNTS, NegBin(theta=2.5)]]


def label(likelihood):
    return f"{likelihood.zeros}-{likelihood.family.name}-{likelihood.family.link.name}"


def predictors(likelihood, mean, dispersion, zero):
    family = likelihood.family
    if isinstance(family, GenPois):
        dispersion = abs(dispersion)  # below phi = 1 it is not quite a distribution
    first = family.link.forward(mean / (1 + mean) if family.support.binary else mean)
    values = {"mean": first, "dispersion": dispersion, "zero": zero}
    return [np.array([values[part]]) for part in likelihood.parts]


def slope(function, eta, k, step=1e-4):
    def at(shift):
        return np.asarray(function([value + shift * (j == k) for j, value in enumerate(eta)]))

    return (8 * (at(step) - at(-step)) - at(2 * step) + at(-2 * step)) / (12 * step)


settings = {"mean": st.floats(0.3, 60), "dispersion": st.floats(-1.5, 1.5), "zero": st.floats(-3, 3)}


@pytest.mark.parametrize("likelihood", PLAIN + WRAPPED, ids=label)
@given(**settings)
def test_derivatives_match_finite_differences(likelihood, mean, dispersion, zero):
    eta = predictors(likelihood, mean, dispersion, zero)
    counts = [0, 1] if likelihood.support.binary else [max(likelihood.support.lowest, 0), 1, 3, 17, 80]
    y = Counts(counts)
    found = likelihood.derivatives(y, eta, 2)
    for k in range(len(eta)):
        expected = slope(lambda e: likelihood.derivatives(y, e, 0).value, eta, k)
        assert found.gradient[k] == pytest.approx(expected, rel=1e-6, abs=1e-6)
        assert likelihood.mean_gradient(eta)[k] == pytest.approx(slope(likelihood.mean, eta, k), abs=1e-6)
        for j in range(len(eta)):
            expected = -slope(lambda e, j=j: likelihood.derivatives(y, e, 1).gradient[j], eta, k)
            assert found.between(j, k) + 0 * expected == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("likelihood", [*COUNTS, FAMILIES["binomial"](), *WRAPPED], ids=label)
@given(**settings)
def test_probabilities_sum_to_one_and_give_the_moments_and_tails(likelihood, mean, dispersion, zero):
    eta = predictors(likelihood, mean, dispersion, zero)
    counts = np.arange(12_000.0)
    pmf = likelihood.pmf(counts, eta)
    assert pmf.sum() == pytest.approx(1, abs=1e-9)
    assert pmf @ counts == pytest.approx(likelihood.mean(eta)[0], rel=1e-8)
    assert pmf @ (counts - pmf @ counts) ** 2 == pytest.approx(likelihood.variance(eta)[0], rel=1e-7)
    assert likelihood.cdf(counts[:40], eta) == pytest.approx(pmf.cumsum()[:40], abs=1e-9)
    levels = np.array([0.0113, 0.3137, 0.5071, 0.9731])
    assert list(likelihood.quantile(levels, eta)) == list(np.searchsorted(pmf.cumsum(), levels))


@pytest.mark.parametrize("likelihood", [*COUNTS, *WRAPPED], ids=label)
def test_draws_have_the_right_frequencies(likelihood):
    eta = predictors(likelihood, 3.0, 0.6, -0.5)
    draws = likelihood.draw([np.repeat(value, 8_000) for value in eta], np.random.default_rng(1))
    assert np.bincount(draws.astype(int))[:6] / 8_000 == pytest.approx(
        likelihood.pmf(np.arange(6), eta), abs=0.02
    )


@pytest.mark.parametrize("family", COUNTS, ids=label)
@pytest.mark.parametrize("mean", [1e-9, 150.0, 3e4])
def test_probabilities_hold_at_tiny_and_large_means(family, mean):
    eta, counts = predictors(family, mean, 1.0, 0.0), np.arange(40 * mean + 200)
    pmf = family.pmf(counts, eta)
    assert (pmf.sum(), pmf @ counts / mean) == pytest.approx((1, 1), abs=1e-8)
    y = Counts([np.rint(1.02 * mean)])
    for k, gradient in enumerate(family.derivatives(y, eta, 1).gradient):
        assert gradient == pytest.approx(
            slope(lambda e: family.derivatives(y, e, 0).value, eta, k), rel=1e-5, abs=1e-6
        )


def test_the_underdispersed_generalized_poisson_is_normalised_for_tails():
    family, eta = GenPois(phi=0.3), [np.log([0.8])]
    pmf = family.pmf(np.arange(10), eta)
    assert family.normalising_gap(eta) == pytest.approx(abs(pmf.sum() - 1))
    assert family.normalising_gap(eta) > 1e-3
    assert family.cdf(np.arange(10), eta) == pytest.approx(pmf.cumsum() / pmf.sum())


@pytest.mark.parametrize("theta", [1e-6, 0.02, 3.0, 1e6, 1e13])
@pytest.mark.parametrize(("count", "mean"), [(0, 1e9), (2, 1e-8), (7, 5.5), (1e12, 1e12 + 3e6)])
def test_extreme_log_probabilities_match_high_precision(theta, count, mean):
    eta = [np.log([mean])]
    with mpmath.workdps(60):
        y, mu, t = mpmath.mpf(count), mpmath.mpf(float(np.exp(eta[0][0]))), mpmath.mpf(theta)
        gammas = mpmath.loggamma(y + t) - mpmath.loggamma(t) - mpmath.loggamma(y + 1)
        negbin = float(gammas + t * mpmath.log(t / (t + mu)) + y * mpmath.log(mu / (t + mu)))
        poisson = float(y * mpmath.log(mu) - mu - mpmath.loggamma(y + 1))
    assert NegBin(theta).derivatives(Counts([count]), eta, 0).value[0] == pytest.approx(negbin, rel=1e-9)
    assert Poisson().derivatives(Counts([count]), eta, 0).value[0] == pytest.approx(poisson, rel=1e-9)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_listed_family_is_fitted_printed_and_saved(name, tmp_path):
    formula = "cbind(y, 60 - y + 0 * x) ~ x" if FAMILIES[name]().support.binary else "y ~ x"
    m = cf.fit(formula, counts(), family=name)
    assert cf.load(m.save(tmp_path / "m.json")).summary() == m.summary()
    assert {"dispersion", "zeros", "fit", "outliers", "curvature", "omitted", "serial"} == set(m.check())
