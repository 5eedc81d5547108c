"""How the data's columns enter a model: as factors, smoothly, or in steps."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from countfit.design.formula import columns_in
from countfit.design.functions import arguments, factor_source
from countfit.design.levels import Levels
from countfit.design.model import Model
from countfit.design.operands import level_array
from countfit.design.operators import COMPARISONS
from countfit.design.spec import MEAN
from countfit.design.syntax import Call, Chain, Name, Node, is_call, walk
from countfit.design.terms import CodedTerm

# These sort a column's values into bands with names of their own. factor() does when it is given labels.
BAND_FUNCTIONS = ("cut", "ifelse", "factor", "format", "weekdays", "months")
STEP_FUNCTIONS = (
    "floor", "ceiling", "trunc", "round", "np.round", "sign", "as.integer", "as.logical", "!", "as.Date",
    "cut", "format", "weekdays", "months",
)  # fmt: skip
STEP_OPERATORS = ("%%", "%/%", "%in%", "&", "|", *COMPARISONS)


def factor_columns(model: Model) -> dict[str, Levels]:
    """The data's columns that enter as categories: as factors, or inside a term such as I(f == "a")."""
    return _inner_categories(model) | _plain_factors(model)


def _plain_factors(model: Model) -> dict[str, Levels]:
    return {node.name: levels for node, levels in _factor_sources(model) if isinstance(node, Name)}


def _inner_categories(model: Model) -> dict[str, Levels]:
    states = {name: model.states.get(Name(name).label, {}) for name in model.spec.predictor_columns}
    return {
        name: Levels(name, level_array(state["fitted"]), np.ones(len(state["fitted"])))
        for name, state in states.items()
        if "fitted" in state
    }


def _factor_sources(model: Model) -> Iterator[tuple[Node, Levels]]:
    for name, levels in model.designs[MEAN].levels.items():
        yield factor_source(model.spec.variables[name]), levels


def numeric_columns(model: Model) -> list[str]:
    """The predictors that hold numbers or dates, and are not taken as categories."""
    factors = factor_columns(model)
    return [name for name in _measured(model, model.spec.variables.values()) if name not in factors]


def _measured(model: Model, nodes: Iterable[Node]) -> list[str]:
    """The columns in the nodes that have a size, which words and categories do not."""
    states = {name: model.states.get(Name(name).label, {}) for name in columns_in(nodes)}
    return [name for name, state in states.items() if "fitted" not in state and "is_text" not in state]


def stepped_columns(model: Model) -> list[str]:
    """The data's columns in which the prediction jumps, as it does in x for I(x > 0)."""

    def jumping(node: Node) -> list[Node]:
        if isinstance(node, Call) and node.function == "ifelse":
            return [dict(arguments(node))["test"]]
        if isinstance(node, Chain):
            return [node] * any(operator in STEP_OPERATORS for operator, _ in node.rest)
        return [node] * is_call(node, *STEP_FUNCTIONS)

    parts = (part for node in model.spec.variables.values() for part in walk(node))
    return _measured(model, (each for part in parts for each in jumping(part)))


def smooth_columns(model: Model) -> list[str]:
    """The data's columns of numbers or dates that enter numeric terms."""
    return _measured(model, (model.spec.variables[name] for name in model.designs[MEAN].means))


def date_columns(model: Model) -> list[str]:
    """The numeric predictors that hold dates."""
    return [name for name in numeric_columns(model) if "unit" in model.states.get(Name(name).label, {})]


def sole_terms(model: Model) -> dict[str, CodedTerm]:
    """The data's columns that enter once only, as a main effect on the mean, with that term."""
    spec = model.spec
    uses = Counter([*spec.exposures, *columns_in([*spec.offsets, *spec.formula.groupings])])
    uses.update(
        name for formula in spec.formulas.values() for term in formula.terms for name in columns_in(term)
    )
    # The levels of these columns are not the levels of their term.
    uses.update(_inner_categories(model).keys() - _plain_factors(model).keys() - banded_columns(model).keys())
    pairs = zip(map(columns_in, spec.formula.terms), model.designs[MEAN].terms, strict=True)
    return {
        names[0]: term for names, term in pairs if len(names) == len(term.variables) == uses[names[0]] == 1
    }


def banded_columns(model: Model) -> dict[str, Levels]:
    """The data's columns that enter only through named bands, such as those of cut(), with the bands."""
    variables = model.spec.variables
    uses = Counter(name for node in [*variables.values(), *model.spec.offsets] for name in columns_in([node]))
    dates, bands = date_columns(model), {}
    for node, levels in _factor_sources(model):
        name, *others = columns_in([node])
        # The periods before and after a date are bands too.
        if (is_call(node, *BAND_FUNCTIONS) or name in dates) and not others and uses[name] == 1:
            bands[name] = levels
    return bands


def text_columns(model: Model) -> list[str]:
    """The factors and groupings whose levels are text, even if some of them look like numbers."""
    factors = {**_inner_categories(model), **model.designs[MEAN].levels, **model.groupings}
    return [name for name, levels in factors.items() if levels.values.dtype.kind in "OU"]
