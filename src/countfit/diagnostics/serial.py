"""Are the residuals of rows that are near in time alike?"""

from contextlib import suppress
from functools import partial

import numpy as np

from countfit.design.evaluate import numbers_or_dates
from countfit.design.syntax import Name
from countfit.diagnostics.autocorrelation import Series, along_rows, along_time, time_columns
from countfit.diagnostics.check import LEVEL, Check, Depth, is_small_ratio
from countfit.errors import CountfitError
from countfit.inference.advice import best_step
from countfit.inference.analysis import Analysis
from countfit.inference.errors.estimators import errors_of
from countfit.inference.errors.series import MOST_TIMES
from countfit.inference.step import Step, using
from countfit.inference.tails import skewed_upper
from countfit.phrases import quote

LAGS, FADING = 8, 0.6  # the test weighs the correlation at lag k by FADING^k
NO_COLUMN = (
    "If the rows are in order of time, add a column that counts them and name it in time=. "
    "If neighbours share a site or a subject, name that in cluster=."
)


def _test(series: Series) -> tuple[float, float, float, float]:
    """p, z, the correlation at the least lag, and roughly what multiplies the variance of a slow trend."""
    lags = series.lags(LAGS)
    fading = FADING ** np.arange(1, LAGS + 1)
    weights = fading * lags.pairs
    if not (variance := weights**2 @ lags.variance) > 0:
        return np.nan, np.nan, np.nan, np.nan
    z = float(weights @ lags.correlation / np.sqrt(variance))
    # Products that share a time are not independent, which skews their sum even if residuals are normal.
    skew = (
        6 * np.sqrt(fading**2 @ lags.pairs) / len(series.residuals) + weights**3 @ lags.third / variance**1.5
    )
    first = float(lags.correlation[np.argmax(lags.pairs > 0)].clip(-1, 1))
    return (
        skewed_upper(z, max(skew, 0.0)),
        z,
        first,
        1 + 2 * abs(lags.correlation @ lags.pairs) / len(series.residuals),
    )


def check_serial(analysis: Analysis) -> Check:
    errors = errors_of(analysis)
    series = [each for time in time_columns(analysis) for each in along_time(analysis, time)]
    series += [] if errors.time else along_rows(analysis)
    tests = [(test, each.time) for each in series if not np.isnan((test := _test(each))[0])]
    if not tests:
        return Check.untested("No column counts time, and the order of these rows can say nothing about it.")
    # A column is preferred to the order of the rows, since errors can follow a column.
    (p, z, first, ratio), time = min(
        tests, key=lambda t: (t[1] is None or t[0][0] * len(tests) >= LEVEL, t[0][0])
    )
    p, along = min(p * len(tests), 1.0), "the order of the rows" if time is None else quote(time)
    method = f"the residuals' first {LAGS} autocorrelations, weighted towards the first"
    details = {"time": time, "autocorrelation": first}
    check = partial(Check, z, p, method=method, details=details, depth=Depth.ORDER)
    figure = f"along {along} (neighbours correlate at {first:.2f})"
    if p >= LEVEL:
        return check(f"The residuals show no serial correlation {figure}.")
    reading = f"The residuals are correlated {figure}."
    if errors.time is not None:
        return check(f"{reading} The errors allow for it, with time={errors.time!r}.", is_allowed_for=True)
    if is_small_ratio(ratio):
        return check(
            f"{reading} The misfit is small: it changes the errors by less than a tenth.", is_small=True
        )
    step = _step(analysis, time)
    if errors.clusters and time not in errors.clusters:
        return check(f"{reading} The errors allow for it within each cluster.", step, is_allowed_for=True)
    return check(f"{reading} The errors of predictors that change slowly are too small.", step)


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
