"""Limits and tests for estimates that rest on few events, or on none.

Where a level has no events, the likelihood ratio against any finite rate is the chance of seeing none at
that rate. So the exact limit lies where the log-likelihood has fallen by -log(alpha / 2), and the exact
p-value is twice the ratio. The usual chi-squared rule asks for about half that fall.

A ratio of a events to b has the exact limits of Clopper and Pearson. An estimate from a larger model is
given the a and b that would leave it its variance, 1/a + 1/b.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import betainc, betaincinv, expit, logit

from countfit.data.arrays import Array
from countfit.design.block import Block, Direction
from countfit.design.spec import MEAN
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.errors.estimators import errors_of, standard_errors
from countfit.inference.tails import chi_squared, critical
from countfit.model.fitted import FittedModel

FEW_EVENTS = 3
FEW_EVENTS_VARIANCE = 0.3  # of a log ratio that rests on so few
MOST_ROUNDS, MOST_CELLS = 200, 20_000_000
LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99, 0.999)  # a saved model interpolates between these


@dataclass(frozen=True)
class NoEventsRule:
    is_exact: bool
    scale: float  # what the log-likelihood is divided by
    df: float

    @staticmethod
    def of(analysis: Analysis) -> "NoEventsRule":
        errors = errors_of(analysis)
        if not (errors.clusters or errors.time):
            return NoEventsRule(errors.is_default, errors.scale, np.inf)
        # Correlated rows count for less, by as much as they do for any parameter.
        design_effects = errors.covariance.diagonal() / analysis.fitted.covariance.diagonal()
        return NoEventsRule(
            errors.is_default, max(errors.scale, np.max(design_effects, initial=0)), errors.df
        )

    def fall(self, level: float) -> float:
        """Of the log-likelihood, at the limit."""
        widening = (critical(level, self.df) / critical(level)) ** 2
        return (
            self.scale * widening * (-np.log((1 - level) / 2) if self.is_exact else critical(level) ** 2 / 2)
        )

    def p(self, fall: float, df: int = 1) -> float:
        statistic = 2 * fall / self.scale * (critical(0.95) / critical(0.95, self.df)) ** 2
        return min(2 * chi_squared(statistic, df + 1), 1.0) if self.is_exact else chi_squared(statistic, df)


@remembered
@np.errstate(all="ignore")
def eventless_bounds(analysis: Analysis) -> Direction | None:
    """For each of `LEVELS`, the change in the mean that takes eventless rows to their upper limits, and rows
    with only events to their lower ones.
    """
    if not (analysis.has_data and analysis.fitted.parts[MEAN].separations) or analysis.asked.is_truncated:
        return None
    lost = analysis.solution.problem.columns(MEAN).lost
    if lost is None or analysis.family.link.power is not None:
        return None
    fitted, falls = analysis.fitted, [*map(NoEventsRule.of(analysis).fall, LEVELS)]

    def at_limit(block: Block) -> Block:
        pins = fitted.pinned(block).pins[MEAN]
        return block.take(np.flatnonzero((pins < 0) | (pins > 0) & fitted.is_chance))

    return analysis.rows.gather(at_limit, partial(_raise_to_limits, fitted, lost, falls))


def _raise_to_limits(
    fitted: FittedModel, lost: Direction, targets: list[float], blocks: list[Block]
) -> Direction | None:
    """Each row gets its share of the fall in log-likelihood, by its leverage in the lost directions."""
    block, count = Block.join(blocks), lost.coefficients.shape[1]
    if not 0 < len(block) * count <= MOST_CELLS:
        return None
    moves = np.reshape(block.combine(MEAN, lost.coefficients, lost.effects), (count, len(block))).T
    eta = fitted.shifted(lost.times(np.zeros(count))).own_predictors(block)
    signs = fitted.pinned(block).pins[MEAN]
    start = np.where(signs < 0, 1, len(block)) / (len(block) + 1)
    amounts, found = np.linalg.lstsq(moves, fitted.likelihood.family.link.forward(start) - eta[0])[0], []
    for target in targets:
        for _ in range(MOST_ROUNDS):
            rows = fitted.likelihood.derivatives(block.y, [eta[0] + moves @ amounts, *eta[1:]], 1)
            falls = np.nan_to_num(-block.weigh(rows.value), posinf=0).clip(1e-300)
            solve = np.linalg.pinv((moves.T * falls) @ moves, hermitian=True) @ moves.T
            gaps = np.log(np.maximum(target * np.einsum("ij,ji->i", moves, solve), 1e-300))
            # The log of a fall changes about as fast as the predictor, or faster for a complementary log-log.
            speeds = np.fmax(np.nan_to_num(abs(rows.gradient[0] / rows.value), posinf=0), 1)
            step = solve @ (-signs * falls * gaps / speeds)
            amounts = amounts + step
            if not abs(moves @ step).max() > 1e-7:
                break
        else:  # no rate would make these zeros unlikely, as with inflation
            amounts = amounts * np.nan
        found.append(amounts)
    return lost.times(np.array(found).T) if np.isfinite(found[LEVELS.index(0.95)]).all() else None


def bounding_model(analysis: Analysis, level: float) -> FittedModel | None:
    """The model whose predictions are the open limits for rows with no events, or with only events."""
    if (bounds := eventless_bounds(analysis)) is None:
        return None
    *known, wanted = np.log([*map(NoEventsRule.of(analysis).fall, (*LEVELS, level))])
    k = int(np.clip(np.searchsorted(known, wanted - 1e-9), 1, len(known) - 1))
    share = (wanted - known[k - 1]) / (known[k] - known[k - 1])
    effects = None if bounds.effects is None else bounds.effects[:, k - 1 : k + 1]
    pair = Direction(bounds.coefficients[:, k - 1 : k + 1], effects, bounds.tolerance)
    return analysis.fitted.shifted(pair.times(np.array([1 - share, share])))


@remembered
def sparse_shares(analysis: Analysis) -> Array:
    """For each coefficient that compares few events with others: its own rows' share of its variance."""
    shares, design = np.full(analysis.design.width, np.nan), analysis.design
    if not (
        errors_of(analysis).is_default
        and analysis.has_data
        and analysis.family.link.ratio
        and design.totals.whole
    ):
        return shares
    linear, uncertain = design.parts[MEAN], standard_errors(analysis) ** 2 > FEW_EVENTS_VARIANCE
    terms = [term for term in linear.terms if linear.compares_groups(term) and uncertain[term.columns].any()]
    if terms:
        events, total = analysis.rows.sum(
            lambda b: (b.matrix(MEAN).totals(b.weigh(b.y.values)), b.total(b.y.values))
        )
        events = events + linear.centres * total
        for term in terms:
            own, rest = events[term.columns], total - events[term.columns].sum()
            is_few = (
                uncertain[term.columns]
                & (np.minimum(own, rest) < FEW_EVENTS + 0.5)
                & (np.minimum(own, rest) > 1e-6)
            )
            shares[term.columns] = np.where(is_few, rest / (own + rest), np.nan)
    return shares


@np.errstate(all="ignore")
def widened(columns: Mapping[str, Array], shares: Array, level: float) -> dict[str, Array]:
    """The columns of log ratios, with exact limits and p-values where those are the more cautious."""
    estimate, tail = columns["estimate"], (1 - level) / 2
    a, b = 1 / (np.array([shares, 1 - shares]).clip(1e-9) * columns["se"] ** 2)
    expected = np.log(a / b) - estimate  # the log of a over b if there is no effect
    lower, upper = logit(betaincinv(a, b + 1, tail)), -logit(betaincinv(b, a + 1, tail))
    p = np.minimum(
        2 * np.minimum(betainc(a, b + 1, expit(expected)), betainc(b, a + 1, expit(-expected))), 1.0
    )
    wider = {
        "lower": np.fmin(columns["lower"], lower - expected),
        "upper": np.fmax(columns["upper"], upper - expected),
    }
    return {**columns, **wider, "p": np.fmax(columns["p"], p)}
