"""What every likelihood offers: one row's distribution, given its one to three linear predictors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from scipy.special import kl_div

from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.design.spec import DISPERSION, MEAN, Support
from countfit.errors import CountfitError
from countfit.families.links import LOG, Link
from countfit.families.quantile import search_quantile
from countfit.phrases import capital

Predictors: TypeAlias = Sequence[PerRow]  # one for each of the likelihood's `parts`, the mean's first


class Derivatives(NamedTuple):
    """Each row's log-likelihood, its gradient in the predictors, and minus its second derivatives."""

    value: PerRow
    gradient: Sequence[PerRow] = ()
    curvature: Sequence[Sequence[PerRow]] = ()  # the lower triangle, row by row

    def between(self, first: int, second: int) -> PerRow:
        return self.curvature[max(first, second)][min(first, second)]


class Wording(NamedTuple):
    link: str
    heading: str
    symbol: str  # what the link is applied to, in an equation
    subject: str  # what ratios multiply
    ratio: str | None  # what exp(coefficient) is, if it is anything


class Likelihood(ABC):
    is_mixture: ClassVar[bool] = False  # then the likelihood can have several peaks
    is_truncated: ClassVar[bool] = False  # its family is fitted to the positive counts alone
    is_glm: ClassVar[bool] = False  # with any parameter held fixed; it must then give its `deviance`
    zeros: ClassVar[str | None] = None  # the option of `fit` that gives it a model of its zeros

    @property
    @abstractmethod
    def parts(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def family(self) -> "Family":
        """The count family inside any wrapper."""

    @property
    @abstractmethod
    def support(self) -> Support: ...

    @abstractmethod
    def with_family(self, family: "Family") -> "Likelihood": ...

    @abstractmethod
    def derivatives(self, y: Counts, eta: Predictors, order: int) -> Derivatives:
        """Up to the given order: 0, 1 or 2."""

    @abstractmethod
    def mean(self, eta: Predictors) -> PerRow: ...

    @abstractmethod
    def mean_gradient(self, eta: Predictors) -> list[PerRow]: ...

    @abstractmethod
    def variance(self, eta: Predictors) -> PerRow: ...

    def prefix(self, part: str) -> str:
        """What the names of the part's coefficients start with."""
        return "" if part == MEAN else f"{part}_"

    @property
    def description(self) -> str:
        """Such as "zero-inflated Poisson"."""
        return self.family.title

    def wording(self, part: str, response: str) -> Wording:
        """What the part is a model of."""
        return self.family.wording(part, response)

    def limit_phrase(self, part: str, sign: int) -> str:
        """What is true of rows whose predictor is infinite, with this sign."""
        return self.family.limit_phrase(part, sign)

    def informs(self, part: str, y: Array) -> PerRow:
        """Which rows say anything about the part."""
        return True

    def above(self, count: PerRow, eta: Predictors) -> PerRow:
        """P(Y > count), for whole counts from 0 up."""
        raise NotImplementedError

    def pmf(self, count: PerRow, eta: Predictors) -> PerRow:
        return np.exp(self.derivatives(Counts(count), eta, 0).value)

    def cdf(self, count: PerRow, eta: Predictors) -> PerRow:
        return np.where(np.less(count, 0), 0.0, 1 - self.above(np.maximum(np.floor(count), 0), eta))

    def quantile(self, probability: PerRow, eta: Predictors) -> Array:
        """The least count whose cumulative probability reaches `probability`."""
        return search_quantile(self, probability, eta)

    def draw(self, eta: Predictors, rng: np.random.Generator) -> Array:
        return self.quantile(rng.random(np.broadcast(*eta).shape), eta)


@dataclass(frozen=True)
class Family(Likelihood):
    """A distribution for the response. As a fit's `family`, it also holds the estimated parameter."""

    link: Link = field(default=LOG, kw_only=True)

    name: ClassVar[str]
    title: ClassVar[str]  # as it is written inside a sentence
    parameter: ClassVar[str | None] = None  # the field that holds its dispersion or scale, if it has one
    variance_formula: ClassVar[str]
    links: ClassVar[tuple[str, ...]] = ("log",)  # the first is the default
    is_count: ClassVar[bool] = True  # it gives each count a probability
    has_likelihood: ClassVar[bool] = True
    is_scaled: ClassVar[bool] = False  # its variance is multiplied by Pearson's dispersion
    if_stuck: ClassVar[str] = "The data may not determine this model: try fewer terms, or another family."
    cost: ClassVar[int] = 1  # roughly how many Poisson rows take as long as one of its own
    is_poisson: ClassVar[bool] = False  # its estimating equations are the Poisson's
    exponent: ClassVar[int] = 1  # a dispersion parameter is exp(exponent * its predictor)
    poisson_at: ClassVar[float] = (
        math.nan
    )  # the value of that predictor at which the family is the Poisson, or the binomial

    @property
    def parts(self) -> tuple[str, ...]:
        return (MEAN,)

    @property
    def family(self) -> "Family":
        return self

    @property
    def support(self) -> Support:
        return Support()

    @property
    def parameters(self) -> dict[str, float]:
        """The values to show with the family's name."""
        return {} if self.parameter is None or self.given is None else {self.parameter: self.given}

    @property
    def given(self) -> float | None:
        """The parameter's value, unless it is still to be estimated."""
        return None if self.parameter is None else getattr(self, self.parameter)

    def with_parameter(self, value: float, **others: Any) -> "Family":
        others[str(self.parameter)] = value
        return replace(self, **others)

    @property
    def has_poisson_limit(self) -> bool:
        """Whether the Poisson lies at an end of a free dispersion's range, where no climb can arrive."""
        return False

    @property
    def bound(self) -> int:
        """The sign that the mean's predictor must have, or 0 if it is free."""
        return int(self.link.power is not None and self.support.lowest == 0)

    @property
    def needs_positive_predictor(self) -> bool:
        return self.bound > 0

    def at_bound(self, y: Array, eta: Predictors) -> Array:
        """The rows whose own likelihood does not keep their predictor from the bound."""
        return y == 0

    def for_trials(self) -> "Family":
        """The same family for a count out of a total."""
        raise CountfitError(
            f"cbind() gives a count out of a total, which family={self.name!r} does not model. Use "
            "'binomial', 'quasibinomial' or 'betabinomial'; or model the cases alone, with the total as "
            "exposure=."
        )

    def latent_variance(self, mean: PerRow, variance: PerRow, eta: Predictors) -> PerRow:
        """What a response's own variance comes to on the link's scale: that of a matching log-normal."""
        return np.log1p(variance / mean**2)

    def with_family(self, family: "Family") -> Likelihood:
        return family

    def wording(self, part: str, response: str) -> Wording:
        if part == MEAN:
            return Wording(
                self.link.name, "Count part", f"E[{response}]", f"expected {response}", self.link.ratio
            )
        symbol = f"{'1/' * (self.exponent < 0)}{self.parameter}"
        return Wording("log", f"Dispersion part: {symbol}", symbol, symbol, "ratio")

    def limit_phrase(self, part: str, sign: int) -> str:
        if part == MEAN:
            return "only events" if sign > 0 else "no events"
        if np.sign(self.poisson_at) == sign:
            return "no overdispersion"
        return f"a {self.parameter} of {'infinity' if sign * self.exponent > 0 else 'zero'}"

    def predictor_for(self, excess: Array, mean: float) -> Array:
        """The dispersion predictor at which a count of this mean has variance mean * (1 + excess)."""
        raise NotImplementedError

    def value(self, eta: Predictors) -> PerRow:
        """The dispersion parameter."""
        return np.exp(self.exponent * eta[1]) if self.given is None else self.given

    def mean(self, eta: Predictors) -> PerRow:
        return self.link.inverse(eta[0])

    def mean_gradient(self, eta: Predictors) -> list[PerRow]:
        return [self.link.slope(eta[0]), *([0.0] * (len(self.parts) - 1))]

    def working_weight(self, eta: Predictors) -> PerRow:
        """The expected information about the mean's predictor."""
        slope = self.mean_gradient(eta)[0]
        return slope * (slope / np.maximum(self.variance(eta), 1e-300))

    def deviance(self, y: Counts, eta: Predictors) -> PerRow:
        """Each row's share of the deviance, for generalized linear models."""
        raise NotImplementedError

    def prediction_deviance(self, y: Array, mean: Array, trials: PerRow = 1.0) -> Array:
        """A loss that needs only the mean. It is the Poisson's for all counts, so that families compare."""
        return 2 * kl_div(y, mean)

    @property
    def is_canonical(self) -> bool:
        """Whether the observed information is also the expected one."""
        return False

    def loglik(self, maximum: float, count: int, log_weights: Callable[[], float]) -> float:
        """The log-likelihood to report, from the maximum that the solver found."""
        return maximum if self.has_likelihood else np.nan

    def scaled(self, dispersion: float) -> "Family":
        """The distribution that a scaled family has at this dispersion, if it has one."""
        return self

    def work(self, eta: Predictors) -> float:
        """Roughly how many Poisson rows take as long as these rows' derivatives."""
        return self.cost * np.size(eta[0])

    def normalising_gap(self, eta: Predictors) -> float:
        """The most by which any row's probabilities fail to sum to one."""
        return 0.0

    def _through_link(self, eta: PerRow, found: Derivatives) -> Derivatives:
        """Carry derivatives in the log of the mean over to the link's predictor."""
        if self.link.power is None:
            return found
        value = np.where(eta > 0, found.value, -np.inf)
        if not found.gradient:
            return Derivatives(value)
        slope = self.link.power / eta
        gradient = [found.gradient[0] * slope, *found.gradient[1:]]
        curvature = [[row[0] * slope, *row[1:]] for row in found.curvature]
        if curvature:
            curvature[0][0] = curvature[0][0] * slope + gradient[0] / eta
        return Derivatives(value, gradient, curvature)

    def __str__(self) -> str:
        values = "".join(f", {name} = {value:.4g}" for name, value in self.parameters.items())
        return f"{capital(self.title)}, variance {self.variance_formula}{values}"


@dataclass(frozen=True)
class DispersedFamily(Family):
    """A family with a dispersion parameter, whose log is a second linear predictor unless it is given."""

    standard_error: float | None = field(default=None, kw_only=True)

    parameter: ClassVar[str]

    @property
    def parts(self) -> tuple[str, ...]:
        return (MEAN, DISPERSION) if self.given is None else (MEAN,)

    @property
    def has_poisson_limit(self) -> bool:
        return self.given is None and math.isinf(self.poisson_at)

    def _own_parts(self, found: Derivatives) -> Derivatives:
        kept = len(self.parts)
        return Derivatives(found.value, found.gradient[:kept], found.curvature[:kept])

    def __post_init__(self) -> None:
        if self.given is not None and not (isinstance(self.given, Real) and self.given >= 0):
            raise CountfitError(f"{self.parameter} must be a positive number, not {self.given!r}.")
