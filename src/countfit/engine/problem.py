"""A likelihood over rows: one sweep gives its value, gradient and information."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.lazy import cached_property
from countfit.data.table import Rows
from countfit.design.basis import Step
from countfit.design.block import Block
from countfit.design.model import Model
from countfit.design.spec import MEAN
from countfit.engine.absorb import AbsorbedInformation, border_sums
from countfit.engine.effects import Absorbed, EffectSystem
from countfit.engine.layout import Layout
from countfit.engine.linear import Information
from countfit.engine.newton import Point, Precision
from countfit.engine.quadrature import sweep_groups
from countfit.families import Family, Poisson
from countfit.families.base import Derivatives, Likelihood

THRIFTY_CELLS = 200_000  # rows times coefficients


@dataclass(frozen=True)
class Problem:
    likelihood: Likelihood
    model: Model
    rows: Rows
    has_group: bool = False  # whether the model's random intercept is in play
    barrier: float = 0.0  # how strongly zero counts hold their predictor above zero
    sampled: int = 0  # how many rows it has, if they are a weighted sample
    is_vetted: bool = False  # whether dependent columns have been dealt with
    # Facts about the rows' columns, shared by all problems on them.
    shared: dict[Any, Any] = field(default_factory=dict, compare=False)

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.likelihood.parts, self.model, self.has_group)

    def using(self, likelihood: Likelihood) -> "Problem":
        return replace(self, likelihood=likelihood)

    def with_family(self, family: Family) -> "Problem":
        """Inside the same zero part, if there is one."""
        return self.using(self.likelihood.with_family(family))

    def as_poisson(self) -> "Problem":
        return self.with_family(Poisson(link=self.likelihood.family.link))

    def after(self, step: Step) -> "Problem":
        shared = {key: value for key, value in self.shared.items() if key != step.part}
        return replace(
            self, model=self.model.after(step), rows=self.rows.transform(step.on_block), shared=shared
        )

    def evaluate(self, parameters: Array, order: int) -> Point:
        sweep = sweep_groups if self.has_group else partial(_sweep, barrier=self.barrier)
        value, gradient, cross = self.rows.sum(
            partial(sweep, self.likelihood, self.layout, parameters, order)
        )
        return Point(parameters, value, gradient, None if cross is None else self.information(cross))

    def information(self, cross: Any) -> Information:
        """From the sum over blocks of `cross_products`."""
        if not isinstance(cross, tuple):
            return Information(cross)
        if Absorbed not in self.shared:
            self.shared[Absorbed] = Absorbed(self.rows.sum(lambda block: [block.effects]))
        own, border, diagonal, weights = cross
        system = EffectSystem(self.shared[Absorbed], diagonal, np.concatenate(weights))
        return AbsorbedInformation(own, border, system, self._guesses)

    @cached_property
    def _guesses(self) -> dict[int, Array]:
        return {}

    def gram(self, part: str, weights: Callable[[Block], PerRow]) -> Information:
        """X.T @ diag(w) @ X for one part."""
        layout = Layout.of([part], self.model, False)
        return self.information(self.rows.sum(lambda b: cross_products(layout, b, [[b.spread(weights(b))]])))

    def magnitudes(self, part: str) -> Array:
        """The largest absolute value of each of the part's working columns."""
        if part not in self.model.designs:
            return np.ones(self.model.basis(part).width)
        if part not in self.shared:
            self.shared[part] = np.max(self.rows.sum(lambda block: [block.matrix(part).magnitudes()]), axis=0)
        return self.shared[part]

    @cached_property
    def typical_predictor(self) -> float:
        """1 on the log and logit scales; on others, the predictor of a typical response."""
        census, link = self.model.census, self.likelihood.family.link
        return 1.0 if link.power is None else float(link.forward((census.squares / census.weight) ** 0.5))

    @cached_property
    def response_unit(self) -> float:
        """1 for counts. Other responses have no natural unit, so it is a typical one."""
        census = self.model.census
        if self.likelihood.support.lowest < 0:
            return census.squares / census.weight
        return 1.0 if census.whole else census.response / census.weight * census.rows / census.nonzero

    @property
    def unit(self) -> float:
        """The log-likelihood's natural unit."""
        return self.response_unit * self.model.census.mean_weight

    @property
    def is_thrifty(self) -> bool:
        """Whether a pass without the information is much the cheaper. On Dask, every pass is dear."""
        cells = (self.sampled or self.model.census.rows) * self.layout.width
        is_large = cells > THRIFTY_CELLS or bool(self.layout.effect_count)
        return is_large and self.rows.in_memory and not self.has_group

    @cached_property
    def precision(self) -> Precision:
        layout = self.layout
        scales = np.ones(layout.size)
        for part, span in layout.spans.items():
            scales[span] = self.magnitudes(part) / (self.typical_predictor if part == MEAN else 1.0)
        return Precision(scales, self.unit, step=4e-7 if self.is_thrifty else 1e-7)

    @property
    def first_precision(self) -> Precision:
        """With one predictor a separation can be proved, so a first climb stops at the first sign of one."""
        return self.precision._replace(drift=1e-3) if len(self.layout.spans) == 1 else self.precision


def cross_products(layout: Layout, block: Block, weights: Sequence[Sequence[Array]]) -> Any:
    """One block's share of an information matrix, from the lower triangle of its rows' weights."""
    cross = layout.cross(block, lambda j, k: weights[j][k])
    if not (layout.effect_count and MEAN in layout.spans):
        return cross
    return cross, *border_sums(layout, block, [row[0] for row in weights])


def _sweep(
    likelihood: Likelihood, layout: Layout, parameters: Array, order: int, block: Block, barrier: float
) -> tuple[float, Array | None, Any]:
    eta = layout.predictors(block, parameters)
    found = likelihood.derivatives(block.y, eta, order)
    if barrier:
        found = _with_barrier(found, barrier * (block.y.values == 0), eta[0])
    value = block.total(found.value)
    if not order:
        return value, None, None
    scores = [block.weigh(rows) for rows in found.gradient]
    gradient = layout.totals(block, scores)
    if block.effects:
        gradient = np.concatenate([gradient, block.effect_totals(scores[0])])
    if order == 1:
        return value, gradient, None
    weights = [[block.weigh(rows) for rows in line] for line in found.curvature]
    return value, gradient, cross_products(layout, block, weights)


def _with_barrier(found: Derivatives, strength: Array, eta: Array) -> Derivatives:
    """Adds strength * log(eta). Positive counts need no such term: their own likelihood has one."""
    gradient, curvature = list(found.gradient), [list(line) for line in found.curvature]
    if gradient:
        gradient[0] = gradient[0] + strength / eta
    if curvature:
        curvature[0][0] = curvature[0][0] + strength / eta**2
    return Derivatives(found.value + strength * np.log(eta), gradient, curvature)
