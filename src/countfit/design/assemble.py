"""Fill in a design's matrix for some rows."""

from collections.abc import Callable

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.columns import Factor
from countfit.data.frame import Frame
from countfit.design.borrowed import borrowed
from countfit.design.coded import Coded
from countfit.design.linear_predictor import LinearPredictor
from countfit.design.matrix import Matrix
from countfit.design.terms import MAX_COEFFICIENTS, CodedTerm

NO_COLUMN = MAX_COEFFICIENTS  # for the cell of a term's other rows; it sorts after every real column


def assemble(linear: LinearPredictor, frame: Frame, dense_cells: int) -> Matrix:
    """Centred. A term with more factor cells than `dense_cells` stays coded; the others are written out."""
    if linear.has_intercept and linear.all_terms and all(term.is_plain for term in linear.all_terms):
        found = borrowed(frame, tuple(term.name for term in linear.all_terms), linear.centres[1:])
        if found is not None:
            return found
    intercept = int(linear.has_intercept)
    width = intercept + sum(
        term.table.size for term in linear.all_terms if term.table.shape[1] <= dense_cells
    )
    dense, coded = np.empty((width, len(frame))), list[Coded]()
    dense[:intercept] = 1.0
    dense_columns, coded_columns = [0] * intercept, list[int]()
    known: dict[str, Array] = {}

    def read(name: str) -> Array:
        if name not in known:
            known[name] = linear.values(name, frame)
        return known[name]

    for term in linear.all_terms:
        table, place = term.table, len(dense_columns)
        if term.is_plain:  # by far the commonest term, and there may be thousands
            column = frame[term.name]
            column = read(term.name)[0] if isinstance(column, Factor) else column
            np.subtract(column, linear.centres[term.columns.start], out=dense[place], dtype=float)
            dense_columns.append(term.columns.start)
            continue
        cell, values = _cells(term, read), _products(term, read)
        if cell is not None and table.shape[1] > dense_cells:
            for k, columns in enumerate(table.tolist()):
                slots = [NO_COLUMN] * any(term.skipped) + columns
                coded.append(Coded(cell, len(slots), None if values is None else values[k].copy()))
                coded_columns += slots
        else:
            _write_out(linear, term, cell, values, dense[place : place + table.size])
            dense_columns += table.ravel().tolist()
    if not coded and dense_columns == sorted(dense_columns):
        return Matrix(dense.T)
    return Matrix(dense.T, tuple(coded), np.argsort(coded_columns + dense_columns)[: linear.width])


def _write_out(
    linear: LinearPredictor, term: CodedTerm, cell: Array | None, values: Array | None, out: Array
) -> None:
    numeric: PerRow = 1.0 if values is None else values[:, None]
    out = out.reshape(*term.table.shape, out.shape[1])
    if cell is None:
        np.subtract(numeric, linear.centres[term.table, None], out=out)
    else:
        cells = np.arange(term.table.shape[1]) + any(term.skipped)
        np.multiply(numeric, cell == cells[:, None], out=out)


def _cells(term: CodedTerm, read: Callable[[str], Array]) -> Array | None:
    """Each row's cell among the term's factors. If any level is skipped, 0 stands for no cell."""
    factors = [k for k, is_factor in enumerate(term.is_factor) if is_factor]
    if len(factors) < 2:
        return read(term.variables[factors[0]]) if factors else None
    cell: PerRow = int(any(term.skipped))
    absent: PerRow = False
    stride = 1
    for k in factors:
        codes = read(term.variables[k]) - term.skipped[k]
        cell, absent, stride = cell + codes * stride, absent | (codes < 0), stride * term.shape[k]
    return np.where(absent, 0, cell)


def _products(term: CodedTerm, read: Callable[[str], Array]) -> Array | None:
    """The products of the term's numeric variables, a line for each combination of their columns."""
    values = None
    for name, is_factor in zip(term.variables, term.is_factor, strict=True):
        if not is_factor:
            own = read(name)
            values = own if values is None else (own[:, None] * values).reshape(-1, own.shape[1])
    return values
