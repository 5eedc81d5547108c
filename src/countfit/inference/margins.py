"""Contrasts, adjusted means and marginal effects. All are linear in averages, so the delta method serves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from countfit.arguments import require_choice
from countfit.data.lazy import cached_property
from countfit.data.table import Rows
from countfit.design.levels import Levels
from countfit.design.usage import banded_columns, factor_columns, smooth_columns, stepped_columns
from countfit.errors import CountfitError
from countfit.families.links import IDENTITY
from countfit.inference.analysis import Analysis
from countfit.inference.averages import Averager, Averages, Population, Scenario
from countfit.inference.delta import DeltaMethod, Estimates
from countfit.inference.errors.estimators import errors_of
from countfit.inference.few_events import bounding_model
from countfit.inference.results import ResultTable
from countfit.inference.tails import holm
from countfit.phrases import quote, suggest

MOST_PAIRS = 20_000


@dataclass(frozen=True)
class Margins:
    analysis: Analysis
    level: float
    rows: Rows | None = None  # to average over, if not those fitted

    @cached_property
    def delta(self) -> DeltaMethod:
        return DeltaMethod(self.analysis, errors_of(self.analysis), self.level)

    def population(self, scale: str = "response") -> Population:
        bounding = bounding_model(self.analysis, self.level) if scale != "link" else None
        return Population(self.analysis, Averager(self.analysis.fitted, scale, bounding), self.rows)

    def contrast(self, first: Any, second: Any) -> ResultTable:
        scenarios, population, delta = (
            [self._scenario(first), self._scenario(second)],
            self.population(),
            self.delta,
        )
        if not population.needs_rows(scenarios):  # so that a saved model gives the same
            delta = replace(delta, errors=delta.errors.without_data)
        found = population.under(scenarios)
        a, b = found[:1], found[1:]
        return delta.table(
            Estimates.join([delta.differences(a, b), delta.ratios(a, b)]), ["difference", "ratio"], "contrast"
        )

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

        chosen, population = list(wanted or usable), self.population()
        numeric = [name for name in chosen if name not in factors]
        slopes = population.slopes([name for name in numeric if name not in stepped], {})
        slopes = {name: found for name, found in slopes.items() if not np.isnan(found.values[0])}
        steps = population.steps([name for name in numeric if name not in slopes], {})
        names, pieces = list[str](), []
        for name in chosen:
            if name in factors:
                means = population.by_level(name, factors[name], {})
                names += [f"{factors[name].name}[T.{level}]" for level in factors[name].names[1:]]
                pieces.append(self.delta.differences(means[1:], means[[0] * (len(means.values) - 1)]))
            else:
                names.append(name if name in slopes else f"{name} + 1")
                pieces.append(self.delta.of(slopes[name] if name in slopes else steps[name]))
        nothing = self.delta.of(Averages.of_lines(np.empty((0, 4 + analysis.fitted.layout.size))))
        return self.delta.table(Estimates.join([nothing, *pieces]), names, "term")

    @cached_property
    def _factors(self) -> dict[str, Levels]:
        return factor_columns(self.analysis.design) | banded_columns(self.analysis.design)

    def _by_level(self, name: str, scale: str) -> tuple[list[str], Averages]:
        require_choice("scale", scale, ("response", "rate"))
        factors = self._factors
        name = next((column for column, levels in factors.items() if levels.name == name), name)
        if name not in factors:
            hint = suggest(name, factors, "factors")
            raise CountfitError(f"{quote(name)} is not a factor of the model. {hint}")
        return factors[name].names, self.population(scale).by_level(name, factors[name], {})

    def adjusted_means(self, name: str, scale: str) -> ResultTable:
        levels, means = self._by_level(name, scale)
        link = self.analysis.family.link
        return self.delta.table(
            self.delta.means(means, link if link.power is None else IDENTITY), levels, name
        )

    def pairwise(self, name: str, scale: str) -> ResultTable:
        levels, means = self._by_level(name, scale)
        if len(levels) * (len(levels) - 1) > 2 * MOST_PAIRS:
            raise CountfitError(
                f"{quote(name)} has more than {MOST_PAIRS:,} pairs of levels. Use contrast() for a few."
            )
        bottoms, tops = np.array([*combinations(range(len(levels)), 2)]).T
        found = self.delta.ratios(means[tops], means[bottoms])
        names = [f"{levels[top]} / {levels[bottom]}" for top, bottom in zip(tops, bottoms, strict=True)]
        return self.delta.table(
            found._replace(columns=found.columns | {"p_holm": holm(found.columns["p"])}), names, name
        )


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
