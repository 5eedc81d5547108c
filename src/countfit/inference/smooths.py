"""The effective degrees of freedom of each smooth, and its test.

With V the covariance and S the penalty, F = I - V S shrinks the unpenalised estimates, and a smooth's share
of its trace is that smooth's effective degrees of freedom. The test is Wald's, on as many of the curve's best
determined directions as the trace of 2F - F^2 counts (after Wood, 2013). The others are mostly penalty.
"""

import numpy as np

from countfit.data.arrays import Array
from countfit.design.linear_predictor import Curve
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.errors.estimators import errors_of
from countfit.inference.results import ResultTable
from countfit.linalg import pseudo_inverse, square_root
from countfit.model.fitted import FittedModel

ROUNDED_UP = 0.05  # the least part of a direction that counts as one


def curve_gradients(fitted: FittedModel, part: str, curve: Curve) -> Array:
    """Those of the curve's coefficients."""
    gradients = np.zeros((curve.basis.width, fitted.layout.size))
    if part in fitted.layout.spans:
        gradients[:, fitted.layout.spans[part]] = fitted.parts[part].free.transform[curve.columns]
    return gradients


@remembered
def smooth_table(analysis: Analysis) -> ResultTable:
    fitted, errors = analysis.fitted, errors_of(analysis)
    if not analysis.design.has_smooths:
        raise CountfitError("The model has no smooth. Add one with y ~ s(x).")
    shrinkage = np.eye(len(fitted.covariance)) - fitted.covariance @ fitted.penalty
    edf, reference = shrinkage.diagonal(), (2 * shrinkage - shrinkage @ shrinkage).diagonal()
    information, names, lines = pseudo_inverse(fitted.covariance, 1e-15) - fitted.penalty, [], []
    for part, linear in analysis.design.parts.items():
        for curve in linear.curves:
            kept = fitted.parts[part].free.kept
            own = fitted.layout.spans.get(part, slice(0, 0)).start + np.flatnonzero(
                (kept >= curve.columns.start) & (kept < curve.columns.stop)
            )
            names.append(fitted.asked.prefix(part) + curve.name)
            if not len(own):
                lines.append((0.0, np.nan, np.nan))
                continue
            root = square_root(information[np.ix_(own, own)]).T
            count = int(np.clip(np.ceil(reference[own].sum() - ROUNDED_UP), 1, len(own)))
            directions = (
                np.linalg.eigh(root @ fitted.covariance[np.ix_(own, own)] @ root.T).eigenvectors[:, -count:].T
                @ root
            )
            test = errors.joint(
                directions @ np.eye(fitted.layout.size)[own], directions @ fitted.parameters[own]
            )
            lines.append((edf[own].sum(), test.statistic, test.p))
    columns = dict(zip(("edf", "statistic", "p"), np.array(lines).T, strict=True))
    return ResultTable(
        "smooth", names, columns, "Wald chi-squared", f"Wald tests of each whole curve; {errors.method}"
    )
