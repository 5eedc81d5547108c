"""`Fit`: the result of a fit. Each method hands its work to the layer that knows how."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from countfit.data.lazy import cached_property
from countfit.data.source import as_table
from countfit.data.table import Rows, Table
from countfit.diagnostics.checks import run_checks
from countfit.diagnostics.residuals import Residuals, residual_quantiles
from countfit.errors import CountfitError, require_choice
from countfit.families import Family, Wrapper
from countfit.inference import groups, notes, rsquared, tables
from countfit.inference.choice import Choice
from countfit.inference.covariance import Errors, find_errors
from countfit.inference.effects import effects
from countfit.inference.margins import Margins
from countfit.inference.parts import Part, describe_parts
from countfit.inference.predict import NewCount, Predictor, draws, require_counts, require_seed
from countfit.inference.tails import critical
from countfit.inference.term_tests import anova
from countfit.present import printout, sentences
from countfit.present.checks import Checks
from countfit.present.document import Document, Lines, Shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit(Shown):
    """A fitted model. Print it for the model, its rate ratios and its notes."""

    def __init__(
        self,
        choice: Choice,
        error_kind: str,
        options: Mapping[str, Any],
        data_notes: Sequence[str],
        source: Table | None = None,
    ) -> None:
        self._choice, self._estimate, self._error_kind = choice, choice.estimate, error_kind
        self._data_notes, self._source = data_notes, source
        self._tables: dict[tuple[Any, ...], Any] = {}
        self.options = dict(options)  # those that `fit` was given
        self.formula: str = self._estimate.model.spec.formula.text
        self.reason = choice.reason  # why family="auto" chose as it did
        self.nobs = self._estimate.nobs
        self.iterations = self._estimate.iterations
        self.passes = 0  # that the fit made over a Dask table

    def _remember(self, key: tuple[Any, ...], compute: Any) -> Any:
        if key not in self._tables:
            self._tables[key] = compute()
        return self._tables[key]

    # The estimates

    @cached_property
    def _errors(self) -> Errors:
        return find_errors(self._estimate, self._error_kind)

    @cached_property
    def _index(self) -> pd.Index:
        return tables.term_index(tuple(self._estimate.coefficients.names)).view()

    @property
    def coef(self) -> pd.Series:
        """NaN where a column is aliased, and infinite where it is separated."""
        return pd.Series(self._estimate.coefficients.values.copy(), self._index, name="estimate", copy=False)

    @property
    def se(self) -> pd.Series:
        values = tables.standard_errors(self._estimate, self._errors.covariance)
        return pd.Series(values, self._index, name="se", copy=False)

    @property
    def vcov(self) -> pd.DataFrame:
        transform = self._estimate.coefficients.transform
        known = np.where(np.isfinite(self._estimate.coefficients.values), 1.0, np.nan)
        covariance = transform @ self._errors.covariance @ transform.T * known * known[:, None]
        return pd.DataFrame(covariance, self._index, self._index)

    @property
    def family(self) -> Family:
        """The family, with its parameters as estimated."""
        estimate = self._estimate
        return estimate.family.scaled(estimate.dispersion) if estimate.family.is_scaled else estimate.family

    @property
    def title(self) -> str:
        asked, name = self._estimate.asked, self._estimate.family.title
        if isinstance(asked, Wrapper):
            is_person = name.startswith(("Poisson", "Conway"))
            name = f"{asked.title} {name if is_person else name[0].lower() + name[1:]}"
        return f"{name} regression"

    @property
    def parts(self) -> list[Part]:
        """What each linear predictor models, and its terms."""
        return describe_parts(self._estimate)

    @property
    def df_resid(self) -> int:
        return self._estimate.df_resid

    @property
    def loglik(self) -> float:
        return self._estimate.loglik

    @property
    def aic(self) -> float:
        return 2 * self._estimate.parameter_count - 2 * self.loglik

    @property
    def bic(self) -> float:
        return float(np.log(self.nobs)) * self._estimate.parameter_count - 2 * self.loglik

    @property
    def deviance(self) -> float:
        return self._estimate.deviance

    @property
    def null_deviance(self) -> float:
        return self._estimate.null_deviance

    @property
    def dispersion(self) -> float:
        """Pearson's statistic over its degrees of freedom."""
        return self._estimate.dispersion

    @property
    def group_sd(self) -> float:
        fitted = self._estimate.fitted
        return float(fitted.parameters[-1]) if fitted.layout.has_group else np.nan

    @property
    def dropped(self) -> dict[str, int]:
        """How many rows were left out, by reason."""
        return dict(self._estimate.model.census.dropped)

    @property
    def absorbed_levels(self) -> dict[str, int]:
        return {levels.name: len(levels) for levels in self._estimate.model.absorbed}

    @property
    def prediction_columns(self) -> list[str]:
        """The columns that new data must hold."""
        return list(self._estimate.model.spec.prediction_columns)

    @property
    def text_columns(self) -> list[str]:
        """The factors and groupings whose levels are text, even if some of them look like numbers."""
        model = self._estimate.model
        factors = [*(f for d in model.designs.values() for f in d.levels.values()), *model.groupings.values()]
        return list(dict.fromkeys(f.name for f in factors if f.values.dtype.kind in "OU"))

    @property
    def choice_note(self) -> str:
        return (
            f"Chose {self._estimate.family.name} with {self._errors.method}. {self.reason}"
            if self.reason
            else ""
        )

    @cached_property
    def notes(self) -> list[str]:
        """What was dropped, aliased, separated, chosen or doubtful."""
        estimate, poisson = self._estimate, self._choice.poisson
        found = [
            *self._data_notes,
            self.choice_note,
            *notes.estimate_notes(estimate, bool(self.reason)),
            *self._errors.notes,
        ]
        if poisson is not None:
            found += notes.movement_notes(estimate, poisson, self.se.to_numpy())
        if not self.reason:
            found += notes.contradiction_notes(estimate, self._errors.is_robust)
        return [note for note in found if note]

    # Tables

    def coefficients(self, level: float = 0.95, interval: str | None = None) -> pd.DataFrame:
        """Estimates, errors, tests and intervals. `interval` is "profile" or "wald"."""
        compute = partial(tables.coefficient_table, self._estimate, self._errors, level, interval)
        return self._remember(("coefficients", level, interval), compute).copy()

    def rate_ratios(
        self, per: float | Mapping[str, float] | None = None, level: float = 0.95, interval: str | None = None
    ) -> pd.DataFrame:
        """exp(coefficient) with its interval and percent change. `per={"age": 10}` gives it for 10 units."""
        return tables.ratio_table(self._estimate, self.coefficients(level, interval), per)

    def anova(self, type: int = 2) -> pd.DataFrame:
        """A test of each term: after the earlier terms (1), or after all that do not contain it (2)."""
        return self._remember(("anova", type), partial(anova, self._estimate, self._errors, type)).copy()

    def r2(self) -> pd.Series:
        return rsquared.pseudo_r_squared(self._estimate)

    def contrast(self, a: Any, b: Any, level: float = 0.95) -> pd.DataFrame:
        """The expected response in scenario `a` minus and over that in `b`.

        A scenario is a dict of values. Predictors that it leaves out keep each row's own value.
        """
        return Margins(self._estimate, self._errors, level).contrast(a, b)

    def marginal_effects(
        self, variables: str | Sequence[str] | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The average slope of the expected response, or its difference from a factor's reference level."""
        wanted = [variables] if isinstance(variables, str) else variables
        return Margins(self._estimate, self._errors, level).marginal_effects(wanted)

    def adjusted_means(self, factor: str, scale: str = "response", level: float = 0.95) -> pd.DataFrame:
        """The average expected response, or "rate", if every row had each level in turn."""
        return Margins(self._estimate, self._errors, level).adjusted_means(factor, scale)

    def pairwise(self, factor: str, scale: str = "response", level: float = 0.95) -> pd.DataFrame:
        """The ratio of each pair of adjusted means; `p_holm` allows for their number."""
        return Margins(self._estimate, self._errors, level).pairwise(factor, scale)

    def absorbed_effects(self) -> dict[str, pd.Series]:
        return groups.absorbed_effects(self._estimate)

    def random_intercepts(self, level: float = 0.95) -> pd.DataFrame:
        return groups.random_intercepts(self._estimate, level)

    def group_variation(self, level: float = 0.95) -> pd.DataFrame:
        """`group_sd` with its interval, and the test against no grouping."""
        compute = partial(groups.group_variation, self._estimate, self._errors, level)
        return self._remember(("group_variation", level), compute).copy()

    # Results for each row

    def _rows(self, new: Any) -> Rows:
        if new is None:
            return self._estimate.rows
        rows, slack = self._estimate.model.new_rows(as_table(new)), self._estimate.effect_slack
        return rows if slack is None else rows.transform(partial(groups.require_linked, slack))

    def _predictor(self, scale: str, groups: str) -> Predictor:
        require_choice("groups", groups, ("conditional", "average"))
        return Predictor(self._estimate.model, self._estimate.fitted, scale, groups == "average")

    def _say_groups(self, result: Any, groups: str) -> Any:
        if self._estimate.model.groups is not None:
            known = "conditional on each fitted group; other rows are " if groups == "conditional" else ""
            result.attrs["groups"] = f"{known}averaged over groups"
        return result

    def predict(self, new: Any = None, scale: str = "response", groups: str = "conditional") -> pd.Series:
        """One value for each row, missing where a predictor is.

        scale: "response", "link", "rate" (per unit of exposure), or a part: "count", "zero", "dispersion".
        groups: with a random intercept, "conditional" on each known group or "average" over groups.
        """
        table = self._rows(new).per_row(self._predictor(scale, groups).values, ["estimate"])
        return self._say_groups(table["estimate"].rename(scale), groups)

    def predictions(
        self, new: Any = None, scale: str = "response", level: float = 0.95, groups: str = "conditional"
    ) -> pd.DataFrame:
        """Predictions with errors and intervals; on the response scale, also limits for a new count."""
        estimate, errors = self._estimate, self._errors
        count = NewCount.of(estimate, errors.is_robust, level) if scale == "response" else None
        settings = (
            errors.covariance,
            tables.likelihood_scale(estimate, errors),
            critical(level, errors.df),
            count,
        )
        names = ["estimate", "se", "lower", "upper", *(["count_lower", "count_upper"] if count else [])]
        table = self._rows(new).per_row(partial(self._predictor(scale, groups).intervals, *settings), names)
        if isinstance(table, pd.DataFrame):
            table.columns.name = f"{tables.percent(level)} delta method"
            table.attrs["method"] = f"{tables.percent(level)} delta-method intervals; {errors.method}"
        return self._say_groups(table, groups)

    def probabilities(
        self, new: Any = None, counts: int | Iterable[int] = range(11), groups: str = "conditional"
    ) -> pd.DataFrame:
        """P(Y = k), with a row for each row and a column for each count."""
        wanted = require_counts(self._estimate.family, counts)
        function = partial(self._predictor("response", groups).probabilities, wanted)
        return self._say_groups(self._rows(new).per_row(function, wanted), groups)

    def residuals(self, kind: str | None = None, seed: int = 0) -> pd.Series:
        """Of kind "response", "pearson", "deviance", "standardized" or "quantile".

        By default deviance residuals, or Pearson's for a model that has no deviance.
        """
        kind = kind or ("deviance" if self._estimate.fitted.is_glm else "pearson")
        residuals = Residuals.of(self._estimate, require_seed(seed))
        residuals.require(kind)
        return self._estimate.rows.per_row(partial(residuals.values, kind), [kind])[kind]

    def influence(self) -> pd.DataFrame:
        residuals = Residuals.of(self._estimate)
        residuals.require_leverage()
        return self._estimate.rows.per_row(residuals.influence, ["leverage", "cooks_distance"])

    def simulate(self, n: int = 1, seed: int = 0, new: Any = None) -> pd.DataFrame:
        """`n` new responses for each row, a column for each simulation."""
        if not self._estimate.family.has_likelihood:
            raise CountfitError(
                "A quasi family has no distribution to draw from. Fit family='negbin1' or 'compois'."
            )
        if not (isinstance(n, int | np.integer) and 1 <= n <= 100_000):
            raise CountfitError(f"n must be a whole number from 1 to 100,000, not {n!r}.")
        names = [f"sim_{number}" for number in range(1, n + 1)]
        function = partial(
            draws, self._estimate.fitted, self._estimate.distribution, names, require_seed(seed)
        )
        return self._rows(new).per_row(function, names)

    # Words, pictures and files

    def document(self) -> Document:
        return printout.overview(self)

    def summary(self, dispersion: float | None = None) -> Document:
        """The table that R prints. With `dispersion`, model-based errors at that value."""
        estimate, errors, scale = self._estimate, self._errors, self._estimate.scale
        if dispersion is not None:
            if not (isinstance(dispersion, int | float | np.number) and 0 < dispersion < np.inf):
                raise CountfitError(f"dispersion must be a positive number, not {dispersion!r}.")
            covariance, scale = estimate.information.inverse * dispersion, dispersion
            errors = replace(errors, covariance=covariance, df=np.inf, method="model-based errors")
        errors_of = tables.standard_errors(estimate, errors.covariance)
        table = pd.DataFrame(
            tables.wald_columns(estimate.coefficients.values, errors_of, errors.df, 0.95), self._index
        )
        quantiles = self._remember(("residual_quantiles",), partial(residual_quantiles, estimate))
        linear = rsquared.linear_model_fit(estimate)
        closing = printout.summary_lines(self, errors.method, scale, rsquared.null_df(estimate), linear)
        return printout.summary(self, table, "z" if np.isinf(errors.df) else "t", quantiles, closing)

    def explain(self, level: float = 0.95) -> Document:
        """Each effect as a sentence."""
        return Document(
            [Lines(self._remember(("explain", level), partial(self._sentences, level)), bullets=True)]
        )

    def _sentences(self, level: float) -> list[str]:
        spec, parts = self._estimate.model.spec, {part.name: part for part in self.parts}
        found = effects(
            self._estimate, self.coefficients(level), Margins(self._estimate, self._errors, level)
        )
        context = sentences.context(spec)
        return [
            sentences.sentence(
                effect, parts, spec.response_name, spec.exposures, tables.percent(level), context
            )
            for effect in found
        ] or ["No effect here can be put in one sentence. See contrast() and the effects plot."]

    def equation(self, format: str = "text", digits: int = 4) -> str:
        """The fitted model as "text" or "latex"."""
        return sentences.equation(self.parts, self.coef.to_dict(), format, digits)

    def check(self, seed: int = 0) -> Checks:
        """Can this model be trusted, and if not, what next? The result is a mapping of checks by name."""
        columns = self._source.names if self._source and self._source.in_memory else None
        compute = partial(run_checks, self._estimate, self._errors.is_robust, columns, require_seed(seed))
        return Checks(self._remember(("check", seed), compute))

    # These three import on first use, since matplotlib and jinja2 take half a second to load.

    def plot(self, kind: str = "diagnostics", *, ax: Any = None, **options: Any) -> "Figure":
        """Draw one of the plots that `countfit.plotting.KINDS` names, and return its figure."""
        from countfit.plotting import plot

        return plot(self, kind=kind, ax=ax, **options)

    def report(self, path: str | PathLike[str], **options: Any) -> Path:
        """Write one self-contained HTML file."""
        from countfit.reporting import write_report

        return write_report(self, path, **options)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the model, without the data, as JSON. `countfit.load` reads it."""
        from countfit.storage import save

        return save(self, path)
