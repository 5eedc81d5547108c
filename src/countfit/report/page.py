"""The report's pieces, and the page that holds them. The template escapes all text."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import groupby
from typing import TypeAlias

import jinja2

from countfit.phrases import printable
from countfit.plots.draw.canvas import Panel, arrange, detached_figure
from countfit.present.checks import Verdict
from countfit.present.document import Content, Lines

DOTS_PER_INCH = 150
PANEL_SIZE, WIDE_PANEL = (4.8, 3.6), 6.4  # inches

PLOT_NAMES = {
    "forest": "The forest plot",
    "caterpillar": "The caterpillar plot",
    "event": "The event study",
    "smooth": "The plot of smooths",
    "effects": "The plot of effects",
    "rootogram": "The rootogram",
    "qq": "The Q-Q plot",
    "residuals": "The plot of residuals",
    "variance": "The plot of variance against mean",
    "influence": "The plot of influence",
}
CAPTIONS = {
    "forest": "An interval that crosses the vertical line is compatible with no effect.",
    "caterpillar": "Each group's estimated departure, shrunk towards zero where it has few data.",
    "rootogram": "Bars hang from the expected frequencies. One that ends below zero is a count seen more "
    "often than the model expects.",
    "qq": "If the model is right the points follow the line, and few stray far from the band.",
    "residuals": "The means should stay near zero, with no curve.",
    "variance": "The curve nearest to the points suggests the family.",
    "influence": "Large circles are rows that move the estimates most.",
}


@dataclass(frozen=True)
class Code:
    source: str


@dataclass(frozen=True)
class Facts:
    pairs: Sequence[tuple[str, str]]

    @staticmethod
    def of(lines: Sequence[str]) -> "Facts":
        """From lines of the form "Name: value"."""
        # A random term's name ends in a bracket, and may hold a level such as "mined: yes".
        found = (re.fullmatch(r"(Random .*?\)|.*?): (.*)", line, re.DOTALL) for line in lines)
        return Facts([(each[1], each[2]) for each in found if each])


@dataclass(frozen=True)
class Picture:
    png: str  # in base 64
    name: str
    caption: str
    is_wide: bool


@dataclass(frozen=True)
class Unavailable:
    what: str
    reason: str


Piece: TypeAlias = Content | Code | Facts | Picture | Verdict | Unavailable


@dataclass(frozen=True)
class Section:
    title: str
    pieces: Sequence[Piece]

    @property
    def runs(self) -> list[tuple[str, list[Piece]]]:
        """Neighbouring pieces of one type, with its name, so that pictures can stand side by side."""
        pieces = sorted(self.pieces, key=lambda piece: isinstance(piece, Unavailable))
        return [(kind.__name__, list(run)) for kind, run in groupby(pieces, type)]


def bullets(lines: Sequence[str]) -> list[Piece]:
    return [Lines(lines, bullets=True)] if lines else []


def data_used(rows: int, observations: int, zeros: int | None, dropped: Mapping[str, int]) -> Facts:
    left_out = sum(dropped.values())
    pairs = [
        ("Rows used", f"{rows:,} of {rows + left_out:,}"),
        ("Rows dropped", f"{left_out:,}" if left_out else "none"),
    ]
    if observations != rows:
        pairs.append(("Observations", f"{observations:,}, counting repeats"))
    if zeros is not None:
        pairs.append(("Rows with a zero", f"{zeros:,} ({zeros / rows:.1%})"))
    return Facts(pairs)


def effects_preface(predictors: int, most: int) -> list[Piece]:
    words = "Each plot sets one predictor, and averages the expected response over the rows' other values."
    words += f" These are the first {most} of {predictors:,} predictors." * (predictors > most)
    return [Lines([words])] if predictors > 1 else []


def picture(kind: str, panel: Panel) -> Picture:
    is_wide = kind in ("forest", "caterpillar", "event")
    figure = arrange(
        [panel], make=lambda size: detached_figure((WIDE_PANEL, size[1]) if is_wide else PANEL_SIZE)
    )
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=DOTS_PER_INCH, metadata={"Software": None})
    return Picture(
        base64.b64encode(buffer.getvalue()).decode(), PLOT_NAMES[kind], CAPTIONS.get(kind, ""), is_wide
    )


def render(title: str, formula: str, sections: Sequence[Section], version: str) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["text"] = printable
    template = environment.from_string(files("countfit.report").joinpath("page.html").read_text("utf-8"))
    return template.render(title=title, formula=formula, sections=sections, version=version)
