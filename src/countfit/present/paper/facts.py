"""The rows below a table's estimates: what each model is, and how well it fits."""

import math
from collections.abc import Sequence

from countfit.design.syntax import title
from countfit.inference.analysis import Analysis
from countfit.inference.curves import smooths_of
from countfit.inference.errors.estimators import errors_of
from countfit.inference.nesting import integrated_alike, same_rows
from countfit.inference.variation import components, variance_shares
from countfit.phrases import capital
from countfit.present.comparisons import fixed
from countfit.present.document import number
from countfit.present.groups import component_name, shares
from countfit.present.labels import Labels
from countfit.present.smooths import evidence


def fact_rows(models: Sequence[tuple[Analysis, Labels]], digits: int) -> list[list[str]]:
    """A fact that only some models have is blank or "no" for the others."""
    analyses = [analysis for analysis, _ in models]
    alike = integrated_alike(analyses) if criteria_compare(analyses) else analyses
    found = [_facts(*model, rated, digits) for model, rated in zip(models, alike, strict=True)]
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


def _facts(analysis: Analysis, labels: Labels, rated: Analysis, digits: int) -> dict[str, dict[str, str]]:
    """`rated` is the same model, with a likelihood that can be compared with the others'."""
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
            "Log-likelihood": fixed(rated.loglik),
            "AIC": fixed(rated.aic),
        },
        "explained": _explained(analysis),
    }


def _random(analysis: Analysis, labels: Labels, digits: int) -> dict[str, str]:
    return {
        component_name(analysis, labels, each): (
            number(each.value, digits) if each.first == each.second else fixed(each.value, 2)
        )
        for each in components(analysis.fitted)
    }


def _smooths(analysis: Analysis, labels: Labels) -> dict[str, str]:
    """Each curve's effective degrees of freedom and its test."""
    return {f"Smooth of {labels.term(own.name)}": evidence(own) for own in smooths_of(analysis)}


def _explained(analysis: Analysis) -> dict[str, str]:
    if not shares(analysis):
        return {}
    found, scope = variance_shares(analysis), " (count part)" * bool(analysis.asked.zeros)
    return {f"{capital(name)} R²{scope}": fixed(found[name], 2) for name in ("marginal", "conditional")}
