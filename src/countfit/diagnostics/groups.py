"""Do groups differ in more than the model lets them: in a predictor's slope, or in their zeros?"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from countfit.data.counts import Counts
from countfit.design.coded import Coded
from countfit.design.design import LatentTerm
from countfit.design.functions import factor_source
from countfit.design.spec import MEAN, ZERO
from countfit.design.syntax import Name, title
from countfit.diagnostics.additions import Addition, combined_check
from countfit.diagnostics.check import Check, Depth
from countfit.diagnostics.resemblance import Resemblance, crossed, is_nested, wild_weights
from countfit.diagnostics.score_tests import ScoreTester
from countfit.diagnostics.terms import main_effects
from countfit.diagnostics.unused import FEW_LEVELS, levels_of, unused_columns
from countfit.errors import CountfitError
from countfit.inference.advice import is_zero_or_one
from countfit.inference.step import Step, adding, using
from countfit.phrases import quote

MOST_SLOPES = 20  # for each grouping
FEWEST_ZEROS = 10


def check_slopes(tester: ScoreTester) -> Check | None:
    terms = [term for term in tester.sample.design.random if term.part == MEAN]
    if not terms:
        return None
    groupings = {term.grouping: [own for own in terms if own.grouping == term.grouping] for term in terms}
    additions = [addition for own in groupings.values() for addition in _slopes(tester, own)]
    return combined_check(tester.analysis, additions, "possible slope", "difference between groups")


def _slopes(tester: ScoreTester, terms: list[LatentTerm]) -> Iterator[Addition]:
    """`terms` are those of one grouping."""
    linear, label = tester.sample.design.parts[MEAN], terms[0].grouping.label
    groups = tester.block.groups[terms[0].levels.name]
    sloped = {name for term in terms for name in term.columns.formula.variables}
    for effect in main_effects(tester)[:MOST_SLOPES]:
        name, x = title(effect.node), effect.node.label
        if name in sloped or (effect.width > 1 and name not in linear.levels):
            continue
        finding = f"the effect of {x} differs between the levels of {quote(terms[0].levels.name)}"
        steps = _with_slope(tester, label, x)
        if effect.width > 1:
            cells = crossed(groups, Coded(linear.values(name, tester.block.frame), len(linear.levels[name])))
            known = (tester.block.groups[term.levels.name] for term in tester.sample.design.random)
            if any(own.size == cells.size and is_nested(cells, own) for own in known):
                continue
            score, source = tester.resemblance.test(cells), factor_source(effect.node)
            steps = [adding(f"(1 | {label}:{source.label})")] if isinstance(source, Name) else steps
        else:
            (column,) = effect.columns
            means = groups.totals(column * tester.weight) / np.maximum(groups.totals(tester.weight), 1e-300)
            within = column - means[groups.codes]
            if np.square(within) @ tester.weight < 1e-8 * np.square(column) @ tester.weight:
                continue
            score = tester.resemblance.test(replace(groups, values=within))
        yield Addition(score, f"{x} | {label}", finding, steps)


def _with_slope(tester: ScoreTester, grouping: str, x: str) -> list[Step]:
    """The slope joins (1 | g) if the formula has that term, and is otherwise independent."""
    if f"(1|{grouping})".replace(" ", "") in tester.sample.design.spec.formula.text.replace(" ", ""):
        return [adding(f"(1 + {x} | {grouping})", f"(1 | {grouping})")]
    return [adding(f"(0 + {x} | {grouping})")]


def check_group_zeros(tester: ScoreTester) -> Check | None:
    analysis, design = tester.analysis, tester.sample.design
    zeros = np.count_nonzero(tester.block.y.values == 0)
    if not analysis.family.is_count or is_zero_or_one(analysis) or zeros < FEWEST_ZEROS:
        return None
    groupings = {term.grouping: tester.block.groups[term.levels.name] for term in design.random}
    for name in unused_columns(analysis) if ZERO in design.parts else ():
        with suppress(CountfitError):
            if (groups := levels_of(tester, name)) and groups.size > FEW_LEVELS:
                groupings[Name(name)] = groups
    settled = [tester.block.groups[term.levels.name] for term in design.random if term.part == ZERO]
    groupings = {
        node: groups
        for node, groups in groupings.items()
        if not any(is_nested(own, groups) for own in settled)
    }
    if not groupings:
        return None
    resemblance, option = _of_zeros(tester), analysis.asked.zeros or "inflation"
    additions, depth = [], Depth.CAUSE_OF_SPREAD if ZERO in design.parts else Depth.SYMPTOM
    for node, groups in groupings.items():
        term = f"(1 | {node.label})"
        step = using(**{option: f"~ {term}"})
        if ZERO in design.parts:
            step = Step(f"add {term} to the formula of {option}=", **{option: f"~ . + {term}"})
        finding = f"the share of zeros differs with {quote(title(node))} more than the model allows"
        score = resemblance.test(groups, min(settled, key=lambda own: own.size, default=None))
        steps = [step, using(cluster=title(node))]
        additions.append(Addition(score, title(node), finding, steps, depth=depth))
    return combined_check(analysis, additions, "grouping", "difference in the zeros")


def _of_zeros(tester: ScoreTester) -> Resemblance:
    """The residual is the part of a zero that a change in the mean could not account for."""
    block, likelihood, rng = tester.block, tester.fitted.likelihood, np.random.default_rng(tester.seed)
    eta = tester.fitted.own_predictors(block)
    zero = likelihood.derivatives(Counts(np.zeros(len(block))), eta, 1)
    chance = np.exp(zero.value)
    covariance = chance * zero.gradient[0]  # of a zero with the mean's score
    drawn = Counts(likelihood.draw([np.broadcast_to(each, (8, len(block))) for each in eta], rng))
    information = np.broadcast_to(likelihood.derivatives(drawn, eta, 2).between(0, 0), (8, len(block)))
    least = covariance**2 / np.maximum(chance * (1 - chance), 1e-100) + 1e-100
    slope = covariance / np.maximum(information.mean(axis=0), least)
    residual = (block.y.values == 0) - chance - slope * likelihood.derivatives(block.y, eta, 1).gradient[0]
    # Too many zeros in all groups alike are not what is sought.
    basis = np.linalg.svd(np.vander(np.exp(-likelihood.family.mean(eta) / 2), 4), full_matrices=False)[0]
    residual -= basis @ (residual @ basis)
    table = np.vstack([residual, wild_weights(len(block), None, tester.seed) * residual]).T
    return Resemblance(table - basis @ (basis.T @ table))
