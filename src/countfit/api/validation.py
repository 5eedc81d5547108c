"""`Validation`: how well a model predicts new rows."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from countfit.arguments import require_choice
from countfit.data.source import as_table
from countfit.inference.analysis import Analysis
from countfit.inference.holdout import Scorer
from countfit.inference.options import require_column_names
from countfit.inference.scores import by_column, by_rate, score, with_ratios
from countfit.phrases import quote
from countfit.present.document import Document, Shown
from countfit.present.frames import validation_document
from countfit.present.labels import labels_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Validation(Shown):
    """What `Fit.validate` returns. Print it for the scores, the totals by predicted rate, and notes.

    Attributes
    ----------
    scores : pandas.Series
        - `log_score`: the mean log probability of the observed counts. Higher is better.
        - `deviance`: the mean deviance, which judges only the expected values. Lower is better. It is the
          Poisson's for every family of counts, so that they compare, and the squared error for "gaussian".
        - `actual_over_expected`: the observed total over the expected one.
        - `gini`: how well the predicted rates rank the rows, by the ordered Lorenz curve. 0 is no better
          than one rate for all.
        - `coverage`: the share of counts within their limits. Whole numbers put it above the stated level.
    nobs : int
        How many observations were scored.
    notes : list of str
        On rows that were left out or had new levels.
    """

    def __init__(self, analysis: Analysis, new: Any, level: float, groups: str, unseen: str | None) -> None:
        self._analysis, self._source, self._level = analysis, as_table(new), level
        self._scorer = scorer = Scorer.of(analysis, self._source.names, level, groups, unseen)
        (self._scored,) = score([scorer], self._source)
        self.scores = pd.Series(self._scored.scores(), name="score")
        self.nobs = int(self._scored.totals["rows"].sum())
        self.notes = [*self._source.notes, *self._scored.notes(scorer)]
        for name in (analysis.design.spec.weights, analysis.design.spec.frequency):
            if name is not None and name not in self._source.names:
                self.notes.append(f"The new rows have no column {quote(name)}, so each counts once.")
        for name in analysis.design.spec.group_columns if groups == "conditional" else ():
            if name not in self._source.names:
                self.notes.append(f"The new rows have no column {quote(name)}, so its groups are averaged.")
        self.scores.attrs |= {"notes": self.notes, "unseen": self._scored.touched.rows}
        scorer.policy.warn(self._scored.touched, 3)

    def table(self, by: str | None = None) -> pd.DataFrame:
        """Actual over expected, by predicted rate or by any column.

        Parameters
        ----------
        by : str, optional
            A column of the new rows, in the model or not. Numbers with more than 20 values are cut into ten
            bands of about equal exposure. By default, such bands of the predicted rate, lowest first.

        Returns
        -------
        pandas.DataFrame
            With `rows`, `exposure`, `observed`, `expected`, and `actual_over_expected` with its `lower` and
            `upper` limits. An interval that leaves out 1 shows where the model is off.

        Examples
        --------
        >>> d = cf.datasets.load("quine")
        >>> cf.fit("Days ~ Eth", d[::2]).validate(d[1::2]).table(by="Sex")["rows"].to_dict()
        {'F': 40, 'M': 33}
        """
        require_column_names({"by": by})
        totals = (
            by_rate(self._scored.totals)
            if by is None
            else by_column(score([self._scorer], self._source, by)[0].totals, by)
        )
        return with_ratios(totals, self._level, self._scorer.spec.support.lowest < 0)

    def plot(self, kind: str | None = None, *, by: str | None = None, ax: Any = None) -> "Figure":
        """Draw the observed rates beside the predicted ones.

        Parameters
        ----------
        kind : {None, "lift", "calibration"}
            "lift" shows both rates in each band of `table`, and "calibration" one against the other. By
            default both are drawn, or with `by` the lift alone.
        by : str, optional
            As in `table`.
        ax : matplotlib axes, or a list of them, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> d = cf.datasets.load("biochemists")
        >>> len(cf.fit("art ~ ment", d[::2]).validate(d[1::2]).plot().axes)
        2
        """
        from countfit.plots.draw.validation import validation_figure  # late, as matplotlib is slow to load

        require_choice("kind", kind, (None, "lift", "calibration"))
        kinds = [kind] if kind else ["lift", "calibration"] if by is None else ["lift"]
        return validation_figure(self.table(by), labels_of(self._analysis), by, kinds, self._level, ax)

    def document(self, by: str | None = None) -> Document:
        """What it prints, with the table by this column."""
        return validation_document(
            self._analysis, self.scores, self.nobs, self._level, self.table(by), self.notes
        )
