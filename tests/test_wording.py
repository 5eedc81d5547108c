"""Labels and sentences are readable and true, and the keys of data frames stay as they are."""

import html
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import countfit as cf
from countfit.present.labels import labels_of
from countfit.report import page

plt.switch_backend("agg")
load = cf.datasets.load
LABELS = {
    "totabund": "fish caught",
    "depth_km": ("depth", "km"),
    "sweptarea": ("net", "square metres"),
    "period": ("the survey", {"1977-1989": "early", "2000-2002": "<i>$late$"}),
}


def sentences(fit):
    return fit.explain().pieces[0].lines


@pytest.fixture(scope="module")
def fishing():
    return cf.fit("totabund ~ depth_km + period", load("fishing"), exposure="sweptarea", labels=LABELS)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("relevel(factor(mined), ref = 'yes')", ["mined: no"]),
        ("cut(DOP, c(-Inf, 0, 1.5, Inf))", ["DOP: 0 to 1.5", "DOP: over 1.5"]),
        ("cut(DOP, c(-Inf, 0, 1, Inf), right = FALSE)", ["DOP: 0 to under 1", "DOP: 1 or more"]),
        ("I(DOP > 0) + I(cover^2)", ["DOP > 0: yes", "shade²"]),
        ("ns(cover, 2)", ["shade (spline 1)", "shade (spline 2)"]),
        ("mined * cover", ["mined: yes", "shade", "mined: yes × shade"]),
        ("ns(cover, 1) + cover", ["ns(cover, 1)", "cover"]),
    ],
)
def test_labels_of_terms(term, expected):
    m = cf.fit(f"count ~ {term}", load("salamanders"), family="poisson", labels={"cover": "shade"})
    assert [*map(labels_of(m.analysis).coefficient, m.coef.index[1:])] == expected


def test_labels_reach_the_reader_and_not_the_keys(fishing, tmp_path, monkeypatch):
    assert list(fishing.coef.index) == ["Intercept", "depth_km", "period[T.2000-2002]"]
    assert "period[T.2000-2002]" in fishing.summary()
    assert "the survey: <i>$late$" in str(fishing) and "depth (km)" in str(fishing)
    ratio = f"{np.exp(fishing.coef['depth_km']):.3f} times as high for each increase of 1 km in depth"
    assert sentences(fishing)[0].startswith(f"The rate of fish caught per square metre of net is {ratio}")
    loaded = cf.load(fishing.save(tmp_path / "m.json"))
    assert str(loaded) == str(fishing) and loaded.explain(0.9) == fishing.explain(0.9)
    figure = fishing.plot("effects")
    figure.draw_without_rendering()
    assert {"depth (km)", "early", r"<i>\$late\$"} <= {text.get_text() for text in figure.findobj(Text)}
    plt.close(figure)
    monkeypatch.setattr(page, "picture", lambda kind, _: page.Picture("", kind, "", False))
    text = fishing.report(tmp_path / "r.html", families=False).read_text(encoding="utf-8")
    assert "[T." not in text and "<i>" not in text
    opening, rest = html.unescape(text).split("<h2>Data</h2>")
    assert sentences(fishing)[0] in opening
    rate = fishing.adjusted_means("period", per=1000)["estimate"].iloc[0]
    assert "per 1,000 square metres of net" in rest and f"<td>{rate:.3g}</td>" in rest
    assert f"<td>{fishing.anova().loc['period', 'statistic']:#.3g}</td>" in rest


@pytest.mark.parametrize(
    ("labels", "message"),
    [({"dpeth_km": "d"}, "Did you mean"), ({"period": 3}, "must be a name"), (["a"], "a dict")],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(cf.CountfitError, match=message):
        cf.fit("totabund ~ period", load("fishing"), labels=labels)


def test_an_interaction_is_told_as_the_effect_at_each_level():
    m = cf.fit("los ~ hmo * white", load("medpar"), family="poisson")
    means = load("medpar").groupby(["white", "hmo"])["los"].mean()
    start = f"Where white is 1, the expected los is {means[1, 1] / means[1, 0]:.3f} times as high"
    assert sentences(m)[-1].startswith(f"{start} when hmo is 1 as when it is 0")


def test_no_effect_is_stated_at_a_zero_far_from_the_data():
    data = load("biochemists").assign(year=lambda d: 1950 + d["ment"])
    m = cf.fit("art ~ fem * year", data, family="poisson")
    ratio = m.pairwise("fem")["estimate"].iloc[0]
    assert "year is 0" not in " ".join(sentences(m))
    assert sentences(m)[-1].startswith(f"On average over the data, the expected art is {ratio:.3f} times")


def test_sentences_skip_only_what_the_data_do_not_determine():
    text = " ".join(sentences(cf.fit("Days ~ Lrn * Age", load("quine"))))
    assert "Where Age is F2" in text and "Where Age is F3" not in text
    data = pd.DataFrame({"f": list("aabbcc"), "y": [0, 0, 2, 3, 0, 0]})
    (line,) = sentences(cf.fit("y ~ f", data))
    assert "at least" in line and "f is b" in line


def test_latex_is_a_string_that_a_notebook_shows():
    latex = cf.fit("totabund ~ depth_km", load("fishing")).equation("latex")
    assert isinstance(latex, str) and r"\text{depth\_km}" in latex
    assert latex._repr_latex_().startswith("$$") and r"\text{depth}\_\text{km}" in latex._repr_latex_()


@pytest.fixture(scope="module")
def daily():
    """Two spellings of one model: with the weekday taken from the date, and as a column."""
    days = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=300)})
    mean = 200 * np.exp(0.3 * np.sin(np.arange(300) / 40)) * np.where(days["day"].dt.day_of_week > 4, 0.5, 1)
    days = days.assign(y=np.random.default_rng(0).poisson(mean), weekday=days["day"].dt.day_name())
    labels = {"weekday": "weekday of day"}
    sides = ("weekdays(day)", "weekday")
    return [cf.fit(f"y ~ s(day) + {side}", days, family="poisson", labels=labels) for side in sides]


def test_a_part_of_a_date_reads_as_a_column_of_its_own(daily):
    derived, own = daily
    assert "weekday of day: Monday" in str(derived)
    assert sentences(derived) == sentences(own)
    with pytest.raises(cf.CountfitError, match="a column of its own"):
        derived.adjusted_means("weekdays(day)")


def test_dates_that_a_sentence_compares_share_their_weekday(daily):
    fit = daily[0].update("y ~ ns(day, 3) + weekdays(day)")
    dates = pd.to_datetime(re.findall(r"\d{4}-\d\d-\d\d", " ".join(sentences(fit))))
    assert dates.nunique() == 3
    assert dates.day_name().nunique() == 1


def test_a_curve_along_a_date_averages_over_its_weekdays(daily):
    figures = [fit.plot("effects", x="day") for fit in daily]
    derived, own = (max((line.get_xydata() for line in each.axes[0].lines), key=len) for each in figures)
    plt.close("all")
    # At the ends, the nearest whole week is three days off centre.
    np.testing.assert_allclose(derived[:, 1], np.interp(derived[:, 0], *own.T), rtol=0.03)


def test_a_date_that_enters_only_by_its_weekday_is_drawn_by_weekday(daily):
    figure = daily[0].update("y ~ weekdays(day)").plot("effects")
    ticks = [tick.get_text() for tick in figure.axes[0].get_xticklabels()]
    plt.close("all")
    assert ticks == ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


def test_a_guarded_likelihood_has_a_note():
    random, groups = np.random.default_rng(3), np.repeat(np.arange(12), 3)
    x = random.normal(size=36)
    y = random.poisson(np.exp(2 + random.normal(size=12)[groups])) * (random.random(36) > 0.5)
    fit = cf.fit("y ~ x + (1 + x | g)", {"y": y, "x": x, "g": groups}, family="poisson", inflation="~ 1")
    assert any("a steadier one" in note for note in fit.notes)
    assert not any("steadier" in note for note in fit.update(inflation=None).notes)
