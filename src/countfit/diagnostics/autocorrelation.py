"""The correlation of residuals that are some steps apart, in time or in the order of the rows.

Residuals are summed at each time and standardised. Fitting gives residuals i and j the covariance -H[i, j],
where H = L L' is the hat matrix, so that is added back. The rows of L are called loadings.
"""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.data.columns import Factor
from countfit.design.block import Block
from countfit.diagnostics.unused import unused_columns
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.errors.estimators import errors_of
from countfit.inference.errors.serial import shocks_along
from countfit.inference.errors.series import FEWEST_TIMES, counts_time, is_called_time, time_indexes
from countfit.linalg import square_root
from countfit.model.fitted import FittedModel

MOST_CELLS, MOST_ROWS = 2_000_000, 50_000  # the order of the rows is tested on the first rows only


class Lags(NamedTuple):
    """Each field has an entry for lag 1, lag 2 and so on."""

    correlation: Array
    variance: Array  # of the estimated correlation, for independent residuals
    third: Array  # its third cumulant
    pairs: Array


class Series(NamedTuple):
    time: str | None  # None for the order of the rows
    residuals: Array
    loadings: Array  # a row for each residual
    gaps: Array  # from each time to the next; infinite between series that run side by side

    def lags(self, most: int) -> Lags:
        e, clock = self.residuals, np.r_[0.0, np.cumsum(np.minimum(self.gaps, most + 1.0))]
        scale = e @ e / max(len(e) - np.square(self.loadings).sum(), 1e-3)
        sums, e = np.zeros((4, most + 2)), e / np.sqrt(scale)
        for places in range(1, min(most + 1, len(e))):
            lag = np.rint(clock[places:] - clock[:-places]).clip(1, most + 1).astype(np.intp)
            products = e[places:] * e[:-places]
            bias = np.einsum("ij,ij->i", self.loadings[places:], self.loadings[:-places])
            terms = (None, products + bias, products**2, products**2 * products)
            sums += [np.bincount(lag, values, most + 2) for values in terms]
        pairs, totals, squares, cubes = sums[:, 1:-1]
        count = np.maximum(pairs, 1)
        variance = np.maximum(squares, pairs * np.mean(e**2) ** 2) / count**2
        return Lags(totals / count, variance, cubes / count**3, pairs)


def time_columns(analysis: Analysis) -> list[str]:
    """That of `time=`, or else up to three columns that count time, used or not."""
    if (time := errors_of(analysis).time) is not None and time == analysis.design.spec.time:
        return [time]
    found = time_indexes(analysis)
    for name in unused_columns(analysis):
        with suppress(CountfitError):
            column = analysis.rows.blocks[0].frame.take(slice(1))[name]  # type: ignore[attr-defined]
            is_date = isinstance(column, Factor) and column.is_date
            is_candidate = len(found) < 3 and (is_date or is_called_time(name))
            if is_candidate and counts_time(analysis.rows, name, is_date):
                found.append(name)
    return list(dict.fromkeys([*filter(None, [time]), *found]))[:3]


def along_time(analysis: Analysis, time: str) -> list[Series]:
    """All rows as one series and any that run side by side, unless the fit left them no residuals."""
    found = []
    for shocks in shocks_along(analysis, time):
        table = shocks.table / _deviations(analysis.fitted, shocks.sums.weights)
        if np.mean(table[:, 0] ** 2) > 1e-6 * shocks.sums.squares / shocks.residual_df:
            found.append(Series(time, table[:, 0], table[:, 1:], shocks.sums.gaps))
    return found


def along_rows(analysis: Analysis) -> list[Series]:
    """Empty where the order can mean nothing: among few or repeated rows, or rows sorted by the response."""
    fitted = analysis.fitted
    if analysis.design.spec.frequency is not None or analysis.nobs < FEWEST_TIMES:
        return []
    end = min(MOST_CELLS // (fitted.layout.size + 1), MOST_ROWS)
    end += sum(analysis.design.totals.dropped.values())
    read = partial(_first_rows, fitted, square_root(fitted.covariance), end)
    table = analysis.rows.gather(read, np.vstack)
    table = table[np.argsort(table[:, 0])]
    changes = np.sign(np.diff(table[:, 1]))
    moves = np.count_nonzero(changes)
    if abs(changes.sum()) >= min(moves, 3 * np.sqrt(moves)) or not table[:, 3].any():
        return []
    table = table[:, 3:] / _deviations(fitted, table[:, 2])
    return [Series(None, table[:, 0], table[:, 1:], np.ones(len(table) - 1))]


def _deviations(fitted: FittedModel, information: Array) -> Array:
    """The scores' deviations. Outside a GLM the information depends on the count, so it is averaged."""
    return np.sqrt(np.maximum(information if fitted.is_glm else information.mean(), 1e-100)).reshape(-1, 1)


def _first_rows(fitted: FittedModel, root: Array, end: int, block: Block) -> Array:
    """Position, response, information, score and loadings."""
    if not len(rows := np.flatnonzero(block.frame.positions < end)):
        return np.empty((0, 4 + root.shape[1]))
    block = block.take(rows)
    scores = fitted.scores(block)
    weights = [block.weigh(scores.between(j, 0)) for j in range(len(scores.gradient))]
    pieces = zip(scores.jacobian.pieces, weights, strict=True)
    loadings = sum(matrix.dot(root[span]) * own for (matrix, span), own in pieces)
    own = [block.frame.positions, block.y.values, weights[0], block.weigh(scores.gradient[0])]
    return np.vstack([*own, loadings]).T
