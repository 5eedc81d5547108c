"""Models side by side, for the command and the report."""

import math

import pandas as pd

from countfit.present.document import Grid, number

FIGURES = 5  # columns of a table of families that stand before the coefficients
DECIMALS = {"aic": 1, "bic": 1, "nobs": 0}


def fixed(value: float, decimals: int = 1) -> str:
    return "" if math.isnan(value) else f"{value:,.{decimals}f}"


def model_grid(table: pd.DataFrame) -> Grid:
    """From `compare`."""
    rows = [
        [name, *(fixed(value, DECIMALS[name]) if name in DECIMALS else number(value) for value in values)]
        for name, *values in table.itertuples()
    ]
    return Grid(["", *table.columns], rows)


def family_grids(table: pd.DataFrame, most_terms: int | None = None) -> list[Grid]:
    """From `compare_families`: how well each model fits, and how the coefficients move."""
    best, terms = table["aic"].min(), table.iloc[:, FIGURES:].T
    rows = [
        [
            name,
            fixed(aic),
            fixed(aic - best),
            fixed(bic),
            number(ratio, 3),
            fixed(seen, 0),
            fixed(expected),
        ]
        for name, aic, bic, ratio, seen, expected in table.iloc[:, :FIGURES].itertuples()
    ]
    header = ["", "AIC", "dAIC", "BIC", "dispersion", "zeros", "zeros expected"]
    note = "Lower AIC and BIC are better, and dAIC is the gap to the best. A quasi family has neither."
    if not len(terms):
        return [Grid(header, rows, note)]
    shown = [
        [term, *(number(value, 3) for value in values)] for term, *values in terms[:most_terms].itertuples()
    ]
    footnote = "Coefficients of the count part. With a zero part they do not describe the overall mean."
    if len(shown) < len(terms):
        footnote += f" The first {len(shown)} of {len(terms):,} are shown."
    return [Grid(header, rows, note), Grid(["", *terms.columns], shown, footnote)]
