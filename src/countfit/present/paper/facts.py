"""The rows below a table's estimates: what each model is, and how well it fits."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from countfit.design.spec import MEAN
from countfit.inference.analysis import Analysis
from countfit.inference.errors.estimators import errors_of
from countfit.inference.nesting import same_rows
from countfit.phrases import capital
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
        "model": {
            "Response": labels.response,
            "Family": analysis.asked.description + f", {link} link" * (link != family.links[0]),
        },
        "roles": {
            "Exposure": labels.name(spec.exposure_name) if spec.has_rate else "",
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
    """From the fitted covariances, since a table of their intervals would take refits."""
    found = dict[str, str]()
    for term, root in zip(analysis.design.random, analysis.fitted.posterior.roots, strict=False):
        where = labels.name(term.levels.name) + f" ({term.part} part)" * (term.part != MEAN)
        names = [
            name.lower() if name == "Intercept" else labels.coefficient(name) for name in term.columns.names
        ]
        deviations = np.linalg.norm(root, axis=1)
        found |= {
            f"SD of {name}: {where}": number(own, digits) for name, own in zip(names, deviations, strict=True)
        }
        for j, k in combinations(range(len(names)), 2):
            if deviations[j] * deviations[k] > 0:
                found[f"Correlation of {names[j]} and {names[k]}: {where}"] = (
                    f"{root[j] @ root[k] / (deviations[j] * deviations[k]):.2f}"
                )
    return found
