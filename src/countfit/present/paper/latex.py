"""A table as LaTeX with booktabs' rules. Users' text stays text."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence

from countfit.phrases import printable
from countfit.present.paper.cells import TableLayout, TableRow
from countfit.present.paper.markup import with_minus

PAGE_ROWS = 42  # A longer table must be able to break between pages.
LINE_CHARACTERS = {"small": 76, "footnotesize": 84, "scriptsize": 96}  # that fit an article's width
NAME_CHARACTERS, CELL_CHARACTERS = 32, 20  # Longer text takes several lines.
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


def _escaped(text: str) -> str:
    text = unicodedata.normalize("NFC", printable(text)).translate(str.maketrans(LATEX))
    return text.replace("--", "-{}-").replace("$$", "${}$")


def _wrapped(row: TableRow) -> list[list[str]]:
    name, *cells = row.cells
    return [
        textwrap.wrap(name, NAME_CHARACTERS),
        *([cell] if re.match(r"\(?-?\d", cell) else textwrap.wrap(cell, CELL_CHARACTERS) for cell in cells),
    ]


def _cell(lines: Sequence[str], alignment: str) -> str:
    if len(lines) > 1:
        stacked = r" \\ ".join(map(_escaped, lines))
        return f"\\begin{{tabular}}[t]{{@{{}}{alignment}@{{}}}}{stacked}\\end{{tabular}}"
    text = "".join(lines) if alignment == "l" else with_minus("".join(lines))
    # Stars are raised, and take no room, so that the numbers stay centred.
    found = re.fullmatch(r"(.*[\d∞])(\*{1,3})", text)
    return _escaped(text) if found is None else f"{_escaped(found[1])}\\rlap{{$^{{{found[2]}}}$}}"


def _line(row: TableRow) -> str:
    if row.is_heading:
        return f"\\multicolumn{{{len(row.cells)}}}{{l}}{{\\textit{{{_escaped(row.cells[0])}}}}}"
    return " & ".join(_cell(lines, "c" if k else "l") for k, lines in enumerate(_wrapped(row)))


def _size(table: TableLayout) -> str | None:
    """The largest type in which the table fits the page's width, if any."""
    columns = zip(*(_wrapped(row) for row, _ in table.ruled() if not row.is_heading), strict=True)
    width = sum(max((len(line) for cell in column for line in cell), default=0) + 2 for column in columns)
    return next((size for size, most in LINE_CHARACTERS.items() if width <= most), None)


def as_latex(table: TableLayout) -> str:
    is_long, size, columns = len(table.rows) > PAGE_ROWS, _size(table), "l" + "c" * (len(table.header) - 1)
    header, *lines = (
        _line(row) + r" \\" + "*" * (is_long and row.is_continued) + "\n\\midrule" * is_ruled
        for row, is_ruled in table.ruled()
    )
    lines[-1] = lines[-1].removesuffix("midrule") + "bottomrule"
    head, body = f"\\toprule\n{header}\n", "\n".join(lines)
    caption = f"\\caption{{{_escaped(table.caption)}}}\n" * bool(table.caption)
    note = f"\\par\\smallskip\\noindent\\parbox{{\\linewidth}}{{\\footnotesize {_escaped(table.note)}}}"
    if is_long:
        return (
            "% Needs \\usepackage{booktabs,longtable}, and two runs to settle the columns.\n"
            f"\\begingroup\\{size or 'tiny'}\n\\begin{{longtable}}{{{columns}}}\n"
            + (caption and f"{caption}\\\\\n")
            + f"{head}\\endfirsthead\n{head}\\endhead\n{body}\n\\end{{longtable}}\n{note}\n\\endgroup\n"
        )
    packages, body = "booktabs", f"\\begin{{tabular}}{{{columns}}}\n{head}{body}\n\\end{{tabular}}"
    if size is None:
        packages, body = "booktabs,graphicx", f"\\resizebox{{\\linewidth}}{{!}}{{%\n{body}}}"
    return (
        f"% Needs \\usepackage{{{packages}}}\n\\begin{{table}}[htbp]\n\\centering\\{size or 'small'}\n"
        f"{caption}{body}\n{note}\n\\end{{table}}\n"
    )
