"""A family, and any zero part around it, as fields."""

from typing import Any

from countfit.errors import CountfitError
from countfit.families import FAMILIES, WRAPPERS, DispersedFamily, Family, Likelihood
from countfit.families.links import LOGIT, link_named
from countfit.storage.values import Fields, optional, read_number, require, write_number


def _parameters(kind: type[Family]) -> list[str]:
    if issubclass(kind, DispersedFamily):
        return [kind.parameter, "standard_error"]
    return [] if kind.parameter is None else [kind.parameter]


def write_family(family: Family) -> Fields:
    if FAMILIES.get(family.name) is not type(family):
        raise CountfitError(
            f"The family {type(family).__name__} is not countfit's, so it cannot be saved. Pickle the fit."
        )
    values = {name: optional(write_number, getattr(family, name)) for name in _parameters(type(family))}
    return {
        "name": family.name,
        "link": family.link.name,
        **values,
        **({"trials": True} if family.support.has_trials else {}),
    }


def read_family(fields: Fields) -> Family:
    kind = FAMILIES[fields["name"]]
    require(fields["link"] in kind.links, "the link is not the family's")
    values: dict[str, Any] = {name: optional(read_number, fields[name]) for name in _parameters(kind)}
    family = kind(link=link_named(fields["link"]), **values)
    return family.for_trials() if "trials" in fields else family


def write_likelihood(likelihood: Likelihood) -> Fields:
    return {
        **write_family(likelihood.family),
        "zeros": likelihood.zeros,
        "zero_link": getattr(likelihood, "zero_link", LOGIT).name,
    }


def read_likelihood(fields: Fields) -> Likelihood:
    family = read_family(fields)
    return (
        family
        if fields["zeros"] is None
        else WRAPPERS[fields["zeros"]](family, link_named(fields["zero_link"]))
    )
