"""An offset is added to the log of the mean. Is this one perhaps an exposure that lacks its log?"""

import re
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.evaluate import numbers
from countfit.design.operands import States
from countfit.design.syntax import Node, is_call, walk
from countfit.inference.analysis import Analysis
from countfit.inference.step import Step, adding
from countfit.model.fitted import FittedModel
from countfit.phrases import capital

LARGEST_LOG = 30.0
CLEAR_GAIN = 5.0  # in log-likelihood


def offset_range(node: Node, states: States, block: Block) -> list[float]:
    values = numbers(node, block.frame, states)
    return [float(values.min()), float(values.max())]


def offset_notes(analysis: Analysis) -> list[str]:
    spec, notes = analysis.design.spec, list[str]()
    for node in spec.offsets if spec.log_link else ():
        ends = analysis.rows.sum(partial(offset_range, node, analysis.design.states))
        if min(ends) <= 0 or any(is_call(part, "log", "log1p") for part in walk(node)):
            continue
        events, moved, before, after = analysis.rows.sum(partial(_with_log, analysis.fitted, node))
        # What the Poisson log-likelihood gains from the log, if the fitted total is kept as it is.
        gain = (moved - events * np.log(after / before)) / analysis.fallback_scale
        if max(ends) > LARGEST_LOG or gain > CLEAR_GAIN or _is_called_exposure(node, gain):
            step = adding(f"offset(log({node.label}))", f"offset({node.label})")
            text = (
                f"offset({node.label}) seems to lack its log: an offset is added to the log of the mean, and "
                f"this one runs from {min(ends):.3g} to {max(ends):.3g}. {capital(step)}."
            )
            notes.append(Step(text, **step.changes))
    return notes


def _is_called_exposure(node: Node, gain: float) -> bool:
    """A weaker sign will do if nothing in the name speaks of a log."""
    return gain > 0 and not re.search(r"log|ln|^l", node.label, re.IGNORECASE)


def _with_log(fitted: FittedModel, node: Node, block: Block) -> Array:
    offset = numbers(node, block.frame, fitted.design.states)
    mean = fitted.distribution.mean(fitted.predictors(block))
    change = np.log(offset) - offset
    return np.array(
        [block.total(each) for each in (block.y.values, block.y.values * change, mean, mean * np.exp(change))]
    )
