"""Transforms and summaries, which learn from the fitted rows and reuse what they learnt at prediction.

A transform is a pair: `learn(x, **options)` gives a state of plain lists, `apply(x, state)` the columns.
A summary gives the same numbers for every row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from countfit.data.arrays import Array
from countfit.design.spread import ColumnSummary
from countfit.errors import CountfitError

State: TypeAlias = dict[str, Any]

MAX_DEGREE = 25
MAX_SPLINE_COLUMNS = 200


@dataclass(frozen=True)
class Transform:
    learn: Callable[..., State]
    apply: Callable[[Array, State], Array]


def _whole(name: str, value: Any, low: int, high: int) -> int:
    if not (isinstance(value, float | int) and low <= value <= high and value == int(value)):
        raise CountfitError(f"{name} must be a whole number from {low} to {high}.")
    return int(value)


def _mean(x: ColumnSummary) -> float:
    return x.total(np.positive) / x.count


def _variance(x: ColumnSummary, center: float) -> float:
    return x.total(lambda values: (values - center) ** 2) / max(x.count - 1, 1)


def _quantile(
    x: ColumnSummary, probs: Any = (0, 0.25, 0.5, 0.75, 1), *, na_rm: Any = False, names: Any = True
) -> Array:
    probs = np.atleast_1d(probs).astype(float)
    if not (len(probs) <= MAX_SPLINE_COLUMNS + 1 and ((probs >= 0) & (probs <= 1)).all()):
        raise CountfitError(f"give at most {MAX_SPLINE_COLUMNS + 1} probabilities, each from 0 to 1.")
    return x.quantiles(probs, *x.range())


def _summary(function: Callable[[ColumnSummary], Any]) -> Callable[..., Any]:
    def summarise(x: ColumnSummary, *, na_rm: Any = False) -> Any:
        """Rows with a gap are never among those fitted, so na.rm changes nothing."""
        return function(x)

    return summarise


def _learn_scale(x: ColumnSummary, center: Any = True, scale: Any = True) -> State:
    if isinstance(center, bool):
        center = _mean(x) if center else 0.0
    if isinstance(scale, bool):
        scale = np.sqrt(_variance(x, center)) if scale else 1.0
    if not 0 < scale < np.inf:
        raise CountfitError("the column is constant, so it has no scale. Remove the term.")
    return {"center": float(center), "scale": float(scale)}


def _orthogonal(x: Array, shifts: list[float], norms: list[float]) -> list[Array]:
    """Monic orthogonal polynomials of degree 0, 1, ... by their three-term recurrence."""
    columns = [np.ones_like(x)]
    for k, shift in enumerate(shifts):
        earlier = norms[k] / norms[k - 1] * columns[k - 1] if k else 0.0
        columns.append((x - shift) * columns[k] - earlier)
    return columns


def _learn_poly(x: ColumnSummary, degree: Any = 1, raw: Any = False) -> State:
    degree = _whole("the degree", degree, 1, MAX_DEGREE)
    if raw:
        return {"degree": degree}
    center = _mean(x)
    shifts, norms = [0.0], [x.count]

    def moments(values: Array) -> Array:
        square = _orthogonal(values - center, shifts, norms)[-1] ** 2
        return np.stack([square, square * (values - center)])

    for k in range(degree):
        norm, tilt = x.total(moments)
        if not norm > 1e-20 * norms[-1] * (norms[1] / norms[0] if k else center**2 * 1e-10):
            raise CountfitError("the degree must be below the number of distinct values. Lower it.")
        norms.append(float(norm))
        shifts.append(float(tilt / norm))
    return {"center": float(center), "shifts": shifts[:-1], "norms": norms}


def _apply_poly(x: Array, state: State) -> Array:
    if "degree" in state:
        return np.stack([x**power for power in range(1, state["degree"] + 1)]).T
    columns = _orthogonal(x - state["center"], state["shifts"], state["norms"])
    return np.stack(columns[1:]).T / np.sqrt(state["norms"][1:])


def _learn_spline(
    x: ColumnSummary, natural: bool, df: Any, knots: Any, degree: int, intercept: Any, boundary: Any
) -> State:
    ends = x.range() if boundary is None else sorted(map(float, boundary))
    if knots is None:
        least = (1 if natural else degree) + bool(intercept)
        inner = 0 if df is None else _whole("df", df, least, MAX_SPLINE_COLUMNS) - least
        knots = x.quantiles(np.arange(1, inner + 1) / (inner + 1), *ends)
    knots = sorted(map(float, np.atleast_1d(knots)))
    _whole("the number of knots", len(knots), 0, MAX_SPLINE_COLUMNS)
    low, high = ends
    if not -np.inf < low < high < np.inf or any(not low < knot < high for knot in knots):
        raise CountfitError(
            "the knots must lie strictly inside the column's range. Lower df, or give knots = c(...)."
        )
    knots = [low] * (degree + 1) + knots + [high] * (degree + 1)
    return with_basis({"knots": knots, "degree": degree, "natural": natural, "intercept": bool(intercept)})


def _b_splines(state: State) -> Array:
    """Which B-splines are used, as columns of an identity matrix."""
    return np.eye(len(state["knots"]) - state["degree"] - 1)[:, 0 if state["intercept"] else 1 :]


def with_basis(state: State) -> State:
    """For a natural spline, add each column's weights on the B-splines. Other states stay as they are.

    The columns are those with no curvature at the two ends. Many bases have that property, so two
    Householder reflections are written out here: they give R's, whatever signs a library's QR would choose.
    """
    if not state.get("natural") or "basis" in state:
        return state
    from scipy.interpolate import BSpline

    knots, basis = np.array(state["knots"], dtype=float), _b_splines(state)
    curvature = BSpline(knots, basis, state["degree"])(knots[[0, -1]], nu=2)
    for _ in range(2):
        normal = curvature[0].copy()
        normal[0] += np.linalg.norm(normal) * (-1 if normal[0] < 0 else 1)
        reflection = np.eye(len(normal)) - 2 * np.outer(normal, normal) / (normal @ normal)
        basis, curvature = basis @ reflection[:, 1:], curvature[1:] @ reflection[:, 1:]
    return {**state, "basis": basis.tolist()}


def _learn_bs(
    x: ColumnSummary,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: Any = False,
    Boundary_knots: Any = None,
) -> State:
    degree = _whole("the degree", degree, 1, MAX_DEGREE)
    return _learn_spline(x, False, df, knots, degree, intercept, Boundary_knots)


def _learn_ns(
    x: ColumnSummary, df: Any = None, knots: Any = None, intercept: Any = False, Boundary_knots: Any = None
) -> State:
    return _learn_spline(x, True, df, knots, 3, intercept, Boundary_knots)


def _apply_spline(x: Array, state: State) -> Array:
    from scipy.interpolate import BSpline

    knots = np.array(state["knots"], dtype=float)
    if not state["natural"]:
        return BSpline(knots, _b_splines(state), state["degree"])(x)
    # Natural splines carry on straight beyond the two ends.
    spline = BSpline(knots, np.array(state["basis"]), state["degree"])
    inside = np.clip(x, knots[0], knots[-1])
    columns, outside = spline(inside), np.flatnonzero(x != inside)
    columns[outside] += (x - inside)[outside, None] * spline(inside[outside], nu=1)
    return columns


TRANSFORMS = {
    "scale": Transform(_learn_scale, lambda x, state: (x - state["center"]) / state["scale"]),
    "poly": Transform(_learn_poly, _apply_poly),
    "bs": Transform(_learn_bs, _apply_spline),
    "ns": Transform(_learn_ns, _apply_spline),
}

SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": _summary(_mean),
    "sum": _summary(lambda x: x.total(np.positive)),
    "var": _summary(lambda x: _variance(x, _mean(x))),
    "sd": _summary(lambda x: np.sqrt(_variance(x, _mean(x)))),
    "min": _summary(lambda x: x.range()[0]),
    "max": _summary(lambda x: x.range()[1]),
    "range": _summary(ColumnSummary.range),
    "median": _summary(lambda x: _quantile(x, 0.5)),
    "IQR": _summary(lambda x: np.diff(_quantile(x, [0.25, 0.75]))),
    "quantile": _quantile,
}
SUMMARIES_OF_SIZE = ("sum", "var", "sd", "IQR")  # of dates, these are numbers and the others dates
