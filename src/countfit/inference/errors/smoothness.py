"""Allow for the uncertainty in how smooth each curve is.

A band that takes the smoothness as known is too narrow where a slight curve has been fitted as a line. Let a
curve's penalty S be multiplied by 1 + m. In the directions that make S and the covariance V diagonal, let a
be the penalty's shares of the information and z the estimates. With k = m / (1 + m a), the estimates move by
k z and their variances fall by k, and the restricted log-likelihood changes by

    sum(log(1 + m) - log(1 + m a) - k z^2) / 2.

The covariance is averaged over that likelihood, with every number of effective degrees of freedom as likely
as any other beforehand.
"""

from dataclasses import dataclass, replace

import numpy as np

from countfit.data.arrays import Array
from countfit.inference.analysis import Analysis
from countfit.inference.errors.covariance import Errors, Estimator
from countfit.model.fitted import FittedModel

MULTIPLES = np.exp(np.arange(-30, 15, 0.25))[:, None]  # of a penalty
CAUTION = 0.6  # the likelihood's power. At 1, bands cover a curve that is barely seen only 90% of the time.


@dataclass(frozen=True)
class UnknownSmoothness:
    estimator: Estimator

    def errors(self, analysis: Analysis) -> Errors:
        errors, fitted = self.estimator.errors(analysis), analysis.fitted
        scale = analysis.scale if analysis.scale > 0 else 1.0
        extra = sum(_extra(fitted, places, scale) for places in fitted.curve_places.values())
        return replace(
            errors, candidates=[replace(own, matrix=own.matrix + extra) for own in errors.candidates]
        )


def _extra(fitted: FittedModel, places: Array, scale: float) -> Array:
    """What one curve adds to the covariance."""
    strengths, axes = np.linalg.eigh(np.atleast_2d(fitted.penalty)[np.ix_(places, places)])
    is_penalised = strengths > 1e-13 * strengths.max(initial=0)
    if not is_penalised.any():
        return np.zeros_like(fitted.covariance)
    root = axes[:, is_penalised] * np.sqrt(strengths[is_penalised])
    shares, turn = np.linalg.eigh(root.T @ fitted.covariance[np.ix_(places, places)] @ root)
    shares, z = shares.clip(0, 1 - 1e-13), fitted.parameters[places] @ root @ turn
    total = 1 - shares + MULTIPLES * shares
    k, penalised = (MULTIPLES - 1) / total, MULTIPLES * shares / total
    logged = 0.5 * np.sum(np.log(MULTIPLES / total) - k * z**2 / scale, axis=1)
    weights = np.exp(CAUTION * (logged - logged.max())) * np.sum(penalised * (1 - penalised), axis=1)
    weights /= weights.sum()
    # In units of the variance that the data alone leave each direction, the clipping is free of scale.
    unit = np.sqrt(1 - shares)
    change = ((k * z).T * weights @ (k * z) - scale * np.diag(weights @ k)) * unit * unit[:, None]
    values, axes = np.linalg.eigh(change)
    spread = fitted.covariance[:, places] @ root @ turn / unit @ axes
    return spread * values.clip(0) @ spread.T
