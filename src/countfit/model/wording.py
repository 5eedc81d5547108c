"""What each part of a model is a model of, in words that the presentation can use."""

from dataclasses import dataclass

from countfit.design.spec import MEAN, ZERO
from countfit.design.syntax import Name, title
from countfit.families.base import Wording
from countfit.model.fitted import FittedModel


@dataclass(frozen=True)
class Part:
    name: str  # "mean", "dispersion" or "zero"
    prefix: str
    words: Wording
    terms: list[str]
    references: list[str]  # the rows that reference levels have in a table of ratios
    offsets: list[str]


def describe_parts(fitted: FittedModel) -> list[Part]:
    return [_describe(fitted, name) for name in fitted.design.parts]


def _describe(fitted: FittedModel, name: str) -> Part:
    design, prefix = fitted.design, fitted.asked.prefix(name)
    linear, spec, response = design.parts[name], design.spec, design.spec.response_name
    if spec.trials is not None:
        response = f"{response} out of {title(spec.trials)}" if isinstance(spec.trials, Name) else response
    elif spec.support.binary:
        response += f" = {'1' if design.outcomes is None else design.outcomes.names[1]}"
    exposed = spec.exposure is not None and (name == MEAN or (name == ZERO and spec.exposed_zeros))
    offsets = [*[f"log({spec.exposure})"] * exposed, *(node.label for node in linear.formula.offsets)]
    return Part(
        name=name,
        prefix=prefix,
        words=fitted.asked.wording(name, response),
        terms=[prefix + term for term in linear.names],
        references=[prefix + level for level in map(linear.reference, linear.terms) if level],
        offsets=offsets,
    )
