"""Effects as sentences, and the fitted model as an equation."""

import math
import re
from collections.abc import Mapping, Sequence

from countfit.design.spec import Spec
from countfit.design.syntax import title
from countfit.errors import listing, require_choice
from countfit.inference.effects import Change, Effect
from countfit.inference.parts import Part
from countfit.present.document import number, percent_change, printable


def _amount(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:,.10g}"


def _action(change: Change) -> str:
    """The change as a noun phrase."""
    if change.kind == "level":
        return f"{change.variable} {change.end} rather than {change.start}"
    if change.kind == "doubling":
        return f"doubling {change.variable}"
    if change.kind == "deviation":
        return f"one standard deviation ({number(float(change.end), 3)}) more {change.variable}"
    if change.kind == "range":
        return f"going from {change.variable} = {_amount(change.start)} to {_amount(change.end)}"
    return f"each increase of {_amount(change.end)} in {change.variable}"


def context(spec: Spec) -> str:
    """What a comparison holds fixed, beyond the other terms."""
    names = [title(node) for node in spec.formula.groupings]
    return f"within the same {listing(names)}" if names else ""


def _exp(value: float) -> float:
    return math.inf if value > 700 else math.exp(value)


def sentence(
    effect: Effect,
    parts: Mapping[str, Part],
    response: str,
    exposures: Sequence[str],
    level: str,
    context: str,
) -> str:
    part = parts[effect.part] if effect.part else None
    subject = part.subject if part else f"expected {response}"
    is_mean, is_ratio = part is None or part.name == "mean", part is None or part.ratio is not None
    if is_mean and exposures and part is not None:
        subject += f" per unit of {' times '.join(exposures)}"
    if part is not None and part.link == "sqrt":
        subject = f"square root of the {subject}"
    value, lower, upper = (_exp(v) if is_ratio else v for v in (effect.estimate, effect.lower, effect.upper))
    digits = 4 if is_ratio and 0.95 < value < 1.05 else 3
    size, interval = (
        number(value, digits),
        f"{level} interval {number(lower, digits) or '?'} to {number(upper, digits) or '?'}",
    )
    change = percent_change(100 * (value - 1)) if is_ratio and effect.changes else ""
    detail = f"({change}; {interval})" if change else f"({interval})"
    first = effect.changes[0] if effect.changes else None
    if first is None:
        text = f"the {subject} is {size} {detail}"
    elif len(effect.changes) > 1:
        others = " combined with ".join(_action(other) for other in effect.changes[1:])
        verb = f"multiplies by {size}" if is_ratio else f"adds {size} to"
        text = (
            f"{others} {verb} the {'ratio' if is_ratio else 'difference'} in the {subject} "
            f"that goes with {_action(first)} {detail}"
        )
    elif not is_ratio:
        text = f"{_action(first)} changes the {subject} by {size} {detail}"
    elif first.kind == "level":
        text = f"for {first.variable}, {first.end} has {size} times the {subject} of {first.start} {detail}"
    else:
        text = f"{_action(first)} multiplies the {subject} by {size} {detail}"
    if effect.conditions:
        text += ", where " + listing([f"{name} is {value}" for name, value in effect.conditions], 50)
    if part is None:
        text += (
            f", averaged over the rows; the effect of {effect.changes[0].variable} "
            "is not the same across its range"
        )
    elif context and is_mean:
        text += f", {context}"
    starts_with_name = (
        first is not None
        and effect.changes[len(effect.changes) > 1].kind == "level"
        and not text.startswith("for ")
    )
    return ("Having " + text if starts_with_name else text[0].upper() + text[1:]) + "."


LATEX_ESCAPES = {
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
}  # fmt: skip


def _latex_text(text: str) -> str:
    escaped = re.sub(
        r"[\\^~<>|#$%&_{}]", lambda found: LATEX_ESCAPES.get(found[0], "\\" + found[0]), printable(text)
    )
    return rf"\text{{{escaped}}}"


def equation(parts: Sequence[Part], coefficients: Mapping[str, float], style: str, digits: int) -> str:
    require_choice("format", style, ("text", "latex"))
    require_choice("digits", digits, range(1, 18))
    is_latex = style == "latex"
    word, times = (_latex_text, r" \cdot ") if is_latex else (printable, " * ")

    def amount(value: float) -> str:
        text = f"{abs(value):.{digits}g}"
        return (
            re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text).replace("inf", r"\infty")
            if is_latex
            else text
        )

    lines = []
    for part in parts:
        pieces = []
        for term in part.terms:
            value, name = coefficients[term], term.removeprefix(part.prefix)
            if not math.isnan(value):
                pieces.append(
                    f"{'-' if value < 0 else '+'} {amount(value)}"
                    + ("" if name == "Intercept" else times + word(name))
                )
        right = " ".join([*pieces, *(f"+ {word(addition)}" for addition in part.additions)]) or "0"
        right = re.sub(r"^\+ |^(-) ", lambda found: found[1] or "", right)
        left = r"\mu" if is_latex and part.symbol == "mu" else word(part.symbol)
        if part.link != "identity":
            left = rf"\operatorname{{{part.link}}}({left})" if is_latex else f"{part.link}({left})"
        lines.append(f"{left} {'&' * (is_latex and len(parts) > 1)}= {right}")
    if is_latex and len(lines) > 1:
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"
    return "\n".join(lines)
