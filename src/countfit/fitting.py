"""`fit`: from a formula, data and options to a `Fit`."""

from dataclasses import replace
from typing import Any

from countfit.arguments import require_choice
from countfit.data.source import as_table
from countfit.data.table import Table
from countfit.data.threads import run_serially, run_threaded
from countfit.design.encode import training_rows
from countfit.design.model import Model
from countfit.design.spec import MEAN, Spec, Support
from countfit.design.survey import survey
from countfit.engine.problem import Problem
from countfit.errors import CountfitError
from countfit.families import Family, Likelihood, Poisson
from countfit.inference.choice import Choice, choose
from countfit.inference.freeze import fit_problem
from countfit.options import read_model, refuse_unsupported, require_column_names
from countfit.phrases import plural, quote
from countfit.result import Fit
from countfit.workings import Workings

FEWEST_DEFAULT_CLUSTERS = 10


def fit(
    formula: str,
    data: Any,
    *,
    family: str | Family = "auto",
    link: str | None = None,
    exposure: str | None = None,
    weights: str | None = None,
    frequency: str | None = None,
    se: str | None = None,
    cluster: str | None = None,
    inflation: str | None = None,
    hurdle: str | None = None,
    dispersion: str | None = None,
    truncated: bool = False,
) -> Fit:
    """Fit a regression on counts.

    formula: as in R. `y ~ x | firm + year` absorbs effects, and `y ~ x + (1 | site)` adds a random intercept.
    data: a pandas, polars, Arrow or Dask table, or a dict of arrays.
    family: "auto" chooses by the data's dispersion. Others: "poisson", "quasipoisson", "negbin",
        "negbin1", "genpois", "compois", "binomial", "gaussian", or a value such as `NegBin(theta=2)`.
    link: "log", or for Poisson and negative binomial counts also "identity" or "sqrt".
    exposure: a column that multiplies the mean, such as years at risk.
    weights: a column that multiplies each row's log-likelihood.
    frequency: a column that says how many identical rows each row stands for.
    se: "model", "hc0" or "hc3".
    cluster: a column whose groups may have correlated rows.
    inflation, hurdle: a formula such as "~ z", for the chance of an extra zero or of a count above zero.
    dispersion: a formula for the log of the family's dispersion parameter.
    truncated: whether zeros cannot be observed.
    """
    columns = {"exposure": exposure, "weights": weights, "frequency": frequency, "cluster": cluster}
    parts: dict[str, Any] = {
        "inflation": inflation,
        "hurdle": hurdle,
        "truncated": truncated or None,
        "dispersion": dispersion,
    }
    is_auto = isinstance(family, str) and family == "auto"
    given = {"family": None if is_auto else family, "link": link, **columns, "se": se, **parts}
    options = {name: value for name, value in given.items() if value is not None}
    require_column_names(columns)
    require_choice("se", se, (None, "model", "hc0", "hc3"))

    source = as_table(data)
    likelihood, formulas = read_model(
        formula, source.names, Poisson() if is_auto else family, roles=columns.values(), link=link, **parts
    )
    # Only plain Poisson counts can give way to quasi-Poisson when they turn out to be fractional.
    is_plain = isinstance(likelihood, Family) and dispersion is None and formulas[MEAN].group is None
    support = Support(whole=False) if is_auto and is_plain else likelihood.support
    spec = Spec(formulas, support, likelihood.family.link.name == "log", **columns)
    refuse_unsupported(spec, likelihood, is_auto, se, source.in_memory)

    run = run_serially if source.is_small else run_threaded
    return Fit(run(_work_out, spec, source, likelihood, options))


def _work_out(spec: Spec, source: Table, likelihood: Likelihood, options: dict[str, Any]) -> Workings:
    table, se, is_auto = source.select(spec.columns), options.get("se"), "family" not in options
    model, notes = survey(spec, table)
    _require_enough_rows(model)
    model, cluster_notes = _with_default_clusters(model, se)
    problem = Problem(likelihood, model, training_rows(model, table), has_group=model.groups is not None)
    choice = choose(problem) if is_auto else Choice(fit_problem(problem), False, "")
    kind = se or _default_errors(model, choice.robust or (is_auto and spec.weights is not None))
    notes = [*source.notes, *notes, *cluster_notes]
    workings = Workings(choice.estimate, kind, options, choice.reason, choice.poisson, notes, source)
    if not table.in_memory:
        workings.errors  # noqa: B018  (robust errors take a pass, which belongs on the cluster that did the fit)
        workings.passes = table.passes
    return workings


def _require_enough_rows(model: Model) -> None:
    count, width = model.census.count, model.width
    # Empty cells of a table leave it more columns than rows, but they are aliased, not estimated.
    terms = (term for design in model.designs.values() for term in design.terms)
    if width > count and not any(sum(term.is_factor) > 1 for term in terms):
        raise CountfitError(
            f"The model has {plural(width, 'coefficient')} but only {plural(count, 'row')} "
            "to estimate them from. Use fewer terms, merge levels, or gather more rows."
        )
    for role, levels in (("cluster", model.clusters), ("grouping", model.groups)):
        if levels is not None and len(levels) < 2:
            raise CountfitError(
                f"The {role} {quote(levels.name)} has only one level in the rows used. Leave it out."
            )


def _with_default_clusters(model: Model, se: str | None) -> tuple[Model, list[str]]:
    """Clustered on its grouping, where that goes without saying, with a note."""
    if model.groups is not None and se == "hc0":
        return replace(model, clustered_on=model.groups.name), []
    if not model.absorbed or model.clusters is not None or se is not None:
        return model, []
    first, name = model.absorbed[0], quote(model.absorbed[0].name)
    if len(first) < FEWEST_DEFAULT_CLUSTERS:
        return model, [
            f"{name} has too few levels to cluster on ({len(first)}), so errors are robust by row."
        ]
    note = f"Errors are clustered on {name}, the first absorbed factor; se= or cluster= changes that."
    return replace(model, clustered_on=first.name), [note]


def _default_errors(model: Model, is_doubted: bool) -> str:
    if model.groups is not None:  # its rows are not independent, so errors cannot be robust by row
        return "model" if model.clusters is None else "hc0"
    return "hc3" if is_doubted or model.absorbed or model.clusters is not None else "model"
