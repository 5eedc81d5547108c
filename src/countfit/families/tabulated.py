"""Evaluate a costly function of one number for many rows, from its values at a few."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from countfit.data.arrays import Array

GRID = 512
PANEL, DEGREE = 0.5, 13
NODES = chebyshev.chebpts1(DEGREE + 1)
TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(NODES, DEGREE)).T
SETTLED = 1e-11  # the last coefficients of a series that is trusted, beside the function's size


def in_steps(function: Callable[[Array], Array], x: Array) -> Array:
    """For a monotone step function. Only rows that share a cell of a grid with a step are worked out."""
    low, high = x.min(initial=np.inf), x.max(initial=-np.inf)
    if len(x) < 4 * GRID or not 0 < high - low < np.inf:
        return function(x)
    grid = function(np.linspace(low, high, GRID + 1))
    cells = ((x - low) * (GRID / (high - low))).astype(np.intp)
    values = np.where(grid[:-1] == grid[1:], grid[:-1], np.nan).take(cells, mode="clip")
    if len(rows := np.flatnonzero(np.isnan(values))):
        values[rows] = function(x[rows])
    return values


def smoothly(function: Callable[[Array], Array], x: Array, judged: int) -> Array:
    """For a smooth function that gives several lines of values: a Chebyshev series on each panel of x.

    Panels with few rows are worked out in full, and so are those where a series of the first `judged`
    lines has not settled.
    """
    if len(x) < 8 * DEGREE or not np.isfinite(x.sum()):
        return function(x)
    panels = np.floor(x / PANEL).astype(np.int16)
    first = int(panels.min())
    full = first + np.flatnonzero(np.bincount(panels - first) > 2 * DEGREE)
    at_nodes = function(((full[:, None] + (NODES + 1) / 2) * PANEL).ravel())
    series = at_nodes.reshape(len(at_nodes), len(full), DEGREE + 1) @ TO_COEFFICIENTS
    settled = (abs(series[:judged, :, -2:]) <= SETTLED * (1 + abs(series[:judged, :, :1]))).all(axis=(0, 2))
    values, left = np.empty((len(x), len(series))), np.ones(len(x), dtype=bool)
    basis = chebyshev.chebvander(2 * (x / PANEL - panels) - 1, DEGREE)
    for k in np.flatnonzero(settled):
        rows = np.flatnonzero(panels == full[k])
        values[rows], left[rows] = np.dot(basis[rows], series[:, k].T), False
    values[left] = function(x[left]).T
    return np.ascontiguousarray(values.T)
