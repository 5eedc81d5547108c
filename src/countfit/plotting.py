"""`plot`: for each kind of plot, get its values and hand them to the function that draws them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from countfit.arguments import require_seed
from countfit.comparison import model_names
from countfit.data.arrays import Array
from countfit.diagnostics.pictures import effects, frequencies, residuals, spread, variance
from countfit.diagnostics.pictures.scene import Scene, held_values
from countfit.errors import CountfitError
from countfit.inference.groups import random_intercepts
from countfit.inference.nesting import same_rows
from countfit.inference.ratios import ratio_table
from countfit.phrases import percent, quote, suggest
from countfit.present.plots import effects as draw_effects
from countfit.present.plots import frequencies as draw_frequencies
from countfit.present.plots import intervals as draw_intervals
from countfit.present.plots import residuals as draw_residuals
from countfit.present.plots import variance as draw_variance
from countfit.present.plots.canvas import Panel, arrange, fix_margins
from countfit.present.plots.style import literal
from countfit.result import Fit
from countfit.workings import Workings

MOST_EFFECTS, MOST_FOREST_TERMS, MOST_ERROR_CURVES = 6, 40, 8

Models = Mapping[str, Workings]
Names = str | Sequence[str] | None


def plot(
    *fits: Fit, kind: str | None = None, ax: Any = None, names: Sequence[str] | None = None, **options: Any
) -> Figure:
    """Draw one or several fitted models, and return the figure.

    kind: one of `KINDS`; by default "diagnostics" for one model and "forest" for several.
    ax: matplotlib axes to draw on, or a list of them for a plot with several panels.
    names: what to call the models.
    """
    if not fits or not all(isinstance(each, Fit) for each in fits):
        raise CountfitError("Pass results of countfit.fit, and name the kind: plot(m1, m2, kind='forest').")
    kind = ("diagnostics" if len(fits) == 1 else "forest") if kind is None else kind
    if not isinstance(kind, str) or kind not in KINDS:
        raise CountfitError(f"kind={quote(kind)} is not known. {suggest(kind, KINDS, 'kinds')}")
    models = {name: fit.workings for name, fit in zip(model_names(fits, names), fits, strict=True)}
    figure = arrange(panels(models, kind, **options), ax)
    return fix_margins(figure) if kind == "diagnostics" and ax is None else figure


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


def _diagnostics(workings: Workings, seed: int = 0) -> list[Panel]:
    """The first four that suit the model."""
    qq, scatter = partial(_qq, seed=require_seed(seed)), partial(_residuals, seed=seed)
    choices: list[Callable[[Workings], list[Panel]]] = [_rootogram, qq, scatter, _influence, _variance]
    found, refusals = list[Panel](), []
    for choice in choices:
        try:
            found += choice(workings) if len(found) < 4 else []
        except CountfitError as error:
            refusals.append(error)
    if not found:
        raise refusals[-1]
    return found


def _rootogram(workings: Workings, max_count: int | None = None) -> list[Panel]:
    table = frequencies.frequencies(workings.estimate, frequencies.choose_bars(workings.estimate, max_count))
    return [Panel(partial(draw_frequencies.rootogram, table))]


def _observed(models: Models, max_count: int | None = None) -> list[Panel]:
    bars = frequencies.choose_bars(_first_of_same_rows(models).estimate, max_count)
    tables = {name: frequencies.frequencies(workings.estimate, bars) for name, workings in models.items()}
    return [Panel(partial(draw_frequencies.observed, tables))]


def _qq(workings: Workings, level: float = 0.95, seed: int = 0) -> list[Panel]:
    return [Panel(partial(draw_residuals.qq, residuals.normal_quantiles(workings.estimate, level, seed)))]


def _residuals(workings: Workings, x: Names = None, type: str | None = None, seed: int = 0) -> list[Panel]:
    columns: Sequence[str | None] = _listed("x", x) or [None]
    tables = {name: residuals.scatter(workings.estimate, name, type, seed) for name in columns}
    return [Panel(partial(draw_residuals.scatter, table, name is None)) for name, table in tables.items()]


def _variance(workings: Workings) -> list[Panel]:
    return [Panel(partial(draw_variance.variance, variance.variances(workings.estimate)))]


def _influence(workings: Workings) -> list[Panel]:
    return [Panel(partial(draw_residuals.influence, residuals.influence(workings.estimate)))]


def _effects(
    workings: Workings,
    x: Names = None,
    by: str | bool | None = None,
    scale: str | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
) -> list[Panel]:
    scene, held, found = Scene.of(workings.estimate), held_values(at), []
    free = [
        name for name in workings.estimate.model.spec.predictor_columns if name != by and name not in held
    ]
    if not (columns := _listed("x", x) or free[:MOST_EFFECTS]):
        raise CountfitError("by= and at= leave no predictor to plot against.")
    for name in columns:
        group = effects.partner(scene, name, held) if by is None or by is True else by or None
        table = effects.effect(scene, workings.errors, name, group, scale, held, level)
        found.append(Panel(partial(draw_effects.effect, table, level)))
    return found


def _spread(
    models: Models, x: str | None = None, at: Mapping[str, Any] | None = None, level: float = 0.95
) -> list[Panel]:
    _first_of_same_rows(models)
    scenes, held = {name: Scene.of(workings.estimate) for name, workings in models.items()}, held_values(at)
    if x is None:
        first, *others = scenes.values()
        shared = [
            n for n in first.predictors() if n not in held and all(n in each.columns for each in others)
        ]
        if not shared:
            raise CountfitError("The models have no free predictor in common to plot against.")
        x = shared[0]
    tables = {name: spread.spread(scene, x, held, level) for name, scene in scenes.items()}
    return [Panel(partial(draw_effects.spread, tables))]


def _forest(
    models: Models, terms: Names = None, per: float | Mapping[str, float] | None = None, level: float = 0.95
) -> list[Panel]:
    fits = list(models.values())
    is_ratio = fits[0].estimate.family.link.ratio is not None
    if any((workings.estimate.family.link.ratio is not None) != is_ratio for workings in fits):
        raise CountfitError(
            "Some of these models give ratios and others differences, which cannot share an axis."
        )
    chosen, note = _terms(fits, terms, MOST_FOREST_TERMS, lambda values: ~np.isnan(values))
    tables = {}
    for name, workings in models.items():
        table = workings.coefficients(level)
        table = ratio_table(workings.estimate, table, per) if is_ratio or per is not None else table
        tables[name] = table.frame()[["estimate", "lower", "upper"]].reindex(chosen)
    parts = [part for workings in fits for part in workings.parts if set(part.terms) & set(chosen)]
    meanings = {part.ratio or "coefficient" for part in parts}
    notes = [f"{percent(level)} intervals", note]
    if isinstance(per, Mapping):
        notes.append("per " + ", ".join(f"{step:g} of {name}" for name, step in per.items()))
    elif per is not None:
        notes.append(f"per {per:g} units")
    notes += dict.fromkeys(
        f"{part.prefix} terms multiply the {part.subject}" for part in parts if part.prefix
    )
    quantity = meanings.pop() if len(meanings) == 1 else "ratio"
    draw = partial(draw_intervals.forest, tables, quantity, is_ratio, notes)
    return [Panel(draw, draw_intervals.forest_height(len(chosen), len(fits)))]


def _dispersion(workings: Workings, terms: Names = None, level: float = 0.95) -> list[Panel]:
    chosen, note = _terms([workings], terms, MOST_ERROR_CURVES, np.isfinite)
    curves = variance.error_curves(workings.estimate, chosen, level)
    return [Panel(partial(draw_variance.dispersion, curves, [note]))]


def _caterpillar(workings: Workings, level: float = 0.95) -> list[Panel]:
    table = random_intercepts(workings.estimate, level).frame()
    draw = partial(draw_intervals.caterpillar, table, workings.estimate.family.link.name)
    return [Panel(draw, draw_intervals.caterpillar_height(len(table)))]


def _listed(option: str, names: Names) -> list[str]:
    if names is None:
        return []
    found = list(names) if np.iterable(names) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in found):
        raise CountfitError(f"{option}= takes a name or a list of names, not {quote(names)}.")
    return list(dict.fromkeys(map(str, found)))


def _terms(
    fits: Sequence[Workings], terms: Names, most: int, usable: Callable[[Array], Array]
) -> tuple[list[str], str]:
    """The terms asked for, or else the first that are not intercepts; and a note if some are left out."""
    found = [workings.estimate.coefficients for workings in fits]
    known = list(dict.fromkeys(each.names[k] for each in found for k in np.flatnonzero(usable(each.values))))
    if wanted := _listed("terms", terms):
        for term in wanted:
            if term not in known:
                raise CountfitError(f"{quote(term)} has no estimate to plot. {suggest(term, known, 'terms')}")
        return wanted, ""
    intercepts = {f"{part.prefix}Intercept" for workings in fits for part in workings.parts}
    if not (slopes := [term for term in known if term not in intercepts]):
        raise CountfitError(
            "The model has no estimate to plot but its intercept. terms='Intercept' shows that."
        )
    return slopes[:most], f"the first {most} of {len(slopes):,} terms" if len(slopes) > most else ""


def _first_of_same_rows(models: Models) -> Workings:
    first, *others = models.values()
    if not all(same_rows(first.estimate, other.estimate) for other in others):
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
    "effects": Kind(_effects),
    "spread": Kind(_spread, overlays=True),
    "forest": Kind(_forest, overlays=True),
    "dispersion": Kind(_dispersion),
    "caterpillar": Kind(_caterpillar),
}
