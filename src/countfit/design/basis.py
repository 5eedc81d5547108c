"""The working columns that the solver sees, and the way back from them to the user's coefficients.

Working columns start as the design's, centred. Three kinds of step change them. A model keeps its
steps and replays them on new data, so predictions are as well conditioned as the fit was.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.design.block import Block
from countfit.design.coding import Design
from countfit.design.within import Within


@dataclass(frozen=True)
class Basis:
    transform: Array  # the user's coefficients are transform @ working coefficients
    columns: Array  # the design column that each working column stands for
    limits: Array  # for each of the user's coefficients: 0 if finite, else -inf, inf or NaN
    hidden: Array  # for each working column, the typical size of what was subtracted to make it
    effect_shift: Array | None = None  # the user's absorbed effects gain this @ working coefficients

    @staticmethod
    def of(design: Design | None) -> "Basis":
        width = 1 if design is None else design.width
        transform = np.eye(width)
        if design is not None and design.has_intercept:
            transform[0] -= design.centres
        hidden = np.zeros(1) if design is None else abs(design.centres)
        return Basis(transform, np.arange(width), np.zeros(width), hidden)

    @property
    def width(self) -> int:
        return len(self.columns)


@dataclass(frozen=True)
class Keep:
    """Keep only some working columns; the coefficients of the others are zero."""

    part: str
    columns: Array
    lost: Array | None = None  # the user's coefficients that have no value after this step

    def on_block(self, block: Block) -> Block:
        return block.with_matrix(self.part, block.matrix(self.part).select(self.columns))

    def on_basis(self, basis: Basis) -> Basis:
        limits = basis.limits.copy()
        if self.lost is not None:
            limits[self.lost[limits[self.lost] == 0]] = np.nan
        shift = None if basis.effect_shift is None else basis.effect_shift[:, self.columns]
        kept = self.columns
        return Basis(basis.transform[:, kept], basis.columns[kept], limits, basis.hidden[kept], shift)


@dataclass(frozen=True)
class Residualise:
    """Replace nearly dependent columns by what the earlier columns leave of them."""

    part: str
    columns: Array
    recipes: Array  # a column of coefficients for each replaced column
    hidden: Array
    effects: Array | None = None

    def on_block(self, block: Block) -> Block:
        matrix = block.matrix(self.part)
        if self.effects is not None and self._only_shifts and matrix.width > 4 * matrix.stored_width:
            return block.with_matrix(self.part, Within.of(matrix, block.effects, self.effects))
        values = block.combine(self.part, self.recipes, self.effects)
        return block.with_matrix(self.part, matrix.with_columns(self.columns, values))

    @cached_property
    def _only_shifts(self) -> bool:
        return np.array_equal(self.recipes, np.eye(len(self.recipes)))

    def on_basis(self, basis: Basis) -> Basis:
        transform, shift = basis.transform.copy(), basis.effect_shift
        transform[:, self.columns] = basis.transform @ self.recipes
        if self.effects is not None:
            shift = np.zeros((len(self.effects), basis.width)) if shift is None else shift.copy()
            shift[:, self.columns] = shift @ self.recipes + self.effects
        hidden = basis.hidden.copy()
        hidden[self.columns] = self.hidden
        return replace(basis, transform=transform, hidden=hidden, effect_shift=shift)


@dataclass(frozen=True)
class Pin:
    """Move infinitely far in one direction, which sends the rows that it changes to their limit."""

    part: str
    direction: Array
    tolerance: float  # a row changed by less is unchanged but for rounding
    limits: Array  # what becomes of each of the user's coefficients: 0, -inf or inf
    effects: Array | None = None

    def signs(self, block: Block) -> Array:
        change = block.spread(block.combine(self.part, self.direction, self.effects))
        return (np.sign(change) * (abs(change) > self.tolerance)).astype(np.int8)

    def on_block(self, block: Block) -> Block:
        signs, earlier = self.signs(block), block.pins.get(self.part)
        pins = signs if earlier is None else np.where(earlier, earlier, signs)
        return replace(block, pins={**block.pins, self.part: pins})

    def on_basis(self, basis: Basis) -> Basis:
        return replace(basis, limits=np.where(basis.limits == 0, self.limits, basis.limits))


Step: TypeAlias = Keep | Residualise | Pin


def replay(steps: Sequence[Step], block: Block) -> Block:
    for step in steps:
        block = step.on_block(block)
    return block
