"""Power and type I error: how often each term is significant in data from a stated model."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from inspect import signature
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from countfit.api.fitting import fit
from countfit.api.simulation.generator import Generator, Statement
from countfit.api.simulation.predictors import settle_rows
from countfit.arguments import require_count, require_seed
from countfit.errors import CountfitError
from countfit.families import Family
from countfit.phrases import quote, suggest
from countfit.progress import progress_bar

MOST_SIZES = 100
MOST_REPLICATES = 100_000
MOST_TOTAL_ROWS = 1_000_000_000
HOPELESS = 25  # if this many fits fail before any succeeds, the fault is in the request

Outcome = dict[str, float] | CountfitError  # p-values by term, or why there are none


def power(
    formula: str,
    coefficients: Mapping[str, float] | Iterable[float],
    *,
    family: str | Family = "poisson",
    n: int | Iterable[int] | None = None,
    design: Mapping[str, Any] | pd.DataFrame | None = None,
    replicates: int = 1000,
    significance: float = 0.05,
    analysis: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: bool | None = None,
    **model: Any,
) -> pd.DataFrame:
    """Simulate many studies from a stated model, and count how often each term is significant.

    That share is the power of the two-sided Wald test or, where the true coefficient is 0, its type I error.

    Parameters
    ----------
    formula, coefficients, family, design, seed
        As in `simulate`.
    n : int or list of int, optional
        The sample sizes to try.
    replicates : int
        How many data sets to draw at each size.
    significance : float
        The p-value below which a test rejects.
    analysis : dict, optional
        Options for `fit`, and perhaps another "formula". By default the model that made the data is fitted,
        with its family's parameter estimated.
    progress : bool, optional
        Whether a long run shows a bar on standard error. By default it does in a terminal or a notebook.
    **model
        As in `simulate`.

    Returns
    -------
    pandas.DataFrame
        `n`, `term`, the `true` coefficient, the `rejection_rate` with its standard error `mc_error`, and how
        many replicates `failed` to give a p-value. Those count as not rejecting.

    Examples
    --------
    >>> table = cf.power("y ~ x", {"Intercept": 1, "x": 0.1}, n=[50, 1000], replicates=40)
    >>> (table.query("term == 'x'")["rejection_rate"] > 0.8).tolist()
    [False, True]
    """
    statement = Statement.of(formula, family, design, **model)
    replicates, seed = require_count("replicates", replicates, MOST_REPLICATES), require_seed(seed)
    sizes = _sizes(n, statement, replicates)
    if not (isinstance(significance, Real) and 0 < significance <= 0.5):
        raise CountfitError(
            f"significance must be a small probability such as 0.05, and at most 0.5; not {significance!r}."
        )
    analyse = partial(fit, **{"formula": formula, **statement.options, **_analysis(analysis)})
    example = statement.predictors.example(sizes[-1], np.random.default_rng(seed))
    generator = Generator(statement, coefficients, example)
    tables, notes = {}, []
    with progress_bar(len(sizes) * replicates, "fit", progress) as bar:
        for size in reversed(sizes):  # the largest first, as its failures are the least likely to be chance
            found, failures = [], []
            for outcome in _outcomes(generator, analyse, size, replicates, seed):
                bar.update()
                if isinstance(outcome, dict):
                    found.append(outcome)
                    continue
                failures.append(outcome)
                if size == sizes[-1] and not found and len(failures) == min(HOPELESS, replicates):
                    raise CountfitError(f"The first {len(failures)} fits all failed. {outcome}") from outcome
            tables[size] = pd.DataFrame(found)
            if failures:
                notes.append(f"At n={size:,}, {len(failures):,} of the fits failed. The first: {failures[0]}")
    table = _tabulate(tables, generator.coefficients, replicates, significance)
    table.attrs["notes"] = notes[::-1]
    return table


def _sizes(n: Any, statement: Statement, replicates: int) -> list[int]:
    given = list(islice(n, MOST_SIZES + 1)) if isinstance(n, Iterable) and not isinstance(n, str) else [n]
    if not 0 < len(given) <= MOST_SIZES:
        raise CountfitError(f"n must give from 1 to {MOST_SIZES} sample sizes, as in n=[50, 100, 200].")
    sizes = sorted({settle_rows(size, statement.predictors) for size in given})
    if sum(sizes) * replicates > MOST_TOTAL_ROWS:
        raise CountfitError(
            f"That is {sum(sizes) * replicates:,} simulated rows in all; the limit is {MOST_TOTAL_ROWS:,}. "
            "Use fewer replicates or smaller sizes."
        )
    return sizes


def _analysis(analysis: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if not isinstance(analysis, Mapping | None):
        raise CountfitError("analysis= takes a dict of options for fit, such as {'family': 'poisson'}.")
    known = [name for name in signature(fit).parameters if name != "data"]
    for name in analysis or {}:
        if name not in known:
            raise CountfitError(f"analysis= has no option {quote(name)}. {suggest(name, known, 'options')}")
    return analysis or {}


def _outcomes(
    generator: Generator, analyse: Callable[..., Any], size: int, replicates: int, seed: int
) -> Iterator[Outcome]:
    for replicate in range(replicates):
        # Each data set has its own stream, so other sizes or another analysis leave it as it is.
        rng = np.random.default_rng([seed, size, replicate])
        data = generator.respond(generator.statement.predictors.draw(size, rng), rng)
        try:
            yield analyse(data=data).coefficients(interval="wald")["p"].to_dict()
        except CountfitError as error:
            yield error.with_traceback(None)  # whose frames would keep the data alive


def _tabulate(
    tables: Mapping[int, pd.DataFrame], true: Mapping[str, float], replicates: int, significance: float
) -> pd.DataFrame:
    terms = list(dict.fromkeys(term for table in tables.values() for term in table.columns))
    rows = []
    for size in sorted(tables):
        for term, p in tables[size].reindex(columns=terms).items():
            rate = float((p < significance).sum()) / replicates
            error = (rate * (1 - rate) / replicates) ** 0.5
            rows.append((size, term, true.get(term, np.nan), rate, error, replicates - int(p.count())))
    return pd.DataFrame(rows, columns=["n", "term", "true", "rejection_rate", "mc_error", "failed"])
