"""A block of rows, ready for arithmetic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.data.frame import Frame
from countfit.data.lazy import cached_property
from countfit.design.coded import Coded
from countfit.design.matrix import Matrix
from countfit.design.spec import MEAN

# Stands for an infinite linear predictor: exp(-FAR) is lost in any sum, yet its square is not zero.
FAR = 200.0


@dataclass(frozen=True)
class Block:
    frame: Frame
    y: Counts
    matrices: Mapping[str, Matrix]
    offsets: Mapping[str, Array] = field(default_factory=dict)
    weights: Array | None = None
    frequency: Array | None = None
    trials: Array | None = None
    groups: Mapping[str, Coded] = field(default_factory=dict)  # each grouping, by name
    effects: tuple[Coded, ...] = ()  # each column of each latent term; a level not seen in fitting is -1
    pins: Mapping[str, Array] = field(default_factory=dict)  # -1 or 1 where a predictor is infinite
    unknown: Array | None = None  # marks rows with a level that the model has no estimate for
    first: float = 0.0  # how many observations, counting repeats, stand before this block

    def __len__(self) -> int:
        return len(self.y.values)

    def matrix(self, part: str) -> Matrix:
        return self.matrices.get(part) or Matrix.ones(len(self))

    @cached_property
    def weight(self) -> Array | None:
        """What multiplies each row's log-likelihood."""
        if self.weights is None or self.frequency is None:
            return self.frequency if self.weights is None else self.weights
        return self.weights * self.frequency

    @cached_property
    def last_predictors(self) -> list[tuple[object, list[PerRow]]]:
        """The model that last predicted these rows, with its predictors. Nearly every result needs them."""
        return []

    @property
    def row_weights(self) -> PerRow:
        return 1.0 if self.weights is None else self.weights

    @property
    def repeats(self) -> PerRow:
        return 1.0 if self.frequency is None else self.frequency

    @property
    def exposure(self) -> PerRow:
        """What a rate is per: the trials, or else what the offset multiplies the mean by."""
        return self.constants[0] if self.constants else np.exp(self.offsets.get(MEAN, 0.0))

    @cached_property
    def constants(self) -> list[Array]:
        """What a likelihood needs to know of each row besides its predictors, which it gets after them."""
        return [] if self.trials is None else [np.where(self.trials > 0, self.trials, 1.0)]

    def spread(self, values: PerRow) -> Array:
        return values if getattr(values, "ndim", 0) else np.full(len(self), values)

    def weigh(self, values: PerRow) -> Array:
        return self.spread(values) if self.weight is None else values * self.weight

    def total(self, values: PerRow) -> float:
        """The sum as the likelihood takes it, with weights and repeats."""
        values = self.spread(values)
        return float(values.sum() if self.weight is None else np.dot(values, self.weight))

    def tally(self, values: PerRow) -> float:
        """The sum over observations: with repeats, without weights."""
        values = self.spread(values)
        return float(values.sum() if self.frequency is None else np.dot(values, self.frequency))

    def combine(self, part: str, coefficients: Array, effects: Array | None = None) -> PerRow:
        """The part's columns times their coefficients, plus any absorbed effects."""
        value = self.matrix(part).dot(coefficients)
        if part == MEAN and effects is not None:
            start = 0
            for factor in self.effects:
                value += factor.gather(effects[start : start + factor.size])
                start += factor.size
        return value

    def effect_totals(self, values: Array) -> Array:
        """The sum within each absorbed level, factor after factor; empty if nothing is absorbed."""
        return np.concatenate([np.empty(0), *(factor.totals(values) for factor in self.effects)])

    def predictor(self, part: str, coefficients: Array, effects: Array | None = None) -> PerRow:
        return self.finish(part, self.combine(part, coefficients, effects))

    def finish(self, part: str, value: PerRow) -> PerRow:
        """A predictor from its terms: with the offset added in place, and pinned rows at their limits."""
        if part in self.offsets:
            value += self.offsets[part]
        pins = self.pins.get(part)
        return value if pins is None else np.where(pins, FAR * pins, value)

    def take(self, rows: Array) -> "Block":
        def some(value: Any) -> Any:
            return None if value is None else value.take(rows)

        return Block(
            self.frame.take(rows),
            Counts(self.y.values.take(rows)),
            {part: matrix.take(rows) for part, matrix in self.matrices.items()},
            {part: offset.take(rows) for part, offset in self.offsets.items()},
            some(self.weights),
            some(self.frequency),
            some(self.trials),
            {name: some(groups) for name, groups in self.groups.items()},
            tuple(map(some, self.effects)),
            {part: pins.take(rows) for part, pins in self.pins.items()},
        )

    def with_matrix(self, part: str, matrix: Matrix) -> "Block":
        return replace(self, matrices={**self.matrices, part: matrix})

    def pinned(self, part: str, signs: Array) -> "Block":
        """With more rows at a limit. Those that are at one already stay there."""
        earlier = self.pins.get(part)
        return replace(
            self, pins={**self.pins, part: signs if earlier is None else np.where(earlier, earlier, signs)}
        )

    @staticmethod
    def join(blocks: Sequence["Block"]) -> "Block":
        """One block from several that were taken from one table, or detached from their partitions."""

        def joined(values: list[Any]) -> Any:
            if values[0] is None:
                return None
            return Coded.join(values) if isinstance(values[0], Coded) else np.concatenate(values)

        first = blocks[0]
        return Block(
            Frame(first.frame.store, np.concatenate([block.frame.rows for block in blocks])),
            Counts(np.concatenate([block.y.values for block in blocks])),
            {part: own.join([b.matrices[part] for b in blocks[1:]]) for part, own in first.matrices.items()},
            {part: joined([block.offsets[part] for block in blocks]) for part in first.offsets},
            joined([block.weights for block in blocks]),
            joined([block.frequency for block in blocks]),
            joined([block.trials for block in blocks]),
            {name: joined([block.groups[name] for block in blocks]) for name in first.groups},
            tuple(joined([block.effects[k] for block in blocks]) for k in range(len(first.effects))),
            {part: joined([block.pins[part] for block in blocks]) for part in first.pins},
        )


class Direction(NamedTuple):
    """A change in one part's coefficients and in any absorbed effects."""

    coefficients: Array
    effects: Array | None
    tolerance: float  # a row that it changes by less is unchanged but for rounding

    def signs(self, block: Block, part: str) -> Array:
        change = block.spread(block.combine(part, self.coefficients, self.effects))
        return (np.sign(change) * (abs(change) > self.tolerance)).astype(np.int8)

    def beside(self, other: "Direction | None") -> "Direction":
        """For directions that are tables with a column each: those of both."""
        if other is None:
            return self
        effects = (
            None
            if self.effects is None or other.effects is None
            else np.hstack([self.effects, other.effects])
        )
        return Direction(np.hstack([self.coefficients, other.coefficients]), effects, self.tolerance)

    def times(self, amounts: Array) -> "Direction":
        """One combination of a table of directions."""
        return Direction(
            self.coefficients @ amounts,
            None if self.effects is None else self.effects @ amounts,
            self.tolerance,
        )
