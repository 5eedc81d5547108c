"""A table as terminal text, HTML and Markdown. Users' text stays text in each."""

import html
import re

from countfit.phrases import printable
from countfit.present.document import Document, Grid, Heading, escape
from countfit.present.paper.cells import TableLayout

MINUS = re.compile(r"(?<![^\s(])-(?=\d|inf\b)")


def with_minus(text: str) -> str:
    """With typeset signs, in a cell of numbers."""
    return re.sub(r"\binf\b", "∞", MINUS.sub("−", text))


def as_document(table: TableLayout) -> Document:
    rows = []
    for place, section in enumerate(table.sections):
        rows += [[""] * len(table.header)] * bool(place) + [list(row.cells) for row in section]
    return Document([*[Heading(table.caption)] * bool(table.caption), Grid(table.header, rows, table.note)])


def as_html(table: TableLayout) -> str:
    lines = []
    for place, (row, is_ruled) in enumerate(table.ruled()):
        rules = "border-top:2px solid;" * (not place) + "border-bottom:1px solid;" * is_ruled
        name = f"font-weight:{'bold' if row.is_heading else 'normal'};text-align:left"
        tag, common = "td" if place else "th", f"padding:0.15em 0.8em;{rules}"
        cells = (
            f'<{tag} style="{common}text-align:center">{escape(with_minus(cell))}</{tag}>'
            for cell in row.cells[1:]
        )
        lines.append(f'<tr><th style="{common}{name}">{escape(row.cells[0])}</th>{"".join(cells)}</tr>')
    caption = f'<caption style="text-align:left">{escape(table.caption)}</caption>' * bool(table.caption)
    return "\n".join([
        f'<table class="countfit" style="border-collapse:collapse">{caption}',
        f"<thead>{lines[0]}</thead><tbody>", *lines[1:], "</tbody></table>",
        f'<p style="max-width:45em"><small>{escape(table.note)}</small></p>',
    ])  # fmt: skip


def as_page(table: TableLayout) -> str:
    title = html.escape(printable(table.caption or "Table"))
    head = f'<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{title}</title>'
    return f"{head}\n{as_html(table)}\n</html>\n"


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]|$~^#@!]", r"\\\g<0>", html.escape(printable(text), quote=False))


def as_markdown(table: TableLayout) -> str:
    rows = [
        [f"**{_markdown(cell)}**" if row.is_heading and cell else _markdown(cell) for cell in row.cells]
        for row, _ in table.ruled()
    ]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, [":" + "-" * (width - 2) + (":" if k else "-") for k, width in enumerate(widths)])
    lines = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)
    caption = [f"**{_markdown(table.caption.strip())}**"] * bool(table.caption)
    return "\n\n".join([*caption, "\n".join(lines), _markdown(table.note)]) + "\n"
