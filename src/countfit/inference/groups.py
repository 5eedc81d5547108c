"""Read out the absorbed effects and the random intercepts."""

import numpy as np
import pandas as pd

from countfit.design.coded import Coded
from countfit.design.spec import MEAN
from countfit.errors import CountfitError
from countfit.inference import profile
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.errors.estimators import errors_of
from countfit.inference.overdispersion import against_no_grouping
from countfit.inference.results import ESTIMATE_COLUMNS, ResultTable, wald_columns
from countfit.inference.tails import critical
from countfit.model.fitted import FittedModel
from countfit.phrases import percent


def absorbed_effects(fitted: FittedModel) -> dict[str, pd.Series]:
    """Each factor's effects. The first holds the intercept; the others are zero at their first level."""
    design, mean, values = fitted.design, fitted.parts[MEAN], fitted.posterior.values
    if not design.absorbed:
        raise CountfitError("The model has no absorbed effects. They follow a bar: y ~ x | firm.")
    for _, moves, tolerance in mean.separations:
        assert moves is not None
        values = np.where(abs(moves - np.median(moves)) > tolerance, np.nan, values)
    first, *others = (values[span] for span in fitted.posterior.spans)
    anchors = [own[np.isfinite(own)][0] if np.isfinite(own).any() else 0.0 for own in others]
    first = first + sum(anchors) - mean.linear.centres @ mean.values
    effects = {}
    for levels, own in zip(design.absorbed, [first, *map(np.subtract, others, anchors)], strict=True):
        idle = design.eventless[levels.name].values if levels.name in design.eventless else levels.values[:0]
        index = pd.Index(np.concatenate([levels.values, idle]), name=levels.name)
        effects[levels.name] = pd.Series(np.r_[own, np.full(len(idle), -np.inf)], index, name="effect")
    return effects


def _require_groups(analysis: Analysis) -> None:
    if not analysis.design.random:
        raise CountfitError("The model has no random intercept. Add one with y ~ x + (1 | site).")


def group_sd(fitted: FittedModel) -> float:
    """The standard deviation of a model's only random intercept."""
    roots = fitted.posterior.roots
    return float(roots[0][0, 0]) if [root.shape for root in roots] == [(1, 1)] else np.nan


def random_intercepts(analysis: Analysis, level: float) -> ResultTable:
    _require_groups(analysis)
    posterior, groups = analysis.fitted.posterior, analysis.design.random[0].levels
    assert posterior.covariance is not None
    variances = posterior.covariance.of_rows([Coded(np.arange(len(groups)), len(groups))], 1.0)[MEAN, MEAN]
    columns = wald_columns(posterior.values, np.sqrt(variances), np.inf, level)
    method = f"Posterior modes with {percent(level)} intervals, given the estimated parameters"
    chosen = {name: columns[name] for name in ("estimate", "se", "lower", "upper")}
    return ResultTable(groups.name, groups.values.tolist(), chosen, f"{percent(level)} posterior", method)


@remembered
def group_variation(analysis: Analysis, level: float) -> ResultTable:
    """The groups' standard deviation, its interval, and the boundary test against no grouping."""
    _require_groups(analysis)
    errors, sd = errors_of(analysis), group_sd(analysis.fitted)
    contrast = np.eye(analysis.fitted.layout.size)[analysis.fitted.layout.variances]
    (error,) = np.sqrt(errors.of(contrast)[0])
    statistic, p = against_no_grouping(analysis)
    target, name = critical(level, errors.df), "Wald (log scale)"
    limits = sd * np.exp(np.array([-1, 1]) * (target * error / sd if sd > 2 * error else np.nan))
    if (profile.is_affordable(analysis) and not errors.is_robust) or np.isnan(limits).any():
        name, limits = "profile", profile.profile_limits(analysis, contrast, critical(level), 1.0)[0]
        limits = np.where(np.isnan(limits), [sd - target * error, sd + target * error], limits)
        limits[0] = max(limits[0], 0.0) if statistic > critical(level) ** 2 else 0.0
    columns = dict(zip(ESTIMATE_COLUMNS, np.array([sd, error, statistic, p, *limits])[:, None], strict=True))
    method = f"{percent(level)} {name} interval; likelihood-ratio test against no grouping, p halved"
    return ResultTable("term", ["group_sd"], columns, f"{percent(level)} {name}", method)
