"""Do the checks hold their level, and find what is wrong? `python -m benchmarks.calibration_checks`

Every design has a normal predictor x, a two-level factor g, an exposure t, and unused columns. All is seeded.
"""

import argparse
import itertools
import zlib
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import countfit as cf

CHECKS = [
    "dispersion", "zeros", "fit", "outliers", "curvature", "omitted", "interaction", "exposure", "serial",
    "slopes", "group_zeros", "basis",
]  # fmt: skip


class Design(NamedTuple):
    counts: str  # a key of COUNTS
    effects: str  # keys of EFFECTS, joined by " + "
    model: str  # a key of MODELS
    rows: int = 200
    mean: float = 2.0
    uneven: bool = False  # whether exposures span 1,000-fold
    sites: int = 20


def underdispersed(rng, mean, _):
    trials = np.ceil(2 * mean).astype(int)
    return rng.binomial(trials, mean / trials)


def inflated_by_site(rng, mean, d):
    return rng.poisson(mean) * (rng.logistic(size=len(d)) > shared(rng, d["site"], 1.2) - 1)


def beta_binomial(rng, mean, d):
    chance = mean / (mean + 5)
    return rng.binomial(d["n"], rng.beta(6 * chance + 1e-9, 6 * (1 - chance)))


COUNTS = {
    "Poisson": lambda rng, mean, _: rng.poisson(mean),
    "NB2": lambda rng, mean, _: rng.poisson(mean * rng.gamma(2, 1 / 2, len(mean))),
    "NB1": lambda rng, mean, _: rng.poisson(rng.gamma(mean / 2, 2)),
    "zero-inflated": lambda rng, mean, _: rng.poisson(mean / 0.75) * (rng.random(len(mean)) < 0.75),
    "zeros by site": inflated_by_site,
    "underdispersed": underdispersed,
    "outlier": lambda rng, mean, _: rng.poisson(mean + (np.arange(len(mean)) == 0) * (4 + 3 * mean)),
    "binomial": lambda rng, mean, d: rng.binomial(d["n"], mean / (mean + 5)),
    "beta-binomial": beta_binomial,
}


def shared(rng, groups, sd):
    return rng.normal(0, sd, groups.max() + 1)[groups]


# What each adds to the log of the mean.
EFFECTS = {
    "": lambda rng, d: 0.0,
    "curve": lambda rng, d: 0.15 * (d["x"] ** 2 - 1),
    "bend": lambda rng, d: 0.6 * np.sin(d["x"]),
    "wave": lambda rng, d: 0.5 * np.sin(2 * d["x"]),
    "ripple": lambda rng, d: 0.5 * np.sin(7 * d["x"]),
    "column": lambda rng, d: 0.25 * d["spare"],
    "interaction": lambda rng, d: 0.4 * d["x"] * (d["g"].cat.codes - 0.5),
    "elasticity": lambda rng, d: -0.27 * np.log(d["t"]),
    "serial": lambda rng, d: lfilter([1], [1, -0.7], rng.normal(0, 0.35, len(d))),
    "sites": lambda rng, d: shared(rng, d["site"], 0.5),
    "slopes": lambda rng, d: shared(rng, d["site"], 0.3) * d["x"],
    "regions": lambda rng, d: shared(rng, d["region"], 0.6),
    "plots": lambda rng, d: shared(rng, 3 * d["site"] + d["plot"], 0.4),
}

COUNT, TOTAL = "y ~ x + g + offset(log(t))", "cbind(y, n - y) ~ x + g"
MODELS = {
    "poisson": (COUNT, {"family": "poisson"}),
    "negbin": (COUNT, {"family": "negbin"}),
    "quasipoisson": (COUNT, {"family": "quasipoisson"}),
    "inflated": (COUNT, {"family": "poisson", "inflation": "~ 1"}),
    "default": (COUNT, {}),
    "binomial": (TOTAL, {"family": "binomial"}),
    "betabinomial": (TOTAL, {"family": "betabinomial"}),
    "smooth": ("y ~ s(x) + g + offset(log(t))", {}),
    "smooth k=4": ("y ~ s(x, k = 4) + g + offset(log(t))", {}),
    "mixed smooth": ("y ~ s(x) + g + offset(log(t)) + (1 | site)", {}),
    "clustered": (COUNT, {"cluster": "site"}),
    "time=": (COUNT, {"time": "day"}),
    "absorbed": (f"{COUNT} | site", {}),
    "mixed": (f"{COUNT} + (1 | site)", {}),
    "mixed poisson": (f"{COUNT} + (1 | site)", {"family": "poisson"}),
    "mixed slopes": (f"{COUNT} + (1 + x | site)", {}),
    "mixed nested": (f"{COUNT} + (1 | site/plot)", {}),
    "mixed inflated": (f"{COUNT} + (1 | site)", {"family": "poisson", "inflation": "~ 1"}),
    "mixed binomial": (f"{TOTAL} + (1 | site)", {}),
}


def table(rng, design):
    rows, site = design.rows, rng.permutation(design.rows) % design.sites
    d = pd.DataFrame({
        "x": rng.normal(size=rows),
        "g": pd.Categorical.from_codes(np.arange(rows) % 2, ["a", "b"]),
        "t": 10 ** rng.uniform(-3, 0, rows) / 0.1446 if design.uneven else rng.uniform(0.5, 1.5, rows),
        "n": rng.integers(2, 30, rows),
        "spare": rng.normal(size=rows),
        "site": site,
        "region": site % 10,
        "plot": rng.integers(3, size=rows),
        "day": np.arange(rows),
    })  # fmt: skip
    extra = sum(EFFECTS[name](rng, d) for name in design.effects.split(" + "))
    mean = design.mean * np.exp(0.4 * d["x"] + 0.3 * d["g"].cat.codes - 0.24 + extra).to_numpy()
    mean = mean if "binomial" in design.counts else mean * d["t"].to_numpy()
    counts = COUNTS[design.counts](rng, mean, d)
    return d.assign(y=counts) if np.any(counts) else table(rng, design)


def firing(design, replicates):
    """How often each check fires and the verdict finds a problem, in percent; and the commonest step."""
    rng, (formula, options) = np.random.default_rng(zlib.crc32(repr(design).encode())), MODELS[design.model]
    found, steps = [], []
    for seed in range(replicates):
        checks = cf.fit(formula, table(rng, design), **options).check(seed=seed)
        fired = {name: np.nan if np.isnan(each.p) else each.fired for name, each in checks.items()}
        found.append(fired | {"verdict": not checks.passed})
        if not checks.passed:
            steps.append(" ".join(map(str, checks.next_step.changes.values())) or "no refit")
    shares = 100 * pd.DataFrame(found, columns=[*CHECKS, "verdict"], dtype=float).mean()
    commonest = pd.Series(steps, dtype=str).value_counts(normalize=True).head(1)
    step = "".join(f"`{step}` ({share:.0%})".replace("|", "\\|") for step, share in commonest.items())
    return design._asdict() | dict(shares) | {"next step": step}


def true_models(grouped):
    if not grouped:
        pairs = [
            ("Poisson", "poisson"),
            ("NB2", "negbin"),
            ("NB1", "quasipoisson"),
            ("zero-inflated", "inflated"),
            ("NB2", "default"),
            ("binomial", "binomial"),
            ("beta-binomial", "betabinomial"),
        ]
        shapes = [
            (20, 5, False),
            (50, 0.5, False),
            (50, 20, True),
            (200, 0.2, True),
            (200, 2, False),
            (1000, 20, True),
        ]
        kinds = [(counts, "", model) for counts, model in pairs]
        kinds += [("Poisson", "bend", "smooth"), ("NB2", "bend", "smooth")]
        return [Design(*kind, *shape) for kind, shape in itertools.product(kinds, shapes)]
    shapes = [(200, 3, False, 10), (300, 0.5, False, 75), (600, 10, True, 30)]
    kinds = [
        ("Poisson", "sites", "absorbed"),
        ("NB2", "sites", "absorbed"),
        ("Poisson", "sites", "mixed poisson"),
        ("NB2", "sites", "mixed"),
        ("binomial", "sites", "mixed binomial"),
        ("zero-inflated", "sites", "mixed inflated"),
        ("Poisson", "sites + slopes", "mixed slopes"),
        ("Poisson", "sites + plots", "mixed nested"),
        ("Poisson", "sites + bend", "mixed smooth"),
    ]
    return [Design(*kind, *shape) for kind, shape in itertools.product(kinds, shapes)]


FLAWED = [
    *(Design(counts, "", "poisson") for counts in ("NB2", "underdispersed", "zero-inflated", "outlier")),
    *(
        Design("Poisson", effects, "poisson")
        for effects in ("curve", "column", "interaction", "serial", "sites")
    ),
    Design("Poisson", "elasticity", "poisson", uneven=True),
    *(Design(counts, "", "negbin", 200, 8, True) for counts in ("zero-inflated", "NB1")),
    Design("beta-binomial", "", "binomial"),
    Design("Poisson", "wave", "default"),
    Design("Poisson", "wave", "smooth k=4", 400),
    Design("Poisson", "ripple", "smooth", 400),
    Design("Poisson", "wave + interaction", "smooth"),
]
FLAWED_GROUPED = [
    *(
        Design("Poisson", f"sites + {flaw}", "mixed", 400, 3, False, 40)
        for flaw in ("slopes", "regions", "plots")
    ),
    Design("NB2", "sites", "mixed poisson", 400, 3, False, 40),
    Design("zeros by site", "sites", "mixed inflated", 400, 3, False, 40),
    Design("NB2", "sites + curve", "absorbed", 400, 3, False, 40),
]


def show(title, found):
    print(f"\n{title}\n")
    found = found.dropna(axis=1, how="all")
    for cells in (found.columns, ["---"] * found.shape[1], *found.itertuples(index=False)):
        words = (
            "" if cell != cell else f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells
        )
        print("| " + " | ".join(words) + " |", flush=True)


def main():
    studies = {
        "level": true_models(False),
        "grouped-level": true_models(True),
        "power": FLAWED,
        "grouped-power": FLAWED_GROUPED,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--replicates", type=int, default=300)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--model", default="", help="only the models whose name has this in it")
    parser.add_argument("--all", action="store_true", help="show every design")
    args = parser.parse_args()
    with ProcessPoolExecutor(args.workers) as pool:
        for name in args.studies:
            designs = [design for design in studies[name] if args.model in design.model]
            found = pd.DataFrame(pool.map(firing, designs, itertools.repeat(args.replicates)))
            figures = [*CHECKS, "verdict"]
            if "power" in name:
                found = found[["counts", "effects", "model", *figures, "next step"]]
            elif not args.all:
                by_model = found.groupby(["counts", "model"], sort=False)[figures]
                found = by_model.mean().reset_index()
            show(name, found.round(dict.fromkeys(figures, 1)))


if __name__ == "__main__":
    main()
