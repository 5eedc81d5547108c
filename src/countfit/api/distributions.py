"""Poisson and negative binomial distributions as values. The arithmetic is the families' own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from countfit import families
from countfit.api.simulation.generator import LARGEST_MEAN
from countfit.api.simulation.predictors import MOST_ROWS
from countfit.arguments import require_count, require_seed
from countfit.data.arrays import Array
from countfit.data.counts import Counts
from countfit.errors import CountfitError
from countfit.families.special import LEAST_MEAN
from countfit.families.tabulated import in_steps
from countfit.phrases import capital, quote

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEAST_THETA = 1e-8
LARGEST_RATIO = 1e10  # beyond it, tail probabilities lose their digits


@dataclass(frozen=True)
class Distribution:
    """What `Poisson` and `NegativeBinomial` offer. Methods take one number or many, and answer in kind."""

    mean: float
    family: families.Family = field(repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", _require_number("mean", self.mean, LEAST_MEAN, LARGEST_MEAN))

    @property
    def _eta(self) -> list[Any]:
        return [np.log(self.mean)]

    @property
    def ratio(self) -> float:
        """The variance over the mean."""
        return float(self.family.variance(self._eta) / self.family.mean(self._eta))

    @property
    def variance(self) -> float:
        """The variance of a count."""
        return self.mean * self.ratio

    def _each(self, function: Callable[[Array, list[Any]], Array], counts: Array) -> Array:
        return Counts(counts).tabulate(lambda distinct: [function(distinct, self._eta)])[0]

    def pmf(self, count: Any) -> Any:
        """The probability of exactly this count.

        Parameters
        ----------
        count : number or array
            Anything but a whole number from 0 up has the probability 0.

        Returns
        -------
        float or array

        Examples
        --------
        >>> round(cf.Poisson(2).pmf(0), 4)
        0.1353
        """
        counts = _numbers("count", count)
        possible = np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))
        with np.errstate(all="ignore"):
            return _in_kind(count, self._each(self.family.pmf, np.where(possible, counts, 0)) * possible)

    def cdf(self, count: Any) -> Any:
        """The probability of this count or a smaller one.

        Parameters
        ----------
        count : number or array
            The largest count to include.

        Returns
        -------
        float or array

        Examples
        --------
        >>> round(cf.Poisson(2).cdf(1), 4)
        0.406
        """
        counts = _numbers("count", count)
        found = self._each(self.family.cdf, np.where(counts == inf, 0, counts))
        return _in_kind(count, np.where(counts == inf, 1.0, found))

    def quantile(self, probability: Any) -> Any:
        """The least count whose `cdf` reaches the probability.

        Parameters
        ----------
        probability : number or array
            From 0 to 1. At 1 the count is infinite.

        Returns
        -------
        float or array

        Examples
        --------
        >>> cf.Poisson(2).quantile([0.5, 0.95]).tolist()
        [2.0, 5.0]
        """
        chances = _numbers("probability", probability)
        if ((chances < 0) | (chances > 1)).any():
            raise CountfitError("A probability lies from 0 to 1, as in quantile(0.95).")
        found = in_steps(lambda some: self.family.quantile(some, self._eta), np.nan_to_num(chances))
        return _in_kind(probability, np.where(chances == 0, 0.0, found))

    def draw(self, n: int = 1, seed: int = 0) -> Array:
        """Draw independent counts.

        Parameters
        ----------
        n : int
            How many.
        seed : int
            The same seed gives the same counts.

        Returns
        -------
        numpy.ndarray

        Examples
        --------
        >>> round(cf.Poisson(2).draw(10_000).mean())
        2
        """
        eta = np.broadcast_to(self._eta[0], require_count("n", n, MOST_ROWS))
        return self.family.draw([eta], np.random.default_rng(require_seed(seed))).astype(np.int64)

    def plot(self, ax: Any = None) -> "Figure":
        """Draw the probability of each count.

        Parameters
        ----------
        ax : matplotlib axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> cf.Poisson(2).plot().savefig("poisson.png")
        """
        return plot_distributions(self, ax=ax)


class Poisson(Distribution):
    """The distribution of counts whose variance is their mean.

    Parameters
    ----------
    mean : float
        The expected count.

    Examples
    --------
    >>> cf.Poisson(4).variance
    4.0
    """

    def __init__(self, mean: float) -> None:
        super().__init__(mean, families.Poisson())

    def __repr__(self) -> str:
        return f"Poisson(mean={self.mean:.6g})"


class NegativeBinomial(Distribution):
    """The distribution of counts that vary more than Poisson counts. Give one of theta, alpha and ratio.

    Parameters
    ----------
    mean : float
        The expected count.
    theta : float, optional
        The variance is mean + mean^2/theta.
    alpha : float, optional
        The variance is mean + alpha * mean^2. At 0 it is the Poisson.
    ratio : float, optional
        The variance is ratio * mean. At 1 it is the Poisson.

    Examples
    --------
    >>> round(cf.NegativeBinomial(6, theta=2).variance)
    24
    """

    def __init__(
        self,
        mean: float,
        *,
        theta: float | None = None,
        alpha: float | None = None,
        ratio: float | None = None,
    ) -> None:
        if sum(value is not None for value in (theta, alpha, ratio)) != 1:
            raise CountfitError(
                "Give exactly one of theta=, alpha= (1/theta) and ratio= (variance over mean)."
            )
        mean = _require_number("mean", mean, LEAST_MEAN, LARGEST_MEAN)
        if ratio is not None:
            alpha = (_require_number("ratio", ratio, 1, 1 + mean / LEAST_THETA) - 1) / mean
        elif alpha is not None:
            alpha = _require_number("alpha", alpha, 0, 1 / LEAST_THETA)
        if alpha is None:
            theta = _require_number("theta", theta, LEAST_THETA, inf)
        else:
            theta = 1 / alpha if alpha else inf
        super().__init__(mean, families.Poisson() if theta == inf else families.NegBin(theta=theta))
        if self.ratio > LARGEST_RATIO:
            raise CountfitError(f"The variance is over {LARGEST_RATIO:g} times the mean, which is the limit.")

    @property
    def theta(self) -> float:
        return self.family.parameters.get("theta", inf)

    @property
    def alpha(self) -> float:
        return 1 / self.theta

    def __repr__(self) -> str:
        return f"NegativeBinomial(mean={self.mean:.6g}, theta={self.theta:.6g})"


def plot_distributions(*values: Distribution, ax: Any = None) -> "Figure":
    """Draw the probabilities of several distributions over each other.

    Parameters
    ----------
    *values : Poisson or NegativeBinomial
        The distributions.
    ax : matplotlib axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> cf.plot_distributions(cf.Poisson(6), cf.NegativeBinomial(6, theta=2)).savefig("both.png")
    """
    from countfit.plots.draw.distributions import overlay  # late, as matplotlib is slow to load

    if not values or not all(isinstance(value, Distribution) for value in values):
        raise CountfitError(
            "Pass distributions, as in plot_distributions(Poisson(4), NegativeBinomial(4, theta=2))."
        )
    return overlay(values, [_describe(value) for value in values], ax)


def _describe(value: Distribution) -> str:
    return f"{capital(value.family.title)}: mean {value.mean:.4g}, variance {value.variance:.4g}"


def _require_number(name: str, value: Any, least: float, most: float) -> float:
    if not (isinstance(value, Real) and least <= float(value) <= most):
        raise CountfitError(f"{name} must be a number from {least:g} to {most:g}, not {quote(value)}.")
    return float(value)


def _numbers(name: str, given: Any) -> Array:
    try:
        return np.asarray(given, dtype=float).ravel()
    except (TypeError, ValueError):
        raise CountfitError(
            f"A {name} must be a number or an array of numbers, not {quote(given)}."
        ) from None


def _in_kind(given: Any, found: Array) -> Any:
    """In the shape of what was given, and missing where that is."""
    values = np.asarray(given, dtype=float)
    found = np.where(np.isnan(values), np.nan, found.reshape(values.shape))
    if isinstance(given, pd.Series):
        return pd.Series(found, given.index)
    return found if found.ndim else float(found)
