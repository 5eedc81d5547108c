"""What `print(m)` and `m.summary()` show."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from countfit.inference.parts import Part
from countfit.present.document import (
    Content,
    Document,
    Grid,
    Heading,
    Lines,
    number,
    p_equals,
    p_value,
    percent_change,
)

if TYPE_CHECKING:
    from countfit.result import Fit


def model_lines(fit: "Fit") -> list[str]:
    """The formulas, and the columns with a role."""
    lines = [f"Formula: {fit.formula}"]
    for option in ("inflation", "hurdle", "dispersion", "exposure", "weights", "frequency", "cluster"):
        if option in fit.options:
            lines.append(f"{option.capitalize()}: {fit.options[option]}")
    return lines


def family_line(fit: "Fit") -> str:
    family = fit.family
    values = [f"{name} = {number(value) or 'unknown'}" for name, value in family.parameters.items()]
    error = getattr(family, "standard_error", None)
    if error is not None and math.isfinite(error):
        values[0] += f" (se {number(error, 3)})"
    return f"Variance: {family.variance_formula}" + (f", with {' and '.join(values)}" if values else "")


def _title(fit: "Fit") -> Heading:
    return Heading(f"{fit.title}, {fit.family.link.name} link, {fit.nobs:,} observations")


def _notes(notes: Sequence[str]) -> list[Content]:
    return [Heading("Notes"), Lines(notes, bullets=True)] if notes else []


def _interval(lower: float, upper: float, digits: int) -> str:
    return (
        ""
        if math.isnan(lower) and math.isnan(upper)
        else f"{number(lower, digits) or '?'} to {number(upper, digits) or '?'}"
    )


def _digits(*ratios: float) -> int:
    """Enough to tell ratios near 1 from 1."""
    gap = max((abs(ratio - 1) for ratio in ratios if not math.isnan(ratio)), default=1.0)
    return 3 if not 0 < gap < 0.1 else min(2 - math.floor(math.log10(gap)), 8)


def _rows_of(table: pd.DataFrame, part: Part) -> pd.DataFrame:
    return table[table.index.isin(part.terms + part.references)]


def estimate_grids(fit: "Fit") -> list[Content]:
    """A table for each part: ratios where the link has them, else coefficients."""
    has_ratios = fit.family.link.ratio is not None
    table = fit.rate_ratios() if has_ratios else fit.coefficients()
    contents: list[Content] = []
    parts = fit.parts
    for part in parts:
        rows = []
        for row in _rows_of(table, part).itertuples():
            digits = _digits(row.estimate, row.lower, row.upper) if has_ratios else 4
            cells = [
                row.Index,
                number(row.estimate, digits) or "no estimate",
                _interval(row.lower, row.upper, digits),
            ]
            if has_ratios:
                is_ratio = row.meaning not in ("baseline", "reference")
                cells.append(percent_change(row.percent_change) if is_ratio else row.meaning)
                cells[1] = "1" if row.meaning == "reference" else cells[1]
            rows.append([*cells, "" if has_ratios and row.meaning == "baseline" else p_value(row.p)])
        header = ["", part.ratio or "coefficient", "95% interval", *["change"] * has_ratios, "p"]
        footnote = table.attrs["method"] + "." if part is parts[-1] else ""
        contents += [Heading(part.heading)] * (len(parts) > 1) + [Grid(header, rows, footnote)]
    return contents


def grouping_lines(fit: "Fit") -> list[str]:
    lines = [f"Absorbed: {name} ({count:,} levels)" for name, count in fit.absorbed_levels.items()]
    if not math.isnan(fit.group_sd):
        row = fit.group_variation().iloc[0]
        lines.append(
            f"Random intercept: standard deviation {number(row['estimate'], 3)} (95% interval "
            f"{_interval(row['lower'], row['upper'], 3)}; against no grouping, {p_equals(row['p'])})"
        )
    return lines


def overview(fit: "Fit") -> Document:
    why = [f"Why: {fit.reason}"] if fit.reason else []
    facts = Lines([*model_lines(fit), *grouping_lines(fit), family_line(fit), *why])
    notes = [note for note in fit.notes if note != fit.choice_note]
    return Document([_title(fit), facts, *estimate_grids(fit), *_notes(notes)])


def _stars(p: float) -> str:
    return next(
        (stars for level, stars in ((0.001, "***"), (0.01, "** "), (0.05, "*  "), (0.1, ".  ")) if p < level),
        "",
    )


def _exact_p(p: float) -> str:
    return "" if math.isnan(p) else "<2e-16" if p < 2e-16 else f"{p:.2e}" if p < 1e-4 else number(p, 3)


def summary(
    fit: "Fit", table: pd.DataFrame, letter: str, quantiles: Sequence[float], closing: Sequence[str]
) -> Document:
    """R's summary. `closing` are the lines on dispersion and fit, which `summary_lines` words."""
    kind = "Pearson" if math.isnan(fit.deviance) else "Deviance"
    residuals = Grid(
        ["", "Min", "1Q", "Median", "3Q", "Max"], [["", *(number(value) for value in quantiles)]]
    )
    contents: list[Content] = [_title(fit), Lines(model_lines(fit)), Heading(f"{kind} residuals:"), residuals]
    header = ["", "Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)", ""]
    parts = fit.parts
    for part in parts:
        rows = [
            [
                row.Index,
                number(row.estimate, 5) or "NA",
                number(row.se, 5),
                _fixed(row.statistic, 3),
                _exact_p(row.p),
                _stars(row.p),
            ]
            for row in _rows_of(table, part).itertuples()
        ]
        codes = "Signif. codes: 0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1" if part is parts[-1] else ""
        contents += [
            Heading("Coefficients:" if len(parts) == 1 else f"{part.heading}:"),
            Grid(header, rows, codes),
        ]
    return Document(
        [*contents, Lines([*grouping_lines(fit), family_line(fit), *closing]), *_notes(fit.notes)]
    )


def _fixed(value: float, decimals: int) -> str:
    return "" if math.isnan(value) else f"{value:.{decimals}f}" if abs(value) < 1e9 else f"{value:.3e}"


def summary_lines(
    fit: "Fit", method: str, scale: float, null_df: int, linear: dict[str, float] | None
) -> list[str]:
    lines = [f"Standard errors: {method}"]
    if not math.isnan(fit.deviance):
        lines += [
            f"Dispersion parameter taken to be {scale:.7g} (Pearson's ratio is {fit.dispersion:.5g})",
            f"Null deviance: {_fixed(fit.null_deviance, 2)} on {null_df} degrees of freedom",
            f"Residual deviance: {_fixed(fit.deviance, 2)} on {fit.df_resid} degrees of freedom",
        ]
    else:
        lines.append(f"Pearson's ratio: {fit.dispersion:.5g} on {fit.df_resid} degrees of freedom")
    if linear is not None:
        lines += [
            f"Residual standard error: {linear['sigma']:.4g} on {fit.df_resid} degrees of freedom",
            f"Multiple R-squared: {linear['r2']:.4g}, Adjusted R-squared: {linear['adjusted']:.4g}",
            f"F-statistic: {linear['f']:.4g} on {linear['df']:.0f} and {fit.df_resid} DF, "
            f"p-value: {_exact_p(linear['p'])}",
        ]
    if math.isnan(fit.aic):
        lines.append("AIC: NA (a quasi family has no likelihood)")
    else:
        lines.append(
            f"AIC: {_fixed(fit.aic, 2)}, BIC: {_fixed(fit.bic, 2)}, log-likelihood: {_fixed(fit.loglik, 2)}"
        )
    passes = f", passes over the data: {fit.passes}" if fit.passes else ""
    return [*lines, f"Number of iterations: {fit.iterations}{passes}"]
