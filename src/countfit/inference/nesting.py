"""Whether two fits can be compared by their likelihoods, and whether one is a special case of the other."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.design import Design
from countfit.design.encode import encode
from countfit.design.layout import Layout
from countfit.design.matrix import Matrix
from countfit.design.spec import DISPERSION, MEAN, ZERO
from countfit.errors import CountfitError
from countfit.families import relatives
from countfit.inference.analysis import Analysis, remembered
from countfit.latent.laplace import Laplace
from countfit.linalg import unit_diagonal
from countfit.model.fitted import FittedModel

BY_LAPLACE = (
    "So that they can be compared, all likelihoods here use Laplace's approximation. A model with one random "
    "intercept has a slightly different one on its own."
)
NOT_ALIKE = "a saved model has an exact integral, and another has Laplace's approximation. Fit it again."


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


def integrated_alike(models: Sequence[Analysis]) -> list[Analysis]:
    """For their likelihoods to be compared: if one has Laplace's approximation, the others get it too.

    It can differ from the exact integral by more than the terms that set the models apart. If not all can
    get it, none does.
    """
    exact = _exact_beside_laplace(models) if can_integrate_alike(models) else []
    return [_by_laplace(each) if each in exact else each for each in models]


def can_integrate_alike(models: Sequence[Analysis]) -> bool:
    return all(each.has_data for each in _exact_beside_laplace(models))


def _exact_beside_laplace(models: Sequence[Analysis]) -> list[Analysis]:
    mixed = [each for each in models if each.design.random]
    exact = [each for each in mixed if each.design.has_lone_intercept]
    return exact if len(exact) < len(mixed) else []


@remembered
def _by_laplace(analysis: Analysis) -> Analysis:
    return analysis.refit(replace(analysis.problem, latent=Laplace.of(analysis.design.random, analysis.rows)))


def boundary_count(small: Analysis, large: Analysis, families_matter: bool = True) -> int:
    """How many of the larger model's parameters the smaller puts at the edge of their range."""
    inner, outer, edges = small.asked.family, large.asked.family, 0
    if inner != outer and (families_matter or inner.link != outer.link):
        is_free, plain = DISPERSION in outer.parts, type(relatives(outer).plain)
        if not (is_free and inner.link == outer.link and type(inner) in (plain, type(outer))):
            raise _not_nested(
                f"{inner.name} ({inner.link.name} link) is not a special case "
                f"of {outer.name} ({outer.link.name} link)"
            )
        edges += type(inner) is plain and outer.has_poisson_limit
    totals = [each.design.totals.exposure for each in (small, large)]
    if small.design.spec.trials is not None and not np.isclose(totals[0], totals[1], rtol=1e-11, atol=0):
        raise _not_nested("their counts are out of different totals")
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
    inside, outside = (
        {(term.part, term.levels.name, name) for term in each.design.random for name in term.columns.names}
        for each in (small, large)
    )
    if not inside <= outside:
        raise _not_nested("only the smaller has one of the random terms")
    for part in (MEAN, ZERO, DISPERSION):
        if part in small.design.parts and not _is_spanned(small.design, large, part):
            raise _not_nested("the larger lacks some of the smaller's terms, or has another offset")
    return edges + len(outside - inside)


def _not_nested(reason: str) -> CountfitError:
    return CountfitError(f"The models are not nested: {reason}. Compare them by AIC with countfit.compare.")


def _is_spanned(small: Design, large: Analysis, part: str) -> bool:
    """Whether the larger model's columns can give an arbitrary predictor of the smaller."""
    inner, outer = small.spec.formulas[part], large.design.spec.formulas.get(part)
    if outer is None:
        return not inner.terms
    offsets = [
        (spec.exposure, spec.exposed_zeros, spec.formulas[part].offsets)
        for spec in (small.spec, large.design.spec)
    ]
    same_offset = offsets[0] == offsets[1]
    terms = [{frozenset(term) for term in formula.terms} for formula in (inner, outer)]
    if (
        same_offset
        and terms[0] <= terms[1]
        and set(inner.smooths) <= set(outer.smooths)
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
        target = target + encoded.offsets.get(part, 0.0)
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


def restrictions(small: Analysis, large: Analysis) -> tuple[Array, Array]:
    """Contrasts in the larger model's parameters that are zero if the smaller is true, and their estimates.

    The smaller model's columns, and the gap between the offsets, are regressed on the larger's columns. What
    those regressions cannot reach is what the smaller model rules out.
    """
    fitted, lines, values = large.fitted, [], []
    for k, (part, span) in enumerate(fitted.layout.spans.items()):
        if part not in fitted.design.parts:
            continue
        gram, cross = large.rows.sum(partial(_against_smaller, fitted, small.fitted, k))
        scaled, scale = unit_diagonal(gram)
        reached = np.linalg.solve(scaled, cross / scale[:, None])
        axes, sizes, _ = np.linalg.svd(reached[:, :-1] / (np.linalg.norm(reached[:, :-1], axis=0) + 1e-300))
        own = axes[:, np.count_nonzero(sizes > 1e-7) :].T
        lines.append(np.zeros((len(own), fitted.layout.size)))
        lines[-1][:, span] = own * scale
        values.append(own @ (scale * fitted.parameters[span] - reached[:, -1]))
    return np.concatenate(lines), np.concatenate(values)


def _against_smaller(large: FittedModel, small: FittedModel, k: int, block: Block) -> tuple[Array, Array]:
    part, span = list(large.layout.spans.items())[k]
    scores = large.scores(block)
    encoded = encode(small.design, block.frame)
    weights, (within, places) = block.weigh(abs(scores.between(k, k))), scores.jacobian.pieces[k]
    inner = (
        small.parts[part].free.from_design(encoded.matrix(part))
        if part in small.parts
        else Matrix.ones(len(block))
    )
    gap = Matrix(block.spread(encoded.offsets.get(part, 0.0) - block.offsets.get(part, 0.0))[:, None])
    own = slice(None) if places == span else span
    crosses = [
        within.cross(weights, other)[own]
        for other in (large.parts[part].free.from_design(block.matrix(part)), inner, gap)
    ]
    return crosses[0], np.hstack(crosses[1:])
