"""The true values that a simulation is given: the family's parameter and the coefficients."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf, isfinite
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from countfit.arguments import require_positive
from countfit.data.arrays import Array
from countfit.design.design import LatentTerm
from countfit.errors import CountfitError
from countfit.families import FAMILIES, DispersedFamily, Family, NegBin
from countfit.linalg import square_root
from countfit.phrases import listing, plural, quote, suggest

MODEL_OPTIONS = ("link", "exposure", "inflation", "hurdle", "dispersion", "truncated", "group_sd")


def stated_family(family: str | Family, parameters: Mapping[str, Any], has_dispersion_part: bool) -> Family:
    """The family with its parameter set, unless a dispersion formula gives that."""
    if not isinstance(family, Family):
        if not isinstance(family, str) or family not in FAMILIES:
            known = [name for name, each in FAMILIES.items() if each.has_likelihood]
            raise CountfitError(
                f"family={quote(family)} cannot be simulated. {suggest(family, known, 'families')}"
            )
        family = FAMILIES[family]()
    if not family.has_likelihood:
        raise CountfitError(
            "A quasi family has no distribution to draw from. For the same variance use family='genpois' "
            "with phi= the dispersion, or family='negbin1' with alpha= the dispersion minus 1."
        )
    own = _parameter_names(family)
    for name, value in parameters.items():
        if name not in own:
            takes = " or ".join(f"{each}=" for each in own) or "no parameter"
            hint = suggest(name, [*own, *MODEL_OPTIONS], "model's options")
            raise CountfitError(
                f"{name}= is not an option here: family={family.name!r} takes {takes}. {hint}"
            )
        if len(parameters) > 1 and set(parameters) <= set(own):
            raise CountfitError("Give theta= or alpha=, not both: alpha is 1/theta.")
        # An alpha of 0 and an infinite theta are the Poisson.
        is_limit = isinstance(value, Real) and (name, value) in (("alpha", 0), ("theta", inf))
        number = value if is_limit else require_positive(name, value)
        family = family.with_parameter(number if name == own[0] else 1 / number if number else inf)
    if isinstance(family, DispersedFamily) and (family.given is not None) == has_dispersion_part:
        if has_dispersion_part:
            raise CountfitError(f"dispersion= models {own[0]}, so leave out its fixed value.")
        raise CountfitError(
            f"family={family.name!r} needs its parameter, as in {own[0]}=2. "
            f"The variance is {family.variance_formula}."
        )
    return family


def _parameter_names(family: Family) -> list[str]:
    if isinstance(family, NegBin):
        return ["theta", "alpha"]
    return [] if family.parameter is None else [family.parameter]


def stated_coefficients(given: Any, terms: Sequence[str]) -> dict[str, float]:
    """A value for each term. Those that a mapping leaves out are zero."""
    if isinstance(given, Mapping | pd.Series):
        values = dict(given)
        for name in values:
            if name not in terms:
                raise CountfitError(f"The model has no term {quote(name)}. {suggest(name, terms, 'terms')}")
    else:
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise CountfitError(
                "coefficients must be a dict by term, such as {'x': 0.3}, or a list in order."
            )
        ordered = list(given)
        if len(ordered) != len(terms):
            raise CountfitError(
                f"The model has {plural(len(terms), 'coefficient')}, not {len(ordered)}: "
                f"{listing(terms, 14)}."
            )
        values = dict(zip(terms, ordered, strict=True))
    for name, value in values.items():
        if not (isinstance(value, Real) and isfinite(value)):
            raise CountfitError(
                f"The coefficient of {quote(name)} must be a finite number, not {quote(value)}."
            )
    return {term: float(values.get(term, 0.0)) for term in terms}


def stated_roots(given: Any, terms: Sequence[LatentTerm], prefix: Callable[[str], str]) -> list[Array]:
    """For each random term, a root L of the covariance L L' of its effects. Correlations left out are 0."""
    names = [prefix(term.part) + name for term in terms for name in term.components]
    if not isinstance(given, Mapping | pd.Series):
        given = {"group_sd": given}
    short = {
        prefix(t.part) + t.levels.name: f"{prefix(t.part)}sd(Intercept | {t.levels.name})" for t in terms
    }
    short |= {"group_sd": names[0]} if len(names) == 1 else {}
    values = {short.get(name, name): value for name, value in given.items()}
    deviations = [prefix(t.part) + name for t in terms for name, (j, k) in t.components.items() if j == k]
    if not set(deviations) <= set(values) <= set(names):
        example = ", ".join(f"{name!r}: 0.5" for name in names)
        raise CountfitError(f"group_sd= must name each standard deviation, as in group_sd={{{example}}}.")
    for name, value in values.items():
        low, high, allowed = (0, inf, "from 0 up") if name in deviations else (-1, 1, "from -1 to 1")
        if not (isinstance(value, Real) and low <= float(value) <= high and isfinite(value)):
            raise CountfitError(f"In group_sd=, {name} must be a number {allowed}, not {value!r}.")
    roots = []
    for term in terms:
        table = np.zeros((term.columns.width,) * 2)
        for name, (j, k) in term.components.items():
            table[j, k] = table[k, j] = values.get(prefix(term.part) + name, 0.0)
        sd = table.diagonal().copy()
        np.fill_diagonal(table, 1.0)
        if np.linalg.eigvalsh(table)[0] < -1e-9:
            raise CountfitError(f"No effects can have the correlations given for {quote(term.levels.name)}.")
        # The term's columns are centred, which moves the intercept that the user's deviation is of.
        uncentring = term.columns.uncentred(np.eye(len(sd)))
        roots.append(np.linalg.solve(uncentring, sd[:, None] * square_root(table)))
    return roots
