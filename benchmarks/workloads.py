"""Seeded tables to fit, with correlated, unevenly scaled columns and uneven level sizes."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Workload:
    """`cf.fit(formula, data, **options)`, with the terms kept apart for peers that take no formula."""

    data: pd.DataFrame
    options: dict
    numeric: list[str]
    factors: list[str] = field(default_factory=list)
    absorbed: list[str] = field(default_factory=list)
    group: str | None = None

    @property
    def formula(self):
        formula = "y ~ " + " + ".join(self.numeric + self.factors)
        if self.absorbed:
            formula += " | " + " + ".join(self.absorbed)
        if self.group:
            formula += f" + (1 | {self.group})"
        return formula


class Table:
    """Builds columns and their linear predictor together.

    The seed changes the rows but not the true model, so tables of several seeds are parts of one data set.
    """

    def __init__(self, rows, seed, mean):
        self.rows = rows
        self.truth = np.random.default_rng(0)
        self.rng = np.random.default_rng([1, seed])
        self.columns = {}
        self.eta = np.full(rows, np.log(mean))

    def add_numeric(self, count, shared=0.0):
        """Add x0, x1, ...: neighbours correlate at 0.6, scales span 100-fold, and none is centred."""
        names = [f"x{j}" for j in range(count)]
        z = self.rng.standard_normal(self.rows)
        for name in names:
            z = 0.6 * z + 0.8 * self.rng.standard_normal(self.rows)
            scale, centre = 10 ** self.truth.uniform(-1, 1), self.truth.uniform(-2, 2)
            self.columns[name] = scale * (z + shared + centre)
            self.eta += self.truth.normal(0, 0.4 / np.sqrt(count)) * (z + shared)
        return names

    def draw_levels(self, levels):
        shares = self.truth.permutation(np.arange(1, levels + 1) ** -0.7)
        return self.rng.choice(levels, self.rows, p=shares / shares.sum())

    def add_factor(self, name, levels, sd=0.2, codes=None):
        """Add a categorical column and return each row's effect."""
        codes = self.draw_levels(levels) if codes is None else codes
        # Padded labels sort as their codes do, so every package takes the same reference level.
        labels = [f"{name}_{k:0{len(str(levels))}}" for k in range(levels)]
        self.columns[name] = pd.Categorical.from_codes(codes, labels).remove_unused_categories()
        effects = self.truth.normal(0, sd, levels)[codes]
        self.eta += effects
        return effects

    def add_factors(self, sizes):
        names = [f"f{j}" for j in range(len(sizes))]
        for name, levels in zip(names, sizes, strict=True):
            self.add_factor(name, levels)
        return names

    def counts(self, theta=None):
        frailty = 1.0 if theta is None else self.rng.gamma(theta, 1 / theta, self.rows)
        return self.rng.poisson(np.exp(self.eta) * frailty)

    def frame(self, y):
        return pd.DataFrame({"y": y, **self.columns})


def _plain(rows, seed, numeric, factors=(), theta=None):
    table = Table(rows, seed, mean=2.0)
    terms = table.add_numeric(numeric), table.add_factors(factors)
    return Workload(table.frame(table.counts(theta)), {"family": "negbin" if theta else "poisson"}, *terms)


def _claims(rows, seed):
    table = Table(rows, seed, mean=0.2)
    terms = table.add_numeric(5), table.add_factors([4, 8, 12, 24, 50, 100])
    table.columns["years"] = np.minimum(table.rng.uniform(0.02, 1.5, rows), 1.0)
    table.eta += np.log(table.columns["years"])
    return Workload(table.frame(table.counts()), {"family": "poisson", "exposure": "years"}, *terms)


def _zinb(rows, seed):
    table = Table(rows, seed, mean=3.0)
    terms = table.add_numeric(8), table.add_factors([10])
    x = table.columns["x0"]
    structural = table.rng.logistic(size=rows) < -1 + 0.7 * (x - x.mean()) / x.std()
    y = np.where(structural, 0, table.counts(theta=2.0))
    return Workload(table.frame(y), {"family": "negbin", "inflation": "~ x0"}, *terms)


def _compois(rows, seed, nu=1.6):
    table = Table(rows, seed, mean=3.0)
    terms = table.add_numeric(3), table.add_factors([4])
    # Rate exp(nu * eta) gives a mean near exp(eta); adding Gumbel noise and taking the largest draws a count.
    counts = np.arange(80)
    log_factorial = np.log(np.maximum(counts, 1)).cumsum()
    log_mass = nu * (np.outer(table.eta, counts) - log_factorial)
    y = (log_mass + table.rng.gumbel(size=log_mass.shape)).argmax(axis=1)
    return Workload(table.frame(y), {"family": "compois"}, *terms)


def _mixed(rows, seed):
    table = Table(rows, seed, mean=2.0)
    numeric = table.add_numeric(4)
    table.add_factor("site", max(rows // 40, 5), sd=0.5)
    return Workload(table.frame(table.counts(theta=2.0)), {"family": "negbin"}, numeric, group="site")


def _absorbing(table, effects, absorbed):
    # Regressors that correlate with the effects are the reason to absorb them, and are slower to demean.
    numeric = table.add_numeric(3, shared=effects)
    # The plain cluster sandwich is the one estimator that every peer has.
    options = {"family": "poisson", "se": "hc0", "cluster": absorbed[0]}
    return Workload(table.frame(table.counts()), options, numeric, absorbed=absorbed)


def _panel(rows, seed):
    table = Table(rows, seed, mean=2.0)
    effects = table.add_factor("firm", max(rows // 50, 5), sd=0.5)
    effects += table.add_factor("period", max(rows // 2000, 5), sd=0.3)
    return _absorbing(table, effects, ["firm", "period"])


def _weak_panel(rows, seed):
    """Workers seen ten times on average, with 3% of rows spent at a firm near their own on a ring."""
    table = Table(rows, seed, mean=2.0)
    workers, firms = max(rows // 10, 5), max(rows // 200, 5)
    worker = table.draw_levels(workers)
    home = table.draw_levels(firms)[worker]
    step = (table.rng.random(rows) < 0.03) * table.rng.choice([-3, -2, -1, 1, 2, 3], rows)
    effects = table.add_factor("worker", workers, sd=0.5, codes=worker)
    effects += table.add_factor("firm", firms, sd=0.3, codes=(home + step) % firms)
    return _absorbing(table, effects, ["worker", "firm"])


WORKLOADS = {
    "dense": (1_000_000, partial(_plain, numeric=30)),
    "wide": (100_000, partial(_plain, numeric=300)),
    "claims": (1_000_000, _claims),
    "nb": (1_000_000, partial(_plain, numeric=10, factors=[8, 25], theta=1.5)),
    "zinb": (200_000, _zinb),
    "panel": (1_000_000, _panel),
    "weak-panel": (1_000_000, _weak_panel),
    "small": (200, partial(_plain, numeric=2, factors=[3])),
    "small-nb": (200, partial(_plain, numeric=2, factors=[3], theta=1.5)),
    "compois": (5_000, _compois),
    "mixed": (200_000, _mixed),
}


def workload(name, scale=1.0, seed=0):
    """The named workload with `scale` times its rows (at least 200). Groups scale with the rows."""
    rows, build = WORKLOADS[name]
    return build(max(round(rows * scale), 200), seed)
