"""Lay panels out, on a new figure or on the user's axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from countfit.errors import CountfitError
from countfit.phrases import plural
from countfit.plots.draw.style import SIZE, axes_for, figure_of, new_figure

SHARED_SIZE = (4.8, 3.6)  # of one panel among several
LEFT, RIGHT, TOP, BOTTOM = 0.8, 0.15, 0.35, 0.85  # inches around a panel whose labels are short


@dataclass(frozen=True)
class Panel:
    """A plot whose values are ready, so that a refusal never leaves an empty figure behind."""

    draw: Callable[[Axes], None]
    height: float | None = None  # in inches, where that depends on the content


def detached_figure(size: tuple[float, float]) -> Figure:
    """A figure that pyplot does not know, so nothing shows it and nothing has to close it."""
    return Figure(figsize=size, layout="constrained")


def arrange(
    panels: Sequence[Panel], ax: Any = None, make: Callable[[tuple[float, float]], Figure] = new_figure
) -> Figure:
    count = len(panels)
    columns = 2 if count == 4 else min(count, 3)
    rows = ceil(count / columns)
    if ax is None:
        width, height = SIZE if count == 1 else SHARED_SIZE
        figure = make((width * columns, rows * max(panel.height or height for panel in panels)))
        axes = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    elif isinstance(ax, list | tuple | np.ndarray):
        axes = [axes_for(each) for each in np.ravel(np.array(ax, dtype=object))]
        if len(axes) < count:
            raise CountfitError(f"This plot has {plural(count, 'panel')}, but ax= holds only {len(axes)}.")
    else:
        axes = _divide(axes_for(ax), rows, columns, count)
    for panel, own in zip(panels, axes, strict=False):
        panel.draw(own)
    return figure_of(axes[0])


def fix_margins(figure: Figure) -> Figure:
    """For panels with short labels. Measuring labels takes matplotlib as long as drawing the figure does."""
    grid, (width, height) = figure.axes[0].get_gridspec(), figure.get_size_inches()
    assert grid is not None
    figure.set_layout_engine(None)
    across, down = LEFT + RIGHT, TOP + BOTTOM
    figure.subplots_adjust(
        left=LEFT / width,
        right=1 - RIGHT / width,
        bottom=BOTTOM / height,
        top=1 - TOP / height,
        wspace=across / (width / grid.ncols - across),
        hspace=down / (height / grid.nrows - down),
    )
    return figure


def _divide(ax: Axes, rows: int, columns: int, count: int) -> list[Axes]:
    if count == 1:
        return [ax]
    place, figure = ax.get_subplotspec(), ax.figure
    if place is None:
        raise CountfitError(f"This plot has {count} panels. Pass that many axes as ax=, or leave it out.")
    cells = place.subgridspec(
        rows, columns, **({} if figure.figure.get_layout_engine() else {"hspace": 0.6, "wspace": 0.4})
    )
    ax.remove()
    return [figure.add_subplot(cells[k]) for k in range(count)]
