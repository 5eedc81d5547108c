"""The working columns that the solver sees, and the way back from them to the design's.

Working columns start as the design's, centred. Three kinds of step change them: dropping columns, replacing
nearly dependent ones by what the others leave of them, and sending separated rows to their limit.
"""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block, Direction


@dataclass(frozen=True)
class WorkingColumns:
    transform: Array  # the design's coefficients are transform @ working coefficients
    columns: Array  # the design column that each working column stands for
    limits: Array  # for each of the user's coefficients: 0 if finite, else -inf, inf or NaN
    subtracted: Array  # for each working column, the typical size of what was taken off to make it
    effect_shift: Array | None = None  # the absorbed effects gain this @ working coefficients
    separations: tuple[Direction, ...] = ()
    # Changes in the design's coefficients, each with a column for every dimension of it.
    aliasing: Direction | None = None  # those that no fitted row feels
    lost: Direction | None = None  # those that only separated rows feel

    @staticmethod
    def of(centres: Array) -> "WorkingColumns":
        width = len(centres)
        return WorkingColumns(np.eye(width), np.arange(width), np.zeros(width), abs(centres))

    @property
    def width(self) -> int:
        return len(self.columns)

    def in_design(self, working: Array, effects: Array | None) -> tuple[Array, Array | None]:
        """Working coefficients and absorbed effects, as the design's."""
        if effects is not None and self.effect_shift is not None:
            effects = effects + self.effect_shift @ working
        return self.transform @ working, effects


@dataclass(frozen=True)
class Keep:
    """Keep only some working columns; the coefficients of the others are zero."""

    part: str
    columns: Array
    lost: Array | None = None  # the user's coefficients that have no value after this step
    null: Direction | None = None  # the changes that the dropped columns allowed and the rows do not feel

    def on_block(self, block: Block) -> Block:
        return block.with_matrix(self.part, block.matrix(self.part).select(self.columns))

    def on_columns(self, old: WorkingColumns) -> WorkingColumns:
        limits, kept = old.limits.copy(), self.columns
        if self.lost is not None:
            limits[self.lost[limits[self.lost] == 0]] = np.nan
        if self.null is not None:
            null = Direction(*old.in_design(self.null.coefficients, self.null.effects), self.null.tolerance)
            old = (
                replace(old, lost=null.beside(old.lost))
                if old.separations
                else replace(old, aliasing=null.beside(old.aliasing))
            )
        return replace(
            old,
            transform=old.transform[:, kept],
            columns=old.columns[kept],
            limits=limits,
            subtracted=old.subtracted[kept],
            effect_shift=None if old.effect_shift is None else old.effect_shift[:, kept],
        )


@dataclass(frozen=True)
class Residualise:
    """Replace nearly dependent columns by what the earlier columns leave of them."""

    part: str
    columns: Array
    recipes: Array  # a column of coefficients for each replaced column
    subtracted: Array
    effects: Array | None = None

    def on_block(self, block: Block) -> Block:
        values = block.combine(self.part, self.recipes, self.effects)
        return block.with_matrix(self.part, block.matrix(self.part).with_columns(self.columns, values))

    def on_columns(self, old: WorkingColumns) -> WorkingColumns:
        transform, subtracted, shift = old.transform.copy(), old.subtracted.copy(), old.effect_shift
        transform[:, self.columns], effects = old.in_design(self.recipes, self.effects)
        subtracted[self.columns] = self.subtracted
        if effects is not None:
            shift = np.zeros((len(effects), old.width)) if shift is None else shift.copy()
            shift[:, self.columns] = effects
        return replace(old, transform=transform, subtracted=subtracted, effect_shift=shift)


@dataclass(frozen=True)
class Pin:
    """Move infinitely far in one direction, which sends the rows that it changes to their limit."""

    part: str
    direction: Direction
    limits: Array  # what becomes of each of the user's coefficients: 0, -inf or inf

    def signs(self, block: Block) -> Array:
        return self.direction.signs(block, self.part)

    def on_block(self, block: Block) -> Block:
        return block.pinned(self.part, self.signs(block))

    def on_columns(self, old: WorkingColumns) -> WorkingColumns:
        coefficients, effects = old.in_design(self.direction.coefficients, self.direction.effects)
        separations = (*old.separations, Direction(coefficients, effects, self.direction.tolerance))
        return replace(
            old, limits=np.where(old.limits == 0, self.limits, old.limits), separations=separations
        )


Step: TypeAlias = Keep | Residualise | Pin
