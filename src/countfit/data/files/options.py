"""What the user said about a file, checked once."""

from collections.abc import Iterable
from dataclasses import dataclass

from countfit.arguments import require_choice
from countfit.errors import CountfitError
from countfit.phrases import quote

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}  # awkward to type in a shell


@dataclass(frozen=True)
class Options:
    needed: tuple[str, ...]  # must be in the header
    keep_all: bool
    sheet: str | int | None
    encoding: str
    separator: str | None
    decimal: str | None
    thousands: str | None
    missing: tuple[str, ...] | None  # None for the default, which does not apply to typed formats
    text: tuple[str, ...]
    # The rest are not the user's. They carry what other files, a model or an earlier pass have shown.
    words: frozenset[str] = frozenset()  # columns that are words, even if these cells look like numbers
    padded: frozenset[str] = frozenset()  # columns of numbers that are kept as written, like 01
    row_groups: tuple[int, ...] | None = None  # the part of a Parquet file to read
    is_plain: bool = False  # Every row is known to be data.

    @property
    def markers(self) -> list[str]:
        """The cells of text that mean a missing value."""
        return ["", *(("NA",) if self.missing is None else self.missing)]

    @classmethod
    def checked(
        cls,
        columns: Iterable[str] | None = None,
        expect: Iterable[str] | None = None,
        sheet: str | int | None = None,
        encoding: str = "utf-8",
        separator: str | None = None,
        decimal: str | None = None,
        thousands: str | None = None,
        missing: Iterable[str] | None = None,
        text: Iterable[str] | None = None,
    ) -> "Options":
        if separator is not None:
            separator = _SEPARATOR_NAMES.get(separator, separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
                raise CountfitError(f"separator={quote(separator)} must be one character, such as ';'.")
        require_choice("decimal", decimal, (None, ".", ","))
        require_choice("thousands", thousands, (None, ",", ".", " ", "'"))
        if decimal is not None and decimal == thousands:
            raise CountfitError(f"`decimal` and `thousands` cannot both be {quote(decimal)}.")
        decimal = decimal or {",": ".", ".": ","}.get(thousands or "")
        only = _strings(columns)
        needed = tuple(dict.fromkeys(only + _strings(expect)))
        markers = None if missing is None else tuple(marker.strip() for marker in _strings(missing))
        return cls(needed, not only, sheet, encoding, separator, decimal, thousands, markers, _strings(text))


def _strings(values: Iterable[str] | None) -> tuple[str, ...]:
    if values is None:
        return ()
    return (str(values),) if isinstance(values, str | int | float) else tuple(map(str, values))
