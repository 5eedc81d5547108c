"""Random terms, integrated out by Laplace's approximation.

The effects are b = L u with u standard normal, which makes a variance of zero an ordinary point. With u at
its mode and H = I + L'Z'WZL, the log-likelihood is  l - u'u / 2 - log|H| / 2.

Its gradient is analytic but for the derivative of W, which a difference gives for any family. Let C be the
covariance of a row's predictors under H^-1, let t = tr(C dW/deta) / 2, and let v = L H^-1 L'Z't. The rows
then have the effective score g - t + WZv. The optimizer gets an information that leaves out the curvature of
log|H|. Errors use differences of the gradient.

The likelihood of a zero under inflation is not concave, so H can be singular, and the approximation then
rises without bound. If a climb runs into that, the guarded form takes over. Its determinant has only the
positive part of W.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations_with_replacement, product
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import block_diag

from countfit.data.arrays import Array, PerRow, spans_of
from countfit.data.table import Rows
from countfit.data.threads import add_all
from countfit.design.block import Block
from countfit.design.coded import Coded
from countfit.design.design import LatentTerm
from countfit.errors import ConvergenceError, CountfitError
from countfit.families.base import Derivatives
from countfit.latent.elimination import DEAR, Cells, Factorisation, NotPositiveDefinite, summed
from countfit.latent.posterior import Posterior
from countfit.latent.random_covariance import RandomCovariance, cells_of, column_terms, mixed, sandwiched
from countfit.latent.strategy import Point, RowModel, Strategy
from countfit.linalg import Information, square_root, uphill_solver

Effects: TypeAlias = dict[int, Array]  # by column of Z
MOST_COLUMNS = 30
MOST_ITERATIONS, MOST_HALVINGS = 100, 30
LONGEST_STEP = 3.0  # in a predictor
SETTLED, NUDGE, DIFFERENCE = 1e-6, 1e-5, 1e-4  # of the modes; of a predictor for dW; of a parameter
LEAST_INFORMATION = 0.05  # about a standard deviation. Less than this is a direction that changes nothing.
SLIGHT = 0.02  # a row's curvature
QUICK_WORK = 1_000_000  # rows times coefficients, up to which every coefficient gets its own difference


@dataclass
class _Mode:
    """The effects' mode at some parameters, with the rows' derivatives there."""

    parameters: Array
    root: Array  # L
    u: Effects
    value: float  # l - u'u / 2
    scores: Effects  # Z'g
    rows: dict[float, tuple[list[PerRow], Derivatives]]  # each block's predictors and derivatives
    information: Array = field(init=False)  # Z'WZ by cell
    factorisation: Factorisation = field(init=False)
    hessian: Factorisation = field(init=False)  # the same, unless the determinant is guarded
    step: Effects = field(init=False)  # Newton's last, which is left to the gradient's formula


class RoughInformation(Information):
    is_exact = False

    def __init__(self, matrix: Array, determinant_gradient: Array) -> None:
        super().__init__(matrix)
        self.determinant_gradient = determinant_gradient  # the share of the gradient that log|H| makes


@dataclass(eq=False)
class Laplace(Strategy):
    terms: Sequence[LatentTerm]
    cells: Cells
    block_cells: dict[float, Array]  # each row's cell, by the place of its block
    sizes: Array  # the typical size of each column of Z
    generators: Array  # L is the sum of these, each times a variance parameter
    last: _Mode | None = None  # to start the next search for the mode from
    is_guarded: bool = False

    cost = 10
    least_gain = 1e-9
    halvings = 40.0
    is_dear = True

    @staticmethod
    def of(terms: Sequence[LatentTerm], rows: Rows) -> "Laplace":
        spans = spans_of(term.columns.width for term in terms)
        if (width := spans[-1].stop) > MOST_COLUMNS:
            raise CountfitError(
                f"The random terms have {width} columns; the limit is {MOST_COLUMNS}. For a factor f with "
                "many "
                "levels, write (1 | group) + (1 | group:f) in place of (f | group)."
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

    def variance_scales(self) -> Array:
        return np.linalg.norm(self.generators * self.sizes[:, None], axis=(1, 2))

    def variance_starts(self) -> list[Array]:
        """Independent effects of moderate size; then larger ones, correlated either way; then small ones."""
        is_diagonal = np.zeros(self.variance_count, dtype=bool)
        is_diagonal[np.unique(abs(self.generators).sum(axis=1).argmax(axis=1), return_index=True)[1]] = True
        starts = ((0.45, 0.0), (1.0, 0.7), (1.0, -0.7), (0.15, 0.0))
        return [np.where(is_diagonal, own, shared) / self.variance_scales() for own, shared in starts]

    def tidied(self, variances: Array) -> Array:
        """A column of L can change its sign."""
        signs = np.where(self._root(variances).diagonal() < 0, -1.0, 1.0)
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

    def _root(self, variances: Array) -> Array:
        return np.tensordot(variances, self.generators, 1)

    def _parts(self, model: RowModel) -> list[int | None]:
        """Which predictor each column of Z enters. A start may come from a model that lacks some."""
        parts = list(model.layout.spans)
        return [parts.index(term.part) if term.part in parts else None for term in column_terms(self.terms)]

    def _columns(self, model: RowModel, block: Block) -> list[tuple[int, int, Coded]]:
        return [
            (k, part, z)
            for k, (part, z) in enumerate(zip(self._parts(model), block.effects, strict=True))
            if part is not None
        ]

    def _totals(
        self, model: RowModel, block: Block, values: Sequence[PerRow] | Mapping[int, PerRow]
    ) -> Effects:
        """Z'v"""
        found = {k: np.zeros(z.size) for k, z in enumerate(block.effects)}
        return found | {k: z.totals(block.weigh(values[part])) for k, part, z in self._columns(model, block)}

    def _moves(self, model: RowModel, block: Block, effects: Effects) -> dict[int, Array]:
        """Zb, by predictor."""
        return add_all({part: z.gather(effects[k])} for k, part, z in self._columns(model, block))

    # The mode

    def _at(self, model: RowModel, rows: Rows, parameters: Array, root: Array, u: Effects) -> _Mode:
        effects = mixed(root, u)

        def sweep(block: Block) -> tuple[Any, ...]:
            eta = model.layout.predictors(block, parameters)
            for part, move in self._moves(model, block, effects).items():
                eta[part] = eta[part] + move
            found = model.derivatives(block.y, eta, 2)
            return (
                block.total(found.value),
                self._totals(model, block, found.gradient),
                [(block.first, (eta, found))],
            )

        value, scores, kept = rows.sum(sweep)
        return _Mode(
            parameters, root, u, value - 0.5 * sum(own @ own for own in u.values()), scores, dict(kept)
        )

    def _factorise(self, model: RowModel, rows: Rows, mode: _Mode, is_safe: bool = False) -> None:
        """With `is_safe`, only the positive part of W counts."""

        def sweep(block: Block) -> Array:
            found, cells = mode.rows[block.first][1], self.block_cells[block.first]
            table = np.zeros((len(self.sizes), len(self.sizes), self.cells.count))
            for (j, a, first), (k, b, second) in combinations_with_replacement(
                self._columns(model, block), 2
            ):
                weights = block.weigh(_curvature(found, a, b, is_safe))
                table[j, k] = table[k, j] = np.bincount(
                    cells, first.weigh(second.weigh(weights)), self.cells.count
                )
            return table

        mode.information = rows.sum(sweep)
        mode.factorisation = self.cells.factorise(sandwiched(mode.root.T, mode.information))

    def _start(self, root: Array) -> tuple[Effects, Factorisation | None]:
        if self.last is None:
            return {k: np.zeros(own.size) for k, own in sorted(self.cells.own.items())}, None
        # The effects stay as they were, as far as the new L allows.
        scaled, old = (each * self.sizes[:, None] for each in (root, self.last.root))
        ridge = 1e-4 * np.eye(len(root))
        u = mixed(
            np.linalg.solve(scaled.T @ scaled + ridge, scaled.T @ old + ridge),
            _added(self.last.u, self.last.step),
        )
        return u, self.last.factorisation

    def _mode(self, model: RowModel, rows: Rows, parameters: Array, settled: float = SETTLED) -> _Mode | None:
        """By Newton's method. None where there is no mode."""
        root = self._root(parameters[model.layout.variances])
        u, old = self._start(root)
        mode, last_size = self._at(model, rows, parameters, root, u), np.inf
        for _ in range(MOST_ITERATIONS if np.isfinite(mode.value) else 0):
            pull, is_exact = _added(mixed(root.T, mode.scores), mode.u, -1.0), False
            # An earlier factorisation serves while its steps shrink quickly, if a new one would be dear.
            step = None if old is None else old.solve(pull)
            size = np.inf if step is None else self._size(root, step)
            is_quick = size < (0.3 * min(last_size, 3) if self.cells.crossed > DEAR else 10 * DIFFERENCE)
            if step is None or size < settled or not (is_quick and size < 0.3 * last_size):
                try:
                    self._factorise(model, rows, mode)
                    is_exact = True
                except NotPositiveDefinite:
                    if not abs(mode.information).sum() < 1e13 or size < settled:
                        return None
                    self._factorise(model, rows, mode, is_safe=True)
                old = mode.factorisation
                step = old.solve(pull)
                size = self._size(root, step)
            if is_exact and size < settled:
                mode.step, mode.hessian, self.last = step, mode.factorisation, mode
                if self.is_guarded:
                    self._factorise(model, rows, mode, is_safe=True)
                return mode
            for halvings in range(MOST_HALVINGS):
                share = min(1.0, LONGEST_STEP / size) * 0.5**halvings
                trial = self._at(model, rows, parameters, root, _added(mode.u, step, share))
                if trial.value > mode.value - 1e-9 * (1 + abs(mode.value)):
                    break
            else:
                return None
            mode, last_size = trial, size
        return None

    def _size(self, root: Array, step: Effects) -> float:
        """Roughly how far a step moves a predictor."""
        return max(abs(own).max() * self.sizes[k] for k, own in mixed(root, step).items()) + 1e-300

    # The likelihood

    def evaluate(self, model: RowModel, rows: Rows, parameters: Array, order: int) -> Point:
        self.on_pass()
        return self._point(model, rows, self._mode(model, rows, parameters), parameters, order)

    def _point(self, model: RowModel, rows: Rows, mode: _Mode | None, parameters: Array, order: int) -> Point:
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
        v = _added(mode.hessian.solve(pulls), mode.step, -1.0)
        u, moved = _added(mode.u, mode.step), mixed(root, v)

        def sweep(block: Block) -> tuple[Array, Effects]:
            found, moves = mode.rows[block.first][1], self._moves(model, block, moved).items()
            scores = [
                own - tilts[block.first][j] + sum(found.between(j, k) * move for k, move in moves)
                for j, own in enumerate(found.gradient)
            ]
            return model.layout.jacobian(block).totals([*map(block.weigh, scores)]), self._totals(
                model, block, scores
            )

        in_coefficients, scores = rows.sum(sweep)
        # The gradient in every entry of L: through the predictors, through the mode's equation, and through
        # H.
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
            self._rough_information(model, rows, mode, in_root, gradient) if order > 1 else None,
        )

    def _tilts(
        self, model: RowModel, mode: _Mode, covariances: Array, block: Block
    ) -> tuple[list[Any], Effects]:
        """Each row's t, and Z't. Third derivatives are symmetric, so only predictors with
        effects are nudged.
        """
        (eta, found), columns = mode.rows[block.first], self._columns(model, block)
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
        return [(block.first, tilts)], self._totals(model, block, tilts)

    def _change(self, found: Derivatives, nudged: Derivatives, a: int, b: int, k: int) -> PerRow:
        """In W[a, b] for a nudge of predictor k, from the nudge of predictor a."""
        change = nudged.between(b, k) - found.between(b, k)
        if not self.is_guarded:
            return change
        share = np.maximum(found.between(a, a), 0) / SLIGHT
        return change * (1 + (share - 1) * np.exp(-share)) * (a == b)

    def _borders(self, model: RowModel, rows: Rows, mode: _Mode) -> tuple[Array, Effects, Array]:
        """J'WJ, Z'WJ with a line for each coefficient, and J'g."""

        def sweep(block: Block) -> tuple[Array, Effects, Array]:
            found, jacobian = mode.rows[block.first][1], model.layout.jacobian(block)
            borders = {k: np.zeros((jacobian.size, z.size)) for k, z in enumerate(block.effects)}
            for k, part, z in self._columns(model, block):
                weights = [z.weigh(block.weigh(found.between(j, part))) for j in range(len(found.gradient))]
                borders[k] = jacobian.group_totals(weights, Coded(z.codes, z.size)).T
            cross = jacobian.cross(lambda j, k: block.weigh(found.between(j, k)))
            return cross, borders, jacobian.totals([*map(block.weigh, found.gradient)])

        return rows.sum(sweep)

    def _times_information(self, mode: _Mode, effects: Effects) -> Effects:
        """Z'WZ times effects."""
        own = self.cells.own
        pulls = np.einsum(
            "jkc,k...c->j...c", mode.information, [effects[k][..., own[k].codes] for k in sorted(own)]
        )
        return {k: summed(line, *own[k][1:3]) for k, line in enumerate(pulls)}

    def _explained(self, mode: _Mode, borders: Effects) -> Array:
        """What the effects take of the information about some directions, given Z'W times each."""
        scaled = mixed(mode.root.T, borders)
        return sum((scaled[k] @ own.T for k, own in mode.factorisation.solve(scaled).items()), np.zeros(1))

    def _by_generator(self, effects: Effects, transposed: bool = False) -> Effects:
        """dL times effects, with a line for each variance parameter."""
        lines = [mixed(own.T if transposed else own, effects) for own in self.generators]
        return {
            k: np.reshape([line[k] for line in lines], (len(lines), len(own))) for k, own in effects.items()
        }

    def _rough_information(
        self, model: RowModel, rows: Rows, mode: _Mode, in_root: Array, gradient: Array
    ) -> Information:
        """For the variance parameters it is the average information, plus the curvature of L L' in L."""
        cross, borders, conditional = self._borders(model, rows, mode)
        changes = _added(self._by_generator(mode.u), mixed(mode.root, self._by_generator(mode.scores, True)))
        pulled = self._times_information(mode, changes)
        average = 0.5 * (sum(own @ pulled[k].T for k, own in changes.items()) - self._explained(mode, pulled))
        # The gradient in L is 2 G L, where G is the gradient in the covariance.
        within = block_diag(*(np.ones((term.columns.width,) * 2) for term in self.terms))
        scaled = mode.root * self.sizes[:, None]
        bend = (
            (within * in_root / self.sizes[:, None])
            @ np.linalg.pinv(scaled, 1e-9)
            * np.outer(self.sizes, self.sizes)
        )
        values, axes = np.linalg.eigh(-0.5 * (bend + bend.T) / np.outer(self.sizes, self.sizes))
        axes = axes * self.sizes[:, None]
        bent = np.einsum("ajm,jk,bkm->ab", self.generators, axes * values.clip(0) @ axes.T, self.generators)
        variances = average + bent + np.diag(LEAST_INFORMATION * self.variance_scales() ** 2)
        matrix = block_diag(cross - self._explained(mode, borders), variances)[
            : len(gradient), : len(gradient)
        ]
        return RoughInformation(matrix, gradient[: len(conditional)] - conditional)

    def exact_information(
        self, model: RowModel, rows: Rows, parameters: Array, rough: Information, penalty: PerRow
    ) -> Information:
        """Where each effect is well determined, log|H| hardly bends in the coefficients, and
        theirs is kept.
        """
        layout, top = model.layout, self._mode(model, rows, parameters, SETTLED / 100)
        if top is None:
            return rough
        centre, matrix = self._point(model, rows, top, parameters, 1), rough.matrix.copy()
        blur = np.einsum(
            "jjc,j->c", sandwiched(top.root, top.factorisation.covariances), self.sizes**2
        ).mean()
        is_quick = rows.sum(len) * layout.width * (1 + self.cells.crossed / DEAR) <= QUICK_WORK
        places = np.arange(0 if is_quick or blur > 0.1 else layout.width, layout.size)
        scales = np.r_[
            np.sqrt(abs(rough.diagonal[: layout.width]) / rows.sum(len)).clip(1e-300), self.variance_scales()
        ]
        # In directions that the rough information makes independent, nearly collinear columns stay accurate.
        directions = np.zeros((layout.size, len(places)))
        directions[places] = square_root(Information(matrix[np.ix_(places, places)]).inverse)
        directions *= DIFFERENCE / np.maximum(abs(directions * scales[:, None]).max(axis=0), 10 * DIFFERENCE)
        changes = []
        for moved in parameters + directions.T:
            self.on_pass()
            self.last = top
            point = self._point(model, rows, self._mode(model, rows, moved, SETTLED / 10), moved, 1)
            if not np.isfinite(point.value):
                return rough
            changes.append(centre.gradient - point.gradient)
        self.last, lines = (
            top,
            np.linalg.solve(directions[places].T, np.reshape(changes, (len(places), layout.size))),
        )
        lines += (penalty + np.zeros_like(matrix))[places]
        matrix[places], matrix[:, places] = lines, lines.T
        return Information(_positive((matrix + matrix.T) / 2, layout.width, self.variance_scales()))

    def posterior(
        self, model: RowModel, rows: Rows, parameters: Array, information: Information
    ) -> Posterior:
        mode = self._mode(model, rows, parameters)
        if mode is None:
            raise ConvergenceError("The random effects have no best values at the estimates.")
        u, root = _added(mode.u, mode.step), mode.root
        direct, borders = self._by_generator(u), self._borders(model, rows, mode)[1]
        pulls = _added(
            self._by_generator(mode.scores, True), mixed(root.T, self._times_information(mode, direct)), -1.0
        )
        borders = mixed(-root.T, borders)
        slopes = mixed(root, mode.factorisation.solve({k: np.concatenate([borders[k], pulls[k]]) for k in u}))
        for k, own in direct.items():
            slopes[k][model.layout.variances] += own
        roots = [root[span, span] for span in spans_of(term.columns.width for term in self.terms)]
        values, table = (
            np.concatenate([*mixed(root, u).values()]),
            np.ascontiguousarray(np.hstack([*slopes.values()]).T),
        )
        return Posterior(
            self.terms, values, table, RandomCovariance(self.terms, self.cells, mode.information, root), roots
        )


def _curvature(found: Derivatives, j: int, k: int, is_safe: bool) -> PerRow:
    """An entry of W, or of a diagonal matrix that follows it smoothly where it is positive."""
    own = found.between(j, k)
    return own * -np.expm1(-np.maximum(own, 0) / SLIGHT) * (j == k) if is_safe else own


def _added(first: Effects, second: Effects, share: float = 1.0) -> Effects:
    return {k: first[k] + share * second[k] for k in sorted(first)}


def _positive(matrix: Array, width: int, scales: Array) -> Array:
    """On a boundary, some changes in L leave L L' as it is. They get a little information, and so harm
    nothing.
    """
    if not len(scales):
        return matrix
    explained = matrix[width:, :width] @ uphill_solver(matrix[:width, :width])(matrix[:width, width:])
    values, axes = np.linalg.eigh((matrix[width:, width:] - explained) / np.outer(scales, scales))
    matrix[width:, width:] = explained + axes * np.maximum(
        abs(values), LEAST_INFORMATION
    ) @ axes.T * np.outer(scales, scales)
    return matrix
