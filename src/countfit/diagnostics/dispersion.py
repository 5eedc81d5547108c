"""Do the counts vary as much as the model says?"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import ndtr

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.spec import DISPERSION
from countfit.diagnostics.bootstrap import Moment
from countfit.diagnostics.check import LEVEL, Check
from countfit.inference.advice import NOTHING_TO_DO
from countfit.inference.analysis import Analysis
from countfit.inference.overdispersion import against_poisson, boundary_test, score_tests
from countfit.inference.tails import chi_squared, two_sided
from countfit.model.fitted import FittedModel


def _sums(fitted: FittedModel, centre: float, block: Block) -> Array:
    y, mean = block.y.values, fitted.distribution.mean(fitted.predictors(block))
    excess = ((y - mean) ** 2 - y) / np.maximum(mean, 1e-80)
    terms = (y - centre, (y - centre) ** 2, excess, excess**2, excess * mean, mean**2)
    return np.array([block.tally(values) for values in terms])


@np.errstate(all="ignore")
def _classical(analysis: Analysis, is_poisson: bool) -> dict[str, float]:
    """The figures that users know from elsewhere. None of them decides the verdict."""
    totals, count, df = analysis.design.totals, analysis.nobs, analysis.df_resid or np.nan
    centre = totals.response / totals.weight
    first, second, excess, squares, product, means = analysis.rows.sum(
        partial(_sums, analysis.fitted, centre)
    )
    mean, variance = centre + first / count, (second - first**2 / count) / (count - 1)
    details = {"raw_mean": mean, "raw_variance": variance, "raw_ratio": variance / mean}
    details |= {"pearson_ratio": analysis.dispersion, "deviance_ratio": analysis.deviance / df}
    if is_poisson:
        details["pearson_p"] = chi_squared(analysis.pearson, df)
        # Cameron and Trivedi regress the excess on a constant, or on the mean.
        for name, cross, size, base in (("linear", excess, count, 1.0), ("quadratic", product, means, 0.0)):
            z = cross / np.sqrt(size * (squares - cross**2 / size) / (count - 1))
            found = {"estimate": base + cross / size, "z": z, "p": ndtr(-z)}
            details |= {f"cameron_trivedi_{name}_{key}": value for key, value in found.items()}
    return {name: float(value) for name, value in details.items()}


def check_dispersion(
    analysis: Analysis,
    moments: dict[str, Moment] | None,
    negbin: Callable[[], Analysis | None],
    is_robust: bool,
) -> Check:
    is_poisson = analysis.is_poisson_glm
    details, wider = _classical(analysis, is_poisson), negbin()
    if wider is not None:
        details["lr_statistic"], details["lr_p"] = boundary_test(analysis, analysis.maximum, wider.maximum)
    elif analysis.asked.family.has_poisson_limit and DISPERSION not in analysis.design.parts:
        details["lr_statistic"], details["lr_p"] = against_poisson(analysis)
    if analysis.family.is_scaled:
        return _scaled(analysis, details)
    if is_poisson:
        return _poisson(analysis, details, is_robust)
    if wider is not None and details["lr_p"] < LEVEL / 2:
        reading = "Beyond what the rest of the model explains, the counts are overdispersed."
        method = "likelihood ratio against the negative binomial"
        return Check(
            details["lr_statistic"], 2 * details["lr_p"], reading, "Use family='negbin'.", method, details
        )
    if moments is None:
        return Check.untested(
            "The model is too large to refit, which this test would need.", NOTHING_TO_DO, **details
        )
    return _simulated(analysis, moments, details, 3 if wider else 2)


def _poisson(analysis: Analysis, details: dict[str, float], is_robust: bool) -> Check:
    tests = score_tests(analysis)
    assert tests is not None
    details |= {"z_quadratic": tests.z[0], "z_linear": tests.z[1]}
    check = partial(
        Check, tests.statistic, tests.p, method="two leverage-adjusted score tests", details=details
    )
    ratio = f"Pearson's ratio is {analysis.dispersion:.3g}"
    if tests.p >= LEVEL:
        return check(f"The counts vary as Poisson counts do ({ratio}).")
    errors = (
        "The robust errors allow for it."
        if is_robust
        else f"The errors are too {'small' if tests.is_over else 'large'}."
    )
    if tests.is_over:
        step = (
            "Look for a cause in the other checks. "
            "If none is found, use family='negbin' or the default, 'auto'."
        )
        return check(f"The counts are overdispersed ({ratio}). {errors}", step)
    return check(
        f"The counts are underdispersed ({ratio}). {errors}", "Use family='quasipoisson' or 'compois'."
    )


def _trend_verdict(check: Callable[..., Check], z: float) -> Check:
    if z > 0:
        reading = "The variance grows faster with the mean than this family allows."
        return check(reading, "Try family='negbin', or a dispersion= formula. Robust errors allow for it.")
    reading = "The variance grows more slowly with the mean than this family assumes."
    return check(reading, "Try family='negbin1', or a dispersion= formula. Robust errors allow for it.")


def _simulated(
    analysis: Analysis, moments: dict[str, Moment], details: dict[str, float], tests: int
) -> Check:
    level, trend = moments["pearson"], moments["trend"]
    worst = min(level, trend, key=lambda moment: moment.two_sided)
    details |= {"z_level": level.z, "z_trend": trend.z}
    p = min(tests * worst.two_sided, 1.0)
    method = "Pearson's statistic and its trend with the mean, by simulation"
    check = partial(Check, worst.z, p, method=method, details=details)
    ratio = f"Pearson's ratio is {analysis.dispersion:.3g}"
    if p >= LEVEL:
        return check(f"The model allows for the dispersion in these counts ({ratio}).")
    if worst is trend:
        return _trend_verdict(check, trend.z)
    if level.z > 0:
        return check(
            f"The counts vary more than even this family allows ({ratio}).",
            "See the outliers; try family='genpois'.",
        )
    return check(
        f"The counts vary less than this family says ({ratio}).", "See the zeros; try family='compois'."
    )


def _trend_sums(fitted: FittedModel, scale: float, block: Block) -> Array:
    """Sums of 1, the excess and its square, each times 1, the predictor and its square."""
    eta = fitted.predictors(block)[0]
    excess = block.row_weights * fitted.pearson(block) ** 2 / scale - 1
    # Where few events are expected, squared residuals are mostly tiny and rarely huge, and tell nothing.
    is_counts = fitted.likelihood.support.lowest == 0
    counted = fitted.likelihood.mean([eta]) > scale / block.row_weights if is_counts else 1.0
    return np.array([[block.tally(counted * excess**j * eta**k) for k in range(3)] for j in range(3)])


def _scaled(analysis: Analysis, details: dict[str, float]) -> Check:
    """The dispersion's level is estimated, so only its trend with the mean can be wrong."""
    sums = analysis.rows.sum(partial(_trend_sums, analysis.fitted, analysis.scale))
    centre = sums[0, 1] / max(sums[0, 0], 1)
    total, (spread, _, robust) = sums[1] @ [-centre, 1, 0], sums @ [centre**2, -2 * centre, 1]
    variance = max(robust, spread * sums[2, 0] / max(sums[0, 0], 1))
    z = float(total / np.sqrt(variance)) if spread > 1e-12 * sums[0, 2] and variance > 0 else 0.0
    p = float(two_sided(z))
    check = partial(
        Check, z, p, method="trend of the squared Pearson residuals with the mean", details=details
    )
    if p < LEVEL:
        return _trend_verdict(check, z)
    return check(
        f"The model allows for a dispersion of {analysis.dispersion:.3g}, and it holds at low and high means."
    )
