"""Samples of the rows. They are chosen by position, so they need no seed and ignore partitioning."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil, floor

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.frame import Frame
from countfit.data.table import Blocks
from countfit.design.block import Block
from countfit.design.design import Design

GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and fall in step with no period in the data
ROWS_PER_RARE_COLUMN = 150


def _evenly(numbers: Array) -> Array:
    multiples = numbers * GOLDEN
    return multiples - np.floor(multiples)


class Thinning:
    """Keeps about `size` rows, weighted to stand for all. Rare levels and rare events are kept more often."""

    def __init__(self, design: Design, kept: Mapping[str, Array], size: int) -> None:
        """`kept` names the columns of each part that the blocks hold."""
        totals = design.totals
        self.chance = least = size / totals.rows
        self.event_boost = max(0.5 * totals.rows / max(totals.nonzero, 1) - 1, 0.0)
        self.column_chances = {}
        for part, linear in design.parts.items():
            wanted, shares = min(ROWS_PER_RARE_COLUMN, size / max(linear.width, 1)), linear.shares()
            chances = (wanted / (shares * totals.rows) - least).clip(0, 1)
            for term in linear.terms:
                if term.has_reference and np.isin(term.columns, kept[part]).all():
                    # Its rows are those in none of the columns, and every one of them is compared with it.
                    rows = max((1 - shares[term.columns].sum()) * totals.rows, 1.0)
                    reference = np.clip(ROWS_PER_RARE_COLUMN / rows - least, 0, 1)
                    self.chance += reference
                    chances[term.columns] -= reference
            if chances.any():
                self.column_chances[part] = chances[kept[part]]

    def __call__(self, block: Block) -> Block:
        chance: PerRow = self.chance + sum(
            block.matrix(part).indicators(chances) for part, chances in self.column_chances.items()
        )
        if self.event_boost:
            chance = chance * (1 + self.event_boost * (block.y.values != 0))
        rows = np.flatnonzero(_evenly(block.frame.positions) < chance)
        thinned, chance = block.take(rows), np.broadcast_to(chance, len(block))[rows]
        return replace(thinned, weights=thinned.weigh(1 / np.minimum(chance, 1.0)), frequency=None)


def observation_rows(block: Block, stride: float) -> Array:
    """One in every `stride` observations, with repeated rows written out."""
    if stride == 1 and block.frequency is None:
        return np.arange(len(block))
    ends = np.arange(1.0, len(block) + 1) if block.frequency is None else np.cumsum(block.frequency)
    strata = np.arange(floor(block.first / stride), ceil((block.first + ends[-1]) / stride))
    chosen = np.floor((strata + _evenly(strata)) * stride) - block.first
    return np.searchsorted(ends, chosen[(chosen >= 0) & (chosen < ends[-1])], side="right")


def observations(block: Block, stride: float) -> Block:
    return replace(block.take(observation_rows(block, stride)), frequency=None, first=block.first)


def renumbered(block: Block) -> Block:
    """Random numbers go by position, and each repeat of a row needs its own."""
    return replace(block, frame=Frame.bare(int(block.first) + np.arange(len(block))))


def regroup(blocks: Sequence[Block], rows: int) -> Blocks:
    """Small blocks joined into an even number of blocks of up to about `rows` rows."""
    total = sum(map(len, blocks))
    count = 1 if total < 8_000 else 2 * ceil(total / (2 * rows))
    places = (np.cumsum([len(block) for block in blocks]) - 1).clip(0) * count // max(total, 1)
    members = (np.flatnonzero(places == place).tolist() for place in np.unique(places))
    return Blocks([Block.join([blocks[k] for k in some]) for some in members])
