"""Information matrices, and solving with them."""

import math
from collections.abc import Callable
from copy import copy
from typing import TypeAlias

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from countfit.data.arrays import Array, PerRow
from countfit.data.lazy import cached_property

Solver: TypeAlias = Callable[[Array], Array]

FLATTEST = 1e-14  # relative curvature, below which a direction is treated as having this much


def unit_diagonal(matrix: Array) -> tuple[Array, Array]:
    """The matrix scaled to ones on its diagonal, and the scales."""
    scale = np.sqrt(abs(matrix.diagonal()))
    scale[scale < 1e-100] = 1.0
    return matrix / scale / scale[:, None], scale


def inverse_root(matrix: Array) -> Array | None:
    """The lower-triangular R with R.T @ R the inverse, if the matrix is positive definite."""
    if not len(matrix):
        return matrix
    factor, failed = dpotrf(matrix, lower=True)
    return None if failed else dtrtri(factor, lower=True, overwrite_c=True)[0]


def uphill_solver(matrix: Array) -> Solver:
    """Solves with the matrix or, where it is not positive definite, with its eigenvalues made positive."""
    if not len(matrix):
        return lambda gradient: gradient
    factor, failed = dpotrf(matrix, lower=True)
    if not failed:
        return lambda gradient: dpotrs(factor, gradient, lower=True)[0]
    scaled, scale = unit_diagonal(matrix)
    values, vectors = np.linalg.eigh(np.nan_to_num(scaled, posinf=0, neginf=0))
    vectors /= scale[:, None]
    inverse = vectors / np.maximum(abs(values), FLATTEST) @ vectors.T
    return lambda gradient: inverse @ gradient


class Information:
    """Minus the Hessian of the log-likelihood."""

    is_exact = True  # if not, quasi-Newton updates go on correcting it

    def __init__(self, matrix: Array) -> None:
        self._matrix = matrix

    @property
    def matrix(self) -> Array:
        """For the coefficients, after allowing for any absorbed effects."""
        return self._matrix

    @property
    def rough_matrix(self) -> Array:
        """Near enough for a step, where that is cheaper."""
        return self.matrix

    @property
    def diagonal(self) -> Array:
        """Before allowing for absorbed effects."""
        return self._matrix.diagonal()

    def absorbed_share(self, coefficients: Array) -> Array | None:
        """The absorbed effects that best cancel the columns times these coefficients."""
        return None

    def is_finite(self) -> bool:
        return math.isfinite(self._matrix.sum())

    def solver(self) -> Solver:
        """From a gradient to Newton's step."""
        return uphill_solver(self._matrix)

    def damped(self, penalty: Array) -> "Information":
        """With more curvature on the diagonal, which shortens steps most where the likelihood is flattest."""
        return Information(self._matrix + np.diag(penalty))

    def plus(self, matrix: PerRow) -> "Information":
        """With a penalty's information added."""
        other = copy(self)
        other._matrix = self._matrix + matrix
        for name in ("matrix", "inverse"):
            vars(other).pop(name, None)
        return other

    @cached_property
    def inverse(self) -> Array:
        root = inverse_root(self.matrix)
        return uphill_solver(self.matrix)(np.eye(len(self.matrix))) if root is None else np.dot(root.T, root)

    @property
    def inflation(self) -> float:
        """The largest factor by which the other coefficients inflate one's variance."""
        return float((self.inverse.diagonal() * abs(self.diagonal)).max(initial=1.0))


def square_root(matrix: Array) -> Array:
    """An R with R @ R.T equal to the matrix, which may be singular or badly scaled."""
    scaled, scale = unit_diagonal(matrix)
    values, vectors = np.linalg.eigh(scaled)
    return scale[:, None] * vectors * np.sqrt(abs(values))


def pseudo_inverse(matrix: Array, rtol: float = 1e-10) -> Array:
    """Of a symmetric matrix, whatever the units of its rows."""
    scaled, scale = unit_diagonal(matrix)
    return np.linalg.pinv(scaled, rtol=rtol, hermitian=True) / scale / scale[:, None]
