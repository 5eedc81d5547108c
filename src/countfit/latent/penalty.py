"""Smooths as latent terms: their coefficients b are normal about zero, with the precision S.

S is diagonal in the design's columns. It is the sum of each curve's penalties, each times its own strength.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.data.threads import add_all
from countfit.design.design import Design


class Roughness(NamedTuple):
    """One penalty of one curve, over all the columns of its part."""

    part: str
    diagonal: Array


def roughnesses(design: Design) -> list[Roughness]:
    return [
        Roughness(part, np.pad(diagonal, (curve.columns.start, linear.width - curve.columns.stop)))
        for part, linear in design.parts.items()
        for curve in linear.curves
        for diagonal in curve.basis.penalties
    ]


@dataclass(frozen=True, eq=False)
class Penalty:
    """By part, and in the design's coefficients, so that it outlasts any change of working columns."""

    diagonals: Mapping[str, Array]
    # What the restricted likelihood adds to the gradient: in each part's coefficients, and in the variances.
    tilts: Mapping[str, Array] = field(default_factory=dict)
    variance_tilt: Array | None = None

    @staticmethod
    def of(terms: Sequence[Roughness], strengths: Array) -> "Penalty":
        return Penalty(
            add_all({term.part: own * term.diagonal} for term, own in zip(terms, strengths, strict=True))
            or {}
        )
