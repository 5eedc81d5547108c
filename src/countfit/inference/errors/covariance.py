"""A covariance estimate, which gives the variance and degrees of freedom of any contrast."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from countfit.data.arrays import Array
from countfit.inference.analysis import Analysis
from countfit.phrases import plural


@dataclass(frozen=True, eq=False)
class Errors:
    covariance: Array  # of the fitted model's parameters
    df: float  # of t; infinite for z
    method: str
    is_robust: bool
    scale: float = 1.0  # what a likelihood ratio is divided by, and absorbed effects' variances multiplied
    notes: tuple[str, ...] = ()
    clusters: tuple[str, ...] = ()  # the groupings within which they allow for correlation

    def of(self, gradients: Array) -> tuple[Array, Array]:
        """The variance and degrees of freedom of each contrast, given its gradient in the parameters."""
        variances = np.einsum("ij,ij->i", gradients @ self.covariance, gradients)
        return np.maximum(variances, 0.0), np.full(len(gradients), self.df)


class Estimator(Protocol):
    def errors(self, analysis: Analysis) -> Errors: ...


@dataclass(frozen=True)
class ModelBased:
    """The inverse information, times the dispersion if the family estimates one or the user states it."""

    dispersion: float | None = None

    def errors(self, analysis: Analysis) -> Errors:
        scale, df, notes = self.dispersion or 1.0, np.inf, tuple[str, ...]()
        if self.dispersion is None and analysis.family.is_scaled:
            if analysis.df_resid > 0 and analysis.scale > 0:
                scale, df = analysis.scale, analysis.df_resid
            else:
                notes = (
                    "The model fits every row exactly, so the dispersion cannot be estimated; "
                    "the errors take it as 1.",
                )
        return Errors(analysis.fitted.covariance * scale, df, "model-based errors", False, scale, notes)


def robust_errors(
    analysis: Analysis, covariance: Array, df: float, method: str, lone: int, unit: str
) -> Errors:
    """`lone` counts the rows or clusters, named by `unit`, that determine a coefficient alone."""
    notes = []
    if lone:
        notes.append(
            f"{unit} alone {'determines' if lone == 1 else 'each determine'} a coefficient, so robust errors "
            "cannot see that variation. For it they use the model's variance, at a dispersion of "
            f"{analysis.cautious_scale:.3g}."
        )
    gradients, inverse = analysis.coefficients.gradients, analysis.fitted.covariance
    robust, model = (np.einsum("ij,ij->i", gradients @ matrix, gradients) for matrix in (covariance, inverse))
    if (flat := robust <= 1e-10 * model * analysis.problem.unit).any():
        shared = analysis.fallback_scale * inverse @ gradients[flat].T
        covariance = covariance + shared @ np.linalg.pinv(gradients[flat] @ shared, hermitian=True) @ shared.T
        notes.append(
            f"The rows that determine {plural(flat.sum(), 'coefficient')} show no variation, so the model's "
            "variance was added to the robust one."
        )
    return Errors(covariance, df, method, True, analysis.fallback_scale, tuple(notes))
