"""The same model fitted to a part of the data, for the checks whose work would grow too large."""

from dataclasses import replace

import numpy as np

from countfit.data.arrays import Array
from countfit.data.table import MemoryTable
from countfit.design.block import Block
from countfit.design.build import build_design
from countfit.design.encode import training_rows
from countfit.design.sample import GOLDEN, observation_rows
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis, remembered
from countfit.optimize.problem import Problem

ROWS_PER_EFFECT = 8
FEWEST_GROUPS = 100  # are kept; if they hold too many rows, each is thinned


@remembered
def subset(analysis: Analysis, size: int) -> Analysis:
    """About `size` observations, with repeated rows written out, in whole groups of the finest grouping.

    They are chosen without a look at the response, so the model is as true of them as of all.
    """
    design, source = analysis.design, analysis.request.source
    if source is None or not source.in_memory:
        return analysis
    # Other absorbed factors need rows of their own, or nothing would be left over to check.
    size = max(size, ROWS_PER_EFFECT * sum(sorted(map(len, design.absorbed))[:-1]))
    if analysis.nobs <= size and design.spec.frequency is None:
        return analysis
    finest = max((term.levels for term in design.latent), key=len, default=None)
    share = 1.0 if finest is None else min(max(size / analysis.nobs, FEWEST_GROUPS / len(finest)), 1.0)
    stride = max(analysis.nobs * share / size, 1.0)

    def choose(block: Block) -> Array:
        rows = observation_rows(block, stride)
        if finest is not None:
            rows = rows[block.groups[finest.name].codes[rows] * GOLDEN % 1 < share]
        return block.frame.positions[rows]

    table, spec = MemoryTable(source.data), replace(design.spec, frequency=None)
    table.frame = table.frame.take(np.sort(analysis.rows.gather(choose, np.concatenate)))
    try:
        own = build_design(spec, table)[0]
        found = Analysis.of(Problem.of(analysis.asked, own, training_rows(own, table)))
    except CountfitError:  # a rare level or event can be missing from so few rows
        return subset(analysis, 4 * size) if analysis.nobs > size else analysis
    found.request = replace(analysis.request, source=table)
    return found
