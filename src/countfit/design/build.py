"""The first pass over the data: usable rows, levels, rough means, and what the response looks like."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.data.columns import Factor
from countfit.data.frame import Frame
from countfit.data.table import Table
from countfit.data.text import audit_levels, first_non_number
from countfit.data.threads import add_all
from countfit.design.design import Design, Totals
from countfit.design.evaluate import numbers, variable
from countfit.design.eventless import REASON, fitted_rows, split_levels, tally_each
from countfit.design.learn import learn_states
from countfit.design.levels import Levels, Tally
from countfit.design.linear_predictor import LinearPredictor
from countfit.design.mask import check_response, over_columns
from countfit.design.operands import States
from countfit.design.spec import Spec
from countfit.design.splines import learn_basis
from countfit.design.syntax import Name, Node, title
from countfit.errors import CountfitError, RowError
from countfit.phrases import listing, plural, quote

ROWS_FOR_MEANS = 500


class _Numeric(NamedTuple):
    means: Array  # rough ones, of each of the variable's columns
    is_indicator: bool


def _is_zero_or_one(column: Any) -> bool:
    return column.ndim == 1 and column[0] in (0, 1) and bool(((column == 0) | (column == 1)).all())


@dataclass(frozen=True)
class _Findings:
    """One partition's share of the survey."""

    totals: dict[str, float]
    dropped: dict[str, int]
    gaps: dict[str, int]
    variables: dict[str, Tally | _Numeric]
    outcomes: Tally | None  # of a binary response held as text


def build_design(spec: Spec, table: Table) -> tuple[Design, list[str]]:
    """The model that the data define, and notes on the rows that it leaves out."""
    nodes = [
        spec.response,
        *filter(None, [spec.trials]),
        *spec.offsets,
        *spec.side_offsets,
        *spec.variables.values(),
    ]
    eventful, eventless = split_levels(spec, table)
    usable = partial(_rows_and_frequencies, spec, eventful)
    states = learn_states(nodes, table, usable)
    found: list[_Findings] = table.map(partial(_examine, spec, eventful, states, set()))
    kinds = {(name, isinstance(v, Tally)) for part in found for name, v in part.variables.items()}
    if mixed := {name for name, is_factor in kinds if (name, not is_factor) in kinds}:
        # Files are typed one by one. A column that is text in any of them is text in all.
        found = table.map(partial(_examine, spec, eventful, states, mixed))
    dropped = add_all(part.dropped for part in found)
    notes = _describe_dropped(dropped, add_all(part.gaps for part in found), eventless)
    totals = add_all(part.totals for part in found)
    if not totals["rows"]:
        reason = " ".join(notes) or "The data have none."
        raise CountfitError(f"No rows are left to fit. {reason} Check the columns used, or leave some out.")
    starts = tuple(accumulate((part.totals["count"] for part in found), initial=0.0))
    found = [part for part in found if part.totals["rows"]]
    levels, means, level_notes = _merge_variables(spec, found, table)
    notes += level_notes
    tallies = table.sum(partial(_tally_groupings, spec, eventful)) if spec.groupings else {}
    groupings = {name: Levels.merge(name, [tallies[name]]) for name in spec.groupings}
    outcomes = None
    if found[0].outcomes is not None:
        outcomes = _two_outcomes(spec, [part.outcomes for part in found if part.outcomes is not None])
        notes.append(
            f"The model is for the probability that {spec.response_name} is {quote(outcomes.names[1])}."
        )
    elif not totals["nonzero"]:
        raise CountfitError(
            f"The response {quote(spec.response_name)} is zero in all {plural(totals['rows'], 'row')} used, "
            "so nothing can be estimated. Check that it is the right column, or gather more data."
        )
    indicators = frozenset(
        name for name in means if all(getattr(part.variables[name], "is_indicator", False) for part in found)
    )
    bases = {
        term.basis.label: learn_basis(
            term,
            table,
            usable,
            states,
            term.by is not None and title(term.by) in means,
        )
        for term in spec.smooths
    }
    means |= {name: np.zeros(basis.width) for name, basis in bases.items()}
    notes += [term.remark for term in spec.smooths if term.remark]
    parts = {
        part: LinearPredictor(formula, levels, means, states, indicators, bases)
        for part, formula in spec.formulas.items()
    }
    all_totals = _all_totals(totals, dropped, starts, spec.relative_weights)
    return Design(spec, parts, groupings, eventless, outcomes, all_totals), notes


def _merge_variables(
    spec: Spec, found: list[_Findings], table: Table
) -> tuple[dict[str, Levels], dict[str, Array], list[str]]:
    """The factors' levels, the numeric variables' rough means, and notes on doubtful levels."""
    levels, means, notes = dict[str, Levels](), dict[str, Any](), list[str]()
    rows = sum(part.totals["rows"] for part in found)
    shares = [part.totals["rows"] / rows for part in found]
    for name, node in spec.plain_variables.items():
        pieces: list[Any] = [part.variables[name] for part in found]
        if tallies := [piece for piece in pieces if isinstance(piece, Tally)]:
            levels[name] = Levels.merge(name, tallies)
            notes += _vet_factor(levels[name], tallies[0].factor, node, table)
        else:
            means[name] = sum(piece.means * share for piece, share in zip(pieces, shares, strict=True))
    if "Intercept" in means:
        raise CountfitError(
            "A predictor called 'Intercept' would share that term's name. Rename or remove it."
        )
    return levels, means, notes


def _all_totals(
    totals: dict[str, float], dropped: dict[str, int], starts: tuple[float, ...], relative: bool
) -> Totals:
    unit = totals["weight"] / totals["count"] if relative else 1.0
    return Totals(
        rows=int(totals["rows"]),
        count=int(totals["count"]),
        weight=totals["weight"] / unit,
        nonzero=int(totals["nonzero"]),
        response=totals["response"] / unit,
        squares=totals["squares"] / unit,
        exposure=totals["exposure"] / unit,
        whole=not totals["fractional"],
        dropped={reason: rows for reason, rows in dropped.items() if rows},
        starts=starts,
        weight_unit=unit,
        design_effect=totals["weight_squares"] / totals["weight"] / unit if relative else 1.0,
    )


def _tally_groupings(spec: Spec, eventful: Mapping[str, Levels], whole: Frame) -> dict[str, Tally]:
    """In a pass of their own, which pools them as it goes: each partition may have a million levels."""
    frame, _, factors = fitted_rows(spec, eventful, whole)
    frequency = None if spec.frequency is None else numbers(Name(spec.frequency), frame, {})
    return tally_each(factors, frequency, frame)


def _rows_and_frequencies(spec: Spec, eventful: Mapping[str, Levels], whole: Frame) -> tuple[Frame, Array]:
    frame = fitted_rows(spec, eventful, whole)[0]
    return frame, np.ones(len(frame)) if spec.frequency is None else numbers(Name(spec.frequency), frame, {})


def _examine(
    spec: Spec, eventful: Mapping[str, Levels], states: States, as_text: set[str], whole: Frame
) -> _Findings:
    frame, usable, _ = fitted_rows(spec, eventful, whole)
    if not len(frame):
        return _Findings({"rows": 0, "count": 0}, usable.dropped, usable.gaps, {}, None)
    frequency = None if spec.frequency is None else numbers(Name(spec.frequency), frame, {})
    stride = len(frame) // ROWS_FOR_MEANS + 1
    some = frame.take(slice(None, None, stride)) if stride > 1 else frame

    def describe(node: Node) -> Tally | _Numeric:
        if isinstance(node, Name) and node.name in as_text:
            return Tally.of(replace(frame.factor(node.name), is_text=True), frequency)
        try:
            column = variable(node, some, states)
        except RowError:
            column = variable(node, frame, states)  # fails likewise, but names all the rows
        if isinstance(column, Factor):
            column = column if some is frame else variable(node, frame, states)
            assert isinstance(column, Factor)
            return Tally.of(column, frequency)
        is_indicator = _is_zero_or_one(column) and (
            some is frame or _is_zero_or_one(variable(node, frame, states))
        )
        return _Numeric(np.add.reduce(column.reshape(len(some), -1), dtype=float) / len(some), is_indicator)

    variables = dict(
        zip(
            spec.plain_variables, over_columns(describe, [*spec.plain_variables.values()], frame), strict=True
        )
    )
    response, outcomes = variable(spec.response, frame, states), None
    if spec.support.binary and isinstance(response, Factor) and response.levels.dtype.kind not in "fiub":
        outcomes, y = Tally.of(response, frequency), np.ones(len(frame))
    else:
        y = numbers(spec.response, frame, states)
    totals = _totals(spec, frame, y, frequency)
    return _Findings(totals, usable.dropped, usable.gaps, variables, outcomes)


def _totals(spec: Spec, frame: Frame, y: Array, frequency: Array | None) -> dict[str, float]:
    whole_numbers = check_response(spec, frame, y)
    weight, own = frequency, np.ones(1)
    if spec.weights is not None:
        own = numbers(Name(spec.weights), frame, {})
        weight = own * (1.0 if frequency is None else frequency)
    exposure = weight
    for node in [*map(Name, spec.exposures), *filter(None, [spec.trials])]:
        exposure = numbers(node, frame, {}) * (1.0 if exposure is None else exposure)
    return {
        "rows": len(frame),
        "count": len(frame) if frequency is None else float(frequency.sum()),
        "weight": len(frame) if weight is None else float(weight.sum()),
        "weight_squares": len(frame) if weight is None else float((weight * own).sum()),
        "nonzero": int(np.count_nonzero(y != 0)),
        "response": float(y.sum() if weight is None else y @ weight),
        "exposure": len(frame) if exposure is None else float(exposure.sum()),
        "fractional": int(not whole_numbers),
        "squares": float(y @ y if weight is None else (y * y) @ weight),
    }


def _describe_dropped(
    dropped: dict[str, int], gaps: dict[str, int], eventless: Mapping[str, Levels]
) -> list[str]:
    notes = []
    for reason, rows in dropped.items():
        detail = ""
        if reason == "missing values":
            detail = f" ({listing([f'{count:,} in {quote(name)}' for name, count in gaps.items()], 12)})"
        elif reason == REASON:
            groups = [
                f"{plural(len(values), 'level')} of {quote(name)}" for name, values in eventless.items()
            ]
            detail = f" ({listing(groups)})"
        if rows:
            notes.append(f"Dropped {plural(rows, 'row')} with {reason}{detail}.")
    return notes


def _vet_factor(levels: Levels, factor: Factor, node: Node, table: Table) -> list[str]:
    name = levels.name
    if factor.is_date:
        raise CountfitError(
            f"Column {quote(name)} holds dates or times. For a trend, write "
            f"as.numeric({node.label}); for an effect of each date, write factor({node.label})."
        )
    if len(levels) < 2:
        raise CountfitError(
            f"{quote(name)} has only one level, {quote(levels.names[0])}, in the rows used, so it has no "
            "effect to estimate. Remove it from the formula."
        )
    if not (factor.is_text and isinstance(node, Name)):
        return []
    if first_non_number(levels.names) is None and first_non_number(map(str, factor.levels)) is not None:
        # The cell that made this column text is in a dropped row, such as a row of units.
        levels = Levels(name, factor.levels, np.ones(len(factor.levels)))

    def rows_of(place: int) -> list[int]:

        def find(frame: Frame) -> list[int]:
            column = frame.factor(name)
            return frame.positions[(column.codes >= 0) & (levels.places(column) == place)][:5].tolist()

        return add_all(table.map(find))[:5]

    return audit_levels(name, levels.names, rows_of)


def _two_outcomes(spec: Spec, tallies: list[Tally]) -> Levels:
    outcomes = Levels.merge(spec.response_name, tallies)
    if len(outcomes) != 2:
        raise CountfitError(
            f"The response {quote(outcomes.name)} has {plural(len(outcomes), 'level')} "
            f"({listing(outcomes.names)}), but the binomial family needs two. Recode it as 0 and 1."
        )
    return outcomes
