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
from countfit.inference.covariance import Errors, likelihood_scale
from countfit.inference.estimate import Estimate
from countfit.inference.groups import require_linked
from countfit.inference.new_counts import NewCount, draws
from countfit.inference.predict import Predictor
from countfit.inference.tails import critical
from countfit.phrases import percent

MOST_COUNTS = MOST_SIMULATIONS = 100_000


def predicted_values(estimate: Estimate, new: Any, scale: str, groups: str) -> pd.Series:
    values = _predictor(estimate, scale, groups).values
    return _say_groups(estimate, _rows(estimate, new).column(values, scale), groups)


def prediction_table(
    estimate: Estimate, errors: Errors, new: Any, scale: str, level: float, groups: str
) -> pd.DataFrame:
    predictor, names = _predictor(estimate, scale, groups), ["estimate", "se", "lower", "upper"]
    uncertainty = errors.covariance, likelihood_scale(estimate, errors), critical(level, errors.df)
    count = NewCount.of(estimate, errors.is_robust, level) if scale == "response" else None
    names += ["count_lower", "count_upper"] if count else []
    table = _rows(estimate, new).per_row(partial(predictor.intervals, *uncertainty, count), names)
    if isinstance(table, pd.DataFrame):
        table.columns.name = f"{percent(level)} delta method"
        table.attrs["method"] = f"{percent(level)} delta-method intervals; {errors.method}"
    return _say_groups(estimate, table, groups)


def probability_table(estimate: Estimate, new: Any, counts: int | Iterable[int], groups: str) -> pd.DataFrame:
    wanted = require_counts(estimate.family, counts)
    function = partial(_predictor(estimate, "response", groups).probabilities, wanted)
    return _say_groups(estimate, _rows(estimate, new).per_row(function, wanted), groups)


def simulation_table(estimate: Estimate, new: Any, n: int, seed: int) -> pd.DataFrame:
    if not estimate.family.has_likelihood:
        raise CountfitError(
            "A quasi family has no distribution to draw from. Fit family='negbin1' or 'compois'."
        )
    names = [f"sim_{k + 1}" for k in range(require_count("n", n, MOST_SIMULATIONS))]
    function = partial(draws, estimate.fitted, estimate.distribution, len(names), require_seed(seed))
    return _rows(estimate, new).per_row(function, names)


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


def _rows(estimate: Estimate, new: Any) -> Rows:
    if new is None:
        return estimate.rows
    rows, slack = new_rows(estimate.model, as_table(new)), estimate.effect_slack
    return rows if slack is None else rows.transform(partial(require_linked, slack))


def _predictor(estimate: Estimate, scale: str, groups: str) -> Predictor:
    require_choice("groups", groups, ("conditional", "average"))
    return Predictor(estimate.model, estimate.fitted, scale, groups == "average")


def _say_groups(estimate: Estimate, result: Any, groups: str) -> Any:
    if estimate.model.groups is not None:
        known = "conditional on each fitted group; other rows are " if groups == "conditional" else ""
        result.attrs["groups"] = f"{known}averaged over groups"
    return result
