"""A piece of advice as a value: its words, and the changes to the fit that they ask for."""

from collections.abc import Mapping
from typing import Any

from countfit.phrases import listing


class Step(str):
    """What to do next, in words. `Fit.update` applies it.

    Attributes
    ----------
    changes : dict
        The arguments of `Fit.update` that take this step. It is empty where no refit is called for.

    Examples
    --------
    >>> m = cf.fit("breaks ~ wool * tension", cf.datasets.load("warpbreaks"), family="poisson")
    >>> m.check()["dispersion"].next_step.changes
    {'family': 'negbin'}
    """

    changes: dict[str, Any]

    def __new__(cls, text: str, **changes: Any) -> "Step":
        step = super().__new__(cls, text)
        step.changes = changes
        return step

    def within(self, before: str = "", after: str = "") -> "Step":
        """The same step, with other sentences around it."""
        return Step(" ".join(filter(None, [before, self, after])), **self.changes)


NOTHING_TO_DO = Step("Nothing to do.")


def using(**options: Any) -> Step:
    """The step of setting these options. None leaves one out."""
    text = f"use {spelt({name: value for name, value in options.items() if value is not None})}"
    gone = " and ".join(f"{name}=" for name, value in options.items() if value is None)
    return Step(f"{text} in place of {gone}" if gone else text, **options)


def adding(term: str, *replaced: str) -> Step:
    """The step of adding a term to the formula, perhaps in place of others."""
    if replaced:
        formula = f"{' - '.join(['. ~ .', *replaced])} + {term}"
        return Step(f"write {term} in place of {listing(replaced)}", formula=formula)
    return Step(f"add {term} to the formula", formula=f". ~ . + {term}")


def spelt(options: Mapping[str, Any]) -> str:
    return " with ".join(f"{name}={value!r}" for name, value in options.items())
