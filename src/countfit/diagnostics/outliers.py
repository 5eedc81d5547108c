"""Which rows does the model find surprising, and which ones steer it?"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array, largest
from countfit.design.block import Block
from countfit.diagnostics.bootstrap import SAMPLE_ROWS
from countfit.diagnostics.check import LEVEL, Check, Depth, is_small_ratio
from countfit.diagnostics.residuals import Residuals
from countfit.errors import ConvergenceError
from countfit.inference.analysis import Analysis
from countfit.inference.step import Step
from countfit.model.fitted import FittedModel
from countfit.model.from_solution import with_theta_fixed
from countfit.phrases import name_rows

INFLUENTIAL, SLIGHT = 0.5, 0.1  # Cook's distances
CANDIDATES, MOST_NAMED = 200, 10
METHOD = "each row's tail probability, times the number of rows; the statistic is the largest Cook's distance"
MANY_ROWS = Step(
    "So many outliers are seldom errors in the data. Add a term for what those rows share, or else mend the "
    "family, and check again."
)
FEW_ROWS = Step("Check those rows for errors. Remove one only for a reason that you can state.")


def _candidates(residuals: Residuals, whole: bool, block: Block) -> list[Array]:
    """The block's most extreme rows: position, response, fitted mean, two-sided tail and Cook's distance."""
    size = abs(residuals.pearson(block))
    distance = np.nan_to_num(residuals.influence(block).cooks_distance)
    rows = np.union1d(largest(size, CANDIDATES), largest(distance, MOST_NAMED))
    some, distribution = block.take(rows), residuals.distribution
    y, eta = some.y.values, residuals.fitted.predictors(some)
    mean = distribution.mean(eta)
    if not distribution.family.is_count and some.weights is not None:  # there, weights are precisions
        y = mean + (y - mean) * np.sqrt(some.weights)
    upper = np.where(y > distribution.support.lowest, distribution.above(y - whole, eta), 1.0)
    lower = distribution.cdf(y, eta) if distribution.family.has_likelihood else 1.0
    tail = np.fmin(2 * np.fmin(upper, lower), 1.0)
    return [np.column_stack([some.frame.positions, some.y.values, mean, tail, distance[rows]])]


def _dispersion_without(analysis: Analysis, positions: Array, must_refit: bool) -> float:
    def without(block: Block) -> Block:
        kept = ~np.isin(block.frame.positions, positions)
        return block if kept.all() else replace(block, weights=kept * block.row_weights)

    def pearson(fitted: FittedModel, block: Block) -> tuple[float, float]:
        return block.total(fitted.pearson(block) ** 2), block.tally(np.isin(block.frame.positions, positions))

    (problem, start), fitted = with_theta_fixed(analysis.problem, analysis.solution), analysis.fitted
    if must_refit:
        with suppress(ConvergenceError):
            fitted = analysis.refit(problem.on_rows(without), start).fitted
    total, removed = analysis.rows.transform(without).sum(partial(pearson, fitted))
    return total / (analysis.df_resid - removed) if analysis.df_resid > removed else np.nan


def check_outliers(analysis: Analysis) -> Check:
    whole = analysis.design.totals.whole and analysis.asked.support.lowest >= 0
    found = np.concatenate(analysis.rows.sum(partial(_candidates, Residuals.of(analysis), whole)))
    if not analysis.family.is_scaled:  # as in R, Cook's distance grows with the scale of the weights
        found[:, 4] /= analysis.design.totals.mean_weight
    adjusted = np.minimum(found[:, 3] * analysis.nobs, 1.0)
    order = np.lexsort((found[:, 0], -found[:, 4], adjusted))
    found, adjusted = found[order], adjusted[order]
    flagged = (adjusted < LEVEL) | (found[:, 4] > INFLUENTIAL)
    named = found[flagged][:MOST_NAMED]
    positions, p = named[:, 0].astype(int), float(adjusted[0])
    details = {"rows": (positions + 1).tolist(), "cooks_distance": named[:, 4].tolist()}
    check = partial(Check, float(found[:, 4].max()), p, method=METHOD, details=details)
    if not len(named):
        reading = "No row is a surprise under the model."
        position, *_, distance = found[found[:, 4].argmax()]
        if distance:
            row = name_rows([position])
            reading += f" The most influential is {row}, with Cook's distance {distance:.2f}."
        return check(reading)
    is_slight = bool(named[:, 4].max() < SLIGHT)
    without = _dispersion_without(analysis, positions, analysis.nobs <= SAMPLE_ROWS or not is_slight)
    details["dispersion_without"], ratio = without, analysis.dispersion
    which = "it" if len(named) == 1 else f"the {len(named)} most extreme"
    change = f" Without {which}, Pearson's ratio goes from {ratio:.3g} to {without:.3g}."
    change = "" if np.isnan(without) else change
    is_small = is_slight and is_small_ratio(without / ratio)
    change += " That is a small change." if is_small else ""
    if (adjusted < LEVEL).sum() > max(5, 0.02 * min(analysis.nobs, CANDIDATES)):
        worst = name_rows(positions[:3].tolist())
        reading = f"Many rows are further out than the model allows, most of all {worst}.{change}"
        return check(reading, MANY_ROWS, is_small=is_small)
    # They are a cause if the rest vary as the model says, and otherwise the tail of a wider distribution.
    unit = analysis.scale if analysis.family.is_scaled else analysis.design.totals.mean_weight
    is_cause = without / unit < 1 + 2 * np.sqrt(2 / analysis.df_resid) and not is_small
    depth = Depth.CAUSE_OF_SPREAD if is_cause else Depth.SYMPTOM
    return check(_few_rows(named, p) + change, FEW_ROWS, is_small=is_small, depth=depth)


def _few_rows(named: Array, p: float) -> str:
    facts = [
        f"row {position + 1:.0f} has {y:,.6g} where {mean:,.3g} is expected"
        + (f", with Cook's distance {distance:.2f}" if distance >= 0.005 else "")
        for position, y, mean, _, distance in named[:5]
    ]
    kind = "Outlying or influential" if p < LEVEL else "No row is a surprise, but some steer the fit"
    return f"{kind}: {name_rows(named[:, 0].astype(int).tolist())}. In detail, {'; '.join(facts)}."
