"""Errors that are robust by row.

With H the information and s a row's score, the sandwich is H^-1 (sum of s s') H^-1. A row of leverage h
hides the share h of its variance, because the fit moves towards it. HC0 ignores that. HC3 turns each score
into one Newton step without its row, which for a single predictor divides it by 1 - h. The default adds the
hidden share back at the model's variance. That is unbiased, it leans on the model just where the rows are too
few to speak for themselves, and a row of leverage 1 is no special case.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.data.table import Rows
from countfit.data.threads import add_all
from countfit.design.block import Block
from countfit.design.layout import symmetric_sum
from countfit.families.base import Derivatives
from countfit.inference.analysis import Analysis
from countfit.inference.errors.covariance import Covariance, Errors, lone_notes, robust_errors
from countfit.model.fitted import FittedModel, Scores
from countfit.phrases import plural

MOST_CELLS = 500_000  # contrasts times rows, at one time
FULL_LEVERAGE = 1 - 1e-6
LEAST_SHARE = 0.05  # of a row's weight, that the other rows are taken to have in its predictors


@dataclass(frozen=True)
class ByRow:
    kind: str  # "hc0" or "hc3"

    def errors(self, analysis: Analysis) -> Errors:
        jackknife = self.kind == "hc3"
        fitted = analysis.with_leverage if jackknife else analysis.fitted
        meat, spare, lone = analysis.rows.sum(partial(_meat, fitted, jackknife))
        meat = (
            meat
            + fitted.penalty * analysis.fallback_scale
            + (analysis.cautious_scale * spare if lone else 0.0)
        )
        uses_t = (jackknife or analysis.family.is_scaled) and analysis.df_resid > 0
        covariance = Covariance(
            fitted.covariance @ meat @ fitted.covariance, analysis.df_resid if uses_t else np.inf
        )
        notes = lone_notes(analysis, lone, plural(lone, "row"))
        return robust_errors(analysis, [covariance], f"robust ({self.kind.upper()}) errors", notes)


@dataclass(frozen=True)
class BiasReducedByRow:
    def errors(self, analysis: Analysis) -> Errors:
        fitted, inverse = analysis.with_leverage, analysis.fitted.covariance
        meat, concentration = analysis.rows.sum(partial(_restored_meat, fitted, analysis.cautious_scale))
        covariance = Covariance(
            inverse @ (meat + fitted.penalty * analysis.fallback_scale) @ inverse,
            analysis.df_resid if analysis.df_resid > 0 else np.inf,
            RowUnits(fitted, analysis.rows),
            inverse @ concentration @ inverse,
        )
        return robust_errors(analysis, [covariance], "bias-reduced robust errors")


def _restored_meat(fitted: FittedModel, scale: float, block: Block) -> tuple[Array, Array]:
    """The scores' cross products plus what fitting hid of them; and the information weighted by h (1 - h)."""
    scores = fitted.scores(block)
    table = fitted.covariances(block, scores.jacobian, fitted.covariance, 1.0)
    spread, weights, places = Derivatives(None, (), table).between, block.row_weights, range(len(table))
    leverage = np.clip(symmetric_sum(table, scores.between) * weights, 0, 1)

    def meat(j: int, k: int) -> Array:
        hidden = sum(
            scores.between(j, a) * spread(a, b) * scores.between(b, k) for a in places for b in places
        )
        return block.weigh(weights * (scores.gradient[j] * scores.gradient[k] + scale * weights * hidden))

    share = block.weigh(leverage * (1 - leverage))
    return scores.jacobian.cross(meat), scores.jacobian.cross(lambda j, k: share * scores.between(j, k))


@dataclass(frozen=True)
class RowUnits:
    """A row that carries the share w of a contrast's variance adds w^2 (1 - h) to its noise."""

    fitted: FittedModel
    rows: Rows

    def noise(self, gradients: Array) -> Array:
        total, squares = self.rows.sum(partial(_shares, self.fitted, gradients, False))
        return squares / total**2

    def joint_noise(self, gradients: Array) -> float:
        total, squares = self.rows.sum(partial(_shares, self.fitted, gradients, True))
        return float(squares[0] * (len(gradients) / total[0]) ** 2)


def _shares(fitted: FittedModel, gradients: Array, together: bool, block: Block) -> Array:
    """The sums over the rows of w and of w^2 (1 - h), for each contrast or for all together."""
    scores = fitted.scores(block)
    rest, size = 1 - np.clip(fitted.leverage(scores), 0, 1), max(MOST_CELLS // len(block), 1)

    def shares(some: Array) -> Array:
        moves = scores.jacobian.dot(fitted.covariance @ some.T)
        products = [[move * other for other in moves[: j + 1]] for j, move in enumerate(moves)]
        return abs(symmetric_sum(products, scores.between)) * block.row_weights**2

    found: Iterable[Array] = (
        shares(gradients[start : start + size]) for start in range(0, len(gradients), size)
    )
    if together:
        found = [add_all(own.sum(axis=0, keepdims=True) for own in found)]
    repeats = block.spread(block.repeats)
    return np.hstack([[own @ repeats, np.square(own) @ (rest * repeats)] for own in found])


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
