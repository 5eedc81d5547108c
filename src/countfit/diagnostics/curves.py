"""Do predictors bend more than the model lets them: as a line, or as a smooth with too few knots?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from countfit.data.arrays import Array
from countfit.data.threads import thread_map
from countfit.design.formula import columns_in
from countfit.design.linear_predictor import Curve
from countfit.design.smooth_terms import MOST_KNOTS, SmoothTerm
from countfit.design.spec import MEAN
from countfit.design.splines import SmoothBasis, Spline
from countfit.design.syntax import Name, is_call, parse, title
from countfit.design.usage import smooth_columns
from countfit.diagnostics.additions import Addition, combined_check, standardised
from countfit.diagnostics.check import Check
from countfit.diagnostics.score_tests import ScoreTester
from countfit.inference.step import Step, adding
from countfit.phrases import quote

FEW_VALUES = 5  # with no more, a factor does all that a curve could
WAVE_KNOTS = 8  # of the spline that finds what a cubic cannot
ROWS_PER_COLUMN = 6  # that a test of many columns needs
MOST_CELLS = 5_000_000
BATCH = 4  # predictors that one thread takes at a time


def check_curvature(tester: ScoreTester) -> Check:
    design = tester.analysis.design
    formula = design.spec.formula
    smoothed = columns_in(margin.variable for term in formula.smooths for margin in term.margins)
    names = [n for n in smooth_columns(design) if n in formula.predictor_columns and n not in smoothed]
    if smoothed and not names:
        return Check.untested("Every numeric predictor has a smooth.")
    batches = [names[start : start + BATCH] for start in range(0, len(names), BATCH)]
    additions = chain.from_iterable(thread_map(partial(_bends, tester), batches))
    return combined_check(tester.analysis, additions, "numeric predictor", "curvature")


def _bends(tester: ScoreTester, names: list[str]) -> list[Addition]:
    """Each predictor is tested against a cubic and, if the data allow, against a wave."""
    tried, bends = [], []
    for name in names:
        x = standardised(tester.numbers[Name(name).label])
        values, own = np.unique(x), [np.array([x * x, x * x * x])]
        if len(values) >= WAVE_KNOTS and tester.df >= ROWS_PER_COLUMN * WAVE_KNOTS:
            own.append(Spline.on(np.quantile(values, np.linspace(0, 1, WAVE_KNOTS)), False).at(x)[2:])
        tried += [(name, _curve(tester, name, len(values)))] * len(own)
        bends += own
    return [
        Addition(score, name, f"{quote(name)} has a curve that the model misses", [step])
        for (name, step), score in zip(tried, tester.test_each(iter(bends)), strict=True)
    ]


def _curve(tester: ScoreTester, name: str, count: int) -> Step:
    """For a predictor with `count` distinct values. A term that is also in an interaction is kept."""
    terms, label = tester.analysis.design.spec.formula.terms, Name(name).label
    own = [term[0] for term in terms if len(term) == 1 and columns_in(term) == [name]]
    if len(own) == 1 and is_call(own[0], "log", "log2", "log10", "log1p", "sqrt") and count > FEW_VALUES:
        label = own[0].label
    replaced = [node.label for node in own if sum(node in term for term in terms) == 1]
    return adding(f"{'factor' if count <= FEW_VALUES else 's'}({label})", *replaced)


def check_basis(tester: ScoreTester) -> Check | None:
    """Each of the mean's curves is tested against the same with twice and four times the knots."""
    curves = tester.sample.design.parts[MEAN].curves
    if not curves:
        return None
    additions = [addition for curve in curves for addition in _finer(tester, curve)]
    check = combined_check(tester.analysis, additions, "smooth", "need for a larger k")
    return check if check.details else Check.untested("The data leave no room for a larger k.")


def _finer(tester: ScoreTester, curve: Curve) -> Iterator[Addition]:
    """A surface gets more knots in one direction at a time."""
    term, values = curve.term, [tester.numbers[margin.variable.label] for margin in curve.term.margins]
    multiplier = _multiplier(tester, curve)
    room = min(np.count_nonzero(multiplier) / ROWS_PER_COLUMN, MOST_CELLS / len(multiplier))
    finding = f"the counts bend more than {term.name} can, so its k is too small"
    for place, (own, x) in enumerate(zip(curve.basis.splines, values, strict=True)):
        most = min(len(np.unique(x)) + own.is_cyclic, MOST_KNOTS[len(values)])
        splines = list(curve.basis.splines)
        for count in sorted({min(times * len(own.knots), most) for times in (2, 4)}):
            splines[place] = Spline.on(np.quantile(own.knots, np.linspace(0, 1, count)), own.is_cyclic)
            basis = SmoothBasis(splines, np.zeros(1), True)
            if count > len(own.knots) and basis.width - curve.basis.width <= room:
                step = _with_k(term, [len(each.knots) for each in splines])
                score = tester.test(basis.columns(values) * multiplier)
                yield Addition(score, term.call.label, finding, [step])


def _multiplier(tester: ScoreTester, curve: Curve) -> Array:
    """What by= multiplies the curve with in each row."""
    if curve.term.by is None:
        return np.ones(len(tester.block))
    by = tester.numbers[curve.term.by.label]
    if curve.level is None:
        return by
    return 1.0 * (
        by == tester.sample.design.parts[MEAN].levels[title(curve.term.by)].names.index(curve.level)
    )


def _with_k(term: SmoothTerm, sizes: list[int]) -> Step:
    k = ", ".join(str(max(size, 3)) for size in sizes)
    options = dict(term.call.options) | {"k": parse(f"c({k})" if len(sizes) > 1 else k)}
    function = "te" if len(sizes) > 1 else "s"  # in s(x, z), k would count the whole surface's columns
    larger = replace(term.call, function=function, options=tuple(options.items()))
    return adding(larger.label, term.call.label)
