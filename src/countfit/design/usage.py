"""How the data's columns enter a model: as factors, smoothly, or in steps."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from countfit.design.design import Design
from countfit.design.formula import columns_in
from countfit.design.functions import arguments, factor_source
from countfit.design.levels import Levels
from countfit.design.operands import level_array
from countfit.design.operators import COMPARISONS
from countfit.design.spec import MEAN
from countfit.design.syntax import Call, Chain, Name, Node, children, is_call, walk
from countfit.design.terms import CodedTerm

# These sort a column's values into bands with names of their own. factor() does when it is given labels.
BAND_FUNCTIONS = ("cut", "ifelse", "factor", "format", "weekdays", "months")
STEP_FUNCTIONS = (
    "floor", "ceiling", "trunc", "round", "np.round", "sign", "as.integer", "as.logical", "!", "as.Date",
    "cut", "format", "weekdays", "months",
)  # fmt: skip
STEP_OPERATORS = ("%%", "%/%", "%in%", "&", "|", *COMPARISONS)
# By the function or the format that takes them from a date.
DATE_PARTS = {
    "weekdays": "weekday", "%a": "weekday", "%A": "weekday", "%u": "weekday", "%w": "weekday",
    "months": "month", "%b": "month", "%B": "month", "%m": "month", "%Y-%m": "month",
    "%y": "year", "%Y": "year", "%U": "week", "%V": "week", "%W": "week",
    "%d": "day in the month", "%j": "day in the year", "%H": "hour",
}  # fmt: skip


def factor_columns(design: Design) -> dict[str, Levels]:
    """The data's columns that enter as categories: as factors, or inside a term such as I(f == "a")."""
    return _inner_categories(design) | _plain_factors(design)


def indicator_columns(design: Design) -> dict[str, Levels]:
    """The data's columns that enter as they are and hold only 0 and 1, with those as their levels."""
    names = [name for name in design.spec.predictor_columns if name in design.parts[MEAN].indicators]
    return {name: Levels(name, np.arange(2), np.ones(2)) for name in names}


def _plain_factors(design: Design) -> dict[str, Levels]:
    return {node.name: levels for node, levels in _factor_sources(design) if isinstance(node, Name)}


def _inner_categories(design: Design) -> dict[str, Levels]:
    states = {name: design.states.get(Name(name).label, {}) for name in design.spec.predictor_columns}
    return {
        name: Levels(name, level_array(state["fitted"]), np.ones(len(state["fitted"])))
        for name, state in states.items()
        if "fitted" in state
    }


def _factor_sources(design: Design) -> Iterator[tuple[Node, Levels]]:
    for name, levels in design.parts[MEAN].levels.items():
        yield factor_source(design.spec.variables[name]), levels


def numeric_columns(design: Design) -> list[str]:
    """The predictors that hold numbers or dates, and are not taken as categories."""
    factors = factor_columns(design)
    return [name for name in _measured(design, design.spec.variables.values()) if name not in factors]


def _measured(design: Design, nodes: Iterable[Node]) -> list[str]:
    """The columns in the nodes that have a size, which words and categories do not."""
    states = {name: design.states.get(Name(name).label, {}) for name in columns_in(nodes)}
    return [name for name, state in states.items() if "fitted" not in state and "is_text" not in state]


def stepped_columns(design: Design) -> list[str]:
    """The data's columns in which the prediction jumps, as it does in x for I(x > 0)."""

    def jumping(node: Node) -> list[Node]:
        if isinstance(node, Call) and node.function == "ifelse":
            return [dict(arguments(node))["test"]]
        if isinstance(node, Chain):
            return [node] * any(operator in STEP_OPERATORS for operator, _ in node.rest)
        return [node] * is_call(node, *STEP_FUNCTIONS)

    parts = (part for node in design.spec.variables.values() for part in walk(node))
    return _measured(design, (each for part in parts for each in jumping(part)))


def smooth_columns(design: Design) -> list[str]:
    """The data's columns of numbers or dates that enter numeric terms."""
    return _measured(design, (design.spec.variables[name] for name in design.parts[MEAN].means))


def date_columns(design: Design) -> list[str]:
    """The numeric predictors that hold dates."""
    return [name for name in numeric_columns(design) if "unit" in design.states.get(Name(name).label, {})]


def date_part(node: Node) -> str:
    """Such as "weekday", if this is a call that takes a part of a date."""
    if not isinstance(node, Call):
        return ""
    keys = (
        [getattr(each, "value", "") for each in children(node)]
        if is_call(node, "format")
        else [node.function]
    )
    return next((DATE_PARTS[key] for key in keys if key in DATE_PARTS), "")


def sources_in(node: Node | None) -> list[str]:
    """The columns in an expression. A date's weekday or month counts as a column apart from the date."""
    if node is None or not any(map(date_part, walk(node))):
        return columns_in([node])
    if part := date_part(node):
        return [f"{part} of {name}" for name in columns_in([node])]
    assert isinstance(node, Call | Chain)
    return list(dict.fromkeys(name for child in children(node) for name in sources_in(child)))


def weekday_columns(design: Design) -> list[str]:
    """The dates whose weekday is a predictor."""
    calls = (each for node in design.spec.variables.values() for each in walk(node))
    return columns_in(call for call in calls if date_part(call) == "weekday")


def sole_terms(design: Design) -> dict[str, CodedTerm]:
    """The data's columns that enter once only, as a main effect on the mean, with that term."""
    spec = design.spec
    uses = Counter([*spec.offset_columns, *columns_in([*spec.formula.absorbed]), *spec.group_columns])
    uses.update(
        name for formula in spec.formulas.values() for term in formula.terms for name in columns_in(term)
    )
    uses.update(columns_in(term.call for term in spec.smooths))
    # The levels of these columns are not the levels of their term.
    uses.update(
        _inner_categories(design).keys() - _plain_factors(design).keys() - banded_columns(design).keys()
    )
    pairs = zip(map(columns_in, spec.formula.terms), design.parts[MEAN].terms, strict=True)
    return {
        names[0]: term for names, term in pairs if len(names) == len(term.variables) == uses[names[0]] == 1
    }


def banded_columns(design: Design) -> dict[str, Levels]:
    """The data's columns that enter only through named bands, such as those of cut(), with the bands."""
    variables = design.spec.variables
    uses = Counter(
        name for node in [*variables.values(), *design.spec.offsets] for name in columns_in([node])
    )
    dates, bands = date_columns(design), {}
    for node, levels in _factor_sources(design):
        name, *others = columns_in([node])
        # The periods before and after a date are bands too.
        if (is_call(node, *BAND_FUNCTIONS) or name in dates) and not others and uses[name] == 1:
            bands[name] = levels
    return bands
