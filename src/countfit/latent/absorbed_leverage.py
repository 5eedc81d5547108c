"""The variance of the absorbed effects in each fitted cell, for tables too large to keep it in the model.

With the main factor eliminated, a cell's variance is 1/d + v' S^-1 v. Here d is its main level's information,
and v is its dummies for the other factors less their weighted mean within that level. While S can be
inverted, that is exact. Beyond, random outcomes are regressed on the effects, and a cell's leverage is the
share of their variance that the fit takes (Kline, Saggio and Sølvsten, 2020).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dpotri, dpstrf

from countfit.data.arrays import Array, spans_of
from countfit.data.lazy import Deferred
from countfit.design.coded import Coded
from countfit.latent.absorbed_solver import EffectSystem
from countfit.latent.absorbed_variance import EffectVariance, random_fit

MOST_INVERTED = 6_000  # effects outside the main factor
TABLE_CELLS = 4_000_000
STANDARD_ERROR = 0.02  # of any leverage that is estimated
FEWEST_DRAWS = 50


@dataclass(frozen=True)
class CellVariance(EffectVariance):
    """For fitted rows only."""

    table: Deferred[tuple[pd.Index, Array]] | None = None

    @staticmethod
    def of(rough: Any, system: EffectSystem) -> "CellVariance":
        return CellVariance(
            rough.inverse, rough.main, rough.rest, rough.loadings, Deferred(partial(_table, system))
        )

    def _of_rows(self, factors: Sequence[Coded]) -> Array:
        assert self.table is not None
        (keys, variances), spans = self.table(), spans_of(factor.size for factor in factors)
        places = [factor.codes + span.start for factor, span in zip(factors, spans, strict=True)]
        return variances[keys.get_indexer(_keys(places, len(self.inverse)))]


def _keys(places: Sequence[Array], size: int) -> Array:
    """A number for each cell: the sum of random numbers for its levels."""
    marks = np.random.default_rng(0).integers(2**63, size=size)
    return sum((marks[own] for own in places[1:]), marks[places[0]])


def _table(system: EffectSystem) -> tuple[pd.Index, Array]:
    cells = system.cells
    of_rest = _exactly(system) if len(cells.rest) <= MOST_INVERTED else _by_draws(system)
    keys = pd.Index(_keys(cells.places(), len(system.diagonal)))
    first = ~keys.duplicated()
    keys, variances = keys[first], (system.main_inverse[cells.main_codes] + of_rest)[first]
    keys.get_indexer(keys[:1])  # builds the hash table before any threads share it
    return keys, variances


def _inverse(system: EffectSystem) -> Array:
    """A generalised inverse of S, with zeros for the effects that others determine."""
    root, order, rank, _ = dpstrf(system.full_reduced().T, tol=1e-10, lower=True, overwrite_a=True)
    kept, own = order[:rank] - 1, np.tril(dpotri(root[:rank, :rank], lower=True)[0])
    own += np.tril(own, -1).T
    inverse = np.zeros_like(root, order="C")
    inverse[np.ix_(kept, kept)] = own * system.scale[kept] * system.scale[kept, None]
    return inverse


def _exactly(system: EffectSystem) -> Array:
    cells, inverse, main = system.cells, _inverse(system), system.cells.main_codes
    means = system.link.multiply(system.main_inverse[:, None]).tocsr()
    crossed, step = np.zeros(cells.count), max(TABLE_CELLS // len(inverse), 1)
    for first in range(0, len(cells.main), step):
        some = slice(*cells.starts[[first, min(first + step, len(cells.main))]])
        table = means[first : first + step] @ inverse
        crossed[some] = sum(table[main[some] - first, codes[some]] for codes in cells.rest_codes)
    of_means = system.main_inverse * np.bincount(main, system.weights * crossed, len(cells.main))
    own = sum(inverse[a, b] for a in cells.rest_codes for b in cells.rest_codes)
    return np.maximum(own - 2 * crossed + of_means[main], 0.0)


def _by_draws(system: EffectSystem) -> Array:
    """Fit and residual are independent, so a share s from k draws has the error 2 s (1 - s) / sqrt k."""
    cells, rng, places = system.cells, np.random.default_rng(0), system.cells.places()
    roots, main = np.sqrt(system.weights), cells.main_codes
    rest = (1 - system.weights * system.main_inverse[main]).clip(0)  # what the main factor leaves
    (fitted, left), draws, error = np.zeros((2, cells.count)), 0, 1.0
    while draws < FEWEST_DRAWS or error > STANDARD_ERROR:
        outcomes = rng.standard_normal(cells.count)
        fit, added = (roots * sum(effects[own] for own in places) for effects in random_fit(system, outcomes))
        fitted += np.square(added)
        left += np.square(outcomes - fit)
        share, draws = fitted / np.maximum(fitted + left, 1e-300), draws + 1
        error = 2 * (rest * share * (1 - share)).max() / draws**0.5
    return rest * share / np.maximum(system.weights, 1e-300)
