"""Does the model's distribution fit the counts as a whole?"""

from functools import partial
from typing import Any

import numpy as np

from countfit.design.block import Block
from countfit.diagnostics.bootstrap import Moment
from countfit.diagnostics.check import LEVEL, Check, is_small_ratio
from countfit.inference.analysis import Analysis
from countfit.inference.step import Step
from countfit.inference.tails import chi_squared
from countfit.model.fitted import FittedModel

SMALL_MEAN = 5.0
MOST_BIAS = 0.1  # of the deviance, in its standard deviations, that the chi-squared test can bear


def _mean_sums(fitted: FittedModel, block: Block) -> tuple[float, float]:
    mean = fitted.distribution.mean(fitted.predictors(block))
    return block.tally(mean <= SMALL_MEAN), block.tally(1 / (6 * np.maximum(mean, SMALL_MEAN)))


def classical_fit(analysis: Analysis, is_valid: bool) -> dict[str, Any]:
    deviance, df = analysis.deviance, analysis.df_resid
    p = chi_squared(deviance, df) if analysis.fitted.is_glm else np.nan
    return {"deviance": deviance, "df": df, "classical_p": p, "classical_is_valid": is_valid}


def check_fit(analysis: Analysis, moment: Moment) -> Check:
    if analysis.design.absorbed and analysis.overdispersed:
        # The log-likelihood depends on theta, which small groups estimate too poorly for a test.
        reason = "The estimates and their errors rest on the means alone, so no distribution is assumed."
        return Check.untested(reason, **classical_fit(analysis, is_valid=False))
    deviance, df = analysis.deviance, analysis.df_resid
    is_poisson = analysis.is_poisson_glm and analysis.overdispersed is None
    if is_valid := is_poisson and analysis.design.spec.weights is None:
        small_means, bias = analysis.rows.sum(partial(_mean_sums, analysis.fitted))
        is_valid = not small_means and bias < MOST_BIAS * np.sqrt(2 * df)
    details = classical_fit(analysis, bool(is_valid))
    if is_valid:
        statistic, p, method = deviance, details["classical_p"], "deviance against chi-squared"
    else:
        statistic, p = moment.z, moment.upper if is_poisson else moment.two_sided
        is_deviance = analysis.fitted.is_glm and analysis.overdispersed is None
        method = f"{'deviance' if is_deviance else 'log-likelihood'} against a parametric bootstrap"
    check = partial(Check, statistic, p, method=method, details=details)
    if p >= LEVEL:
        return check("The counts lie as near their fitted means as the model expects.")
    distance = "further from" if is_valid or moment.z > 0 else "nearer to"
    reading = f"The counts lie {distance} their fitted means than the model expects."
    # A squared normal residual has the standard deviation sqrt(2).
    if is_small_ratio(deviance / df if is_valid else 1 + abs(moment.z) * np.sqrt(2 / moment.count)):
        return check(f"{reading} The misfit is small.", is_small=True)
    return check(reading, Step("See how other families fit, with compare_families()."))
