"""How the variance grows with the mean, and what that does to the standard errors."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from countfit.data.arrays import Array
from countfit.data.counts import Counts
from countfit.design.block import Block
from countfit.errors import CountfitError
from countfit.families import NegBin
from countfit.inference.analysis import Analysis
from countfit.inference.errors.covariance import ModelBased
from countfit.inference.errors.estimators import coefficient_errors
from countfit.inference.tails import critical
from countfit.model.fitted import FittedModel
from countfit.plots.values.sample import Columns, equal_bins, sample
from countfit.present.labels import labels_of

ZERO_MEAN = 1e-12  # rows fitted at zero have no variance to show


@dataclass(frozen=True)
class Variances:
    response: str
    bins: pd.DataFrame  # mean, observed, and `model` where the model's variance is none of the curves
    curves: pd.DataFrame  # by mean: poisson, quasipoisson and negbin, or binomial and quasibinomial
    dispersion: float
    theta: float


@dataclass(frozen=True)
class ErrorCurves:
    curves: pd.DataFrame  # by assumed dispersion, a column for each term
    limits: pd.DataFrame  # by term: the dispersion and se at which its interval reaches zero
    estimated: float
    level: float


def variances(analysis: Analysis) -> Variances:
    """Mean squared residuals in bins of the fitted mean. The curves are fitted to this model's means."""
    support, fitted = analysis.asked.support, analysis.fitted
    if support.binary or support.lowest < 0:
        raise CountfitError(
            f"The variance plot compares families of counts, and {analysis.family.name} is not one. "
            "Use kind='residuals'."
        )
    if analysis.df_resid < 1:
        raise CountfitError("The model fits every row exactly, so no variance is left to show.")
    some = sample(analysis, partial(_read, fitted))
    cuts = equal_bins(some["mean"], int(np.clip(len(some["mean"]) ** 0.45, 4, 20)))
    totals = analysis.rows.sum(partial(_bin_totals, fitted, cuts))
    count, mean, squares, design, pearson, plain = totals[:, totals[0] > 0]
    # Residuals are smaller than errors, by the share of the degrees of freedom that the fit used.
    bins = {"mean": mean / count, "observed": squares / count * analysis.nobs / analysis.df_resid}
    if not fitted.is_glm:
        bins["model"] = design / count
    grid = np.geomspace(bins["mean"].min() / 1.25, bins["mean"].max() * 1.25, 100)
    dispersion, theta = pearson.sum() / analysis.df_resid, _theta(**some)
    curves = {"poisson": grid, "quasipoisson": dispersion * grid, "negbin": grid + grid**2 / theta}
    if support.has_trials:  # The variance depends on the trials too, so it is known only for the bins.
        grid, curves = bins["mean"], {"binomial": plain / count, "quasibinomial": dispersion * plain / count}
    name = labels_of(analysis).response
    return Variances(name, pd.DataFrame(bins), pd.DataFrame(curves, grid), dispersion, theta)


def _read(fitted: FittedModel, block: Block) -> Columns:
    mean = fitted.distribution.mean(fitted.predictors(block))
    kept = mean > ZERO_MEAN
    return {"y": block.y.values[kept], "mean": mean[kept], "weight": block.weigh(1.0)[kept]}


def _bin_totals(fitted: FittedModel, cuts: Array, block: Block) -> Array:
    eta = fitted.predictors(block)
    mean = fitted.distribution.mean(eta)
    kept, bins = mean > ZERO_MEAN, np.searchsorted(cuts, mean)
    repeats = kept * block.repeats
    squares = kept * block.weigh((block.y.values - mean) ** 2)
    design = repeats * fitted.distribution.variance(eta)
    plain = mean if block.trials is None else mean * (1 - mean / block.trials)
    columns = (
        repeats,
        repeats * mean,
        squares,
        design,
        squares / np.maximum(plain, ZERO_MEAN),
        repeats * plain,
    )
    return np.array([np.bincount(bins, values, len(cuts) + 1) for values in columns])


def _theta(y: Array, mean: Array, weight: Array) -> float:
    """By maximum likelihood with the means held, which for a negative binomial fit is its own theta."""
    counts, eta = Counts(y), [np.log(mean)]

    def loss(log_theta: float) -> float:
        return -float(weight @ NegBin(theta=float(np.exp(log_theta))).derivatives(counts, eta, 0).value)

    top = np.log(max(mean.max(), 1.0)) + 10
    with np.errstate(all="ignore"):
        best = minimize_scalar(loss, bounds=(-12, top), method="bounded").x
    return float(np.exp(best)) if best < top - 1 else np.inf


def error_curves(analysis: Analysis, terms: list[str], level: float) -> ErrorCurves:
    """Model-based errors grow with the square root of the dispersion."""
    coefficients = analysis.coefficients
    unit = pd.Series(
        coefficient_errors(coefficients, ModelBased(1.0).errors(analysis))[0], coefficients.names
    )[terms]
    reach = abs(pd.Series(coefficients.values, coefficients.names)[terms]) / critical(level)
    estimated = analysis.dispersion
    grid = np.linspace(np.fmin(estimated, 1.0) / 2, np.fmax(2 * estimated, 4.0), 200)
    curves = pd.DataFrame(np.outer(np.sqrt(grid), unit), grid, terms)
    return ErrorCurves(
        curves, pd.DataFrame({"dispersion": (reach / unit) ** 2, "se": reach}), estimated, level
    )
