"""What `m.summary()` shows: the table that R users know."""

import math
from collections.abc import Mapping

from countfit.diagnostics.residuals import residual_quantiles
from countfit.inference.analysis import Analysis
from countfit.inference.curves import smooths_of
from countfit.inference.errors.covariance import Errors
from countfit.inference.intervals import wald_table
from countfit.inference.notes import notes_of
from countfit.inference.rsquared import linear_model_fit, null_df
from countfit.present.document import Content, Document, Grid, Heading, Lines, notes_section, number
from countfit.present.groups import grouping_lines
from countfit.present.labels import labels_of
from countfit.present.printout import family_line, headline, model_lines
from countfit.present.smooths import smooth_tests


def summary(analysis: Analysis, errors: Errors, scale: float) -> Document:
    kind = "Deviance" if analysis.fitted.is_glm else "Pearson"
    quantiles = [number(value) for value in residual_quantiles(analysis)]
    closing = [
        *grouping_lines(analysis),
        family_line(analysis),
        f"Standard errors: {errors.method}",
        *_fit_lines(analysis, scale),
        f"Number of iterations: {analysis.iterations}"
        + (f", passes over the data: {analysis.passes}" if analysis.passes else ""),
    ]
    return Document(
        [
            headline(analysis),
            Lines(model_lines(analysis)),
            Heading(f"{kind} residuals:"),
            Grid(["", "Min", "1Q", "Median", "3Q", "Max"], [["", *quantiles]]),
            *_coefficient_grids(analysis, errors),
            *smooth_tests(smooths_of(analysis), labels_of(analysis)),
            Lines(closing),
            *notes_section(notes_of(analysis)),
        ]
    )


def _coefficient_grids(analysis: Analysis, errors: Errors) -> list[Content]:
    rows, parts = wald_table(analysis, errors, 0.95).rows(), analysis.parts
    letter = "t" if errors.has_own_df or math.isfinite(errors.df) else "z"
    header = ["", "Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)", ""]
    codes = "Signif. codes: 0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
    contents: list[Content] = []
    for part in parts:
        contents.append(Heading("Coefficients:" if len(parts) == 1 else f"{part.words.heading}:"))
        lines = [[term, *_cells(rows[term])] for term in part.terms]
        contents.append(Grid(header, lines, codes if part is parts[-1] else ""))
    return contents


def _cells(row: Mapping[str, float]) -> list[str]:
    figures = [number(row["estimate"], 5) or "NA", number(row["se"], 5), _fixed(row["statistic"], 3)]
    return [*figures, _exact_p(row["p"]), _stars(row["p"])]


def _fit_lines(analysis: Analysis, scale: float) -> list[str]:
    residual_df = f"{round(analysis.df_resid, 1):.15g}"  # smooths make it a fraction
    df = f"{residual_df} degrees of freedom"
    lines = [f"Pearson's ratio: {analysis.dispersion:.5g} on {df}"]
    if analysis.fitted.is_glm:
        lines = [
            f"Dispersion parameter taken to be {scale:.7g} (Pearson's ratio is {analysis.dispersion:.5g})",
            f"Null deviance: {_fixed(analysis.null_deviance, 2)} on {null_df(analysis)} degrees of freedom",
            f"Residual deviance: {_fixed(analysis.deviance, 2)} on {df}",
        ]
    if linear := linear_model_fit(analysis):
        lines += [
            f"Residual standard error: {linear['sigma']:.4g} on {df}",
            f"Multiple R-squared: {linear['r2']:.4g}, Adjusted R-squared: {linear['adjusted']:.4g}",
            f"F-statistic: {linear['f']:.4g} on {round(linear['df'], 1):g} and {residual_df} DF, "
            f"p-value: {_exact_p(linear['p'])}",
        ]
    if math.isnan(analysis.aic):
        return [*lines, "AIC: NA (a quasi family has no likelihood)"]
    aic, bic, loglik = (_fixed(value, 2) for value in (analysis.aic, analysis.bic, analysis.loglik))
    return [*lines, f"AIC: {aic}, BIC: {bic}, log-likelihood: {loglik}"]


def _stars(p: float) -> str:
    marks = {0.001: "***", 0.01: "** ", 0.05: "*  ", 0.1: ".  "}
    return next((stars for level, stars in marks.items() if p < level), "")


def _exact_p(p: float) -> str:
    return "" if math.isnan(p) else "<2e-16" if p < 2e-16 else f"{p:.2e}" if p < 1e-4 else number(p, 3)


def _fixed(value: float, decimals: int) -> str:
    return "" if math.isnan(value) else f"{value:.{decimals}f}" if abs(value) < 1e9 else f"{value:.3e}"
