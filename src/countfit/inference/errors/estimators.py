"""Which covariance estimator a fit gets, and the coefficients' errors by it."""

from dataclasses import replace

import numpy as np

from countfit.data.arrays import Array
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.errors.clusters import ByCluster, ByRandomGroup
from countfit.inference.errors.covariance import Errors, Estimator, ModelBased
from countfit.inference.errors.rows import ByRow
from countfit.model.fitted import Coefficients
from countfit.phrases import quote

FEWEST_DEFAULT_CLUSTERS = 10


@remembered
def errors_of(analysis: Analysis) -> Errors:
    estimator, notes = _choose(analysis)
    errors = estimator.errors(analysis)
    return replace(errors, notes=(*notes, *errors.notes))


def _choose(analysis: Analysis) -> tuple[Estimator, list[str]]:
    """With a note on any choice that the user may not expect."""
    design, se, cluster = analysis.design, analysis.request.options.get("se"), analysis.design.spec.cluster
    if design.random:  # its rows are not independent, so errors cannot be robust by row
        return ByRandomGroup() if se == "hc0" or cluster else ModelBased(), []
    if cluster is not None:
        return ByCluster(cluster, se != "hc0"), []
    if se is None and design.absorbed:
        first, name = design.absorbed[0], quote(design.absorbed[0].name)
        if len(first) < FEWEST_DEFAULT_CLUSTERS:
            return ByRow("hc3"), [
                f"{name} has too few levels to cluster on ({len(first)}), so errors are robust by row."
            ]
        note = f"Errors are clustered on {name}, the first absorbed factor; se= or cluster= changes that."
        return ByCluster(first.name, True), [note]
    kind = se or ("hc3" if analysis.request.is_doubted else "model")
    return ModelBased() if kind == "model" else ByRow(kind), []


@remembered
def standard_errors(analysis: Analysis) -> Array:
    return coefficient_errors(analysis.coefficients, errors_of(analysis))[0]


def coefficient_errors(coefficients: Coefficients, errors: Errors) -> tuple[Array, Array]:
    """Standard errors and degrees of freedom."""
    variances, df = errors.of(coefficients.gradients)
    return np.where(np.isfinite(coefficients.values), np.sqrt(variances), np.nan), df


def coefficient_covariance(analysis: Analysis) -> Array:
    gradients, known = (
        analysis.coefficients.gradients,
        np.where(np.isfinite(analysis.coefficients.values), 1.0, np.nan),
    )
    return gradients @ errors_of(analysis).covariance @ gradients.T * known * known[:, None]
