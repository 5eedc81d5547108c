"""Contrasts, adjusted means and marginal effects. All are linear in averages, so the delta method serves."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from countfit.arguments import require_choice, require_positive
from countfit.data.lazy import cached_property
from countfit.design.events import coded_name
from countfit.design.levels import Levels
from countfit.design.spec import MEAN
from countfit.design.usage import smooth_columns, stepped_columns
from countfit.errors import CountfitError
from countfit.families.links import IDENTITY
from countfit.inference.analysis import Analysis
from countfit.inference.averages import Averager, Averages, Population, Scenario
from countfit.inference.delta import DeltaMethod, Estimates
from countfit.inference.errors.estimators import errors_of
from countfit.inference.few_events import bounding_model
from countfit.inference.results import ResultTable
from countfit.inference.settings import (
    Settings,
    columns_with_levels,
    listed_names,
    read_population,
    read_scenario,
)
from countfit.inference.tails import holm
from countfit.phrases import quote, suggest

MOST_PAIRS = 20_000

Named: TypeAlias = tuple[list[str], Estimates]


@dataclass(frozen=True)
class Margins:
    """The fields after `level` are the options of the same names that `Fit` takes."""

    analysis: Analysis
    level: float
    scale: str | None = None
    per: float | None = None
    by: Any = None
    at: Any = None
    population: Any = None

    def __post_init__(self) -> None:
        require_choice("scale", self.scale, (None, "response", "rate"))
        if self.per is not None:
            require_positive("per", self.per)

    @cached_property
    def delta(self) -> DeltaMethod:
        return DeltaMethod(self.analysis, errors_of(self.analysis), self.level)

    @cached_property
    def _settings(self) -> Settings:
        return Settings.of(self.analysis.design, self.by, self.at)

    @property
    def _is_rate(self) -> bool:
        return self.scale == "rate" or (self.scale is None and self.per is not None)

    def _in_units(self, found: Estimates) -> Estimates:
        return found.times(self.per or 1.0)

    def averager(self, scale: str) -> Averager:
        bounding = bounding_model(self.analysis, self.level) if scale != "link" else None
        return Averager(self.analysis.fitted, scale, bounding)

    def _table(
        self,
        key: str,
        settings: Settings,
        fixed: Collection[str],
        estimate: Callable[[Population, Scenario], Named],
    ) -> ResultTable:
        """The estimates for each combination of the settings. They set the `fixed` columns themselves."""
        population = Population(self.analysis, self.averager("rate" if self._is_rate else "response"))
        details, notes = [f"per {self.per:,.10g}" if self.per else "", settings.note], []
        if self.population is not None:
            fixed = {*fixed, *settings.held, *settings.varied}
            other = read_population(self.analysis.design, self.population, self._is_rate, fixed)
            averager = replace(population.averager, unexposed=other.unexposed)
            population, notes = Population(self.analysis, averager, other.rows), other.notes
            details.append(other.method)
        found = [(cell, *estimate(population, held)) for cell, held in settings.cells()]
        names = [(*cell, name) if cell else name for cell, own, _ in found for name in own]
        keys = (*settings.varied, key) if settings.varied else key
        table = self.delta.table(Estimates.join([each for *_, each in found]), names, keys)
        return replace(
            table,
            label=table.label + ", rows weighted equally" * bool(population.averager.unexposed),
            method="; ".join(filter(None, [table.method, *details])),
            notes=[*table.notes, *notes],
        )

    def contrast(self, first: Any, second: Any) -> ResultTable:
        scenarios = [read_scenario(self.analysis.design, each) for each in (first, second)]

        def estimate(population: Population, held: Scenario) -> Named:
            own, delta = [{**held, **each} for each in scenarios], self.delta
            if not population.needs_rows(own):  # so that a saved model gives the same
                delta = replace(delta, errors=delta.errors.without_data)
            found = population.under(own)
            a, b = found[:1], found[1:]
            both = [self._in_units(delta.differences(a, b)), delta.ratios(a, b)]
            return ["difference", "ratio"], Estimates.join(both)

        return self._table("contrast", self._settings, scenarios[0].keys() & scenarios[1].keys(), estimate)

    def marginal_effects(self, variables: Any) -> ResultTable:
        design, settings, wanted = self.analysis.design, self._settings, listed_names("variables", variables)
        factors, fixed = columns_with_levels(design), {*settings.held, *settings.varied}
        known = {*factors, *stepped_columns(design), *smooth_columns(design)}
        usable = [name for name in design.spec.predictor_columns if name in known]
        for name in wanted:
            if name not in usable:
                hint = suggest(name, usable, "predictors")
                raise CountfitError(f"{quote(name)} has no marginal effect here. {hint}")
            if name in factors and name in fixed:
                raise CountfitError(f"by= or at= sets {quote(name)}, so its levels cannot be compared.")
        chosen = wanted or [name for name in usable if not (name in factors and name in fixed)]
        compared = chosen if len(chosen) == 1 and chosen[0] in factors else []
        return self._table("term", settings, compared, partial(self._effects, chosen))

    def _effects(self, chosen: Sequence[str], population: Population, held: Scenario) -> Named:
        design = self.analysis.design
        factors, stepped = columns_with_levels(design), stepped_columns(design)
        numeric = [name for name in chosen if name not in factors]
        slopes = population.slopes([name for name in numeric if name not in stepped], held)
        slopes = {name: found for name, found in slopes.items() if not np.isnan(found.values[0])}
        steps = population.steps([name for name in numeric if name not in slopes], held)
        names, pieces = list[str](), []
        for name in chosen:
            if name in factors:
                means = population.by_level(name, factors[name], held)
                names += self._comparison_names(factors[name])
                pieces.append(self.delta.differences(means[1:], means[[0] * (len(means.values) - 1)]))
            else:
                names.append(name if name in slopes else f"{name} + 1")
                pieces.append(self.delta.of(slopes[name] if name in slopes else steps[name]))
        nothing = self.delta.of(Averages.of_lines(np.empty((0, 4 + self.analysis.fitted.layout.size))))
        return names, self._in_units(Estimates.join([nothing, *pieces]))

    def _comparison_names(self, levels: Levels) -> list[str]:
        """As the coefficients have them."""
        design = self.analysis.design
        if levels.name in design.parts[MEAN].indicators:
            return [levels.name]
        node = design.spec.variables.get(levels.name)
        return [f"{coded_name(node) if node else levels.name}[T.{level}]" for level in levels.names[1:]]

    def _over_levels(self, factor: str, summarise: Callable[[list[str], Averages], Named]) -> ResultTable:
        column, levels = self._settings.factor(factor)
        if column in [self._settings.factor(name)[0] for name in listed_names("by", self.by)]:
            raise CountfitError(f"by= must name another predictor than {quote(factor)}.")

        def estimate(population: Population, held: Scenario) -> Named:
            return summarise(levels.names, population.by_level(column, levels, held))

        return self._table(factor, self._settings.without(column), [column], estimate)

    def adjusted_means(self, factor: str) -> ResultTable:
        link = self.analysis.family.link if self.analysis.family.link.power is None else IDENTITY
        return self._over_levels(
            factor, lambda levels, means: (levels, self._in_units(self.delta.means(means, link)))
        )

    def pairwise(self, factor: str, compare: str) -> ResultTable:
        require_choice("compare", compare, ("ratio", "difference"))
        count = len(self._settings.factor(factor)[1])
        if not 0 < count * (count - 1) <= 2 * MOST_PAIRS:
            raise CountfitError(
                f"{quote(factor)} must have from 1 to {MOST_PAIRS:,} pairs of levels. Use contrast() for a "
                "few."
            )
        bottoms, tops = np.array([*combinations(range(count), 2)]).T

        def summarise(levels: list[str], means: Averages) -> Named:
            if compare == "ratio":
                sign, found = "/", self.delta.ratios(means[tops], means[bottoms])
            else:
                sign, found = "-", self._in_units(self.delta.differences(means[tops], means[bottoms]))
            names = [f"{levels[a]} {sign} {levels[b]}" for a, b in zip(tops, bottoms, strict=True)]
            return names, found._replace(columns=found.columns | {"p_holm": holm(found.columns["p"])})

        return self._over_levels(factor, summarise)
