"""For each kind of plot, get its values and hand them to the function that draws them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from countfit.arguments import require_level, require_seed
from countfit.data.arrays import Array
from countfit.design.spec import MEAN
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.groups import predicted_effects
from countfit.inference.intervals import coefficient_table
from countfit.inference.nesting import same_rows
from countfit.inference.ratios import ratio_table
from countfit.inference.results import wald_columns
from countfit.inference.settings import held_values, listed_names
from countfit.phrases import percent, quote, suggest
from countfit.plots.draw import autocorrelation as draw_autocorrelation
from countfit.plots.draw import curves as draw_curves
from countfit.plots.draw import events as draw_events
from countfit.plots.draw import frequencies as draw_frequencies
from countfit.plots.draw import intervals as draw_intervals
from countfit.plots.draw import residuals as draw_residuals
from countfit.plots.draw import smooths as draw_smooths
from countfit.plots.draw import variance as draw_variance
from countfit.plots.draw.canvas import Panel, arrange, fix_margins
from countfit.plots.draw.style import literal
from countfit.plots.values import (
    autocorrelation,
    counterfactual,
    curves,
    events,
    frequencies,
    residuals,
    smooths,
    spread,
    variance,
)
from countfit.plots.values.rows import PlotRows
from countfit.present.labels import labels_of

MOST_EFFECTS, MOST_FOREST_TERMS, MOST_ERROR_CURVES = 6, 40, 8
MIXED_SCALES = "Some of these models give ratios and others differences, which cannot share an axis."

Models = Mapping[str, Analysis]
Names = str | Sequence[str] | None


def figure(models: Models, kind: str, ax: Any = None, **options: Any) -> Figure:
    if not isinstance(kind, str) or kind not in KINDS:
        raise CountfitError(f"kind={quote(kind)} is not known. {suggest(kind, KINDS, 'kinds')}")
    drawn = arrange(panels(models, kind, **options), ax)
    return fix_margins(drawn) if kind == "diagnostics" and ax is None else drawn


def panels(models: Models, kind: str, **options: Any) -> list[Panel]:
    """A kind that shows one model gives panels for each model in turn."""
    chosen = KINDS[kind]
    known = list(signature(chosen.panels).parameters)[1:]
    for option in options.keys() - known:
        raise CountfitError(
            f"The {kind} plot has no option {quote(option)}. {suggest(option, known, 'options')}"
        )
    if chosen.overlays:
        return chosen.panels(models, **options)
    found = [(name, panel) for name, each in models.items() for panel in chosen.panels(each, **options)]
    if len(models) == 1:
        return [panel for _, panel in found]
    return [Panel(partial(_draw_named, name, panel), panel.height) for name, panel in found]


def _draw_named(name: str, panel: Panel, ax: Axes) -> None:
    panel.draw(ax)
    ax.set_title(
        f"{ax.get_title('left')}: {literal(name, 30)}", loc="left", fontsize="medium", fontweight="bold"
    )


def _diagnostics(analysis: Analysis, seed: int = 0) -> list[Panel]:
    """The first four that suit the model."""
    qq, scatter = partial(_qq, seed=require_seed(seed)), partial(_residuals, seed=seed)
    choices: list[Callable[[Analysis], list[Panel]]] = [_rootogram, qq, scatter, _influence, _variance]
    found, refusals = list[Panel](), []
    for choice in choices:
        try:
            found += choice(analysis) if len(found) < 4 else []
        except CountfitError as error:
            refusals.append(error)
    if not found:
        raise refusals[-1]
    return found


def _rootogram(analysis: Analysis, max_count: int | None = None) -> list[Panel]:
    table = frequencies.frequencies(analysis, frequencies.choose_bars(analysis, max_count))
    return [Panel(partial(draw_frequencies.rootogram, table))]


def _observed(models: Models, max_count: int | None = None) -> list[Panel]:
    bars = frequencies.choose_bars(_first_of_same_rows(models), max_count)
    tables = {name: frequencies.frequencies(analysis, bars) for name, analysis in models.items()}
    return [Panel(partial(draw_frequencies.observed, tables))]


def _qq(analysis: Analysis, level: float = 0.95, seed: int = 0) -> list[Panel]:
    return [Panel(partial(draw_residuals.qq, residuals.normal_quantiles(analysis, level, seed)))]


def _residuals(analysis: Analysis, x: Names = None, type: str | None = None, seed: int = 0) -> list[Panel]:
    columns: Sequence[str | None] = listed_names("x", x) or [None]
    tables = {name: residuals.scatter(analysis, name, type, seed) for name in columns}
    return [Panel(partial(draw_residuals.scatter, table, name is None)) for name, table in tables.items()]


def _variance(analysis: Analysis) -> list[Panel]:
    return [Panel(partial(draw_variance.variance, variance.variances(analysis)))]


def _influence(analysis: Analysis) -> list[Panel]:
    return [Panel(partial(draw_residuals.influence, residuals.influence(analysis)))]


def _autocorrelation(
    analysis: Analysis, time: str | None = None, lags: int | None = None, level: float = 0.95
) -> list[Panel]:
    tables = autocorrelation.correlograms(analysis, time, lags, level)
    return [Panel(partial(draw_autocorrelation.correlogram, table)) for table in tables]


def _effects(
    analysis: Analysis,
    x: Names = None,
    by: str | bool | None = None,
    scale: str | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    per: float | None = None,
) -> list[Panel]:
    plotted, held, found = PlotRows.of(analysis), held_values(at), []
    free = [name for name in curves.mean_predictors(analysis) if name != by and name not in held]
    if not (columns := listed_names("x", x) or free[:MOST_EFFECTS]):
        raise CountfitError("by= and at= leave no predictor to plot against.")
    for name in columns:
        group = curves.partner(plotted, name, held) if by is None or by is True else by or None
        table = curves.effect(plotted, name, group, scale, held, level, per)
        found.append(Panel(partial(draw_curves.effect, table, level)))
    return found


def _smooth(analysis: Analysis, x: Names = None, reference: Any = None, level: float = 0.95) -> list[Panel]:
    pictures = smooths.smooth_pictures(analysis, listed_names("x", x), reference, require_level(level))
    return [Panel(partial(draw_smooths.smooth, picture)) for picture in pictures]


def _spread(
    models: Models, x: str | None = None, at: Mapping[str, Any] | None = None, level: float = 0.95
) -> list[Panel]:
    _first_of_same_rows(models)
    rows, held = {name: PlotRows.of(analysis) for name, analysis in models.items()}, held_values(at)
    if x is None:
        first, *others = rows.values()
        shared = [
            n for n in first.predictors() if n not in held and all(n in each.columns for each in others)
        ]
        if not shared:
            raise CountfitError("The models have no free predictor in common to plot against.")
        x = shared[0]
    tables = {name: spread.spread(plotted, x, held, level) for name, plotted in rows.items()}
    return [Panel(partial(draw_curves.spread, tables))]


def _forest(
    models: Models, terms: Names = None, per: float | Mapping[str, float] | None = None, level: float = 0.95
) -> list[Panel]:
    fits = list(models.values())
    is_ratio = fits[0].family.link.ratio is not None
    if any((analysis.family.link.ratio is not None) != is_ratio for analysis in fits):
        raise CountfitError(MIXED_SCALES)
    chosen, note = _terms(fits, terms, MOST_FOREST_TERMS, lambda values: ~np.isnan(values))
    tables, words = {}, _term_labels(fits, chosen)
    for name, analysis in models.items():
        table = coefficient_table(analysis, level, None)
        table = ratio_table(analysis, table, per) if is_ratio or per is not None else table
        tables[name] = table.frame()[["estimate", "lower", "upper"]].reindex(chosen).set_axis(words)
    parts = [part for analysis in fits for part in analysis.parts if set(part.terms) & set(chosen)]
    meanings = {part.words.ratio or "coefficient" for part in parts}
    notes = [f"{percent(level)} intervals", note]
    if isinstance(per, Mapping):
        notes.append(
            "per " + ", ".join(f"{step:g} of {labels_of(fits[0]).name(name)}" for name, step in per.items())
        )
    elif per is not None:
        notes.append(f"per {per:g} units")
    notes += dict.fromkeys(
        f"terms of the {part.name} part multiply the {part.words.subject}" for part in parts if part.prefix
    )
    quantity = meanings.pop() if len(meanings) == 1 else "ratio"
    draw = partial(draw_intervals.forest, tables, quantity, is_ratio, notes)
    return [Panel(draw, draw_intervals.forest_height(len(chosen), len(fits)))]


def _dispersion(analysis: Analysis, terms: Names = None, level: float = 0.95) -> list[Panel]:
    chosen, note = _terms([analysis], terms, MOST_ERROR_CURVES, np.isfinite)
    table = variance.error_curves(analysis, chosen, level)
    return [Panel(partial(draw_variance.dispersion, table, _term_labels([analysis], chosen), [note]))]


def _caterpillar(analysis: Analysis, level: float = 0.95) -> list[Panel]:
    found, labels = [], labels_of(analysis)
    columns = [(term, name) for term in analysis.design.random for name in labels.random_columns(term)]
    for own, (term, column) in zip(predicted_effects(analysis.fitted), columns, strict=True):
        grouping = term.levels.name
        groups = pd.Index([labels.level(grouping, each) for each in own.levels], name=labels.name(grouping))
        table = pd.DataFrame(wald_columns(own.values, own.errors, np.inf, level), groups)
        title = "Random intercepts" if own.column == "Intercept" else f"Random slopes of {column}"
        title += f" ({term.part} part)" * (term.part != MEAN)
        draw = partial(draw_intervals.caterpillar, table, own.link, title, level)
        found.append(Panel(draw, draw_intervals.caterpillar_height(len(table))))
    return found


def _event(models: Models, term: str | None = None, level: float = 0.95) -> list[Panel]:
    studies = {name: events.event_study(analysis, term, level) for name, analysis in models.items()}
    if len({study.is_ratio for study in studies.values()}) > 1:
        raise CountfitError(MIXED_SCALES)
    return [Panel(partial(draw_events.event_study, studies, level))]


def _counterfactual(
    analysis: Analysis, without: Any = None, x: str | None = None, level: float = 0.95
) -> list[Panel]:
    return [Panel(partial(draw_events.series, counterfactual.series(analysis, without, x, level)))]


def _term_labels(fits: Sequence[Analysis], terms: Sequence[str]) -> list[str]:
    """Each in the words of the first model that has it."""
    labels = [(set(analysis.coefficients.names), labels_of(analysis)) for analysis in fits]
    return [next(own for names, own in labels if term in names).coefficient(term) for term in terms]


def _terms(
    fits: Sequence[Analysis], terms: Names, most: int, usable: Callable[[Array], Array]
) -> tuple[list[str], str]:
    """The terms asked for, or else the first that are not intercepts; and a note if some are left out."""
    found = [analysis.coefficients for analysis in fits]
    known = list(dict.fromkeys(each.names[k] for each in found for k in np.flatnonzero(usable(each.values))))
    if wanted := listed_names("terms", terms):
        for term in wanted:
            if term not in known:
                raise CountfitError(f"{quote(term)} has no estimate to plot. {suggest(term, known, 'terms')}")
        return wanted, ""
    intercepts = {f"{part.prefix}Intercept" for analysis in fits for part in analysis.parts}
    if not (slopes := [term for term in known if term not in intercepts]):
        raise CountfitError(
            "The model has no estimate to plot but its intercept. terms='Intercept' shows that."
        )
    return slopes[:most], f"the first {most} of {len(slopes):,} terms" if len(slopes) > most else ""


def _first_of_same_rows(models: Models) -> Analysis:
    first, *others = models.values()
    if not all(same_rows(first, other) for other in others):
        raise CountfitError(
            "The models were fitted to different rows or responses, so they cannot share a plot."
        )
    return first


@dataclass(frozen=True)
class Kind:
    panels: Callable[..., list[Panel]]
    overlays: bool = False  # whether several models share one panel


KINDS = {
    "diagnostics": Kind(_diagnostics),
    "rootogram": Kind(_rootogram),
    "observed": Kind(_observed, overlays=True),
    "qq": Kind(_qq),
    "residuals": Kind(_residuals),
    "variance": Kind(_variance),
    "influence": Kind(_influence),
    "autocorrelation": Kind(_autocorrelation),
    "effects": Kind(_effects),
    "smooth": Kind(_smooth),
    "spread": Kind(_spread, overlays=True),
    "forest": Kind(_forest, overlays=True),
    "dispersion": Kind(_dispersion),
    "caterpillar": Kind(_caterpillar),
    "event": Kind(_event, overlays=True),
    "counterfactual": Kind(_counterfactual),
}
