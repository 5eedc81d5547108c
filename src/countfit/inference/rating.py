"""A rating table: each level's relativity, beside the experience that it rests on.

Relativities are ratios of adjusted rates, so they describe the whole expected response, whatever the link
and however many parts the model has.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.columns import level_name
from countfit.data.matching import find_levels
from countfit.design.block import Block
from countfit.design.design import Design
from countfit.design.formula import columns_in
from countfit.design.levels import Levels
from countfit.design.spec import MEAN, ZERO
from countfit.design.syntax import Name
from countfit.design.usage import banded_columns, factor_columns
from countfit.errors import CountfitError
from countfit.families.links import IDENTITY
from countfit.inference.analysis import Analysis
from countfit.inference.averages import Population
from countfit.inference.delta import Estimates
from countfit.inference.holdout import experience
from countfit.inference.known_levels import exposure_of
from countfit.inference.margins import Margins
from countfit.inference.scores import EXPERIENCE
from countfit.model.fitted import NOTHING, FittedModel
from countfit.phrases import listing, quote, suggest

BASE = "(base rate)"
MOST_CELLS = 500  # of interacting factors; each takes a pass over the rows
BALANCED = 5e-5  # a smaller relative gap between totals is rounding


def rating_factors(design: Design) -> dict[str, Levels]:
    """By variable: the factors, and the columns of zeros and ones."""
    linear, found = design.parts[MEAN], {}
    for name, node in design.spec.variables.items():
        if name in linear.levels:
            found[name] = linear.levels[name]
        elif name in linear.indicators and isinstance(node, Name):
            found[name] = Levels(name, np.arange(2), np.ones(2))
    return found


def rating_table(
    analysis: Analysis, base: Any, level: float
) -> tuple[pd.DataFrame, list[tuple[tuple[str, ...], tuple[str, ...]]]]:
    """The table, and for each row after the first its variables and their levels."""
    design, factors = analysis.design, rating_factors(analysis.design)
    columns, joint = _column_names(design, factors), _interacting(design, factors)
    sets: list[tuple[str, ...]] = [(name,) for name in factors]
    sets += [names for names in joint if math.prod(len(factors[name]) for name in names) <= MOST_CELLS]
    totals = analysis.rows.sum(partial(_totals, analysis.fitted, factors, [(), *sets]))
    bases = _base_levels(base, factors, columns, totals)
    margins = Margins(analysis, level)
    population = Population(analysis, margins.averager("rate"))
    delta, link = margins.delta, analysis.family.link

    def scenario(names: Iterable[str], cell: Iterable[int]) -> dict[str, Any]:
        return {name: factors[name].values.tolist()[k] for name, k in zip(names, cell, strict=True)}

    pieces = [
        delta.means(
            population.under([scenario(factors, bases.values())]), link if link.power is None else IDENTITY
        )
    ]
    keys, whole = [], factor_columns(design) | banded_columns(design)
    for names in sets:
        shape = [len(factors[name]) for name in names]
        cells, place = list(np.ndindex(*shape)), np.ravel_multi_index([bases[name] for name in names], shape)
        if len(names) == 1 and whole.get(columns[names[0]]) is factors[names[0]]:
            rates = population.by_level(columns[names[0]], factors[names[0]], {})
        else:
            rates = population.under([scenario(names, cell) for cell in cells])
        found = delta.ratios(rates, rates[[place] * len(cells)])
        for name in ("estimate", "lower", "upper"):
            found.columns[name][place] = 1.0
        pieces.append(found._replace(columns={name: found.columns[name] for name in pieces[0].columns}))
        keys += [(names, levels) for levels in product(*(factors[name].names for name in names))]
    index = [
        (BASE, ""),
        *((":".join(map(columns.__getitem__, names)), ":".join(levels)) for names, levels in keys),
    ]
    result = delta.table(Estimates.join(pieces), [" ".join(key).strip() for key in index], "level")
    unit = design.totals.weight_unit * design.weight_shrinkage
    sums = np.concatenate([totals[names] for names in [(), *sets]]) * [1, unit, unit, unit]
    table = pd.DataFrame(sums, _index(index), EXPERIENCE).astype({"rows": int})
    table = table.assign(**{name: result.columns[name] for name in ("estimate", "lower", "upper")})
    table.attrs["method"] = result.method.rpartition("; z tests")[0] or result.method
    table.attrs["base"] = {columns[name]: factors[name].names[place] for name, place in bases.items()}
    notes = [*_on_balance(*sums[0, 2:]), *_on_use(analysis, columns, joint, sets), *result.notes]
    table.attrs["notes"] = notes
    return table, keys


def _index(keys: list[tuple[str, str]]) -> pd.MultiIndex:
    """With factors numbered as they come, so that pandas finds them in order."""
    codes, levels = zip(
        *(pd.factorize(np.array(own, dtype=object)) for own in zip(*keys, strict=True)), strict=True
    )
    return pd.MultiIndex(list(map(list, levels)), codes, names=["factor", "level"])


def _column_names(design: Design, factors: Mapping[str, Levels]) -> dict[str, str]:
    """A factor goes by its column's name, unless it has several or shares it with another factor."""
    sources = {name: columns_in([design.spec.variables[name]]) for name in factors}
    uses = Counter(column for own in sources.values() for column in own)
    return {name: own[0] if len(own) == uses[own[0]] == 1 else name for name, own in sources.items()}


def _interacting(design: Design, factors: Mapping[str, Levels]) -> list[tuple[str, ...]]:
    """The sets of factors that interactions tie together."""
    sets: list[set[str]] = []
    for term in (term for linear in design.parts.values() for term in linear.all_terms):
        if len(names := factors.keys() & term.variables) > 1:
            sets = [
                *(own for own in sets if not own & names),
                names.union(*(own for own in sets if own & names)),
            ]
    return [tuple(name for name in factors if name in own) for own in sets]


def _totals(
    fitted: FittedModel, factors: Mapping[str, Levels], sets: Sequence[tuple[str, ...]], block: Block
) -> dict[tuple[str, ...], Array]:
    block.frame.store.require_unchanged()
    design, mean = fitted.design, fitted.distribution.mean(fitted.predictors(block))
    columns = experience(block, exposure_of(design, block), np.where(abs(mean) < NOTHING, 0.0, mean)).values()
    linears = {name: linear for linear in design.parts.values() for name in linear.formula.all_variables}
    codes = {name: linears[name].values(name, block.frame).ravel().astype(np.intp) for name in factors}
    found = {}
    for names in sets:
        cells, size = np.zeros(len(block), dtype=np.intp), 1
        for name in names:
            cells, size = cells * len(factors[name]) + codes[name], size * len(factors[name])
        found[names] = np.column_stack([np.bincount(cells, column, size) for column in columns])
    return found


def _base_levels(
    base: Any,
    factors: Mapping[str, Levels],
    columns: Mapping[str, str],
    totals: Mapping[tuple[str, ...], Array],
) -> dict[str, int]:
    if isinstance(base, str) and base == "exposure":
        # Nothing can be compared with a level that has no events.
        return {name: int(np.argmax(totals[name,][:, 1] * (totals[name,][:, 2] != 0))) for name in factors}
    if not isinstance(base, Mapping | None):
        raise CountfitError(
            f"base= takes 'exposure', or levels by factor as in {{'region': 'north'}}, not {quote(base)}."
        )
    places, known = dict.fromkeys(factors, 0), {column: name for name, column in columns.items()}
    for key, value in (base or {}).items():
        if (name := known.get(key, str(key))) not in factors:
            raise CountfitError(
                f"base= names {quote(key)}, which is not a factor of the model. "
                f"{suggest(key, known, 'factors')}"
            )
        places[name] = int(find_levels(np.array([level_name(value)], dtype=object), factors[name].values)[0])
        if places[name] < 0:
            raise CountfitError(
                f"{quote(key)} has no level {quote(value)}. {suggest(value, factors[name].names, 'levels')}"
            )
    return places


def _on_balance(observed: float, expected: float) -> list[str]:
    if not abs(expected - observed) > BALANCED * abs(observed) > 0:
        return []
    gap = 100 * (expected / observed - 1)
    return [
        f"The expected total, {expected:,.1f}, is {abs(gap):,.3g}% {'above' if gap > 0 else 'below'} the "
        f"observed {observed:,.10g}. A plain Poisson model holds the two equal, but this one does not. "
        f"To balance them, multiply the base rate by {observed / expected:.5f}."
    ]


def _on_use(
    analysis: Analysis,
    columns: Mapping[str, str],
    joint: Sequence[tuple[str, ...]],
    sets: Sequence[tuple[str, ...]],
) -> list[str]:
    """Where the base rate times the relativities is not a row's predicted rate."""
    design, notes = analysis.design, []
    for names in joint:
        own = [columns[name] for name in names]
        cells = (
            f"Price with the rows for {':'.join(own)}."
            if names in sets
            else f"They have over {MOST_CELLS} combinations, so price with predict()."
        )
        notes.append(
            f"{listing(own)} interact, so the relativities of each are averaged over the others. {cells}"
        )
    others = columns_in(node for name, node in design.spec.variables.items() if name not in columns)
    if others := others + list(dict.fromkeys(term.levels.name for term in design.latent)):
        notes.append(
            f"The base rate is averaged over {listing(others)}, which the table has no levels for. predict() "
            "gives each row's own rate, and cut() makes bands of a number."
        )
    if not design.spec.log_link or analysis.asked.is_truncated or design.linear(ZERO).terms:
        notes.append(
            "This model is not a product of relativities, so they are averages. Price with predict()."
        )
    return notes
