"""Tables with a row for each row of the data, fitted or new."""

from collections.abc import Iterable
from functools import partial
from itertools import islice
from numbers import Real
from typing import Any

import pandas as pd

from countfit.arguments import require_choice, require_count, require_seed
from countfit.data.source import as_table
from countfit.data.table import Rows
from countfit.design.encode import new_rows
from countfit.errors import CountfitError
from countfit.families import Family
from countfit.inference.analysis import Analysis
from countfit.inference.errors.estimators import errors_of
from countfit.inference.groups import require_linked
from countfit.inference.new_counts import NewCount, draws
from countfit.inference.predict import Predictor
from countfit.inference.tails import critical
from countfit.phrases import percent

MOST_COUNTS = MOST_SIMULATIONS = 100_000


def predicted_values(analysis: Analysis, new: Any, scale: str, groups: str) -> pd.Series:
    values = _predictor(analysis, scale, groups).values
    return _say_groups(analysis, _rows(analysis, new).column(values, scale), groups)


def prediction_table(analysis: Analysis, new: Any, scale: str, level: float, groups: str) -> pd.DataFrame:
    errors = errors_of(analysis)
    predictor, names = _predictor(analysis, scale, groups), ["estimate", "se", "lower", "upper"]
    uncertainty = errors.covariance, errors.scale, critical(level, errors.df)
    count = NewCount.of(analysis, errors.is_robust, level) if scale == "response" else None
    names += ["count_lower", "count_upper"] if count else []
    table = _rows(analysis, new).per_row(partial(predictor.intervals, *uncertainty, count), names)
    if isinstance(table, pd.DataFrame):
        table.columns.name = f"{percent(level)} delta method"
        table.attrs["method"] = f"{percent(level)} delta-method intervals; {errors.method}"
    return _say_groups(analysis, table, groups)


def probability_table(analysis: Analysis, new: Any, counts: int | Iterable[int], groups: str) -> pd.DataFrame:
    wanted = require_counts(analysis.family, counts)
    function = partial(_predictor(analysis, "response", groups).probabilities, wanted)
    return _say_groups(analysis, _rows(analysis, new).per_row(function, wanted), groups)


def simulation_table(analysis: Analysis, new: Any, n: int, seed: int) -> pd.DataFrame:
    if not analysis.family.has_likelihood:
        raise CountfitError(
            "A quasi family has no distribution to draw from. Fit family='negbin1' or 'compois'."
        )
    names = [f"sim_{k + 1}" for k in range(require_count("n", n, MOST_SIMULATIONS))]
    function = partial(draws, analysis.fitted, analysis.distribution, len(names), require_seed(seed))
    return _rows(analysis, new).per_row(function, names)


def require_counts(family: Family, counts: int | Iterable[int]) -> list[int]:
    if not family.is_count:
        raise CountfitError(
            f"The {family.name} family gives counts no probabilities. Fit one that does, such as 'negbin'."
        )
    wanted = list(islice(counts, MOST_COUNTS + 1)) if isinstance(counts, Iterable) else [counts]
    if len(wanted) > MOST_COUNTS or not all(isinstance(k, Real) and k >= 0 and k % 1 == 0 for k in wanted):
        raise CountfitError(
            f"counts must be up to {MOST_COUNTS:,} whole numbers from 0 up, as in counts=range(5)."
        )
    return list(dict.fromkeys(map(int, wanted)))


def _rows(analysis: Analysis, new: Any) -> Rows:
    if new is None:
        return analysis.rows
    rows, slack = new_rows(analysis.design, as_table(new)), analysis.fitted.posterior.slack
    return rows if slack is None else rows.transform(partial(require_linked, slack))


def _predictor(analysis: Analysis, scale: str, groups: str) -> Predictor:
    require_choice("groups", groups, ("conditional", "average"))
    return Predictor(analysis.fitted, scale, groups == "average")


def _say_groups(analysis: Analysis, result: Any, groups: str) -> Any:
    if analysis.design.random:
        known = "conditional on each fitted group; other rows are " if groups == "conditional" else ""
        result.attrs["groups"] = f"{known}averaged over groups"
    return result
