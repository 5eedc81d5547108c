"""The option `unseen`: what a row gets when it has a level that the model was not fitted to."""

import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from countfit.arguments import require_choice
from countfit.data.arrays import Array
from countfit.data.columns import level_name
from countfit.data.frame import Frame
from countfit.design.block import Block
from countfit.design.design import Design
from countfit.design.encode import encode
from countfit.design.evaluate import grouping
from countfit.design.formula import columns_in, crossing
from countfit.design.syntax import Name
from countfit.design.unseen import new_groups, unseen_rows, with_level_codes
from countfit.errors import CountfitWarning, RowError
from countfit.inference.analysis import Analysis
from countfit.inference.known_levels import Columns, Combine, KnownLevels, level_exposures
from countfit.model.fitted import FittedModel
from countfit.phrases import listing, plural, quote

POLICIES = (None, "error", "missing", "average")
MOST_EXAMPLES = 3
ADVICE = "To predict the other rows anyway, give unseen='missing' or unseen='average'."


@dataclass(frozen=True)
class Touched:
    """Rows with new levels. Those of several blocks add up."""

    rows: int = 0
    guessed: int = 0  # those that a random term does not account for
    examples: tuple[tuple[str, str], ...] = ()  # factors, with new levels

    def __add__(self, other: "Touched") -> "Touched":
        examples, seen = [], Counter[str]()
        for name, level in dict.fromkeys(self.examples + other.examples):
            seen[name] += 1
            examples += [(name, level)] * (seen[name] <= MOST_EXAMPLES)
        return Touched(self.rows + other.rows, self.guessed + other.guessed, tuple(examples))


@dataclass(frozen=True)
class Unseen:
    """A policy for new levels. Without one, they are errors for factors and averaged for random terms."""

    fitted: FittedModel
    policy: str | None
    known: KnownLevels
    uses_groups: bool = True

    @staticmethod
    def of(analysis: Analysis, policy: str | None, uses_groups: bool = True) -> "Unseen":
        require_choice("unseen", policy, POLICIES)
        exposures = level_exposures(analysis) if policy == "average" else {}
        return Unseen(analysis.fitted, policy, KnownLevels(analysis.fitted, exposures), uses_groups)

    @property
    def is_lenient(self) -> bool:
        return self.policy in ("missing", "average")

    def encode(self, design: Design, frame: Frame) -> Block:
        if self.is_lenient:
            return encode(design, with_level_codes(design, frame))
        try:
            for term in design.random if self.policy == "error" and self.uses_groups else ():
                if len(rows := np.flatnonzero(new_groups(term, frame))):
                    term.levels.codes(grouping(term.grouping, frame.take(rows)), frame.take(rows))
            return encode(design, frame)
        except RowError as error:
            if not any(own.any() for own in self._marks(with_level_codes(design, frame), True).values()):
                raise
            raise RowError(error.problem, error.positions, error.total, f"{error.remedy} {ADVICE}") from None

    def _marks(self, frame: Frame, with_groups: bool) -> dict[str, Array]:
        terms = self.fitted.design.random if with_groups and self.uses_groups else ()
        groups = {term.levels.name: new_groups(term, frame) for term in terms}
        return groups | unseen_rows(self.fitted.design, frame)

    def rows(self, frame: Frame, with_groups: bool = True) -> Array:
        """Which rows have a new level."""
        marks = self._marks(frame, with_groups).values()
        return reduce(np.logical_or, marks, np.zeros(len(frame), dtype=bool))

    def touched(self, block: Block) -> Touched:
        frame, spec, examples = block.frame, self.fitted.design.spec, []
        for name, marks in self._marks(frame, True).items():
            if not marks.any():  # as when new data leave the groups out
                continue
            columns = columns_in([(spec.groupings | spec.variables)[name]])
            own = grouping(crossing([*map(Name, columns)]), frame.take(np.flatnonzero(marks)[:100]))
            codes = list(dict.fromkeys(own.codes.tolist()))[:MOST_EXAMPLES]
            examples += [(name, level_name(own.levels[code])) for code in codes]
        return Touched(int(self.rows(frame).sum()), int(self.rows(frame, False).sum()), tuple(examples))

    def notes(self, touched: Touched) -> list[str]:
        if not touched.rows:
            return []
        examples = listing([f"{quote(level)} in {name}" for name, level in touched.examples], 6)
        outcome = "no prediction" if self.policy == "missing" else "the average over groups"
        if self.policy == "average" and touched.guessed:
            weights = "exposure" if self.fitted.design.spec.is_per_unit("rate") else "rows"
            how = f"weighted by their {weights}" if self.known.exposures else "with equal weights"
            outcome = f"the average over the fitted levels, {how}"
        has, gets = ("has", "gets") if touched.rows == 1 else ("have", "get")
        return [
            f"{plural(touched.rows, 'row')} {has} a level that the model was not fitted to (such as "
            f"{examples}), and {gets} {outcome}."
        ]

    def warn(self, touched: Touched, depth: int) -> None:
        """A table's notes do not print with it. A random term's new groups are no cause for a warning."""
        for note in self.notes(touched) if touched.guessed or self.policy == "missing" else ():
            warnings.warn(note, CountfitWarning, stacklevel=depth + 1)

    def apply(self, function: Columns, combine: Combine, block: Block) -> Iterable[Array]:
        """The function's columns, with the policy's results in the rows that have new levels."""
        if not (self.is_lenient and (rows := self.rows(block.frame, self.policy == "missing")).any()):
            return function(block)
        found = np.where(rows, np.nan, list(function(block)))
        if self.policy == "average":
            self.known.fill(found, function, combine, block, np.flatnonzero(rows))
        return found
