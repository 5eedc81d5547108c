"""Cross-validation: refit models without some rows, and score them on those rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from countfit.arguments import require_count
from countfit.data.arrays import Array
from countfit.data.columns import Factor
from countfit.data.frame import Frame
from countfit.data.source import as_table
from countfit.data.subset import subset
from countfit.data.table import Table
from countfit.design.evaluate import numbers, numbers_or_dates
from countfit.design.levels import Levels, Tally
from countfit.design.mask import complete_rows
from countfit.design.syntax import Name
from countfit.errors import CountfitError
from countfit.inference.analyse import analyse
from countfit.inference.analysis import Analysis
from countfit.inference.holdout import Scorer
from countfit.inference.options import require_column_names
from countfit.inference.scores import Scored, score
from countfit.phrases import plural, quote

MOST_FOLDS = 1_000


@dataclass(frozen=True)
class Folds:
    count: int
    split: Callable[[int, Frame], tuple[Array, Array]]  # for a fold, marks the rows to fit and those to score
    description: str
    columns: tuple[str, ...] = ()  # that `split` reads
    frequency: str | None = None  # Then `split` says how many repeats of each row go to each side.

    def side(self, table: Table, names: Sequence[str], fold: int, is_scored: bool) -> Any:
        return subset(table, names, partial(_side, self.split, fold, is_scored), self.columns, self.frequency)


def _side(
    split: Callable[[int, Frame], tuple[Array, Array]], fold: int, is_scored: bool, frame: Frame
) -> Array:
    return split(fold, frame)[is_scored]


def make_folds(
    table: Table, count: Any, by: str | None, time: str | None, seed: int, frequency: str | None
) -> Folds:
    require_column_names({"by": by, "time": time})
    count = require_count("folds", count, MOST_FOLDS)
    if time is not None:
        if by is not None:
            raise CountfitError("by= holds out whole groups, and time= later periods. Choose one.")
        return _by_time(table, count, time)
    if count < 2:
        raise CountfitError("folds must be at least 2, so that some rows are left to fit.")
    if by is not None:
        return _by_group(table, count, by, seed)
    if frequency is not None:
        return Folds(
            count,
            partial(_split_repeats, count, seed, frequency),
            f"{count} random folds of observations",
            (frequency,),
            frequency,
        )

    def split(fold: int, frame: Frame) -> tuple[Array, Array]:
        own = np.random.default_rng([seed, len(frame)]).permutation(len(frame)) % count
        return own != fold, own == fold

    return Folds(count, split, f"{count} random folds of rows")


def _split_repeats(count: int, seed: int, frequency: str, fold: int, frame: Frame) -> tuple[Array, Array]:
    """Each fold in turn draws its share of the repeats that the earlier ones left."""
    repeats = np.nan_to_num(numbers(Name(frequency), frame, {})).astype(np.int64)
    rng, left = np.random.default_rng([seed, len(frame)]), repeats.copy()
    for earlier in range(fold + 1):
        left -= (drawn := rng.binomial(left, 1 / (count - earlier)))
    return repeats - drawn, drawn


def _by_group(table: Table, count: int, name: str, seed: int) -> Folds:
    def tally(frame: Frame) -> Tally:
        factor = frame.factor(name)
        return Tally.of(factor[factor.codes >= 0], None)

    groups = Levels.merge(name, table.select([name]).map(tally))
    if len(groups) < 2:
        raise CountfitError(f"{quote(name)} has fewer than two levels, so no group can be held out.")
    count, dealt = min(count, len(groups)), np.random.default_rng(seed).permutation(len(groups))

    def split(fold: int, frame: Frame) -> tuple[Array, Array]:
        factor = frame.factor(name)
        found = np.full(len(frame), -1)
        found[factor.codes >= 0] = dealt[groups.places(factor[factor.codes >= 0])] % count
        return (found >= 0) & (found != fold), found == fold

    return Folds(count, split, f"{count} random folds of whole levels of {name}", (name,))


def _by_time(table: Table, count: int, name: str) -> Folds:
    def times(frame: Frame) -> Array:
        found, known = np.full(len(frame), np.nan), complete_rows(frame, [name])[0]
        found[known.selector] = numbers_or_dates(Name(name), known, {}) if len(known) else np.nan
        return found

    distinct = np.unique(np.concatenate(table.select([name]).map(lambda frame: np.unique(times(frame)))))
    distinct = distinct[~np.isnan(distinct)]
    if len(distinct) < 2:
        raise CountfitError(f"{quote(name)} has fewer than two times, so no later one can be held out.")
    starts = [period[0] for period in np.array_split(distinct, min(count + 1, len(distinct)))]

    def split(fold: int, frame: Frame) -> tuple[Array, Array]:
        own, (start, end) = times(frame), [*starts, np.inf][fold + 1 : fold + 3]
        return own < start, (start <= own) & (own < end)

    what = f"{plural(len(starts) - 1, 'period')} of {name}, each predicted from all earlier rows"
    return Folds(len(starts) - 1, split, what, (name,))


def shared_source(models: Sequence[Analysis]) -> Table:
    """The one table that all the models were fitted to."""
    sources = [each.request.source for each in models]
    if not all(each.has_data for each in models):
        raise CountfitError(
            "Cross-validation refits the model, which needs the data, and a saved model does not hold them. "
            "Fit it again, or score it on new rows with validate()."
        )
    if (
        len(
            {
                (each.design.spec.response_name, each.design.spec.frequency, each.design.spec.weights)
                for each in models
            }
        )
        > 1
    ):
        raise CountfitError(
            "The models have different responses, weights or frequencies, so their scores cannot be compared."
        )
    tables = [source for source in sources if source is not None]
    widest = max(tables, key=lambda table: len(table.names))
    for table, names in zip(tables, (each.design.spec.columns for each in models), strict=True):
        if not (set(names) <= set(widest.names) and _have_same(table, widest, names)):
            raise CountfitError("The models were fitted to different data. Fit them all to one table.")
    return widest


def _have_same(first: Table, second: Table, names: Sequence[str]) -> bool:
    def digest(frame: Frame) -> list[int]:
        columns = (frame[name] for name in names)
        values = (own.codes if isinstance(own, Factor) else own for own in columns)
        return [hash(np.asarray(own, dtype=float).tobytes()) for own in values]

    if not (first.in_memory and second.in_memory):
        return first.in_memory == second.in_memory and first.select(names).map(len) == second.select(
            names
        ).map(len)
    return first is second or first.map(digest) == second.map(digest)


def _for_folds(options: Mapping[str, Any]) -> dict[str, Any]:
    """Labels may name columns that a fold lacks, and a fold may be too short for errors along time."""
    unused = ("labels", *(("time", "se", "lags") if "time" in options else ()))
    return {name: value for name, value in options.items() if name not in unused}


def held_out(
    models: Mapping[str, Analysis], table: Table, folds: Folds, level: float, unseen: str | None
) -> Iterator[tuple[list[Scorer], list[Scored]]]:
    """For each fold, the models as fitted without it, and their totals on it."""
    needed = list(dict.fromkeys(name for each in models.values() for name in each.design.spec.columns))
    for fold in range(folds.count):
        scorers = []
        for name, analysis in models.items():
            spec, options = analysis.design.spec, _for_folds(analysis.request.options)
            try:
                refitted = analyse(
                    spec.formula.text,
                    folds.side(table, spec.columns, fold, False),
                    options,
                )
            except CountfitError as error:
                raise CountfitError(
                    f"The model {quote(name)} cannot be fitted without fold {fold + 1}. {error}"
                ) from None
            scorers.append(Scorer.of(refitted, needed, level, "conditional", unseen))
        yield (
            scorers,
            score(scorers, as_table(folds.side(table, needed, fold, True))),
        )


@np.errstate(all="ignore")
def score_gaps(by_fold: Sequence[Sequence[Scored]]) -> tuple[Array, Array]:
    """How far each model's log score is below the best, and that gap's error from its spread over folds."""
    used = [fold for fold in by_fold if fold[0].pieces]
    scores = np.array([[each.scores()["log_score"] for each in fold] for fold in used])
    shares = np.array([fold[0].totals["weight"].sum() for fold in used])
    shares /= shares.sum()
    gaps = scores[:, [np.argmax(np.nan_to_num(shares @ scores, nan=-np.inf, neginf=-1e308))]] - scores
    mean = shares @ gaps
    return mean, np.sqrt(shares**2 @ (gaps - mean) ** 2 * len(used) / np.float64(len(used) - 1))
