"""A distribution averaged over a normal shift of one predictor: a row from a group not yet seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.design.spec import Support
from countfit.families.base import Derivatives, Family, Likelihood, Predictors

SMOOTH_NODES, MOST_NODES = 31, 1_001


@dataclass(frozen=True)
class Averaged(Likelihood):
    """Its last predictor is the shift's standard deviation, which is zero for rows of known groups."""

    inner: Likelihood
    place: int = 0  # of the predictor that is shifted

    @property
    def parts(self) -> tuple[str, ...]:
        return (*self.inner.parts, "group")

    @property
    def family(self) -> Family:
        return self.inner.family

    @property
    def support(self) -> Support:
        return self.inner.support

    def with_family(self, family: Family) -> Likelihood:
        return replace(self, inner=self.inner.with_family(family))

    def _shifted(self, eta: Predictors, z: PerRow) -> Predictors:
        return [own + eta[-1] * z if k == self.place else own for k, own in enumerate(eta[:-1])]

    def _average(
        self, function: Callable[[Predictors, float], Any], eta: Predictors, sharp: bool = False
    ) -> Any:
        """By the trapezoidal rule. Probabilities are `sharp`: the larger the counts, the finer the grid."""
        sd = float(np.max(eta[-1], initial=0))
        if not sd:
            return function(eta[:-1], 0.0)
        count = SMOOTH_NODES
        if sharp and not self.place:
            information = np.max(self.family.working_weight([eta[0] + 2 * eta[-1], *eta[1:-1]]), initial=0)
            count = int(np.clip(14 * sd * np.sqrt(1 + information), SMOOTH_NODES, MOST_NODES))
        nodes = np.linspace(-6.5, 6.5 + (0 if sharp else 2 * sd), count)
        weights = np.exp(-0.5 * nodes**2)
        pairs = zip(nodes, weights / weights.sum(), strict=True)
        return sum(weight * function(self._shifted(eta, z), z) for z, weight in pairs)

    def derivatives(self, y: Counts, eta: Predictors, order: int) -> Derivatives:
        """The value alone: fitting integrates over whole groups, not over single rows."""
        return Derivatives(np.log(self._average(lambda e, _: self.inner.pmf(y.values, e), eta, sharp=True)))

    def mean(self, eta: Predictors) -> PerRow:
        return self._average(lambda e, _: self.inner.mean(e), eta)

    def mean_gradient(self, eta: Predictors) -> list[PerRow]:
        def gradient(shifted: Predictors, z: float) -> Array:
            own = self.inner.mean_gradient(shifted)
            return np.array(np.broadcast_arrays(*own, own[self.place] * z))

        return list(self._average(gradient, eta))

    def variance(self, eta: Predictors) -> PerRow:
        mean = self.mean(eta)
        return self._average(lambda e, _: self.inner.variance(e) + (self.inner.mean(e) - mean) ** 2, eta)

    def above(self, count: PerRow, eta: Predictors) -> PerRow:
        return self._average(lambda e, _: self.inner.above(count, e), eta, sharp=True)

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        return self.inner.draw(self._shifted(eta, rng.normal(size=np.shape(eta[-1]))), rng)
