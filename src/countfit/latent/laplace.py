"""Random terms, integrated out by Laplace's approximation.

The effects are b = L u with u standard normal, which makes a variance of zero an ordinary point. With u at
its mode and H = I + L'Z'WZL, the log-likelihood is  l - u'u / 2 - log|H| / 2.

Its gradient is analytic but for the derivative of W, which a difference gives for any family. Let C be the
covariance of a row's predictors under H^-1, let t = tr(C dW/deta) / 2, and let v = L H^-1 L'Z't. The rows
then have the effective score g - t + WZv.

The likelihood of a zero under inflation is not concave, so H can be singular, and the approximation then
rises without bound. If a climb runs into that, the guarded form takes over. Its determinant has only the
positive part of W.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from countfit.data.arrays import Array, PerRow, spans_of
from countfit.data.table import Rows
from countfit.data.threads import add_all
from countfit.design.block import Block
from countfit.design.coded import Coded
from countfit.design.design import LatentTerm
from countfit.errors import ConvergenceError, CountfitError
from countfit.families.base import Derivatives
from countfit.latent.elimination import DEAR
from countfit.latent.laplace_information import by_differences, made_positive, rough_information
from countfit.latent.modes import SETTLED, SLIGHT, Effects, Mode, Modes, added
from countfit.latent.posterior import Posterior
from countfit.latent.random_covariance import RandomCovariance, cells_of, mixed, sandwiched
from countfit.latent.strategy import Point, RowModel, Strategy
from countfit.linalg import Information

MOST_COLUMNS = 30
NUDGE = 1e-5  # of a predictor, for the derivative of W
QUICK_WORK = 1_000_000  # rows times coefficients, up to which every coefficient gets its own difference


class Laplace(Modes, Strategy):
    cost = 10
    least_gain = 1e-8
    halvings = 40.0
    is_dear = True

    @staticmethod
    def of(terms: Sequence[LatentTerm], rows: Rows) -> "Laplace":
        spans = spans_of(term.columns.width for term in terms)
        if (width := spans[-1].stop) > MOST_COLUMNS:
            raise CountfitError(
                f"The random terms have {width} columns; the limit is {MOST_COLUMNS}. For a factor f with "
                "many levels, write (1 | group) + (1 | group:f) in place of (f | group)."
            )
        blocks = rows.sum(lambda block: [block])
        columns = [Coded.join(own) for own in zip(*(block.effects for block in blocks), strict=True)]
        cells = cells_of(terms, [z.codes for z in columns])
        places = {
            b.first: cells.of_units[span] for b, span in zip(blocks, spans_of(map(len, blocks)), strict=True)
        }
        sizes = np.array([1.0 if z.values is None else np.sqrt(np.mean(z.values**2)) or 1.0 for z in columns])
        entries = [
            (span.start + j, span.start + k)
            for term, span in zip(terms, spans, strict=True)
            for j, k in zip(*term.entries, strict=True)
        ]
        return Laplace(
            terms, cells, places, sizes, np.array([np.outer(*np.eye(width)[[j, k]]) for j, k in entries])
        )

    @property
    def variance_count(self) -> int:  # type: ignore[override]
        return len(self.generators)

    def reuses_information(self, is_large: bool) -> bool:
        return True

    def guarded(self) -> "Laplace | None":
        return None if self.is_guarded else replace(self, is_guarded=True, last=None)

    def variance_starts(self) -> list[Array]:
        """Independent effects of moderate size; then larger ones, correlated either way; then small ones."""
        is_diagonal = np.zeros(self.variance_count, dtype=bool)
        is_diagonal[np.unique(abs(self.generators).sum(axis=1).argmax(axis=1), return_index=True)[1]] = True
        starts = ((0.45, 0.0), (1.0, 0.7), (1.0, -0.7), (0.15, 0.0))
        return [np.where(is_diagonal, own, shared) / self.variance_scales() for own, shared in starts]

    def tidied(self, variances: Array) -> Array:
        """A column of L can change its sign."""
        signs = np.where(self.root(variances).diagonal() < 0, -1.0, 1.0)
        return variances * (self.generators.any(axis=1) @ signs)

    def without(self, number: int, column: int) -> "Laplace":
        """With no variance for one of the user's coefficients of one term."""
        term, span = self.terms[number], spans_of(term.columns.width for term in self.terms)[number]
        kept = np.delete(term.columns.uncentred(np.eye(term.columns.width), -1), column, axis=1)
        own = np.zeros((len(self.sizes), kept.shape[1]))
        own[span] = (
            np.linalg.qr(kept * self.sizes[span, None]).Q / self.sizes[span, None]
            if term.is_correlated
            else kept
        )
        pairs = [
            (j, k)
            for j, k in np.ndindex(kept.shape[1], kept.shape[1])
            if k == j or (k < j and term.is_correlated)
        ]
        generators = [each for each in self.generators if not each[span].any()]
        generators += [np.outer(own[:, j], np.eye(len(own))[span.start + k]) for j, k in pairs]
        return replace(self, generators=np.reshape(generators, (-1, len(own), len(own))), last=None)

    def evaluate(self, model: RowModel, rows: Rows, parameters: Array, order: int) -> Point:
        self.on_pass()
        # Far from the top, a rough mode will do. The gradient allows for its last step.
        last = parameters if self.last is None else self.last.parameters
        span = model.layout.variances
        moved = (
            abs((parameters - last)[span] * self.variance_scales()).max(initial=0)
            if len(last) == len(parameters)
            else 0.0
        )
        settled = min(max(SETTLED, 3e-3 * moved), 1e-2)
        return self._point(model, rows, self.find(model, rows, parameters, settled), parameters, order)

    def _point(self, model: RowModel, rows: Rows, mode: Mode | None, parameters: Array, order: int) -> Point:
        if mode is None:
            return Point(
                parameters,
                -np.inf,
                np.zeros(len(parameters)),
                Information(np.eye(len(parameters))) if order > 1 else None,
            )
        value, root = mode.value - 0.5 * mode.factorisation.logdet, mode.root
        covariances = sandwiched(root, mode.factorisation.covariances)
        tilts, pulls = rows.sum(partial(self._tilts, model, mode, covariances))
        tilts, pulls = dict(tilts), mixed(root.T, pulls)
        value -= sum(pulls[k] @ own for k, own in mode.step.items())
        v = added(mode.hessian.solve(pulls), mode.step, -1.0)
        u, moved = added(mode.u, mode.step), mixed(root, v)

        def sweep(block: Block) -> tuple[Array, Effects]:
            found, moves = mode.rows[block.first][1], self.moves(model, block, moved).items()
            scores = [
                own - tilts[block.first][j] + sum(found.between(j, k) * move for k, move in moves)
                for j, own in enumerate(found.gradient)
            ]
            return model.layout.jacobian(block).totals([*map(block.weigh, scores)]), self.totals(
                model, block, scores
            )

        in_coefficients, scores = rows.sum(sweep)
        # The gradient in every entry of L: through H, the predictors and the mode's equation.
        in_root = -np.einsum(
            "jkc,kmc->jm",
            mode.information,
            (root @ mode.factorisation.covariances.reshape(len(root), -1)).reshape(covariances.shape),
        )
        for j, m in ((j, m) for each in self.cells.groupings for j in each.columns for m in each.columns):
            in_root[j, m] += scores[j] @ u[m] - mode.scores[j] @ (v[m] + mode.step[m])
        gradient = np.r_[in_coefficients, np.tensordot(self.generators, in_root, 2)]
        return Point(
            parameters,
            value,
            gradient,
            rough_information(self, model, rows, mode, in_root, gradient) if order > 1 else None,
        )

    def _tilts(
        self, model: RowModel, mode: Mode, covariances: Array, block: Block
    ) -> tuple[list[Any], Effects]:
        """Each row's t, and Z't. By symmetry, only the predictors that have effects need a nudge."""
        (eta, found), columns = mode.rows[block.first], self.columns(model, block)
        table, tilts = covariances.take(self.block_cells[block.first], axis=2), [0.0] * len(found.gradient)
        spread = add_all(
            {(a, b): y.weigh(z.weigh(table[j, k]))} for (j, a, y), (k, b, z) in product(columns, repeat=2)
        )
        for part in {a for _, a, _ in columns}:
            nudged = model.derivatives(
                block.y, [own + NUDGE if k == part else own for k, own in enumerate(eta)], 2
            )
            for b, own in ((b, own) for (a, b), own in spread.items() if a == part):
                tilts = [
                    t + own * self._change(found, nudged, part, b, k) / (2 * NUDGE)
                    for k, t in enumerate(tilts)
                ]
        return [(block.first, tilts)], self.totals(model, block, tilts)

    def _change(self, found: Derivatives, nudged: Derivatives, a: int, b: int, k: int) -> PerRow:
        """In W[a, b] for a nudge of predictor k, from the nudge of predictor a."""
        change = nudged.between(b, k) - found.between(b, k)
        if not self.is_guarded:
            return change
        share = np.maximum(found.between(a, a), 0) / SLIGHT
        return change * (1 + (share - 1) * np.exp(-share)) * (a == b)

    def exact_information(
        self, model: RowModel, rows: Rows, parameters: Array, rough: Information, penalty: PerRow
    ) -> Information:
        """Where each effect is well determined, the coefficients' rough information is kept."""
        layout, top = model.layout, self.find(model, rows, parameters, SETTLED / 100)
        if top is None:
            return rough
        centre = self._point(model, rows, top, parameters, 1)
        matrix = rough.matrix.copy()
        count = rows.sum(len)
        covariances = sandwiched(top.root, top.factorisation.covariances)
        is_blurred = np.einsum("jjc,j->c", covariances, self.sizes**2).mean() > 0.1
        is_quick = count * layout.width * (1 + self.cells.crossed / DEAR) <= QUICK_WORK
        places = np.arange(0 if is_quick or is_blurred else layout.width, layout.size)
        scales = np.r_[
            np.sqrt(abs(rough.diagonal[: layout.width]) / count).clip(1e-300), self.variance_scales()
        ]

        def fall(step: Array) -> Array:
            self.on_pass()
            mode = self.find(model, rows, parameters + step, SETTLED / 10)
            self.last = top
            if mode is None:
                return step * np.nan
            return centre.gradient - self._point(model, rows, mode, parameters + step, 1).gradient

        lines = by_differences(fall, matrix, places, scales) + (penalty + np.zeros_like(matrix))[places]
        if not np.isfinite(lines).all():
            return rough
        matrix[places], matrix[:, places] = lines, lines.T
        return Information(made_positive((matrix + matrix.T) / 2, layout.width, self.variance_scales()))

    def posterior(
        self, model: RowModel, rows: Rows, parameters: Array, information: Information
    ) -> Posterior:
        mode = self.find(model, rows, parameters)
        if mode is None:
            raise ConvergenceError("The random effects have no best values at the estimates.")
        u, root = added(mode.u, mode.step), mode.root
        direct, borders = self.by_generator(u), self.borders(model, rows, mode)[1]
        pulls = added(
            self.by_generator(mode.scores, True), mixed(root.T, self.times_information(mode, direct)), -1.0
        )
        borders = mixed(-root.T, borders)
        slopes = mixed(root, mode.factorisation.solve({k: np.concatenate([borders[k], pulls[k]]) for k in u}))
        for k, own in direct.items():
            slopes[k][model.layout.variances] += own
        roots = [root[span, span] for span in spans_of(term.columns.width for term in self.terms)]
        values = np.concatenate([*mixed(root, u).values()])
        table = np.ascontiguousarray(np.hstack([*slopes.values()]).T)
        return Posterior(
            self.terms, values, table, RandomCovariance(self.terms, self.cells, mode.information, root), roots
        )
