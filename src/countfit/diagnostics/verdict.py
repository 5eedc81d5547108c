"""One verdict on a model from all its checks, and the one step to take first."""

from collections.abc import Mapping
from typing import NamedTuple

from countfit.diagnostics.check import LEVEL, Check, Depth
from countfit.inference.step import NOTHING_TO_DO, Step
from countfit.phrases import capital, listing, plural, quote


class Conclusion(NamedTuple):
    verdict: str
    next_step: Step = NOTHING_TO_DO
    passed: bool = True


def conclude(checks: Mapping[str, Check]) -> Conclusion:
    """One of so many checks often fires by chance, so a problem must be clear after allowing for them all."""

    def named(state: str) -> list[str]:
        return [name for name, check in checks.items() if check.state == state]

    tested, problems = len(checks) - len(named("not tested")), named("problem")
    if not tested:
        return Conclusion(f"Not checked. {next(iter(checks.values())).reading}")
    if clear := [name for name in problems if checks[name].p * tested < LEVEL]:
        # A missing grouping or exposure makes the other p-values too small, so it need not be as clear.
        of_design = [name for name in problems if checks[name].depth == Depth.DESIGN]
        first = min(clear + of_design, key=lambda name: (checks[name].depth, checks[name].p))
        others = [name for name in clear if name != first]
        also = f" Once that is mended, look again at {_checks(others)}." if others else ""
        finding = checks[first].reading.split(". ")[0].rstrip(".")
        return Conclusion(f"The model has a problem. {finding}.{also}", checks[first].next_step, False)
    sentences = [f"No {'clear ' * bool(problems)}problem shows in {plural(tested, 'check')}."]
    for names, words in (
        (problems, "what shows in {} is weak enough to be chance among so many."),
        (named("small"), "the misfit found by {} is small."),
        (named("allowed for"), "the estimates and their errors hold despite what shows in {}."),
    ):
        if names:
            sentences.append(capital(words.format(_checks(names))))
    return Conclusion(" ".join(sentences))


def _checks(names: list[str]) -> str:
    return f"the {listing([*map(quote, names)], len(names))} check{'s' * (len(names) > 1)}"
