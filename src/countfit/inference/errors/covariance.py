"""Estimates of the covariance, which give any contrast a variance and degrees of freedom.

An estimated variance v is itself uncertain, and has 2 E(v)^2 / Var(v) degrees of freedom (Satterthwaite).
That differs between contrasts: a comparison with an arm of three rows has few, however large the table.
Several contrasts are tested together by Hotelling's T^2 with matching degrees of freedom (Pustejovsky and
Tipton, 2018). Where several estimates are plausible, each contrast takes the one with the widest interval.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from countfit.data.arrays import Array, PerRow
from countfit.data.lazy import cached_property
from countfit.inference.analysis import Analysis
from countfit.inference.tails import chi_squared, critical, two_sided
from countfit.linalg import square_root
from countfit.model.fitted import FittedModel
from countfit.phrases import listing, plural

Quadratic: TypeAlias = Callable[[Array], Array]  # from a matrix A to c'Ac for each of some contrasts c
PLENTY = 200  # degrees of freedom, beyond which a lower bound will do


class Units(Protocol):
    """The rows or clusters that a sandwich adds up."""

    def noise(self, gradients: Array) -> Array:
        """One over each contrast's degrees of freedom."""

    def joint_noise(self, gradients: Array) -> float:
        """Half the summed variances of the entries of the contrasts' covariance, scaled to the identity."""


@dataclass(frozen=True, eq=False)
class Covariance:
    matrix: Array
    df: float = np.inf  # of every contrast, unless a field below gives it fewer
    units: Units | None = None  # exact, but they need the data
    concentration: Array | None = None  # K, for which c'Kc over the model's variance bounds `units.noise`
    coefficient_df: Array | None = None  # what `units` gave the coefficients, once they are gone
    wobbles: Sequence[Array] = ()  # independent changes of one standard error in the matrix

    @property
    def has_own_df(self) -> bool:
        return self.concentration is not None or bool(len(self.wobbles))

    @np.errstate(all="ignore")
    def least_df(self, quadratic: Quadratic, variances: Array, reference: Array) -> PerRow:
        """Without the data. `reference` is the model's covariance."""
        noise: PerRow = sum((quadratic(wobble) / variances) ** 2 / 2 for wobble in self.wobbles)
        if self.concentration is not None:
            noise = noise + quadratic(self.concentration) / quadratic(reference)
        return self.within_range(noise)

    def within_range(self, noise: PerRow) -> PerRow:
        return np.fmax(np.fmin(1 / np.maximum(noise, 1e-300), self.df), 1.0) if self.has_own_df else self.df


class JointTest(NamedTuple):
    statistic: float  # Wald's chi-squared
    df: int
    residual_df: float  # of F; infinite for chi-squared
    p: float


@dataclass(frozen=True, eq=False)
class Errors:
    """Contrasts are given by their gradients in the fitted model's parameters."""

    fitted: FittedModel
    candidates: Sequence[Covariance]
    method: str
    is_robust: bool
    scale: float = 1.0  # what a likelihood ratio is divided by, and absorbed effects' variances multiplied
    notes: tuple[str, ...] = ()
    clusters: tuple[str, ...] = ()  # the groupings within which they allow for correlation
    time: str | None = None  # the column along which they do
    is_default: bool = False  # left to countfit, and not a textbook's formula that was asked for

    @property
    def covariance(self) -> Array:
        return self.candidates[0].matrix

    @property
    def df(self) -> float:
        """The most that a test can have."""
        return min(each.df for each in self.candidates)

    @property
    def has_own_df(self) -> bool:
        return any(each.has_own_df for each in self.candidates)

    def of(self, gradients: Array) -> tuple[Array, Array]:
        """Each contrast's variance and degrees of freedom."""
        return _widest([self._by(each, gradients) for each in self.candidates])

    def of_quadratic(self, quadratic: Quadratic, others: PerRow) -> tuple[Array, PerRow]:
        """The same for one contrast in each row, to whose variances `others` are added."""
        found = []
        for each in self.candidates:
            variances = quadratic(each.matrix)
            found.append(
                (
                    np.maximum(variances + others, 0.0),
                    each.least_df(quadratic, variances, self.fitted.covariance),
                )
            )
        return _widest(found)

    @np.errstate(all="ignore")
    def _by(self, covariance: Covariance, gradients: Array) -> tuple[Array, Array]:
        def quadratic(matrix: Array) -> Array:
            return np.einsum("ij,ij->i", gradients @ matrix, gradients)

        variances = np.maximum(quadratic(covariance.matrix), 0.0)
        df = np.full(len(gradients), covariance.least_df(quadratic, variances, self.fitted.covariance))
        if (
            covariance.units is not None
            and (few := (df < min(PLENTY, covariance.df)) & (variances > 0)).any()
        ):
            df[few] = covariance.within_range(covariance.units.noise(gradients[few]))
        elif covariance.coefficient_df is not None and len(covariance.coefficient_df):
            own = np.nan_to_num(self.fitted.coefficients.gradients)
            moved = own @ self.fitted.covariance
            sizes = np.outer(quadratic(self.fitted.covariance), np.einsum("ij,ij->i", moved, own))
            is_same = (gradients @ moved.T) ** 2 > (1 - 1e-12) * sizes
            df = np.where(is_same.any(axis=1), covariance.coefficient_df[is_same.argmax(axis=1)], df)
        return variances, df

    @cached_property
    def without_data(self) -> "Errors":
        """As a file holds them. Contrasts other than the coefficients get a lower bound for their df."""
        gradients = self.fitted.coefficients.gradients
        candidates = [
            each
            if each.units is None
            else replace(each, units=None, coefficient_df=self._by(each, gradients)[1])
            for each in self.candidates
        ]
        return replace(self, candidates=candidates)

    def joint(self, gradients: Array, values: Array) -> JointTest:
        """Wald's test that all these contrasts, which must be linearly independent, are zero."""
        return max(
            (self._joint_by(each, gradients, values) for each in self.candidates),
            key=lambda test: np.fmin(test.p, 2),
        )

    @np.errstate(all="ignore")
    def _joint_by(self, covariance: Covariance, gradients: Array, values: Array) -> JointTest:
        # Contrasts that the model makes independent keep nearly collinear ones accurate.
        root, count = square_root(self.fitted.covariance), len(values)
        triangle = np.linalg.qr((gradients @ root).T).R
        own, gaps = np.linalg.solve(triangle.T, gradients), np.linalg.solve(triangle.T, values)
        spread, axes = np.linalg.eigh(own @ covariance.matrix @ own.T)
        statistic = float(np.square(gaps @ axes) @ (1 / spread)) if spread[0] > 1e-12 * spread[-1] else np.nan
        if not covariance.has_own_df:
            return JointTest(statistic, count, covariance.df, chi_squared(statistic, count, covariance.df))
        variances, df = self._by(covariance, gradients)
        share, residual_df = 1.0, float(df.min())
        if count > 1 and covariance.concentration is not None:
            bound = (count + 1) / 2 * np.trace(own @ covariance.concentration @ own.T)
            noise = (
                bound
                if covariance.units is None or bound < 0.1 / PLENTY
                else covariance.units.joint_noise(own)
            )
            wishart_df = min(
                count * (count + 1) / 2 / max(noise, 1e-12), covariance.df + (count - 1) * (not self.clusters)
            )
            residual_df = wishart_df - count + 1
            share = residual_df / wishart_df
        if residual_df >= 1 and not np.isnan(statistic):
            return JointTest(
                statistic, count, residual_df, chi_squared(share * statistic, count, residual_df)
            )
        # Too few units support the contrasts together, so Bonferroni's rule combines their own tests.
        return JointTest(
            statistic,
            count,
            np.nan,
            min(count * float(two_sided(values / np.sqrt(variances), df).min()), 1.0),
        )


def _widest(found: Sequence[tuple[Array, PerRow]]) -> tuple[Array, PerRow]:
    if len(found) == 1:
        return found[0]
    widest = np.nan_to_num([variances * critical(0.95, df) ** 2 for variances, df in found]).argmax(axis=0)
    return np.choose(widest, [own for own, _ in found]), np.choose(widest, [df for _, df in found])


class Estimator(Protocol):
    def errors(self, analysis: Analysis) -> Errors: ...


@dataclass(frozen=True)
class ModelBased:
    """The inverse information, times the dispersion if the family estimates one or the user states it."""

    dispersion: float | None = None

    def errors(self, analysis: Analysis) -> Errors:
        scale, df, notes = self.dispersion or 1.0, np.inf, tuple[str, ...]()
        if self.dispersion is None and analysis.family.is_scaled:
            if analysis.df_resid > 0 and analysis.scale > 0:
                scale, df = analysis.scale, analysis.df_resid
            else:
                notes = (
                    "The model fits every row exactly, so the dispersion cannot be estimated; "
                    "the errors take it as 1.",
                )
        covariance = Covariance(analysis.fitted.covariance * scale, df)
        return Errors(analysis.fitted, [covariance], "model-based errors", False, scale, notes)


@dataclass(frozen=True)
class Widest:
    """Each contrast gets the widest of the intervals that several estimators give it."""

    estimators: Sequence[Estimator]

    def errors(self, analysis: Analysis) -> Errors:
        first, *others = found = [each.errors(analysis) for each in self.estimators]
        if not others:
            return first
        methods = listing([each.method for each in found], 9)
        return replace(
            first,
            candidates=[candidate for each in found for candidate in each.candidates],
            method=f"the {'wider' if len(found) == 2 else 'widest'} of {methods}",
            notes=tuple(dict.fromkeys(note for each in found for note in each.notes)),
            clusters=tuple(name for each in found for name in each.clusters),
            time=next((each.time for each in found if each.time), None),
        )


def robust_errors(
    analysis: Analysis, candidates: Sequence[Covariance], method: str, notes: Iterable[str] = ()
) -> Errors:
    """Rows that show no variation at all must not make a coefficient certain."""
    gradients, inverse = analysis.coefficients.gradients, analysis.fitted.covariance
    model, kept, notes = np.einsum("ij,ij->i", gradients @ inverse, gradients), [], list(notes)
    for each in candidates:
        robust = np.einsum("ij,ij->i", gradients @ each.matrix, gradients)
        flat = robust < 1e-10 * model * analysis.problem.unit
        if flat.any():
            shared = analysis.fallback_scale * inverse @ gradients[flat].T
            each = replace(
                each,
                matrix=each.matrix
                + shared @ np.linalg.pinv(gradients[flat] @ shared, hermitian=True) @ shared.T,
            )
            notes.append(
                f"The rows that determine {plural(flat.sum(), 'coefficient')} show no variation, so the "
                "model's variance was added to the robust one."
            )
        kept.append(each)
    return Errors(analysis.fitted, kept, method, True, notes=tuple(dict.fromkeys(notes)))


def lone_notes(analysis: Analysis, count: int, units: str) -> list[str]:
    """On the rows or clusters that each determine a coefficient alone."""
    if not count:
        return []
    return [
        f"{units} alone {'determines' if count == 1 else 'each determine'} a coefficient, so robust errors "
        "cannot see that variation. For it they use the model's variance, at a dispersion of "
        f"{analysis.cautious_scale:.3g}."
    ]
