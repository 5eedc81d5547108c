"""What a fit knows of its latent effects, whatever their kind.

Given the parameters p, the effects b have a best value and a covariance C. The best value moves with the
parameters, by the slopes db/dp. A row's predictor x'p + z'b therefore has the derivative x + z'(db/dp) in the
parameters, and the variance z'Cz besides. A row from a new group has no z'b: its effects are normal about
zero, with the covariance L L' of their term.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from countfit.data.arrays import Array, PerRow, spans_of
from countfit.data.lazy import Deferred, cached_property
from countfit.design.block import Block
from countfit.design.coded import Coded
from countfit.design.design import LatentTerm
from countfit.design.spec import MEAN
from countfit.latent.random_covariance import RandomCovariance
from countfit.linalg import Solver, pseudo_inverse


class EffectCovariance(Protocol):
    """C. The `scale` is the dispersion that the errors allow for."""

    def of_rows(self, columns: Sequence[Coded], scale: float) -> dict[tuple[str, str], Array]:
        """z'Cz for each row, between each pair of parts."""

    def of_sum(self, weights: Array, scale: float) -> float:
        """The variance of weights @ effects."""

    def numbers(self) -> dict[str, Array | None]:
        """What a file must hold, as the class's `from_numbers` takes it."""

    def solver(self, columns: Sequence[Coded], weights: Array, roots: Sequence[Array]) -> Solver:
        """Multiplies by the C that other rows, with these columns and weights in the mean, would have."""


@dataclass(frozen=True, eq=False)
class Posterior:
    terms: Sequence[LatentTerm]
    values: Array  # term after term and, within a term, column after column
    slopes: Array  # a line for each effect
    covariance: EffectCovariance | None = None
    roots: Sequence[Array] = ()  # L for each random term; its entries are the variance parameters
    slack: Deferred[Array] | None = None  # a change in the effects that no fitted row feels

    @cached_property
    def spans(self) -> list[slice]:
        """Each term's place among the effects."""
        return spans_of(term.size for term in self.terms)

    @cached_property
    def random_parts(self) -> list[str]:
        return list(dict.fromkeys(term.part for term in self.terms if term.is_random))

    def _columns(self, block: Block) -> Iterator[tuple[LatentTerm, Coded, slice]]:
        """Each column of Z with the place of its effects. It is zero where the level is not known."""
        terms = [term for term in self.terms for _ in range(term.columns.width)]
        spans = spans_of(len(term.levels) for term in terms)
        for term, column, span in zip(terms, block.effects, spans, strict=False):
            if column.codes.min(initial=0) < 0:
                column = Coded(column.codes.clip(0), column.size, column.weigh(1.0 * (column.codes >= 0)))
            yield term, column, span

    def times(self, block: Block, part: str, effects: Array) -> PerRow:
        """Z @ effects in one part. For a table of effects, the result has a line for each of its columns."""
        return sum(z.gather(effects[span]) for term, z, span in self._columns(block) if term.part == part)

    def totals(self, block: Block, weights: Mapping[str, PerRow]) -> Array:
        """Z.T @ w, given the weights for each part."""
        totals = (z.totals(block.spread(weights[term.part])) for term, z, _ in self._columns(block))
        return np.concatenate([np.empty(0), *totals])

    def row_covariances(self, block: Block, scale: float) -> dict[tuple[str, str], Array]:
        return {} if self.covariance is None else self.covariance.of_rows(block.effects, scale)

    def smoother(self, block: Block, weights: Array) -> Callable[[Array], PerRow]:
        """From a column to its weighted fit on the mean's effects, shrunk as theirs are."""
        if self.covariance is None:
            return lambda _: 0.0
        solve = self.covariance.solver(block.effects, weights, self.roots)
        return lambda column: self.times(
            block, MEAN, solve(self.totals(block, defaultdict(float, {MEAN: weights * column})))
        )

    def forget(self, block: Block) -> Block:
        """The same rows, as if each came from new groups."""
        if not self.roots:
            return block
        return replace(block, effects=tuple(replace(z, codes=np.full(len(block), -1)) for z in block.effects))

    def effective_count(self, covariance: Array, width: int) -> float:
        """The random effects' number, less their variances as shares of what the prior alone gives."""
        if not isinstance(self.covariance, RandomCovariance):
            return 0
        # Given the variance parameters, which follow the coefficients.
        conditional, count = pseudo_inverse(pseudo_inverse(covariance, 1e-15)[:width, :width], 1e-15), 0.0
        for number, (root, span) in enumerate(zip(self.roots, self.spans, strict=True)):
            slopes = self.slopes[span, :width].reshape(len(root), -1, width)
            prior = pseudo_inverse(root @ root.T)
            variances = self.covariance.of_levels(number).sum(axis=2) + np.einsum(
                "jgp,kgp->jk", slopes @ conditional, slopes
            )
            count += np.sum(prior * (slopes.shape[1] * root @ root.T - variances))
        return float(count)

    def _random(self, block: Block, part: str) -> Iterator[tuple[int, Coded, Array]]:
        """For each of the part's random terms: its number, the rows' groups, and its columns as lines."""
        spans = spans_of(term.columns.width for term in self.terms)
        for number, (term, span) in enumerate(zip(self.terms, spans, strict=True)):
            if term.is_random and term.part == part:
                columns = block.effects[span]
                yield number, columns[0], np.array([z.weigh(np.ones(len(block))) for z in columns])

    def variances(
        self, block: Block, part: str, only_new: bool = False
    ) -> Iterator[tuple[LatentTerm, Array]]:
        """What each of the part's random terms adds to the variance of each row's predictor."""
        for number, groups, z in self._random(block, part):
            yield (
                self.terms[number],
                np.square(self.roots[number].T @ z).sum(axis=0) * (groups.codes < 0 if only_new else 1),
            )

    def deviation(self, block: Block, part: str) -> Array:
        """The standard deviation that the effects of new groups add to each row's predictor."""
        return np.sqrt(sum(own for _, own in self.variances(block, part, True)))

    def deviation_slopes(self, block: Block, part: str) -> Array:
        """The derivatives of `deviation`, with a line for each variance parameter."""
        lines = [np.zeros((len(term.entries[0]), len(block))) for term in self.terms]
        for number, groups, z in self._random(block, part):
            rows, columns = self.terms[number].entries
            lines[number] = z[rows] * (self.roots[number].T @ z)[columns] * (groups.codes < 0)
        return np.concatenate(lines) / np.maximum(self.deviation(block, part), 1e-300)

    def redrawn(self, seed: Sequence[int] | np.random.Generator) -> "Posterior":
        """With random effects drawn afresh for every known group. Absorbed effects stay as they are."""
        if not self.roots:
            return self
        rng, pairs = np.random.default_rng(seed), zip(self.roots, self.terms, strict=True)
        drawn = [(root @ rng.normal(size=(len(root), len(term.levels)))).ravel() for root, term in pairs]
        return replace(self, values=np.concatenate(drawn))
