"""An event study's coefficients along time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.columns import level_name
from countfit.design.events import reference_levels
from countfit.design.spec import MEAN
from countfit.design.syntax import Call, is_call
from countfit.design.terms import CodedTerm
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.combinations import is_arbitrary
from countfit.inference.intervals import coefficient_table
from countfit.phrases import quote, suggest
from countfit.present.labels import labels_of


@dataclass(frozen=True)
class EventStudy:
    time: str
    quantity: str
    is_ratio: bool
    reference: str
    series: dict[str, pd.DataFrame]  # by period, in order: label, estimate, lower, upper, is_reference


def _event_term(analysis: Analysis, name: str | None) -> CodedTerm:
    """By default the first term made by i(), with interactions before the others."""
    linear = analysis.design.parts[MEAN]
    terms = [term for term in linear.terms if any(term.skipped)]
    known = {term.name: term for term in terms}
    if name is None:
        made = (term for term in terms if is_call(linear.formula.variables[term.variables[0]], "i"))
        if found := max(made, key=lambda term: len(term.variables) > 1, default=None):
            return found
        raise CountfitError(
            "The event plot needs a term such as i(year, treated, ref = 2017), or term= to name another."
        )
    if not isinstance(name, str) or name not in known:
        raise CountfitError(f"{quote(name)} is not a term with a reference. {suggest(name, known, 'terms')}")
    return known[name]


@np.errstate(all="ignore")
def event_study(analysis: Analysis, name: str | None, level: float) -> EventStudy:
    linear, labels, term = analysis.design.parts[MEAN], labels_of(analysis), _event_term(analysis, name)
    k = term.skipped.index(1)
    variable, ratio = term.variables[k], analysis.family.link.ratio
    periods = linear.levels[variable].names
    table = coefficient_table(analysis, level, None).frame()[["estimate", "lower", "upper"]]
    table.iloc[np.flatnonzero(is_arbitrary(analysis.fitted.parts[MEAN]))] = np.nan
    pieces: dict[tuple[int, ...], dict[str, int]] = {}
    for column, cell in zip(term.columns, term.cells, strict=True):
        pieces.setdefault(cell[:k] + cell[k + 1 :], {})[periods[cell[k]]] = column
    references, series = _references(analysis, variable), {}
    for cell, columns in pieces.items():
        own = table.iloc[list(columns.values())].set_axis(list(columns))
        own = own.reindex(_in_order(analysis, variable, [*references, *columns]), fill_value=0.0)
        others = zip(term.variables[:k] + term.variables[k + 1 :], cell, strict=True)
        title = ", ".join(labels.piece(linear, *each) for each in others)
        series[title] = (np.exp(own) if ratio else own).assign(
            label=[labels.level(variable, period) for period in own.index],
            is_reference=own.index.isin(references),
        )
    reference = " and ".join(labels.level(variable, each) for each in references)
    return EventStudy(labels.with_unit(variable), ratio or "difference", ratio is not None, reference, series)


def as_numbers(names: Any) -> Array:
    """The names as numbers, or all NaN if any is not a number."""
    values = pd.to_numeric(np.array(names, dtype=object), errors="coerce").astype(float)
    return values if np.isfinite(values).all() else np.full(len(values), np.nan)


def _references(analysis: Analysis, variable: str) -> list[str]:
    """The reference periods, without a code such as -1000 that marks rows which were never treated."""
    linear = analysis.design.parts[MEAN]
    first, *periods = linear.levels[variable].names
    listed = reference_levels(linear.formula.variables[variable]) or [first]
    listed, times = [first, *listed[1:]], as_numbers([*periods, *listed[1:], first])
    own, others = np.r_[times[-1], times[len(periods) : -1]], times[: len(periods)]
    reach = np.ptp(others) / 2 + 1
    is_far = (own < others.min() - reach) | (own > others.max() + reach)
    return [name for name, far in zip(listed, is_far, strict=True) if not far or is_far.all()]


def _in_order(analysis: Analysis, variable: str, periods: list[str]) -> list[str]:
    if not np.isnan(times := as_numbers(periods)).any():
        return [periods[k] for k in np.argsort(times)]
    node = analysis.design.spec.variables[variable]
    key = Call("as.factor", node.arguments[:1]).label if isinstance(node, Call) else ""
    order = [level_name(each) for each in analysis.design.states.get(key, {}).get("levels", [])]
    return sorted(periods, key=order.index) if set(periods) <= set(order) else periods
