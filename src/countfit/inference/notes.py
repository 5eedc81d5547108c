"""What a user should be told about an estimate, in plain words."""

from functools import partial
from typing import TypeAlias

import numpy as np

from countfit.data.arrays import Array
from countfit.design.basis import Pin
from countfit.design.block import Block
from countfit.design.coding import Design
from countfit.design.spec import DISPERSION, MEAN
from countfit.families import DispersedFamily, Poisson, Wrapper
from countfit.inference.coefficients import Coefficients
from countfit.inference.estimate import Estimate
from countfit.inference.overdispersion import against_negbin, score_tests
from countfit.inference.tails import chi_squared
from countfit.phrases import listing, p_equals, plural

SMALL_GROUPS = 20  # rows for each absorbed effect, below which the negative binomial is biased
CONTRADICTED = 0.01

PinnedCounts: TypeAlias = dict[tuple[str | None, int], Array]  # by factor (None for all rows) and sign


def estimate_notes(estimate: Estimate, is_chosen: bool) -> list[str]:
    notes = [*_aliased(estimate), *_separated(estimate), *_boundaries(estimate, is_chosen)]
    if estimate.model.absorbed and isinstance(estimate.family, DispersedFamily):
        per_effect = estimate.nobs / estimate.fitted.layout.effect_count
        if per_effect < SMALL_GROUPS:
            notes.append(
                f"With {per_effect:.1f} rows for each absorbed effect, the negative binomial is biased: "
                "theta comes out too large, and the coefficients can shift. Poisson with clustered errors "
                "has no such bias."
            )
    if not estimate.family.is_glm:
        fitted = estimate.fitted
        gap_of = fitted.likelihood.family.normalising_gap
        gap = max(estimate.rows.sum(lambda block: [gap_of(fitted.predictors(block))]))
        if gap > 1e-3:
            notes.append(
                f"At this underdispersion the probabilities miss a sum of one by up to {gap:.1%}. Quantiles "
                "and draws are normalised; the likelihood is not. Consider family='compois'."
            )
    return notes


def _aliased(estimate: Estimate) -> list[str]:
    coefficients = estimate.coefficients
    names = [name for name, aliased in zip(coefficients.names, coefficients.aliased, strict=True) if aliased]
    if not names:
        return []
    source = "the absorbed effects or earlier columns" if estimate.model.absorbed else "earlier columns"
    return [
        f"Aliased, so left out with no estimate: {listing(names, 20)}. In the rows used, "
        f"{'it is' if len(names) == 1 else 'each is'} constant, empty or a combination of {source}. "
        "Predictions take it as zero, which is arbitrary for rows unlike any that were fitted."
    ]


def _pinned_counts(design: Design, part: str, block: Block) -> PinnedCounts:
    """Observations at each limit, in all and for each level of each factor."""
    pins = block.pins[part]
    repeats = block.spread(block.repeats)
    counts: PinnedCounts = {(None, sign): np.array([repeats @ (pins == sign)]) for sign in (-1, 1)}
    for name in filter(design.levels.__contains__, design.formula.variables):
        codes, size = design.values(name, block.frame), len(design.levels[name])
        counts |= {(name, sign): np.bincount(codes, repeats * (pins == sign), size) for sign in (-1, 1)}
    return counts


def _limit_phrase(estimate: Estimate, part: str, sign: int) -> str:
    asked, family = estimate.asked, estimate.family
    if part == MEAN:
        if asked.is_truncated:
            return "no count above 1" if family.is_glm else "a count-part mean of zero"
        return "only events" if sign > 0 else "no events"
    if part == DISPERSION:
        assert isinstance(family, DispersedFamily)
        if np.sign(family.poisson_at) == sign:
            return "no overdispersion"
        return f"a {family.parameter} of {'infinity' if sign * family.exponent > 0 else 'zero'}"
    assert isinstance(asked, Wrapper)
    return f"a probability of {asked.event} of exactly {'one' if sign > 0 else 'zero'}"


def _limit_facts(estimate: Estimate, part: str, sign: int, counts: PinnedCounts) -> list[str]:
    phrase, unnamed, facts = _limit_phrase(estimate, part, sign), counts[None, sign][0], []
    if unnamed == estimate.nobs:
        return [f"every row has {phrase}"]
    total = unnamed
    for name, levels in estimate.model.designs[part].levels.items():
        for k in np.flatnonzero(counts.get((name, sign), 0) == levels.counts):
            facts.append(f"{name} level {levels.names[k]} has {phrase} in {plural(levels.counts[k], 'row')}")
            unnamed -= levels.counts[k]
    if unnamed > 0:
        facts.append(f"the predictors together single out {plural(total, 'row')} with {phrase}")
    return facts


def _separated(estimate: Estimate) -> list[str]:
    notes, coefficients = [], estimate.coefficients
    for part in {step.part: None for step in estimate.model.steps if isinstance(step, Pin)}:
        if part not in estimate.model.designs:
            continue
        counts = estimate.rows.sum(partial(_pinned_counts, estimate.model.designs[part], part))
        span = estimate.model.spans[part]
        listed = zip(
            coefficients.names[span], coefficients.values[span], coefficients.aliased[span], strict=True
        )
        own = [(name, value) for name, value, is_aliased in listed if not is_aliased]
        facts = [fact for sign in (-1, 1) for fact in _limit_facts(estimate, part, sign, counts)]
        infinite = [f"{name} is {value:+}" for name, value in own if np.isinf(value)]
        lost = [name for name, value in own if np.isnan(value)]
        note = f"Separation: {listing(facts, 10)}."
        note += f" So {listing(infinite, 10)}." if infinite else ""
        note += f" Nothing determines {listing(lost, 10)}." if lost else ""
        notes.append(note + " The other estimates and the predictions are the right limits.")
    return notes


def _boundaries(estimate: Estimate, is_chosen: bool) -> list[str]:
    notes, family, fitted = [], estimate.family, estimate.fitted
    if isinstance(family, DispersedFamily) and DISPERSION in estimate.asked.parts:
        is_poisson = not isinstance(fitted.likelihood.family, DispersedFamily)
        if is_poisson and not (is_chosen and fitted.is_glm):  # then the reason for the choice says it
            notes.append(
                f"{family.parameter} is {'infinite' if family.given else 'zero'}: these counts are not "
                "overdispersed; this is the Poisson fit."
            )
        elif not is_poisson and family.given in (0, np.inf):
            notes.append(
                f"{family.parameter} is {family.given:g}, the end of its range. "
                "Another family may fit better."
            )
    if fitted.edge is not None:
        notes.append(
            "The maximum is on the boundary: some rows have a fitted mean of exactly zero. Errors are "
            "approximate there, and take those rows to share half an event."
        )
    if fitted.layout.has_group and not fitted.parameters[-1]:
        notes.append(
            "The groups' standard deviation is zero: they differ no more than chance would make them."
        )
    if estimate.ridge is not None:
        coefficients = estimate.coefficients
        names = [
            name
            for name, value in zip(coefficients.names, coefficients.values, strict=True)
            if np.isinf(value)
        ]
        if (
            isinstance(family, DispersedFamily)
            and family.given is not None
            and np.isnan(family.standard_error or 0)
        ):
            names.append(family.parameter)
        notes.append(
            "No finite maximum: the likelihood levels off without a peak in "
            f"{listing(names, 10) or 'its parameters'}. "
            "The other estimates and the predicted responses are at their limits."
        )
    return notes


def contradiction_notes(estimate: Estimate, is_robust: bool) -> list[str]:
    """For a family that the user named: say so if the data disagree with it."""
    family, ratio = estimate.asked.family, estimate.dispersion / estimate.model.census.mean_weight
    is_fixed = family.is_count and not family.support.binary and DISPERSION not in family.parts
    if not is_fixed or estimate.df_resid < 1 or (is_robust and estimate.model.absorbed):
        return []
    if not isinstance(family, Poisson):  # its dispersion was given
        upper = chi_squared(ratio * estimate.df_resid, estimate.df_resid)
        p, is_over = min(upper, 1 - upper) if abs(np.log(ratio)) > np.log(2) else 1.0, ratio > 1
        test = f"Pearson's ratio {ratio:.3g}"
    elif estimate.fitted.is_glm and (tests := score_tests(estimate, exact=False)):
        p, is_over = tests.p, tests.is_over
        test = f"Pearson's ratio {ratio:.3g}; score tests, {p_equals(p)}"
    else:
        (statistic, p), is_over = against_negbin(estimate), True
        test = f"likelihood ratio {statistic:.3g}, {p_equals(p)}"
    if p >= CONTRADICTED:
        return []
    finding = "overdispersed" if is_over else "underdispersed"
    if estimate.fitted.is_glm and is_over != (ratio > 1):
        finding += " at some means"
    note = f"The data contradict this family: the counts are {finding} ({test})."
    if is_robust:
        return [note + " The robust errors allow for that; probabilities and simulated counts do not."]
    is_plain = estimate.model.spec.weights is None and is_over == (ratio > 1)
    verdict = ("too small" if is_over else "too large") if is_plain else "not to be trusted"
    return [note + f" The errors and p-values are {verdict}; family='auto' allows for that."]


def movement_notes(estimate: Estimate, poisson: Coefficients, errors: Array) -> list[str]:
    """Say where the chosen family moves an estimate by over a tenth of its size and half its error."""
    coefficients = estimate.coefficients
    with np.errstate(invalid="ignore"):
        gap = abs(coefficients.values - poisson.values)
        moved = (gap > 0.5 * errors) & (gap > 0.1 * np.maximum(abs(poisson.values), abs(coefficients.values)))
    changes = [
        f"{coefficients.names[k]} from {poisson.values[k]:.3g} to {coefficients.values[k]:.3g}"
        for k in np.flatnonzero(moved[estimate.model.spans[MEAN]])
        if coefficients.names[k] != "Intercept"
    ]
    if not changes:
        return []
    return [
        "The choice of family matters: against the same model with Poisson counts, "
        f"it moves the coefficient of {listing(changes)}. "
        "The Poisson gives large counts more weight."
    ]
