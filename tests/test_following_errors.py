"""Tests between models, criteria and new counts follow the fit's errors, and ignore the unit of weights."""

import numpy as np
import pandas as pd
import pytest
from samples import counts

import countfit as cf

DATA = counts(240).assign(b=np.arange(240) % 7, u=np.cos(np.arange(240)))
MODELS = [
    ("y ~ x", {}),
    ("y ~ x", {"time": "b"}),
    ("y ~ x", {"cluster": ["site", "b"]}),
    ("y ~ x", {"hurdle": "~ z"}),
    ("y ~ x | site", {}),
    ("y ~ x + (1 | site)", {}),
    ("y ~ x + (1 | site) + (1 | b)", {}),
    ("y ~ x + s(z)", {}),
    ("cbind(y, 70 - y) ~ x", {}),
]


def survey(seed, rows=200):
    """Counts that owe nothing to their groups, with very uneven weights."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "g": rng.integers(15, size=rows)})
    return data.assign(y=rng.poisson(np.exp(1 + 0.3 * data["x"])), w=np.exp(rng.normal(size=rows)))


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_one_more_term_has_the_p_of_its_coefficient_in_any_unit_of_weights(formula, options):
    def results(unit):
        small = cf.fit(formula, DATA.assign(w=DATA["w"] * unit), weights="w", **options)
        large = small.update(". ~ . + u")
        test = cf.lr_test(small, large)
        assert test.method.startswith("Wald test with")
        assert [test.p, large.anova().loc["u", "p"]] == pytest.approx(
            [large.coefficients().loc["u", "p"]] * 2
        )
        return [test.p, small.aic, small.dispersion, *small.se, *small.r2(), *small.predictions().iloc[0]]

    assert results(1e4) == pytest.approx(results(1), rel=1e-4, nan_ok=True)


@pytest.mark.parametrize(
    ("tail", "options"), [("", {"cluster": "site"}), (" + (1 | site)", {}), (" | site", {})]
)
def test_one_more_curve_has_the_p_of_its_own_test(tail, options):
    small, large = (cf.fit(f"y ~ {terms}{tail}", DATA, **options) for terms in ("s(x)", "s(x) + s(z)"))
    assert cf.lr_test(small, large).p == pytest.approx(large.smooths().loc["s(z)", "p"])


def test_a_curve_that_both_models_have_adds_no_degree_of_freedom():
    small, large = (cf.fit(f"y ~ s(x){more}", DATA, family="negbin") for more in ("", " + f"))
    assert cf.lr_test(small, large).df == 2


def test_uneven_weights_do_not_make_groups_differ():
    found = []
    for data in map(survey, range(25)):
        plain, mixed, absorbed = (
            cf.fit(f"y ~ x{tail}", data, weights="w") for tail in ("", "+ (1 | g)", "| g")
        )
        found.append([cf.lr_test(plain, mixed).p, cf.lr_test(plain, absorbed).p, mixed.group_sd])
    found = np.array(found)
    assert ((found[:, :2] < 0.05).sum(axis=0) <= 3).all()
    assert np.median(found[:, 2]) < 0.1


def test_weighted_groups_that_do_not_differ_leave_the_plain_fit():
    data = pd.concat([survey(1, 60).assign(g=k) for k in range(5)])
    plain, mixed = (cf.fit(f"y ~ x{tail}", data, weights="w") for tail in ("", " + (1 | g)"))
    assert (mixed.family.name, mixed.group_sd) == (plain.family.name, 0)
    assert mixed.loglik == pytest.approx(plain.loglik)
    assert mixed.dispersion == pytest.approx(plain.dispersion, rel=0.01)


def test_weighted_groups_that_differ_are_found():
    data = survey(0, 1_500).assign(g=np.arange(1_500) % 60)
    rng = np.random.default_rng(1)
    data["y"] = rng.poisson(np.exp(1 + rng.normal(0, 0.5, 60))[data["g"]])
    row = cf.fit("y ~ 1 + (1 | g)", data, weights="w").group_variation().iloc[0]
    assert row["lower"] < 0.5 < row["upper"]
    assert row["p"] < 1e-10


@pytest.mark.parametrize("terms", ["x", "s(x)"])
def test_new_counts_of_an_absorbed_fit_are_as_dispersed_as_the_data(terms):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(30).repeat(40), "x": rng.normal(size=1_200)})
    data["y"] = rng.poisson(np.exp(2.5 + 0.3 * data["x"] + np.sin(data["g"])) * rng.gamma(1, 1, 1_200))
    m, zeros = cf.fit(f"y ~ {terms} | g", data), (data["y"] == 0).mean()
    assert m.probabilities(counts=[0])[0].mean() == pytest.approx(zeros, rel=0.25)
    assert (m.simulate(20) == 0).mean(axis=None) == pytest.approx(zeros, rel=0.25)
    assert 0.94 < m.validate(data).scores["coverage"] < 0.99


@pytest.mark.parametrize("options", [{"cluster": "unit"}, {"time": "unit"}], ids=str)
def test_splitting_units_into_rows_adds_no_evidence_against_an_eventless_level(options):
    rng, unit = np.random.default_rng(2), np.arange(40).repeat(10)
    y = rng.poisson(rng.gamma(2, 1.5, 40)[unit]) * (unit < 37)
    rows = pd.DataFrame({"y": y, "f": np.where(unit < 37, "a", "b"), "unit": unit})
    split, whole = (
        cf.fit("y ~ f", data, family="poisson", **options).rate_ratios().loc["f[T.b]", "upper"]
        for data in (rows, rows.groupby(["unit", "f"], as_index=False).sum())
    )
    assert split == pytest.approx(whole, rel=0.3)


def test_few_clusters_widen_the_limit_of_an_eventless_level_as_t_does():
    data = {"y": [3, 4] * 4 + [0] * 4, "f": ["a"] * 8 + ["b"] * 4, "g": [0, 0, 1, 1, 2, 2, 3, 3, 0, 1, 2, 3]}
    upper = cf.fit("y ~ f", data, family="poisson", cluster="g").adjusted_means("f").loc["b", "upper"]
    assert upper >= 0.999 * -np.log(0.025) / 4 * (3.182446 / 1.959964) ** 2


def test_an_aliased_coefficient_is_not_said_to_lack_variation():
    m = cf.fit("count ~ mined | site", cf.datasets.load("salamanders"))
    assert not any("no variation" in note for note in m.notes)


def test_copies_within_clusters_add_no_evidence_for_a_larger_family():
    def statistic(copies):
        data = pd.concat([DATA.assign(row=range(len(DATA)))] * copies)
        fits = (cf.fit("y ~ x", data, family=family, cluster="row") for family in ("poisson", "negbin"))
        return cf.lr_test(*fits).statistic

    assert statistic(5) == pytest.approx(statistic(1), rel=1e-3)


def test_the_test_of_a_random_term_is_scaled_by_kishs_effect_of_the_weights():
    small, large = (cf.fit(f"y ~ x{tail}", DATA, weights="w") for tail in ("", " + (1 | site)"))
    assert small.family.name == large.family.name
    kish = np.mean(DATA["w"] ** 2) / DATA["w"].mean() ** 2
    assert cf.lr_test(small, large).statistic == pytest.approx(2 * (large.loglik - small.loglik) / kish)
