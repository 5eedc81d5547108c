"""Errors for rows that are correlated in time.

The working residuals get the covariance phi (diag(1/W) + lambda R), where R is rho^|lag|: the family's own
noise plus a shock that fades. The estimates then have the covariance phi (M + lambda M A'RA M), with M the
model's and A the weighted columns summed at each time. R has a tridiagonal inverse, so all of this is linear
in the number of times.

A short series says little about rho and lambda. So the covariance is averaged, on the log scale, over their
restricted likelihood, and its spread there gives the degrees of freedom.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.linalg.lapack import dpttrf, dpttrs

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.errors.covariance import Covariance, Errors, robust_errors
from countfit.inference.errors.series import TimeSums, series_factors, time_sums
from countfit.linalg import square_root
from countfit.phrases import plural

GRID, MOST_ZOOMS, MOST_WOBBLES = 12, 4, 4
EVIDENCE = 0.8  # a rise in log-likelihood that shows correlation. Missing it costs more than a false alarm.


@dataclass(frozen=True)
class Shocks:
    sums: TimeSums
    root: Array  # of the model's covariance
    residual_df: float
    roughness: float

    @cached_property
    def table(self) -> Array:
        return np.asfortranarray(np.column_stack([self.sums.residuals, self.sums.columns @ self.root]))

    def precision(self, rho: float, gaps: Array | None = None) -> tuple[Array, Array, float]:
        """The inverse of R: its diagonal, the one beside it, and its log-determinant."""
        near = rho ** (self.sums.gaps if gaps is None else gaps)
        extra = near**2 / (1 - near**2)
        return 1 + np.r_[extra, 0] + np.r_[0, extra], -near / (1 - near**2), float(np.log1p(extra).sum())

    def size(self, share: float) -> float:
        """Lambda, at which the shock has this share of a typical time's variance."""
        return share / (1 - share) / self.sums.weights.mean()

    def likelihood(self, rho: float, share: float) -> tuple[float, float]:
        """The restricted log-likelihood, and the phi that maximises it."""
        (diagonal, beside, logdet), size = self.precision(rho), self.size(share)
        pivots, links, _ = dpttrf(diagonal + size * self.sums.weights, beside)
        cross = size * self.table.T @ dpttrs(pivots, links, self.table)[0]
        values, axes = np.linalg.eigh(np.eye(len(cross) - 1) - cross[1:, 1:])
        values = np.maximum(values, 1e-12)
        squares = max(
            self.sums.squares + self.roughness - cross[0, 0] - np.square(cross[0, 1:] @ axes) @ (1 / values),
            1e-300,
        )
        logged = self.residual_df * np.log(squares) + np.log(pivots).sum() - logdet + np.log(values).sum()
        return -0.5 * logged, squares / self.residual_df

    def log_covariance(self, rho: float, share: float, phi: float) -> Array:
        diagonal, beside, _ = self.precision(rho)
        shared = self.table[:, 1:].T @ dpttrs(*dpttrf(diagonal, beside)[:2], self.table[:, 1:])[0]
        values, axes = np.linalg.eigh(shared)
        return axes * np.log(phi * (1 + self.size(share) * values.clip(0))) @ axes.T

    @cached_property
    def posterior(self) -> tuple[Array, Array, float]:
        """Points (rho, share, phi) of a grid that closes in, their weights, and the rise from no shock."""
        low, high, middles = np.zeros(2), np.ones(2), (np.arange(GRID) + 0.5) / GRID
        for _ in range(MOST_ZOOMS):
            points = low + (high - low) * np.array([*product(middles, repeat=2)])
            values, phis = np.array([self.likelihood(*point) for point in points]).T
            likely, cell = points[values > values.max() - 7], (high - low) / GRID
            ends = np.maximum(likely.min(axis=0) - cell, low), np.minimum(likely.max(axis=0) + cell, high)
            if np.prod(ends[1] - ends[0]) > 0.25 * np.prod(high - low):
                break
            low, high = ends
        weights = np.exp(values - values.max())
        return (
            np.column_stack([points, phis]),
            weights / weights.sum(),
            values.max() - self.likelihood(0.0, 0.0)[0],
        )

    def variance_of(self, sums: Array, gaps: Array) -> Array:
        """Of other columns' scores, with the identity for their information. `sums` is their A, as lines."""
        points, weights, _ = self.posterior
        rho, share, phi = weights @ points
        shared = sums @ dpttrs(*dpttrf(*self.precision(rho, gaps)[:2])[:2], sums.T)[0]
        return phi * (np.eye(len(sums)) + self.size(share) * shared)

    def covariance(self) -> Covariance:
        points, weights, _ = self.posterior
        points, weights = points[weights > 1e-4], weights[weights > 1e-4] / weights[weights > 1e-4].sum()
        logs = np.array([self.log_covariance(*point) for point in points])
        mean = np.tensordot(weights, logs, 1)
        values, axes = np.linalg.eigh(mean)
        half = self.root @ (axes * np.exp(values / 2)) @ axes.T
        _, sizes, changes = np.linalg.svd(
            (logs - mean).reshape(len(logs), -1) * np.sqrt(weights)[:, None], full_matrices=False
        )
        wobbles = [
            half @ (size * change).reshape(mean.shape) @ half.T
            for size, change in zip(sizes[:MOST_WOBBLES], changes, strict=False)
        ]
        matrix = half @ half.T
        return Covariance(
            matrix, self.residual_df, wobbles=[*wobbles, matrix * (2 / self.residual_df) ** 0.5]
        )


@remembered
def shocks_along(analysis: Analysis, time: str) -> list[Shocks]:
    """One that all rows at a time share and, where several series run side by side, one for each of those."""
    fitted = analysis.fitted
    # A smooth's penalty counts as rows of its own.
    roughness = np.sum(
        fitted.penalty
        * np.outer(*[np.pad(fitted.parameters, (0, fitted.layout.size - fitted.layout.width))] * 2)
    )
    root, series = square_root(analysis.fitted.covariance), series_factors(analysis, time)
    sums = [time_sums(analysis, time, own) for own in ([(), series] if series else [()])]
    # Rows that only repeat the others at their time say nothing of the noise, and would make it seem nil.
    copies = max((analysis.nobs - len(own.weights) for own in sums if own.has_only_copies), default=0)
    df = max(analysis.df_resid + fitted.smooth_edf - copies, 1)
    return [Shocks(own, root, df, float(roughness)) for own in sums]


def is_correlated(analysis: Analysis, time: str, evidence: float = EVIDENCE) -> bool:
    return analysis.df_resid > 2 and any(
        each.posterior[2] > evidence for each in shocks_along(analysis, time)
    )


@dataclass(frozen=True)
class Serial:
    time: str

    def errors(self, analysis: Analysis) -> Errors:
        candidates = [each.covariance() for each in shocks_along(analysis, self.time)]
        errors = robust_errors(
            analysis, candidates, f"errors that allow for serial correlation along {self.time}"
        )
        return replace(errors, time=self.time)


@dataclass(frozen=True)
class NeweyWest:
    """Scores are summed at each time, and products of those up to `lags` apart get Bartlett's weights."""

    time: str
    lags: int | None

    def errors(self, analysis: Analysis) -> Errors:
        sums, inverse = time_sums(analysis, self.time), analysis.fitted.covariance
        scores, clock = sums.scores, np.r_[0.0, np.cumsum(sums.gaps)]
        lags = int(4 * (len(scores) / 100) ** (2 / 9)) if self.lags is None else self.lags
        meat = scores.T @ scores + analysis.fitted.penalty * analysis.fallback_scale
        for lag in range(1, len(scores)):
            weights = np.maximum(1 - (clock[lag:] - clock[:-lag]) / (lags + 1), 0)
            if not weights.any():
                break
            cross = (scores[lag:].T * weights) @ scores[:-lag]
            meat += cross + cross.T
        method = f"Newey-West errors along {self.time}, with {plural(lags, 'lag')}"
        return replace(
            robust_errors(analysis, [Covariance(inverse @ meat @ inverse)], method), time=self.time
        )
