"""A term's effect averaged equally over the levels of the factors that it interacts with.

These are the coefficients that sum-to-zero contrasts would give it, so they do not depend on any reference
level. A 0/1 column counts as a factor, and any other numeric variable is at zero.
"""

from functools import reduce

import numpy as np

from countfit.data.arrays import Array
from countfit.design.linear_predictor import LinearPredictor
from countfit.design.terms import CodedTerm


def terms_above(linear: LinearPredictor, term: CodedTerm) -> list[CodedTerm]:
    return [other for other in linear.terms if set(term.variables) < set(other.variables)]


def numeric_partners(linear: LinearPredictor, term: CodedTerm, other: CodedTerm) -> list[str]:
    """The variables of the higher term that have no levels to average over."""
    known = {*term.variables, *linear.levels, *linear.indicators}
    return [name for name in other.variables if name not in known]


def averaging_weights(linear: LinearPredictor, term: CodedTerm) -> Array:
    """What each coefficient of the higher terms adds to each of the term's own."""
    weights = np.zeros((len(term.columns), linear.width))
    own = np.array(term.cells)
    for other in terms_above(linear, term):
        if numeric_partners(linear, term, other):
            continue
        factors = []
        for name, theirs in zip(other.variables, np.array(other.cells).T, strict=True):
            if name in term.variables:
                k = term.variables.index(name)
                factors.append(1.0 * (own[:, k, None] == theirs) - term.skipped[k] * (theirs == 0))
            else:
                factors.append(np.array(1 / (len(linear.levels[name]) if name in linear.levels else 2)))
        weights[:, other.columns] = reduce(np.multiply, factors)
    return weights
