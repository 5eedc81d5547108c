"""The Python that reproduces a report."""

from collections.abc import Mapping
from typing import Any

from countfit.families import Family
from countfit.inference.analysis import Analysis


def reproducing_call(analysis: Analysis, data_call: str | None = None, seed: int = 0) -> str:
    options: Mapping[str, Any] = analysis.request.options
    arguments = [
        repr(analysis.design.spec.formula.text),
        "data",
        *(f"{name}={_source_of(value)}" for name, value in options.items()),
    ]
    call = f"m = cf.fit({', '.join(arguments)})"
    if len(call) > 80:
        call = "m = cf.fit(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"
    data = f"data = {data_call}" if data_call else "data = ...  # the table that was fitted"
    seeded = f", seed={seed}" if seed else ""
    return f"import countfit as cf\n\n{data}\n{call}\nm.report('report.html'{seeded})"


def _source_of(value: object) -> str:
    """As Python. A family's own repr shows its link's functions, which cannot be typed back."""
    if not isinstance(value, Family):
        return repr(value)
    arguments = [] if value.given is None else [f"{value.parameter}={float(value.given)!r}"]
    if value.link.name != value.links[0]:
        arguments.append(f"link=cf.families.links.link_named({value.link.name!r})")
    return f"cf.families.{type(value).__name__}({', '.join(arguments)})"
