"""Would a column that the model does not use help it: as a term, an exposure or a grouping?"""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from countfit.data.arrays import Array
from countfit.data.columns import Factor, as_factor
from countfit.design.coded import Coded
from countfit.design.syntax import Name
from countfit.diagnostics.additions import Addition, judge, standard
from countfit.diagnostics.check import LEVEL, Check, Depth, Score
from countfit.diagnostics.resemblance import crossed
from countfit.diagnostics.score_tests import ScoreTester
from countfit.errors import CountfitError
from countfit.inference.analysis import Analysis
from countfit.inference.errors.estimators import errors_of
from countfit.inference.step import Step, adding, using
from countfit.phrases import quote

FEW_LEVELS = 8  # more than this, and a column is tried as a grouping
FEWEST_GROUPS = 5  # for a higher grouping to be random
MOST_COLUMNS = 300
SEASONS = re.compile(r"(?:^|[\W_])(?:month|quarter|season|weekday|hour)s?(?:$|[\W_])", re.IGNORECASE)
MOST_SEASONS = 24  # levels of such a column that are still a factor, as they are no sample of groups
CAUTION = "Leave out any column that is itself made from the response, or is an effect of a predictor."


def unused_columns(analysis: Analysis) -> list[str]:
    source = analysis.request.source
    names = source.names if source and source.in_memory else []
    return [name for name in names if name not in analysis.design.spec.columns][:MOST_COLUMNS]


def check_omitted(tester: ScoreTester) -> Check:
    if not tester.analysis.rows.in_memory:
        return Check.untested(
            "Unused columns of a Dask table are not read.", Step("Check a sample in memory.")
        )
    additions = []
    for name in unused_columns(tester.analysis):
        with suppress(CountfitError):  # a column of lists or the like cannot be a predictor
            additions += _additions(tester, name)
    return judge(tester.analysis, additions, "unused column", "missing term, exposure or grouping")


def levels_of(tester: ScoreTester, name: str) -> Coded | None:
    """The column as a grouping, unless it has fractions or too few rows to a level."""
    column = tester.block.frame[name]
    if not isinstance(column, Factor) and (np.nan_to_num(column, posinf=0.5, neginf=0.5) % 1).any():
        return None
    levels, codes = np.unique(as_factor(column).codes, return_inverse=True)
    return Coded(codes, len(levels)) if 1 < len(levels) <= 0.7 * len(codes) else None


def _additions(tester: ScoreTester, name: str) -> list[Addition]:
    column, is_zero = tester.block.frame[name], tester.block.y.values == 0
    is_factor = isinstance(column, Factor)
    missing = column.codes < 0 if isinstance(column, Factor) else ~np.isfinite(column)
    if missing.mean() > 0.5 or (not isinstance(column, Factor) and np.isinf(column).any()):
        return []
    if not is_factor and is_zero.any() and ((column == 0) == is_zero).all():  # a rate, made from the response
        return []
    groups = levels_of(tester, name)
    found = [] if groups is None else list(_as_levels(tester, name, groups, is_factor))
    if not isinstance(column, Factor):
        # Groups that differ also differ a little with their identifiers, which is no trend.
        differ = groups if found and found[0].score.p < LEVEL and groups and groups.size > 2 else None
        found += _as_numbers(tester, name, column.astype(float), differ)
    dropped = " Rows where it is missing would be dropped." * bool(missing.any())
    return [each._replace(caution=(each.caution + dropped).strip()) for each in found]


def _term(score: Score, name: str, term: str) -> Addition:
    return Addition(
        score, name, f"{quote(name)} explains some of what is left", [adding(term)], False, CAUTION
    )


def _as_numbers(tester: ScoreTester, name: str, values: Array, groups: Coded | None) -> Iterator[Addition]:
    label, spec = Name(name).label, tester.analysis.design.spec
    columns = {label: standard(values)[None, :]}
    if values.min() > 0 and spec.log_link:
        columns[f"log({label})"] = (np.log(values) - np.log(values).mean())[None, :]
    for term, column in columns.items():
        addition = _term(score := tester.test(column), name, term)
        if score.p < LEVEL and groups is not None:
            if groups.size <= FEW_LEVELS:
                yield addition
                continue
            if not tester.test(column, groups).p < LEVEL / 2:
                continue
            addition = addition._replace(is_preferred=True)
        if (
            score.p < LEVEL
            and term != label
            and not _numbers_rows(values)
            and 0.6 < tester.coefficient(column) < 1.4
        ):
            step = adding(f"offset({term})") if spec.exposure else using(exposure=name)
            finding = f"the counts grow in proportion to {quote(name)}"
            addition = Addition(score, name, finding, [step], True, CAUTION, Depth.DESIGN)
        yield addition


def _numbers_rows(values: Array) -> bool:
    """Whether they are an index or a count of time, whose trend is no exposure."""
    return len(np.unique(values)) == len(values) and np.ptp(values) == len(values) - 1


def _as_levels(tester: ScoreTester, name: str, groups: Coded, is_factor: bool) -> Iterator[Addition]:
    label, design = Name(name).label, tester.part.design
    known = {term.grouping: tester.block.groups[term.levels.name] for term in design.random}
    cells = {node: crossed(groups, own) for node, own in known.items()}
    inner = [known[node] for node in known if cells[node].size == known[node].size > groups.size]
    as_factor_term = label if is_factor else f"factor({label})"
    if FEW_LEVELS < groups.size <= MOST_SEASONS and SEASONS.search(name) and not inner:
        finding = f"the counts have a pattern by {quote(name)}"
        yield Addition(tester.resemblance.test(groups), name, finding, [adding(as_factor_term)], True)
    elif groups.size > FEW_LEVELS:
        apart = min(inner, key=lambda own: own.size, default=None)
        yield _grouping(tester, tester.resemblance.test(groups, apart), name, label)
    elif is_factor or groups.size > 2:
        score = tester.test(1.0 * (groups.codes == np.arange(1, groups.size)[:, None]))
        # As a factor it would take the place of any predictor that is constant within its levels.
        if score.rank < groups.size - 1 or (inner and groups.size >= FEWEST_GROUPS):
            yield _grouping(tester, score, name, label)
        else:
            yield _term(score, name, as_factor_term)
    for node, both in cells.items():  # such as plots that are numbered from 1 in each site
        if max(groups.size, known[node].size) < both.size <= 0.7 * len(both.codes):
            pair = f"{node.label}:{label}"
            yield _grouping(tester, tester.resemblance.test(both), pair, pair, can_cluster=False)


def _grouping(tester: ScoreTester, score: Score, name: str, label: str, can_cluster: bool = True) -> Addition:
    analysis = tester.analysis
    steps = [adding(f"(1 | {label})")]
    if can_cluster:
        kept = () if analysis.design.random else errors_of(analysis).clusters
        steps.append(using(cluster=[*kept, name] if kept else name))
    return Addition(
        score, name, f"rows with the same {quote(name)} resemble each other", steps, depth=Depth.DESIGN
    )
