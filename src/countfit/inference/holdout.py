"""Set a model's predictions beside the responses of rows that it was not fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from countfit.arguments import require_level
from countfit.data.arrays import Array, PerRow
from countfit.data.counts import Counts
from countfit.data.frame import Frame
from countfit.data.table import Blocks
from countfit.design.block import FAR, Block
from countfit.design.design import Design
from countfit.design.encode import cut_new, response_of
from countfit.design.evaluate import numbers
from countfit.design.mask import check_response, usable_rows
from countfit.design.spec import Spec
from countfit.design.syntax import Name
from countfit.families import Likelihood
from countfit.inference.analysis import Analysis
from countfit.inference.by_row import predictor_and_policy
from countfit.inference.errors.covariance import Errors
from countfit.inference.errors.estimators import errors_of
from countfit.inference.few_events import bounding_model
from countfit.inference.known_levels import exposure_of, mean_and_limits
from countfit.inference.new_counts import NewCount
from countfit.inference.predict import Predictor
from countfit.inference.unseen import Touched, Unseen
from countfit.model.fitted import FittedModel

NO_ESTIMATE = "levels or values for which the model has no estimate"


@dataclass(frozen=True)
class Scorer:
    """It holds no data, so it can be sent to them."""

    predictor: Predictor
    policy: Unseen
    errors: Errors
    bounding: FittedModel | None
    count: NewCount
    distribution: Likelihood
    spec: Spec  # decides which rows are usable

    @staticmethod
    def of(
        analysis: Analysis, names: Sequence[str], level: float, groups: str, unseen: str | None
    ) -> "Scorer":
        """For a table whose columns have these names."""
        predictor, policy = predictor_and_policy(analysis, "response", groups, unseen)
        errors, spec = errors_of(analysis).without_data, analysis.design.spec
        own = replace(
            spec,
            # A new row needs no group, and counts even if its absorbed level has only zeros.
            formulas={part: replace(each, absorbed=(), random=()) for part, each in spec.formulas.items()},
            support=analysis.asked.support,
            weights=spec.weights if spec.weights in names else None,
            frequency=spec.frequency if spec.frequency in names else None,
            clusters=(),
            time=None,
        )
        count = NewCount.of(analysis, errors.is_robust, require_level(level))
        return Scorer(
            predictor, policy, errors, bounding_model(analysis, level), count, analysis.new_counts, own
        )

    @property
    def design(self) -> Design:
        return self.predictor.fitted.design

    def columns(self, names: Sequence[str]) -> list[str]:
        """Those that it reads, of a table that has these."""
        groups = [name for name in self.design.spec.group_columns if name in names]
        return list(dict.fromkeys([*self.spec.columns, *self.design.spec.prediction_columns, *groups]))

    def rows(self, whole: Frame) -> tuple[pd.DataFrame | None, dict[str, int], Touched]:
        """Figures for each row, by position; the rows left out, by reason; and those with new levels."""
        frame, usable = usable_rows(self.spec, whole)
        del whole.store.memo[self.spec]
        if len(frame):
            check_response(self.spec, frame, response_of(self.design, frame))
        blocks = Blocks(cut_new(self.design, self.policy.encode, frame))
        dropped = usable.dropped | {
            "missing values": usable.dropped["missing values"] + len(frame) - sum(map(len, blocks.blocks))
        }
        if not blocks.blocks:
            return None, dropped, Touched()
        table = pd.concat(blocks.sum(lambda block: [self._figures(block)]))
        is_blank = table["expected"].isna()
        return table[~is_blank], dropped | {NO_ESTIMATE: int(is_blank.sum())}, blocks.sum(self.policy.touched)

    def _figures(self, block: Block) -> pd.DataFrame:
        def column(name: str | None) -> Array:
            return np.ones(len(block)) if name is None else numbers(Name(name), block.frame, {})

        y = response_of(self.design, block.frame)
        y = np.rint(y) if self.spec.support.whole else y
        block = replace(
            block, y=Counts(y), weights=column(self.spec.weights), frequency=column(self.spec.frequency)
        )
        mean, deviation, lower, upper, logged = self.policy.apply(self._predicted, self._averaged, block)
        exposure = exposure_of(self.design, block)
        is_impossible = (mean == 0) & (y > 0) | (logged == -np.inf)
        figures = {
            "rate": mean / exposure,
            **experience(block, exposure, mean),
            "variance": block.weigh(block.row_weights * deviation**2),
            "weight": block.weigh(1.0),
            "log_score": block.weigh(np.where(is_impossible, 0.0, logged)),
            "deviance": block.weigh(self.distribution.family.prediction_deviance(y, mean, *block.constants)),
            "coverage": block.weigh((lower <= y) & (y <= np.fmax(upper, lower))),
            "impossible": is_impossible * block.repeats,
            "possible": block.weigh(1.0 - is_impossible),
        }
        return pd.DataFrame(figures, block.frame.positions)

    def _predicted(self, block: Block) -> list[Array]:
        """The response's mean and deviation, its limits, and the log of the observed value's probability."""
        fitted, count = self.predictor.fitted, self.count
        value, *_, lower, upper = self.predictor.intervals(
            self.errors, count.level, self.bounding, count, block
        )
        eta, logged = fitted.predictors(self.predictor.own_groups(block)), np.full(len(block), np.nan)
        if self.distribution.family.is_count:
            logged = self.distribution.derivatives(block.y, eta, 0).value
            # A predictor at a limit is only very large, and leaves a chance that stands for none.
            is_at_limit = np.any([*fitted.pinned(block).pins.values()], axis=0) | (value == 0)
            logged = np.where(is_at_limit & (logged < -FAR / 2), -np.inf, logged)
        mean = np.where(value > 0, self.distribution.mean(eta), value)
        return [
            mean,
            block.spread(np.sqrt(count.scale * count.distribution.variance(eta))),
            lower,
            upper,
            logged,
        ]

    def _averaged(self, columns: list[Array], weights: Array) -> list[Array]:
        *others, logged = columns
        return [*mean_and_limits(self.count.level, others, weights), logsumexp(logged, axis=0, b=weights)]


def experience(block: Block, exposure: PerRow, expected: PerRow) -> dict[str, Array]:
    """What each row adds to the totals that rating and validation tables share."""
    return {
        "rows": block.spread(block.repeats),
        "exposure": block.weigh(exposure),
        "observed": block.weigh(block.y.values),
        "expected": block.weigh(expected),
    }
