"""`Fit`: the result of a fit, and the methods that describe, check and save it as a whole."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from countfit.api.estimates import Estimates
from countfit.api.questions import Questions
from countfit.api.row_results import RowResults
from countfit.arguments import require_level, require_positive, require_seed
from countfit.diagnostics.checks import run_checks
from countfit.inference import advice
from countfit.inference.analysis import Analysis
from countfit.inference.errors.covariance import ModelBased
from countfit.inference.errors.estimators import errors_of
from countfit.inference.notes import notes_of
from countfit.inference.variation import group_sd
from countfit.present import explanation, printout
from countfit.present.checks import Checks
from countfit.present.document import Document, Lines, Shown
from countfit.present.equation import equation
from countfit.present.labels import labels_of
from countfit.present.summary import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit(Estimates, Questions, RowResults, Shown):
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
        self.absorbed_levels = {levels.name: len(levels) for levels in analysis.design.absorbed}

    @property
    def notes(self) -> list[str]:
        """What a reader should know: what was dropped, chosen, not estimable or doubtful."""
        return list(notes_of(self.analysis))

    @property
    def labelled_notes(self) -> list[str]:
        """The notes as they are printed, with labels such as "sex: M" in place of keys such as `sex[T.M]`."""
        return [labels_of(self.analysis).within(note) for note in self.notes]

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
            200,000 rows of a plain model, and fewer with random terms or many columns. `data_call` is the
            Python that reads the data, for the reproducing call. `seed` is for the checks, and `inputs` lists
            files that must not be replaced.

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
