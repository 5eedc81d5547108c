"""The report's opening, its tests of terms and its adjusted means."""

from countfit.design.formula import columns_in
from countfit.design.spec import MEAN
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.curves import Smooth, smooths_of
from countfit.inference.errors.estimators import errors_of
from countfit.inference.margins import Margins
from countfit.inference.settings import columns_with_levels
from countfit.inference.term_tests import anova
from countfit.inference.variation import components, group_variation
from countfit.phrases import capital, listing
from countfit.present import estimates
from countfit.present.checks import Checks
from countfit.present.document import Grid, Heading, Lines, interval, number, p_value
from countfit.present.explanation import explain
from countfit.present.groups import component_name
from countfit.present.labels import CROSS, Labels, labels_of
from countfit.present.sentences import expected
from countfit.present.smooths import smooth_tests
from countfit.report.page import Piece, bullets

MOST_FINDINGS, MOST_FACTORS, MOST_MEANS = 10, 6, 24
MOST_WORK = 200_000_000  # rows times coefficients times refits


def findings(analysis: Analysis) -> list[Piece]:
    lines = explain(analysis, 0.95)
    if len(lines) <= MOST_FINDINGS:
        return bullets(lines)
    rest = f"These are the first {MOST_FINDINGS} of {len(lines):,}. The rest are under “What the model says”."
    return [*bullets(lines[:MOST_FINDINGS]), Lines([rest])]


def other_findings(analysis: Analysis) -> list[Piece]:
    return bullets(explain(analysis, 0.95)[MOST_FINDINGS:])


def _require_affordable_tests(analysis: Analysis) -> None:
    design = analysis.design
    count = sum(len(linear.terms) for linear in design.parts.values())
    if not count and not design.has_smooths:
        raise CountfitError("The model has no terms.")
    if not errors_of(analysis).is_robust and design.totals.rows * design.width * count > MOST_WORK:
        raise CountfitError("It takes another fit of a large table for each term. anova() gives it.")


def evidence(analysis: Analysis) -> list[Piece]:
    """Which terms the tests support."""
    _require_affordable_tests(analysis)
    labels = labels_of(analysis)
    tests = [(labels.term(name), row["p"]) for name, row in anova(analysis, 2).rows().items()]
    tests += [(_smooth_name(own, labels), own.test["p"]) for own in smooths_of(analysis)]
    clear = list(dict.fromkeys(name for name, p in tests if p < 0.05))
    unclear = list(dict.fromkeys(name for name, p in tests if p >= 0.05 and name not in clear))
    words = []
    if clear:
        words.append(f"There is evidence (p < 0.05) of an association with {listing(clear, 12)}.")
    if unclear:
        noun = "one" if clear else "an association"
        words.append(f"The data do not settle whether there is {noun} with {listing(unclear, 12)}.")
    return [Lines([" ".join(words)])] if words else []


def _smooth_name(smooth: Smooth, labels: Labels) -> str:
    name = CROSS.join(labels.name(own.name) for own in smooth.variables)
    if smooth.is_slope:
        name = labels.name(smooth.by)
    elif smooth.by:
        name += f" (where {labels.name(smooth.by)} is {labels.value(smooth.by, smooth.curve.level)})"
    return name + f" ({smooth.part} part)" * (smooth.part != MEAN)


def verdict(checks: Checks) -> list[Piece]:
    step = [f"Next: {checks.next_step}"] * (not checks.passed)
    return [Heading("Can the model be trusted?"), Lines([checks.verdict, *step])]


def term_tests(analysis: Analysis) -> list[Piece]:
    _require_affordable_tests(analysis)
    preface = Lines(["Each term is tested after all the others that do not contain it."])
    table, labels = anova(analysis, 2), labels_of(analysis)
    terms = estimates.term_tests(table.frame(), labels) if table.names else []
    return [preface, *terms, *smooth_tests(smooths_of(analysis), labels)]


def variation(analysis: Analysis) -> list[Piece]:
    table, labels = group_variation(analysis, 0.95), labels_of(analysis)
    rows = [
        [
            component_name(analysis, labels, each),
            number(row["estimate"], 3),
            interval(row, 3),
            p_value(row["p"]),
        ]
        for each, row in zip(components(analysis.fitted), table.rows().values(), strict=True)
    ]
    return [Grid(["", "estimate", "95% interval", "p"], rows, f"{capital(table.method)}.")]


def factors_for_means(analysis: Analysis) -> list[str]:
    levels = columns_with_levels(analysis.design)
    names = analysis.design.spec.predictor_columns
    return [name for name in names if name in levels and len(levels[name]) <= MOST_MEANS]


def adjusted_means(analysis: Analysis) -> list[Piece]:
    """A table for each factor, within the levels of any factor that it interacts with."""
    labels, factors, per = labels_of(analysis), factors_for_means(analysis), _per(analysis)
    subject, support = expected(analysis, labels, per), analysis.family.support
    preface = f"The {subject} if every row had each level in turn, with all else as it is."
    if len(factors) > MOST_FACTORS:
        preface += f" These are the first {MOST_FACTORS} of {len(factors):,} factors."
    heading = "probability" if support.binary or support.has_trials else "mean" if per is None else "rate"
    pieces: list[Piece] = [Lines([preface])]
    for name in factors[:MOST_FACTORS]:
        within = _interacting_factors(analysis, name)[:1]
        margins = Margins(analysis, 0.95, "rate" if per else None, None if per == 1 else per, within)
        pieces.append(Heading("By " + " within ".join(map(labels.name, [name, *within]))))
        pieces += estimates.adjusted_means(margins.adjusted_means(name).frame(), labels, heading)
    return pieces


def _interacting_factors(analysis: Analysis, name: str) -> list[str]:
    """Those that come before it in a two-way term, and leave a table short enough to show."""
    levels, factors = columns_with_levels(analysis.design), factors_for_means(analysis)
    terms = (columns_in(term) for formula in analysis.design.spec.formulas.values() for term in formula.terms)
    others = [term[0] for term in terms if term[1:] == [name] and term[0] in factors]
    return [other for other in others if len(levels[other]) * len(levels[name]) <= MOST_MEANS]


def _per(analysis: Analysis) -> float | None:
    """For rates, as many units of exposure as keep their figures above a tenth."""
    totals, spec = analysis.design.totals, analysis.design.spec
    if not spec.has_rate:
        return None
    rate = 1.0 if spec.offsets else totals.response / totals.exposure
    return 1.0 if rate >= 0.1 else 1_000.0 if rate >= 1e-3 else 100_000.0
