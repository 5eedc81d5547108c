"""Learn what a formula needs to know of the whole table, so that any rows can then be evaluated alone.

States are plain dicts, kept under the label of the part of the formula that they describe:

- a transform has its own keys, and a summary has `values`;
- dates have `unit`, the seconds in one of R's units: a day, or one second if any has a time of day;
- categories have `levels` in R's order, and one of `is_factor`, `is_text` and `is_logical` for the type
  that R would give them. A column also has `fitted`, the levels of the fitted rows.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from countfit.data.arrays import Array
from countfit.data.columns import Factor, level_name
from countfit.data.frame import Frame
from countfit.data.table import Table
from countfit.data.text import first_non_number
from countfit.design.dates import LIKE_DATE, Dates, read_dates
from countfit.design.evaluate import evaluate, finite, for_each_row, one_column, within
from countfit.design.factors import FACTOR_FUNCTIONS, FACTOR_MAKERS
from countfit.design.functions import FUNCTIONS, OF_DATES, OF_NUMBERS, arguments, factor_source, run
from countfit.design.levels import Levels, Tally
from countfit.design.operands import Operand, States, Value, is_logical, used_levels
from countfit.design.operators import ARITHMETIC
from countfit.design.spread import ColumnSummary
from countfit.design.syntax import Call, Chain, Name, Node, children, is_call, unwrapped, walk
from countfit.design.transforms import SUMMARIES, TRANSFORMS, State

Usable: TypeAlias = Callable[[Frame], tuple[Frame, Array]]  # a partition's fitted rows, and their frequencies

MOST_WORDS = 100  # a text column with more is taken for identifiers, which a model should not keep
ORDER_OPERATORS = ("<", "<=", ">", ">=")


def learn_states(nodes: Iterable[Node], table: Table, usable: Usable) -> dict[str, State]:
    """Columns are looked at first, in one pass. Then inner calls learn before outer ones."""
    nodes = [node for node in nodes if not isinstance(node, Name)]
    parts = [part for node in nodes for part in walk(node)]
    learner = _Learner(table, usable)
    counted = [column for part in parts for column in _counted_columns(part)]
    typed = [column for node in nodes for column in _typed_columns(node)]
    learner.describe([*counted, *typed], counted)
    for part in parts:
        for needed in _needs(part, learner.states):
            learner.learn(needed)
    return learner.states


def _typed_columns(node: Node, is_number: bool = False) -> Iterator[Node]:
    """The columns whose type decides what a term means. Those in log(x + 1) or I(x > 3) need no pass."""
    inside = children(node)
    if isinstance(node, Chain):
        has_number = len(inside) == 2 and any(type(getattr(each, "value", None)) is float for each in inside)
        if node.operator in ("+", "-"):
            is_number &= has_number
        else:
            is_number = node.operator in ARITHMETIC or (has_number and node.operator in ORDER_OPERATORS)
    else:
        is_number = is_call(node, *OF_NUMBERS)
    for child in inside:
        if not isinstance(child, Name):
            yield from _typed_columns(child, is_call(node, *OF_NUMBERS))
        elif not (is_number or is_call(node, *FACTOR_FUNCTIONS)):
            yield child


def _counted_columns(node: Node) -> Iterator[Node]:
    """The columns that a node takes as categories, even if they hold numbers."""
    is_labelled = isinstance(node, Call) and node.function == "factor" and "labels" in dict(arguments(node))
    if is_call(node, *FACTOR_FUNCTIONS) and not is_labelled:
        return  # this is a model's factor, whose levels the model keeps, or else its parent counts it
    takes_categories = is_labelled or is_call(node, "interaction", "paste", "paste0", "as.character")
    for child in map(unwrapped, children(node)):
        source = factor_source(child)
        if isinstance(source, Name) and (takes_categories or source is not child):
            yield source


def _needs(node: Node, states: States) -> list[Node]:
    """What must be learnt before a node can be evaluated, given that its children can be."""
    if isinstance(node, Chain):
        return [each for each in node.operands if node.operator in ORDER_OPERATORS and _makes_factor(each)]
    if not (isinstance(node, Call) and node.function in FUNCTIONS):
        return []
    function, given = node.function, dict(arguments(node))
    if function in SUMMARIES or function in TRANSFORMS:
        return [node]
    if function in ("as.numeric", "as.integer") and _makes_factor(given["x"]):
        return [given["x"]]
    if function == "factor" and "labels" in given and not _is_given(given.get("levels")):
        return [Call("factor", (given["x"],))]
    if function == "relevel" and not isinstance(getattr(given["ref"], "value", None), str):
        return [Call("as.factor", (given["x"],))]
    if function == "i" and "ref" in given:  # plots put the reference back in its place
        return [Call("as.factor", (given["x"],))]
    if function == "interaction":
        return [Call("as.factor", (each,)) for name, each in arguments(node) if name in ("first", "others")]
    if function == "cut" and len(_setting(given["breaks"], states).value) == 1:
        return [Call("range", (given["x"],))]
    return []


def _makes_factor(node: Node) -> bool:
    inside = unwrapped(node)
    return is_call(inside, *FACTOR_MAKERS) or (isinstance(inside, Name) and inside is not node)


def _is_given(node: Node | None) -> bool:
    return node is not None and getattr(node, "value", "") is not None


def _keeps_unused(node: Node) -> bool:
    """Whether R keeps the levels of this factor that no row has."""
    node = unwrapped(node)
    if not isinstance(node, Call):
        return True
    given = dict(arguments(node))
    if node.function == "factor":
        return _is_given(given.get("levels"))
    if node.function == "interaction":
        return not getattr(given.get("drop"), "value", False)
    return _keeps_unused(given["x"]) if node.function in ("as.factor", "relevel") else True


@dataclass
class _Learner:
    table: Table
    usable: Usable
    states: dict[str, State] = field(default_factory=dict)

    def learn(self, node: Node) -> None:
        if node.label in self.states:
            return
        if not (isinstance(node, Call) and is_call(node, *SUMMARIES, *TRANSFORMS)):
            return self.describe([node], [])
        (_, column), *others = arguments(node)
        has_dates = (
            is_call(part, *OF_DATES) or "unit" in self.states.get(part.label, ()) for part in walk(column)
        )
        if node.function in SUMMARIES and not isinstance(column, Name) and any(has_dates):
            self.describe([column], [])
        summary = ColumnSummary(self.table, partial(_read, column, dict(self.states), self.usable))
        settings = [(name, _setting(each, self.states)) for name, each in others]

        def learn() -> Any:
            summary.count  # noqa: B018  (refuses a table with no usable rows)
            return run(node.function, [("x", summary), *settings])

        found = within(node, learn)
        self.states[node.label] = (
            found if node.function in TRANSFORMS else {"values": np.ravel(found).tolist()}
        )

    def describe(self, nodes: list[Node], counted: list[Node]) -> None:
        """Learn which of the nodes are dates or categories. Those `counted` are categories in any case."""
        distinct = {node: node in counted for node in nodes}
        if not distinct:
            return
        found = self.table.map(partial(_look, distinct, dict(self.states), self.usable))
        for (node, is_counted), pieces in zip(distinct.items(), zip(*found, strict=True), strict=True):
            if state := _merge(node, is_counted, [piece for piece in pieces if piece is not None]):
                self.states[node.label] = self.states.get(node.label, {}) | state


def _setting(node: Node, states: States) -> Operand:
    """Evaluated on no rows, which is enough for constants and summaries."""
    columns = {part.name: np.empty(0) for part in walk(node) if isinstance(part, Name)}
    with np.errstate(all="ignore"):
        return evaluate(node, Frame.bare(range(0), columns), states)


def _read(node: Node, states: States, usable: Usable, whole: Frame) -> tuple[Array, Array]:
    frame, frequency = usable(whole)
    values = for_each_row(evaluate(node, frame, states)).magnitudes()
    return one_column(finite(values, node, frame), node), frequency


@dataclass(frozen=True)
class _Seen:
    """What one partition shows of a node."""

    traits: State
    every: Tally | None = None  # of all rows, since R takes a factor's levels before it drops any
    fitted: Tally | None = None


def _look(nodes: dict[Node, bool], states: States, usable: Usable, whole: Frame) -> list[_Seen | None]:
    """None for a node that has only numbers, or no values here."""
    fitted = usable(whole)[0].selector

    def tally(factor: Factor) -> Tally:
        return Tally.of(factor[factor.codes >= 0], None)

    def look(node: Node, is_counted: bool) -> _Seen | None:
        operand = evaluate(node, whole, states)
        if isinstance(operand.value, Dates):
            return _Seen({"unit": operand.value.unit})
        if not (isinstance(operand.value, Factor) or is_counted):
            return None
        operand = for_each_row(operand)
        traits, factor = _traits(operand.value), operand.factor()
        every = tally(factor)
        if not every.counts.any():
            return None
        is_kept = is_counted or "is_factor" in traits or np.count_nonzero(every.counts) <= MOST_WORDS
        return _Seen(traits, every, tally(factor[fitted])) if is_kept else _Seen(traits)

    return [look(*each) for each in nodes.items()]


def _traits(value: Value) -> State:
    """Text that holds only numbers has none."""
    if not isinstance(value, Factor) or value.is_number:
        return {}
    if value.own_order or not (value.is_text or value.is_date or is_logical(value)):
        return {"is_factor": True}
    if is_logical(value):
        return {"is_logical": True}
    cells = [level_name(level) for level in used_levels(value).levels.tolist()]
    if value.is_date or all(map(LIKE_DATE.match, cells)):
        dates = read_dates(cells)
        if not np.isnan(dates.seconds).any():
            return {"unit": dates.unit}
    return {} if first_non_number(cells) is None else {"is_text": True}


def _merge(node: Node, is_counted: bool, pieces: list[_Seen]) -> State:
    state = {key: value for piece in pieces for key, value in piece.traits.items() if key != "unit"}
    units = [piece.traits["unit"] for piece in pieces if "unit" in piece.traits]
    is_categories = is_counted or bool(state)
    if units and not state:
        state["unit"] = min(units)
    every = [piece.every for piece in pieces if piece.every is not None]
    if not (is_categories and 0 < len(every) == len(pieces)):
        return state
    if _keeps_unused(node):
        every = [replace(tally, counts=tally.counts + tally.factor.own_order) for tally in every]
    levels = Levels.merge(node.label, every).values.tolist()
    if is_counted or "is_factor" in state or len(levels) <= MOST_WORDS:
        state["levels"] = levels
        if isinstance(node, Name):
            fitted = [piece.fitted for piece in pieces if piece.fitted is not None]
            state["fitted"] = Levels.merge(node.name, fitted).values.tolist()
    return state
