"""Read the options of `fit`: the likelihood and formulas that they name, and whether they go together."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from countfit.arguments import require_choice
from countfit.design.formula import Formula, crossing, expand, has_dot
from countfit.design.spec import DISPERSION, MEAN, ZERO, Spec, has_trials
from countfit.design.syntax import Name, Node, mark_columns
from countfit.errors import CountfitError, InMemoryOnlyError
from countfit.families import FAMILIES, WRAPPERS, DispersedFamily, Family, Hurdle, Likelihood
from countfit.families.links import CLOGLOG, link_named
from countfit.phrases import quote, suggest

# `cf.Poisson` and `cf.NegativeBinomial` are distributions, but as a family they can mean only one thing.
CLASS_NAMES = {name: name for name in FAMILIES} | {"negativebinomial": "negbin"}
MOST_CLUSTERINGS = 3


def read_model(
    formula: str,
    names: list[str],
    family: str | Family | None,
    *,
    roles: Collection[str | None] = (),
    exposure: str | None = None,
    link: str | None = None,
    inflation: str | None = None,
    hurdle: str | None = None,
    dispersion: str | None = None,
    truncated: bool = False,
) -> tuple[Likelihood, dict[str, Formula]]:
    """The likelihood, and each part's formula. `names` are the columns; "." leaves out `roles`."""
    zeros = {"inflation": inflation, "hurdle": hurdle, "truncated": truncated or None}
    texts = {MEAN: formula, ZERO: hurdle if inflation is None else inflation, DISPERSION: dispersion}
    formulas = _formulas(texts, names, roles)
    wrappers = [name for name, value in zeros.items() if value is not None]
    likelihood = _likelihood(family, link, wrappers, has_trials(formulas[MEAN]))
    if hurdle is not None and exposure is not None and exposure not in formulas[ZERO].columns:
        # Events at a constant rate r give P(any) = 1 - exp(-r t), in any unit of time t.
        likelihood = Hurdle(likelihood.family, CLOGLOG)
    return likelihood, formulas


def require_column_names(options: dict[str, str | None]) -> None:
    for option, name in options.items():
        if not isinstance(name, str | None):
            raise CountfitError(
                f"{option}= takes a column's name, such as {option}='years', not a {type(name).__name__}."
            )


def _likelihood(
    family: str | Family | None, link: str | None, wrappers: list[str], has_trials: bool
) -> Likelihood:
    """With no family, the one that "auto" starts from."""
    if family is None:
        family = "binomial" if has_trials else "poisson"
    if isinstance(family, type) and family.__name__.lower() in CLASS_NAMES:
        family = CLASS_NAMES[family.__name__.lower()]
    if not isinstance(family, Family):
        if (own := getattr(family, "family", None)) is not None:
            raise CountfitError(
                f"{family!r} is one distribution, with its mean fixed. To fit its family, write "
                f"family={own.name!r}."
            )
        if not isinstance(family, str) or family not in FAMILIES:
            raise CountfitError(
                f"family={quote(family)} is not known. {suggest(family, ['auto', *FAMILIES], 'families')}"
            )
        family = FAMILIES[family]()
    elif isinstance(family, DispersedFamily):
        family = replace(family, standard_error=None)
    if has_trials:
        family = family.for_trials()
    elif family.support.binary and DISPERSION in family.parts:
        raise CountfitError(
            f"family={family.name!r} needs counts out of a total: cbind(cases, n - cases) ~ ..."
        )
    if link is not None:
        require_choice(f"For {family.name}, link", link, family.links)
        family = replace(family, link=link_named(link))
    if not wrappers:
        return family
    if len(wrappers) > 1:
        raise CountfitError(
            f"{' and '.join(f'{name}=' for name in wrappers)} each model the zeros. Choose one."
        )
    if not family.is_count or family.support.binary or family.bound:
        raise CountfitError(
            f"{wrappers[0]}= needs a family of counts with the log link, such as 'poisson' or 'negbin', "
            f"not {family.name} with the {family.link.name} link."
        )
    return WRAPPERS[wrappers[0]](family)


def _formulas(
    texts: dict[str, str | None], names: list[str], roles: Collection[str | None]
) -> dict[str, Formula]:
    formulas: dict[str, Formula] = {}
    for part, text in texts.items():
        if text is not None or part == MEAN:
            others = tuple(name for name in names if name not in roles) if has_dot(text) else ()
            if part != MEAN:
                others = tuple(name for name in others if name not in formulas[MEAN].fixed_columns)
            formulas[part] = expand(mark_columns(str(text), names), others, one_sided=part != MEAN)
    return formulas


def refuse_unsupported(
    spec: Spec, likelihood: Likelihood, is_auto: bool, se: str | None, in_memory: bool
) -> None:
    family, formula = likelihood.family, spec.formula
    if spec.clusters and se in ("model", "newey-west"):
        raise CountfitError(f"cluster= asks for clustered errors, and se={se!r} for others. Leave one out.")
    if spec.time is not None and se not in (None, "newey-west"):
        raise CountfitError(
            f"time= asks for errors that allow for serial correlation, and se={se!r} for others. "
            "Leave one out."
        )
    if se == "newey-west" and spec.time is None:
        raise CountfitError("se='newey-west' needs time=, the column that puts the rows in order.")
    if spec.exposure is not None and family.support.has_trials:
        raise CountfitError(
            "A count out of a total has its total for exposure. Leave out exposure=. "
            "For unequal times at risk, use link='cloglog' with offset(log(time))."
        )
    if spec.exposure is not None and not spec.log_link:
        raise CountfitError(
            f"exposure= multiplies the mean, which needs the log link, not {family.link.name}. "
            "Use the log link, or model the rate with weights=."
        )
    if DISPERSION in spec.formulas and not is_auto and DISPERSION not in likelihood.parts:
        raise CountfitError(
            f"dispersion= needs a family whose dispersion is estimated by likelihood, and this {family.name} "
            "has none. Use 'negbin', 'negbin1', 'genpois' or 'compois'."
        )
    random = [term for own in spec.formulas.values() for term in own.random]
    if random and formula.absorbed:
        raise CountfitError(
            "Absorbed effects and random terms cannot share a model. Enter the absorbed grouping as a "
            "factor, or make it random too: (1 | group)."
        )
    if DISPERSION in spec.formulas and spec.formulas[DISPERSION].random:
        raise CountfitError("A dispersion formula takes no random terms. Enter the grouping as a factor.")
    if random and not in_memory:
        raise InMemoryOnlyError(
            "Random terms are not supported on Dask tables. Absorb the grouping (y ~ x | group), use "
            "cluster=, or load the columns into memory."
        )
    has_one_part = not likelihood.zeros and len(spec.formulas) == 1
    if formula.absorbed and not (family.is_glm and spec.log_link and not family.bound and has_one_part):
        raise CountfitError(
            "Absorbed effects are supported for poisson, quasipoisson and negbin with the log link, and "
            "with no zero part or dispersion formula. Enter the grouping as a factor, or as (1 | group)."
        )
    if not random:
        return
    if not family.is_count or family.link.power is not None:
        raise CountfitError(
            f"Random terms are not supported for {family.name} with the {family.link.name} link. "
            "Use a family such as 'poisson' or 'negbin' with the log link."
        )


def exposes_zeros(likelihood: Likelihood) -> bool:
    return getattr(likelihood, "zero_link", None) is CLOGLOG


def read_clusters(cluster: Any, names: Collection[str]) -> tuple[Node, ...]:
    """Each is a column's name, or a combination of columns such as "a^b"."""
    listed = [] if cluster is None else list(cluster) if isinstance(cluster, list | tuple) else [cluster]
    if len(listed) > MOST_CLUSTERINGS:
        raise CountfitError(f"cluster= takes up to {MOST_CLUSTERINGS} groupings, not {len(listed)}.")
    for each in listed:
        require_column_names({"cluster": each})
    nodes = (
        Name(each) if each in names else crossing([Name(name.strip(" `")) for name in each.split("^")])
        for each in listed
    )
    return tuple(dict.fromkeys(nodes))
