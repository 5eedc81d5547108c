"""Averages of the expected response over the rows, with some columns set or nudged.

Contrasts, adjusted means and marginal effects are all linear in such averages, and their errors come
from the averages' gradients by the delta method. Random intercepts are averaged over.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array, PerRow
from countfit.data.frame import Frame
from countfit.data.table import MemoryTable, Rows
from countfit.design.block import Block
from countfit.design.evaluate import FACTOR_FUNCTIONS, numbers
from countfit.design.formula import columns_in
from countfit.design.levels import Levels
from countfit.design.model import Model
from countfit.design.spec import MEAN
from countfit.design.syntax import Call, Chain, Name, Node, walk
from countfit.errors import CountfitError, quote, require_choice, suggest
from countfit.inference.covariance import Errors
from countfit.inference.estimate import Estimate
from countfit.inference.fitted import Fitted
from countfit.inference.tables import describe_method, labelled, likelihood_scale, percent, wald_columns

NUDGE = 1e-5
MOST_PAIRS = 20_000
STEPS = {
    "floor",
    "ceiling",
    "round",
    "sign",
    "as.integer",
    "cut",
    "%%",
    "%/%",
    "<",
    "<=",
    ">",
    ">=",
    "==",
    "!=",
}


@dataclass(frozen=True)
class _Averager:
    """Each average is a vector: its value, then its gradient in the parameters."""

    model: Model
    fitted: Fitted

    def totals(self, block: Block, frame: Frame, factor: PerRow = 1.0) -> Array:
        changed = replace(self.model.encode(frame), group=None)
        eta, layout = self.fitted.predictors(changed), self.fitted.layout
        weight = block.weigh(factor)
        slopes = [weight * slope for slope in self.fitted.distribution.mean_gradient(eta)]
        pieces: list[Any] = [
            [weight @ self.fitted.distribution.mean(eta)],
            layout.totals(changed, slopes[: len(layout.spans)]),
        ]
        pieces += [[slopes[-1].sum()]] * layout.has_group + [changed.effect_totals(slopes[0])]
        return np.concatenate(pieces)

    def scenarios(self, settings: Sequence[Mapping[str, Any]], block: Block) -> tuple[Array, float]:
        block.frame.store.require_unchanged()
        return np.array([self.totals(block, block.frame.fill(each)) for each in settings]), block.total(1.0)

    def slopes(self, spreads: Mapping[str, float | None], block: Block) -> tuple[Array, float]:
        """Central differences or, for a spread of None, the change for one unit more."""
        block.frame.store.require_unchanged()
        found = np.full((len(spreads), 1 + self.fitted.layout.size), np.nan)
        for slope, (name, spread) in zip(found, spreads.items(), strict=True):
            x = numbers(Name(name), block.frame, {})
            up, down = x + 1, x
            if spread is not None:  # the step shrinks near zero, where log and sqrt end
                step = np.maximum(NUDGE * np.clip(abs(x), 1e-6 * spread, spread), 1e-13 * abs(x))
                step[x == 0] = NUDGE * spread
                up, down = x + step, x - step
            with suppress(CountfitError):  # a transform ends at some rows' values, so there is no slope
                above, below = (
                    self.totals(block, block.frame.assign({name: v}), 1 / (up - down)) for v in (up, down)
                )
                slope[:] = above - below
        return found, block.total(1.0)


@dataclass(frozen=True)
class Margins:
    estimate: Estimate
    errors: Errors
    level: float

    def _rows_for(self, settings: Sequence[Mapping[str, Any]]) -> Rows:
        """Scenarios that set every predictor need no data."""
        model = self.estimate.model
        if all(set(model.spec.prediction_columns) <= set(each) for each in settings):
            return model.new_rows(
                MemoryTable({name: [value] for name, value in settings[0].items()} or {"": [0]})
            )
        return self.estimate.rows

    def averages(self, settings: Sequence[Mapping[str, Any]]) -> Array:
        known = self.estimate.model.spec.prediction_columns
        for name, value in (pair for each in settings for pair in each.items()):
            if name not in known:
                raise CountfitError(
                    f"{quote(name)} is not a predictor of the model. {suggest(name, known, 'predictors')}"
                )
            if np.ndim(value) or pd.isna(value):
                raise CountfitError(f"A scenario needs one value for {quote(name)}, not {quote(value)}.")
        averager = _Averager(self.estimate.model, self.estimate.fitted)
        totals, weight = self._rows_for(settings).sum(partial(averager.scenarios, settings))
        return totals / weight

    def _columns(self, vectors: Array) -> dict[str, Array]:
        width, effects = len(self.errors.covariance), self.estimate.fitted.effect_variance
        gradients = vectors[:, 1 : 1 + width]
        variances = np.einsum("ij,ij->i", gradients @ self.errors.covariance, gradients)
        if effects is not None:
            scale = likelihood_scale(self.estimate, self.errors)
            variances = variances + scale * np.array([effects.of_sum(row) for row in vectors[:, 1 + width :]])
        return wald_columns(vectors[:, 0], np.sqrt(np.maximum(variances, 0)), self.errors.df, self.level)

    def _log_columns(self, tops: Array, bottoms: Array | None = None) -> dict[str, Array]:
        """For positive averages, or ratios of them, with intervals that are symmetric on the log scale."""
        with np.errstate(all="ignore"):
            relative, value = tops / tops[:, :1], np.where(abs(tops[:, 0]) < 1e-40, 0.0, tops[:, 0])
            if bottoms is not None:
                relative = relative - bottoms / bottoms[:, :1]
                value = value / np.where(abs(bottoms[:, 0]) < 1e-40, 0.0, bottoms[:, 0])
            relative[:, 0] = np.log(value)
            relative[~np.isfinite(relative[:, 0])] = np.nan
            columns = self._columns(relative)
            ends = {name: np.exp(columns[name]) for name in ("lower", "upper")}
            return columns | ends | {"estimate": value, "se": value * columns["se"]}

    def _table(self, columns: Mapping[str, Array], names: Sequence[Any], index: str) -> pd.DataFrame:
        method = describe_method(self.errors, self.level, "delta-method")
        method += "; averaged over groups" if self.estimate.fitted.intercepts else ""
        return labelled(columns, names, index, f"{percent(self.level)} delta method", method)

    def contrast(self, first: Any, second: Any) -> pd.DataFrame:
        a, b = self.averages([self._scenario(first), self._scenario(second)])[:, None]
        difference, ratio = self._columns(a - b), self._log_columns(a, b)
        columns = {name: np.r_[difference[name], ratio[name]] for name in difference}
        return self._table(columns, ["difference", "ratio"], "contrast")

    def _scenario(self, values: Any) -> Mapping[str, Any]:
        if isinstance(values, pd.DataFrame) and len(values) == 1:
            values = values.to_dict("records")[0]
        elif isinstance(values, Mapping):
            return {name: v[0] if isinstance(v, list) and len(v) == 1 else v for name, v in values.items()}
        elif not isinstance(values, pd.Series):
            raise CountfitError("A scenario is a dict such as {'age': 40}, or one row of a data frame.")
        return {name: values[name] for name in self.estimate.model.spec.prediction_columns if name in values}

    def marginal_effects(self, wanted: Sequence[str] | None) -> pd.DataFrame:
        model = self.estimate.model
        factors, stepped = factor_columns(model), stepped_columns(model)
        usable = [
            n
            for n in model.spec.predictor_columns
            if n in factors or n in stepped or n in smooth_columns(model)
        ]
        for name in wanted or ():
            if name not in usable:
                hint = suggest(name, usable, "predictors")
                raise CountfitError(f"{quote(name)} has no marginal effect here. {hint}")
        chosen = list(wanted or usable)
        numeric = [name for name in chosen if name not in factors]
        slopes = self._slopes(self._spreads([name for name in numeric if name not in stepped]))
        found = {name: {name: vector} for name, vector in slopes.items() if not np.isnan(vector[0])}
        changes = self._slopes({name: None for name in numeric if name not in found})
        found |= {name: {f"{name} + 1": vector} for name, vector in changes.items()}
        settings = [
            {name: value} for name in chosen if name in factors for value in factors[name].values.tolist()
        ]
        averages: Iterator[Array] = iter(self.averages(settings) if settings else ())
        for name in filter(factors.__contains__, chosen):
            reference = next(averages)
            found[name] = {
                f"{name}[T.{level}]": next(averages) - reference for level in factors[name].names[1:]
            }
        vectors = {term: vector for name in chosen for term, vector in found[name].items()}
        stacked = np.array([*vectors.values()]).reshape(len(vectors), 1 + self.estimate.fitted.layout.size)
        stacked[~stacked.any(axis=1)] = np.nan  # an aliased column
        return self._table(self._columns(stacked), list(vectors), "term")

    def _slopes(self, spreads: Mapping[str, float | None]) -> dict[str, Array]:
        if not spreads:
            return {}
        averager = _Averager(self.estimate.model, self.estimate.fitted)
        totals, weight = self.estimate.rows.sum(partial(averager.slopes, spreads))
        return dict(zip(spreads, totals / weight, strict=True))

    def _spreads(self, names: Sequence[str]) -> dict[str, float]:
        if not names:
            return {}

        def extremes(block: Block) -> list[Array]:
            return [
                np.array([(x.min(), x.max()) for x in (numbers(Name(n), block.frame, {}) for n in names)])
            ]

        ends = np.array(self.estimate.rows.sum(extremes))
        spreads = (ends[:, :, 1].max(axis=0) - ends[:, :, 0].min(axis=0)) / 4
        return {name: float(spread) or 1.0 for name, spread in zip(names, spreads, strict=True)}

    def _by_level(self, name: str, scale: str) -> tuple[list[str], Array]:
        require_choice("scale", scale, ("response", "rate"))
        factors = factor_columns(self.estimate.model)
        if name not in factors:
            raise CountfitError(
                f"{quote(name)} is not a factor of the model. {suggest(name, factors, 'factors')}"
            )
        unit = dict.fromkeys(self.estimate.model.spec.exposures if scale == "rate" else (), 1.0)
        return factors[name].names, self.averages(
            [{name: value, **unit} for value in factors[name].values.tolist()]
        )

    def adjusted_means(self, name: str, scale: str) -> pd.DataFrame:
        levels, averages = self._by_level(name, scale)
        columns = (self._log_columns if self.estimate.family.link.name == "log" else self._columns)(averages)
        return self._table({key: columns[key] for key in ("estimate", "se", "lower", "upper")}, levels, name)

    def pairwise(self, name: str, scale: str) -> pd.DataFrame:
        levels, averages = self._by_level(name, scale)
        if len(levels) * (len(levels) - 1) > 2 * MOST_PAIRS:
            raise CountfitError(
                f"{quote(name)} has more than {MOST_PAIRS:,} pairs of levels. Use contrast() for a few."
            )
        bottoms, tops = np.array([*combinations(range(len(levels)), 2)]).T
        columns = self._log_columns(averages[tops], averages[bottoms])
        order = np.argsort(columns["p"])
        holm = np.empty(len(order))
        holm[order] = np.minimum(np.maximum.accumulate(columns["p"][order] * np.arange(len(order), 0, -1)), 1)
        names = [f"{levels[top]} / {levels[bottom]}" for top, bottom in zip(tops, bottoms, strict=True)]
        return self._table(columns | {"p_holm": holm}, names, name)


def factor_columns(model: Model) -> dict[str, Levels]:
    """The data's columns that enter as factors."""
    found = {}
    for name, levels in model.designs[MEAN].levels.items():
        node = model.spec.variables[name]
        while isinstance(node, Call) and node.function in FACTOR_FUNCTIONS:
            node = node.arguments[0]
        if isinstance(node, Name):
            found[node.name] = levels
    return found


def stepped_columns(model: Model) -> list[str]:
    """The data's columns in which the prediction jumps, as it does in x for I(x > 0)."""

    def jumps(node: Node) -> bool:
        if isinstance(node, Chain):
            is_text = any(isinstance(getattr(operand, "value", None), str) for operand in node.operands)
            return not is_text and any(operator in STEPS for operator, _ in node.rest)
        return isinstance(node, Call) and node.function in STEPS

    return columns_in(part for node in model.spec.variables.values() for part in walk(node) if jumps(part))


def smooth_columns(model: Model) -> list[str]:
    """The data's columns that enter numeric terms."""
    return columns_in(model.spec.variables[name] for name in model.designs[MEAN].means)
