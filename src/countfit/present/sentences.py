"""Effects as sentences."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from countfit.design.events import reference_levels
from countfit.design.formula import columns_in
from countfit.design.spec import DISPERSION, MEAN
from countfit.design.syntax import Chain, unwrapped
from countfit.inference.analysis import Analysis
from countfit.inference.effects import Change, Effect
from countfit.phrases import capital, listing, percent
from countfit.present.document import number, ratio_digits
from countfit.present.labels import Labels

PLURAL = re.compile(r"[a-z]{2}[^\W\dsuia_]s\b", re.IGNORECASE)
IS_A_MEASURE = re.compile(r"\b(of|in|number|count|total)s?\b|[_(]|^num", re.IGNORECASE)


def expected(analysis: Analysis, labels: Labels, per: float | None = None) -> str:
    """What the model's mean is, such as "expected number of claims". With `per`, as a rate."""
    response, support, outcomes = labels.response, analysis.family.support, analysis.design.outcomes
    if support.binary or support.has_trials:
        return f"probability of {response}" + (
            f" being {labels.level(outcomes.name, outcomes.names[1])}" if outcomes else ""
        )
    if per is not None and analysis.design.spec.has_rate:
        return f"rate of {response} {labels.per_exposure(per)}"
    is_counted = (
        PLURAL.search(response) and not IS_A_MEASURE.search(response) and analysis.design.totals.whole
    )
    return f"expected {'number of ' if is_counted else ''}{response}"


def sentence_of(*clauses: str) -> str:
    return capital(", ".join(filter(None, clauses))) + "."


def is_plural(subject: str) -> bool:
    return subject.startswith("odds")


def as_ratio(value: float) -> float:
    return math.inf if value > 700 else math.exp(value)


@dataclass(frozen=True)
class Writer:
    """The clauses that sentences about one model are made of."""

    analysis: Analysis
    labels: Labels
    level: float

    def sentence(self, effect: Effect) -> str:
        """Empty for an infinite estimate with no limit."""
        if math.isinf(effect.value) and not math.isfinite(effect.upper if effect.value < 0 else effect.lower):
            return ""
        if effect.simple is not None:
            other, noun = effect.changes[1], "ratio" if self.is_ratio(effect) else "difference"
            size, brackets = self.figures(effect, "times the", ("more than the", "less than the"), False)
            reference = self._state(other.variable, other.start)
            return f"{self.sentence(effect.simple)} That is {size} {noun} where {reference} {brackets}."
        return sentence_of(self.lead(effect), self._claim(effect))

    def is_ratio(self, effect: Effect) -> bool:
        return self.analysis.asked.wording(effect.part or MEAN, "").ratio is not None

    def lead(self, effect: Effect) -> str:
        """What the claim is limited to."""
        design, clauses = self.analysis.design, []
        if effect.part is None:
            clauses.append("on average over the data")
        elif effect.part == MEAN and self.analysis.asked.zeros:
            clauses.append("in the model's count part")
        if effect.changes and effect.within and (len(effect.changes) == 1 or not design.absorbed):
            clauses.append(f"within the same {listing(self._groupings(effect.within))}")
        elif not effect.changes and design.random:
            clauses.append("in a typical group")
        if effect.conditions:
            clauses.append("where " + listing([self._state(*each) for each in effect.conditions], 50))
        return ", ".join(clauses)

    def _groupings(self, names: Sequence[str]) -> list[str]:
        """The columns that define them, each once, unless a grouping has a label of its own."""
        nodes, given = self.analysis.design.spec.groupings, self.labels.given
        found = (own for name in names for own in ([name] if name in given else columns_in([nodes[name]])))
        return [*map(self.labels.name, dict.fromkeys(found))]

    def subject(self, effect: Effect) -> str:
        """What the effect acts on, such as "odds of a count above zero"."""
        analysis, spec = self.analysis, self.analysis.design.spec
        words = analysis.asked.wording(effect.part or MEAN, self.labels.response)
        if effect.part not in (None, MEAN):
            return "dispersion parameter " * (effect.part == DISPERSION) + words.subject
        sets_exposure = effect.part is None and effect.changes[0].variable in spec.offset_columns
        subject = expected(analysis, self.labels, None if sets_exposure else 1.0)
        if effect.part is None:
            return subject
        if words.ratio is None:
            return "square root of the " * (words.link == "sqrt") + subject
        return re.sub("^probability", words.ratio.removesuffix(" ratio"), subject)

    def _claim(self, effect: Effect) -> str:
        subject, is_ratio = self.subject(effect), self.is_ratio(effect)
        verb = "are" if is_plural(subject) else "is"
        if not effect.changes:
            size, brackets = self.figures(effect, "", None, False)
            return f"the {subject} {verb} {size} {brackets}"
        *firsts, last = effect.changes
        comparison = self.comparison(last, "as" if is_ratio else "than")
        if not firsts:
            size, brackets = self.figures(effect, "times as high", ("higher", "lower"), True)
            return f"the {subject} {verb} {size} {comparison} {brackets}"
        size, brackets = self.figures(effect, "times as large", ("larger", "smaller"), True)
        noun = "ratio" if is_ratio else "difference"
        inner = f"{noun} in the {subject} {self._contrast(firsts[0])}"
        if len(firsts) > 1:
            names = listing([self._named(each) for each in firsts], 50)
            inner = f"interaction of {names} in the {subject}, as a {noun} of {noun}s,"
        return f"the {inner} is {size} {comparison} {brackets}"

    def figures(
        self, effect: Effect, times: str, signs: tuple[str, str] | None, with_percent: bool
    ) -> tuple[str, str]:
        """The effect's size with the words that follow a ratio or a difference, and its brackets."""
        is_ratio, label = self.is_ratio(effect), percent(self.level)
        value, lower, upper = (
            as_ratio(v) if is_ratio else v for v in (effect.value, effect.lower, effect.upper)
        )
        digits = ratio_digits(value, lower, upper) if is_ratio else 3
        if math.isinf(effect.value):
            side, limit, end = ("most", upper, "zero") if effect.value < 0 else ("least", lower, "infinite")
            size = f"at {side} {number(limit, 3)} {times}".strip()
            return size, f"({label} limit; the estimate itself is {end})"
        ends = (number(end, digits).replace("inf", "infinity") or "?" for end in (lower, upper))
        interval = " to ".join(ends)
        if not is_ratio and signs:
            size = f"{number(abs(value), digits)} {signs[value < 0]}"
            return size, f"({label} interval for the difference {interval})"
        change = abs(100 * (value - 1))
        is_shown = is_ratio and with_percent and 0.01 < value < 10 and change >= 0.05
        share = f"{change:.{int(change < 9.95)}f}% {'higher' if value > 1 else 'lower'}; " if is_shown else ""
        return f"{number(value, digits)} {times * is_ratio}".strip(), f"({share}{label} interval {interval})"

    def _is_condition(self, variable: str) -> bool:
        """Whether the variable is a statement, such as x > 3."""
        node = self.analysis.design.spec.variables.get(variable)
        if node is None or not isinstance(unwrapped(node), Chain) or variable in self.labels.given:
            return False
        levels = self.analysis.design.parts[MEAN].levels.get(variable)
        return levels is not None and levels.names == ["False", "True"]

    def _state(self, variable: str, value: str | float) -> str:
        name = self.labels.name(variable)
        if self._is_condition(variable):
            denial = name.replace(" is ", " is not ", 1) if " is " in name else f"{name} does not hold"
            return name if value == "True" else denial
        return f"{name} is {self._value(variable, value)}"

    def _value(self, variable: str, value: str | float) -> str:
        """Several reference levels share the name of the first."""
        node = self.analysis.design.spec.variables.get(variable)
        pooled = reference_levels(node) if node else []
        return " or ".join(
            self.labels.value(variable, each) for each in (pooled if value in pooled else [value])
        )

    def comparison(self, change: Change, word: str) -> str:
        if change.kind not in ("level", "range"):
            return self._contrast(change)
        start = f"when it is {self._value(change.variable, change.start)}"
        start = "otherwise" if self._is_condition(change.variable) else start
        return f"when {self._state(change.variable, change.end)} {word} {start}"

    def _contrast(self, change: Change) -> str:
        name = self.labels.name(change.variable)
        if change.kind == "doubling":
            return f"for each doubling of {name}"
        if change.kind == "level" and self._is_condition(change.variable):
            return f"between rows where {name} and the others"
        if change.kind == "level":
            end, start = (self.labels.value(change.variable, each) for each in (change.end, change.start))
            return f"between {name} = {end} and {name} = {start}"
        if change.kind == "deviation":
            size = self.labels.value(change.variable, float(f"{change.end:.3g}"))
            return f"for each increase of one standard deviation ({size}) in {name}"
        return f"for each increase of {self.labels.value(change.variable, change.end)} in {name}"

    def _named(self, change: Change) -> str:
        name = self.labels.name(change.variable)
        if change.kind != "level":
            step = self._contrast(change).removesuffix(f" in {name}").removesuffix(f" of {name}")
            return f"{name} ({step})"
        end, start = (self.labels.value(change.variable, each) for each in (change.end, change.start))
        return f"{name} ({end} against {start})"
