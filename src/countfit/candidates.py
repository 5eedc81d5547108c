"""`compare_families`: fit the usual candidates in one call."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from countfit.comparison import term_label
from countfit.diagnostics.zeros import count_zeros
from countfit.errors import CountfitError
from countfit.fitting import fit
from countfit.inference.nesting import same_rows
from countfit.result import Fit

Candidate: TypeAlias = tuple[str, Fit | CountfitError]  # a name, and a fit or the reason why there is none

VARIED_OPTIONS = frozenset({"family", "inflation", "hurdle", "dispersion"})


def compare_families(formula: str, data: Any, zeros: str | None = None, **options: Any) -> pd.DataFrame:
    """Fit the usual candidates. A row for each: AIC, BIC, dispersion, zeros and coefficients.

    `zeros` is the formula of the zero parts. By default inflation is constant, and a hurdle has the main
    formula's terms. Other options are those of `fit`.
    """
    return families_table(candidate_fits(formula, data, zeros, **options))


def candidate_fits(formula: str, data: Any, zeros: str | None = None, **options: Any) -> Iterator[Candidate]:
    """The usual candidates, one at a time, so that they need not all be in memory."""
    for option in VARIED_OPTIONS & options.keys():
        raise CountfitError(
            f"{option}= is what the comparison varies, so leave it out. zeros= sets the zero parts' formula."
        )

    def attempt(**own: Any) -> Fit | CountfitError:
        try:
            return fit(formula, data, **options, **own)
        except CountfitError as error:
            return error

    model = None
    for family in ("poisson", "quasipoisson", "negbin", "negbin1"):
        yield family, (outcome := attempt(family=family))
        model = outcome.workings.estimate.model if isinstance(outcome, Fit) else model
    if model is not None and model.census.nonzero < model.census.rows:
        terms = " + ".join(":".join(node.label for node in term) for term in model.spec.formula.terms)
        for option, default in (("inflation", "~ 1"), ("hurdle", f"~ {terms or 1}")):
            for family in ("poisson", "negbin"):
                yield f"{family} {option}", attempt(family=family, **{option: zeros or default})


def families_table(candidates: Iterable[Candidate]) -> pd.DataFrame:
    first, terms, rows, failed = None, [], {}, dict[str, list[str]]()
    for name, outcome in candidates:
        if not isinstance(outcome, Fit):
            failed.setdefault(str(outcome), []).append(name)
            continue
        estimate = outcome.workings.estimate
        if first is None:
            first, terms = estimate, [term for term in outcome.workings.parts[0].terms if term != "Intercept"]
        criteria = [outcome.aic, outcome.bic] if same_rows(first, estimate) else [np.nan] * 2
        rows[name] = [*criteria, outcome.dispersion, *count_zeros(estimate)[:2], *outcome.coef.reindex(terms)]
    if not rows:
        raise CountfitError(next(iter(failed)))
    figures = ["aic", "bic", "dispersion", "observed_zeros", "expected_zeros"]
    names = [*figures, *(term_label(term, figures) for term in terms)]
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="model"), names)
    table.attrs["notes"] = [f"No {', '.join(models)} fit: {reason}" for reason, models in failed.items()]
    return table
