"""The information of Laplace's approximation: a rough one for steps, and an exact one for errors.

The rough one leaves out the curvature of log|H|. The exact one takes differences of the gradient.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag

from countfit.data.arrays import Array
from countfit.data.table import Rows
from countfit.latent.modes import Mode, Modes, added
from countfit.latent.random_covariance import mixed
from countfit.latent.strategy import RowModel
from countfit.linalg import Information, square_root, uphill_solver

DIFFERENCE = 1e-4  # in a predictor
LEAST_INFORMATION = 0.05  # about a standard deviation. Less than this is a direction that changes nothing.


class RoughInformation(Information):
    is_exact = False

    def __init__(self, matrix: Array, determinant_gradient: Array) -> None:
        super().__init__(matrix)
        self.determinant_gradient = determinant_gradient  # the share of the gradient that log|H| makes


def rough_information(
    modes: Modes, model: RowModel, rows: Rows, mode: Mode, in_root: Array, gradient: Array
) -> Information:
    """For the variance parameters it is the average information, plus the curvature of L L' in L."""
    cross, borders, conditional = modes.borders(model, rows, mode)
    changes = added(modes.by_generator(mode.u), mixed(mode.root, modes.by_generator(mode.scores, True)))
    pulled = modes.times_information(mode, changes)
    average = 0.5 * (sum(own @ pulled[k].T for k, own in changes.items()) - modes.explained(mode, pulled))
    # The gradient in L is 2 G L, where G is the gradient in the covariance.
    within = block_diag(*(np.ones((term.columns.width,) * 2) for term in modes.terms))
    scaled = mode.root * modes.sizes[:, None]
    bend = (
        (within * in_root / modes.sizes[:, None])
        @ np.linalg.pinv(scaled, 1e-9)
        * np.outer(modes.sizes, modes.sizes)
    )
    values, axes = np.linalg.eigh(-0.5 * (bend + bend.T) / np.outer(modes.sizes, modes.sizes))
    axes = axes * modes.sizes[:, None]
    bent = np.einsum("ajm,jk,bkm->ab", modes.generators, axes * values.clip(0) @ axes.T, modes.generators)
    variances = average + bent + np.diag(LEAST_INFORMATION * modes.variance_scales() ** 2)
    matrix = block_diag(cross - modes.explained(mode, borders), variances)[: len(gradient), : len(gradient)]
    return RoughInformation(matrix, gradient[: len(conditional)] - conditional)


def by_differences(fall: Callable[[Array], Array], rough: Array, places: Array, scales: Array) -> Array:
    """The lines of the information at these places, given how far the gradient falls over a step."""
    # In directions that the rough information makes independent, nearly collinear columns stay accurate.
    directions = np.zeros((len(rough), len(places)))
    directions[places] = square_root(Information(rough[np.ix_(places, places)]).inverse)
    directions *= DIFFERENCE / np.maximum(abs(directions * scales[:, None]).max(axis=0), 10 * DIFFERENCE)
    falls = np.reshape([*map(fall, directions.T)], (len(places), len(rough)))
    return np.linalg.solve(directions[places].T, falls)


def made_positive(matrix: Array, width: int, scales: Array) -> Array:
    """On a boundary some changes in L leave L L' as it is. They get a little information."""
    if not len(scales):
        return matrix
    explained = matrix[width:, :width] @ uphill_solver(matrix[:width, :width])(matrix[:width, width:])
    values, axes = np.linalg.eigh((matrix[width:, width:] - explained) / np.outer(scales, scales))
    matrix[width:, width:] = explained + axes * np.maximum(
        abs(values), LEAST_INFORMATION
    ) @ axes.T * np.outer(scales, scales)
    return matrix
