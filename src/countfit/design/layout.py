"""Where each parameter stands in the one parameter vector, and how the rows' predictors depend on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from countfit.data.arrays import Array, PerRow, spans_of
from countfit.design.block import Block
from countfit.design.coded import Coded
from countfit.design.matrix import Matrix

Weights: TypeAlias = Callable[[int, int], PerRow]  # for each pair of predictors, a weight for each row


@dataclass(frozen=True)
class Layout:
    """Each part's coefficients, then the random terms' variance parameters, then any absorbed effects."""

    spans: dict[str, slice]
    width: int  # of the coefficients
    variances: slice
    effects: slice

    @staticmethod
    def of(widths: Mapping[str, int], variance_count: int = 0, effect_count: int = 0) -> "Layout":
        *spans, variances, effects = spans_of([*widths.values(), variance_count, effect_count])
        return Layout(dict(zip(widths, spans, strict=True)), variances.start, variances, effects)

    @property
    def size(self) -> int:
        return self.effects.stop

    def absorbed(self, parameters: Array) -> Array | None:
        return parameters[self.effects] if self.effects.stop > self.effects.start else None

    def carry(self, parameters: Array, source: "Layout") -> Array:
        """Another layout's parameters in this one, with zeros for what it lacks."""
        carried = np.zeros(self.size)
        for part in self.spans.keys() & source.spans.keys():
            carried[self.spans[part]] = parameters[source.spans[part]]
        if self.size - self.width == source.size - source.width:
            carried[self.width :] = parameters[source.width :]
        return carried

    def predictors(self, block: Block, parameters: Array) -> list[PerRow]:
        effects = self.absorbed(parameters)
        return [
            *(block.predictor(part, parameters[span], effects) for part, span in self.spans.items()),
            *block.constants,
        ]

    def jacobian(self, block: Block) -> "Jacobian":
        pieces = [(block.matrix(part), span) for part, span in self.spans.items()]
        return Jacobian(pieces, self.width, block.spread)


class Jacobian(NamedTuple):
    """The derivatives J of a block's predictors in the parameters.

    Each predictor has a matrix, and the span of parameters that its columns belong to. A list of values has
    an entry for each predictor.
    """

    pieces: Sequence[tuple[Matrix, slice]]
    size: int
    spread: Callable[[PerRow], Array]  # repeats a single number for every row

    @property
    def _only_matrix(self) -> Matrix | None:
        """J, if it is one matrix. Its products, which can be large, then need no copying into place."""
        matrix = self.pieces[0][0]
        return matrix if len(self.pieces) == 1 and matrix.width == self.size else None

    def dot(self, direction: Array) -> list[PerRow]:
        """J @ d"""
        return [matrix.dot(direction[span]) for matrix, span in self.pieces]

    def totals(self, values: Sequence[PerRow]) -> Array:
        """J.T @ v"""
        totals = np.zeros(self.size)
        for (matrix, span), rows in zip(self.pieces, values, strict=True):
            totals[span] += matrix.totals(self.spread(rows))
        return totals

    def cross(self, weights: Weights, groups: Coded | None = None) -> Array:
        """J.T @ W @ J, or that within each group."""
        if groups is None and (matrix := self._only_matrix):
            return matrix.cross(self.spread(weights(0, 0)), matrix)
        table = np.zeros((*([] if groups is None else [groups.size]), self.size, self.size))
        for j, (matrix, rows) in enumerate(self.pieces):
            for k, (other, columns) in enumerate(self.pieces[: j + 1]):
                own = self.spread(weights(j, k))
                cross = matrix.cross(own, other) if groups is None else matrix.group_cross(own, other, groups)
                table[..., rows, columns] += cross
                if k < j:
                    table[..., columns, rows] += cross.swapaxes(-1, -2)
        return table

    def covariances(self, covariance: Array) -> list[list[PerRow]]:
        """For each row, the lower triangle of J @ V @ J.T."""
        return [
            [matrix.quadratic(covariance[rows, columns], other) for other, columns in self.pieces[: j + 1]]
            for j, (matrix, rows) in enumerate(self.pieces)
        ]

    def group_totals(self, values: Sequence[PerRow], *groupings: Coded) -> Array:
        """J.T @ v within each group of each grouping."""
        if matrix := self._only_matrix:
            return matrix.group_totals(self.spread(values[0]), *groupings)
        totals = np.zeros((sum(own.size for own in groupings), self.size))
        for (matrix, span), rows in zip(self.pieces, values, strict=True):
            totals[:, span] += matrix.group_totals(self.spread(rows), *groupings)
        return totals

    def group_dot(self, directions: Array, groups: Coded) -> list[Array]:
        """J @ d, where each group has its own direction."""
        return [matrix.group_dot(directions[:, span], groups) for matrix, span in self.pieces]


def symmetric_sum(triangle: Sequence[Sequence[PerRow]], factor: Weights) -> PerRow:
    """The sum of a symmetric table's entries times their factors, from its lower triangle."""
    products = (
        entry * factor(j, k) if j == k else 2 * entry * factor(j, k)
        for j, line in enumerate(triangle)
        for k, entry in enumerate(line)
    )
    return reduce(np.add, products)
