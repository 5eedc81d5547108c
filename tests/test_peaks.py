"""Which peak of the likelihood is reported."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import countfit as cf

BEYOND = {"x": [-3.0, 3.0, -3.0, 3.0], "g": list("uuvv")}


def no_inflation(seed, rows=200):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.normal(size=rows), "g": rng.choice(["u", "v"], rows), "s": rng.integers(10, size=rows)}
    )
    return data.assign(
        y=rng.poisson(np.exp(0.7 + 0.3 * data["x"] + 0.4 * np.sin(data["s"])) * rng.gamma(2, 0.5, rows))
    )


@pytest.mark.parametrize(
    ("formula", "inflation", "seeds"),
    [
        ("y ~ x + g", "~ x + g", [0, 1, 8]),
        ("y ~ x + g", "~ poly(x, 2)", [15]),
        ("y ~ x + g", "~ s(x)", [6, 10]),
        ("y ~ s(x) + g", "~ x + g", [0]),
        ("y ~ x + g + (1 | s)", "~ x + g", [0]),
    ],
)
def test_a_few_zeros_at_the_edge_make_no_step(formula, inflation, seeds):
    fits = [cf.fit(formula, no_inflation(seed), family="negbin", inflation=inflation) for seed in seeds]
    for m in fits:
        assert m.predict(BEYOND, "zero").max() < 0.9
        assert m.predictions(BEYOND)["count_upper"].min() > 0
    assert any("without such a step" in note for m in fits for note in m.notes)


@pytest.mark.parametrize("inflation", ["~ x", "~ s(x)"])
def test_a_real_step_is_kept(inflation):
    data = no_inflation(0, 500)
    data["y"] *= np.random.default_rng(1).random(500) > expit(8 * (data["x"] - 0.5))
    m = cf.fit("y ~ x", data, family="negbin", inflation=inflation)
    low, high = m.predict({"x": [-0.5, 1.5]}, "zero")
    assert low < 0.1 < 0.95 < high
    assert not any("step" in note for note in m.notes)


@pytest.mark.parametrize(("seed", "family"), [(0, "negbin"), (3, "negbin1"), (8, "poisson")])
def test_dask_finds_the_peak_that_memory_finds(seed, family):
    data = no_inflation(seed).sort_values("x", ignore_index=True)
    here, there = (
        cf.fit("y ~ x", each, family=family, inflation="~ x * g") for each in (data, dd.from_pandas(data, 3))
    )
    assert there.loglik == pytest.approx(here.loglik, abs=1e-6)


@pytest.mark.parametrize("random", ["(1 | g)", "(1 | g) + (1 | h)"])
def test_a_deviation_of_zero_is_compared_with_an_inner_peak(random):
    """Two large groups that agree make a peak at zero, and small ones that do not make a higher one."""
    small = [0, 0, 0, 1, 0, 9, 10, 8, 0, 11]
    data = pd.DataFrame({"y": [3] * 400 + small, "g": [*[0, 1] * 200, *range(2, 12)]})
    data = pd.concat([data.assign(h=0), data.assign(h=1, g=data["g"] + 12)])
    m, plain = (cf.fit(f"y ~ 1{more}", data, family="poisson") for more in (f" + {random}", ""))
    assert m.group_variation()["estimate"].iloc[0] > 0.5
    assert m.loglik > plain.loglik + 5
