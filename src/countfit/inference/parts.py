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
    spec, asked, family, parts = estimate.model.spec, estimate.asked, estimate.family, []
    response = spec.response_name
    for name, design in estimate.model.designs.items():
        prefix, additions = estimate.prefix(name), []
        if name == MEAN:
            link, heading, symbol, subject = (
                family.link.name,
                "Count part",
                f"E[{response}]",
                f"expected {response}",
            )
            if asked.support.binary:
                outcome = "1" if estimate.model.outcomes is None else estimate.model.outcomes.names[1]
                symbol, subject = f"P({response} = {outcome})", f"odds of {response} = {outcome}"
            elif isinstance(asked, Wrapper):
                scope = "apart from extra zeros" if asked.is_mixture else "before truncation at zero"
                heading, symbol, subject = (
                    f"Count part: the mean {scope}",
                    "mu",
                    f"count-part mean of {response}",
                )
            additions = [f"log({column})" for column in spec.exposures] + [
                node.label for node in spec.offsets
            ]
            additions += [f"effect[{title(node)}]" for node in spec.formula.groupings]
        elif name == DISPERSION:
            assert isinstance(family, DispersedFamily)
            symbol = subject = family.parameter if family.exponent > 0 else f"1/{family.parameter}"
            link, heading = "log", f"Dispersion part: {symbol}"
        else:
            assert isinstance(asked, Wrapper)
            link, symbol, subject = "logit", f"P({asked.event})", f"odds of {asked.event}"
            heading = f"Zero part: the probability of {asked.event}"
        terms = [prefix + term for term in design.names]
        references = [
            f"{prefix}{t.name}[{design.levels[t.name].names[0]}]" for t in design.terms if t.skipped == (1,)
        ]
        parts.append(
            Part(
                name,
                prefix,
                heading,
                subject,
                link,
                symbol,
                ratio_name(estimate, name),
                terms,
                references,
                additions,
            )
        )
    return parts
