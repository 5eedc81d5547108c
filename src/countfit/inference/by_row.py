"""Tables with a row for each row of the data, fitted or new."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from numbers import Real
from typing import Any

import pandas as pd

from countfit.arguments import require_choice, require_count, require_level, require_seed
from countfit.data.arrays import Array
from countfit.data.source import as_table
from countfit.data.table import Rows
from countfit.design.block import Block
from countfit.design.encode import new_rows
from countfit.errors import CountfitError
from countfit.families import Family
from countfit.inference.analysis import Analysis
from countfit.inference.delta import UNDETERMINED
from countfit.inference.errors.estimators import errors_of
from countfit.inference.few_events import bounding_model
from countfit.inference.new_counts import NewCount, draws
from countfit.inference.predict import Predictor, blank, lacks_trials
from countfit.phrases import name_rows, percent

MOST_COUNTS = MOST_SIMULATIONS = 100_000
MOST_CELLS = 250_000_000  # which take 2 GB


def predicted_values(analysis: Analysis, new: Any, scale: str, groups: str) -> pd.Series:
    predictor = _predictor(analysis, scale, groups)
    rows = _rows(predictor, analysis, new)
    return _annotated(rows.column(predictor.values, scale), predictor, rows)


def prediction_table(analysis: Analysis, new: Any, scale: str, level: float, groups: str) -> pd.DataFrame:
    predictor, errors = _predictor(analysis, scale, groups), errors_of(analysis).without_data
    count = NewCount.of(analysis, errors.is_robust, require_level(level)) if scale == "response" else None
    names = ["estimate", "se", "lower", "upper", *(["count_lower", "count_upper"] if count else [])]
    rows, bounding = _rows(predictor, analysis, new), bounding_model(analysis, require_level(level))
    table = rows.per_row(partial(predictor.intervals, errors, level, bounding, count), names)
    if isinstance(table, pd.DataFrame):
        table.columns.name = f"{percent(level)} delta method"
        table.attrs["method"] = f"{percent(level)} delta-method intervals; {errors.method}"
    return _annotated(table, predictor, rows)


def probability_table(analysis: Analysis, new: Any, counts: int | Iterable[int], groups: str) -> pd.DataFrame:
    wanted, predictor = (
        require_counts(analysis.new_counts.family, counts),
        _predictor(analysis, "response", groups),
    )
    rows = _rows(predictor, analysis, new, len(wanted))
    return _annotated(
        rows.per_row(partial(predictor.probabilities, analysis.new_counts, wanted), wanted), predictor, rows
    )


def simulation_table(analysis: Analysis, new: Any, n: int, seed: int) -> pd.DataFrame:
    if not analysis.new_counts.family.has_likelihood:
        raise CountfitError(
            "A quasi family has no distribution to draw from. Fit family='negbin1' or 'compois'."
        )
    names = [f"sim_{k + 1}" for k in range(require_count("n", n, MOST_SIMULATIONS))]
    predictor = Predictor(analysis.fitted)
    draw = partial(draws, analysis.fitted, analysis.new_counts, len(names), require_seed(seed))

    def function(block: Block) -> Iterator[Array]:
        return map(partial(blank, rows=predictor.undetermined(block) | lacks_trials(block)), draw(block))

    return _rows(predictor, analysis, new, len(names)).per_row(function, names)


def require_counts(family: Family, counts: int | Iterable[int]) -> list[int]:
    if not family.is_count:
        raise CountfitError(
            f"The {family.name} family gives counts no probabilities. Fit one that does, such as 'negbin'."
        )
    wanted = list(islice(counts, MOST_COUNTS + 1)) if isinstance(counts, Iterable) else [counts]
    if len(wanted) > MOST_COUNTS or not all(isinstance(k, Real) and k >= 0 and k % 1 == 0 for k in wanted):
        raise CountfitError(
            f"counts must be up to {MOST_COUNTS:,} whole numbers from 0 up, as in counts=range(5)."
        )
    return list(dict.fromkeys(map(int, wanted)))


def _rows(predictor: Predictor, analysis: Analysis, new: Any, width: int = 1) -> Rows:
    """The rows to predict, given how many numbers each is to get."""
    design = analysis.design
    if new is None:
        rows = analysis.rows
    else:
        table = as_table(new)
        if predictor.scale == "rate" and design.spec.has_rate:
            # Only with a zero part can a rate depend on the exposure. It is then for one unit, if none is
            # given.
            kept = table.names if analysis.asked.zeros else ()
            design = design.without_offsets([name for name in design.spec.offset_columns if name not in kept])
        rows = new_rows(design, table)
    if width > 1 and rows.in_memory and (count := rows.sum(len) or 0) * width > MOST_CELLS:
        raise CountfitError(
            f"{count:,} rows with {width:,} numbers each make more than {MOST_CELLS:,}, which is the limit. "
            "Ask for fewer, or pass the rows a part at a time."
        )
    return rows


def _predictor(analysis: Analysis, scale: str, groups: str) -> Predictor:
    require_choice("groups", groups, ("conditional", "average"))
    return Predictor(analysis.fitted, scale, groups == "average")


def _annotated(result: Any, predictor: Predictor, rows: Rows) -> Any:
    """With a word on how groups were treated, and on any rows that have no estimate."""
    if not rows.in_memory:
        return result
    if predictor.fitted.design.random:
        known = "" if predictor.average_groups else "conditional on each fitted group; other rows are "
        result.attrs["groups"] = f"{known}averaged over groups"
    if not predictor.fitted.is_determined and (
        blanks := rows.sum(lambda block: block.frame.positions[predictor.undetermined(block)].tolist())
    ):
        what = "it" if len(blanks) == 1 else "them"
        result.attrs["notes"] = [
            f"No estimate for {name_rows(sorted(blanks))}: {UNDETERMINED.format(what=what)}."
        ]
    return result
