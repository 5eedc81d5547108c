"""The look that all plots share: colours, users' text, and where the figure comes from."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from countfit.errors import CountfitError
from countfit.phrases import printable

# Okabe and Ito's colours stay apart for colour-blind readers; dashes and markers do so in grey print.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
DASHES = ("-", "--", "-.", ":")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
INK, GREY, PALE = "#333333", "#8A8A8A", "#DDE3E8"
SIZE = (6.4, 4.2)  # inches


def colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


def dash(number: int) -> str:
    return DASHES[number % len(DASHES)]


def marker(number: int) -> str:
    return MARKERS[number % len(MARKERS)]


def literal(text: object, most: int = 80) -> str:
    """A user's text as matplotlib must be given it: two bare dollar signs would start mathematics."""
    words = printable(text)
    if len(words) > most:  # levels often differ only at their end
        words = f"{words[: most // 2]}…{words[-((most - 1) // 2) :]}"
    return words.replace("$", r"\$")


def legend(
    ax: Axes, handles: Sequence[Any], names: Sequence[object], title: object = None, **place: Any
) -> None:
    """A legend of users' text. Names are set afterwards, as matplotlib hides any that start with "_"."""
    heading = None if title is None else literal(title, 40)
    look: dict[str, Any] = {
        "fontsize": "small",
        "title_fontsize": "small",
        "edgecolor": "none",
        "framealpha": 0.75,
    }
    box = ax.legend(handles, ["-"] * len(names), title=heading, **(look | place))
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(literal(name, 48))


def label(ax: Axes, title: str, x: str, y: str) -> None:
    ax.set_title(literal(title), loc="left", fontsize="medium", fontweight="bold", color=INK)
    ax.set_xlabel(literal(x))
    ax.set_ylabel(literal(y, 56))
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelsize="small")


def new_figure(size: tuple[float, float] = SIZE) -> Figure:
    """A figure that `plt.show()` and notebooks will show."""
    from matplotlib import pyplot  # late, because a report needs no window system

    return pyplot.figure(figsize=size, layout="constrained")


def axes_for(ax: Any, size: tuple[float, float] = SIZE) -> Axes:
    """The user's axes, or those of a new figure."""
    if ax is None:
        return new_figure(size).subplots()
    if not isinstance(ax, Axes):
        raise CountfitError(f"ax= takes matplotlib axes, as from plt.subplots(), not a {type(ax).__name__}.")
    return ax


def figure_of(ax: Axes) -> Figure:
    """The whole figure, also for axes within a subfigure."""
    return ax.figure.figure
