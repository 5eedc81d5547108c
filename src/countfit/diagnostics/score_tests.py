"""Score tests of terms that a model lacks, so that nothing is refitted.

A term's score is its columns times the rows' scores, after taking off what the model's own terms can fit.
Its variance is the most cautious of several, so that overdispersion or correlation is not taken for a term.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.design.block import Block
from countfit.design.coded import Coded
from countfit.design.evaluate import numbers_or_dates
from countfit.design.matrix import Matrix
from countfit.design.sample import observations
from countfit.design.spec import DISPERSION, MEAN
from countfit.design.syntax import Name, Node, title
from countfit.design.usage import smooth_columns
from countfit.diagnostics.bootstrap import SAMPLE_ROWS
from countfit.diagnostics.check import LEVEL, Score
from countfit.diagnostics.resemblance import DRAWS, Resemblance, wild_weights
from countfit.diagnostics.subset import subset
from countfit.families import relatives
from countfit.inference.analysis import Analysis
from countfit.inference.choice import DOUBT_LEVEL, FEW_ROWS
from countfit.inference.errors.estimators import errors_of
from countfit.inference.errors.serial import Shocks, shocks_along
from countfit.inference.errors.series import in_steps_of_time
from countfit.inference.tails import chi_squared
from countfit.linalg import uphill_solver

SMALL_CHANGE = 0.03  # in the log of a typical row's mean
MANY_CLUSTERS = 30
TIMES_PER_DF = 4  # of a variance that allows for serial correlation
BATCH_CELLS = 1_600_000


@dataclass
class ScoreTester:
    """Tests on an even sample of the rows or, where there are groups' effects, on whole groups."""

    analysis: Analysis
    sample: Analysis  # the fit that the sample's scores come from
    block: Block
    numbers: Mapping[str, Array]  # the sample's numeric predictors, times and smooths' variables, by label
    time: str | None  # along which rows are correlated
    seed: int

    @staticmethod
    def of(analysis: Analysis, time: str | None, seed: int) -> "ScoreTester":
        sample = subset(analysis, SAMPLE_ROWS) if analysis.design.latent else analysis
        stride = 1.0 if analysis.design.latent else sample.stride(SAMPLE_ROWS)
        linear = sample.design.parts[MEAN]
        nodes: list[Node] = [Name(name) for name in (*smooth_columns(sample.design), time) if name]
        nodes += [margin.variable for term in linear.formula.smooths for margin in term.margins]
        multipliers = [term.by for term in linear.formula.smooths if term.by is not None]

        def choose(block: Block) -> tuple[Block, dict[str, Array]]:
            some = observations(block, stride)
            numbers = {node.label: numbers_or_dates(node, some.frame, linear.states) for node in nodes}
            by_values = {by.label: linear.values(title(by), some.frame).ravel() for by in multipliers}
            return some, by_values | numbers

        found = sample.rows.gather(choose, list)
        numbers = {label: np.concatenate([own[label] for _, own in found]) for label in found[0][1]}
        return ScoreTester(analysis, sample, Block.join([block for block, _ in found]), numbers, time, seed)

    def __post_init__(self) -> None:
        block, self.fitted = self.block, self.sample.fitted
        scores, unit = self.fitted.scores(block), self.sample.design.totals.mean_weight
        self.score = block.weigh(scores.gradient[0]) / unit
        self.weight = block.weigh(abs(scores.between(0, 0))) / unit
        self._scores = scores
        self.matrix = self.fitted.parts[MEAN].free.from_design(block.matrix(MEAN))
        self._fit_effects = self.fitted.posterior.smoother(block, self.weight * unit)
        within = scores.jacobian.pieces[0][0]
        self._solve = uphill_solver(self.matrix.cross(self.weight, within)[:, : self.matrix.width])
        self.df = len(block) - (self.sample.nobs - self.sample.df_resid)

    @cached_property
    def clusters(self) -> list[Coded]:
        """The errors' clusters. A mixed model's are used only if many, as a few would leave no power."""
        found = [self.block.groups[name] for name in errors_of(self.analysis).clusters]
        return [each for each in found if each.size >= MANY_CLUSTERS or not self.sample.design.random]

    @cached_property
    def resemblance(self) -> Resemblance:
        """The test of groupings. Its draws get new random effects, and lose what a refit would explain."""
        posterior, block = self.fitted.posterior, self.block
        clusters = None if posterior.roots else next(iter(self.clusters), None)
        working = self.score / np.maximum(self.weight, 1e-100)
        lines = np.vstack([working, wild_weights(len(block), clusters, self.seed) * working])
        if clusters is None:
            lines[1:] /= np.sqrt(np.maximum(1 - self.fitted.leverage(self._scores), 0.02))
        if posterior.roots:
            effects = [posterior.redrawn([self.seed, number]).values for number in range(DRAWS)]
            lines += posterior.times(block, MEAN, np.transpose([posterior.values, *effects]))
        return Resemblance(np.ascontiguousarray((self.leftovers(lines)[1] * self.weight).T), clusters)

    def within(self, columns: Array) -> Array:
        """The columns, less what the groups' effects can fit."""
        if not self.sample.design.latent:
            return columns
        return np.array([column - self._fit_effects(column) for column in columns])

    def leftovers(self, columns: Array) -> tuple[Array, Array]:
        """The columns' residuals on the model's columns; and those less what groups' effects can fit."""
        coefficients = self._solve(self.matrix.cross(self.weight, Matrix(self.within(columns).T)))
        left = columns - self.matrix.dot(coefficients)
        return left, self.within(left)

    def test_each(self, terms: Iterator[Array], cluster: Coded | None = None) -> Iterator[Score]:
        """Each term is a table with a line for each column. A batch shares one pass over the model's."""
        while True:
            batch, cells = [], 0
            while cells < BATCH_CELLS and (term := next(terms, None)) is not None:
                batch.append(term)
                cells += term.size
            if not batch:
                return
            columns = np.concatenate(batch)
            columns /= np.sqrt(np.square(columns) @ self.weight)[:, None] + 1e-300
            ends = np.cumsum([len(term) for term in batch])[:-1]
            for left, within in zip(*(np.split(each, ends) for each in self.leftovers(columns)), strict=True):
                yield self._test(left, within, self.clusters if cluster is None else [cluster])

    def test(self, columns: Array, cluster: Coded | None = None) -> Score:
        return next(self.test_each(iter([columns]), cluster))

    def coefficient(self, column: Array) -> float:
        """The coefficient that one more column would get, by a few steps of the secant method."""
        (left,), (within,) = self.leftovers(column)
        block, eta, value = self.block, self.fitted.own_predictors(self.block), 0.0
        unit, information = self.sample.design.totals.mean_weight, left @ (within * self.weight)
        slope = left @ self.score
        for _ in range(4):
            step = float(np.clip(slope / information, -1, 1))
            value += step
            found = self.fitted.likelihood.derivatives(block.y, [eta[0] + value * within, *eta[1:]], 1)
            before, slope = slope, left @ block.weigh(found.gradient[0]) / unit
            information = (before - slope) / step if (before - slope) * step > 0 else information
        return value

    def _test(self, left: Array, within: Array, clusters: list[Coded]) -> Score:
        weighted = within * self.weight
        values, axes = np.linalg.eigh(np.nan_to_num(left @ weighted.T, posinf=0, neginf=0))
        whiten = (axes[:, values > 1e-9] / np.sqrt(values[values > 1e-9])).T
        if not (rank := len(whiten)):
            return Score(np.nan, 0.0, True)
        total, identity = whiten @ (left @ self.score), np.eye(rank)
        gain = float(total @ total)
        scale, df = self._scale(gain, rank)

        def spread(lines: Array, others: Array) -> Array:
            return whiten @ (lines @ others.T) @ whiten.T

        variances = [scale * identity]
        if clusters or self.df >= FEW_ROWS or self.block.weights is not None:
            # Random effects add a variance of their own, which the rows' scores do not show.
            between = identity - spread(weighted, within) if self.sample.design.random else 0.0
            pieces = within * self.score
            sums = [np.array([each.totals(piece) for piece in pieces]) for each in clusters] or [pieces]
            variances += [spread(each, each) + between for each in sums]
        elif scale > 1 and self._least_scale == 1:  # the excess may all lie in the large counts
            variances.append(identity + (scale - 1) * spread(weighted, weighted) / self.weight.mean())

        def against(variance: Array) -> float:
            return float(total @ np.linalg.solve(variance + 1e-12 * identity, total))

        statistic = min(map(against, variances))
        p = chi_squared(statistic, rank, df)
        if self.time is not None and p < LEVEL:
            variance, df = self._serial_variance(whiten @ weighted, total)
            p, statistic = max((p, statistic), (chi_squared(against(variance), rank, df), against(variance)))
        return Score(p, statistic, gain < self._small_gain, rank, gain)

    @cached_property
    def _small_gain(self) -> float:
        return float((SMALL_CHANGE * self.sample.problem.typical_predictor) ** 2 * self.weight.sum())

    def _scale(self, gain: float, rank: int) -> tuple[float, float]:
        """The dispersion that would be left beside the term, and its degrees of freedom."""
        family, unit = self.sample.family, self.sample.design.totals.mean_weight
        if not self.fitted.is_glm and DISPERSION in self.fitted.parts:
            return len(self.block) / max(self.df, 1), np.inf  # as maximum likelihood understates a dispersion
        if self.df >= FEW_ROWS or not self.fitted.is_glm or family.support.binary:
            return self.sample.scale / unit if family.is_scaled else 1.0, np.inf
        # In a small table the term itself can be why the counts seemed overdispersed.
        rest, df = max(self.sample.pearson / unit - gain, 0.0), self.df - rank
        if self._least_scale and (df < 1 or chi_squared(rest / self._least_scale, df) > DOUBT_LEVEL):
            return self._least_scale, np.inf
        return (max(rest / df, 1e-300), df) if df >= 1 else (self.sample.scale, np.inf)

    @cached_property
    def _least_scale(self) -> float:
        """The Poisson's or binomial's variance over the family's. Zero if the response is not counts."""
        if not self.sample.design.totals.whole or self.sample.family.support.lowest < 0:
            return 0.0
        family, eta = self.fitted.likelihood.family, self.fitted.predictors(self.block)
        ratios = relatives(family).plain.variance(eta) / np.maximum(family.variance(eta), 1e-300)
        return float(np.mean(ratios))

    def _serial_variance(self, weighted: Array, total: Array) -> tuple[Array, float]:
        """The score's variance under serial correlation, and its degrees of freedom.

        The correlation is estimated as if the model had the term, or a missing curve would pass for it.
        """
        assert self.time is not None
        times, codes = np.unique(self.numbers[Name(self.time).label], return_inverse=True)
        unit, shocks = self.sample.design.totals.mean_weight, shocks_along(self.sample, self.time)[0]
        sums, total = np.array([np.bincount(codes, line) for line in weighted]) * unit**0.5, total * unit**0.5
        rank, own = len(total), shocks.sums
        if len(self.block) == self.sample.nobs and shocks.residual_df > 2 * rank:
            columns = np.hstack([shocks.table[:, 1:], sums.T])
            squares = max(own.squares - total @ total, own.squares / 100)
            own = own._replace(residuals=own.residuals - total @ sums, columns=columns, squares=squares)
            shocks = Shocks(own, np.eye(columns.shape[1]), shocks.residual_df - rank, shocks.roughness)
        return shocks.variance_of(sums, in_steps_of_time(times)) / unit, len(times) / TIMES_PER_DF
