"""Each smooth with its band, as a ratio against its average or against a reference value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.design.spec import MEAN, ZERO
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.curves import Smooth, SmoothVariable, smooths_of
from countfit.inference.shapes import Point, as_ratios, reference_point, smooth_values
from countfit.phrases import capital, listing, percent
from countfit.present.labels import Labels, labels_of
from countfit.present.smooths import evidence, place, variable_names

GRID, SURFACE_GRID, MOST_CURVES = 200, 61, 4


@dataclass(frozen=True)
class SmoothPicture:
    title: str
    axes: Sequence[str]  # their labels
    variables: Sequence[SmoothVariable]
    quantity: str
    is_ratio: bool
    by: str
    names: Sequence[str]  # of the curves
    curves: Sequence[pd.DataFrame]  # x, on a surface z, estimate, lower, upper
    marks: Sequence[Array]  # where each curve has data
    reference: Point | None
    notes: Sequence[str]


def smooth_pictures(
    analysis: Analysis, x: Sequence[str], reference: Any, level: float
) -> list[SmoothPicture]:
    """The levels of a `by` factor share a picture, a few at a time. A surface has its own."""
    reference = smooth_values(analysis, "reference", reference)
    wanted = smooth_values(analysis, "x", dict.fromkeys(x))
    chosen = [
        own for own in smooths_of(analysis) if not wanted or wanted.keys() & {v.name for v in own.variables}
    ]
    pictures = []
    for _, run in groupby(chosen, lambda own: (own.part, own.curve.term.call.label)):
        smooths = list(run)
        size = MOST_CURVES if len(smooths[0].variables) == 1 else 1
        pictures += [
            _picture(smooths[k : k + size], labels_of(analysis), reference, level)
            for k in range(0, len(smooths), size)
        ]
    pictures = [own for own in pictures if any(curve["estimate"].notna().any() for curve in own.curves)]
    if not pictures:
        raise CountfitError("The data do not determine the smooth, since other terms can stand in for it.")
    return pictures


def _picture(
    smooths: Sequence[Smooth], labels: Labels, given: Mapping[str, Any], level: float
) -> SmoothPicture:
    first, name = smooths[0], variable_names(smooths[0], labels)
    words, is_surface = first.analysis.asked.wording(first.part, labels.response), len(first.variables) > 1
    has_reference = not first.is_slope and any(own.name in given for own in first.variables)
    reference = reference_point(first, given) if has_reference else None
    against = "its average" if reference is None else place(first, labels, reference)
    notes = [
        f"for one more unit of {labels.name(first.by)}" if first.is_slope else f"against {against}",
        "blank far from the data" if is_surface else f"{percent(level)} intervals",
        "" if is_surface else "a tick for each 5% of the data",
        evidence(first) * (len(smooths) == 1),
        f"of {'the ' * (first.part == ZERO)}{words.subject}" * (first.part != MEAN),
        f"other terms also hold {listing([*map(labels.name, first.shared_columns)])}"
        * bool(first.shared_columns),
    ]
    names = [labels.level(own.by, own.curve.level) for own in smooths if own.curve.level is not None]
    title = f"Effect of {labels.name(first.by)}, along {name}" if first.is_slope else f"Smooth of {name}"
    title += f", {labels.name(first.by)}: {names[0]}" if is_surface and names else ""
    return SmoothPicture(
        title + f" ({first.part} part)" * (first.part != MEAN),
        [labels.with_unit(own.name) for own in first.variables],
        first.variables,
        capital(words.ratio or "difference" + f" ({words.link} scale)" * (words.link != "identity")),
        first.is_ratio,
        labels.name(first.by),
        names,
        [_values(own, reference, level) for own in smooths],
        [own.variables[0].quantiles for own in smooths],
        reference,
        notes,
    )


def _values(smooth: Smooth, reference: Point | None, level: float) -> pd.DataFrame:
    if len(smooth.variables) > 1:
        points, is_near = smooth.surface(SURFACE_GRID)
    else:
        points = smooth.variables[0].grid(GRID)[None]
        points = points if reference is None else np.union1d(points, reference)[None]
        is_near = np.ones(points.size, dtype=bool)
    found = smooth.compare(points, None if reference is None else np.array(reference)[:, None], level)
    found = as_ratios(found) if smooth.is_ratio else found
    shown = {name: np.where(is_near, found[name], np.nan) for name in ("estimate", "lower", "upper")}
    return pd.DataFrame(dict(zip("xz", points, strict=False)) | shown)
