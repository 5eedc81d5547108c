"""A log-likelihood to maximise: a likelihood, the rows, and a strategy for the latent terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.data.lazy import cached_property
from countfit.data.table import Rows
from countfit.design.block import Block
from countfit.design.design import Design
from countfit.design.layout import Layout
from countfit.design.matrix import Matrix
from countfit.design.spec import MEAN
from countfit.families import Family, Likelihood, relatives
from countfit.families.base import Derivatives, Predictors
from countfit.latent.absorbed import Absorbing
from countfit.latent.laplace import Laplace
from countfit.latent.penalty import Penalty
from countfit.latent.quadrature import Quadrature
from countfit.latent.strategy import NO_LATENT_TERMS, Point, RowModel, Strategy
from countfit.linalg import Information
from countfit.optimize.columns import Keep, Step, WorkingColumns
from countfit.optimize.newton import Tolerances

MANY_CELLS = 200_000  # rows times coefficients, from which the information is much dearer than the gradient


@dataclass(frozen=True)
class Problem:
    likelihood: Likelihood
    design: Design
    rows: Rows
    latent: Strategy = NO_LATENT_TERMS
    changed: Mapping[str, WorkingColumns] = field(default_factory=dict)  # parts that steps have changed
    penalty: Penalty | None = None  # of the smooths, once their strengths are chosen
    barrier: float = 0.0  # how strongly rows are held back from a bound on their predictor
    sampled: int = 0  # how many rows it has, if they are a weighted sample
    is_full_rank: bool = False  # whether dependent columns have been dealt with
    known_magnitudes: dict[str, Array] = field(default_factory=dict)  # shared by all problems on these rows

    @staticmethod
    def of(likelihood: Likelihood, design: Design, rows: Rows) -> "Problem":
        return Problem(likelihood, design, rows, strategy_for(design, rows))

    def columns(self, part: str) -> WorkingColumns:
        return self.changed.get(part) or WorkingColumns.of(self.design.linear(part).centres)

    def _width(self, part: str) -> int:
        return (self.changed.get(part) or self.design.parts.get(part) or Matrix.ones(0)).width

    @cached_property
    def layout(self) -> Layout:
        widths = {part: self._width(part) for part in self.likelihood.parts}
        return Layout.of(widths, self.latent.variance_count, self.latent.effect_count)

    # Related problems

    def using(self, likelihood: Likelihood) -> "Problem":
        return replace(self, likelihood=likelihood)

    def with_family(self, family: Family) -> "Problem":
        """Inside the same zero part, if there is one."""
        return self.using(self.likelihood.with_family(family))

    def as_poisson(self) -> "Problem":
        """Or as binomial, for counts out of a total."""
        return self.with_family(relatives(self.likelihood.family).plain)

    def ungrouped(self) -> "Problem":
        return replace(self, latent=NO_LATENT_TERMS)

    def on_rows(self, change: Callable[[Block], Block]) -> "Problem":
        """With other responses or weights."""
        return replace(self, rows=self.rows.transform(change))

    def without(self, part: str, columns: Sequence[int]) -> "Problem":
        return self.after(Keep(part, np.delete(np.arange(self._width(part)), columns))) if columns else self

    def without_part(self, part: str) -> "Problem":
        """For a part that the likelihood does not use."""
        parts = {name: linear for name, linear in self.design.parts.items() if name != part}
        spec = replace(self.design.spec, formulas={name: linear.formula for name, linear in parts.items()})
        return replace(self, design=replace(self.design, spec=spec, parts=parts))

    def emptied(self) -> "Problem":
        """The null model: intercepts, offsets and any random terms."""
        design = self.design.emptied()
        rows = self.rows.transform(partial(_emptied, design.parts[MEAN].width))
        # Beside smooths even a lone intercept is fitted by Laplace's method, on rows that are not sorted.
        is_laplace = isinstance(self.latent, Laplace)
        latent = Laplace.of(design.random, rows) if is_laplace else strategy_for(design, rows)
        return Problem(self.likelihood, design, rows, latent, is_full_rank=True)

    def after(self, step: Step) -> "Problem":
        return replace(
            self,
            rows=self.rows.transform(step.on_block),
            changed={**self.changed, step.part: step.on_columns(self.columns(step.part))},
            known_magnitudes={part: own for part, own in self.known_magnitudes.items() if part != step.part},
        )

    # Passes over the rows

    @cached_property
    def row_model(self) -> RowModel:
        derivatives = self.likelihood.derivatives
        return RowModel(
            partial(_with_barrier, self.likelihood, self.barrier) if self.barrier else derivatives,
            self.layout,
        )

    def evaluate(self, parameters: Array, order: int, model: RowModel | None = None) -> Point:
        point = self.latent.evaluate(model or self.row_model, self.rows, parameters, order)
        if self.penalty is None:
            return point
        value, gradient = self.log_prior(parameters)
        information = point.information and point.information.plus(self.precision)
        return Point(
            parameters,
            point.value + value,
            point.gradient + gradient if order else point.gradient,
            information,
        )

    @cached_property
    def precision(self) -> PerRow:
        """The smooths' penalty matrix, in the working parameters."""
        if self.penalty is None:
            return 0.0
        matrix = np.zeros((self.layout.variances.stop,) * 2)
        for part, span in self.layout.spans.items():
            if part in self.penalty.diagonals:
                matrix[span, span] = (
                    self.columns(part).transform.T
                    * self.penalty.diagonals[part]
                    @ self.columns(part).transform
                )
        return matrix

    @cached_property
    def _tilt(self) -> Array:
        assert self.penalty is not None
        tilt, layout = np.zeros(self.layout.size), self.layout
        for part in layout.spans.keys() & self.penalty.tilts.keys():
            tilt[layout.spans[part]] = self.penalty.tilts[part] @ self.columns(part).transform
        if self.penalty.variance_tilt is not None and self.latent.variance_count:
            tilt[layout.variances] = self.penalty.variance_tilt
        return tilt

    def log_prior(self, parameters: Array) -> tuple[float, PerRow]:
        """What the smooths add to the log-likelihood and to its gradient."""
        if self.penalty is None:
            return 0.0, 0.0
        pull = np.pad(self.precision @ parameters[: len(self.precision)], (0, self.latent.effect_count))
        return float(parameters @ (self._tilt - 0.5 * pull)), self._tilt - pull

    def gram(self, part: str, weights: Callable[[Block], PerRow]) -> Information:
        """X.T @ diag(w) @ X for one part, beside any absorbed effects."""
        layout = Layout.of({part: self._width(part)})
        latent = self.latent if part == MEAN else NO_LATENT_TERMS
        cross = latent.cross_products
        sums = self.rows.sum(
            lambda block: cross(block, layout.jacobian(block), [[block.spread(weights(block))]])
        )
        gram = latent.information(self.rows, sums)
        if self.penalty is None or part not in self.penalty.diagonals:
            return gram
        # A penalty determines a column that the rows do not, however weak it is.
        is_penalised = self.penalty.diagonals[part][self.columns(part).columns] > 0
        return gram.plus(np.diag(is_penalised * max(gram.diagonal.max(initial=0), 1.0)))

    def magnitudes(self, part: str) -> Array:
        """The largest absolute value of each of the part's working columns."""
        if part not in self.design.parts:
            return np.ones(self._width(part))
        if part not in self.known_magnitudes:
            found = self.rows.sum(lambda block: [block.matrix(part).magnitudes()])
            self.known_magnitudes[part] = np.max(found, axis=0)
        return self.known_magnitudes[part]

    # Natural scales, which make the solver's tolerances free of units

    @cached_property
    def typical_predictor(self) -> float:
        """1 on the log and logit scales; on others, the predictor of a typical response."""
        totals, link = self.design.totals, self.likelihood.family.link
        return 1.0 if link.power is None else float(link.forward((totals.squares / totals.weight) ** 0.5))

    @cached_property
    def response_unit(self) -> float:
        """1 for counts. Other responses have no natural unit, so it is a typical one."""
        totals = self.design.totals
        if self.likelihood.support.lowest < 0:
            return totals.squares / totals.weight
        return 1.0 if totals.whole else totals.response / totals.weight * totals.rows / totals.nonzero

    @property
    def unit(self) -> float:
        """The log-likelihood's natural unit."""
        return self.response_unit * self.design.totals.mean_weight

    @property
    def _cells(self) -> int:
        return (self.sampled or self.design.totals.rows) * self.layout.width

    @property
    def reuses_information(self) -> bool:
        """Whether a pass without the information is much the cheaper. On Dask, every pass is dear."""
        return self.rows.in_memory and self.latent.reuses_information(self._cells > MANY_CELLS)

    @cached_property
    def tolerances(self) -> Tolerances:
        scales = np.ones(self.layout.size)
        for part, span in self.layout.spans.items():
            scales[span] = self.magnitudes(part) / (self.typical_predictor if part == MEAN else 1.0)
        scales[self.layout.variances] = self.latent.variance_scales()
        # The last step is taken, which leaves the estimates within its square. The errors date from before
        # it, and are off by its average. The larger the model, the further that is below its largest move.
        size = max(self._cells / MANY_CELLS, self.latent.effect_count / 200, 1)
        step = min(1e-7 * size**2, 1e-4)
        return Tolerances(scales, self.unit, step, gain=self.latent.least_gain, halvings=self.latent.halvings)

    @property
    def first_tolerances(self) -> Tolerances:
        """With one predictor a separation can be proved, so a first climb stops at the first sign of one."""
        return self.tolerances._replace(drift=1e-3) if len(self.layout.spans) == 1 else self.tolerances


def strategy_for(design: Design, rows: Rows) -> Strategy:
    if design.random:
        return Quadrature(design.random[0]) if design.has_lone_intercept else Laplace.of(design.random, rows)
    return Absorbing(design.latent, rows) if design.latent else NO_LATENT_TERMS


def _emptied(width: int, block: Block) -> Block:
    return replace(block, matrices={MEAN: Matrix(np.ones((len(block), width)))})


def _with_barrier(
    likelihood: Likelihood, barrier: float, y: Counts, eta: Predictors, order: int
) -> Derivatives:
    """Adds barrier * log|eta| for each row whose own likelihood has no such term."""
    found = likelihood.derivatives(y, eta, order)
    strength = barrier * likelihood.family.at_bound(y.values, eta)
    gradient, curvature = list(found.gradient), [list(line) for line in found.curvature]
    if gradient:
        gradient[0] = gradient[0] + strength / eta[0]
    if curvature:
        curvature[0][0] = curvature[0][0] + strength / eta[0] ** 2
    return Derivatives(found.value + strength * np.log(likelihood.family.bound * eta[0]), gradient, curvature)
