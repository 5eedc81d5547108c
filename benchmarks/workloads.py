"""Tables to fit, whose shapes are drawn from a seed: rows, columns, levels and their unevenness, and mean."""

from dataclasses import dataclass, field, replace
from zlib import crc32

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
    latent: list[str] = field(default_factory=list)  # random terms and smooths, as a formula has them

    @property
    def formula(self):
        formula = "y ~ " + " + ".join(self.numeric + self.factors + self.latent)
        if self.absorbed:
            formula += " | " + " + ".join(self.absorbed)
        return formula

    @property
    def shape(self):
        levels = [str(own.nunique()) for _, own in self.data.select_dtypes("category").items()]
        columns = f"{len(self.numeric)} numeric" + f", levels {' '.join(levels)}" * bool(levels)
        return f"{len(self.data):,} rows, {columns}, mean {self.data['y'].mean():.2g}"


class Table:
    """Builds columns and their linear predictor together.

    `truth` draws the true model and `seed` the rows, so tables of several seeds are parts of one data set.
    """

    def __init__(self, rows, seed, mean, truth=None, unevenness=0.7):
        self.rows, self.unevenness = rows, unevenness
        self.truth = truth or np.random.default_rng(0)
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
        shares = self.truth.permutation(np.arange(1, levels + 1) ** -self.unevenness)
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


class Shape:
    """Draws sizes evenly on the log scale."""

    def __init__(self, name, number, scale, rows, seed):
        self.rng = np.random.default_rng([crc32(name.encode()), number])
        self.scale, self.rows, self.seed = scale, rows, seed

    def between(self, low, high):
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def count(self, low, high):
        return round(self.between(low, high))

    def levels(self, table, low, high):
        """For a factor with from `low` to `high` rows in an average level."""
        return max(round(table.rows / self.between(low, high)), 5)

    def table(self, rows, mean):
        drawn = max(round(self.count(*rows) * self.scale), min(rows[0], 200))
        return Table(self.rows or drawn, self.seed, self.between(*mean), self.rng, self.rng.uniform(0, 1))

    def theta(self):
        return self.between(0.7, 6)


def _plain(table, numeric, factors=(), theta=None):
    terms = table.add_numeric(numeric), table.add_factors(factors)
    options = {"family": "negbin" if theta else "poisson"}
    if "years" in table.columns:
        options["exposure"] = "years"
    return Workload(table.frame(table.counts(theta)), options, *terms)


def _exposed(table):
    table.columns["years"] = np.minimum(table.rng.uniform(0.02, 1.5, table.rows), 1.0)
    table.eta += np.log(table.columns["years"])
    return table


def _dense(shape):
    return _plain(shape.table((300_000, 1_200_000), (0.2, 5)), shape.count(20, 70))


def _wide(shape):
    return _plain(shape.table((40_000, 150_000), (0.3, 10)), shape.count(150, 500))


def _claims(shape):
    factors = [shape.count(200, 400), *(shape.count(3, 50) for _ in range(shape.count(3, 6)))]
    return _plain(_exposed(shape.table((400_000, 1_200_000), (0.08, 0.4))), shape.count(2, 8), factors)


def _nb(shape):
    table = _exposed(shape.table((300_000, 1_000_000), (1, 500)))
    return _plain(table, shape.count(4, 15), [shape.count(3, 12), shape.count(8, 40)], shape.theta())


def _small(shape):
    factors = [shape.count(2, 5), shape.count(2, 8)]
    return _plain(shape.table((150, 1_000), (1.5, 20)), shape.count(1, 4), factors)


def _small_nb(shape):
    return _plain(shape.table((100, 400), (1.5, 20)), shape.count(1, 4), [shape.count(2, 5)], shape.theta())


def _zinb(shape):
    table = shape.table((50_000, 200_000), (1.5, 8))
    terms = table.add_numeric(shape.count(4, 10)), table.add_factors([shape.count(4, 15)])
    x = table.columns["x0"]
    structural = table.rng.logistic(size=table.rows) < -1 + 0.7 * (x - x.mean()) / x.std()
    y = np.where(structural, 0, table.counts(shape.theta()))
    return Workload(table.frame(y), {"family": "negbin", "inflation": "~ x0"}, *terms)


def _compois(shape):
    table, nu = shape.table((2_000, 6_000), (1.5, 6)), shape.between(0.7, 2)
    terms = table.add_numeric(shape.count(2, 5)), table.add_factors([4])
    # Rate exp(nu * eta) gives a mean near exp(eta); adding Gumbel noise and taking the largest draws a count.
    counts = np.arange(120)
    log_factorial = np.log(np.maximum(counts, 1)).cumsum()
    log_mass = nu * (np.outer(table.eta, counts) - log_factorial)
    y = (log_mass + table.rng.gumbel(size=log_mass.shape)).argmax(axis=1)
    return Workload(table.frame(y), {"family": "compois"}, *terms)


def _absorbing(shape, table, codes):
    """`codes` has each absorbed factor's number of levels, and its rows' levels unless they are at random."""
    effects = sum(table.add_factor(name, size, 0.4, own) for name, (size, own) in codes.items())
    # Regressors that correlate with the effects are the reason to absorb them, and are slower to demean.
    numeric = table.add_numeric(shape.count(2, 6), shared=effects)
    # The plain cluster sandwich is the one estimator that every peer has.
    options = {"family": "poisson", "se": "hc0", "cluster": next(iter(codes))}
    return Workload(table.frame(table.counts()), options, numeric, absorbed=list(codes))


def _panel(shape):
    table = shape.table((300_000, 1_200_000), (0.7, 10))
    sizes = {"firm": shape.levels(table, 10, 100), "period": shape.count(20, 600)}
    return _absorbing(shape, table, {name: (size, None) for name, size in sizes.items()})


def _census(shape):
    """One file of a panel with a million people, known by their numbers."""
    table = shape.table((1_000_000, 1_000_000), (1, 3))
    person = table.columns["person"] = table.rng.integers(1_000_000, size=table.rows)
    table.eta += table.truth.normal(0, 0.4, 1_000_000)[person]
    w = _absorbing(shape, table, {"period": (200, None)})
    return replace(w, absorbed=["person", "period"], options=w.options | {"cluster": "person"})


def _three_way(shape):
    table = shape.table((300_000, 1_200_000), (0.7, 10))
    sizes = {
        "a": shape.levels(table, 10, 100),
        "b": shape.levels(table, 100, 1_000),
        "c": shape.count(10, 300),
    }
    return _absorbing(shape, table, {name: (size, None) for name, size in sizes.items()})


def _gravity(shape):
    """Trade between pairs of countries of very different sizes, with a share of the flows unrecorded."""
    table, years = shape.table((200_000, 800_000), (3, 100)), shape.count(10, 30)
    count = int((table.rows / years / shape.between(0.7, 0.95)) ** 0.5) + 2
    cells = np.sort(table.rng.choice(count**2 * years, table.rows, replace=False))
    exporter, importer, year = np.unravel_index(cells, (count, count, years))
    sizes = table.truth.normal(0, shape.between(0.5, 1.5), count)
    table.eta += sizes[exporter] + sizes[importer]
    codes = {
        "pair": (count**2, exporter * count + importer),
        "exporter_year": (count * years, exporter * years + year),
        "importer_year": (count * years, importer * years + year),
    }
    return _absorbing(shape, table, codes)


def _weak_panel(shape):
    """Workers who spend a few percent of their rows at another firm, often one near their own on a ring."""
    table = shape.table((300_000, 1_000_000), (1, 10))
    workers, firms = shape.levels(table, 6, 20), shape.levels(table, 100, 400)
    worker, reach = table.draw_levels(workers), shape.count(3, firms / 2 + 3)
    moves = table.rng.random(table.rows) < shape.between(0.02, 0.1)
    firm = table.draw_levels(firms)[worker] + moves * table.rng.integers(-reach, reach + 1, table.rows)
    return _absorbing(shape, table, {"worker": (workers, worker), "firm": (firms, firm % firms)})


def _grouped(shape, table, terms):
    numeric = [name for name in table.columns if name.startswith("x")]
    return Workload(
        table.frame(table.counts(shape.between(1.5, 6))), {"family": "negbin"}, numeric, latent=terms
    )


def _mixed(shape):
    table = shape.table((50_000, 200_000), (1, 6))
    table.add_numeric(4), table.add_factor("site", shape.levels(table, 15, 80), sd=0.5)
    return _grouped(shape, table, ["(1 | site)"])


def _nested(shape, rows=(50_000, 200_000), plot_rows=(10, 40), site_plots=(12, 50)):
    table = shape.table(rows, (1, 6))
    plots = shape.levels(table, *plot_rows)
    sites, plot = max(round(plots / shape.between(*site_plots)), 5), table.draw_levels(plots)
    table.add_numeric(5), table.add_factor("plot", plots, 0.4, plot)
    table.add_factor("site", sites, 0.5, plot % sites)
    return _grouped(shape, table, ["(1 | site)", "(1 | plot)"])


def _tiny(shape):
    return _nested(shape, (400, 900), (4, 7), (3, 5))


def _slopes(shape):
    table = shape.table((25_000, 100_000), (1, 6))
    table.add_numeric(5), table.add_factor("site", shape.levels(table, 25, 100), sd=0.5)
    x, sites = table.columns["x0"], table.columns["site"]
    table.eta += table.truth.normal(0, 0.25, len(sites.categories))[sites.codes] * (x - x.mean()) / x.std()
    return _grouped(shape, table, ["(1 + x0 | site)"])


def _crossed(shape):
    table = shape.table((60_000, 150_000), (1, 6))
    table.add_numeric(5), table.add_factor("site", shape.levels(table, 20, 50), sd=0.5)
    table.add_factor("observer", shape.levels(table, 70, 150), sd=0.3)
    return _grouped(shape, table, ["(1 | site)", "(1 | observer)"])


def _smooths(shape, rows=(700_000, 1_200_000)):
    table, terms = shape.table(rows, (1, 6)), []
    for name in [f"s{j}" for j in range(shape.count(3, 5))]:
        x = table.columns[name] = table.rng.beta(2, 2, table.rows)
        table.eta += shape.between(0.1, 0.5) * np.sin(shape.between(2, 10) * x)
        terms.append(f's({name}, bs = "cr")')
    numeric, factors = table.add_numeric(1), table.add_factors([shape.count(3, 10)])
    return Workload(
        table.frame(table.counts(shape.theta())), {"family": "negbin"}, numeric, factors, latent=terms
    )


def _small_smooths(shape):
    return _smooths(shape, (2_000, 8_000))


WORKLOADS = {
    build.__name__[1:].replace("_", "-"): build
    for build in (
        *(_dense, _wide, _claims, _nb, _zinb, _compois, _small, _small_nb),
        *(_panel, _census, _three_way, _gravity, _weak_panel),
        *(_mixed, _tiny, _nested, _slopes, _crossed, _small_smooths, _smooths),
    )
}


def workload(name, shape=0, scale=1.0, rows=None, seed=0):
    """The named workload in a numbered shape, with `scale` times that shape's rows or with `rows`."""
    return WORKLOADS[name](Shape(name, shape, scale, rows, seed))
