"""Term tests, means and other tables of results as a person reads them."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from countfit.phrases import capital
from countfit.present.document import Content, Grid, Lines, interval, number, p_value, ratio_digits
from countfit.present.labels import Labels


def term_tests(table: pd.DataFrame, labels: Labels) -> list[Content]:
    """From `anova`."""
    rows = [
        [labels.term(name), f"{row.df:.0f}", number(row.statistic, 3), p_value(row.p)]
        for name, row in table.iterrows()
    ]
    return _with_notes(["", "df", str(table.columns.name), "p"], rows, table, labels)


def adjusted_means(table: pd.DataFrame, labels: Labels, heading: str = "mean") -> list[Content]:
    return estimates(table, labels, heading, lambda level: labels.setting(table.index.names[-1], level))


def estimates(table: pd.DataFrame, labels: Labels, heading: str, name: Callable[[str], str]) -> list[Content]:
    """`name` gives the words for a row. The levels of any `by` come before them."""
    tests = [column for column in ("p", "p_holm") if column in table]

    def title(key: Any) -> str:
        *cell, own = key if isinstance(key, tuple) else (key,)
        return ", ".join([*map(labels.setting, table.index.names, cell), name(own)])

    def cells(row: Any) -> list[str]:
        digits = ratio_digits(row.estimate, row.lower, row.upper)
        figures = [number(row.estimate, digits) or "no estimate", interval(row, digits)]
        return [*figures, *(p_value(row[column]) for column in tests)]

    header = ["", heading, f"{str(table.columns.name).split()[0]} interval", *tests]
    return _with_notes(header, [[title(key), *cells(row)] for key, row in table.iterrows()], table, labels)


def _with_notes(
    header: Sequence[str], rows: Sequence[Sequence[str]], table: pd.DataFrame, labels: Labels
) -> list[Content]:
    notes = [labels.within(note) for note in table.attrs.get("notes", [])]
    return [
        Grid(header, rows, capital(labels.method(table.attrs["method"])) + "."),
        *[Lines(notes, bullets=True)] * bool(notes),
    ]
