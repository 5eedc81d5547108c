"""Random terms in words: their deviations and correlations, and how much of the variance they hold."""

import math

from countfit.design.design import LatentTerm
from countfit.design.spec import MEAN
from countfit.inference.analysis import Analysis
from countfit.inference.variation import Component, components, variance_shares
from countfit.phrases import listing
from countfit.present.document import number
from countfit.present.labels import Labels, labels_of


def grouping_lines(analysis: Analysis) -> list[str]:
    labels, listed = labels_of(analysis), components(analysis.fitted)
    lines = [f"Absorbed: {labels.name(own.name)} ({len(own):,} levels)" for own in analysis.design.absorbed]
    for k, term in enumerate(analysis.design.random):
        names, own = labels.random_columns(term), [each for each in listed if each.number == k]
        deviations = [
            number(each.value, 3) + f" for {names[each.first]}" * (len(names) > 1)
            for each in own[: len(names)]
        ]
        correlations = [
            f"{each.value:.2f}" + f" between {names[each.first]} and {names[each.second]}" * (len(names) > 2)
            for each in own[len(names) :]
            if not math.isnan(each.value)
        ]
        part = f", {term.part} part" * (term.part != MEAN)
        where = f"by {labels.name(term.levels.name)} ({len(term.levels):,} groups{part})"
        figures = f"standard deviation {listing(deviations, 30)}"
        figures += f"; correlation {listing(correlations, 6)}" * bool(correlations)
        lines.append(f"Random {_kind(term, names)} {where}: {figures}")
    return lines + _explained_lines(analysis, labels)


def _kind(term: LatentTerm, names: list[str]) -> str:
    return (
        "effects" if len(names) > 1 else "intercept" if term.columns.has_intercept else f"slope of {names[0]}"
    )


def component_name(analysis: Analysis, labels: Labels, component: Component) -> str:
    term = analysis.design.random[component.number]
    names = labels.random_columns(term)
    where = labels.name(term.levels.name) + f" ({term.part} part)" * (term.part != MEAN)
    if component.first == component.second:
        return f"SD of {names[component.first]}, by {where}"
    return f"Correlation of {names[component.first]} and {names[component.second]}, by {where}"


def shares(analysis: Analysis) -> dict[str, float]:
    """By grouping, of the variance that the predictors leave."""
    found = variance_shares(analysis)
    names = dict.fromkeys(term.levels.name for term in analysis.design.random)
    return {name: found[key] for name in names if math.isfinite(found.get(key := f"share({name})", math.nan))}


def _explained_lines(analysis: Analysis, labels: Labels) -> list[str]:
    if not (found := shares(analysis)):
        return []
    r2, scope = variance_shares(analysis), " of the count part" * bool(analysis.asked.zeros)
    listed = listing([f"{labels.name(name)} {share:.0%}" for name, share in found.items()], 30)
    return [
        f"R²{scope}: {r2['marginal']:.2f} by the predictors (marginal), "
        f"{r2['conditional']:.2f} with the groups (conditional)",
        f"Share of the unexplained variance: {listed}",
    ]
