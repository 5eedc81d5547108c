"""Do default intervals cover on independent rows? `python -m benchmarks.calibration`

Every design has a normal predictor and a two-level factor. All is seeded.
"""

import argparse
import itertools
import zlib
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import countfit as cf

TRUTH = {"x": 0.4, "g[T.b]": 0.3}
FORMULA = "y ~ x + g"


def underdispersed(rng, mean):
    trials = np.ceil(2 * mean).astype(int)
    return rng.binomial(trials, mean / trials)


COUNTS = {
    "Poisson": lambda rng, mean: rng.poisson(mean),
    "NB2": lambda rng, mean: rng.poisson(mean * rng.gamma(2, 1 / 2, len(mean))),
    "NB1": lambda rng, mean: rng.poisson(rng.gamma(mean / 2, 2)),
    "log-normal": lambda rng, mean: rng.poisson(mean * rng.lognormal(-0.18, 0.6, len(mean))),
    "zero-inflated": lambda rng, mean: rng.poisson(mean / 0.75) * (rng.random(len(mean)) < 0.75),
    "underdispersed": underdispersed,
}


def generator(*settings):
    return np.random.default_rng(zlib.crc32(repr(settings).encode()))


def design(rng, rows, level, uneven):
    """Predictors, and means that average about `level`. Uneven exposures span 1,000-fold."""
    x, second = rng.normal(size=rows), np.arange(rows) % 2
    exposure = 10 ** rng.uniform(-3, 0, rows) / 0.1446 if uneven else np.ones(rows)
    mean = level * exposure * np.exp(TRUTH["x"] * x + TRUTH["g[T.b]"] * second - 0.24)
    return {"x": x, "g": pd.Categorical.from_codes(second, ["a", "b"]), "t": exposure}, mean


def coverage(settings):
    kind, rows, level, uneven, replicates = settings
    rng, covered, poisson, kept = generator(*settings[:4]), [], [], 0
    for _ in range(replicates):
        data, mean = design(rng, rows, level, uneven)
        data["y"] = COUNTS[kind](rng, mean)
        m = cf.fit(FORMULA, data, exposure="t")
        table = m.coefficients()
        covered += [table.at[k, "lower"] <= v <= table.at[k, "upper"] for k, v in TRUTH.items()]
        plain = cf.fit(FORMULA, data, exposure="t", family="poisson")
        poisson += [abs(plain.coef[k] - v) <= 1.96 * plain.se[k] for k, v in TRUTH.items()]
        kept += m.family.name == "poisson"
    shares = {"default": np.mean(covered), "poisson": np.mean(poisson), "kept": kept / replicates}
    return {"counts": kind, "rows": rows, "mean": level, "uneven": uneven} | {
        k: 100 * v for k, v in shares.items()
    }


def spans(table, by, columns):
    """Lowest to highest percentage over the designs."""
    return table.groupby(by, sort=False)[columns].agg(
        lambda values: f"{values.min():.1f} to {values.max():.1f}"
    )


def show(title, table):
    table = table.reset_index()
    print(f"\n{title}\n")
    for cells in (table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)):
        print(
            "| " + " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells) + " |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--all", action="store_true", help="show every design")
    args = parser.parse_args()
    designs = itertools.product(COUNTS, (40, 200, 1000), (1, 10), (False, True), [args.replicates])
    with ProcessPoolExecutor(args.workers) as pool:
        table = pd.DataFrame(pool.map(coverage, designs))
    summary = spans(table, ["counts", "rows"], ["default", "poisson", "kept"])
    show("Coverage of 95% intervals, and how often Poisson is kept", table if args.all else summary)


if __name__ == "__main__":
    main()
