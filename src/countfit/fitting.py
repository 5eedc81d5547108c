"""`fit`: from a formula, data and options to a `Fit`."""

from dataclasses import replace
from typing import Any

from countfit.data.source import as_table
from countfit.data.table import Table
from countfit.data.threads import run_serially, run_threaded
from countfit.design.model import Model
from countfit.design.spec import DISPERSION, MEAN, ZERO, Spec, Support
from countfit.design.survey import survey
from countfit.engine.problem import Problem
from countfit.errors import CountfitError, plural, quote, require_choice
from countfit.families import Family, Likelihood, Poisson
from countfit.inference.choice import Choice, choose
from countfit.inference.freeze import estimate
from countfit.options import choose_likelihood, expand_formulas, refuse_unsupported
from countfit.result import Fit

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
    for option, name in columns.items():
        if not isinstance(name, str | None):
            raise CountfitError(
                f"{option}= takes a column's name, such as {option}='years', not a {type(name).__name__}."
            )
    require_choice("se", se, (None, "model", "hc0", "hc3"))
    is_auto = isinstance(family, str) and family == "auto"
    zeros = {"inflation": inflation, "hurdle": hurdle, "truncated": truncated or None}
    likelihood = choose_likelihood(
        Poisson() if is_auto else family, link, [k for k, v in zeros.items() if v is not None]
    )
    table = as_table(data)
    texts = {MEAN: formula, ZERO: hurdle if inflation is None else inflation, DISPERSION: dispersion}
    formulas = expand_formulas(texts, [name for name in table.names if name not in columns.values()])
    main = formulas[MEAN]
    # Only plain Poisson counts can give way to quasi-Poisson when they turn out to be fractional.
    is_open = is_auto and isinstance(likelihood, Family) and dispersion is None and main.group is None
    support = Support(whole=False) if is_open else likelihood.support
    is_log = likelihood.family.link.name == "log"
    spec = Spec(formulas, support, is_log, exposure, weights, frequency, cluster)
    refuse_unsupported(spec, likelihood, is_auto, se, table.in_memory)
    source, table = table, table.select(spec.columns)
    run = run_serially if table.is_small else run_threaded
    choice, kind, notes = run(_estimate, spec, table, likelihood, is_auto, se)
    is_robust = choice.robust or (is_auto and weights is not None and main.group is None)
    kind = kind or ("hc3" if is_robust else "model")
    given = {
        "family": None if is_auto else family,
        "link": link,
        **columns,
        "se": se,
        **zeros,
        "dispersion": dispersion,
    }
    options = {name: value for name, value in given.items() if value is not None}
    result = Fit(choice, kind, options, [*source.notes, *notes], source)
    if not table.in_memory:
        result.se  # noqa: B018  (robust errors take a pass, which belongs on the cluster that did the fit)
        result.passes = table.passes
    return result


def _estimate(
    spec: Spec, table: Table, likelihood: Likelihood, is_auto: bool, se: str | None
) -> tuple[Choice, str | None, list[str]]:
    model, notes = survey(spec, table)
    _require_enough_rows(model)
    model, kind = _settle_errors(model, se, notes)
    problem = Problem(likelihood, model, model.training_rows(table), spec.formula.group is not None)
    return choose(problem) if is_auto else Choice(estimate(problem), False, ""), kind, notes


def _require_enough_rows(model: Model) -> None:
    count, width = model.census.count, sum(design.width for design in model.designs.values())
    # Empty cells of a table leave it more columns than rows, but they are aliased, not estimated.
    empty_cells = any(
        sum(n in d.levels for n in t.variables) > 1 for d in model.designs.values() for t in d.terms
    )
    if width > count and not empty_cells:
        raise CountfitError(
            f"The model has {plural(width, 'coefficient')} but only {plural(count, 'row')} "
            "to estimate them from. "
            "Use fewer terms, merge levels, or gather more rows."
        )
    for role, levels in (("cluster", model.clusters), ("grouping", model.groups)):
        if levels is not None and len(levels) < 2:
            raise CountfitError(
                f"The {role} {quote(levels.name)} has only one level in the rows used. Leave it out."
            )


def _settle_errors(model: Model, se: str | None, notes: list[str]) -> tuple[Model, str | None]:
    """The kind of errors, where options or grouping decide it."""
    if model.groups is not None and se == "hc0":
        return replace(model, clustered_on=model.groups.name), se
    if model.clusters is not None:
        return model, se or ("hc3" if model.groups is None else "hc0")
    if not model.absorbed or se is not None:
        return model, se
    first = model.absorbed[0]
    if len(first) < FEWEST_DEFAULT_CLUSTERS:
        notes.append(
            f"{quote(first.name)} has too few levels to cluster on ({len(first)}), "
            "so errors are robust by row."
        )
        return model, "hc3"
    notes.append(
        f"Errors are clustered on {quote(first.name)}, the first absorbed factor; "
        "se= or cluster= changes that."
    )
    return replace(model, clustered_on=first.name), "hc3"
