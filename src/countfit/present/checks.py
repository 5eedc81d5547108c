"""The checks of a model, as a mapping that prints as a report."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from countfit.diagnostics.check import Check
from countfit.diagnostics.verdict import conclude
from countfit.inference.step import NOTHING_TO_DO, Step
from countfit.phrases import p_equals, suggest
from countfit.present.document import Content, Document, Heading, Lines, Shown, number


@dataclass(frozen=True)
class Verdict:
    """A check in words."""

    name: str
    state: str  # as `Check.state` gives it
    figures: str
    reading: str
    next_step: str
    details: Sequence[str]

    @staticmethod
    def of(name: str, check: Check) -> "Verdict":
        is_tested = not math.isnan(check.p)
        method = [f"Test: {check.method}."] if check.method else []
        return Verdict(
            name,
            check.state,
            f"statistic {number(check.statistic, 3)}, {p_equals(check.p)}" if is_tested else "",
            check.reading,
            "" if check.next_step == NOTHING_TO_DO else check.next_step,
            [*method, *_classical_figures(check.details)],
        )


class Checks(Shown, Mapping[str, Check]):
    """A model's checks by name, with one verdict on them all.

    Every model has "dispersion", "zeros", "fit", "outliers", "curvature", "omitted" and "serial". Those that
    they apply to also have "interaction", "exposure", "slopes", "group_zeros" and "basis".

    Attributes
    ----------
    verdict : str
        Whether the model has a problem, and which, allowing for the number of checks.
    next_step : Step
        The best one thing to do, with causes before symptoms. `Fit.update` applies it.
    passed : bool
        Whether the verdict is that no problem is clear.

    Examples
    --------
    >>> m = cf.fit("breaks ~ wool * tension", cf.datasets.load("warpbreaks"), family="poisson")
    >>> checks = m.check()
    >>> checks.passed, checks["dispersion"].fired
    (False, True)
    >>> m.update(checks.next_step).check().passed
    True
    """

    verdict: str
    next_step: Step
    passed: bool

    def __init__(self, checks: Mapping[str, Check]) -> None:
        self._checks = checks
        self.verdict, self.next_step, self.passed = conclude(checks)

    def __getitem__(self, name: str) -> Check:
        if name not in self._checks:
            raise KeyError(f"There is no check {name!r}. {suggest(name, self._checks, 'checks')}")
        return self._checks[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._checks)

    def __len__(self) -> int:
        return len(self._checks)

    def table(self) -> pd.DataFrame:
        """A row for each check."""
        fields = ("statistic", "p", "fired", "state", "reading", "next_step", "method")
        rows = [[getattr(check, field) for field in fields] for check in self.values()]
        return pd.DataFrame(rows, pd.Index(list(self), name="check"), list(fields))

    def verdicts(self) -> list[Verdict]:
        return [Verdict.of(name, check) for name, check in self.items()]

    def document(self) -> Document:
        contents: list[Content] = [Lines([f"Verdict: {self.verdict}", f"Next: {self.next_step}"])]
        for each in self.verdicts():
            state = each.state.upper() if each.state == "problem" else each.state
            steps = [f"Next: {each.next_step}"] if each.next_step else []
            contents.append(Heading(f"{each.name}: {state}" + (each.figures and f" ({each.figures})")))
            contents.append(Lines([each.reading, *steps, *each.details], bullets=True))
        return Document(contents)


def _classical_figures(details: Mapping[str, Any]) -> list[str]:
    """The classical figures, each marked with how far it can be trusted."""
    lines = []
    if "raw_mean" in details:
        mean, variance, ratio = (number(details[f"raw_{key}"], 3) for key in ("mean", "variance", "ratio"))
        lines.append(
            "Descriptive only, as it ignores the predictors: "
            f"mean {mean}, variance {variance}, ratio {ratio}."
        )
        figures = [f"Pearson's ratio {number(details['pearson_ratio'], 3)}"]
        if "pearson_p" in details:
            figures[0] += f" (chi-squared {p_equals(details['pearson_p'])}; unreliable for rare events)"
        if not math.isnan(details["deviance_ratio"]):
            figures.append(f"deviance over df {number(details['deviance_ratio'], 3)}")
        for kind in ("linear", "quadratic"):
            if f"cameron_trivedi_{kind}_z" in details:
                z, p = (details[f"cameron_trivedi_{kind}_{key}"] for key in "zp")
                figures.append(f"Cameron-Trivedi {kind} z = {number(z, 3)} ({p_equals(p)})")
        if "lr_p" in details:
            test = f"{number(details['lr_statistic'], 3)} (halved {p_equals(details['lr_p'])})"
            test += f" in a sample of {details['lr_rows']:,} rows" if "lr_rows" in details else ""
            figures.append(f"likelihood ratio for overdispersion {test}")
        lines.append(f"Beside it: {'; '.join(figures)}.")
    if not math.isnan(details.get("classical_p", math.nan)):
        figure = f"Deviance {number(details['deviance'])} on {round(details['df'], 1):,.15g} df"
        caveat = "which is not valid here: it needs Poisson means above 5 and a modest number of rows"
        lines.append(
            f"{figure}."
            if details["classical_is_valid"]
            else f"{figure} gives {p_equals(details['classical_p'])} by chi-squared, {caveat}."
        )
    return lines
