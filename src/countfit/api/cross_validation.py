"""`cross_validate`: compare models by how well they predict rows that were held out."""

from collections.abc import Sequence

import pandas as pd

from countfit.api.comparison import model_names, require_fits
from countfit.api.result import Fit
from countfit.arguments import require_level, require_seed
from countfit.data.labels import index_of
from countfit.data.threads import add_all
from countfit.design.formula import columns_in
from countfit.inference.analysis import Analysis
from countfit.inference.folds import held_out, make_folds, score_gaps, shared_source
from countfit.phrases import listing, percent


def cross_validate(
    *fits: Fit,
    folds: int = 5,
    by: str | None = None,
    time: str | None = None,
    seed: int = 0,
    names: Sequence[str] | None = None,
    level: float = 0.95,
    unseen: str = "average",
) -> pd.DataFrame:
    """Refit each model without each fold in turn, and score its predictions for that fold.

    All models get the same folds and are scored on the same rows. With `family="auto"`, each fold chooses.

    Parameters
    ----------
    *fits : Fit
        Models of one response, fitted to one table.
    folds : int
        How many. There are fewer if there are fewer groups or times.
    by : str, optional
        A column whose groups are held out whole, to judge predictions for new groups.
    time : str, optional
        A column of numbers or dates, to judge forecasts. Its values are cut into `folds + 1` periods, and
        each but the first is predicted from the rows before it.
    seed : int
        The seed of the random folds.
    names : list of str, optional
        What to call the models.
    level : float
        The level of the limits for a new count, whose coverage is scored.
    unseen : {"average", "missing", "error"}
        For a level that only the held-out rows have, as in `Fit.predict`.

    Returns
    -------
    pandas.DataFrame
        A row for each model, with the scores of `Fit.validate` over all held-out rows, and `nobs`. With
        several models, `gap` is how far the log score is below the best, and `gap_se` its standard error
        from the folds. `attrs["notes"]` says which rows were left out or had new levels.

    Examples
    --------
    >>> d = cf.datasets.load("quine")
    >>> fits = [cf.fit("Days ~ Eth + Age", d, family=name) for name in ("poisson", "negbin")]
    >>> cf.cross_validate(*fits)["log_score"].idxmax()
    'negbin'
    """
    require_fits(fits)
    models = {name: fit.analysis for name, fit in zip(model_names(fits, names), fits, strict=True)}
    source = shared_source(list(models.values()))
    rule = make_folds(source, folds, by, time, require_seed(seed), fits[0].options.get("frequency"))
    scorers, by_fold = zip(*held_out(models, source, rule, require_level(level), unseen), strict=True)
    pooled, notes = add_all(map(tuple, by_fold)), dict[str, list[str]]()
    table = pd.DataFrame([each.scores() for each in pooled], index_of(list(models), "model"))
    table["nobs"] = int(pooled[0].totals["rows"].sum())
    if len(fits) > 1:
        table["gap"], table["gap_se"] = score_gaps(by_fold)
    for name, refits, each in zip(models, zip(*scorers, strict=True), pooled, strict=True):
        # Folds may choose different families, and one with no probabilities must be explained.
        scorer = min(refits, key=lambda own: own.distribution.family.is_count)
        scorer.policy.warn(each.touched, 2)
        for note in each.notes(scorer) + _on_folds(models[name]) * (by is None and time is None):
            notes.setdefault(note, []).append(name)
    table.attrs["method"] = f"Cross-validation with {rule.description}; coverage of {percent(level)} limits"
    table.attrs["notes"] = [
        note if len(own) == len(fits) else f"For {listing(own)}: {note}" for note, own in notes.items()
    ]
    if len({type(fit.family).prediction_deviance for fit in fits}) > 1:
        table.attrs["notes"].append("These families measure deviance differently, so it does not compare.")
    return table


def _on_folds(analysis: Analysis) -> list[str]:
    """Where random rows may answer another question than the user's."""
    spec = analysis.design.spec
    groups = columns_in([*spec.clusters, *(term.grouping for term in analysis.design.latent)])
    notes = [
        f"Rows of one {name} fall in several folds, so the scores are for known groups. For new ones, give "
        f"by={name!r}."
        for name in groups[:1]
    ]
    if spec.time is not None:
        notes.append(f"Later rows help to predict earlier ones. To judge forecasts, give time={spec.time!r}.")
    return notes
