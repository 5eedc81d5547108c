"""How much a model explains, beside the null model."""

import numpy as np
import pandas as pd

from countfit.data.labels import index_of
from countfit.design.spec import MEAN
from countfit.inference.analysis import Analysis
from countfit.inference.tails import chi_squared
from countfit.inference.variation import variance_shares


def pseudo_r_squared(analysis: Analysis) -> pd.Series:
    """Those that need a likelihood of counts, or a deviance, are NaN where the model has none."""
    count, deviance, null_deviance = analysis.nobs, analysis.deviance, np.float64(analysis.null_deviance)
    full = null = np.float64(np.nan)
    if analysis.family.is_count:
        full, null = np.float64(analysis.loglik), np.float64(analysis.null_loglik)
    with np.errstate(all="ignore"):
        cox_snell = -np.expm1(2 * (null - full) / count)
        from_deviance = -np.expm1((deviance - null_deviance) / count) if analysis.family.is_count else np.nan
        values = {
            "deviance": 1 - deviance / null_deviance,
            "mcfadden": 1 - full / null,
            "mcfadden_adj": 1 - (full - analysis.coefficient_count) / null,
            "cox_snell": cox_snell,
            "nagelkerke": cox_snell / -np.expm1(2 * null / count),
            "cox_snell_deviance": from_deviance,
            "nagelkerke_deviance": from_deviance / -np.expm1(-null_deviance / count),
        }
    values |= variance_shares(analysis)
    return pd.Series(np.array([*values.values()]), index_of(list(values)), name="r2", copy=False)


def null_df(analysis: Analysis) -> int:
    return analysis.nobs - analysis.design.emptied().parts[MEAN].width


def linear_model_fit(analysis: Analysis) -> dict[str, float] | None:
    """What R's summary of a linear model adds, for a response that is not limited to counts."""
    if analysis.asked.support.lowest >= 0 or analysis.df_resid < 1 or not analysis.deviance > 0:
        return None
    df, unexplained = null_df(analysis) - analysis.df_resid, analysis.deviance / analysis.null_deviance
    statistic = (analysis.null_deviance - analysis.deviance) / analysis.dispersion
    return {
        "sigma": analysis.dispersion**0.5,
        "r2": 1 - unexplained,
        "adjusted": 1 - unexplained * null_df(analysis) / analysis.df_resid,
        "f": statistic / df if df else np.nan,
        "df": df,
        "p": chi_squared(statistic, df, analysis.df_resid),
    }
