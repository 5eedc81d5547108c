"""Cut a table into blocks of a model's columns: the rows to fit, or new rows to predict."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise

import numpy as np

from countfit.data.arrays import Array
from countfit.data.columns import Factor
from countfit.data.counts import Counts
from countfit.data.frame import Frame
from countfit.data.table import Rows, Table
from countfit.data.threads import thread_map
from countfit.design.assemble import assemble
from countfit.design.basis import replay
from countfit.design.block import FAR, Block
from countfit.design.coded import Coded
from countfit.design.evaluate import grouping, numbers, variable
from countfit.design.formula import columns_in
from countfit.design.mask import complete_rows, non_negative, usable_rows
from countfit.design.matrix import Matrix
from countfit.design.model import Model
from countfit.design.spec import MEAN
from countfit.design.syntax import Name
from countfit.errors import CountfitError, RowError
from countfit.phrases import quote

BLOCK_BYTES = 8_000_000
SMALL_TABLE = 1_000
FEWEST_BLOCK_ROWS, MOST_BLOCK_ROWS = 2_048, 65_536


def training_rows(model: Model, table: Table) -> Rows:
    return table.blocks(partial(_cut_training, model))


def new_rows(model: Model, table: Table) -> Rows:
    """Rows to predict; those with a gap in a predictor are left out."""
    for name in model.spec.exposures:
        if name not in table.names:
            raise CountfitError(
                f"The model has the exposure {quote(name)}, so new data need that column. "
                "Set it to 1 for the rate per unit."
            )
    optional = [name for name in columns_in([model.spec.formula.group]) if name in table.names]
    return table.select([*model.spec.prediction_columns, *optional]).blocks(partial(_cut_new, model))


def block_rows(model: Model) -> int:
    stored = sum(design.stored_width for design in model.designs.values())
    rows = min(max(BLOCK_BYTES // (8 * stored), FEWEST_BLOCK_ROWS), MOST_BLOCK_ROWS)
    if model.groups is not None:
        # Quadrature takes each row many times over, and each group's sums by column too.
        group_rows = model.census.rows // len(model.groups)
        return min(rows, MOST_BLOCK_ROWS // 8, max(MOST_BLOCK_ROWS * group_rows // max(model.width, 1), 256))
    # Each block returns sums by column pair or by level, which must stay small beside its rows.
    sums = max(model.width**2 // stored, 8 * sum(map(len, model.absorbed)))
    return max(rows, min(sums // 2, model.census.rows // 2 + 1))


def _slices(model: Model, length: int) -> list[slice]:
    count = -(-length // block_rows(model))
    count += count % 2 if count > 1 else 0  # so that two threads finish together
    return [slice(length * k // count, length * (k + 1) // count) for k in range(count)]


def _each_slice(build: Callable[[slice], Block], pieces: list[slice]) -> list[Block]:
    try:
        return list(thread_map(build, pieces))
    except RowError:
        build(slice(0, pieces[-1].stop))  # fails likewise, but names the rows of every block
        raise


def _cut_training(model: Model, whole: Frame, partition: int) -> list[Block]:
    spec, frame = model.spec, usable_rows(model.spec, whole)[0]
    if not len(frame):
        return []
    factors = {
        name: whole.store.memo.pop((spec, node), None) or grouping(node, frame)
        for name, node in spec.groupings.items()
    }
    pieces = _slices(model, len(frame))
    if model.groups is not None:
        order, pieces = _whole_groups(model.groups.places(factors[model.groups.name]), pieces)
        frame, factors = frame.take(order), {name: factor[order] for name, factor in factors.items()}
    repeats = None if spec.frequency is None else np.cumsum(numbers(Name(spec.frequency), frame, {}))

    def build(piece: slice) -> Block:
        before = piece.start if repeats is None or not piece.start else repeats[piece.start - 1]
        own = {name: factor[piece] for name, factor in factors.items()}
        return _training_block(model, frame.take(piece), own, model.census.starts[partition] + before)

    return _each_slice(build, pieces)


def _whole_groups(codes: Array, pieces: list[slice]) -> tuple[Array, list[slice]]:
    """An order and cuts that keep each group in one block, since its likelihood is one integral."""
    order = np.argsort(codes, kind="stable")
    cuts = np.searchsorted(codes[order], codes[order[[piece.start for piece in pieces]]])
    return order, [slice(*ends) for ends in pairwise([*np.unique(cuts).tolist(), len(codes)])]


def _training_block(model: Model, frame: Frame, factors: Mapping[str, Factor], first: float) -> Block:
    def column(name: str | None) -> Array | None:
        return None if name is None else numbers(Name(name), frame, {}).copy()

    coded = {
        name: Coded(levels.places(factors[name]), len(levels)) for name, levels in model.groupings.items()
    }
    block = Block(
        frame,
        Counts(_response(model, frame)),
        _matrices(model, frame),
        _offset(model, frame),
        weights=column(model.spec.weights),
        frequency=column(model.spec.frequency),
        cluster=None if model.clustered_on is None else coded[model.clustered_on],
        effects=tuple(coded[levels.name] for levels in model.absorbed),
        group=None if model.groups is None else coded[model.groups.name],
        first=first,
    )
    return replay(model.steps, block)


def _cut_new(model: Model, whole: Frame, _: int) -> list[Block]:
    frame = complete_rows(whole, model.spec.prediction_columns)[0]
    return _each_slice(lambda piece: encode(model, frame.take(piece)), _slices(model, len(frame)))


def encode(model: Model, frame: Frame) -> Block:
    """Complete rows of predictors, as a block with no response."""
    effects, pins = _known_effects(model, frame)
    block = Block(
        frame,
        Counts(np.broadcast_to(0.0, len(frame))),
        _matrices(model, frame),
        _offset(model, frame),
        effects=effects,
        group=_known_groups(model, frame),
        pins=pins,
    )
    return replay(model.steps, block)


def _known_effects(model: Model, frame: Frame) -> tuple[tuple[Coded, ...], dict[str, Array]]:
    """The absorbed factors, and pins for the rows of levels that had no events."""
    effects, eventless = [], np.zeros(len(frame), dtype=bool)
    for node, levels in zip(model.spec.formula.absorbed, model.absorbed, strict=True):
        factor, known = grouping(node, frame), np.arange(len(frame))
        if levels.name in model.eventless:
            idle = model.eventless[levels.name].places(factor) >= 0
            eventless, known = eventless | idle, np.flatnonzero(~idle)
        codes = np.zeros(len(frame), dtype=np.intp)
        codes[known] = levels.codes(factor[known], frame.take(known))
        effects.append(Coded(codes, len(levels)))
    return tuple(effects), {MEAN: -eventless.view(np.int8)} if eventless.any() else {}


def _known_groups(model: Model, frame: Frame) -> Coded | None:
    node, levels = model.spec.formula.group, model.groups
    if node is None or levels is None:
        return None
    codes, names = np.full(len(frame), -1), columns_in([node])
    if all(name in frame.store.names or name in frame.overrides for name in names):
        named = np.flatnonzero(np.all([frame.factor(name).codes >= 0 for name in names], axis=0))
        codes[named] = levels.places(grouping(node, frame.take(named)))
    return Coded(codes, len(levels))


def _matrices(model: Model, frame: Frame) -> dict[str, Matrix]:
    # One cell is no larger as a column than as codes. In a small table, a few columns are quicker too.
    dense_cells = 6 if model.census.rows <= SMALL_TABLE else 1
    return {
        part: assemble(design, frame, dense_cells)
        for part, design in model.designs.items()
        if part == MEAN or design.terms or not design.has_intercept
    }


def _response(model: Model, frame: Frame) -> Array:
    if model.outcomes is not None:
        return model.outcomes.places(variable(model.spec.response, frame, model.states))
    values = numbers(model.spec.response, frame, model.states)
    return np.rint(values) if model.census.whole else values.copy()


def log_exposure(model: Model, frame: Frame) -> Array | None:
    total = None
    for name in model.spec.exposures:
        logged = np.maximum(np.log(non_negative(frame, name, "exposure")), -FAR)
        total = logged if total is None else total + logged
    return total


def _offset(model: Model, frame: Frame) -> Array | None:
    total = log_exposure(model, frame)
    for node in model.spec.offsets:
        total = numbers(node, frame, model.states) + (0.0 if total is None else total)
    return total
