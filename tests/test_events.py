"""Event studies agree with fixest, and the events that a change prevented with marginaleffects."""

import json
from pathlib import Path

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import countfit as cf
from countfit.plots.values import counterfactual, events

plt.switch_backend("agg")
FOLDER = Path(__file__).parent / "data/reference"
R = json.loads((FOLDER / "questions.json").read_text())
PANEL, BELTS = pd.DataFrame(R["panel"]), cf.datasets.load("seatbelts")


def poisson(formula, data=PANEL):
    return cf.fit(formula, data, family="poisson", se="model")


@pytest.mark.parametrize("formula", R["events"])
def test_i_is_that_of_fixest(formula, either_storage, tmp_path):
    m, expected = poisson(formula), R["events"][formula]
    assert_allclose(m.coef.dropna(), expected["estimate"], rtol=1e-5, atol=1e-7)
    assert_allclose(m.se.dropna(), expected["se"], rtol=1e-4)
    assert m.loglik == pytest.approx(expected["loglik"])
    assert_allclose(cf.load(m.save(tmp_path / "m.json")).predict(PANEL), m.predict())


@pytest.mark.parametrize("treated", [PANEL["treated"], PANEL["treated"] == 1])
def test_the_reference_is_in_no_name(treated):
    m = poisson("y ~ treated + factor(year) + i(year, treated, ref = 2016)", PANEL.assign(treated=treated))
    assert list(m.coef.index[-6:]) == [
        f"year[T.{year}]:treated" for year in (2013, 2014, 2015, 2017, 2018, 2019)
    ]
    assert m.anova().index[-1] == "year:treated"
    assert_allclose(
        m.coef[-6:], R["events"]["y ~ i(year, treated, ref = 2016) | unit + year"]["estimate"], 1e-5
    )


def test_pooled_references_on_partitions_that_lack_the_first():
    formula, data = "y ~ i(since, ref = c(-1, -1000))", PANEL.sort_values("since")
    pd.testing.assert_series_equal(
        poisson(formula, dd.from_pandas(data, 4, sort=False)).coef, poisson(formula).coef
    )


def test_the_plot_has_the_reference_at_one_and_in_its_place():
    m = poisson("y ~ i(since, ref = c(-1, -1000)) | unit + year")
    ax = m.plot("event").axes[0]
    x, y = next(line for line in ax.lines if line.get_marker() == "o").get_data()
    assert list(x) == list(range(-4, 4)) and ax.get_yscale() == "log"
    assert_allclose(y, np.insert(np.exp(m.coef.to_numpy()), 3, 1.0))
    plt.close("all")
    names = ["early", "before", "during", "after"]
    data = PANEL.assign(phase=pd.cut(PANEL["year"], [0, 2014, 2016, 2017, 9999], labels=names))
    m = poisson("y ~ i(phase, treated, ref = 'before') | unit + year", data)
    assert list(events.event_study(m.analysis, None, 0.95).series["treated"].index) == names


@pytest.mark.parametrize("term", ["i(year, treated, keep = 2016)", "i()", "i(year, treated, ref = 1999)"])
def test_bad_calls_of_i_are_refused(term):
    with pytest.raises(cf.CountfitError, match=r"do not suit it|no fitted row has"):
        poisson(f"y ~ {term}")


@pytest.mark.parametrize(
    ("term", "without"),
    [("law", "law"), ("I(t >= 170)", "I(t >= 170)"), ("era", {"era": "before"}), ("factor(law)", ["law"])],
)
def test_events_prevented(term, without):
    data = BELTS.assign(era=np.where(BELTS["law"], "after", "before"))
    m = poisson(f"drivers ~ t + factor(month) + {term}", data)
    table, expected = m.prevented(without), R["prevented"]
    assert_allclose(
        table.loc["prevented", ["estimate", "se"]], [*expected["estimate"], *expected["se"]], 1e-6
    )
    assert table.loc["observed", "estimate"] == BELTS.query("law == 1")["drivers"].sum()
    points = counterfactual.series(m.analysis, without, None, 0.95).points
    assert_allclose(points["fitted"], m.predict())
    assert_allclose(points["without"].dropna().sum(), table.loc["without", "estimate"])


def test_the_band_is_the_interval_of_a_prediction_and_dask_gives_the_same():
    m = poisson("drivers ~ t + law", BELTS)
    expected = m.predictions(BELTS.assign(law=0))[BELTS["law"] == 1]
    for each in (m, poisson("drivers ~ t + law", dd.from_pandas(BELTS, 3))):
        points = counterfactual.series(each.analysis, "law", "t", 0.95).points.dropna()
        assert_allclose(points[["without", "lower", "upper"]], expected[["estimate", "lower", "upper"]], 1e-6)


@pytest.mark.parametrize("groups", ["| unit + year", "+ post + (1 | unit)"])
def test_a_term_is_taken_out_only_where_it_applies(groups):
    data = PANEL.assign(post=1 * (PANEL["year"] > 2016))
    m = poisson(f"y ~ post:treated {groups}", data)
    table, fitted = m.prevented("post:treated"), m.predict()[data["treated"] * data["post"] == 1].sum()
    assert table.loc["prevented", "estimate"] == pytest.approx(fitted * np.expm1(-m.coef["post:treated"]))
    assert_allclose(table.loc["ratio", "statistic"], m.coefficients().loc["post:treated", "statistic"], 1e-6)


def test_the_side_without_the_change_is_never_guessed():
    m = poisson("drivers ~ era", BELTS.assign(era=np.where(BELTS["law"], "after", "before")))
    with pytest.raises(cf.CountfitError, match="Say which level"):
        m.prevented("era")
