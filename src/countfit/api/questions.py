"""The methods of `Fit` that test its coefficients and compare its means."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from countfit.arguments import require_choice, require_level
from countfit.inference.analysis import Analysis
from countfit.inference.hypotheses import hypothesis_table
from countfit.inference.margins import Margins
from countfit.inference.prevented import prevented_table
from countfit.inference.term_tests import ANOVA_TYPES, anova
from countfit.present.frames import labelled


class Questions:
    """Each table has its method in `attrs["method"]`, and the reason for any NaN in `attrs["notes"]`."""

    analysis: Analysis

    def anova(self, type: int = 2) -> pd.DataFrame:
        """Test each term, by its deviance or, with robust errors, by Wald's test.

        Parameters
        ----------
        type : {1, 2, 3}
            1 tests a term after the earlier terms, and 2 after all that do not contain it. 3 tests it after
            all others, averaged equally over the levels of the factors and 0/1 columns that it interacts
            with, so that no reference level matters. Other numbers that it interacts with are at zero.

        Returns
        -------
        pandas.DataFrame
            By term: `df`, `statistic` and `p`, and `deviance` unless the errors are robust.

        Examples
        --------
        >>> m = cf.fit("breaks ~ wool * tension", cf.datasets.load("warpbreaks"), family="poisson")
        >>> m.anova(type=3)["statistic"].round(1).tolist()
        [11.7, 63.3, 28.1]
        """
        require_choice("type", type, ANOVA_TYPES)
        return labelled(self.analysis, anova(self.analysis, type))

    def hypothesis(self, *hypotheses: str | Iterable[str], level: float = 0.95) -> pd.DataFrame:
        """Test linear equations in the coefficients, one by one and together, by Wald's test.

        Parameters
        ----------
        *hypotheses : str or list of str
            Such as "a = b" or "c + 2 * d = 1", with names as `coef` has them, in backticks or not. With no
            "=" the right side is 0, and "a = b = 0" is two equations.
        level : float
            The level of the intervals.

        Returns
        -------
        pandas.DataFrame
            For each equation, its left side less its right: `estimate`, `se`, `statistic`, `p`, `lower` and
            `upper`. The last row, `joint`, has the chi-squared or F statistic for all of them, on `df`
            degrees of freedom. What the data do not determine is NaN.

        Examples
        --------
        >>> m = cf.fit("breaks ~ wool + tension", cf.datasets.load("warpbreaks"), family="poisson")
        >>> m.hypothesis("tension[T.M] = tension[T.L]", "wool[T.B] = 0")["statistic"].round(2).tolist()
        [-5.33, -3.99, 44.38]
        """
        return hypothesis_table(self.analysis, hypotheses, require_level(level)).frame()

    def contrast(
        self,
        a: Any,
        b: Any,
        level: float = 0.95,
        *,
        scale: str | None = None,
        per: float | None = None,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        population: Any = None,
    ) -> pd.DataFrame:
        """The expected response in scenario `a` minus and over that in `b`.

        Parameters
        ----------
        a, b : dict or one row of a data frame
            Values of predictors. Those that are left out keep each row's own value. A rate needs no exposure.
        level, scale, per, by, at, population
            As in `adjusted_means`.

        Returns
        -------
        pandas.DataFrame
            The rows `difference` and `ratio`, with `estimate`, `se`, `statistic`, `p`, `lower` and `upper`.

        Examples
        --------
        >>> m = cf.fit("incidents ~ period", cf.datasets.load("ships"), exposure="service")
        >>> m.contrast({"period": "p75"}, {"period": "p60"}, per=1000)["estimate"].round(2).tolist()
        [0.96, 1.35]
        """
        margins = Margins(self.analysis, require_level(level), scale, per, by, at, population)
        return labelled(self.analysis, margins.contrast(a, b))

    def marginal_effects(
        self,
        variables: str | Sequence[str] | None = None,
        level: float = 0.95,
        *,
        scale: str | None = None,
        per: float | None = None,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        population: Any = None,
    ) -> pd.DataFrame:
        """The average slope of the expected response, or its difference from a factor's reference level.

        Parameters
        ----------
        variables : str or list of str, optional
            By default every predictor. A 0/1 column gets the difference between 1 and 0.
        level, scale, per, by, at, population
            As in `adjusted_means`.

        Returns
        -------
        pandas.DataFrame
            By any `by` and term: `estimate`, `se`, `statistic`, `p`, `lower` and `upper`.

        Examples
        --------
        >>> m = cf.fit("art ~ ment * fem", cf.datasets.load("biochemists"), family="poisson")
        >>> m.marginal_effects("ment", by="fem")["estimate"].round(3).tolist()
        [0.046, 0.039]
        """
        margins = Margins(self.analysis, require_level(level), scale, per, by, at, population)
        return labelled(self.analysis, margins.marginal_effects(variables))

    def adjusted_means(
        self,
        factor: str,
        scale: str | None = None,
        level: float = 0.95,
        *,
        per: float | None = None,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        population: Any = None,
    ) -> pd.DataFrame:
        """The average expected response if every row had each level in turn.

        Parameters
        ----------
        factor : str
            A factor, a 0/1 column, or a number for which `at` lists values.
        scale : {"response", "rate"}, optional
            A rate is the total expected response over the total exposure. It is the default with `per`.
        level : float
            The level of the intervals.
        per : float, optional
            Multiplies means and differences, as for rates per 100,000.
        by : str or list of str, optional
            Factors to repeat the table for. Every row is set to each of their levels.
        at : dict, optional
            Values to hold predictors at. A list of values repeats the table for each.
        population : table, optional
            Rows to average over in place of those fitted, such as a standard population. It needs the
            predictors that are not set. For a rate its rows are weighted by the model's exposure column,
            or equally if it has none. The model's `weights` and `frequency` columns count if it has them.

        Returns
        -------
        pandas.DataFrame
            By any `by` and level: `estimate`, `se`, `lower` and `upper`.

        Examples
        --------
        >>> m = cf.fit("incidents ~ period + year", cf.datasets.load("ships"), exposure="service")
        >>> standard = {"year": ["y60", "y65", "y70"], "service": [200, 500, 300]}
        >>> m.adjusted_means("period", per=1000, population=standard)["estimate"].round(2).tolist()
        [2.56, 3.65]
        """
        margins = Margins(self.analysis, require_level(level), scale, per, by, at, population)
        return labelled(self.analysis, margins.adjusted_means(factor))

    def pairwise(
        self,
        factor: str,
        scale: str | None = None,
        level: float = 0.95,
        *,
        compare: str = "ratio",
        per: float | None = None,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        population: Any = None,
    ) -> pd.DataFrame:
        """Compare each pair of adjusted means.

        Parameters
        ----------
        factor, scale, level, per, by, at, population
            As in `adjusted_means`.
        compare : {"ratio", "difference"}
            The rows are named like "b / a" or "b - a".

        Returns
        -------
        pandas.DataFrame
            By any `by` and pair: `estimate`, `se`, `statistic`, `p`, `lower`, `upper`, and `p_holm`, which
            allows for the number of pairs within each level of `by`.

        Examples
        --------
        >>> m = cf.fit("breaks ~ wool * tension", cf.datasets.load("warpbreaks"))
        >>> m.pairwise("wool", by="tension", compare="difference")["estimate"].round(1).tolist()
        [-5.8, -16.3, 4.8]
        """
        margins = Margins(self.analysis, require_level(level), scale, per, by, at, population)
        return labelled(self.analysis, margins.pairwise(factor, compare))

    def prevented(
        self, without: str | Sequence[str] | Mapping[str, Any], level: float = 0.95
    ) -> pd.DataFrame:
        """The events that an intervention prevented, in the rows that it applies to.

        `plot("counterfactual", without=...)` draws them.

        Parameters
        ----------
        without : str, list of str or dict
            The intervention. A column is set to 0 or False, and a term such as "treated:post" is taken out
            with those that contain it. A dict gives values, such as {"period": "before"}.
        level : float
            The level of the intervals.

        Returns
        -------
        pandas.DataFrame
            The totals `observed`, `fitted` and `without`; `prevented`, which is `without` less `fitted` and
            is negative if events rose; and the `ratio` of `fitted` to `without`.

        Examples
        --------
        >>> m = cf.fit("y ~ treated_period | subject", cf.datasets.load("epilepsy"))
        >>> m.prevented("treated_period")["estimate"].round(2).to_dict()
        {'observed': 987.0, 'fitted': 987.0, 'without': 1184.32, 'prevented': 197.32, 'ratio': 0.83}
        """
        return prevented_table(self.analysis, without, require_level(level)).frame()
