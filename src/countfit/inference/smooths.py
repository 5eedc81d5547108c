"""The effective degrees of freedom of each smooth, and its test.

With V the covariance and S the penalty, F = I - V S shrinks the unpenalised estimates, and a smooth's share
of its trace is that smooth's effective degrees of freedom. The test is Wald's, on as many of the curve's best
determined directions as the trace of 2F - F^2 counts (after Wood, 2013). The others are mostly penalty.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.design.linear_predictor import Curve
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.errors.covariance import JointTest
from countfit.inference.errors.estimators import errors_of
from countfit.inference.results import ResultTable
from countfit.linalg import pseudo_inverse, square_root
from countfit.model.fitted import FittedModel
from countfit.phrases import listing

ROUNDED_UP = 0.05  # the least part of a direction that counts as one
NO_FREEDOM = 1e-10  # less than the strongest penalty leaves a curve that the data bear on


def curve_gradients(fitted: FittedModel, part: str, curve: Curve) -> Array:
    """Those of the curve's coefficients."""
    gradients = np.zeros((curve.basis.width, fitted.layout.size))
    if part in fitted.layout.spans:
        gradients[:, fitted.layout.spans[part]] = fitted.parts[part].free.transform[curve.columns]
    return gradients


class CurveContrasts(NamedTuple):
    """Those that are all zero if the curve is flat. There are none if the data say nothing about it."""

    part: str
    curve: Curve
    edf: float
    gradients: Array
    values: Array


def curve_contrasts(fitted: FittedModel) -> Iterator[CurveContrasts]:
    shrinkage = np.eye(len(fitted.covariance)) - fitted.covariance @ fitted.penalty
    edf, reference = shrinkage.diagonal(), (2 * shrinkage - shrinkage @ shrinkage).diagonal()
    information = pseudo_inverse(fitted.covariance, 1e-15) - fitted.penalty
    for part, linear in fitted.design.parts.items():
        for curve in linear.curves:
            own = fitted.curve_places[part, curve.name]
            square = np.ix_(own, own)
            if edf[own].sum() < NO_FREEDOM:
                yield CurveContrasts(part, curve, 0.0, np.empty((0, fitted.layout.size)), np.empty(0))
                continue
            root = square_root(information[square]).T
            count = int(np.clip(np.ceil(reference[own].sum() - ROUNDED_UP), 1, len(own)))
            best = np.linalg.eigh(root @ fitted.covariance[square] @ root.T).eigenvectors[:, -count:].T @ root
            gradients = best @ np.eye(fitted.layout.size)[own]
            yield CurveContrasts(part, curve, edf[own].sum(), gradients, best @ fitted.parameters[own])


@remembered
def smooth_table(analysis: Analysis) -> ResultTable:
    if not analysis.design.has_smooths:
        raise CountfitError("The model has no smooth. Add one with y ~ s(x).")
    errors, names, lines = errors_of(analysis), [], []
    for own in curve_contrasts(analysis.fitted):
        test = errors.joint(own.gradients, own.values) if own.edf else JointTest(np.nan, 0, np.nan, np.nan)
        names.append(analysis.asked.prefix(own.part) + own.curve.name)
        lines.append((own.edf, test.statistic, test.p))
    columns = dict(zip(("edf", "statistic", "p"), np.array(lines).T, strict=True))
    blank = [name for name, edf in zip(names, columns["edf"], strict=True) if not edf]
    notes = [f"No test of {listing(blank)}: the data cannot determine that curve beside the other terms."]
    method = f"Wald tests of each whole curve; {errors.method}"
    return ResultTable("smooth", names, columns, "Wald chi-squared", method, notes=notes * bool(blank))
