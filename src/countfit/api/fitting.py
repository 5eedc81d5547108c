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

    With a formula and data alone, countfit tests how much the counts vary, and chooses a family and standard
    errors that allow for it. Name a `family` to get the textbook model and R's numbers.

    Parameters
    ----------
    formula : str
        As in R, such as `"y ~ x + group"`. `s(x)` is a smooth curve, `(1 | site)` a random intercept, and
        `y ~ x | firm + year` absorbs effects. `cbind(cases, n - cases) ~ x` is a count out of a total.
    data : data frame
        A pandas, polars, Arrow or Dask table, or a dict of arrays. Rows with a missing value in a column
        that the model uses are dropped and counted. The data are neither changed nor copied.
    family : str or Family
        The distribution of the counts. "auto" chooses it from the data. The others are "poisson",
        "quasipoisson", "negbin", "negbin1", "genpois", "compois", "binomial", "quasibinomial",
        "betabinomial" and "gaussian". A value such as `NegBin(theta=2)` fixes the family's parameter.
    link : str, optional
        The function of the mean that the formula describes. For counts it is "log", and Poisson and negative
        binomial models also take "identity" and "sqrt". For counts out of a total it is "logit", "cloglog",
        or "log" for risk ratios.
    exposure : str, optional
        A column that the expected count is proportional to, such as years at risk. Give it unlogged.
    weights : str, optional
        A column that multiplies each row's log-likelihood. With `family="auto"` its unit does not matter,
        and errors are robust, as sampling weights need.
    frequency : str, optional
        A column that says how many identical rows each row stands for.
    se : {None, "model", "hc0", "hc3", "newey-west"}
        A textbook formula for the standard errors, in place of the default, which suits the design.
    cluster : str or list of str, optional
        A column whose groups may have correlated rows, or a list of up to three. "a^b" stands for the
        combinations of two columns.
    time : str, optional
        A column of numbers or dates. Errors then allow for correlation between rows that are near in time.
    lags : int, optional
        How many lags `se="newey-west"` uses.
    inflation : str, optional
        A formula such as "~ z" for the log-odds of an extra zero, beyond those that the family gives.
    hurdle : str, optional
        A formula for the log-odds of a count above zero, whose size the main formula then describes. With
        `exposure` it is for the log of the rate at which a first event comes (a complementary log-log link).
    dispersion : str, optional
        A formula for the log of the family's dispersion parameter, such as theta.
    truncated : bool
        Whether zeros cannot be observed, as for the length of a stay in hospital.
    labels : dict, optional
        Your own words for print, plots, sentences and the report, by column or coefficient. Each is a
        name, a name and unit such as `("depth", "km")`, a dict of names for levels, or a name and such a
        dict. The keys of data frames do not change.

    Returns
    -------
    Fit
        Print it for the model, its rate ratios and its notes.

    Raises
    ------
    CountfitError
        If the data, formula or options are at fault. The message says what to change.

    Examples
    --------
    >>> ships = cf.datasets.load("ships")
    >>> m = cf.fit("incidents ~ ship + year + period", ships, family="poisson", exposure="service")
    >>> float(m.rate_ratios().loc["period[T.p75]", "estimate"].round(2))
    1.47
    >>> cf.fit("Days ~ Eth + Sex", cf.datasets.load("quine")).family.name
    'negbin'
    """
    return Fit(analyse(formula, data, given_options(locals())))


def load(path: str | PathLike[str]) -> Fit:
    """Read a model that `Fit.save` wrote. It prints and predicts as the original did.

    Parameters
    ----------
    path : str or path
        The JSON file, from this release or an earlier one. Loading it runs no code.

    Returns
    -------
    Fit
        It holds no data, so whatever needs the fitted rows, such as `check`, is refused.

    Examples
    --------
    >>> path = cf.fit("breaks ~ wool", cf.datasets.load("warpbreaks")).save("model.json")
    >>> cf.load(path).predict({"wool": ["A", "B"]}).round(1).tolist()
    [31.0, 25.3]
    """
    from countfit import storage  # late, so that fitting need not wait for it

    return Fit(storage.load(path))
