"""Read what a user sets for a mean: scenarios, `at=`, `by=` and `population=`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from countfit.data.columns import level_name
from countfit.data.frame import Frame
from countfit.data.source import as_table
from countfit.data.table import Rows
from countfit.design.block import Block
from countfit.design.design import Design
from countfit.design.encode import block_rows
from countfit.design.formula import columns_in
from countfit.design.levels import Levels
from countfit.design.mask import complete_rows, non_negative
from countfit.design.operands import level_array
from countfit.design.spec import MEAN
from countfit.design.syntax import Name
from countfit.design.usage import banded_columns, date_columns, factor_columns, indicator_columns
from countfit.errors import CountfitError
from countfit.inference.averages import Scenario, bare_block, level_settings
from countfit.phrases import listing, plural, quote, suggest

MOST_CELLS = 2_000  # each takes a pass over the rows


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


def held_values(at: object) -> Mapping[str, Any]:
    if not isinstance(at, Mapping | None):
        raise CountfitError(f"at= takes a dict such as {{'age': 40}}, not {quote(at)}.")
    return at or {}


def listed_names(option: str, names: Any) -> list[str]:
    if names is None:
        return []
    found = list(names) if np.iterable(names) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in found):
        raise CountfitError(f"{option}= takes a name or a list of names, not {quote(names)}.")
    return list(dict.fromkeys(map(str, found)))


def read_scenario(design: Design, values: Any) -> Scenario:
    known = design.spec.prediction_columns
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


def columns_with_levels(design: Design) -> dict[str, Levels]:
    """The columns that can be set to each of their levels in turn."""
    absorbed = {
        term.levels.name: term.levels
        for term in design.latent
        if not term.is_random and isinstance(term.grouping, Name)
    }
    return absorbed | indicator_columns(design) | factor_columns(design) | banded_columns(design)


@dataclass(frozen=True)
class Settings:
    """Values for some predictors: one for each that is held, and several for each that is varied."""

    design: Design
    held: Scenario
    varied: Mapping[str, Levels]

    @staticmethod
    def of(design: Design, by: Any, at: Any) -> "Settings":
        held, listed, known = {}, {}, design.spec.prediction_columns
        for name, given in held_values(at).items():
            is_many = np.ndim(given) == 1 and len(given) > 0
            values = list(dict.fromkeys(given)) if is_many else [given]
            for value in values:
                require_setting("at=", name, value, known)
            if is_many:
                listed[name] = Levels(name, level_array(values), np.ones(len(values)))
            else:
                held[name] = given
        settings = Settings(design, held, listed)
        return Settings(design, held, dict(map(settings.factor, listed_names("by", by))) | listed)

    def factor(self, name: str) -> tuple[str, Levels]:
        """A factor's column and levels. Values that `at` lists for it come before its own."""
        factors = columns_with_levels(self.design) | dict(self.varied)
        name = next((column for column, levels in factors.items() if levels.name == name), name)
        if isinstance(name, str) and name in self.held:
            raise CountfitError(f"at= holds {quote(name)} at one value, so it has no levels to go through.")
        if not isinstance(name, str) or name not in factors:
            if name in self.design.parts[MEAN].levels:
                sources = listing([*map(quote, columns_in([self.design.spec.variables[name]]))])
                raise CountfitError(
                    f"{quote(name)} cannot be set to each level alone, since it is worked out from "
                    f"{sources}. Give it a column of its own in the data, and use that in the formula."
                )
            values = ["2020-01-01", "2020-07-01"] if name in date_columns(self.design) else [1, 2]
            is_numeric = name in self.design.spec.predictor_columns
            hint = f"List values for it, as in at={{{quote(name)}: {values}}}." if is_numeric else ""
            raise CountfitError(
                f"{quote(name)} is not a factor of the model. {hint or suggest(name, factors, 'factors')}"
            )
        return name, factors[name]

    def without(self, name: str) -> "Settings":
        return Settings(self.design, self.held, {key: own for key, own in self.varied.items() if key != name})

    def cells(self) -> list[tuple[tuple[str, ...], Scenario]]:
        """Each combination of the varied predictors' levels: their names, and all that it sets."""
        if prod(map(len, self.varied.values())) > MOST_CELLS:
            raise CountfitError(
                f"by= and at= make more than {MOST_CELLS:,} combinations. List fewer values with at=."
            )
        axes = (
            zip(levels.names, level_settings(self.design, column, levels), strict=True)
            for column, levels in self.varied.items()
        )
        return [
            (
                tuple(name for name, _ in cell),
                {**self.held, **{key: value for _, own in cell for key, value in own.items()}},
            )
            for cell in product(*axes)
        ]

    @property
    def note(self) -> str:
        return "at " * bool(self.held) + ", ".join(f"{k} = {level_name(v)}" for k, v in self.held.items())


class OtherRows(NamedTuple):
    rows: Rows
    unexposed: tuple[str, ...]  # the exposures and offsets that the table lacks
    method: str
    notes: list[str]


def read_population(design: Design, data: Any, is_rate: bool, fixed: Collection[str]) -> OtherRows:
    """Another table to average over. It needs no column that is `fixed`, and for a rate no exposure."""
    table, spec = as_table(data), design.spec
    present = {*table.names, *fixed}
    unexposed = tuple(
        name for name in spec.offset_columns if is_rate and spec.has_rate and name not in present
    )
    needed = [name for name in spec.without_offsets(unexposed).prediction_columns if name not in fixed]
    for name in [name for name in needed if name not in present][:1]:
        remedy = "ask for scale='rate'" if name in spec.exposures else "hold it at one value with at="
        raise CountfitError(f"The population has no column {quote(name)}. Add it, or {remedy}.")
    weights = [name for name in (spec.weights, spec.frequency) if name is not None and name in table.names]
    trials = columns_in([spec.trials]) if set(columns_in([spec.trials])) <= present else []
    table = table.select(columns := list(dict.fromkeys([*needed, *weights, *trials])) or table.names[:1])
    rows = table.blocks(partial(_cut, block_rows(design), columns, weights))
    exposures = [name for name in spec.exposures if is_rate and name in needed]
    count, size = rows.sum(partial(_size, exposures)) or (0, 0.0)
    if not size > 0:
        raise CountfitError(f"The population is empty: no row has all of {listing(columns, 9)} and a size.")
    by = [*weights, *trials, *(name for name in spec.offset_columns if is_rate and name in needed)]
    method = f"averaged over a population of {plural(count, 'row')}, weighted "
    notes = [f"The population has no column {quote(name)}, so its rows count equally." for name in unexposed]
    if left_out := sum(table.map(len)) - count:
        notes.append(f"Left out {plural(left_out, 'row')} of the population with missing values.")
    return OtherRows(rows, unexposed, method + (f"by {listing(by)}" if by else "equally"), notes)


def _cut(size: int, columns: list[str], weights: list[str], whole: Frame, _: int) -> list[Block]:
    frame = complete_rows(whole, columns)[0]
    pieces = (frame.take(slice(start, start + size)) for start in range(0, len(frame), size))
    return [bare_block(piece, _product(piece, weights, "weight")) for piece in pieces]


def _product(frame: Frame, names: list[str], role: str) -> Any:
    return prod((non_negative(frame, name, role) for name in names), start=np.ones(len(frame)))


def _size(exposures: list[str], block: Block) -> tuple[int, float]:
    return len(block), block.total(_product(block.frame, exposures, "exposure"))
