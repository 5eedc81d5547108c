"""A table as terminal text, HTML, Markdown and LaTeX. Users' text stays text in each."""

import html
import re
import unicodedata

from countfit.phrases import printable
from countfit.present.document import Document, Grid, Heading, escape
from countfit.present.paper.cells import TableLayout

PAGE_ROWS = 42  # A longer table must be able to break between pages.
LINE_CHARACTERS = {"small": 76, "footnotesize": 84, "scriptsize": 96}  # that fit an article's width
MINUS = re.compile(r"(?<![^\s(])-(?=\d|inf\b)")
GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.title() if letter.isupper() else name}$"


LATEX = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*"},  # After a row's end, these would be its options.
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': "''",
    "`": r"\textasciigrave{}", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
    "×": r"$\times$", "−": "$-$", "≤": r"$\leq$", "≥": r"$\geq$", "≈": r"$\approx$", "∞": r"$\infty$",
    **{chr(0x2080 + k): f"$_{k}$" for k in range(10)},
    **{letter: _greek(letter) for letter in GREEK},
}  # fmt: skip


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
    # With no width of its own, the note wraps to that of the table.
    note = f'<div style="width:0;min-width:100%;text-align:left"><small>{escape(table.note)}</small></div>'
    return "\n".join([
        f'<table class="countfit" style="border-collapse:collapse">{caption}',
        f"<thead>{lines[0]}</thead><tbody>", *lines[1:],
        f'</tbody><tfoot><tr><td colspan="{len(table.header)}">{note}</td></tr></tfoot></table>',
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


def _latex(text: str) -> str:
    return (
        unicodedata.normalize("NFC", printable(text))
        .translate(str.maketrans(LATEX))
        .replace("--", "-{}-")
        .replace("$$", "${}$")
    )


def _latex_cell(cell: str) -> str:
    """Stars are raised, and take no room, so that the numbers stay centred."""
    found = re.fullmatch(r"(.*[\d∞])(\*{1,3})", cell := with_minus(cell))
    return _latex(cell) if found is None else f"{_latex(found[1])}\\rlap{{$^{{{found[2]}}}$}}"


def as_latex(table: TableLayout) -> str:
    lines, is_long = [], len(table.rows) > PAGE_ROWS
    for row, is_ruled in table.ruled():
        name = f"\\textit{{{_latex(row.cells[0])}}}" if row.is_heading else _latex(row.cells[0])
        end = r" \\" + "*" * (is_long and row.is_continued) + "\n\\midrule" * is_ruled
        lines.append(" & ".join([name, *map(_latex_cell, row.cells[1:])]) + end)
    lines[-1] = lines[-1].removesuffix("midrule") + "bottomrule"
    width = sum(
        max(map(len, column)) + 2
        for column in zip(table.header, *(row.cells for row in table.rows), strict=True)
    )
    size = next((size for size, most in LINE_CHARACTERS.items() if width <= most), None)
    columns, caption = (
        "l" + "c" * (len(table.header) - 1),
        [f"\\caption{{{_latex(table.caption)}}}"] * bool(table.caption),
    )
    note = f"\\par\\smallskip\\noindent\\parbox{{\\linewidth}}{{\\footnotesize {_latex(table.note)}}}"
    if is_long:
        opening = [
            r"% Needs \usepackage{booktabs,longtable}",
            f"\\begingroup\\{size or 'tiny'}",
            f"\\begin{{longtable}}{{{columns}}}",
        ]
        head = [r"\toprule", lines[0]]
        body = [
            *(f"{each} \\\\" for each in caption),
            *head,
            r"\endfirsthead",
            *head,
            r"\endhead",
            *lines[1:],
        ]
        return "\n".join([*opening, *body, r"\end{longtable}", note, r"\endgroup", ""])
    body = [f"\\begin{{tabular}}{{{columns}}}", r"\toprule", *lines, r"\end{tabular}"]
    if size is None:
        body = [r"\resizebox{\linewidth}{!}{%", *body[:-1], body[-1] + "}"]
    opening = [
        f"% Needs \\usepackage{{booktabs{',graphicx' * (size is None)}}}",
        r"\begin{table}[htbp]",
        f"\\centering\\{size or 'small'}",
    ]
    return "\n".join([*opening, *caption, *body, note, r"\end{table}", ""])
