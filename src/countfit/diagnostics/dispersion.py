"""Do the counts vary as much as the model says?"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from countfit.data.arrays import Array
from countfit.design.block import Block
from countfit.design.spec import DISPERSION
from countfit.diagnostics.bootstrap import Moment
from countfit.diagnostics.check import LEVEL, SMALL_EFFECT, Check, Depth, is_small_ratio
from countfit.diagnostics.reference import better_family, moments_of, refit_sample, with_family
from countfit.families import relatives
from countfit.inference.advice import best_step, fixed_terms, is_zero_or_one
from countfit.inference.analysis import Analysis
from countfit.inference.errors.estimators import errors_of
from countfit.inference.overdispersion import against_poisson, boundary_test, score_tests
from countfit.inference.step import NOTHING_TO_DO, Step, using
from countfit.inference.tails import chi_squared, two_sided
from countfit.model.fitted import FittedModel

ROWS_PER_COEFFICIENT = 20  # that a dispersion formula needs


def _classical_sums(fitted: FittedModel, centre: float, block: Block) -> Array:
    y, mean = block.y.values, fitted.distribution.mean(fitted.predictors(block))
    excess = ((y - mean) ** 2 - y) / np.maximum(mean, 1e-80)
    terms = (y - centre, (y - centre) ** 2, excess, excess**2, excess * mean, mean**2)
    return np.array([block.tally(values) for values in terms])


@np.errstate(all="ignore")
def _classical(analysis: Analysis, is_poisson: bool) -> dict[str, float]:
    """The figures that users know from elsewhere. None of them decides the verdict."""
    totals, count, df = analysis.design.totals, analysis.nobs, analysis.df_resid or np.nan
    centre = totals.response / totals.weight
    first, second, excess, squares, product, means = analysis.rows.sum(
        partial(_classical_sums, analysis.fitted, centre)
    )
    mean, variance = centre + first / count, (second - first**2 / count) / (count - 1)
    details = {"raw_mean": mean, "raw_variance": variance, "raw_ratio": variance / mean}
    details |= {"pearson_ratio": analysis.dispersion, "deviance_ratio": analysis.deviance / df}
    if is_poisson:
        details["pearson_p"] = chi_squared(analysis.pearson, df)
        # Cameron and Trivedi regress the excess on a constant, or on the mean.
        for name, cross, size, base in (("linear", excess, count, 1.0), ("quadratic", product, means, 0.0)):
            z = cross / np.sqrt(size * (squares - cross**2 / size) / (count - 1))
            found = {"estimate": base + cross / size, "z": z, "p": ndtr(-z)}
            details |= {f"cameron_trivedi_{name}_{key}": value for key, value in found.items()}
    return {name: float(value) for name, value in details.items()}


def check_dispersion(analysis: Analysis, seed: int) -> Check:
    sample, (plain, overdispersed, _) = refit_sample(analysis), relatives(analysis.family)
    is_plain, wider = _is_plain(analysis), None
    details = _classical(analysis, analysis.is_poisson_glm)
    if analysis.family == plain and (sample.nobs == analysis.nobs or not is_plain):
        wider = with_family(analysis, overdispersed.name)
    if wider is not None:
        details["lr_statistic"], details["lr_p"] = boundary_test(sample, sample.maximum, wider.maximum)
    elif analysis.asked.family.has_poisson_limit and DISPERSION not in analysis.design.parts:
        details["lr_statistic"], details["lr_p"] = against_poisson(sample)
    if sample.nobs < analysis.nobs and "lr_p" in details:
        details["lr_rows"] = sample.nobs
    if analysis.family.is_scaled:
        return _scaled(analysis, details)
    if is_plain and not (analysis.design.absorbed and analysis.overdispersed):
        return _by_scores(analysis, details)
    if wider is not None and not is_plain and details["lr_p"] < LEVEL / 2:
        method = f"likelihood ratio against the {overdispersed.title}"
        found = Check(details["lr_statistic"], 2 * details["lr_p"], "", method=method, details=details)
        ratio = np.divide(*wider.rows.sum(partial(_variances, wider.fitted)))
        reading = "Beyond what the rest of the model explains, the counts are overdispersed."
        return _misfit(analysis, found, reading, _for_more_spread(analysis), ratio)
    if (moments := moments_of(analysis, seed)) is None:
        return Check.untested("Too few refits to simulated counts converged for a test.", **details)
    return _simulated(analysis, moments, details, 3 if wider else 2)


def _is_plain(analysis: Analysis) -> bool:
    """A Poisson or binomial model with one part and no random terms."""
    return analysis.family == relatives(analysis.family).plain and analysis.fitted.is_glm


def _variances(fitted: FittedModel, block: Block) -> tuple[float, float]:
    """The count family's variance in all rows, and that with no overdispersion."""
    family, eta = fitted.likelihood.family, fitted.predictors(block)
    return block.total(family.variance(eta)), block.total(relatives(family).plain.variance(eta))


def _misfit(analysis: Analysis, check: Check, finding: str, steps: list[Step], *ratios: float) -> Check:
    """`ratios` compare the counts' variance with the model's. `steps` lead to a better family."""
    errors, check = errors_of(analysis), replace(check, depth=Depth.SPREAD)
    if is_small_ratio(*ratios):
        return replace(check, reading=f"{finding} {SMALL_EFFECT}", is_small=True)
    if errors.is_robust:
        effect = "The robust errors allow for it, but probabilities and simulated counts do not."
    else:
        is_plain = _is_plain(analysis) and (min(ratios) > 1 or max(ratios) < 1)
        direction = "too small" if ratios[0] > 1 else "too large"
        effect = f"The errors are {direction if is_plain else 'in doubt'}."
        steps = [*steps, using(se="hc3")]
    otherwise = NOTHING_TO_DO if errors.is_robust else "See how other families fit, with compare_families()."
    return replace(
        check,
        reading=f"{finding} {effect}",
        next_step=best_step(analysis, steps, otherwise),
        is_allowed_for=errors.is_robust and (_is_plain(analysis) or analysis.family.is_scaled),
    )


def _likelier_family(analysis: Analysis) -> list[Step]:
    other = better_family(analysis)
    return [using(family=other.family.name)] if other else []


def _for_more_spread(analysis: Analysis) -> list[Step]:
    return [*_likelier_family(analysis), using(family="auto")]


def _for_less_spread(analysis: Analysis) -> list[Step]:
    if is_zero_or_one(analysis):
        return [] if errors_of(analysis).is_robust else [using(family="binomial")]
    return [using(family=name) for name in (relatives(analysis.family).quasi.name, "compois")]


def _by_scores(analysis: Analysis, details: dict[str, float]) -> Check:
    tests = score_tests(analysis, exact=False)
    if tests is None:
        return Check.untested("These rows leave no room for overdispersion.", **details)
    details |= {"z_quadratic": tests.z[0], "z_linear": tests.z[1]}
    ratio = f"Pearson's ratio is {analysis.dispersion:.3g}"
    reading = f"The counts vary as {analysis.family.title} counts do ({ratio})."
    method = "two leverage-adjusted score tests"
    check = Check(tests.statistic, tests.p, reading, method=method, details=details)
    if not check.fired:
        return check
    finding = f"The counts are {'over' if tests.is_over else 'under'}dispersed ({ratio})."
    steps = (_for_more_spread if tests.is_over else _for_less_spread)(analysis)
    return _misfit(analysis, check, finding, steps, *tests.ratios)


def _trend(analysis: Analysis, check: Check, change: float) -> Check:
    """`change` is that in the squared Pearson residuals, for one standard deviation of the log mean."""
    steps, design = _likelier_family(analysis), analysis.design
    if analysis.family.is_scaled and change > 0 and not design.absorbed:
        kin = relatives(analysis.family)
        is_quasi = type(analysis.family) is type(kin.quasi)
        steps.append(using(family=kin.overdispersed.name if is_quasi else "auto"))
    lacks_formula = DISPERSION in analysis.asked.parts and DISPERSION not in design.parts
    if lacks_formula and ROWS_PER_COEFFICIENT * design.width < analysis.nobs:
        steps.append(using(dispersion=fixed_terms(analysis)))
    pace = "faster" if change > 0 else "more slowly"
    finding = f"The variance grows {pace} with the mean than this family says."
    ratio_at_extremes = 1 + 1.5 * abs(change)
    return _misfit(analysis, check, finding, steps, ratio_at_extremes)


def _simulated(
    analysis: Analysis, moments: dict[str, Moment], details: dict[str, float], tests: int
) -> Check:
    """`tests` counts these two and any that was made before them."""
    level, trend = moments["pearson"], moments["trend"]
    worst = min(level, trend, key=lambda moment: moment.two_sided)
    details |= {"z_level": level.z, "z_trend": trend.z}
    ratio = f"Pearson's ratio is {analysis.dispersion:.3g}"
    reading = f"The model allows for the dispersion in these counts ({ratio})."
    if analysis.design.absorbed and analysis.overdispersed:
        reading += f" Its probabilities are those of a {analysis.overdispersed.title} with the same means."
    method = "Pearson's statistic and its trend with the mean, by simulation"
    check = Check(worst.z, min(tests * worst.two_sided, 1.0), reading, method=method, details=details)
    if not check.fired:
        return check
    if worst is trend:
        return _trend(analysis, check, trend.per_row)
    is_under = level.z < 0 and analysis.fitted.likelihood.family == relatives(analysis.family).plain
    steps = _for_less_spread(analysis) if is_under else _likelier_family(analysis)
    finding = f"The counts vary {'more' if level.z > 0 else 'less'} than this family says ({ratio})."
    return _misfit(analysis, check, finding, steps, 1 + level.per_row)


def _trend_sums(fitted: FittedModel, scale: float, block: Block) -> Array:
    """Sums of 1, the excess and its square, each times 1, the predictor and its square."""
    mean, is_counts = fitted.likelihood.mean(fitted.predictors(block)), fitted.likelihood.support.lowest == 0
    eta = np.log(np.maximum(mean, 1e-80)) if is_counts else mean
    excess = block.row_weights * fitted.pearson(block) ** 2 / scale - 1
    # Where few events are expected, squared residuals are mostly tiny and rarely huge, and tell nothing.
    counted = mean > scale / block.row_weights if is_counts else 1.0
    return np.array([[block.tally(counted * excess**j * eta**k) for k in range(3)] for j in range(3)])


def _scaled(analysis: Analysis, details: dict[str, float]) -> Check:
    """The dispersion's level is estimated, so only its trend with the mean can be wrong."""
    sums = analysis.rows.sum(partial(_trend_sums, analysis.fitted, analysis.scale))
    centre = sums[0, 1] / max(sums[0, 0], 1)
    total, (spread, _, robust) = sums[1] @ [-centre, 1, 0], sums @ [centre**2, -2 * centre, 1]
    variance = max(robust, spread * sums[2, 0] / max(sums[0, 0], 1))
    z = float(total / np.sqrt(variance)) if spread > 1e-12 * sums[0, 2] and variance > 0 else 0.0
    reading = f"The model allows for a dispersion of {analysis.dispersion:.3g}, which holds at all means."
    method = "trend of the squared Pearson residuals with the mean"
    check = Check(z, float(two_sided(z)), reading, method=method, details=details)
    return _trend(analysis, check, total / np.sqrt(spread * sums[0, 0])) if check.fired else check
