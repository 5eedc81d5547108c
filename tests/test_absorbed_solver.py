"""Every route to the absorbed effects gives least squares on their dummies."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import counts

import countfit as cf
from countfit.design.coded import Coded
from countfit.latent import absorbed_links, absorbed_solver
from countfit.latent.absorbed_solver import EffectSystem

ROUTES = {
    "small, from full links": {"SPARSE_COST": 1e9},
    "small, from sparse links": {"_forming_work": (0, 1)},
    "iteration": {"_is_small": False, "PATIENCE": 10**6},
    "sparse factorisation": {"_is_small": False, "PATIENCE": 0, "LONG_PATIENCE": 0},
}


def take(route, patch):
    for name, value in ROUTES[route].items():
        patch.setattr(EffectSystem if name.startswith("_") else absorbed_solver, name, value)


@pytest.mark.parametrize("route", ROUTES)
@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    sizes=st.lists(st.integers(2, 40), min_size=2, max_size=4),
    full_table=st.sampled_from([0, 2, 1_000]),
    slice_cells=st.sampled_from([10**6, 50]),
    seed=st.integers(0, 1_000),
)
def test_fitted_values_are_those_of_dummies(route, sizes, full_table, slice_cells, seed):
    rng = np.random.default_rng(seed)
    factors = [Coded(rng.permutation(np.arange(300) % size), size) for size in sizes]
    weights, y = rng.lognormal(size=300), rng.normal(size=300)
    dummies = np.hstack([np.eye(factor.size)[factor.codes] for factor in factors])
    expected = dummies @ np.linalg.lstsq(dummies * np.sqrt(weights)[:, None], y * np.sqrt(weights))[0]
    with pytest.MonkeyPatch.context() as patch:
        take(route, patch)
        patch.setattr(absorbed_links, "FULL_TABLE", full_table)
        patch.setattr(absorbed_links, "THREAD_CELLS", slice_cells)
        patch.setattr(absorbed_links, "MOST_SLICE_CELLS", slice_cells)
        system, totals = EffectSystem.of(factors, weights), (weights * y) @ dummies
        effects = system.solve(totals)
        np.testing.assert_allclose(dummies @ effects, expected, atol=1e-6)
        np.testing.assert_allclose(system.times(effects), totals, atol=1e-6)


@pytest.mark.parametrize("route", ROUTES)
def test_a_fit_is_that_of_dummies(route, monkeypatch):
    take(route, monkeypatch)
    data = counts().assign(g=np.arange(300) % 37, idle=np.arange(300) % 37 * 0.3)
    short = cf.fit("y ~ x + idle | g + f + site", data, se="model")
    long = cf.fit("y ~ x + factor(g) + f + factor(site)", data, family="poisson")
    assert (short.coef["x"], short.se["x"]) == pytest.approx((long.coef["x"], long.se["x"]), rel=1e-6)
    assert np.isnan(short.coef["idle"])


def test_a_column_that_the_effects_nearly_explain_keeps_its_error():
    rng, rows = np.random.default_rng(0), 25_000
    data = pd.DataFrame({"a": rng.integers(5_000, size=rows), "b": rng.integers(600, size=rows)})
    data = data.assign(y=rng.poisson(5, rows), own=1e-3 * rng.normal(size=rows))
    data["x"] = data["own"] + rng.normal(size=600)[data["b"]]
    hidden, plain = (cf.fit(f"y ~ {name} | a + b", data, se="model").se[name] for name in ("x", "own"))
    assert hidden == pytest.approx(plain, rel=2e-5)
