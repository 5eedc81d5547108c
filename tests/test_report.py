"""The report is complete, self-contained and safe, and says why when a part is missing."""

import base64
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pytest

import countfit as cf
from countfit.report import page as report
from countfit.report import sections as reporting
from countfit.report.script import reproducing_call

load = cf.datasets.load


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.words = [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.words)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.words.append(data)


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes most of a report's time."""
    monkeypatch.setattr(report, "picture", lambda kind, _: report.Picture("", kind, "", False))


def test_a_report_holds_everything_and_needs_nothing_else(tmp_path):
    data = load("quine").astype({"Days": float})
    data.loc[:2, "Days"] = np.nan
    fit, figures = cf.fit("Days ~ Eth", data), plt.get_fignums()
    page = Page(fit.report(tmp_path / "quine.html"))
    assert plt.get_fignums() == figures
    for expected in (
        "143 of 146",
        "Dropped 3 rows with missing values",
        fit.reason,
        fit.equation(),
        f"{np.exp(fit.coef['Eth[T.N]']):.3f}",
        fit.explain().pieces[0].lines[0],
        fit.check()["zeros"].reading,
        "negbin (this model)",
        f"{cf.fit('Days ~ Eth', data, family='poisson').aic:,.1f}",
        "m = cf.fit('Days ~ Eth', data)",
    ):
        assert expected in page.text
    assert "not available" not in page.text
    links = [value for _, each in page.tags for name, value in each.items() if name in ("src", "href")]
    images = [link.removeprefix("data:image/png;base64,") for link in links if not link.startswith("#")]
    assert len(images) == 7 and all(base64.b64decode(image).startswith(b"\x89PNG") for image in images)
    assert "url(" not in page.text and "@import" not in page.text


def test_users_text_stays_text(tmp_path, undrawn):
    level, column = "<script>[red]$x$ & {{ 7*7 }}</script>", "<i>&amp;"
    data = (
        load("warpbreaks")
        .astype({"wool": str})
        .replace({"wool": {"B": level}})
        .rename(columns={"wool": column})
    )
    fit = cf.fit(f"breaks ~ `{column}`", data)
    page = Page(fit.report(tmp_path / "r.html", title="</title><u>", data_call="read('<s>')"))
    assert not {"script", "i", "u", "s"} & {tag for tag, _ in page.tags}
    assert all(text in page.text for text in (level, column, "</title><u>", "read('<s>')"))


@pytest.mark.parametrize(
    ("formula", "data", "options", "reasons"),
    [
        ("breaks ~ wool", "warpbreaks", {"family": "quasipoisson"}, ["gives counts no probabilities"]),
        ("breaks ~ 1", "warpbreaks", {"family": "gaussian"}, ["no predictor", "gaussian is not one"]),
        ("Freq ~ Hair * Eye * Sex", "hair_eye", {"family": "poisson"}, ["fits every row exactly"]),
        ("count ~ DOP | site", "salamanders", {}, ["Absorbed effects are supported for", "site (22 levels)"]),
    ],
)
def test_a_missing_part_says_why(tmp_path, undrawn, formula, data, options, reasons):
    page = Page(cf.fit(formula, load(data), **options).report(tmp_path / "r.html"))
    assert all(reason in page.text for reason in reasons)


def test_a_random_intercept_adds_its_plot(tmp_path, undrawn):
    fit = cf.fit("y ~ period + (1 | subject)", load("epilepsy"), family="poisson")
    page = Page(fit.report(tmp_path / "r.html", families=False))
    assert {"caterpillar", "influence"} <= {each["alt"] for tag, each in page.tags if tag == "img"}
    assert "left out on request" in page.text


def test_large_tables_are_refitted_only_on_request(tmp_path, undrawn, monkeypatch):
    monkeypatch.setattr(reporting, "MOST_ROWS_REFITTED", 10)
    fit = cf.fit("breaks ~ wool", load("warpbreaks"))
    assert "families=True includes it" in Page(fit.report(tmp_path / "r.html")).text
    assert "zeros expected" in Page(fit.report(tmp_path / "r.html", families=True)).text


@pytest.mark.parametrize(
    "options",
    [
        {"exposure": "service", "inflation": "~ 1", "se": "hc0"},
        {"family": cf.NegBin(theta=2.5), "link": "sqrt"},
    ],
)
def test_the_call_reproduces_the_fit(options):
    fit, names = cf.fit("incidents ~ ship", load("ships"), **options), {}
    exec(reproducing_call(fit.analysis, "cf.datasets.load('ships')").rpartition("\n")[0], names)
    assert names["m"].coef.equals(fit.coef) and names["m"].se.equals(fit.se)


def test_bad_paths_and_options_write_nothing(tmp_path):
    fit, source = cf.fit("breaks ~ wool", load("warpbreaks")), tmp_path / "data.csv"
    source.write_text("kept")
    for path, options, message in (
        (source, {"inputs": [source]}, "one of the inputs"),
        (tmp_path / "absent" / "r.html", {}, "no folder"),
        (tmp_path / "r.html", {"titel": "A"}, "Did you mean 'title'"),
    ):
        with pytest.raises(cf.CountfitError, match=message):
            fit.report(path, **options)
    assert list(tmp_path.iterdir()) == [source] and source.read_text() == "kept"
