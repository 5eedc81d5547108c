"""`CountRegressor`: countfit as a scikit-learn estimator. It needs the extra `countfit[sklearn]`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from countfit.api.fitting import fit
from countfit.arguments import require_choice
from countfit.data.arrays import Array
from countfit.data.columns import Factor, as_column
from countfit.data.meaning import values_of
from countfit.design.formula import columns_in
from countfit.design.syntax import Name, parse
from countfit.errors import CountfitError
from countfit.families import Family
from countfit.inference.options import read_clusters
from countfit.inference.unseen import POLICIES
from countfit.phrases import quote

RANK_TOLERANCE = 1e-9


class CountRegressor(RegressorMixin, BaseEstimator):
    """Count regression as a scikit-learn estimator, for pipelines, searches and cross-validation.

    Parameters
    ----------
    formula : str, optional
        Such as "~ age + region", over the columns of X; an array's are x0, x1 and so on. The response is
        always y, and a name before "~" only labels it. By default every column is a term.
    exposure, cluster, time : str, optional
        Names of columns of X, so that they follow its rows into every fold. `cluster` may also be a list of
        them, or a combination such as "a^b".
    family, link, se, lags, inflation, hurdle, dispersion, truncated
        As in `countfit.fit`. With `family="auto"`, folds may choose different families.
    unseen : {None, "missing", "average"}
        Lets a level that the training rows lacked be predicted, with a warning, as in `Fit.predict`. With
        "missing", `score` leaves out the rows that have no prediction.

    Attributes
    ----------
    result_ : Fit
        The fitted model, with its intervals, checks and `save`.
    intercept_, coef_ : float, numpy.ndarray
        The count part's estimates, with 0 for a column that the others determine.

    Examples
    --------
    >>> from countfit.sklearn import CountRegressor
    >>> d = cf.datasets.load("warpbreaks")
    >>> CountRegressor("~ wool", family="poisson").fit(d, d["breaks"]).coef_.round(3).tolist()
    [-0.206]
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str | Family = "auto",
        link: str | None = None,
        exposure: str | None = None,
        se: str | None = None,
        cluster: str | Sequence[str] | None = None,
        time: str | None = None,
        lags: int | None = None,
        inflation: str | None = None,
        hurdle: str | None = None,
        dispersion: str | None = None,
        truncated: bool = False,
        unseen: str | None = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.link = link
        self.exposure = exposure
        self.se = se
        self.cluster = cluster
        self.time = time
        self.lags = lags
        self.inflation = inflation
        self.hurdle = hurdle
        self.dispersion = dispersion
        self.truncated = truncated
        self.unseen = unseen

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : data frame or array
            The predictors, with any exposure, cluster and time columns.
        y : array
            The counts.
        sample_weight : array, optional
            Multiplies each row's log-likelihood, as `weights` does in `countfit.fit`.

        Returns
        -------
        CountRegressor
            This estimator.
        """
        y = validate_data(self, y=y, y_numeric=True)
        columns, options = self._columns(X, reset=True), self.get_params(deep=False)
        require_choice("unseen", options.pop("unseen"), POLICIES)
        check_consistent_length(X, y)
        weights = _weights(sample_weight, y)
        response, terms = self._sides(columns, weights)
        data = {**columns, response: y}
        if sample_weight is not None:
            options["weights"] = _unused("sample_weight", data)
            data[options["weights"]] = weights
        options["formula"] = f"{Name(response).label} ~ {terms}"
        self.result_ = fit(data=data, **options)
        estimates = self.result_.coef[self.result_.analysis.parts[0].terms]
        if self.formula is None and all(_is_numeric(columns[name]) for name in self._features(columns)):
            estimates = estimates.reindex(["Intercept", *self._features(columns)])
        estimates = estimates.fillna(0.0)  # an aliased column adds nothing to a prediction
        self.intercept_ = float(estimates.get("Intercept", 0.0))
        self.coef_ = estimates.drop("Intercept", errors="ignore").to_numpy(copy=True)
        return self

    def predict(self, X: Any) -> Array:
        """The expected count of each row, at its exposure.

        Parameters
        ----------
        X : data frame or array
            With the columns that `fit` used.

        Returns
        -------
        numpy.ndarray
        """
        check_is_fitted(self)
        return self.result_.predict(self._columns(X, reset=False), unseen=self.unseen).to_numpy(copy=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D², the share of the Poisson deviance explained beyond one rate for all rows.

        The deviance is the same for every count family, so their scores compare. For "binomial" it is
        that family's own, and for "gaussian" the score is R².

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
            1 is a perfect prediction, and 0 is no better than one rate.
        """
        predicted, y = self.predict(X), column_or_1d(check_array(y, ensure_2d=False, dtype=float))
        check_consistent_length(predicted, y)
        weights, exposure = _weights(sample_weight, y), np.ones(len(y))
        if self.exposure is not None:
            exposure = np.asarray(self._columns(X, reset=False)[self.exposure], dtype=float)
        if self.unseen == "missing":
            known = ~np.isnan(predicted)
            predicted, y, weights, exposure = (each[known] for each in (predicted, y, weights, exposure))
            if not known.any():
                return np.nan
        if np.isnan(predicted).any():
            raise CountfitError(
                "Some rows have a missing predictor, so cannot be scored. Impute or drop them."
            )
        null = exposure * (weights @ y) / (weights @ exposure)
        loss, used = self.result_.family.prediction_deviance, weights > 0
        own, baseline = (weights[used] @ loss(y[used], mean[used]) for mean in (predicted, null))
        return float(1 - own / baseline) if baseline > 0 else np.nan

    def _columns(self, X: Any, reset: bool) -> dict[str, Any]:
        """A data frame's columns keep their types, so text is a factor. Anything else must be numbers."""
        labels = getattr(
            X, "column_names" if hasattr(X, "num_columns") else "columns", None
        )  # Arrow's differ.
        if labels is not None and all(isinstance(name, str) for name in labels):
            if reset or self.formula is None:  # a formula finds its columns wherever they are
                validate_data(self, X, reset=reset, skip_check_array=True)
            if reset or hasattr(self, "feature_names_in_"):
                return {name: X[name] for name in labels}
        values = validate_data(self, X, reset=reset, dtype=float, ensure_min_samples=2 if reset else 1)
        names = getattr(self, "feature_names_in_", [f"x{k}" for k in range(values.shape[1])])
        return dict(zip(names, values.T, strict=True))

    def _features(self, columns: dict[str, Any]) -> list[str]:
        roles = [self.exposure, *columns_in(read_clusters(self.cluster, columns))]
        return [name for name in columns if name not in (*roles, self.time)]

    def _sides(self, columns: dict[str, Any], weights: Array) -> tuple[str, str]:
        """The response's name and the terms."""
        if self.formula is None:
            names = _estimable(columns, self._features(columns), weights > 0)
            return _unused("y", columns), " + ".join(Name(name).label for name in names) or "1"
        if not isinstance(self.formula, str):
            raise CountfitError(f"A formula is text such as '~ x', not a {type(self.formula).__name__}.")
        left, terms = self.formula.split("~", 1) if "~" in self.formula else ("", self.formula)
        if not left.strip():
            return _unused("y", columns), terms.strip()
        response = parse(left)
        if not isinstance(response, Name) or response.name in columns_in([parse(terms)]):
            raise CountfitError(
                f"The response is y, so {quote(left.strip())} before '~' must be a name that no term uses."
            )
        return response.name, terms.strip()


def _is_numeric(column: Any) -> bool:
    return not isinstance(values_of(as_column(column, "")), Factor)


def _unused(name: str, taken: dict[str, Any]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def _weights(sample_weight: Any, y: Array) -> Array:
    if sample_weight is None:
        return np.ones(len(y))
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != y.shape:
        raise CountfitError(f"sample_weight has the shape {weights.shape}, but y has {y.shape}.")
    if not weights.any():
        raise CountfitError("Every sample_weight is zero, so no rows are left.")
    return weights


def _estimable(columns: dict[str, Any], names: list[str], used: Array) -> list[str]:
    """`countfit.fit` refuses more columns than rows, which scikit-learn allows. Later ones are aliased."""
    if len(names) < used.sum() or not all(_is_numeric(columns[name]) for name in names):
        return names
    basis, kept = np.full((used.sum(), 1), used.sum() ** -0.5), []
    for name in names:
        column = np.asarray(columns[name], dtype=float)[used]
        rest = column - basis @ (column @ basis)
        rest -= basis @ (rest @ basis)  # again, for what rounding left
        if not np.linalg.norm(rest) <= RANK_TOLERANCE * np.linalg.norm(column):
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
            kept.append(name)
    return kept
