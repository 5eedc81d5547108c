"""The functions that make factors and text."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.arrays import Array
from countfit.data.columns import Factor, level_name
from countfit.design.dates import Dates
from countfit.design.operands import (
    TRUTHS,
    Operand,
    Value,
    is_logical,
    is_words,
    require_aligned,
    text,
    used_levels,
)
from countfit.design.operators import MAX_SEQUENCE
from countfit.design.syntax import Name, is_call, unwrapped, walk
from countfit.errors import CountfitError

MAX_CELLS = 100_000

# These keep a column's values as the levels, unless they are given labels.
FACTOR_FUNCTIONS = ("factor", "as.factor", "C", "relevel", "i")
FACTOR_MAKERS = (*FACTOR_FUNCTIONS, "cut", "interaction")


def factor(
    x: Operand, levels: Operand | None = None, labels: Any = None, *, ordered: Any = False, ref: Any = None
) -> Factor:
    """Any factor can be compared in the order of its levels, so `ordered` changes nothing."""
    if levels is not None and levels.constant() is not None:
        given = levels.factor()
        if len(np.unique(given.codes)) < len(given) or given.codes.min() < 0:
            raise CountfitError("a level is repeated or missing. Give each level once.")
        found = Factor(x.places(levels), given.levels[given.codes], own_order=True)
    elif labels is not None:
        known = x.learnt("factor")["levels"]
        found = Factor(_codes(x.ranks(known)), np.arange(len(known)))
    elif is_logical(x.value) and not x.factor().own_order:
        found = Factor(_codes(x.numbers()), TRUTHS, own_order=True)  # which marks it as a factor
    else:
        found = x.factor()
    if labels is not None:
        found = _labelled(found.codes, len(found.levels), labels)
    if isinstance(ref, list):
        raise CountfitError("give one reference level.")
    if is_logical(found) and ref in ("TRUE", "FALSE"):
        ref = ref == "TRUE"
    return found if ref is None else replace(found, reference=ref)


def patsy_factor(x: Operand, ref: Operand | None = None, levels: Operand | None = None) -> Factor:
    """C(), whose second argument is a reference level or all the levels."""
    if ref is not None and len(ref.value) > 1:
        ref, levels = None, ref
    return factor(x, levels, ref=None if ref is None else ref.constant())


def relevel(x: Operand, ref: Any) -> Factor:
    """A number is a position among the levels, as in R. One that cannot be, such as 2017, is a level."""
    levels = x.learnt("as.factor").get("levels", [])
    if isinstance(ref, float) and ref in range(1, len(levels) + 1):
        ref = levels[int(ref) - 1]
    return factor(x, ref=ref)


def _codes(ranks: Array) -> Array:
    return np.nan_to_num(ranks, nan=-1).astype(np.intp)


def _labelled(codes: Array, count: int, labels: Any) -> Factor:
    """Levels that are given the same label merge."""
    names = [level_name(label) for label in (labels if isinstance(labels, list) else [labels])]
    if len(names) != count:
        raise CountfitError(f"there are {count:,} levels and {len(names):,} labels. Give one label for each.")
    return replace(text(codes, names), own_order=True, is_text=False)


def cut(
    x: Operand,
    breaks: Operand,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    dig_lab: Any = None,
    ordered_result: Any = False,
) -> Value:
    if isinstance(x.value, Dates):
        raise CountfitError(
            f'dates are not cut here. For months write format({x.node.label}, "%Y-%m"), and for two periods '
            f'I({x.node.label} >= "2020-03-01").'
        )
    if not all(isinstance(flag, bool | float) for flag in (include_lowest, right)):
        raise CountfitError("include.lowest and right must be TRUE or FALSE.")
    breaks.constant()  # refuses a column
    values, edges = x.numbers(), np.sort(breaks.numbers())
    is_computed = len(edges) == 1 or any(isinstance(part, Name) for part in walk(breaks.node))
    if len(edges) == 1:
        edges = _even_breaks(edges[0], *x.learnt("range").get("values", ()))
    if not (len(edges) and (edges[:-1] < edges[1:]).all()):
        raise CountfitError("the breaks must be distinct numbers. To drop repeats, put them in unique().")
    count = len(edges) - 1
    codes = np.searchsorted(edges, values, side="left" if right else "right") - 1
    if include_lowest:
        codes[values == edges[0 if right else -1]] = 0 if right else count - 1
    codes[codes >= count] = -1
    if labels is False:
        return np.where(codes < 0, np.nan, codes + 1)
    if labels is None:
        digits = int(dig_lab) if dig_lab is not None else 3 if is_computed else None
        labels = _bands(edges.tolist(), bool(right), digits)
        if include_lowest:
            end = 0 if right else -1
            labels[end] = f"[{labels[end][1:-1]}]"
    return _labelled(codes, count, labels)


def _even_breaks(count: float, low: float, high: float) -> Array:
    """Equal widths over the fitted range, with each end moved out by a thousandth of it."""
    if not 2 <= count <= MAX_SEQUENCE:
        raise CountfitError(f"give from 2 to {MAX_SEQUENCE:,} bands, or the breaks, as in c(0, 18, 65, Inf).")
    edges = np.linspace(low, high, int(count) + 1)
    edges[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    return edges


def _bands(edges: Sequence[float], right: bool, digits: int | None) -> list[str]:
    """With enough digits to tell the breaks apart. If none are asked for, six or enough for the bands."""
    for shown in range(min(digits or 6, 17), 18):
        ends = [f"{edge + 0.0:.{shown}g}" for edge in edges]
        bands = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
        names = ends if digits else bands
        if len(set(names)) == len(names):
            break
    return bands


def interaction(
    first: Operand, *others: Operand, drop: Any = False, sep: Any = ".", lex_order: Any = False
) -> Factor:
    """Every combination of levels. The first factor varies fastest, unless `lex_order`."""
    parts = [first, *others] if lex_order else [first, *others][::-1]
    lists = [part.learnt("as.factor")["levels"] for part in parts]
    if (cells := prod(map(len, lists))) > MAX_CELLS:
        raise CountfitError(f"there are over {MAX_CELLS:,} combinations. Absorb them: y ~ x | a^b.")
    codes = np.zeros(1)
    for part, levels in zip(parts, lists, strict=True):
        codes = codes * len(levels) + part.ranks(levels)
    names = ([_spelt(level) for level in levels] for levels in lists)
    labels = [sep.join(cell if lex_order else cell[::-1]) for cell in product(*names)]
    return _labelled(_codes(codes), cells, labels)


def _spelt(level: Any) -> str:
    return level_name(level).upper() if isinstance(level, bool) else level_name(level)


def paste(first: Operand, *others: Operand, sep: Any = " ") -> Factor:
    require_aligned([first, *others])
    joined = first.words()
    for other in (each.words() for each in others):
        size = len(other.levels)
        pairs = np.where(
            (joined.codes < 0) | (other.codes < 0), np.nan, joined.codes.astype(np.intp) * size + other.codes
        )
        codes, cells = pd.factorize(pairs)
        left, right = np.divmod(cells.astype(np.intp), max(size, 1))
        joined = text(codes, joined.levels[left] + sep + other.levels[right])
    return joined


def ifelse(test: Operand, yes: Operand, no: Operand) -> Value:
    require_aligned([test, yes, no])
    truth, branches = test.numbers(), (yes, no)
    is_factor = [_is_factor(each) for each in branches]
    is_text = [_is_text(each) and not coded for each, coded in zip(branches, is_factor, strict=True)]
    if any(is_factor) and not any(is_text):
        raise CountfitError(
            "R would take a factor's codes here. Put it in as.numeric() for them, "
            "or in as.character() for its labels."
        )
    if not any(is_text):
        return np.where(np.isnan(truth), np.nan, np.where(truth, yes.numbers(), no.numbers()))
    a, b = yes.words(), no.words()
    codes = np.where(truth, a.codes, np.where(b.codes < 0, -1, b.codes.astype(np.intp) + len(a.levels)))
    return used_levels(text(np.where(np.isnan(truth), -1, codes), [*a.levels, *b.levels]))


def _is_factor(operand: Operand) -> bool:
    is_made = isinstance(operand.value, Factor) and is_call(unwrapped(operand.node), *FACTOR_MAKERS)
    return is_made or "is_factor" in operand.learnt()


def _is_text(operand: Operand) -> bool:
    """A column is what it was in fitting, since a few new rows may hold only cells that look like numbers."""
    if isinstance(operand.node, Name):
        return bool(operand.learnt().get("is_text"))
    return is_words(operand.value)
