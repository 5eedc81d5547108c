"""The covariance of random effects given the parameters: L H^-1 L', with H = I + L'AL and A = Z'WZ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.linalg import block_diag

from countfit.data.arrays import Array, PerRow, spans_of
from countfit.data.lazy import cached_property
from countfit.design.coded import Coded
from countfit.design.design import LatentTerm
from countfit.design.spec import MEAN
from countfit.latent.elimination import Cells, Factorisation, Grouping, combine_codes, summed
from countfit.linalg import Solver


def cells_of(terms: Sequence[LatentTerm], codes: Sequence[Array]) -> Cells:
    """`codes` has each unit's level, for every column of Z."""
    found: dict[str, Grouping] = {}
    for term, span in zip(terms, spans_of(term.columns.width for term in terms), strict=True):
        own = Grouping(term.levels.name, codes[span.start], len(term.levels), [])
        found.setdefault(own.name, own).columns.extend(range(span.start, span.stop))
    return Cells(list(found.values()))


def column_terms(terms: Sequence[LatentTerm]) -> list[LatentTerm]:
    return [term for term in terms for _ in range(term.columns.width)]


def sandwiched(matrix: Array, table: Array) -> Array:
    """M @ T @ M' for each stacked T."""
    half = (matrix @ table.reshape(len(table), -1)).reshape(table.shape)
    return matrix @ half


def mixed(matrix: Array, effects: Mapping[int, Array]) -> dict[int, Array]:
    """A matrix over the columns of Z, times effects. It joins only columns that share a grouping."""
    return {
        j: sum((entry * effects[k] for k, entry in enumerate(line) if entry), 0.0 * effects[j])
        for j, line in enumerate(matrix.tolist())
    }


def row_covariances(
    terms: Sequence[LatentTerm], columns: Sequence[Coded], table: Array
) -> dict[tuple[str, str], Array]:
    """z'Cz between each pair of parts, given each row's C."""
    found: dict[tuple[str, str], PerRow] = {}
    for (j, first), (k, second) in product(enumerate(column_terms(terms)), repeat=2):
        if first.part <= second.part:
            found[first.part, second.part] = found.get((first.part, second.part), 0.0) + columns[j].weigh(
                columns[k].weigh(table[j, k])
            )
    return found


@dataclass(frozen=True, eq=False)
class RandomCovariance:
    terms: Sequence[LatentTerm]
    cells: Cells
    information: Array  # A, by cell
    root: Array  # L, for all terms together

    @cached_property
    def factorisation(self) -> Factorisation:
        return self.cells.factorise(sandwiched(self.root.T, self.information))

    @cached_property
    def of_cells(self) -> Array:
        return sandwiched(self.root, self.factorisation.covariances)

    def of_levels(self, number: int) -> Array:
        """Among the effects of one term, for each of its levels."""
        span = spans_of(term.columns.width for term in self.terms)[number]
        table = np.empty((span.stop - span.start,) * 2 + (len(self.terms[number].levels),))
        table[:, :, self.cells.own[span.start].codes] = self.of_cells[span, span]
        return table

    def of_rows(self, columns: Sequence[Coded], scale: float) -> dict[tuple[str, str], Array]:
        wanted = np.array([columns[each.columns[0]].codes for each in self.cells.groupings])
        found, own = self._matching_cells(wanted), self
        if (
            new := found < 0
        ).any():  # levels that were fitted, but never together, join as cells with no weight
            anchor = np.where(
                np.arange(len(wanted))[:, None] == (wanted[:, new] >= 0).argmax(axis=0), wanted[:, new], -1
            )
            filled = np.where(
                wanted[:, new] < 0, self._codes[:, self._matching_cells(anchor)], wanted[:, new]
            )
            cells = Cells(
                [
                    each._replace(codes=np.r_[each.codes, more])
                    for each, more in zip(self.cells.groupings, filled, strict=True)
                ]
            )
            own = replace(
                self,
                cells=cells,
                information=summed(self.information, cells.of_units[: self.cells.count], cells.count),
            )
            found[new] = self.cells.count + np.arange(new.sum())
            found = cells.of_units[found]
        known = [
            replace(z, values=z.weigh(1.0 * (z.codes >= 0))) if z.codes.min(initial=0) < 0 else z
            for z in columns
        ]
        return row_covariances(self.terms, known, own.of_cells[:, :, found])

    @cached_property
    def _codes(self) -> Array:
        return np.array([each.codes for each in self.cells.groupings])

    def _matching_cells(self, wanted: Array) -> Array:
        """For each row, a cell that has all its known levels, or -1."""
        found, patterns = np.zeros(wanted.shape[1], dtype=np.intp), combine_codes(1 * (wanted >= 0))[0]
        for rows in (np.flatnonzero(patterns == pattern) for pattern in np.unique(patterns)):
            if (known := wanted[:, rows[0]] >= 0).any():
                codes, count = combine_codes(np.hstack([self._codes[known], wanted[known][:, rows]]), False)
                table = np.full(count, -1)
                table[codes[: self.cells.count]] = np.arange(self.cells.count)
                found[rows] = table[codes[self.cells.count :]]
        return found

    def times(self, weights: Array) -> Array:
        spans = spans_of(len(term.levels) for term in column_terms(self.terms))
        scaled = mixed(self.root.T, {k: weights[..., span] for k, span in enumerate(spans)})
        return np.concatenate([*mixed(self.root, self.factorisation.solve(scaled)).values()], axis=-1)

    def of_sum(self, weights: Array, scale: float) -> float:
        return float(weights @ self.times(weights)) if weights.any() else 0.0

    def solver(self, columns: Sequence[Coded], weights: Array, roots: Sequence[Array]) -> Solver:
        # A sample of the rows need not have every level, so the fitted cells join it with no weight.
        cells = cells_of(self.terms, [np.r_[z.codes, self.cells.own[k].codes] for k, z in enumerate(columns)])
        z = np.array(
            [
                own.weigh(np.ones(len(weights))) * (term.part == MEAN)
                for own, term in zip(columns, column_terms(self.terms), strict=True)
            ]
        )
        information = summed(z[:, None] * z * weights, cells.of_units[: len(weights)], cells.count)
        return replace(self, cells=cells, information=information).times

    def numbers(self) -> dict[str, Array | None]:
        return {
            "levels": np.array([self.cells.own[k].codes for k in self.cells.columns]) * 1.0,
            "information": self.information,
        }

    @staticmethod
    def from_numbers(
        terms: Sequence[LatentTerm], roots: Sequence[Array], levels: Array, information: Array
    ) -> "RandomCovariance":
        cells, root = cells_of(terms, [*levels.astype(np.intp)]), block_diag(*roots)
        return RandomCovariance(
            terms, cells, summed(information.reshape(*root.shape, -1), cells.of_units, cells.count), root
        )
