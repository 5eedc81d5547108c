"""A table as a Word document or an Excel workbook. Their libraries are imported late, as few
runs need them.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from countfit.data.files.workbook import new_workbook
from countfit.phrases import printable
from countfit.present.paper.cells import TableLayout
from countfit.present.paper.markup import with_minus

PLAIN_NUMBER = re.compile(r"-?[1-9]\d{0,2}(,\d{3})*(\.\d+)?|-?0(\.\d+)?")
PAGE_CHARACTERS = 95  # that fit across an upright page at 10 points


def _widths(table: TableLayout, most: int) -> list[int]:
    """In characters. A heading runs across the columns."""
    columns = zip(*(row.cells for row, _ in table.ruled() if not row.is_heading), strict=True)
    return [min(max(map(len, column)), most) + 3 for column in columns]


def write_word(table: TableLayout, path: Path) -> None:
    import docx
    from docx.enum.section import WD_ORIENT
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.shared import Inches, Pt

    document, widths = docx.Document(), _widths(table, 24)
    document.core_properties.author = document.core_properties.comments = ""
    page, look = document.sections[0], document.styles["Normal"]
    page.left_margin = page.right_margin = Inches(1)
    look.font.name, look.font.size, look.paragraph_format.space_after = "Times New Roman", Pt(10), Pt(1)
    if is_wide := sum(widths) > PAGE_CHARACTERS:
        page.orientation, page.page_width, page.page_height = WD_ORIENT.LANDSCAPE, Inches(11), Inches(8.5)
    inches = min(0.075, (9 if is_wide else 6.5) / sum(widths))
    if table.caption:
        document.add_paragraph().add_run(printable(table.caption)).bold = True
    grid = document.add_table(0, len(widths))
    grid.autofit = False
    for column, width in zip(grid.columns, widths, strict=True):
        column.width = Inches(width * inches)
    for place, (row, is_ruled) in enumerate(table.ruled()):
        cells = grid.add_row().cells
        cells = (cells[0].merge(cells[-1]),) if row.is_heading else cells
        for k, (cell, text) in enumerate(zip(cells, row.cells, strict=False)):
            paragraph = cell.paragraphs[0]
            paragraph.add_run(with_minus(text) if k else text).italic = row.is_heading
            paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER if k else WD_ALIGN_PARAGRAPH.LEFT
            paragraph.paragraph_format.keep_with_next = row.is_continued
            _draw_rules(cell, ["top"] * (not place) + ["bottom"] * is_ruled)
    document.add_paragraph().add_run(printable(table.note)).font.size = Pt(8.5)
    document.save(str(path))


def _draw_rules(cell: Any, sides: Sequence[str]) -> None:
    """python-docx has no call for a cell's borders, so their elements are added."""
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    if sides:
        cell._tc.get_or_add_tcPr().append(borders := OxmlElement("w:tcBorders"))
        borders.extend(OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): "6"}) for side in sides)


def write_excel(table: TableLayout, path: Path) -> None:
    """A cell that is only a number is stored as one, and shown with the table's digits."""
    widths, start = _widths(table, 60), int(bool(table.caption))
    with open(path, "wb") as file, new_workbook(file) as book:
        sheet = book.add_worksheet("Table")
        sheet.hide_gridlines(2)
        sheet.fit_to_pages(1, 0)
        if table.caption:
            sheet.write_string(0, 0, printable(table.caption), book.add_format({"bold": True}))
        for k, width in enumerate(widths):
            sheet.set_column(k, k, width)
        for place, (row, is_ruled) in enumerate(table.ruled()):
            look: dict[str, Any] = {
                "top": int(not place),
                "bottom": int(is_ruled),
                "bold": row.is_heading or not place,
            }
            for k, text in enumerate(row.cells):
                look["align"] = "center" if k else "left"
                if k and place and (found := PLAIN_NUMBER.fullmatch(text)):
                    digits = "#,##0" + re.sub(r"\d", "0", found[2] or found[3] or "")
                    sheet.write_number(
                        start + place,
                        k,
                        float(text.replace(",", "")),
                        book.add_format({**look, "num_format": digits}),
                    )
                else:
                    sheet.write_string(start + place, k, text, book.add_format(look))
        end, wrapped = (
            start + len(table.rows) + 1,
            book.add_format({"text_wrap": True, "valign": "top", "font_size": 9}),
        )
        sheet.merge_range(end, 0, end, len(widths) - 1, "", wrapped)
        sheet.write_string(end, 0, printable(table.note), wrapped)
        sheet.set_row(end, 12 * (len(table.note) // sum(widths) + 2))
