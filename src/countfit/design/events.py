"""fixest's i(): a factor whose reference levels have no column, whatever else is in the formula.

i(year, treated, ref = 2017) is the term i(year, ref = 2017):treated, and its coefficients are named as if
it were year:treated.
"""

from dataclasses import replace

import numpy as np

from countfit.data.columns import Factor, level_name
from countfit.data.matching import find_levels
from countfit.design.operands import Operand
from countfit.design.syntax import Call, Constant, Node, is_call, title
from countfit.errors import CountfitError
from countfit.phrases import quote

PARAMETERS = ("factor_var", "var", "ref")


def event_variables(call: Call) -> list[Node]:
    """The variables of the term that a call of i() stands for."""
    given = dict(call.options)
    free = [name for name in PARAMETERS if name not in given]
    given |= dict(zip(free, call.arguments, strict=False))
    if "var" in given and "ref" not in given and isinstance(given["var"], Constant):
        given["ref"] = given.pop("var")
    is_complete = "factor_var" in given and ("var" in given or "ref2" not in given)
    if not is_complete or len(call.arguments) > len(free) or given.keys() - {*PARAMETERS, "ref2"}:
        raise CountfitError(
            f"{quote(call.label)} has arguments that do not suit it. Write i(year, treated, ref = 2017) or "
            "i(f, ref = 'a'). To pool periods, write i(pmin(pmax(time, -5), 5), treated, ref = -1)."
        )

    def coded(variable: str, ref: str) -> Node:
        return Call("i", (given[variable],), (("ref", given[ref]),) if ref in given else ())

    partners = [coded("var", "ref2") if "ref2" in given else given["var"]] if "var" in given else []
    return [coded("factor_var", "ref"), *partners]


def event_factor(x: Operand, ref: Operand | None = None) -> Factor:
    """Several reference levels become one, with the name of the first."""
    found, given = x.factor(), None if ref is None else ref.constant()
    first, *others = given if isinstance(given, list) else [given]
    if others:
        values = found.levels
        if (place := find_levels(np.array([first]), values)[0]) < 0:  # these rows have only other levels
            added = (
                np.array([level_name(first)], dtype=object) if values.dtype == object else np.array([first])
            )
            place, values = len(values), np.append(values, added)
        merged = np.isin(found.codes, (places := find_levels(np.array(others), values))[places >= 0])
        found = replace(found, codes=np.where(merged, place, found.codes), levels=values)
    return replace(found, reference=first)


def reference_levels(node: Node) -> list[str]:
    """The names that `ref` gives, if it is written out."""
    ref = dict(node.options).get("ref") if isinstance(node, Call) and node.function == "i" else None
    listed = ref.arguments if isinstance(ref, Call) and ref.function == "c" else ()
    return [level_name(each.value) if isinstance(each, Constant) else each.label for each in listed]


def drops_reference(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "i" and bool(node.options)


def coded_name(node: Node) -> str:
    """A variable's part in the names of terms and coefficients."""
    return title(node.arguments[0] if isinstance(node, Call) and is_call(node, "i") else node)
