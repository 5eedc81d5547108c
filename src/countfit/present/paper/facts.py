"""The rows below a table's estimates: what each model is, and how well it fits."""

import math
from collections.abc import Sequence

from countfit.design.spec import MEAN
from countfit.design.syntax import title
from countfit.inference.analysis import Analysis
from countfit.inference.errors.estimators import errors_of
from countfit.inference.nesting import same_rows
from countfit.inference.smooths import smooth_table
from countfit.inference.variation import components
from countfit.phrases import capital, p_equals
from countfit.present.comparisons import fixed
from countfit.present.document import number
from countfit.present.labels import Labels


def fact_rows(models: Sequence[tuple[Analysis, Labels]], digits: int) -> list[list[str]]:
    """A fact that only some models have is blank or "no" for the others."""
    found = [_facts(analysis, labels, digits) for analysis, labels in models]
    rows = []
    for kind in found[0]:
        for name in dict.fromkeys(name for own in found for name, cell in own[kind].items() if cell):
            rows.append([name, *(own[kind].get(name, "no" if kind == "absorbed" else "") for own in found)])
    return rows


def criteria_compare(models: Sequence[Analysis]) -> bool:
    rated = [each for each in models if not math.isnan(each.aic)]
    return all(
        same_rows(rated[0], each) and each.family.is_count == rated[0].family.is_count for each in rated
    )


def _facts(analysis: Analysis, labels: Labels, digits: int) -> dict[str, dict[str, str]]:
    design, family, errors = analysis.design, analysis.scaled_family, errors_of(analysis)
    spec, link = design.spec, analysis.family.link.name
    return {
        "smooths": _smooths(analysis, labels),
        "model": {
            "Response": labels.response,
            "Family": analysis.asked.description + f", {link} link" * (link != family.links[0]),
        },
        "roles": {
            "Exposure": labels.name(spec.exposure_name) if spec.has_rate else "",
            "Out of": labels.name(title(spec.trials)) if spec.trials else "",
            "Weights": labels.name(spec.weights) if spec.weights else "",
        },
        "absorbed": {
            f"Fixed effects: {labels.name(levels.name)}": f"yes ({len(levels):,})"
            for levels in design.absorbed
        },
        "random": _random(analysis, labels, digits),
        "parameters": {
            capital(name): number(value, digits) for name, value in list(family.parameters.items())[:1]
        },
        "groups": {
            f"Groups: {labels.name(term.levels.name)}": f"{len(term.levels):,}" for term in design.random
        },
        "errors": {
            "Clustered by": ", ".join(map(labels.name, errors.clusters)),
            "Correlated along": labels.name(errors.time) if errors.time else "",
        },
        "fit": {
            "Observations": f"{analysis.nobs:,}",
            "Log-likelihood": fixed(analysis.loglik),
            "AIC": fixed(analysis.aic),
        },
    }


def _random(analysis: Analysis, labels: Labels, digits: int) -> dict[str, str]:
    found = {}
    for each in components(analysis.fitted):
        term = analysis.design.random[each.number]
        where = labels.name(term.levels.name) + f" ({term.part} part)" * (term.part != MEAN)
        names = [
            name.lower() if name == "Intercept" else labels.coefficient(name) for name in term.columns.names
        ]
        if each.first == each.second:
            found[f"SD of {names[each.first]}, by {where}"] = number(each.value, digits)
        else:
            found[f"Correlation of {names[each.first]} and {names[each.second]}, by {where}"] = fixed(
                each.value, 2
            )
    return found


def _smooths(analysis: Analysis, labels: Labels) -> dict[str, str]:
    """A curve has no one estimate, so it is given by its effective degrees of freedom and its test."""
    rows = smooth_table(analysis).rows() if analysis.design.has_smooths else {}
    return {
        f"Smooth: {labels.term(name)}": f"edf {fixed(row['edf'])}"
        + f", {p_equals(row['p'])}" * (row["p"] >= 0)
        for name, row in rows.items()
    }
