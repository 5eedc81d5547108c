"""`Fit`: the result of a fit. Each method hands its work to the layer that knows how."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from countfit.api.questions import Questions
from countfit.api.validation import Validation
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
from countfit.inference.notes import notes_of
from countfit.inference.rating import rating_table
from countfit.inference.ratios import ratio_table
from countfit.inference.results import ResultTable
from countfit.inference.rsquared import pseudo_r_squared
from countfit.inference.shapes import ratio_along_smooths
from countfit.inference.smooths import smooth_table
from countfit.inference.variation import group_sd, group_variation
from countfit.present import explanation, printout
from countfit.present.checks import Checks
from countfit.present.document import Document, Lines, Shown
from countfit.present.equation import equation
from countfit.present.frames import labelled, with_level_labels
from countfit.present.labels import labels_of
from countfit.present.summary import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit(Questions, Shown):
    """A fitted model, as `countfit.fit` returns it. Print it for the model, its rate ratios and its notes.

    Tables of estimates are data frames. Each has its method in `attrs["method"]`, and the reason for any NaN
    in `attrs["notes"]`; `countfit.show` prints both. Results for each row are on the index of the input.

    Attributes
    ----------
    formula, title : str
        The formula, and the kind of model in words.
    options : dict
        The options that `fit` was given.
    reason : str
        Why `family="auto"` chose as it did.
    nobs : int
        The number of observations used.
    dropped : dict
        How many rows were left out, by reason.
    group_sd : float
        The standard deviation of a model's only random intercept. `group_variation` has any others.
    absorbed_levels : dict
        The number of levels of each absorbed factor.
    iterations, passes : int
        The solver's steps, and the passes that it made over a Dask table.
    """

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

    # The estimates

    @property
    def coef(self) -> pd.Series:
        """The coefficients, on the link's scale. One that the data do not determine is NaN.

        One is infinite where the likelihood rises without end, as for a level with no events.
        """
        return pd.Series(self._coefficients.values.copy(), self._terms, name="estimate", copy=False)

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

    @property
    def notes(self) -> list[str]:
        """What a reader should know: what was dropped, chosen, not estimable or doubtful."""
        return list(notes_of(self.analysis))

    @property
    def labelled_notes(self) -> list[str]:
        """The notes as they are printed, with labels such as "sex: M" in place of keys such as `sex[T.M]`."""
        return [labels_of(self.analysis).within(note) for note in self.notes]

    # Tables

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

    # Results for each row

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

    # Words, pictures and files

    @property
    def heading(self) -> Document:
        """The first lines that the model prints: its kind, its formulas and the columns with a role."""
        return Document([printout.headline(self.analysis), Lines(printout.model_lines(self.analysis))])

    def document(self) -> Document:
        return printout.overview(self.analysis)

    def summary(self, dispersion: float | None = None) -> Document:
        """The coefficients and figures of fit, laid out as R's `summary` prints them.

        Parameters
        ----------
        dispersion : float, optional
            Show the model-based errors that this dispersion would give.

        Returns
        -------
        str
            Text, which a notebook shows as HTML.

        Examples
        --------
        >>> "wool[T.B]" in cf.fit("breaks ~ wool", cf.datasets.load("warpbreaks")).summary()
        True
        """
        errors = errors_of(self.analysis)
        if dispersion is not None:
            errors = ModelBased(require_positive("dispersion", dispersion)).errors(self.analysis)
        return summary(self.analysis, errors, dispersion or self.analysis.scale)

    def explain(self, level: float = 0.95) -> Document:
        """Each effect that the data determine, as a sentence in the words of `labels=`.

        Parameters
        ----------
        level : float
            The level of the intervals.

        Returns
        -------
        str
            A list of sentences, which a notebook shows as HTML.

        Examples
        --------
        >>> cf.fit("breaks ~ wool", cf.datasets.load("warpbreaks"), family="poisson").explain()
        - The expected number of breaks is 0.814 times as high when wool is B as when it
          is A (19% lower; 95% interval 0.735 to 0.900).
        """
        return Document([Lines(explanation.explain(self.analysis, require_level(level)), bullets=True)])

    def equation(self, format: str = "text", digits: int = 4) -> str:
        """The fitted model as an equation.

        Parameters
        ----------
        format : {"text", "latex"}
            A notebook shows LaTeX as mathematics.
        digits : int
            Significant digits of the coefficients.

        Returns
        -------
        str
            A level in square brackets is 1 for the rows that have it, and 0 for the others.

        Examples
        --------
        >>> cf.fit("breaks ~ wool", cf.datasets.load("warpbreaks")).equation(digits=3)
        'log(E[breaks]) = 3.44 - 0.206 * [wool: B]'
        """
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
        """Draw the model, its effects or its residuals.

        Parameters
        ----------
        kind : str
            "diagnostics" draws four checks of the fit, "effects" the expected response along each
            predictor, and "forest" the rate ratios. The manual's page on plots lists all the kinds.
        ax : matplotlib axes, or a list of them, optional
            Where to draw.
        **options
            Those of the kind, such as `x="age"` and `by="sex"` for "effects".

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> m = cf.fit("Days ~ Eth * Age", cf.datasets.load("quine"))
        >>> m.plot("effects", x="Age", by="Eth").savefig("effects.png")
        """
        from countfit.plots.kinds import figure

        return figure({"": self.analysis}, kind, ax, **options)

    def report(self, path: str | PathLike[str], **options: Any) -> Path:
        """Write one HTML file with the findings, checks, tables and plots. It needs no network.

        Parameters
        ----------
        path : str or path
            The file to write.
        **options
            `title` is its heading. `families` says whether to compare the usual families, as it does up to
            200,000 rows. `data_call` is the Python that reads the data, for the reproducing call. `seed` is
            for the checks, and `inputs` lists files that must not be replaced.

        Returns
        -------
        pathlib.Path

        Examples
        --------
        >>> m = cf.fit("breaks ~ wool", cf.datasets.load("warpbreaks"))
        >>> m.report("yarn.html", title="Breaks in yarn", families=False).name
        'yarn.html'
        """
        from countfit.report.sections import write_report

        return write_report(self.analysis, path, **options)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the model, without the data, as JSON. `countfit.load` reads it, in later releases too.

        Parameters
        ----------
        path : str or path
            The file to write.

        Returns
        -------
        pathlib.Path

        Examples
        --------
        >>> cf.fit("breaks ~ wool", cf.datasets.load("warpbreaks")).save("model.json").name
        'model.json'
        """
        from countfit.storage import save

        return save(self.analysis, path)
