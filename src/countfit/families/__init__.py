"""Families, links and zero parts: one row's distribution. This layer knows no matrices."""

from typing import NamedTuple

from countfit.families.base import DispersedFamily, Family, Likelihood
from countfit.families.betabinomial import BetaBinomial
from countfit.families.binomial import Binomial, OutOfTotal, QuasiBinomial
from countfit.families.compois import ComPois
from countfit.families.gaussian import Gaussian
from countfit.families.genpois import GenPois
from countfit.families.negbin import NegBin
from countfit.families.negbin1 import NegBin1
from countfit.families.poisson import Poisson, QuasiPoisson
from countfit.families.zeros import Hurdle, Inflated, Truncated, Wrapper

# A family listed here can be fitted by name, and is put through every property test.
FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Poisson,
        QuasiPoisson,
        NegBin,
        NegBin1,
        GenPois,
        ComPois,
        Binomial,
        QuasiBinomial,
        BetaBinomial,
        Gaussian,
    )
}
WRAPPERS: dict[str, type[Wrapper]] = {
    str(wrapper.zeros): wrapper for wrapper in (Inflated, Hurdle, Truncated)
}

__all__ = [
    "FAMILIES",
    "WRAPPERS",
    "BetaBinomial",
    "Binomial",
    "ComPois",
    "DispersedFamily",
    "Family",
    "Gaussian",
    "GenPois",
    "Hurdle",
    "Inflated",
    "Likelihood",
    "NegBin",
    "NegBin1",
    "Poisson",
    "QuasiBinomial",
    "QuasiPoisson",
    "Truncated",
    "Wrapper",
]


class Relatives(NamedTuple):
    """The families among which "auto" chooses."""

    plain: Family
    overdispersed: Family
    quasi: Family


def relatives(family: Family) -> Relatives:
    """With the same link, for the same kind of response."""
    if not isinstance(family, OutOfTotal):
        return Relatives(*(kind(link=family.link) for kind in (Poisson, NegBin, QuasiPoisson)))
    kinds = Binomial, BetaBinomial, QuasiBinomial
    return Relatives(*(kind(link=family.link, has_trials=family.has_trials) for kind in kinds))
