"""Effects as sentences."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from countfit.design.events import reference_levels
from countfit.design.formula import columns_in
from countfit.design.spec import DISPERSION, MEAN
from countfit.design.syntax import Chain, unwrapped
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.comparisons import effects
from countfit.inference.effects import Change, Effect
from countfit.inference.shapes import Shape, shapes_of
from countfit.inference.variation import Component, components
from countfit.phrases import capital, listing, percent
from countfit.present.document import number, ratio_digits
from countfit.present.groups import shares
from countfit.present.labels import Labels, labels_of
from countfit.present.smooths import comparison_rows, evidence, place, shape_words

TWO_SIDED = 1.96  # standard deviations either side of the mean that hold 95% of groups
PLURAL = re.compile(r"[a-z]{2}[^\W\dsuia_]s\b", re.IGNORECASE)
IS_A_MEASURE = re.compile(r"\b(of|in|number|count|total)s?\b|[_(]|^num", re.IGNORECASE)


@remembered
def explain(analysis: Analysis, level: float) -> list[str]:
    writer = _Writer(analysis, labels_of(analysis), level)
    lines = [line for effect in effects(analysis, level) if (line := writer.sentence(effect))]
    lines += [" ".join([writer.shape(own), *writer.along(own)]) for own in shapes_of(analysis)]
    lines += filter(None, map(writer.variation, components(analysis.fitted)))
    return lines or ["No effect here can be put in one sentence. See contrast() and the effects plot."]


def shape_sentences(analysis: Analysis) -> list[str]:
    writer = _Writer(analysis, labels_of(analysis), 0.95)
    return [writer.shape(own, False) for own in shapes_of(analysis)]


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


def _exp(value: float) -> float:
    return math.inf if value > 700 else math.exp(value)


@dataclass(frozen=True)
class _Writer:
    analysis: Analysis
    labels: Labels
    level: float

    def sentence(self, effect: Effect) -> str:
        """Empty for an infinite estimate with no limit."""
        if math.isinf(effect.value) and not math.isfinite(effect.upper if effect.value < 0 else effect.lower):
            return ""
        if effect.simple is not None:
            other, noun = effect.changes[1], "ratio" if self._is_ratio(effect) else "difference"
            size, brackets = self._figures(effect, "times the", ("more than the", "less than the"), False)
            reference = self._state(other.variable, other.start)
            return f"{self.sentence(effect.simple)} That is {size} {noun} where {reference} {brackets}."
        lead = self._lead(effect)
        return capital(f"{lead}{', ' * bool(lead)}{self._claim(effect)}.")

    def shape(self, shape: Shape, with_test: bool = True) -> str:
        smooth, labels = shape.smooth, self.labels
        conditions = () if smooth.curve.level is None else ((smooth.by, smooth.curve.level),)
        effect = Effect(smooth.part, (Change("range", ""),), conditions, 0.0, 0.0, 0.0)
        subject, lead = self._subject(effect), self._lead(effect)
        if smooth.is_slope:
            subject = f"effect of {labels.name(smooth.by)} on the {subject}"
        if smooth.shared_columns:
            others = f"apart from the other terms in {listing([*map(labels.name, smooth.shared_columns)])}"
            lead = ", ".join(filter(None, [lead, others]))
        words = shape_words(shape, labels, subject.startswith("odds"))
        test = f" ({evidence(smooth)}{' against no effect at all' * smooth.is_slope})" * with_test
        return capital(f"{lead}{', ' * bool(lead)}the {subject} {words}{test}.")

    def along(self, shape: Shape) -> Iterator[str]:
        """The sentences that follow that on its shape. A piece of an effect has no ratios to state."""
        smooth, labels, is_ratio = shape.smooth, self.labels, shape.smooth.is_ratio
        rows = comparison_rows(smooth, shape.comparisons, self.level, False)
        for (point, reference), row in zip(shape.comparisons, rows, strict=True):
            if smooth.shared_columns or not math.isfinite(row["estimate"]):
                continue
            effect = Effect(smooth.part, (), (), row["estimate"], row["lower"], row["upper"])
            size, brackets = self._figures(effect, "times as high", ("higher", "lower"), False)
            subject, here = self._subject(effect), place(smooth, labels, point)
            word, pronoun = (
                "as" if is_ratio else "than",
                "They are" if subject.startswith("odds") else "It is",
            )
            if reference is not None:
                there, along = place(smooth, labels, reference), smooth.variables[0]
                first, second = f"when {labels.name(along.name)} is", "when it is"
                if along.is_date or len(point) > 1:
                    first = second = "at" if len(point) > 1 or "%H" in along.date_pattern else "on"
                yield f"{pronoun} {size} {first} {here} {word} {second} {there} {brackets}."
                continue
            is_indicator = smooth.by in self.analysis.design.parts[smooth.part].indicators
            change = Change("level", smooth.by, "1", "0") if is_indicator else Change("step", smooth.by, 1.0)
            claim = f"the {subject} {pronoun.split()[1]} {size} {self._comparison(change, word)}"
            name = f"{labels.name(smooth.variables[0].name)} " * (len(point) == 1)
            yield f"At {name}{here}, {claim} {brackets}."

    def variation(self, component: Component) -> str:
        """Of a standard deviation or a correlation. Empty where that has no estimate."""
        analysis, labels, (_, k, first, second, value) = self.analysis, self.labels, component
        term = analysis.design.random[k]
        if math.isnan(value):
            return ""
        effect = Effect(term.part, (Change("range", ""),), (), value, value, value)
        subject, names, lead = self._subject(effect), labels.random_columns(term), self._lead(effect)
        groups, is_slope = labels.name(term.levels.name), first or not term.columns.has_intercept
        # With (0 + f | g), each level of f has a baseline of its own.
        is_level = [
            any(k in own.columns and own.skipped == (0,) and own.is_factor[0] for own in term.columns.terms)
            for k in range(len(names))
        ]
        things = [
            f"{'baseline for' if own else 'effect of'} {name}"
            for name, own in zip(names, is_level, strict=True)
        ]
        if first != second:
            low = things[first] if is_slope else "baseline"
            size = "higher" if value > 0 else "lower"
            claim = (
                f"by {groups}, the data cannot tell variation in the {low} from that in the {things[second]}"
                if abs(value) == 1
                else f"by {groups}, the {low} and the {things[second]} are all but unrelated"
                if abs(value) < 0.2
                else f"by {groups}, a higher {low} is estimated to go with a {size} {things[second]}"
            )
            claim += f" (correlation {value:.2f})"
        else:
            what = things[first] if is_slope else "baseline " * (len(names) > 1) + subject
            is_plural = what.removeprefix("baseline ").startswith("odds")
            claim = f"the {what} {'vary' if is_plural else 'varies'} by {groups}"
            link = analysis.asked.wording(term.part, "").link
            figures = [f"standard deviation {number(value, 3)}" + f" on the {link} scale" * bool(value)]
            share = shares(analysis).get(term.levels.name) if term.part == MEAN and len(names) == 1 else None
            if (
                value
                and share is not None
                and len({own.levels.name for own in analysis.design.random}) == len(analysis.design.random)
            ):
                figures.append(f"{share:.0%} of the unexplained variance")
            if not value:
                claim += " no more than chance would make " + ("them" if is_plural else "it")
            elif self._is_ratio(effect):
                ends = [_exp(sign * TWO_SIDED * value) for sign in (-1, 1)]
                low, high = (number(end, ratio_digits(*ends)) for end in ends)
                claim += f": 95% of groups are estimated to lie between {low} and {high} times a typical one"
            claim += f" ({'; '.join(figures)})"
        lead = lead or f"in the model's {term.part} part" * bool(
            term.part != MEAN and (is_slope or first != second)
        )
        return capital(f"{lead}{', ' * bool(lead)}{claim}.")

    def _is_ratio(self, effect: Effect) -> bool:
        return self.analysis.asked.wording(effect.part or MEAN, "").ratio is not None

    def _lead(self, effect: Effect) -> str:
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

    def _subject(self, effect: Effect) -> str:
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
        subject, is_ratio = self._subject(effect), self._is_ratio(effect)
        verb = "are" if subject.startswith("odds") else "is"
        if not effect.changes:
            size, brackets = self._figures(effect, "", None, False)
            return f"the {subject} {verb} {size} {brackets}"
        *firsts, last = effect.changes
        comparison = self._comparison(last, "as" if is_ratio else "than")
        if not firsts:
            size, brackets = self._figures(effect, "times as high", ("higher", "lower"), True)
            return f"the {subject} {verb} {size} {comparison} {brackets}"
        size, brackets = self._figures(effect, "times as large", ("larger", "smaller"), True)
        noun = "ratio" if is_ratio else "difference"
        inner = f"{noun} in the {subject} {self._contrast(firsts[0])}"
        if len(firsts) > 1:
            names = listing([self._named(each) for each in firsts], 50)
            inner = f"interaction of {names} in the {subject}, as a {noun} of {noun}s,"
        return f"the {inner} is {size} {comparison} {brackets}"

    def _figures(
        self, effect: Effect, times: str, signs: tuple[str, str] | None, with_percent: bool
    ) -> tuple[str, str]:
        """The effect's size with the words that follow a ratio or a difference, and its brackets."""
        is_ratio, label = self._is_ratio(effect), percent(self.level)
        value, lower, upper = (_exp(v) if is_ratio else v for v in (effect.value, effect.lower, effect.upper))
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

    def _comparison(self, change: Change, word: str) -> str:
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
