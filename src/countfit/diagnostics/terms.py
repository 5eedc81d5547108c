"""Do the model's own predictors act as it says: in straight lines, separately, and in proportion?"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from countfit.data.arrays import Array
from countfit.design.formula import columns_in
from countfit.design.spec import MEAN
from countfit.design.syntax import Name, Node
from countfit.design.usage import smooth_columns
from countfit.diagnostics.additions import Addition, judge, standard
from countfit.diagnostics.check import Check
from countfit.diagnostics.score_tests import ScoreTester
from countfit.inference.step import Step, adding
from countfit.phrases import capital, quote

FEW_VALUES = 5  # with no more, a factor does all that a curve could
MOST_PAIRED = 10  # predictors, the strongest first
MOST_PRODUCTS = 200  # columns that one interaction may add
PRODUCT_CELLS = 3_000_000


def check_curvature(tester: ScoreTester) -> Check:
    design = tester.analysis.design
    names = [name for name in smooth_columns(design) if name in design.spec.formula.predictor_columns]
    powers = (np.array([x * x, x * x * x]) for x in (standard(tester.numbers[name]) for name in names))
    additions = (
        Addition(
            score, name, f"{quote(name)} has a curve that the model misses", _curves(tester, name, score.p)
        )
        for name, score in zip(names, tester.test_each(powers), strict=True)
    )
    return judge(tester.analysis, additions, "numeric predictor", "curvature")


def _curves(tester: ScoreTester, name: str, p: float) -> list[Step]:
    if not p < 0.05:
        return []
    label, terms = Name(name).label, tester.analysis.design.spec.formula.terms
    own = [term[0].label for term in terms if len(term) == 1 and columns_in(term) == [name]]
    is_few = len(np.unique(tester.numbers[name])) <= FEW_VALUES
    return [adding(f"factor({label})" if is_few else f"ns({label}, 4)", *own)]


class MainEffect:
    """A predictor's term in the sample."""

    def __init__(self, tester: ScoreTester, node: Node, columns: range) -> None:
        self.node, self.width = node, len(columns)
        self.matrix = tester.block.matrix(MEAN).select(np.array(columns, dtype=int))
        effect = tester.block.spread(self.matrix.dot(tester.fitted.parts[MEAN].centred[columns]))
        self.effect = effect - np.average(effect, weights=tester.weight)
        self.strength = float(np.square(self.effect) @ tester.weight)

    def columns(self) -> Array:
        return self.matrix.dot(np.eye(self.width))

    def summary(self) -> Array:
        """One column that stands for all."""
        return self.columns() if self.width == 1 else self.effect[None, :]


def main_effects(tester: ScoreTester) -> list[MainEffect]:
    linear = tester.part.design.parts[MEAN]
    pairs = zip(linear.formula.terms, linear.terms, strict=True)
    return [
        MainEffect(tester, nodes[0], term.columns)
        for nodes, term in pairs
        if len(nodes) == 1 and term.columns
    ]


def check_interaction(tester: ScoreTester) -> Check | None:
    """Each pair is tested by all its products, and by Tukey's one degree of freedom where those
    are several.
    """
    effects = sorted(main_effects(tester), key=lambda each: -each.strength)[:MOST_PAIRED]
    joined = [set(term) for term in tester.part.design.spec.formula.terms]
    pairs = [
        (a, b)
        for a, b in combinations(effects, 2)
        if a.width * b.width <= min(MOST_PRODUCTS, tester.df)
        and not any({a.node, b.node} <= term for term in joined)
        and set(columns_in([a.node])).isdisjoint(columns_in([b.node]))
    ]
    if not pairs:
        return None
    tried, room = [(*pair, False) for pair in pairs], PRODUCT_CELLS // len(tester.block) - len(pairs)
    for a, b in sorted(pairs, key=lambda pair: pair[0].width * pair[1].width):
        room -= (width := a.width * b.width) * (width > 1)
        tried += [(a, b, True)] * (width > 1 and room >= 0)

    def products() -> Iterator[Array]:
        for a, b, is_full in tried:
            first, second = (each.columns() if is_full else each.summary() for each in (a, b))
            yield (first[:, None] * second).reshape(-1, len(tester.block))

    order, additions = list(tester.part.design.spec.formula.variables.values()), []
    for (a, b, _), score in zip(tried, tester.test_each(products()), strict=True):
        first, second = (node.label for node in sorted([a.node, b.node], key=order.index))
        finding = f"the effect of {first} differs with {second}"
        additions.append(Addition(score, f"{first}:{second}", finding, [adding(f"{first}:{second}")]))
    return judge(tester.analysis, additions, "possible interaction", "missing term")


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
    check = judge(tester.analysis, [Addition(score, name, "", [step], caution=caution)], "exposure", "")
    finding = f"the counts {'do not ' * check.fired}grow in proportion to {name}"
    reading = f"{capital(finding)}: its elasticity is about {elasticity:.2f}, and the model takes it to be 1."
    return replace(
        check, reading=reading + " The misfit is small." * check.is_small, details={"elasticity": elasticity}
    )
