"""Effects as sentences."""

import math
from collections.abc import Sequence

from countfit.design.spec import MEAN, Spec
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.comparisons import Change, Effect, effects
from countfit.inference.intervals import coefficient_table
from countfit.inference.margins import Margins
from countfit.model.wording import Part
from countfit.phrases import capital, listing, percent
from countfit.present.document import number, percent_change


@remembered
def explain(analysis: Analysis, level: float) -> list[str]:
    parts, margins = (
        {part.name: part for part in analysis.parts},
        Margins(analysis, level),
    )
    found = effects(analysis, coefficient_table(analysis, level, None), margins)
    lines = [_sentence(effect, parts.get(effect.part or ""), analysis.design.spec, level) for effect in found]
    return lines or ["No effect here can be put in one sentence. See contrast() and the effects plot."]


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


def _exp(value: float) -> float:
    return math.inf if value > 700 else math.exp(value)


def _subject(part: Part | None, spec: Spec) -> str:
    if part is None:
        return f"expected {spec.response_name}"
    subject = part.words.subject
    if part.name == MEAN and spec.has_rate:
        subject += f" per unit of {spec.exposure_name}"
    return f"square root of the {subject}" if part.words.link == "sqrt" else subject


def _figures(effect: Effect, is_ratio: bool, level: float) -> tuple[str, str]:
    """The effect's size, and the brackets that follow it."""
    value, lower, upper = (_exp(v) if is_ratio else v for v in (effect.analysis, effect.lower, effect.upper))
    digits = 4 if is_ratio and 0.95 < value < 1.05 else 3
    size = number(value, digits).replace("inf", "infinity")
    interval = f"{percent(level)} interval {number(lower, digits) or '?'} to {number(upper, digits) or '?'}"
    change = percent_change(100 * (value - 1)) if is_ratio and effect.changes else ""
    return size, f"({change}; {interval})" if change else f"({interval})"


def _claim(changes: Sequence[Change], subject: str, size: str, is_ratio: bool) -> str:
    if not changes:
        return f"The {subject} is {size}"
    first, *others = changes
    if is_ratio and first.kind == "level" and not others:
        return f"For {first.variable}, {first.end} has {size} times the {subject} of {first.start}"
    cause = " combined with ".join(map(_action, others or changes))
    cause = f"Having {cause}" if (others or changes)[0].kind == "level" else capital(cause)
    if not others:
        return f"{cause} {'multiplies' if is_ratio else 'changes'} the {subject} by {size}"
    verb = f"multiplies by {size} the ratio" if is_ratio else f"adds {size} to the difference"
    return f"{cause} {verb} in the {subject} that goes with {_action(first)}"


def _sentence(effect: Effect, part: Part | None, spec: Spec, level: float) -> str:
    """With no part, the effect is on the overall expected response."""
    is_ratio = part is None or part.words.ratio is not None
    size, brackets = _figures(effect, is_ratio, level)
    text = f"{_claim(effect.changes, _subject(part, spec), size, is_ratio)} {brackets}"
    if effect.conditions:
        text += ", where " + listing([f"{name} is {value}" for name, value in effect.conditions], 50)
    if part is None:
        text += ", averaged over the rows; "
        text += f"the effect of {effect.changes[0].variable} is not the same across its range"
    elif effect.within:
        text += f", within the same {listing(effect.within)}"
    return text + "."
