"""A few kinds of content, each rendered as terminal text or as HTML. Users' text stays text in both."""

import html
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from countfit.phrases import printable

WIDTH = 80


def escape(text: object) -> str:
    # A bare dollar sign would start mathematics in a notebook.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def _wrap(text: str, first: str = "", rest: str = "") -> str:
    text = printable(text)
    if len(first) + len(text) <= WIDTH:
        return first + text.rstrip()
    return textwrap.fill(text, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return ""
    if math.isinf(value) or value == 0:
        return f"{value + 0.0:g}"
    if not 1e-4 <= abs(value) < 1e7:
        return f"{value:.{min(digits, 3) - 1}e}"
    size = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    return f"{value:,.{max(digits - 1 - size, 0)}f}"


def interval(row: Mapping[str, Any], digits: int) -> str:
    lower, upper = number(row["lower"], digits), number(row["upper"], digits)
    return f"{lower or '?'} to {upper or '?'}" if lower or upper else ""


def ratio_digits(*ratios: float) -> int:
    """Enough to tell ratios near 1 from 1."""
    gap = max((abs(ratio - 1) for ratio in ratios if not math.isnan(ratio)), default=1.0)
    return 3 if not 0 < gap < 0.1 else min(2 - math.floor(math.log10(gap)), 8)


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def percent_change(value: float) -> str:
    if not math.isfinite(value):
        return ""
    return f"{value:+.1f}%" if abs(value) < 9.95 else f"{value:+,.0f}%" if value < 1e7 else f"{value:+.1e}%"


@dataclass(frozen=True)
class Heading:
    words: str

    def text(self) -> str:
        return _wrap(self.words)

    def html(self) -> str:
        return f"<p><strong>{escape(self.words)}</strong></p>"


@dataclass(frozen=True)
class Lines:
    lines: Sequence[str]
    bullets: bool = False

    def text(self) -> str:
        return "\n".join(_wrap(line, "- " * self.bullets, "  ") for line in self.lines)

    def html(self) -> str:
        if self.bullets:
            return "<ul>" + "".join(f"<li>{escape(line)}</li>" for line in self.lines) + "</ul>"
        return "<p>" + "<br>".join(map(escape, self.lines)) + "</p>"


@dataclass(frozen=True)
class Grid:
    """A table of finished cells. The first column holds the rows' names."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    footnote: str = ""

    def text(self) -> str:
        cells = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        # Long names get a line of their own, and columns that still do not fit go into a second table.
        label = min(widths[0], max(WIDTH - sum(widths[1:]) - 2 * len(widths[1:]), 22))
        panels, used = [list[int]()], label
        for k, width in enumerate(widths[1:], 1):
            if used + width + 2 > WIDTH and panels[-1]:
                panels, used = [*panels, []], label
            panels[-1].append(k)
            used += width + 2
        tables = []
        for panel in panels:
            lines = []
            for row in cells:
                name, own = row[0], "".join(f"  {row[k]:>{widths[k]}}" for k in panel)
                start = name.ljust(label) if len(name) <= label else _wrap(name) + "\n" + " " * label
                lines.append((start + own).rstrip())
            tables.append("\n".join(lines))
        return "\n\n".join(tables) + ("\n" + _wrap(self.footnote) if self.footnote else "")

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            indent = ";padding-left:2em" * cells[0].startswith("  ")
            name = f'<th style="text-align:left{indent}">{escape(cells[0])}</th>'
            others = "".join(f'<{tag} style="text-align:right">{escape(cell)}</{tag}>' for cell in cells[1:])
            return f"<tr>{name}{others}</tr>"

        body = "".join(row(cells, "td") for cells in self.rows)
        table = f"<table><thead>{row(self.header, 'th')}</thead><tbody>{body}</tbody></table>"
        footnote = f"<p><small>{escape(self.footnote)}</small></p>" if self.footnote else ""
        return f'<div style="overflow-x:auto">{table}</div>{footnote}'


Content: TypeAlias = Heading | Lines | Grid


def notes_section(notes: Sequence[str]) -> list[Content]:
    return [Heading("Notes"), Lines(notes, bullets=True)] if notes else []


class Document(str):
    """Finished text, which a notebook shows as HTML."""

    pieces: Sequence[Content]

    def __new__(cls, pieces: Sequence[Content]) -> "Document":
        text = "".join(piece.text() + ("\n" if isinstance(piece, Heading) else "\n\n") for piece in pieces)
        document = super().__new__(cls, text.rstrip())
        document.pieces = pieces
        return document

    def __getnewargs__(self) -> tuple[Sequence[Content]]:  # type: ignore[override]
        return (self.pieces,)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return '<div class="countfit">' + "".join(piece.html() for piece in self.pieces) + "</div>"


class Shown:
    """Something that prints well in a terminal and in a notebook."""

    def document(self) -> Document:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.document())

    def _repr_html_(self) -> str:
        return self.document()._repr_html_()
