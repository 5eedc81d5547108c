"""The rows behind a plot along one predictor: those shown as data, and those that are averaged over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.columns import Column, Factor, level_name
from countfit.data.frame import Frame
from countfit.design.block import Block
from countfit.design.encode import encode
from countfit.design.formula import columns_in
from countfit.design.sample import GOLDEN
from countfit.design.usage import date_columns
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.settings import require_predictor, require_setting
from countfit.plots.values.sample import MOST_LEVELS, Axis, Columns, column_values, sample
from countfit.present.labels import Labels

MOST_SAMPLED = 100_000


@dataclass(frozen=True)
class PlotRows:
    analysis: Analysis
    y: Array
    weights: Array
    exposure: Array
    columns: Columns

    @staticmethod
    def of(analysis: Analysis) -> "PlotRows":
        spec = analysis.design.spec
        if not spec.predictor_columns:
            raise CountfitError("The model has no predictor to plot against.")
        names = list(
            dict.fromkeys([*spec.prediction_columns, *spec.group_columns, *columns_in([spec.trials])])
        )
        read = partial(_read, names, date_columns(analysis.design))
        y, weights, exposure, *columns = sample(analysis, read, MOST_SAMPLED).values()
        return PlotRows(analysis, y, weights, exposure, dict(zip(names, columns, strict=True)))

    def axis(self, name: str, most: int = MOST_LEVELS) -> Axis:
        require_predictor(name, self.analysis.design.spec.predictor_columns)
        return Axis.of(self.analysis, name, self.columns[name], most)

    def predictors(self) -> list[str]:
        """Numeric ones first, since they give curves."""
        return sorted(
            self.analysis.design.spec.predictor_columns, key=lambda n: self.axis(n).levels is not None
        )

    def matching(self, at: Mapping[str, Any]) -> Array:
        """Which rows have the levels that `at` sets."""
        rows = np.ones(len(self.y), dtype=bool)
        for name, value in at.items():
            require_setting("at=", name, value, list(self.columns))
            axis = Axis.of(self.analysis, name, self.columns[name], len(rows))
            names = [] if axis.levels is None else [*map(level_name, axis.levels.tolist())]
            if level_name(value) in names:
                rows &= axis.places == names.index(level_name(value))
        return rows

    def spaced(self, size: int) -> Array:
        """Up to `size` rows, spread through the table at uneven steps so that none follows a cycle in it."""
        count = len(self.y)
        if count <= size:
            return np.arange(count)
        return ((np.arange(size) + np.arange(size) * GOLDEN % 1) * count / size).astype(np.intp)

    def block(self, size: int) -> Block:
        """Up to `size` rows, ready to have their columns set."""
        rows = self.spaced(size)
        columns = {name: _column(values[rows]) for name, values in self.columns.items()}
        frame = Frame.bare(range(len(rows)), columns)
        with np.errstate(all="ignore"):
            return replace(encode(self.analysis.design, frame), weights=self.weights[rows])


def grid(axis: Axis, rows: Array, size: int) -> tuple[Array, list[Any]]:
    """Places along the axis and the column's values there: every level, or the range of these rows."""
    if axis.levels is not None:
        return np.arange(len(axis.levels), dtype=float), axis.levels.tolist()
    own = axis.places[rows] if len(np.unique(axis.places[rows])) > 1 else axis.places
    places = np.linspace(own.min(), own.max(), size)
    if axis.is_stepped:
        places = np.unique(np.quantile(np.unique(own), np.linspace(0, 1, size), method="nearest"))
    return places, axis.values(places)


def held_note(labels: Labels, at: Mapping[str, Any]) -> str:
    return "at " * bool(at) + ", ".join(
        f"{labels.name(name)} = {labels.value(name, at[name])}" for name in at
    )


def _read(names: Sequence[str], dates: Sequence[str], block: Block) -> Columns:
    # Keyed by place, since a user's column may be called anything.
    values = [
        block.y.values,
        block.weigh(1.0),
        block.spread(block.exposure),
        *(column_values(block, name, dates) for name in names),
    ]
    return {str(place): each for place, each in enumerate(values)}


def _column(values: Array) -> Column:
    return values if values.dtype.kind in "fiu" else Factor(*pd.factorize(values))
