"""Whether two fits can be compared by their likelihoods, and whether one is a special case of the other."""

from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.design import Design
from countfit.design.encode import encode
from countfit.design.layout import Layout
from countfit.design.spec import DISPERSION, MEAN, ZERO
from countfit.errors import CountfitError
from countfit.families import Poisson
from countfit.inference.analysis import Analysis


def same_rows(first: Analysis, second: Analysis) -> bool:
    one, other = first.design.totals, second.design.totals
    totals = [(totals.count, totals.weight, totals.response, totals.squares) for totals in (one, other)]
    if not np.allclose(totals[0], totals[1], rtol=1e-11, atol=0):
        return False
    dropped = [sum(totals.dropped.values()) for totals in (one, other)]
    if not dropped[0] or dropped[0] != dropped[1] or not (first.has_data and second.has_data):
        return True
    # As many rows were dropped from each, with the same totals. They may still be different rows.
    sums = [each.rows.sum(lambda block: int(block.frame.positions.sum())) for each in (first, second)]
    return sums[0] == sums[1]


def boundary_count(small: Analysis, large: Analysis) -> int:
    """How many of the larger model's parameters the smaller puts at the edge of their range."""
    inner, outer, edges = small.asked.family, large.asked.family, 0
    if inner != outer:
        is_free = DISPERSION in outer.parts
        if not (is_free and inner.link == outer.link and type(inner) in (Poisson, type(outer))):
            raise _not_nested(
                f"{inner.name} ({inner.link.name} link) is not a special case "
                f"of {outer.name} ({outer.link.name} link)"
            )
        edges += type(inner) is Poisson and outer.has_poisson_limit
    wrappers = [each.asked.zeros for each in (small, large)]
    if wrappers[0] != wrappers[1]:
        if wrappers[0] or not large.asked.is_mixture:
            raise _not_nested("they treat zeros differently")
        if large.design.parts[ZERO].terms:
            raise CountfitError(
                "With no inflation, the zero part's slopes mean nothing, "
                "so the likelihood ratio has no known "
                "distribution. Test inflation='~ 1', or compare by AIC."
            )
        edges += 1
    groups = [each.design.spec.formula.random for each in (small, large)]
    if groups[0] and groups[0] != groups[1]:
        raise _not_nested("only the smaller has that random intercept")
    for part in (MEAN, ZERO, DISPERSION):
        if part in small.design.parts and not _is_spanned(small.design, large, part):
            raise _not_nested("the larger lacks some of the smaller's terms, or has another offset")
    return edges + (groups[0] != groups[1])


def _not_nested(reason: str) -> CountfitError:
    return CountfitError(f"The models are not nested: {reason}. Compare them by AIC with countfit.compare.")


def _is_spanned(small: Design, large: Analysis, part: str) -> bool:
    """Whether the larger model's columns can give an arbitrary predictor of the smaller."""
    inner, outer = small.spec.formulas[part], large.design.spec.formulas.get(part)
    if outer is None:
        return not inner.terms
    offsets = [(spec.exposures, spec.offsets) for spec in (small.spec, large.design.spec)]
    same_offset = part != MEAN or offsets[0] == offsets[1]
    terms = [{frozenset(term) for term in formula.terms} for formula in (inner, outer)]
    if (
        same_offset
        and terms[0] <= terms[1]
        and set(inner.absorbed) <= set(outer.absorbed)
        and inner.intercept <= outer.intercept
    ):
        return True
    problem = large.problem
    layout, own = (
        Layout.of({part: each.parts[part].width}, 0, sum(map(len, each.absorbed)))
        for each in (problem.design, small)
    )
    gradient = problem.latent.gradient
    mix = np.random.default_rng(0).uniform(0.5, 1.5, own.size)

    def left_over(coefficients: Array, block: Block) -> tuple[float, Array]:
        encoded = encode(small, block.frame)
        sizes = np.maximum(1.0, abs(small.parts[part].centres))
        target = encoded.combine(part, mix[: own.width] / sizes, own.absorbed(mix))
        target = target + (encoded.offset if part == MEAN and encoded.offset is not None else 0.0)
        left = block.spread(target - layout.predictors(block, coefficients)[0])
        return float(left @ left), gradient(block, layout.jacobian(block), [left])

    try:
        solve = problem.gram(part, lambda _: 1.0).solver()
        coefficients, squares = np.zeros(layout.size), list[float]()
        for _ in range(5):
            left, pull = problem.rows.sum(partial(left_over, coefficients))
            coefficients, squares = coefficients + solve(pull), [*squares, left]
    except (KeyError, CountfitError):  # the larger model's data lack the smaller's columns or levels
        return False
    return bool(min(squares) <= 1e-14 * squares[0])
