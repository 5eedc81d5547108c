"""What the data fixed about a model: its designs, its levels, and the steps to its working columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from countfit.data.lazy import cached_property
from countfit.design.basis import Basis, Step
from countfit.design.coding import Design
from countfit.design.evaluate import States
from countfit.design.levels import Levels
from countfit.design.spec import MEAN, Spec
from countfit.design.syntax import title


@dataclass(frozen=True)
class Census:
    """Totals over the fitted rows."""

    rows: int
    count: int  # observations: rows, counting repeats
    weight: float
    nonzero: int
    response: float  # this and the next two are weighted
    squares: float  # of the response
    exposure: float
    whole: bool
    dropped: Mapping[str, int]
    starts: tuple[float, ...]  # observations before each partition

    @property
    def mean_weight(self) -> float:
        return self.weight / self.count


@dataclass(frozen=True)
class Model:
    spec: Spec
    designs: Mapping[str, Design]
    groupings: Mapping[str, Levels]
    eventless: Mapping[str, Levels]  # absorbed levels that were dropped for having only zeros
    outcomes: Levels | None  # of a binary response held as text
    census: Census
    clustered_on: str | None = None  # one of the groupings
    steps: tuple[Step, ...] = ()

    @property
    def states(self) -> States:
        return self.designs[MEAN].states

    @cached_property
    def absorbed(self) -> list[Levels]:
        return [self.groupings[title(node)] for node in self.spec.formula.absorbed]

    @property
    def groups(self) -> Levels | None:
        node = self.spec.formula.group
        return None if node is None else self.groupings[title(node)]

    @property
    def clusters(self) -> Levels | None:
        return None if self.clustered_on is None else self.groupings[self.clustered_on]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each part's columns stand among the user's coefficients."""
        ends = list(accumulate((design.width for design in self.designs.values()), initial=0))
        return {part: slice(*pair) for part, pair in zip(self.designs, pairwise(ends), strict=True)}

    @cached_property
    def width(self) -> int:
        return sum(design.width for design in self.designs.values())

    @cached_property
    def _bases(self) -> dict[str, Basis]:
        return {}

    def basis(self, part: str) -> Basis:
        """A part with no formula has an intercept alone."""
        if part not in self._bases:
            basis = Basis.of(self.designs.get(part))
            for step in self.steps:
                basis = step.on_basis(basis) if step.part == part else basis
            self._bases[part] = basis
        return self._bases[part]

    def after(self, step: Step) -> "Model":
        return replace(self, steps=(*self.steps, step))

    def emptied(self) -> "Model":
        """The null model: intercepts, offsets and any random intercept."""
        formulas = {
            part: replace(f, terms=(), absorbed=(), intercept=f.intercept or bool(f.absorbed) or part != MEAN)
            for part, f in self.spec.formulas.items()
        }
        designs = {MEAN: replace(self.designs[MEAN], formula=formulas[MEAN])}
        return replace(self, spec=replace(self.spec, formulas=formulas), designs=designs, steps=())
