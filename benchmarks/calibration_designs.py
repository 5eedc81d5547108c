"""Do the defaults hold on grouped, serial, weighted and few counts?

Each design is drawn with no effect, for the rate of false findings, and with one, for coverage and power. The
same data also get the textbook's analysis. All is seeded.
"""

import argparse
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import countfit as cf
from benchmarks.calibration import generator, show

POISSON, NEGBIN, HC3 = {"family": "poisson"}, {"family": "negbin"}, {"se": "hc3"}


class Design(NamedTuple):
    draw: Callable  # from a random generator and the effect to a table
    formula: str
    effect: float
    textbook: dict
    options: dict = {}  # noqa: RUF012
    question: str = "d"  # a coefficient, "anova" of the factor d, or "curve" for s(d)


def overdispersed(rng, eta, theta=5.0):
    return rng.poisson(np.exp(eta) * rng.gamma(theta, 1 / theta, len(eta)))


def fading(rng, shape, rho, sd):
    """Stationary AR(1) shocks along the last axis."""
    noise = rng.normal(0, sd * (1 - rho**2) ** 0.5, shape)
    noise[..., 0] /= (1 - rho**2) ** 0.5
    return lfilter([1], [1, -rho], noise)


def groups(rng, effect, count, size=12, treated=None, sd=0.5, is_uneven=False):
    """Whole groups are treated."""
    sizes = np.ceil(size * rng.lognormal(-0.5, 1, count)).astype(int) + 1 if is_uneven else size
    g = np.repeat(np.arange(count), sizes)
    d, x = 1 * (g < (treated or count // 2)), rng.normal(size=len(g))
    eta = 1.2 + effect * d + 0.2 * x + rng.normal(0, sd, count)[g]
    return {"y": rng.poisson(np.exp(eta)), "d": d, "x": x, "g": g}


def slopes(rng, effect, count=20, size=15, sd=0.3):
    g = np.repeat(np.arange(count), size)
    d = rng.normal(size=len(g))
    eta = 1.2 + rng.normal(0, 0.4, count)[g] + (effect + rng.normal(0, sd, count)[g]) * d
    return {"y": rng.poisson(np.exp(eta)), "d": d, "g": g}


def crossed(rng, effect, count=8):
    """Sites are treated, and each holds plots that are counted in each of six years."""
    site, plot, year = np.indices((count, 3, 6)).reshape(3, -1)
    shocks = rng.normal(0, 0.4, count)[site] + rng.normal(0, 0.3, (count, 3))[site, plot]
    eta = 1.2 + effect * (site % 2) + shocks + rng.normal(0, 0.3, 6)[year]
    return {"y": overdispersed(rng, eta), "d": site % 2, "site": site, "plot": plot, "season": year}


def zeros_by_group(rng, effect, count=20):
    g = np.repeat(np.arange(count), 15)
    is_present = rng.random(len(g)) < expit(0.3 + effect * (g % 2) + rng.normal(0, 1, count)[g])
    y = (1 + rng.poisson(np.exp(1 + rng.normal(0, 0.3, count)[g]))) * is_present
    return {"y": y, "d": g % 2, "g": g}


def small_arm(rng, effect, size, theta=3.0):
    d = 1 * (np.arange(200 + size) < size)
    return {"y": overdispersed(rng, 2 + effect * d, theta), "d": d}


def rare_levels(rng, effect):
    d = np.repeat(np.arange(8), [80, 60, 40, 5, 3, 3, 2, 2])
    return {"y": overdispersed(rng, 2 + effect * (d % 2), 3), "d": pd.Categorical(d)}


def many_levels(rng, effect, count=18, levels=10):
    g = np.repeat(np.arange(count), 30)
    d = rng.integers(levels, size=len(g))
    eta = 1.5 + effect * (d % 2) + rng.normal(0, 0.3, count)[g] + rng.normal(0, 0.2, (count, levels))[g, d]
    return {"y": rng.poisson(np.exp(eta)), "d": pd.Categorical(d), "g": g}


def panel(rng, effect, count, treated, years=10, spread=0.5):
    unit, year = np.indices((count, years)).reshape(2, -1)
    d = 1 * ((unit < treated) & (year >= years // 2))
    eta = 3 + rng.normal(0, spread, count)[unit] + rng.normal(0, 0.2, years)[year]
    eta += effect * d + fading(rng, (count, years), 0.7, 0.2).ravel()
    return {"y": rng.poisson(np.exp(eta)), "d": d, "unit": unit, "year": 2010 + year}


def gravity(rng, effect, count=20):
    """Each exporter, and each importer, feels distance in its own way."""
    a, b = np.nonzero(1 - np.eye(count))
    d, (size, lean) = rng.normal(size=len(a)), rng.normal(0, [[[0.7]], [[0.12]]], (2, 2, count))
    eta = 2 + size[0, a] + size[1, b] + (effect + lean[0, a] + lean[1, b]) * d
    return {"y": overdispersed(rng, eta), "d": d, "exporter": a, "importer": b}


def two_way(rng, effect, count=15):
    a, b = np.indices((count, count)).reshape(2, -1)
    d = rng.normal(0, 0.6, (2, count))
    d, shocks = d[0, a] + d[1, b] + rng.normal(0, 0.5, len(a)), rng.normal(0, 0.3, (2, count))
    return {"y": overdispersed(rng, 1.5 + effect * d + shocks[0, a] + shocks[1, b]), "d": d, "a": a, "b": b}


def series(rng, effect, length, rho, level=3.5, sd=0.2, places=1):
    place, t = np.indices((places, length)).reshape(2, -1)
    d = 1 * (t >= 0.6 * length)
    eta = level + effect * d + 0.2 * t / length + fading(rng, (places, length), rho, sd).ravel()
    return {"y": rng.poisson(np.exp(eta)), "d": d, "t": t, "place": pd.Categorical(place)}


def few_events(rng, effect, rate, count=30):
    g = np.repeat(np.arange(count), 4)
    d, y = 1 * (g < count // 3), np.zeros(len(g))
    while not y.any():
        y = rng.poisson(rate / len(g) * np.exp(effect * d))
    return {"y": y, "d": d, "g": g}


def weighted(rng, effect):
    d = rng.normal(size=200)
    return {"y": overdispersed(rng, 1 + effect * d), "d": d, "w": 500 * rng.lognormal(0, 1, 200)}


def rate_table(rng, effect, theta):
    age, d = np.indices((5, 2)).reshape(2, -1)
    years = 1e4 * rng.uniform(0.3, 3, 10)
    y = overdispersed(rng, np.log(years) - 7 + 0.6 * age + effect * d, theta)
    return {"y": y, "d": d, "age": pd.Categorical(age), "years": years}


def out_of_total(rng, effect, rows, size=8.0):
    d, n = np.arange(rows) % 2, rng.integers(5, 40, rows)
    p = expit(-0.7 + effect * d)
    return {"y": rng.binomial(n, rng.beta(p * size, (1 - p) * size)), "d": d, "n": n}


def curve(effect, d):
    return effect * np.sin(2 * np.pi * d)


def curved(rng, effect, rows=200, theta=1e6, sd=0.0, rho=0.0):
    """With `sd`, rows share a shock in clusters that lie near each other in d; with `rho`, along time."""
    g, t = np.arange(rows) // 8, np.arange(rows)
    d = 0.8 * rng.random(rows // 8)[g] + 0.2 * rng.random(rows) if sd else rng.random(rows)
    d = (0.5 + fading(rng, rows, 0.8, 0.2)).clip(0, 1) if rho else d
    shocks = rng.normal(0, sd, rows // 8)[g] + fading(rng, rows, rho, 0.35 * bool(rho))
    return {"y": overdispersed(rng, 1.3 + curve(effect, d) + shocks, theta), "d": d, "g": g, "t": t}


MIXED, PANEL, STEP, BY_GROUP = "y ~ d + x + (1 | g)", "y ~ d | unit + year", "y ~ d + t", {"cluster": "g"}
DESIGNS = {
    **{
        f"group-level effect, {n} groups": Design(partial(groups, count=n), MIXED, 3 / n**0.5, POISSON)
        for n in (4, 7, 12, 40)
    },
    "10 uneven groups": Design(partial(groups, count=10, is_uneven=True), MIXED, 1, POISSON),
    "10 groups that do not differ": Design(partial(groups, count=10, sd=0), MIXED, 0.35, POISSON),
    "slope varies, left out": Design(slopes, "y ~ d + (1 | g)", 0.2, POISSON),
    "slope varies, modelled": Design(partial(slopes, count=8), "y ~ d + (1 + d | g)", 0.35, POISSON),
    "slope within 30 groups": Design(partial(slopes, count=30, sd=0), "y ~ d + (1 | g)", 0.07, POISSON),
    "nested and crossed, 8 sites": Design(crossed, "y ~ d + (1 | site/plot) + (1 | season)", 1, NEGBIN),
    "zeros vary by group": Design(
        zeros_by_group, "y ~ d + (1 | g)", 0.0, POISSON, {"hurdle": "~ d"}, "hurdle_d"
    ),
    **{f"arm of {n} rows": Design(partial(small_arm, size=n), "y ~ d", 1, HC3) for n in (2, 3, 5)},
    "anova, rare levels": Design(rare_levels, "y ~ d", 0.4, HC3, {}, "anova"),
    "anova, 10 levels in 18 clusters": Design(many_levels, "y ~ d", 0.3, HC3, BY_GROUP, "anova"),
    **{
        f"{n} treated of 20 clusters": Design(
            partial(groups, count=20, treated=n), "y ~ d + x", 1, HC3, BY_GROUP
        )
        for n in (2, 4)
    },
    "20 uneven clusters": Design(partial(groups, count=20, is_uneven=True), "y ~ d + x", 0.8, HC3, BY_GROUP),
    "60 clusters": Design(partial(groups, count=60), "y ~ d + x", 0.35, HC3, BY_GROUP),
    **{
        f"panel, {n} treated of {count}": Design(partial(panel, count=count, treated=n), PANEL, 0.4, HC3)
        for n, count in ((1, 24), (2, 24), (4, 24), (4, 8), (25, 50))
    },
    "panel written year first": Design(
        partial(panel, count=24, treated=12), "y ~ d | year + unit", 0.25, HC3
    ),
    "panel, very uneven units": Design(partial(panel, count=30, treated=15, spread=1.3), PANEL, 0.4, HC3),
    "gravity": Design(gravity, "y ~ d | exporter + importer", 0.15, HC3),
    "two clusterings": Design(two_way, "y ~ d", 0.3, {"se": "hc0"}, {"cluster": ["a", "b"]}),
    **{
        f"step in {n} months, rho {rho}": Design(partial(series, length=n, rho=rho), STEP, 0.5, HC3)
        for n, rho in ((36, 0.55), (60, 0.55), (120, 0.55), (120, 0.8), (120, 0.3), (120, 0))
    },
    "step, with time=": Design(partial(series, length=60, rho=0.55), STEP, 0.5, HC3, {"time": "t"}),
    "step, small counts": Design(partial(series, length=96, rho=0.6, level=1, sd=0.3), STEP, 0.8, HC3),
    "step in 4 series": Design(partial(series, length=48, rho=0.6, places=4), STEP + " + place", 0.3, HC3),
    **{f"{n} events": Design(partial(few_events, rate=n), "y ~ d", 1.5, POISSON) for n in (4, 12)},
    "6 events in clusters": Design(partial(few_events, rate=6), "y ~ d", 1.5, HC3, BY_GROUP),
    "sampling weights": Design(weighted, "y ~ d", 0.2, POISSON, {"weights": "w"}),
    **{
        f"table of 10 rates, {name}": Design(
            partial(rate_table, theta=theta), "y ~ d + age", size, POISSON, {"exposure": "years"}
        )
        for name, theta, size in (("Poisson", 1e6, 0.4), ("overdispersed", 15, 0.7))
    },
    **{
        f"out of a total, {n} rows": Design(
            partial(out_of_total, rows=n), "cbind(y, n - y) ~ d", 4 / n**0.5, {"family": "binomial"}
        )
        for n in (16, 100)
    },
    "smooth": Design(curved, "y ~ s(d)", 0.7, POISSON, {}, "curve"),
    "smooth, slight": Design(curved, "y ~ s(d)", 0.2, POISSON, {}, "curve"),
    "smooth, overdispersed": Design(partial(curved, theta=2), "y ~ s(d)", 0.4, POISSON, {}, "curve"),
    "smooth, clustered": Design(partial(curved, rows=320, sd=0.4), "y ~ s(d)", 0.4, {}, BY_GROUP, "curve"),
    "smooth, serial": Design(partial(curved, rho=0.7), "y ~ s(d)", 0.4, {}, {"time": "t"}, "curve"),
}


def answer(design, data, effect, options):
    """Whether the test rejects, and whether the interval covers. A curve's is the share of it that does."""
    m = cf.fit(design.formula, data, **options)
    if design.question == "anova":
        return m.anova().at["d", "p"] < 0.05, np.nan
    if design.question == "curve":
        grid = np.quantile(data["d"], np.linspace(0.02, 0.98, 25))
        band = m.predictions({"d": grid}, "link")
        # Shocks with a mean of zero on the log scale raise the mean count.
        truth = (
            1.3
            + curve(effect, grid)
            + 0.5 * (0.4**2 * ("cluster" in design.options) + 0.35**2 * ("time" in design.options))
        )
        return m.smooths()["p"].iloc[0] < 0.05, np.mean((band["lower"] <= truth) & (truth <= band["upper"]))
    row = m.coefficients().loc[design.question]
    return row["p"] < 0.05, not (effect < row["lower"] or effect > row["upper"])


def study(name, replicates):
    design, rng, found = DESIGNS[name], generator(name), []
    plain = {key: value for key, value in design.options.items() if key != "time"} | design.textbook
    if design.question == "curve":
        plain.pop("cluster", None)
    for _ in range(replicates):
        samples = [(design.draw(rng, effect), effect) for effect in (0.0, design.effect)]
        found.append([answer(design, *each, own) for own in (design.options, plain) for each in samples])
    (false, _), (power, cover), (plain_false, _), (plain_power, plain_cover) = 100 * np.mean(found, axis=0)
    return {
        "design": name,
        "false": false,
        "covers": cover,
        "power": power,
        "textbook false": plain_false,
        "textbook covers": plain_cover,
        "textbook power": plain_power,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the designs whose names match")
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    names = [name for name in DESIGNS if re.search(args.pattern, name)]
    with ProcessPoolExecutor(args.workers) as pool:
        table = pd.DataFrame(pool.map(partial(study, replicates=args.replicates), names))
    show("False findings, coverage and power, in percent", table.set_index("design"))


if __name__ == "__main__":
    main()
