"""Contrasts, adjusted means and marginal effects. All are linear in averages, so the delta method serves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from countfit.arguments import require_choice
from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.design.levels import Levels
from countfit.design.usage import banded_columns, factor_columns, smooth_columns, stepped_columns
from countfit.errors import CountfitError, RowError
from countfit.inference.analysis import Analysis
from countfit.inference.averages import (
    Scenario,
    average_slopes,
    average_steps,
    averages,
    level_averages,
    vector_size,
)
from countfit.inference.errors.covariance import Errors
from countfit.inference.predict import NOTHING
from countfit.inference.results import ResultTable, describe_method, wald_columns
from countfit.phrases import percent, quote, suggest

MOST_PAIRS = 20_000


@dataclass(frozen=True)
class Margins:
    analysis: Analysis
    errors: Errors
    level: float

    @np.errstate(all="ignore")
    def columns_for(self, vectors: Array) -> dict[str, Array]:
        width, effects = self.analysis.fitted.layout.size, self.analysis.fitted.posterior.covariance
        variances, df = self.errors.of(vectors[:, 1 : 1 + width])
        if effects is not None:
            variances = variances + [
                effects.of_sum(row, self.errors.scale) for row in vectors[:, 1 + width :]
            ]
        values, errors = vectors[:, 0], np.sqrt(np.maximum(variances, 0))
        unbounded = abs(values) > 1 / NOTHING  # separation sends some rows to infinity in these scenarios
        values, errors = np.where(unbounded, [np.copysign(np.inf, values), errors * np.nan], [values, errors])
        return wald_columns(values, errors, df, self.level)

    def _log_columns(self, tops: Array, bottoms: Array | None = None) -> dict[str, Array]:
        """For positive averages, or ratios of them, with intervals that are symmetric on the log scale."""
        with np.errstate(all="ignore"):
            relative, value = tops / tops[:, :1], np.where(abs(tops[:, 0]) < 1e-40, 0.0, tops[:, 0])
            if bottoms is not None:
                relative = relative - bottoms / bottoms[:, :1]
                value = value / np.where(abs(bottoms[:, 0]) < 1e-40, 0.0, bottoms[:, 0])
            relative[:, 0] = np.log(value)
            relative[~np.isfinite(relative[:, 0])] = np.nan
            columns = self.columns_for(relative)
            ends = {name: np.exp(columns[name]) for name in ("lower", "upper")}
            return columns | ends | {"estimate": value, "se": value * columns["se"]}

    def _table(self, columns: Mapping[str, Array], names: Sequence[Any], index: str) -> ResultTable:
        method = describe_method(self.errors, self.level, "delta-method")
        method += "; averaged over groups" if self.analysis.design.random else ""
        return ResultTable(index, names, columns, f"{percent(self.level)} delta method", method)

    def contrast(self, first: Any, second: Any) -> ResultTable:
        a, b = averages(self.analysis, [self._scenario(first), self._scenario(second)])[:, None]
        difference, ratio = self.columns_for(a - b), self._log_columns(a, b)
        columns = {name: np.r_[difference[name], ratio[name]] for name in difference}
        return self._table(columns, ["difference", "ratio"], "contrast")

    def _scenario(self, values: Any) -> Scenario:
        known = self.analysis.design.spec.prediction_columns
        if isinstance(values, pd.DataFrame) and len(values) == 1:
            values = pd.Series(values.to_dict("records")[0], dtype=object)
        if isinstance(values, pd.Series):
            values = {name: values[name] for name in known if name in values}
        if not isinstance(values, Mapping):
            raise CountfitError("A scenario is a dict such as {'age': 40}, or one row of a data frame.")
        scenario = {name: v[0] if isinstance(v, list) and len(v) == 1 else v for name, v in values.items()}
        for name, value in scenario.items():
            require_setting("A scenario", name, value, known)
        return scenario

    def marginal_effects(self, wanted: Sequence[str] | None) -> ResultTable:
        analysis, design, factors = self.analysis, self.analysis.design, self._factors
        stepped = stepped_columns(design)
        known = {*factors, *stepped, *smooth_columns(design)}
        usable = [name for name in design.spec.predictor_columns if name in known]
        for name in wanted or ():
            if name not in usable:
                hint = suggest(name, usable, "predictors")
                raise CountfitError(f"{quote(name)} has no marginal effect here. {hint}")
        chosen = list(wanted or usable)
        numeric = [name for name in chosen if name not in factors]
        slopes = average_slopes(analysis, [name for name in numeric if name not in stepped])
        slopes = {name: vector for name, vector in slopes.items() if not np.isnan(vector[0])}
        steps = average_steps(analysis, [name for name in numeric if name not in slopes])
        vectors = dict[str, Array]()
        for name in chosen:
            if name in factors:
                vectors |= self._against_reference(name)
            else:
                vectors |= {name: slopes[name]} if name in slopes else {f"{name} + 1": steps[name]}
        stacked = np.array([*vectors.values()]).reshape(len(vectors), vector_size(analysis.fitted))
        if not np.isfinite(analysis.coefficients.values).all():  # then no change may mean no information
            stacked[~stacked.any(axis=1)] = np.nan
        return self._table(self.columns_for(stacked), list(vectors), "term")

    @cached_property
    def _factors(self) -> dict[str, Levels]:
        return factor_columns(self.analysis.design) | banded_columns(self.analysis.design)

    def _against_reference(self, name: str) -> dict[str, Array]:
        levels = self._factors[name]
        terms = [f"{levels.name}[T.{level}]" for level in levels.names[1:]]
        try:
            reference, *others = level_averages(self.analysis, name, levels, {})
        except RowError:  # at some level, a row would need an absorbed effect that no fitted row has
            return dict.fromkeys(terms, np.full(vector_size(self.analysis.fitted), np.nan))
        return {term: other - reference for term, other in zip(terms, others, strict=True)}

    def _by_level(self, name: str, scale: str) -> tuple[list[str], Array]:
        require_choice("scale", scale, ("response", "rate"))
        factors = self._factors
        name = next((column for column, levels in factors.items() if levels.name == name), name)
        if name not in factors:
            hint = suggest(name, factors, "factors")
            raise CountfitError(f"{quote(name)} is not a factor of the model. {hint}")
        levels, exposures = factors[name], self.analysis.design.spec.exposures if scale == "rate" else []
        means = level_averages(self.analysis, name, levels, dict.fromkeys(exposures, 1.0))
        if name in exposures and name not in banded_columns(self.analysis.design):  # each level sets it too
            means /= levels.values.astype(float)[:, None]
        return levels.names, means

    def adjusted_means(self, name: str, scale: str) -> ResultTable:
        levels, means = self._by_level(name, scale)
        columns = self._log_columns(means) if self.analysis.design.spec.log_link else self.columns_for(means)
        return self._table({key: columns[key] for key in ("estimate", "se", "lower", "upper")}, levels, name)

    def pairwise(self, name: str, scale: str) -> ResultTable:
        levels, means = self._by_level(name, scale)
        if len(levels) * (len(levels) - 1) > 2 * MOST_PAIRS:
            raise CountfitError(
                f"{quote(name)} has more than {MOST_PAIRS:,} pairs of levels. Use contrast() for a few."
            )
        bottoms, tops = np.array([*combinations(range(len(levels)), 2)]).T
        columns = self._log_columns(means[tops], means[bottoms])
        order = np.argsort(columns["p"])
        holm = np.empty(len(order))
        holm[order] = np.minimum(np.maximum.accumulate(columns["p"][order] * np.arange(len(order), 0, -1)), 1)
        names = [f"{levels[top]} / {levels[bottom]}" for top, bottom in zip(tops, bottoms, strict=True)]
        return self._table(columns | {"p_holm": holm}, names, name)


def require_predictor(name: str, known: Sequence[str]) -> None:
    if not isinstance(name, str) or name not in known:
        raise CountfitError(
            f"{quote(name)} is not a predictor of the model. {suggest(name, known, 'predictors')}"
        )


def require_setting(subject: str, name: str, value: Any, known: Sequence[str]) -> None:
    """One value for one of the known predictors. The message opens with `subject`."""
    require_predictor(name, known)
    if np.ndim(value) or pd.isna(value):
        raise CountfitError(f"{subject} needs one value for {quote(name)}, not {quote(value)}.")
