"""Everything that turns a table into blocks: designs, levels and the steps to the working columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from countfit.data.arrays import Array
from countfit.data.counts import Counts
from countfit.data.frame import Frame
from countfit.data.lazy import cached_property
from countfit.data.table import Rows, Table
from countfit.data.threads import thread_map
from countfit.design.basis import Basis, Step
from countfit.design.block import FAR, Block
from countfit.design.coded import Coded
from countfit.design.coding import Design
from countfit.design.evaluate import States, grouping, numbers, variable
from countfit.design.formula import columns_in
from countfit.design.levels import Levels
from countfit.design.mask import complete_rows, non_negative, usable_rows
from countfit.design.matrix import Matrix
from countfit.design.spec import MEAN, Spec
from countfit.design.syntax import Name, title
from countfit.errors import CountfitError, RowError, quote

BLOCK_BYTES = 8_000_000
FEWEST_BLOCK_ROWS, MOST_BLOCK_ROWS = 2_048, 65_536


@dataclass(frozen=True)
class Census:
    """Totals over the fitted rows."""

    rows: int
    count: int  # observations: rows, counting repeats
    weight: float
    nonzero: int
    response: float  # weighted, like `exposure` and `signature`
    exposure: float
    signature: float  # the sum of squared responses, which helps to tell data sets apart
    whole: bool
    dropped: Mapping[str, int]
    starts: tuple[float, ...]  # observations before each partition

    @property
    def mean_weight(self) -> float:
        return self.weight / self.count


@dataclass(frozen=True)
class Model:
    spec: Spec
    designs: Mapping[str, Design]
    groupings: Mapping[str, Levels]
    eventless: Mapping[str, Levels]  # absorbed levels that were dropped for having only zeros
    outcomes: Levels | None  # of a binary response held as text
    census: Census
    clustered_on: str | None = None  # one of the groupings
    steps: tuple[Step, ...] = ()

    @property
    def states(self) -> States:
        return self.designs[MEAN].states

    @cached_property
    def absorbed(self) -> list[Levels]:
        return [self.groupings[title(node)] for node in self.spec.formula.absorbed]

    @property
    def groups(self) -> Levels | None:
        node = self.spec.formula.group
        return None if node is None else self.groupings[title(node)]

    @property
    def clusters(self) -> Levels | None:
        return None if self.clustered_on is None else self.groupings[self.clustered_on]

    @cached_property
    def _bases(self) -> dict[str, Basis]:
        return {}

    def basis(self, part: str) -> Basis:
        """A part with no formula has an intercept alone."""
        if part not in self._bases:
            basis = Basis.of(self.designs.get(part))
            for step in self.steps:
                basis = step.on_basis(basis) if step.part == part else basis
            self._bases[part] = basis
        return self._bases[part]

    def after(self, step: Step) -> "Model":
        return replace(self, steps=(*self.steps, step))

    def emptied(self) -> "Model":
        """The null model: intercepts, offsets and any random intercept."""
        formulas = {
            part: replace(f, terms=(), absorbed=(), intercept=f.intercept or bool(f.absorbed) or part != MEAN)
            for part, f in self.spec.formulas.items()
        }
        designs = {MEAN: replace(self.designs[MEAN], formula=formulas[MEAN])}
        return replace(self, spec=replace(self.spec, formulas=formulas), designs=designs, steps=())

    @cached_property
    def block_rows(self) -> int:
        stored = sum(design.stored_width for design in self.designs.values())
        rows = min(max(BLOCK_BYTES // (8 * stored), FEWEST_BLOCK_ROWS), MOST_BLOCK_ROWS)
        if self.groups is not None:
            return min(rows, MOST_BLOCK_ROWS // 8)  # quadrature takes each row many times over
        # Each block returns sums by column pair or by level, which must stay small beside its rows.
        sums = max(
            sum(d.width for d in self.designs.values()) ** 2 // stored, 8 * sum(map(len, self.absorbed))
        )
        return max(rows, min(sums // 2, self.census.rows // 2 + 1))

    def training_rows(self, table: Table) -> Rows:
        return table.blocks(self._cut_training)

    def new_rows(self, table: Table) -> Rows:
        """Rows to predict; those with a gap in a predictor are left out."""
        for name in self.spec.exposures:
            if name not in table.names:
                raise CountfitError(
                    f"The model has the exposure {quote(name)}, so new data need that column. "
                    "Set it to 1 for the rate per unit."
                )
        optional = [name for name in columns_in([self.spec.formula.group]) if name in table.names]
        return table.select([*self.spec.prediction_columns, *optional]).blocks(self._cut_new)

    def _slices(self, length: int) -> list[slice]:
        count = -(-length // self.block_rows)
        count += count % 2 if count > 1 else 0  # so that two threads finish together
        return [slice(length * k // count, length * (k + 1) // count) for k in range(count)]

    def _encode_all(self, frame: Frame, pieces: list[slice], encode: Callable[[slice], Block]) -> list[Block]:
        try:
            return list(thread_map(encode, pieces))
        except RowError:
            encode(slice(0, len(frame)))  # fails likewise, but names the rows of every block
            raise

    def _cut_training(self, whole: Frame, partition: int) -> list[Block]:
        spec, frame = self.spec, usable_rows(self.spec, whole)[0]
        if not len(frame):
            return []
        factors = {
            name: whole.store.memo.pop((spec, node), None) or grouping(node, frame)
            for name, node in spec.groupings.items()
        }
        pieces = self._slices(len(frame))
        if self.groups is not None:
            # A random intercept's likelihood is a sum over groups, so each group stays in one block.
            codes = self.groups.places(factors[self.groups.name])
            order = np.argsort(codes, kind="stable")
            frame, factors = frame.take(order), {name: factor[order] for name, factor in factors.items()}
            cuts = np.searchsorted(codes[order], codes[order[[piece.start for piece in pieces]]])
            pieces = [slice(*ends) for ends in pairwise([*np.unique(cuts).tolist(), len(frame)])]
        repeats = None if spec.frequency is None else np.cumsum(numbers(Name(spec.frequency), frame, {}))

        def encode(piece: slice) -> Block:
            part = frame.take(piece)

            def column(name: str | None) -> Array | None:
                return None if name is None else numbers(Name(name), part, {}).copy()

            coded = {
                name: Coded(self.groupings[name].places(factor[piece]), len(self.groupings[name]))
                for name, factor in factors.items()
            }
            before = piece.start if repeats is None or not piece.start else repeats[piece.start - 1]
            block = Block(
                part,
                Counts(self._response(part)),
                self._matrices(part),
                self._offset(part),
                weights=column(spec.weights),
                frequency=column(spec.frequency),
                cluster=None if self.clustered_on is None else coded[self.clustered_on],
                effects=tuple(coded[levels.name] for levels in self.absorbed),
                group=None if self.groups is None else coded[self.groups.name],
                first=self.census.starts[partition] + before,
            )
            return self._replay(block)

        return self._encode_all(frame, pieces, encode)

    def _cut_new(self, whole: Frame, _: int) -> list[Block]:
        frame = complete_rows(whole, self.spec.prediction_columns)[0]
        return self._encode_all(frame, self._slices(len(frame)), lambda piece: self.encode(frame.take(piece)))

    def encode(self, frame: Frame) -> Block:
        """Complete rows of predictors, as a block with no response."""
        effects, eventless = [], np.zeros(len(frame), dtype=bool)
        for node, levels in zip(self.spec.formula.absorbed, self.absorbed, strict=True):
            factor = grouping(node, frame)
            known = np.arange(len(frame))
            if levels.name in self.eventless:
                idle = self.eventless[levels.name].places(factor) >= 0
                eventless, known = eventless | idle, np.flatnonzero(~idle)
            codes = np.zeros(len(frame), dtype=np.intp)
            codes[known] = levels.codes(factor[known], frame.take(known))
            effects.append(Coded(codes, len(levels)))
        block = Block(
            frame,
            Counts(np.broadcast_to(0.0, len(frame))),
            self._matrices(frame),
            self._offset(frame),
            effects=tuple(effects),
            group=self._known_groups(frame),
            pins={MEAN: -eventless.view(np.int8)} if eventless.any() else {},
        )
        return self._replay(block)

    def _known_groups(self, frame: Frame) -> Coded | None:
        node, levels = self.spec.formula.group, self.groups
        if node is None or levels is None:
            return None
        codes, names = np.full(len(frame), -1), columns_in([node])
        if all(name in frame.store.names or name in frame.overrides for name in names):
            named = np.flatnonzero(np.all([frame.factor(name).codes >= 0 for name in names], axis=0))
            codes[named] = levels.places(grouping(node, frame.take(named)))
        return Coded(codes, len(levels))

    def _replay(self, block: Block) -> Block:
        for step in self.steps:
            block = step.on_block(block)
        return block

    def _matrices(self, frame: Frame) -> dict[str, Matrix]:
        return {
            part: design.matrix(frame)
            for part, design in self.designs.items()
            if part == MEAN or design.terms or not design.has_intercept
        }

    def _response(self, frame: Frame) -> Array:
        if self.outcomes is not None:
            return self.outcomes.places(variable(self.spec.response, frame, self.states))
        values = numbers(self.spec.response, frame, self.states)
        return np.rint(values) if self.census.whole else values.copy()

    def log_exposure(self, frame: Frame) -> Array | None:
        total = None
        for name in self.spec.exposures:
            logged = np.maximum(np.log(non_negative(frame, name, "exposure")), -FAR)
            total = logged if total is None else total + logged
        return total

    def _offset(self, frame: Frame) -> Array | None:
        total = self.log_exposure(frame)
        for node in self.spec.offsets:
            total = numbers(node, frame, self.states) + (0.0 if total is None else total)
        return total
