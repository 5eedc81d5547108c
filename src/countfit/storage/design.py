"""The "design" section: what turns new rows into the model's columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from countfit.design.basis import Keep, Pin, Residualise, Step
from countfit.design.coding import Design
from countfit.design.formula import expand
from countfit.design.levels import Levels
from countfit.design.model import Census, Model
from countfit.design.spec import DISPERSION, MEAN, ZERO, Spec, Support
from countfit.design.syntax import title
from countfit.design.transforms import MAX_DEGREE, MAX_SPLINE_COLUMNS, State
from countfit.storage.old_formulas import upgrade_formulas
from countfit.storage.values import (
    Fields,
    exactly,
    optional,
    read_array,
    read_count,
    read_number,
    read_numbers,
    read_positions,
    read_text,
    read_texts,
    require,
    write_array,
    write_number,
)

ROLES = ("exposure", "weights", "frequency", "cluster")
LEVEL_TYPES = {"b": "boolean", "i": "integer", "u": "integer", "f": "number"}


def write_design(model: Model) -> Fields:
    spec, design = model.spec, model.designs[MEAN]
    return {
        "formulas": [
            {"part": part, "text": formula.text, "dot": list(formula.others)}
            for part, formula in spec.formulas.items()
        ],
        "formula_rules": 2,
        "roles": {role: getattr(spec, role) for role in ROLES},
        "log_link": spec.log_link,
        "response": {
            "lowest": write_number(spec.support.lowest),
            "whole": spec.support.whole,
            "binary": spec.support.binary,
            "outcomes": optional(_write_levels, model.outcomes),
        },
        "factors": [_write_levels(levels) for levels in design.levels.values()],
        "numeric": [
            {"name": name, "centres": list(map(write_number, means))} for name, means in design.means.items()
        ],
        "transforms": {call: _write_state(state) for call, state in design.states.items()},
        # Clusters that serve only the errors are left out: predictions do not need their names.
        "groupings": [_write_levels(model.groupings[title(node)]) for node in spec.formula.groupings],
        "eventless": [_write_levels(levels) for levels in model.eventless.values()],
        "totals": _write_census(model.census),
        "steps": [_write_step(step) for step in model.steps],
    }


def read_design(fields: Fields, coefficient_count: int) -> Model:
    fields = fields if "formula_rules" in fields else upgrade_formulas(fields)
    response, formulas = fields["response"], {}
    for each in fields["formulas"]:
        part = each["part"]
        require(part in (MEAN, ZERO, DISPERSION), "a part is not known")
        formulas[part] = expand(read_text(each["text"]), tuple(read_texts(each["dot"])), part != MEAN)
    support = Support(
        read_number(response["lowest"]), exactly(bool, response["whole"]), exactly(bool, response["binary"])
    )
    roles = {role: optional(read_text, fields["roles"][role]) for role in ROLES}
    spec = Spec(formulas, support, exactly(bool, fields["log_link"]), **roles)
    factors = _by_name(fields["factors"])
    centres = {read_text(each["name"]): read_numbers(each["centres"]) for each in fields["numeric"]}
    states = {call: _read_state(state) for call, state in fields["transforms"].items()}
    designs = {part: Design(formula, factors, centres, states) for part, formula in formulas.items()}
    require(sum(d.width for d in designs.values()) == coefficient_count, "the terms are not the formula's")
    model = Model(
        spec,
        designs,
        _by_name(fields["groupings"]),
        _by_name(fields["eventless"]),
        optional(_read_levels, response["outcomes"]),
        _read_census(fields["totals"]),
    )
    widths = {part: designs[part].width if part in designs else 1 for part in (MEAN, ZERO, DISPERSION)}
    steps, working = [], dict(widths)
    for each in fields["steps"]:
        part = each["part"]
        steps.append(step := _read_step(each, widths[part], working[part], sum(map(len, model.absorbed))))
        working[part] = len(step.columns) if isinstance(step, Keep) else working[part]
    return replace(model, steps=tuple(steps))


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


def _write_census(census: Census) -> Fields:
    return {
        "rows": census.rows,
        "observations": census.count,
        "nonzero": census.nonzero,
        "weight": write_number(census.weight),
        "response": write_number(census.response),
        "response_squares": write_number(census.squares),
        "exposure": write_number(census.exposure),
        "whole": census.whole,
        "dropped": [{"reason": reason, "rows": int(rows)} for reason, rows in census.dropped.items()],
    }


def _read_census(fields: Fields) -> Census:
    return Census(
        rows=read_count(fields["rows"]),
        count=read_count(fields["observations"]),
        nonzero=read_count(fields["nonzero"]),
        weight=read_number(fields["weight"]),
        response=read_number(fields["response"]),
        squares=read_number(fields["response_squares"]),
        exposure=read_number(fields["exposure"]),
        whole=exactly(bool, fields["whole"]),
        dropped={read_text(each["reason"]): read_count(each["rows"]) for each in fields["dropped"]},
        starts=(0.0,),
    )


def _write_step(step: Step) -> Fields:
    if isinstance(step, Keep):
        lost = None if step.lost is None else step.lost.tolist()
        return {"step": "keep", "part": step.part, "columns": step.columns.tolist(), "lost": lost}
    if isinstance(step, Residualise):
        return {
            "step": "residualise",
            "part": step.part,
            "columns": step.columns.tolist(),
            "recipes": write_array(step.recipes),
            "subtracted": write_array(step.hidden),
            "effects": optional(write_array, step.effects),
        }
    return {
        "step": "pin",
        "part": step.part,
        "direction": write_array(step.direction),
        "tolerance": write_number(step.tolerance),
        "limits": write_array(step.limits),
        "effects": optional(write_array, step.effects),
    }


def _read_step(fields: Fields, width: int, working: int, effect_count: int) -> Step:
    """`width` counts the part's coefficients, and `working` its columns before this step."""
    kind, part = fields["step"], fields["part"]
    if kind == "pin":
        return Pin(
            part,
            read_array(fields["direction"], working),
            read_number(fields["tolerance"]),
            read_array(fields["limits"], width),
            optional(read_array, fields["effects"], effect_count),
        )
    columns = read_positions(fields["columns"], working)
    if kind == "keep":
        return Keep(part, columns, optional(read_positions, fields["lost"], width))
    require(kind == "residualise", "a step is not known")
    return Residualise(
        part,
        columns,
        read_array(fields["recipes"], working, len(columns)),
        read_array(fields["subtracted"], len(columns)),
        optional(read_array, fields["effects"], effect_count, len(columns)),
    )
