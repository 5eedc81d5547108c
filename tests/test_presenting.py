"""What people see of smooths, random terms and counts out of a total: in print, plots and the command."""

import json
import unicodedata

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit.cli import main

plt.switch_backend("agg")
CURVES = 'visits ~ sex + s(age, by = sex) + s(month, bs = "cc")'


@pytest.fixture(scope="module")
def data():
    """Women's visits peak at 50, men's rise with age, and the season peaks in March."""
    rng, n = np.random.default_rng(3), 800
    d = pd.DataFrame(
        {
            "age": rng.integers(20, 81, n),
            "sex": rng.choice(["F", "M"], n),
            "month": rng.integers(1, 13, n),
            "site": rng.choice(["Genève", "Zürich", *"abcdef"], n),
            "plot": rng.integers(1, 3, n),
            "years": rng.uniform(0.5, 2, n),
            "n": 20,
        }
    )
    by_age = np.where(d["sex"] == "F", -(((d["age"] - 50) / 25) ** 2), (d["age"] - 50) / 60)
    d["visits"] = rng.poisson(d["years"] * np.exp(3 + by_age + 0.4 * np.cos((d["month"] - 3) * np.pi / 6)))
    d["birds"] = rng.poisson(np.exp(1 + d["site"].factorize()[0] / 5))
    d["cases"] = rng.binomial(20, np.where(d["sex"] == "F", 0.2, 0.4))
    return d


@pytest.fixture(scope="module")
def curves(data):
    return cf.fit(CURVES, data, exposure="years", family="poisson")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, data):
    monkeypatch.chdir(tmp_path)
    data.to_csv("data.csv", index=False)
    yield
    plt.close("all")


@pytest.fixture
def run(capsys):
    def run(*arguments):
        assert main(list(arguments)) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return run


def words(shown):
    return " ".join(str(shown).split())


def test_curves_are_told_by_their_true_shapes(curves):
    text = words(curves)
    assert "Where sex is F, the rate of visits per year rises with age to a peak near" in text
    assert int(text.split("to a peak near ")[1][:2]) == pytest.approx(50, abs=3)
    assert "Where sex is M, the rate of visits per year rises steadily with age." in text
    assert "follows a cycle with month: it is highest near 3, and lowest near 9." in text
    assert "s[F](age) * [sex: F] + s[M](age) * [sex: M] + s(month)" in curves.equation()


def test_a_peak_is_not_said_to_fall_through_a_flat_tail():
    x = np.linspace(0, 100, 400)
    y = np.random.default_rng(0).poisson(5 * np.exp(np.exp(-(((x - 20) / 12) ** 2))))
    text = words(cf.fit("y ~ s(x)", {"x": x, "y": y}, family="poisson"))
    assert "then falls until" in text
    assert "with no clear change elsewhere" in text


def test_a_loaded_model_says_the_same(curves):
    curves.save("model.json")
    loaded = cf.load("model.json")
    for shown in (str, cf.Fit.explain, cf.Fit.equation, cf.table):
        assert str(shown(loaded)) == str(shown(curves))


def test_a_smooth_is_drawn_against_its_reference(curves):
    (ax,) = curves.plot("smooth", x="month", reference={"month": 9}).axes
    months, ratios = max((line.get_data() for line in ax.lines), key=lambda line: len(line[0]))
    at = {"sex": "F", "age": 50, "years": 1.0}
    march, september = curves.predict(pd.DataFrame({"month": [3, 9], **at}))
    assert np.interp([3, 9], months, ratios) == pytest.approx([march / september, 1], rel=1e-3)


def test_effects_leave_out_what_moves_only_the_dispersion():
    m = cf.fit("Days ~ Eth", cf.datasets.load("quine"), family="negbin", dispersion="~ Sex")
    assert [ax.get_xlabel().split("\n")[0] for ax in m.plot("effects").axes] == ["Eth"]


def test_nested_groups_are_named_and_their_spread_is_an_estimate(data):
    m = cf.fit("birds ~ sex + (1 | site/plot)", data, family="poisson")
    deviation = m.group_variation()["estimate"].iloc[0]
    low, high = np.exp([-1.96 * deviation, 1.96 * deviation])
    assert f"estimated to vary by site: in 95% of groups it is {low:.3f} to {high:.2f}" in words(m.explain())
    inner = m.plot("caterpillar").axes[1]
    assert inner.get_ylabel() == "plot within site"
    assert "Zürich, 2" in [tick.get_text() for tick in inner.get_yticklabels()]


def test_groups_with_equal_totals_are_said_not_to_vary():
    m = cf.fit("y ~ (1 | g)", {"y": [1, 2, 3] * 6, "g": np.repeat([*"abcdef"], 3)}, family="poisson")
    assert "varies no more by g than chance would explain" in words(m.explain())


@pytest.mark.parametrize(("link", "noun", "verb"), [("logit", "odds", "are"), ("log", "risk", "is")])
def test_counts_out_of_a_total_name_their_ratio(data, link, noun, verb):
    m = cf.fit("cbind(cases, n - cases) ~ sex", data, family="binomial", link=link)
    risks = data.groupby("sex")["cases"].mean() / 20
    women, men = risks / (1 - risks) if link == "logit" else risks
    assert f"The {noun} of cases {verb} {men / women:.2f} times as high when sex is M" in words(m.explain())
    assert f"{noun} ratio" in str(m)
    assert f"{noun.capitalize()} ratio" in str(cf.table(m))


def test_a_table_says_once_what_its_models_share(data):
    fits = [cf.fit("birds ~ sex", data, family="poisson", cluster=name) for name in ("site", "month")]
    note = words(cf.table(*fits))
    assert note.count("95% Wald intervals") == 1
    assert "For (2): bias-reduced errors clustered on month (12 clusters)." in note


def test_the_test_command_includes_smooths(run, curves):
    model = ["data.csv", CURVES, "--exposure", "years", "--family", "poisson"]
    rows = json.loads(run("test", *model, "--json"))["table"]
    assert [row["term"] for row in rows] == ["sex", *curves.smooths().index]
    assert [row["df"] for row in rows[1:]] == pytest.approx(curves.smooths()["edf"].tolist())
    assert "age, sex: F" in run("test", *model)


def test_the_smooths_command_gives_ratios_of_predictions(run, curves):
    model = ["data.csv", CURVES, "--exposure", "years", "--family", "poisson"]
    (row,) = json.loads(run("smooths", *model, "--at", "month=3", "--reference", "month=9", "--json"))[
        "table"
    ]
    march, september = curves.predict(pd.DataFrame({"month": [3, 9], "sex": "F", "age": 50, "years": 1.0}))
    assert row["estimate"] == pytest.approx(march / september)


def test_the_means_effects_and_prevented_commands_give_the_crude_figures(run, data):
    model = ["data.csv", "visits ~ sex", "--exposure", "years", "--family", "poisson", "--json"]
    totals = data.groupby("sex")[["visits", "years"]].sum()
    women, men = totals["visits"] / totals["years"]

    def estimates(command, *options):
        return [row["estimate"] for row in json.loads(run(command, *model, *options))["table"]]

    assert estimates("means", "sex", "--per", "1000") == pytest.approx([1000 * women, 1000 * men])
    assert estimates("means", "sex", "--compare", "ratio") == pytest.approx([men / women])
    assert estimates("effects", "--scale", "rate") == pytest.approx([men - women])
    prevented = estimates("prevented", "--without", "sex=F")[3]
    assert prevented == pytest.approx((women - men) * totals.loc["M", "years"])


def test_the_command_prints_labels_in_notes_and_methods(run):
    pd.DataFrame({"y": [0, 0, 0, 4, 2, 5], "arm": [*"bbbaaa"]}).to_csv("none.csv", index=False)
    text = words(run("test", "none.csv", "y ~ arm", "--family", "poisson"))
    assert "'arm: b'" in text
    assert "[T." not in text
    text = words(run("test", "data.csv", "birds ~ sex", "--cluster", "site", "--labels", "site=town"))
    assert "clustered on town" in text
    assert "clustered on site" not in text


def test_the_plot_command_writes_a_picture(run, tmp_path):
    run("plot", "data.csv", "visits ~ s(age)", "--kind", "smooth", "--reference", "age=50", "-o", "age.svg")
    assert "Against 50" in (tmp_path / "age.svg").read_text(encoding="utf-8")


def test_new_rows_may_lack_their_groups_or_store_accents_apart(data):
    m = cf.fit("birds ~ sex + (1 | site)", data, family="poisson")
    ungrouped = m.validate(data.drop(columns="site"))
    assert ungrouped.scores.tolist() == pytest.approx(m.validate(data, groups="average").scores.tolist())
    assert ungrouped.notes == ["The new rows have no column 'site', so its groups are averaged."]
    apart = data.assign(site=[unicodedata.normalize("NFD", name) for name in data["site"]])
    np.testing.assert_allclose(m.predict(apart), m.predict(data))
