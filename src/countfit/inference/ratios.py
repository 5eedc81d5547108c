"""The table of ratios: exp(coefficient), with a row for each reference level."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from countfit.arguments import require_positive
from countfit.design.spec import MEAN
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.combinations import lacks_reference
from countfit.inference.results import ResultTable
from countfit.phrases import quote, suggest


class _Row(NamedTuple):
    name: str
    meaning: str
    place: int = -1  # among the coefficients; a reference level has none
    step: float = 1.0


def ratio_table(
    analysis: Analysis, table: ResultTable, per: float | Mapping[str, float] | None
) -> ResultTable:
    """From the table of coefficients. The tests stay theirs, and `se` is by the delta method."""
    if analysis.family.link.ratio is None:
        raise CountfitError(
            f"With the {analysis.family.link.name} link, exp(coefficient) is not a rate ratio. "
            "Use coefficients(), or contrast() for the ratio between two scenarios."
        )
    rows = list(_rows(analysis, _units(analysis, per)))
    logged = np.full((len(table.columns), len(table.names) + 1), np.nan)
    logged[:, :-1], logged[0, -1] = [*table.columns.values()], 0.0
    is_blank = np.concatenate(
        [lacks_reference(analysis.fitted.parts[part]) for part in analysis.design.parts]
    )
    logged[:, np.flatnonzero(is_blank)] = np.nan
    columns = dict(zip(table.columns, logged[:, [row.place for row in rows]], strict=True))
    step = np.array([row.step for row in rows])
    with np.errstate(all="ignore"):
        columns |= {name: np.exp(columns[name] * step) for name in ("estimate", "lower", "upper")}
        columns["se"] *= step * columns["estimate"]
    names, meaning = [row.name for row in rows], np.array([row.meaning for row in rows], dtype=object)
    change = np.where(meaning == "baseline", np.nan, 100 * (columns["estimate"] - 1))
    df = None if table.df is None else np.append(table.df, np.nan)[[row.place for row in rows]]
    return replace(
        table, df=df, names=names, columns=columns | {"percent_change": change, "meaning": meaning}
    )


def _rows(analysis: Analysis, units: Mapping[str, float]) -> Iterator[_Row]:
    names = analysis.coefficients.names
    for part, linear in analysis.design.parts.items():
        start, ratio = analysis.design.spans[part].start, analysis.asked.wording(part, "").ratio
        if linear.has_intercept:
            yield _Row(names[start], "baseline", start)
        for term in linear.terms:
            if reference := linear.reference(term):
                yield _Row(analysis.asked.prefix(part) + reference, "reference")
            numeric = [name for name in term.variables if name not in linear.levels]
            compared, step = len(numeric) + sum(term.skipped), prod(units.get(name, 1.0) for name in numeric)
            meaning = "baseline" if not compared else f"{ratio}" if compared == 1 else f"ratio of {ratio}s"
            meaning += "" if step == 1 else f" per {step:g}"
            yield from (_Row(names[start + k], meaning, start + k, step) for k in term.columns)


def _units(analysis: Analysis, per: float | Mapping[str, float] | None) -> dict[str, float]:
    numeric = list(analysis.design.parts[MEAN].means)
    if not isinstance(per, Mapping):
        return {} if per is None else dict.fromkeys(numeric, require_positive("per", per))
    for name in per:
        if name not in numeric:
            hint = suggest(name, numeric, "terms")
            raise CountfitError(f"per= names {quote(name)}, which is not a numeric term. {hint}")
    return {name: require_positive("per", step) for name, step in per.items()}
