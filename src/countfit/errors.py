"""The errors that users see, and the phrases that they share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class CountfitError(ValueError):
    """Something in the data, formula or options that the user can put right."""


class ConvergenceError(CountfitError):
    """The maximum of the likelihood was not reached, so there is no result to give."""


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}" + ("" if count == 1 else "s")


def listing(items: Sequence[object], most: int = 5, total: int | None = None) -> str:
    """'a, b and c', cut short after `most` items."""
    total = len(items) if total is None else total
    words = [str(item) for item in items[:most]]
    if total > len(words):
        words.append(f"{total - len(words):,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def name_rows(positions: Sequence[int], total: int | None = None) -> str:
    """'rows 3 and 8 (counting data rows from 1)' for positions counted from 0."""
    total = len(positions) if total is None else total
    numbers = listing([int(position) + 1 for position in positions[:5]], total=total)
    return f"row{'s' if total > 1 else ''} {numbers} (counting data rows from 1)"


def quote(value: object) -> str:
    """A user's text in quotes, short, and with control characters made visible."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def suggest(name: object, known: Iterable[object], what: str = "columns") -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = {str(item).strip().casefold(): str(item) for item in known}
    close = get_close_matches(str(name).casefold()[:200], names, n=1)
    if close:
        return f"Did you mean {quote(names[close[0]])}?"
    return f"The {what} are {listing([quote(item) for item in names.values()], most=14) or 'none'}."


def require_choice(option: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        allowed = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise CountfitError(f"{option}={quote(value)} is not known. Use one of {allowed}.")


class RowError(CountfitError):
    """An error about particular rows, kept in pieces so that several partitions' findings can merge."""

    def __init__(self, problem: str, positions: Sequence[int], total: int, remedy: str) -> None:
        super().__init__(problem, positions, total, remedy)
        self.problem, self.positions, self.total, self.remedy = problem, positions, total, remedy

    def __str__(self) -> str:
        return f"{self.problem} in {name_rows(self.positions, self.total)}. {self.remedy}"


class NoRowsError(CountfitError):
    """A file has a header and nothing else. Among other files, it can be skipped."""
