"""Seeded data for tests."""

import dask.dataframe as dd
import numpy as np
import pandas as pd

import countfit as cf

# One model of each kind, as a formula and options.
MODELS = {
    "poisson": ("y ~ x + f", {"family": "poisson", "exposure": "t"}),
    "auto": ("y ~ x * f + z", {"exposure": "t"}),
    "quasipoisson": ("y ~ x + f", {"family": "quasipoisson", "weights": "w"}),
    "negbin": ("y ~ scale(x) + poly(z, 2) + f", {"family": "negbin"}),
    "splines": ("y ~ ns(x, 3) + bs(z, df = 5)", {"family": "negbin", "se": "hc0"}),
    "sqrt": ("y ~ x + f", {"family": "poisson", "link": "sqrt"}),
    "negbin1": ("y ~ x + f", {"family": "negbin1", "se": "hc3"}),
    "genpois": ("y ~ x", {"family": "genpois"}),
    "compois": ("y ~ x", {"family": "compois", "se": "hc0"}),
    "dispersion": ("y ~ x", {"family": "negbin", "dispersion": "~ f"}),
    "inflated": ("y ~ x + f", {"family": "negbin", "inflation": "~ z", "exposure": "t"}),
    "hurdle": ("y ~ x", {"family": "negbin", "hurdle": "~ z + f", "cluster": "site"}),
    "truncated": ("I(y + 1) ~ x", {"family": "poisson", "truncated": True}),
    "clustered": ("y ~ x + f", {"family": "poisson", "cluster": "site"}),
    "binomial": ("I(y > 1) ~ x + f", {"family": "binomial"}),
    "gaussian": ("y ~ x + f", {"family": "gaussian"}),
    "absorbed": ("y ~ x + z | site + f", {}),
    "mixed": ("y ~ x + f + (1 | site)", {"family": "negbin"}),
}


def counts(rows=300, seed=0):
    """Overdispersed counts with extra zeros, an exposure, weights and groups."""
    rng = np.random.default_rng(seed)
    x, z, t = rng.normal(size=rows), rng.uniform(-1, 2, rows), rng.uniform(0.5, 2, rows)
    level, site = rng.choice(3, rows, p=[0.5, 0.3, 0.2]), rng.integers(15, size=rows)
    mean = t * np.exp(1 + 0.4 * x + 0.3 * level + 0.4 * np.sin(site))
    y = rng.poisson(mean * rng.gamma(3, 1 / 3, rows)) * (rng.random(rows) > 1 / (1 + np.exp(2 - z)))
    columns = {"y": y, "x": x, "z": z, "t": t, "f": np.array(list("abc"))[level], "site": site}
    return pd.DataFrame(columns | {"w": rng.uniform(0.5, 3, rows)})


def assert_same_fit(one, other, rel=1e-7):
    for name in ("coef", "se"):
        pd.testing.assert_series_equal(getattr(one, name), getattr(other, name), rtol=rel, atol=rel / 10)
    names = (
        "nobs",
        "df_resid",
        "loglik",
        "aic",
        "bic",
        "deviance",
        "null_deviance",
        "dispersion",
        "group_sd",
    )
    np.testing.assert_allclose(*([getattr(m, name) for name in names] for m in (one, other)), rtol=rel)


# What to add to a formula, and the options, for each way of fitting it.
KINDS = {
    "poisson": ("", {"family": "poisson"}),
    "auto": ("", {}),
    "clustered": ("", {"cluster": "site"}),
    "absorbed": (" | site", {}),
    "mixed": (" + (1 | site)", {}),
    "slopes": (" + (1 + x | site)", {"family": "poisson"}),
    "smooth": (" + s(x)", {}),
    "inflated": ("", {"inflation": "~ 1"}),
    "dask": ("", {}),
}


def fit_kind(kind, formula, data, **more):
    tail, options = KINDS[kind]
    return cf.fit(formula + tail, dd.from_pandas(data, 2) if kind == "dask" else data, **options | more)
