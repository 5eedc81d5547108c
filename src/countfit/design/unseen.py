"""Find the levels in new rows that the model was not fitted to.

A frame can hold each row's level as a code under `Levels.key`, and encoding then takes that code as it is.
So a row with a new level can be encoded, and can be given each known level in turn.
"""

import numpy as np

from countfit.data.arrays import Array
from countfit.data.frame import Frame
from countfit.design.design import Design, LatentTerm
from countfit.design.evaluate import evaluate, for_each_row, grouping
from countfit.design.formula import columns_in
from countfit.design.levels import Levels
from countfit.design.operands import level_array
from countfit.design.spec import MEAN
from countfit.design.syntax import Call, Name, Node

EVENTLESS, UNSEEN = -1, -2  # the codes of an absorbed level that had only zeros, and of any new level


def fixed_levels(design: Design) -> list[Levels]:
    """Of the factors and the absorbed effects, which have no estimate for a new level."""
    return [*design.parts[MEAN].levels.values(), *design.absorbed]


def with_level_codes(design: Design, frame: Frame) -> Frame:
    """The frame, with the codes of each factor that has a new level in it."""
    found = {
        levels.key: _factor_codes(design, design.spec.variables[name], levels, frame)
        for name, levels in design.parts[MEAN].levels.items()
    }
    for term in design.latent:
        if not term.is_random:
            factor, idle = grouping(term.grouping, frame), design.eventless.get(term.levels.name)
            codes = term.levels.places(factor)
            is_idle = idle is not None and idle.places(factor) >= 0
            found[term.levels.key] = np.where(codes >= 0, codes, np.where(is_idle, EVENTLESS, UNSEEN))
    return frame.assign({key: codes for key, codes in found.items() if (codes == UNSEEN).any()})


def unseen_rows(design: Design, frame: Frame) -> dict[str, Array]:
    """For a frame from `with_level_codes`: by factor, which rows have a new level."""
    coded = (levels for levels in fixed_levels(design) if levels.key in frame.overrides)
    return {levels.name: np.asarray(frame[levels.key]) == UNSEEN for levels in coded}


def named_rows(term: LatentTerm, frame: Frame) -> Array:
    """The positions of the rows that say which of the term's groups they are in."""
    names = columns_in([term.grouping])
    if not all(name in frame.store.names or name in frame.overrides for name in names):
        return np.empty(0, dtype=np.intp)
    return np.flatnonzero(np.all([frame.factor(name).codes >= 0 for name in names], axis=0))


def new_groups(term: LatentTerm, frame: Frame) -> Array:
    """Which rows name a group that the term was not fitted to."""
    found, named = np.zeros(len(frame), dtype=bool), named_rows(term, frame)
    if len(named):
        found[named] = term.levels.places(grouping(term.grouping, frame.take(named))) < 0
    return found


def _factor_codes(design: Design, node: Node, levels: Levels, frame: Frame) -> Array:
    codes, is_known = np.full(len(frame), UNSEEN), np.ones(len(frame), dtype=bool)
    for name in columns_in([node]):  # Functions such as interaction() refuse a level that they did not learn.
        states = (design.states.get(Call(each, (Name(name),)).label, {}) for each in ("factor", "as.factor"))
        for learnt in filter(None, (state.get("levels") for state in states)):
            own = Levels(name, level_array(learnt), np.ones(len(learnt)))
            is_known &= own.places(frame.factor(name)) >= 0
    if len(rows := np.flatnonzero(is_known)):
        factor = for_each_row(evaluate(node, frame.take(rows), design.states)).factor()
        places = levels.places(factor)
        codes[rows] = np.where((places < 0) | (factor.codes < 0), UNSEEN, places)
    return codes
