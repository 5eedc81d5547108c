"""The methods of `Fit` that work row by row: predictions, residuals and draws."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from countfit.api.validation import Validation
from countfit.diagnostics.residuals import influence_table, residual_column
from countfit.inference import by_row
from countfit.inference.analysis import Analysis


class RowResults:
    """Results for each row are on the index of the input."""

    analysis: Analysis

    def predict(
        self, new: Any = None, scale: str = "response", groups: str = "conditional", unseen: str | None = None
    ) -> pd.Series:
        """One value for each row, missing where a predictor is.

        Parameters
        ----------
        new : data frame, optional
            The rows to predict. By default, those that were fitted.
        scale : str
            "response", "link", "rate" (per unit of exposure), or a part: "count", "zero" or "dispersion".
        groups : str
            With random terms, "conditional" on each known group or "average" over groups.
        unseen : {None, "error", "missing", "average"}
            What a row gets if it has a level that the model was not fitted to. By default that is an error
            for a factor or an absorbed effect, and the average over groups for a random term. For a factor,
            "average" is the mean of the predictions at the fitted levels, weighted by their exposure. A
            `CountfitWarning` says how many rows were touched, and so does `attrs["unseen"]`.

        Returns
        -------
        pandas.Series
            On the index of `new`.

        Examples
        --------
        >>> m = cf.fit("breaks ~ wool", cf.datasets.load("warpbreaks"))
        >>> m.predict({"wool": ["A", "C"]}, unseen="average").round(1).tolist()
        [31.0, 28.1]
        """
        return by_row.predicted_values(self.analysis, new, scale, groups, unseen)

    def predictions(
        self,
        new: Any = None,
        scale: str = "response",
        level: float = 0.95,
        groups: str = "conditional",
        unseen: str | None = None,
    ) -> pd.DataFrame:
        """Predictions with errors and intervals; on the response scale, also limits for a new count.

        Parameters
        ----------
        new, scale, groups, unseen
            As in `predict`. The error and the limits of a factor's new level include the spread between its
            fitted levels.
        level : float
            The level of the intervals.

        Returns
        -------
        pandas.DataFrame
            With `estimate`, `se`, `lower` and `upper`, and perhaps `count_lower` and `count_upper`.

        Examples
        --------
        >>> m = cf.fit("breaks ~ wool", cf.datasets.load("warpbreaks"), family="poisson")
        >>> m.predictions({"wool": ["A"]}).loc[0, ["lower", "upper"]].round(1).tolist()
        [29.0, 33.2]
        """
        return by_row.prediction_table(self.analysis, new, scale, level, groups, unseen)

    def probabilities(
        self,
        new: Any = None,
        counts: int | Iterable[int] = range(11),
        groups: str = "conditional",
        unseen: str | None = None,
    ) -> pd.DataFrame:
        """P(Y = k), with a row for each row and a column for each count.

        Parameters
        ----------
        new, groups, unseen
            As in `predict`.
        counts : int or iterable of int
            The values of k.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> m = cf.fit("art ~ 1", cf.datasets.load("biochemists"), family="poisson")
        >>> m.probabilities(counts=[0, 1]).iloc[0].round(3).tolist()
        [0.184, 0.311]
        """
        return by_row.probability_table(self.analysis, new, counts, groups, unseen)

    def validate(
        self, new: Any, level: float = 0.95, groups: str = "conditional", unseen: str | None = None
    ) -> Validation:
        """How well the model predicts rows that it was not fitted to.

        Parameters
        ----------
        new : data frame
            Rows with the response and the predictors. Weights and frequencies count if it has their columns.
        level : float
            The level of the intervals for a new count, and for actual over expected.
        groups, unseen
            As in `predict`.

        Returns
        -------
        Validation
            Print it, or use its `scores`, `table(by=)` and `plot()`.

        Examples
        --------
        >>> d = cf.datasets.load("biochemists")
        >>> v = cf.fit("art ~ ment", d[::2], family="negbin").validate(d[1::2])
        >>> v.scores.index.tolist()
        ['log_score', 'deviance', 'actual_over_expected', 'gini', 'coverage']
        """
        return Validation(self.analysis, new, level, groups, unseen)

    def residuals(self, kind: str | None = None, seed: int = 0) -> pd.Series:
        """How far each fitted row lies from what the model expects.

        Parameters
        ----------
        kind : {None, "response", "pearson", "deviance", "standardized", "quantile"}
            By default deviance residuals, or Pearson's for a model that has no deviance. Quantile residuals
            are standard normal if the model is right, so they are the ones to plot.
        seed : int
            For quantile residuals, which are randomized.

        Returns
        -------
        pandas.Series
            NaN for rows that were not fitted.

        Examples
        --------
        >>> m = cf.fit("breaks ~ wool", cf.datasets.load("warpbreaks"), family="poisson")
        >>> m.residuals("response").head(2).round(1).tolist()
        [-5.0, -1.0]
        """
        return residual_column(self.analysis, kind, seed)

    def influence(self) -> pd.DataFrame:
        """How much each row steers the fit.

        Returns
        -------
        pandas.DataFrame
            `leverage` is the row's share in its own fitted value. `cooks_distance` is how far the
            coefficients would move without it; above 0.5 is a lot.

        Examples
        --------
        >>> m = cf.fit("breaks ~ wool", cf.datasets.load("warpbreaks"), family="poisson")
        >>> float(m.influence()["leverage"].sum().round(6))
        2.0
        """
        return influence_table(self.analysis)

    def simulate(self, n: int = 1, seed: int = 0, new: Any = None) -> pd.DataFrame:
        """Draw new responses from the fitted model. Random effects are drawn afresh.

        Parameters
        ----------
        n : int
            How many responses to draw for each row.
        seed : int
            The same seed gives the same draws.
        new : data frame, optional
            The rows to draw for. By default, those that were fitted.

        Returns
        -------
        pandas.DataFrame
            A column for each simulation.

        Examples
        --------
        >>> cf.fit("breaks ~ wool", cf.datasets.load("warpbreaks")).simulate(3).shape
        (54, 3)
        """
        return by_row.simulation_table(self.analysis, new, n, seed)
