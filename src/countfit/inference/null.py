"""The null model: intercepts, offsets and any random intercept."""

from dataclasses import replace
from functools import partial

import numpy as np

from countfit.design.block import Block
from countfit.design.matrix import Matrix
from countfit.design.spec import MEAN
from countfit.engine.climb import ascend
from countfit.engine.finish import finish
from countfit.engine.problem import Problem
from countfit.engine.solve import solve
from countfit.engine.starts import first_start
from countfit.errors import CountfitError
from countfit.families import Likelihood


def null_maximum(base: Problem, likelihood: Likelihood) -> float:
    model = base.model.emptied()
    rows = base.rows.transform(partial(_emptied, model.designs[MEAN].width))
    problem = Problem(likelihood, model, rows, base.has_group, is_vetted=True)
    try:
        if len(likelihood.parts) == 1 and not problem.has_group:
            # Its first start needs no sample to improve it.
            return finish(ascend(problem, first_start(problem))).value
        return solve(problem).value
    except CountfitError:
        if base.model.designs[MEAN].has_intercept:
            raise
        return -np.inf  # with no intercept and no terms, an identity link gives a mean of zero


def _emptied(width: int, block: Block) -> Block:
    return replace(block, matrices={MEAN: Matrix(np.ones((len(block), width)))}, effects=())
