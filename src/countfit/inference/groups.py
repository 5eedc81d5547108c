"""Read out the absorbed effects and the random intercepts."""

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.design.basis import Pin
from countfit.design.block import Block
from countfit.design.spec import MEAN
from countfit.errors import CountfitError
from countfit.inference import profile
from countfit.inference.covariance import Errors
from countfit.inference.estimate import Estimate
from countfit.inference.overdispersion import against_no_grouping
from countfit.inference.results import ESTIMATE_COLUMNS, ResultTable, wald_columns
from countfit.inference.tails import critical
from countfit.phrases import percent


def absorbed_effects(estimate: Estimate) -> dict[str, pd.Series]:
    """Each factor's effects. The first holds the intercept; the others are zero at their first level."""
    model, fitted = estimate.model, estimate.fitted
    if not model.absorbed:
        raise CountfitError("The model has no absorbed effects. They follow a bar: y ~ x | firm.")
    basis, slopes = model.basis(MEAN), fitted.parameters[fitted.layout.spans[MEAN]]
    shift = 0 if basis.effect_shift is None else basis.effect_shift @ slopes
    values = fitted.parameters[fitted.layout.width :] + shift
    for step in model.steps:
        if isinstance(step, Pin) and step.effects is not None:
            values = np.where(abs(step.effects - np.median(step.effects)) > step.tolerance, np.nan, values)
    first, *others = np.split(values, np.cumsum([len(levels) for levels in model.absorbed])[:-1])
    anchors = [own[np.isfinite(own)][0] if np.isfinite(own).any() else 0.0 for own in others]
    first = first + sum(anchors) - model.designs[MEAN].centres @ (basis.transform @ slopes)
    effects = {}
    for levels, own in zip(model.absorbed, [first, *map(np.subtract, others, anchors)], strict=True):
        idle = model.eventless[levels.name].values if levels.name in model.eventless else levels.values[:0]
        index = pd.Index(np.concatenate([levels.values, idle]), name=levels.name)
        effects[levels.name] = pd.Series(np.r_[own, np.full(len(idle), -np.inf)], index, name="effect")
    return effects


def require_linked(slack: Array, block: Block) -> Block:
    """Levels that no chain of fitted rows connects have effects on separate scales, which cannot be added."""
    unlinked = abs(block.combine(MEAN, np.zeros(block.matrix(MEAN).width), slack)) > 1e-5
    block.frame.refuse(
        unlinked & (block.pins.get(MEAN, 0) == 0),
        "No fitted rows link the absorbed levels that come together",
        "Their joint effect cannot be estimated, so leave those rows out.",
    )
    return block


def _require_groups(estimate: Estimate) -> None:
    if estimate.model.groups is None:
        raise CountfitError("The model has no random intercept. Add one with y ~ x + (1 | site).")


def random_intercepts(estimate: Estimate, level: float) -> ResultTable:
    _require_groups(estimate)
    intercepts, groups = estimate.fitted.intercepts, estimate.model.groups
    assert intercepts is not None and groups is not None
    columns = wald_columns(intercepts.values[:-1], np.sqrt(intercepts.variances[:-1]), np.inf, level)
    method = f"Posterior modes with {percent(level)} intervals, given the estimated parameters"
    chosen = {name: columns[name] for name in ("estimate", "se", "lower", "upper")}
    return ResultTable(groups.name, groups.values.tolist(), chosen, f"{percent(level)} posterior", method)


def group_variation(estimate: Estimate, errors: Errors, level: float) -> ResultTable:
    """The groups' standard deviation, its interval, and the boundary test against no grouping."""
    _require_groups(estimate)
    sd, error = estimate.fitted.parameters[-1], np.sqrt(errors.covariance[-1, -1])
    statistic, p = against_no_grouping(estimate)
    target, name = critical(level, errors.df), "Wald (log scale)"
    limits = sd * np.exp(np.array([-1, 1]) * (target * error / sd if sd > 2 * error else np.nan))
    if (profile.is_affordable(estimate) and not errors.is_robust) or np.isnan(limits).any():
        contrast = np.eye(len(errors.covariance))[-1:]
        name, limits = "profile", profile.profile_limits(estimate, contrast, critical(level), 1.0)[0]
        limits = np.where(np.isnan(limits), [sd - target * error, sd + target * error], limits)
        limits[0] = max(limits[0], 0.0) if statistic > critical(level) ** 2 else 0.0
    columns = dict(zip(ESTIMATE_COLUMNS, np.array([sd, error, statistic, p, *limits])[:, None], strict=True))
    method = f"{percent(level)} {name} interval; likelihood-ratio test against no grouping, p halved"
    return ResultTable("term", ["group_sd"], columns, f"{percent(level)} {name}", method)
