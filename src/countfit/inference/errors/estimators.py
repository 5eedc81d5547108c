"""Which covariance estimator a fit gets, and the coefficients' errors by it."""

import re
from dataclasses import replace

import numpy as np

from countfit.data.arrays import Array
from countfit.design.design import LatentTerm
from countfit.design.syntax import Name, Node, title
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.errors.cluster_scores import owners
from countfit.inference.errors.clusters import ByCluster
from countfit.inference.errors.covariance import Errors, Estimator, ModelBased, Widest
from countfit.inference.errors.rows import BiasReducedByRow, ByRow
from countfit.inference.errors.serial import NeweyWest, Serial, is_correlated
from countfit.inference.errors.series import is_called_time, time_indexes
from countfit.inference.errors.smoothness import UnknownSmoothness
from countfit.model.fitted import Coefficients
from countfit.phrases import listing, quote

FEWEST_UNITS, MANY_UNITS = 4, 10


@remembered
def errors_of(analysis: Analysis) -> Errors:
    errors = _before_scale(analysis)
    return replace(errors, scale=analysis.fallback_scale) if errors.is_robust else errors


@remembered
def _before_scale(analysis: Analysis) -> Errors:
    """The scale of robust errors takes a pass of its own, and the coefficients' errors do not need it."""
    options = analysis.request.options
    estimator, notes = (_named if "se" in options else _default)(analysis)
    errors = estimator.errors(analysis)
    is_default = "se" not in options and ("family" not in options or errors.is_robust)
    return replace(errors, notes=(*notes, *errors.notes), is_default=is_default)


def _named(analysis: Analysis) -> tuple[Estimator, list[str]]:
    options, spec = analysis.request.options, analysis.design.spec
    if options["se"] == "model":
        return ModelBased(), []
    if options["se"] == "newey-west":
        return NeweyWest(str(spec.time), options.get("lags")), []
    # The rows of a random term's group are not independent, so errors cannot be robust by row.
    clusters = spec.clusters or outermost_groupings(analysis)[:1]
    return ByCluster(clusters, options["se"]) if clusters else ByRow(options["se"]), []


def _default(analysis: Analysis) -> tuple[Estimator, list[str]]:
    """With a note on any choice that the user may not expect."""
    design, is_auto = analysis.design, "family" not in analysis.request.options
    estimators, notes = list[Estimator](), []
    if design.spec.clusters:
        estimators.append(ByCluster(design.spec.clusters))
    elif design.random:
        estimators += [ByCluster([node]) for node in outermost_groupings(analysis) if is_auto]
    elif design.absorbed:
        units, note = _panel_units(analysis)
        estimators, notes = [ByCluster([term.grouping]) for term in units], [note]
    if design.spec.time is not None:
        estimators.append(Serial(design.spec.time))
    elif is_auto and not design.spec.clusters and not (design.absorbed and estimators):
        for time in [name for name in time_indexes(analysis)[:2] if is_correlated(analysis, name)][:1]:
            estimators.append(Serial(time))
            notes.append(
                f"The residuals are correlated along {quote(time)}, so the errors allow for that, as they "
                f"would with time={quote(time)}. se= changes that."
            )
    if design.random or not estimators:
        is_doubted = not design.random and (analysis.request.is_doubted or design.absorbed)
        estimators.append(BiasReducedByRow() if is_doubted else ModelBased())
    widest = Widest(estimators)
    return UnknownSmoothness(widest) if is_auto and design.has_smooths else widest, notes


def outermost_groupings(analysis: Analysis) -> list[Node]:
    """Those of the random terms that lie within no other, from the fewest groups to the most."""
    found: list[Node] = []
    for term in sorted(analysis.design.random, key=lambda term: (len(term.levels), term.levels.name)):
        if all(owners(analysis, term.levels.name, title(outer)) is None for outer in found):
            found.append(term.grouping)
    return found


def _panel_units(analysis: Analysis) -> tuple[list[LatentTerm], str]:
    """The absorbed factors to cluster on, whatever order they were written in.

    A shock to one period is absorbed, but a unit's shocks last. So periods are passed over where there are
    units, and so are factors with few levels beside one that has ten times as many.
    """
    terms = sorted(analysis.design.latent, key=lambda term: (-len(term.levels), term.levels.name))
    units = [term for term in terms if not _is_period(term) and len(term.levels) >= FEWEST_UNITS]
    units = units or [term for term in terms if len(term.levels) >= MANY_UNITS]
    if not units:
        return (
            [],
            f"{quote(terms[0].levels.name)} has too few levels to cluster on ({len(terms[0].levels)}), so "
            "errors are robust by row.",
        )
    units = [
        term
        for term in units
        if len(term.levels) >= MANY_UNITS or len(units[0].levels) <= 10 * len(term.levels)
    ]
    names = listing([quote(term.levels.name) for term in units])
    how = (
        f"clustered on the absorbed factor {names}"
        if len(units) == 1
        else f"the widest that clustering on each of {names} gives"
    )
    return units, f"Errors are {how}; se= or cluster= changes that."


def _is_period(term: LatentTerm) -> bool:
    if not isinstance(term.grouping, Name):
        return False
    return is_called_time(term.levels.name) or all(
        re.fullmatch(r"(19|20)\d\d(-.*)?", name) for name in term.levels.names[:50]
    )


@remembered
def standard_errors(analysis: Analysis) -> Array:
    errors = errors_of.if_known(analysis) or _before_scale(analysis)
    return coefficient_errors(analysis.coefficients, errors)[0]


def coefficient_errors(coefficients: Coefficients, errors: Errors) -> tuple[Array, Array]:
    """Standard errors and degrees of freedom."""
    variances, df = errors.of(coefficients.gradients)
    return np.where(np.isfinite(coefficients.values), np.sqrt(variances), np.nan), df


@np.errstate(all="ignore")
def coefficient_covariance(analysis: Analysis) -> Array:
    """Where each coefficient takes the widest of several estimates, the correlations are the first one's."""
    gradients = analysis.coefficients.gradients
    matrix = gradients @ errors_of(analysis).covariance @ gradients.T
    factors = standard_errors(analysis) / np.sqrt(matrix.diagonal())
    return matrix * factors * factors[:, None]
