"""The "design" section: what turns new rows into the model's columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from countfit.design.design import Design, Totals
from countfit.design.formula import expand
from countfit.design.levels import Levels
from countfit.design.linear_predictor import LinearPredictor
from countfit.design.spec import DISPERSION, MEAN, ZERO, Spec, Support, has_trials
from countfit.design.splines import SmoothBasis, Spline
from countfit.design.transforms import MAX_DEGREE, MAX_SPLINE_COLUMNS, State
from countfit.storage.values import (
    Fields,
    exactly,
    optional,
    read_array,
    read_count,
    read_number,
    read_numbers,
    read_text,
    read_texts,
    require,
    write_array,
    write_number,
    write_numbers,
)

ROLES = ("exposure", "weights", "frequency")
LEVEL_TYPES = {"b": "boolean", "i": "integer", "u": "integer", "f": "number"}


def write_design(design: Design) -> Fields:
    spec, linear = design.spec, design.parts[MEAN]
    return {
        "formulas": [
            {"part": part, "text": formula.text, "dot": list(formula.others)}
            for part, formula in spec.formulas.items()
        ],
        "roles": {role: getattr(spec, role) for role in ROLES},
        "log_link": spec.log_link,
        "exposed_zeros": spec.exposed_zeros,
        "indicators": sorted(linear.indicators),
        "response": {
            "lowest": write_number(spec.support.lowest),
            "whole": spec.support.whole,
            "binary": spec.support.binary,
            "outcomes": optional(_write_levels, design.outcomes),
        },
        "factors": [_write_levels(levels) for levels in linear.levels.values()],
        "numeric": [
            {"name": name, "centres": list(map(write_number, means))} for name, means in linear.means.items()
        ],
        "transforms": {call: _write_state(state) for call, state in linear.states.items()},
        # Clusters that serve only the errors are left out: predictions do not need their names.
        "groupings": [
            _write_levels(levels) for levels in {t.levels.name: t.levels for t in design.latent}.values()
        ],
        "eventless": [_write_levels(levels) for levels in design.eventless.values()],
        "smooths": {name: _write_basis(basis) for name, basis in linear.bases.items()},
        "totals": _write_totals(design.totals),
    }


def read_design(fields: Fields, coefficient_count: int) -> Design:
    response, formulas = fields["response"], {}
    for each in fields["formulas"]:
        part = each["part"]
        require(part in (MEAN, ZERO, DISPERSION), "a part is not known")
        formulas[part] = expand(read_text(each["text"]), tuple(read_texts(each["dot"])), part != MEAN)
    support = Support(
        read_number(response["lowest"]),
        exactly(bool, response["whole"]),
        exactly(bool, response["binary"]),
        has_trials(formulas[MEAN]),
    )
    roles: Fields = {role: optional(read_text, fields["roles"][role]) for role in ROLES}
    spec = Spec(
        formulas,
        support,
        exactly(bool, fields["log_link"]),
        exposed_zeros=exactly(bool, fields["exposed_zeros"]),
        **roles,
    )
    factors = _by_name(fields["factors"])
    centres = {read_text(each["name"]): read_numbers(each["centres"]) for each in fields["numeric"]}
    states = {call: _read_state(state) for call, state in fields["transforms"].items()}
    indicators = frozenset(read_texts(fields["indicators"]))
    bases = {name: _read_basis(own) for name, own in fields["smooths"].items()}
    parts = {
        part: LinearPredictor(formula, factors, centres, states, indicators, bases)
        for part, formula in formulas.items()
    }
    require(
        sum(d.named_width for d in parts.values()) == coefficient_count, "the terms are not the formula's"
    )
    return Design(
        spec,
        parts,
        _by_name(fields["groupings"]),
        _by_name(fields["eventless"]),
        optional(_read_levels, response["outcomes"]),
        _read_totals(fields["totals"]),
    )


def _write_basis(basis: SmoothBasis) -> Fields:
    splines = [
        {
            "knots": write_numbers(own.knots),
            "cyclic": own.is_cyclic,
            "values": write_array(own.values),
            "roughness": write_numbers(own.roughness),
        }
        for own in basis.splines
    ]
    return {"splines": splines, "centres": write_numbers(basis.centres), "constant": basis.has_constant}


def _read_basis(fields: Fields) -> SmoothBasis:
    splines = []
    for own in fields["splines"]:
        knots, is_cyclic = read_numbers(own["knots"]), exactly(bool, own["cyclic"])
        count = len(knots) - is_cyclic
        splines.append(
            Spline(
                knots,
                is_cyclic,
                read_array(own["values"], count, count),
                read_numbers(own["roughness"]).reshape(count),
            )
        )
    return SmoothBasis(splines, read_numbers(fields["centres"]), exactly(bool, fields["constant"]))


def _write_levels(levels: Levels) -> Fields:
    kind = LEVEL_TYPES.get(levels.values.dtype.kind, "text")
    values = levels.values.tolist()
    return {
        "name": levels.name,
        "type": kind,
        "levels": list(map(write_number, values)) if kind == "number" else values,
    }


def _read_levels(fields: Fields) -> Levels:
    kind, listed = fields["type"], fields["levels"]
    if kind == "number":
        values = read_numbers(listed)
    else:
        held = {"text": str, "integer": int, "boolean": bool}[kind]
        # Objects, so that a long name does not widen all the others and a huge ID is not rounded.
        values = np.array([exactly(held, value) for value in listed], dtype=bool if held is bool else object)
        if held is int:
            values = values.astype(np.uint64 if max(listed) >= 2**63 else np.int64)
    levels = Levels(read_text(fields["name"]), values, np.ones(len(values)))  # only fitting uses the counts
    require(len(levels), "a factor has no levels")
    return levels


def _by_name(listed: list[Fields]) -> dict[str, Levels]:
    return {levels.name: levels for levels in map(_read_levels, listed)}


def _write_state(state: State) -> Fields:
    return {key: np.asarray(value).tolist() for key, value in state.items()}


def _read_state(fields: Mapping[str, Any]) -> State:
    state: State = {}
    for key, value in fields.items():
        if key in ("center", "scale", "unit"):
            state[key] = read_number(value)
        elif key in ("natural", "intercept", "is_factor", "is_text", "is_logical"):
            state[key] = exactly(bool, value)
        elif key == "means":
            state[key] = read_text(value)
        elif key in ("levels", "fitted"):
            require(all(type(level) in (str, int, float, bool) for level in value), "a level is not a value")
            state[key] = exactly(list, value)
        elif key == "basis":
            state[key] = [read_numbers(row).tolist() for row in exactly(list, value)]
        elif key == "degree":
            state[key] = read_count(value)
            require(value <= MAX_DEGREE, "a degree is too high")
        else:
            state[key] = read_numbers(value).tolist()
            require(key in ("shifts", "norms", "knots", "values"), "a transform is not known")
            require(len(value) <= MAX_SPLINE_COLUMNS + 2 * (MAX_DEGREE + 1), "a transform is too large")
    return state


def _write_totals(totals: Totals) -> Fields:
    return {
        "rows": totals.rows,
        "observations": totals.count,
        "nonzero": totals.nonzero,
        "weight": write_number(totals.weight),
        "design_effect": write_number(totals.design_effect),
        "response": write_number(totals.response),
        "response_squares": write_number(totals.squares),
        "exposure": write_number(totals.exposure),
        "whole": totals.whole,
        "dropped": [{"reason": reason, "rows": int(rows)} for reason, rows in totals.dropped.items()],
    }


def _read_totals(fields: Fields) -> Totals:
    return Totals(
        rows=read_count(fields["rows"]),
        count=read_count(fields["observations"]),
        nonzero=read_count(fields["nonzero"]),
        weight=read_number(fields["weight"]),
        design_effect=read_number(fields.get("design_effect", 1.0)),
        response=read_number(fields["response"]),
        squares=read_number(fields["response_squares"]),
        exposure=read_number(fields["exposure"]),
        whole=exactly(bool, fields["whole"]),
        dropped={read_text(each["reason"]): read_count(each["rows"]) for each in fields["dropped"]},
    )
