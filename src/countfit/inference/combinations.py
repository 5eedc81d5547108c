"""Linear combinations of the coefficients, and whether the data determine them."""

from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.model.fitted import FittedModel
from countfit.model.part import FittedPart


class Combinations(NamedTuple):
    values: Array  # NaN where the data give no finite estimate
    gradients: Array  # in the parameters


def _significant(direction: Array) -> Array:
    return np.where(abs(direction) > 1e-7 * abs(direction).max(initial=0), direction, 0.0)


def is_moved(weights: Array, direction: Array) -> Array:
    """Which combinations change along a direction, by more than rounding."""
    direction = _significant(direction)
    return abs(weights @ direction) > 1e-6 * (abs(weights) @ abs(direction))


def is_arbitrary(part: FittedPart) -> Array:
    """Which coefficients have a value that would change with the choice of what is aliased."""
    if part.aliasing is None and part.aliased.any():  # a model saved in format 1 does not say which
        return np.ones(part.linear.named_width, dtype=bool)
    found = np.isfinite(part.estimates) & (part.arbitrary != 0)
    if part.aliasing is not None:
        found |= _significant(part.aliasing.coefficients) != 0
    return found[: part.linear.named_width]


def lacks_reference(part: FittedPart) -> Array:
    """Which coefficients compare a level with an aliased level of their own term, not with its reference."""
    found = np.zeros(part.linear.named_width, dtype=bool)
    if part.aliasing is None:
        return found
    for term in part.linear.terms:
        if any(term.is_factor) and part.aliased[term.columns].any():
            found[term.columns] = (is_arbitrary(part) & ~part.aliased[: len(found)])[term.columns]
    return found


def combine(fitted: FittedModel, weights: Array) -> Combinations:
    """`weights` has a line for each combination and a column for each of the user's coefficients.

    A combination can have an estimate where its coefficients have none, as when two of them are infinite
    and their difference is not.
    """
    values, gradients = np.zeros(len(weights)), np.zeros((len(weights), fitted.layout.size))
    for name, span in fitted.design.spans.items():
        part = fitted.parts[name]
        own = np.pad(weights[:, span], ((0, 0), (0, part.linear.width - part.linear.named_width)))
        unexplained = ~np.isfinite(part.estimates) & (part.arbitrary == 0)
        is_open = is_moved(own, part.arbitrary) | own[:, unexplained].any(axis=1)
        values += np.where(is_open, np.nan, own @ part.values)
        if name in fitted.layout.spans:
            gradients[:, fitted.layout.spans[name]] = own @ part.linear.uncentred(part.free.transform)
    return Combinations(values, gradients)
