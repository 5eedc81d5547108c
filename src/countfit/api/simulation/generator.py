"""Draw data sets from a stated model, through the same design and families that `fit` uses."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from countfit.api.simulation.parameters import stated_coefficients, stated_family, stated_roots
from countfit.api.simulation.predictors import Described, Resampled, design_names, predictors_of, settle_rows
from countfit.arguments import require_seed
from countfit.data.arrays import Array
from countfit.data.source import as_table
from countfit.data.threads import thread_map
from countfit.design.block import Block
from countfit.design.build import build_design
from countfit.design.design import Design
from countfit.design.encode import new_rows
from countfit.design.formula import columns_in
from countfit.design.spec import DISPERSION, MEAN, Spec, Support, has_trials
from countfit.design.syntax import Name
from countfit.errors import CountfitError
from countfit.families import Family, Likelihood
from countfit.inference.options import exposes_zeros, read_model, refuse_unsupported, require_column_names
from countfit.latent.posterior import Posterior
from countfit.phrases import quote

LARGEST_MEAN = 1e12
PIECE_ROWS = 50_000


@dataclass(frozen=True)
class Statement:
    """What the user states about the data, apart from the coefficients."""

    spec: Spec
    likelihood: Likelihood
    predictors: Described | Resampled
    group_sd: Any
    options: Mapping[str, Any]  # those with which `fit` has the same model

    @staticmethod
    def of(
        formula: str,
        family: str | Family,
        design: Any,
        *,
        link: str | None = None,
        exposure: str | None = None,
        inflation: str | None = None,
        hurdle: str | None = None,
        dispersion: str | None = None,
        truncated: bool = False,
        group_sd: float | Mapping[str, float] | None = None,
        **parameters: float,
    ) -> "Statement":
        require_column_names({"exposure": exposure})
        parts: dict[str, Any] = {
            "inflation": inflation,
            "hurdle": hurdle,
            "dispersion": dispersion,
            "truncated": truncated,
        }
        stated = stated_family(family, parameters, dispersion is not None)
        likelihood, formulas = read_model(
            formula, design_names(design), stated, roles=[exposure], link=link, exposure=exposure, **parts
        )
        spec = Spec(
            formulas,
            Support(has_trials=has_trials(formulas[MEAN])),
            likelihood.family.link.name == "log",
            exposure,
            exposed_zeros=exposes_zeros(likelihood),
        )
        _refuse_undrawable(spec, group_sd)
        refuse_unsupported(spec, likelihood, False, None, True)
        own_link = likelihood.family.link.name  # left out if usual, so that another family can be fitted
        options = {"family": stated.name, "link": None if own_link == stated.links[0] else own_link}
        options |= {"exposure": exposure, **parts}
        return Statement(spec, likelihood, predictors_of(design, spec), group_sd, options)


def _refuse_undrawable(spec: Spec, group_sd: Any) -> None:
    if not isinstance(spec.response, Name) or spec.response_name in spec.prediction_columns:
        raise CountfitError(
            f"The response must be a plain name used nowhere else, not {quote(spec.response.label)}."
        )
    if spec.trials is not None and not isinstance(spec.trials, Name):
        name = spec.response.label
        raise CountfitError(f"Name the column of totals, as in cbind({name}, total - {name}).")
    if spec.formula.absorbed:
        raise CountfitError(
            "Absorbed effects have no coefficients to simulate from. Enter the grouping as a factor, or as "
            "(1 | group) with group_sd=."
        )
    if spec.smooths:
        raise CountfitError(
            f"{spec.smooths[0].name} has no coefficients to simulate from. State the curve, as in sin(x) or "
            "I(x^2). To draw from a fitted smooth, use the fit's own simulate()."
        )
    if bool(spec.group_columns) == (group_sd is None):
        raise CountfitError("Random terms need both (1 | group) in the formula and group_sd=.")


class Generator:
    """A stated model with its coefficients. The predictors in `example` fix its levels and transforms."""

    def __init__(self, statement: Statement, coefficients: Any, example: pd.DataFrame) -> None:
        self.statement, likelihood = statement, statement.likelihood
        self.model = _survey(statement.spec, example)
        terms = {
            part: [likelihood.prefix(part) + name for name in self.model.parts[part].names]
            for part in likelihood.parts
        }
        self.coefficients = stated_coefficients(coefficients, [t for names in terms.values() for t in names])
        self.roots = (
            stated_roots(statement.group_sd, self.model.random, likelihood.prefix)
            if self.model.random
            else []
        )
        self.by_part = {
            part: np.array([self.coefficients[t] for t in names]) for part, names in terms.items()
        }

    def _linear_predictors(self, effects: Posterior, block: Block) -> list[Array]:
        # Blocks hold centred columns, so what centring took off is put back.
        found = [
            block.predictor(part, values)
            + self.model.parts[part].centres @ values
            + effects.times(block, part, effects.values)
            for part, values in self.by_part.items()
        ]
        is_given = [z.codes >= 0 for z in block.effects] + (
            [] if block.trials is None else [block.trials > 0]
        )
        return [block.spread(each) for each in (*found, *block.constants, np.all(is_given, axis=0))]

    def respond(self, frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        """The predictors with a response, which is missing where one of them is."""
        likelihood, rows = self.statement.likelihood, new_rows(self.model, as_table(frame))
        effects = Posterior(self.model.random, np.empty(0), np.empty(0), roots=self.roots).redrawn(rng)
        names = [*self.by_part, *["trials"] * likelihood.support.has_trials, "complete"]
        table = rows.per_row(partial(self._linear_predictors, effects), names).to_numpy(dtype=float)
        complete = table[:, -1] > 0
        eta = list(table[complete, :-1].T)
        _require_means(likelihood.family, eta[0])
        if DISPERSION in self.by_part and abs(eta[1]).max(initial=0) > np.log(LARGEST_MEAN):
            raise CountfitError("The dispersion coefficients are too large. They are on the log scale.")
        values = np.full(len(frame), np.nan)
        values[complete] = _draw(likelihood, eta, rng)
        response = pd.Series(values, frame.index)
        if likelihood.support.whole:
            response = response.astype("int64" if complete.all() else "Int64")
        data = frame.copy()
        data[self.model.spec.response_name] = response
        return data


def _draw(likelihood: Likelihood, eta: list[Array], rng: np.random.Generator) -> Array:
    """Long columns are drawn in pieces, each from its own stream, so that threads can share them."""
    starts = range(0, len(eta[0]), PIECE_ROWS)
    if len(starts) < 2:
        return likelihood.draw(eta, rng)
    streams = dict(zip(starts, rng.spawn(len(starts)), strict=True))

    def piece(start: int) -> Array:
        return likelihood.draw([each[start : start + PIECE_ROWS] for each in eta], streams[start])

    return np.concatenate([*thread_map(piece, starts)])


def _survey(spec: Spec, example: pd.DataFrame) -> Design:
    """A survey wants a response, and one with no events where there is no exposure."""
    frame = example.copy(deep=False)
    frame[spec.response_name] = (
        (example[[*spec.exposures, *columns_in([spec.trials])]] != 0).all(axis=1).astype(float)
    )
    return build_design(spec, as_table(frame).select(spec.columns))[0]


def _require_means(family: Family, eta: Array) -> None:
    if family.needs_positive_predictor and eta.min(initial=1) <= 0:
        raise CountfitError(
            f"With the {family.link.name} link the linear predictor must be positive, but these "
            f"coefficients take it to {eta.min():.3g}. Raise the intercept, or use the log link."
        )
    if family.needs_positive_predictor and eta.max(initial=0) > family.link.forward(LARGEST_MEAN):
        raise CountfitError(f"These coefficients give a mean above the limit of {LARGEST_MEAN:g}.")
    if family.bound < 0 and eta.max(initial=0) > 0:
        raise CountfitError(
            f"These coefficients give a probability of {np.exp(eta.max()):.3g}. Lower the intercept."
        )
    if family.link.name == "log" and eta.max(initial=0) > np.log(LARGEST_MEAN):
        raise CountfitError(
            f"These coefficients give a mean of exp({eta.max():.3g}); the limit is {LARGEST_MEAN:g}. They "
            "are on the log scale: give log(1.5) for a rate ratio of 1.5, and centre large predictors."
        )


def simulate(
    formula: str,
    coefficients: Mapping[str, float] | Iterable[float],
    *,
    family: str | Family = "poisson",
    n: int | None = None,
    design: Mapping[str, Any] | pd.DataFrame | None = None,
    seed: int = 0,
    **model: Any,
) -> pd.DataFrame:
    """Draw a data set from a model that you state. To draw from a fitted model, use `Fit.simulate`.

    Parameters
    ----------
    formula : str
        As in `fit`, without absorbed effects or smooths.
    coefficients : dict or list
        On the link's scale. A dict by term, in which terms left out are 0, or a list in order.
    family : str or Family
        A name, or a value such as `NegBin(theta=2)`.
    n : int, optional
        The number of rows. By default those of the design, or 100 rounded up to balance its levels.
    design : dict or data frame, optional
        The predictors. A dict gives each column as "normal" (the default), a (low, high) range, a list of
        levels to cross with the other lists, one number, an array, or a function of (rng, n).
    seed : int
        The same seed gives the same data.
    **model
        The family's parameter, as `theta`, `alpha`, `phi`, `nu` or `sigma`. Also `link`, `exposure`,
        `inflation`, `hurdle`, `dispersion` and `truncated`, as in `fit`. For random terms, `group_sd` is one
        intercept's standard deviation, or a dict by grouping or by the names in `Fit.group_variation`.

    Returns
    -------
    pandas.DataFrame
        The design's columns and the response.

    Examples
    --------
    >>> d = cf.simulate("y ~ x", {"Intercept": 1, "x": 0.5}, family="negbin", theta=2, n=5000)
    >>> cf.fit("y ~ x", d).coef.round(1).tolist()
    [1.0, 0.5]
    """
    statement = Statement.of(formula, family, design, **model)
    rows, rng = settle_rows(n, statement.predictors), np.random.default_rng(require_seed(seed))
    frame = statement.predictors.draw(rows, rng)
    example = design if isinstance(design, pd.DataFrame) else frame
    return Generator(statement, coefficients, example).respond(frame, rng)
