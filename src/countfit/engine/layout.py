"""Where each part's coefficients stand in the one parameter vector, and sums over a block in that order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.design.block import Block
from countfit.design.model import Model


@dataclass(frozen=True)
class Layout:
    """The parts' working coefficients, then a random intercept's deviation or the absorbed effects."""

    spans: dict[str, slice]
    width: int  # of the coefficients
    has_group: bool
    effect_count: int

    @staticmethod
    def of(parts: Sequence[str], model: Model, has_group: bool) -> "Layout":
        spans, width = {}, 0
        for part in parts:
            spans[part] = slice(width, width + model.basis(part).width)
            width = spans[part].stop
        return Layout(spans, width, has_group, sum(map(len, model.absorbed)))

    @property
    def size(self) -> int:
        return self.width + self.has_group + self.effect_count

    def effects(self, parameters: Array) -> Array | None:
        return parameters[self.width :] if self.effect_count else None

    def carry(self, parameters: Array, source: "Layout") -> Array:
        """Another layout's parameters in this one, with zeros for what it lacks."""
        carried = np.zeros(self.size)
        for part in self.spans.keys() & source.spans.keys():
            carried[self.spans[part]] = parameters[source.spans[part]]
        if self.has_group == source.has_group:
            carried[self.width :] = parameters[source.width :]
        return carried

    def predictors(self, block: Block, parameters: Array) -> list[PerRow]:
        effects = self.effects(parameters)
        return [block.predictor(part, parameters[span], effects) for part, span in self.spans.items()]

    def totals(self, block: Block, values: Sequence[PerRow]) -> Array:
        """X.T @ v for each part's rows of values, end to end."""
        pairs = zip(self.spans, values, strict=True)
        totals = [block.matrix(part).totals(block.spread(rows)) for part, rows in pairs]
        return totals[0] if len(totals) == 1 else np.concatenate(totals)

    def cross(self, block: Block, weights: Callable[[int, int], PerRow]) -> Array:
        """The symmetric matrix of X.T @ diag(w) @ Z, given the weights for each pair of parts."""
        parts = [(block.matrix(part), span) for part, span in self.spans.items()]
        if len(parts) == 1:
            return parts[0][0].cross(block.spread(weights(0, 0)), parts[0][0])
        table = np.empty((self.width, self.width))
        for j, (matrix, rows) in enumerate(parts):
            for k, (other, columns) in enumerate(parts[: j + 1]):
                table[rows, columns] = matrix.cross(block.spread(weights(j, k)), other)
                if k < j:
                    table[columns, rows] = table[rows, columns].T
        return table
