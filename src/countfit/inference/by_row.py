"""Tables with a row for each row of the data, fitted or new."""

import sys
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
from countfit.inference.known_levels import mean_and_limits, means
from countfit.inference.new_counts import NewCount, draws
from countfit.inference.predict import Predictor, blank, lacks_trials
from countfit.inference.unseen import Touched, Unseen
from countfit.phrases import name_rows, percent

MOST_COUNTS = MOST_SIMULATIONS = 100_000
MOST_CELLS = 250_000_000  # which take 2 GB


def predicted_values(
    analysis: Analysis, new: Any, scale: str, groups: str, unseen: str | None = None
) -> pd.Series:
    predictor, policy = predictor_and_policy(analysis, scale, groups, unseen)
    rows = _rows(predictor, analysis, new, policy=policy)

    def values(block: Block) -> Array:
        return next(iter(policy.apply(lambda own: [predictor.values(own)], means, block)))

    return _annotated(rows.column(values, scale), predictor, policy, rows)


def prediction_table(
    analysis: Analysis, new: Any, scale: str, level: float, groups: str, unseen: str | None = None
) -> pd.DataFrame:
    predictor, policy = predictor_and_policy(analysis, scale, groups, unseen)
    errors = errors_of(analysis).without_data
    count = NewCount.of(analysis, errors.is_robust, require_level(level)) if scale == "response" else None
    names = ["estimate", "se", "lower", "upper", *(["count_lower", "count_upper"] if count else [])]
    rows = _rows(predictor, analysis, new, policy=policy)
    bounding = bounding_model(analysis, require_level(level))
    intervals = partial(predictor.intervals, errors, level, bounding, count)
    table = rows.per_row(partial(policy.apply, intervals, partial(mean_and_limits, level)), names)
    if isinstance(table, pd.DataFrame):
        table.columns.name = f"{percent(level)} delta method"
        table.attrs["method"] = f"{percent(level)} delta-method intervals; {errors.method}"
    return _annotated(table, predictor, policy, rows)


def probability_table(
    analysis: Analysis, new: Any, counts: int | Iterable[int], groups: str, unseen: str | None = None
) -> pd.DataFrame:
    wanted = require_counts(analysis.new_counts.family, counts)
    predictor, policy = predictor_and_policy(analysis, "response", groups, unseen)
    rows = _rows(predictor, analysis, new, len(wanted), policy)
    chances = partial(predictor.probabilities, analysis.new_counts, wanted)
    return _annotated(rows.per_row(partial(policy.apply, chances, means), wanted), predictor, policy, rows)


def simulation_table(analysis: Analysis, new: Any, n: int, seed: int) -> pd.DataFrame:
    if not analysis.new_counts.family.has_likelihood:
        raise CountfitError(
            f"A quasi family has no distribution to draw from. Fit {with_distribution(analysis.family)}."
        )
    names = [f"sim_{k + 1}" for k in range(require_count("n", n, MOST_SIMULATIONS))]
    predictor = Predictor(analysis.fitted)
    draw = partial(draws, analysis.fitted, analysis.new_counts, len(names), require_seed(seed))

    def function(block: Block) -> Iterator[Array]:
        return map(partial(blank, rows=predictor.undetermined(block) | lacks_trials(block)), draw(block))

    return _rows(predictor, analysis, new, len(names)).per_row(function, names)


def with_distribution(family: Family) -> str:
    """What to fit in place of a family that gives counts no probabilities."""
    return "family='betabinomial'" if family.support.has_trials else "family='negbin1' or 'compois'"


def require_counts(family: Family, counts: int | Iterable[int]) -> list[int]:
    if not family.is_count:
        raise CountfitError(
            f"The {family.name} family gives counts no probabilities. Fit {with_distribution(family)}."
        )
    wanted = list(islice(counts, MOST_COUNTS + 1)) if isinstance(counts, Iterable) else [counts]
    are_whole = all(isinstance(k, Real) and 0 <= k <= sys.float_info.max and k % 1 == 0 for k in wanted)
    if len(wanted) > MOST_COUNTS or not are_whole:
        raise CountfitError(
            f"counts must be up to {MOST_COUNTS:,} whole numbers from 0 up, as in counts=range(5)."
        )
    return list(dict.fromkeys(map(int, wanted)))


def _rows(
    predictor: Predictor, analysis: Analysis, new: Any, width: int = 1, policy: Unseen | None = None
) -> Rows:
    """The rows to predict, given how many numbers each is to get."""
    design = analysis.design
    if new is None:
        rows = analysis.rows
    else:
        table = as_table(new)
        if predictor.scale == "rate" and design.spec.has_rate:
            # Only with a zero part can a rate depend on the exposure, which is one unit if not given.
            kept = table.names if analysis.asked.zeros else ()
            design = design.without_offsets([name for name in design.spec.offset_columns if name not in kept])
        rows = new_rows(design, table, None if policy is None else policy.encode)
    if width > 1 and rows.in_memory and (count := rows.sum(len) or 0) * width > MOST_CELLS:
        raise CountfitError(
            f"{count:,} rows with {width:,} numbers each make more than {MOST_CELLS:,}, which is the limit. "
            "Ask for fewer, or pass the rows a part at a time."
        )
    return rows


def predictor_and_policy(
    analysis: Analysis, scale: str, groups: str, unseen: str | None
) -> tuple[Predictor, Unseen]:
    require_choice("groups", groups, ("conditional", "average"))
    is_average = groups == "average"
    return Predictor(analysis.fitted, scale, is_average), Unseen.of(analysis, unseen, not is_average)


def _annotated(result: Any, predictor: Predictor, policy: Unseen, rows: Rows) -> Any:
    """With a word on how groups and new levels were treated, and on any rows that have no estimate."""
    touched = (policy.is_lenient and rows.sum(policy.touched)) or Touched()
    policy.warn(touched, 4)
    if not rows.in_memory:
        return result
    if predictor.fitted.design.random:
        others = "other rows are" if policy.policy != "missing" else "rows that name none are"
        known = "" if predictor.average_groups else f"conditional on each fitted group; {others} "
        result.attrs["groups"] = f"{known}averaged over groups"
    if policy.is_lenient:
        result.attrs["unseen"] = touched.rows

    def undetermined(block: Block) -> list[int]:
        return block.frame.positions[
            predictor.undetermined(block) & ~policy.rows(block.frame, False)
        ].tolist()

    notes = policy.notes(touched)
    if not predictor.fitted.is_determined and (blanks := rows.sum(undetermined)):
        what = "it" if len(blanks) == 1 else "them"
        notes.append(f"No estimate for {name_rows(sorted(blanks))}: {UNDETERMINED.format(what=what)}.")
    if notes:
        result.attrs["notes"] = notes
    return result
