"""Cut a table into blocks of a model's columns: the rows to fit, or new rows to predict."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from countfit.data.arrays import Array
from countfit.data.columns import Column, Factor
from countfit.data.counts import Counts
from countfit.data.frame import Frame
from countfit.data.table import Rows, Table
from countfit.data.threads import thread_map
from countfit.design.assemble import assemble
from countfit.design.block import FAR, Block
from countfit.design.coded import Coded
from countfit.design.design import Design, LatentTerm
from countfit.design.evaluate import grouping, numbers, variable
from countfit.design.eventless import fitted_rows, forget_groupings
from countfit.design.formula import columns_in
from countfit.design.mask import complete_rows, non_negative
from countfit.design.matrix import Matrix
from countfit.design.spec import MEAN, ZERO
from countfit.design.syntax import Name
from countfit.design.unseen import EVENTLESS, named_rows
from countfit.errors import CountfitError, RowError
from countfit.phrases import quote

BLOCK_BYTES = 8_000_000
SMALL_TABLE = 1_000
FEWEST_BLOCK_ROWS, MOST_BLOCK_ROWS = 2_048, 65_536

Encoder: TypeAlias = Callable[[Design, Frame], Block]


def training_rows(design: Design, table: Table) -> Rows:
    return table.blocks(partial(_cut_training, design))


def new_rows(design: Design, table: Table, encoder: Encoder | None = None) -> Rows:
    """Rows to predict; those with a gap in a predictor are left out."""
    for name in design.spec.exposures:
        if name not in table.names:
            raise CountfitError(
                f"The model has the exposure {quote(name)}, so new data need that column. "
                "For the rate per unit, ask for scale='rate'."
            )
    optional = [
        name
        for name in (*design.spec.group_columns, *columns_in([design.spec.trials]))
        if name in table.names
    ]
    return table.select([*design.spec.prediction_columns, *optional]).blocks(
        partial(cut_new, design, encoder or encode)
    )


def block_rows(design: Design) -> int:
    stored = sum(linear.stored_width for linear in design.parts.values())
    rows = min(max(BLOCK_BYTES // (8 * stored), FEWEST_BLOCK_ROWS), MOST_BLOCK_ROWS)
    if design.has_lone_intercept:
        # Quadrature takes each row many times over, and each group's sums by column too.
        group_rows = design.totals.rows // len(design.random[0].levels)
        return min(
            rows, MOST_BLOCK_ROWS // 8, max(MOST_BLOCK_ROWS * group_rows // max(design.column_count, 1), 256)
        )
    # Each block returns sums by column pair or by level, which must stay small beside its rows.
    sums = max(design.column_count**2 // stored, 8 * sum(map(len, design.absorbed)))
    # Beside absorbed effects, errors and predictions write out the columns of a block's factors.
    most = BLOCK_BYTES // 8 // max(design.column_count - stored if design.latent else 0, 1)
    return min(max(rows, min(sums // 2, design.totals.rows // 2 + 1)), most)


def _slices(design: Design, length: int) -> list[slice]:
    count = -(-length // block_rows(design))
    count += count % 2 if count > 1 else 0  # so that two threads finish together
    return [slice(length * k // count, length * (k + 1) // count) for k in range(count)]


def _each_slice(build: Callable[[slice], Block], pieces: list[slice]) -> list[Block]:
    try:
        return list(thread_map(build, pieces))
    except RowError:
        build(slice(0, pieces[-1].stop))  # fails likewise, but names the rows of every block
        raise


def _cut_training(design: Design, whole: Frame, partition: int) -> list[Block]:
    spec = design.spec
    frame, _, factors = fitted_rows(spec, {name: design.groupings[name] for name in design.eventless}, whole)
    forget_groupings(spec, whole)
    if not len(frame):
        return []
    pieces = _slices(design, len(frame))
    for term in design.random if design.has_lone_intercept else ():
        order, pieces = _whole_groups(term.levels.places(factors[term.levels.name]), pieces)
        frame, factors = frame.take(order), {name: factor[order] for name, factor in factors.items()}
    repeats = None if spec.frequency is None else np.cumsum(numbers(Name(spec.frequency), frame, {}))

    def build(piece: slice) -> Block:
        before = piece.start if repeats is None or not piece.start else repeats[piece.start - 1]
        own = {name: factor[piece] for name, factor in factors.items()}
        return _training_block(design, frame.take(piece), own, design.totals.starts[partition] + before)

    return _each_slice(build, pieces)


def _whole_groups(codes: Array, pieces: list[slice]) -> tuple[Array, list[slice]]:
    """An order and cuts that keep each group in one block, since its likelihood is one integral."""
    order = np.argsort(codes, kind="stable")
    cuts = np.searchsorted(codes[order], codes[order[[piece.start for piece in pieces]]])
    return order, [slice(*ends) for ends in pairwise([*np.unique(cuts).tolist(), len(codes)])]


def _training_block(design: Design, frame: Frame, factors: Mapping[str, Factor], first: float) -> Block:
    def column(name: str | None, unit: float = 1.0) -> Array | None:
        return None if name is None else numbers(Name(name), frame, {}) / unit

    coded = {
        name: Coded(levels.places(factors[name]), len(levels)) for name, levels in design.groupings.items()
    }
    return Block(
        frame,
        Counts(_response(design, frame)),
        _matrices(design, frame),
        _offsets(design, frame),
        weights=column(design.spec.weights, design.totals.weight_unit * design.weight_shrinkage),
        frequency=column(design.spec.frequency),
        trials=_trials(design, frame),
        groups=coded,
        effects=_latent_columns(design, frame, coded),
        first=first,
    )


def cut_new(design: Design, encoder: Encoder, whole: Frame, _: int = 0) -> list[Block]:
    frame = complete_rows(whole, design.spec.prediction_columns)[0]
    return _each_slice(lambda piece: encoder(design, frame.take(piece)), _slices(design, len(frame)))


def encode(design: Design, frame: Frame, strict: bool = True) -> Block:
    """Complete rows of predictors, as a block with no response.

    Unless `strict`, a combination of absorbed levels that was never seen is marked instead of refused.
    """
    coded, (eventless, unknown) = {}, np.zeros((2, len(frame)), dtype=bool)
    for term in design.latent:
        codes = _group_codes(term, frame)
        if not term.is_random and term.levels.key in frame.overrides:
            codes = np.asarray(frame[term.levels.key])
            eventless = eventless | (codes == EVENTLESS)
        elif not term.is_random and codes.min(initial=0) < 0:
            idle, unseen = _without_effect(
                design, term, frame, codes, strict or isinstance(term.grouping, Name)
            )
            eventless, unknown = eventless | idle, unknown | unseen
        coded[term.levels.name] = Coded(codes, len(term.levels))
    return Block(
        frame,
        Counts(np.broadcast_to(0.0, len(frame))),
        _matrices(design, frame),
        _offsets(design, frame),
        effects=_latent_columns(design, frame, coded),
        trials=_trials(design, frame),
        pins={MEAN: -eventless.view(np.int8)} if eventless.any() else {},
        unknown=unknown if unknown.any() else None,
    )


def _without_effect(
    design: Design, term: LatentTerm, frame: Frame, codes: Array, strict: bool
) -> tuple[Array, Array]:
    """The rows whose absorbed level had no events, and those whose level was never seen."""
    factor, idle = grouping(term.grouping, frame), np.zeros(len(frame), dtype=bool)
    if term.levels.name in design.eventless:
        idle = design.eventless[term.levels.name].places(factor) >= 0
    if strict:
        term.levels.codes(factor[~idle], frame.take(np.flatnonzero(~idle)))
    return idle, (codes < 0) & ~idle


def _group_codes(term: LatentTerm, frame: Frame) -> Array:
    """-1 for a group that is new or not named."""
    codes, named = np.full(len(frame), -1), named_rows(term, frame)
    if len(named):
        codes[named] = term.levels.places(grouping(term.grouping, frame.take(named)))
    return codes


def _latent_columns(design: Design, frame: Frame, groups: Mapping[str, Coded]) -> tuple[Coded, ...]:
    found = []
    for term in design.latent:
        coded, skipped = groups[term.levels.name], int(term.columns.has_intercept)
        found += [coded] * skipped
        if term.columns.terms:
            columns = assemble(term.columns, frame, 1).dot(np.eye(term.columns.width)[:, skipped:])
            found += [replace(coded, values=values) for values in columns]
    return tuple(found)


def _matrices(design: Design, frame: Frame) -> dict[str, Matrix]:
    # One cell is no larger as a column than as codes. In a small table, a few columns are quicker too.
    dense_cells = 6 if design.totals.rows <= SMALL_TABLE else 1
    return {
        part: assemble(linear, frame, dense_cells)
        for part, linear in design.parts.items()
        if part == MEAN or linear.all_terms or not linear.has_intercept
    }


def _trials(design: Design, frame: Frame) -> Array | None:
    """Zero where a new row does not give them. It then has a probability, but no count."""
    if (node := design.spec.trials) is None:
        return None
    trials, names = np.zeros(len(frame)), columns_in([node])
    if all(name in frame.store.names or name in frame.overrides for name in names):
        given = np.flatnonzero(np.all([_is_given(frame[name]) for name in names], axis=0))
        trials[given] = numbers(node, frame.take(given), design.states)
        frame.refuse(trials < 0, f"The total {node.label} is negative", "Correct it, or leave it empty.")
    return np.rint(trials) if design.spec.support.whole else trials


def _is_given(column: Column) -> Array:
    return column.codes >= 0 if isinstance(column, Factor) else column == column


def response_of(design: Design, frame: Frame) -> Array:
    if design.outcomes is not None:
        return design.outcomes.codes(variable(design.spec.response, frame, design.states), frame)
    return numbers(design.spec.response, frame, design.states)


def _response(design: Design, frame: Frame) -> Array:
    values = response_of(design, frame) * 1.0
    return np.rint(values) if design.totals.whole else values


def _offsets(design: Design, frame: Frame) -> dict[str, Array]:
    spec = design.spec

    def logged(name: str) -> Array:
        return np.maximum(np.log(non_negative(frame, name, "exposure")), -FAR)

    pieces = {
        part: [
            numbers(node, frame, design.states)
            for node in (spec.offsets if part == MEAN else formula.offsets)
        ]
        for part, formula in spec.formulas.items()
    }
    pieces[MEAN] += map(logged, spec.exposures)
    if spec.exposed_zeros and spec.exposure is not None:
        pieces[ZERO].append(logged(spec.exposure))
    return {part: sum(own, np.zeros(len(frame))) for part, own in pieces.items() if own}
