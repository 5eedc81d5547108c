"""The predictors of a simulation: described column by column, or taken from a data frame."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from math import isfinite, prod
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from countfit.arguments import require_count
from countfit.data.arrays import Array
from countfit.design.formula import columns_in
from countfit.design.spec import Spec
from countfit.errors import CountfitError
from countfit.phrases import listing, plural, quote, suggest

DEFAULT_ROWS = 100
MOST_ROWS = 10_000_000
MOST_VALUES = 200_000_000  # rows times columns


class Described:
    """Columns that are drawn afresh for each data set, beside levels that are crossed."""

    def __init__(self, columns: Mapping[str, Any], spec: Spec) -> None:
        for name in [*spec.exposures, *spec.group_columns, *columns_in([spec.trials])]:
            if name not in columns:
                example = "range(20)" if name in spec.group_columns else "10" if spec.trials else "(1, 10)"
                raise CountfitError(
                    f"The design must give {quote(name)}, as in design={{{name!r}: {example}}}."
                )
        left_out = [name for name in spec.prediction_columns if name not in columns]
        for name in columns:
            close = [] if name in spec.columns else get_close_matches(str(name), left_out, 1, 0.75)
            if close:
                raise CountfitError(
                    f"The design has {quote(name)} but the formula has {quote(close[0])}. Correct the "
                    f"spelling or, if they are two columns, give {quote(close[0])} in the design too."
                )
        self.columns = {**columns, **dict.fromkeys(left_out, "normal")}
        self.crossed = {name: _levels(name, rule) for name, rule in columns.items() if _is_crossed(rule)}
        self.cells = prod(map(len, self.crossed.values()))
        self.names = list(self.columns)

    @property
    def default_rows(self) -> int:
        given = (rule.size for rule in self.columns.values() if isinstance(rule, np.ndarray | pd.Series))
        return next(given, -(-DEFAULT_ROWS // self.cells) * self.cells)

    def require_rows(self, n: int) -> None:
        if n < self.cells:
            raise CountfitError(
                f"Crossing {listing([quote(name) for name in self.crossed])} gives {self.cells:,} "
                f"combinations, more than n={n:,}. Raise n. "
                "For one value in each row, pass an array, not a list."
            )

    def example(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        return self.draw(n, rng)

    def draw(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        found, cell = {}, np.arange(n)
        for name, rule in self.columns.items():
            if name in self.crossed:
                cell, place = np.divmod(cell, len(self.crossed[name]))
                found[name] = self.crossed[name].take(place)
            else:
                found[name] = _column(name, rule, n, rng)
        return pd.DataFrame(found, index=pd.RangeIndex(n))


class Resampled:
    """The rows of a data frame: as many whole copies as fit, and the rest drawn without replacement."""

    def __init__(self, frame: pd.DataFrame, spec: Spec) -> None:
        for name in [*spec.prediction_columns, *spec.group_columns, *columns_in([spec.trials])]:
            if name not in frame.columns:
                raise CountfitError(f"The design has no column {quote(name)}. {suggest(name, frame.columns)}")
        if not len(frame):
            raise CountfitError("The design has no rows.")
        self.frame, self.names, self.default_rows = frame, list(frame.columns), len(frame)

    def require_rows(self, n: int) -> None:
        """Any number will do."""

    def example(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        """All rows, so that the terms do not depend on which levels a sample happens to have."""
        return self.frame

    def draw(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        size = len(self.frame)
        if n == size:
            return self.frame
        rest = np.sort(rng.choice(size, n % size, replace=False))
        return self.frame.take(np.r_[np.tile(np.arange(size), n // size), rest]).reset_index(drop=True)


def design_names(design: Any) -> list[str]:
    if not isinstance(design, Mapping | pd.DataFrame | None):
        raise CountfitError(
            "design= takes a pandas data frame, or a dict such as {'group': ['a', 'b'], 'age': (18, 65)}, "
            f"not a {type(design).__name__}."
        )
    return [] if design is None else [str(name) for name in design]


def predictors_of(design: Any, spec: Spec) -> Described | Resampled:
    return Resampled(design, spec) if isinstance(design, pd.DataFrame) else Described(design or {}, spec)


def settle_rows(n: Any, predictors: Described | Resampled) -> int:
    rows = require_count("n", predictors.default_rows if n is None else n, MOST_ROWS)
    predictors.require_rows(rows)
    if rows * len(predictors.names) > MOST_VALUES:
        raise CountfitError(
            f"{rows:,} rows of {len(predictors.names):,} columns pass "
            f"the limit of {MOST_VALUES:,} values. Lower n."
        )
    return rows


def _is_crossed(rule: Any) -> bool:
    is_text = isinstance(rule, tuple) and any(isinstance(value, str) for value in rule)
    return is_text or isinstance(rule, list | range)


def _levels(name: str, values: Sequence[Any]) -> Array | pd.Categorical:
    """Numbers stay numbers. Text becomes categorical, so that the first level is the reference."""
    if not values or values[MOST_ROWS:]:
        raise CountfitError(f"The design needs from 1 to {MOST_ROWS:,} levels of {quote(name)}.")
    if isinstance(values, range) or all(isinstance(value, Real) for value in values):
        return np.asarray(values)
    if not all(isinstance(value, str) for value in values):
        raise CountfitError(f"The levels of {quote(name)} must be all numbers or all text.")
    return pd.Categorical(values, categories=list(dict.fromkeys(values)))


def _column(name: str, rule: Any, n: int, rng: np.random.Generator) -> Any:
    if isinstance(rule, str) and rule == "normal":
        return rng.normal(size=n)
    if isinstance(rule, Real):
        return np.full(n, rule)
    if isinstance(rule, tuple) and len(rule) == 2 and all(isinstance(end, Real) for end in rule):
        if not (rule[0] < rule[1] and isfinite(rule[1] - rule[0])):
            raise CountfitError(f"The range of {quote(name)} must be finite and rise, not {rule!r}.")
        return rng.uniform(*rule, size=n)
    if not (callable(rule) or isinstance(rule, np.ndarray | pd.Series | pd.Categorical)):
        raise CountfitError(
            f"The design of {quote(name)} is {quote(rule)}. Use 'normal', a (low, high) range, a list of "
            "levels, one number, an array with a value for each row, or a function of (rng, n)."
        )
    values = rule(rng, n) if callable(rule) else rule
    if np.shape(values) != (n,):
        raise CountfitError(
            f"The design of {quote(name)} gives {plural(np.size(values), 'value')}, but one column of "
            f"{n:,} is needed."
        )
    return values.array if isinstance(values, pd.Series) else values
