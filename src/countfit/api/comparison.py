"""Compare fits: by a likelihood-ratio test, or side by side in a table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from countfit.api.result import Fit
from countfit.diagnostics.candidates import candidate_fits, families_table, term_label
from countfit.errors import CountfitError
from countfit.inference.model_tests import nested_test
from countfit.inference.nesting import BY_LAPLACE, NOT_ALIKE, can_integrate_alike, integrated_alike, same_rows
from countfit.present.document import Document, Lines, Shown, number


@dataclass(frozen=True, repr=False)
class LikelihoodRatio(Shown):
    """What `lr_test` returns.

    Attributes
    ----------
    statistic, p : float
        The test's result.
    df : int
        How many more parameters the larger model has.
    boundary : bool
        Whether the smaller model lies at the edge of the larger, as a Poisson does of a negative binomial.
    p_unhalved : float
        The p-value without the allowance for that.
    method : str
        Which test it is.
    """

    statistic: float
    df: int
    p: float
    p_unhalved: float
    boundary: bool  # whether the smaller model lies at the edge of the larger, which halves p
    method: str

    def document(self) -> Document:
        figures = f"statistic {number(self.statistic)} on {self.df} df, p = {self.p:.3g}"
        lines = [f"{self.method}: {figures}"]
        if self.boundary:
            lines.append(
                "The smaller model is on the boundary of the larger, so p is adjusted "
                f"(unhalved: {self.p_unhalved:.3g})."
            )
        return Document([Lines(lines)])


def require_fits(fits: Sequence[Any]) -> None:
    if not fits or not all(isinstance(each, Fit) for each in fits):
        raise CountfitError("Pass results of countfit.fit, as in compare(m1, m2).")


def lr_test(first: Fit, second: Fit) -> LikelihoodRatio:
    """Test a model against a larger one that contains it.

    It is the likelihood-ratio test, unless the larger model's errors are robust or clustered. That test
    would then reject too often, so one that follows the errors is used, and `method` names it.

    Parameters
    ----------
    first, second : Fit
        Models of the same rows, in either order.

    Returns
    -------
    LikelihoodRatio
        With `statistic`, `df` and `p`.

    Examples
    --------
    >>> small = cf.fit("Freq ~ Hair + Eye + Sex", cf.datasets.load("hair_eye"), family="poisson")
    >>> test = cf.lr_test(small, small.update(". ~ . + Hair:Eye"))
    >>> round(test.statistic, 1), test.df
    (146.4, 9)
    """
    require_fits([first, second])
    name, test, p_unhalved, boundary = nested_test(first.analysis, second.analysis)
    return LikelihoodRatio(float(test.statistic), test.df, float(test.p), float(p_unhalved), boundary, name)


def model_names(fits: Sequence[Fit], names: Sequence[str] | None = None) -> list[str]:
    if names is not None:
        if len(set(names)) != len(fits):
            raise CountfitError(f"names= needs {len(fits)} different names, one for each model.")
        return list(names)
    own = [
        each.family.name + "".join(f" {k}" for k in ("inflation", "hurdle", "truncated") if k in each.options)
        for each in fits
    ]
    repeats = Counter(own)
    return [name if repeats[name] == 1 else f"{k} {name}" for k, name in enumerate(own, 1)]


def compare(*fits: Fit, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Set models' coefficients and figures of fit side by side, as numbers. For a paper, use `table`.

    Parameters
    ----------
    *fits : Fit
        The models.
    names : list of str, optional
        What to call them.

    Returns
    -------
    pandas.DataFrame
        A column for each model: each coefficient above its error, then `nobs`, `aic`, `bic` and
        `dispersion`. AIC and BIC are NaN where they cannot be compared, and `attrs["notes"]` says why.

    Examples
    --------
    >>> d = cf.datasets.load("quine")
    >>> fits = [cf.fit("Days ~ Eth + Sex + Age + Lrn", d, family=name) for name in ("poisson", "negbin")]
    >>> cf.compare(*fits).loc["aic"].round().to_dict()
    {'poisson': 2299.0, 'negbin': 1109.0}
    """
    require_fits(fits)
    terms = list(dict.fromkeys(term for each in fits for term in each.coef.index))
    comparable = all(same_rows(fits[0].analysis, each.analysis) for each in fits)
    any_counts = any(each.family.is_count for each in fits)
    notes = [] if comparable else ["AIC and BIC are blank: the models were fitted to different rows."]
    columns, own = {}, [each.analysis for each in fits]
    if comparable and not can_integrate_alike(own):
        comparable = False
        notes.append(f"AIC and BIC are blank: {NOT_ALIKE}")
    alike = integrated_alike(own) if comparable else own
    notes += [BY_LAPLACE] * (alike != own)
    for name, each, rated in zip(model_names(fits, names), fits, alike, strict=True):
        usable = each.family.is_count or (each.family.has_likelihood and not any_counts)
        if comparable and not usable:
            notes.append(f"AIC and BIC are blank for {name}, which gives counts no likelihood.")
        criteria = [rated.aic, rated.bic] if comparable and usable else [np.nan] * 2
        pairs = np.column_stack([each.coef.reindex(terms), each.se.reindex(terms)])
        columns[name] = [*pairs.ravel(), each.nobs, *criteria, each.dispersion]
    figures = ["nobs", "aic", "bic", "dispersion"]
    rows = [*(row for term in terms for row in (term_label(term, figures), f"{term} (se)")), *figures]
    table = pd.DataFrame(columns, pd.Index(rows, name="term"))
    table.attrs |= {"notes": notes, "layout": "models"}
    return table


def compare_families(formula: str, data: Any, zeros: str | None = None, **options: Any) -> pd.DataFrame:
    """Fit one formula with each of the usual families, with and without a part for the zeros.

    Parameters
    ----------
    formula, data
        As in `fit`.
    zeros : str, optional
        The formula of the zero parts. By default inflation is constant, and a hurdle has the main
        formula's terms.
    **options
        Other options of `fit`, such as `exposure`.

    Returns
    -------
    pandas.DataFrame
        A row for each model: AIC, BIC, dispersion, observed and expected zeros, and coefficients.

    Examples
    --------
    >>> cf.compare_families("count ~ mined + spp", cf.datasets.load("salamanders"))["aic"].idxmin()
    'negbin1'
    """
    table = families_table(candidate_fits(formula, data, zeros, **options))
    table.attrs["layout"] = "families"
    return table
