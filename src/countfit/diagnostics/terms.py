"""Do the model's own predictors act as it says: separately, and in proportion to the exposure?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from countfit.data.arrays import Array
from countfit.design.formula import columns_in
from countfit.design.functions import factor_source
from countfit.design.matrix import Matrix
from countfit.design.spec import MEAN
from countfit.design.syntax import Call, Name, Node, title
from countfit.diagnostics.additions import Addition, combined_check, standardised
from countfit.diagnostics.check import Check, Depth, Score
from countfit.diagnostics.score_tests import ScoreTester
from countfit.inference.step import Step, adding
from countfit.phrases import capital

MOST_PAIRED = 10  # predictors, the strongest first
MOST_PRODUCTS = 200  # columns that one interaction may add
PRODUCT_CELLS = 3_000_000
SATURATED = "The model then fits every row exactly."


@dataclass(frozen=True, eq=False)
class MainEffect:
    """A predictor's term in the sample. A smooth has one column, which is its variable."""

    node: Node
    matrix: Matrix
    effect: Array  # on the linear predictor, about its mean
    smooth: Call | None = None

    @property
    def width(self) -> int:
        return self.matrix.width

    @property
    def columns(self) -> Array:
        return self.matrix.dot(np.eye(self.width))

    @property
    def summary(self) -> Array:
        """A single column: the predictor itself, or else its fitted effect."""
        return self.columns if self.is_line else self.effect[None, :]

    @property
    def is_line(self) -> bool:
        return self.width == 1 and self.smooth is None


def main_effects(tester: ScoreTester) -> list[MainEffect]:
    linear, block, found = tester.sample.design.parts[MEAN], tester.block, []

    def term_of(columns: range) -> tuple[Matrix, Array]:
        matrix = block.matrix(MEAN).select(np.array(columns, dtype=int))
        effect = block.spread(matrix.dot(tester.fitted.parts[MEAN].centred[columns]))
        return matrix, effect - np.average(effect, weights=tester.weight)

    for smooth, term in zip(linear.formula.smooths, linear.smooth_terms, strict=True):
        if len(smooth.margins) == 1 and smooth.by is None:
            node = smooth.margins[0].variable
            line = Matrix(standardised(tester.numbers[node.label])[:, None])
            found.append(MainEffect(node, line, term_of(term.columns)[1], smooth.call))
    smoothed = [each.node for each in found]
    for nodes, term in zip(linear.formula.terms, linear.terms, strict=True):
        if len(nodes) == 1 and term.columns and nodes[0] not in smoothed:
            found.append(MainEffect(nodes[0], *term_of(term.columns)))
    return found


def check_interaction(tester: ScoreTester) -> Check | None:
    """Each pair is tested by Tukey's one degree of freedom, and by all its products where that differs."""
    formula, effects = tester.sample.design.spec.formula, main_effects(tester)
    strongest = sorted(effects, key=lambda each: -np.square(each.effect) @ tester.weight)[:MOST_PAIRED]
    joined = [set(columns_in(term)) for term in [*formula.terms, *([each.call] for each in formula.smooths)]]
    pairs = [
        (a, b)
        for a, b in combinations([each for each in effects if each in strongest], 2)
        if a.width * b.width <= min(MOST_PRODUCTS, tester.df)
        and not any(set(columns_in([a.node, b.node])) <= term for term in joined)
        and set(columns_in([a.node])).isdisjoint(columns_in([b.node]))
    ]
    if not pairs:
        return None
    tried, room = [(*pair, False) for pair in pairs], PRODUCT_CELLS // len(tester.block) - len(pairs)
    for a, b in sorted(pairs, key=lambda pair: pair[0].width * pair[1].width):
        if not (a.is_line and b.is_line) and (room := room - a.width * b.width) >= 0:
            tried.append((a, b, True))

    def products() -> Iterator[Array]:
        for a, b, is_full in tried:
            first, second = (each.columns if is_full else each.summary for each in (a, b))
            yield (first[:, None] * second).reshape(-1, len(tester.block))

    scores = tester.test_each(products())
    additions = [_interaction(tester, a, b, score) for (a, b, _), score in zip(tried, scores, strict=True)]
    return combined_check(tester.analysis, additions, "possible interaction", "missing term")


def _interaction(tester: ScoreTester, a: MainEffect, b: MainEffect, score: Score) -> Addition:
    """If only one of the two is a smooth, it is `a`."""
    first, second, sample = a.node.label, b.node.label, tester.sample
    step, caution = adding(f"{first}:{second}"), ""
    if a.smooth is not None:
        step = _smooth_by(tester, a.smooth, b)
    elif a.width * b.width >= tester.df:
        trend = ":".join(_as_number(tester, each) for each in (a, b))
        is_same = trend == f"{first}:{second}"
        step, caution = (step, SATURATED) if is_same else (adding(trend), "")
    # Gross overdispersion that the term would hardly lessen is the greater fault.
    unit = sample.scale if sample.family.is_scaled else sample.design.totals.mean_weight
    excess = sample.dispersion / unit - 1
    depth = Depth.SYMPTOM if excess > 1 and score.gain < excess * tester.df / 3 else Depth.TERMS
    finding = f"the effect of {first} differs with {second}"
    return Addition(score, f"{first}:{second}", finding, [step], caution=caution, depth=depth)


def _as_number(tester: ScoreTester, effect: MainEffect) -> str:
    """The number inside a term such as factor(age). A trend in it does not saturate the model."""
    source = factor_source(effect.node)
    levels = tester.sample.design.parts[MEAN].levels.get(title(effect.node))
    is_numeric = levels is not None and levels.values.dtype.kind in "iuf"
    return (source if effect.width > 1 and is_numeric else effect.node).label


def _smooth_by(tester: ScoreTester, smooth: Call, other: MainEffect) -> Step:
    linear = tester.sample.design.parts[MEAN]
    by = replace(smooth, options=(*smooth.options, ("by", other.node))).label
    if title(other.node) in linear.levels:
        return adding(by, smooth.label)
    if other.is_line:  # the new smooth has the line in it
        return adding(by, other.node.label)
    x, z = smooth.arguments[0], other.node if other.smooth else Name(columns_in([other.node])[0])
    return adding(f"te({x.label}, {z.label})", smooth.label, (other.smooth or other.node).label)


def check_exposure(tester: ScoreTester) -> Check | None:
    """An exposure's log has the coefficient 1. Is that the coefficient that it would get as a term?"""
    spec = tester.analysis.design.spec
    if not spec.has_rate:
        return None
    offset = tester.block.offsets[MEAN]
    column = (offset - np.average(offset, weights=tester.weight))[None, :]
    score, name = tester.test(column), spec.exposure_name
    if np.isnan(score.p) or np.ptp(offset) < 1e-9:
        return Check.untested(f"The model's terms leave no variation in {name} to test it with.")
    elasticity = 1 + tester.coefficient(column)
    terms = [*(f"log({Name(each).label})" for each in spec.exposures), *(n.label for n in spec.offsets)]
    step = adding(terms[0] if spec.exposures and len(terms) == 1 else f"I({' + '.join(terms)})")
    caution = "Its coefficient is then the elasticity less 1."
    addition = Addition(score, name, "", [step], caution=caution, depth=Depth.DESIGN)
    check = combined_check(tester.analysis, [addition], "exposure", "")
    finding = f"the counts {'do not ' * check.fired}grow in proportion to {name}"
    reading = f"{capital(finding)}: its elasticity is about {elasticity:.2f}, and the model takes it to be 1."
    reading += " The misfit is small." if check.is_small else ""
    return replace(check, reading=reading, details={"elasticity": elasticity})
