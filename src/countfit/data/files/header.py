"""Find the row of column names, and match them with the names that were asked for."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_high

from countfit.data.files.rows import is_prose
from countfit.errors import CountfitError
from countfit.phrases import listing, plural, quote, suggest, tidy

Rows = Sequence[Sequence[str]]

TOP_ROWS = 200  # the header is looked for among these
_VALUE = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?|NA")


def count_matches(row: Sequence[str], needed: Sequence[str]) -> int:
    cells = {tidy(cell).casefold() for cell in row} if needed else set()
    return sum(tidy(name).casefold() in cells for name in needed)


def find_header(rows: Rows, needed: Sequence[str], label: str) -> tuple[int, list[str]]:
    """The position of the header among a file's first rows, and a note on what is above it."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    if not any(filled):
        raise CountfitError(f"There is nothing to read: {label} is empty.")
    at = _by_shape(rows, filled)
    if count_matches(rows[at], needed) < len(needed):
        matches = [count_matches(row, needed) for row in rows]
        # One name alone may be a title or a level, and a misspelt name should be sought in the likely row.
        if max(matches) > matches[at] and max(matches) >= min(2, len(needed)):
            at = matches.index(max(matches))
        elif all(_VALUE.fullmatch(cell) for cell in filled[at]):
            raise _no_header(label, filled[at])
    elif not needed and all(_VALUE.fullmatch(cell) for cell in filled[at]):
        raise _no_header(label, filled[at])
    titles = [cells[0] for cells in filled[:at] if cells]
    if not titles:
        return at, []
    return at, [f"Skipped {plural(len(titles), 'row')} above the header, starting with {quote(titles[0])}."]


def _no_header(label: str, cells: list[str]) -> CountfitError:
    return CountfitError(
        f"Found no column names in {label}: the table starts with {listing([quote(c) for c in cells], 3)}. "
        "Add a header row."
    )


def _by_shape(rows: Rows, filled: list[list[str]]) -> int:
    """The first row about as wide as the table, unless a row of words soon after has a better claim."""
    # Footnotes may outnumber the rows of a short table.
    usual = median_high([len(cells) for cells in filled if cells and not is_prose(cells)] or [1])
    wide = [i for i, cells in enumerate(filled) if 2 * len(cells) > usual or len(cells) > 2]
    words = {i: not any(map(_VALUE.fullmatch, filled[i])) for i in wide[:31]}
    at, widest = wide[0], 0
    for before, i, after in zip(wide, wide[1:30], wide[2:], strict=False):
        # The column of row names has no name, but is a column all the same.
        widest = max(widest, len(filled[before]) + (not rows[before][0].strip()))
        if not words[i] or words[after]:
            continue
        set_apart = not filled[i - 1] or filled[before][0].endswith(":")
        under_groups = 2 * len(set(filled[before])) <= len(filled[before])
        if len(filled[i]) > widest or (len(filled[i]) == widest and (set_apart or under_groups)):
            at = i
        break
    return at


def name_columns(written: Sequence[str], needed: Sequence[str], label: str) -> tuple[list[str], list[str]]:
    """A distinct name for every column, with the needed ones spelt as they were asked for, and notes."""
    names = [tidy(name) or f"column_{i + 1}" for i, name in enumerate(written)]
    names, notes = _number_repeats(names, needed, label)
    exact = {tidy(name) for name in needed}
    for name in needed:
        found = [i for i, known in enumerate(names) if known == tidy(name)]
        if not found:
            key = tidy(name).casefold()
            found = [
                i for i, known in enumerate(names) if known.casefold() == key and tidy(known) not in exact
            ]
            if len(found) != 1:
                raise CountfitError(f"There is no column {quote(name)} in {label}. {suggest(name, names)}")
            notes.append(f"Took column {quote(names[found[0]])} for {quote(name)}.")
        names[found[0]] = name
    return names, notes


def _number_repeats(names: list[str], needed: Sequence[str], label: str) -> tuple[list[str], list[str]]:
    """Rename every copy, so that a formula cannot pick one of them by accident."""
    names, notes = list(names), []
    for name in [name for name, count in Counter(names).items() if count > 1]:
        places = [i for i, known in enumerate(names) if known == name]
        if count_matches([name], needed):
            raise CountfitError(
                f"Columns {listing([i + 1 for i in places])} of {label} share the name {quote(name)}. "
                "Rename all but one."
            )
        for copy, i in enumerate(places, 1):
            fresh = f"{name}_{copy}"
            while fresh in names:
                fresh += "_"
            names[i] = fresh
        renamed = listing([quote(names[i]) for i in places])
        notes.append(f"{len(places)} columns share the name {quote(name)}, and are called {renamed} here.")
    return names, notes
