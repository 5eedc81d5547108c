"""How much the groups vary: standard deviations and correlations, their tests, and shares of the variance."""

import re
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array, spans_of
from countfit.data.threads import add_all
from countfit.design.block import FAR, Block
from countfit.design.design import LatentTerm
from countfit.design.formula import columns_in
from countfit.design.levels import Levels
from countfit.design.spec import MEAN
from countfit.design.syntax import Name
from countfit.inference import profile
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.errors.estimators import errors_of
from countfit.inference.errors.series import is_called_time
from countfit.inference.groups import require_random
from countfit.inference.overdispersion import boundary_test
from countfit.inference.results import ESTIMATE_COLUMNS, ResultTable
from countfit.inference.tails import chi_squared, critical, on_boundary
from countfit.linalg import square_root
from countfit.model.fitted import FittedModel
from countfit.phrases import listing, percent, quote

MOST_REFITTED = 50_000  # observations, beyond which a deviation that is far from zero gets Wald's test
CLEAR = 5.0  # standard errors from zero
DRAWS = 4_000


class Component(NamedTuple):
    """A standard deviation, or a correlation if its two columns differ."""

    name: str
    number: int  # of its term
    first: int
    second: int
    value: float


def components(fitted: FittedModel) -> list[Component]:
    found = []
    for number, (term, root) in enumerate(zip(fitted.design.random, fitted.posterior.roots, strict=True)):
        for name, (j, k) in term.components.items():
            name = "group_sd" if fitted.design.has_lone_intercept else fitted.asked.prefix(term.part) + name
            found.append(Component(name, number, j, k, float(_value(term, root[None], j, k)[0])))
    return found


def group_sd(fitted: FittedModel) -> float:
    """The standard deviation of a model's only random intercept."""
    return float(fitted.posterior.roots[0][0, 0]) if fitted.design.has_lone_intercept else np.nan


@np.errstate(all="ignore")
def _value(term: LatentTerm, roots: Array, first: int, second: int) -> Array:
    """For each of several values of L."""
    lines = term.columns.uncentred(np.eye(term.columns.width)) @ roots
    a, b = lines[:, first], lines[:, second]
    sizes = np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1)
    return sizes[0] if first == second else np.round(np.sum(a * b, axis=1) / (sizes[0] * sizes[1]), 12)


@remembered
@np.errstate(all="ignore")
def group_variation(analysis: Analysis, level: float) -> ResultTable:
    require_random(analysis.fitted)
    listed, lines, methods = components(analysis.fitted), [], dict[str, None]()
    for component in listed:
        error, limits, method = _interval(analysis, component, level)
        statistic, p = _test(analysis, component, error)
        if method == "profile" and statistic <= critical(level) ** 2:
            limits[0] = 0.0
        lines.append([component.value, error, statistic, p, *limits])
        methods[method] = None
    columns = dict(zip(ESTIMATE_COLUMNS, np.array(lines).T, strict=True))
    name = f"{percent(level)} {listing(list(methods))}"
    method = f"{name} intervals; tests against no variation, with p adjusted for the boundary"
    return ResultTable("term", [each.name for each in listed], columns, name, method)


def _interval(analysis: Analysis, component: Component, level: float) -> tuple[float, Array, str]:
    """The standard error, the limits and their method."""
    fitted, errors, (_, number, first, second, value) = analysis.fitted, errors_of(analysis), component
    term, root, z = fitted.design.random[number], fitted.posterior.roots[number], critical(level)
    span = spans_of((len(own.entries[0]) for own in fitted.design.random), fitted.layout.width)[number]
    is_trusted = errors.is_default or not errors.is_robust
    covariance = (fitted.covariance if is_trusted else errors.covariance)[span, span]

    def at(changes: Array) -> Array:
        roots = np.tile(root, (len(changes), 1, 1))
        roots[:, term.entries[0], term.entries[1]] += changes @ square_root(covariance).T
        return _value(term, roots, first, second)

    error = float(np.linalg.norm(at(1e-6 * np.eye(len(covariance))) - value) / 1e-6)
    if root.size == 1 and ((is_trusted and profile.is_affordable(analysis)) or value <= 2 * error):
        limits = profile.profile_limits(analysis, np.eye(fitted.layout.size)[span], z, 1.0)[0]
        return error, np.where(np.isnan(limits), value + np.array([-z, z]) * error, limits).clip(0), "profile"
    ends = np.array([-1, 1]) * (z if is_trusted else critical(level, errors.df)) * error
    if first == second and value > 2 * error:
        return error, value * np.exp(ends / value), "Wald (log scale)"
    if first != second and abs(value) < 1 - error and error < 0.3:
        return error, np.tanh(np.arctanh(value) + ends / (1 - value**2)), "Wald (log scale)"
    # Near a boundary the estimate is far from normal, but L, which has no boundary, is not.
    limits = np.quantile(
        at(np.random.default_rng(0).normal(size=(DRAWS, len(covariance)))), [(1 - level) / 2, (1 + level) / 2]
    )
    lowest = 0.0 if first == second else np.fmin(limits[0], value)
    return (
        error if first == second or abs(value) < 1 else np.nan,
        np.array([lowest, np.fmax(limits[1], value)]),
        "simulated",
    )


def _test(analysis: Analysis, component: Component, error: float) -> tuple[float, float]:
    """A deviation by the likelihood ratio of leaving its column out, and a correlation by Wald's test."""
    term, value = analysis.design.random[component.number], component.value
    if component.first != component.second:
        statistic = (np.arctanh(value) * (1 - value**2) / error) ** 2
        return statistic, np.nan if np.isnan(statistic) else chi_squared(statistic, 1)
    problem, statistic = analysis.problem, (value / error) ** 2 if value else 0.0
    if value and (analysis.nobs <= MOST_REFITTED or value < CLEAR * error):
        smaller = analysis.refit(
            replace(problem, latent=problem.latent.without(component.number, component.first))
        )
        statistic = boundary_test(analysis, smaller.maximum, analysis.maximum)[0]
    return statistic, on_boundary(statistic, term.columns.width if term.is_correlated else 1)


@remembered
def variance_shares(analysis: Analysis) -> dict[str, float]:
    """Nakagawa and Schielzeth's R-squared, and each grouping's share of the unexplained variance.

    All are variances on the link's scale. A row's own is that of a typical row, whose mean is the average.
    """
    fitted = analysis.fitted
    if not fitted.design.random:
        return {}
    sums, by_grouping = analysis.rows.sum(partial(_variance_sums, fitted))
    (count, first, second), (weight, mean, *others) = sums[:3], sums[3:]
    family, others = fitted.likelihood.family, [own / weight for own in others]
    eta = [family.link.forward(mean / weight / (others[-1] if family.support.has_trials else 1.0)), *others]
    own = float(family.latent_variance(fitted.likelihood.mean(eta), fitted.likelihood.variance(eta), eta))
    fixed, random = second / count - (first / count) ** 2, sum(by_grouping.values()) / weight
    shares = {f"share({name})": total / weight / (random + own) for name, total in by_grouping.items()}
    return {
        "marginal": fixed / (fixed + random + own),
        "conditional": 1 - own / (fixed + random + own),
        **shares,
    }


def _variance_sums(fitted: FittedModel, block: Block) -> tuple[Array, dict[str, float]]:
    eta, posterior = fitted.own_predictors(block), fitted.posterior
    fixed, finite = block.spread(block.matrix(MEAN).dot(fitted.parts[MEAN].centred)), abs(eta[0]) < FAR / 2
    sums = [finite * fixed**power for power in range(3)] + [1.0, fitted.likelihood.family.mean(eta), *eta[1:]]
    variances = ({term.levels.name: block.total(own)} for term, own in posterior.variances(block, MEAN))
    return np.array([*map(block.total, sums)]), add_all(variances) or {}


def grouping_notes(analysis: Analysis) -> list[str]:
    """On estimates at a boundary, and on labels that may have been reused."""
    fitted, notes = analysis.fitted, []
    for each in components(fitted):
        term = fitted.design.random[each.number]
        first, second = (term.columns.names[k] for k in (each.first, each.second))
        name = quote(term.levels.name)
        where = " in the zero part" * (term.part != MEAN)
        if each.first == each.second and not each.value:
            what = (
                "The groups' standard deviation"
                if first == "Intercept"
                else f"The standard deviation of the effect of {first}"
            )
            notes.append(
                f"{what} is zero for {name}{where}: its groups differ no more than chance would make them. "
                "That is the estimate, and the other results can be used as they are."
            )
        elif each.first != each.second and abs(each.value) == 1:
            notes.append(
                f"For {name}{where}, the correlation of {first} and {second} is {each.value:+.0f}: the data "
                "cannot tell the two effects apart, as often happens when one hardly varies or groups are "
                "few. The other results can be used as they are."
            )
    return notes + _reused_labels(analysis)


def _reused_labels(analysis: Analysis) -> list[str]:
    groupings = {
        term.levels.name: term.levels for term in analysis.design.random if isinstance(term.grouping, Name)
    }
    written, notes = [set(columns_in([term.grouping])) for term in analysis.design.random], []
    for inner, outer in (
        sorted(pair, key=lambda own: (not _is_numbered(own), len(own)))
        for pair in combinations(groupings.values(), 2)
    ):
        if (
            {inner.name, outer.name} in written
            or not _is_numbered(inner)
            or any(is_called_time(own.name) for own in (inner, outer))
        ):
            continue
        if len(inner) * len(outer) <= min(analysis.nobs, 1e6) * 2:
            pairs = analysis.rows.sum(partial(_pair_counts, inner.name, outer.name))
            if np.mean(pairs > 0) > 0.5 and min((pairs > 0).sum(axis=k).max() for k in (0, 1)) > 1:
                notes.append(
                    f"The same labels of {quote(inner.name)} occur in several levels of {quote(outer.name)}, "
                    f"so the two are taken as crossed. If {inner.name} {inner.names[0]} is a different one "
                    f"in each {outer.name}, they are nested: "
                    f"write (1 | {Name(outer.name).label}/{Name(inner.name).label})."
                )
    return notes


def _pair_counts(first: str, second: str, block: Block) -> Array:
    return block.groups[first].cross(np.ones(len(block)), block.groups[second])


def _is_numbered(levels: Levels) -> bool:
    """Whether its labels run 1, 2, 3 or a, b, c, perhaps after a common word."""
    ends = [re.sub(r"^\D*0*(?=\d)|^.*[\W_](?=[A-Za-z]$)", "", name).lower() for name in levels.names[:31]]
    runs = ([str(k + first) for k in range(len(ends))] for first in (0, 1))
    return len(levels) <= 30 and any(
        set(ends) == set(run) for run in (*runs, "abcdefghijklmnopqrstuvwxyz"[: len(ends)])
    )
