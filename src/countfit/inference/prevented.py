"""What an intervention changed: the fitted events beside those that the model expects without it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from countfit.data.arrays import Array
from countfit.data.columns import level_name
from countfit.design.block import Block
from countfit.design.encode import encode
from countfit.design.usage import date_columns, factor_columns
from countfit.errors import CountfitError
from countfit.families.links import IDENTITY, LOG
from countfit.inference.analysis import Analysis
from countfit.inference.averages import Averager, Averages, Scenario
from countfit.inference.delta import DeltaMethod, Estimates
from countfit.inference.margins import Margins
from countfit.inference.results import ESTIMATE_COLUMNS, ResultTable
from countfit.inference.settings import listed_names, read_scenario
from countfit.phrases import listing, plural, quote, suggest

ROWS = ("observed", "fitted", "without", "prevented", "ratio")


@dataclass(frozen=True)
class Counterfactual:
    """The fitted rows without the intervention. Each keeps its exposure and its group's effect."""

    averager: Averager
    scenario: Scenario
    removed: Mapping[str, Array]  # by part, the columns of the terms that are taken out
    description: str

    @staticmethod
    def of(analysis: Analysis, without: Any, level: float) -> "Counterfactual":
        design = analysis.design
        scenario = dict(read_scenario(design, without)) if isinstance(without, Mapping) else {}
        terms = {term.name: set(term.variables) for linear in design.parts.values() for term in linear.terms}
        factors, names = factor_columns(design), []
        for name in [] if isinstance(without, Mapping) else listed_names("without", without):
            levels = factors[name].names if name in factors else ["0"]
            if name in design.spec.predictor_columns and name not in date_columns(design):
                if not {"0", "False"} & set(levels):
                    raise CountfitError(
                        f"Say which level of {quote(name)} has no intervention, as in "
                        f"without={{{quote(name)}: {quote(levels[0])}}}."
                    )
                scenario[name] = False if "False" in levels else 0
            elif name in terms:
                names.append(name)
            else:
                hint = suggest(name, terms, "terms")
                raise CountfitError(f"without= names {quote(name)}, which is not a term of the model. {hint}")
        if not (scenario or names):
            raise CountfitError("Name the columns or terms of the intervention, as in without='law'.")
        removed = {
            part: np.array(columns)
            for part, linear in design.parts.items()
            if (
                columns := [
                    k
                    for t in linear.terms
                    if any(terms[n] <= set(t.variables) for n in names)
                    for k in t.columns
                ]
            )
        }
        words = [f"{name} at {level_name(value)}" for name, value in scenario.items()]
        words += [f"no term {name}" for name in names]
        averager = Margins(analysis, level).averager("response")
        return Counterfactual(averager, scenario, removed, f"with {listing(words, 9)}")

    def both(self, block: Block) -> tuple[Block, Block]:
        """The rows as they were fitted, and as they would have been."""
        design = self.averager.fitted.design
        changed = encode(design, block.frame.fill(self.scenario), strict=False)
        for part, columns in self.removed.items():
            zeros = -np.outer(design.parts[part].centres[columns], np.ones(len(block)))
            changed = changed.with_matrix(part, changed.matrix(part).with_columns(columns, zeros))
        return encode(design, block.frame), changed

    def touches(self, block: Block) -> Array:
        """The rows that the intervention applies to, whatever its effect was estimated to be."""
        fitted, (actual, changed) = self.averager.fitted, self.both(block)
        found = np.zeros(len(block), dtype=bool)
        for part, linear in fitted.design.parts.items():
            mix, effects = (
                np.sqrt(2.0 + np.arange(size)) for size in (linear.width, len(fitted.posterior.values))
            )
            a, b = (
                each.finish(part, each.matrix(part).dot(mix) + fitted.posterior.times(each, part, effects))
                for each in (actual, changed)
            )
            found |= ~np.isclose(a, b, rtol=1e-14, atol=1e-10)
        return found

    def totals(self, block: Block) -> tuple[int, float, Array]:
        """Over the rows that it touches: their number, their events, and the lines of the two totals."""
        touched = 1.0 * self.touches(block)
        lines = [self.averager.totals(block, each, touched)[:-1] for each in self.both(block)]
        return int(touched.sum()), block.total(touched * block.y.values), np.array(lines)


def total_intervals(delta: DeltaMethod, totals: Averages) -> Estimates:
    return delta.means(totals, LOG if delta.analysis.family.link.power is None else IDENTITY)


def prevented_table(analysis: Analysis, without: Any, level: float) -> ResultTable:
    change, delta = Counterfactual.of(analysis, without, level), Margins(analysis, level).delta
    count, observed, lines = analysis.rows.sum(change.totals)
    if not count:
        raise CountfitError(f"No row is different {change.description}. Name the intervention's own terms.")
    totals = Averages.of_lines(lines)
    fitted, other, blank = totals[:1], totals[1:], np.full(1, np.nan)
    pieces = [
        Estimates({"estimate": np.array([observed])}, blank, np.zeros(1, dtype=bool)),
        total_intervals(delta, totals),
        delta.differences(other, fitted),
        delta.ratios(fitted, other),
    ]
    filled = [
        each._replace(columns={name: each.columns.get(name, each.df * np.nan) for name in ESTIMATE_COLUMNS})
        for each in pieces
    ]
    table = delta.table(Estimates.join(filled), ROWS, "events", is_averaged=False)
    return replace(
        table, method=f"Totals of the {plural(count, 'row')} that differ {change.description}; {table.method}"
    )
