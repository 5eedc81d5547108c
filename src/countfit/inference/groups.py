"""Read out the absorbed effects and the predicted random effects."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from countfit.arguments import require_choice
from countfit.data.arrays import Array
from countfit.design.spec import MEAN
from countfit.errors import CountfitError
from countfit.inference.results import ResultTable, wald_columns
from countfit.latent.random_covariance import RandomCovariance, sandwiched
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


def require_random(fitted: FittedModel) -> None:
    if not fitted.design.random:
        raise CountfitError("The model has no random intercept or slope. Add one with y ~ x + (1 | site).")


class ColumnEffects(NamedTuple):
    """The predicted effects of one column of one random term."""

    grouping: str  # with the prefix of its part
    column: str
    levels: list[Any]
    values: Array
    errors: Array
    link: str


def predicted_effects(fitted: FittedModel) -> list[ColumnEffects]:
    require_random(fitted)
    posterior, found = fitted.posterior, []
    assert isinstance(posterior.covariance, RandomCovariance)
    for number, (term, span) in enumerate(zip(posterior.terms, posterior.spans, strict=True)):
        to_user = term.columns.uncentred(np.eye(term.columns.width))
        values = to_user @ posterior.values[span].reshape(len(to_user), -1)
        errors = np.sqrt(
            np.einsum("jjg->jg", sandwiched(to_user, posterior.covariance.of_levels(number))).clip(0)
        )
        link = fitted.asked.wording(term.part, "").link
        name, levels = fitted.asked.prefix(term.part) + term.levels.name, term.levels.values.tolist()
        found += [
            ColumnEffects(name, column, levels, own, error, link)
            for column, own, error in zip(term.columns.names, values, errors, strict=True)
        ]
    return found


def effects_table(fitted: FittedModel, slopes: bool, level: float, grouping: str | None) -> ResultTable:
    """Indexed by level; and first by grouping, or by grouping and term, where there is a choice of them."""
    found = [own for own in predicted_effects(fitted) if (own.column != "Intercept") == slopes]
    if not found:
        kind, example = ("slope", "1 + x") if slopes else ("intercept", "1")
        raise CountfitError(f"The model has no random {kind}. Add one with ({example} | site).")
    if grouping is not None:
        require_choice("grouping", grouping, [*dict.fromkeys(own.grouping for own in found)])
        found = [own for own in found if own.grouping == grouping]
    key: Any = ("grouping", "term", "level") if slopes else ("grouping", "level")
    names: list[Any] = [(own.grouping, *[own.column] * slopes, each) for own in found for each in own.levels]
    if len(found) == 1:
        key, names = found[0].grouping, found[0].levels
    values, errors = (np.concatenate([own[k] for own in found]) for k in (3, 4))
    columns = wald_columns(values, errors, np.inf, level)
    method = f"Posterior modes with {percent(level)} intervals, given the estimated parameters"
    return ResultTable(
        key,
        names,
        {name: columns[name] for name in ("estimate", "se", "lower", "upper")},
        f"{percent(level)} posterior",
        method,
    )
