"""Errors that are robust by row.

With H the information and s a row's score, the sandwich is H^-1 (sum of s s') H^-1. HC3 first turns each
score into one Newton step without its row, which for a single predictor divides it by 1 - leverage.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.layout import symmetric_sum
from countfit.families.base import Derivatives
from countfit.inference.analysis import Analysis
from countfit.inference.errors.covariance import Errors, robust_errors
from countfit.model.fitted import FittedModel, Scores
from countfit.phrases import plural

FULL_LEVERAGE = 1 - 1e-6
LEAST_SHARE = 0.05  # of a row's weight, that the other rows are taken to have in its predictors


@dataclass(frozen=True)
class ByRow:
    kind: str  # "hc0" or "hc3"

    def errors(self, analysis: Analysis) -> Errors:
        inverse, jackknife = analysis.fitted.covariance, self.kind == "hc3"
        meat, spare, lone = analysis.rows.sum(partial(_meat, analysis.fitted, jackknife))
        if lone:
            meat = meat + analysis.cautious_scale * spare
        uses_t = (jackknife or analysis.family.is_scaled) and analysis.df_resid > 0
        df, method = analysis.df_resid if uses_t else np.inf, f"robust ({self.kind.upper()}) errors"
        return robust_errors(analysis, inverse @ meat @ inverse, df, method, lone, plural(lone, "row"))


def _meat(fitted: FittedModel, jackknife: bool, block: Block) -> tuple[Array, Array | None, int]:
    """The scores' cross products; and the information and number of the rows that are fitted exactly."""
    scores, squared = fitted.scores(block), block.weigh(block.row_weights)
    left_out, lone = _left_out_scores(fitted, scores)
    own = left_out if jackknife else scores.gradient
    meat = scores.jacobian.cross(lambda j, k: squared * own[j] * own[k])
    if lone.any():  # a row that is alone in its absorbed group has no bearing on the coefficients
        share = (
            symmetric_sum(scores.jacobian.covariances(fitted.covariance), scores.between) * block.row_weights
        )
        lone &= abs(share) > 1 - FULL_LEVERAGE
    if not lone.any():
        return meat, None, 0
    spare = scores.jacobian.cross(lambda j, k: squared * lone * abs(scores.between(j, k)) * (j == k))
    return meat, spare, int(lone.sum())


def _left_out_scores(fitted: FittedModel, scores: Scores) -> tuple[list[Array], Array]:
    """One Newton step without a row turns its score g into (I - W A)^-1 g, with A = Cov(predictors)."""
    block, count = scores.block, len(scores.gradient)
    spread = Derivatives(None, (), fitted.covariances(block, scores.jacobian, fitted.covariance, 1.0))
    rest = np.empty((count, count, len(block)))
    for j, k in np.ndindex(count, count):
        rest[j, k] = (j == k) - block.row_weights * sum(
            scores.between(j, m) * spread.between(m, k) for m in range(count)
        )
    found, lone = [block.spread(entry).copy() for entry in scores.gradient], np.zeros(len(block), dtype=bool)
    # Gauss-Jordan elimination, for all rows at once. Observed curvature can overstate a row's share.
    for j in range(count):
        lone |= abs(rest[j, j]) < 1 - FULL_LEVERAGE
        pivot = np.where(lone, 1.0, rest[j, j]) if count == 1 else np.maximum(rest[j, j], LEAST_SHARE)
        found[j] /= pivot
        for k in set(range(count)) - {j}:
            found[k] -= rest[k, j] * found[j]
            rest[k] -= rest[k, j] * rest[j] / pivot
        rest[j] /= pivot
    return found, lone
