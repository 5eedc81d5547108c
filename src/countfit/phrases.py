"""Pieces of sentences that messages, notes and printed results share."""

import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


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


def printable(text: object) -> str:
    """With control characters, such as a terminal's escapes, written out."""
    text = str(text)
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def p_equals(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def tidy(text: str) -> str:
    """With single spaces, and normalised because an accent can be typed in two ways that look the same."""
    return " ".join(unicodedata.normalize("NFC", text).split())
