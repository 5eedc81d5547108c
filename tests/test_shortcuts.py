"""Every shortcut gives the answer of the long way round, and nothing grows as rows times levels."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from samples import MODELS, counts
from scipy import special

import countfit as cf
from countfit.data.counts import Counts
from countfit.design.borrowed import BorrowedMatrix
from countfit.design.coded import Coded
from countfit.design.matrix import Matrix
from countfit.families import ComPois, GenPois, tabulated
from countfit.inference import averages
from countfit.inference.errors import clusters
from countfit.inference.tails import critical


def with_levels(rows, levels, seed=1):
    codes = np.random.default_rng(seed).integers(levels, size=rows)
    return counts(rows).assign(many=pd.Categorical(codes))


@pytest.mark.parametrize("name", MODELS)
def test_one_pass_for_all_levels_and_slopes_equals_a_pass_for_each(name, monkeypatch):
    formula, options = MODELS[name]
    m = cf.fit(formula, counts(), **options)
    quick = m.marginal_effects()
    monkeypatch.setattr(averages.Population, "_multiplying_terms", {})
    pd.testing.assert_frame_equal(quick, m.marginal_effects(), rtol=1e-6)


@pytest.mark.parametrize("name", ["auto", "quasipoisson", "sqrt", "genpois", "hurdle", "truncated", "mixed"])
def test_tabulated_limits_for_a_new_count_are_exact(name, monkeypatch):
    (formula, options), new = MODELS[name], counts(3_000, seed=1)
    m = cf.fit(formula, counts(), **options)
    quick = m.predictions(new)
    monkeypatch.setattr(tabulated, "GRID", len(new))
    pd.testing.assert_frame_equal(quick, m.predictions(new), check_exact=True)


@pytest.mark.parametrize("nu", [0.1, 0.7, 1.0, 3.0, 40.0])
def test_interpolated_moments_equal_summed_ones(nu, monkeypatch):
    rng = np.random.default_rng(0)
    eta = [rng.uniform(-6, 5, 3_000), -np.log(nu)]
    y = Counts(ComPois().draw(eta, rng))
    quick = ComPois().derivatives(y, eta, 2)
    monkeypatch.setattr(tabulated, "SETTLED", -1.0)
    slow = ComPois().derivatives(y, eta, 2)
    for one, other in zip(
        *([d.value, *d.gradient, *d.curvature[0], *d.curvature[1]] for d in (quick, slow)), strict=True
    ):
        np.testing.assert_allclose(one, other, rtol=1e-7, atol=1e-8)


def test_a_series_that_has_not_settled_is_not_used():
    x = np.linspace(-3, 3, 5_000)
    found = tabulated.smoothly(lambda x: np.array([abs(x - 0.2), special.erf(x)]), x, judged=2)
    np.testing.assert_allclose(found, [abs(x - 0.2), special.erf(x)], atol=1e-12)


@pytest.mark.parametrize("family", [GenPois(phi=3.0), ComPois(nu=0.6)])
def test_rows_that_share_a_table_keep_their_own_tails_and_quantiles(family):
    rng = np.random.default_rng(0)
    eta, y = np.log(rng.choice([0.2, 3.0, 40.0, 300.0], 200)), rng.integers(60, size=200) * 1.0
    below = np.array([family.pmf(np.arange(k + 1), [each]).sum() for k, each in zip(y, eta, strict=True)])
    np.testing.assert_allclose(family.above(y, [eta]), 1 - below, atol=1e-9)
    chance = rng.random(200)
    found = family.quantile(chance, [eta])
    assert (family.cdf(found - 1, [eta]) < chance).all() and (chance <= family.cdf(found, [eta])).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("leak", [0, 1e-3])
@pytest.mark.parametrize(("family", "se"), [("poisson", "hc0"), ("poisson", "hc3"), ("negbin1", "hc3")])
def test_the_series_for_light_clusters_equals_forming_them_all(family, se, leak, seed, monkeypatch):
    data = with_levels(3_000, 8, seed).assign(g=np.arange(3_000) // 100)
    data["own"] = (data["g"] == seed) * data["z"] + leak * data["t"]  # one cluster all but determines it
    formed = cf.fit("y ~ x + own + many", data, family=family, cluster="g", se=se)
    expected, notes = formed.vcov, formed.notes
    monkeypatch.setattr(clusters, "MOST_CELLS", 0)
    summed = cf.fit("y ~ x + own + many", data, family=family, cluster="g", se=se)
    pd.testing.assert_frame_equal(summed.vcov, expected, rtol=1e-5, atol=1e-8)
    assert summed.notes == notes and ("1 cluster of 'g' alone" in " ".join(notes)) == (not leak)


@pytest.mark.parametrize("options", [{"se": "model"}, {"se": "hc3"}, {"se": "hc0", "cluster": "k"}])
def test_a_wide_factor_beside_absorbed_effects_equals_dummies(options, tmp_path):
    data = with_levels(1_500, 30).assign(k=np.arange(1_500) % 70)
    short = cf.fit("y ~ x + many | site + f", data, family="negbin", **options)
    long = cf.fit("y ~ x + many + factor(site) + f", data, family="negbin", **options)
    terms = short.coef.index
    pd.testing.assert_frame_equal(short.vcov, long.vcov.loc[terms, terms], rtol=1e-5, atol=1e-9)
    pd.testing.assert_frame_equal(short.influence(), long.influence(), rtol=1e-5)
    loaded = cf.load(short.save(tmp_path / "m.json"))
    pd.testing.assert_series_equal(loaded.predict(data), long.predict(), rtol=1e-6)
    assert short.check()["curvature"].p == pytest.approx(long.check()["curvature"].p, rel=1e-4)


@pytest.mark.parametrize("most_cells", [0, clusters.MOST_CELLS])
def test_the_jackknife_of_a_wide_factor_within_its_clusters(most_cells, monkeypatch):
    monkeypatch.setattr(clusters, "MOST_CELLS", most_cells)
    data = with_levels(1_500, 30)
    dummies = pd.get_dummies(data["many"], prefix="d", drop_first=True, dtype=float)
    coded = cf.fit("y ~ x + many | site", data)
    dense = cf.fit(f"y ~ x + {' + '.join(dummies)} | site", data.join(dummies))
    np.testing.assert_allclose(coded.se, dense.se, rtol=1e-6)


@pytest.mark.parametrize("formula", ["y ~ x + many", "y ~ x + many | site", "y ~ x | site + many"])
def test_nothing_is_as_large_as_rows_times_levels(formula):
    rows, levels = 60_000, 400
    data = with_levels(rows, levels).assign(site=np.arange(rows) % 500)
    tracemalloc.start()
    try:
        m = cf.fit(formula, data, family="poisson", se="hc3")
        str(m.summary()), m.predictions(data), m.influence(), m.marginal_effects()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * rows * levels / 2


@pytest.mark.parametrize("options", [{"family": "poisson"}, {"family": "negbin", "se": "hc3"}])
def test_columns_read_in_place_give_the_fit_of_a_copy(options):
    rng = np.random.default_rng(0)
    x = rng.normal(5, 1, (14, 30_000))
    y = rng.poisson(np.exp(0.2 * x[0] - 0.1 * x[3]) * rng.gamma(3, 1 / 3, 30_000))
    columns = {f"x{k}": own for k, own in enumerate(x)}
    shared, apart = (
        cf.fit("y ~ .", {"y": y} | own, **options)
        for own in (columns, {name: values.copy() for name, values in columns.items()})
    )
    kinds = [type(m.analysis.rows.blocks[0].matrix("mean")) for m in (shared, apart)]
    assert kinds == [BorrowedMatrix, Matrix]
    np.testing.assert_allclose([shared.coef, shared.se], [apart.coef, apart.se], rtol=1e-7, atol=1e-10)
    np.testing.assert_allclose(shared.influence(), apart.influence(), rtol=1e-5)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(shared)).predict(), apart.predict(), rtol=1e-9)


def test_bundled_factors_give_the_products_of_their_dummies():
    rng, rows = np.random.default_rng(1), 7_000
    terms = [Coded(rng.integers(size, size=rows), size) for size in (3, 5, 200, 2, 4, 4)]
    terms[4] = Coded(terms[4].codes, 4, rng.normal(size=rows))
    dense, weights = np.asfortranarray(rng.normal(size=(rows, 2))), rng.random(rows)
    matrix, other = (
        Matrix(dense, tuple(terms), np.arange(1, 220)),
        Matrix(dense, tuple(terms[:2]), np.arange(10)),
    )
    dummies = [own.weigh(np.eye(own.size)[own.codes].T).T for own in terms]
    full, theirs = np.hstack([*dummies, dense])[:, 1:], np.hstack([*dummies[:2], dense])
    assert len(matrix._bundles) == 4
    np.testing.assert_allclose(matrix.dot(weights[:219]), full @ weights[:219], atol=1e-12)
    np.testing.assert_allclose(matrix.totals(weights), weights @ full, atol=1e-9)
    np.testing.assert_allclose(matrix.cross(weights, matrix), full.T * weights @ full, atol=1e-9)
    np.testing.assert_allclose(matrix.cross(weights, other), full.T * weights @ theirs, atol=1e-9)


def test_terms_of_a_large_model_are_tested_as_by_refits():
    data = counts(60_000)
    m = cf.fit("y ~ x + z + f", data, family="poisson")
    smaller = {"x": "y ~ z + f", "z": "y ~ x + f", "f": "y ~ x + z"}
    falls = [cf.fit(own, data, family="poisson").deviance - m.deviance for own in smaller.values()]
    np.testing.assert_allclose(m.anova().loc[list(smaller), "deviance"], falls, rtol=1e-7, atol=1e-5)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {"family": "poisson", "exposure": "t", "weights": "w"}),
        ("y", {"family": cf.NegBin(theta=2), "frequency": "k"}),
        ("cbind(y, k)", {"family": "binomial"}),
    ],
)
def test_terms_in_order_are_tested_as_by_refits(response, options):
    """One term is weak, and one so strong that the whole model's information is no guide without it."""
    rng, rows = np.random.default_rng(3), 70_000
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=[*"abc"])
    data = data.assign(t=rng.uniform(1, 2, rows), w=rng.uniform(1, 2, rows), k=rng.integers(1, 4, rows))
    data["y"] = rng.poisson(np.exp(0.1 * data["a"] + 1.2 * data["b"] + 0.01 * data["c"]))
    fits = [cf.fit(f"{response} ~ {terms}", data, **options) for terms in ("1", "a", "a + b", "a + b + c")]
    falls = -np.diff([each.deviance for each in fits])
    np.testing.assert_allclose(fits[-1].anova(type=1)["deviance"], falls, rtol=1e-7, atol=1e-4)


def test_a_large_fit_has_the_stated_precision():
    data = with_levels(60_000, 120)
    m = cf.fit("y ~ x + many", data, family="poisson")
    columns = pd.get_dummies(data[["x", "many"]], columns=["many"], drop_first=True, dtype=float)
    columns = np.column_stack([np.ones(len(data)), columns])
    mean = np.exp(columns @ m.coef.to_numpy())
    covariance = np.linalg.inv(columns.T * mean @ columns)
    np.testing.assert_allclose(m.se, np.sqrt(covariance.diagonal()), rtol=5e-5)
    assert (abs(covariance @ ((data["y"] - mean) @ columns)) < 1e-4 * m.se).all()


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_many_quantiles_of_t_are_those_of_each(level):
    df = np.geomspace(1, 1e9, 2_000)
    np.testing.assert_allclose(critical(level, df), special.stdtrit(df, 0.5 + level / 2), rtol=1e-7)
