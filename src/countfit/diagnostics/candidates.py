"""The usual candidate families, fitted side by side."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from countfit.data.source import as_table
from countfit.diagnostics.zeros import count_zeros
from countfit.errors import CountfitError, InMemoryOnlyError
from countfit.families import relatives
from countfit.inference.advice import fixed_terms, is_zero_or_one
from countfit.inference.analyse import analyse, given_options, specify
from countfit.inference.analysis import Analysis
from countfit.inference.nesting import same_rows

# A name, and a fit or the reason why there is none.
Candidate: TypeAlias = tuple[str, Analysis | CountfitError]

VARIED_OPTIONS = frozenset({"family", "inflation", "hurdle", "dispersion"})


def candidate_fits(formula: str, data: Any, zeros: str | None = None, **options: Any) -> Iterator[Candidate]:
    """The usual candidates, one at a time, so that they need not all be in memory."""
    for option in VARIED_OPTIONS & options.keys():
        raise CountfitError(
            f"{option}= is what the comparison varies, so leave it out. zeros= sets the zero parts' formula."
        )

    def attempt(**own: Any) -> Analysis | CountfitError:
        try:
            return analyse(formula, data, given_options(options | own))
        except InMemoryOnlyError:
            raise
        except CountfitError as error:
            return error

    start = specify(formula, given_options(options), as_table(data))[1].family
    plain, overdispersed, quasi = (family.name for family in relatives(start))
    has_zeros, terms = False, ""
    for family in (plain, quasi, overdispersed, *["negbin1"] * start.is_poisson):
        yield family, (outcome := attempt(family=family))
        if isinstance(outcome, Analysis):
            totals, terms = outcome.design.totals, fixed_terms(outcome)
            has_zeros = totals.nonzero < totals.rows and not is_zero_or_one(outcome)
    for option, default in (("inflation", "~ 1"), ("hurdle", terms)) if has_zeros else ():
        for family in (plain, overdispersed):
            yield f"{family} {option}", attempt(family=family, **{option: zeros or default})


def families_table(candidates: Iterable[Candidate]) -> pd.DataFrame:
    first, terms, rows, failed = None, [], {}, dict[str, list[str]]()
    for name, outcome in candidates:
        if not isinstance(outcome, Analysis):
            failed.setdefault(str(outcome), []).append(name)
            continue
        if first is None:
            first, terms = outcome, [term for term in outcome.parts[0].terms if term != "Intercept"]
        criteria = [outcome.aic, outcome.bic] if same_rows(first, outcome) else [np.nan] * 2
        found = dict(zip(outcome.coefficients.names, outcome.coefficients.values, strict=True))
        rows[name] = [*criteria, outcome.dispersion, *count_zeros(outcome)[:2], *map(found.get, terms)]
    if not rows:
        raise CountfitError(next(iter(failed)))
    figures = ["aic", "bic", "dispersion", "observed_zeros", "expected_zeros"]
    names = [*figures, *(term_label(term, figures) for term in terms)]
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="model"), names)
    table.attrs["notes"] = [f"No {', '.join(models)} fit: {reason}" for reason, models in failed.items()]
    return table


def term_label(term: str, figures: Sequence[str]) -> str:
    """A predictor may be called "aic"."""
    return f"{term} (term)" if term in figures else term
