"""A finished table. Every format is written from this alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from countfit.phrases import printable


class TableRow(NamedTuple):
    cells: Sequence[str]  # The first is the row's name.
    is_heading: bool = False
    is_continued: bool = False  # The next row belongs with it, so no page may end between them.


@dataclass(frozen=True)
class TableLayout:
    header: Sequence[str]
    sections: Sequence[Sequence[TableRow]]  # with a rule between them
    note: str
    caption: str = ""

    @property
    def rows(self) -> list[TableRow]:
        return [row for section in self.sections for row in section]

    def ruled(self) -> Iterator[tuple[TableRow, bool]]:
        """The header and each row, with whether a rule follows it."""
        for section in ([TableRow(self.header)], *self.sections):
            for place, row in enumerate(section, 1):
                yield row._replace(cells=[*map(printable, row.cells)]), place == len(section)
