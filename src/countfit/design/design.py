"""The design: what the data fixed about a model before any fitting, such as levels, knots and totals."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from countfit.data.arrays import Array, spans_of
from countfit.data.lazy import cached_property
from countfit.design.formula import INTERCEPT
from countfit.design.levels import Levels
from countfit.design.linear_predictor import LinearPredictor
from countfit.design.operands import States
from countfit.design.spec import MEAN, Spec
from countfit.design.syntax import Node, title


@dataclass(frozen=True)
class Totals:
    """Sums over the fitted rows."""

    rows: int
    count: int  # observations: rows, counting repeats
    weight: float
    nonzero: int
    response: float  # this and the next two are weighted
    squares: float  # of the response
    exposure: float
    whole: bool  # whether every response is a whole number
    dropped: Mapping[str, int]  # rows that were left out, by reason
    starts: tuple[float, ...] = (0.0,)  # observations before each partition
    weight_unit: float = 1.0  # what the data's weights are divided by
    design_effect: float = 1.0  # Kish's, of sampling weights: the observations over their effective number

    @property
    def mean_weight(self) -> float:
        return self.weight / self.count


@dataclass(frozen=True, eq=False)
class LatentTerm:
    """Effects that differ between the levels of a grouping: an absorbed factor or a random term."""

    part: str
    grouping: Node
    levels: Levels
    columns: LinearPredictor  # what has an effect in each level; often just an intercept
    is_random: bool  # random effects are normal about zero, and absorbed ones are free
    is_correlated: bool = True

    @property
    def size(self) -> int:
        return len(self.levels) * self.columns.width

    @property
    def entries(self) -> tuple[Array, ...]:
        """Those of the root L of its effects' covariance L L' that are parameters."""
        width = self.columns.width
        return np.tril_indices(width) if self.is_correlated else np.diag_indices(width)

    @property
    def components(self) -> dict[str, tuple[int, int]]:
        """Its standard deviations and correlations by name, with the columns that each is of."""
        names, where = self.columns.names, self.levels.name
        pairs = combinations(range(len(names)), 2) if self.is_correlated else ()
        deviations = {f"sd({name} | {where})": (k, k) for k, name in enumerate(names)}
        return deviations | {f"cor({names[j]}, {names[k]} | {where})": (j, k) for j, k in pairs}


@dataclass(frozen=True)
class Design:
    spec: Spec
    parts: Mapping[str, LinearPredictor]
    groupings: Mapping[str, Levels]
    eventless: Mapping[str, Levels]  # absorbed levels that were dropped for having only zeros
    outcomes: Levels | None  # of a binary response held as text
    totals: Totals

    @property
    def states(self) -> States:
        return self.parts[MEAN].states

    @cached_property
    def latent(self) -> list[LatentTerm]:
        terms = []
        for part, formula in self.spec.formulas.items():
            for node in formula.absorbed:
                terms.append(LatentTerm(part, node, self.groupings[title(node)], self.linear(""), False))
            for columns, node, is_correlated in formula.random:
                linear = replace(self.parts[MEAN], formula=columns)
                if not is_correlated:  # centring would change which effects are independent
                    linear = replace(linear, means={name: 0 * own for name, own in linear.means.items()})
                terms.append(LatentTerm(part, node, self.groupings[title(node)], linear, True, is_correlated))
        return terms

    @cached_property
    def absorbed(self) -> list[Levels]:
        return [term.levels for term in self.latent if not term.is_random]

    @cached_property
    def random(self) -> list[LatentTerm]:
        return [term for term in self.latent if term.is_random]

    @property
    def has_lone_intercept(self) -> bool:
        """Whether one random intercept in the mean is all: the likelihood is then a product over groups."""
        return [(term.part, term.columns.names) for term in self.random] == [
            (MEAN, ["Intercept"])
        ] and not self.has_smooths

    @property
    def weight_shrinkage(self) -> float:
        """Beside random terms, sampling weights add up to the effective number of observations. Otherwise
        the chance differences that uneven weights make would be taken for differences between groups.
        """
        return self.totals.design_effect if self.random else 1.0

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each part's columns stand among the user's coefficients."""
        return dict(
            zip(self.parts, spans_of(linear.named_width for linear in self.parts.values()), strict=True)
        )

    @cached_property
    def width(self) -> int:
        """The number of the user's coefficients."""
        return sum(linear.named_width for linear in self.parts.values())

    @cached_property
    def column_count(self) -> int:
        """With the columns of smooths."""
        return sum(linear.width for linear in self.parts.values())

    @cached_property
    def has_smooths(self) -> bool:
        return any(linear.formula.smooths for linear in self.parts.values())

    def linear(self, part: str) -> LinearPredictor:
        """A part with no formula has an intercept alone."""
        return self.parts.get(part) or self._intercept_alone

    @cached_property
    def _intercept_alone(self) -> LinearPredictor:
        return replace(self.parts[MEAN], formula=INTERCEPT)

    def without_offsets(self, columns: Collection[str]) -> "Design":
        return replace(self, spec=self.spec.without_offsets(columns))

    def emptied(self) -> "Design":
        """The null model: intercepts, offsets and any random terms."""
        formulas = {
            part: replace(
                f,
                terms=(),
                smooths=(),
                absorbed=(),
                intercept=f.intercept or bool(f.absorbed) or part != MEAN,
            )
            for part, f in self.spec.formulas.items()
        }
        parts = {MEAN: replace(self.parts[MEAN], formula=formulas[MEAN])}
        return replace(self, spec=replace(self.spec, formulas=formulas), parts=parts)
