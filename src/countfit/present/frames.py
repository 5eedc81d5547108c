"""Data frames of results as printed tables, with their method and notes."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from countfit.data.columns import level_name
from countfit.inference.analysis import Analysis
from countfit.inference.results import ResultTable
from countfit.inference.variation import components
from countfit.phrases import percent, plural
from countfit.present.comparisons import family_grids, fixed, model_grid
from countfit.present.document import Content, Document, Grid, Heading, Lines, notes_section, number, p_value
from countfit.present.groups import component_name
from countfit.present.labels import CROSS, labels_of
from countfit.present.printout import model_title

MOST_DECIMALS = 6
MIXED_ROWS = ("events", "contrast")  # tables with totals and ratios in one column
RATIO = "actual_over_expected"


def frame_contents(table: pd.DataFrame) -> list[Content]:
    """Its `attrs` may name a layout of its own, and give words for its rows."""
    if (layout := table.attrs.get("layout")) is not None:
        return [*family_grids(table)] if layout == "families" else [model_grid(table)]
    is_mixed = table.index.names[-1] in MIXED_ROWS
    names, columns = table.index.tolist(), [_cells(str(name), own, is_mixed) for name, own in table.items()]
    words, rows, heading = table.attrs.get("row_labels", {}), [], None
    for key, *cells in zip(names, *columns, strict=True):
        *outer, name = words.get(key, key if isinstance(key, tuple) else (key,))
        if outer and name != "" and outer != heading:
            rows.append([", ".join(map(level_name, outer)), *[""] * len(cells)])
        label = f"  {level_name(name)}" if outer and name != "" else level_name((outer or [name])[0])
        rows.append([label, *cells])
        heading = outer
    corner = table.attrs.get("row_heading", table.index.name or "")
    header = [str(corner), *("A/E" if name == RATIO else str(name) for name in table.columns)]
    method = table.attrs.get("method_label", table.attrs.get("method", ""))
    footnotes = ["A/E is actual over expected" * (RATIO in table.columns), method]
    return [Grid(header, rows, " ".join(f"{each}." for each in footnotes if each))]


def _cells(name: str, column: pd.Series, is_mixed: bool) -> list[str]:
    if column.dtype.kind not in "fiu":
        return ["" if pd.isna(value) else str(value) for value in column]
    values = column.to_numpy(dtype=float, na_value=np.nan)
    if name in ("p", "p_holm"):
        return list(map(p_value, values))
    finite = abs(values[np.isfinite(values) & (values != 0)])
    decimals = 0
    if (finite % 1).any():  # The same for the whole column: four digits of a typical value, two of the least.
        decimals = max(
            3 - math.floor(math.log10(np.median(finite))), 1 - math.floor(math.log10(finite.min())), 0
        )
    is_wild = is_mixed or decimals > MOST_DECIMALS or finite.max(initial=0) > 1e15
    return [number(value) if is_wild else fixed(value, decimals) for value in values]


def labelled(analysis: Analysis, table: ResultTable) -> pd.DataFrame:
    """The data frame, with the words that `show` prints for its rows and its method."""
    labels, frame = labels_of(analysis), table.frame()
    known = {each.name: component_name(analysis, labels, each) for each in components(analysis.fitted)}

    def words(column: str, key: str, is_last: bool) -> str:
        if column in ("term", "smooth"):
            return known.get(key) or labels.key(key)
        if not is_last:
            return labels.setting(column, key)
        return "".join(labels.level(column, piece) for piece in re.split("( [/-] )", key))

    columns = table.key if isinstance(table.key, tuple) else (table.key,)
    frame.attrs["method_label"] = labels.method(table.method)
    frame.attrs["row_heading"] = labels.with_unit(columns[0]) if len(columns) == 1 else ""
    frame.attrs["row_labels"] = {
        name: tuple(
            words(column, key, k == len(columns) - 1)
            for k, (column, key) in enumerate(zip(columns, name if len(columns) > 1 else [name], strict=True))
        )
        for name in table.names
    }
    return frame


def with_level_labels(
    analysis: Analysis, table: pd.DataFrame, cells: Sequence[tuple[Sequence[str], Sequence[str]]]
) -> pd.DataFrame:
    """A rating table, with the words that are printed for the rows after the first."""
    labels = labels_of(analysis)
    words = [
        (CROSS.join(map(labels.with_unit, names)), CROSS.join(map(labels.level, names, levels)))
        for names, levels in cells
    ]
    table.attrs["row_labels"] = dict(zip(table.index[1:], words, strict=True))
    return table


def validation_document(
    analysis: Analysis, scores: pd.Series, count: int, level: float, bands: pd.DataFrame, notes: Sequence[str]
) -> Document:
    readings = {
        "log_score": "Log score: {} (mean log probability; higher is better)",
        "deviance": "Mean deviance: {} (lower is better)",
        "actual_over_expected": "Actual over expected: {} (1 is right on average)",
        "gini": "Gini: {} (0 ranks rows no better than one rate for all)",
        "coverage": f"Coverage: {{}} (share of counts within their {percent(level)} limits)",
    }
    lines = [readings[name].format(number(value) or "none") for name, value in scores.items()]
    return Document(
        [
            Heading(f"{model_title(analysis)}, validated on {plural(count, 'observation')}"),
            Lines([f"Formula: {analysis.design.spec.formula.text}"]),
            Lines(lines),
            Heading(
                "By band of the prediction, from lowest to highest"
                if bands.index.name == "band"
                else f"By {bands.index.name}"
            ),
            *frame_contents(bands),
            *notes_section(notes),
        ]
    )
