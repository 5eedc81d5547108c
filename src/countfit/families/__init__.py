"""Families, links and zero parts: one row's distribution. This layer knows no matrices."""

from countfit.families.base import DispersedFamily, Family, Likelihood
from countfit.families.binomial import Binomial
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
    for family in (Poisson, QuasiPoisson, NegBin, NegBin1, GenPois, ComPois, Binomial, Gaussian)
}
WRAPPERS: dict[str, type[Wrapper]] = {
    str(wrapper.zeros): wrapper for wrapper in (Inflated, Hurdle, Truncated)
}

__all__ = [
    "FAMILIES",
    "WRAPPERS",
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
    "QuasiPoisson",
    "Truncated",
    "Wrapper",
]
