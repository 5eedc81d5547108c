"""The errors that users see."""

from collections.abc import Sequence

from countfit.phrases import name_rows


class CountfitError(ValueError):
    """Something in the data, formula or options that the user can put right."""


class ConvergenceError(CountfitError):
    """The maximum of the likelihood was not reached, so there is no result to give."""


class InMemoryOnlyError(CountfitError):
    """The model cannot be fitted to a Dask table, but could be to the same rows in memory."""


class CountfitWarning(UserWarning):
    """Something was done to a result that the result itself does not show."""


class RowError(CountfitError):
    """An error about particular rows, kept in pieces so that several partitions' findings can merge."""

    def __init__(self, problem: str, positions: Sequence[int], total: int, remedy: str) -> None:
        super().__init__(problem, positions, total, remedy)
        self.problem, self.positions, self.total, self.remedy = problem, positions, total, remedy

    def __str__(self) -> str:
        return f"{self.problem} in {name_rows(self.positions, self.total)}. {self.remedy}"


class NoRowsError(CountfitError):
    """A file has a header and nothing else. Among other files, it can be skipped."""
