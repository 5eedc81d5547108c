"""`compare_families`: fit the usual candidates in one call."""

from typing import Any

import numpy as np
import pandas as pd

from countfit.comparison import term_label
from countfit.diagnostics.zeros import count_zeros
from countfit.errors import CountfitError
from countfit.fitting import fit
from countfit.inference.nesting import same_rows
from countfit.result import Fit


def compare_families(formula: str, data: Any, zeros: str | None = None, **options: Any) -> pd.DataFrame:
    """Fit the usual candidates. A row for each: AIC, BIC, dispersion, zeros and coefficients.

    `zeros` is the formula of the zero parts. By default inflation is constant, and a hurdle has the main
    formula's terms. Other options are those of `fit`.
    """
    return families_table(candidate_fits(formula, data, zeros, **options))


def candidate_fits(
    formula: str, data: Any, zeros: str | None = None, **options: Any
) -> dict[str, Fit | CountfitError]:
    """The usual candidates by name, each a fit or the reason why there is none."""
    for option in {"family", "inflation", "hurdle", "dispersion"} & options.keys():
        raise CountfitError(
            f"{option}= is what the comparison varies, so leave it out. zeros= sets the zero parts' formula."
        )
    found: dict[str, Fit | CountfitError] = {}

    def attempt(name: str, **own: Any) -> None:
        try:
            found[name] = fit(formula, data, **options, **own)
        except CountfitError as error:
            found[name] = error

    for family in ("poisson", "quasipoisson", "negbin", "negbin1"):
        attempt(family, family=family)
    first = next((each for each in found.values() if isinstance(each, Fit)), None)
    if first is None:
        raise next(each for each in found.values() if isinstance(each, CountfitError))
    model = first.workings.estimate.model
    census, terms = model.census, model.spec.formula.terms
    if census.nonzero < census.rows:
        same_terms = "~ " + (" + ".join(":".join(node.label for node in term) for term in terms) or "1")
        for option, default in (("inflation", "~ 1"), ("hurdle", same_terms)):
            for family in ("poisson", "negbin"):
                attempt(f"{family} {option}", family=family, **{option: zeros or default})
    return found


def families_table(candidates: dict[str, Fit | CountfitError]) -> pd.DataFrame:
    fits = {name: each for name, each in candidates.items() if isinstance(each, Fit)}
    first = next(iter(fits.values()))
    terms = [term for term in first.workings.parts[0].terms if term != "Intercept"]
    rows = []
    for each in fits.values():
        estimate = each.workings.estimate
        criteria = [each.aic, each.bic] if same_rows(first.workings.estimate, estimate) else [np.nan] * 2
        rows.append([*criteria, each.dispersion, *count_zeros(estimate)[:2], *each.coef.reindex(terms)])
    figures = ["aic", "bic", "dispersion", "observed_zeros", "expected_zeros"]
    names = [*figures, *(term_label(term, figures) for term in terms)]
    table = pd.DataFrame(rows, pd.Index(list(fits), name="model"), names)
    failed: dict[str, list[str]] = {}
    for name, outcome in candidates.items():
        if not isinstance(outcome, Fit):
            failed.setdefault(str(outcome), []).append(name)
    table.attrs["notes"] = [f"No {', '.join(models)} fit: {reason}" for reason, models in failed.items()]
    return table
