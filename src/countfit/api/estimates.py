"""The properties and methods of `Fit` that give what it estimated."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from countfit.arguments import require_choice, require_level
from countfit.data.labels import index_of
from countfit.families import Family
from countfit.inference import groups
from countfit.inference.analysis import Analysis
from countfit.inference.errors.estimators import coefficient_covariance, standard_errors
from countfit.inference.intervals import coefficient_table
from countfit.inference.rating import rating_table
from countfit.inference.ratios import ratio_table
from countfit.inference.results import ResultTable
from countfit.inference.rsquared import pseudo_r_squared
from countfit.inference.shapes import ratio_along_smooths
from countfit.inference.smooths import smooth_table
from countfit.inference.variation import group_variation
from countfit.present.frames import labelled, with_level_labels


class Estimates:
    """Coefficients, figures of fit, and tables of smooths and groups."""

    analysis: Analysis

    @property
    def _terms(self) -> pd.Index:
        return index_of(self.analysis.coefficients.names, "term")

    def _table(self, level: float, interval: str | None) -> ResultTable:
        require_choice("interval", interval, (None, "profile", "wald"))
        return coefficient_table(self.analysis, require_level(level), interval)

    @property
    def coef(self) -> pd.Series:
        """The coefficients, on the link's scale. One that the data do not determine is NaN.

        One is infinite where the likelihood rises without end, as for a level with no events.
        """
        return pd.Series(self.analysis.coefficients.values.copy(), self._terms, name="estimate", copy=False)

    @property
    def se(self) -> pd.Series:
        """The standard errors of the coefficients."""
        return pd.Series(standard_errors(self.analysis).copy(), self._terms, name="se", copy=False)

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients."""
        return pd.DataFrame(coefficient_covariance(self.analysis), self._terms, self._terms)

    @property
    def family(self) -> Family:
        """The family as estimated, with its `name`, `link` and `parameters`, such as `theta`."""
        return self.analysis.scaled_family

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom: observations less coefficients."""
        return self.analysis.df_resid

    @property
    def edf(self) -> float:
        """The effective number of coefficients. Smooths and random effects count as far as they are free."""
        fitted = self.analysis.fitted
        return self.analysis.coefficient_count + fitted.posterior.effective_count(
            fitted.covariance, fitted.layout.width
        )

    @property
    def loglik(self) -> float:
        """The log-likelihood. It is NaN for a quasi family, as are `aic` and `bic`."""
        return self.analysis.loglik

    @property
    def aic(self) -> float:
        """Akaike's criterion, counting every estimated parameter. Lower is better."""
        return self.analysis.aic

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. Lower is better."""
        return self.analysis.bic

    @property
    def deviance(self) -> float:
        """The residual deviance. It is NaN unless the model is a generalized linear one."""
        return self.analysis.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with no predictors."""
        return self.analysis.null_deviance

    @property
    def dispersion(self) -> float:
        """Pearson's ratio: the variance around the fitted means over what the family expects."""
        return self.analysis.dispersion

    def coefficients(self, level: float = 0.95, interval: str | None = None) -> pd.DataFrame:
        """The coefficients on the link's scale, with their errors, tests and intervals.

        Parameters
        ----------
        level : float
            The level of the intervals.
        interval : {None, "profile", "wald"}
            By default, profile-likelihood intervals where errors are model-based and the model is small
            enough, and otherwise Wald's: the estimate plus and minus a multiple of its error.

        Returns
        -------
        pandas.DataFrame
            By term: `estimate`, `se`, `statistic`, `p`, `lower` and `upper`.

        Examples
        --------
        >>> m = cf.fit("breaks ~ wool", cf.datasets.load("warpbreaks"), family="poisson")
        >>> m.coefficients().loc["wool[T.B]", ["estimate", "lower", "upper"]].round(3).tolist()
        [-0.206, -0.307, -0.105]
        """
        return self._table(level, interval).frame()

    def rate_ratios(
        self, per: float | Mapping[str, float] | None = None, level: float = 0.95, interval: str | None = None
    ) -> pd.DataFrame:
        """How many times as high the expected count is for each level or unit: exp(coefficient).

        With a logit link these are odds ratios. Links that have no ratios are refused.

        Parameters
        ----------
        per : float or dict, optional
            The step of numeric predictors. `{"age": 10}` gives the ratio for 10 years more.
        level, interval
            As in `coefficients`.

        Returns
        -------
        pandas.DataFrame
            The columns of `coefficients`, with `percent_change` and each ratio's `meaning`, and a row for
            each reference level. Tests and intervals are worked out on the log scale.

        Examples
        --------
        >>> m = cf.fit("art ~ ment", cf.datasets.load("biochemists"), family="poisson")
        >>> float(m.rate_ratios(per={"ment": 10}).loc["ment", "estimate"].round(2))
        1.3
        """
        return ratio_table(self.analysis, self._table(level, interval), per).frame()

    def r2(self) -> pd.Series:
        """How much the model explains, by several definitions of pseudo R-squared.

        Returns
        -------
        pandas.Series
            `deviance`, `mcfadden`, `cox_snell`, `nagelkerke` and their variants; NaN where the model lacks
            what one needs. Random terms add `marginal` (the fixed terms alone), `conditional` (with the
            groups) and each grouping's `share` of the variance.

        Examples
        --------
        >>> m = cf.fit("breaks ~ wool * tension", cf.datasets.load("warpbreaks"), family="poisson")
        >>> float(m.r2()["deviance"].round(2))
        0.39
        """
        return pseudo_r_squared(self.analysis)

    def rate_table(self, base: str | Mapping[str, Any] | None = None, level: float = 0.95) -> pd.DataFrame:
        """A rating table: each level's relativity, beside the experience that it rests on.

        A relativity is the rate if every row had the level, over that if every row had the base level. For a
        factor that only multiplies the mean, it is the rate ratio. Factors that interact also get a row for
        each combination of their levels. The first row has the base rate.

        Parameters
        ----------
        base : "exposure" or dict, optional
            "exposure" takes each factor's level with the most exposure, and a dict names levels by factor.
            By default, the model's reference levels.
        level : float
            The level of the intervals, which are Wald's on the log scale, as in `pairwise`.

        Returns
        -------
        pandas.DataFrame
            Indexed by factor and level, with `rows`, `exposure`, `observed`, `expected`, `estimate`, `lower`
            and `upper`. `attrs["notes"]` says if the expected and observed totals differ. `countfit.show`
            prints it with its notes, and `countfit.write` saves it for Excel.

        Examples
        --------
        >>> m = cf.fit("incidents ~ ship + period", cf.datasets.load("ships"), exposure="service")
        >>> m.rate_table(base="exposure").loc["ship", "estimate"].round(2).to_dict()
        {'A': 1.99, 'B': 1.0, 'C': 1.0, 'D': 1.74, 'E': 3.19}
        """
        return with_level_labels(self.analysis, *rating_table(self.analysis, base, require_level(level)))

    def smooths(self) -> pd.DataFrame:
        """How curved each smooth is, and whether it differs from no effect at all.

        Returns
        -------
        pandas.DataFrame
            A row for each smooth, or for each level of its `by` factor. `edf` is its effective degrees of
            freedom, which is 1 for a straight line. `statistic` and `p` test the whole curve against a flat
            one.

        Examples
        --------
        >>> m = cf.fit("totabund ~ s(depth_km)", cf.datasets.load("fishing"), exposure="sweptarea")
        >>> list(m.smooths().index), bool(m.smooths().loc["s(depth_km)", "p"] < 0.001)
        (['s(depth_km)'], True)
        """
        return labelled(self.analysis, smooth_table(self.analysis))

    def smooth_ratios(self, at: Any = None, reference: Any = None, level: float = 0.95) -> pd.DataFrame:
        """Ratios between points along each smooth, with all else the same.

        Parameters
        ----------
        at : dict, optional
            Values by variable, such as {"age": [30, 70]}. By default the curve's turning points, and values
            near the ends of the data. Smooths of variables that neither dict names are left out.
        reference : dict, optional
            The value to compare with, such as {"age": 50}. By default the median if `at` is given, and
            otherwise the point before.
        level : float
            Of the intervals.

        Returns
        -------
        DataFrame
            By smooth and comparison: `estimate`, `se`, `statistic`, `p`, `lower` and `upper`. A link that
            has no ratios gives differences. For `s(x, by = z)` with a numeric z, each row is the effect of
            one more unit of z at that x.

        Examples
        --------
        >>> m = cf.fit("totabund ~ s(depth_km)", cf.datasets.load("fishing"), exposure="sweptarea")
        >>> m.smooth_ratios(at={"depth_km": [2, 4]}, reference={"depth_km": 1}).index.tolist()
        [('s(depth_km)', '2 / 1'), ('s(depth_km)', '4 / 1')]
        """
        return labelled(
            self.analysis, ratio_along_smooths(self.analysis, at, reference, require_level(level))
        )

    def absorbed_effects(self) -> dict[str, pd.Series]:
        """The effects of the factors after the bar in `y ~ x | a + b`, on the log scale.

        Returns
        -------
        dict of pandas.Series
            One for each factor. The first holds the intercept; the others are zero at their first level.

        Examples
        --------
        >>> m = cf.fit("y ~ treated_period | subject", cf.datasets.load("epilepsy"))
        >>> m.absorbed_effects()["subject"].idxmax()
        's49'
        """
        return groups.absorbed_effects(self.analysis.fitted)

    def random_intercepts(self, level: float = 0.95, grouping: str | None = None) -> pd.DataFrame:
        """Each group's predicted intercept: how far it lies from the average group, on the link's scale.

        Parameters
        ----------
        level : float
            The level of the intervals.
        grouping : str, optional
            One grouping to show. By default all are shown.

        Returns
        -------
        pandas.DataFrame
            `estimate`, `se`, `lower` and `upper`. It is indexed by level, or by grouping and level if there
            are several groupings. Those of a zero part have its prefix.

        Examples
        --------
        >>> m = cf.fit("count ~ mined + (1 | site) + (1 | spp)", cf.datasets.load("salamanders"))
        >>> len(m.random_intercepts()), len(m.random_intercepts(grouping="spp"))
        (30, 7)
        """
        return groups.effects_table(self.analysis.fitted, False, level, grouping).frame()

    def random_slopes(self, level: float = 0.95, grouping: str | None = None) -> pd.DataFrame:
        """How far each group's predicted slope lies from the average slope.

        Parameters
        ----------
        level : float
            The level of the intervals.
        grouping : str, optional
            One grouping to show. By default all are shown.

        Returns
        -------
        pandas.DataFrame
            `estimate`, `se`, `lower` and `upper`. It is indexed by level, or by grouping, term and level if
            the model has several random slopes.

        Examples
        --------
        >>> m = cf.fit("y ~ period + (1 + period | subject)", cf.datasets.load("epilepsy"))
        >>> len(m.random_slopes())
        59
        """
        return groups.effects_table(self.analysis.fitted, True, level, grouping).frame()

    def group_variation(self, level: float = 0.95) -> pd.DataFrame:
        """How much the groups of the random terms differ, on the link's scale.

        Parameters
        ----------
        level : float
            The level of the intervals.

        Returns
        -------
        pandas.DataFrame
            A row for each standard deviation and each correlation, with its interval and its test against
            zero. A model's only random intercept has the row `group_sd`.

        Examples
        --------
        >>> m = cf.fit("cbind(cases, size - cases) ~ period + (1 | herd)", cf.datasets.load("cattle"),
        ...            family="binomial")
        >>> float(m.group_variation().loc["group_sd", "estimate"].round(2))
        0.65
        """
        return labelled(self.analysis, group_variation(self.analysis, require_level(level)))
