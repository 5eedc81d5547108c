"""What each part of a model is a model of, in words that the presentation can use."""

from dataclasses import dataclass

from countfit.design.spec import DISPERSION, MEAN
from countfit.design.syntax import title
from countfit.families import DispersedFamily, Wrapper
from countfit.inference.estimate import Estimate


@dataclass(frozen=True)
class Part:
    name: str  # "mean", "dispersion" or "zero"
    prefix: str
    heading: str
    subject: str  # what its ratios multiply
    link: str
    symbol: str  # what its link is applied to, in an equation
    ratio: str | None  # what exp(coefficient) is, if it is anything
    terms: list[str]
    references: list[str]  # the rows that reference levels have in a table of ratios
    additions: list[str]  # what its predictor has besides the terms


def ratio_name(estimate: Estimate, part: str) -> str | None:
    if part == MEAN:
        return estimate.family.link.ratio
    return "ratio" if part == DISPERSION else "odds ratio"


def describe_parts(estimate: Estimate) -> list[Part]:
    return [_describe(estimate, name) for name in estimate.model.designs]


def _describe(estimate: Estimate, name: str) -> Part:
    design, prefix, spec = estimate.model.designs[name], estimate.asked.prefix(name), estimate.model.spec
    link, heading, symbol, subject = _words(estimate, name)
    additions = [
        *(f"log({column})" for column in spec.exposures),
        *(node.label for node in spec.offsets),
        *(f"effect[{title(node)}]" for node in spec.formula.groupings),
    ]
    return Part(
        name=name,
        prefix=prefix,
        heading=heading,
        subject=subject,
        link=link,
        symbol=symbol,
        ratio=ratio_name(estimate, name),
        terms=[prefix + term for term in design.names],
        references=[prefix + level for level in map(design.reference, design.terms) if level],
        additions=additions if name == MEAN else [],
    )


def _words(estimate: Estimate, name: str) -> tuple[str, str, str, str]:
    """The part's link, heading, symbol and subject."""
    asked, family, response = estimate.asked, estimate.family, estimate.model.spec.response_name
    if name == DISPERSION:
        assert isinstance(family, DispersedFamily)
        symbol = family.parameter if family.exponent > 0 else f"1/{family.parameter}"
        return "log", f"Dispersion part: {symbol}", symbol, symbol
    if isinstance(asked, Wrapper) and name == MEAN:
        scope = "apart from extra zeros" if asked.is_mixture else "before truncation at zero"
        return family.link.name, f"Count part: the mean {scope}", "mu", f"count-part mean of {response}"
    if isinstance(asked, Wrapper):
        event = asked.event
        return "logit", f"Zero part: the probability of {event}", f"P({event})", f"odds of {event}"
    if asked.support.binary:
        event = f"{response} = {'1' if estimate.model.outcomes is None else estimate.model.outcomes.names[1]}"
        return family.link.name, "Count part", f"P({event})", f"odds of {event}"
    return family.link.name, "Count part", f"E[{response}]", f"expected {response}"
