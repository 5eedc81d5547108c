"""Tables as users have them, which no fast path was tuned to. All have text columns, not categoricals."""

import numpy as np
import pandas as pd

from benchmarks.workloads import Table

MAIN = "y ~ x0 + x1 + x2 + region + plan"
FORMULAS = {
    "text": MAIN,
    "polars": MAIN,
    "arrow": MAIN,
    "missing": MAIN,
    "narrow-types": MAIN,
    "large-counts": MAIN,
    "sorted": MAIN,
    "factor-by-factor": "y ~ x0 + region * plan",
    "factor-by-numeric": "y ~ x0 + region * x1 + plan",
    "splines": "y ~ bs(x0, df=6) + x1 + region + plan",
    "all-factor": "y ~ region + plan + band",
}


def make(name, rows):
    """The named input in pandas. Its counts are overdispersed, with some excess zeros and a site effect."""
    table = Table(rows, seed=0, mean=50_000 if name == "large-counts" else 3.0)
    numeric = table.add_numeric(3)
    factors = {"region": 8, "plan": 3, "band": 5, "site": max(rows // 100, 10)}
    for factor, levels in factors.items():
        table.add_factor(factor, levels)
    y = table.counts(theta=3.0)
    if name != "large-counts":
        y[table.rng.random(rows) < 0.1] = 0
    data = table.frame(y).astype(dict.fromkeys(factors, str))

    if name == "missing":
        for column in ("x0", "x2", "region"):
            data[column] = data[column].mask(table.rng.random(rows) < 0.03)
    elif name == "narrow-types":
        data["x2"] = (10 * data["x2"] / data["x2"].std()).round()
        data = data.astype(dict.fromkeys(numeric, np.float32) | {"x2": np.int16, "y": np.int32})
    elif name == "sorted":
        data = data.sort_values(["region", "plan", "y"], ignore_index=True)
    return data


def load(name, path):
    """The input saved at `path`, in the kind of frame that its name asks for."""
    if name == "polars":
        import polars as pl

        return pl.read_parquet(path)
    if name == "arrow":
        import pyarrow.parquet as pq

        return pq.read_table(path)
    return pd.read_parquet(path)
