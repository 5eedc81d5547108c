"""The plots show the right values, for every kind of model, and keep users' text as text."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy import stats

import countfit as cf
from countfit.plots.kinds import KINDS, panels
from countfit.plots.values import curves, frequencies, residuals, spread, variance
from countfit.plots.values.rows import PlotRows

plt.switch_backend("agg")
load = cf.datasets.load


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def quine():
    return cf.fit("Days ~ Eth + Age", load("quine"), family="negbin")


@pytest.fixture(scope="module")
def fishing():
    return cf.fit("totabund ~ depth_km * period", load("fishing"), exposure="sweptarea")


def simulated(rows):
    rng = np.random.default_rng(1)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "g": rng.choice(["a", "b"], rows), "y": rng.poisson(np.exp(0.5 + 0.6 * x))})


def bars(fit, max_count=None):
    return frequencies.frequencies(fit.analysis, frequencies.choose_bars(fit.analysis, max_count))


def effect(fit, x, by=None, scale=None, at=None):
    return curves.effect(PlotRows.of(fit.analysis), x, by, scale, at or {}, 0.95)


def texts(figure):
    figure.canvas.draw()
    return [text.get_text() for text in figure.findobj(Text)]


def test_rootogram_bars_hang_from_the_expected_frequencies(quine):
    mean, theta, days = quine.predict().to_numpy(), quine.family.theta, load("quine")["Days"]
    model = stats.nbinom(theta, theta / (theta + mean))
    expected = [model.pmf(k).sum() for k in range(10)] + [model.sf(9).sum()]
    ax = quine.plot("rootogram", max_count=10).axes[0]
    assert [bar.get_height() ** 2 for bar in ax.patches] == pytest.approx(np.bincount(days.clip(upper=10)))
    assert [(bar.get_y() + bar.get_height()) ** 2 for bar in ax.patches] == pytest.approx(expected)
    assert ax.get_xticklabels()[-1].get_text() == "10+"


def test_huge_counts_get_few_bars_that_hold_every_row():
    y = np.random.default_rng(0).poisson(1e9, 300)
    fit = cf.fit("y ~ 1", {"y": y}, family="poisson")
    table = bars(fit)
    assert 10 < len(table.starts) < 65
    assert table.observed.sum() == 300 == pytest.approx(table.expected.sum())
    assert table.observed.max() < 60
    assert len(fit.plot("rootogram").axes[0].get_xticks()) >= 2


def test_large_tables_give_bounded_values_that_keep_the_outlier():
    data = simulated(70_000)
    data.loc[12_345, "y"] = 60
    fit = cf.fit("y ~ x + g", data, family="poisson")
    table = bars(fit, 12)
    exact = fit.probabilities(counts=range(12)).sum()
    assert table.expected[:12] == pytest.approx(exact, rel=2e-3)
    assert table.observed[:12].tolist() == np.bincount(data["y"])[:12].tolist()
    points = residuals.influence(fit.analysis).points
    assert len(points) < 3_100 and points["row"][0] == 12_346
    scatter = residuals.scatter(fit.analysis, None, "pearson", 0)
    assert len(scatter.residuals) < 20_100
    assert scatter.residuals.max() == pytest.approx(fit.residuals("pearson").max())
    assert effect(fit, "g").curves["estimate"].to_numpy() == pytest.approx(
        fit.adjusted_means("g")["estimate"], rel=0.03
    )


def test_frequencies_give_the_plots_of_the_expanded_table():
    short = simulated(400).round().value_counts().rename("n").reset_index()
    long = short.loc[short.index.repeat(short["n"])]
    fits = [
        cf.fit("y ~ x + g", short, frequency="n", family="negbin"),
        cf.fit("y ~ x + g", long, family="negbin"),
    ]
    for values in (
        lambda fit: bars(fit).expected,
        lambda fit: bars(fit).observed,
        lambda fit: residuals.normal_quantiles(fit.analysis, 0.95, 0).points,
        lambda fit: variance.variances(fit.analysis).bins,
        lambda fit: effect(fit, "x").curves,
        lambda fit: spread.spread(PlotRows.of(fit.analysis), "x", {}, 0.9).band,
    ):
        np.testing.assert_allclose(*map(values, fits), rtol=1e-5)


def test_dask_tables_give_the_same_plots():
    dd = pytest.importorskip("dask.dataframe")
    data = simulated(600)
    lazy = dd.from_pandas(data, npartitions=3).map_partitions(lambda part: part[part.index >= 200])
    fits = [cf.fit("y ~ x + g", table, family="poisson") for table in (data[200:], lazy)]
    for values in (lambda fit: bars(fit).expected, lambda fit: effect(fit, "x", "g").curves):
        np.testing.assert_allclose(*map(values, fits), rtol=1e-6)
    assert len(fits[1].plot().axes) == 4


def test_qq_has_the_seeded_residuals_and_the_order_statistics_band(quine):
    points = residuals.normal_quantiles(quine.analysis, 0.9, 3).points
    assert points["residual"].to_numpy() == pytest.approx(np.sort(quine.residuals("quantile", seed=3)))
    assert points["upper"].iloc[-1] == pytest.approx(stats.norm.ppf(0.95 ** (1 / 146)))


def test_variance_curves_have_the_families_own_parameters(quine):
    assert variance.variances(quine.analysis).theta == pytest.approx(quine.family.theta, rel=1e-4)
    data = load("quine")
    fit = cf.fit("Days ~ Eth", data, family="poisson")
    table, groups = variance.variances(fit.analysis), data.groupby("Eth")["Days"]
    assert table.dispersion == pytest.approx(fit.dispersion)
    assert table.bins["observed"].to_numpy() == pytest.approx(np.sort(groups.var(ddof=0)) * 146 / 144)


def test_errors_against_dispersion_pass_through_the_quasi_poisson_errors():
    poisson, quasi = (cf.fit("Days ~ Eth", load("quine"), family=f) for f in ("poisson", "quasipoisson"))
    x, y = poisson.plot("dispersion").axes[0].lines[0].get_data()
    assert np.interp(poisson.dispersion, x, y) == pytest.approx(quasi.se["Eth[T.N]"], rel=1e-4)


def test_influence_names_the_row_with_the_largest_distance(quine):
    distance = quine.influence()["cooks_distance"]
    assert f"row {distance.argmax() + 1} ({distance.max():.2g})" in texts(quine.plot("influence"))


@pytest.mark.parametrize(("scale", "same"), [(None, "rate"), ("link", "link")])
def test_effect_curves_are_the_predictions(fishing, scale, same):
    table = effect(fishing, "depth_km", "period", scale)
    curves, columns = table.curves, ["estimate", "lower", "upper"]
    new = {"depth_km": curves["x"], "period": np.array(table.groups)[curves["group"]], "sweptarea": 1.0}
    np.testing.assert_allclose(curves[columns], fishing.predictions(new, scale=same)[columns], rtol=1e-8)


def test_effects_of_a_factor_are_its_adjusted_means_through_a_zero_part():
    fit = cf.fit("art ~ fem + ment", load("biochemists"), family="poisson", hurdle="~ fem")
    columns = ["estimate", "lower", "upper"]
    np.testing.assert_allclose(effect(fit, "fem").curves[columns], fit.adjusted_means("fem")[columns])


def test_effects_split_by_an_interaction_unless_told_not_to(fishing):
    ax = fishing.plot("effects", x="depth_km").axes[0]
    assert ax.get_legend().get_title().get_text() == "period"
    assert ax.get_ylabel() == "totabund per unit of sweptarea"
    assert fishing.plot("effects", x="depth_km", by=False).axes[0].get_legend() is None


def test_spread_has_the_distributions_quantiles():
    fit = cf.fit("y ~ x", simulated(300), family="poisson")
    band = spread.spread(PlotRows.of(fit.analysis), "x", {}, 0.9).band
    mean = fit.predict(band[["x"]]).to_numpy()
    np.testing.assert_array_equal(band[["lower", "upper"]], stats.poisson.ppf([0.05, 0.95], mean[:, None]))


def test_spread_uses_the_exposures_that_go_with_each_level():
    fit = cf.fit("incidents ~ ship", load("ships"), exposure="service", family="poisson")
    band = spread.spread(PlotRows.of(fit.analysis), "ship", {}, 0.95).band
    assert band["mean"].to_numpy() == pytest.approx(load("ships").groupby("ship")["incidents"].mean())


def test_forest_shows_each_models_ratios(quine):
    other = cf.fit("Days ~ Eth", load("quine"), family="poisson")
    ax = cf.plot(quine, other, names=["wide", "narrow"]).axes[0]
    terms, shown = quine.coef.index[1:], [label.get_text() for label in ax.get_yticklabels()]
    assert shown == ["Eth: N", "Age: F1", "Age: F2", "Age: F3"] and ax.get_xscale() == "log"
    first, second = (line.get_xdata() for line in ax.lines if line.get_marker() in ("o", "s"))
    np.testing.assert_allclose(first, np.exp(quine.coef[terms]))
    np.testing.assert_allclose(second, np.exp(other.coef.reindex(terms)))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["wide", "narrow"]


def test_caterpillar_sorts_the_groups():
    fit = cf.fit("count ~ mined + (1 | site)", load("salamanders"), family="poisson")
    labels = [label.get_text() for label in fit.plot("caterpillar").axes[0].get_yticklabels()]
    assert labels == list(fit.random_intercepts().sort_values("estimate").index)


def separated():
    data = simulated(80)
    return data.assign(y=data["y"] * (data["g"] == "a"), twice=2 * data["x"])


MODELS = {
    "inflated": (
        "art ~ ment",
        "biochemists",
        {"inflation": "~ ment", "dispersion": "~ fem"},
        "autocorrelation",
    ),
    "absorbed": ("count ~ DOP | site", "salamanders", {}, ""),
    "mixed": ("y ~ period + (1 | subject)", "epilepsy", {"family": "poisson"}, ""),
    "quasi": ("breaks ~ wool", "warpbreaks", {"family": "quasipoisson"}, "rootogram observed qq"),
    "binary": ("died ~ los", "medpar", {"family": "binomial"}, "variance"),
    "linear": ("breaks ~ wool", "warpbreaks", {"family": "gaussian"}, "rootogram observed variance"),
    "separated": ("y ~ x + twice + g", None, {"family": "poisson"}, ""),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_draws_or_refuses(name):
    formula, data, options, refused = MODELS[name]
    fit = cf.fit(formula, load(data) if data else separated(), **options)
    ax = plt.subplots()[1]
    for kind in KINDS:
        if kind in [*refused.split(), "event", "counterfactual", "smooth"] or (
            kind == "caterpillar" and name != "mixed"
        ):
            with pytest.raises(cf.CountfitError):
                fit.plot(kind)
        elif kind == "diagnostics":
            assert len(panels({name: fit.analysis}, kind)) >= 3
        else:
            ax.clear()
            panels({name: fit.analysis}, kind)[0].draw(ax)
            assert ax.get_xlabel() and ax.has_data() and np.isfinite(ax.viewLim.bounds).all()
    assert len(plt.get_fignums()) == 1  # refusals left no figure


def test_users_text_stays_text():
    data = simulated(60).replace({"g": {"a": "_low", "b": r"$\oops{ & <b>$"}}).rename(columns={"x": "$a_$"})
    fit = cf.fit("y ~ `$a_$` * g", data, family="poisson")
    shown = texts(fit.plot("effects", x="$a_$"))  # drawing would fail on text taken for mathematics
    assert {"_low", r"\$\oops{ & <b>\$", r"\$a_\$"} <= set(shown)
    assert "_one" in texts(cf.plot(fit, fit, kind="forest", names=["_one", "$^$"]))
    assert r"Q-Q plot: \$^\$" in texts(cf.plot(fit, fit, kind="qq", names=["_one", "$^$"]))


def test_plots_go_on_the_axes_given(quine):
    figure, (left, right) = plt.subplots(1, 2)
    assert quine.plot("qq", ax=left) is figure and left.get_ylabel() == "Quantile residual"
    assert quine.plot(ax=right) is figure and len(figure.axes) == 5
    with pytest.raises(cf.CountfitError, match="4 panels"):
        quine.plot(ax=[left])
    assert plt.get_fignums() == [figure.number]
    assert quine.plot("qq").number in plt.get_fignums()  # so plt.show() shows it


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("rootgram", {}, "Did you mean 'rootogram'"),
        ("qq", {"levels": 0.9}, "Did you mean 'level'"),
        ("qq", {"level": 95}, "between 0 and 1"),
        ("qq", {"ax": "left"}, "matplotlib axes"),
        ("effects", {"x": "age"}, "Did you mean 'Age'"),
        ("effects", {"x": "Age", "by": "Age"}, "different predictors"),
        ("effects", {"at": {"Eth": "Z"}}, "'Z'"),
        ("spread", {"at": 3}, "takes a dict"),
        ("residuals", {"x": "Lrm"}, "Did you mean 'Lrn'"),
        ("rootogram", {"max_count": -1}, "whole number"),
        ("forest", {"terms": "Eth"}, "no estimate"),
    ],
)
def test_mistakes_are_explained(quine, kind, options, message):
    with pytest.raises(cf.CountfitError, match=message):
        quine.plot(kind, **options)
    assert not plt.get_fignums()


def test_models_of_different_data_do_not_share_a_plot(quine, fishing):
    with pytest.raises(cf.CountfitError, match="different rows"):
        cf.plot(quine, fishing, kind="observed")
