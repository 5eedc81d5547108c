"""The levels of a factor as the model fixed them, and the matching of new values to them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.columns import Column, Factor, as_factor, level_name
from countfit.data.frame import Frame
from countfit.data.lazy import cached_property
from countfit.errors import CountfitError
from countfit.phrases import quote, suggest


@dataclass(frozen=True)
class Tally:
    """How many of one partition's rows have each level."""

    factor: Factor  # with no rows
    counts: Array

    @staticmethod
    def of(factor: Factor, frequency: Array | None) -> "Tally":
        counts = np.bincount(factor.codes, frequency, len(factor.levels))
        return Tally(factor[np.empty(0, dtype=np.intp)], counts)


@dataclass(frozen=True)
class Levels:
    name: str
    values: Array  # the reference level is first
    counts: Array

    @staticmethod
    def merge(name: str, tallies: Sequence[Tally]) -> "Levels":
        """The levels that some row has, in their own order if they have one, else sorted."""
        factor, counts = tallies[0].factor, tallies[0].counts
        values, own_order = factor.levels, factor.own_order
        if len(tallies) > 1:
            tallies = sorted(tallies, key=lambda tally: -len(tally.counts))  # the fullest shows the order
            lists = [tally.factor.levels for tally in tallies]
            kinds = {levels.dtype.kind for levels in lists}
            if len(kinds) > 1 and "b" in kinds:
                raise CountfitError(
                    f"{quote(name)} is true or false in some partitions and not in others. Give it one type."
                )
            if not kinds <= set("fiub"):
                lists = [np.array([*map(level_name, levels)], dtype=object) for levels in lists]
            codes, values = pd.factorize(np.concatenate(lists))
            counts = np.bincount(codes, np.concatenate([tally.counts for tally in tallies]))
            own_order = all(tally.factor.own_order for tally in tallies) and not all(
                (levels[:-1] < levels[1:]).all() for levels in lists
            )
        order = np.flatnonzero(counts)
        if not own_order:
            order = order[np.argsort(values[order], kind="stable")]
        if factor.reference is not None:
            names = [level_name(value) for value in values[order]]
            if level_name(factor.reference) not in names:
                raise CountfitError(
                    f"{name} asks for the reference level {quote(level_name(factor.reference))}, which no "
                    f"fitted row has. {suggest(factor.reference, names, 'levels')}"
                )
            place = names.index(level_name(factor.reference))
            order = np.r_[order[place], np.delete(order, place)]
        levels = Levels(name, values[order], counts[order].astype(float))
        if len(tallies) == 1:
            places = np.full(len(values), -1)
            places[order] = np.arange(len(order))
            levels._last_match.append((values, places))
        return levels

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def names(self) -> list[str]:
        return [level_name(value) for value in self.values.tolist()]

    @cached_property
    def _last_match(self) -> list[tuple[Array, Array]]:
        """Blocks of one column share their array of levels, so matching it once is enough."""
        return []

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    def places(self, column: Column) -> Array:
        """Each row's level as a position among these levels, or -1 for one not seen in fitting."""
        factor = column if isinstance(column, Factor) else as_factor(column)
        for values, places in tuple(self._last_match):
            if values is factor.levels:
                return places.take(factor.codes)
        known = self._places
        places = np.array([known.get(level_name(v), -1) for v in factor.levels.tolist()], dtype=np.intp)
        self._last_match[:] = [(factor.levels, places)]
        return places.take(factor.codes)

    def codes(self, column: Column, frame: Frame) -> Array:
        places = self.places(column)
        if places.min(initial=0) < 0:
            factor = as_factor(column)
            code = factor.codes[np.argmax(places < 0)]
            level = level_name(factor.levels[code])
            frame.refuse(
                factor.codes == code,
                f"{quote(self.name)} has the level {quote(level)}, which the model was not fitted to,",
                f"{suggest(level, self.names[:1000], 'levels')} Correct or leave out those rows.",
            )
        return places
