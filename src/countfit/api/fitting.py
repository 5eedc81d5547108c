"""`fit`: from a formula, data and options to a `Fit`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from countfit.api.result import Fit
from countfit.families import Family
from countfit.inference.analyse import analyse, given_options


def fit(
    formula: str,
    data: Any,
    *,
    family: str | Family = "auto",
    link: str | None = None,
    exposure: str | None = None,
    weights: str | None = None,
    frequency: str | None = None,
    se: str | None = None,
    cluster: str | Sequence[str] | None = None,
    time: str | None = None,
    lags: int | None = None,
    inflation: str | None = None,
    hurdle: str | None = None,
    dispersion: str | None = None,
    truncated: bool = False,
    labels: Mapping[str, Any] | None = None,
) -> Fit:
    """Fit a regression on counts.

    formula: as in R. `y ~ x | firm + year` absorbs effects, and `y ~ x + (1 | site)` adds a random intercept.
    data: a pandas, polars, Arrow or Dask table, or a dict of arrays.
    family: "auto" chooses by the data's dispersion. Others: "poisson", "quasipoisson", "negbin",
        "negbin1", "genpois", "compois", "binomial", "gaussian", or a value such as `NegBin(theta=2)`.
    link: "log", or for Poisson and negative binomial counts also "identity" or "sqrt".
    exposure: a column that multiplies the mean, such as years at risk.
    weights: a column that multiplies each row's log-likelihood.
    frequency: a column that says how many identical rows each row stands for.
    se: "model", "hc0" or "hc3".
    cluster: a column whose groups may have correlated rows.
    inflation, hurdle: a formula such as "~ z", for the chance of an extra zero or of a count above zero.
    dispersion: a formula for the log of the family's dispersion parameter.
    truncated: whether zeros cannot be observed.
    labels: your own words for print, plots, sentences and the report, by column or coefficient. Each is a
        name, a name and unit such as `("depth", "km")`, a dict of names for levels, or a name and such a
        dict. The keys of data frames do not change.
    """
    return Fit(analyse(formula, data, given_options(locals())))


def load(path: str | PathLike[str]) -> Fit:
    """Read a model that `Fit.save` wrote. It prints and predicts as the original did."""
    from countfit import storage  # late, so that fitting need not wait for it

    return Fit(storage.load(path))
