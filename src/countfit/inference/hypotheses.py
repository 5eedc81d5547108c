"""Wald tests of linear hypotheses that are written with the coefficients' names. Nothing is run as code."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import qr

from countfit.data.arrays import Array
from countfit.design.syntax import Call, Chain, Constant, Name, Node, parse
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.combinations import combine
from countfit.inference.delta import UNDETERMINED
from countfit.inference.errors.estimators import errors_of
from countfit.inference.results import ResultTable, describe_method, wald_columns
from countfit.inference.term_tests import TOO_FEW_UNITS, in_f_form
from countfit.phrases import listing, percent, quote, suggest

NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
MOST_HYPOTHESES = 5_000


def hypothesis_table(analysis: Analysis, given: Sequence[Any], level: float) -> ResultTable:
    texts = [text for each in given for text in (each if _is_list(each) else [each])]
    if not 0 < len(texts) <= MOST_HYPOTHESES or not all(isinstance(text, str) for text in texts):
        raise CountfitError(f"Give from 1 to {MOST_HYPOTHESES:,} hypotheses as text, such as 'a = b'.")
    equations = dict(pair for text in texts for pair in _equations(text, analysis.coefficients.names))
    names, lines = list(equations), np.array([*equations.values()])
    errors, (values, gradients) = errors_of(analysis), combine(analysis.fitted, lines[:, :-1])
    values, kept = values + lines[:, -1], _independent(lines)
    variances, df = errors.of(gradients)
    columns = wald_columns(values, np.where(np.isnan(values), np.nan, np.sqrt(variances)), df, level)
    joint, joint_df, notes = {}, np.nan, []
    if (is_blank := np.isnan(values)).any():
        blank = [quote(name) for name, is_open in zip(names, is_blank, strict=True) if is_open]
        notes.append(f"No test of {listing(blank)}, and so no joint test: {_why(analysis, lines[is_blank])}.")
    else:
        test = errors.joint(gradients[kept], values[kept])
        joint_df = test.residual_df
        joint = {"statistic": test.statistic / (test.df if in_f_form(errors) else 1), "p": test.p}
        notes += [f"Joint test: {TOO_FEW_UNITS}"] * bool(np.isnan(joint_df))
    columns = {name: np.append(own, joint.get(name, np.nan)) for name, own in columns.items()}
    columns["df"] = np.array([*[1] * len(names), len(kept)])
    short = "Wald " + ("F" if in_f_form(errors) else "chi-squared")
    method = f"Left side less right side; {describe_method(errors, level, 'Wald')}; joint {short} test"
    label = f"{percent(level)} Wald"
    return ResultTable(
        "hypothesis", [*names, "joint"], columns, label, method, np.append(df, joint_df), notes
    )


def _is_list(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str)


def _why(analysis: Analysis, lines: Array) -> str:
    if lines[:, :-1][:, np.isinf(analysis.coefficients.values)].any():
        return "a coefficient is infinite. coefficients() gives its one-sided limit"
    return UNDETERMINED.format(what="the coefficients separately")


def _independent(lines: Array) -> Array:
    """The hypotheses that the others follow from. The last column holds their constants."""
    lines = lines[:, lines.any(axis=0) | (np.arange(lines.shape[1]) == lines.shape[1] - 1)]
    lines = lines / np.linalg.norm(lines[:, :-1], axis=1, keepdims=True)
    rank = np.linalg.matrix_rank(lines[:, :-1])
    constants = lines[:, -1] / (abs(lines[:, -1]).max() or 1.0)
    if np.linalg.matrix_rank(np.column_stack([lines[:, :-1], constants])) > rank:
        raise CountfitError("These hypotheses contradict each other. Test them one at a time.")
    return np.sort(qr(lines[:, :-1].T, mode="r", pivoting=True)[1][:rank])


def _equations(text: str, names: Sequence[str]) -> list[tuple[str, Array]]:
    """Each equation's name, with the weights of its left side less its right, and then their constant."""
    sides = _sides(text, names)
    try:
        with np.errstate(all="ignore"):
            lines = [_linear(parse(code), len(names)) for _, code in sides]
    except CountfitError:
        raise CountfitError(
            f"The hypothesis {quote(text)} is not a linear equation. Write sums of coefficients, each "
            "perhaps times a number, as in 'a + 2 * b = 1'."
        ) from None
    found = [
        (text if len(sides) == 2 and "=" in text else f"{left.strip()} = {right.strip()}", a - b)
        for ((left, _), a), ((right, _), b) in pairwise(zip(sides, lines, strict=True))
    ]
    if not all(line[:-1].any() and np.isfinite(line).all() for _, line in found):
        raise CountfitError(f"The hypothesis {quote(text)} must involve a coefficient, and finite numbers.")
    return found


def _sides(text: str, names: Sequence[str]) -> list[tuple[str, str]]:
    """Each side as it was typed, and with b0, b1, ... for the names. A lone side is set against zero.

    Names can hold spaces, signs and brackets, so they are looked for first, from the longest down.
    """
    present = sorted((name for name in names if name in text), key=len, reverse=True)
    bare = [name for name in present if not re.fullmatch(NUMBER, name)]
    quoted, plain = ("|".join(map(re.escape, some)) or "(?!)" for some in (present, bare))
    token = re.compile(rf"\s*(?:`({quoted})`|({plain})(?=[-+*/=)\s]|$)|(==?)|({NUMBER}|[-+*/()]))\s*")
    sides, position = [("", "")], 0
    while position < len(text):
        if not (found := token.match(text, position)):
            rest = text[position:].strip()
            word = re.split(r"`|\s[-+*/]\s|\s*==?\s*(?![^(]*\))", rest.removeprefix("`"))[0].strip()
            if not word or re.match(r"[<>!^]", rest):
                raise CountfitError(f"The hypothesis {quote(text)} can have only =, +, -, * and /.")
            raise CountfitError(f"{quote(word)} is not a coefficient. {suggest(word, names, 'coefficients')}")
        position, name = found.end(), found[1] or found[2]
        code = f"b{names.index(name)}" if name else found[4]
        sides += [("", "")] if found[3] else [((last := sides.pop())[0] + found[0], f"{last[1]} {code}")]
    return sides if len(sides) > 1 else [*sides, ("0", "0")]


def _linear(node: Node, count: int) -> Array:
    """The weight of each coefficient, and then the constant."""
    line = np.zeros(count + 1)
    if isinstance(node, Name | Constant):
        line[int(node.name[1:]) if isinstance(node, Name) else -1] = getattr(node, "value", 1.0)
        return line
    if isinstance(node, Call) and node.function in ("(", "+", "-"):
        return _linear(node.arguments[0], count) * (-1 if node.function == "-" else 1)
    if not isinstance(node, Chain):
        raise CountfitError("A coefficient is used as a function.")
    line = _linear(node.first, count)
    for operator, operand in node.rest:
        other = _linear(operand, count)
        if operator in ("+", "-"):
            line = line + other if operator == "+" else line - other
        elif not other[:-1].any():
            line = line * other[-1] if operator == "*" else line / other[-1]
        elif operator == "*" and not line[:-1].any():
            line = line[-1] * other
        else:
            raise CountfitError("Coefficients are multiplied or divided.")
    return line
