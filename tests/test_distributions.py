"""The distribution values, against SciPy and closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import countfit as cf

PAIRS = [
    (cf.Poisson(0.01), stats.poisson(0.01)),
    (cf.Poisson(4), stats.poisson(4)),
    (cf.Poisson(25_000), stats.poisson(25_000)),
    (cf.NegativeBinomial(6, theta=2), stats.nbinom(2, 2 / 8)),
    (cf.NegativeBinomial(6, alpha=5), stats.nbinom(0.2, 0.2 / 6.2)),
    (cf.NegativeBinomial(300, ratio=4), stats.nbinom(100, 1 / 4)),
    (cf.NegativeBinomial(4, ratio=1), stats.poisson(4)),
    (cf.NegativeBinomial(4, alpha=0), stats.poisson(4)),
]


@pytest.mark.parametrize(("ours", "theirs"), PAIRS, ids=[repr(ours) for ours, _ in PAIRS])
def test_agrees_with_scipy(ours, theirs):
    chances = [0.001, 0.1, 0.51, 0.9, 0.999, 1]
    counts = np.r_[-1, 0, 1, 2.5, theirs.ppf(chances[:-1])]
    assert (ours.mean, ours.variance) == pytest.approx(theirs.stats("mv"), rel=1e-12)
    assert ours.pmf(counts) == pytest.approx(theirs.pmf(counts), rel=1e-9, abs=0)
    assert ours.cdf(counts) == pytest.approx(theirs.cdf(counts), rel=1e-9)
    assert ours.quantile(chances).tolist() == theirs.ppf(chances).tolist()
    draws = ours.draw(20_000, seed=1)
    assert draws.mean() == pytest.approx(theirs.mean(), abs=4 * theirs.std() / 20_000**0.5)
    assert (draws <= theirs.median()).mean() == pytest.approx(theirs.cdf(theirs.median()), abs=0.015)


def test_three_ways_to_state_the_spread():
    for spread in ({"theta": 2}, {"alpha": 0.5}, {"ratio": 4}):
        value = cf.NegativeBinomial(6, **spread)
        assert (value.theta, value.alpha, value.ratio, value.variance) == pytest.approx((2, 0.5, 4, 24))
        assert value == pickle.loads(pickle.dumps(cf.NegativeBinomial(6, theta=2)))


def test_answers_in_kind():
    value = cf.Poisson(2)
    assert isinstance(value.pmf(0), float)
    assert value.pmf(0) == pytest.approx(np.exp(-2))
    assert value.cdf([[0, 1]]) == pytest.approx(np.exp(-2) * np.array([[1, 3]]))
    assert value.pmf(pd.Series([1], ["a"])).to_dict() == pytest.approx({"a": 2 * np.exp(-2)})
    assert value.cdf([-np.inf, np.inf]).tolist() == [0, 1]
    assert (value.pmf(np.inf), value.quantile(0), cf.Poisson(5_000).quantile(0)) == (0, 0, 0)
    assert np.isnan([value.pmf(np.nan), value.cdf(np.nan), value.quantile(np.nan)]).all()


def test_draws_are_seeded_whole_numbers():
    value = cf.NegativeBinomial(5, theta=1)
    assert value.draw(50).dtype == np.int64
    assert (
        value.draw(50, seed=3).tolist() == value.draw(50, seed=3).tolist() != value.draw(50, seed=4).tolist()
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cf.Poisson(-1), "mean must be"),
        (lambda: cf.Poisson("3"), "mean must be"),
        (lambda: cf.NegativeBinomial(3), "exactly one"),
        (lambda: cf.NegativeBinomial(3, theta=1, alpha=1), "exactly one"),
        (lambda: cf.NegativeBinomial(3, ratio=0.5), "ratio must be a number from 1"),
        (lambda: cf.NegativeBinomial(3, theta=0), "theta must be"),
        (lambda: cf.NegativeBinomial(1e12, theta=1e-8), "times the mean"),
        (lambda: cf.Poisson(3).quantile(95), "from 0 to 1"),
        (lambda: cf.Poisson(3).pmf("many"), "must be a number"),
        (lambda: cf.Poisson(3).draw(10**12), "10,000,000"),
        (lambda: cf.plot_distributions(3), "Pass distributions"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(cf.CountfitError, match=message):
        call()


def test_plot_overlays_the_probabilities():
    figure = Figure()
    ax = figure.subplots()
    assert cf.plot_distributions(cf.Poisson(6), cf.NegativeBinomial(6, theta=2), ax=ax) is figure
    for line, theirs in zip(ax.lines, (stats.poisson(6), stats.nbinom(2, 1 / 4)), strict=True):
        assert line.get_ydata() == pytest.approx(theirs.pmf(line.get_xdata()))
        assert line.get_ydata().sum() > 0.995
    assert ax.get_legend().get_texts()[1].get_text() == "Negative binomial: mean 6, variance 24"


def test_plot_finds_a_narrow_peak_beside_a_huge_mean():
    ax = Figure().subplots()
    cf.plot_distributions(cf.Poisson(3), cf.Poisson(1e9), ax=ax)
    assert ax.lines[0].get_ydata().max() == pytest.approx(stats.poisson(3).pmf(3))
    assert len(ax.lines[1].get_xdata()) <= 1_000
