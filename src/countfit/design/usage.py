"""How the data's columns enter a model: as factors, smoothly, or in steps."""

from collections import Counter
from collections.abc import Iterator

from countfit.design.design import Design
from countfit.design.evaluate import FACTOR_FUNCTIONS
from countfit.design.formula import columns_in
from countfit.design.levels import Levels
from countfit.design.spec import MEAN
from countfit.design.syntax import Call, Chain, Name, Node, walk
from countfit.design.terms import CodedTerm

STEP_FUNCTIONS = ("floor", "ceiling", "round", "sign", "as.integer", "cut")
STEP_OPERATORS = ("%%", "%/%", "<", "<=", ">", ">=", "==", "!=")


def factor_columns(design: Design) -> dict[str, Levels]:
    """The data's columns that enter as factors."""
    return {node.name: levels for node, levels in _factor_sources(design) if isinstance(node, Name)}


def _factor_sources(design: Design) -> Iterator[tuple[Node, Levels]]:
    """What each factor is made from, inside any factor() or relevel()."""
    for name, levels in design.parts[MEAN].levels.items():
        node = design.spec.variables[name]
        while isinstance(node, Call) and node.function in FACTOR_FUNCTIONS:
            node = node.arguments[0]
        yield node, levels


def stepped_columns(design: Design) -> list[str]:
    """The data's columns in which the prediction jumps, as it does in x for I(x > 0)."""

    def jumps(node: Node) -> bool:
        if isinstance(node, Chain):
            is_text = any(isinstance(getattr(operand, "value", None), str) for operand in node.operands)
            return not is_text and any(operator in STEP_OPERATORS for operator, _ in node.rest)
        return isinstance(node, Call) and node.function in STEP_FUNCTIONS

    return columns_in(part for node in design.spec.variables.values() for part in walk(node) if jumps(part))


def smooth_columns(design: Design) -> list[str]:
    """The data's columns that enter numeric terms."""
    return columns_in(design.spec.variables[name] for name in design.parts[MEAN].means)


def sole_terms(design: Design) -> dict[str, CodedTerm]:
    """The data's columns that enter once only, as a main effect on the mean, with that term."""
    spec = design.spec
    uses = Counter([*spec.exposures, *columns_in([*spec.offsets, *spec.formula.groupings])])
    uses.update(
        name for formula in spec.formulas.values() for term in formula.terms for name in columns_in(term)
    )
    pairs = zip(map(columns_in, spec.formula.terms), design.parts[MEAN].terms, strict=True)
    return {
        names[0]: term for names, term in pairs if len(names) == len(term.variables) == uses[names[0]] == 1
    }


def banded_columns(design: Design) -> dict[str, Levels]:
    """The data's columns that enter only through cut(), with its bands."""
    variables = design.spec.variables
    uses = Counter(
        name for node in [*variables.values(), *design.spec.offsets] for name in columns_in([node])
    )
    return {
        node.arguments[0].name: levels
        for node, levels in _factor_sources(design)
        if isinstance(node, Call) and node.function == "cut"
        if isinstance(node.arguments[0], Name) and uses[node.arguments[0].name] == 1
    }


def text_columns(design: Design) -> list[str]:
    """The factors and groupings whose levels are text, even if some of them look like numbers."""
    factors = {**design.parts[MEAN].levels, **design.groupings}
    return [name for name, levels in factors.items() if levels.values.dtype.kind in "OU"]
