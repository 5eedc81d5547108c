"""The expected response along one predictor, averaged over the rows' other values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from countfit.arguments import require_choice, require_positive
from countfit.data.arrays import Array
from countfit.data.table import Blocks
from countfit.design.formula import columns_in
from countfit.design.spec import DISPERSION, MEAN
from countfit.design.syntax import Node
from countfit.design.usage import banded_columns, weekday_columns
from countfit.errors import CountfitError
from countfit.families.links import IDENTITY
from countfit.inference.analysis import Analysis
from countfit.inference.averages import Averages, Population, Scenario
from countfit.inference.margins import Margins
from countfit.plots.values.rows import PlotRows, grid, held_note
from countfit.plots.values.sample import Axis, equal_bins
from countfit.present.labels import labels_of

AVERAGED_ROWS = 5_000
MOST_POINTS = 400  # beyond it counts pile up on each other, so their means are shown
GRID, BINS = 40, 12
MOST_GROUPS, DEFAULT_GROUPS = 8, 4


@dataclass(frozen=True)
class EffectCurves:
    axis: Axis
    quantity: str
    by: str | None
    groups: list[str]
    curves: pd.DataFrame  # group, x, estimate, lower, upper
    data: pd.DataFrame  # group, x, y
    data_are_means: bool
    notes: list[str]


def _curves(
    plotted: PlotRows, level: float, points: Sequence[Sequence[Scenario]], scale: str, is_curve: bool
) -> dict[str, Array]:
    """Each point is the average of its scenarios, and all have as many."""
    analysis = plotted.analysis
    is_large = analysis.design.totals.rows > AVERAGED_ROWS or not analysis.rows.in_memory
    margins, rows = Margins(analysis, level), Blocks([plotted.block(AVERAGED_ROWS)]) if is_large else None
    # A curve has the intervals of predictions, and levels have those of adjusted means.
    delta = replace(margins.delta, errors=margins.delta.errors.without_data) if is_curve else margins.delta
    lines = Population(analysis, margins.averager(scale), rows).under([*chain(*points)]).lines
    found = delta.means(
        Averages.of_lines(lines.reshape(len(points), -1, lines.shape[1]).mean(axis=1)),
        IDENTITY if scale == "link" else analysis.family.link,
    )
    return {name: found.columns[name] for name in ("estimate", "lower", "upper")}


def mean_predictors(analysis: Analysis) -> list[str]:
    """Without those of the dispersion alone, whose curves would be flat, unless there are no others."""
    spec = analysis.design.spec
    formulas = [formula for part, formula in spec.formulas.items() if part != DISPERSION]
    names = dict.fromkeys(name for formula in formulas for name in formula.predictor_columns)
    return list(names) or spec.predictor_columns


def partner(plotted: PlotRows, x: str, held: Mapping[str, Any]) -> str | None:
    """A predictor that interacts with `x` and has few enough values to draw a curve for each."""
    spec = plotted.analysis.design.spec
    terms: list[Sequence[Node | None]] = [
        term for formula in spec.formulas.values() for term in formula.terms
    ]
    terms += [[*(margin.variable for margin in term.margins), term.by] for term in spec.smooths]
    for names in map(columns_in, terms):
        for name in names if x in names else ():
            levels = plotted.axis(name).levels
            if name not in (x, *held) and (
                len(levels) <= DEFAULT_GROUPS if levels is not None else x == names[0]
            ):
                return name
    return None


def effect(
    plotted: PlotRows,
    x: str,
    by: str | None,
    scale: str | None,
    at: Mapping[str, Any],
    level: float,
    per: float | None = None,
) -> EffectCurves:
    analysis, axis, shown = plotted.analysis, plotted.axis(x), plotted.matching(at)
    spec, link, labels = analysis.design.spec, analysis.family.link, labels_of(analysis)
    require_choice("scale", scale, (None, "response", "rate", "link"))
    if x == by or x in at or by in at:
        raise CountfitError("x=, by= and at= must name different predictors.")
    if scale == "link" and np.isinf(analysis.fitted.parts[MEAN].limits).any():
        raise CountfitError(
            "A coefficient is infinite, and so is the link scale there. Use scale='response'."
        )
    is_rate = spec.is_per_unit("response" if scale == "response" else "rate")
    if per is not None and (scale == "link" or not is_rate):
        raise CountfitError(
            "per= is for rates and proportions. It needs an exposure or a total, and no scale=."
        )
    amount = 1.0 if per is None else require_positive("per", per)
    held = {**dict.fromkeys(spec.exposures if scale == "link" else [], 1.0), **at}
    groups, names, choices, group_note = _groups(plotted, by)
    is_weekly = axis.is_date and x in weekday_columns(analysis.design)
    if is_weekly and (bands := banded_columns(analysis.design).get(x)):  # nothing else of the date matters
        axis, is_weekly = _by_weekday(axis, labels.name(bands.name)), False
    pieces, settings = [], []
    for number, choice in enumerate(choices):
        places, values = grid(axis, groups == number, GRID * (1 + analysis.design.has_smooths))
        pieces.append(pd.DataFrame({"group": number, "x": places}))
        points = _weeks(axis, places) if is_weekly else [[value] for value in values]
        settings += [[{**held, **choice, x: value} for value in point] for point in points]
    found = _curves(plotted, level, settings, scale or "rate", axis.levels is None)
    found = {name: values * amount for name, values in found.items()}
    exposure = plotted.exposure / amount if is_rate else 1.0
    data = pd.DataFrame({"group": groups, "x": axis.places, "y": plotted.y, "exposure": exposure})
    data = data.assign(weight=plotted.weights)[shown].dropna()
    as_means = len(data) > MOST_POINTS or scale == "link" or analysis.asked.support.binary
    data = _means(data, axis.levels is not None) if as_means else data.assign(y=data["y"] / data["exposure"])
    quantity = labels.rate(amount) if is_rate else labels.with_unit(spec.response_name)
    if scale == "link" and link is not IDENTITY:
        with np.errstate(all="ignore"):
            data["y"], quantity = link.forward(data["y"].to_numpy()), f"{link.name}({quantity})"
        # With a zero part the link is of the count part's mean, which the data's means do not estimate.
        if analysis.asked.zeros:
            data, quantity = data[:0], f"{quantity}, count part"
    notes = [
        held_note(labels, at),
        axis.note,
        group_note,
        "averaged over weekdays" * is_weekly,
        "averaged over groups" * bool(analysis.design.random),
    ]
    curves = pd.concat(pieces, ignore_index=True).assign(**found)
    return EffectCurves(
        axis,
        quantity,
        by and labels.with_unit(by),
        names,
        curves,
        data[np.isfinite(data["y"])],
        as_means,
        notes,
    )


def _by_weekday(axis: Axis, name: str) -> Axis:
    """From Monday on, with one of its dates standing for each weekday."""
    weekdays = (np.floor(axis.places) + 3) % 7  # 1970 began on a Thursday
    _, firsts, places = np.unique(weekdays, return_index=True, return_inverse=True)
    dates = axis.values(axis.places[firsts])
    return Axis(name, places.astype(float), np.array(dates), ticks=[date.day_name()[:3] for date in dates])


def _weeks(axis: Axis, places: Array) -> list[list[Any]]:
    """For each place, the nearest date of each weekday. A grid alone would meet the weekends at random."""
    dates = np.unique(axis.places)
    weekdays = np.floor(dates) % 7
    series = [dates[weekdays == day] for day in np.unique(weekdays)]
    return [axis.values(np.array([own[abs(own - place).argmin()] for own in series])) for place in places]


def _groups(plotted: PlotRows, by: str | None) -> tuple[Array, list[str], list[dict[str, Any]], str]:
    """Each row's group, the groups' names and settings, and a note. Numbers give three groups."""
    if by is None:
        return np.zeros(len(plotted.y)), [""], [{}], ""
    axis = plotted.axis(by, MOST_GROUPS)
    if axis.levels is not None:
        return axis.places, axis.ticks or [], [{by: value} for value in axis.levels.tolist()], axis.note
    values = np.unique(np.quantile(axis.places, [0.1, 0.5, 0.9], method="nearest"))
    nearest = np.searchsorted((values[1:] + values[:-1]) / 2, axis.places)
    names = [f"{value:%Y-%m-%d}" if axis.is_date else f"{value:.4g}" for value in axis.values(values)]
    return nearest, names, [{by: value} for value in axis.values(values)], ""


def _means(data: pd.DataFrame, by_level: bool) -> pd.DataFrame:
    """Total response over total exposure, for each group and each level or bin of x."""
    x = data["x"].to_numpy()
    bins = x if by_level else np.searchsorted(equal_bins(x, BINS), x)
    totals = data[["x", "y", "exposure"]].mul(data["weight"], axis=0).assign(weight=data["weight"])
    totals = totals.groupby([data["group"], bins]).sum()
    means = {"x": totals["x"] / totals["weight"], "y": totals["y"] / totals["exposure"]}
    return pd.DataFrame(means).reset_index("group").reset_index(drop=True)
