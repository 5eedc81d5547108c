"""Do default intervals cover, and do the checks hold their level? `python -m benchmarks.calibration`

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
CHECKS = ["dispersion", "zeros", "fit", "outliers", "curvature", "omitted"]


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


def flawed(rng, flaw, data, mean):
    """Counts from which a Poisson fit is missing one thing."""
    if flaw in COUNTS:
        return COUNTS[flaw](rng, mean)
    if flaw == "outlier":
        return rng.poisson(mean + (np.arange(len(mean)) == 0) * (4 + 3 * mean))
    extra = {"curve": 0.15 * (data["x"] ** 2 - 1), "omitted column": 0.25 * data["spare"]}[flaw]
    return rng.poisson(mean * np.exp(extra))


def firing(settings):
    flaw, family, rows, level, uneven, replicates = settings
    rng, fired = generator(*settings[:5]), np.zeros(len(CHECKS))
    options = {"family": "poisson", "inflation": "~ 1"} if family == "inflated" else {"family": family}
    for seed in range(replicates):
        data, mean = design(rng, rows, level, uneven)
        data |= {
            "spare": rng.normal(size=rows),
            "size": rng.lognormal(size=rows),
            "site": rng.integers(20, size=rows),
        }
        data["y"] = np.zeros(rows)
        while not data["y"].any():  # with no events at all there is no model to check
            data["y"] = flawed(rng, flaw, data, mean)
        checks = cf.fit(FORMULA, data, exposure="t", **options).check(seed=seed)
        fired += [checks[name].fired for name in CHECKS]
    names = {"counts": flaw, "fitted": family, "rows": rows, "mean": level, "uneven": uneven}
    return names | dict(zip(CHECKS, 100 * fired / replicates, strict=True))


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
    parser.add_argument("studies", nargs="*", default=["coverage", "level", "power"])
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--all", action="store_true", help="show every design")
    args = parser.parse_args()
    both, count = (False, True), [args.replicates]
    with ProcessPoolExecutor(args.workers) as pool:
        if "coverage" in args.studies:
            table = pd.DataFrame(
                pool.map(coverage, itertools.product(COUNTS, (40, 200, 1000), (1, 10), both, count))
            )
            summary = spans(table, ["counts", "rows"], ["default", "poisson", "kept"])
            show("Coverage of 95% intervals, and how often Poisson is kept", table if args.all else summary)
        if "level" in args.studies:
            pairs = [
                ("Poisson", "poisson"),
                ("NB2", "negbin"),
                ("NB1", "quasipoisson"),
                ("zero-inflated", "inflated"),
            ]
            designs = [
                (*pair, *rest)
                for pair in pairs
                for rest in itertools.product([200], (0.2, 2, 20), both, count)
            ]
            designs += [
                (*pair, *rest)
                for pair in pairs[:2]
                for rest in itertools.product((50, 1000), (0.2, 20), both, count)
            ]
            table = pd.DataFrame(pool.map(firing, designs))
            show(
                "False alarms on true models",
                table if args.all else spans(table, ["counts", "fitted"], CHECKS),
            )
        if "power" in args.studies:
            flaws = ["NB2", "underdispersed", "zero-inflated", "outlier", "curve", "omitted column"]
            designs = [(flaw, "poisson", 200, 2, False, *count) for flaw in flaws]
            designs += [(flaw, "negbin", 200, 8, True, *count) for flaw in ("zero-inflated", "NB1")]
            table = pd.DataFrame(pool.map(firing, designs))
            show("Power at 200 rows", table.set_index(["counts", "fitted"])[CHECKS])


if __name__ == "__main__":
    main()
