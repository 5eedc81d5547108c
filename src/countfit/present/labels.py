"""Names as a person reads them: "mined: yes" for the key `mined[T.yes]`, in the user's words if given."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from countfit.data.columns import level_name
from countfit.data.lazy import cached_property
from countfit.design.design import Design, LatentTerm
from countfit.design.formula import columns_in
from countfit.design.functions import factor_source
from countfit.design.linear_predictor import Curve, LinearPredictor
from countfit.design.spec import MEAN
from countfit.design.syntax import Call, Chain, Constant, Name, Node, is_call, title, unwrapped, walk
from countfit.design.usage import BAND_FUNCTIONS, date_part
from countfit.inference.analysis import Analysis
from countfit.inference.curves import shown_variable
from countfit.inference.labels import Label, read_labels

CROSS = " × "
TRUTHS = {"True": "yes", "False": "no"}
END = r"\s*([-+]?(?:inf|\d+(?:\.\d*)?(?:e[-+]?\d+)?))\s*"
BAND = re.compile(rf"([\[(]){END},{END}([\])])", re.IGNORECASE)
TIME_UNIT = re.compile(r"([a-z]+[-_ ])?(year|month|week|day|night|hour|minute)s", re.IGNORECASE)
POWERS = {"^2": "²", "^3": "³"}
# What each column of these is called, before its number.
BASES = {"poly": "degree", "bs": "spline", "ns": "spline"}


def labels_of(
    analysis: Analysis, extra: Mapping[str, Any] | None = None, fallback: Mapping[str, Any] | None = None
) -> "Labels":
    """`extra` overrides the fit's own `labels=`, and `fallback` fills the gaps in them."""
    own = analysis.request.options.get("labels", {})
    given = read_labels(fallback or {}) | read_labels(own) | read_labels(extra or {})
    return Labels(analysis.design, {part.name: part.prefix for part in analysis.parts}, given)


@dataclass(frozen=True)
class Labels:
    """Each method takes a name as data frames have it, and returns one that it does not know unchanged."""

    design: Design
    prefixes: Mapping[str, str]  # of each part's keys
    given: Mapping[str, Label]

    def coefficient(self, key: str, with_part: bool = True) -> str:
        """Also for a reference level's row. Under a part's own heading, ask for it without the part."""
        return self._shown(key, self._coefficients, with_part)

    def term(self, key: str, with_part: bool = True) -> str:
        """For a whole term, as `anova` names it."""
        return self._shown(key, self._terms, with_part)

    def key(self, key: str) -> str:
        """For a term, a coefficient or a column, whichever it is."""
        known = self._terms if key in self._terms else self._coefficients
        return self._shown(key, known, True) if key in known else self.with_unit(key)

    def name(self, variable: str) -> str:
        """Of a column, or of a variable or grouping of the model, without its unit."""
        if (own := self.given.get(variable)) and own.name:
            return own.name
        return self._words(self._nodes[variable]) if variable in self._nodes else variable

    def unit(self, variable: str) -> str:
        return self._label(variable).unit

    def with_unit(self, variable: str) -> str:
        """As an axis or a table's row has it."""
        unit = self.unit(variable)
        return self.name(variable) + (unit and f" ({unit})")

    def level(self, variable: str, level: object) -> str:
        name, node = level_name(level), self._nodes.get(variable)
        if isinstance(node, Chain) and variable in self.design.spec.groupings:  # a combination, such as a^1
            columns, pieces = columns_in([node]), name.split("^")
            if len(columns) == len(pieces):
                return ", ".join(map(self.level, columns, pieces))
        return self._label(variable).levels.get(name) or TRUTHS.get(name) or _band(name)

    def value(self, variable: str, value: object) -> str:
        """A level or a number, with any unit."""
        text = _figure(value) if isinstance(value, float) else self.level(variable, value)
        unit = self.unit(variable)
        if unit[:1].isdigit() and isinstance(value, float):  # such as 100 m
            return unit if text == "1" else f"{text}{CROSS}{unit}"
        if not (unit and re.search(r"\d", text)):
            return text
        return f"{text} {_singular(unit) if text == '1' else unit}"

    @staticmethod
    def figure(value: str | float) -> str:
        return value if isinstance(value, str) else _figure(value)

    def random_columns(self, term: LatentTerm) -> list[str]:
        """What varies between the term's groups."""
        words = self._column_words(term.columns) | {"Intercept": "intercept"}
        return [words[name] for name in term.columns.names]

    def setting(self, variable: str, value: object) -> str:
        return f"{self.name(variable)}: {self.value(variable, value)}"

    @property
    def response(self) -> str:
        return self.name(self.design.spec.response_name)

    def rate(self, amount: float = 1.0) -> str:
        """The response per unit of exposure, or as a share of its total."""
        if (trials := self.design.spec.trials) is None:
            return f"{self.response} {self.per_exposure(amount)}"
        if amount != 1:
            return f"{self.response} per {amount:,.10g} of {self._words(trials)}"
        return f"{self.response}, as a proportion of {self._words(trials)}"

    def per_exposure(self, amount: float = 1.0) -> str:
        """Such as "per unit of service", "per 1,000 months of service" or "per person-year"."""
        exposure = self.design.spec.exposure_name
        name, unit = self.name(exposure), self.unit(exposure)
        if not unit and TIME_UNIT.fullmatch(name):
            unit, of = name, ""
        else:
            unit, of = unit or "units", f" of {name}"
        if amount == 1:
            return f"per {_singular(unit)}{of}"
        return f"per {amount:,.10g}{CROSS if unit[0].isdigit() else ' '}{unit}{of}"

    def method(self, text: str) -> str:
        """How errors were found, with labels for the clusters and the time."""
        names = "|".join(
            map(re.escape, sorted(self.design.spec.groupings.keys() | self.given, key=len)[::-1])
        )
        pattern = rf"(?:(?<=clustered on )|(?<=correlation along ))(?:{names})(?![\w.:^])"
        return re.sub(pattern, lambda found: self.name(found[0]), text) if names else text

    def within(self, text: str) -> str:
        """A note, with labels for its clusters and for the keys in it that hold a level."""
        text = self.method(text)
        keys = sorted((key for key in self._coefficients if "[" in key and key in text), key=len)
        if not keys:
            return text
        pattern = r"(?<![\w:])(?:" + "|".join(map(re.escape, reversed(keys))) + ")"
        return re.sub(pattern, lambda found: f"'{self.coefficient(found[0])}'", text)

    def _shown(self, key: str, known: Mapping[str, tuple[str, str]], with_part: bool) -> str:
        part, words = known.get(key, (MEAN, key))
        return f"{words} ({part} part)" if with_part and self.prefixes[part] else words

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        spec = self.design.spec
        smoothed = {title(own.variable): own.variable for term in spec.smooths for own in term.margins}
        return {spec.response_name: spec.response, **smoothed, **spec.groupings, **spec.variables}

    def _label(self, variable: str) -> Label:
        """A factor made from one column has that column's unit and levels."""
        node = self._nodes.get(variable)
        source = variable if node is None else title(_subject(node))
        own, inherited = self.given.get(variable, Label()), self.given.get(source, Label())
        return Label(own.name, own.unit or inherited.unit, own.levels or inherited.levels)

    def _words(self, node: Node) -> str:
        parts, node = [*filter(None, map(date_part, walk(node)))], _subject(node)
        if isinstance(node, Name) and parts:
            return f"{parts[0]} of {self._words(node)}"
        if isinstance(node, Name):
            return self.given.get(node.name, Label()).name or node.name
        if isinstance(node, Call) and is_call(node, "scale"):
            return f"{self._words(node.arguments[0])}, scaled" if node.arguments else node.label
        if isinstance(node, Chain) and node.operator == "==" and isinstance(node.first, Name):
            column, level = node.first.name, getattr(node.operands[1], "value", None)
            if level is not None:
                return f"{self.name(column)} is {self.level(column, level)}"
        is_crossing = isinstance(node, Chain) and node.operator in "^:" and isinstance(node.operands[1], Name)
        if is_call(node, "interaction", "paste", "paste0") or (
            is_crossing and node.label in self.design.groupings
        ):
            *outer, inner = names = columns_in([node])
            groupings = [columns_in([term.grouping]) for term in self.design.random]
            if names in groupings and outer in groupings and [inner] not in groupings:
                return " within ".join(map(self.name, reversed(names)))
            return CROSS.join(map(self.name, names))
        return re.sub(r"\^[23](?![\d.])", lambda power: POWERS[power[0]], self._spelt(node).label)

    def _spelt(self, node: Node) -> Node:
        """The expression with labels for its columns."""
        if isinstance(node, Name):
            return Constant(None, self._words(node))
        if isinstance(node, Call):
            return replace(node, arguments=tuple(map(self._spelt, node.arguments)))
        if isinstance(node, Chain):
            return Chain(self._spelt(node.first), tuple((op, self._spelt(each)) for op, each in node.rest))
        return node

    def piece(self, linear: LinearPredictor, variable: str, place: int) -> str:
        """For one level or column of a variable."""
        if variable in linear.levels:
            return self.setting(variable, linear.levels[variable].names[place])
        if len(linear.means[variable]) > 1:
            kind = BASES.get(getattr(self._nodes[variable], "function", ""), "column")
            return f"{self.name(variable)} ({kind} {place + 1})"
        is_named = variable in linear.indicators and self._label(variable).levels
        return self.setting(variable, "1") if is_named else self.with_unit(variable)

    @cached_property
    def _coefficients(self) -> dict[str, tuple[str, str]]:
        found: dict[str, tuple[str, str]] = {}
        for part, linear in self.design.parts.items():
            found |= self._keyed(part, self._column_words(linear))
        return found

    def _column_words(self, linear: LinearPredictor) -> dict[str, str]:
        words = {"Intercept": "Intercept"}
        for term in linear.terms:
            if reference := linear.reference(term):
                words[reference] = self.piece(linear, term.variables[0], 0)
            for column, cell in zip(term.columns, term.cells, strict=True):
                pieces = (self.piece(linear, *each) for each in zip(term.variables, cell, strict=True))
                words[linear.names[column]] = CROSS.join(pieces)
        return words

    def _curve_words(self, curve: Curve) -> str:
        shown = (title(shown_variable(self.design, margin)) for margin in curve.term.margins)
        words = " and ".join(map(self.with_unit, shown))
        if curve.term.by is None:
            return words
        by = title(curve.term.by)
        return (
            f"{self.name(by)}, along {words}"
            if curve.level is None
            else f"{words}, {self.setting(by, curve.level)}"
        )

    @cached_property
    def _terms(self) -> dict[str, tuple[str, str]]:
        found: dict[str, tuple[str, str]] = {}
        for part, linear in self.design.parts.items():
            words = {term.name: CROSS.join(map(self.name, term.variables)) for term in linear.terms}
            words |= {curve.name: self._curve_words(curve) for curve in linear.curves}
            found |= self._keyed(part, words)
        return found

    def _keyed(self, part: str, words: Mapping[str, str]) -> dict[str, tuple[str, str]]:
        """Each key's part and words. A label for the key wins, and those that read alike stay keys."""
        prefix, counts, found = self.prefixes[part], Counter(words.values()), {}
        for name, text in words.items():
            is_whole = prefix + name in self.given and prefix + name not in self._nodes
            text = self.with_unit(prefix + name) if is_whole else text if counts[text] == 1 else name
            found[prefix + name] = part, text
        return found


def _subject(node: Node) -> Node:
    """What a variable is about, inside the calls that only code it."""
    inside = factor_source(node)
    if is_call(inside, *BAND_FUNCTIONS) and len(columns := columns_in([inside])) == 1:
        assert isinstance(inside, Call)
        if inside.function != "ifelse" or _has_words(inside):
            is_cut = inside.function == "cut" and inside.arguments
            return _subject(inside.arguments[0]) if is_cut else Name(columns[0])
    if (
        isinstance(inside, Call)
        and inside.arguments
        and is_call(inside, *BASES, "as.numeric", "as.character")
    ):
        return _subject(inside.arguments[0])
    return unwrapped(inside)


def _has_words(call: Call) -> bool:
    return any(isinstance(getattr(each, "value", None), str) for each in call.arguments[1:])


def _band(name: str) -> str:
    """Words for an interval such as (1,1.5]."""
    if not (found := BAND.fullmatch(name)):
        return name
    opening, closing = found[1], found[4]
    low, high = (_figure(float(end)) for end in found.group(2, 3))
    if "inf" in low:
        return f"up to {high}" if closing == "]" else f"under {high}"
    if "inf" in high:
        return f"{low} or more" if opening == "[" else f"over {low}"
    return f"{low} to {high}" if closing == "]" else f"{low} to under {high}"


def _singular(unit: str) -> str:
    return re.sub(r"(?<=[a-z]{2}[^\Wsui])s$", "", unit)


def _figure(value: float) -> str:
    """Four digits may be a year, so they take no comma."""
    return f"{value:,.15g}" if abs(value) >= 10_000 else f"{value:.15g}"
