"""What stands behind a `Fit`: the estimate, the call, and results that are worked out once.

Printing, plots, reports and saved files all read this. A loaded model starts with its results filled in.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from countfit.arguments import require_choice, require_level, require_seed
from countfit.data.arrays import Array
from countfit.data.lazy import cached_property
from countfit.data.table import Table
from countfit.diagnostics.check import Check
from countfit.diagnostics.checks import run_checks
from countfit.diagnostics.residuals import residual_quantiles
from countfit.inference.coefficients import Coefficients
from countfit.inference.covariance import Errors, find_errors, standard_errors
from countfit.inference.estimate import Estimate
from countfit.inference.groups import group_variation
from countfit.inference.intervals import coefficient_table
from countfit.inference.margins import Margins
from countfit.inference.notes import contradiction_notes, estimate_notes, movement_notes
from countfit.inference.parts import Part, describe_parts
from countfit.inference.results import ResultTable
from countfit.inference.term_tests import anova


@dataclass(eq=False)
class Workings:
    estimate: Estimate
    error_kind: str
    options: Mapping[str, Any]  # those that `fit` was given
    reason: str = ""  # why family="auto" chose as it did
    poisson: Coefficients | None = None  # the fit that it set aside
    data_notes: Sequence[str] = ()
    source: Table | None = None  # with all its columns
    passes: int = 0  # that the fit made over a Dask table
    tables: dict[tuple[float, str | None], ResultTable] = field(default_factory=dict)  # by level and interval
    group_tables: dict[float, ResultTable] = field(default_factory=dict)  # by level
    term_tests: dict[int, ResultTable] = field(default_factory=dict)  # by type
    sentences: dict[float, list[str]] = field(default_factory=dict)  # by level
    checks: dict[int, dict[str, Check]] = field(default_factory=dict)  # by seed

    @cached_property
    def errors(self) -> Errors:
        return find_errors(self.estimate, self.error_kind)

    @cached_property
    def se(self) -> Array:
        return standard_errors(self.estimate, self.errors.covariance)

    @cached_property
    def parts(self) -> list[Part]:
        return describe_parts(self.estimate)

    @cached_property
    def residual_quantiles(self) -> Array:
        return residual_quantiles(self.estimate)

    @property
    def choice_note(self) -> str:
        return self.reason and f"Chose {self.estimate.family.name} with {self.errors.method}. {self.reason}"

    @cached_property
    def notes(self) -> list[str]:
        estimate, errors = self.estimate, self.errors
        found = [
            *self.data_notes,
            self.choice_note,
            *estimate_notes(estimate, bool(self.reason)),
            *errors.notes,
        ]
        if self.poisson is not None:
            found += movement_notes(estimate, self.poisson, self.se)
        if not self.reason:
            found += contradiction_notes(estimate, errors.is_robust)
        return [note for note in found if note]

    def coefficients(self, level: float = 0.95, interval: str | None = None) -> ResultTable:
        require_choice("interval", interval, (None, "profile", "wald"))
        key = require_level(level), interval
        if key not in self.tables:
            self.tables[key] = coefficient_table(self.estimate, self.errors, *key)
        return self.tables[key]

    def group_variation(self, level: float = 0.95) -> ResultTable:
        if require_level(level) not in self.group_tables:
            self.group_tables[level] = group_variation(self.estimate, self.errors, level)
        return self.group_tables[level]

    def anova(self, kind: int) -> ResultTable:
        require_choice("type", kind, (1, 2))
        if kind not in self.term_tests:
            self.term_tests[kind] = anova(self.estimate, self.errors, kind)
        return self.term_tests[kind]

    def margins(self, level: float) -> Margins:
        return Margins(self.estimate, self.errors, require_level(level))

    def check(self, seed: int) -> dict[str, Check]:
        if require_seed(seed) not in self.checks:
            columns = self.source.names if self.source and self.source.in_memory else None
            self.checks[seed] = run_checks(self.estimate, self.errors.is_robust, columns, seed)
        return self.checks[seed]
