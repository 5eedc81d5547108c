"""Are the residuals of rows that are near in time alike?"""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.evaluate import numbers_or_dates
from countfit.design.syntax import Name
from countfit.diagnostics.autocorrelation import MOST_ROWS, Series, along_rows, along_time, time_columns
from countfit.diagnostics.check import LEVEL, SMALL_EFFECT, Check, Depth, is_small_ratio
from countfit.errors import CountfitError
from countfit.inference.advice import best_step
from countfit.inference.analysis import Analysis
from countfit.inference.errors.estimators import errors_of
from countfit.inference.errors.series import MOST_TIMES, distinct_times
from countfit.inference.step import NOTHING_TO_DO, Step, using
from countfit.inference.tails import skewed_upper
from countfit.phrases import quote

LAGS, FADING = 8, 0.6  # the test weighs the correlation at lag k by FADING^k
NO_COLUMN = (
    "If the rows are in order of time, add a column that counts them and name it in time=. "
    "If neighbours share a site, a subject or a visit, add it as a term or name it in cluster=."
)


class _Test(NamedTuple):
    p: float
    z: float
    correlations: Array  # at lags 1, 2 and so on; NaN where no rows are that far apart
    ratio: float  # roughly the most that the correlation multiplies a coefficient's variance by
    time: str | None


def _test(series: Series) -> _Test | None:
    lags, fading, count = series.lags(LAGS), FADING ** np.arange(1, LAGS + 1), len(series.residuals)
    weights = fading * lags.pairs
    if not (variance := weights**2 @ lags.variance) > 0:
        return None
    z = float(weights @ lags.correlation / np.sqrt(variance))
    # Products that share a time are not independent, which skews their sum even if residuals are normal.
    skew = 6 * np.sqrt(fading**2 @ lags.pairs) / count + weights**3 @ lags.third / variance**1.5
    correlations = np.where(lags.pairs > 0, lags.correlation.clip(-1, 1), np.nan)
    ratio = 1 + 2 * float(np.cumsum(lags.correlation * lags.pairs).max()) / count
    return _Test(skewed_upper(z, max(skew, 0.0)), z, correlations, ratio, series.time)


def check_serial(analysis: Analysis) -> Check:
    errors = errors_of(analysis)
    series = [each for time in time_columns(analysis) for each in along_time(analysis, time)]
    series += [] if errors.time else along_rows(analysis)
    if not (tests := [*filter(None, map(_test, series))]):
        return Check.untested("No column counts time, and the order of these rows can say nothing about it.")
    count = len({round(test.z, 6) for test in tests})  # rows in order of time give the same test again
    # A column is preferred to the order of the rows, since errors can follow a column.
    along_columns = [test for test in tests if test.time and test.p * count < LEVEL]
    p, z, correlations, ratio, time = min(along_columns or tests, key=lambda test: test.p)
    first = float(correlations[np.isfinite(correlations)][0])
    p, along = min(p * count, 1.0), "the order of the rows" if time is None else quote(time)
    method = f"the residuals' first {LAGS} autocorrelations, weighted towards the first"
    details = {"time": time, "autocorrelation": first}
    depth = Depth.ORDER if time else Depth.SYMPTOM  # rows are often sorted by what the model lacks
    check = partial(Check, z, p, method=method, details=details, depth=depth)
    figure = f"neighbours correlate at {first:.2f}"
    if p >= LEVEL:
        return check(f"The residuals show no serial correlation along {along} ({figure}).")
    if (peak := np.nanmax(correlations)) > 2 * first:
        figure = f"most at lag {np.nanargmax(correlations) + 1}, with {peak:.2f}"
    reading = f"The residuals are correlated along {along} ({figure})."
    if errors.time is not None:
        return check(f"{reading} The errors allow for it, with time={errors.time!r}.", is_allowed_for=True)
    if is_small_ratio(ratio):
        return check(f"{reading} {SMALL_EFFECT}", is_small=True)
    step = _step(analysis, time)
    if any(_holds_neighbours(analysis, name, time) for name in errors.clusters):
        reading += " The errors allow for it within each cluster."
        return check(reading, step if time else NOTHING_TO_DO, is_allowed_for=True)
    return check(f"{reading} For predictors that change slowly, the errors are too small.", step)


def _holds_neighbours(analysis: Analysis, cluster: str, time: str | None) -> bool:
    """Whether a cluster runs on from one time to the next, as a subject does and a month does not."""

    def cells(block: Block) -> list[Array]:
        places = block.frame.positions
        if time is not None:
            places = np.searchsorted(times, numbers_or_dates(Name(time), block.frame, {}))
        return [np.unique((block.groups[cluster].codes * 2.0 * MOST_ROWS + places)[places < MOST_ROWS])]

    times = distinct_times(analysis.rows, time)[0] if time else np.empty(0)
    return bool(np.mean(np.diff(np.unique(np.concatenate(analysis.rows.sum(cells)))) == 1) > 0.4)


def _step(analysis: Analysis, time: str | None) -> Step:
    if (name := time or _counter(analysis)) is None:
        return Step(NO_COLUMN)
    step = using(time=name, **dict.fromkeys(analysis.request.options.keys() & {"se"}))
    text = step if time else f"if the rows are in order of time, {step}"
    return best_step(analysis, [Step(text, **step.changes)], NO_COLUMN)


def _counter(analysis: Analysis) -> str | None:
    """A column of whole numbers or dates that rises with every row."""
    source = analysis.request.source
    if source is None or not source.in_memory or analysis.nobs > MOST_TIMES:
        return None
    for name in source.names:
        with suppress(CountfitError):
            (values,) = source.map(partial(numbers_or_dates, Name(name), states={}))
            if (np.diff(values) > 0).all() and not (values % 1).any():
                return name
    return None
