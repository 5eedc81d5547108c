"""`Fit`: the result of a fit. Each method hands its work to the layer that knows how."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from countfit.arguments import require_choice, require_level, require_positive, require_seed
from countfit.data.labels import index_of
from countfit.diagnostics.checks import run_checks
from countfit.diagnostics.residuals import influence_table, residual_column
from countfit.families import Family
from countfit.inference import advice, by_row, groups
from countfit.inference.analysis import Analysis
from countfit.inference.errors.covariance import ModelBased
from countfit.inference.errors.estimators import coefficient_covariance, errors_of, standard_errors
from countfit.inference.intervals import coefficient_table
from countfit.inference.margins import Margins
from countfit.inference.notes import notes_of
from countfit.inference.ratios import ratio_table
from countfit.inference.results import ResultTable
from countfit.inference.rsquared import pseudo_r_squared
from countfit.inference.term_tests import ANOVA_TYPES, anova
from countfit.inference.variation import group_sd, group_variation
from countfit.present import printout, sentences
from countfit.present.checks import Checks
from countfit.present.document import Document, Lines, Shown
from countfit.present.equation import equation
from countfit.present.summary import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit(Shown):
    """A fitted model. Print it for the model, its rate ratios and its notes."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis  # for countfit's own modules
        self.formula: str = analysis.design.spec.formula.text
        self.title = printout.model_title(analysis)
        self.options = dict(analysis.request.options)  # those that `fit` was given
        self.reason = analysis.request.reason  # why family="auto" chose as it did
        self.nobs = analysis.nobs
        self.group_sd = group_sd(analysis.fitted)
        self.iterations = analysis.iterations
        self.passes = analysis.passes  # that the fit made over a Dask table
        self.dropped = dict(analysis.design.totals.dropped)  # how many rows were left out, by reason
        self._coefficients = analysis.coefficients
        self.absorbed_levels = {levels.name: len(levels) for levels in analysis.design.absorbed}

    @property
    def _terms(self) -> pd.Index:
        return index_of(self._coefficients.names, "term")

    def _table(self, level: float, interval: str | None) -> ResultTable:
        require_choice("interval", interval, (None, "profile", "wald"))
        return coefficient_table(self.analysis, require_level(level), interval)

    def _margins(self, level: float) -> Margins:
        return Margins(self.analysis, require_level(level))

    # The estimates

    @property
    def coef(self) -> pd.Series:
        """NaN where a column is aliased, and infinite where it is separated."""
        return pd.Series(self._coefficients.values.copy(), self._terms, name="estimate", copy=False)

    @property
    def se(self) -> pd.Series:
        return pd.Series(standard_errors(self.analysis).copy(), self._terms, name="se", copy=False)

    @property
    def vcov(self) -> pd.DataFrame:
        return pd.DataFrame(coefficient_covariance(self.analysis), self._terms, self._terms)

    @property
    def family(self) -> Family:
        """The family, with its parameters as estimated."""
        return self.analysis.scaled_family

    @property
    def df_resid(self) -> int:
        return self.analysis.df_resid

    @property
    def loglik(self) -> float:
        return self.analysis.loglik

    @property
    def aic(self) -> float:
        return self.analysis.aic

    @property
    def bic(self) -> float:
        return self.analysis.bic

    @property
    def deviance(self) -> float:
        return self.analysis.deviance

    @property
    def null_deviance(self) -> float:
        return self.analysis.null_deviance

    @property
    def dispersion(self) -> float:
        """Pearson's statistic over its degrees of freedom."""
        return self.analysis.dispersion

    @property
    def notes(self) -> list[str]:
        """What was dropped, aliased, separated, chosen or doubtful."""
        return list(notes_of(self.analysis))

    # Tables

    def coefficients(self, level: float = 0.95, interval: str | None = None) -> pd.DataFrame:
        """Estimates, errors, tests and intervals. `interval` is "profile" or "wald"."""
        return self._table(level, interval).frame()

    def rate_ratios(
        self, per: float | Mapping[str, float] | None = None, level: float = 0.95, interval: str | None = None
    ) -> pd.DataFrame:
        """exp(coefficient) with its interval and percent change. `per={"age": 10}` gives it for 10 units."""
        return ratio_table(self.analysis, self._table(level, interval), per).frame()

    def anova(self, type: int = 2) -> pd.DataFrame:
        """A test of each term: after the earlier terms (1), or after all that do not contain it (2)."""
        require_choice("type", type, ANOVA_TYPES)
        return anova(self.analysis, type).frame()

    def r2(self) -> pd.Series:
        """Pseudo R-squared, by several definitions."""
        return pseudo_r_squared(self.analysis)

    def contrast(self, a: Any, b: Any, level: float = 0.95) -> pd.DataFrame:
        """The expected response in scenario `a` minus and over that in `b`.

        A scenario is a dict of values. Predictors that it leaves out keep each row's own value.
        """
        return self._margins(level).contrast(a, b).frame()

    def marginal_effects(
        self, variables: str | Sequence[str] | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The average slope of the expected response, or its difference from a factor's reference level."""
        wanted = [variables] if isinstance(variables, str) else variables
        return self._margins(level).marginal_effects(wanted).frame()

    def adjusted_means(self, factor: str, scale: str = "response", level: float = 0.95) -> pd.DataFrame:
        """The average expected response, or "rate", if every row had each level in turn."""
        return self._margins(level).adjusted_means(factor, scale).frame()

    def pairwise(self, factor: str, scale: str = "response", level: float = 0.95) -> pd.DataFrame:
        """The ratio of each pair of adjusted means; `p_holm` allows for their number."""
        return self._margins(level).pairwise(factor, scale).frame()

    def absorbed_effects(self) -> dict[str, pd.Series]:
        """Each factor's effects. The first holds the intercept; the others are zero at their first level."""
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
        DataFrame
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
        DataFrame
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
        """`group_sd` with its interval, and the test against no grouping."""
        return group_variation(self.analysis, require_level(level)).frame()

    # Results for each row

    def predict(self, new: Any = None, scale: str = "response", groups: str = "conditional") -> pd.Series:
        """One value for each row, missing where a predictor is.

        scale: "response", "link", "rate" (per unit of exposure), or a part: "count", "zero", "dispersion".
        groups: with a random intercept, "conditional" on each known group or "average" over groups.
        """
        return by_row.predicted_values(self.analysis, new, scale, groups)

    def predictions(
        self, new: Any = None, scale: str = "response", level: float = 0.95, groups: str = "conditional"
    ) -> pd.DataFrame:
        """Predictions with errors and intervals; on the response scale, also limits for a new count."""
        return by_row.prediction_table(self.analysis, new, scale, level, groups)

    def probabilities(
        self, new: Any = None, counts: int | Iterable[int] = range(11), groups: str = "conditional"
    ) -> pd.DataFrame:
        """P(Y = k), with a row for each row and a column for each count."""
        return by_row.probability_table(self.analysis, new, counts, groups)

    def residuals(self, kind: str | None = None, seed: int = 0) -> pd.Series:
        """Of kind "response", "pearson", "deviance", "standardized" or "quantile".

        By default deviance residuals, or Pearson's for a model that has no deviance.
        """
        return residual_column(self.analysis, kind, seed)

    def influence(self) -> pd.DataFrame:
        """Each row's leverage and Cook's distance."""
        return influence_table(self.analysis)

    def simulate(self, n: int = 1, seed: int = 0, new: Any = None) -> pd.DataFrame:
        """`n` new responses for each row, a column for each simulation."""
        return by_row.simulation_table(self.analysis, new, n, seed)

    # Words, pictures and files

    def document(self) -> Document:
        return printout.overview(self.analysis)

    def summary(self, dispersion: float | None = None) -> Document:
        """The table that R prints. With `dispersion`, model-based errors at that value."""
        errors = errors_of(self.analysis)
        if dispersion is not None:
            errors = ModelBased(require_positive("dispersion", dispersion)).errors(self.analysis)
        return summary(self.analysis, errors, dispersion or self.analysis.scale)

    def explain(self, level: float = 0.95) -> Document:
        """Each effect as a sentence."""
        return Document([Lines(sentences.explain(self.analysis, require_level(level)), bullets=True)])

    def equation(self, format: str = "text", digits: int = 4) -> str:
        """The fitted model as "text" or "latex"."""
        return equation(self.analysis, format, digits)

    def check(self, seed: int = 0) -> Checks:
        """Can this model be trusted, and if not, what next?

        Parameters
        ----------
        seed : int
            For the checks that simulate.

        Returns
        -------
        Checks
            A mapping of checks by name, with one `verdict` and the best `next_step`.

        Examples
        --------
        >>> m = cf.fit("breaks ~ wool * tension", cf.datasets.load("warpbreaks"), family="poisson")
        >>> print(m.check().next_step)
        Use family='negbin', or else use family='auto'.
        """
        return Checks(run_checks(self.analysis, require_seed(seed)))

    def update(self, step: str | Mapping[str, Any] | None = None, /, **options: Any) -> "Fit":
        """Fit a changed model to the same data.

        Parameters
        ----------
        step : Step, str or mapping, optional
            A `next_step` from `check`, or a note that gives advice; or a formula, in which "." stands for
            what that side had before; or a mapping of options.
        **options
            Arguments of `fit` to change, `formula` and `data` among them. None leaves an option out. In the
            formula of a part that the model has already, "." stands for its terms.

        Returns
        -------
        Fit
            The new fit. This one stays as it is.

        Examples
        --------
        >>> m = cf.fit("breaks ~ wool + tension", cf.datasets.load("warpbreaks"), family="poisson")
        >>> m.update(". ~ . + wool:tension").formula
        'breaks ~ wool + tension + wool:tension'
        >>> m.update(m.check()["dispersion"].next_step).family.name
        'negbin'
        """
        return Fit(advice.update(self.analysis, step, options))

    # These three import on first use, since matplotlib and jinja2 take half a second to load.

    def plot(self, kind: str = "diagnostics", *, ax: Any = None, **options: Any) -> "Figure":
        """Draw one of the plots that `countfit.plots.kinds.KINDS` names, and return its figure."""
        from countfit.plots.kinds import figure

        return figure({"": self.analysis}, kind, ax, **options)

    def report(self, path: str | PathLike[str], **options: Any) -> Path:
        """Write one self-contained HTML file."""
        from countfit.report.sections import write_report

        return write_report(self.analysis, path, **options)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the model, without the data, as JSON. `countfit.load` reads it."""
        from countfit.storage import save

        return save(self.analysis, path)
