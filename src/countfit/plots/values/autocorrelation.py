"""The residuals' correlation at each lag, as the serial check finds it."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from countfit.arguments import require_level
from countfit.diagnostics.autocorrelation import Series, along_rows, along_time, time_columns
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.phrases import quote, suggest
from countfit.present.labels import labels_of

USUAL_LAGS, MOST_LAGS = 24, 1_000


class Correlogram(NamedTuple):
    lags: pd.DataFrame  # the correlation, and the limit that it stays within if there is none
    level: float
    unit: str
    note: str


def correlograms(analysis: Analysis, time: str | None, lags: int | None, level: float) -> list[Correlogram]:
    """Along `time`, or else the first column that counts time, or else the order of the rows."""
    require_level(level)
    if lags is not None and not (isinstance(lags, Integral) and 1 <= lags <= MOST_LAGS):
        raise CountfitError(f"lags must be a whole number from 1 to {MOST_LAGS:,}, not {quote(lags)}.")
    if time is None:
        time = next(iter(time_columns(analysis)), None)
    elif (source := analysis.request.source) is not None:
        known = source.names if source.in_memory else analysis.design.spec.columns
        if not isinstance(time, str) or time not in known:
            raise CountfitError(f"There is no column {quote(time)} to take as time. {suggest(time, known)}")
    series = along_rows(analysis) if time is None else along_time(analysis, time)
    found = [_correlogram(analysis, each, lags, level) for each in series]
    if found := [each for each in found if len(each.lags)]:
        return found
    if time is None:
        raise CountfitError("The order of these rows can say nothing about time. Name a column in time=.")
    raise CountfitError(f"The model fits the total at each {quote(time)} exactly, so no residuals are left.")


def _correlogram(analysis: Analysis, series: Series, most: int | None, level: float) -> Correlogram:
    lags = series.lags(most or int(np.clip(len(series.residuals) // 4, 1, USUAL_LAGS)))
    columns = {
        "correlation": lags.correlation.clip(-1, 1),
        "limit": ndtri(0.5 + level / 2) * lags.variance**0.5,
    }
    table = pd.DataFrame(columns, np.arange(len(lags.pairs)) + 1)[lags.pairs > 0]
    if series.time is None:
        return Correlogram(table, level, "rows", "in the order of the rows; time= names a column")
    note = "the residuals at each time are summed" if len(series.residuals) < analysis.nobs else ""
    note = "within each of the series that run side by side" if np.isinf(series.gaps).any() else note
    return Correlogram(table, level, f"steps of {labels_of(analysis).name(series.time)}", note)
