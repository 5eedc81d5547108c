"""The covariance of the estimates: from the model, or a sandwich by row or by cluster."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from countfit.arguments import require_positive
from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.families.base import Derivatives
from countfit.inference.clusters import cluster_covariance
from countfit.inference.estimate import Estimate
from countfit.inference.fitted import Fitted
from countfit.phrases import plural, quote

FULL_LEVERAGE = 1 - 1e-6
LEAST_SHARE = 0.05  # of a row's weight, that the other rows are taken to have in its predictors


@dataclass(frozen=True)
class Errors:
    covariance: Array  # of the working parameters
    kind: str  # "model", "hc0" or "hc3"
    df: float  # of t; infinite for z
    method: str
    is_robust: bool
    notes: tuple[str, ...] = ()


def find_errors(estimate: Estimate, kind: str) -> Errors:
    inverse = estimate.information.inverse
    if kind == "model":
        if not estimate.family.is_scaled:
            return Errors(inverse, kind, np.inf, "model-based errors", False)
        if estimate.df_resid > 0 and estimate.scale > 0:
            return Errors(inverse * estimate.scale, kind, estimate.df_resid, "model-based errors", False)
        note = (
            "The model fits every row exactly, so the dispersion cannot be estimated; "
            "the errors take it as 1."
        )
        return Errors(inverse, kind, np.inf, "model-based errors", False, (note,))
    clusters = estimate.model.clusters
    if clusters is not None:
        covariance, lone = cluster_covariance(estimate, jackknife=kind == "hc3")
        df, name = len(clusters) - 1.0, "jackknife" if kind == "hc3" else "HC0"
        method = f"{name} errors clustered on {clusters.name} ({plural(len(clusters), 'cluster')})"
        cause = f"{plural(lone, 'cluster')} of {quote(clusters.name)} alone"
    else:
        covariance, lone = _row_covariance(estimate, jackknife=kind == "hc3")
        uses_t = (kind == "hc3" or estimate.family.is_scaled) and estimate.df_resid > 0
        df, method = estimate.df_resid if uses_t else np.inf, f"robust ({kind.upper()}) errors"
        cause = f"{plural(lone, 'row')} alone"
    notes = []
    if lone:
        notes.append(
            f"{cause} {'determines' if lone == 1 else 'each determine'} a coefficient, so robust errors "
            "cannot see that variation. For it they use the model's variance, at a dispersion of "
            f"{estimate.cautious_scale:.3g}."
        )
    covariance, flat = _never_zero(estimate, covariance)
    if flat:
        notes.append(
            f"The rows that determine {plural(flat, 'coefficient')} show no variation, so the model's "
            "variance was added to the robust one."
        )
    return Errors(covariance, kind, df, method, True, tuple(notes))


def _never_zero(estimate: Estimate, covariance: Array) -> tuple[Array, int]:
    transform, inverse = estimate.coefficients.transform, estimate.information.inverse
    robust, model = (np.einsum("ij,ij->i", transform @ matrix, transform) for matrix in (covariance, inverse))
    flat = robust <= 1e-10 * model * estimate.problem.unit
    if not flat.any():
        return covariance, 0
    shared = estimate.fallback_scale * inverse @ transform[flat].T
    added = shared @ np.linalg.pinv(transform[flat] @ shared, hermitian=True) @ shared.T
    return covariance + added, int(flat.sum())


def _row_covariance(estimate: Estimate, jackknife: bool) -> tuple[Array, int]:
    inverse = estimate.information.inverse
    meat, spare, lone = estimate.rows.sum(partial(_meat, estimate.fitted, inverse, jackknife))
    if lone:
        meat = meat + estimate.cautious_scale * spare
    return inverse @ meat @ inverse, lone


def _meat(fitted: Fitted, inverse: Array, jackknife: bool, block: Block) -> tuple[Array, Array | None, int]:
    """The scores' cross products; and the information and number of the rows that are fitted exactly."""
    found, layout = fitted.derivatives(block), fitted.layout
    weights = block.row_weights
    squared = block.weigh(weights)
    if len(layout.spans) == 1:
        leverage = fitted.leverage(block, inverse, found)
        lone = leverage > FULL_LEVERAGE
        scores = [found.gradient[0] / np.where(lone, 1.0, 1 - leverage)] if jackknife else found.gradient
    else:
        scores, lone = _left_out_scores(fitted, inverse, block, found)
        scores = scores if jackknife else found.gradient
    meat = layout.cross(block, lambda j, k: squared * scores[j] * scores[k])
    if lone.any() and fitted.effect_variance is not None:
        # A row that is alone in its absorbed group has no bearing on the coefficients.
        lone &= replace(fitted, effect_variance=None).leverage(block, inverse, found) > 1 - FULL_LEVERAGE
    if not lone.any():
        return meat, None, 0
    spare = layout.cross(block, lambda j, k: squared * lone * abs(found.between(j, k)) * (j == k))
    return meat, spare, int(lone.sum())


def _left_out_scores(
    fitted: Fitted, inverse: Array, block: Block, found: Derivatives
) -> tuple[list[Array], Array]:
    """With several predictors, one Newton step without a row turns its score g into (I - W A)^-1 g."""
    count, weights = len(found.gradient), block.row_weights
    spread = Derivatives(None, (), fitted.covariances(block, inverse))
    rest = np.empty((count, count, len(block)))
    for j, k in np.ndindex(count, count):
        rest[j, k] = (j == k) - weights * sum(
            found.between(j, m) * spread.between(m, k) for m in range(count)
        )
    scores, lone = [block.spread(entry).copy() for entry in found.gradient], np.zeros(len(block), dtype=bool)
    # Gauss-Jordan elimination, for all rows at once. Observed curvature can overstate a row's share.
    for j in range(count):
        lone |= abs(rest[j, j]) < 1 - FULL_LEVERAGE
        pivot = np.maximum(rest[j, j], LEAST_SHARE)
        scores[j] /= pivot
        rest[j] /= pivot
        for k in set(range(count)) - {j}:
            scores[k] -= rest[k, j] * scores[j]
            rest[k] -= rest[k, j] * rest[j]
    return scores, lone


def standard_errors(estimate: Estimate, covariance: Array) -> Array:
    transform = estimate.coefficients.transform
    errors = np.sqrt(np.einsum("ij,ij->i", transform @ covariance, transform))
    return np.where(np.isfinite(estimate.coefficients.values), errors, np.nan)


def likelihood_scale(estimate: Estimate, errors: Errors) -> float:
    """What a likelihood ratio is divided by. Robust errors imply a cautious one."""
    if errors.is_robust:
        return estimate.fallback_scale
    return estimate.scale if estimate.scale > 0 else 1.0


def user_covariance(estimate: Estimate, errors: Errors) -> Array:
    transform = estimate.coefficients.transform
    known = np.where(np.isfinite(estimate.coefficients.values), 1.0, np.nan)
    return transform @ errors.covariance @ transform.T * known * known[:, None]


def at_dispersion(estimate: Estimate, dispersion: float) -> Errors:
    """Model-based errors at a dispersion that the user states."""
    covariance = estimate.information.inverse * require_positive("dispersion", dispersion)
    return Errors(covariance, "model", np.inf, "model-based errors", False)
