"""Would another term help: curvature in a predictor, or a column that the model does not use?

Both are score tests, so nothing is refitted. Each takes the more cautious of the model's variance and
a robust one, so overdispersion is not mistaken for a missing term, and allows for how many were tried.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.data.arrays import Array
from countfit.data.columns import Factor, as_factor
from countfit.design.block import Block
from countfit.design.coded import Coded
from countfit.design.evaluate import numbers_or_dates
from countfit.design.matrix import Matrix
from countfit.design.sample import observations
from countfit.design.spec import MEAN
from countfit.design.syntax import Name
from countfit.design.usage import smooth_columns
from countfit.diagnostics.bootstrap import SAMPLE_ROWS
from countfit.diagnostics.check import LEVEL, Check
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.errors.estimators import errors_of
from countfit.inference.tails import chi_squared, skewed_upper
from countfit.linalg import uphill_solver
from countfit.model.fitted import FittedModel
from countfit.phrases import capital, listing, plural, quote

FEW_LEVELS = 8  # more than this, and a column is tried as a grouping
MOST_COLUMNS = 300
BATCH_CELLS = 1_000_000
ROLES = ("curve", "exposure", "term", "grouping")  # a column that could play several is offered for the first


class Addition(NamedTuple):
    p: float
    statistic: float
    column: str
    role: str


@dataclass
class _Tester:
    fitted: FittedModel
    scale: float
    block: Block
    cluster: Coded | None

    def __post_init__(self) -> None:
        block, scores = self.block, self.fitted.scores(self.block)
        self.score, self.weight = block.weigh(scores.gradient[0]), block.weigh(abs(scores.between(0, 0)))
        self.matrix = self.fitted.parts[MEAN].free.from_design(block.matrix(MEAN))
        self.fit_effects = self.fitted.posterior.smoother(block, self.weight)
        within = scores.jacobian.pieces[0][0]
        self.solve = uphill_solver(self.matrix.cross(self.weight, within)[:, : self.matrix.width])

    def demean(self, column: Array) -> Array:
        return column - self.fit_effects(column)

    def leftovers(self, columns: Array) -> tuple[Array, Array]:
        """What the model's columns leave of each of these, over its size; and the sizes."""
        sizes = np.sqrt(np.square(columns) @ self.weight) + 1e-300
        within = Matrix(np.array([self.demean(column) for column in columns]).T)
        fits = self.matrix.dot(self.solve(self.matrix.cross(self.weight, within)))
        return (columns - fits) / sizes[:, None], sizes

    def terms(self, columns: list[Array]) -> tuple[float, float, float]:
        """The p-value and statistic for adding the columns, and the first one's one-step coefficient."""
        left, sizes = self.leftovers(np.array(columns))
        p, statistic, slope = self.test(left)
        return p, statistic, slope / sizes[0]

    def test(self, left: Array) -> tuple[float, float, float]:
        within = np.array([self.demean(column) for column in left])
        information = (left * self.weight) @ within.T
        values, axes = np.linalg.eigh(np.nan_to_num(information, posinf=0, neginf=0))
        whiten = axes[:, values > 1e-9] / np.sqrt(values[values > 1e-9])
        if not whiten.size:
            return np.nan, 0.0, 0.0
        total, pieces = left @ self.score @ whiten, whiten.T @ within * self.score
        if self.cluster is not None:
            pieces = np.array([self.cluster.totals(piece) for piece in pieces])
        robust = total @ np.linalg.pinv(pieces @ pieces.T, hermitian=True) @ total
        statistic = float(min(total @ total / self.scale, robust))
        return chi_squared(statistic, len(total)), statistic, float((whiten @ total)[0])

    def grouping(self, groups: Coded) -> tuple[float, float]:
        """Do rows of one group share their residuals?"""
        residual = self.fitted.pearson(self.block) * np.sqrt(self.block.weigh(1.0))
        mean = abs(self.fitted.distribution.mean(self.fitted.predictors(self.block)))
        level = mean / mean.mean() - 1
        # Each row's variance, allowing it to grow with the mean.
        squares = residual**2
        slope = max(level @ squares / (level @ level + 1e-9), 0)
        spread = np.maximum(squares.mean() + slope * level, 0.2 * squares.mean())
        residual = residual / np.sqrt(spread)
        sizes = groups.totals(np.ones(len(residual)))
        pairs, unit = sizes @ (sizes - 1), np.mean(residual**2)
        if not pairs * unit > 0:
            return np.nan, 0.0
        z = (np.square(groups.totals(residual)).sum() - residual @ residual) / (unit * np.sqrt(2 * pairs))
        third = 8 * sizes @ ((sizes - 1) * (sizes - 2)) + 4 * pairs * np.mean(residual**3) ** 2 / unit**3
        return skewed_upper(z, third / (2 * pairs) ** 1.5), float(z)


def _standard(x: Array) -> Array:
    known = np.isfinite(x)
    centred = np.where(known, x - x[known].mean(), 0.0) if known.any() else np.zeros(len(x))
    return centred / (centred.std() or 1.0)


def _column_trials(tester: _Tester, name: str, log_link: bool) -> Iterator[Addition]:
    column = tester.block.frame[name]
    is_zero = tester.block.y.values == 0
    if not isinstance(column, Factor):
        if is_zero.any() and ((column == 0) == is_zero).all():  # such as a rate, made from the response
            return
        yield Addition(*tester.terms([_standard(column.astype(float))])[:2], name, "term")
        if (column > 0).all() and np.isfinite(column).all() and log_link:
            logged = np.log(column.astype(float))
            p, statistic, slope = tester.terms([logged - logged.mean()])
            yield Addition(p, statistic, name, "exposure" if 0.6 < slope < 1.4 else "term")
        if (np.nan_to_num(column, posinf=0.5, neginf=0.5) % 1).any():
            return
    levels, codes = np.unique(as_factor(column).codes, return_inverse=True)
    if 1 + (not isinstance(column, Factor)) < len(levels) <= FEW_LEVELS:
        yield Addition(*tester.terms([1.0 * (codes == k) for k in range(1, len(levels))])[:2], name, "term")
    elif FEW_LEVELS < len(levels) <= len(codes) / 2 and tester.cluster is None:
        yield Addition(*tester.grouping(Coded(codes, len(levels))), name, "grouping")


@np.errstate(all="ignore")
def _try_all(
    fitted: FittedModel,
    scale: float,
    cluster: str | None,
    smooth: list[str],
    unused: list[str],
    found: list[tuple[Block, dict[str, Array]]],
) -> list[Addition]:
    block = Block.join([block for block, _ in found])
    tester, trials = _Tester(fitted, scale, block, block.groups.get(cluster or "")), []
    # The predictors in a batch share one pass over the model's columns.
    batch = max(BATCH_CELLS // len(tester.block), 1)
    for start in range(0, len(smooth), batch):
        names = smooth[start : start + batch]
        values = [_standard(np.concatenate([columns[name] for _, columns in found])) for name in names]
        left = tester.leftovers(np.array([power for x in values for power in (x * x, x * x * x)]))[0]
        pairs = zip(names, np.split(left, len(names)), strict=True)
        trials += [Addition(*tester.test(own)[:2], name, "curve") for name, own in pairs]
    for name in unused:
        try:
            trials += _column_trials(tester, name, fitted.likelihood.family.link.name == "log")
        except CountfitError:  # a column of lists or the like cannot be a predictor
            continue
    return [trial for trial in trials if not np.isnan(trial.p)]


def check_additions(analysis: Analysis, columns: list[str] | None) -> tuple[Check, Check]:
    """Curvature, and unused columns. `columns` are all those of the data, if they are at hand."""
    spec, totals = analysis.design.spec, analysis.design.totals
    smooth = [name for name in smooth_columns(analysis.design) if name in spec.formula.predictor_columns]
    unused = [name for name in columns or () if name not in spec.columns][:MOST_COLUMNS]
    size = max(totals.rows, 10 * SAMPLE_ROWS) if spec.formula.groupings else SAMPLE_ROWS  # groups stay whole
    stride = analysis.stride(size)

    def choose(block: Block) -> tuple[Block, dict[str, Array]]:
        some = observations(block, stride)
        return some, {name: numbers_or_dates(Name(name), some.frame, {}) for name in smooth}

    scale = analysis.scale if analysis.family.is_scaled else totals.mean_weight
    try_all = partial(
        _try_all, analysis.fitted, scale, next(iter(errors_of(analysis).clusters), None), smooth, unused
    )
    trials = analysis.rows.gather(choose, try_all) if smooth or unused else []
    curvature = _verdict([trial for trial in trials if trial.role == "curve"], "numeric predictor")
    if columns is None:
        return curvature, Check.untested(
            "Unused columns of a Dask table are not read.", "Check a sample in memory."
        )
    return curvature, _verdict([trial for trial in trials if trial.role != "curve"], "unused column")


def _advice(trial: Addition) -> tuple[str, str]:
    name, term = quote(trial.column), Name(trial.column).label
    return {
        "curve": (f"{name} has a curve that the model misses", f"try a spline such as ns({term}, 4)"),
        "term": (f"{name} explains some of what is left", f"add {term} to the formula"),
        "exposure": (f"the counts grow in proportion to {name}", f"use exposure={name}"),
        "grouping": (f"rows with the same {name} resemble each other", f"use cluster={name} or (1 | {term})"),
    }[trial.role]


def _verdict(trials: list[Addition], noun: str) -> Check:
    if not trials:
        return Check.untested(f"There is no {noun} to try.")
    ranked, found = sorted(trials), dict[str, Addition]()
    significant = [trial for trial in ranked if trial.p * len(trials) < LEVEL]
    for trial in significant:
        earlier = found.setdefault(trial.column, trial)
        found[trial.column] = min(earlier, trial, key=lambda each: ROLES.index(each.role))
    tried = len({trial.column for trial in trials})
    details = {"columns": list(found), "tried": tried}
    method = f"score tests, allowing for the {len(trials)} tried"
    check = partial(
        Check, ranked[0].statistic, min(ranked[0].p * len(trials), 1.0), method=method, details=details
    )
    if not found:
        what = "curvature" if ranked[0].role == "curve" else "missing term, exposure or grouping"
        return check(f"No {what} shows in {plural(tried, noun)}.")
    readings, steps = zip(*map(_advice, found.values()), strict=True)
    caution = (
        "" if ranked[0].role == "curve" else " Leave out any column that is itself made from the response."
    )
    step = "; ".join(steps[:4])
    return check(f"Of {plural(tried, noun)}, {listing(readings, 4)}.", f"{capital(step)}.{caution}")
