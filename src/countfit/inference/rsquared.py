"""How much a model explains, beside the null model."""

import numpy as np
import pandas as pd

from countfit.data.labels import index_of
from countfit.design.spec import MEAN
from countfit.inference.estimate import Estimate
from countfit.inference.tails import chi_squared


def pseudo_r_squared(estimate: Estimate) -> pd.Series:
    """Those that need a likelihood of counts, or a deviance, are NaN where the model has none."""
    count, deviance, null_deviance = estimate.nobs, estimate.deviance, np.float64(estimate.null_deviance)
    full = null = np.float64(np.nan)
    if estimate.family.is_count:
        full, null = np.float64(estimate.loglik), np.float64(estimate.null_loglik)
    with np.errstate(all="ignore"):
        cox_snell = -np.expm1(2 * (null - full) / count)
        from_deviance = -np.expm1((deviance - null_deviance) / count) if estimate.family.is_count else np.nan
        values = {
            "deviance": 1 - deviance / null_deviance,
            "mcfadden": 1 - full / null,
            "mcfadden_adj": 1 - (full - estimate.coefficient_count) / null,
            "cox_snell": cox_snell,
            "nagelkerke": cox_snell / -np.expm1(2 * null / count),
            "cox_snell_deviance": from_deviance,
            "nagelkerke_deviance": from_deviance / -np.expm1(-null_deviance / count),
        }
    return pd.Series(np.array([*values.values()]), index_of(list(values)), name="r2", copy=False)


def null_df(estimate: Estimate) -> int:
    return estimate.nobs - estimate.model.emptied().designs[MEAN].width


def linear_model_fit(estimate: Estimate) -> dict[str, float] | None:
    """What R's summary of a linear model adds, for a response that is not limited to counts."""
    if estimate.asked.support.lowest >= 0 or estimate.df_resid < 1 or not estimate.deviance > 0:
        return None
    df, unexplained = null_df(estimate) - estimate.df_resid, estimate.deviance / estimate.null_deviance
    statistic = (estimate.null_deviance - estimate.deviance) / estimate.dispersion
    return {
        "sigma": estimate.dispersion**0.5,
        "r2": 1 - unexplained,
        "adjusted": 1 - unexplained * null_df(estimate) / estimate.df_resid,
        "f": statistic / df if df else np.nan,
        "df": df,
        "p": chi_squared(statistic, df, estimate.df_resid),
    }
