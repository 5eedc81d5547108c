"""One linear predictor as it was fitted."""

from dataclasses import dataclass

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.design.block import Direction
from countfit.design.linear_predictor import LinearPredictor
from countfit.design.matrix import Matrix


@dataclass(frozen=True, eq=False)
class FreeColumns:
    """The columns whose coefficients were estimated. Covariances refer to these.

    They are the design's own, centred, less any that are aliased. A nearly dependent column is replaced by
    what the others leave of it, since its variance would otherwise be lost in rounding.
    """

    kept: Array
    replaced: Array  # positions among the kept columns
    recipes: Array  # for each replaced column, the combination of the design's columns that stands for it

    @staticmethod
    def of(kept: Array, transform: Array) -> "FreeColumns":
        replaced = np.flatnonzero(np.count_nonzero(transform, axis=0) > 1)
        return FreeColumns(kept, replaced, transform[:, replaced])

    @property
    def transform(self) -> Array:
        """From their coefficients to those of the design's columns."""
        transform = np.zeros((len(self.recipes), len(self.kept)))
        transform[self.kept, np.arange(len(self.kept))] = 1.0
        transform[:, self.replaced] = self.recipes
        return transform

    def from_design(self, matrix: Matrix) -> Matrix:
        kept = matrix if len(self.kept) == matrix.width else matrix.select(self.kept)
        return kept.with_columns(self.replaced, matrix.dot(self.recipes)) if len(self.replaced) else kept


@dataclass(frozen=True, eq=False)
class FittedPart:
    linear: LinearPredictor
    values: Array  # the user's coefficients; one with no finite estimate has a value that serves to predict
    limits: Array  # for each coefficient: 0 if it is finite or aliased, else -inf, inf or NaN
    free: FreeColumns
    separations: tuple[Direction, ...] = ()  # rows that these change are at a limit
    # The data do not say how far to go in these two directions. Each is a mixture of all of its kind.
    aliasing: Direction | None = None  # no fitted row feels it
    lost: Direction | None = None  # only separated rows feel it

    @cached_property
    def centred(self) -> Array:
        """The coefficients of the centred columns that blocks hold."""
        return self.linear.uncentred(self.values, -1)

    @cached_property
    def aliased(self) -> Array:
        aliased = self.limits == 0
        aliased[self.free.kept] = False
        return aliased

    @cached_property
    def arbitrary(self) -> Array:
        """How far each of the user's coefficients moves in the directions that the data leave open."""
        moves = sum(
            (each.coefficients for each in (self.aliasing, self.lost) if each), np.zeros(len(self.values))
        )
        return np.where(abs(moves) > 1e-7 * abs(moves).max(initial=0), moves, 0.0)

    @property
    def estimates(self) -> Array:
        """NaN if aliased or undetermined, and infinite if separated."""
        return np.where(self.aliased, np.nan, np.where(self.limits == 0, self.values, self.limits))
