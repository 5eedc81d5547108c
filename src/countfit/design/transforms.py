"""Transforms that learn from the fitted rows and reuse what they learnt at prediction.

Each is a pair: `learn(spread, **options)` gives a state of plain lists, `apply(x, state)` the columns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from countfit.data.arrays import Array
from countfit.design.spread import Spread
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


def _learn_scale(spread: Spread, center: Any = True, scale: Any = True) -> State:
    if isinstance(center, bool):
        center = spread.total(lambda x: x) / spread.count if center else 0.0
    if isinstance(scale, bool):
        squares = spread.total(lambda x: (x - center) ** 2)
        scale = np.sqrt(squares / max(spread.count - 1, 1)) if scale else 1.0
    if not scale > 0:
        raise CountfitError("the column is constant, so it has no scale. Remove the term.")
    return {"center": float(center), "scale": float(scale)}


def _orthogonal(x: Array, shifts: list[float], norms: list[float]) -> list[Array]:
    """Monic orthogonal polynomials of degree 0, 1, ... by their three-term recurrence."""
    columns = [np.ones_like(x)]
    for k, shift in enumerate(shifts):
        earlier = norms[k] / norms[k - 1] * columns[k - 1] if k else 0.0
        columns.append((x - shift) * columns[k] - earlier)
    return columns


def _learn_poly(spread: Spread, degree: Any = 1, raw: Any = False) -> State:
    degree = _whole("the degree", degree, 1, MAX_DEGREE)
    if raw:
        return {"degree": degree}
    center = spread.total(lambda x: x) / spread.count
    shifts, norms = [0.0], [spread.count]

    def moments(x: Array) -> Array:
        square = _orthogonal(x - center, shifts, norms)[-1] ** 2
        return np.stack([square, square * (x - center)])

    for k in range(degree):
        norm, tilt = spread.total(moments)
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
    spread: Spread, natural: bool, df: Any, knots: Any, degree: int, intercept: Any, boundary: Any
) -> State:
    ends = spread.range() if boundary is None else sorted(map(float, boundary))
    if knots is None:
        least = (1 if natural else degree) + bool(intercept)
        inner = 0 if df is None else _whole("df", df, least, MAX_SPLINE_COLUMNS) - least
        knots = spread.quantiles(np.arange(1, inner + 1) / (inner + 1), *ends)
    knots = sorted(map(float, np.atleast_1d(knots)))
    _whole("the number of knots", len(knots), 0, MAX_SPLINE_COLUMNS)
    low, high = ends
    if not low < high or any(not low < knot < high for knot in knots):
        raise CountfitError(
            "the knots must lie strictly inside the column's range. Lower df, or give knots = c(...)."
        )
    knots = [low] * (degree + 1) + knots + [high] * (degree + 1)
    return {"knots": knots, "degree": degree, "natural": natural, "intercept": bool(intercept)}


def _learn_bs(
    spread: Spread,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: Any = False,
    Boundary_knots: Any = None,
) -> State:
    degree = _whole("the degree", degree, 1, MAX_DEGREE)
    return _learn_spline(spread, False, df, knots, degree, intercept, Boundary_knots)


def _learn_ns(
    spread: Spread, df: Any = None, knots: Any = None, intercept: Any = False, Boundary_knots: Any = None
) -> State:
    return _learn_spline(spread, True, df, knots, 3, intercept, Boundary_knots)


def _apply_spline(x: Array, state: State) -> Array:
    from scipy.interpolate import BSpline

    knots, degree = np.array(state["knots"], dtype=float), state["degree"]
    basis = partial(BSpline, knots, k=degree)
    mix = np.eye(len(knots) - degree - 1)[:, 0 if state["intercept"] else 1 :]
    if not state["natural"]:
        return basis(mix)(x)
    # Natural splines have no curvature at the two ends, and carry on straight beyond them.
    curvature = basis(mix)(knots[[0, -1]], nu=2)
    spline = basis(mix @ np.linalg.qr(curvature.T, mode="complete").Q[:, 2:])
    inside = np.clip(x, knots[0], knots[-1])
    columns, outside = spline(inside), np.flatnonzero(x != inside)
    columns[outside] += (x - inside)[outside, None] * spline(inside[outside], nu=1)
    return columns


TRANSFORMS = {
    "scale": Transform(_learn_scale, lambda x, state: (x - state["center"]) / state["scale"]),
    "poly": Transform(_learn_poly, _apply_poly),
    "bs": Transform(_learn_bs, _apply_spline),
    "ns": Transform(_learn_ns, _apply_spline),
    "mean": Transform(partial(_learn_scale, scale=False), lambda x, state: np.full(len(x), state["center"])),
    "sd": Transform(_learn_scale, lambda x, state: np.full(len(x), state["scale"])),
}
