"""What a user should be told about an estimate, in plain words."""

from functools import partial
from itertools import compress
from typing import TypeAlias

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.spec import DISPERSION, MEAN
from countfit.families import relatives
from countfit.inference.advice import best_step
from countfit.inference.analysis import Analysis, remembered
from countfit.inference.combinations import lacks_reference
from countfit.inference.errors.estimators import errors_of, standard_errors
from countfit.inference.errors.serial import is_correlated
from countfit.inference.errors.series import time_indexes
from countfit.inference.offsets import offset_notes
from countfit.inference.overdispersion import score_tests
from countfit.inference.step import using
from countfit.inference.tails import chi_squared
from countfit.inference.variation import grouping_notes
from countfit.model.fitted import Coefficients, FittedModel
from countfit.phrases import listing, p_equals, plural, quote

SMALL_GROUPS = 20  # rows for each absorbed effect, below which the negative binomial is biased
CONTRADICTED = 0.01
CLEARLY_CORRELATED = 4.0  # a rise in log-likelihood that chance gives about as seldom

PinnedCounts: TypeAlias = dict[tuple[str | None, int], Array]  # by factor (None for all rows) and sign


@remembered
def notes_of(analysis: Analysis) -> list[str]:
    request, errors = analysis.request, errors_of(analysis)
    found = [
        *request.data_notes,
        choice_note(analysis),
        *_fit_notes(analysis),
        *errors.notes,
    ]
    if request.poisson is not None:
        found += _movement_notes(analysis, request.poisson, standard_errors(analysis))
    if not request.reason:
        found += _contradiction_notes(analysis, errors.is_robust)
    if request.options.keys() & {"family", "se"} and not (errors.time or errors.clusters):
        found += _serial_notes(analysis)
    return [note for note in found if note]


def _serial_notes(analysis: Analysis) -> list[str]:
    """For errors that the user chose, which take the rows to be independent."""
    if analysis.design.random:
        return []
    for time in time_indexes(analysis)[:2]:
        if is_correlated(analysis, time, CLEARLY_CORRELATED):
            note = f"The residuals are correlated along {quote(time)}, so these errors can be far too small."
            step = using(time=time, **dict.fromkeys(analysis.request.options.keys() & {"se"}))
            return [best_step(analysis, [step], "").within(note)]
    return []


def choice_note(analysis: Analysis) -> str:
    reason = analysis.request.reason
    return reason and f"Chose {analysis.family.name} with {errors_of(analysis).method}. {reason}"


def _fit_notes(analysis: Analysis) -> list[str]:
    notes = [*_aliased(analysis), *_separated(analysis), *_boundaries(analysis), *offset_notes(analysis)]
    if analysis.design.absorbed and not analysis.family.is_poisson:
        per_effect = analysis.nobs / len(analysis.fitted.posterior.values)
        if per_effect < SMALL_GROUPS:
            note = (
                f"With {per_effect:.1f} rows for each absorbed effect, the negative binomial is biased: "
                "theta comes out too large, and the coefficients can shift. Poisson with clustered errors "
                "has no such bias."
            )
            notes.append(best_step(analysis, [using(family="auto")], "").within(note))
    if not analysis.family.is_glm:
        fitted = analysis.fitted
        gap_of = fitted.likelihood.family.normalising_gap
        gap = max(analysis.rows.sum(lambda block: [gap_of(fitted.predictors(block))]))
        if gap > 1e-3:
            note = (
                f"At this underdispersion the probabilities miss a sum of one by up to {gap:.1%}. Quantiles "
                "and draws are normalised; the likelihood is not."
            )
            notes.append(best_step(analysis, [using(family="compois")], "").within(note))
    return notes


def _aliased(analysis: Analysis) -> list[str]:
    coefficients = analysis.coefficients
    names = [name for name, aliased in zip(coefficients.names, coefficients.aliased, strict=True) if aliased]
    if not names:
        return []
    source = "the absorbed effects or earlier columns" if analysis.design.absorbed else "earlier columns"
    parts = (analysis.fitted.parts[part] for part in analysis.design.parts)
    unlinked = list(compress(coefficients.names, np.concatenate([*map(lacks_reference, parts)])))
    note = (
        f"Aliased, so left out with no estimate: {listing(names, 20)}. In the rows used, "
        f"{'it is' if len(names) == 1 else 'each is'} constant, empty or a combination of {source}. "
        "Predictions and comparisons that depend on it have no estimate either."
    )
    if unlinked:
        note += (
            f" So no ratio is given for {listing(unlinked, 20)}, whose coefficients are measured from an "
            "aliased level and not from the reference."
        )
    return [note]


def _pinned_counts(fitted: FittedModel, part: str, block: Block) -> PinnedCounts:
    """Observations at each limit, in all and for each level of each factor."""
    linear, pins = fitted.design.parts[part], fitted.pinned(block).pins[part]
    repeats = block.spread(block.repeats)
    counts: PinnedCounts = {(None, sign): np.array([repeats @ (pins == sign)]) for sign in (-1, 1)}
    for name in filter(linear.levels.__contains__, linear.formula.variables):
        codes, size = linear.values(name, block.frame), len(linear.levels[name])
        counts |= {(name, sign): np.bincount(codes, repeats * (pins == sign), size) for sign in (-1, 1)}
    return counts


def _limit_facts(analysis: Analysis, part: str, sign: int, counts: PinnedCounts) -> list[str]:
    phrase, unnamed, facts = analysis.asked.limit_phrase(part, sign), counts[None, sign][0], []
    if unnamed == analysis.nobs:
        return [f"every row has {phrase}"]
    total = unnamed
    for name, levels in analysis.design.parts[part].levels.items():
        for k in np.flatnonzero(counts.get((name, sign), 0) == levels.counts):
            facts.append(f"{name} level {levels.names[k]} has {phrase} in {plural(levels.counts[k], 'row')}")
            unnamed -= levels.counts[k]
    if unnamed > 0:
        facts.append(f"the predictors together single out {plural(total, 'row')} with {phrase}")
    return facts


def _separated(analysis: Analysis) -> list[str]:
    notes, coefficients = [], analysis.coefficients
    for part in analysis.design.parts:
        if not analysis.fitted.parts[part].separations:
            continue
        counts = analysis.rows.sum(partial(_pinned_counts, analysis.fitted, part))
        span = analysis.design.spans[part]
        listed = zip(
            coefficients.names[span], coefficients.values[span], coefficients.aliased[span], strict=True
        )
        own = [(name, value) for name, value, is_aliased in listed if not is_aliased]
        facts = [fact for sign in (-1, 1) for fact in _limit_facts(analysis, part, sign, counts)]
        infinite = [f"{name} is {value:+}" for name, value in own if np.isinf(value)]
        lost = [name for name, value in own if np.isnan(value)]
        note = f"Separation: {listing(facts, 10)}."
        note += f" So {listing(infinite, 10)}." if infinite else ""
        note += f" Nothing determines {listing(lost, 10)}." if lost else ""
        notes.append(note + " The other estimates and the predictions are the right limits.")
    return notes


def _boundaries(analysis: Analysis) -> list[str]:
    notes, family, fitted = [], analysis.family, analysis.fitted
    if DISPERSION in analysis.asked.parts:
        plain = relatives(family).plain
        if fitted.likelihood.family == plain:
            notes.append(
                f"{family.parameter} is {'infinite' if family.given else 'zero'}: these counts are not "
                f"overdispersed; this is the {plain.title} fit."
            )
        elif family.given in (0, np.inf):
            notes.append(
                f"{family.parameter} is {family.given:g}, the end of its range. "
                "Another family may fit better."
            )
    if fitted.edge is not None:
        value = "mean of exactly zero" if family.bound > 0 else "risk of one"
        notes.append(
            f"The maximum is on the boundary: some rows have a fitted {value}. "
            "Errors are approximate there, and set to give those rows together their exact 95% limit."
        )
    notes += grouping_notes(analysis)
    if analysis.solution.problem.latent.is_guarded:
        notes.append(
            "The usual approximation for random terms breaks down on these zeros, so the log-likelihood and "
            "AIC use a steadier one."
        )
    if analysis.solution.passed_over:
        notes.append(
            f"The likelihood is higher, by {analysis.solution.passed_over:.2g} in its log, where the chance "
            "of an extra zero jumps to one at the edge of the data. A few zeros there do that by chance, so "
            "the best fit without such a step is reported. The data say little about the zero part."
        )
    if fitted.has_plateau:
        coefficients = analysis.coefficients
        names = [
            name
            for name, value in zip(coefficients.names, coefficients.values, strict=True)
            if np.isinf(value)
        ]
        if np.isnan(getattr(family, "standard_error", None) or 0):
            names.append(str(family.parameter))
        notes.append(
            "No finite maximum: the likelihood levels off without a peak in "
            f"{listing(names, 10) or 'its parameters'}. "
            "The other estimates and the predicted responses are at their limits."
        )
    return notes


def _contradiction_notes(analysis: Analysis, is_robust: bool) -> list[str]:
    """For a family that the user named: say so if the data disagree with it."""
    family, ratio = analysis.asked.family, analysis.dispersion / analysis.design.totals.mean_weight
    is_fixed = family.is_count and not family.support.binary and DISPERSION not in family.parts
    if not is_fixed or analysis.df_resid < 1 or (is_robust and analysis.design.absorbed):
        return []
    if family != relatives(family).plain:  # its dispersion was given
        upper = chi_squared(ratio * analysis.df_resid, analysis.df_resid)
        p, is_over = min(upper, 1 - upper) if abs(np.log(ratio)) > np.log(2) else 1.0, ratio > 1
        test = f"Pearson's ratio {ratio:.3g}"
    elif analysis.fitted.is_glm and (tests := score_tests(analysis, exact=False)):
        p, is_over = tests.p, tests.is_over
        test = f"Pearson's ratio {ratio:.3g}; score tests, {p_equals(p)}"
    elif tests := score_tests(analysis, exact=False):
        p, is_over = 2 * min(tests.over), True
        test = f"score tests z = {tests.z[0]:.1f} and {tests.z[1]:.1f}, {p_equals(p)}"
    else:
        return []
    if p >= CONTRADICTED:
        return []
    finding = "overdispersed" if is_over else "underdispersed"
    if analysis.fitted.is_glm and is_over != (ratio > 1):
        finding += " at some means"
    note = f"The data contradict this family: the counts are {finding} ({test})."
    if is_robust:
        return [note + " The robust errors allow for that; probabilities and simulated counts do not."]
    is_plain = analysis.design.spec.weights is None and is_over == (ratio > 1)
    verdict = ("too small" if is_over else "too large") if is_plain else "not to be trusted"
    step = best_step(analysis, [using(family="auto")], "")
    return [step.within(f"{note} The errors and p-values are {verdict}.")]


def _movement_notes(analysis: Analysis, poisson: Coefficients, errors: Array) -> list[str]:
    """Say where the chosen family moves an estimate by over a tenth of its size and half its error."""
    coefficients = analysis.coefficients
    with np.errstate(invalid="ignore"):
        gap = abs(coefficients.values - poisson.values)
        moved = (gap > 0.5 * errors) & (gap > 0.1 * np.maximum(abs(poisson.values), abs(coefficients.values)))
    changes = [
        f"{coefficients.names[k]} from {poisson.values[k]:.3g} to {coefficients.values[k]:.3g}"
        for k in np.flatnonzero(moved[analysis.design.spans[MEAN]])
        if coefficients.names[k] != "Intercept"
    ]
    if not changes:
        return []
    plain = "binomial" if analysis.design.spec.trials else "Poisson"
    return [
        f"The choice of family matters: against the same model with {plain} counts, "
        f"it moves the coefficient of {listing(changes)}. "
        f"The {plain} gives large {'totals' if analysis.design.spec.trials else 'counts'} more weight."
    ]
