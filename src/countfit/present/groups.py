"""Random terms in words: their deviations and correlations, and how much of the variance they hold."""

import math

from countfit.design.design import LatentTerm
from countfit.design.spec import MEAN
from countfit.inference.analysis import Analysis
from countfit.inference.effects import Change, Effect
from countfit.inference.variation import Component, components, variance_shares
from countfit.phrases import listing
from countfit.present.document import number, ratio_digits
from countfit.present.labels import Labels, labels_of
from countfit.present.sentences import Writer, as_ratio, is_plural, sentence_of

TWO_SIDED = 1.96  # standard deviations either side of the mean that hold 95% of groups


def grouping_lines(analysis: Analysis) -> list[str]:
    labels, listed = labels_of(analysis), components(analysis.fitted)
    lines = [f"Absorbed: {labels.name(own.name)} ({len(own):,} levels)" for own in analysis.design.absorbed]
    for k, term in enumerate(analysis.design.random):
        names, own = labels.random_columns(term), [each for each in listed if each.number == k]
        deviations = [
            number(each.value, 3) + f" for {names[each.first]}" * (len(names) > 1)
            for each in own[: len(names)]
        ]
        correlations = [
            f"{each.value:.2f}" + f" between {names[each.first]} and {names[each.second]}" * (len(names) > 2)
            for each in own[len(names) :]
            if not math.isnan(each.value)
        ]
        part = f", {term.part} part" * (term.part != MEAN)
        where = f"by {labels.name(term.levels.name)} ({len(term.levels):,} groups{part})"
        figures = f"standard deviation {listing(deviations, 30)}"
        figures += f"; correlation {listing(correlations, 6)}" * bool(correlations)
        lines.append(f"Random {_kind(term, names)} {where}: {figures}")
    return lines + _explained_lines(analysis, labels)


def _kind(term: LatentTerm, names: list[str]) -> str:
    if len(names) > 1:
        return "effects"
    return "intercept" if term.columns.has_intercept else f"slope of {names[0]}"


def component_name(analysis: Analysis, labels: Labels, component: Component) -> str:
    term = analysis.design.random[component.number]
    names = labels.random_columns(term)
    where = labels.name(term.levels.name) + f" ({term.part} part)" * (term.part != MEAN)
    if component.first == component.second:
        return f"SD of {names[component.first]}, by {where}"
    return f"Correlation of {names[component.first]} and {names[component.second]}, by {where}"


def shares(analysis: Analysis) -> dict[str, float]:
    """By grouping, of the variance that the predictors leave."""
    found = variance_shares(analysis)
    names = dict.fromkeys(term.levels.name for term in analysis.design.random)
    return {name: found[key] for name in names if math.isfinite(found.get(key := f"share({name})", math.nan))}


def _explained_lines(analysis: Analysis, labels: Labels) -> list[str]:
    if not (found := shares(analysis)):
        return []
    r2, scope = variance_shares(analysis), " of the count part" * bool(analysis.asked.zeros)
    listed = listing([f"{labels.name(name)} {_share(share)}" for name, share in found.items()], 30)
    return [
        f"R²{scope}: {r2['marginal']:.2f} by the predictors (marginal), "
        f"{r2['conditional']:.2f} with the groups (conditional)",
        f"Share of the unexplained variance: {listed}",
    ]


def _share(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


def variation_sentence(writer: Writer, component: Component) -> str:
    """Empty where there is no estimate. No test is run, so the sentence claims only an estimate."""
    if math.isnan(component.value):
        return ""
    term = writer.analysis.design.random[component.number]
    effect = Effect(term.part, (Change("range", ""),), (), 0.0, 0.0, 0.0)
    varying, groups = _what_varies(term, writer.labels), writer.labels.name(term.levels.name)
    first, second = varying[component.first], varying[component.second]
    lead = writer.lead(effect) or f"in the model's {term.part} part" * (term.part != MEAN)
    if component.first != component.second:
        return sentence_of(lead, f"by {groups}", _correlation_claim(first, second, component.value))
    if first == "baseline":  # The subject names the part.
        lead, first = writer.lead(effect), "baseline " * (len(varying) > 1) + writer.subject(effect)
    verb, pronoun = ("are", "they") if is_plural(first.removeprefix("baseline ")) else ("is", "it")
    if component.value == 0:
        claim = f"the {first} {'vary' if verb == 'are' else 'varies'} no more by {groups}"
        return sentence_of(lead, f"{claim} than chance would explain (standard deviation 0)")
    claim = f"the {first} {verb} estimated to vary by {groups}"
    if writer.is_ratio(effect):
        ends = [as_ratio(sign * TWO_SIDED * component.value) for sign in (-1, 1)]
        low, high = (number(end, ratio_digits(*ends)) for end in ends)
        quantity = "the ratio" if first.startswith("effect of") else pronoun
        claim += f": in 95% of groups {quantity} {verb} {low} to {high} times as high as in a typical one"
    return sentence_of(lead, f"{claim} ({_deviation_figures(writer.analysis, term, component.value)})")


def _what_varies(term: LatentTerm, labels: Labels) -> list[str]:
    """For each of the term's columns. With (0 + f | g), each level of f has a baseline of its own."""
    factors = [own for own in term.columns.terms if own.skipped == (0,) and own.is_factor[0]]
    levels = {k for own in factors for k in own.columns}
    names = labels.random_columns(term)
    found = [f"{'baseline for' if k in levels else 'effect of'} {name}" for k, name in enumerate(names)]
    return ["baseline", *found[1:]] if term.columns.has_intercept else found


def _correlation_claim(first: str, second: str, value: float) -> str:
    if abs(round(value, 2)) == 1:
        claim = f"the data cannot tell variation in the {first} from that in the {second}"
    elif abs(value) < 0.2:
        claim = f"the {first} and the {second} are estimated to be all but unrelated"
    else:
        claim = f"a higher {first} is estimated to go with a {'higher' if value > 0 else 'lower'} {second}"
    return f"{claim} (correlation {value:.2f})"


def _deviation_figures(analysis: Analysis, term: LatentTerm, value: float) -> str:
    """A grouping's share of the variance is added where this deviation is all of it."""
    text = f"standard deviation {number(value, 3)} on the {analysis.asked.wording(term.part, '').link} scale"
    same = [own for own in analysis.design.random if own.levels.name == term.levels.name]
    share = shares(analysis).get(term.levels.name)
    if share is None or term.part != MEAN or len(same) > 1 or len(term.columns.names) > 1:
        return text
    return f"{text}; {_share(share)} of the unexplained variance"
